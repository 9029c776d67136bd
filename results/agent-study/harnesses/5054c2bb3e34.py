"""Learned retrieval picks a few consistent chat turns; the model's reply is mapped to a label by spelling."""

import math
import re
import unicodedata
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

SHOTS = 4
RIDGE = 0.5
CLOSE = 0.25  # a runner-up within this many logits is shown too
MEMORY = 2000
# Three ridge views, centroid, nearest example, likeness to the label's name, coverage of its name,
# BM25 over the label's pooled examples, evidence borrowed from labels with similar names.
PRIOR = np.array([3.2, 1.3, 2.0, 2.2, 0.4, 1.2, 1.5, 2.5, 0.4])
FILLER = set(
    "a an the i me my m ve d ll s re am is are be been being have has having do does it its this that these those"
    " there and or but so also of to as with you your we really very just please some would could".split()
)


def plain(text):
    text = unicodedata.normalize("NFKC", text).lower()
    text = re.sub(r"n['’]t\b", " not", text)
    return " ".join(re.findall(r"[^\W_]+", text)) or text.strip()


def spoken(label):
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))


def stem(word):
    if not word.isalpha():
        return word
    for suffix in ("ing", "ies", "ied", "ed", "es", "ly", "s", "e", "y"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word[: -len(suffix)]
            break
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:7]


def content(text):
    found = plain(text).split()
    return [word for word in found if word not in FILLER] or found


def words(text, everything=False):
    found = []
    for word in plain(text).split() if everything else content(text):
        if re.search(r"[\u0e00-\u0eff\u3040-\u9fff]", word):
            found += list(word) + [word[i : i + 2] for i in range(len(word) - 1)]
        else:
            found.append(stem(word))
    return found


def pairs(text):
    """Keeps the filler, so that tasks which depend on it can still be learned."""
    found, kept = words(text, True), words(text)
    adjacent = [a + " " + b for a, b in zip(found, found[1:])]
    return found + sorted({*adjacent, *(a + " " + b for a, b in zip(kept, kept[1:]))})


def characters(text):
    chunks = content(text) + [c for c in text.split() if re.search(r"\w[(=#\[]+\w", c)]
    padded = [f" {chunk} " for chunk in chunks]
    return [w[i : i + n] for w in padded for n in (2, 3, 4, 5) for i in range(len(w) - n + 1)]


def size(text):
    """A rough token count."""
    return sum(0.25 if c.isascii() and (c.isalpha() or c == " ") else len(c.encode()) for c in text)


def clip(text, tokens):
    text = " ".join(text.split())
    total = size(text)
    if total <= tokens:
        return text
    cut = text[: max(1, int(len(text) * tokens / total))]
    return cut.rpartition(" ")[0] if " " in cut[-15:] else cut


def fit_weights(signals, truth):
    """Softmax regression on leave-one-out signals, shrunk towards the prior."""
    weights = PRIOR.copy()
    right = signals[np.arange(len(truth)), truth]
    flat = signals.reshape(-1, len(PRIOR))
    for _ in range(20):
        logits = signals @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        mean = (p[:, :, None] * signals).sum(1)
        gradient = (mean - right).sum(0) + 0.5 * (weights - PRIOR)
        hessian = (flat * p.reshape(-1, 1)).T @ flat - mean.T @ mean + 0.5 * np.eye(len(PRIOR))
        weights -= 0.5 * np.linalg.solve(hessian, gradient)
    return np.maximum(weights, 0) if np.isfinite(weights).all() and weights.max() > 0 else PRIOR


