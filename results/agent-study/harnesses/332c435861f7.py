"""005's ranking, unchanged, with one or two very short shots chosen to open like the input.

005 never needed its retry, so its prompt is longer than it has to be. Here the shots are the top label's
examples whose openings are most like the input's. One is shown if it opens almost the same way, else two.
A reply that names no label is retried with four longer shots. The answer is always the last reply, mapped by
spelling over all labels.

Expected: 005's accuracy at about 70 tokens. The risk is that retries eat the saving.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    text = re.sub(r"n['\u2019]t\b", " not", text)
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text)


def stem(word):
    word = re.sub(r"(?<=\w{3})(ing|ed|ly|(?<!s)s)$", "", word)
    word = re.sub(r"(?<=\w{3})[eiy]+$", "", word)
    return re.sub(r"([a-z])\1$", r"\1", word)[:6]


def clip(text, size):
    """At most `size` bytes, cut at a space where there is one."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if cut != text and " " in cut[len(cut) // 2:] else cut


# English grammar words: they carry less weight, since a small sample's IDF cannot tell them from content.
GRAMMAR = set("""a an the i me my mine myself we us our you your he him his she her it its they them their this that
these those there here am is are was were be been being have has had having do does did doing will would shall
should can could may might must ve m s d ll re ca wo im of to in on at by for with from as into about and or but
so if then than because also very really just quite some any all lot too please what which""".split())


def terms(text, faint):
    """Words with their weights."""
    return [(w, faint if w in GRAMMAR else 1.0) for w in words(text[:3000])]


def stems(text, faint):
    return [(stem(w), x) for w, x in terms(text, faint) if x]


def pairs(text, faint):
    s = stems(text, faint)
    return [(a + " " + b, min(x, y)) for (a, x), (b, y) in zip(s, s[1:])]


def grams(text, faint):
    found = [(" " + w + " ", x) for w, x in terms(text, faint) if x]
    if len(text.split()) == 1 and "_" not in text:
        found.append((text[:1000], 1.0))
    return [(w[i:i + n], x * min(1, 6 / len(w)) ** 0.25 if w[0] == " " else x)
            for w, x in found for n in (3, 4, 5) for i in range(len(w) - n + 1)]


class View:
    """TF-IDF cosine similarity to a fixed set of documents."""

    def __init__(self, analyzer, faint, docs):
        self.analyzer, self.faint, self.size = analyzer, faint, len(docs)
        bags = [self.bag(d) for d in docs]
        seen = Counter(f for b in bags for f in b)
        self.idf = {f: 1 + math.log((1 + len(docs)) / (1 + n)) for f, n in seen.items()}
        self.rare = 1 + math.log((1 + len(docs)) / 2)
        lists = {}
        for i, b in enumerate(bags):
            for f, w in self.unit(b).items():
                lists.setdefault(f, []).append((i, w))
        self.postings = {f: tuple(map(np.array, zip(*hits))) for f, hits in lists.items()}
        self.K = np.array([self.match(b) for b in bags])

    def bag(self, text):
        found = self.analyzer(text, self.faint)
        counts = Counter(f for f, _ in found)
        return {f: x * (1 + 0.5 * math.log(counts[f])) for f, x in found}

    def unit(self, bag):
        v = {f: x * self.idf.get(f, self.rare) for f, x in bag.items()}
        length = math.hypot(*v.values()) or 1
        return {f: w / length for f, w in v.items()}

    def match(self, bag):
        out = np.zeros(self.size)
        for f, w in self.unit(bag).items():
            if f in self.postings:
                rows, weights = self.postings[f]
                out[rows] += w * weights
        return out

    def sims(self, text):
        return self.match(self.bag(text))


