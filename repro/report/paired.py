"""Differences in test score, paired by example and corrected for the number of comparisons."""

from itertools import combinations

from . import stats
from .data import Entry, StudyData, Tested
from .notes import coverage
from .table import Column, Row, Table, count, with_interval

TIE = "A tie is no proof of equality: a true difference below the detectable one would often be missed."


def paired(data: StudyData) -> Table | None:
    tested = [(entry, found) for entry in data.entries if (found := data.tested(entry.harnesses))]
    optimizers = [pair for pair in tested if pair[0].kind == "optimizer"]
    fixed = [pair for pair in tested if pair[0].kind != "optimizer"]
    pairs = [(b, a) for a, b in combinations(optimizers or fixed, 2)]
    pairs += [(a, b) for b in fixed for a in optimizers]
    if not pairs:
        return None
    # The best hand-built harness is picked by test score, so all that could have been picked are counted.
    adjusted = stats.holm([stats.p_value(a.scores, b.scores) for (_, a), (_, b) in pairs])
    shown = _references(data, fixed) if optimizers else {}
    rows = [
        {"a": first.name, "b": second.name, "b_is": shown.get(second.name, "")} | _row(a, b, p, len(pairs))
        for ((first, a), (second, b)), p in zip(pairs, adjusted, strict=True)
        if second.kind == "optimizer" or second.name in shown or not optimizers
    ]
    columns = [
        Column("a", "A"),
        Column("b", "B"),
        Column("difference", "A - B, points", "points"),
        Column("p_holm", "Holm p", "p"),
        Column("verdict", "Verdict"),
        Column("improvement", "P(A>B)", "ratio", optional=all(len(t.cards) == 1 for _, t in tested)),
        Column("detectable", "Detectable, points", "percent"),
    ]
    notes = [
        coverage(data),
        f"Intervals are paired by example and uncorrected. Verdicts use Holm's correction, at 5% over "
        f"{count(len(pairs), 'comparison')}, counting those with hand-built rows that are not shown.",
        f"Detectable is the smallest true difference that would get a verdict four times in five. {TIE}",
    ]
    if shown:
        notes.insert(0, "B includes " + "; ".join(f"{name} ({why})" for name, why in shown.items()) + ".")
    if any("improvement" in row for row in rows):
        notes.append("P(A>B) is the share of pairs of runs in which A's scores higher; a tie counts half.")
    if any(row["verdict"] == "no signal" for row in rows):
        notes.append("No signal: both test scores are too low to compare.")
    return Table("paired", "paired differences in test score", columns, rows, notes, labels=2)


def _references(data: StudyData, fixed: list[tuple[Entry, Tested]]) -> dict[str, str]:
    """The fixed harnesses that every optimizer is shown against, each with the reason."""
    reasons = {entry.name: ["seed"] for entry in data.seeds}
    for kind, reason in (("hand-built", "best hand-built"), ("no model", "best with no model")):
        if found := [pair for pair in fixed if pair[0].kind == kind]:
            best, _ = max(found, key=lambda pair: pair[1].score)
            reasons.setdefault(best.name, []).append(reason)
    return {name: ", ".join(parts) for name, parts in reasons.items()}


def _row(a: Tested, b: Tested, p: float, comparisons: int) -> Row:
    difference = stats.difference(a.scores, b.scores)
    examples = sum(task.shape[1] for task in a.scores)
    if p < stats.ALPHA:
        verdict = "A is better" if difference.value > 0 else "B is better"
    elif stats.no_signal(max(a.score, b.score), examples):
        verdict = "no signal"
    elif len({*a.harnesses, *b.harnesses}) == 1:
        verdict = "tie (same harness)"
    else:
        verdict = "tie" if difference.low <= 0 <= difference.high else "tie (once corrected)"
    row = with_interval("difference", difference)
    row |= {"p_holm": round(p, 6), "verdict": verdict}
    if len(a.cards) > 1 or len(b.cards) > 1:
        row["improvement"] = stats.probability_of_improvement(a.scores, b.scores)
    row["detectable"] = round(stats.detectable(a.scores, b.scores, comparisons), 6)
    return row
