"""The commands that call a model: run, eval, transfer and verify."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = click.Path(path_type=Path)
WAITING = 3


def _pairs(ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """A value is read as TOML where it is that, and is otherwise text."""
    import tomllib

    values = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"give KEY=VALUE, not {pair!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        values[key.strip().replace("-", "_")] = text if key.endswith("column") else value
    return values


def _settings(name: str, into: str, help: str) -> Callable[[F], F]:
    return click.option(name, into, multiple=True, metavar="KEY=VALUE", callback=_pairs, help=help)


def task_options(command: F) -> F:
    for option in (
        _settings("--option", "options", "Any other option of the task."),
        click.option("--instruction", help="What the task is, in words, for your own data."),
        click.option("--label-column", help="For your own table."),
        click.option("--text-column", help="For your own table."),
    ):
        command = option(command)
    return command


def given(options: dict[str, Any], named: dict[str, str | None]) -> dict[str, Any]:
    return options | {key: value for key, value in named.items() if value is not None}


def _seeds(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | list[int] | None:
    try:
        numbers = [int(part) for part in (text or "").replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("give a count, such as 5, or a list, such as 0,1,2") from None
    return numbers[0] if len(numbers) == 1 and "," not in (text or "") else numbers or None


@click.command()
@click.argument("study")
@click.option(
    "--out", type=FOLDER, help="The study's folder; the same one again resumes.  [default: runs/STUDY]"
)
@click.option("--model", help="Replaces the study's frozen model.")
@click.option("--proposer", help="Replaces the study's proposer.")
@click.option(
    "--seeds", callback=_seeds, help="Replaces the study's seeds: a count, or a list such as 0,1,2."
)
@click.option("--dry-run", is_flag=True, help="Make no call; print the runs and an estimate of their cost.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
@click.option("--no-wait", is_flag=True, help="Exit with status 3 when the external proposer is to answer.")
@click.option(
    "--executor",
    type=click.Choice(["local", "ray"]),
    default="local",
    show_default=True,
    help="Where the runs go: this machine, or an existing Ray cluster.",
)
def run(
    study: str, out: Path | None, dry_run: bool, yes: bool, no_wait: bool, executor: str, **overrides: Any
) -> None:
    """Run or resume a study, and print its tables.

    STUDY is a built-in name (see `repro list`) or a TOML file.
    """
    from ..errors import Conflict, ReproError
    from ..study.plan import make_plan
    from ..study.runner import check_keys, run_plan
    from .console import resume_command, say

    plan = make_plan(study, out, **overrides)
    if no_wait:
        plan = plan.without_waiting()
    if dry_run or (plan.study.confirm and not yes):
        from ..study.estimate import estimate

        if dry_run:
            say(estimate(plan))
            return
        click.echo(estimate(plan), err=True)
        check_keys(plan)
        if not _confirmed():
            raise ReproError("nothing was spent; add --yes (with make, YES=1) to start without being asked")
    try:
        runs = run_plan(plan, executor)
    except BaseException as error:
        if any(plan.folder.path.glob("*/journal.jsonl")) and not isinstance(error, Conflict):
            error.add_note(f"Finished work is saved. To resume: {resume_command()}")
        raise
    if waiting := [record for record in runs if record.status == "waiting"]:
        say("\n".join(record.ended for record in waiting))
        click.echo(f"When the answers are there, resume: {resume_command()}", err=True)
        sys.exit(WAITING)
    print_report(plan.folder.path)
    if any(record.status == "crashed" for record in runs):
        sys.exit(1)


def _confirmed() -> bool:
    try:
        return click.confirm("\nStart, and spend this?", err=True)
    except click.Abort:
        return False


def print_report(folder: Path) -> None:
    from ..report import write_report

    click.echo(write_report(folder).text())
    click.echo(f"Wrote {folder / 'report.html'}, with runs.csv, tables/ and plots/ beside it.", err=True)


@click.command("eval")
@click.argument("harness")
@click.option("--task", required=True, help="A built-in name, a path or hf:<id>.")
@click.option("--domain", default="classification", show_default=True, help="How a path is read.")
@click.option("--model", required=True, help="local/<id>, openai/<id> or anthropic/<id>.")
@click.option("--split", type=click.Choice(["search", "test"]), default="search", show_default=True)
@click.option("--concurrency", type=click.IntRange(1, 1024), help="Examples at once.")
@click.option("--subsample", type=click.IntRange(1), help="Use only this many examples of the split.")
@click.option("--seed", default=0, show_default=True, help="Of sampled calls.")
@click.option("--online", is_flag=True, help="Also score predict-then-reveal along the training stream.")
@click.option("--traces", type=FOLDER, help="Keep one trace for each example in this folder.")
@_settings("--model-option", "model_options", "A setting of the model, such as max_tokens=16.")
@_settings("--limit", "limits", "A limit for each example, such as seconds=5.")
@task_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def eval_(
    *,
    harness: str,
    task: str,
    domain: str,
    model: str,
    split: str,
    concurrency: int | None,
    subsample: int | None,
    seed: int,
    online: bool,
    traces: Path | None,
    model_options: dict[str, Any],
    limits: dict[str, Any],
    options: dict[str, Any],
    as_json: bool,
    **named: str | None,
) -> None:
    """Score one harness on one task.

    HARNESS is a built-in name or a Python file.
    """
    import json
    import tempfile

    from ..api import Evaluation, open_task
    from ..models.spec import ModelSpec
    from ..study.config import Subsample, parse
    from ..study.progress import Progress
    from .console import say
    from .summary import as_text, summarize

    spec = parse(ModelSpec, {"name": model, "concurrency": concurrency, **model_options}, "--model-option")
    loaded = open_task(task, domain, Subsample(**{split: subsample}), **given(options, named))
    evaluation = Evaluation(harness, loaded, spec, split, concurrency, limits, seed)
    with tempfile.TemporaryDirectory() as scratch:
        whole, curve = evaluation.run(traces or Path(scratch), online=online, progress=Progress())
    summary = summarize(evaluation, whole, curve)
    say(json.dumps(summary) if as_json else as_text(summary, whole))


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--model", "models", multiple=True, help="A held-out model; repeat for more.")
@click.option("--task", "tasks", multiple=True, help="A held-out task; repeat for more.")
@click.option("--models-from", type=FOLDER, help="A TOML file whose [models] tables set up these models.")
@click.option(
    "--subsample", type=click.IntRange(1), help="Give these models only so many test examples a task."
)
@task_options
def transfer(
    folder: Path,
    models: tuple[str, ...],
    tasks: tuple[str, ...],
    models_from: Path | None,
    subsample: int | None,
    options: dict[str, Any],
    **named: str | None,
) -> None:
    """Test a finished study's harnesses on other models or tasks."""
    from ..study.config import read_toml
    from ..study.transfer import transfer_study

    choices = [{"task": task, **given(options, named)} for task in tasks]
    tables = read_toml(models_from).get("models") if models_from else None
    transfer_study(folder, models, choices, tables, subsample)
    print_report(folder)


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--model", "models", multiple=True, help="Only the results of this model; repeat for more.")
@click.option("--task", "tasks", multiple=True, help="Only the results on this task; repeat for more.")
@click.option(
    "--optimizer", "optimizers", multiple=True, help="Only this optimizer's choices; repeat for more."
)
def verify(
    folder: Path, models: tuple[str, ...], tasks: tuple[str, ...], optimizers: tuple[str, ...]
) -> None:
    """Test a study's harnesses again, and report any difference."""
    from ..study.verify import verify_study
    from .console import say

    lines, same = verify_study(folder, models, tasks, optimizers)
    say("\n".join(lines))
    sys.exit(0 if same else 1)
