"""Which files of the history an agent read, judged from its commands and what they printed."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from .workspace import HISTORY

_LISTERS = frozenset({"ls", "find", "tree", "du", "wc", "stat", "file", "echo", "test"})
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg"})
_WORD = re.compile(r"[\w./*?\[\]-]+")
_QUOTED = re.compile(r"^(?:==> (\S+) <==$|([^\s:]+):)", re.MULTILINE)  # as `head` and `grep` name a file


class Reads:
    """A file counts if a command names it, by path or pattern, or if a search prints a line from it.

    Listing, counting and a search that finds nothing do not count. Paths that a script computes are missed.
    """

    def __init__(self, files: Iterable[str]) -> None:
        self._files = {f"{HISTORY}/{name}" for name in files}
        self._read: set[str] = set()

    @property
    def files(self) -> list[str]:
        return sorted(path.removeprefix(f"{HISTORY}/") for path in self._read)

    def note(self, command: str, output: str) -> None:
        folders = ["."]
        for step in re.split(r"[;&|\n(]+", command):
            program, *words = _WORD.findall(step) or [""]
            if program == "cd" and words:
                folders.append(posixpath.join(folders[-1], words[0]))
            elif program not in _LISTERS:
                for word in [program, *words]:
                    self._add(folders[-1], word, patterns=program not in _SEARCHERS)
        for head, line in set(_QUOTED.findall(output)):
            for folder in folders:
                self._add(folder, head or line, patterns=False)

    def _add(self, folder: str, word: str, patterns: bool) -> None:
        path = posixpath.normpath(posixpath.join(folder, word))
        if path in self._files:
            self._read.add(path)
        elif patterns and path.startswith(f"{HISTORY}/") and re.search(r"[*?\[]", path):
            depth = path.count("/")
            self._read.update(f for f in self._files if f.count("/") == depth and fnmatchcase(f, path))
