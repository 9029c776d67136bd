"""What an agent said and did, as plain text for people and for later iterations."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..text import shorten

KEPT_OUTPUT = 2000  # characters of each result: what it read is still in the history


@dataclass
class Transcript:
    entries: list[tuple[str, str]] = field(default_factory=list)

    def add(self, heading: str, text: str) -> None:
        if text.strip():
            self.entries.append((heading, text.strip("\n")))

    def add_call(self, tool: str, arguments: Mapping[str, object] | None) -> None:
        lines = [
            f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in (arguments or {}).items()
        ]
        self.add(f"tool {tool}", "\n".join(lines) or "(no arguments that could be read)")

    def add_result(self, text: str) -> None:
        self.add("result", shorten(text, KEPT_OUTPUT))

    def text(self, each: int | None = None) -> str:
        """The whole, or an outline with `each` characters of every entry."""
        return "".join(f"[{head}]\n{shorten(text, each or len(text))}\n\n" for head, text in self.entries)
