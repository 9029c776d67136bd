from pathlib import Path

words = Path("/app/sorted.txt").read_text().strip().splitlines()
assert words == ["apple", "date", "fig", "lime", "mango", "pear", "quince"], words
