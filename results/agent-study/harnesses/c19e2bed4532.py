"""A learned retriever picks a few short demonstrations; the model's reply is the answer.

A very small model is confused by label lists and mixed examples. So the retriever
ranks whole labels (by their examples and their names), and the prompt shows the best
one's examples, with a rival's when it is close. Replies are mapped by spelling only.
"""

import math
import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher

import numpy as np

SHOTS = 4
RIDGE = 0.6
VIEWS = (0.58, 0.30, 0.12)  # character n-grams, stems, stem pairs
PRIOR = np.array([6.0, 4.0, 0.5, 1.0, 1.0])  # ridge, centroid, nearest, name, name coverage
MAX_EXAMPLES = 2000


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower()
    text = re.sub(r"n['’]t\b", " not", text.replace("cannot", "can not"))
    return re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+|[$€£%?]", text)


def stem(word):
    for suffix in ("ations", "ation", "ments", "ment", "ness", "ing", "ies", "ied", "ed", "es", "ly", "al", "s", "y"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word[: -len(suffix)]
            break
    if len(word) > 3 and (word[-1] == "e" or word[-1] == word[-2]):
        word = word[:-1]
    return word[:7]


def features(text):
    tokens = words(text[:4000])
    stems = [stem(w) for w in tokens]
    grams = Counter()
    for word in tokens:
        padded = f" {word} "
        for n in (2, 3, 4, 5):
            grams.update(padded[i : i + n] for i in range(len(padded) - n + 1))
    return grams, Counter(stems), Counter(zip(stems, stems[1:]))


def plain(text):
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def clip(text, size):
    """At most about `size` bytes, on one line."""
    text = " ".join(text.split())
    raw = text.encode("utf-8", "ignore")
    if len(raw) <= size:
        return text
    cut = raw[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if " " in cut[len(cut) // 2 :] else cut


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.ready = False

    def learn(self, text, label):
        self.memory.append((text, label))
        self.ready = False

    def prepare(self):
        examples = self.memory[-MAX_EXAMPLES:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(y for _, y in examples)]))
        self.ready = True
        if not self.labels:
            return
        self.n = n = len(examples)
        self.free = not self.ctx.labels and len(self.labels) > 0.7 * n
        # Each label's name is one more example, so unseen labels can be retrieved too.
        self.docs = examples + [(" ".join(words(y)) or y, y) for y in self.labels]
        number = {y: c for c, y in enumerate(self.labels)}
        target = np.array([number[y] for _, y in self.docs])
        self.members = [np.flatnonzero(target == c) for c in range(len(self.labels))]
        Y = np.eye(len(self.labels))[target]
        feats = [features(text) for text, _ in self.docs]
        self.build_index(feats)
        self.name_stems = [list(f[1]) for f in feats[n:]]
        spread = Counter(s for name in self.name_stems for s in name)
        self.name_idf = {s: math.log(1 + len(self.labels) / k) for s, k in spread.items()}

        K = np.array([self.similarity(f) for f in feats])
        G = np.linalg.inv(K + 0.05 + RIDGE * np.eye(len(K)))
        self.dual = G @ Y
        self.mass = ((K @ Y) * Y).sum(0)
        self.weights = PRIOR.copy()
        if n < 20 or self.free or len(self.labels) < 2:
            return
        rows = []  # leave-one-out evidence, to learn how far each signal can be trusted
        for i in range(min(n, 600)):
            sims, mass = K[i].copy(), self.mass.copy()
            sims[i] = 0
            mass[target[i]] -= 2 * sims[self.members[target[i]]].sum() + K[i, i]
            rows.append(self.evidence(feats[i], sims, Y[i] - self.dual[i] / G[i, i], mass))
        self.fit(np.array(rows), target[: len(rows)])

    def build_index(self, feats):
        self.idf, self.index = [], []
        for v in range(len(VIEWS)):
            counts = Counter(key for f in feats for key in f[v])
            self.idf.append({key: 1 + math.log((1 + len(feats)) / (1 + k)) for key, k in counts.items()})
            postings = defaultdict(lambda: ([], []))
            for i, f in enumerate(feats):
                for key, weight in self.vector(f, v).items():
                    postings[key][0].append(i)
                    postings[key][1].append(weight)
            self.index.append({key: (np.array(a), np.array(b)) for key, (a, b) in postings.items()})

    def vector(self, f, v):
        idf, rare = self.idf[v], math.log(1 + len(self.docs))
        weights = {key: (1 + math.log(k)) * idf.get(key, rare) for key, k in f[v].items()}
        norm = math.sqrt(sum(w * w for w in weights.values())) or 1
        return {key: w / norm for key, w in weights.items() if key in idf}

    def similarity(self, f):
        sims = np.zeros(len(self.docs))
        for v, share in enumerate(VIEWS):
            for key, weight in self.vector(f, v).items():
                ids, values = self.index[v][key]
                sims[ids] += share * weight * values
        return sims

    def evidence(self, f, sims, ridge, mass):
        centroid = np.array([sims[m].sum() for m in self.members]) / np.sqrt(np.maximum(mass, 1e-6))
        nearest = [sims[m].max() for m in self.members]
        present = {s[:5] for s in f[1]}
        coverage = [
            sum(self.name_idf[s] for s in name if s[:5] in present) / (1 + sum(self.name_idf[s] for s in name))
            for name in self.name_stems
        ]
        return np.column_stack([ridge, centroid, nearest, sims[self.n :], coverage])

    def fit(self, X, target):
        """Conditional logit with non-negative weights, drawn towards the prior."""
        penalty = np.array([0.3, 0.3, 0.8, 0.8, 1.0])
        truth = X[np.arange(len(X)), target]
        w = PRIOR.copy()
        for _ in range(40):
            for j in range(len(w)):
                z = X @ w
                p = np.exp(z - z.max(1, keepdims=True))
                p /= p.sum(1, keepdims=True)
                x = X[:, :, j]
                mean = (p * x).sum(1)
                slope = (mean - truth[:, j]).sum() + penalty[j] * (w[j] - PRIOR[j])
                curve = (p * x * x).sum() - (mean * mean).sum() + penalty[j]
                w[j] = max(0.0, w[j] - float(np.clip(slope / curve, -1, 1)))
        if np.isfinite(w).all():
            self.weights = w

    def retrieve(self, text):
        """The demonstrations of the best label, nearest first, and a close rival's if there is one."""
        f = features(text)
        sims = self.similarity(f)
        if self.free:
            return [self.docs[i] for i in np.argsort(-sims[: self.n])[:SHOTS]], []
        scores = self.evidence(f, sims, (sims + 0.05) @ self.dual, self.mass) @ self.weights
        order = np.argsort(-scores)

        def examples(c):
            return [self.docs[i] for i in sorted(self.members[c], key=lambda i: (i >= self.n, -sims[i]))]

        close = len(order) > 1 and scores[order[0]] - scores[order[1]] < 0.12
        return (examples(order[0]) * SHOTS)[:SHOTS], examples(order[1])[:1] if close else []

    def ask(self, shots, text, shot_size, text_size):
        longest = max((len(y.encode("utf-8", "ignore")) for _, y in shots), default=24)
        limit = min(96, max(16, longest + 2))
        system_size = 240
        for attempt in range(7):
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": clip(shown, shot_size)}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": clip(text, text_size)})
            system = clip(self.ctx.instruction, system_size)
            try:
                reply = str(self.ctx.llm(turns, system=system, max_tokens=limit, temperature=0))
            except ValueError:
                shot_size, text_size = max(16, shot_size * 2 // 3), max(32, text_size * 2 // 3)
                if attempt:
                    system_size = max(60, system_size * 2 // 3)
                    shots = shots[1:] or shots
                continue
            return reply.rpartition("</think>")[2].strip()
        return ""

    def named(self, reply):
        """The label that a reply spells out, if any."""
        if reply in self.labels:
            return reply
        first = plain(reply.split("\n")[0])
        return next((y for y in self.labels if first and plain(y) == first), None)

    def nearest_label(self, reply):
        said = plain(reply[:200])
        if not said:
            return reply

        def likeness(label):
            name = plain(label)
            return f" {name} " in f" {said} ", SequenceMatcher(None, said, name, False).ratio()

        best = max(self.labels, key=likeness)
        return best if likeness(best)[1] > 0 else reply

    def predict(self, text):
        if not self.ready:
            self.prepare()
        if not self.labels:
            return self.ask([], text, 0, 700)
        shots, rival = self.retrieve(text)
        reply = self.ask(rival + shots[::-1], text, 110, 240)
        answer = self.named(reply)
        if answer is not None:
            return answer
        if self.free:
            return reply.split("\n")[0].strip()
        # The reply named no label: ask again with more, shorter turns, which show the format better.
        reply = self.ask((shots * 2)[:6][::-1], text, 50, 70) or reply
        answer = self.named(reply)
        if answer is not None:
            return answer
        return self.nearest_label(reply) if self.ctx.labels else reply.split("\n")[0].strip()
