"""005's retriever unchanged, with fewer and cheaper second calls.

005 spends about 40% of its tokens on retries, mostly after the model echoes the bare keyword. Here an arrow
follows the keyword so that it reads as a mapping, a reply that nearly spells one label is accepted, and the
retry has four shots with the label written with spaces. All shots come from one retrieved group; the answer
is read from the reply alone. Expected: 005's answers (0.66) at 50 to 60 tokens.
"""

import math
import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher

import numpy as np

STOP = set(
    """a about after all also am an and any are as at be because been being but by can could did do does for
    from had has have having he her his how i if im in into is it its ive just me my of on or our please really
    she should so some than that the their them then there these they this to too very was we were what when
    where which who why will with would you your""".split()
)


def spaced(label):
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())) or label


def words(text):
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", re.sub("['’]", "", text.lower()))


def stem(word):
    for end in ("ing", "ed", "ly", "es", "s", "e", "y"):
        if word.endswith(end) and len(word) - len(end) >= 3:
            word = word[: -len(end)]
            break
    return re.sub(r"([a-z])\1$", r"\1", word)[:6]


def stems(text):
    return [stem(w) for w in words(text)] or ["_"]


def pairs(text):
    s = stems(text)
    return s + [a + " " + b for a, b in zip(s, s[1:])]


def content(text):
    return [stem(w) for w in words(text) if w not in STOP] or ["_"]


def grams(text):
    padded = [f" {w} " for w in (words(text) or text.split())]
    return [w[i : i + n] for w in padded for n in (3, 4, 5) for i in range(len(w) - n + 1)] or ["_"]


def content_grams(text):
    return grams(" ".join(w for w in words(text) if w not in STOP) or text)


def softmax(z):
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


class Tfidf:
    """Cosine similarity to a set of documents, through an inverted index."""

    def __init__(self, analyzer, docs):
        self.analyzer, self.size = analyzer, len(docs)
        seen = Counter(f for doc in docs for f in dict.fromkeys(analyzer(doc)))
        self.idf = {f: 1 + math.log((1 + len(docs)) / (1 + n)) for f, n in seen.items()}
        postings = defaultdict(list)
        for i, doc in enumerate(docs):
            for f, x in self.vector(doc).items():
                postings[f].append((i, x))
        self.postings = {f: tuple(map(np.array, zip(*rows))) for f, rows in postings.items()}

    def vector(self, text):
        v = {f: (1 + math.log(n)) * self.idf[f] for f, n in Counter(self.analyzer(text)).items() if f in self.idf}
        length = math.hypot(*v.values())
        return {f: x / length for f, x in v.items()}

    def similar(self, texts):
        out = np.zeros((len(texts), self.size))
        for row, text in zip(out, texts):
            for f, x in self.vector(text).items():
                ids, values = self.postings[f]
                row[ids] += x * values
        return out


VIEWS = ((content, 0.35), (content_grams, 0.3), (grams, 0.15), (pairs, 0.2))
PRIOR = [2.0, 3.0, 3.0, 0.5, 1.0, 1.0, 0.0, 2.0, 2.0]
SHOTS, WORDS, CUE = 1, 1, " ->"


class Retriever:
    """Ranks groups of examples. Label names count as documents; signals are mixed by leave-one-out fit."""

    def __init__(self, memory, labels):
        self.labels, n, c = labels, len(memory), len(labels)
        names = [spaced(label) for label in labels]
        self.docs = [text for text, _ in memory] + names
        index = {label: i for i, label in enumerate(labels)}
        self.y = y = np.array([index[label] for _, label in memory] + list(range(c)))
        self.n, self.groups = n, [np.flatnonzero(y == i) for i in range(c)]
        self.views = [(Tfidf(a, self.docs), w) for a, w in VIEWS]
        self.idf = self.views[0][0].idf
        # Labels whose names share words lend each other their examples.
        self.names = Tfidf(content, names)
        self.kin = self.names.similar(names)
        self.name_words = [self.names.vector(name) for name in names]
        self.bags = [Counter(s for i in g for s in set(content(self.docs[i]))) for g in self.groups]
        self.vocabulary = {s: j for j, s in enumerate(self.idf)}
        self.table = np.zeros((c, len(self.vocabulary)), dtype=np.float32)
        for row, bag in zip(self.table, self.bags):
            row[[self.vocabulary[s] for s in bag]] = list(bag.values())
        self.lengths = self.table.sum(1)
        k = self.similar(self.docs)
        self.Y = Y = np.eye(c)[y]
        inverse = np.linalg.inv(k + 0.5 * np.eye(n + c))
        self.alpha = inverse @ Y
        sums = k @ Y
        self.mass, self.count = (sums * Y).sum(0), Y.sum(0)
        self.w = prior = np.array(PRIOR)
        if n < 10:
            return
        own, diagonal = Y[:n], np.diag(k)[:n, None]
        f = self.signals(
            self.docs[:n],
            (k - np.diag(np.diag(k)))[:n],
            (Y - self.alpha / np.diag(inverse)[:, None])[:n],
            self.mass - own * (2 * sums[:n] - diagonal),
            self.count - own,
            y[:n],
        )
        for _ in range(25):  # damped Newton steps on a conditional logit
            p = softmax(f @ self.w)
            d = (f - (p[..., None] * f).sum(1, keepdims=True)).reshape(-1, len(prior))
            gradient = own.ravel() @ d - 0.5 * (self.w - prior)
            step = np.linalg.solve((d * p.reshape(-1, 1)).T @ d + 0.5 * np.eye(len(prior)), gradient)
            self.w = self.w + step / max(1.0, np.linalg.norm(step))

    def similar(self, texts):
        return sum(w * v.similar(texts) for v, w in self.views)

    def covered(self, text):
        """How much of each label's name the text holds, its distinctive words counting most."""
        have = set(content(text))
        return [sum(x * x for s, x in name.items() if s in have) for name in self.name_words]

    def pooled(self, text, own):
        """BM25 and smoothed likelihood against whole groups; a training text is taken out of its own."""
        ids = sorted({self.vocabulary[s] for s in content(text) if s in self.vocabulary})
        tf, lengths = self.table[:, ids].astype(float), self.lengths.astype(float)
        if own is not None:
            tf[own] -= 1
            lengths[own] -= len(ids)
        tf = tf[:, tf.sum(0) > 0]
        scale = math.sqrt(max(1, tf.shape[1]))
        rarity = np.log((1 + len(tf)) / (0.5 + (tf > 0).sum(0))) / math.log(1 + len(tf))
        bm25 = (tf / (tf + 0.5 + 0.5 * lengths[:, None] / lengths.mean())) @ rarity
        mu = lengths.mean()
        background = tf.sum(0) / lengths.sum()
        likelihood = np.log((tf / background + mu) / (lengths[:, None] + mu)).sum(1)
        return bm25 / scale, likelihood / (4 * scale)

    def signals(self, texts, k, ridge, mass, count, owners=(None,)):
        centroid = k @ self.Y / np.sqrt(np.maximum(mass, 1e-6))
        nearest = np.stack([k[:, g].max(1) for g in self.groups], 1)
        covered = np.array([self.covered(text) for text in texts])
        found = [ridge, ridge @ self.kin, centroid, nearest, k[:, self.n :], covered, np.ones_like(ridge) / count]
        found += list(np.array([self.pooled(*pair) for pair in zip(texts, owners)]).transpose(1, 0, 2))
        return np.stack(found, -1)

    def best(self, text):
        """The best group, and its examples nearest first."""
        k = self.similar([text])
        c = int(np.argmax(self.signals([text], k, k @ self.alpha, self.mass, self.count)[0] @ self.w))
        ids = sorted(self.groups[c], key=lambda i: -k[0, i])
        return c, [self.docs[i] for i in [i for i in ids if i < self.n] or ids]

    def keywords(self, text, c, limit):
        """The words of a text most typical of group c. Words of its name come last: they invite an echo."""
        every = list({stem(w): w for w in words(text)}.values())
        kept = [w for w in every if w not in STOP and (len(w) > 1 or not w.isascii())] or every

        def worth(word):
            s = stem(word)
            return self.bags[c][s] > 0, s not in self.name_words[c], self.bags[c][s] * self.idf.get(s, 0) ** 2

        best = sorted(kept, key=worth, reverse=True)[:limit]
        return " ".join(w[:24] for w in kept if w in best) or text[:24].strip() or "?"


def named(reply, labels):
    """The label that a reply spells out, begins with, or alone begins; otherwise None."""
    if reply in labels:
        return reply
    key = spaced(reply)
    hits = [label for label in labels if spaced(label) == key]
    if not hits and len(key) >= 8:
        hits = [label for label in labels if spaced(label).startswith(key)]
    if not hits:
        hits = sorted((label for label in labels if key.startswith(spaced(label) + " ")), key=len)[-1:]
    return hits[0] if len(hits) == 1 else None


def by_spelling(reply, labels):
    """The nearest of all the labels, by spelling alone."""
    key = spaced(reply)

    def likeness(label):
        name = spaced(label)
        return (f" {name} " in f" {key} ") + SequenceMatcher(None, key, name).ratio()

    return max(labels, key=likeness) if key else reply


def misspelled(reply, labels):
    """The label that a reply nearly spells, if no other is close; otherwise None."""
    key = spaced(reply)
    ranked = sorted(((SequenceMatcher(None, key, spaced(label)).ratio(), label) for label in labels), reverse=True)
    second = ranked[1][0] if len(ranked) > 1 else 0.0
    return ranked[0][1] if ranked[0][0] >= 0.75 and ranked[0][0] - second >= 0.15 else None


class Harness:
    def __init__(self, ctx):
        self.ctx, self.memory = ctx, []

    def learn(self, text, label):
        self.memory.append((text[:4000], label))

    def prepare(self):
        memory = self.memory[-1500:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in memory)]))
        self.index = Retriever(memory, self.labels) if self.labels else None

    def ask(self, system, shots, query):
        """Shots are earlier chat turns. The prompt shrinks until it fits."""
        room = min(64, max([12] + [len(label.encode()) // 2 + 4 for _, label in shots]))
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": query})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=room)
                return str(reply).strip().split("\n")[0].strip()
            except ValueError:
                if len(shots) > 1:
                    shots = shots[1:]
                elif len(query) > 20:
                    query = query[: len(query) // 2]
                    shots = [(shown[: len(query)], label) for shown, label in shots]
                else:
                    raise

    def shots(self, query, c, examples, count, size):
        """Examples cut to keywords. The last is the query's keywords, where the group has them all."""
        texts = [self.index.keywords(examples[i % len(examples)], c, size) for i in range(count)]
        if all(self.index.bags[c][s] for s in content(query)):
            texts = [query] + texts[:-1]
        return texts[::-1]

    def read(self, reply):
        if self.ctx.labels:
            return named(reply, self.labels) or misspelled(reply, self.labels)
        return reply if reply in self.labels else None

    def predict(self, text):
        text = text[:4000]
        if self.index is None:
            return self.ask(self.ctx.instruction, [], text[:600])
        c, examples = self.index.best(text)
        label = shown = self.labels[c]
        if self.ctx.labels and "_" in label and named(spaced(label), self.labels) == label:
            shown = spaced(label)  # fewer tokens
        query = self.index.keywords(text, c, WORDS)
        reply = self.ask("Classify.", [(s + CUE, shown) for s in self.shots(query, c, examples, SHOTS, WORDS)], query + CUE)
        answer = self.read(reply)
        if answer is None:  # no label was named, so the model is asked again with more shots
            query = self.index.keywords(text, c, 1)
            reply = self.ask("Classify.", [(s, shown) for s in self.shots(query, c, examples, 4, 1)], query)
            answer = self.read(reply)
        if answer is not None:
            return answer
        return by_spelling(reply, self.ctx.labels) if self.ctx.labels else reply

