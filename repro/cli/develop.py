"""The commands for finding and writing plug-ins: list, check and new."""

import sys
from pathlib import Path

import click


@click.command("list")
def list_() -> None:
    """List the studies, tasks, optimizers, harnesses and proposers."""
    from .. import plugins
    from ..evaluation.source import description
    from ..proposers.choose import PROGRAMS
    from ..study.config import built_in_studies, read_toml
    from .console import say

    sections = {
        "Studies": {name: read_toml(file).get("title", "") for name, file in built_in_studies().items()}
    }
    for kind in ("task", "optimizer"):
        names = plugins.installed(kind)
        sections[f"{kind.title()}s"] = {name: plugins.summary(plugins.load(kind, name)) for name in names}
    for domain in plugins.installed("domain"):
        files = plugins.load("domain", domain).harnesses
        sections[f"Harnesses for {domain}"] = {
            name: description(file.read_text(encoding="utf-8")) for name, file in files.items()
        }
    sections["Proposers"] = PROGRAMS | {"a chat model": "openai/<id>, anthropic/<id> or local/<id>"}
    for title, rows in sections.items():
        say("\n".join([title, *(f"  {name:24}{text}" for name, text in rows.items()), ""]))


@click.command()
@click.argument("file")
@click.option("--task", help="The task to try a harness on.  [default: its domain's bundled task]")
@click.option("--domain", default="classification", show_default=True, help="How a path in --task is read.")
def check(file: str, task: str | None, domain: str) -> None:
    """Check a harness, an optimizer, a task or a study. It calls no model."""
    from ..study.checks import check_file
    from .console import say

    findings = check_file(file, task, domain)
    for name, fault in findings:
        say(f"FAIL  {name}: {fault}" if fault else f"ok    {name}")
    sys.exit(any(fault for _, fault in findings))


@click.command()
@click.argument("kind", type=click.Choice(["optimizer", "task", "study"]))
@click.argument("name")
def new(kind: str, name: str) -> None:
    """Write a working optimizer, task or study to start from."""
    from ..errors import ReproError
    from .console import say

    templates = Path(__file__).with_name("templates")
    suffix = {"optimizer": ".py", "study": ".toml", "task": ""}[kind]
    target = Path(name.removesuffix(suffix) + suffix)
    if not target.stem.replace("-", "_").isidentifier():
        raise ReproError(
            f"{target.stem!r} cannot be a name: use letters, digits, - and _, starting with a letter"
        )
    if target.exists():
        raise ReproError(f"{target} exists already; choose another name")
    root = templates / kind
    files = (
        {templates / f"{kind}{suffix}.txt": target}
        if suffix
        else {file: target / file.relative_to(root).with_suffix("") for file in root.rglob("*.txt")}
    )
    for template, path in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            template.read_text(encoding="utf-8").replace("{{name}}", target.stem), encoding="utf-8"
        )
    say(f"Wrote {target}. Next: repro check {target if suffix else target / 'task.py'}")
