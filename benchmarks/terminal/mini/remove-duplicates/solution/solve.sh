#!/bin/bash
set -euo pipefail
python3 - <<'PY'
from pathlib import Path

files = [file for file in Path("/app/store").rglob("*") if file.is_file()]
seen = set()
for file in sorted(files, key=lambda file: file.stat().st_mtime):
    contents = file.read_bytes()
    if contents in seen:
        file.unlink()
    seen.add(contents)
PY
