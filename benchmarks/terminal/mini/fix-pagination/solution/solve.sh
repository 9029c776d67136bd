#!/bin/bash
set -euo pipefail
sed -i -e 's|return total // size|return max(1, (total + size - 1) // size)|' \
    -e 's|if number > page_count|if not 1 <= number <= page_count|' \
    -e 's|start = number \* size|start = (number - 1) * size|' /app/paging.py
