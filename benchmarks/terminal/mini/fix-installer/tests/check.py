import json
import subprocess
import sys
from pathlib import Path

LIBRARY = {"1.9": {}, "1.10": {}, "2.0.0": {}, "10": {}}
INDEX = {
    "a": {"9": {}, "10": {"d": ">=1.9,<2", "c": "==1", "b": ">0"}},
    "b": {"1": {"e": "<=2"}},
    "c": {"1.0": {"e": ">=2.0"}, "1.1": {}},
    "d": LIBRARY,
    "e": LIBRARY,
}
ERRORS = [
    ({"a": {"1": {"b": "*", "c": "*"}}, "b": {"1": {}}, "c": {"1": {"a": ">5"}}}, "cycle"),
    ({"a": {"1": {"b": "*", "c": "*"}}, "b": LIBRARY, "c": {"1": {"b": "<2"}}}, "conflict"),
    ({"a": {"1": {"b": ">10.0"}}, "b": LIBRARY}, "missing"),
    ({"a": {"1": {"b": "*", "z": "*"}}, "b": LIBRARY}, "missing"),
]


def plan(index):
    file = Path("/tmp/check/index.json")
    file.write_text(json.dumps(index))
    return subprocess.run(
        [sys.executable, "/app/plan.py", file, "a"], capture_output=True, text=True, timeout=8
    )


done = plan(INDEX)
assert done.returncode == 0, done.stderr
assert done.stdout.splitlines() == ["e 2.0.0", "b 1", "c 1.0", "d 1.10", "a 10"], done.stdout
for index, word in ERRORS:
    done = plan(index)
    assert (done.returncode, done.stdout) == (1, ""), (word, done.returncode, done.stdout)
    assert word in done.stderr and "Traceback" not in done.stderr, (word, done.stderr)
