"""`repro check`: tells what kind of file it has been given, and checks it without calling a model."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import plugins
from ..api import open_task
from ..errors import ReproError
from ..evaluation.evaluator import ConfinedEvaluator
from ..evaluation.source import syntax_fault
from ..evaluation.stand_in import StandIn
from ..loop import wait
from ..models.spec import ModelSpec
from ..task import Domain, Task
from .loading import load_harness_source
from .plan import make_plan

Findings = list[tuple[str, str | None]]

ANY_MODEL = ModelSpec(name="stand-in")
ROOMY_WINDOW = 131_072


def check_file(name: str, task: str | None, domain: str) -> Findings:
    """What was checked, each with its fault or None."""
    if name.endswith(".toml"):
        plan = make_plan(name)
        limits = plan.study.limits.model_dump(exclude_none=True)
        harnesses = [
            (f"harness {n}", _fault(s, plan.tasks, plan.model, limits, seed=n in plan.seeds))
            for n, s in plan.baselines.items()
        ]
        return [(f"study: {len(plan.runs)} runs", None), *harnesses]
    if name in plugins.installed("optimizer"):
        return _optimizer(name)
    file, _, function = name.partition(".py:")
    source = load_harness_source(
        f"{file}.py" if function else name, plugins.load("domain", domain), Path.cwd()
    )[1]
    if fault := syntax_fault(source):
        return [(name, fault)]
    nodes = list(ast.walk(ast.parse(source)))
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    if function or ("Harness" not in defined and defined & {"optimize", "task"}):
        is_task = function == "task" or (not function and "optimize" not in defined)
        return _task(open_task(name)) if is_task else _optimizer(name)
    chosen = open_task(task or _home(defined, domain).sample_task, domain)
    return [(f"harness on {chosen.name}", _fault(source, [chosen]))]


def _home(defined: set[str], default: str) -> Domain:
    """The domain whose method the harness has."""
    domains: list[Domain] = [plugins.load("domain", name) for name in [default, *plugins.installed("domain")]]
    home = next((domain for domain in domains if domain.method in defined), domains[0])
    if not home.sample_task:
        raise ReproError(f"the {home.name} domain has no bundled task; name one with --task")
    return home


def _fault(
    source: str,
    tasks: Sequence[Task],
    spec: ModelSpec = ANY_MODEL,
    limits: Mapping[str, Any] | None = None,
    seed: bool = False,
) -> str | None:
    model = StandIn(context_window=spec.context_window or ROOMY_WINDOW)
    evaluator = ConfinedEvaluator(tasks, model, spec, limits=limits)
    try:
        return wait(evaluator.fault(source, candidate=seed))
    finally:
        wait(evaluator.close())


def _optimizer(name: str) -> Findings:
    from ..testing.contract import check_optimizer

    return list(check_optimizer(plugins.load("optimizer", name)))


def _task(task: Task) -> Findings:
    sizes = f"{len(task.train)} train, {len(task.search)} search and {len(task.test)} test examples"
    findings: Findings = [(f"task {task.name}: {sizes}", None)]
    for name in ("interface.md", "agent.md"):
        findings.append((name, None if (task.domain.folder / name).is_file() else "it is missing"))
    if not task.has_surroundings:
        missed = [e.id for e in task.search if task.grade(e, e.target).score < 1]
        free = [e.id for e in task.search if task.grade(e, "").score == 1]
        findings.append(("the grader accepts each target", f"not for {missed[0]}" if missed else None))
        findings.append(("the grader rejects an empty answer", f"not for {free[0]}" if free else None))
    for name, file in task.domain.harnesses.items():
        findings.append((f"harness {name}", _fault(file.read_text(encoding="utf-8"), [task])))
    return findings
