"""report.html: one file that needs no network, and in which no text from a model can run."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from .data import StudyData
from .lineage import encoded, lineages
from .notes import Context
from .plots import Plot
from .table import Table


def page(data: StudyData, tables: Mapping[str, Table], plots: Sequence[Plot], context: Context) -> str:
    template, script, style = (
        Path(__file__).with_name(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "js", "css")
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(template).render(
        context=context,
        study=data.study,
        tables=tables.values(),
        plots=plots,
        others=[plot for plot in plots if plot.table not in tables],
        has_runs=bool(data.runs),
        lineages=encoded(lineages(data)),
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
        style=style,
    )
