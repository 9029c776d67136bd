import subprocess
from pathlib import Path

root = Path("/tmp/check")
for name, text in {
    "my notes/a b.txt": "red green\nblue",
    "my notes/c.txt": "one  two\n\nthree four\n",
    "my notes/skip.md": "not counted\n",
    "my notes/deeper/d.txt": "nor these words\n",
    "other/skip.md": "not counted\n",
}.items():
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)

for folder, status, output in [
    ("my notes", 0, "7"),
    ("my notes/deeper", 0, "3"),
    ("other", 0, "0"),
    ("gone", 2, ""),
]:
    command = ["bash", "/app/count_words.sh", root / folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=10)
    assert (done.returncode, done.stdout.strip()) == (status, output), (folder, done.returncode, done.stdout)
    assert bool(done.stderr) == bool(status), (folder, done.stderr)
