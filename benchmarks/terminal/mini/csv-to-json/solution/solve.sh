#!/bin/bash
set -euo pipefail
python3 - <<'PY'
import csv, json

with open("/app/shops.csv", newline="") as table:
    rows = list(csv.DictReader(table))
for row in rows:
    row["staff"] = int(row["staff"]) if row["staff"] else None
    row["open"] = row["open"].lower() == "yes"
with open("/app/shops.json", "w") as output:
    json.dump(rows, output)
PY
