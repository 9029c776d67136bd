"""Examples as `keyword: label` lines that the model continues, and three more retrieval signals.

Chat markup is about half of 004's tokens, so three examples and the input go into one started assistant
turn. Two or three calls in `prepare` test whether that works; if not, two one-word chat turns are used.
Labels are cut to their distinguishing first words. A reply that names no label is asked again with four
turns. The cross-validated blend gains each label's pooled vocabulary (characters, words) and a correction
for labels with few examples. The retriever does nearly all the discriminating; the answer is always read
from the reply. I expect 0.62-0.68, at about 45 tokens with lists or 65 with turns.
"""

import math
import re
import unicodedata
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

FUNCTION_WORDS = set(
    "a an the i me my you your we it its is am are was were be been do does did have has had can will "
    "to of in on at for from with by as and or but so if that this what when how why also very some".split()
)
# Starting weights, in the order of Ranker.signals. Cross-validation on the training stream moves them.
PRIOR = np.array([2.0, 1.0, 2.5, 2.0, 0.5, 1.0, 1.5, 1.2, 0.5, 1.5, 1.0, 0.0])


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    text = re.sub(r"n['’]t\b", " not", text.lower())
    return " ".join(re.findall(r"[^\W_]+", text)) or text.strip()


def stem(word):
    root = re.sub(r"(?:ing|ed|es|ly|al|(?<!s)s|e|y)$", "", word)
    return re.sub(r"([a-z])\1$", r"\1", root if len(root) > 2 else word)[:6]


