"""The eight training examples that BM25 ranks highest, as earlier chat turns with the best last."""

import re
from collections.abc import Collection
from typing import Any

from rank_bm25 import BM25Plus

K = 8


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        # BM25Plus without its bonus is plain BM25 with an IDF that is always positive. BM25Okapi's turns
        # negative for common terms, and is then replaced by a value that outranks rarer ones.
        documents = [terms(text) or [""] for text, _ in self.memory]
        self.index = BM25Plus(documents, delta=0) if documents else None

    def predict(self, text: str) -> str:
        scores = self.index.get_scores(terms(text)) if self.index else []
        best = sorted(range(len(scores)), key=lambda i: -scores[i])[:K]
        system = system_prompt(self.ctx, self.ctx.labels or ())
        reply = ask(self.ctx, system, [self.memory[i] for i in reversed(best)], text)
        return extract(reply, self.ctx.labels or {label for _, label in self.memory})


def terms(text: str) -> list[str]:
    """Words; character pairs for Chinese, which has no spaces; character triples for formulas like SMILES."""
    found = re.findall(r"[^\W\u3040-\u9fff]+", text.lower())
    found += re.findall(r"(?=([\u3040-\u9fff]{2}))", text)
    for chunk in text.split():
        if chunk.isascii() and re.search(r"[A-Za-z][\d(=#\[]+[A-Za-z]", chunk):
            found += re.findall(r"(?=(...))", chunk)
    return found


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
