from pathlib import Path

lines = Path("/app/story.txt").read_text().splitlines()
assert lines == ["A dog sat by the door.", "The grey dog watched the black dog.", "Nobody came."], lines
