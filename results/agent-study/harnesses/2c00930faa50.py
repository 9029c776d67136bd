"""One shot, with the shot and the input both cut to the two words that they share.

In 004 and 005 the model gave the shot's label 28 times of 29 when the last shot's text equalled the query,
against 11 of 28 for one shot with other words, which is why 005 retried so often. Changed: both turns use
the shared words; term weights also count how few labels use a term. The answer is the reply, mapped by
spelling over all labels; a reply that names none is asked again. Retrieval does nearly all of the choosing.
Expected: about 0.62 at about 47 tokens.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

SIZE = 2
SYSTEM = "Label only."

FUNCTION = set(
    """a an the i im ive id me my mine we our you your he she it its they them their this that these those
    there is am are was were be been being do does did have has had having will would can could should may
    might to of in on at for from with by as and or but so if then than also very really just some any lot
    about because please like""".split()
)
WEAK = set("what which who how when where why not no up out get got need want know tell after all now".split())


def words(text):
    text = re.sub(r"n['’]t\b|(?<=\bcan)not\b", " not", text[:4000].lower())
    text = re.sub(r"\b(is|are|was|do|does|did|has|have|ca|wo|could)nt\b", r"\1 not", text)
    text = re.sub(r"\bwo not\b", "will not", re.sub(r"\bca not\b", "can not", text))
    text = re.sub(r"['’](?:s|m|ve|re|ll|d)\b", "", text)
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|[$€£%]", text)


def spoken(label):
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())) or label


def stem(word):
    word = re.sub(r"(?<=...)(?:ies|ied|(?<!s)s)$", "", word)
    word = re.sub(r"(?<=...)(?:ing|ed|ly|ness|e|y)$", "", word)
    return re.sub(r"(?<=..)([a-z])\1$", r"\1", word)[:6]


def worth(word):
    return 0.25 if word in FUNCTION else 0.7 if word in WEAK else 1.0


def features(text):
    """Character n-grams, stems, and pairs of neighbouring content stems. Function words count for little."""
    found = words(text)
    grams, stems = {}, {}
    for word in found:
        padded, weight = f" {word} ", worth(word)
        stems[stem(word)] = max(stems.get(stem(word), 0), weight)
        for n in (3, 4, 5):
            for i in range(len(padded) - n + 1):
                gram = padded[i : i + n]
                grams[gram] = max(grams.get(gram, 0), weight * min(1, 5 / len(word)) ** 0.25)
    content = [stem(w) for w in found if w not in FUNCTION]
    return grams, stems, {" ".join(sorted(pair)): 1.0 for pair in zip(content, content[1:])}


def clip(text, size):
    """At most `size` UTF-8 bytes, cut at a space where there is one."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut if cut == text or " " not in cut[size // 2 :] else cut.rpartition(" ")[0]


def match(a, b):
    """How far two stems look like forms of one word."""
    if a == b:
        return 1.0
    short, long = sorted((a, b), key=len)
    if len(short) >= 4 and long.startswith(short):
        return 0.8
    return 0.6 if len(short) >= 5 and a[:5] == b[:5] else 0.0


