"""A learned retriever picks short demonstrations; the model's reply is mapped to a label by spelling."""

import math
import re
from difflib import SequenceMatcher

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.preprocessing import normalize

MAX_EXAMPLES = 2000
RIDGE = 0.5
# Three ridge views, centroid, nearest example, name cosine, name coverage, no examples.
PRIOR = np.array([3.5, 1.5, 2.0, 3.0, 0.0, 1.0, 1.0, 0.3])


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:4000]).lower().replace("\u2019", "'")
    text = re.sub(r"n't\b", " not", text.replace("cannot", "can not").replace("can't", "can not"))
    text = re.sub(r"'(?:s|m|ve|re|ll|d)\b", "", text)
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text)


def stem(word):
    for suffix in ("ations", "ation", "ness", "ment", "ing", "ies", "ied", "ed", "es", "ly", "s", "y", "e"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word[: -len(suffix)]
            break
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:6]


def stems(text):
    return [stem(w) for w in words(text)]


def grams(tokens, sizes):
    padded = [f" {w} " for w in tokens]
    return [w[i : i + n] for w in padded for n in sizes for i in range(len(w) - n + 1)]


def char_view(text):
    return grams(words(text), (2, 3, 4, 5)) or ["<empty>"]


def word_view(text):
    s = stems(text)
    return s * 2 + [f"{a} {b}" for a, b in zip(s, s[1:])] + re.findall(r"[^\w\s.,'_]", text[:4000]) or ["<empty>"]


def content_view(text):
    kept = [stem(w) for w in words(text) if w not in ENGLISH_STOP_WORDS]
    return kept + grams(kept, (4,)) or ["<empty>"]