class Index:
    """Tf-idf cosines between a text and the documents."""

    def __init__(self, analyzer, documents):
        self.analyzer, self.n = analyzer, len(documents)
        counts = Counter(f for document in documents for f in set(analyzer(document)))
        self.idf = {f: 1 + math.log((1 + self.n) / (1 + k)) for f, k in counts.items()}
        postings = {}
        for i, document in enumerate(documents):
            for f, weight in self.vector(document).items():
                postings.setdefault(f, []).append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*found))) for f, found in postings.items()}

    def vector(self, text):
        weights = {f: (1 + math.log(k)) * self.idf[f] for f, k in Counter(self.analyzer(text)).items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {f: weight / length for f, weight in weights.items()}

    def cosines(self, text):
        result = np.zeros(self.n)
        for f, weight in self.vector(text).items():
            rows, values = self.postings[f]
            result[rows] += weight * values
        return result


class Pooled:
    """BM25 with one document per label: words from different examples add up, and common ones saturate."""

    def __init__(self, documents, y, labels):
        self.counts, self.lengths = {}, np.zeros(labels)
        for document, c in zip(documents, y):
            found = set(words(document))
            self.lengths[c] += len(found)
            for word in found:
                self.counts.setdefault(word, Counter())[c] += 1

    def scores(self, present, own=None):
        """`own` is the label of a training text that is to be left out."""
        lengths = self.lengths.copy()
        if own is not None:
            lengths[own] -= len(present)
        damping = 1.2 * (0.35 + 0.65 * lengths / max(lengths.mean(), 1))
        result, total = np.zeros(len(lengths)), 0.0
        for word in sorted(present):
            row = np.zeros(len(lengths))
            for c, k in self.counts.get(word, {}).items():
                row[c] = k - (c == own)
            if row.any():
                row /= row + damping
                weight = math.log(1 + len(row) * row.max() / row.sum())
                result += weight * row
                total += weight**2
        return result / (2 * math.sqrt(total) or 1)


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text[:4000], label))

    def prepare(self):
        self.memory = self.memory[-MEMORY:]
        n = len(self.memory)
        self.labels = list(dict.fromkeys([*(self.ctx.labels or []), *(label for _, label in self.memory)]))
        if not self.labels:
            return
        # A label's name is one more document, so labels without examples can be retrieved.
        self.names = [spoken(label) for label in self.labels]
        documents = [text for text, _ in self.memory] + self.names
        index = {label: i for i, label in enumerate(self.labels)}
        self.y = np.array([index[label] for _, label in self.memory] + list(range(len(self.labels))))
        self.members = [np.flatnonzero(self.y == c) for c in range(len(self.labels))]
        self.onehot = np.eye(len(self.labels))[self.y]

        self.views, held_out, kernels = [], [], []
        for analyzer in (characters, words, pairs):
            view = Index(analyzer, documents)
            kernel = np.array([view.cosines(document) for document in documents])
            inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(kernel)))
            dual = inverse @ self.onehot
            held_out.append((self.onehot - dual / np.diag(inverse)[:, None])[:n])
            kernels.append(kernel)
            self.views.append((view, dual))
        kernel = (kernels[0] + kernels[1]) / 2
        sums = kernel @ self.onehot
        self.squares = (sums * self.onehot).sum(0)

        name_words = [set(words(name)) for name in self.names]
        counts = Counter(word for name in name_words for word in name)
        self.name_words = [{w: math.log(1 + len(self.labels) / counts[w]) for w in name} for name in name_words]

        self.pooled = Pooled(documents, self.y, len(self.labels))
        by_name = Index(words, self.names)
        self.kin = np.array([by_name.cosines(name) for name in self.names])
        np.fill_diagonal(self.kin, 0)
        self.kin /= np.maximum(1, np.linalg.norm(self.kin, axis=0))

        self.weights = PRIOR
        if n >= 20 and len(self.labels) > 1:
            rows = []
            for i in range(min(n, 600)):
                near, squares = kernel[i].copy(), self.squares.copy()
                squares[self.y[i]] += near[i] - 2 * sums[i, self.y[i]]
                near[i] = 0
                rows.append(self.signals(documents[i], [h[i] for h in held_out], near, squares, self.y[i]))
            self.weights = fit_weights(np.array(rows), self.y[: len(rows)])

    def signals(self, text, ridges, near, squares, own=None):
        present = set(words(text))
        centroid = near @ self.onehot / np.sqrt(np.maximum(squares, 1e-6))
        nearest = np.zeros(len(self.labels))
        np.maximum.at(nearest, self.y, near)
        coverage = [
            sum(v for w, v in name.items() if w in present) / (sum(name.values()) or 1) for name in self.name_words
        ]
        pooled = self.pooled.scores(present, own)
        borrowed = np.mean(ridges, axis=0) @ self.kin
        return np.column_stack([*ridges, centroid, nearest, near[len(self.memory) :], coverage, pooled, borrowed])

    def examples(self, c, near, count):
        """A label's examples, nearest last, repeated if few; its name stands in if it has none."""
        found = sorted((i for i in self.members[c] if i < len(self.memory)), key=lambda i: -near[i])
        shots = [self.memory[i] for i in found] or [(self.names[c], self.labels[c])]
        return [shots[i % len(shots)] for i in range(count)][::-1]

    def predict(self, text):
        if not self.labels:
            return self.ask([], text, 200)
        text = text[:4000]
        likeness = [view.cosines(text) for view, _ in self.views]
        near = (likeness[0] + likeness[1]) / 2
        ridges = [k @ view[1] for k, view in zip(likeness, self.views)]
        scores = self.signals(text, ridges, near, self.squares) @ self.weights
        order = np.argsort(-scores, kind="stable")

        if not self.ctx.labels and len(self.labels) > 0.6 * len(self.memory):
            # Answers seldom repeat, so the examples only show how to write one.
            closest = np.argsort(-near[: len(self.memory)])[:SHOTS][::-1]
            reply = self.ask([self.memory[i] for i in closest], text, 120)
            return self.named(reply) or reply

        shots = self.examples(order[0], near, SHOTS)
        if len(order) > 1 and scores[order[0]] - scores[order[1]] < CLOSE:
            shots = self.examples(order[1], near, 1) + shots[1:]
        reply = self.ask(shots, text, 48, 22)
        if self.named(reply) is None and self.ctx.labels:
            # The model made a label up: ask again with more and shorter turns.
            reply = self.ask(self.examples(order[0], near, 7), text, 24) or reply
        return self.named(reply) or (self.nearest(reply) if self.ctx.labels else reply)

    def ask(self, shots, text, text_tokens, shot_tokens=200):
        system = clip(self.ctx.instruction, 70) + "\nReply with the label alone."
        longest = max((size(label) for label in self.labels), default=12)
        max_tokens = int(min(64, max(16, longest + 6)))
        query = clip(text, text_tokens)
        room = min(self.ctx.context_window, 384) - max_tokens - size(system) - size(query) - 20
        while True:
            each = (room - sum(size(label) + 11 for _, label in shots)) / max(1, len(shots))
            if shots and each < 8:
                shots = shots[1:]
                continue
            turns = []
            for shown, label in shots:
                turns.append({"role": "user", "content": clip(shown, min(each, text_tokens, shot_tokens))})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": query})
            try:
                reply = str(self.ctx.llm(turns, system=system, max_tokens=max_tokens, temperature=0))
            except ValueError:
                if not shots and len(query) < 20:
                    raise
                room *= 0.7
                query = query[: max(1, int(len(query) * 0.7))]
                continue
            lines = reply.rpartition("</think>")[2].strip().splitlines()
            return lines[0].strip() if lines else ""

    def named(self, reply):
        if reply in self.labels:
            return reply
        said = plain(reply)
        return next((label for label in self.labels if plain(label) == said), None)

    def nearest(self, reply):
        """The label spelled most like the reply."""
        said = plain(reply)[:200]
        if not said:
            return reply

        def likeness(label):
            name = plain(label)
            return (f" {name} " in f" {said} ") + SequenceMatcher(None, said, name, False).ratio()

        best = max(self.ctx.labels, key=likeness)
        return best if likeness(best) > 0 else reply
