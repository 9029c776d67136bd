"""Discriminative, generative and reconstructive retrieval pick examples and a draft; the model answers.

The model's reply is matched to a label by spelling alone.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

# English grammar only: function words count for less, and irregular forms join their base forms.
GRAMMAR = set(
    """a an the i im ive id me my myself we our you your he she his her they them their it its this that
    these those there am is are was were be been being have has had having do does did will would could
    should to of in on at for with as and or but so if also just really very quite some any please""".split()
)
FORMS = """become became;begin began begun;break broke broken;bring brought;build built;buy bought;
catch caught;child children;choose chose chosen;come came;draw drew drawn;drive drove driven;eat ate eaten;
fall fell fallen;feel felt;find found;fly flew flown;foot feet;forget forgot forgotten;freeze froze frozen;
get got gotten;give gave given;go went gone going goes;grow grew grown;hear heard;hide hid hidden;hold held;
keep kept;know knew known;lose lost;make made;man men;mean meant;meet met;pay paid;run ran;say said;
see saw seen;sell sold;send sent;show shown;sit sat;sleep slept;speak spoke spoken;spend spent;stand stood;
steal stole stolen;stick stuck;swell swollen;take took taken;teach taught;tell told;think thought;
throw threw thrown;tooth teeth;try tried tries;use used using uses;wake woke woken;wear wore worn;win won;
woman women;write wrote written;two twice;not never"""
BASE = {form: group.split()[0] for group in FORMS.split(";") for form in group.split()[1:]}

# Each kind of evidence: its starting weight, and a floor for its scale.
EVIDENCE = {
    "ridge": (0.22, 0.01),
    "sharp ridge": (0.22, 0.01),
    "balanced ridge": (0.28, 0.01),
    "reconstruction": (0.10, 0.01),
    "centre": (0.22, 0.01),
    "nearest": (0.04, 0.01),
    "name": (0.10, 0.03),
    "shared": (0.18, 0.03),
    "literal": (0.13, 0.15),
    "covered": (0.12, 0.10),
    "bm25": (0.12, 0.01),
    "likelihood": (0.28, 0.05),
}
PRIOR, FLOOR = np.array(list(EVIDENCE.values())).T


@lru_cache(maxsize=4096)
def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower().replace("’", "'")
    return " ".join(re.findall(r"[^\W_]+", text.replace("'", ""))) or text.strip()


@lru_cache(maxsize=4096)
def tokens(text):
    text = re.sub(r"\b(?:cant|cannot|unable)\b", "can not", plain(text))
    text = re.sub(r"\bwont\b", "will not", text)
    text = re.sub(r"\b(do|does|did|is|are|was|were|has|have|had|would|could|should)nt\b", r"\1 not", text)
    return tuple(BASE.get(w, w) for w in re.findall(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+", text))


@lru_cache(maxsize=50000)
def stem(word):
    word = re.sub(r"(?<=\w{2})ie[sd]$", "y", word)
    word = re.sub(r"(?<=\w{2}[^s])s$", "", word)
    word = re.sub(r"(?<=\w{3})(?:ing|ed|ly|ness|ful)$", "", word)
    word = re.sub(r"(?<=\w{3})[eyi]$", "", word)
    return re.sub(r"(?<=\w{2})([a-z])\1$", r"\1", word)[:6]


def content(text):
    words = tokens(text)
    return [w for w in words if w not in GRAMMAR] or list(words) or [""]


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


def shares(x):
    return x / (x.sum(1, keepdims=True) + 1e-9)


VIEWS = ((pieces, 0.48), (stems, 0.28), (neighbours, 0.09), (phrasing, 0.15))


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


class Retriever:
    """Scores labels. The last rows of the training data are the labels' own names."""

    def __init__(self, x, y, parts, part_weights):
        k = len(parts)
        self.x, self.y, self.parts = x, y, parts
        self.named = parts * part_weights
        self.targets = t = np.eye(k, dtype=np.float32)[y]
        related = unit(self.named) @ unit(self.named).T
        alike = (0.6 * np.eye(k) + 0.4 * related).astype(np.float32)

        # A term matters more when the texts that share it have the same or similar labels.
        self.gains = []
        for view in x:
            counts = np.sign(view).T @ t
            total = counts.sum(1)
            agree = np.maximum(((counts @ alike) * counts).sum(1) - total, 0)
            self.gains.append(((agree / np.maximum(total - 1, 1) + 0.4) / (total + 1.5))[None] ** 0.4)
        self.sharp = self.sharpen(x)

        near, sharp, eye = kernel(x, x), kernel(self.sharp, self.sharp), np.eye(len(y))
        self.dual = np.linalg.solve(near + 0.5 * eye, t)
        self.sharp_dual = np.linalg.solve(sharp + 0.5 * eye, t)
        self.norms = np.sqrt((t * (sharp @ t)).sum(0)) + 1e-9

        # Discriminants of equal length, so that labels with few examples are not drowned.
        self.mixed = (near + sharp) / 2
        dual = np.linalg.solve(self.mixed + 0.8 * eye, t)
        self.balanced = dual / np.sqrt((dual * (self.mixed @ dual)).sum(0) + 1e-3)
        self.step = 1 / (self.mixed.sum(1) + 0.3)

        # All the texts of a label as one document, for BM25.
        present = np.sign(x[1])
        counts = present.T @ t
        spread, length = (counts > 0).sum(1, keepdims=True), counts.sum(0)
        damping = 1.2 * (0.25 + 0.75 * length / max(length.mean(), 1e-9))
        self.bm25 = np.log(1 + (k - spread + 0.5) / (spread + 0.5)) * counts / (counts + damping)

        # A word distribution for each label. It backs off to the labels that share words of its name.
        own, background = shares(counts.T), shares(present.sum(0, keepdims=True) + 0.5)
        kin = (related * (1 - np.eye(k))) ** 2
        borrowed = (kin @ own + 0.15 * background) / (kin.sum(1, keepdims=True) + 0.15)
        trust = (length / (length + 12))[:, None]
        model = 0.85 * (trust * own + (1 - trust) * borrowed) + 0.15 * shares(present[-k:])
        self.likelihood = (np.log(0.3 + 0.7 * model / background) * self.gains[1]).T

    def sharpen(self, x):
        return [unit(view * gain) for view, gain in zip(x, self.gains)]

    def reconstruct(self, near):
        """Each text as a non-negative mixture of examples, which compete to explain its words."""
        mix = ahead = np.zeros_like(near)
        for i in range(60):
            new = np.maximum(ahead + self.step * (near - ahead @ self.mixed - 0.3 * ahead), 0)
            mix, ahead = new, new + i / (i + 3) * (new - mix)
        return mix @ self.targets

    def evidence(self, x, mentions):
        k = len(self.parts)
        near, sharp = kernel(x, self.x), kernel(self.sharpen(x), self.sharp)
        mixed, present = (near + sharp) / 2, np.sign(x[1])
        length = np.sqrt(present.sum(1, keepdims=True) + 1)
        ridge, sharp_ridge = near @ self.dual, sharp @ self.sharp_dual
        # Words of label names: those that the text mentions, and those that similar texts imply.
        implied = np.clip((ridge + sharp_ridge) @ self.parts / 2, 0, 1)
        mass = self.named.sum(1) + 1e-9
        found = {
            "ridge": ridge,
            "sharp ridge": sharp_ridge,
            "balanced ridge": mixed @ self.balanced,
            "reconstruction": self.reconstruct(mixed),
            "centre": sharp @ self.targets / self.norms,
            "nearest": np.stack([near[:, self.y == i].max(1) for i in range(k)], 1),
            "name": near[:, -k:],
            "shared": unit(implied * self.named.max(0)) @ unit(self.named).T,
            "literal": mentions @ self.named.T / np.sqrt(mass),
            "covered": np.log(0.15 + np.maximum(0.7 * mentions, implied)) @ self.named.T / mass,
            "bm25": present @ self.bm25 / length,
            "likelihood": present @ self.likelihood / length,
        }
        return np.stack([found[name] for name in EVIDENCE], -1)


