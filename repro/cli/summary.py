"""What `repro eval` prints."""

from collections import Counter
from statistics import fmean
from typing import Any

from ..api import Evaluation
from ..evaluation.whole import Whole
from ..models.types import Usage
from ..text import shorten


def summarize(evaluation: Evaluation, whole: Whole, curve: list[float] | None) -> dict[str, Any]:
    """An unknown count or price is None."""
    result, model = whole.result, evaluation.model
    usage, attempts = result.usage, len(result.scores) * whole.samples
    return {
        "harness": result.id,
        "task": evaluation.task.name,
        "split": evaluation.split,
        "model": model if isinstance(model, str) else model.name,
        "score": result.score,
        "examples": len(result.scores),
        "samples": whole.samples,
        "failed": result.failed,
        "model_calls": usage.calls,
        "input_tokens": _known(usage, usage.input_tokens),
        "output_tokens": _known(usage, usage.output_tokens),
        "context_tokens": _known(whole.attempts, whole.attempts.input_tokens / attempts),
        "null_replies": usage.null_replies,
        "cut_replies": usage.cut_replies,
        "usd": usage.usd,
        "billed_calls": evaluation.billed.calls,
        "billed_usd": evaluation.billed.usd,
        "notes": list(evaluation.task.notes),
        **({"online_score": fmean(curve), "stream": curve} if curve else {}),
    }


def _known(usage: Usage, value: float) -> float | None:
    return None if usage.unmetered else value


def as_text(summary: dict[str, Any], whole: Whole) -> str:
    def shown(key: str, form: str) -> str:
        return "unknown" if summary[key] is None else form.format(summary[key])

    lines = [
        "score    {score:.1%} on {examples} {split} examples of {task}, with {model}".format(**summary),
        f"failed   {summary['failed']}",
        f"calls    {summary['model_calls']:,} ({summary['billed_calls']:,} not in the cache; "
        f"{summary['cut_replies']:,} ran into max_tokens; {summary['null_replies']:,} were null)",
        f"tokens   {shown('input_tokens', '{:,}')} in, {shown('output_tokens', '{:,}')} out; "
        f"{shown('context_tokens', '{:,.0f}')} of context for each example",
        f"cost     {shown('usd', '${:,.4f}')} at list price, {shown('billed_usd', '${:,.4f}')} billed",
    ]
    if stream := summary.get("stream"):
        step = max(len(stream) // 5, 1)
        parts = " ".join(
            f"{fmean(stream[start : start + step]):.0%}" for start in range(0, len(stream), step)
        )
        lines.append(f"online   {summary['online_score']:.1%} along the stream; by blocks of {step}: {parts}")
    reasons = Counter(error.partition("\n")[0] for error in whole.errors)
    lines += [f"error    {count} x {shorten(reason, 200)}" for reason, count in reasons.most_common(5)]
    return "\n".join([*lines, *(f"note     {note}" for note in summary["notes"])])
