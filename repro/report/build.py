"""Reads a study's folder into a `Report`, and writes its files."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import unknown
from ..storage import write_bytes, write_text
from . import formats, searches, transfer
from .comparison import comparison
from .data import StudyData
from .notes import context_of
from .paired import paired
from .paper import add_paper
from .runs import KEYS, run_rows
from .spend import files_read, spend
from .table import Row

if TYPE_CHECKING:
    import pandas as pd

MAIN = ("comparison", "ablation", "transfer-models", "transfer-tasks")
OPTIONAL = (
    *("paired", "ablation", "transfer-models", "transfer-tasks", "search", "frontier", "learning-curve"),
    *("files-read", "leakage", "search-evaluations", "search-tokens", "search-usd"),
)


class Report:
    """A study's results. Scores run from 0 to 1, and what is unknown or not there yet is NaN."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = data = StudyData(path)
        self._context = context_of(data)
        self._runs = run_rows(data)
        pairs = paired(data)
        tables = [
            comparison(data),
            pairs,
            searches.ablation(data, pairs),
            transfer.transfer_models(data),
            transfer.transfer_tasks(data),
            searches.search(data),
            searches.frontier(data),
            transfer.learning_curve(data),
            spend(data),
            files_read(data),
            searches.leakage(data),
        ]
        self._tables = {table.name: table for table in tables if table}
        if data.study.paper:
            add_paper(data, self._tables)

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """One row for each run, as in runs.csv."""
        return _frame(KEYS, self._runs)

    @cached_property
    def tables(self) -> "dict[str, pd.DataFrame]":
        """The tables that this study has, by name."""
        return {name: _frame(table.keys, table.rows) for name, table in self._tables.items()}

    def text(self, names: Iterable[str] | None = None) -> str:
        """The named tables, by default the main ones, with their notes, as plain text for 100 columns."""
        names = [name for name in MAIN if name in self._tables] if names is None else list(names)
        for name in names:
            if name not in self._tables:
                raise unknown("table", name, self._tables)
        told: set[str] = set()
        return "\n".join(formats.as_text(self._tables[name], self._context, told) for name in names)

    def _write(self, plots: bool) -> None:
        context, folder = self._context, self.path / "tables"
        write_text(self.path / "runs.csv", formats.as_csv(KEYS, self._runs, context))
        for name, table in self._tables.items():
            write_text(folder / f"{name}.md", formats.as_markdown(table, context))
            write_text(folder / f"{name}.tex", formats.as_latex(table, context))
            write_text(folder / f"{name}.csv", formats.as_csv(table.keys, table.rows, context))
        _remove_stale(folder, self._tables, ("md", "tex", "csv"))
        if plots:
            from .page import page
            from .plots import draw

            drawn = draw(self._data, self._tables, context)
            for plot in drawn:
                write_bytes(self.path / "plots" / f"{plot.name}.png", plot.png)
                write_bytes(self.path / "plots" / f"{plot.name}.pdf", plot.pdf)
            _remove_stale(self.path / "plots", [plot.name for plot in drawn], ("png", "pdf"))
            write_text(self.path / "report.html", page(self._data, self._tables, drawn, context))


def read_report(path: Path | str) -> Report:
    """Reads a study's folder, finished or not, and writes nothing."""
    return Report(Path(path))


def write_report(path: Path | str, plots: bool = True) -> Report:
    """Writes runs.csv and tables/ into a study's folder and, with `plots`, plots/ and report.html."""
    report = read_report(path)
    report._write(plots)
    return report


def _frame(keys: Sequence[str], rows: Sequence[Row]) -> "pd.DataFrame":
    import pandas as pd

    known = [{key: value for key, value in row.items() if value is not None} for row in rows]
    return pd.DataFrame(known, columns=list(keys))


def _remove_stale(folder: Path, current: Collection[str], kinds: Sequence[str]) -> None:
    """An earlier build's file would pass for a result of this one. The user's own files stay."""
    for name in set(OPTIONAL).difference(current):
        for kind in kinds:
            (folder / f"{name}.{kind}").unlink(missing_ok=True)
