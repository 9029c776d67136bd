"""A learned retriever picks a few consistent examples; the model answers after seeing them as chat turns.

A very small model mostly imitates earlier turns and is distracted by long lists of labels, so the effort goes
into choosing the turns. The answer is always the model's reply, matched to a label by spelling alone.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

RIDGE = 0.6
MAX_EXAMPLES = 1500
# Starting weights for: ridge, centroid, nearest example, likeness to the label's name, coverage of that name,
# coverage by learned associations, evidence shared between similar names, BM25 over whole classes,
# ridge and centroid on content words, expected words of the name that the text lacks.
PRIOR = np.array([2.8, 3.2, 0.8, 1.0, 0.7, 1.1, 1.0, 1.2, 1.7, 1.8, 0.4])
TIE = 0.02
# A few hundred texts are too few for IDF to discount these. Negations and question words are kept.
FILLER = frozenset(
    """a an the i me my mine myself we us our you your he him his she her it its they them their this that these
    those am is are was were be been being do does did have has had having will would can could should may might
    m s ve d ll re ca wo im ive and or but so as if of to for with at on in there here also just really very quite
    some any please hi hello thanks thank""".split()
)


class Index:
    """TF-IDF cosine search."""

    def __init__(self, analyzer, texts):
        self.analyzer, self.size = analyzer, len(texts)
        counts = Counter(feature for text in texts for feature in set(analyzer(text)))
        self.idf = {feature: 1 + math.log((1 + self.size) / (1 + n)) for feature, n in counts.items()}
        postings = defaultdict(list)
        for i, text in enumerate(texts):
            for feature, weight in self.vector(text).items():
                postings[feature].append((i, weight))
        self.postings = {feature: tuple(map(np.array, zip(*rows))) for feature, rows in postings.items()}

    def vector(self, text):
        counts = Counter(self.analyzer(text))
        weights = {f: (1 + math.log(n)) * self.idf[f] for f, n in counts.items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {feature: weight / length for feature, weight in weights.items()}

    def cosines(self, text):
        total = np.zeros(self.size)
        for feature, weight in self.vector(text).items():
            rows, values = self.postings[feature]
            total[rows] += weight * values
        return total


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        examples = self.memory[-MAX_EXAMPLES:]
        self.labels = list(dict.fromkeys(self.ctx.labels or [label for _, label in examples]))
        index = {label: i for i, label in enumerate(self.labels)}
        examples = [pair for pair in examples if pair[1] in index]
        n = len(examples)
        self.free_form = not self.ctx.labels and len(self.labels) > 0.6 * n
        # Each label's name is one more example, so labels without training examples can be retrieved.
        self.docs = examples + [(spell(label), label) for label in self.labels]
        if not self.docs:
            return
        self.n = n
        self.y = np.array([index[label] for _, label in self.docs])
        self.members = [np.flatnonzero(self.y == c) for c in range(len(self.labels))]
        texts = [text for text, _ in self.docs]

        self.views = [(Index(f, texts), share) for f, share in ((characters, 0.55), (stems, 0.33), (pairs, 0.12))]
        if self.free_form:
            return
        self.index_names(texts[n:])
        self.index_classes(texts)

        kernel = self.similarity(texts)
        onehot = np.eye(len(self.labels))[self.y]
        inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(texts)))
        self.dual = inverse @ onehot
        self.onehot = onehot
        sums = kernel @ onehot
        self.squares = (sums * onehot).sum(0)

        self.content_views = [(Index(f, texts), 0.5) for f in (content_characters, content_stems)]
        content = self.similarity(texts, self.content_views)
        content_inverse = np.linalg.inv(content + RIDGE * np.eye(len(texts)))
        self.content_dual = content_inverse @ onehot
        content_sums = content @ onehot
        self.content_squares = (content_sums * onehot).sum(0)
        self.index_mentions(texts[:n])

        # Fit the mix of signals on leave-one-out scores.
        self.weights = PRIOR.copy()
        if n >= 20:
            ridge = (onehot - self.dual / np.diag(inverse)[:, None])[:n]
            squares = self.squares - (onehot * (2 * sums - np.diag(kernel)[:, None]))[:n]
            np.fill_diagonal(kernel, 0)
            signals = self.signals(texts[:n], kernel[:n], ridge, squares, self.y[:n])
            ridge = (onehot - self.content_dual / np.diag(content_inverse)[:, None])[:n]
            squares = self.content_squares - (onehot * (2 * content_sums - np.diag(content)[:, None]))[:n]
            np.fill_diagonal(content, 0)
            extra = self.content_signals(texts[:n], content[:n], ridge, squares, self.y[:n])
            self.weights = fit_mix(np.concatenate([signals, extra], axis=2), self.y[:n])

    def similarity(self, texts, views=None):
        views = views or self.views
        return np.array([sum(share * view.cosines(text) for view, share in views) for text in texts])

    def mentions(self, text):
        """Which words of the labels' names the text has, allowing for small slips in spelling."""
        said = np.zeros(len(self.parts))
        for part in set(stems(text)):
            if part in self.parts:
                said[self.parts[part]] = 1
            elif len(part) >= 4 and part.isalpha():
                for variant in slips(part):
                    for j in self.variants.get(variant, ()):
                        said[j] = max(said[j], 0.4)
        return said

    def index_mentions(self, texts):
        """How often a word of a name is said in texts with such a label, and how often in the others."""
        self.variants = defaultdict(list)
        for part, j in self.parts.items():
            if len(part) >= 5:
                for variant in slips(part):
                    self.variants[variant].append(j)
        said = np.array([self.mentions(text) for text in texts]).reshape(len(texts), len(self.parts))
        due = self.has[self.y[: len(texts)]]
        self.due, self.hits, self.strays = due.sum(0), (said * due).sum(0), (said * (1 - due)).sum(0)
        seen = self.due > 0
        self.usual = float(np.mean(self.hits[seen] / self.due[seen])) if seen.any() else 0.4

    def absence(self, text, own=None):
        """Log-likelihood ratio against each label from the words of its name that the text leaves out."""
        said = self.mentions(text)
        due, hits, strays, n = self.due, self.hits, self.strays, self.n
        if own is not None:
            mine = self.has[own]
            due, hits, strays, n = due - mine, hits - said * mine, strays - said * (1 - mine), n - 1
        inside = np.minimum((hits + 1.5 * self.usual) / (due + 1.5), 0.93)
        outside = np.minimum(strays / (n - due + 2), inside)
        return self.has @ ((1 - said) * np.log((1 - inside) / (1 - outside)))

    def content_signals(self, texts, near, ridge, squares, own=None):
        centroid = near @ self.onehot / np.sqrt(np.maximum(squares, 1e-6))
        absent = np.array([self.absence(text, None if own is None else own[row]) for row, text in enumerate(texts)])
        return np.stack([ridge, centroid, absent], axis=2)

    def index_names(self, names):
        """Labels that share a word in their names also share the evidence for that word."""
        parts = [sorted(set(stems(name))) for name in names]
        self.parts = {part: j for j, part in enumerate(sorted({p for row in parts for p in row}))}
        self.has = np.zeros((len(names), len(self.parts)))
        for c, row in enumerate(parts):
            self.has[c, [self.parts[part] for part in row]] = 1
        idf = self.views[1][0].idf
        weighted = self.has * np.array([idf[part] for part in self.parts])
        self.shares = weighted / np.maximum(weighted.sum(1, keepdims=True), 1e-9)
        unit = weighted / np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-9)
        self.kinship = unit @ unit.T
        np.fill_diagonal(self.kinship, 1)

    def index_classes(self, texts):
        """One bag of stems for each class."""
        self.bags = defaultdict(Counter)
        self.lengths = np.zeros(len(self.labels))
        for text, c in zip(texts, self.y):
            for part in set(stems(text)):
                self.bags[part][c] += 1
                self.lengths[c] += 1

    def bm25(self, text, own=None):
        """Words found in few classes count most. `own` leaves a training text out of its class."""
        parts = sorted(set(stems(text)))
        size = len(self.labels)
        counts, lengths = np.zeros((len(parts), size)), self.lengths.copy()
        for row, part in enumerate(parts):
            for c, count in self.bags.get(part, {}).items():
                counts[row, c] = count
        if own is not None:
            counts[:, own] -= 1
            lengths[own] -= len(parts)
        spread = (counts > 0).sum(1)
        idf = np.log(1 + (size - spread + 0.5) / (spread + 0.5)) * (spread > 0)
        damping = 1.2 * (0.3 + 0.7 * lengths / max(lengths.mean(), 1))
        return idf @ (counts / (counts + damping)) / max(np.linalg.norm(idf), 1e-9)

    def signals(self, texts, near, ridge, squares, own=None):
        centroid = near @ self.onehot / np.sqrt(np.maximum(squares, 1e-6))
        nearest = np.stack([near[:, rows].max(1) for rows in self.members], axis=1)
        said = np.zeros((len(texts), len(self.parts)))
        for row, text in enumerate(texts):
            said[row, [self.parts[part] for part in self.parts.keys() & stems(text)]] = 1
        # A word of a name is covered if the text has it, or resembles texts whose labels have it.
        implied = np.clip(1.5 * ridge @ self.has, 0, 1)
        coverage = said @ self.shares.T
        soft = (1 - (1 - 0.7 * said) * (1 - implied)) @ self.shares.T
        bm25 = np.array([self.bm25(text, None if own is None else own[row]) for row, text in enumerate(texts)])
        found = [ridge, centroid, nearest, near[:, self.n :], coverage**2, soft**2, ridge @ self.kinship, bm25]
        return np.stack(found, axis=2)

    def retrieve(self, text):
        """Examples to show, the most relevant last."""
        near = self.similarity([text])
        if self.free_form:
            return [self.docs[i] for i in np.argsort(-near[0, : self.n])[:3][::-1]]
        content = self.similarity([text], self.content_views)
        signals = self.signals([text], near, near @ self.dual, self.squares)
        extra = self.content_signals([text], content, content @ self.content_dual, self.content_squares)
        scores = np.concatenate([signals, extra], axis=2)[0] @ self.weights
        order = np.argsort(-scores, kind="stable")

        def closest(c):
            return [self.docs[i] for i in sorted(self.members[c], key=lambda i: -near[0, i])]

        shots = (closest(order[0]) * 3)[:3]
        if len(order) > 1 and scores[order[0]] - scores[order[1]] < TIE:
            shots.append(closest(order[1])[0])
        return shots[::-1]

    def predict(self, text):
        if not self.docs:
            return self.ask([], text, 200)
        shots = self.retrieve(text)
        reply = self.ask(shots, text, 200)
        if self.free_form and reply:
            return reply
        if spell(reply) not in map(spell, self.labels):
            # The model made up a label, and would do so again: ask with a suggestion next to each text.
            reply = self.ask(shots[-3:], text, 80, suggest=True) or reply
        if not self.ctx.labels and spell(reply) not in map(spell, self.labels):
            return reply
        return nearest_label(reply, self.labels)

    def ask(self, shots, text, width, suggest=False):
        shown = list(dict.fromkeys(label for _, label in reversed(shots)))
        limit = min(96, max([len(label.encode()) + 2 for label in shown] + [12]))
        instruction = self.ctx.instruction
        while True:
            system = instruction
            if shown and not self.free_form:
                system += "\nPossible answers: " + "; ".join(shown)
            turns, note = [], ""
            for example, label in shots:
                note = "\nSuggested answer: " + label if suggest else ""
                turns.append({"role": "user", "content": clip(example, width * 3 // 5) + note})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": clip(text, width) + note})
            try:
                reply = self.ctx.llm(turns, system=system, max_tokens=limit, temperature=0)
            except ValueError:  # too long
                if width > 50:
                    width = width * 2 // 3
                elif len(shots) > 1:
                    shots = shots[1:]
                elif len(instruction) > 60:
                    instruction = instruction[: len(instruction) // 2]
                else:
                    raise
                continue
            lines = str(reply).rpartition("</think>")[2].strip().splitlines()
            return lines[0].strip() if lines else ""


def fit_mix(signals, truth):
    """Non-negative softmax regression, pulled towards PRIOR; damped Newton steps."""
    weights, pull = PRIOR.copy(), 0.6
    target = signals[np.arange(len(truth)), truth].sum(0)
    flat = signals.reshape(-1, len(PRIOR))
    for _ in range(25):
        logits = signals @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        weighted = flat * p.reshape(-1, 1)
        mean = weighted.reshape(signals.shape).sum(1)
        gradient = mean.sum(0) - target + pull * (weights - PRIOR)
        hessian = weighted.T @ flat - mean.T @ mean + pull * np.eye(len(PRIOR))
        step = np.zeros(len(PRIOR))
        for _ in range(40):
            for j in range(len(PRIOR)):
                step[j] = max(step[j] - (gradient[j] + hessian[j] @ step) / hessian[j, j], -weights[j])
        weights = weights + 0.6 * step / max(1, np.abs(step).max())
    return weights if weights.max() > 0.01 else PRIOR.copy()


def spell(label):
    """A label as plain lower-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower())) or label


def words(text):
    text = unicodedata.normalize("NFKC", text[:6000]).lower().replace("\u2019", "'")
    text = re.sub(r"n't\b", " not", text)
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text)


@lru_cache(maxsize=50000)
def stem(word):
    if not word.isalpha():
        return word
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    for suffixes, keep in (
        (("ing", "ed", "ly"), 3),
        (("ment", "ness", "ful"), 3),
        (("ication", "ation", "ate", "at", "ion", "al"), 4),
        (("ie", "e", "y", "i"), 3),
    ):
        for suffix in suffixes:
            if word.endswith(suffix) and len(word) - len(suffix) >= keep:
                word = word[: -len(suffix)]
                break
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:6]


def stems(text):
    return [stem(word) for word in words(text)]


def pairs(text):
    found = stems(text)
    return [a + " " + b for a, b in zip(found, found[1:])]


def characters(text):
    found = []
    for chunk in text[:6000].lower().replace("_", " ").split():
        chunk = " " + (chunk.strip(".,!?;:\"'") or chunk) + " "
        found += [chunk[i : i + size] for size in (2, 3, 4, 5) for i in range(len(chunk) - size + 1)]
    return found


def content_stems(text):
    return [stem(word) for word in words(text) if word not in FILLER]


def content_characters(text):
    chunks = [" " + word + " " for word in words(text) if word not in FILLER]
    return [chunk[i : i + size] for chunk in chunks for size in (3, 4, 5) for i in range(len(chunk) - size + 1)]


def slips(word):
    return [word] + [word[:i] + word[i + 1 :] for i in range(1, len(word))]


def clip(text, width):
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    cut = text[:width]
    head = cut.rpartition(" ")[0]
    return (head if len(head) > width // 2 else cut).rstrip(",.;") + "."


def nearest_label(reply, labels):
    """The label spelled most like the reply; the retriever has no say here."""
    if not reply or reply in labels:
        return reply
    said = spell(reply)[:300]

    def likeness(label):
        name = spell(label)
        contained = len(name) if f" {name} " in f" {said} " else 0
        return contained, SequenceMatcher(None, said, name, False).ratio()

    best = max(labels, key=likeness)
    return best if any(likeness(best)) else reply
