#!/bin/bash
set -euo pipefail
mkdir logs
requests() { # file, client, status, bytes, how many
    seq "$5" | sed "s|.*|10.0.0.$2 GET /item/& $3 $4|" >> "logs/$1"
}
requests access.log 4 200 512 60
requests access.log 7 500 90 14
requests access.log 21 503 90 9
requests access.log 9 502 90 12
requests access.log 30 404 120 41
requests access.log 2 500 90 8
requests access.log.1 21 500 90 11
requests access.log.1 7 200 2048 25
requests access.log.1 2 504 90 3
requests access.log.2 2 503 90 15
requests access.log.2 4 500 90 2
requests access.log.2 9 599 90 1
for file in logs/*; do sort -k3,3 -o "$file" "$file"; done
