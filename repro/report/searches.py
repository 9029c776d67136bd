"""How the searches went: their candidates' scores, the ablation, the frontiers and the leakage audit."""

import math
from statistics import fmean, median

from ..records import CandidateRecord, RunRecord
from . import stats
from .comparison import CONTEXT, FLAGS, NAME, TEST, flags
from .data import Entry, StudyData, chosen, eligible
from .notes import NOT_RESULTS, coverage
from .paired import TIE
from .table import Column, Row, Table, with_interval

SEEN = {
    "meta-harness-scores": "code, scores",
    "meta-harness-summaries": "code, scores, summaries",
    "meta-harness": "code, scores, traces",
}
RUN = [Column("optimizer", "Optimizer"), Column("seed", "Seed")]
SEARCH = Column("search_score", "Search %", "percent")
CANDIDATES = (
    "Median and best are over a run's new candidates that were scored on the whole search split; a method "
    "that screens on a few examples first has fewer. Each is the mean over runs, and with several runs its "
    "95% interval covers seeds only."
)
FIXED_HARNESS = "Brackets are 95% intervals over test examples, for that one harness."


def search(data: StudyData) -> Table | None:
    finals = {entry.name: fmean(map(_final, entry.runs)) for entry in data.optimizers if entry.runs}
    if not finals:
        return None
    controls = [entry.name for entry in data.optimizers if entry.control and entry.runs]
    pace = controls[0] if controls else min(finals, key=finals.__getitem__)
    rows = [
        {"name": entry.name, "flags": flags(data, entry)}
        | _candidate_cells(data, entry)
        | _reach_cells(data, entry, finals[pace])
        for entry in data.optimizers
    ]
    columns = [
        NAME,
        *_candidate_columns(data),
        Column("evaluations_to_reach", "Evaluations to target", "number"),
        Column("reached", "Runs that reach it", "count", beside=True),
        FLAGS,
    ]
    target = (
        f"The target is {100 * finals[pace]:.1f}%, the mean final search score of {pace}. Evaluations are "
        "the median over runs, and 0 if a seed harness reaches it."
    )
    return Table(
        "search", "search scores, which are not results", columns, rows, [NOT_RESULTS, CANDIDATES, target]
    )


def ablation(data: StudyData, paired: Table | None) -> Table | None:
    entries = [entry for method in SEEN for entry in data.optimizers if entry.method == method]
    if all(entry.method == "meta-harness" for entry in entries):
        return None
    full = next((entry for entry in entries if entry.method == "meta-harness"), None)
    whole = data.tested(full.harnesses) if full else None
    verdicts = {frozenset([row["a"], row["b"]]): row["p_holm"] for row in (paired.rows if paired else [])}
    rows = []
    for entry in entries:
        row: Row = {"name": entry.name, "sees": SEEN[entry.method], "flags": flags(data, entry)}
        if tested := data.tested(entry.harnesses):
            row |= with_interval("test_score", stats.interval(tested.scores))
            if full and whole and entry is not full:
                difference = stats.difference(tested.scores, whole.scores)
                p = verdicts[frozenset([entry.name, full.name])]
                side = "better" if difference.value > 0 else "worse"
                row |= with_interval("difference", difference)
                row["verdict"] = side if isinstance(p, float) and p < stats.ALPHA else "tie"
        rows.append(row | _candidate_cells(data, entry))
    columns = [
        NAME,
        Column("sees", "Proposer sees"),
        TEST,
        Column("difference", "Against traces, points", "points", optional=not whole),
        Column("verdict", "Verdict", optional=True),
        *_candidate_columns(data),
        FLAGS,
    ]
    notes = [coverage(data), f"Verdicts are the paired table's. {TIE}", NOT_RESULTS, CANDIDATES]
    return Table("ablation", "what the proposer is shown", columns, rows, notes)


