"""The user's own problems: one table, which is split in two, or a folder or data set with its own splits."""

import re
from pathlib import Path
from typing import Any

from repro import Example, ReproError, read_table, split_examples, table_splits

from .grading.notation import plain_number, tidy
from .problems import MathTask, assemble

_DEFAULTS: dict[str, Any] = {"corpus": "starter", "max_tokens": 8192}
_SEARCH_SPLITS = ("search", "val", "validation", "dev", "train")
_CONTINENTAL = re.compile(r"[-+\N{MINUS SIGN}]?(?:\d+|\d{1,3}(?:[.\s]\d{3})+)(?:,\d+)?")


def open_problems(
    location: str | Path,
    *,
    name: str | None = None,
    problem_column: str | None = None,
    answer_column: str | None = None,
    search_share: float = 0.5,
    decimal_comma: bool | None = None,
    **options: Any,
) -> MathTask:
    """A task from columns `problem` and `answer`. The remaining options are those of every math task."""
    columns = {
        "problem": [problem_column] if problem_column else ["problem", "question"],
        "answer": [answer_column] if answer_column else ["answer", "final_answer", "short_answer"],
    }

    def read(split: str | None, prefix: str) -> list[Example]:
        rows = enumerate(read_table(location, columns, split=split), 1)
        table = f"{location}, split {split}" if split else location
        return [
            Example(
                f"{prefix}-{n}", row["problem"], _gold(row["answer"], decimal_comma, f"{table}, example {n}")
            )
            for n, row in rows
        ]

    if not isinstance(decimal_comma, bool | None):
        raise ReproError(f"option decimal_comma must be true or false, not {decimal_comma!r}")
    splits = table_splits(location)
    searchable = [split for split in _SEARCH_SPLITS if split in splits]
    if "test" in splits and searchable:
        search, test = read(searchable[0], "search"), read("test", "test")
        note = f"The search set is the split `{searchable[0]}`."
    elif len(splits) > 1:
        raise ReproError(f"{location} has the splits {', '.join(splits)}; name two of them search and test")
    else:
        if not isinstance(search_share, float) or not 0 < search_share < 1:
            raise ReproError(f"option search_share must lie between 0 and 1, not {search_share!r}")
        search, test = split_examples(read(None, "problem"), [search_share, 1 - search_share])
        note = f"One table was split at random, with {search_share:.0%} for the search set."
    name = name or re.sub(r"[^\w.-]+", "-", Path(str(location).removeprefix("hf:")).absolute().stem)
    return assemble(name, search, test, [note], **_DEFAULTS | options)


def _gold(cell: str, decimal_comma: bool | None, place: str) -> str:
    answer = cell.rpartition("####")[2].strip()  # GSM8K's is a worked solution that ends in "#### 18"
    if decimal_comma is False or not _CONTINENTAL.fullmatch(answer):
        return answer
    if decimal_comma:
        return re.sub(r"[.\s]", "", answer).replace(",", ".")
    if "," in answer and plain_number(tidy(answer)) is None:
        raise ReproError(
            f"{place}: the answer {answer!r} could be one number or two; "
            "set the option decimal_comma to true for one, or to false for two"
        )
    return answer
