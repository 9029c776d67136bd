"""A ranker with content-word signals, and a one-example prompt with one turn fewer.

Changed from 005: (1) contractions are expanded and stems are more consistent; the cross-validated blend gains
ridge and centroid scores on content words and unordered pairs, BM25 over each label's pooled examples, whole-word
coverage of label names and a label-frequency correction; (2) the example's text takes the place of the system
line. The retrieved label is still only suggested: the answer is always read from a reply, by spelling.
Expected: 0.60-0.66 at about 50 tokens, since 002, 004 and 005 seem to have reached their rankers' ceiling.
"""

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

RETRY_SHOTS = 3

# Starting weights of the signals in Ranker.signals; cross-validation on the training stream moves them.
PRIOR = np.array([3.5, 2.0, 0.5, 0.7, 0.7, 1.5, 0.0, 2.5, 1.5, 1.0, 0.7, -0.2])
HOLD = np.array([0.4, 0.4, 0.6, 0.6, 1.0, 0.4, 2.0, 0.4, 0.4, 1.0, 1.0, 4.0])

# English function words, for the content views only. Negations and particles are kept.
FUNCTION = frozenset(
    """a an the i me my myself we us our you your he him his she her it its they them their this that these those
    am is are was were be been being have has had having do does did doing will would shall should can could may
    might must and or but so as if of to for with at by in on from about there here also too very really quite
    just some any lot please""".split()
)


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:4000]).lower().replace("\u2019", "'")
    text = re.sub(r"\b(?:can'?t|cannot)\b", "can not", text).replace("won't", "will not")
    text = re.sub(r"\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=\w)'(?:s|m|ve|re|ll|d)\b", "", text))


def plain(text):
    return " ".join(words(text)) or text.strip()


@lru_cache(maxsize=None)
def stem(word):
    word = re.sub(r"(?<=..[^su])s$", "", word)
    word = re.sub(r"(?<=...)(?:iness|ing|ied|ed|ly|ie|e|y)$", "", word)
    return re.sub(r"(?<=..)([b-df-hj-np-tv-z])\1$", r"\1", word)[:6]


def stems(text):
    return [stem(word) for word in words(text)] or [""]


def pairs(text):
    found = stems(text)
    return [a + " " + b for a, b in zip(found, found[1:])] or [""]


def grams(text):
    found = []
    for word in plain(text).split():
        word = f" {word} "
        for n in (3, 4, 5) if word.isascii() else (1, 2, 3, 4):
            found += [word[i : i + n] for i in range(len(word) - n + 1)]
    return found or [""]


def content(text):
    return " ".join(word for word in words(text) if word not in FUNCTION)


def content_grams(text):
    return grams(content(text))


def content_stems(text):
    return stems(content(text))


def neighbours(text):
    """Unordered pairs of content stems at most three apart, which survive rewording better than bigrams."""
    found = content_stems(text)
    return [" ".join(sorted((a, b))) for i, a in enumerate(found) for b in found[i + 1 : i + 4]] or [""]


