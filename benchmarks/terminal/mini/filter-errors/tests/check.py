from pathlib import Path

lines = Path("/app/errors.txt").read_text().strip().splitlines()
assert lines == ["08:02 ERROR disk is full", "08:09 ERROR connection lost", "08:15 ERROR bad checksum"], lines
