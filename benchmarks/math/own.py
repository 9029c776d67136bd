"""The user's own problems: one table, which is split in two, or a folder or data set with its own splits."""

import re
from pathlib import Path
from typing import Any

from repro import Example, ReproError, read_table, split_examples, table_splits

from .problems import MathTask, assemble

_SEARCH_SPLITS = ("search", "val", "validation", "dev", "train")


def open_problems(
    location: str | Path,
    *,
    name: str | None = None,
    problem_column: str | None = None,
    answer_column: str | None = None,
    search_share: float = 0.5,
    **options: Any,
) -> MathTask:
    """A task from columns `problem` and `answer`. The remaining options are those of every math task."""
    columns = {
        "problem": [problem_column] if problem_column else ["problem", "question"],
        "answer": [answer_column] if answer_column else ["answer", "final_answer", "short_answer"],
    }

    def read(split: str | None, prefix: str) -> list[Example]:
        rows = enumerate(read_table(location, columns, split=split), 1)
        # A GSM8K-style answer is a worked solution that ends in "#### 18".
        return [
            Example(f"{prefix}-{number}", row["problem"], row["answer"].rpartition("####")[2].strip())
            for number, row in rows
        ]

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
    return assemble(name, search, test, [note], **{"corpus": "starter", "max_tokens": 8192} | options)
