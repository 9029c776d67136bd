"""Learned retrieval picks short, consistent demonstrations; the model's reply gives the answer."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

# Signals: ridge, centroid, nearest example, likeness to the label's name, coverage of its words.
PRIOR = np.array([5.0, 6.0, 0.5, 1.0, 1.0])
SPREAD = np.array([2.5, 3.0, 1.5, 1.5, 1.0])
RIDGE = 0.5
FUNCTION_WORDS = set(
    "a an the i me my myself we our you your it its is am are was were be been being have has had do does did "
    "to of and or that this these those there so as at in on for with also very really just please m s ve d ll "
    "can could would will some".split()
)


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower().replace("\u2019", "'")
    text = re.sub(r"\b(?:can'?t|cannot)\b", "can not", text)
    text = re.sub(r"\bwon'?t\b", "will not", text)
    text = re.sub(r"\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    return " ".join(re.findall(r"[^\W_]+|[^\w\s.,'\"!?;:()/-]", text))


def stem(word):
    for suffix in ("ications", "ication", "ations", "ation", "ingly", "ness", "ment", "ing", "ied", "ies", "ed", "ly", "s"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3 and not (suffix == "s" and word.endswith("ss")):
            word = word[: -len(suffix)]
            break
    if len(word) > 3 and word[-1] in "eyi":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:6] if word.isalpha() else word


def content(text):
    return [word for word in plain(text[:5000]).split() if word not in FUNCTION_WORDS]


def stems(text):
    found = []
    for word in content(text):
        if re.search(r"[\u0e00-\u0eff\u3040-\u9fff]", word):
            found += [word[i : i + 2] for i in range(len(word))]
        else:
            found.append(stem(word))
    return found


def pairs(text):
    words = ["^"] + [stem(word) for word in plain(text[:5000]).split()] + ["$"]
    return [a + " " + b for a, b in zip(words, words[1:])]


def grams(text):
    padded = [f" {word} " for word in content(text)]
    return [word[i : i + n] for word in padded for n in (3, 4, 5) for i in range(len(word) - n + 1)]


def clip(text, size):
    """About `size` bytes, ending at a word where possible."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut if cut == text or " " not in cut[len(cut) // 2 :] else cut.rpartition(" ")[0]


def spelling(text):
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


