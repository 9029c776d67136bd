from pathlib import Path

assert Path("/app/greeting.txt").read_text().splitlines() == ["Hello from the terminal"]
