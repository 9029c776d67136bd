#!/bin/bash
set -euo pipefail
cat /app/logs/* |
    awk '$4 >= 500 && $4 <= 599 { count[$1]++ } END { for (client in count) print client, count[client] }' |
    sort -k2,2nr | sed -n 1,3p > /app/top.txt
