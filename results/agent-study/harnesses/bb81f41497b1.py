"""005 with a smoothed word model per label added to the retriever.

005's errors are retrieval errors. The new signal is a likelihood ratio that mixes a label's examples, its name,
labels with like names and the background, blended with the others by leave-one-out. Negations are spelled one
way. The shot is a real example where one exists, since both of 005's retries followed a bare name as the shot.
The retry keeps the suggested tag. The answer is the model's reply, mapped over all labels by spelling alone.

Expected: 0.60 to 0.66 at about 78 tokens.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from difflib import SequenceMatcher

import numpy as np

FUNCTION_WORDS = """a about all also am an and any are as at be because been being but by can could did do does
for from had has have having he her here him his how i id if im in into is it its ive just may me might my of
on or our she should so some such than that the their them then there these they this those to too us very was
we were what which who will with would you your""".split()
NEGATION = re.compile(r"(?:ca|wo|do|does|did|is|are|was|were|has|have|had|could|would|should)nt|cannot|unable|never")


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", text))
    return re.findall(r"[^\W_]+", re.sub(r"['\u2019]", "", text.lower()))


def plain(text):
    """Words, with English negations spelled one way."""
    return ["not" if NEGATION.fullmatch(w) else w for w in words(text)]


def stem(word):
    for end in ("ing", "ed", "es", "ly", "s", "e", "y"):
        if word.endswith(end) and len(word) - len(end) >= 3:
            word = word[: -len(end)]
            break
    return re.sub(r"(\D)\1$", r"\1", word)[:6]


def grams(tokens):
    padded = [f" {token} " for token in tokens]
    return [
        p[i : i + n]
        for p in padded
        for n in ((3, 4, 5) if p.isascii() else (1, 2, 3))
        for i in range(len(p) - n + 1)
    ]


def clip(text, size):
    """At most `size` bytes, on one line."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if cut != text and " " in cut[len(cut) // 2 :] else cut


class View:
    """Cosine similarity to the stored documents under one kind of tf-idf feature."""

    def __init__(self, analyzer, texts):
        self.analyzer, self.size = analyzer, len(texts)
        counts = Counter(f for text in texts for f in set(analyzer(text[:4000])))
        self.idf = {f: 1 + math.log((1 + self.size) / (1 + n)) for f, n in counts.items()}
        postings = defaultdict(list)
        for i, text in enumerate(texts):
            for f, weight in self.vector(text).items():
                postings[f].append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*rows))) for f, rows in postings.items()}

    def vector(self, text):
        counts = Counter(self.analyzer(text[:4000]))
        weights = {f: (1 + math.log(n)) * self.idf[f] for f, n in counts.items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {f: weight / length for f, weight in weights.items()}

    def similarity(self, text):
        scores = np.zeros(self.size)
        for f, weight in self.vector(text).items():
            rows, weights = self.postings[f]
            scores[rows] += weight * weights
        return scores


class Mixture:
    """A word model per label: its examples, its name, the labels with like names, and the background."""

    def __init__(self, documents, y, n):
        common = Counter(t for d in documents for t in dict.fromkeys(d)).most_common(6000)
        self.place = {t: i for i, (t, _) in enumerate(common)}
        self.rows = np.array([self.row(d) for d in documents])
        self.y = y
        self.counts = np.zeros((len(documents) - n, len(common)), np.float32)
        np.add.at(self.counts, y[:n], self.rows[:n])
        names = self.rows[n:]
        self.counts += names
        self.names = names / np.maximum(names.sum(1, keepdims=True), 1)
        parts = names * np.log(1 + len(names) / np.maximum(names.sum(0), 1))
        parts /= np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1e-9)
        self.kin = parts @ parts.T
        np.fill_diagonal(self.kin, 0)
        self.sizes = self.counts.sum(1)
        self.smooth = max(2.0, 0.5 * float(self.sizes.mean()))

    def row(self, terms):
        row = np.zeros(len(self.place), np.float32)
        row[[self.place[t] for t in terms if t in self.place]] = 1
        return row

    def score(self, terms, held=None):
        """Log-likelihood ratio for each label. `held` is a training row to leave out."""
        columns = np.flatnonzero(self.row(terms))
        counts, sizes = self.counts[:, columns], self.sizes.copy()
        if held is not None:
            counts[self.y[held]] -= self.rows[held, columns]
            sizes[self.y[held]] -= self.rows[held].sum()
        known = counts.sum(0) > 0
        counts, columns = counts[:, known], columns[known]
        if not len(columns):
            return np.zeros(len(sizes))
        background = counts.sum(0) / sizes.sum()
        related = (self.kin @ counts + 2 * self.smooth * background) / (self.kin @ sizes + 2 * self.smooth)[:, None]
        own = (counts + self.smooth * related) / (sizes + self.smooth)[:, None]
        ratio = (0.8 * own + 0.1 * self.names[:, columns]) / background + 0.1
        return np.log(ratio).sum(1) / (5 * math.sqrt(len(columns)))


