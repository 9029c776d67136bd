"""The nearest training example as an earlier chat turn; it declares the choices that `mutate` searches."""

import math
import re
from collections import Counter
from collections.abc import Collection
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any, Literal

K: Literal[1, 2, 3, 4, 5] = 1
FEATURES: Literal["words", "word-pairs", "characters"] = "words"
WEIGHTS: Literal["tf-idf", "counts"] = "tf-idf"
ORDER: Literal["nearest-last", "nearest-first"] = "nearest-last"
LABEL_LIST: Literal["task", "nearby", "none"] = "task"
ANSWER: Literal["as-written", "nearest-label"] = "as-written"


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        counts = Counter(feature for text, _ in self.memory for feature in set(features(text)))
        self.idf = {feature: 1 + math.log((1 + len(self.memory)) / (1 + n)) for feature, n in counts.items()}
        self.vectors = [self.vector(text) for text, _ in self.memory]

    def vector(self, text: str) -> dict[str, float]:
        weights = {
            feature: n * (self.idf.get(feature, 0) if WEIGHTS == "tf-idf" else 1)
            for feature, n in Counter(features(text)).items()
        }
        length = math.hypot(*weights.values()) or 1
        return {feature: weight / length for feature, weight in weights.items()}

    def predict(self, text: str) -> str:
        query = self.vector(text).items()
        scores = [sum(weight * other.get(feature, 0) for feature, weight in query) for other in self.vectors]
        ranked = [self.memory[i] for i in sorted(range(len(scores)), key=lambda i: -scores[i])]
        shots = ranked[:K][::-1] if ORDER == "nearest-last" else ranked[:K]

        by_nearness = list(dict.fromkeys(label for _, label in ranked))
        listed = {"task": self.ctx.labels or [], "nearby": by_nearness[:5], "none": []}[LABEL_LIST]
        reply = ask(self.ctx, system_prompt(self.ctx, listed), shots, text)
        labels = self.ctx.labels or sorted(by_nearness)
        answer = extract(reply, labels)
        return nearest_label(answer, labels) if ANSWER == "nearest-label" else answer


def features(text: str) -> list[str]:
    if FEATURES == "characters":
        return re.findall(r"(?=(....))", " ".join(text.lower().split()))
    words = terms(text)
    return words if FEATURES == "words" else words + [" ".join(pair) for pair in pairwise(words)]


def nearest_label(answer: str, labels: Collection[str]) -> str:
    """The label with the most of its spelling in one piece in the answer."""
    if not answer or answer in labels:
        return answer

    def likeness(label: str) -> tuple[float, int]:
        shared = SequenceMatcher(None, answer[:300].lower(), label.lower(), False).find_longest_match().size
        return shared / len(label), shared

    return max(labels, key=likeness, default=answer)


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
