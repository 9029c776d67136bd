"""A stacked retriever supplies examples and a draft turn; the model's reply is the answer."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

# ridge, centroid, name cosine, name coverage, related names, label-level BM25
PRIOR = np.array([5.5, 2.5, 0.5, 0.9, 1.0, 1.5])
PULL = np.array([0.6, 0.6, 1.5, 2.0, 1.5, 1.0])
MEMORY = 1500


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    text = re.sub(r"n['’]t\b", " not", text)
    return " ".join(re.findall(r"[^\W_]+", text)) or text.strip()


def stem(word):
    word = re.sub(r"(?<=\w{3})(?<!s)s$", "", word)
    word = re.sub(r"(?<=\w{3})(?:ing|ed|ly|ness|ment|ation|ion|ful)$", "", word)
    word = re.sub(r"(?<=\w{3})[eiy]+$", "", word)
    return re.sub(r"(?<=\w\w)([a-z])\1$", r"\1", word)[:6]


def stems(text):
    found = []
    for word in plain(text[:3000]).split():
        found += list(word) if re.search(r"[\u0e00-\u0eff\u3040-\u9fff]", word) else [stem(word)]
    return found or [""]


def pairs(text):
    """Adjacent words in order, and nearby words in any order."""
    words = stems(text)
    found = [a + " " + b for a, b in zip(["^", *words], words)]
    long = [word for word in words if len(word) > 2]
    return found + ["+".join(sorted((a, b))) for i, a in enumerate(long) for b in long[i + 1 : i + 3]]


def grams(text):
    words = [f" {word} " for word in plain(text[:3000]).split()]
    return [w[i : i + n] for w in words for n in (2, 3, 4, 5) for i in range(len(w) - n + 1)] or [""]


def clip(text, size):
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut.rpartition(" ")[0] if cut != text and " " in cut[len(cut) // 2 :] else cut


def spelled(reply, labels):
    """The label spelled most like the reply, and how alike they are. Retrieval plays no part."""
    if reply in labels:
        return reply, 1.0
    said = plain(reply[:300])
    if not said or not labels:
        return reply, 0.0

    def likeness(label):
        name = plain(label)
        ratio = SequenceMatcher(None, said, name, False).ratio()
        if f" {name} " in f" {said} " or (len(said) > 7 and name.startswith(said)):
            return 0.8 + 0.2 * ratio
        return ratio

    best = max(labels, key=likeness)
    return best, likeness(best)


class Index:
    """Tf-idf cosines between a text and every stored text."""

    def __init__(self, analyzer, texts):
        self.analyzer, self.size = analyzer, len(texts)
        counts = Counter(f for text in texts for f in set(analyzer(text)))
        self.idf = {f: 1 + math.log((1 + self.size) / (1 + n)) for f, n in counts.items()}
        postings = {}
        for i, text in enumerate(texts):
            for f, weight in self.vector(text).items():
                postings.setdefault(f, {})[i] = weight
        self.postings = {f: (np.array(list(p)), np.array(list(p.values()))) for f, p in postings.items()}

    def vector(self, text):
        counts = Counter(self.analyzer(text))
        weights = {f: (1 + math.log(n)) * self.idf[f] for f, n in counts.items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {f: weight / length for f, weight in weights.items()}

    def cosines(self, text):
        result = np.zeros(self.size)
        for f, weight in self.vector(text).items():
            rows, values = self.postings[f]
            result[rows] += weight * values
        return result


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        examples = self.memory[-MEMORY:]
        self.labels = sorted({*(self.ctx.labels or ()), *(label for _, label in examples)})
        if not self.labels:
            return
        index = {label: i for i, label in enumerate(self.labels)}
        names = [plain(label) for label in self.labels]
        self.n = n = len(examples)
        self.texts = texts = [text for text, _ in examples] + names
        self.y = np.array([index[label] for _, label in examples] + list(range(len(names))))
        member = np.eye(len(names))[self.y]
        self.sizes = member.sum(0)

        self.views = [(Index(f, texts), w) for f, w in ((grams, 0.48), (stems, 0.34), (pairs, 0.18))]
        words = self.views[1][0]
        self.vocabulary = {word: i for i, word in enumerate(sorted(words.idf))}
        self.counts = np.array([member[words.postings[word][0]].sum(0) for word in self.vocabulary])
        named = np.zeros((len(names), len(self.vocabulary)))
        for c, name in enumerate(names):
            named[c, self.known(name)] = 1
        named *= np.log(1 + len(names) / np.maximum(named.sum(0), 1))
        named *= np.sqrt([words.idf[word] for word in self.vocabulary])
        self.named = (named / np.maximum(named.sum(1, keepdims=True), 1e-9)).T
        # Labels whose names share words lend each other evidence.
        unit = named / np.maximum(np.linalg.norm(named, axis=1, keepdims=True), 1e-9)
        self.related = unit @ unit.T
        self.related /= np.maximum(self.related.sum(0), 1) ** 0.25

        kernel = self.nearness(texts)
        inverse = np.linalg.inv(kernel + 0.45 * np.eye(len(texts)))
        target = member - member.mean(0)
        self.dual = inverse @ target
        sums = kernel @ member
        norms = np.maximum((sums * member).sum(0), 1e-6)
        self.centroids = member / np.sqrt(norms)
        self.weights = PRIOR.copy()
        if n < 30 or len(names) < 2 or len(names) > 400:
            return

        # Each example is left out in turn, to learn how much each signal counts on this task.
        ridge = target - self.dual / np.diag(inverse)[:, None]
        x = []
        for i in range(n):
            own = kernel[i, i] * member[i]
            left = np.maximum(norms - 2 * sums[i] * member[i] + own, 1e-6)
            centroid = (sums[i] - own) / np.sqrt(left)
            x.append(self.signals(self.known(texts[i]), kernel[i], ridge[i], centroid, member[i]))
        x = np.array(x)
        share = self.sizes[self.y[:n]] ** -0.5
        share /= share.mean()
        true = x[np.arange(n), self.y[:n]]
        for _ in range(30):
            scores = x @ self.weights
            p = np.exp(scores - scores.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            mean = np.einsum("nc,ncf->nf", p, x)
            spread = (x - mean[:, None]).reshape(-1, len(PRIOR))
            hessian = spread.T @ (spread * (p * share[:, None]).reshape(-1, 1)) + np.diag(PULL)
            step = np.linalg.solve(hessian, share @ (true - mean) - PULL * (self.weights - PRIOR))
            self.weights = self.weights + 0.6 * step / max(1.0, np.abs(step).max())

    def known(self, text):
        return np.array(sorted({self.vocabulary[w] for w in stems(text) if w in self.vocabulary}), dtype=int)

    def nearness(self, texts):
        return np.array([sum(weight * view.cosines(text) for view, weight in self.views) for text in texts])

    def signals(self, words, near, ridge, centroid, left_out=0):
        sizes = self.sizes - left_out
        counts = self.counts[words] - left_out
        counts = counts[counts.sum(1) > 0]
        # A word counts for more when its uses are concentrated in few labels.
        rates = counts / (sizes + 1)
        rates /= rates.sum(1, keepdims=True)
        focus = np.log(len(sizes) + 1) + (rates * np.log(rates + 1e-12)).sum(1)
        bm25 = focus @ (counts / (counts + 0.3 + 0.9 * sizes / sizes.mean()))
        bm25 /= np.linalg.norm(focus) + 1
        balanced = ridge * (sizes.mean() / sizes) ** 0.15
        coverage = self.named[words].sum(0)
        return np.stack([balanced, centroid, near[self.n :], coverage**1.5, ridge @ self.related, bm25], -1)

    def retrieve(self, text):
        """The most relevant label and its examples, nearest first."""
        near = self.nearness([text])[0]
        x = self.signals(self.known(text), near, near @ self.dual, near @ self.centroids)
        best = int(np.argmax(x @ self.weights))
        rows = sorted(np.flatnonzero(self.y == best), key=lambda i: -near[i])
        return self.labels[best], [self.texts[i] for i in rows]

    def ask(self, shots, label, text):
        system = clip(self.ctx.instruction, 160) + "\nReply with the label alone."
        limit = min(64, len(label.encode()) * 2 // 3 + 8)
        while True:
            turns = []
            for shown in shots:
                turns.append({"role": "user", "content": f"Text: {shown}\nLabel?"})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": f"Text: {text}\nLabel?"})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=limit)
            except ValueError:
                if shots:
                    shots = shots[1:]
                elif len(text) > 20:
                    text = text[: len(text) // 2]
                else:
                    raise
                continue
            lines = str(reply).rpartition("</think>")[2].strip().splitlines()
            return lines[0].strip() if lines else ""

    def predict(self, text):
        if not self.labels:
            return self.ask([], " " * 24, clip(text, 600))
        draft, examples = self.retrieve(text)
        query = clip(text, 100)
        shots = [clip(example, 55) for example in (examples * 4)[:4]][::-1]
        # The last turn before the question is a draft: the same text with the retrieved label.
        reply = self.ask(shots + [query], draft, query)
        answer, likeness = spelled(reply, self.labels)
        if likeness < 1:
            # The reply was not a label: ask again, with more and shorter turns to show the format.
            query = clip(text, 24)
            shots = [clip(example, 24) for example in (examples * 5)[:5]][::-1]
            again = self.ask(shots + [query, query], draft, query)
            other, other_likeness = spelled(again, self.labels)
            if other_likeness >= likeness:
                reply, answer, likeness = again, other, other_likeness
        return answer if likeness > 0 and (self.ctx.labels or likeness >= 0.95) else reply
