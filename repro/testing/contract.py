"""The contract that every optimizer must keep, tried among stand-ins, so that nothing is spent."""

import importlib
import itertools
import os
import random
import runpy
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import BudgetExhausted, Outage
from ..proposers.base import Answer, Call
from ..records import RunRecord
from ..search.budget import Budget
from ..search.search import Optimizer, Search
from ..storage import digest
from .scripted import Script, coin_flips, fresh_reply, scripted_task, simulate, variant

EXAMPLES, PASSES = 10, 6
SECONDS = 60  # for one simulated run, which takes a built-in optimizer a fraction of one
REFUSALS = 100  # swallowed, before an optimizer counts as one that never stops


class Breach(Exception):
    """How an optimizer broke the contract, and what to do about it."""


@dataclass
class _Trial:
    """One simulated run, in a thread that is abandoned if it does not end."""

    optimize: Optimizer
    longest_prompt: int = 0
    refusals: int = 0
    outcome: Future[RunRecord] = field(default_factory=Future)

    def run(self, situation: str = "", passes: float = PASSES, **options: Any) -> RunRecord:
        def work() -> None:
            try:
                budget = Budget(evaluations=passes)
                simulation = simulate(self._watched, budget=budget, **{"examples": EXAMPLES, **options})
                self.outcome.set_result(simulation.record)
            except BaseException as error:
                self.outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            record = self.outcome.result(SECONDS)
        except TimeoutError:
            raise Breach(f"it had not ended after {SECONDS} s{situation}") from None
        if record.status != "finished":
            raise Breach(f"it crashed{situation}:\n{record.ended}")
        return record

    def _watched(self, search: Search) -> None:
        for name in ("evaluate", "propose_many", "ask_many", "agent"):  # the other methods call these
            setattr(search, name, self._counting_refusals(getattr(search, name)))
        for name in ("propose_many", "ask_many"):
            setattr(search, name, self._measuring_prompts(getattr(search, name)))
        self.optimize(search)

    def _counting_refusals(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return method(*arguments, **options)
            except BaseException as error:
                self.refusals += not isinstance(error, Exception)
                if self.refusals >= REFUSALS:
                    fault = f"it swallows `{BudgetExhausted.__name__}` and goes on; catch only `Exception`"
                    self.outcome.set_exception(Breach(fault))
                    threading.Event().wait()  # no exception can end this optimizer
                raise

        return call

    def _measuring_prompts(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(prompts: Sequence[str], *arguments: Any, **options: Any) -> Any:
            prompts = list(prompts)
            self.longest_prompt = max([self.longest_prompt, *map(len, prompts)])
            return method(prompts, *arguments, **options)

        return call


def _budget(optimize: Optimizer) -> None:
    seeds, flips = [variant("seed")], coin_flips()

    def score(source: str, example: str) -> float:
        """Every proposal beats the seed, so that no acceptance test can fail them all by chance."""
        return 0.1 if source in seeds else 0.4 + flips(source, example) / 2

    record = _Trial(optimize).run(seeds=seeds, score=score)
    if record.examples_charged < record.examples_budget / 2:
        raise Breach(
            f"it used {record.examples_charged} of {record.examples_budget} example evaluations "
            f"({record.ended}); go on while `search.passes_left`"
        )
    if not any(candidate.completed and not candidate.seed for candidate in record.candidates):
        raise Breach("it scored no new candidate on the whole search split, so only a seed can be selected")


def _fingerprint(optimize: Optimizer, folder: Path | None = None, **options: Any) -> str:
    """A hash of every request and of the outcome."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = folder or Path(temporary)
        record = _Trial(optimize).run(folder=folder, **options)
        return digest([(folder / "journal.jsonl").read_text(), record.model_dump(mode="json")])


def _determinism(optimize: Optimizer) -> None:
    import numpy

    def states() -> tuple[object, ...]:
        numpy_state: Any = numpy.random.get_state()
        return random.getstate(), numpy_state[1].tobytes(), numpy_state[2]

    before = states()
    first = _fingerprint(optimize)
    if states() != before:
        raise Breach("it uses the global `random` or `numpy.random`, which runs share; use `search.rng`")
    if _fingerprint(optimize) != first:
        raise Breach("two runs with one seed differ; keep clocks and global state out, and use `search.rng`")
    if _fingerprint_elsewhere(optimize) not in (first, None):
        raise Breach("a run in a new process differs; sort any set of strings before you use its order")


def _fingerprint_elsewhere(optimize: Optimizer) -> str | None:
    """From a process that hashes strings differently. None if only this process can find the optimizer."""
    while hasattr(optimize, "__wrapped__"):
        optimize = optimize.__wrapped__
    home, name = getattr(optimize, "__globals__", {}), getattr(optimize, "__qualname__", "")
    if name not in home or "__file__" not in home or home["__name__"] == "__main__":
        return None
    place = home["__name__"] if home.get("__package__") else home["__file__"]
    path = os.pathsep.join([*sys.path, str(Path(home["__file__"]).parent)])
    child = subprocess.run(
        [sys.executable, "-c", f"from {__name__} import _print_fingerprint as p; p({place!r}, {name!r})"],
        env=os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    if child.returncode:
        raise Breach(f"it failed in a new process:\n{child.stderr}")
    return child.stdout.split()[-1]


def _print_fingerprint(place: str, name: str) -> None:
    home = runpy.run_path(place) if Path(place).is_file() else vars(importlib.import_module(place))
    print("\n" + _fingerprint(home[name]))


def _resume(optimize: Optimizer) -> None:
    steps, stops = itertools.count(1), set[int]()

    def interrupted(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            if next(steps) in stops:
                raise Outage("a simulated outage")
            return function(*arguments)

        return call

    options: dict[str, Any] = {"score": interrupted(coin_flips()), "reply": interrupted(fresh_reply)}
    unbroken = _fingerprint(optimize, **options)
    total = next(steps)
    stops.update(total + total * fifths // 5 for fifths in range(2, 6))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for _ in range(len(stops) + 1):
            try:
                resumed = _fingerprint(optimize, Path(folder), situation=" when resumed", **options)
            except Outage:
                continue
            if resumed == unbroken:
                return
    raise Breach("a run that was stopped and resumed ends differently from an unbroken one")


def _invalid_proposals(optimize: Optimizer) -> None:
    def cut_off(call: Call) -> Answer:
        return Answer(rejected=["the reply was cut off at its token limit"])

    replies: Iterator[Script] = itertools.cycle(
        [cut_off, fresh_reply, lambda call: "class Harness(:", lambda call: "", lambda call: call.seeds[0]]
    )
    _Trial(optimize).run(" when some proposals were invalid", reply=lambda call: next(replies)(call))
    _Trial(optimize).run(" when every proposal was rejected", reply=cut_off)


def _huge_traces(optimize: Optimizer) -> None:
    limit, trial = 20_000, _Trial(optimize)
    trace = "A reply with {braces}, a ``` fence and 汉字.\n" * 1000
    trial.run(" on huge traces", passes=3, trace=lambda source, example: trace, prompt_limit=limit)
    if trial.longest_prompt > limit:
        raise Breach(
            f"a prompt had {trial.longest_prompt:,} characters where `search.prompt_limit` was {limit:,}, so "
            "it lost its middle; cut each trace with `repro.shorten`"
        )


def _tiny_budget(optimize: Optimizer) -> None:
    for passes in (0.5, 1):
        _Trial(optimize).run(f" with a budget of {passes} evaluations", passes=passes)


def _unusual_tasks(optimize: Optimizer) -> None:
    situations: dict[str, dict[str, Any]] = {
        "one seed and one search example": {"examples": 1, "seeds": [variant("seed")]},
        "two tasks and no training examples": {"tasks": [scripted_task(3, 0, name) for name in "ab"]},
        "every score at 0": {"score": lambda source, example: 0.0},
        "every score at 1": {"score": lambda source, example: 1.0},
    }
    for situation, options in situations.items():
        _Trial(optimize).run(f" with {situation}", passes=2, **options)


CHECKS: dict[str, Callable[[Optimizer], None]] = {
    "budget": _budget,
    "determinism": _determinism,
    "resume": _resume,
    "invalid proposals": _invalid_proposals,
    "huge traces": _huge_traces,
    "tiny budget": _tiny_budget,
    "unusual tasks": _unusual_tasks,
}


def check_optimizer(optimize: Optimizer) -> list[tuple[str, str | None]]:
    """Each check's name with its fault, or with None if it passed. A fault may hold a traceback."""
    return [(name, fault_of(name, optimize)) for name in CHECKS]


def fault_of(check: str, optimize: Optimizer) -> str | None:
    try:
        CHECKS[check](optimize)
    except Breach as breach:
        return str(breach)
    return None