def clip(text, size):
    text = " ".join(text.split())
    raw = text.encode("utf-8", "ignore")
    if len(raw) <= size:
        return text or "?"
    cut = raw[:size].decode("utf-8", "ignore")
    return cut.rpartition(" ")[0] if " " in cut[len(cut) // 2 :] else cut


def plain(text):
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def read_reply(reply, labels):
    """The label spelled most like the reply, and whether the match is exact."""
    line = (reply.strip().splitlines() or [""])[0].strip()
    if line in labels:
        return line, True
    said = plain(line)[:200]
    if not said:
        return line, False

    def likeness(label):
        name = plain(label)
        contained = f" {name} " in f" {said} " or (len(said) > 3 and name.startswith(said))
        return SequenceMatcher(None, said, name, False).ratio() + 0.5 * contained

    best = max(labels, key=likeness)
    return (best if likeness(best) > 0 else line), plain(best) == said


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.labels = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.memory = self.memory[-MAX_EXAMPLES:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(y for _, y in self.memory)]))
        if not self.labels:
            return
        n, c = len(self.memory), len(self.labels)
        index = {label: i for i, label in enumerate(self.labels)}
        # Each label's name is one more example, so labels without examples stay reachable.
        names = [" ".join(words(label)) or label for label in self.labels]
        self.texts = [t for t, _ in self.memory] + names
        self.y = np.array([index[y] for _, y in self.memory] + list(range(c)))
        self.onehot = np.eye(c)[self.y]
        self.members = [np.flatnonzero(self.y[:n] == k) for k in range(c)]
        self.counts = self.onehot[:n].sum(0)

        self.views, kernels, held_out = [], [], []
        for analyzer in (char_view, word_view, content_view):
            vectorizer = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True)
            matrix = vectorizer.fit_transform(self.texts)
            kernel = (matrix @ matrix.T).toarray()
            inverse = np.linalg.inv(kernel + RIDGE * np.eye(n + c))
            dual = inverse @ self.onehot
            held_out.append((self.onehot - dual / np.diag(inverse)[:, None])[:n])
            self.views.append((vectorizer, matrix, dual))
            kernels.append(kernel)
        kernel = np.mean(kernels, axis=0)
        sums = kernel @ self.onehot
        self.norms = (self.onehot * sums).sum(0)

        self.name_words = TfidfVectorizer(analyzer=lambda t: sorted(set(stems(t))) or ["<empty>"])
        self.name_matrix = normalize(self.name_words.fit_transform(names), norm="l1")

        self.weights = PRIOR.copy()
        if n < 30 or c < 2:
            return
        # Learn how to mix the signals from leave-one-out scores.
        chosen = np.arange(n)[:: max(1, n // 400)]
        rows = []
        for i in chosen:
            k, sims = self.y[i], kernel[i].copy()
            norms, counts = self.norms.copy(), self.counts.copy()
            norms[k] += sims[i] - 2 * sums[i, k]
            counts[k] -= 1
            sims[i] = 0
            rows.append(self.signals(self.texts[i], [h[i] for h in held_out], sims, norms, counts))
        self.weights = fit_mix(np.array(rows), self.y[chosen])

    def signals(self, text, ridge, sims, norms, counts):
        centroid = sims @ self.onehot / np.sqrt(np.maximum(norms, 1e-9))
        nearest = np.zeros(len(self.labels))
        np.maximum.at(nearest, self.y, sims)
        present = (self.name_words.transform([text]).toarray()[0] > 0).astype(float)
        coverage = (self.name_matrix @ present) ** 2
        return np.column_stack([*ridge, centroid, nearest, sims[len(self.memory) :], coverage, counts == 0])

    def retrieve(self, text):
        each = [(matrix @ vec.transform([text]).T).toarray().ravel() for vec, matrix, _ in self.views]
        ridge = [s @ view[2] for s, view in zip(each, self.views)]
        sims = np.mean(each, axis=0)
        return int(np.argmax(self.signals(text, ridge, sims, self.norms, self.counts) @ self.weights)), sims

    def ask(self, system, shots, text, shot_size, text_size, max_tokens):
        while True:
            turns = []
            for i in reversed(shots):
                turns.append({"role": "user", "content": clip(self.texts[i], shot_size)})
                turns.append({"role": "assistant", "content": self.labels[self.y[i]]})
            turns.append({"role": "user", "content": clip(text, text_size)})
            try:
                return str(self.ctx.llm(turns, system=system, max_tokens=max_tokens, temperature=0))
            except ValueError:
                if len(shots) <= 1 and text_size <= 20:
                    raise
                shots = shots[: max(1, len(shots) - 1)]
                shot_size, text_size = max(16, shot_size * 3 // 4), max(20, text_size * 3 // 4)

    def predict(self, text):
        if not self.labels:
            return self.ask(self.ctx.instruction, [], text, 0, 600, 24).strip()
        group, sims = self.retrieve(text)
        n = len(self.memory)
        room = min(64, max(12, math.ceil(len(self.labels[group].encode()) * 0.6) + 4))

        if not self.ctx.labels and sum(self.counts == 1) > 0.5 * n:
            # Answers rarely repeat, so the model has to write a new one.
            shots = list(np.argsort(-sims[:n])[:4])
            reply = self.ask(self.ctx.instruction, shots, text, 160, 400, max(room, 32))
            return (reply.strip().splitlines() or [""])[0].strip()

        pool = sorted(self.members[group], key=lambda i: -sims[i]) + [n + group]
        reply = self.ask("Reply with the label only.", (pool * 4)[:4], text, 56, 64, room)
        answer, exact = read_reply(reply, self.labels)
        if exact:
            return answer
        # The reply named no label: ask again, with more demonstrations.
        reply = self.ask("Repeat the label.", (pool * 7)[:7], text, 32, 32, room)
        return read_reply(reply, self.labels)[0] or answer


def fit_mix(x, y, penalty=0.6):
    """Conditional logit, pulled towards the prior, by Newton steps with backtracking."""
    truth = x[np.arange(len(y)), y].sum(0)

    def evaluate(w):
        z = x @ w
        top = z.max(1, keepdims=True)
        e = np.exp(z - top)
        total = e.sum(1, keepdims=True)
        return (top + np.log(total)).sum() - truth @ w + penalty / 2 * ((w - PRIOR) ** 2).sum(), e / total

    w = PRIOR.copy()
    flat = x.reshape(-1, len(w))
    for _ in range(12):
        loss, p = evaluate(w)
        mean = (p[:, :, None] * x).sum(1)
        gradient = mean.sum(0) - truth + penalty * (w - PRIOR)
        hessian = (flat * p.reshape(-1, 1)).T @ flat - mean.T @ mean + penalty * np.eye(len(w))
        step = np.linalg.solve(hessian, gradient)
        for scale in (1, 0.5, 0.25, 0.1, 0.02):
            if evaluate(w - scale * step)[0] < loss:
                w = w - scale * step
                break
        else:
            break
    return w
