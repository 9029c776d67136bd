"""The check that a harness's answers come from the model: when the replies change, the answers must."""

import json
from contextlib import closing, suppress
from dataclasses import replace

from ..meter import uncapped
from .attempt import Setting
from .context import Context, Frozen
from .pipe import Clock, HarnessFault
from .session import Session, SessionLost
from .stand_in import StandIn

RULE = """\
The answer must come from the frozen model's reply: for every input, another reply must be able to give \
another answer. Mapping the reply to the nearest label by its spelling is fine. Skipping the model on easy \
inputs, outvoting it, or putting a classifier's answer in place of a reply that names no label is not. The \
interface check tries several inputs with different replies (labels, digits and letters), and refuses a \
harness whose answer stays the same on any of them."""

FAULT = "its answer to an input stayed the same whatever the model replied; it must come from the reply"
INPUTS = 8
TARGETS = 200
CHOICES = [*"12340ABCDE", "yes", "no"]  # for harnesses that ask a closed question


async def reliance_fault(source: str, setting: Setting) -> str | None:
    """For a harness that has passed the interface check. It meets examples that it has not learned."""
    task = setting.task
    held = min(INPUTS, len(task.train) // 2)
    stream, unseen = task.train[: len(task.train) - held], task.train[len(task.train) - held :]
    targets = list(dict.fromkeys([*(example.target for example in task.train), *(task.labels or ())]))[
        :TARGETS
    ]
    plain = [*targets, *CHOICES]
    replies = [*plain, *map(_dressed, plain)]
    model = StandIn(plain[0], setting.frozen.model.context_window)
    setting = replace(setting, frozen=Frozen(model, setting.frozen.defaults))
    inputs, stand_ins = task.rehearsal()

    def context() -> Context:
        made = setting.learning_context(0, uncapped())
        made.services = {**made.services, **stand_ins}
        return made

    async def varies(text: str) -> bool:
        answers = set()
        for model.text in replies:
            with suppress(HarnessFault):
                async with session.fork(reuse=True) as fork:
                    answers.add(await fork.answer(text, 0, context(), Clock(setting.limits.seconds)))
            if len(answers) > 1:
                return True
        return False

    with closing(Session(source, task.domain, setting.limits)) as session:
        try:
            await setting.load(session, context())
            await setting.teach(session, context(), stream)
            for text in [example.input for example in unseen] or inputs:
                if not await varies(text):
                    return FAULT
        except (HarnessFault, SessionLost) as fault:
            return f"it must take its answer from the reply, and failed while that was checked: {fault}"
    return None


def _dressed(answer: str) -> str:
    """In the forms that a harness may have asked for."""
    fields = json.dumps(dict.fromkeys(("final_answer", "answer", "label"), answer), ensure_ascii=False)
    return f"{fields}\n<answer>{answer}</answer> \\boxed{{{answer}}}\nLabel: {answer}\nFinal answer: {answer}"