class Index:
    """Ranks the stored examples by label. Each label's own name is one more document."""

    PRIOR = np.array([2.5, 2.5, 2.0, 0.5, 0.5, 1.0, 2.0])

    def __init__(self, memory, labels):
        memory = memory[-2500:]
        self.labels = list(dict.fromkeys([*(labels or ()), *(label for _, label in memory)]))
        names = [" ".join(words(label)) or label for label in self.labels]
        self.texts = [text for text, _ in memory] + names
        self.n = n = len(memory)
        place = {label: i for i, label in enumerate(self.labels)}
        self.y = np.array([place[label] for _, label in memory] + list(range(len(names))))
        self.members = [np.flatnonzero(self.y == c) for c in range(len(names))]
        self.hot = np.eye(len(names))[self.y]
        self.stop = set(FUNCTION_WORDS) - {w for name in names for w in name.split()}

        analyzers = (self.all_grams, self.all_terms, self.content_grams, self.content_terms)
        self.views = [View(analyzer, self.texts) for analyzer in analyzers]
        self.name_terms = [set(self.content_terms(name)) for name in names]
        self.rarity = self.views[3].idf
        self.mixture = Mixture([self.content_terms(t[:4000]) for t in self.texts], self.y, n)

        # Leave-one-out signals, in closed form, set the blend for this task.
        kernels = self.kernels(self.texts)
        self.duals, ridge = [], []
        for kernel in kernels:
            inverse = np.linalg.inv(kernel + 0.6 * np.eye(len(kernel)))
            self.duals.append(inverse @ self.hot)
            ridge.append((self.hot - self.duals[-1] / np.diag(inverse)[:, None])[:n])
        both = sum(kernels) / 2
        sums = both @ self.hot
        self.mass = (sums * self.hot).sum(0)
        self.weights = self.PRIOR.copy()
        if n < 20:
            return
        rows, y, own = np.arange(n), self.y[:n], np.diag(both)[:n]
        mass = np.tile(self.mass, (n, 1))
        mass[rows, y] += own - 2 * sums[rows, y]
        np.fill_diagonal(both, 0)
        signals = self.signals(self.texts[:n], ridge, both[:n], mass, held=True)
        self.fit(signals, y)

    def fit(self, signals, y):
        """A softmax over labels with a few shared, non-negative weights, pulled towards the prior."""
        truth = signals[np.arange(len(y)), y]
        flat = signals.reshape(-1, len(self.PRIOR))
        for _ in range(40):
            p = softmax(signals @ self.weights).reshape(-1, 1)
            mean = (flat * p).reshape(signals.shape).sum(1)
            slope = (mean - truth).sum(0) + 0.7 * (self.weights - self.PRIOR)
            curve = flat.T @ (flat * p) - mean.T @ mean + 0.7 * np.eye(len(slope))
            free = (self.weights > 0) | (slope < 0)
            if not free.any():
                break
            step = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
            self.weights[free] = np.maximum(0, self.weights[free] - step / (1.5 + np.abs(step).max()))

    def content(self, text):
        return [w for w in plain(text) if w not in self.stop]

    def all_grams(self, text):
        return grams(plain(text))

    def all_terms(self, text):
        stems = [stem(w) for w in plain(text)]
        return stems + [f"{a} {b}" for a, b in zip(stems, stems[1:])] + re.findall(r"[^\w\s.,'_]", text)

    def content_grams(self, text):
        return grams(self.content(text))

    def content_terms(self, text):
        return [stem(w) for w in self.content(text)]

    def kernels(self, texts):
        k = [np.array([view.similarity(text) for text in texts]) for view in self.views]
        return [0.6 * k[0] + 0.4 * k[1], 0.6 * k[2] + 0.4 * k[3]]

    def signals(self, texts, ridge, both, mass, held=False):
        centroid = both @ self.hot / np.sqrt(np.maximum(mass, 0.1))
        nearest = np.stack([both[:, m].max(1) for m in self.members], 1)
        totals = [sum(self.rarity.get(t, 1) for t in name) + 2 for name in self.name_terms]
        covered = np.array([
            [sum(self.rarity.get(t, 1) for t in name & found) for name in self.name_terms]
            for found in (set(self.content_terms(text[:4000])) for text in texts)
        ]) / totals
        likely = np.array([
            self.mixture.score(self.content_terms(text[:4000]), i if held else None) for i, text in enumerate(texts)
        ])
        return np.stack([*ridge, centroid, nearest, both[:, self.n :], covered, likely], -1)

    def search(self, text):
        """The best labels, each as (label, probability, its examples from the nearest down, then its name)."""
        kernels = self.kernels([text])
        both = sum(kernels) / 2
        ridge = [kernel @ dual for kernel, dual in zip(kernels, self.duals)]
        p = softmax(self.signals([text], ridge, both, self.mass) @ self.weights)[0]
        found = []
        for c in np.argsort(-p, kind="stable")[:2]:
            near = sorted(self.members[c], key=lambda i: (i >= self.n, -both[0, i]))
            found.append((self.labels[c], p[c], [self.texts[i] for i in near]))
        return found


