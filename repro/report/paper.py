"""The paper's figures, put beside ours in columns that are marked as the paper's."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

from .data import StudyData
from .table import Column, Table


@dataclass(frozen=True)
class Figures:
    source: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[float]]

    def mean(self, columns: Sequence[str], scale: float = 0.01) -> dict[str, float]:
        """By method, for those that have a figure in each of `columns`."""
        means = {name: fmean(row[self.columns.index(c)] for c in columns) for name, row in self.rows.items()}
        return {name: round(value * scale, 9) for name, value in means.items() if not math.isnan(value)}

    def model(self, name: str) -> str | None:
        """The column of the model that a study names like "openai/gpt-oss-20b"."""
        return next((column for column in self.columns if _plain(column) in _plain(name)), None)


@cache
def figures() -> dict[str, Figures]:
    text = Path(__file__).with_name("paper.toml").read_text(encoding="utf-8")
    return {name: Figures(**fields) for name, fields in tomllib.loads(text).items()}


def add_paper(data: StudyData, tables: Mapping[str, Table]) -> None:
    """Adds the figures that the paper gives for these very tasks, and no others."""
    study = data.study
    tasks = [task.name for task in study.tasks]
    _by_task(data, tables["comparison"], tasks, "test_score")
    if table := tables.get("transfer-tasks"):
        _by_task(data, table, [task.name for task in study.transfer_tasks], "held_out")
    if len(tasks) == 1 and tasks[0] in ("olympiad", "terminal-bench-2"):
        _by_model(data, tables, figures()[tasks[0]])
    if set(tasks) == _tasks(figures()["classification"]):
        search = figures()["search"]
        for table in filter(None, map(tables.get, ("search", "ablation"))):
            for key, scale in (("median", 0.01), ("best", 0.01), ("above", 1)):
                _add(data, table, key, search.mean([key], scale), search.source)
    if table := tables.get("files-read"):
        files = figures()["files"]
        table.columns.append(Column("paper_meta-harness", "Paper's meta-harness", "number"))
        for row, value in zip(table.rows, files.rows["meta-harness"], strict=True):
            row["paper_meta-harness"] = value
        table.notes.append(_note(files.source))


def _tasks(found: Figures) -> set[str]:
    return set(found.columns) - {"mean", "context"}


def _by_task(data: StudyData, table: Table, tasks: Sequence[str], mean_key: str) -> None:
    for found in (figures()["classification"], figures()["unseen"]):
        for task in tasks:
            if task in _tasks(found):
                _add(data, table, f"test:{task}", found.mean([task]), found.source)
        if set(tasks) == _tasks(found):
            _add(data, table, mean_key, found.mean(["mean"]), found.source)
            _add(data, table, "context_tokens", found.mean(["context"], 1000), found.source)
            table.notes.append(
                "The paper's context is what a harness adds to the input, not the whole prompt."
            )
        elif set(tasks) < _tasks(found):
            _add(data, table, mean_key, found.mean(tasks), found.source)


def _by_model(data: StudyData, tables: Mapping[str, Table], found: Figures) -> None:
    own = found.model(data.study.model) or found.columns[0]
    _add(data, tables["comparison"], "test_score", found.mean([own]), f"{found.source}, with {own}")
    if table := tables.get("transfer-models"):
        for model in [data.study.model, *data.held_out_models]:
            if column := found.model(model):
                _add(data, table, f"test:{model}", found.mean([column]), found.source)
        held_out = [column for model in data.held_out_models if (column := found.model(model))]
        if len(held_out) == len(data.held_out_models):
            _add(data, table, "held_out", found.mean(held_out), found.source)


def _add(data: StudyData, table: Table, key: str, values: Mapping[str, float], source: str) -> None:
    ours = next((column for column in table.columns if column.key == key), None)
    methods = {entry.name: entry.method for entry in data.entries}
    rows = [(row, values[method]) for row in table.rows if (method := methods[str(row["name"])]) in values]
    if ours and rows:
        column = Column(
            f"paper_{key}", f"Paper's {ours.title[0].lower()}{ours.title[1:]}", ours.style, beside=True
        )
        table.columns.insert(table.columns.index(ours) + 1, column)
        for row, value in rows:
            row[column.key] = value
        table.notes.append(_note(source))


def _note(source: str) -> str:
    return f"The paper's columns were not measured here. They are from its {source}."


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
