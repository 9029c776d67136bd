import pytest

from repro.proposers.reads import Reads

FILES = ["scores.tsv", "c/0/harness.py", "c/1/harness.py", "c/1/traces/a.txt"]


@pytest.mark.parametrize(
    ("command", "output", "read"),
    [
        ("sed -n '1,9p' ./history/scores.tsv | sort", "", ["scores.tsv"]),
        ("cd history/c && diff 0/harness.py '1/harness.py'", "", FILES[1:3]),
        ("for f in history/c/*/*; do cat $f; done", "", FILES[1:3]),
        ("python -c \"print(open('history/scores.tsv').read())\"", "", ["scores.tsv"]),
        ("grep -rn miss history", "history/c/1/traces/a.txt:3:a miss\n", FILES[3:]),
        ("cd history; grep miss c/*/*.py", "c/1/harness.py:miss\n", ["c/1/harness.py"]),
        ("find history -name a.txt | xargs head -v", "==> history/c/1/traces/a.txt <==\nx\n", FILES[3:]),
        ("ls history/c/*/*.py; wc history/scores.tsv", "history/c/0/harness.py\n", []),
        ("grep -rl miss history", "history/c/1/traces/a.txt\n", []),
        ("cat scratch/scores.tsv history/absent.txt", "", []),
    ],
)
def test_what_counts_as_read(command, output, read):
    reads = Reads(FILES)
    reads.note(command, output)
    assert reads.files == read
