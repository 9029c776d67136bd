"""Any chat model as the proposer: completions for the text optimizers, our own tool loop for an agent."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import BadRequest, BudgetExhausted
from ..loop import together, wait
from ..models.spec import ModelSpec
from ..models.types import Model, Request
from ..text import shorten
from .base import PROMPT_LIMIT, AgentSettings, Answer, Call, completion_prompt, read_reply

MAX_TOKENS = 32_000  # a thousand-line harness, after some reasoning
CHARACTERS_PER_TOKEN = 2.5  # low for code and English, so that a prompt within the limit nearly always fits


class ChatProposer:
    def __init__(self, model: Model, spec: ModelSpec, settings: AgentSettings) -> None:
        self.model, self.settings = model, settings
        self.defaults = Request(
            messages=(),
            max_tokens=spec.max_tokens or min(MAX_TOKENS, model.context_window // 4),
            temperature=spec.temperature,
            reasoning_effort=spec.reasoning_effort,
        )
        room = max(model.context_window - self.defaults.max_tokens, model.context_window // 4)
        self.prompt_limit = min(int(room * CHARACTERS_PER_TOKEN), PROMPT_LIMIT)

    def answer(self, calls: Sequence[Call]) -> list[Answer]:
        if calls[0].kind == "agent":
            from .agent import run_agent

            return [run_agent(calls[0], self.model, self.defaults, self.settings)]
        answers = wait(together(self._complete(call) for call in calls))
        for answer in answers:
            if isinstance(answer, BudgetExhausted):
                raise answer
        return [answer for answer in answers if isinstance(answer, Answer)]

    async def _complete(self, call: Call) -> Answer | BudgetExhausted:
        """A refusal by the budget is returned, not raised, so that the other calls end as they always do."""
        prompt = call.prompt
        with call.account:
            for _ in range(4):
                try:
                    (reply,) = await call.account.call(self.model, [self._request(call, prompt)])
                except BudgetExhausted as refusal:
                    return refusal
                except BadRequest as error:  # dense text, such as Chinese, can overflow within the limit
                    fault, prompt = str(error), shorten(prompt, len(prompt) // 2)
                else:
                    return read_reply(call.kind, reply.text, truncated=reply.stop == "length")
        return Answer(rejected=[f"the proposer refused the request: {fault}"])

    def _request(self, call: Call, prompt: str) -> Request:
        text = completion_prompt(call.kind, prompt)
        return replace(
            self.defaults,
            messages=[{"role": "system", "content": call.briefing}, {"role": "user", "content": text}],
            temperature=self.defaults.temperature if call.temperature is None else call.temperature,
            draw=call.draw,
        )
