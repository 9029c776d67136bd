"""All that an optimizer can do."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from ..errors import ReproError, unknown
from ..evaluation.result import Result
from ..task import Example
from .proposing import Proposing
from .scoring import Scoring
from .view import Detail

ROUNDS = 3

Optimizer = Callable[..., None]
F = TypeVar("F", bound=Optimizer)


def needs_feedback(optimize: F) -> F:
    """Marks an optimizer that is pointless unless the proposer reads, so that `mutate` is refused for it."""
    optimize.__dict__["needs_feedback"] = True
    return optimize


class Search:
    """One run, as its optimizer sees it. Call it from one thread; the `_many` forms work side by side.

    Any call may raise `BudgetExhausted`, which ends the run. The engine then selects among the candidates
    that were scored on the whole search split, whatever the optimizer made of them.
    """

    def __init__(self, scoring: Scoring, proposing: Proposing, seeds: Sequence[str], seed: int) -> None:
        self._scoring, self._proposing = scoring, proposing
        history = scoring.history
        self.seeds: list[str] = list(seeds)
        """The sources that every optimizer starts from. Evaluating them is free."""
        self.rng = random.Random(seed)
        """The only randomness that an optimizer may use."""
        self.example_ids: list[str] = list(history.items)
        """The search split of every task."""
        self.train: list[Example] = [example for task in history.tasks for example in task.train]
        """The training examples, each with `input` and `target`. Some domains have none."""
        self.evaluations: float = scoring.ledger.budget.evaluations
        """The whole budget, in passes over the search split."""
        self.prompt_limit: int = proposing.prompt_limit
        """The characters that a prompt may have, its parent included. A longer one loses its middle."""

    @property
    def remaining(self) -> int:
        """How many more attempts at an example the budget allows."""
        return self._scoring.ledger.remaining

    @property
    def passes_left(self) -> int:
        """How many new candidates can still be scored on the whole search split."""
        return self.remaining // self._scoring.pass_size

    @property
    def ranking(self) -> list[Result]:
        """The candidates scored on the whole search split so far, in the engine's order: the best first."""
        history = self._scoring.history
        return [history.result(candidate, history.items.values()) for candidate in history.ranking()]

    def step_size(self, usual: int) -> int:
        """How many full evaluations to spend on a round: `usual`, or fewer, to leave three rounds."""
        return max(1, min(usual, int(self.evaluations // ROUNDS)))

    def evaluate(self, source: str, examples: Iterable[str] | None = None, *, fresh: bool = False) -> Result:
        """Scores a harness on these example ids, or on the whole search split.

        Only examples that it has not been run on are run and charged; `fresh` draws another sample of each,
        and an example's score is then the mean of its samples. A source that fails the interface check is
        not run and costs nothing: its result has `error`, a score of 0 and no examples.
        """
        if not isinstance(source, str):
            raise TypeError(f"evaluate takes a harness's source as a string, not {type(source).__name__}")
        items = self._scoring.history.items
        wanted = set(items if examples is None else examples)
        for key in sorted(wanted - items.keys(), key=str):
            raise ValueError(str(unknown("example id", str(key), items)))
        return self._scoring.evaluate(source, [item for key, item in items.items() if key in wanted], fresh)

    def evaluate_many(
        self, sources: Iterable[str], examples: Iterable[str] | None = None, *, fresh: bool = False
    ) -> list[Result]:
        """Evaluates each in turn, so that those that fit the budget count even if the last does not."""
        chosen = None if examples is None else list(examples)
        return [self.evaluate(source, chosen, fresh=fresh) for source in sources]

    def propose(self, prompt: str, parent: str | None = None, *, temperature: float | None = None) -> str:
        """Asks the proposer for a harness, and returns one that passes the interface check.

        The proposer is also told the task, the interface and the form of a reply, and is shown `parent`
        unless the prompt holds it. Every call is an independent draw. A proposal that fails the check gets
        one chance of repair. One that is cut off, malformed or still failing is recorded and never adopted:
        the call then returns `parent`, or without one the first seed, whose results are already paid for.
        """
        return self.propose_many([prompt], parent, temperature=temperature)[0]

    def propose_many(
        self,
        prompts: Iterable[str],
        parent: str | Sequence[str | None] | None = None,
        *,
        temperature: float | None = None,
    ) -> list[str]:
        """`parent` is one source for all the prompts, or one for each."""
        texts = list(prompts)
        parents = [parent] * len(texts) if parent is None or isinstance(parent, str) else list(parent)
        return self._proposing.propose(list(zip(texts, parents, strict=True)), temperature)

    def ask(self, prompt: str, *, temperature: float | None = None) -> str:
        """Free text from the proposer, such as a critique or a summary."""
        return self.ask_many([prompt], temperature=temperature)[0]

    def ask_many(self, prompts: Iterable[str], *, temperature: float | None = None) -> list[str]:
        return self._proposing.ask(list(prompts), temperature)

    def agent(
        self, prompt: str = "", k: int = 1, *, show: Detail = "traces", notes: Mapping[str, str] | None = None
    ) -> list[str]:
        """Lets a coding agent read the history. Returns up to `k` harnesses that pass the interface check.

        `prompt` follows the domain's instructions for agents. With `show="traces"` the agent sees every
        candidate's source, scores and traces, and with `show="scores"` only sources and total scores.
        `notes` adds files, by name, under `notes/`.
        """
        if show not in ("traces", "scores"):
            raise ReproError(f"`show` is 'traces' or 'scores', not {show!r}")
        return self._proposing.agent(prompt, k, show, dict(notes or {})) if k > 0 else []
