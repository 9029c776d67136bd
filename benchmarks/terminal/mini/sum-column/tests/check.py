from pathlib import Path

total = sum(row * 7 % 23 + 1 for row in range(1, 61))
assert Path("/app/total.txt").read_text().strip() == str(total)
