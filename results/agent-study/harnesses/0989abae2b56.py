"""Supervised retrieval picks a few short, consistent demonstrations; the model's reply is matched by spelling."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

SHOTS = 4
RIDGE = 0.6
NEAR_TIE = 0.08
MAX_EXAMPLES = 3000
# Ridge, centroid, name, closest example, words explained, related labels, name coverage, name odds.
PRIOR = np.array([6.0, 3.5, 0.7, 0.3, 2.0, 1.0, 0.5, 1.0])
SPREAD = np.array([2.5, 2.5, 1.5, 1.2, 2.5, 1.5, 1.0, 1.5])
COMMON = set(
    "a an the i im ive me my we our you your it its is am are was were be been being have has had do does did "
    "to of in on at for with by from as and or but so that this there also just very".split()
)


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.memory = self.memory[-MAX_EXAMPLES:]
        self.labels = list(self.ctx.labels or sorted({label for _, label in self.memory}))
        index = {label: i for i, label in enumerate(self.labels)}
        examples = [pair for pair in self.memory if pair[1] in index]
        self.n = len(examples)
        # A label's name is one more example of it, which also covers labels never seen in training.
        self.rows = examples + [(plain(label) or label, label) for label in self.labels]
        self.y = np.array([index[label] for _, label in self.rows], dtype=int)
        self.views = []
        if not self.rows:
            return
        texts = [plain(text) for text, _ in self.rows]
        self.views = [(weight, Index(f, texts)) for weight, f in ((0.6, grams), (0.25, stems), (0.15, phrases))]
        if not self.ctx.labels:
            return
        kernel = self.similarity(texts)
        self.targets = np.eye(len(self.labels))[self.y]
        inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(texts)))
        self.weights = inverse @ self.targets
        self.squares = (self.targets * (kernel @ self.targets)).sum(axis=0)
        self.names = Names(self.labels, texts[: self.n], self.y[: self.n])
        self.counts = {}
        for text, c in zip(texts, self.y):
            for word in set(stems(text[:3000])):
                self.counts.setdefault(word, Counter())[c] += 1
        self.sizes = self.targets.sum(axis=0)
        # Each task sets its own blend of signals, from examples scored as if they were unseen.
        self.blend = PRIOR
        if self.n >= 20 and len(self.labels) > 1:
            count = max(20, min(600, 100000 // len(self.labels)))
            held = np.arange(self.n)[:: math.ceil(self.n / count)]
            ridge = self.targets - self.weights / np.diag(inverse)[:, None]
            signals = np.array([self.signals(texts[i], kernel[i], ridge[i], i) for i in held])
            self.blend = fit_blend(signals, self.y[held])

    def signals(self, text, near, ridge, held=None):
        """Evidence for each label, in the order of PRIOR, leaving out training row `held`."""
        near, squares, own = near.copy(), self.squares.copy(), np.zeros(len(self.labels))
        if held is not None:
            c, own = self.y[held], self.targets[held]
            squares[c] -= 2 * near[self.y == c].sum() - near[held]
            near[held] = 0
        centroid = near @ self.targets / np.sqrt(np.maximum(squares, 1e-9))
        closest = np.zeros(len(own))
        np.maximum.at(closest, self.y, near)
        # How much of the text a label's examples explain, favouring words that few labels use.
        explained, total = np.zeros(len(own)), 2.0
        sizes = self.sizes - own
        damping = 0.4 + 0.6 * sizes / sizes.mean()
        for word in sorted(set(stems(text[:3000])) & self.counts.keys()):
            counts = -own
            for c, n in self.counts[word].items():
                counts[c] += n
            if counts.any():
                share = counts[counts > 0] / counts.sum()
                focus = (math.log(len(own) + 1) + share @ np.log(share)) * (0.3 if word in COMMON else 1)
                explained += focus * counts / (counts + damping)
                total += focus
        covered, odds = self.names.evidence(text, own)
        related = ridge @ self.names.related
        return np.stack([ridge, centroid, near[self.n :], closest, explained / total, related, covered, odds], axis=1)

    def similarity(self, texts):
        total = np.zeros((len(texts), len(self.rows)))
        for weight, index in self.views:
            for i, text in enumerate(texts):
                total[i] += weight * index.cosines(text)
        return total

    def demonstrations(self, text):
        """Examples to show, the most relevant first."""
        if not self.rows:
            return []
        near = self.similarity([plain(text)])[0]
        order = np.argsort(-near, kind="stable")
        if not self.ctx.labels:
            return [self.rows[i] for i in order if i < self.n][:SHOTS]
        scores = self.signals(plain(text), near, near @ self.weights) @ self.blend
        ranked = np.argsort(-scores, kind="stable")
        own = [self.rows[i] for i in order if self.y[i] == ranked[0]]
        shots = (own * SHOTS)[:SHOTS]
        if len(ranked) > 1 and scores[ranked[0]] - scores[ranked[1]] < NEAR_TIE:
            shots.append(next(self.rows[i] for i in order if self.y[i] == ranked[1]))
        return shots

    def predict(self, text):
        shots = self.demonstrations(text)
        if not self.ctx.labels:
            return self.ask(self.ctx.instruction, shots, text, 200, 500, 48)
        room = min(64, max(len(label.encode()) for label in self.labels) + 2)
        reply = self.ask(self.ctx.instruction, shots, text, 100, 200, room)
        label, likeness = nearest_label(reply, self.labels)
        if likeness < 1:
            # The model made up a label: ask again, with less to distract it.
            listed = "; ".join(dict.fromkeys(label for _, label in shots))
            system = f"Reply with a label, copied exactly. Likely: {listed}"
            try:
                second = self.ask(system, (shots * 2)[:6], text, 45, 60, room)
            except Exception:
                return label
            if plain(second):
                label, _ = nearest_label(second, self.labels)
        return label

    def ask(self, system, shots, text, shot_size, text_size, room):
        """Shows the shots as chat turns, nearest last, and shrinks the prompt until it fits."""
        for attempt in range(8):
            turns = []
            for shown, label in reversed(shots):
                turns.append({"role": "user", "content": clip(shown, shot_size)})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": clip(text, text_size)})
            try:
                reply = self.ctx.llm(turns, system=system, max_tokens=room, temperature=0)
            except ValueError:
                if attempt == 7:
                    raise
                shot_size, text_size = max(20, shot_size * 2 // 3), max(40, text_size * 2 // 3)
                if attempt:
                    shots = shots[: max(1, len(shots) - 1)]
                if attempt > 3:
                    system = clip(system, 160)
                continue
            return str(reply).rpartition("</think>")[2].strip().split("\n")[0].strip()


class Names:
    """Treats label names as sets of words, so labels that share a word share what is learned about it."""

    def __init__(self, labels, texts, y):
        split = [plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)) for label in labels]
        parts = [set(stems(name)) - COMMON for name in split]
        self.column = {word: j for j, word in enumerate(sorted(set().union(*parts)))}
        self.has = np.zeros((len(labels), len(self.column)))
        for c, words in enumerate(parts):
            self.has[c, [self.column[word] for word in words]] = 1
        weighted = self.has * np.log(1 + len(labels) / np.maximum(self.has.sum(axis=0), 1))
        self.shares = weighted / (weighted.sum(axis=1, keepdims=True) + 1)
        unit = weighted / np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-9)
        self.related = unit @ unit.T
        np.fill_diagonal(self.related, 0)
        seen = np.array([self.mentions(text) for text in texts]).reshape(len(texts), len(self.column))
        self.n, self.seen = len(texts), seen.sum(axis=0)
        self.due, self.hits = self.has[y].sum(axis=0), (seen * self.has[y]).sum(axis=0)

    def mentions(self, text):
        words = text[:3000].split()
        joined = [(a + b)[:5] for a, b in zip(words, words[1:]) if len(a) < 4 and len(b) > 1 and a not in COMMON]
        found = np.zeros(len(self.column))
        found[[self.column[w] for w in stems(text[:3000]) + joined if w in self.column]] = 1
        return found

    def evidence(self, text, own):
        """How much of each name the text mentions, and the log odds of those mentions and omissions."""
        found, mine, out = self.mentions(text), own @ self.has, own.sum()
        due, hits = self.due - mine, self.hits - mine * found
        usual = (hits.sum() + 1) / (due.sum() + 2)
        elsewhere = (self.seen - out * found - hits + 0.5) / (self.n - out - due + 2)
        here = np.maximum((hits + 3 * usual) / (due + 3), elsewhere)
        odds = np.where(found > 0, np.log(here / elsewhere), np.log((1 - here) / (1 - elsewhere)))
        return self.shares @ found, self.has @ odds / 8


def fit_blend(signals, y):
    """Softmax regression with non-negative weights, held near PRIOR, by damped coordinate steps."""
    blend, right = PRIOR.copy(), signals[np.arange(len(y)), y].sum(axis=0)
    for _ in range(40):
        for j in range(len(blend)):
            scores, x = signals @ blend, signals[:, :, j]
            p = np.exp(scores - scores.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            mean = (p * x).sum(axis=1)
            slope = mean.sum() - right[j] + (blend[j] - PRIOR[j]) / SPREAD[j] ** 2
            curve = (p * x * x).sum() - mean @ mean + 1 / SPREAD[j] ** 2
            blend[j] = max(0.0, blend[j] - np.clip(slope / curve, -0.5, 0.5))
    return blend if np.isfinite(blend).all() else PRIOR


class Index:
    """TF-IDF cosine similarity over one kind of feature."""

    def __init__(self, features, texts):
        self.features, self.size = features, len(texts)
        counts = Counter(f for text in texts for f in set(features(text[:3000])))
        self.idf = {f: 1 + math.log((1 + self.size) / (1 + n)) for f, n in counts.items()}
        postings = {}
        for i, text in enumerate(texts):
            for f, value in self.vector(text).items():
                postings.setdefault(f, []).append((i, value))
        self.postings = {f: tuple(map(np.array, zip(*pairs))) for f, pairs in postings.items()}

    def vector(self, text):
        counts = Counter(self.features(text[:3000]))
        unseen = 1 + math.log((1 + self.size) / 2)
        values = {f: (1 + math.log(n)) * self.idf.get(f, unseen) for f, n in counts.items()}
        length = math.hypot(*values.values()) or 1
        return {f: value / length for f, value in values.items() if f in self.idf}

    def cosines(self, text):
        result = np.zeros(self.size)
        for f, value in self.vector(text).items():
            rows, values = self.postings[f]
            result[rows] += value * values
        return result


def grams(text):
    words = [f" {word} " for word in text.split()]
    return [word[i : i + n] for word in words for n in (2, 3, 4, 5) for i in range(len(word) - n + 1)]


def phrases(text):
    words = text.split()
    return words + list(zip(words, words[1:]))


def plain(text):
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", text.lower())))


def stem(word):
    if word in COMMON:
        return word
    root = re.sub(r"(?<=\w{3})(ing|ed|(?<!s)s)$", "", word)
    root = re.sub(r"(?<=\w{2})([^\W\d])\1$", r"\1", root)
    return re.sub(r"(?<=\w{3})e$", "", root)[:5]


def stems(text):
    """Word prefixes; character pairs for scripts without spaces."""
    words = [stem(word) for word in re.findall(r"[^\W\u3040-\u9fff]+", text)]
    return words + re.findall(r"(?=([\u3040-\u9fff]{2}))", text)


def clip(text, size):
    """At most `size` bytes, cut at the end of a sentence or a word where possible."""
    text = " ".join(text.split())
    if len(text.encode()) <= size:
        return text
    text = text.encode()[:size].decode(errors="ignore")
    for mark in (". ", " "):
        cut = text.rfind(mark)
        if cut > len(text) // 2:
            return text[: cut + 1].strip()
    return text


def nearest_label(reply, labels):
    """The label spelled most like the reply, among all labels, and how alike they are."""
    if reply in labels:
        return reply, 1.0
    said = plain(reply)[:200]
    if not said:
        return reply, 0.0

    def likeness(label):
        name = plain(label)
        ratio = SequenceMatcher(None, said, name, False).ratio()
        return (2 + ratio) / 3 if f" {name} " in f" {said} " else ratio

    best = max(labels, key=likeness)
    return best, likeness(best)