def clip(text, size):
    """At most `size` bytes, ending at a word where there are spaces."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if cut != text and " " in cut[len(cut) // 2 :] else cut


def read(reply, labels, closed):
    """The answer, by spelling alone, and whether the reply really named a label."""
    line = (str(reply).strip().splitlines() or [""])[0].strip()
    if not line or line in labels:
        return line, bool(line)
    line = re.sub(r"(?i)^(?:the |likely )?label(?: is:?|:) *", "", line) or line
    if line in labels:
        return line, True
    said = plain(line)
    names = {label: plain(label) for label in labels}
    for label, name in names.items():
        if name == said:
            return label, True
    if not closed:
        return line, False
    inside = [label for label, name in names.items() if len(name) > 3 and f" {name} " in f" {said} "]
    if inside:
        return min(inside, key=lambda label: (f" {said} ".index(f" {names[label]} "), -len(label))), True

    def likeness(label):
        name = names[label]
        whole = f" {name} " in f" {said} "
        return SequenceMatcher(None, said, name, False).ratio() + 0.5 * whole + 0.5 * name.startswith(said)

    return max(labels, key=likeness), False


def normalize(rows):
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


class Terms:
    """Log counts of one kind of feature."""

    def __init__(self, analyzer, texts):
        self.analyzer = analyzer
        seen = Counter(feature for text in texts for feature in dict.fromkeys(analyzer(text)))
        self.columns = {feature: i for i, (feature, _) in enumerate(seen.most_common(15000))}

    def count(self, texts):
        rows = np.zeros((len(texts), len(self.columns)), np.float32)
        for row, text in zip(rows, texts):
            for feature, n in Counter(self.analyzer(text)).items():
                if feature in self.columns:
                    row[self.columns[feature]] = 1 + np.log(n)
        return rows


class Ranker:
    """Label signals from some of the rows. The last rows are always the label names."""

    def __init__(self, views, owner, parts):
        self.owner, self.size = owner, len(parts)
        target = np.eye(self.size, dtype=np.float32)[owner]
        self.weights = []
        for view in views:
            spread = (view > 0).astype(np.float32).T @ target
            count = spread.sum(1)
            share = spread / np.maximum(count, 1)[:, None]
            entropy = -(share * np.log(share + 1e-12)).sum(1) / np.log(max(self.size, 2))
            idf = 1 + np.log((1 + len(owner)) / (1 + count))
            self.weights.append((idf * (1 - 0.5 * entropy) * (count > 0)).astype(np.float32))
        self.vectors = self.embed(views)
        kernel, topical = self.near(views)
        self.ridge = np.linalg.solve(kernel + 0.4 * np.eye(len(owner)), target)
        self.centroid = target / np.sqrt(((kernel @ target) * target).sum(0) + 1e-9)
        self.kin = parts @ parts.T
        names = (views[0][-self.size :] > 0) * self.weights[0]
        self.names = names / (names.sum(1, keepdims=True) + 1e-9)
        self.unseen = target.sum(0) == 1
        self.counts = np.log(target.sum(0))
        self.topical_ridge = np.linalg.solve(topical + 0.5 * np.eye(len(owner)), target)
        self.topical_centroid = target / np.sqrt(((topical @ target) * target).sum(0) + 1e-9)
        named = (views[4][-self.size :] > 0) * self.weights[4]
        self.name_words = named / (named.sum(1, keepdims=True) + 1e-9)
        pooled = target.T @ (views[4] > 0).astype(np.float32)
        length, spread = pooled.sum(1, keepdims=True), (pooled > 0).sum(0)
        self.rarity = np.log(1 + (self.size - spread + 0.5) / (spread + 0.5)) * (spread > 0)
        self.bm25 = self.rarity * pooled / (pooled + 1.2 * (0.25 + 0.75 * length / (length.mean() + 1e-9)))

    def embed(self, views):
        return [normalize(view * weight) for view, weight in zip(views, self.weights)]

    def near(self, views):
        """Likeness to each row: by all words, and by content words."""
        cos = [a @ b.T for a, b in zip(self.embed(views), self.vectors)]
        return 0.55 * cos[0] + 0.33 * cos[1] + 0.12 * cos[2], 0.4 * cos[3] + 0.42 * cos[4] + 0.18 * cos[5]

    def signals(self, views):
        near, topical = self.near(views)
        ridge = near @ self.ridge
        nearest = np.stack([near[:, self.owner == i].max(1) for i in range(self.size)], 1)
        covered = (views[0] > 0).astype(np.float32) @ self.names.T
        unseen = np.broadcast_to(self.unseen, ridge.shape)
        present = (views[4] > 0).astype(np.float32)
        bm25 = present @ self.bm25.T / ((present @ self.rarity)[:, None] + 1)
        found = [ridge, near @ self.centroid, nearest, near[:, -self.size :], covered, ridge @ self.kin, unseen]
        found += [topical @ self.topical_ridge, topical @ self.topical_centroid, 2 * bm25]
        found += [present @ self.name_words.T, np.broadcast_to(self.counts, ridge.shape)]
        return np.stack(found, 2), near


class Index:
    """Ranks labels by a blend of signals, fitted on held-out folds of the training examples."""

    def __init__(self, memory, labels):
        self.memory = memory
        self.labels = list(dict.fromkeys([*(labels or ()), *(label for _, label in memory)]))
        names = [plain(label) for label in self.labels]
        number = {label: i for i, label in enumerate(self.labels)}
        self.owner = np.array([number[label] for _, label in memory] + list(range(len(names))))
        texts = [text for text, _ in memory] + names
        self.counters = [Terms(a, texts) for a in (grams, stems, pairs, content_grams, content_stems, neighbours)]
        views = self.count(texts)
        parts = views[1][-len(names) :] > 0
        parts = normalize(parts * np.log(1 + len(names) / np.maximum(parts.sum(0), 1)))
        self.ranker = Ranker(views, self.owner, parts)
        self.blend = self.fit(views, parts) if 30 <= len(memory) and len(texts) <= 1000 else PRIOR

    def count(self, texts):
        return [counter.count(texts) for counter in self.counters]

    def fit(self, views, parts):
        """Softmax regression over labels, held near PRIOR."""
        order = np.random.RandomState(0).permutation(len(self.memory))
        signals, truth = [], []
        for fold in np.array_split(order, 10):
            rest = np.setdiff1d(np.arange(len(self.owner)), fold)
            ranker = Ranker([view[rest] for view in views], self.owner[rest], parts)
            signals.append(ranker.signals([view[fold] for view in views])[0])
            truth.append(self.owner[fold])
        x, truth = np.concatenate(signals), np.concatenate(truth)
        right = x[np.arange(len(x)), truth]
        hold = HOLD

        def loss(w):
            return (np.logaddexp.reduce(x @ w, 1) - right @ w).sum() + 0.5 * hold @ (w - PRIOR) ** 2

        w = PRIOR
        for _ in range(12):
            z = x @ w
            p = np.exp(z - np.logaddexp.reduce(z, 1)[:, None])[:, :, None]
            mean = (p * x).sum(1)
            curve = np.tensordot(p * x, x, ([0, 1], [0, 1])) - mean.T @ mean + np.diag(hold)
            step = np.linalg.solve(curve, (mean - right).sum(0) + hold * (w - PRIOR))
            w = min((w - rate * step for rate in (1, 0.3, 0.1, 0)), key=loss)
        return w

    def search(self, text):
        """The best label and its examples, nearest first (its name, if it has none)."""
        signals, near = self.ranker.signals(self.count([text]))
        best = int(np.argmax(signals[0] @ self.blend))
        own = sorted(np.flatnonzero(self.owner[: len(self.memory)] == best), key=lambda i: -near[0, i])
        return self.labels[best], [self.memory[i][0] for i in own] or [plain(self.labels[best])]


def take(examples, k):
    """k examples, nearest last; repeats make up a shortfall."""
    return [examples[i % len(examples)] for i in range(k)][::-1]


def room(label):
    """A generous guess at the tokens in a label."""
    return 2 + sum(1 + len(p) // 4 if p.isascii() else len(p.encode()) for p in re.findall(r"[^\W\d_]+|\S", label))


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.index = Index(self.memory, self.ctx.labels)

    def ask(self, turns, limit):
        messages = [{"role": role, "content": content or "?"} for role, content in turns]
        reply = self.ctx.llm(messages, temperature=0, max_tokens=min(64, limit), stop=["\n"])
        return read(reply, list(self.ctx.labels or self.index.labels), bool(self.ctx.labels))

    def ask_again(self, shown, examples, text):
        """For a reply that named no label: ordinary chat turns, with the retrieved label suggested in each."""
        hint = f"\nLabel: {shown}"
        turns = []
        for example in take(examples, RETRY_SHOTS):
            turns += [("user", self.sketch(example, text, 2) + hint), ("assistant", shown)]
        query = ("user", self.sketch(text, examples[0], 3) + hint)
        while True:
            try:
                return self.ask([("system", "Give the label."), *turns, query], max(16, room(shown)))[0]
            except ValueError:
                if not turns:
                    raise
                turns = turns[2:]

    def sketch(self, text, others, k):
        """The k most telling words of a text, in their order, favouring those also in `others`."""
        column, weight = self.index.counters[1].columns, self.index.ranker.weights[1]
        shared = set(stems(others))

        def worth(word):
            root = stem(word)
            return weight[column[root]] * (3 if root in shared else 1) if root in column else 0

        found = list(dict.fromkeys(words(text)))
        kept = set(sorted(found, key=worth, reverse=True)[:k])
        return clip(" ".join(word for word in found if word in kept) or text, 12 * k)

    def predict(self, text):
        label, examples = self.index.search(text)
        shown = label
        if self.ctx.labels and sum(plain(other) == plain(label) for other in self.index.labels) == 1:
            shown = label.replace("_", " ")
        hint = f"\nLabel: {shown}"
        shot, query = self.sketch(examples[0], text, 1), self.sketch(text, examples[0], 2)
        turns = [("system", shot + hint), ("assistant", shown), ("user", query + hint)]
        try:
            answer, named = self.ask(turns, room(shown) + 2)
        except ValueError:
            answer, named = "", False
        return answer if named else self.ask_again(shown, examples, text) or answer
