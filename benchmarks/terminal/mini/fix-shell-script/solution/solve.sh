#!/bin/bash
set -euo pipefail
cat > /app/count_words.sh <<'SCRIPT'
#!/bin/bash
[ -d "$1" ] || { echo "no such folder: $1" >&2; exit 2; }
shopt -s nullglob
total=0
for file in "$1"/*.txt; do
    total=$((total + $(wc -w < "$file")))
done
echo "$total"
SCRIPT
