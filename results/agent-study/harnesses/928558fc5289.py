"""No model: logistic regression on TF-IDF features."""

import re
import warnings
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.texts: list[str] = []
        self.labels: list[str] = []
        self.classifier: Any = None

    def learn(self, text: str, label: str) -> None:
        self.texts.append(text)
        self.labels.append(label)

    def prepare(self) -> None:
        if len(set(self.labels)) > 1 and any(map(terms, self.texts)):
            # The solver keeps some twenty copies of the features-by-labels weights, so features are capped.
            most = max(1, 3_000_000 // len(set(self.labels)))
            features = TfidfVectorizer(analyzer=terms, sublinear_tf=True, max_features=most)
            self.classifier = make_pipeline(features, LogisticRegression(C=10, max_iter=1000))
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # about very many labels
                self.classifier.fit(self.texts, self.labels)

    def predict(self, text: str) -> str:
        if self.classifier is None:
            return self.labels[0] if self.labels else ""
        return str(self.classifier.predict([text])[0])


def terms(text: str) -> list[str]:
    """Words; character pairs for Chinese, which has no spaces; character triples for formulas like SMILES."""
    found = re.findall(r"[^\W\u3040-\u9fff]+", text.lower())
    found += re.findall(r"(?=([\u3040-\u9fff]{2}))", text)
    for chunk in text.split():
        if chunk.isascii() and re.search(r"[A-Za-z][\d(=#\[]+[A-Za-z]", chunk):
            found += re.findall(r"(?=(...))", chunk)
    return found
