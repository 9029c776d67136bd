"""What all math tasks share: the grader, the corpus, and the checks that are made as a task loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro import Example, Grade, ReproError, Services, Task, digest, unknown

from . import DOMAIN, grading
from .grading.notation import plain_number, tidy
from .overlap import HeldOut
from .retrieval import dense
from .retrieval.corpus import Corpus
from .retrieval.library import DESCRIPTIONS, open_index

if TYPE_CHECKING:
    from .judge import Judge

INSTRUCTION = r"Solve the problem step by step, and put the final answer in \boxed{}."
PROOF_REQUEST = "\n\nGive a complete and rigorous proof."
_OPTIONS = ("corpus", "max_tokens", "judge", "embedder", "samples", "temperature")
_REHEARSAL = (
    "In how many ways can three of seven books be chosen?",
    "A triangle has sides 9, 12 and 15. Find the radius of its incircle.",
)


@dataclass(kw_only=True)
class MathTask(Task):
    corpus: Corpus
    judge: "Judge | None" = None

    def grade(self, example: Example, answer: str) -> Grade:
        """Rules first. A judge marks proofs, and reviews a rejected answer unless the gold is a number."""
        if self.judge and example.meta.get("proof"):
            return self.judge.grade(example, answer)
        correct, reason = grading.verdict(answer, example.target)
        if self.judge and not correct and answer.strip() and plain_number(tidy(example.target)) is None:
            return self.judge.grade(example, answer)
        return Grade(float(correct), f"{reason}\nExpected: {example.target}")

    def services(self) -> Services:
        return self.corpus.services()

    def rehearsal(self) -> tuple[Sequence[str], Services]:
        return _REHEARSAL, {}


def assemble(
    name: str,
    search: Sequence[Example],
    test: Sequence[Example],
    notes: Sequence[str],
    *,
    corpus: str | Path,
    max_tokens: int,
    judge: str | dict[str, Any] | None = None,
    embedder: str = dense.MODEL,
    samples: int = 3,
    temperature: float = 0.7,
    **unknown_options: object,
) -> MathTask:
    """A task whose search set does not repeat its test set, and whose corpus repeats neither."""
    if unknown_options:
        raise unknown("option", min(unknown_options), _OPTIONS)
    for option, value in (("samples", samples), ("max_tokens", max_tokens)):
        if type(value) is not int or value < 1:
            raise ReproError(f"option {option} must be a whole number from 1 up, not {value!r}")
    if type(temperature) not in (int, float) or not 0 <= temperature <= 2:
        raise ReproError(f"option temperature must be a number from 0 to 2, not {temperature!r}")

    notes = list(notes)
    if not judge:
        search, test = gradable(search, "search", notes), gradable(test, "test", notes)
    search = apart_from(test, search, notes)
    for split, examples in (("search", search), ("test", test)):
        if not examples:
            raise ReproError(f"task {name} is left with no {split} problems; add some. {' '.join(notes)}")

    clean = Corpus(open_index(corpus), statements([*search, *test]), embedder)
    if not len(clean):
        raise ReproError(f"every problem in the corpus {corpus} repeats one of task {name}; give another")
    label = corpus if str(corpus).startswith("hf:") else Path(corpus).name
    notes.append(
        f"Corpus {label} ({DESCRIPTIONS.get(str(corpus)) or ', '.join(list(clean.sources())[:8])}): "
        f"{len(clean):,} problems, after removing {len(clean.removed):,} that repeat search or test problems."
    )
    marker = None
    if judge:
        from .judge import Judge

        marker = Judge(judge)
        notes.append(f"{marker.spec.name} judges proofs, and rejected answers unless the gold is a number.")
    notes.append(f"Test scores are pass@1 over {samples} sample{'s' * (samples > 1)}.")
    return MathTask(
        name=name,
        domain=DOMAIN,
        instruction=INSTRUCTION,
        search=search,
        test=test,
        samples=samples,
        temperature=temperature,
        max_tokens=max_tokens,
        notes=notes,
        revision=digest([grading.VERSION, clean.revision, marker and marker.revision]),
        corpus=clean,
        judge=marker,
        judged=bool(judge),
    )


def statements(examples: Sequence[Example]) -> dict[str, str]:
    return {example.id: example.input.removesuffix(PROOF_REQUEST) for example in examples}


def gradable(examples: Sequence[Example], part: str, notes: list[str]) -> list[Example]:
    """The examples whose gold answer rules can grade. The others are named in a new note."""
    refused = [example.id for example in examples if grading.why_ungradable(example.target)]
    if refused:
        notes.append(
            f"Left out, since rules cannot grade their answers: {len(refused)} of {len(examples):,} "
            f"{part} problems ({_listed(refused)})."
        )
    return [example for example in examples if example.id not in refused]


def apart_from(test: Sequence[Example], search: Sequence[Example], notes: list[str]) -> list[Example]:
    """The search problems that repeat no test problem. The others are named in a new note."""
    finder = HeldOut(statements(test))
    repeats = dict.fromkeys(name for name, text in statements(search).items() if finder.matches(text))
    if repeats:
        notes.append(
            f"Left out, since they repeat test problems: {len(repeats)} of {len(search):,} "
            f"search problems ({_listed(list(repeats))})."
        )
    return [example for example in search if example.id not in repeats]


def _listed(ids: Sequence[str]) -> str:
    return ", ".join([*ids[:5], *["..."] * (len(ids) > 5)])
