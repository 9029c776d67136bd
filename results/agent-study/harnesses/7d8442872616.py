"""The instruction and the list of labels, with no examples."""

import re
from collections.abc import Collection
from typing import Any


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx

    def learn(self, text: str, label: str) -> None:
        pass

    def predict(self, text: str) -> str:
        labels = self.ctx.labels or ()
        return extract(self.ctx.llm(text, system=system_prompt(self.ctx, labels)), labels)


def system_prompt(ctx: Any, labels: Collection[str]) -> str:
    """A list of labels that would fill about half of the window is left out."""
    listed = "; ".join(labels)
    choices = f"\nThe possible answers are: {listed}" if 0 < len(listed) < 1.5 * ctx.context_window else ""
    return f"{ctx.instruction}{choices}\nReply with the answer alone."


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
