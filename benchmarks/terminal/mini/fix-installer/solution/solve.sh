#!/bin/bash
set -euo pipefail
cd /app
python3 - <<'PY'
from pathlib import Path


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


edit("versions.py", 'return version.split(".")', """numbers = [int(part) for part in version.split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers""")
edit("versions.py", "OPERATORS.items()", "sorted(OPERATORS.items(), reverse=True)")
edit("versions.py", "any(", "all(")
edit("versions.py", "default=None", "key=parse, default=None")
edit("plan.py", "newest(index[package]", "newest(index.get(package, {})")
edit("plan.py", "index[package][version].items()", "sorted(index[package][version].items())")
edit("plan.py", "print(package, version)", "visiting.remove(package)")
with open("plan.py", "a") as plan:
    plan.write("for package, version in chosen.items():\n    print(package, version)\n")
PY
