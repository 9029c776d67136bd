#!/bin/bash
set -euo pipefail
git init -q -b main --object-format=sha1 repo
cd repo
git config user.name 'Sam Doe'
git config user.email sam@example.com
python3 -I - <<'PY' | git fast-import --quiet
files = {
    "quote.sh": 'source "$(dirname "$0")/rates.sh"\nprice=$((BASE + $1 * RATE))\n'
    'if (($1 >= HEAVY)); then price=$((price + EXTRA)); fi\necho "$price"\n',
    "rates.sh": "BASE=5\nRATE=3\nHEAVY=25\nEXTRA=10\n",
    "depots.txt": "",
}
edits = {
    14: ("rates.sh", "BASE=5", "BASE=6"),
    22: ("rates.sh", "BASE=6", "BASE=5"),
    25: ("rates.sh", "HEAVY=25", "HEAVY=21"),
    29: ("quote.sh", "$1 >= HEAVY", "$1 + 1 >= HEAVY"),
    33: ("rates.sh", "EXTRA=10", "EXTRA=12"),
    36: ("quote.sh", 'echo "$price"', 'if ((price > 200)); then price=200; fi\necho "$price"'),
}
for number in range(1, 41):
    if number in edits:
        name, old, new = edits[number]
        files[name] = files[name].replace(old, new)
    files["depots.txt"] += f"depot {number}\n"
    message = f"Open depot {number}\n"
    print(f"commit refs/heads/main\ncommitter Sam Doe <sam@example.com> {1700000000 + number * 86400} +0000")
    print(f"data {len(message)}\n{message}", end="")
    for name, text in files.items():
        print(f"M 644 inline {name}\ndata {len(text)}\n{text}")
PY
git reset -q --hard
