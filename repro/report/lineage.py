"""Each run's candidates for report.html: where they sit in its chart, and what a click on one shows.

Sources, proposals and traces may have been stripped from the folder. The page then says so.
"""

import difflib
import json
import re
from pathlib import Path
from typing import Any

from ..evaluation.result import trace_file
from ..records import CandidateRecord, RunRecord
from ..text import shorten
from .data import StudyData

DETAIL_BYTES = 16_000_000  # for the whole page, shared equally among the candidates
CANDIDATE_BYTES = 48_000
TRACES = 2


def encoded(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c").encode(errors="replace").decode()


def lineages(data: StudyData) -> list[dict[str, Any]]:
    share = min(CANDIDATE_BYTES, DETAIL_BYTES // max(sum(len(run.candidates) for run in data.runs), 1))
    return [_lineage(data, run, share) for run in data.runs]


def _lineage(data: StudyData, run: RunRecord, share: int) -> dict[str, Any]:
    folder = data.folder.run_folder(run.optimizer, run.seed)
    order = {candidate.id: index for index, candidate in enumerate(run.candidates)}
    sources = [
        _read(folder / "candidates" / candidate.name / "harness.py")
        or _read(data.folder.harness_file(candidate.id))
        for candidate in run.candidates
    ]
    nodes = []
    for index, candidate in enumerate(run.candidates):
        parents = [order[id] for id in candidate.parents if id in order]
        base = parents[0] if parents else _best_before(run, candidate)
        if base is not None and sources[index] and not sources[base]:
            base = None
        missed, traces = _failures(folder / "candidates" / candidate.name)
        code = _diff(sources[base], sources[index]) if base is not None and sources[index] else sources[index]
        texts = [(code, 4), (_reasoning(folder, candidate), 2), (candidate.error or "", 1)]
        texts += [(trace, 1) for trace in traces]
        code, reasoning, error, *traces = _fit(texts, share)
        tested = data.tested([candidate.id])
        nodes.append(
            candidate.model_dump(include={"name", "seed", "score", "scored", "cost"})
            | {"whole": bool(candidate.completed), "chosen": candidate.id == run.selected}
            | {"leaks": len(candidate.leaks), "test": tested.score if tested else None}
            | {"parents": parents, "base": base, "code": code, "reasoning": reasoning, "error": error}
            | {"missed": missed, "traces": traces}
        )
    rejected = [f"{p.name}: {shorten(reason, 300)}" for p in run.proposals for reason in p.rejected]
    # The rest of a traceback, like a waiting run's message, names paths on the user's machine.
    ended = "" if run.status == "waiting" else run.ended.strip().rpartition("\n")[2]
    return {
        "title": f"{run.optimizer}, seed {run.seed}",
        "status": run.status + (f": {shorten(ended, 300)}" if ended else ""),
        "rejected": len(rejected),
        "reasons": rejected[:20],
        "nodes": nodes,
    }


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""


def _best_before(run: RunRecord, candidate: CandidateRecord) -> int | None:
    """What stands in for a parent that is not known: the best candidate from before its proposal."""
    earlier = [
        (-(other.score or 0), index)
        for index, other in enumerate(run.candidates[: run.candidates.index(candidate)])
        if other.completed and (other.proposal is None or other.proposal != candidate.proposal)
    ]
    return min(earlier)[1] if earlier and not candidate.seed else None


def _diff(old: str, new: str) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]
    return "\n".join(lines) or "(only the line endings differ)"


def _reasoning(folder: Path, candidate: CandidateRecord) -> str:
    reply = _read(folder / "proposals" / candidate.proposal / "reply.txt") if candidate.proposal else ""
    return re.sub(r"(?ms)^(`{3,})python\n.*?(^\1|\Z)", "[code]", reply).strip()


def _failures(folder: Path) -> tuple[int | None, list[str]]:
    """How many attempts fell short, and a few of their traces, crashes first."""
    examples = json.loads(_read(folder / "scores.json") or "{}").get("examples")
    if examples is None:
        return None, []
    missed = [
        (attempt["error"] is None, key, sample)
        for key, attempts in examples.items()
        for sample, attempt in enumerate(attempts)
        if attempt["score"] < 1
    ]
    missed.sort(key=lambda miss: miss[0])
    files = [trace_file(key, sample) for _, key, sample in missed[:TRACES]]
    return len(missed), [f"{file}\n{text}" for file in files if (text := _read(folder / "traces" / file))]


def _fit(texts: list[tuple[str, int]], share: int) -> list[str]:
    """Cuts the longest of `texts`, each with its weight, until all take at most `share` bytes of the page."""
    left, weights, fitted = share, sum(weight for _, weight in texts), [""] * len(texts)
    for index, (whole, weight) in sorted(enumerate(texts), key=lambda item: len(item[1][0]) / item[1][1]):
        room = limit = left * weight // weights
        weights -= weight
        while (size := len(encoded(text := shorten(whole, limit)).encode())) > room and text:
            limit = min(limit, len(text)) * room // size
        fitted[index], left = text, max(left - size, 0)
    return fitted
