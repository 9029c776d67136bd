"""No model: the label of the nearest training example by TF-IDF."""

import math
import re
from collections import Counter
from typing import Any


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        self.index = Index([text for text, _ in self.memory])

    def predict(self, text: str) -> str:
        return self.memory[self.index.rank(text)[0]][1] if self.memory else ""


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