def frontier(data: StudyData) -> Table | None:
    rows = []
    for run in data.runs:
        candidates = {candidate.id: candidate for candidate in run.candidates}
        for candidate in (candidates[id] for id in run.frontier):
            row: Row = {"optimizer": run.optimizer, "seed": run.seed, "candidate": candidate.name}
            row |= {"chosen": candidate.id == run.selected, "search_score": candidate.score}
            row["cost"] = candidate.cost
            if tested := data.tested([candidate.id]):
                row |= with_interval("test_score", stats.interval(tested.scores))
                row["context_tokens"] = tested.context_tokens
            rows.append(row)
    columns = [
        *RUN,
        Column("candidate", "Candidate"),
        TEST,
        CONTEXT,
        Column("chosen", "Chosen"),
        SEARCH,
        Column("cost", "Search cost", "count"),
    ]
    notes = [
        "A run's frontier holds the candidates that no other beats on both search score and search cost "
        "(tokens for each example, learning included). It was frozen before any test example was read.",
        f"{FIXED_HARNESS} Picking a row by its test score makes that score too high.",
    ]
    return Table("frontier", "the accuracy/cost frontiers", columns, rows, notes, labels=3) if rows else None


def leakage(data: StudyData) -> Table | None:
    rows = []
    for run in data.runs:
        flagged = [candidate.name for candidate in run.candidates if candidate.leaks]
        row: Row = {"optimizer": run.optimizer, "seed": run.seed, "flagged": len(flagged)}
        row["first_flagged"] = flagged[0] if flagged else ""
        if (choice := chosen(run)) and choice.score is not None:
            row |= {"leaked_examples": len(choice.leaks), "search_score": choice.score}
            if tested := data.tested([choice.id]):
                row |= with_interval("test_score", stats.interval(tested.scores))
                row["gap"] = round(choice.score - tested.score, 12)
        rows.append(row)
    columns = [
        *RUN,
        Column("flagged", "Flagged candidates", "count"),
        Column("first_flagged", "First flagged", optional=True),
        Column("leaked_examples", "Examples in the choice", "count"),
        TEST,
        SEARCH,
        Column("gap", "Search - test", "points"),
    ]
    notes = [
        "A candidate is flagged if its source holds a part of a search example or its answer. The audit "
        "cannot see a paraphrase or an encoded copy, so read the gap too. Luck alone makes it positive.",
        FIXED_HARNESS,
    ]
    return Table("leakage", "the leakage audit", columns, rows, notes, labels=2) if rows else None


def progress(data: StudyData, run: RunRecord, measure: str) -> list[tuple[float, float]] | None:
    """(spend, search score) for each eligible candidate, in evaluations, tokens or usd; None if unknown."""
    points = []
    for candidate, score in eligible(run):
        spend = candidate.completed
        assert spend
        amount = (
            data.evaluations(run, spend.examples) if measure == "evaluations" else getattr(spend, measure)
        )
        if amount is None:
            return None
        points.append((amount, score))
    return points


def _final(run: RunRecord) -> float:
    return max(score for _, score in eligible(run))


def _reference(data: StudyData, run: RunRecord) -> CandidateRecord:
    """Zero-shot if the search started from it, or else the first seed harness."""
    seeds = [candidate for candidate in run.candidates if candidate.seed]
    return next((seed for seed in seeds if seed.id == data.study.baselines.get("zero-shot")), seeds[0])


def _candidate_columns(data: StudyData) -> list[Column]:
    references = {_reference(data, run).id for entry in data.optimizers for run in entry.runs}
    reference = "zero-shot" if references == {data.study.baselines.get("zero-shot")} else "first seed"
    return [
        Column("evaluated", "Scored in full", "number", apart=True),
        Column("median", "Median search %", "percent"),
        Column("best", "Best search %", "percent"),
        Column("above", f"Above {reference}", "number"),
    ]


def _candidate_cells(data: StudyData, entry: Entry) -> Row:
    if not entry.runs:
        return {}
    scores = [[score for candidate, score in eligible(run) if not candidate.seed] for run in entry.runs]
    bars = [_reference(data, run).score or 0 for run in entry.runs]
    row: Row = {
        "evaluated": fmean(map(len, scores)),
        "above": fmean(sum(score > bar for score in run) for run, bar in zip(scores, bars, strict=True)),
    }
    if filled := [run for run in scores if run]:
        row |= with_interval("median", stats.over_runs([median(run) for run in filled]))
        row |= with_interval("best", stats.over_runs([max(run) for run in filled]))
    return row


def _reach_cells(data: StudyData, entry: Entry, target: float) -> Row:
    spends = [stats.spend_to_reach(progress(data, run, "evaluations") or [], target) for run in entry.runs]
    return (
        {"evaluations_to_reach": median(spends), "reached": sum(map(math.isfinite, spends))} if spends else {}
    )
