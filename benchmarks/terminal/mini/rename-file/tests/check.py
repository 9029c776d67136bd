from pathlib import Path

assert Path("/app/final.txt").read_text() == "The ferry leaves at nine.\n"
assert not Path("/app/draft.txt").exists(), "the old name is still there"