class Kernel:
    """Ridge, centroid, nearest-example and name signals over a mix of views."""

    def __init__(self, views, Y, n):
        self.views, self.Y, self.n = views, Y, n
        self.K = sum(share * v.K for v, share in views)
        self.mass = Y.T @ self.K
        self.norms = (self.mass * Y.T).sum(1)
        inverse = np.linalg.inv(self.K + 0.5 * np.eye(len(Y)))
        self.alpha = inverse @ Y
        self.held = Y - self.alpha / np.diag(inverse)[:, None]

    def sims(self, text):
        return sum(share * v.sims(text) for v, share in self.views)

    def signals(self, text, skip):
        if skip is None:
            sims, norms = self.sims(text), self.norms
            ridge = sims @ self.alpha
        else:
            sims, ridge = self.K[skip].copy(), self.held[skip]
            norms = self.norms + self.Y[skip] * (sims[skip] - 2 * self.mass[:, skip])
            sims[skip] = 0
        centroid = sims @ self.Y / np.sqrt(np.maximum(norms, 1e-6))
        return [ridge, centroid, (sims[:, None] * self.Y).max(0), sims[self.n:]]


class Index:
    """Ranks labels for retrieval. Label names count as documents; the signals are mixed by leave-one-out."""

    PRIOR = np.array([2.5, 2, 1.5, 0.5, 2.5, 3, 0.5, 0.5, 1.5, 1.5, 2, 1.5, 0, 0])
    FLOOR = np.array([0] * 12 + [-3, -3])

    def __init__(self, memory, labels):
        self.labels, self.n = labels, len(memory)
        self.docs = docs = [t for t, _ in memory] + [" ".join(words(l)) or l for l in labels]
        where = {l: i for i, l in enumerate(labels)}
        self.y = np.array([where[l] for _, l in memory] + list(range(len(labels))))
        self.members = [np.flatnonzero(self.y == c) for c in range(len(labels))]
        self.Y = Y = np.eye(len(labels))[self.y]
        self.kernels = [
            Kernel([(View(grams, 0.7, docs), 0.5), (View(stems, 0.7, docs), 0.25),
                    (View(pairs, 0.7, docs), 0.25)], Y, self.n),
            Kernel([(View(grams, 0, docs), 0.45), (View(stems, 0, docs), 0.43),
                    (View(pairs, 0, docs), 0.12)], Y, self.n),
        ]
        self.sets = [self.content(d) for d in docs]
        self.counts = {}  # for each stem, how many of each label's documents have it
        for found, c in zip(self.sets, self.y):
            for f in found:
                self.counts.setdefault(f, Counter())[c] += 1
        self.sizes = Y.sum(0)
        self.lengths = np.array([len(s) for s in self.sets]) @ Y
        named = self.sets[self.n:]
        self.parts = sorted(set().union(*named))
        self.has = np.array([[f in s for f in self.parts] for s in named], dtype=float)
        names = self.has * (1 + np.log((1 + len(labels)) / (1 + self.has.sum(0))))
        self.names = names / np.maximum(np.linalg.norm(names, axis=1, keepdims=True), 1e-9)
        self.kin = self.names @ self.names.T
        # How often a name's word, found in a training text, is also in that text's label.
        self.present = np.array([[f in s for f in self.parts] for s in self.sets], dtype=float)
        self.hits = (self.present * self.has[self.y])[:self.n].sum(0)
        self.uses = self.present[:self.n].sum(0)
        self.w = self.PRIOR.copy()
        if self.n >= 30:
            self.fit()

    def fit(self):
        """Newton steps on the leave-one-out likelihood, drawn towards the prior."""
        rows = np.arange(self.n)[-400:]
        F = np.array([self.signals(self.docs[i], i) for i in rows])
        gold = F[np.arange(len(rows)), self.y[rows]].sum(0)
        flat, pull = F.reshape(-1, F.shape[2]), 1.0
        for _ in range(40):
            z = F @ self.w
            p = np.exp(z - z.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            mean = np.einsum("ic,icf->if", p, F)
            slope = gold - mean.sum(0) - pull * (self.w - self.PRIOR)
            curve = (flat * p.reshape(-1, 1)).T @ flat - mean.T @ mean + pull * np.eye(len(slope))
            free = (self.w > self.FLOOR) | (slope > 0)
            step = np.zeros(len(slope))
            step[free] = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
            self.w = np.maximum(self.FLOOR, self.w + 0.5 * step / max(1, np.abs(step).max()))

    @staticmethod
    def content(text):
        return {f for f, _ in stems(text, 0)}

    def signals(self, text, skip=None):
        found = self.content(text)
        own = np.zeros(len(self.labels)) if skip is None else self.Y[skip]
        sizes, lengths = self.sizes - own, self.lengths - own * len(found)
        # BM25, with each label's documents joined into one.
        cover, total = np.zeros(len(own)), 4.0
        damp = 0.5 + 0.5 * lengths / max(lengths.mean(), 1)
        for f in sorted(found & self.counts.keys()):
            n = -own
            for c, k in self.counts[f].items():
                n[c] += k
            if n.any():
                rarity = math.log((1 + len(n)) / (0.5 + np.count_nonzero(n)))
                cover += rarity * n / (n + damp)
                total += rarity
        present = np.array([f in found for f in self.parts], dtype=float)
        trust = (self.hits - present * (own @ self.has) + 1) / (self.uses - present * own.sum() + 2)
        full, content = (k.signals(text, skip) for k in self.kernels)
        return np.stack([
            *full, *content,
            self.names ** 2 @ present,  # share of the name's words in the text
            self.kin @ (full[0] + content[0]) / 2,  # evidence shared between names with common words
            2 * cover / total,
            self.has @ (present * trust) / 2,  # the name's words, by how reliable each has been
            np.log(sizes) / 2,
            (sizes == 1) / 2,  # known by its name alone
        ], axis=1)

    def search(self, text):
        return self.signals(text) @ self.w, self.kernels[0].sims(text)

    def shots(self, c, sims, count):
        """A label's nearest documents, nearest last, repeated if there are too few."""
        pool = [i for i in self.members[c] if i < self.n] or self.members[c]
        near = sorted(pool, key=lambda i: -sims[i])
        return [(self.docs[near[j % len(near)]], self.labels[c]) for j in range(count)][::-1]


def read(reply, labels):
    """The label nearest in spelling to the reply, and whether it is a close match. Uses the reply alone."""
    line = (reply.strip().splitlines() or [""])[0].strip()
    if line in labels:
        return line, True
    said = " ".join(words(line[:300]))

    def likeness(label):
        name = " ".join(words(label))
        if name == said:
            return 2.0
        ratio = SequenceMatcher(None, said, name, False).ratio()
        if name and (" " + name + " " in " " + said + " " or (len(said) >= 12 and name.startswith(said))):
            return 0.85 + 0.15 * ratio
        return ratio

    best = max(labels, key=likeness, default=line)
    return best, likeness(best) >= 0.93


class Harness:
    def __init__(self, ctx):
        self.ctx, self.memory, self.index = ctx, [], None

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(l for _, l in self.memory)]))
        if self.labels:
            self.index = Index(self.memory[-600:], self.labels)
            self.room = min(64, max(8, max(len(l.encode()) for l in self.labels) // 2 + 4))

    def ask(self, system, shots, text):
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": text})
            try:
                return str(self.ctx.llm(turns, system=system, max_tokens=self.room, temperature=0))
            except ValueError:
                if not shots and len(text) < 20:
                    raise
                shots, text, system = shots[1:], text[:len(text) * 3 // 4], system[:120]

    def predict(self, text):
        if self.index is None:
            self.prepare()
        if self.index is None:
            return str(self.ctx.llm(clip(text, 250), system=self.ctx.instruction)).strip()
        scores, sims = self.index.search(text)
        for system, shots, query in self.prompts(text, scores, sims):
            reply = self.ask(system, shots, query)
            label, named = read(reply, self.labels)
            if named:
                return label
        return label if self.ctx.labels else reply.strip()

    def prompts(self, text, scores, sims):
        c = int(np.argmax(scores))
        index, label, query = self.index, self.labels[c], clip(text, 22)
        pool = [i for i in index.members[c] if i < index.n] or index.members[c]
        openings = dict.fromkeys(clip(index.docs[i], 22) for i in sorted(pool, key=lambda i: -sims[i]))
        alike = {t: SequenceMatcher(None, t.lower(), query.lower(), False).ratio() for t in openings}
        near = sorted(alike, key=alike.get, reverse=True)[:2]
        if alike[near[0]] >= 0.85:
            near = near[:1]
        elif len(near) == 1:
            near.append(clip(index.docs[index.n + c], 22))  # the label's name in words
        yield "Repeat the label.", [(t, label) for t in near[::-1]], query
        yield "Repeat the label.", [(clip(t, 28), l) for t, l in index.shots(c, sims, 4)], clip(text, 40)
