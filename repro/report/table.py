"""A table as plain numbers, and how each of its cells reads."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from .stats import Estimate

Value = str | float | bool | None
Row = dict[str, Value]
"""A key that is absent does not apply, or has no result yet. None is unknown."""


def _usd(value: float) -> str:
    if value >= 0.1 or not value:
        return f"${value:,.2f}"
    return f"${value:.3f}" if value >= 0.001 else "<$0.001"


STYLES: dict[str, Callable[[float], str]] = {
    "percent": lambda value: f"{100 * value:.1f}",
    "points": lambda value: f"{100 * value:+.1f}" if round(100 * value, 1) else "0.0",
    "count": lambda value: f"{value:,.0f}" if value >= 1 or not value else "<1",
    "number": lambda value: f"{value:,.1f}".removesuffix(".0"),
    "ratio": lambda value: f"{value:.2f}",
    "p": lambda value: f"{value:.3f}" if value >= 0.001 else "<0.001",
    "usd": _usd,
}


@dataclass(frozen=True)
class Column:
    key: str  # its interval, if it has one, is under `<key>_low` and `<key>_high`
    title: str
    style: str = "text"  # or one of STYLES
    optional: bool = False  # shown only if some row has something other than zero in it
    apart: bool = False  # where the table must be split to fit, this column starts a part
    beside: bool = False  # and this one stays with the column before it

    def cell(self, row: Row) -> str:
        if self.key not in row:
            return "" if self.style == "text" else "-"
        value = row[self.key]
        if value is None:
            return "unknown"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, str) or self.style == "text":
            return str(value)
        if math.isinf(value):
            return "never"
        show = STYLES[self.style]
        low, high = row.get(f"{self.key}_low"), row.get(f"{self.key}_high")
        if isinstance(low, float) and isinstance(high, float):
            return f"{show(value)} [{show(low)}, {show(high)}]"
        return show(value)


@dataclass
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    labels: int = 1  # how many of the first columns name a row

    @property
    def shown(self) -> list[Column]:
        return [
            column
            for column in self.columns
            if not column.optional or any(row.get(column.key, 0) not in (0, "") for row in self.rows)
        ]

    @property
    def keys(self) -> list[str]:
        """The fields of its CSV file and DataFrame: every column and interval, then the rest."""
        present = dict.fromkeys(key for row in self.rows for key in row)
        keys = [
            column.key + end
            for column in self.columns
            for end in ("", "_low", "_high")
            if not end or column.key + end in present
        ]
        return list(dict.fromkeys([*keys, *present]))


def with_interval(key: str, estimate: Estimate) -> Row:
    ends = zip((key, f"{key}_low", f"{key}_high"), estimate, strict=True)
    return {name: round(float(value), 12) + 0.0 for name, value in ends if not math.isnan(value)}


def mean(values: Iterable[float | None]) -> float | None:
    """Unknown if any of them is."""
    found = list(values)
    known = [value for value in found if value is not None]
    return round(math.fsum(known) / len(known), 12) if known and len(known) == len(found) else None


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
