from pathlib import Path

store = Path("/app/store")
left = {str(path.relative_to(store)): path.read_text() for path in store.rglob("*") if path.is_file()}
assert left == {
    "inbox/lease copy.txt": "lease, signed\n",
    "archive/bill.txt": "bill for 120\n",
    "inbox/bill.txt": "bill for 210\n",
    "map.txt": "north road\n",
    "inbox/map.txt": "North road\n",
}, sorted(left)