def stems(text):
    return [stem(w) for w in re.findall(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+", plain(text[:3000]))] or [""]


def words(text):
    found = stems(text)
    return found + [f"{a} {b}" for a, b in zip(found, found[1:])]


def chars(text):
    """Character n-grams; function words count only once, as whole words."""
    found = []
    for word in plain(text[:3000]).split():
        padded = f" {word} "
        if word in FUNCTION_WORDS:
            found.append(padded)
        else:
            sizes = (3, 4, 5) if word.isascii() else (1, 2, 3, 4)
            found += [padded[i:i + n] for n in sizes for i in range(len(padded) - n + 1)]
    return found or [""]


def clip(text, size):
    text = " ".join(text.split())
    if len(text.encode()) <= size:
        return text
    text = text.encode()[:size].decode(errors="ignore")
    return text.rsplit(" ", 1)[0] if " " in text[len(text) // 2:] else text


def abbreviate(name, names):
    """The first words of a name (two or more, or one long one) that no other name starts with."""
    parts = name.split()
    for count in range(1, len(parts)):
        start = " ".join(parts[:count])
        if len(start) >= (10 if count == 1 else 7) and sum(n.startswith(start) for n in names) == 1:
            return start
    return name


def dialogue(shown, label, query):
    turns = []
    for text in shown:
        turns += [{"role": "user", "content": text}, {"role": "assistant", "content": label}]
    return turns + [{"role": "user", "content": query}]


def scaled(matrix, weights=1):
    matrix = (matrix * weights).astype(np.float32)
    return matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + 1e-9)


class View:
    """Tf-idf vectors of one kind of feature."""

    def __init__(self, analyzer, texts):
        self.analyzer = analyzer
        common = Counter(f for text in texts for f in dict.fromkeys(analyzer(text))).most_common(20000)
        self.index = {f: i for i, (f, _) in enumerate(common)}
        idf = [(1 + math.log((1 + len(texts)) / (1 + n))) * (0.6 if " " in f.strip() else 1) for f, n in common]
        self.idf = np.array(idf, np.float32)

    def counts(self, texts):
        counts = np.zeros((len(texts), len(self.index)), np.float32)
        for row, text in zip(counts, texts):
            for f, n in Counter(self.analyzer(text)).items():
                if f in self.index:
                    row[self.index[f]] = n
        return counts

    def __call__(self, texts):
        return scaled(np.sqrt(self.counts(texts)), self.idf)


class Ranker:
    """Several signals of how well a text fits each label. The last rows given are the label names."""

    def __init__(self, rows, y, kinship):
        self.rows, self.kinship = rows, kinship
        self.members = [np.flatnonzero(y == c) for c in range(len(kinship))]
        target = np.eye(len(kinship))[y]
        self.focus = []  # features spread over many labels count for less
        for x in rows:
            mass = x.T @ (target / target.sum(0)).astype(np.float32)
            spread = (mass.sum(1) ** 2 + 1e-12) / ((mass ** 2).sum(1) + 1e-12)
            self.focus.append(np.log1p(len(kinship) / spread))
        self.focused = [scaled(x, f) for x, f in zip(rows, self.focus)]
        kernels = self.kernels(rows)
        self.ridge = [np.linalg.solve(k + 0.5 * np.eye(len(y)), target) for k in kernels]
        self.centroids = target / np.sqrt(((kernels[2] @ target) * target).sum(0) + 1e-9)
        # Each label's pooled vocabulary: a feature counts once, however many examples repeat it.
        self.pooled = [scaled(np.stack([x[m].max(0) for m in self.members])) for x in self.focused]
        self.scarcity = np.array([1 / len(m) for m in self.members])

    def kernels(self, query):
        a, b = [q @ x.T for q, x in zip(query, self.rows)]
        c, d = [scaled(q, f) @ x.T for q, f, x in zip(query, self.focus, self.focused)]
        return a, b, 0.6 * c + 0.4 * d

    def signals(self, query, coverage):
        kernels = self.kernels(query)
        ridge = [k @ r for k, r in zip(kernels, self.ridge)]
        near = kernels[2]
        nearest = np.stack([near[:, m].max(1) for m in self.members], 1)
        names = near[:, -len(self.members):]
        related = ridge[2] @ self.kinship
        pooled = [scaled(q, f) @ p.T for q, f, p in zip(query, self.focus, self.pooled)]
        scarcity = np.broadcast_to(self.scarcity, names.shape)
        return np.stack(
            [*ridge, near @ self.centroids, nearest, names, related, coverage, coverage ** 3, *pooled, scarcity], -1
        )


def blend(signals, y):
    """Softmax regression on held-out signals, pulled towards PRIOR (damped Newton steps)."""
    weights, pull = PRIOR.copy(), 0.6
    right = signals[np.arange(len(y)), y].sum(0)
    for _ in range(25):
        z = signals @ weights
        p = np.exp(z - z.max(1, keepdims=True))
        weighted = signals * (p / p.sum(1, keepdims=True))[..., None]
        mean = weighted.sum(1)
        curve = np.tensordot(weighted, signals, ([0, 1], [0, 1])) - mean.T @ mean
        step = np.linalg.solve(curve + pull * np.eye(len(PRIOR)), right - mean.sum(0) - pull * (weights - PRIOR))
        weights += 0.5 * step / max(1, np.abs(step).max())
    return weights


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.memory = self.memory[-1000:]
        self.labels = sorted(set(self.ctx.labels or ()) | {label for _, label in self.memory})
        self.names = [plain(label) for label in self.labels]
        self.short = [
            abbreviate(name, self.names) if self.ctx.labels and self.names.count(name) == 1 else label
            for label, name in zip(self.labels, self.names)
        ]
        index = {label: i for i, label in enumerate(self.labels)}
        n = len(self.memory)
        self.texts = [text for text, _ in self.memory] + self.names
        self.y = np.array([index[label] for _, label in self.memory] + list(range(len(index))))
        self.views = [View(chars, self.texts), View(words, self.texts)]
        rows = [view(self.texts) for view in self.views]

        self.parts = View(stems, self.names)
        spread = (self.parts.counts(self.texts) > 0).sum(0)
        parts = (self.parts.counts(self.names) > 0) * np.log1p(len(self.texts) / spread)
        self.shares = parts / (parts.sum(1, keepdims=True) + 1e-9)
        kinship = scaled(parts) @ scaled(parts).T

        self.weights = PRIOR
        if n >= 30:
            folds = 8 if n <= 400 else 3
            fold = np.full(len(self.y), -1)
            fold[np.argsort(self.y[:n], kind="stable")] = np.arange(n) % folds
            coverage = self.coverage(self.texts[:n])
            signals = np.zeros((n, len(index), len(PRIOR)))
            for k in range(folds):
                fit, held = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
                ranker = Ranker([x[fit] for x in rows], self.y[fit], kinship)
                signals[held] = ranker.signals([x[held] for x in rows], coverage[held])
            self.weights = blend(signals, self.y[:n])
        self.ranker = Ranker(rows, self.y, kinship)
        self.listing = self.continues_lists()

    def continues_lists(self):
        """Whether the model carries on a list started in its own turn: best of three training texts."""
        results = []
        for text, _ in self.memory[::max(1, len(self.memory) // 3)][:3]:
            best, examples = self.retrieve(text)
            try:
                reply = self.as_list(text, examples, best)
            except Exception:  # a started assistant turn is not accepted: use ordinary turns
                return False
            results.append(self.read(reply, self.short[best]) == self.labels[best])
            if results in ([True, True], [False, False]):
                break
        return sum(results) >= 2

    def coverage(self, texts):
        """How much of each label's name occurs in each text."""
        return (self.parts.counts(texts) > 0) @ self.shares.T

    def keywords(self, text, label, count, prefer=()):
        """The words that weigh most for the label, those in `prefer` first, in their original order."""
        found = list(dict.fromkeys(plain(text[:2000]).split()))[:120]
        found = [w for w in found if w not in FUNCTION_WORDS] or found
        if len(found) > count:
            near = self.ranker.kernels([view(found) for view in self.views])[2]
            weights = near @ self.ranker.ridge[2][:, label] + [10 * (w in prefer) for w in found]
            found = [found[i] for i in sorted(np.argsort(-weights)[:count])]
        return clip(" ".join(found), 14 * count) or "-"

    def retrieve(self, text):
        """The best-ranked label and four of its examples, nearest first."""
        query = [view([text]) for view in self.views]
        best = int(np.argmax(self.ranker.signals(query, self.coverage([text]))[0] @ self.weights))
        near = self.ranker.kernels(query)[2][0]
        members = self.ranker.members[best]
        rows = sorted(members[:-1], key=lambda i: -near[i]) or list(members)
        return best, [self.texts[rows[i % len(rows)]] for i in range(4)]

    def cut(self, text, examples, label, count):
        """The examples (nearest last) and the input as keywords, favouring words they have in common."""
        query = self.keywords(text, label, count, set(plain(examples[0][:2000]).split()))
        return [self.keywords(t, label, count, query.split()) for t in examples][::-1], query

    def ask(self, system, turns, label, **options):
        limit = min(96, len(label.encode()) + 2)
        if self.ctx.labels and label.isascii():
            limit = min(limit, 1 + sum(math.ceil(len(p) / 3) for p in re.findall(r"[A-Za-z]+|\S", label)))
        while True:
            try:
                reply = str(self.ctx.llm(turns, system=system, temperature=0, max_tokens=limit, **options))
                break
            except ValueError:
                if len(turns) < 3:
                    raise
                turns = turns[2:]
        if turns[-1]["role"] == "assistant":  # a server may send the started message back
            reply = reply.removeprefix(turns[-1]["content"])
        return reply.strip().split("\n")[0].strip()

    def named(self, reply):
        """The label that the reply spells out or unambiguously starts, among all labels; else None."""
        if reply in self.labels:
            return reply
        said = plain(reply)
        for spellings in (self.names, self.short):
            if said and said in spellings:
                return self.labels[spellings.index(said)]
        if not self.ctx.labels:
            return None
        begun = [label for label, name in zip(self.labels, self.names) if name.startswith(said)]
        return begun[0] if len(said) >= 6 and len(begun) == 1 else None

    def read(self, reply, shown):
        """As `named`, but a reply may also run on after giving the label that the prompt showed."""
        answer = self.named(reply)
        if answer is None and self.ctx.labels and plain(reply).startswith(plain(shown) + " "):
            parts = plain(reply).split()
            starts = (self.named(" ".join(parts[:n])) for n in range(len(parts), 0, -1))
            return next((label for label in starts if label is not None), None)
        return answer

    def closest(self, replies):
        """The label spelled most like a reply, among all labels. The ranking plays no part."""
        said = [plain(reply) for reply in replies if reply]
        if not said or not self.ctx.labels:
            return replies[-1]

        def likeness(name):
            return max(
                SequenceMatcher(None, s, name, False).ratio() + 0.5 * (f" {name} " in f" {s} ") + 0.3 * name.startswith(s)
                for s in said
            )

        return self.labels[int(np.argmax([likeness(name) for name in self.names]))]

    def predict(self, text):
        best, examples = self.retrieve(text)
        first = self.first(text, examples, best)
        answer = self.read(first, self.short[best])
        if answer is not None:
            return answer
        # The reply named no label: ask once more, with four turns and the label written in full.
        label = self.labels[best]
        shown, query = self.cut(text, examples, best, 2)
        second = self.ask("Reply with the label only.", dialogue(shown, label, query), label)
        return self.read(second, label) or self.closest([first, second])

    def as_list(self, text, examples, best):
        label = self.short[best]
        shown, query = self.cut(text, examples[:3], best, 1)
        lines = "".join(f"{word}: {label}\n" for word in shown) + f"{query}:"
        return self.ask("Label", [{"role": "assistant", "content": lines}], label, stop=["\n"])

    def first(self, text, examples, best):
        if self.listing:
            try:
                return self.as_list(text, examples, best)
            except ValueError:
                return ""
        label = self.short[best]
        shown, query = self.cut(text, examples[:2], best, 1)
        return self.ask("Label", dialogue(shown, label, query), label)
