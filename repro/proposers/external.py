"""The proposer that is somebody else: each request is a folder, and the answer is put into it."""

import asyncio
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import AwaitingAnswer, ReproError
from ..loop import wait
from ..records import slug
from ..storage import write_record, write_text
from .base import PROMPT_LIMIT, Answer, Call, Workplace, completion_prompt, read_reply
from .workspace import OUT, UNREPORTED, Workspace, assignment, fingerprint

REQUEST, ANSWER, DONE = "REQUEST.md", "answer.md", "DONE"
POLL_SECONDS = 0.2

_HOW = {
    "ask": f"Write your reply to `{ANSWER}`.",
    "propose": f"Write your reply to `{ANSWER}`, or only the harness to `{OUT}/candidate_1.py`.",
    "agent": f"Write the harnesses to `{OUT}/`, and what you found and changed to `{ANSWER}`.",
}
_HANDING_IN = f"""\
# How to answer

Use nothing outside this folder: the study around it holds results that a proposer must not see.

{{how}}

Save files as UTF-8. Last of all, create an empty file named `{DONE}`. Nothing is read until it is there.
To pass, leave `{ANSWER}` empty.
"""


class External:
    prompt_limit = PROMPT_LIMIT

    def __init__(self, workplace: Workplace) -> None:
        self._requests, self._wait = workplace.requests, workplace.settings.wait

    def answer(self, calls: Sequence[Call]) -> list[Answer]:
        folders = [self._post(call) for call in calls]
        if waiting := _unanswered(folders):
            more = f" and {len(waiting) - 1} more" if len(waiting) > 1 else ""
            message = f"waiting for an answer to {waiting[0] / REQUEST}{more}"
            if not self._wait:
                raise AwaitingAnswer(message)
            logging.getLogger("repro").warning(message)
        while waiting := _unanswered(waiting):
            wait(asyncio.sleep(POLL_SECONDS))  # on the loop, where Ctrl-C reaches it
        answers = [_take(call, Workspace(folder)) for call, folder in zip(calls, folders, strict=True)]
        for call, folder in zip(calls, folders, strict=True):
            call.account.charge(UNREPORTED)
            # A copy for every iteration would add up to many times the history itself.
            shutil.rmtree(Workspace(folder).history, ignore_errors=True)
        return answers

    def _post(self, call: Call) -> Path:
        """The request's folder, which appears whole. The hash keeps an answer from a changed request."""
        folder = self._requests / f"{slug(call.name)}-{fingerprint(call)[:8]}"
        if not folder.exists():
            partial = folder.with_name(f".{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            if call.kind == "agent":
                Workspace(partial).fill(call)
            elif call.kind == "propose":
                Workspace(partial).out.mkdir(parents=True)
            task = assignment(call) if call.kind == "agent" else completion_prompt(call.kind, call.prompt)
            how = _HANDING_IN.format(how=_HOW[call.kind])
            write_text(partial / REQUEST, f"{call.briefing}\n\n# The request\n\n{task}\n\n{how}")
            write_record(
                partial / "request.json", {"name": call.name, "kind": call.kind, "count": call.count}
            )
            partial.rename(folder)
        return folder


def _unanswered(folders: Sequence[Path]) -> list[Path]:
    for folder in folders:
        if not folder.exists():
            raise ReproError(f"{folder} was removed before it was answered; run again to put it back")
    return [folder for folder in folders if not (folder / DONE).exists()]


def _take(call: Call, workspace: Workspace) -> Answer:
    """A slip in saving the answer stops the run and costs no proposal. What the answer says is not judged."""
    reply = workspace.root / ANSWER
    files, problems = workspace.handed_in()
    text = ""
    try:
        if reply.exists():
            text = workspace.read(reply)
        elif not files or call.kind == "ask":
            problems.append(f"there is {DONE} but no {ANSWER}")
    except ValueError as problem:
        problems.append(str(problem))
    if problems:
        raise ReproError(f"in {workspace.root}, {problems[0]}; put that right and run again")
    if call.kind == "ask" or not files:
        return read_reply(call.kind, text)
    sources, rejected = workspace.collect(call, "the answer has too few")
    return Answer(text, sources, rejected)


def open_proposer(workplace: Workplace) -> External:
    return External(workplace)
