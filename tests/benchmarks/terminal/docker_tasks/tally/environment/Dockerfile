FROM localhost/repro-test-base:1
WORKDIR /app
COPY numbers.txt .
