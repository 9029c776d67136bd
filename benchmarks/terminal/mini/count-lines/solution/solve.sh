#!/bin/bash
set -euo pipefail
wc -l < /app/visits.txt > /app/count.txt
