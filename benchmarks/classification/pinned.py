"""The public files that `pinned.toml` lists."""

import json
import tomllib
from pathlib import Path
from typing import Any

from repro import fetch


def pinned_file(folder: str, name: str) -> Path:
    source = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))[folder]
    return fetch(f"classification/{folder}/{name}", f"{source['url']}/{name}", source[name])


def pinned_records(folder: str, name: str) -> list[dict[str, Any]]:
    """The objects of a JSON Lines file."""
    return [json.loads(line) for line in pinned_file(folder, name).read_bytes().splitlines()]
