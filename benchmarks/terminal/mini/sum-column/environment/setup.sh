#!/bin/bash
set -euo pipefail
echo item,quantity,price > sales.csv
seq 60 | awk '{ print "part" $1 "," ($1 * 7) % 23 + 1 "," ($1 * 13) % 50 + 5 }' >> sales.csv