def blend(f, y):
    """Non-negative weights for held-out evidence, held near the prior. Rare labels count for more."""
    rows, weight = np.arange(len(y)), np.bincount(y)[y] ** -0.5
    weight /= weight.mean()
    w, pull = PRIOR.copy(), 18.0
    z = f @ w
    for _ in range(30):
        for j in range(len(w)):
            p = shares(np.exp(z - z.max(1, keepdims=True)))
            # An example that nothing explains should not steer the blend.
            care = weight * p[rows, y] / (p[rows, y] + 0.15 / f.shape[1])
            centred = f[..., j] - (p * f[..., j]).sum(1, keepdims=True)
            gradient = care @ centred[rows, y] - pull * (w[j] - PRIOR[j])
            change = max(-w[j], np.clip(gradient / (care @ (p * centred**2).sum(1) + pull), -0.1, 0.1))
            w[j] += change
            z += change * f[..., j]
    return w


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
        self.closed = bool(self.ctx.labels) or 2 * len(index) < len(real)
        self.rows = real + [(plain(label), label) for label in self.labels]
        self.n = n = len(real)
        self.y = y = np.array([index[label] for _, label in self.rows])
        texts = [x[:3000] for x, _ in self.rows]
        self.views = [Tfidf(a, texts) for a, _ in VIEWS]
        self.x = x = [view.transform(texts) for view in self.views]
        if not self.closed:
            return

        names = [set(stems(label)) for label in self.labels]
        self.vocabulary = sorted(set().union(*names))
        self.shapes = [triples(w) for w in self.vocabulary]
        self.likeness = {}
        parts = np.array([[w in name for w in self.vocabulary] for name in names], float)
        seen = Counter(w for text in texts for w in set(stems(text)))
        rarity = np.log(1 + len(texts) / (1 + np.array([seen[w] for w in self.vocabulary])))
        part_weights = np.sqrt(rarity * np.log(1 + len(names) / parts.sum(0)))
        self.retriever = Retriever(x, y, parts, part_weights)
        mentions = np.array([self.mentions(text) for text in texts])

        if n < 20:
            self.weights = PRIOR / np.maximum(self.retriever.evidence(x, mentions).std(1).mean(0), FLOOR)
            return
        folds = 12 if n <= 400 else 4
        order = np.argsort(y[:n], kind="stable")
        f = np.zeros((n, len(names), len(PRIOR)))
        for fold in range(folds):
            held = order[fold::folds]
            kept = np.setdiff1d(np.arange(len(y)), held)
            model = Retriever([v[kept] for v in x], y[kept], parts, part_weights)
            f[held] = model.evidence([v[held] for v in x], mentions[held])
        scale = np.maximum(np.sqrt(f.var(1).mean(0)), FLOOR)
        self.weights = blend(f / scale, y[:n]) / scale

    def mentions(self, text):
        """How nearly the text contains each word of the label names."""
        words = content(text)[:400]
        joined = {stem(a + b) for a, b in zip(words, words[1:]) if len(a) < 5}
        out = np.array([float(w in joined) for w in self.vocabulary])
        for word in {stem(w) for w in words}:
            if word not in self.likeness:
                own = triples(word)
                dice = np.array([2 * len(own & s) / max(len(own) + len(s), 1) for s in self.shapes])
                self.likeness[word] = np.where(dice >= 0.54, dice, 0)
            out = np.maximum(out, self.likeness[word])
        return out

    def repair(self, text):
        """Respells an unknown word as a known one that is a single slip away."""
        known, out = self.views[1].columns, []
        for word in tokens(text):
            if 5 < len(word) < 20 and word.isascii() and word.isalpha() and word not in GRAMMAR:
                if stem(word) not in known:
                    cuts = [(word[:i], word[i:]) for i in range(1, len(word) - 1)]
                    edits = [a + b[1] + b[0] + b[2:] for a, b in cuts] + [a + b[1:] for a, b in cuts]
                    edits += [a + c + b for a, b in cuts for c in "aeiou" + b[0]]
                    word = next((e for e in edits if len(stem(e)) > 4 and stem(e) in known), word)
            out.append(word)
        return " ".join(out)

    def retrieve(self, text):
        """Examples, the nearest first, and a draft label where the set is closed."""
        text = self.repair(text[:3000])
        x = [view.transform([text]) for view in self.views]
        order = np.argsort(-kernel(x, self.x)[0], kind="stable")
        if not self.closed:
            return [self.rows[i] for i in order if i < self.n][:4], None
        best = int(np.argmax(self.retriever.evidence(x, self.mentions(text)[None])[0] @ self.weights))
        own = [self.rows[i] for i in order if self.y[i] == best]
        return [own[i % len(own)] for i in range(2)], self.labels[best]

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
            if f" {name} " in f" {said} " or len(said) > 3 and name.startswith(said):
                return 0.85 + 0.15 * ratio
            return ratio

        label = max(self.labels, key=likeness)
        return label, likeness(label)

    def predict(self, text):
        shots, draft = self.retrieve(text)
        if not self.closed:
            return self.ask(text, shots, None, 120, 400, 0)
        reply = self.ask(text, shots, draft, 32, 48, 3)
        label, match = self.spell(reply)
        if match < 0.98:  # the reply names no label: ask again, with shorter texts
            again = self.ask(text, shots, draft, 20, 20, 5)
            other, closer = self.spell(again)
            if closer >= match:
                reply, label, match = again, other, closer
        return label if match >= (0.3 if self.ctx.labels else 0.9) else reply