class Index:
    """An inverted tf-idf index."""

    def __init__(self, analyzer, texts):
        self.analyzer, self.size = analyzer, len(texts)
        counts = Counter(feature for text in texts for feature in set(analyzer(text)))
        self.idf = {feature: 1 + math.log((1 + self.size) / (1 + n)) for feature, n in counts.items()}
        lists = {feature: ([], []) for feature in counts}
        for i, text in enumerate(texts):
            for feature, weight in self.vector(text).items():
                lists[feature][0].append(i)
                lists[feature][1].append(weight)
        self.postings = {feature: (np.array(rows), np.array(values)) for feature, (rows, values) in lists.items()}

    def vector(self, text):
        weights = {f: (1 + math.log(n)) * self.idf[f] for f, n in Counter(self.analyzer(text)).items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {feature: weight / length for feature, weight in weights.items()}

    def cosines(self, text):
        scores = np.zeros(self.size)
        for feature, weight in self.vector(text).items():
            rows, values = self.postings[feature]
            scores[rows] += weight * values
        return scores


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in self.memory)]))
        self.weights = PRIOR
        if not self.labels:
            return
        # Each label's name is one more example, so labels without any can still be found.
        self.rows = self.memory[-1500:] + [(plain(label) or label, label) for label in self.labels]
        self.n = n = len(self.rows) - len(self.labels)
        texts = [text for text, _ in self.rows]
        index = {label: c for c, label in enumerate(self.labels)}
        self.y = y = np.array([index[label] for _, label in self.rows])
        self.members = [np.flatnonzero(y == c) for c in range(len(self.labels))]

        self.views = [(Index(f, texts), share) for f, share in ((grams, 0.52), (stems, 0.35), (pairs, 0.13))]
        gram = np.array([self.similarity(text) for text in texts])

        self.onehot = onehot = np.eye(len(self.labels))[y]
        inverse = np.linalg.inv(gram + RIDGE * np.eye(len(y)))
        self.dual = inverse @ onehot
        self.mass = np.maximum(((gram @ onehot) * onehot).sum(0), 1e-6)

        bags = [set(stems(text)) for text in texts]
        self.name_words = []
        for bag in bags[n:]:
            rarity = {word: np.log(1 + len(bags) / sum(word in other for other in bags)) for word in bag}
            total = sum(rarity.values())
            self.name_words.append({word: value / total for word, value in rarity.items()})

        if n < 20 or len(self.labels) < 2:
            return
        # Mix the signals by their leave-one-out performance on the training stream.
        held = range(0, n, 1 + n // 500)
        table = []
        for i in held:
            near, mass = gram[i].copy(), self.mass.copy()
            mass[y[i]] = max(mass[y[i]] - 2 * near[self.members[y[i]]].sum() + near[i], 1e-6)
            near[i] = 0
            table.append(self.signals(near, onehot[i] - self.dual[i] / inverse[i, i], mass, bags[i]))
        self.weights = fit_mix(np.array(table), y[list(held)])

    def similarity(self, text):
        return sum(share * view.cosines(text) for view, share in self.views)

    def signals(self, near, ridge, mass, bag):
        nearest = np.zeros(len(self.labels))
        np.maximum.at(nearest, self.y, near)
        cover = [sum(value for word, value in name.items() if word in bag) for name in self.name_words]
        return np.column_stack([ridge, near @ self.onehot / np.sqrt(mass), nearest, near[self.n :], cover])

    def predict(self, text):
        if not self.labels:
            return self.ask([], text, 600).strip()
        near = self.similarity(text)
        scores = self.signals(near, near @ self.dual, self.mass, set(stems(text))) @ self.weights
        order = np.argsort(-scores, kind="stable")

        def examples(c, count):
            """The label's nearest examples, nearest last, repeated if it has too few."""
            ranked = sorted(self.members[c], key=lambda i: (i >= self.n, -near[i]))
            return [self.rows[ranked[k % len(ranked)]] for k in range(count)][::-1]

        shots = examples(order[0], 5)
        if len(order) > 1 and scores[order[0]] - scores[order[1]] < 0.1:
            shots = examples(order[1], 1) + shots[1:]  # A close rival is shown too.
        reply = self.ask(shots, text, 90)
        answer = self.named(reply)
        if answer is None:  # No label was named: ask again, with more and shorter turns.
            reply = self.ask(examples(order[0], 8), text, 32) or reply
            answer = self.named(reply)
        return self.closest(reply) if answer is None else answer

    def ask(self, shots, text, size):
        system = f"{clip(self.ctx.instruction, 200)} Reply with the label alone."
        longest = max((len(label.encode()) for _, label in shots), default=32)
        for _ in range(12):
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": clip(shown, size) or "-"}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": clip(text, size * 3 // 2) or "-"})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=min(64, max(16, longest // 2 + 4)))
                return str(reply).rpartition("</think>")[2].strip()
            except ValueError:
                shots, size = shots[1:] or shots, max(16, size * 4 // 5)
        return ""

    def named(self, reply):
        """The label that the reply's first line spells, if any."""
        line = reply.partition("\n")[0].strip()
        if line in self.labels:
            return line
        said = spelling(line)
        return next((label for label in self.labels if said and spelling(label) == said), None)

    def closest(self, reply):
        """The nearest label by spelling alone."""
        said = spelling(reply[:200])
        if not said:
            return reply

        def likeness(label):
            name = spelling(label)
            inside = len(name) if f" {name} " in f" {said} " else 0
            return inside, SequenceMatcher(None, said, name, False).ratio()

        best = max(self.labels, key=likeness)
        if self.ctx.labels is None and likeness(best) < (0, 0.7):
            return reply.partition("\n")[0].strip()
        return best


def fit_mix(table, truth):
    """Non-negative softmax weights, held near the prior; damped Newton steps, one weight at a time."""
    weights = PRIOR.copy()
    right = table[np.arange(len(truth)), truth]
    for _ in range(40):
        for k in range(len(weights)):
            logits = table @ weights
            p = np.exp(logits - logits.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            signal = table[:, :, k]
            mean = (p * signal).sum(1)
            slope = (mean - right[:, k]).sum() + (weights[k] - PRIOR[k]) / SPREAD[k] ** 2
            curve = ((p * signal**2).sum(1) - mean**2).sum() + 1 / SPREAD[k] ** 2
            weights[k] = max(0.0, weights[k] - np.clip(slope / curve, -1, 1))
    return weights if weights.any() and np.isfinite(weights).all() else PRIOR
