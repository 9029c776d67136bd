import csv
from pathlib import Path

rows = list(csv.reader(Path("/app/owed.csv").read_text().strip().splitlines()))
assert rows == [
    ["customer", "owed"],
    ["alder & co", "1069.95"],
    ["ash", "200.00"],
    ["dogwood", "200.00"],
    ["birch ltd", "163.88"],
    ["elm", "120.00"],
], rows
