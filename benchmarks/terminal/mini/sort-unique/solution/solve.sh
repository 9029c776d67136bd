#!/bin/bash
set -euo pipefail
sort -u /app/fruit.txt > /app/sorted.txt
