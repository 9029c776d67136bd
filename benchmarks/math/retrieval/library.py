"""Opens a corpus by name or place. Any but the paper's is built on first use and kept in the cache."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from repro import ReproError, cache_dir, digest, read_table

from .. import files
from .index import FORMAT, RECORD, Document, Index, build

MINI = Path(__file__).parent.parent / "mini" / "corpus.jsonl"
PAPER_COMMAND = "repro corpus build"

DESCRIPTIONS = {
    "mini": "bundled and model-written",
    "starter": f"GSM8K train, Omni-MATH and OlympiadBench; `{PAPER_COMMAND}` builds the paper's",
}
_COLUMNS = {
    "problem": ("problem", "question"),
    "solution": ("solution", "proof", "generated_solution"),
    "answer": ("answer", "final_answer", "expected_answer"),
    "source": ("source",),
    "difficulty": ("difficulty",),
}


def paper_folder() -> Path:
    return cache_dir() / "corpora" / "paper"


def open_index(corpus: str | Path) -> Index:
    """`corpus` is `mini`, `starter`, `paper`, a built corpus's folder, a table, or `hf:<id>`."""
    if corpus == "starter":
        pins = [pinned.sha256 for pinned in (files.GSM8K_TRAIN, files.OMNI_MATH, files.OLYMPIADBENCH)]
        return _cached(pins, _starter)
    if corpus == "paper":
        if not (paper_folder() / RECORD).exists():
            raise ReproError(f"the paper's corpus has not been built; run `{PAPER_COMMAND}`")
        return Index(paper_folder())
    path = MINI if corpus == "mini" else Path(str(corpus)).expanduser()
    if (path / RECORD).exists():
        return Index(path)
    if path.is_file():
        with path.open("rb") as file:
            return _cached(hashlib.file_digest(file, "sha256").hexdigest(), lambda: _read(path))
    if not path.exists() and not str(corpus).startswith("hf:"):
        raise ReproError(f"no corpus {str(corpus)!r}; give mini, starter, paper, a path or hf:<id>")
    documents = _read(corpus)
    return _cached([digest(vars(document)) for document in documents], lambda: documents)


def _cached(key: object, documents: Callable[[], Iterable[Document]]) -> Index:
    return build(cache_dir() / "corpora" / digest([FORMAT, key])[:16], documents)


def _read(location: str | Path) -> list[Document]:
    rows = read_table(location, _COLUMNS, optional=_COLUMNS.keys() - {"problem"})
    if not any(row["solution"] or row["answer"] for row in rows):
        raise ReproError(f"the corpus {location} has no solutions; name their column `solution`")
    return [
        Document(
            row["problem"],
            row["solution"] or row["answer"],  # GSM8K, for one, calls its solutions answers
            row["answer"] if row["solution"] else "",
            row["source"] or "own",
            _difficulty(row["difficulty"], f"{location}, example {number}"),
        )
        for number, row in enumerate(rows, 1)
        if row["solution"] or row["answer"]
    ]


def _difficulty(text: str, place: str) -> float | None:
    try:
        value = float(text or "nan")
    except ValueError:
        raise ReproError(f"{place}: the difficulty {text!r} is no number; write it like 6.5") from None
    return value if math.isfinite(value) else None


def _starter() -> Iterator[Document]:
    for row in files.GSM8K_TRAIN.rows():
        yield Document(row["question"], *files.gsm8k_parts(row), "GSM8K", 1.0)
    for row in files.OMNI_MATH.rows():
        yield Document(row["problem"], row["solution"].strip(), row["answer"], "Omni-MATH", row["difficulty"])
    for row in files.OLYMPIADBENCH.rows():
        yield Document(row["question"], row["solution"][0], files.olympiadbench_answer(row), "OlympiadBench")
