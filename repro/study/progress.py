"""Progress, spend and time left, on standard error: live on a terminal, now and then in a log."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ..models.types import Usage

LOG_SECONDS = 30


class Progress:
    """Counts attempts at examples."""

    def __init__(self) -> None:
        self.spent: list[Callable[[], Usage]] = []  # each gives a running total of what has been billed
        self._phase, self._done, self._total = "starting", 0, 0
        self._start = time.monotonic()
        self._ended = threading.Event()
        self._live = Live(
            get_renderable=self._render, console=Console(stderr=True), transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._live.start()
        else:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._live.is_started:
            self._live.stop()

    def expect(self, phase: str, attempts: int) -> None:
        """`attempts` is all that is thought to be left, in this phase and those after it."""
        self._phase, self._total = phase, self._done + attempts

    def tick(self) -> None:
        self._done += 1

    def line(self) -> str:
        elapsed, total = time.monotonic() - self._start, max(self._total, self._done)
        paid = sum((total() for total in self.spent), Usage())
        tokens = "unknown" if paid.unmetered else f"{paid.tokens:,}"
        usd = "price unknown" if paid.usd is None else f"${paid.usd:,.2f}"
        text = f"{self._phase} {self._done:,}/{total:,}, billed {tokens} tokens ({usd}), {_span(elapsed)}"
        return f"{text}, about {_span(elapsed * (total / self._done - 1))} left" if self._done else text

    def _render(self) -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(max(self._total, 1), self._done, width=12), Text(self.line()))
        return row

    def _log(self) -> None:
        while not self._ended.wait(LOG_SECONDS):
            logging.getLogger("repro").info(self.line())


def _span(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
