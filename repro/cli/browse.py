"""The commands that only read a study: report, publish, show, diff and export."""

from pathlib import Path

import click

from .measure import FOLDER, print_report

CANDIDATE = """A CANDIDATE is the start of its hash, a run (opro-seed0) for its choice, a run and a number
(opro-seed0/3), a hand-built harness's name, or `best` for the highest search score."""


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
def report(folder: Path) -> None:
    """Build a study's tables, plots and report.html from its records."""
    print_report(folder)


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.argument("destination", type=FOLDER)
def publish(folder: Path, destination: Path) -> None:
    """Copy a study's results and sources, without traces or data, to share."""
    from ..study.publish import publish_study

    for file in publish_study(folder, destination):
        click.echo(f"Left out {file}, which quotes an example.", err=True)
    print_report(destination)


@click.command(epilog=CANDIDATE)
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.argument("candidate", required=False)
@click.option("--example", help="Print this search example's trace.")
@click.option("--top", default=10, show_default=True, type=click.IntRange(1), help="How many rows to list.")
def show(folder: Path, candidate: str | None, example: str | None, top: int) -> None:
    """Show the frontier and top candidates, or one's failures and traces."""
    from ..study.browse import Browser
    from .console import say

    browser = Browser(folder)
    if example:
        say(browser.trace(candidate or "best", example))
    else:
        say(browser.candidate(candidate, top) if candidate else browser.overview(top))


@click.command(epilog=CANDIDATE)
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.argument("a")
@click.argument("b")
def diff(folder: Path, a: str, b: str) -> None:
    """Compare two candidates' code, and list the examples that flipped."""
    from ..study.browse import Browser
    from .console import say

    say(Browser(folder).diff(a, b))


@click.command(epilog=CANDIDATE)
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.argument("candidate")
@click.option("--out", "-o", type=FOLDER, help="Write it to this new file, not to standard output.")
def export(folder: Path, candidate: str, out: Path | None) -> None:
    """Print a candidate's source, for `repro.load_harness`."""
    from ..study.browse import Browser

    source = Browser(folder).find(candidate).file.read_bytes()
    if out is None:
        click.echo(source, nl=False)
    else:
        with out.open("xb") as file:
            file.write(source)
