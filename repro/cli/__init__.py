"""The `repro` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
from typing import Any

import click

from .browse import diff, export, publish, report, show
from .develop import check, list_, new
from .measure import eval_, run, transfer, verify


class _Commands(click.Group):
    """Adds the commands that domains register, and turns the user's errors into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from ..plugins import installed

        return [*self.commands, *installed("command")]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in self.commands:
            return self.commands[name]
        from ..errors import unknown
        from ..plugins import installed

        if name not in installed("command"):
            raise click.UsageError(str(unknown("command", name, self.list_commands(ctx))))
        command: click.Command = installed("command")[name].load()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from .console import reporting_errors

        with reporting_errors():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    commands=[run, eval_, transfer, report, show, diff, export, publish, verify, list_, check, new],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="meta-harness-repro")
def main() -> None:
    """Compare harness optimizers under one budget."""
    gc.set_threshold(50_000)  # at the default, collecting costs a sixth of each model call's overhead
