"""Class-level retrieval picks a few short, consistent chat turns; the model's reply is read by spelling."""

import re
from difflib import SequenceMatcher

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

# Starting weights: ridge, centroid, nearest example, label-name cosine, label-name coverage.
PRIOR = np.array([5.0, 7.0, 1.0, 1.0, 1.0])
# Number of shots, bytes per shot, bytes of the query.
LAYOUTS = [(4, 100, 220), (6, 45, 110), (3, 40, 80), (1, 30, 60)]


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    text = re.sub(r"['’]", "", text.lower())
    return " ".join(re.findall(r"[^\W_]+", text))


def stem(word):
    for end in ("ations", "ation", "ments", "ment", "ness", "ing", "ies", "ied", "ed", "ly", "es", "s"):
        if word.endswith(end) and len(word) - len(end) >= 3:
            word = word[: -len(end)]
            break
    if len(word) > 3:
        word = re.sub(r"(.)\1$", r"\1", re.sub(r"[eyi]$", "", word))
    return word[:7]


def words(text):
    found = []
    for word in plain(text).split():
        if re.search(r"[\u0e00-\u0eff\u3040-\u9fff]", word):
            found += list(word)
        else:
            found.append(stem(word))
    return found or ["<empty>"]


def pairs(text):
    found = ["<s>", *words(text)]
    return [a + " " + b for a, b in zip(found, found[1:])]


def grams(text):
    found = []
    for word in plain(text).split():
        word = f" {word} "
        found += [word[i : i + n] for n in (3, 4, 5) for i in range(len(word) - n + 1)]
    return found or ["<empty>"]


def clip(text, size):
    text = " ".join(text.split())
    raw = text.encode("utf-8", "ignore")
    if len(raw) <= size:
        return text or "..."
    cut = raw[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if " " in cut[len(cut) // 2 :] else cut


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        memory = self.memory[-2500:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in memory)]))
        self.spelled = {label: plain(label) for label in self.labels}
        # Each label's own name is one more example, so that unseen labels can be retrieved.
        self.rows = memory + [(self.spelled[label] or label, label) for label in self.labels]
        self.n = n = len(memory)
        if not self.rows:
            return
        texts = [text[:3000] for text, _ in self.rows]
        self.views = []
        for analyzer, share in ((words, 0.35), (grams, 0.53), (pairs, 0.12)):
            vectorizer = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True)
            self.views.append((vectorizer, vectorizer.fit_transform(texts), share))
        names = self.views[1][1][n:]
        self.names = names.multiply(names).tocsr()

        index = {label: i for i, label in enumerate(self.labels)}
        y = np.array([index[label] for _, label in self.rows])
        self.members = [np.flatnonzero(y == c) for c in range(len(self.labels))]
        self.onehot = onehot = (y[:, None] == np.arange(len(self.labels))).astype(float)
        kernel = sum(share * (matrix @ matrix.T).toarray() for _, matrix, share in self.views)
        inverse = np.linalg.inv(kernel + 0.6 * np.eye(len(y)))
        self.dual = inverse @ onehot
        sums = kernel @ onehot
        self.mass = (sums * onehot).sum(0)
        self.weights = PRIOR.copy()
        if n < 20:
            return

        # Leave-one-out signals show how far to trust each of them on this task.
        own = np.diag(kernel)[:, None] * onehot
        ridge = onehot - self.dual / np.diag(inverse)[:, None]
        centroid = (sums - own) / np.sqrt(np.maximum(self.mass - 2 * sums * onehot + own, 1e-9))
        np.fill_diagonal(kernel, 0)
        signals = self.signals(ridge[:n], centroid[:n], kernel[:n], self.views[1][1][:n])
        self.weights = fit_weights(signals, y[:n])

    def signals(self, ridge, centroid, similar, characters):
        nearest = np.stack([similar[:, rows].max(1) for rows in self.members], 1)
        coverage = ((characters > 0).astype(float) @ self.names.T).toarray()
        return np.stack([ridge, centroid, nearest, similar[:, self.n :], coverage], -1)

    def retrieve(self, text):
        """The examples to show, the most relevant first."""
        if not self.rows:
            return []
        query = [vectorizer.transform([text[:3000]]) for vectorizer, _, _ in self.views]
        similar = sum(share * (q @ matrix.T).toarray() for q, (_, matrix, share) in zip(query, self.views))
        if not self.ctx.labels and len(self.labels) > 0.6 * self.n:
            return [self.rows[i] for i in np.argsort(-similar[0, : self.n])[:6]]
        centroid = similar @ self.onehot / np.sqrt(self.mass)
        scores = self.signals(similar @ self.dual, centroid, similar, query[1])[0] @ self.weights
        rows = sorted(self.members[int(scores.argmax())], key=lambda i: (i >= self.n, -similar[0, i]))
        return [self.rows[i] for i in rows]

    def predict(self, text):
        examples = self.retrieve(text)
        longest = max((len(label.encode()) for _, label in examples), default=32)
        limit = min(64, max(12, longest // 2 + 4))
        replies = []
        for count, shot_size, query_size in LAYOUTS:
            turns = []
            for shown, label in (examples * count)[:count][::-1]:
                turns.append({"role": "user", "content": f'"{clip(shown, shot_size)}"\nLabel:'})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": f'"{clip(text, query_size)}"\nLabel:'})
            system = clip(self.ctx.instruction, 2 * shot_size) + " Reply with the label only."
            try:
                reply = str(self.ctx.llm(turns, system=system, temperature=0, max_tokens=limit))
            except ValueError:
                continue
            reply = reply.rpartition("</think>")[2].strip().split("\n")[0].strip()
            if reply in self.spelled:
                return reply
            label, likeness = self.nearest(reply)
            if likeness >= 0.93:
                return label
            # The reply named no label: ask once more, with more and shorter turns.
            replies.append((likeness, label, reply))
            if len(replies) == 2:
                break
        if not replies:
            return ""
        likeness, label, reply = max(reversed(replies), key=lambda item: item[0])
        return label if likeness > 0 and (self.ctx.labels or likeness >= 0.8) else reply

    def nearest(self, reply):
        """The label that is closest to the reply, by spelling alone."""
        said = plain(reply)[:200]
        if not said or not self.labels:
            return reply, 0.0

        def likeness(label):
            name = self.spelled[label]
            ratio = SequenceMatcher(None, said, name, False).ratio()
            return max(ratio, 0.8 + 0.2 * ratio) if name and f" {name} " in f" {said} " else ratio

        best = max(self.labels, key=likeness)
        return best, likeness(best)


def fit_weights(signals, y):
    """Softmax regression over the signals, held near the prior, by damped Newton steps."""
    weights, pull = PRIOR.copy(), 0.5
    right = signals[np.arange(len(y)), y]
    for _ in range(25):
        logits = signals @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        mean = (p[..., None] * signals).sum(1)
        spread = ((signals - mean[:, None]) * np.sqrt(p)[..., None]).reshape(-1, len(weights))
        gradient = (mean - right).sum(0) + pull * (weights - PRIOR)
        step = np.linalg.solve(spread.T @ spread + pull * np.eye(len(weights)), gradient)
        weights -= 0.6 * step / max(1.0, np.abs(step).max())
    return weights if np.isfinite(weights).all() else PRIOR.copy()
