"""Progress of the slow steps, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

SECONDS = 10


def counted(items: Iterable[T], doing: str, total: int | None = None, start: int = 0) -> Iterator[T]:
    """Passes the items on, with a line every few seconds. A quick step prints nothing."""
    due = time.monotonic() + SECONDS
    for count, item in enumerate(items, start):
        if time.monotonic() > due:
            print(f"{doing}: {count:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)
            due = time.monotonic() + SECONDS
        yield item
