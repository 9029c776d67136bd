"""What every optimizer's proposer is told about a study."""

from importlib.resources import files
from pathlib import Path

from .. import plugins
from ..errors import ReproError
from ..evaluation.context import can_embed
from ..evaluation.reliance import RULE
from ..search.proposing import Brief
from ..task import Limits, Task
from .config import Study


def write_brief(study: Study, tasks: list[Task], limits: Limits, base: Path) -> Brief:
    folder = tasks[0].domain.folder
    parts = [
        "You write harnesses: the Python code around a frozen language model. The aim is the highest score "
        "on held-out examples of the tasks below; between equal scores, fewer tokens win. One harness serves "
        f"all the tasks. The frozen model is {study.model.name.rstrip('/').rpartition('/')[2]}.",
        *(_describe(task) for task in tasks),
        (folder / "interface.md").read_text(encoding="utf-8"),
        files("repro.evaluation").joinpath("context.md").read_text(encoding="utf-8"),
        f"For each example a harness may use {limits.seconds:g} s of its own time, "
        f"{limits.calls} model calls, {limits.tokens:,} tokens and {limits.memory_mb} MB.",
    ]
    model = study.spec(study.model)
    if window := model.context_window:
        reply = model.max_tokens or tasks[0].max_tokens
        parts.append(f"A prompt and its `max_tokens` ({reply:,} by default) must fit in {window:,} tokens.")
    if limits.answer_from_reply:
        if not tasks[0].domain.answers:
            raise ReproError(f"`limits.answer_from_reply` cannot hold: {tasks[0].name} takes no answer")
        parts.append(RULE)
    if can_embed():
        parts.append("`ctx.embed(texts)` gives one unit-length sentence embedding for each text.")
    agent = base / study.agent.instructions if study.agent.instructions else folder / "agent.md"
    if not agent.is_file():
        raise plugins.missing_file(agent)
    return Brief("\n\n".join(part.strip() for part in parts), agent.read_text(encoding="utf-8-sig").strip())


def _describe(task: Task) -> str:
    labels = "an open set of answers" if task.labels is None else f"{len(task.labels)} labels"
    stream = f"\n\nIt has {len(task.train)} training examples and {labels}." if task.domain.learns else ""
    return f"## Task: {task.name}\n\n{task.instruction}{stream}"
