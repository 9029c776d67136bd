FROM localhost/repro-test-base:1
COPY --chown=1000:1000 badge /home/worker/badge
WORKDIR /home/worker
