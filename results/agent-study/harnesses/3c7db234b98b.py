"""A learned retriever picks a few consistent examples; the model answers after seeing them as chat turns."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

FUNCTION_WORDS = frozenset(
    """a about all also am an and any are as at be because been being but by can could did do does for from get
    had has have he her his how i if in into is it its just me my of on or our please really she should so some
    than that the their them then there these they this those to too us very was we were what when which while
    will with would you your""".split()
)
SHOTS = 4
MAX_MEMORY = 1200
RIDGE = 0.5
# Starting weights of the signals in Harness.signals; leave-one-out fitting adapts them to the task.
PRIOR = np.array([3.0, 2.0, 0.5, 4.0, 2.0, 0.5, 1.0, 1.0, 1.0, 0.0])


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:4000]).lower().replace("\u2019", "'")
    text = re.sub(r"\b(?:can't|cannot|cant)\b", "can not", text).replace("won't", "will not")
    text = re.sub(r"n't\b", " not", text)
    text = re.sub(r"'(?:s|m|ve|re|ll|d)\b", "", text)
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|[$\u00a3\u20ac%]", text)


def stem(word):
    for _ in range(2):
        for suffix in ("ness", "ment", "ing", "ion", "ies", "ied", "ed", "ly", "s"):
            if word.endswith(suffix) and len(word) - len(suffix) >= 3 and not word.endswith(("ss", "eed")):
                word = word[: -len(suffix)]
                break
    if len(word) > 3 and word[-1] in "ey":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:6] if word.isalpha() else word


def salience(word):
    return 0.5 if word in FUNCTION_WORDS else 1.0


def stems(text):
    return {stem(word): salience(word) for word in words(text)}


def word_features(text):
    found = stems(text)
    sequence = [stem(word) for word in words(text)]
    for a, b in zip(sequence, sequence[1:]):
        found[a + " " + b] = 0.55 * math.sqrt(found[a] * found[b])
    return found


def char_features(text):
    found = Counter()
    for word in words(text) or text[:4000].split():
        padded = f" {word} "
        weight = salience(word) * min(1.0, 5 / len(word)) ** 0.3
        for n in (2, 3, 4, 5):
            for i in range(len(padded) - n + 1):
                found[padded[i : i + n]] += weight
    return {gram: n if n <= 1 else 1 + 0.6 * math.log(n) for gram, n in found.items()}


class Index:
    """Cosine similarity of tf-idf vectors."""

    def __init__(self, features, texts, floor=0.0):
        self.features, self.floor = features, floor
        rows = [features(text) for text in texts]
        counts = Counter(key for row in rows for key in row)
        self.unseen = 1 + math.log(1 + len(rows))
        self.idf = {key: self.unseen - math.log(1 + n) for key, n in counts.items()}
        self.size = len(rows)
        postings = {}
        for i, row in enumerate(rows):
            for key, value in self.weigh(row).items():
                postings.setdefault(key, {})[i] = value
        self.postings = {key: (np.array(list(p)), np.array(list(p.values()))) for key, p in postings.items()}
        self.gram = np.zeros((self.size, self.size))
        for ids, values in self.postings.values():
            self.gram[ids[:, None], ids] += values[:, None] * values

    def weigh(self, row):
        row = {key: n * self.idf.get(key, self.unseen) for key, n in row.items()}
        length = math.hypot(self.floor, *row.values()) or 1
        return {key: n / length for key, n in row.items()}

    def similar(self, text):
        sims = np.zeros(self.size)
        for key, value in self.weigh(self.features(text)).items():
            if key in self.postings:
                ids, values = self.postings[key]
                sims[ids] += value * values
        return sims


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.labels = None

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        memory = self.memory[-MAX_MEMORY:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in memory)]))
        if not self.labels:
            return
        n = self.n = len(memory)
        # Each label's name is one more example of it, so labels with no training example can be found.
        self.docs = memory + [(" ".join(words(label)) or label, label) for label in self.labels]
        texts = [text for text, _ in self.docs]
        number = {label: i for i, label in enumerate(self.labels)}
        self.y = np.array([number[label] for _, label in self.docs])
        self.members = [np.flatnonzero(self.y == c) for c in range(len(self.labels))]
        self.Y = np.zeros((len(texts), len(self.labels)))
        self.Y[np.arange(len(texts)), self.y] = 1

        names = [stems(label) for label in self.labels]
        self.named = Counter(key for name in names for key in name)
        self.names = []
        for name in names:
            name = {key: w * math.log(1 + len(names) / self.named[key]) for key, w in name.items()}
            total = sum(name.values()) + 1
            self.names.append({key: w / total for key, w in name.items()})

        # How much each word is concentrated in a few labels.
        self.spread = {}
        for text, c in zip(texts, self.y):
            for key in stems(text):
                self.spread.setdefault(key, Counter())[int(c)] += 1
        self.sizes = self.Y.sum(0)

        self.indexes = [
            Index(char_features, texts),
            Index(word_features, texts),
            Index(self.name_features, texts, floor=3.0),
        ]
        grams = [index.gram for index in self.indexes]
        inverses = [np.linalg.inv(gram + RIDGE * np.eye(len(texts))) for gram in grams]
        self.duals = [inverse @ self.Y for inverse in inverses]
        self.masses = [((gram @ self.Y) * self.Y).sum(0) for gram in grams]

        self.weights = PRIOR
        held = [i for i in range(0, n, 1 + n // 500) if self.ctx.labels or self.sizes[self.y[i]] > 2]
        if len(held) >= 20 and len(self.labels) <= 500:
            table = []
            for i in held:
                ridges = [self.Y[i] - dual[i] / inverse[i, i] for dual, inverse in zip(self.duals, inverses)]
                table.append(self.signals(texts[i], [gram[i] for gram in grams], ridges, i))
            self.weights = fit(np.array(table), self.y[held])

    def name_features(self, text):
        return {key: w for key, w in stems(text).items() if key in self.named}

    def signals(self, text, sims, ridges, held=None):
        """One row of evidence per label; `held` is a training example to leave out."""
        sims = [sim.copy() for sim in sims]
        centroids = []
        for sim, mass in zip(sims[:2], self.masses):
            mass = mass.copy()
            if held is not None:
                c = self.y[held]
                mass[c] += sim[held] - 2 * sim[self.members[c]].sum()
                sim[held] = 0
            centroids.append(sim @ self.Y / np.sqrt(np.maximum(mass, 1e-6)))
        mixed = (sims[0] + sims[1]) / 2
        nearest = np.array([mixed[members].max() for members in self.members])

        present = stems(text)
        coverage = np.array([sum(w for key, w in name.items() if key in present) for name in self.names])

        sizes = self.sizes.copy()
        if held is not None:
            sizes[self.y[held]] -= 1
        bayes = np.zeros(len(sizes))
        for key, w in present.items():
            counts = np.zeros(len(sizes))
            for c, count in self.spread.get(key, {}).items():
                counts[c] = count
            if held is not None:
                counts[self.y[held]] -= 1
            if counts.sum() > 0:
                base = (counts.sum() + 0.5) / sizes.sum()
                bayes += w * np.log((counts + 4 * base) / (sizes + 4) / base)
        bayes /= 2 * math.sqrt(len(present) + 1)
        return np.stack([*ridges, *centroids, nearest, sims[0][self.n :], coverage, bayes, sizes == 1], 1)

    def retrieve(self, text):
        sims = [index.similar(text) for index in self.indexes]
        ridges = [sim @ dual for sim, dual in zip(sims, self.duals)]
        best = int(np.argmax(self.signals(text, sims, ridges) @ self.weights))
        closeness = sims[0] + sims[1]
        pool = self.members[best]
        if not self.ctx.labels and len(self.labels) > 0.6 * self.n:
            pool = range(self.n)  # Answers rarely repeat: show the plain neighbours.
        ranked = sorted(pool, key=lambda i: (i >= self.n, -closeness[i]))
        return [self.docs[i] for i in (ranked * SHOTS)[:SHOTS]][::-1]

    def ask(self, system, shots, text, width):
        longest = max((len(label.encode()) for _, label in shots), default=30)
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": clip(shown, width)}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": clip(text, width * 3 // 2)})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=min(48, max(16, longest // 2 + 4)))
                return str(reply).strip().split("\n")[0].strip()
            except ValueError:
                if width > 40:
                    width //= 2
                elif shots:
                    shots = shots[1:]
                else:
                    raise

    def predict(self, text):
        if self.labels is None:
            self.prepare()
        shots = self.retrieve(text) if self.labels else []
        system = clip(self.ctx.instruction, 240) + " Reply with the label alone."
        reply = self.ask(system, shots, text, 100)
        if shots and not any(plain(reply) == plain(label) for label in self.labels):
            # The reply is no label: ask again, with more and shorter turns to make the format clear.
            try:
                reply = self.ask("Reply with the same label as before.", shots + shots[-2:], text, 36) or reply
            except Exception:
                pass
        return nearest_label(reply, self.ctx.labels or self.labels, bool(self.ctx.labels))


def fit(table, y):
    """Softmax over labels with weights shared by all labels, pulled towards PRIOR."""
    rows = np.arange(len(y))
    pull = np.array([0.5, 0.5, 1.0, 0.4, 0.5, 1.0, 1.0, 1.0, 1.5, 1.0])

    def evaluate(w):
        z = table @ w
        z -= z.max(1, keepdims=True)
        z -= np.log(np.exp(z).sum(1, keepdims=True))
        return -z[rows, y].sum() + pull @ (w - PRIOR) ** 2 / 2, np.exp(z)

    w = PRIOR.copy()
    for _ in range(20):
        loss, p = evaluate(w)
        mean = np.einsum("nc,ncf->nf", p, table)
        gradient = (mean - table[rows, y]).sum(0) + pull * (w - PRIOR)
        centred = ((table - mean[:, None]) * np.sqrt(p)[:, :, None]).reshape(-1, len(w))
        step = np.linalg.solve(centred.T @ centred + np.diag(pull), gradient)
        for rate in (1, 0.5, 0.25, 0.1, 0.02):
            if evaluate(w - rate * step)[0] < loss - 1e-6:
                w = w - rate * step
                break
        else:
            break
    return w


def clip(text, width):
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    head = text[:width]
    return (head.rpartition(" ")[0] if " " in head[width // 2 :] else head).rstrip(",.;") + "."


def plain(text):
    return " ".join(re.findall(r"[^\W_]+", text.lower())) or text


def nearest_label(reply, labels, closed):
    """The label spelled most like the reply."""
    if not reply or reply in labels:
        return reply
    said = plain(reply)[:200]
    for label in labels:
        if plain(label) == said:
            return label
    if not closed:
        return reply

    def likeness(label):
        name = plain(label)
        whole = len(name) if f" {name} " in f" {said} " else 0
        return SequenceMatcher(None, said, name, False).ratio() + 0.5 * bool(whole), whole

    return max(labels, key=likeness)
