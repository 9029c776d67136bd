from pathlib import Path

assert Path("/app/unpacked/index.txt").read_text() == "Start here.\n"
assert Path("/app/unpacked/docs/guide.txt").read_text() == "Turn the key twice.\n"
