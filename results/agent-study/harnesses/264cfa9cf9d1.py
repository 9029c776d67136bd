"""Reconstruction of the paper's Label-Primed Query: the labels, one example of each, and contrasting pairs.

The paper describes this discovered harness and does not release it. Our choices: the primer lists
`ctx.labels`, or the labels seen in training where the set is open; there are up to 6 pairs among the query's
24 nearest examples, each the nearest unused one with its most similar unused partner of another label;
examples are chat turns, nearest last in each block; if the window is too small, the least relevant coverage
goes first; and the tokens and all the wording.
"""

import math
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

PAIRS = 6
NEIGHBOURHOOD = 24


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        self.index = Index([text for text, _ in self.memory])
        self.labels = self.ctx.labels or sorted({label for _, label in self.memory})

    def predict(self, text: str) -> str:
        ranked = self.index.rank(text)
        nearest_of: dict[str, int] = {}
        for i in ranked:
            nearest_of.setdefault(self.memory[i][1], i)
        contrast = self.contrast(ranked[:NEIGHBOURHOOD])

        system = system_prompt(self.ctx, self.ctx.labels or ())
        if self.labels and not self.ctx.labels:
            system += f"\nThe answers seen so far, though yours may be new: {'; '.join(self.labels)}"
        system += "\nThe earlier exchanges show the most relevant case for each answer."
        if contrast:
            system += f" The last {len(contrast)} come in pairs that look alike but have different answers."

        room = self.ctx.context_window - self.ctx.max_tokens - tokens(system) - tokens(text)
        shots = []
        for i in [*contrast, *nearest_of.values()]:
            size = tokens(" ".join(self.memory[i])) + 10
            if size <= room:
                shots.append(self.memory[i])
                room -= size
        return extract(ask(self.ctx, system, shots[::-1], text), self.labels)

    def contrast(self, unused: list[int]) -> list[int]:
        """Pairs with different labels, one after another, the nearest to the query first."""
        paired: list[int] = []
        while unused and len(paired) < 2 * PAIRS:
            anchor = unused.pop(0)
            text, label = self.memory[anchor]
            rivals = {i for i in unused if self.memory[i][1] != label}
            if rivals:
                partner = next(i for i in self.index.rank(text) if i in rivals)
                unused.remove(partner)
                paired += [anchor, partner]
        return paired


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
