"""The built-in coding agent: a metered tool loop on any chat model."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from .. import sandbox
from ..errors import BadRequest, BudgetExhausted, ReproError
from ..loop import wait
from ..models.refusals import OVERFLOW
from ..models.types import Message, Model, Reply, Request
from ..text import shorten
from .base import AgentSettings, Answer, Call
from .chat import CHARACTERS_PER_TOKEN
from .tools import TOOLS, Toolbox
from .transcript import Transcript
from .workspace import Workspace, assignment, temporary_workspace

FULL = 0.8  # of the room for a prompt: beyond it the context is compacted
REFUSALS = 3  # in a row, each answered with a shorter prompt
LAST_TURNS = 4  # the agent is warned when no more than these are left

_NOTES = (
    "Your context is nearly full and is about to be cleared. Call no tool now. Write the notes that you will "
    "need to go on: what you have learned and from which files, your plan, and what is already written."
)
_RESUMED = "# Your work so far\n\nYour context was cleared to make room. Your files are as you left them."
_CUT_OFF = (
    "Your reply was cut off at its token limit, so none of its tool calls were run. Take smaller steps: copy "
    "a candidate and edit it, or write a long file in parts."
)


def run_agent(call: Call, model: Model, defaults: Request, settings: AgentSettings) -> Answer:
    """Lets `model` work until it has finished or meets a limit. What is then in `out/` is the answer."""
    sandbox.require_backend()
    with temporary_workspace(call) as workspace:
        agent = _Agent(call, model, defaults, settings, workspace)
        try:
            ending = agent.work()
        except BudgetExhausted as refusal:
            # What is written has been paid for, and evaluating it may still fit the budget.
            if not workspace.handed_in()[0]:
                raise
            ending = str(refusal)
        agent.transcript.add("end", ending)
        sources, rejected = workspace.collect(call, ending)
        return Answer(agent.transcript.text(), sources, rejected, agent.tools.reads.files)


class _Agent:
    def __init__(
        self, call: Call, model: Model, defaults: Request, settings: AgentSettings, workspace: Workspace
    ) -> None:
        self.transcript = Transcript()
        self.tools = Toolbox(call, workspace)
        self._call, self._model, self._settings, self._workspace = call, model, settings, workspace
        self._request = replace(defaults, tools=TOOLS, draw=call.draw, cache_prompt=True)
        self._room = max(model.context_window - defaults.max_tokens, model.context_window // 4)
        self._turns = self._tokens = 0
        self._notes = self._latest = ""  # what survives compaction, beside an outline of the transcript
        self._messages = self._opening()
        self._counted = (0, 0)  # a number of messages, and their tokens as the provider counted them

    def work(self) -> str:
        """Returns why it stopped."""
        refusals, reminded = 0, False
        while self._turns < self._settings.turns:
            if self._tokens + self._size() > self._settings.tokens:
                return "the agent reached its limit on tokens"
            try:
                if self._size() > FULL * self._room and len(self._messages) > 2:
                    self._compact(ask=self._size() < self._room)
                reply = self._ask()
            except BadRequest as refusal:
                refusals += 1
                if refusals <= REFUSALS:
                    if re.search(OVERFLOW, str(refusal), re.IGNORECASE):
                        self._room = min(self._room, self._size()) * 3 // 4
                    self._compact(ask=False)
                    continue
                if not self._turns:
                    raise ReproError(
                        f"{self._model.name} cannot serve as a coding agent: {refusal}"
                    ) from None
                return f"the proposer refused the request: {refusal}"
            refusals = 0
            self._turns += 1
            self.transcript.add("reasoning", reply.reasoning)
            self.transcript.add("agent", reply.text)
            if reply.stop == "refusal":
                return "the proposer declined"
            if reply.stop == "length":
                self._object(reply, _CUT_OFF)
            elif reply.tool_calls:
                self._use_tools(reply)
            elif not reminded and (shortfall := self._workspace.shortfall(self._call)):
                reminded = True
                self._object(reply, f"{shorten(shortfall, self._characters(0.1))}\n\nPut that right first.")
            else:
                return "the agent finished"
        return "the agent reached its limit on turns"

    def _ask(self, *more: Message) -> Reply:
        request = replace(self._request, messages=[*self._messages, *more])
        (reply,) = wait(self._call.account.call(self._model, [request]))
        self._tokens += reply.usage.tokens or self._size() + _estimate([reply.message])
        if reply.usage.input_tokens:
            self._counted = (len(request.messages), reply.usage.input_tokens)
        return reply

    def _use_tools(self, reply: Reply) -> None:
        self._messages.append(reply.message)
        limit = max(self._characters(0.15) // len(reply.tool_calls), 200)
        results = []
        for tool_call in reply.tool_calls:
            results.append(self.tools.use(tool_call, limit))
            self.transcript.add_call(tool_call.name, tool_call.arguments)
            self.transcript.add_result(results[-1])
            self._messages.append({"role": "tool", "tool_call_id": tool_call.id, "content": results[-1]})
        self._messages[-1]["content"] += self._warning()
        self._latest = "\n\n".join(results)

    def _object(self, reply: Reply, objection: str) -> None:
        """Keeps only the reply's text, because a provider refuses tool calls that have no results."""
        self.transcript.add("engine", objection)
        self._latest = objection
        self._messages += [
            {
                "role": "assistant",
                "content": shorten(reply.text, self._characters(0.1)).strip() or "(nothing)",
            },
            {"role": "user", "content": objection + self._warning()},
        ]

    def _warning(self) -> str:
        left = min(self._settings.turns - self._turns, (self._settings.tokens - self._tokens) // self._size())
        return (
            f"\n\n[Turns left: {max(left, 0)}. Write your harnesses to out/ now.]"
            if left <= LAST_TURNS
            else ""
        )

    def _compact(self, ask: bool) -> None:
        """Starts a new conversation. Trimming the old one would break the provider's signed reasoning."""
        if ask:
            self._notes = self._ask({"role": "user", "content": _NOTES}).text or self._notes
            self.transcript.add("notes before the context was cleared", self._notes)
        self._messages, self._counted = self._opening(), (0, 0)

    def _opening(self) -> list[Message]:
        parts = [shorten(assignment(self._call), max(self._characters(0.4), 4000))]
        if self._turns:
            kept = {
                "Your notes": self._notes,
                "Your steps, in outline": self.transcript.text(each=300),
                "The latest results": self._latest,
            }
            share = self._characters(0.1)
            parts += [_RESUMED, *(f"## {k}\n\n{shorten(text, share)}" for k, text in kept.items() if text)]
        parts.append(f"You have up to {self._settings.turns - self._turns} turns.")
        return [
            {"role": "system", "content": self._call.briefing},
            {"role": "user", "content": "\n\n".join(parts)},
        ]

    def _size(self) -> int:
        """The next prompt's tokens: counted as far as the last prompt went, and estimated from there."""
        messages, tokens = self._counted
        return (tokens or _estimate(TOOLS)) + _estimate(self._messages[messages:])

    def _characters(self, part_of_room: float) -> int:
        return int(self._room * part_of_room * CHARACTERS_PER_TOKEN)


def _estimate(messages: Sequence[Message]) -> int:
    """From bytes, so that Chinese is not taken for English."""
    return int(len(json.dumps(messages, ensure_ascii=False).encode(errors="replace")) / CHARACTERS_PER_TOKEN)
