"""A corpus on disk: its documents and their BM25 weights, memory-mapped so that processes share a copy."""

import hashlib
import json
import mmap
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from repro import ReproError

from ..progress import counted

FORMAT = 1
"""Of the folder, and of the tokenizer and weights that made it."""
K1, B = 1.5, 0.75
RECORD = "corpus.json"

_TOKEN = re.compile(r"\\[a-zA-Z]+|[_^](?:\{[^{}]{1,12}\}|\w)|[a-zA-Z]+|\d+|[^\W\d_]")
_LAYOUT = re.compile(r"\\(?:left|right|displaystyle|text|mathrm|q?quad)(?![a-zA-Z])")
_SPELLINGS = {r"\dfrac": r"\frac", r"\tfrac": r"\frac", r"\leq": r"\le", r"\geq": r"\ge", r"\neq": r"\ne"}
_SPELLINGS |= {r"\leqslant": r"\le", r"\geqslant": r"\ge", r"\ldots": r"\dots", r"\cdots": r"\dots"}
_FACTS = np.dtype([("start", "i8"), ("source", "i4"), ("difficulty", "f8"), ("solution_chars", "i4")])


def tokenize(text: str) -> list[str]:
    r"""Words, single letters, numbers, and LaTeX pieces such as `\frac` and `^{2}`, which `^2` also gives."""
    return [
        f"{token[0]}{{{token[1]}}}" if token[0] in "_^" and len(token) == 2 else _SPELLINGS.get(token, token)
        for token in _TOKEN.findall(_LAYOUT.sub(" ", text).lower())
    ]


@dataclass(frozen=True)
class Document:
    problem: str
    solution: str
    answer: str = ""
    source: str = ""
    difficulty: float | None = None  # 1 to 10


class Index:
    """A built corpus. Documents are numbered from 0, and are found by their problem's text. Thread-safe."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if record["format"] != FORMAT:
                raise ValueError(f"it has format {record['format']}, not {FORMAT}")
            self.id: str = record["id"]  # a hash of the documents
            self.sources: dict[str, int] = record["sources"]  # documents from each; `facts` numbers them so
            self._vocabulary: dict[str, int] = json.loads((folder / "vocabulary.json").read_bytes())
            self.facts, self._weights, self._holders, self._starts = (
                np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
                for name in ("facts", "data", "indices", "indptr")
            )
            with (folder / "documents.jsonl").open("rb") as file:
                self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if len(self._text) != record["bytes"]:
                raise ValueError("documents.jsonl has changed")
        except (OSError, ValueError, KeyError, EOFError) as error:
            raise ReproError(f"cannot read the corpus {folder} ({error}); delete and rebuild it") from None

    def __len__(self) -> int:
        return len(self.facts)

    def document(self, number: int) -> Document:
        start = int(self.facts["start"][number])
        return Document(**json.loads(self._text[start : self._text.find(b"\n", start)]))

    def problems(self) -> Iterator[str]:
        with (self.folder / "documents.jsonl").open("rb") as lines:
            yield from (json.loads(line)["problem"] for line in lines)

    def scores(self, query: str) -> NDArray[np.float32]:
        """Every document's BM25 score. Unlike bm25s's own scorer, it reads a repeated word's column once."""
        scores = np.zeros(len(self), np.float32)
        for token, count in Counter(tokenize(query)).items():
            if (column := self._vocabulary.get(token)) is not None:
                rows = slice(self._starts[column], self._starts[column + 1])
                weights = self._weights[rows]
                np.add.at(scores, self._holders[rows], weights if count == 1 else weights * count)
        return scores


def build(folder: Path, documents: Callable[[], Iterable[Document]]) -> Index:
    """The corpus in `folder`, built first unless it is there. A build that is cut short leaves no corpus."""
    if not (folder / RECORD).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not (folder / RECORD).exists():
                _write(folder, documents())
    return Index(folder)


def _write(folder: Path, documents: Iterable[Document]) -> None:
    import bm25s

    vocabulary: dict[str, int] = {}
    numbers: dict[str, int] = {}
    tokens, facts, checksum = [], [], hashlib.sha256()
    with (folder / "documents.jsonl").open("wb") as file:  # solutions go to disk, and are never all in memory
        for document in counted(documents, "Indexing"):
            source = numbers.setdefault(document.source, len(numbers))
            difficulty = np.nan if document.difficulty is None else document.difficulty
            facts.append((file.tell(), source, difficulty, len(document.solution)))
            tokens.append(
                [vocabulary.setdefault(token, len(vocabulary)) for token in tokenize(document.problem)]
            )
            line = json.dumps(vars(document)).encode() + b"\n"
            checksum.update(line)
            file.write(line)
        size = file.tell()
    if not vocabulary:
        raise ReproError("the corpus has no problem with a word or a number in it")

    scorer = bm25s.BM25(k1=K1, b=B, method="lucene", csc_backend="scipy")
    matrix = scorer.build_index_from_ids(list(vocabulary.values()), tokens, show_progress=False)
    for name in ("data", "indices", "indptr"):
        np.save(folder / f"{name}.npy", matrix[name])
    np.save(folder / "facts.npy", np.array(facts, _FACTS))
    (folder / "vocabulary.json").write_text(json.dumps(vocabulary))
    counts = Counter(fact[1] for fact in facts)
    sources = {name: counts[number] for name, number in numbers.items()}
    save_json(
        folder / RECORD, {"format": FORMAT, "id": checksum.hexdigest(), "bytes": size, "sources": sources}
    )


def save_json(path: Path, value: Any) -> None:
    """Replaces the file in one step. The caller holds a lock."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=1))
    partial.replace(path)
