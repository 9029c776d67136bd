import json
from pathlib import Path

expected = [
    {"name": "Corner Books", "postcode": "02139", "staff": 4, "open": True},
    {"name": "Nuts, Bolts and More", "postcode": "10001", "staff": 12, "open": False},
    {"name": 'The "Blue" Door', "postcode": "00501", "staff": None, "open": True},
    {"name": "Night Owl", "postcode": "94110", "staff": 0, "open": False},
]
found = json.loads(Path("/app/shops.json").read_text())
# Compared as text, because in Python 1 == 1.0 == True.
assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True), found
