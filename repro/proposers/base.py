"""The contract between `Search` and whatever writes harnesses."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from ..evaluation.source import syntax_fault
from ..meter import Account
from ..search.view import View


class AgentSettings(BaseModel):
    """The `[agent]` table of a study file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    turns: PositiveInt = 80  # for one request
    tokens: PositiveInt = 8_000_000  # for one request, over all its turns
    seconds: PositiveFloat = 2400  # for one request to `claude-code` or `codex`
    model: str | None = None  # for `claude-code` and `codex`
    effort: str | None = None  # likewise
    instructions: str | None = None  # a file that replaces the domain's `agent.md`
    wait: bool = True  # for `external`: wait for answers, or exit to be resumed


@dataclass(frozen=True, kw_only=True)
class Call:
    """One request to a proposer. Nothing in it depends on the time or on a path."""

    kind: Literal["propose", "ask", "agent"]
    name: str  # unique in the study and the same on a replay, such as "gepa-seed0-007"
    briefing: str  # the task and the interface, the same for every optimizer
    prompt: str  # the optimizer's words, with the parent's source; for an agent, after the domain's agent.md
    draw: str  # makes this request an independent sample
    account: Account  # every model call goes through `account.call`; outside programs use `account.record`
    temperature: float | None = None
    count: int = 1  # how many harnesses an agent is to write
    view: View | None = None  # all that an agent may read
    check: Callable[[str], str | None]  # the interface check, free and blocking: a source's fault, or None
    parent: str | None = None  # for an agent, the best so far
    seeds: Sequence[str] = ()
    seen: frozenset[str] = frozenset()  # the hashes of the run's candidates


@dataclass(frozen=True)
class Answer:
    text: str = ""  # the reply, or an agent's transcript; no keys, times or temporary paths
    sources: list[str] = field(default_factory=list)  # `Search` puts each through the interface check
    rejected: list[str] = field(default_factory=list)  # why something that was asked for is not there
    files_read: list[str] = field(default_factory=list)  # paths in the view


class Proposer(Protocol):
    """One object serves all of a study's runs, from their threads."""

    prompt_limit: int  # the characters that a prompt may have

    def answer(self, calls: Sequence[Call]) -> list[Answer]:
        """Blocks until it has one answer for each call. The calls are of one kind; an agent's comes alone.

        A bad answer is an `Answer` with `rejected`. This raises only what ends or pauses the run:
        `BudgetExhausted` from an account, `AwaitingAnswer`, `ReproError`, or `WorldFault` once its own
        retries (`models.retry.persist`) have passed their deadline.
        """


@dataclass(frozen=True)
class Workplace:
    """What a proposer is built from."""

    settings: AgentSettings
    requests: Path  # where `external` puts its request folders


PROMPT_LIMIT = 400_000
REPLY_FORMAT = (
    "Reply with the complete new harness file in one fenced Python code block. Put any reasoning before it."
)

_BLOCK = re.compile(r"^ {0,3}(`{3,})[ \t]*[\w+]*[ \t]*\n(.*?)^ {0,3}\1`*[ \t]*$", re.DOTALL | re.MULTILINE)
DEFINES_HARNESS = re.compile(r"^(class\s+Harness\b|Harness\s*=)", re.MULTILINE)


def completion_prompt(kind: str, prompt: str) -> str:
    return f"{prompt}\n\n{REPLY_FORMAT}" if kind == "propose" else prompt


def read_reply(kind: str, text: str, *, truncated: bool = False) -> Answer:
    """The answer that a completion gives to an `ask` or a `propose`."""
    if kind == "ask":
        return Answer(text)
    if truncated:
        return Answer(text, rejected=["the reply was cut off at its token limit"])
    reply = text.replace("\r\n", "\n")
    blocks = [block for block in _BLOCK.finditer(reply) if DEFINES_HARNESS.search(block[2])]
    if not blocks:
        if DEFINES_HARNESS.search(reply) and not syntax_fault(reply):
            return Answer(text, [reply.strip("\n") + "\n"])
        return Answer(text, rejected=["the reply has no closed code block that defines `Harness`"])
    last = blocks[-1]
    # A fence inside one of the harness's own strings ends the block early; a later fence is then its end.
    fences = re.finditer(rf"^{last[1]}[ \t]*$", reply[last.start(2) :], re.MULTILINE)
    readings = (reply[last.start(2) :][: fence.start()] for fence in fences)
    return Answer(text, [next((source for source in readings if not syntax_fault(source)), last[2])])
