"""Demonstrations come from a retriever that learns which words stand for the words of a label's name,
and discounts labels that attract everything. The answer is the model's reply, matched by spelling alone.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

# Ridge, centroid, name cosine, name coverage, related labels, BM25, implied name words, likelihood.
PRIOR = np.array([4.5, 4.5, 0.7, 0.9, 1.2, 1.5, 0.7, 0.5])
PULL = np.array([1.0, 0.7, 1.5, 1.5, 1.5, 1.0, 2.0, 3.0])
NEAR_TIE = 0.03
FUNCTION = set(
    "a an the i me my myself we our you your he she his her it its they them their this that these those "
    "am is are was were be been being have has had having do does did will would could should to of in on "
    "at with as and or but so if also too very really just some any there about please".split()
)
# Ordinary English inflection that suffix rules miss.
IRREGULAR = {
    form: forms.split()[0]
    for forms in (
        "begin began begun,break broke broken,bring brought,buy bought,catch caught,choose chose chosen,"
        "come came,eat ate eaten,fall fell fallen,feel felt,find found,forget forgot forgotten,"
        "get got gotten,give gave given,go went gone goes going,grow grew grown,hear heard,hold held,"
        "keep kept,know knew known,lose lost,make made,mean meant,pay paid,run ran,say said,see saw seen,"
        "sell sold,send sent,show shown,sleep slept,speak spoke spoken,spend spent,steal stole stolen,"
        "take took taken,tell told,think thought,throw threw thrown,try tried tries,use used using,"
        "write wrote written,child children,foot feet,man men,tooth teeth,woman women"
    ).split(",")
    for form in forms.split()[1:]
}


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def words(text):
    text = text[:3000].replace("\u2019", "'")
    text = re.sub(r"(?i)\b(?:can'?t|cannot)\b", "can not", text)
    text = re.sub(r"(?i)\bwon'?t\b", "will not", text)
    text = re.sub(r"(?i)\b(do|does|did|is|was|are|were|has|have|had|would|could|should)n'?t\b", r"\1 not", text)
    text = re.sub(r"(?i)(?<=\w)'(?:s|m|ve|re|ll|d)\b", "", text)
    found = re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\s\u0e00-\u0eff\u3040-\u9fff]+", plain(text))
    return found or text.split()


def stem(word):
    word = IRREGULAR.get(word, word)
    word = re.sub(r"(?<=\w{3})(?:ness|ful|ly|(?<!s)s)$", "", word)
    word = re.sub(r"(?<=\w{3})(?:ing|ed)$", "", word)
    word = re.sub(r"(?<=\w{4})(?:ment|ure)$", "", word)
    word = re.sub(r"(?<=\w{3})[eiy]+$", "", word)
    return re.sub(r"(?<=\w\w)([a-z])\1$", r"\1", word)[:6]


def features(tokens):
    """Character n-grams, stems, and pairs of stems. Function words count for less."""
    grams, stems, pairs = Counter(), Counter(), Counter()
    tokens = [(w, stem(w), 0.4 if w in FUNCTION else 1.0) for w in tokens]
    for word, root, weight in tokens:
        stems[root] += weight
        padded = f" {word} "
        for n in (3, 4, 5):
            for i in range(len(padded) - n + 1):
                grams[padded[i : i + n]] += weight * (4 / max(4, len(word))) ** 0.3
    for (_, a, u), (_, b, v) in zip([("", "^", 0.6), *tokens], tokens):
        pairs[f"{a} {b}"] += (u + v) / 2
    content = [root for _, root, weight in tokens if weight == 1]
    for i, a in enumerate(content):
        for gap, b in enumerate(content[i + 1 : i + 4]):
            pairs["+".join(sorted((a, b)))] += 0.8**gap
    return [{f: n if n < 1 else 1 + 0.6 * math.log(n) for f, n in bag.items()} for bag in (grams, stems, pairs)]


def softmax(scores):
    exp = np.exp(scores - scores.max(-1, keepdims=True))
    return exp / exp.sum(-1, keepdims=True)


def size(text):
    """A rough count of tokens."""
    return sum(0.26 if c.isascii() and (c.isalpha() or c == " ") else len(c.encode("utf-8", "ignore")) for c in text)


def clip(text, tokens):
    text = " ".join(text.split())[: int(tokens * 4) + 8]
    while text and size(text) > tokens:
        text = text.rpartition(" ")[0] if " " in text[-14:] else text[:-1]
    return text


def spelled(reply, labels):
    """The label spelled most like the reply, and how alike they are. Retrieval plays no part."""
    if reply in labels:
        return reply, 1.0
    said = plain(reply[:300])
    if not said or not labels:
        return reply, 0.0

    def likeness(label):
        name = plain(label)
        if name == said:
            return 1.0
        ratio = SequenceMatcher(None, said, name, False).ratio()
        if name and (f" {name} " in f" {said} " or (len(said) > 5 and name.startswith(said))):
            return 0.8 + 0.17 * ratio
        return ratio

    best = max(labels, key=likeness)
    return best, likeness(best)


class View:
    """Tf-idf cosines between a text and every stored text."""

    def __init__(self, bags):
        counts = Counter(f for bag in bags for f in bag)
        self.size = len(bags)
        self.idf = {f: 1 + math.log((1 + self.size) / (1 + n)) for f, n in counts.items()}
        self.rare = 1 + math.log((1 + self.size) / 2)
        postings = {}
        for i, bag in enumerate(bags):
            for f, w in self.vector(bag).items():
                postings.setdefault(f, {})[i] = w
        self.postings = {f: (np.array(list(p)), np.array(list(p.values()))) for f, p in postings.items()}

    def vector(self, bag):
        weights = {f: n * self.idf.get(f, self.rare) for f, n in bag.items()}
        length = math.hypot(*weights.values()) or 1
        return {f: w / length for f, w in weights.items()}

    def cosines(self, bags):
        result = np.zeros((len(bags), self.size))
        for row, bag in zip(result, bags):
            for f, w in self.vector(bag).items():
                if f in self.postings:
                    where, values = self.postings[f]
                    row[where] += w * values
        return result


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        examples = self.memory[-1500:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in examples)]))
        if not self.labels:
            return
        self.n = n = len(examples)
        k = len(self.labels)
        index = {label: i for i, label in enumerate(self.labels)}
        # A label's name is one more example of it.
        self.rows = examples + [(plain(label) or label, label) for label in self.labels]
        self.y = np.array([index[label] for _, label in self.rows])
        self.member = member = np.eye(k)[self.y]
        self.sizes = member.sum(0)

        # Two words of a name that someone wrote as one are split again.
        named = [words(text) for text, _ in self.rows[n:]]
        self.joined = {a + b: (a, b) for name in named for a, b in zip(name, name[1:]) if len(a + b) > 4}
        bags = [self.bags(text) for text, _ in self.rows]
        self.views = [View(view) for view in zip(*bags)]
        stems = self.views[1]
        self.lengths = np.array([len(bag[1]) for bag in bags]) @ member

        name_bags = [bag[1] for bag in bags[n:]]
        names = View(name_bags)
        self.kin = names.cosines(name_bags) * (1 - np.eye(k))
        self.name_words = list(names.idf)
        self.has = np.array([[f in bag for f in self.name_words] for bag in name_bags], dtype=float)
        share = np.array([[bag.get(f, 0) for f in self.name_words] for bag in name_bags], dtype=float)
        share *= np.array([names.idf[f] * stems.idf[f] ** 0.5 for f in self.name_words])
        self.share = share / np.maximum(share.sum(1, keepdims=True), 1e-9)

        kernel = self.nearness(bags)
        inverse = np.linalg.inv(kernel + 0.5 * np.eye(n + k))
        targets = member - member.mean(0)
        self.dual = inverse @ targets
        sums = kernel @ member
        self.norms = (sums * member).sum(0)
        self.weights, self.bias = PRIOR.copy(), np.zeros(k)
        if n < 30 or not 2 <= k <= 400:
            return

        # Each example is left out in turn, to learn how much each signal counts on this task.
        ridge = targets - self.dual / np.diag(inverse)[:, None]
        x = []
        for i in range(n):
            own = kernel[i, i] * member[i]
            norms = self.norms - 2 * sums[i] * member[i] + own
            centroid = (sums[i] - own) / np.sqrt(np.maximum(norms, 1e-6))
            x.append(self.signals(bags[i][1], kernel[i], ridge[i], centroid, member[i]))
        self.fit(np.array(x), member[:n])

    def fit(self, x, truth):
        true = np.einsum("ncf,nc->f", x, truth)
        for _ in range(30):
            p = softmax(x @ self.weights)
            mean = np.einsum("nc,ncf->nf", p, x)
            spread = (x - mean[:, None]).reshape(-1, len(PRIOR))
            hessian = spread.T @ (spread * p.reshape(-1, 1)) + np.diag(PULL)
            step = np.linalg.solve(hessian, true - mean.sum(0) - PULL * (self.weights - PRIOR))
            self.weights = np.maximum(self.weights + 0.5 * step / max(1.0, np.abs(step).max() / 2), 0)
        # A label that draws in other labels' examples is discounted, and an overlooked one is raised.
        if len(self.labels) >= 8:
            drawn = (softmax(x @ self.weights) * (1 - truth)).sum(0)
            self.bias = -0.45 * np.log((drawn + 0.5) / (drawn.mean() + 0.5))

    def bags(self, text):
        return features([part for word in words(text) for part in self.joined.get(word, (word,))])

    def nearness(self, bags):
        return sum(w * view.cosines(part) for w, view, part in zip((0.5, 0.32, 0.18), self.views, zip(*bags)))

    def signals(self, stems, near, ridge, centroid, own):
        """One row for each label. `own` marks the label of a training example that is being left out."""
        k = len(self.labels)
        sizes = self.sizes - own
        long = [s for s in stems if len(s) >= 4]
        said = np.zeros(len(self.name_words))
        for j, f in enumerate(self.name_words):
            if f in stems:
                said[j] = 1
            elif len(f) >= 4 and any(s.startswith(f) or f.startswith(s) for s in long):
                said[j] = 0.7

        postings = self.views[1].postings
        known = [f for f in stems if f in postings and len(postings[f][0]) > own.sum()]
        bm25, implied, likelihood = np.zeros(k), np.zeros(k), np.zeros(k)
        if known:
            counts = np.array([np.bincount(self.y[postings[f][0]], minlength=k) for f in known]) - own
            uses = counts.sum(1, keepdims=True)
            p = counts / uses
            weight = np.array([stems[f] for f in known])
            # A word spread evenly over many labels says little.
            worth = weight * (math.log(k + 1) + (p * np.log(p + 1e-12)).sum(1))
            scale = np.linalg.norm(worth) + 1e-6
            lengths = self.lengths - own * len(stems)
            damping = 1.2 * (0.3 + 0.7 * lengths / max(lengths.mean(), 1e-9))
            bm25 = 0.6 * worth @ (counts / (counts + damping)) / scale

            # A word used mostly under names that share a word is another way to say that word.
            base = sizes @ self.has / sizes.sum()
            lift = (counts @ self.has - uses * base) / ((uses + 1.5) * (1.001 - base))
            hinted = (np.clip(lift, 0, 1) * np.minimum(weight, 1)[:, None]).max(0)
            implied = self.share @ np.maximum(said, hinted)

            # Word rates of a label, backed off to labels with related names, then to all texts.
            overall = uses / max(lengths.sum(), 1)
            related = (counts @ self.kin + 40 * overall) / (lengths @ self.kin + 40)
            rates = (counts + 25 * related) / (lengths + 25)
            likelihood = 0.4 * worth @ np.log(0.25 + 0.75 * rates / overall) / scale

        ridge = ridge * (self.sizes.mean() / sizes) ** 0.15
        columns = [ridge, centroid, near[self.n :], self.share @ said, ridge @ self.kin, bm25, implied, likelihood]
        return np.stack(columns, 1)

    def retrieve(self, text):
        """Examples of the most relevant label, nearest first; on a near tie, also one of its rival."""
        if not self.labels:
            return [], []
        bags = self.bags(text)
        near = self.nearness([bags])[0]
        centroid = near @ self.member / np.sqrt(np.maximum(self.norms, 1e-6))
        x = self.signals(bags[1], near, near @ self.dual, centroid, np.zeros(len(self.labels)))
        scores = x @ self.weights + self.bias
        ranked = np.argsort(-scores, kind="stable")
        order = np.argsort(-near, kind="stable")
        found = [[self.rows[i] for i in order if self.y[i] == c] for c in ranked[:2]]
        tied = len(ranked) > 1 and scores[ranked[0]] - scores[ranked[1]] < NEAR_TIE
        return found[0], found[1][:1] if tied else []

    def excerpt(self, text, tokens, value):
        """The stretch of the text, within the budget, whose words are worth most."""
        parts = text[:3000].split()
        if size(" ".join(parts)) <= tokens:
            return " ".join(parts)
        roots = [{stem(w) for w in words(part) if w not in FUNCTION} for part in parts]
        costs = [size(part) + 0.26 for part in parts]
        best, start = -1.0, 0
        for i in range(len(parts)):
            seen, spent = set(), 0.0
            for j in range(i, len(parts)):
                spent += costs[j]
                if spent > tokens:
                    break
                seen |= roots[j]
            worth = sum(value.get(root, 0) for root in sorted(seen))
            worth *= 1.3 if i == 0 or parts[i - 1][-1] in ".?!" else 1
            if worth > best:
                best, start = worth, i
        return clip(" ".join(parts[start:]), tokens)

    def ask(self, shots, text, shot_tokens, text_tokens):
        value = {f: self.views[1].idf.get(f, 0) for f in self.bags(text)[1]} if self.labels else {}
        query = self.excerpt(text, text_tokens if shots else 200, value)
        shots = [(self.excerpt(shown, shot_tokens, value), label) for shown, label in shots]
        system = clip(self.ctx.instruction, 50) + "\nReply with the label alone."
        limit = int(min(64, 1.4 * max((size(label) for _, label in shots), default=8) + 6))
        room = min(384, self.ctx.context_window) - size(system) - size(query) - limit - 26
        while len(shots) > 1 and sum(size(shown) + size(label) + 15 for shown, label in shots) > room:
            shots = shots[1:]
        while True:
            turns = []
            for shown, label in shots:
                turns.append({"role": "user", "content": f"Text: {shown}\nLabel?"})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": f"Text: {query}\nLabel?"})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=limit)
            except ValueError:
                if not shots and len(query) < 20:
                    raise
                shots, query = shots[1:], query[: len(query) * 3 // 4]
                continue
            lines = str(reply).rpartition("</think>")[2].strip().splitlines()
            return lines[0].strip() if lines else ""

    def predict(self, text):
        examples, rival = self.retrieve(text)
        reply = self.ask(rival + (examples * 7)[:7][::-1], text, 13, 22)
        answer, likeness = spelled(reply, self.labels)
        if likeness < 0.98 and (self.ctx.labels or not reply):
            # The reply was no label: ask again, with more and shorter turns to show the format.
            again = self.ask((examples * 11)[:11][::-1], text, 6, 9)
            other, other_likeness = spelled(again, self.labels)
            if other_likeness >= likeness:
                reply, answer, likeness = again, other, other_likeness
        return answer if self.ctx.labels or likeness >= 0.95 else reply
