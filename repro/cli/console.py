"""Results go to standard output; progress and errors go to standard error."""

import logging
import re
import shlex
import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from ..errors import ReproError, WorldFault

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a model must not drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    click.echo(printable(text))


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a full disk or a closed terminal must not end a paid run from here
            print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def reporting_errors() -> Iterator[None]:
    log, handler = logging.getLogger("repro"), _ToStderr()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _allow_many_files()
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly on it
    except (ReproError, WorldFault, OSError, sqlite3.Error) as error:
        log.error("\n".join([f"error: {error}", *getattr(error, "__notes__", ())]))
        sys.exit(1)
    except KeyboardInterrupt as error:
        log.error("\n".join(["interrupted", *getattr(error, "__notes__", ())]))
        sys.exit(130)
    finally:
        log.removeHandler(handler)


def resume_command() -> str:
    program = "repro" if sys.argv[0].endswith("__main__.py") else sys.argv[0]
    return shlex.join([program, *sys.argv[1:]])


def _allow_many_files() -> None:
    """Each attempt in flight holds three descriptors, and macOS starts with a limit of 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10240 if hard < 0 else min(hard, 10240)), hard))
