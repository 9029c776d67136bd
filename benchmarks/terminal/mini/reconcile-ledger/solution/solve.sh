#!/bin/bash
set -euo pipefail
cd /app/books
python3 - <<'PY'
import csv, json
from collections import Counter
from datetime import datetime, timezone
from decimal import ROUND_HALF_UP, Decimal

rows = sorted(csv.DictReader(open("invoices.csv")), key=lambda row: int(row["revision"]))
customers, owed = {}, Counter()
for row in {row["id"]: row for row in rows}.values():
    if row["status"] != "void" and row["date"] <= "2024-03-31":
        customers[row["id"]] = name = row["customer"].strip().lower()
        owed[name] += Decimal(row["amount"].replace(",", "")) * 100

rates = json.load(open("rates.json"), parse_float=Decimal, parse_int=Decimal)
end = datetime(2024, 4, 1, tzinfo=timezone.utc)
for paid in {paid["ref"]: paid for paid in map(json.loads, open("payments.jsonl"))}.values():
    if paid["invoice"] in customers and datetime.fromisoformat(paid["at"]) < end:
        cents = paid["cents"] * rates[paid["currency"]]
        owed[customers[paid["invoice"]]] -= cents.quantize(1, ROUND_HALF_UP)

with open("/app/owed.csv", "w") as output:
    print("customer,owed", file=output)
    for name, cents in sorted(owed.items(), key=lambda item: (-item[1], item[0])):
        if cents > 0:
            print(f"{name},{cents / 100:.2f}", file=output)
PY
