"""The folder in which an agent works, whoever the agent is: its layout, its brief and what it hands in."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..evaluation.source import MAX_CHARACTERS
from ..models.types import Usage
from ..sandbox.policy import STDLIB
from ..storage import digest, source_hash
from .base import Call

HISTORY, SCRATCH, OUT = "history", "scratch", "out"
UNREPORTED = Usage(calls=1, usd=None, unmetered=1)  # the work of an agent that gives no account of it

_GUIDE = """\
# Your workspace

- `history/` holds the search so far, and is read-only. Start with `history/README.md`. It may be far more
  than you can read, so search it and read what matters.
- `scratch/` is for notes and prototypes. It is thrown away at the end.
- `out/` is for what you hand in. Write {wanted}: {files}.

Use relative paths. The frozen model is out of your reach: candidates are scored after you finish. End by
saying briefly what you found and what you changed, because later iterations can read that."""


def assignment(call: Call) -> str:
    """What an agent is asked to do, after the briefing."""
    wanted = "one new harness" if call.count == 1 else f"{call.count} new harnesses, each a different attempt"
    files = ", ".join(f"`{OUT}/candidate_{number + 1}.py`" for number in range(call.count))
    return f"{call.prompt}\n\n{_GUIDE.format(wanted=wanted, files=files)}"


def fingerprint(call: Call) -> str:
    """A hash of the request, and of every byte that its agent can read."""
    shown = [
        (
            name,
            digest(content) if isinstance(content, str) else hashlib.sha256(content.read_bytes()).hexdigest(),
        )
        for name, content in (call.view.files() if call.view else ())
    ]
    return digest([call.kind, call.draw, call.briefing, call.prompt, call.count, shown])


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.history, self.scratch, self.out = root / HISTORY, root / SCRATCH, root / OUT

    def fill(self, call: Call) -> None:
        for folder in (self.history, self.scratch, self.out):
            folder.mkdir(parents=True)
        if call.view:
            call.view.write(self.history)

    def history_files(self) -> list[str]:
        files = (Path(folder, name) for folder, _, names in os.walk(self.history) for name in names)
        return sorted(file.relative_to(self.history).as_posix() for file in files)

    def tidy(self, text: str) -> str:
        """`text` without this machine's paths. Those into the workspace still work."""
        text = text.replace(str(self.root), ".").replace(str(self.root.parent), "..")
        return text.replace(str(STDLIB), "<stdlib>")

    def read(self, path: Path) -> str:
        """The text of a file that an agent made. `ValueError` says why it cannot be had.

        This runs outside the sandbox, so a link must not lead it out of the workspace.
        """
        name = os.path.relpath(path, self.root)
        try:
            if not (Path(os.path.realpath(path)).is_relative_to(self.root.resolve()) and path.is_file()):
                raise ValueError(f"{name} is not a file in the workspace")
            if path.stat().st_size > 4 * MAX_CHARACTERS:
                raise ValueError(f"{name} is larger than {4 * MAX_CHARACTERS:,} bytes")
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{name} is not UTF-8 text") from None
        except OSError as error:
            raise ValueError(f"{name} cannot be read: {error.strerror}") from None

    def handed_in(self) -> tuple[dict[str, str], list[str]]:
        """The sources in `out/` by file name, `candidate_*` first, and why any file could not be read."""
        sources, problems = {}, []
        for path in sorted(self.out.glob("[!.]*.py"), key=_order):
            try:
                sources[path.name] = self.read(path)
            except ValueError as problem:
                problems.append(str(problem))
        return sources, problems

    def collect(self, call: Call, why_short: str) -> tuple[list[str], list[str]]:
        """An answer's `sources` and `rejected`."""
        files, problems = self.handed_in()
        sources = list(dict.fromkeys(files.values()))[: call.count]
        missing = call.count - len(sources)
        return sources, [*problems, *[f"no harness was handed in: {why_short}"] * missing][:missing]

    def shortfall(self, call: Call) -> str | None:
        """What the agent must put right before `out/` holds what was asked for."""
        files, problems = self.handed_in()
        distinct = {source: name for name, source in reversed(files.items())}
        for source in list(dict.fromkeys(files.values()))[: call.count]:
            if fault := verdict(call, source):
                problems.append(f"{OUT}/{distinct[source]} {fault}")
        if len(distinct) < call.count:
            problems.append(
                f"{OUT}/ holds {len(distinct)} different harnesses of the {call.count} asked for."
            )
        return "\n\n".join(problems) or None


def verdict(call: Call, source: str) -> str | None:
    """Why a source is of no use as a new candidate, in words that follow its file's name."""
    if source_hash(source) in call.seen:
        return "is the same as a candidate in the history."
    fault = call.check(source)
    return f"fails the interface check:\n{fault}" if fault else None


@contextmanager
def temporary_workspace(call: Call) -> Iterator[Workspace]:
    """A filled workspace. Its parent folder is the caller's to use."""
    with tempfile.TemporaryDirectory(prefix="repro-agent-") as folder:
        workspace = Workspace(Path(folder).resolve() / "work")
        workspace.fill(call)
        yield workspace


def _order(path: Path) -> tuple[bool, int, str]:
    return not path.name.startswith("candidate_"), len(path.name), path.name
