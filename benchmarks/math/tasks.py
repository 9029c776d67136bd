"""The built-in math tasks. Each takes the options of `problems.assemble`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from repro import Example, read_table, split_examples, subsample

from . import files
from .overlap import HeldOut
from .problems import PROOF_REQUEST, MathTask, apart_from, assemble, gradable, statements

HARD = 7
"""The least Omni-MATH difficulty that counts as hard; the paper gives none."""
ARXIVMATH = {
    "1225": "hf:MathArena/arxivmath-1225@90c60aa1eadbb72168640169d82154b079cdeaac",
    "0126": "hf:MathArena/arxivmath-0126@bac939ba603c93f905aa48072980ea681a2824cd",
}
_BROKEN_ROW = "imo-bench-algebra-036"  # in v2, a misplaced quote moves its answer into the problem
_PAIR = {"problem": ["problem"], "answer": ["answer"]}
_MINI: dict[str, Any] = {"corpus": "mini", "max_tokens": 512}
_WORD_PROBLEMS: dict[str, Any] = {"corpus": "starter", "max_tokens": 2048}
_OLYMPIAD: dict[str, Any] = {"corpus": "starter", "max_tokens": 32_768, "temperature": 1.0}


def math_mini(**options: Any) -> MathTask:
    """Short problems with a corpus of their own, bundled for tests and first steps."""
    folder = Path(__file__).parent / "mini"
    search, test = (_table(folder / f"{split}.jsonl", split) for split in ("search", "test"))
    notes = ["The problems of math-mini are model-written, and too few to compare methods on."]
    return assemble("math-mini", search, test, notes, **_MINI | options)


def gsm8k(**options: Any) -> MathTask:
    """Grade-school word problems (Cobbe et al. 2021): 250 training problems and the whole test set."""
    train, test = (
        [Example(f"{split}-{n}", row["question"], files.gsm8k_parts(row)[1]) for n, row in enumerate(rows, 1)]
        for split, rows in (("train", files.GSM8K_TRAIN.rows()), ("test", files.GSM8K_TEST.rows()))
    )
    return assemble("gsm8k", subsample(train, 250), test, [], **_WORD_PROBLEMS | options)


def svamp(**options: Any) -> MathTask:
    """One-step and two-step word problems (Patel et al. 2021), split 40 to 60 by operation."""
    examples = [
        Example(
            row["ID"], f"{row['Body'].rstrip('. ')}. {row['Question']}", f"{row['Answer']:.0f}", row["Type"]
        )
        for row in files.SVAMP.rows()
    ]
    search, test = split_examples(examples, [0.4, 0.6])
    return assemble("svamp", search, test, [], **_WORD_PROBLEMS | options)


def olympiad(*, arxivmath: bool = True, **options: Any) -> MathTask:
    """The paper's search and test sets (its Table 11), drawn anew since it does not list its problems.

    The search set and the AnswerBench problems are the same with and without a judge.
    """
    notes: list[str] = []
    answers, proofs = answerbench(), _proofbench()
    test = subsample(gradable(answers, "IMO-AnswerBench", notes), 100)
    covered, omitted = ["100 IMO-AnswerBench"], "IMO-ProofBench and ArXivMath, which need the option `judge`"
    if options.get("judge"):
        research = [e for month, hub in ARXIVMATH.items() if arxivmath for e in _table(hub, f"arxiv-{month}")]
        test += proofs + research
        covered += [f"{len(proofs)} IMO-ProofBench", *[f"{len(research)} ArXivMath"] * bool(research)]
        omitted = "" if research else "ArXivMath"

    candidates = _distinct(apart_from([*answers, *proofs], [*_olympiadbench(), *_hard_omni_math()], notes))
    search = []
    for source in ("OlympiadBench", "Omni-MATH"):
        part = [example for example in candidates if example.id.startswith(source.lower())]
        search += subsample(gradable(subsample(part, 150), f"drawn {source}", notes), 125)
    notes.insert(0, f"Test set: {', '.join(covered)} problems." + f" Not covered: {omitted}." * bool(omitted))
    notes.insert(1, f"Search set: 125 problems each of OlympiadBench and Omni-MATH (difficulty {HARD} up).")
    return assemble("olympiad", search, test, notes, **_OLYMPIAD | options)


def answerbench() -> list[Example]:
    """All 400 problems of IMO-AnswerBench v2, with its broken row taken from v1."""
    intact = next(row for row in files.ANSWERBENCH_V1.rows() if row["Problem ID"] == _BROKEN_ROW)
    rows = [intact if row["Problem ID"] == _BROKEN_ROW else row for row in files.ANSWERBENCH.rows()]
    return [
        Example(row["Problem ID"], row["Problem"].strip(), row["Short Answer"].strip(), row["Category"])
        for row in rows
    ]


def _proofbench() -> list[Example]:
    return [
        Example(
            row["Problem ID"],
            row["Problem"].strip() + PROOF_REQUEST,
            f"{row['Solution']}\n\nMarking guidelines:\n{row['Grading guidelines']}",
            "proof",
            {"proof": True},
        )
        for row in files.PROOFBENCH.rows()
    ]


def _olympiadbench() -> list[Example]:
    return [
        Example(
            f"olympiadbench-{row['id']}", row["question"], files.olympiadbench_answer(row), row["subfield"]
        )
        for row in files.OLYMPIADBENCH.rows()
        if not row["error"]  # one problem has a tolerance, and our grader has none
    ]


def _hard_omni_math() -> list[Example]:
    return [
        Example(f"omni-math-{number}", row["problem"], row["answer"], f"level {row['difficulty']:.0f}")
        for number, row in enumerate(files.OMNI_MATH.rows(), 1)
        if row["difficulty"] >= HARD
    ]


def _table(location: str | Path, prefix: str) -> list[Example]:
    rows = enumerate(read_table(location, _PAIR), 1)
    return [Example(f"{prefix}-{number}", row["problem"], row["answer"], prefix) for number, row in rows]


def _distinct(examples: Sequence[Example]) -> list[Example]:
    """Keeps the first of problems that repeat one another."""
    finder, kept = HeldOut(statements(examples)), dict[str, Example]()
    for example in examples:
        if not any(match.id in kept for match in finder.matches(example.input)):
            kept[example.id] = example
    return list(kept.values())
