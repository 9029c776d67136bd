#!/bin/bash
set -euo pipefail
awk -F, 'NR > 1 { total += $2 } END { print total }' /app/sales.csv > /app/total.txt
