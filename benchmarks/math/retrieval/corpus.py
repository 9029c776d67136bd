"""What a harness reaches as `ctx.corpus`: an index without the problems that repeat its task's own."""

import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any, Unpack

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from pydantic import Field, ValidationError, validate_call, with_config
from typing_extensions import TypedDict

from repro import BadRequest, Services, cache_dir, digest, embed

from .. import overlap
from ..progress import counted
from . import dense
from .index import FORMAT, Index, save_json

Hit = dict[str, Any]
Count = Annotated[int, Field(ge=0, le=200)]
Query = Annotated[str, Field(max_length=100_000)]


@with_config({"extra": "forbid"})
class Filters(TypedDict, total=False):
    """Bounds are inclusive. A document without a difficulty passes no bound on it."""

    source: str | list[str] | None
    min_difficulty: float | None
    max_difficulty: float | None
    min_solution_chars: int | None
    max_solution_chars: int | None


class Corpus:
    """`held_out` maps ids to problems. No method returns a document that repeats one of them."""

    def __init__(self, index: Index, held_out: Mapping[str, str], embedder: str = dense.MODEL) -> None:
        self.index, self.embedder = index, embedder
        key = digest([index.id, dict(held_out), overlap.VERSION])[:16]
        self.report = cache_dir() / "corpora" / "removed" / f"{key}.json"
        self.report.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.report.with_suffix(".lock")):
            if not self.report.exists():
                save_json(self.report, _repeats(index, held_out))
        self.removed: list[dict[str, Any]] = json.loads(self.report.read_bytes())
        self._clean = np.ones(len(index), bool)
        self._clean[[entry["document"] for entry in self.removed]] = False
        self._allowed = lru_cache(maxsize=16)(self._filter)
        self._vectors: NDArray[np.float32] | None = None
        self._embedding = threading.Lock()
        methods: list[Callable[..., Any]] = [self.search, self.dense, self.sample, self.sources]
        self._services = {f"corpus.{method.__name__}": _checked(method) for method in methods}

    def __len__(self) -> int:
        return len(self.index) - len(self.removed)

    @property
    def revision(self) -> str:
        return digest([self.index.id, FORMAT, [entry["document"] for entry in self.removed], self.embedder])

    def services(self) -> Services:
        return self._services

    def search(self, query: Query, k: Count = 3, **filters: Unpack[Filters]) -> list[Hit]:
        """The best `k` by BM25, of those that share a word with the query."""
        scores = self.index.scores(query)
        scores *= self._passing(filters)
        return self._best(scores, k, floor=0)

    def dense(self, query: Query, k: Count = 3, **filters: Unpack[Filters]) -> list[Hit]:
        """The best `k` by the cosine of the problems' embeddings."""
        scores = (self.vectors() @ embed([query], self.embedder)[0]).round(5)
        scores[~self._passing(filters)] = -np.inf
        return self._best(scores, k, floor=-np.inf)

    def sample(self, k: Count, seed: int | Query = 0, **filters: Unpack[Filters]) -> list[Hit]:
        """`k` at random: the same for the same seed."""
        passing = np.flatnonzero(self._passing(filters))
        drawn = random.Random(digest(seed)).sample(range(len(passing)), min(k, len(passing)))
        return [self._hit(number, 0) for number in passing[drawn]]

    def sources(self) -> dict[str, int]:
        """How many documents each source has."""
        removed = Counter(entry["source"] for entry in self.removed)
        return {name: count - removed[name] for name, count in self.index.sources.items()}

    def vectors(self) -> NDArray[np.float32]:
        with self._embedding:
            if self._vectors is None:
                self._vectors = dense.embeddings(self.index, self.embedder)
            return self._vectors

    def _passing(self, filters: Filters) -> NDArray[np.bool_]:
        return self._allowed(json.dumps(filters, sort_keys=True))

    def _filter(self, key: str) -> NDArray[np.bool_]:
        allowed, facts = self._clean.copy(), self.index.facts
        for name, value in json.loads(key).items():
            if value is None:
                continue
            if name == "source":
                wanted = [value] if isinstance(value, str) else value
                allowed &= np.array([source in wanted for source in self.index.sources])[facts["source"]]
            else:
                bound, _, fact = name.partition("_")
                allowed &= facts[fact] >= value if bound == "min" else facts[fact] <= value
        return allowed

    def _best(self, scores: NDArray[np.float32], k: int, floor: float) -> list[Hit]:
        """Ties go to the earlier document."""
        if k == 0:
            return []
        # The k-th best of every 64th score is a bound that leaves few to sort.
        some = np.sort(scores[::64])
        bound = some[-k] if k <= len(some) else floor
        numbers = np.flatnonzero(scores >= bound if bound > floor else scores > floor)
        best = numbers[np.argsort(-scores[numbers], kind="stable")[:k]]
        return [self._hit(number, scores[number]) for number in best]

    def _hit(self, number: int, score: float) -> Hit:
        return {"id": int(number), "score": round(float(score), 5), **vars(self.index.document(number))}


def _repeats(index: Index, held_out: Mapping[str, str]) -> list[dict[str, Any]]:
    finder = overlap.HeldOut(held_out)
    problems = counted(index.problems(), "Decontaminating the corpus", len(index))
    return [
        {
            "document": number,
            "source": index.document(number).source,
            "repeats": matches[0].id,
            "rule": matches[0].rule,
            "problem": problem,
        }
        for number, problem in enumerate(problems)
        if (matches := finder.matches(problem))
    ]


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, with wrong arguments counted as the harness's fault."""
    validated = validate_call(method)

    def call(*args: Any, **options: Any) -> Any:
        try:
            return validated(*args, **options)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadRequest(
                f"corpus.{method.__name__}, argument {first['loc'][0]}: {first['msg']}"
            ) from None

    return call
