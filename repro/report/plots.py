"""The plots, as PNG and PDF files that are the same from one build to the next."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..records import RunRecord
from . import stats
from .data import Entry, StudyData, tokens, total
from .formats import one_line
from .notes import Context, coverage
from .searches import progress
from .table import STYLES, Row, Table
from .transfer import HELD_OUT, streams

# Okabe and Ito's colours, which most colour-blind readers can tell apart, and then more.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#332288", "#999933", "#882255"]
MARKERS = "osD^vP<X>"
GREY = "#555555"
WIDTH = 6.5  # inches: the text of a one-column paper
STYLE = {
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
}
SPENDS = {"evaluations": "Evaluations charged", "tokens": "Tokens charged", "usd": "Dollars charged"}


@dataclass(frozen=True)
class Plot:
    name: str
    table: str  # the table that it goes with
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class _Drawing:
    name: str
    table: str
    caption: str
    figure: Figure


def draw(data: StudyData, tables: Mapping[str, Table], context: Context) -> list[Plot]:
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawings = [
            *(d for name in ("comparison", "ablation") if name in tables for d in _dots(data, tables[name])),
            *(drawing for measure in SPENDS for drawing in _curves(data, measure)),
            *_frontier(data),
            *(_heat_map(data, table) for name, table in tables.items() if name.startswith("transfer-")),
            *_learning(data),
        ]
        return [_finish(drawing, context) for drawing in drawings]


def _finish(drawing: _Drawing, context: Context) -> Plot:
    figure = drawing.figure
    said = [context.warning, context.conditions, *(textwrap.shorten(note, 240) for note in context.caveats)]
    lines = [line for text in said for line in textwrap.wrap(one_line(text), 125)]
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=6, color=GREY)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=200, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine("none")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    return Plot(drawing.name, drawing.table, drawing.caption, png.getvalue(), pdf.getvalue())


def _axes(height: float = 3.5) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.add_subplot()


def _label(name: object) -> str:
    text = one_line(str(name))
    # A legend leaves out any label that starts with an underscore.
    return " " * text.startswith("_") + (text if len(text) <= 36 else f"{text[:17]}…{text[-18:]}")


def _look(data: StudyData, entry: Entry) -> tuple[str, str]:
    """A row's colour and marker, the same in every plot."""
    index = data.entries.index(entry)
    return COLOURS[index % len(COLOURS)], MARKERS[(index + index // len(MARKERS)) % len(MARKERS)]


def _percent(row: Row, key: str) -> float:
    value = row.get(key)
    return 100 * value if isinstance(value, float) else np.nan


def _dots(data: StudyData, table: Table) -> Iterator[_Drawing]:
    entries = {entry.name: entry for entry in data.entries}
    rows = [row for row in table.rows if "test_score" in row]
    if not rows:
        return
    figure, axes = _axes(1.1 + 0.24 * len(rows))
    labels = []
    for y, row in enumerate(rows):
        entry = entries[str(row["name"])]
        colour = _look(data, entry)[0] if entry.kind == "optimizer" else GREY
        axes.plot([_percent(row, f"test_score_{end}") for end in ("low", "high")], [y, y], color=colour)
        face = "white" if entry.control else colour
        axes.plot(_percent(row, "test_score"), y, "o", color=colour, markerfacecolor=face, clip_on=False)
        if (tested := data.tested(entry.harnesses)) and len(tested.cards) > 1:
            means = 100 * stats.run_means(tested.scores)
            axes.plot(means, [y] * len(means), "|", color=colour, markersize=8)
        labels.append(_label(entry.name) + " (control)" * entry.control)
    axes.set_yticks(range(len(rows)), labels)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="Test score, % (95% interval)")
    axes.grid(axis="x")
    yield _Drawing(
        table.name,
        table.name,
        "Test scores. Ticks mark single runs. " + coverage(data).replace("Brackets", "Bars"),
        figure,
    )


def _spent(data: StudyData, run: RunRecord, measure: str) -> float | None:
    if measure == "evaluations":
        return data.evaluations(run, run.examples_charged)
    return tokens(total(run.charged)) if measure == "tokens" else total(run.charged).usd


def _curves(data: StudyData, measure: str) -> Iterator[_Drawing]:
    spends = [_spent(data, run, measure) for run in data.runs]
    # Where some spend is unknown, a plot of the rest would favour whatever it left out.
    if None in spends or not any(spends):
        return
    figure, axes = _axes()
    for entry in data.optimizers:
        colour, marker = _look(data, entry)
        runs = entry.runs or [run for run in data.runs if run.optimizer == entry.name]
        found = [points for run in runs if (points := progress(data, run, measure))]
        if not found:
            continue
        ends = [_spent(data, run, measure) or 0 for run in runs]
        grid = np.unique([*(spend for points in found for spend, _ in points), max(ends)])
        columns = np.array([stats.best_so_far(points, grid) for points in found]).T
        middle, low, high = 100 * np.array([stats.over_runs(column) for column in columns]).T
        label = _label(entry.name) + ("" if entry.runs else " (unfinished)")
        line = ":" if not entry.runs else "--" if entry.control else "-"
        axes.step(grid, middle, line, where="post", color=colour, marker=marker, markevery=[-1], label=label)
        axes.fill_between(grid, low, high, step="post", color=colour, alpha=0.1, linewidth=0)
    axes.set(xlabel=SPENDS[measure], ylabel="Best search score so far, % (not a result)")
    axes.set_xlim(left=0)
    if measure == "tokens":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    figure.legend(loc="outside right upper")
    caption = f"The best search score against the {SPENDS[measure].lower()}: the mean over finished runs"
    yield _Drawing(f"search-{measure}", "search", f"{caption}, with a 95% band if there are several.", figure)


def _frontier(data: StudyData) -> Iterator[_Drawing]:
    figure, axes = _axes()
    for entry in data.entries:
        colour, marker = _look(data, entry)
        label = _label(entry.name)
        for harnesses in [run.frontier for run in entry.runs] or [list(entry.harnesses)]:
            found = [(id, tested) for id in harnesses if (tested := data.tested([id]))]
            points = [
                (t.context_tokens, 100 * t.score, id) for id, t in found if t.context_tokens is not None
            ]
            axes.plot([x for x, _, _ in points], [y for _, y, _ in points], color=colour, alpha=0.3, lw=0.8)
            for x, y, id in points:
                first = id == harnesses[0]
                ink = colour if entry.kind == "optimizer" else "black"
                face = ink if entry.kind == "optimizer" else "none"
                size = (6 if first else 3) if entry.kind == "optimizer" else 8
                axes.plot(x, y, marker, color=ink, mfc=face, ms=size, mew=0.8, alpha=0.85, label=label)
                label = ""
    if not axes.get_legend_handles_labels()[0]:
        return
    axes.set(xlabel="Context tokens for each test attempt", ylabel="Test score, %")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    figure.legend(loc="outside right upper")
    caption = (
        "Test score against context. A line joins one run's frontier, which was chosen on the search split; "
        "its large mark is the run's choice. Open marks are harnesses that no search chose."
    )
    yield _Drawing("frontier", "frontier", caption, figure)


def _heat_map(data: StudyData, table: Table) -> _Drawing:
    columns = [c for c in table.columns if c.key.startswith("test:") or c.key == HELD_OUT]
    gains = [c.key for c in table.columns if c.style == "points"] or [""] * len(columns)
    values = np.array([[_percent(row, key) for key in gains] for row in table.rows]).reshape(-1, len(gains))
    reach = max(5.0, float(np.abs(np.nan_to_num(values)).max(initial=0)))
    figure, axes = _axes(2 + 0.32 * len(table.rows))
    image = axes.imshow(np.nan_to_num(values), cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto")
    for y, row in enumerate(table.rows):
        for x, (column, gain) in enumerate(zip(columns, gains, strict=True)):
            text = f"{_percent(row, column.key):.1f}" if column.key in row else "-"
            if gain in row:
                clear = _percent(row, f"{gain}_low") > 0 or _percent(row, f"{gain}_high") < 0
                text += "\n" + STYLES["points"](_percent(row, gain) / 100) + "*" * clear
            ink = "white" if abs(values[y, x]) > 0.6 * reach else "black"
            axes.text(x, y, text, ha="center", va="center", fontsize=7, color=ink, in_layout=False)
    titles = ["\n".join(map(_label, re.split(r" (?=\()", column.title))) for column in columns]
    axes.set_xticks(range(len(columns)), titles, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(table.rows)), [_label(row["name"]) for row in table.rows])
    axes.spines[:].set_visible(False)
    if data.hand_built:
        over = _label(data.hand_built[0].name)
        figure.colorbar(image, label=f"Gain over {over}, points\n* its 95% interval leaves out 0")
    caption = "Test score in %, and below it the gain. A star marks a gain whose 95% interval leaves out 0."
    return _Drawing(table.name, table.name, caption, figure)


def _learning(data: StudyData) -> Iterator[_Drawing]:
    found = streams(data)
    tasks = list(dict.fromkeys(task for _, task, _ in found))
    if not tasks:
        return
    figure = Figure(figsize=(WIDTH, 1.4 + 1.8 * len(tasks)), layout="constrained")
    panels = {task: figure.add_subplot(len(tasks), 1, number) for number, task in enumerate(tasks, 1)}
    lines = {}
    for entry, task, scores in found:
        seen = np.arange(1, scores.shape[1] + 1)
        line = "-" if entry.kind == "optimizer" else "--"
        running = 100 * scores.mean(axis=0).cumsum() / seen
        (lines[_label(entry.name)],) = panels[task].plot(seen, running, line, color=_look(data, entry)[0])
    for task, axes in panels.items():
        axes.set(title=_label(task), xlabel="Training examples seen", ylabel="Score so far, %")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
    figure.legend(list(lines.values()), list(lines), loc="outside right upper")
    caption = "The running mean of predict-then-reveal scores along the training stream."
    yield _Drawing("learning-curve", "learning-curve", caption, figure)
