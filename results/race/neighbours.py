"""No model: the nearest training examples vote. Its choices make 720 variants for `mutate` to search."""

import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any, Literal

FEATURES: Literal["words", "word-pairs", "stems", "characters"] = "words"
FREQUENCY: Literal["count", "presence"] = "count"
RARITY: Literal["ignored", "idf"] = "ignored"
LENGTH: Literal["cosine", "damped", "ignored"] = "cosine"
K: Literal[1, 3, 5, 9, 15] = 1
VOTE: Literal["equal", "by-similarity", "by-rank"] = "equal"


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.texts: list[str] = []
        self.labels: list[str] = []

    def learn(self, text: str, label: str) -> None:
        self.texts.append(text)
        self.labels.append(label)

    def prepare(self) -> None:
        counts = Counter(feature for text in self.texts for feature in set(features(text)))
        self.idf = {feature: math.log((1 + len(self.texts)) / n) for feature, n in counts.items()}
        self.postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for index, text in enumerate(self.texts):
            vector = self.vector(text)
            norm = math.hypot(*vector.values()) or 1
            length = {"cosine": norm, "damped": math.sqrt(norm), "ignored": 1}[LENGTH]
            for feature, weight in vector.items():
                self.postings[feature].append((index, weight / length))

    def vector(self, text: str) -> dict[str, float]:
        return {
            feature: (n if FREQUENCY == "count" else 1) * (self.idf.get(feature, 0) if RARITY == "idf" else 1)
            for feature, n in Counter(features(text)).items()
        }

    def nearest(self, text: str) -> list[tuple[float, str]]:
        """Every training example's similarity and label, the nearest first. `K` and `VOTE` play no part."""
        scores = [0.0] * len(self.texts)
        for feature, weight in self.vector(text).items():
            for index, other in self.postings.get(feature, ()):
                scores[index] += weight * other
        return sorted(zip(scores, self.labels, strict=True), key=lambda pair: -pair[0])

    def predict(self, text: str) -> str:
        votes: dict[str, float] = defaultdict(float)
        for rank, (similarity, label) in enumerate(self.nearest(text)[:K], 1):
            votes[label] += {"equal": 1, "by-similarity": similarity, "by-rank": 1 / math.sqrt(rank)}[VOTE]
        return max(votes, key=votes.__getitem__, default="")


def features(text: str) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    if FEATURES == "word-pairs":
        return words + [" ".join(pair) for pair in pairwise(words)]
    if FEATURES == "stems":
        return [word[:5] for word in words]
    if FEATURES == "characters":
        return re.findall(r"(?=(....))", f" {' '.join(words)} ")
    return words
