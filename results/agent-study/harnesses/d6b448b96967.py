"""Similarity and word-occurrence models choose examples and a draft turn; the model's reply is the answer.

Labels with few examples borrow word statistics from their own names and from labels with related names.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

GRAMMAR = frozenset(
    """a an the i im ive id me my myself we our you your he she his her they them their it its this that
    these those there am is are was were be been being have has had having do does did will would could
    should to of in on at for with as and or but so if also just really very quite some any please""".split()
)
# Each kind of evidence: its starting weight, in standard deviations, and a floor for its scale.
EVIDENCE = {
    "ridge": (0.22, 0.01),
    "sharp ridge": (0.28, 0.01),
    "balanced ridge": (0.28, 0.01),
    "centre": (0.20, 0.01),
    "nearest": (0.03, 0.01),
    "name": (0.08, 0.03),
    "shared parts": (0.15, 0.03),
    "literal parts": (0.10, 0.15),
    "covered parts": (0.08, 0.10),
    "occurrence": (0.32, 0.10),
    "likelihood": (0.22, 0.02),
    "alignment": (0.14, 0.01),
}
PRIOR, FLOOR = np.array(list(EVIDENCE.values())).T


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower().replace("’", "'")
    return " ".join(re.findall(r"[^\W_]+", text.replace("'", ""))) or text.strip()


def tokens(text):
    text = re.sub(r"\b(?:cant|cannot)\b", "can not", plain(text[:3000]))
    text = re.sub(r"\bwont\b", "will not", text)
    text = re.sub(r"\b(do|does|did|is|are|was|were|has|have|had|would|could|should)nt\b", r"\1 not", text)
    return re.findall(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+", text)


@lru_cache(maxsize=50000)
def stem(word):
    word = re.sub(r"(?<=\w{2})ie[sd]$", "y", word)
    word = re.sub(r"(?<=\w{2}[^s])s$", "", word)
    word = re.sub(r"(?<=\w{3})(?:ing|ed|ly|ness|ful)$", "", word)
    word = re.sub(r"(?<=\w{3})[eyi]$", "", word)
    return re.sub(r"(?<=\w{2})([a-z])\1$", r"\1", word)[:6]


def content(text):
    words = tokens(text)
    return [w for w in words if w not in GRAMMAR] or words or [""]


def stems(text):
    return [stem(w) for w in content(text)]


def pieces(text):
    words = [f" {w} " for w in content(text)]
    return [w[i : i + n] for w in words for n in (2, 3, 4, 5) for i in range(len(w) - n + 1)]


def neighbours(text):
    s = stems(text)
    return [" ".join(sorted(p)) for gap in (1, 2) for p in zip(s, s[gap:])] or s


def phrasing(text):
    s = ["^"] + [stem(w) for w in tokens(text)]
    return s + [a + " " + b for a, b in zip(s, s[1:])]


VIEWS = ((pieces, 0.48), (stems, 0.28), (neighbours, 0.09), (phrasing, 0.15))


def triples(word):
    word = f" {word} "
    return {word[i : i + 3] for i in range(len(word) - 2)}


def clip(text, size):
    text = " ".join(text.split())
    data = text.encode("utf-8", "ignore")
    if len(data) <= size:
        return text
    cut = data[:size].decode("utf-8", "ignore")
    return cut.rpartition(" ")[0] if " " in cut[-12:] else cut


def unit(x):
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-9)


def kernel(a, b):
    return sum(w * (p @ q.T) for p, q, (_, w) in zip(a, b, VIEWS))


class Tfidf:
    def __init__(self, analyzer, texts):
        self.analyzer = analyzer
        counts = Counter(t for x in texts for t in dict.fromkeys(analyzer(x))).most_common(10000)
        self.columns = {t: i for i, (t, _) in enumerate(counts)}
        self.idf = np.array([1 + np.log((1 + len(texts)) / (1 + n)) for _, n in counts], np.float32)

    def transform(self, texts):
        out = np.zeros((len(texts), len(self.columns)), np.float32)
        for row, text in zip(out, texts):
            for t, n in Counter(self.analyzer(text)).items():
                if t in self.columns:
                    row[self.columns[t]] = 1 + math.log(n)
        return unit(out * self.idf)


class Lexicon:
    """How nearly a text contains each known stem, allowing for misspellings and split compounds."""

    def __init__(self, columns):
        self.columns, self.postings = columns, {}
        self.sizes = np.array([len(triples(w)) for w in columns])
        for word, i in columns.items():
            for t in triples(word):
                self.postings.setdefault(t, []).append(i)

    def mentions(self, text):
        words = content(text)[:400]
        out = np.zeros(len(self.columns), np.float32)
        for word in {stem(w) for w in words}:
            own, shared = triples(word), np.zeros(len(out))
            for t in own:
                if t in self.postings:
                    shared[self.postings[t]] += 1
            dice = 2 * shared / np.maximum(len(own) + self.sizes, 1)
            np.maximum(out, np.where(dice >= 0.54, dice, 0), out=out)
        for a, b in zip(words, words[1:]):
            joined = stem(a + b)
            if len(a) < 5 and joined != stem(a) and joined in self.columns:
                out[self.columns[joined]] = 1
        return out


class Retriever:
    """Scores labels. The last rows of the training data are the labels' own names."""

    def __init__(self, x, soft, y, near, k):
        self.y, self.k = y, k
        self.targets = t = np.eye(k, dtype=np.float32)[y]
        present, sizes = np.sign(x[1]), t.sum(0)
        self.slots = np.flatnonzero(present[-k:].sum(0))
        self.parts = parts = present[-k:, self.slots]
        rarity = np.log1p(len(y) / (1 + present[:, self.slots].sum(0)))
        self.named = parts * np.sqrt(rarity * np.log1p(k / parts.sum(0)))
        related = unit(self.named) @ unit(self.named).T
        alike = 0.6 * np.eye(k, dtype=np.float32) + 0.4 * related

        # A term matters more when the texts that share it have the same or similar labels.
        self.gains = []
        for view in x:
            counts = np.sign(view).T @ t
            total = counts.sum(1)
            agree = np.maximum(((counts @ alike) * counts).sum(1) - total, 0)
            self.gains.append(((agree / np.maximum(total - 1, 1) + 0.4) / (total + 1.5))[None] ** 0.4)
        self.sharp = self.sharpen(x)
        sharp, eye = kernel(self.sharp, self.sharp), np.eye(len(y))
        self.dual = np.linalg.solve(near + 0.5 * eye, t)
        self.sharp_dual = np.linalg.solve(sharp + 0.5 * eye, t)
        self.norms = np.sqrt((t * (sharp @ t)).sum(0)) + 1e-9

        # A name is trusted more than an example, and large labels lose the advantage of their size.
        noise = np.full(len(y), 0.7)
        noise[-k:] = 0.3
        mixed = (near + sharp) / 2
        dual = np.linalg.solve(mixed + 0.05 + np.diag(noise), t)
        self.even_dual = dual / ((dual * (mixed @ dual)).sum(0) + 1e-9) ** 0.35

        # The chance that a label's text uses a stem: its examples, backed by its name and its relatives.
        used = np.maximum(present, soft**2)
        counts, real = t[:-k].T @ used[:-k], (sizes - 1)[:, None]
        common = (counts.sum(0) + 0.3) / (real.sum() + 2)
        kin = related * (1 - np.eye(k))
        borrowed = (kin @ counts + 2.5 * common) / (kin @ real + 2.5)
        names = used[-k:]
        spoken = ((counts * names).sum() + 0.5) / ((real * names).sum() + 1)
        spoken = ((counts * names).sum(0) + 4 * spoken) / ((real * names).sum(0) + 4)
        expected = 1 - (1 - 0.5 * common - 0.5 * borrowed) * (1 - names * spoken)
        chance = np.clip((counts + 3 * expected) / (real + 3), 1e-5, 0.97)
        self.focus = focus = self.gains[1][0] / self.gains[1].mean()
        self.odds = np.log(chance / (1 - chance)) * focus
        self.silence = np.log1p(-chance) @ focus
        self.lift = np.log(0.5 + 0.5 * (chance / chance.sum(1, keepdims=True)) / (common / common.sum()))

        # Each word of a text is aligned with its closest spelling among a label's words.
        support = t.T @ used
        spread = np.minimum(support, 1).sum(0)
        length = support.sum(1, keepdims=True)
        damping = 1.2 * (0.25 + 0.75 * length / max(length.mean(), 1e-9))
        self.aligned = np.log1p((k - spread + 0.5) / (spread + 0.5)) * support / (support + damping)

    def sharpen(self, x):
        return [unit(view * gain) for view, gain in zip(x, self.gains)]

    def evidence(self, x, soft, near):
        sharp = kernel(self.sharpen(x), self.sharp)
        ridge, sharp_ridge = near @ self.dual, sharp @ self.sharp_dual
        even = (near + sharp) / 2 @ self.even_dual
        centre = sharp @ self.targets / self.norms
        nearest = np.stack([near[:, self.y == i].max(1) for i in range(self.k)], 1)

        mentions = soft[:, self.slots]
        implied = np.clip((ridge + sharp_ridge) @ self.parts / 2, 0, 1)
        shared = unit(implied * self.named.max(0)) @ unit(self.named).T
        mass = self.named.sum(1) + 1e-9
        literal = mentions @ self.named.T / np.sqrt(mass)
        covered = np.log(0.15 + np.maximum(0.7 * mentions, implied)) @ self.named.T / mass

        used = np.maximum(np.sign(x[1]), soft**3)
        root = np.sqrt(used.sum(1, keepdims=True) + 1)
        occurrence = (used @ self.odds.T + self.silence) / root
        likelihood = (used * self.focus) @ self.lift.T / root
        alignment = used @ self.aligned.T / root
        similarity = [ridge, sharp_ridge, even, centre, nearest, near[:, -self.k :]]
        return np.stack(similarity + [shared, literal, covered, occurrence, likelihood, alignment], -1)


