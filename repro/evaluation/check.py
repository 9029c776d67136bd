"""The interface check: a rehearsal with a stand-in for the model, which costs nothing.

A harness may rightly choke on a stand-in's reply, so after the first reply only faults that no reply could
excuse count against it.
"""

import math
from dataclasses import replace

from ..errors import ReproError
from ..meter import uncapped
from .attempt import Setting
from .context import Frozen
from .pipe import Clock, HarnessFault
from .session import Session, SessionLost
from .source import syntax_fault
from .stand_in import Enough, StandIn

STREAM = 500  # training examples, at most
LEARNING_CALLS = 40  # after this many stand-in replies a harness has shown that it runs
CALLS = 6
INEXCUSABLE = ("NameError", "ImportError", "ModuleNotFoundError", "WrongType")


async def interface_fault(source: str, setting: Setting) -> str | None:
    if fault := syntax_fault(source):
        return fault
    task = setting.task
    model = StandIn(
        task.train[0].target if task.train else "0", setting.frozen.model.context_window, LEARNING_CALLS
    )
    session = Session(source, task.domain, setting.limits)
    try:
        return await _rehearse(
            session, replace(setting, frozen=Frozen(model, setting.frozen.defaults)), model
        )
    except Enough:
        return None
    except SessionLost:
        return "it ended its own process"
    finally:
        session.close()


async def _rehearse(session: Session, setting: Setting, model: StandIn) -> str | None:
    task = setting.task
    context = setting.learning_context(0, uncapped())
    context.calls = context.tokens = math.inf  # the stand-in's own limit holds here
    try:
        session.clock = Clock(max(setting.limits.seconds, 20))
        await setting.load(session, context)
        session.clock = Clock(setting.limits.learn_seconds)
        await setting.teach(session, context, task.train[:STREAM])
    except HarnessFault as fault:
        return _counted(fault, model.calls)
    inputs, stand_ins = task.rehearsal()
    if not inputs:
        raise ReproError(f"task {task.name} gives no inputs for the interface check")
    context.services = {**context.services, **stand_ins}
    taught, verdict = model.calls, None
    for text in inputs:  # one that fails on some inputs only is not broken: it scores zero on those
        model.calls, model.limit = 0, CALLS
        try:
            async with session.fork() as fork:
                await fork.answer(text, 0, context, Clock(setting.limits.seconds))
        except HarnessFault as fault:
            verdict = _counted(fault, taught + model.calls)
            if verdict:
                continue
        return None
    return verdict


def _counted(fault: HarnessFault, replies: int) -> str | None:
    return str(fault) if not replies or fault.kind in INEXCUSABLE else None
