FROM localhost/repro-test-base:1
COPY index.html /srv/
