"""Tables, plots and report.html, made from a study's records alone. Nothing here calls a model."""

from .build import Report, read_report, write_report

__all__ = ["Report", "read_report", "write_report"]
