#!/bin/bash
set -euo pipefail
seq 1000 7 3000 | sed 's/.*/visitor & came in/' > visits.txt
