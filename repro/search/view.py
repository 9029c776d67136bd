"""The copy of a run's history that an agent may read. What is not in the view cannot be reached."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from ..records import slug
from ..storage import write_text
from .history import Candidate, History

Detail = Literal["traces", "scores"]

_LAYOUT = """\
# The history of this search

- `scores.tsv`: one line for each candidate so far, in order. `cost` is tokens for each example. `frontier`
  marks those that no other beats on both score and cost.
- `candidates/<name>/harness.py`: its source.
- `candidates/<name>/scores.json`: {scores}
{traces}- `proposals/<name>.txt`: the transcripts of earlier iterations.
{notes}"""

_TRACES = """\
- `candidates/<name>/traces/`: one text file for each example, with every prompt and reply and the verdict,
  and `_learning*.txt` for the training stream. `grep -rl '^score: 0$'` lists the examples that it missed.
"""


@dataclass(frozen=True)
class View:
    files: Callable[[], Iterator[tuple[str, str | Path]]]  # relative path -> its text, or a file to copy

    def write(self, folder: Path) -> None:
        """Copies the view into `folder`. Its `README.md` describes the layout."""
        for name, content in self.files():
            target = folder / name
            if isinstance(content, str):
                write_text(target, content)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(content, target)


def view_of(history: History, detail: Detail, notes: Mapping[str, str]) -> View:
    """With `detail="scores"` it has no traces, no error text and no per-example results."""
    full = detail == "traces"

    def files() -> Iterator[tuple[str, str | Path]]:
        yield "README.md", _layout(full, bool(notes))
        yield "scores.tsv", _table(history)
        for candidate in history.candidates.values():
            yield from _candidate_files(history, candidate, full)
        for proposal in history.proposals:
            # A transcript can quote all that its agent saw, so it is shown only to one that sees as much.
            if proposal.kind == "agent" and (full or history.details[proposal.name] == "scores"):
                yield f"proposals/{proposal.name}.txt", history.proposal_folder(proposal.name) / "reply.txt"
                if full and proposal.rejected:
                    yield f"proposals/{proposal.name}.rejected.txt", "\n\n".join(proposal.rejected) + "\n"
        for name, text in notes.items():
            yield "/".join(["notes", *map(slug, PurePosixPath(name).parts)]), text

    return View(files)


def _layout(full: bool, notes: bool) -> str:
    return _LAYOUT.format(
        scores="its score on each task" + (", and its answer and score on each example." if full else "."),
        traces=_TRACES if full else "",
        notes="- `notes/`: further material on the candidates.\n" if notes else "",
    )


def _table(history: History) -> str:
    frontier = {candidate.id for candidate in history.frontier()}
    lines = ["name\tscore\tcost\texamples\tfrontier"]
    for record in (candidate.record for candidate in history.candidates.values()):
        score = "" if record.score is None else f"{record.score:.4f}"
        cost = "" if record.cost is None else f"{record.cost:.0f}"
        mark = "yes" if record.id in frontier else "no"
        lines.append(f"{record.name}\t{score}\t{cost}\t{record.scored}/{len(history.items)}\t{mark}")
    return "\n".join(lines) + "\n"


def _candidate_files(history: History, candidate: Candidate, full: bool) -> Iterator[tuple[str, str | Path]]:
    place = f"candidates/{candidate.record.name}"
    yield f"{place}/harness.py", candidate.source
    yield f"{place}/scores.json", json.dumps(history.scores(candidate, full), indent=1, ensure_ascii=False)
    if full:
        for name in history.trace_files(candidate):
            yield f"{place}/traces/{name}", candidate.folder / "traces" / name
