"""Eight fixed training examples, the same for every query."""

import random
import re
from collections.abc import Collection
from typing import Any

SHOTS: int | None = 8


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        drawn = random.Random(0).sample(self.memory, len(self.memory))[:SHOTS]
        self.sized = [(text, label, tokens(text) + tokens(label) + 10) for text, label in drawn]

    def predict(self, text: str) -> str:
        system = system_prompt(self.ctx, self.ctx.labels or ())
        room = self.ctx.context_window - self.ctx.max_tokens - tokens(system) - tokens(text)
        shots = []
        for shown, label, size in self.sized:
            if size <= room:
                shots.append((shown, label))
                room -= size
        reply = ask(self.ctx, system, shots, text)
        return extract(reply, self.ctx.labels or {label for _, label in self.memory})


def tokens(text: str) -> int:
    """An estimate that holds for prose, Chinese and formulas."""
    return len(re.findall(r"[A-Za-z]{1,6}|\S", text))


def system_prompt(ctx: Any, labels: Collection[str]) -> str:
    """A list of labels that would fill about half of the window is left out."""
    listed = "; ".join(labels)
    choices = f"\nThe possible answers are: {listed}" if 0 < len(listed) < 1.5 * ctx.context_window else ""
    return f"{ctx.instruction}{choices}\nReply with the answer alone."


def ask(ctx: Any, system: str, shots: list[tuple[str, str]], text: str) -> str:
    """Shows the shots as earlier turns of the chat. If they do not fit, the first ones are dropped."""
    while True:
        turns = []
        for shown, label in shots:
            turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
        try:
            return str(ctx.llm([*turns, {"role": "user", "content": text}], system=system))
        except ValueError:
            if not shots:
                raise
            shots = shots[len(shots) // 5 + 1 :]


def extract(reply: str, labels: Collection[str]) -> str:
    """The answer in a reply, without the reasoning, lead-in or Markdown around it."""
    text = reply.rpartition("</think>")[2].strip()
    if text in labels:
        return text
    *before, text = re.split(r'(?im)^[^\w\n]*(?:the )?(?:final[ _])?answer(?: is)?[*" ]*[:：]', text)
    lines = [line.strip() for line in text.splitlines() if not line.startswith("```")]
    lines = [line if line in labels else line.strip(' *`"') for line in lines]
    lines = [line for line in lines if line] or [""]
    known = {label.lower() for label in labels}
    named = [line for line in lines if line.lower().rstrip(".") in known]
    return (named or lines)[0 if before else -1]
