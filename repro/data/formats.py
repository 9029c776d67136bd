"""One reader for each format. Each yields a row's place, for messages, and its raw values by role."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import ReproError
from .columns import Columns, plain

Rows = Iterator[tuple[str, dict[str, Any]]]

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30  # rows: titles and notes may stand above the header


def read_delimited(file: Path, columns: Columns) -> Rows:
    text = io.StringIO(_decode(file), newline=None).read()
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if not text.strip(DELIMITERS + " \n"):
        return
    delimiter, start, header = _find_header(text, columns)
    positions = columns.locate(header, f"{file}, line {start + 1}")
    width = max(i + 1 for i, name in enumerate(header) if name.strip())

    body = text.split("\n", start)[-1]
    # Spaces around a quoted cell are harmless, but the strict reader would refuse them.
    body = re.sub(rf'(?m)(?<![^\n{delimiter}]) *+("(?:[^"]++|"")*+") *+(?=[{delimiter}]|$)', r"\1", body)
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, strict=True)
    next(reader)
    while True:
        place = f"{file}, line {start + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error:
            raise ReproError(
                f"{place}: a cell starts with a quotation mark and does not end with one; "
                'put the whole cell in quotes, and double each quote inside it ("")'
            ) from None
        if cells is None:
            return
        if any(cell.strip() for cell in cells[width:]):
            raise ReproError(
                f"{place}: more cells than the header's {width}; "
                f"put quotes around text that contains {delimiter!r}, or name every column"
            )
        if cells != header and any(cell.strip() for cell in cells):  # joined files repeat their header
            yield place, {role: cells[i] for role, i in positions.items() if i < len(cells)}


def _find_header(text: str, columns: Columns) -> tuple[str, int, list[str]]:
    """The delimiter, line number (from 0) and cells of the first line that names the most columns."""
    lines = islice(io.StringIO(text), HEADER_WITHIN)
    readings = [
        (delimiter, number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True)
        if line.strip(DELIMITERS + " \n")
    ]
    return max(readings, key=lambda reading: columns.found(reading[2]), default=(",", 0, []))


def read_json(file: Path, columns: Columns) -> Rows:
    """JSON Lines, or one list of objects: a file's ending does not say which."""
    text = _decode(file)
    if text.lstrip().startswith("["):
        records = [(f"{file}, item {n}", item) for n, item in enumerate(_parse(text, file, 0), 1)]
    else:
        lines = enumerate(io.StringIO(text, newline=None))
        records = [
            (f"{file}, line {n + 1}", _parse(row.rstrip(), file, n)) for n, row in lines if row.strip()
        ]
    for place, record in records:
        if not isinstance(record, dict):
            raise ReproError(f'{place}: not an object; write each example as {{"column": "value", ...}}')
    # Matched over all records, so that one without a key reads as a missing value at its own line.
    header = list({plain(key): key for _, record in records for key in record}.values())
    positions = columns.locate(header, str(file)) if records else {}
    for place, record in records:
        values = {plain(key): value for key, value in record.items()}
        if len(values) < len(record):
            columns.locate(list(record), place)  # refuses look-alike keys, if they matter
        if record:
            yield place, {role: values.get(plain(header[i])) for role, i in positions.items()}


def _parse(text: str, file: Path, lines_before: int) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str, strict=False)  # numbers stay as typed
    except (json.JSONDecodeError, RecursionError) as error:
        raise ReproError(
            f"{file}, line {lines_before + getattr(error, 'lineno', 1)}: not valid JSON "
            f"({getattr(error, 'msg', 'nested too deeply')}); write one object a line, or one list of objects"
        ) from None


def read_parquet(file: Path, columns: Columns) -> Rows:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(file)
    except (pyarrow.ArrowException, OSError):
        raise ReproError(f"{file} is damaged, or is not a Parquet file; save it again") from None
    features = {}
    if b"huggingface" in (table.schema.metadata or {}):
        from datasets import Features

        features = Features.from_arrow_schema(table.schema)
    return read_arrow(table, features, str(file), columns)


def read_arrow(table: Any, features: Mapping[str, Any], name: str, columns: Columns) -> Rows:
    """Reads an Arrow table. Class numbers become the names that its Hugging Face `features` give them."""
    values = {}
    for role, i in columns.locate(table.column_names, name).items():
        values[role] = table.column(i).to_pylist()
        feature = features.get(table.column_names[i])
        if names := getattr(getattr(feature, "feature", feature), "names", None):
            values[role] = _named(values[role], dict(enumerate(names)))
    for number, row in enumerate(zip(*values.values(), strict=True), 1):
        yield f"{name}, row {number}", dict(zip(values, row, strict=True))


def _named(numbers: Iterable[Any], names: Mapping[int, str]) -> list[Any]:
    return [_named(n, names) if isinstance(n, list) else names.get(n) for n in numbers]  # -1: withheld


def _decode(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ReproError(
            f"{file}, line {line}: not UTF-8 text (byte {error.object[error.start]:#04x}); "
            'save the file as UTF-8 (in a spreadsheet, as "CSV UTF-8")'
        ) from None


READERS: dict[str, Callable[[Path, Columns], Rows]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".parquet": read_parquet,
}
