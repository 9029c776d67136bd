"""Reconstruction of the paper's Draft Verification: draft from 5 neighbours, then check it against 10.

The paper describes this discovered harness and does not release it. Our choices: TF-IDF cosine similarity;
confirmers and challengers ranked by similarity to the query; as many confirmers as exist, where there are
fewer than 5; examples shown as chat turns, nearest last; and all the wording.
"""

import math
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

K = 5


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        self.index = Index([text for text, _ in self.memory])

    def predict(self, text: str) -> str:
        labels = self.ctx.labels or {label for _, label in self.memory}
        system = system_prompt(self.ctx, self.ctx.labels or ())
        ranked = [self.memory[i] for i in self.index.rank(text)]
        draft = extract(ask(self.ctx, system, ranked[:K][::-1], text), labels)
        if len(self.memory) < K:
            return draft

        spellings = {label for label in labels if label.lower() == draft.lower().rstrip(".")}
        drafted = {draft} if draft in labels else spellings
        confirmers = [shot for shot in ranked if shot[1] in drafted][:K]
        challengers = [shot for shot in ranked if shot[1] not in drafted][:K]
        system += (
            f"\nA draft answer to the last message is: {draft}\n"
            "Before it come similar cases with other answers, then any that have the draft's answer. "
            "Weigh the two groups, and keep the draft or change it."
        )
        return extract(ask(self.ctx, system, challengers[::-1] + confirmers[::-1], text), labels) or draft


class Index:
    """TF-IDF vectors of some texts, compared by cosine."""

    def __init__(self, texts: list[str]) -> None:
        counts = Counter(term for text in texts for term in set(terms(text)))
        self.idf = {term: 1 + math.log((1 + len(texts)) / (1 + n)) for term, n in counts.items()}
        self.vectors = [self.vector(text) for text in texts]

    def vector(self, text: str) -> dict[str, float]:
        weights = {
            term: (1 + math.log(n)) * self.idf.get(term, 0) for term, n in Counter(terms(text)).items()
        }
        length = math.hypot(*weights.values()) or 1
        return {term: weight / length for term, weight in weights.items()}

    def rank(self, text: str) -> list[int]:
        """The positions of all the texts, nearest first."""
        query = self.vector(text).items()
        scores = [sum(weight * other.get(term, 0) for term, weight in query) for other in self.vectors]
        return sorted(range(len(scores)), key=lambda i: -scores[i])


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