def softmax(scores):
    p = np.exp(scores - scores.max(-1, keepdims=True))
    return p / p.sum(-1, keepdims=True)


def read(reply, labels):
    """The label spelled most like the reply, and how alike they are. Retrieval plays no part here."""
    line = (reply.strip().splitlines() or [""])[0].strip()
    if line in labels:
        return line, 1.0
    said = " ".join(words(line)) or line
    if not said:
        return "", 0.0

    def likeness(label):
        name = " ".join(words(label)) or label
        ratio = SequenceMatcher(None, said[:200], name[:200], autojunk=False).ratio()
        if len(name) > 3 and f" {name} " in f" {said} ":
            return 0.9 + 0.1 * ratio
        return max(ratio, 0.7 + 0.3 * ratio) if len(said) > 3 and name.startswith(said) else ratio

    best = max(labels, key=likeness)
    return best, likeness(best)


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.index = None

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        if self.memory or self.ctx.labels:
            self.index = Index(self.memory, self.ctx.labels)

    def tag(self, label):
        """Names shown as identifiers were copied far more often than names shown as prose."""
        return label.replace(" ", "_") if self.ctx.labels else label

    def ask(self, system, shots, query):
        """Shots are earlier chat turns. If they do not fit, the first ones are dropped."""
        room = min(64, 4 + max(len(label.encode()) for _, label in shots))
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": self.tag(label)}]
            turns.append({"role": "user", "content": query})
            try:
                return str(self.ctx.llm(turns, system=system, max_tokens=room, temperature=0))
            except ValueError:
                if not shots:
                    raise
                shots = shots[1:]

    def predict(self, text):
        if self.index is None:
            self.prepare()
        if self.index is None:
            return str(self.ctx.llm(clip(text, 300), system=self.ctx.instruction)).strip()
        found = self.index.search(text)
        labels = self.ctx.labels or self.index.labels
        reply = self.ask(*self.first_prompt(text, found))
        answer, likeness = read(reply, labels)
        if likeness < 0.9:  # the reply names no label: ask again in another form
            again = self.ask(*self.second_prompt(text, found))
            other, closeness = read(again, labels)
            if closeness >= likeness:
                reply, answer, likeness = again, other, closeness
        if not self.ctx.labels and likeness < 0.95:
            return reply.strip().split("\n")[0]
        return answer

    def first_prompt(self, text, found):
        label, _, documents = found[0]
        hint = f"\nLikely tag: {self.tag(label)}"
        return "Reply with the tag.", [(clip(documents[0], 32) + hint, label)], clip(text, 48) + hint

    def second_prompt(self, text, found):
        label, _, documents = found[0]
        hint = f"\nLikely tag: {self.tag(label)}"
        shots = [(clip(d, 48) + hint, label) for d in (documents * 3)[:3]][::-1]
        return "Reply with the tag.", shots, clip(text, 80) + hint
