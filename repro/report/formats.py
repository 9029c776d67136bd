"""A table as terminal text, Markdown, LaTeX and CSV. In each of them, a name or a note stays text."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len

from .notes import MUTATE, Context
from .table import Column, Row, Table, Value

TERMINAL_WIDTH = 100
LATEX_WIDTH = 96
LATEX_ROWS = 40

_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": "{`}",
    '"': r"\texttt{\char34}",
    # After a line's end, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "]": "{]}",
}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def one_line(text: str) -> str:
    """On one line, with each control or invisible character spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def as_text(table: Table, context: Context, told: set[str]) -> str:
    """Notes that are in `told` are left out, and the others are added to it."""
    lines = [*_wrap(context.heading(table)), *_wrap(context.conditions)]
    for part in _parts(table, TERMINAL_WIDTH):
        blocks = [_text_column(part, column) for column in part.columns]
        height = max(map(len, blocks))
        blocks = [[" " * cell_len(block[-1])] * (height - len(block)) + block for block in blocks]
        lines += ["", *("  ".join(cells).rstrip() for cells in zip(*blocks, strict=True))]
    lines.append("")
    for note in context.notes_of(table):
        if note not in told or note in context.caveats:
            lines += _wrap(note, "- ")
    told.update(context.notes_of(table))
    return "\n".join(lines).rstrip() + "\n"


def as_markdown(table: Table, context: Context) -> str:
    columns = table.shown
    grid = [
        [_markdown(column.title) for column in columns],
        [":--" if column.style == "text" else "--:" for column in columns],
        *([_markdown(column.cell(row)) for column in columns] for row in table.rows),
    ]
    lines = [f"### {_markdown(context.heading(table))}", "", _markdown(context.conditions), ""]
    lines += [f"| {' | '.join(cells)} |" for cells in grid]
    return "\n".join([*lines, "", *(f"- {_markdown(note)}" for note in context.notes_of(table))]) + "\n"


def as_latex(table: Table, context: Context) -> str:
    """One float, or several where the rows would not fit on a page."""
    pages: list[list[Table]] = [[]]
    for part in _parts(table, LATEX_WIDTH):
        for start in range(0, max(len(part.rows), 1), LATEX_ROWS):
            piece = replace(part, rows=part.rows[start : start + LATEX_ROWS])
            if pages[-1] and sum(len(other.rows) + 4 for other in pages[-1]) + len(piece.rows) > LATEX_ROWS:
                pages.append([])
            pages[-1].append(piece)
    caption = f"{_latex(context.heading(table))}. {_latex(context.conditions)}"
    lines = [r"% Needs \usepackage{graphicx}. The rules are booktabs' if that is loaded."]
    for page in pages:
        lines += [
            r"\begin{table}[htbp]",
            *(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
            r"\centering\scriptsize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
            rf"\caption{{{caption}}}\label{{tab:{table.name}}}"
            if page is pages[0]
            else rf"Table~\ref{{tab:{table.name}}}, continued.",
            *(line for part in page for line in _tabular(part)),
        ]
        if page is pages[-1]:
            lines.append(r"\par\smallskip\raggedright")
            lines += [_latex(note) + r"\par" for note in context.notes_of(table)]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _tabular(table: Table) -> list[str]:
    sides = ["l" if column.style == "text" else "r" for column in table.columns]
    titles = [
        rf"\shortstack[{side}]{{"
        + r"\\".join(rf"\strut {_latex(line)}" for line in _title(table, column))
        + "}"
        for side, column in zip(sides, table.columns, strict=True)
    ]
    return [
        r"\par\medskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        " & ".join(titles) + r" \\",
        r"\midrule",
        *(" & ".join(_latex_cell(column, row) for column in table.columns) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def as_csv(keys: Sequence[str], rows: Sequence[Row], context: Context) -> str:
    """Plain numbers. A CSV file has no heading, so its last columns name the conditions."""
    warnings = [context.warning, *(note for note in context.caveats if note == MUTATE)]
    about = {"model": context.model, "proposer": context.proposer, "warning": " ".join(warnings).strip()}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, [*keys, *about]))
    writer.writerows(map(_field, [*map(row.get, keys), *about.values()]) for row in rows)
    return text.getvalue()


def _field(value: Value) -> Value:
    if not isinstance(value, str):
        return round(value, 12) if isinstance(value, float) else value
    text = one_line(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _wrap(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        bullet + one_line(text), TERMINAL_WIDTH, subsequent_indent=" " * len(bullet), break_on_hyphens=False
    )


def _title(table: Table, column: Column) -> list[str]:
    """Broken into lines about as wide as the cells."""
    title = one_line(column.title)
    width = max([len(title) // 2 + 1, *(len(column.cell(row)) for row in table.rows)])
    return textwrap.wrap(title, width, break_long_words=False, break_on_hyphens=False) or [""]


def _text_column(table: Table, column: Column) -> list[str]:
    title, cells = _title(table, column), [one_line(column.cell(row)) for row in table.rows]
    if any(" [" in cell for cell in cells) and column.style != "text":
        ends = [cell.partition(" ") for cell in cells]
        longest = max(len(brackets) for _, _, brackets in ends)
        cells = [f"{value} {brackets:<{longest}}" for value, _, brackets in ends]
    width = max(map(cell_len, [*title, *cells]))
    gaps = ((text, " " * (width - cell_len(text))) for text in [*title, "-" * width, *cells])
    return [text + gap if column.style == "text" else gap + text for text, gap in gaps]


def _parts(table: Table, limit: int) -> list[Table]:
    """Tables that fit `limit` characters, each led by the columns that name the rows.

    After the first, they leave out the rows that have nothing in them.
    """
    shown = table.shown
    widths = {column: cell_len(_text_column(table, column)[-1]) + 2 for column in shown}
    if sum(widths.values()) - 2 <= limit:
        return [replace(table, columns=shown)]
    labels = shown[: table.labels]
    parts = [list(labels)]
    groups: list[list[Column]] = []
    for column in shown[table.labels :]:
        groups += [[*groups.pop(), column] if column.beside and groups else [column]]
    for group in groups:
        full = sum(widths[column] for column in [*parts[-1], *group]) - 2 > limit
        if (full or group[0].apart) and parts[-1] != labels:
            parts.append(list(labels))
        parts[-1] += group
    tables = [replace(table, columns=parts[0])]
    for part in parts[1:]:
        if rows := [row for row in table.rows if any(row.get(c.key, "") != "" for c in part[table.labels :])]:
            tables.append(replace(table, columns=part, rows=rows))
    return tables


def _markdown(text: str) -> str:
    # An interval's brackets are safe as they are: only "](" or "][" could make a link of them.
    escaped = re.sub(r"[\\`*_|<>&#~$!]|(?<=\])[(\[:]|(?<=\w):(?=//)", r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", escaped)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, one_line(text))))


def _latex_character(character: str) -> str:
    if character.isascii():
        return _LATEX.get(character, character)
    if character < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    # pdfLaTeX stops at a character that it has no font for; XeLaTeX and LuaLaTeX get the character itself.
    return rf"\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi{{}}"


def _latex_cell(column: Column, row: Row) -> str:
    text = _latex(column.cell(row))
    return text if column.style == "text" else re.sub(r"-(?=\d)", "$-$", text)
