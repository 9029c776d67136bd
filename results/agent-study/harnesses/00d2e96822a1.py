"""A fitted ranker picks the examples and a draft label to show; the model's reply gives the answer."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

COMMON = frozenset(
    """a an the i me my myself we our you your it its they them their he she his her am is are was were be
    been being have has had having do does did to of and or so that this these those there also very really
    just quite please would could will s t m ve d ll with as at on in for some""".split()
)
WEAK = """about after all any but by can do even from get go how if into know like lot may might much need now
often out should still tell than then too up want what when where which while who why""".split()
# Starting weights of the signals in Harness.signals; cross-validation adjusts them for each task.
PRIOR = np.array([3.0, 3.0, 2.0, 3.0, 0.5, 2.0, 1.5, 1.0])
SYSTEM = "Reply with the label alone."


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:4000]).lower().replace("\u2019", "'")
    text = re.sub(r"\b(?:can't|cannot)\b", "can not", text).replace("won't", "will not")
    text = text.replace("n't", " not")
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|[^\w\s.,'\"-]", text)


def stem(word):
    for suffix in ("ications", "ication", "ations", "ation", "iness", "ness", "ment", "ing", "ies", "ied", "ed", "ly", "s"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3 and not word.endswith("ss"):
            word = word[: -len(suffix)]
            break
    if len(word) > 3 and word[-1] in "eyi":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:7]


def stems(text):
    return [stem(w) for w in words(text) if w not in COMMON]


def pairs(text):
    found = [stem(w) for w in words(text)]
    kept = stems(text)
    return found + [a + " " + b for a, b in zip(found, found[1:])] + [
        "+".join(sorted(p)) for p in zip(kept, kept[1:])
    ]


def grams(text):
    found = []
    for word in words(text):
        if word not in COMMON:
            padded = f" {word} "
            found += [padded[i : i + n] for n in (3, 4, 5) for i in range(len(padded) - n + 1)]
    return found


class Space:
    """A TF-IDF index of texts, in which function words count for less."""

    def __init__(self, analyzer, texts):
        self.analyzer, self.size = analyzer, len(texts)
        counts = Counter(f for text in texts for f in set(analyzer(text)))
        self.idf = {f: 1 + math.log((1 + self.size) / (1 + n)) for f, n in counts.items()}
        if analyzer is stems:
            for f in {stem(word) for word in WEAK} & self.idf.keys():
                self.idf[f] *= 0.65
        postings = {}
        for i, text in enumerate(texts):
            for f, weight in self.vector(text).items():
                postings.setdefault(f, []).append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*found))) for f, found in postings.items()}

    def vector(self, text):
        counts = Counter(self.analyzer(text))
        weights = {f: (1 + math.log(n)) * self.idf[f] for f, n in counts.items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {f: weight / length for f, weight in weights.items()}

    def __call__(self, texts, cover=False):
        """Cosines with the indexed texts or, with cover, the share of each that a text contains."""
        scores = np.zeros((len(texts), self.size))
        for row, text in zip(scores, texts):
            for f, weight in self.vector(text).items():
                where, values = self.postings[f]
                row[where] += values * (values if cover else weight)
        return scores


def clip(text, size):
    text = " ".join(text.split())
    short = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return short.rsplit(" ", 1)[0] if len(short) < len(text) and " " in short[size // 2 :] else short


def plain(text):
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.labels = list(self.ctx.labels or sorted({label for _, label in self.memory}))
        if not self.labels:
            return
        index = {label: i for i, label in enumerate(self.labels)}
        self.memory = [pair for pair in self.memory if pair[1] in index][-1500:]
        n, c = len(self.memory), len(self.labels)

        # Each label's name is one more example, so labels without examples can be found too.
        texts = [text for text, _ in self.memory] + self.labels
        self.y = np.array([index[label] for _, label in self.memory] + list(range(c)))
        self.spaces = [Space(analyzer, texts) for analyzer in (stems, grams, pairs)]
        self.kinship = Space(stems, self.labels)(self.labels)

        kernels, cover = self.compare(texts)
        self.model = self.fit(kernels, np.arange(n + c))
        self.weights = PRIOR
        if n >= 30 and 1 < c <= 400:
            folds = 20 if n + c <= 400 else 4
            order = np.argsort(self.y[:n], kind="stable")
            rows, truth = [], []
            for fold in range(folds):
                held = order[fold::folds]
                model = self.fit(kernels, np.setdiff1d(np.arange(n + c), held))
                rows.append(self.signals(model, [k[held] for k in kernels], cover[held]))
                truth.append(self.y[held])
            self.weights = blend(np.concatenate(rows), np.concatenate(truth))

    def compare(self, texts):
        word, char, pair = [space(texts) for space in self.spaces]
        cover = self.spaces[0](texts, cover=True)[:, len(self.memory) :]
        return [0.5 * word + 0.5 * char, 0.15 * word + 0.25 * char + 0.6 * pair], cover

    def fit(self, kernels, keep):
        onehot = np.eye(len(self.labels))[self.y[keep]]
        grids = [k[np.ix_(keep, keep)] for k in kernels]
        duals = []
        for grid in grids:
            dual = np.linalg.solve(grid + 0.02 + 0.5 * np.eye(len(keep)), onehot)
            # Evening out the lengths of the class vectors keeps frequent labels from crowding out rare ones.
            length = np.sqrt(np.maximum((dual * (grid @ dual)).sum(0), 1e-3))
            duals.append(dual / length**0.7)
        length = np.sqrt(np.maximum((onehot * (grids[0] @ onehot)).sum(0), 1e-3))
        return keep, duals, onehot / length

    def signals(self, model, kernels, cover):
        keep, duals, centres = model
        first, second = kernels[0][:, keep], kernels[1][:, keep]
        ridge = first @ duals[0]
        nearest = np.stack([second[:, self.y[keep] == j].max(1) for j in range(len(self.labels))], 1)
        name = kernels[0][:, len(self.memory) :]
        return np.stack(
            [ridge, second @ duals[1], ridge @ self.kinship, first @ centres, nearest, name, cover, cover**3 / 2], -1
        )

    def predict(self, text):
        if not self.labels:
            return str(self.ctx.llm(clip(text, 300), system=self.ctx.instruction)).strip()
        kernels, cover = self.compare([text])
        best = int(np.argmax(self.signals(self.model, kernels, cover)[0] @ self.weights))
        draft = self.labels[best]
        near = [self.memory[i][0] for i in np.argsort(-kernels[0][0, : len(self.memory)]) if self.y[i] == best]
        near = [clip(shown, 56) for shown in near[:3]] + [plain(draft) or draft]

        query = clip(text, 100)
        reply = self.ask(near[:2][::-1] + [query], draft, query)
        named = self.named(reply)
        if named is not None:
            return named
        query = clip(text, 48)
        reply = self.ask(near[:3][::-1] + [query] * 3, draft, query) or reply
        named = self.named(reply)
        if named is not None:
            return named
        if not reply or not self.ctx.labels:
            return reply
        return max(self.labels, key=lambda label: likeness(plain(reply), plain(label)))

    def ask(self, shots, draft, query):
        room = min(96, max(12, len(draft.encode()) // 2 + 6))
        while True:
            turns = []
            for shown in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": draft}]
            turns.append({"role": "user", "content": query})
            try:
                reply = self.ctx.llm(turns, system=SYSTEM, temperature=0, max_tokens=room)
                return str(reply).rpartition("</think>")[2].strip()
            except ValueError:
                if not shots:
                    raise
                shots = shots[1:]

    def named(self, reply):
        """The label that the reply spells out: the earliest, then the longest."""
        for form in (reply, reply.partition("\n")[0].strip(' *`".')):
            if form in self.labels:
                return form
        said = f" {plain(reply)} "
        found = [
            (said.find(f" {key} "), -len(key), label)
            for label in self.labels
            if (key := plain(label)) and f" {key} " in said
        ]
        return min(found)[2] if found else None


def likeness(reply, label):
    match = SequenceMatcher(None, reply[:200], label, False)
    return match.ratio() + match.find_longest_match().size / max(len(label), 1)


def blend(signals, truth):
    """Softmax regression over the signals, held near PRIOR, by damped Newton steps."""
    weights, pull = PRIOR.copy(), 0.7
    right = signals[np.arange(len(truth)), truth].sum(0)
    flat = signals.reshape(-1, len(PRIOR))
    for _ in range(30):
        scores = signals @ weights
        p = np.exp(scores - scores.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        mean = (signals * p[..., None]).sum(1)
        slope = mean.sum(0) - right + pull * (weights - PRIOR)
        curve = flat.T @ (flat * p.reshape(-1, 1)) - mean.T @ mean + pull * np.eye(len(PRIOR))
        step = np.linalg.solve(curve, slope)
        weights -= 0.5 * step / max(1.0, np.abs(step).max() / 2)
    return weights if np.isfinite(weights).all() else PRIOR
