"""Tables of examples, as people really save them: a file, a folder of splits, or a Hugging Face data set."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import DataUnavailable, ReproError, unknown
from ..storage import cache_dir
from .columns import Columns
from .formats import READERS, Rows, read_arrow

MAX_BYTES = 1 << 30


def read_table(
    location: str | Path,
    columns: Mapping[str, Sequence[str]],
    *,
    optional: Collection[str] = (),
    split: str | None = None,
) -> list[dict[str, str]]:
    """The rows of a table, each with a stripped string for every role in `columns`. Values stay as typed.

    `location` is a CSV, TSV, JSON Lines, JSON or Parquet file, a folder of such files, or
    `hf:<id>[:<config>][@<revision>]`. `split` picks one of `table_splits(location)`; the default is the only
    one, or `train`. `columns` maps each role to its accepted header names, whatever their case; the first
    name wins over the others. A role in `optional` may be absent or empty, and is then `""`. Any other fault
    is a `ReproError` with the place; where a column is at fault, it points to the option `<role>_column`.
    """
    rows = []
    for place, values in _rows(str(location), Columns(columns, optional), split):
        row = {}
        for role in columns:
            value = values.get(role)
            several = isinstance(value, dict) or (isinstance(value, list) and len(value) > 1)
            if several and role not in optional:
                raise ReproError(f"{place}: the {role} holds several values; keep one")
            row[role] = _text(value)
            if not row[role] and role not in optional:
                raise ReproError(f"{place}: the {role} is missing; fill it in, or leave that row out")
            if re.search("[\ud800-\udfff]", row[role]):  # JSON can spell these, and no model can be sent them
                raise ReproError(
                    f"{place}: the {role} holds half of a character (\\ud800-\\udfff); delete it"
                )
        rows.append(row)
    if not rows:
        raise ReproError(f"{location} has no rows of examples")
    return rows


def table_splits(location: str | Path) -> list[str]:
    """The splits of a Hugging Face data set, or the names of a folder's tables. A file has none."""
    if str(location).startswith("hf:"):
        return [str(name) for name in _hub(str(location), cache_dir())]
    folder = Path(location).expanduser()
    return sorted({file.stem.lower() for file in _tables_in(folder)}) if folder.is_dir() else []


def _rows(location: str, columns: Columns, split: str | None) -> Rows:
    splits = table_splits(location)
    if splits:
        split = split or (splits[0] if len(splits) == 1 else "train")
        if split not in splits:
            raise ReproError(f"{location}: {unknown('split', split, splits)}")
    if location.startswith("hf:"):
        data = _hub(location, cache_dir())[split]
        return read_arrow(data.data.table, data.features, f"{location}, split {split}", columns)

    file = Path(location).expanduser()
    if file.is_dir():
        files = [table for table in _tables_in(file) if table.stem.lower() == split]
        if not files:
            raise ReproError(f"{file} holds no table; a table's name ends in {', '.join(READERS)}")
        if len(files) > 1:
            raise ReproError(f"{file} holds both {files[0].name} and {files[1].name}; keep one")
        file = files[0]
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ReproError(f"{file} is over the limit of {MAX_BYTES >> 30} GB; save a sample of it")
        if file.suffix.lower() not in READERS:
            raise ReproError(f"{file} is of no format that can be read; save it as {', '.join(READERS)}")
        return iter(list(READERS[file.suffix.lower()](file, columns)))
    except OSError as error:
        raise ReproError(f"cannot read {file}: {error.strerror}") from None


def _tables_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in READERS)


@lru_cache(maxsize=4)
def _hub(location: str, cache: Path) -> Any:
    import datasets

    name, _, revision = location.removeprefix("hf:").partition("@")
    name, _, config = name.partition(":")
    try:
        return datasets.load_dataset(
            name, config or None, revision=revision or None, cache_dir=str(cache / "datasets")
        )
    except Exception as error:  # the library and its transport share no base class
        raise DataUnavailable(
            f"cannot load {location} ({' '.join(str(error).split())[:300]}); "
            "check the connection and the name, which has the form hf:<id>[:<config>][@<revision>]"
        ) from None


def _text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
