from pathlib import Path

lines = Path("/app/top.txt").read_text().strip().splitlines()
assert lines == ["10.0.0.2 26", "10.0.0.21 20", "10.0.0.7 14"], lines