def blend(f, y):
    """Non-negative softmax weights. Their overall size is fitted first, then their proportions."""
    scale = np.maximum(np.sqrt(f.var(1).mean(0)), FLOOR)
    f = (f - f.mean(1, keepdims=True)) / scale
    rows = np.arange(len(y))

    def chances(w):
        z = f @ w
        p = np.exp(z - z.max(1, keepdims=True))
        return p / p.sum(1, keepdims=True)

    # A little of the probability is set aside for odd examples, so that they do not steer the fit.
    odd = 0.03 / f.shape[1]
    starts = [PRIOR * s for s in (0.6, 0.8, 1.0, 1.25, 1.5, 1.8)]
    start = max(starts, key=lambda w: np.log(chances(w)[rows, y] + odd).sum())
    w, pull = start.copy(), 16.0
    for _ in range(20):
        for j in range(len(w)):
            p = chances(w)
            trust = p[rows, y] / (p[rows, y] + odd)
            centred = f[..., j] - (p * f[..., j]).sum(1, keepdims=True)
            gradient = trust @ centred[rows, y] - pull * (w[j] - start[j])
            w[j] = max(0.0, w[j] + np.clip(gradient / ((p * centred**2).sum() + pull), -0.15, 0.15))
    return w / scale


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.labels = sorted(set(self.ctx.labels or [y for _, y in self.memory] or [""]))
        index = {label: i for i, label in enumerate(self.labels)}
        real = [(x, y) for x, y in self.memory if y in index][-1000:]
        self.n, k = len(real), len(index)
        self.closed = bool(self.ctx.labels) or 2 * k < self.n
        self.rows = real + [(plain(label), label) for label in self.labels]
        self.y = y = np.array([index[label] for _, label in self.rows])
        texts = [x for x, _ in self.rows]
        self.views = [Tfidf(a, texts) for a, _ in VIEWS]
        self.x = x = [view.transform(texts) for view in self.views]
        if not self.closed:
            return

        self.lexicon = Lexicon(self.views[1].columns)
        soft, near = np.array([self.lexicon.mentions(text) for text in texts]), kernel(x, x)
        self.retriever = Retriever(x, soft, y, near, k)
        if self.n < 20:
            self.weights = PRIOR / np.maximum(self.retriever.evidence(x, soft, near).std(1).mean(0), FLOOR)
            return
        folds = 12 if self.n <= 400 else 4
        order = np.argsort(y[: self.n], kind="stable")
        f = np.zeros((self.n, k, len(PRIOR)))
        for fold in range(folds):
            held = order[fold::folds]
            kept = np.setdiff1d(np.arange(len(y)), held)
            model = Retriever([v[kept] for v in x], soft[kept], y[kept], near[np.ix_(kept, kept)], k)
            # Terms that only the held-out texts use are unknown, as they would be in a new text.
            known = [v[kept].any(0) for v in x]
            query = [unit(v[held] * seen) for v, seen in zip(x, known)]
            f[held] = model.evidence(query, soft[held] * known[1], kernel(query, [v[kept] for v in x]))
        self.weights = blend(f, y[: self.n])

    def retrieve(self, text):
        """Examples, the nearest first, and a draft label where the set is closed."""
        x = [view.transform([text]) for view in self.views]
        near = kernel(x, self.x)
        order = np.argsort(-near[0], kind="stable")
        if not self.closed:
            return [self.rows[i] for i in order if i < self.n][:4], None
        scores = self.retriever.evidence(x, self.lexicon.mentions(text)[None], near)[0] @ self.weights
        best = int(np.argmax(scores))
        own = [self.rows[i] for i in order if self.y[i] == best]
        return [own[i % len(own)] for i in range(3)], self.labels[best]

    def ask(self, text, shots, draft, shot_size, query_size, drafts):
        limit = min(64, max([len(y.encode()) for _, y in shots] + [8]) // 2 + 6)
        for scale in (1, 0.7, 0.4, 0.15):
            query = clip(text, int(query_size * scale))
            turns = [(clip(x, int(shot_size * scale)), y) for x, y in shots[: max(1, round(4 * scale))]][::-1]
            if draft is not None:
                turns += [(query, draft)] * max(1, round(drafts * scale))
            prompt = []
            for x, y in turns:
                prompt += [{"role": "user", "content": f"Text: {x}\nLabel:"}, {"role": "assistant", "content": y}]
            prompt.append({"role": "user", "content": f"Text: {query}\nLabel:"})
            system = clip(self.ctx.instruction, int(200 * scale)) + " Reply with the label only."
            try:
                reply = self.ctx.llm(prompt, system=system, max_tokens=limit, temperature=0)
            except ValueError:
                continue
            lines = str(reply).rpartition("</think>")[2].strip().splitlines()
            return re.sub(r"(?i)^(?:label|answer):\s*", "", lines[0].strip()) if lines else ""
        return ""

    def spell(self, reply):
        """The label nearest to the reply, by spelling alone, and how near it is."""
        if reply in self.labels:
            return reply, 1.0
        said = plain(reply)[:200]

        def likeness(label):
            name = plain(label)
            ratio = SequenceMatcher(None, said, name, False).ratio()
            if f" {name} " in f" {said} ":
                return 0.85 + 0.15 * ratio
            return 0.75 + 0.25 * ratio if len(said) > 3 and name.startswith(said) else ratio

        label = max(self.labels, key=likeness)
        return label, likeness(label)

    def predict(self, text):
        shots, draft = self.retrieve(text)
        if not self.closed:
            return self.ask(text, shots, None, 120, 400, 0)
        reply = self.ask(text, shots[:2], draft, 32, 48, 3)
        label, match = self.spell(reply)
        if match < 0.97:  # the reply names no label: ask again, with shorter texts
            again = self.ask(text, shots[:2], draft, 20, 20, 4)
            other, closer = self.spell(again)
            if closer >= min(match, 0.9):
                reply, label, match = again, other, closer
        return label if match >= (0.3 if self.ctx.labels else 0.9) else reply
