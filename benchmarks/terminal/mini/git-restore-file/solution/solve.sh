#!/bin/bash
set -euo pipefail
cd /app/repo
deletion=$(git log -1 --format=%H --diff-filter=D -- rates.txt)
git checkout "$deletion^" -- rates.txt
git commit -m 'Restore the rates'
