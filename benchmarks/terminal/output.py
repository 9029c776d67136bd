"""Turns whatever a program prints into bounded, readable text."""

import re

KEPT_BYTES = 50_000
"""How much of each end of one command's output is kept."""

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_SILENT = re.compile(r"[\a\x0e\x0f]|[^\n\b]?\x08")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Clipped:
    """The two ends of a stream, in constant memory."""

    def __init__(self) -> None:
        self.head = self.tail = b""
        self.size = 0

    def add(self, data: bytes) -> None:
        room = KEPT_BYTES - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-KEPT_BYTES:]
        self.size += len(data)

    def text(self) -> str:
        missing = self.size - len(self.head) - len(self.tail)
        gap = f"\n[... {missing:,} bytes left out ...]\n" if missing else ""
        return readable(self.head + gap.encode() + self.tail)


def readable(data: bytes) -> str:
    """Valid text without escape sequences. Of a line that was redrawn, the last drawing is kept."""
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    text = _SILENT.sub("", text)
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _CONTROLS.sub("\ufffd", "\n".join(lines))


def last_line(text: str) -> str:
    """The end of a program's complaint, for a one-line message."""
    return text.strip().rpartition("\n")[2][-300:] or "it printed nothing"