class Retriever:
    """Chooses the examples to show. Each label's own name counts as one more example of it."""

    # ridge, centroid, nearest, name cosine, name coverage, name evidence, group coverage, log group size
    PRIOR = np.array([3.0, 5.0, 1.0, 1.0, 1.0, 1.0, 2.0, 0.0])
    HOLD = np.array([0.3, 0.2, 0.5, 0.5, 1.0, 1.0, 0.5, 6.0])

    def __init__(self, memory, labels):
        memory = memory[-1000:]
        self.labels = list(dict.fromkeys([*(labels or ()), *(label for _, label in memory)]))
        self.n = n = len(memory)
        rows = memory + [(spoken(label), label) for label in self.labels]
        self.texts = [text for text, _ in rows]
        number = {label: i for i, label in enumerate(self.labels)}
        self.y = np.array([number[label] for _, label in rows])
        self.hot = np.eye(len(self.labels))[self.y]
        views = [features(text) for text in self.texts]

        self.groups = {}
        for row, c in zip(views, self.y):
            for v, view in enumerate(row):
                for f in view:
                    self.groups.setdefault(f"{v}{f}", Counter())[c] += 1
        self.idf = {
            f: 1 + math.log((1 + len(rows)) / (1 + sum(seen.values()))) for f, seen in self.groups.items()
        }
        for f, seen in self.groups.items():
            self.idf[f] = 0.5 * self.idf[f] + 0.5 * (1 + math.log((1 + len(self.labels)) / len(seen)))
        self.unseen = 1 + math.log(1 + len(rows))
        self.names = [row[1] for row in views[n:]]
        counts = Counter(s for name in self.names for s in name)
        self.rarity = {s: math.log(1 + len(self.names) / c) / math.log(1 + len(self.names)) for s, c in counts.items()}
        vectors, postings = [self.vector(row) for row in views], {}
        for i, vector in enumerate(vectors):
            for f, weight in vector.items():
                postings.setdefault(f, []).append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*p))) for f, p in postings.items()}

        kernel = np.array([self.similar(vector) for vector in vectors])
        inverse = np.linalg.inv(kernel + 0.6 * np.eye(len(rows)))
        self.dual = inverse @ self.hot
        self.squares = (kernel @ self.hot * self.hot).sum(0)
        self.blend = self.PRIOR.copy()
        if n >= 20:
            ridge = self.hot - self.dual / np.diag(inverse)[:, None]
            at = np.arange(0, n, 1 + n // 400)
            self.fit(np.array([self.signals(views[i][1], kernel[i], ridge[i], i) for i in at]), self.y[at])

    def vector(self, views):
        out = {}
        for v, (view, share) in enumerate(zip(views, (0.55, 0.33, 0.12))):
            part = {f"{v}{f}": w * self.idf.get(f"{v}{f}", self.unseen) ** 0.85 for f, w in view.items()}
            scale = math.sqrt(share) / (math.hypot(*part.values()) or 1)
            out.update((f, w * scale) for f, w in part.items())
        return out

    def similar(self, vector):
        out = np.zeros(len(self.texts))
        for f, weight in vector.items():
            if f in self.postings:
                rows, weights = self.postings[f]
                out[rows] += weight * weights
        return out

    def signals(self, stems, sims, ridge, skip=None):
        """One row of evidence for each label, with training example `skip` left out."""
        sims, squares, sizes, own = sims.copy(), self.squares.copy(), self.hot.sum(0), -1
        if skip is not None:
            own = self.y[skip]
            squares[own] += sims[skip] - 2 * sims @ self.hot[:, own]
            sizes[own] -= 1
            sims[skip] = 0
        centroid = sims @ self.hot / np.sqrt(np.maximum(squares, 1e-6))
        nearest = np.zeros(len(sizes))
        np.maximum.at(nearest, self.y, sims)
        hit = {s: max((match(s, q) for q in stems if q[0] == s[0]), default=0) for s in self.rarity}
        whole = np.array([sum(w * self.rarity[s] for s, w in name.items()) for name in self.names])
        named = np.array([sum(w * self.rarity[s] * hit[s] for s, w in name.items()) for name in self.names])
        covered, total = np.zeros(len(sizes)), 1.0
        for s, w in stems.items():
            seen = [c for c, k in self.groups.get("1" + s, {}).items() if k > (c == own)]
            if seen:
                weight = w * math.log((1 + len(sizes)) / len(seen))
                covered[seen] += weight
                total += weight
        columns = ridge, centroid, nearest, sims[self.n :], named / np.maximum(whole, 1e-6), named
        return np.stack([*columns, covered / total, np.log(sizes)], -1)

    def fit(self, x, y):
        """Softmax weights for the signals, by leave-one-out, held near the prior."""
        for _ in range(30):
            z = x @ self.blend
            p = np.exp(z - z.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            mean = np.einsum("ic,icf->if", p, x)
            slope = (x[np.arange(len(y)), y] - mean).sum(0) - self.HOLD * (self.blend - self.PRIOR)
            flat = x.reshape(-1, x.shape[-1])
            curve = (flat * p.reshape(-1, 1)).T @ flat - mean.T @ mean + np.diag(self.HOLD)
            step = np.linalg.solve(curve, slope)
            self.blend += 0.5 * step / max(1, np.abs(step).max() / 2)

    def search(self, text):
        """The best groups, as (label, score, texts with the nearest first)."""
        views = features(text)
        sims = self.similar(self.vector(views))
        scores = self.signals(views[1], sims, sims @ self.dual) @ self.blend
        order = np.argsort(-sims, kind="stable")
        return [
            (self.labels[c], scores[c], [self.texts[i] for i in order if self.y[i] == c])
            for c in np.argsort(-scores, kind="stable")[:3]
        ]

    def keywords(self, text, count, like=""):
        """The most telling words of a text, in order; those shared with `like` are preferred."""
        shared = {stem(w) for w in words(like)}
        found = {stem(w): w for w in words(text)}

        def weight(s):
            rare = self.idf.get("1" + s, 2) * worth(found[s]) ** 2 * min(len(found[s]), 5) ** 0.5
            return rare * (3 if s in shared else 1)

        kept = set(sorted(found, key=weight, reverse=True)[:count])
        return clip(" ".join(w for s, w in found.items() if s in kept) or text, 16 * count) or "-"


def ask(ctx, system, shots, text, max_tokens):
    """Shows the shots as earlier turns. If they do not fit, the prompt is shortened."""
    while True:
        turns = []
        for shown, label in shots:
            turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
        turns.append({"role": "user", "content": text})
        try:
            return str(ctx.llm(turns, system=system, temperature=0, max_tokens=max_tokens))
        except ValueError:
            if shots:
                shots = shots[1:]
            elif len(text) > 20:
                text = text[: len(text) // 2]
            else:
                raise


def read(reply, labels, closed):
    """The label spelt most like the reply, and how alike they are. Retrieval plays no part here."""
    line = reply.strip().split("\n")[0].strip()
    if line in labels:
        return line, 1.0
    if not line:
        return line, 0.0
    said = spoken(line)

    def likeness(label):
        name = spoken(label)
        ratio = SequenceMatcher(None, said, name, False).ratio()
        return max(ratio, 0.9 + 0.1 * ratio if f" {name} " in f" {said} " else 0)

    best = max(labels, key=likeness)
    score = likeness(best)
    return (best if closed or score > 0.97 else line), score


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.index = None

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        if self.memory or self.ctx.labels:
            self.index = Retriever(self.memory, self.ctx.labels)

    def answer(self, system, shots, text):
        label = shots[-1][1]
        wordy = re.fullmatch(r"[a-z_ ]+", label)
        room = min(96, 6 + len(label.encode()) // (2 if wordy else 1))
        reply = ask(self.ctx, system, shots, text, room)
        return read(reply, list(self.ctx.labels or self.index.labels), bool(self.ctx.labels))

    def excerpts(self, texts, query, count, size):
        """Keywords of the `count` examples that share most with the query, the closest last."""
        wanted = {stem(w) for w in words(query)}
        best = sorted(texts[:12], key=lambda t: -len(wanted & {stem(w) for w in words(t)}))
        return [self.index.keywords(best[i % len(best)], size, query) for i in range(count)][::-1]

    def shots(self, text, texts, size):
        """The input cut to keywords, and a shot text. Where possible both are the words that the two share."""
        found = {stem(w): w for w in words(text)}
        best, most = "", 0.0
        for example in texts[:6]:
            theirs = {stem(w) for w in words(example)}
            shared = " ".join(w for s, w in found.items() if s in theirs)
            if shared:
                key = self.index.keywords(shared, size)
                weight = sum(self.index.idf.get("1" + stem(w), 1) * worth(w) ** 2 for w in words(key))
                if weight > most:
                    best, most = key, weight
        if best:
            return best, [best]
        query = self.index.keywords(text, size)
        return query, self.excerpts(texts, query, 3, size)

    def predict(self, text):
        if self.index is None:
            return ask(self.ctx, self.ctx.instruction, [], clip(text, 600), 16).strip()
        label, _, texts = self.index.search(text)[0]
        plain = spoken(label)
        unique = self.ctx.labels and sum(spoken(other) == plain for other in self.index.labels) == 1
        query, shown = self.shots(text, texts, SIZE)
        first = self.answer(SYSTEM, [(s, plain if unique else label) for s in shown], query)
        if first[1] >= 0.9:
            return first[0]
        query, shown = self.shots(text, texts, 3)
        shown = self.excerpts(texts, query, 4, 2) + shown[-1:]
        second = self.answer("Reply with the category label only.", [(s, label) for s in shown], query)
        return (second if second[1] >= first[1] else first)[0]
