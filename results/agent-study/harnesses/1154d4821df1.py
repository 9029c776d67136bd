"""More use of label names in retrieval, and a single "What is ...?" turn.

Changed from 005: negations are normalised, and the fitted blend gains three scores (loose coverage of a
label's name, amount of the name matched, and ridge evidence shared between labels with similar names).
The prompt asks about the shortest unique words of the retrieved label and stops the reply at its verb. The
reply is read by spelling alone over all labels; if it names none, 004's prompt is the retry. The retrieved
label never replaces a reply, but the model is expected to restate it, not to judge it.
Expected: 0.62 to 0.68, any gain being where labels have few examples, at 27 to 35 tokens.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

# Words that a chatty reply may contain by chance, or that make a poor subject for a question.
CHATTY = set(
    """not no yes how why what when where who which by from into after before about up out can get term word
    phrase sorry context sure here hello help please question answer define definition mean means type
    common general refer refers unable""".split()
)
FUNCTION_WORDS = set(
    """a an the i me my myself you your we our he she his her it its they them their this that these those
    am is are was were be been being have has had having do does did will would could should and or but so
    also as of to in on at for with there very really just some s t m ve d ll re""".split()
)


def plain(text):
    """Lower-case words, with identifiers split and punctuation dropped."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W_]+", text.lower())) or text.strip()


def expand(text):
    """Writes English negations in one way, so that they match each other and the names of labels."""
    text = re.sub(r"(?i)\b(?:can['’]?t|cannot)\b", "can not", text)
    text = re.sub(r"(?i)\bwon['’]?t\b", "will not", text)
    return re.sub(r"(?i)\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n['’]?t\b", r"\1 not", text)


def resemblance(a, b):
    """How surely two words are forms or misspellings of each other."""
    if a == b:
        return 1.0
    least = min(len(a), len(b))
    if least < 3:
        return 0.0
    if roots(a) == roots(b):
        return 1.0
    if least < 4:
        return 0.0
    if a[:5] == b[:5] or a in b or b in a:
        return 0.8
    if a[0] == b[0] and abs(len(a) - len(b)) < 3 and SequenceMatcher(None, a, b).ratio() > 0.82:
        return 0.7
    return 0.0


def words(text):
    found = [w[:6] for w in plain(text).split()]
    return found or ["<empty>"]


def pairs(text):
    found = ["<s>"] + words(text)
    return [a + " " + b for a, b in zip(found, found[1:])]


def grams(text):
    padded = [" " + w + " " for w in plain(text).split()]
    found = [w[i : i + n] for w in padded for n in (2, 3, 4, 5) for i in range(len(w) - n + 1)]
    return found or ["<empty>"]


def size(text):
    """A rough count of tokens."""
    return sum(1 + len(p) // 9 if p.isascii() else len(p.encode()) for p in re.findall(r"[A-Za-z]+|\S", text))


def clip(text, budget):
    kept = ""
    for piece in re.findall(r"\s*(?:[A-Za-z]{1,20}|\S)", " ".join(text[:3000].split())):
        budget -= size(piece)
        if budget < 0:
            break
        kept += piece
    return kept or text[:1] or "-"


def stems(text):
    """Content words without their commonest endings."""
    found = []
    for word in plain(text).split():
        if word not in FUNCTION_WORDS:
            stem = re.sub(r"(?<=...)(ing|ed|es|ly|(?<!s)s|e|y)$", "", word)
            found.append(re.sub(r"(?<=..)([a-z])\1$", r"\1", stem)[:6])
    return found


def roots(text):
    """All words, without their commonest endings."""
    return tuple(re.sub(r"(?<=...)(ing|ed|es|(?<!s)s|e)$", "", w) for w in plain(text).split())


def spans(parts):
    return [(i, j) for i in range(len(parts)) for j in range(i + 1, min(len(parts), i + 8) + 1)]


def content_grams(text):
    return grams(" ".join(w for w in plain(text).split() if w not in FUNCTION_WORDS))


class Index:
    """TF-IDF cosine similarity to fixed texts. Features of the label names can count for more."""

    def __init__(self, analyzer, texts, names=()):
        self.analyzer, self.count = analyzer, len(texts)
        seen = Counter(f for t in texts for f in set(analyzer(t)))
        named = {f for name in names for f in analyzer(name)}
        self.unseen = 1 + math.log((1 + self.count) / 2)
        self.idf = {
            f: (1 + math.log((1 + self.count) / (1 + n))) * (1.5 if f in named else 1) for f, n in seen.items()
        }
        postings = {}
        for i, text in enumerate(texts):
            for f, value in self.vector(text).items():
                postings.setdefault(f, []).append((i, value))
        self.postings = {f: tuple(map(np.array, zip(*p))) for f, p in postings.items()}

    def vector(self, text):
        raw = {f: (1 + math.log(n)) * self.idf.get(f, self.unseen) for f, n in Counter(self.analyzer(text)).items()}
        length = math.hypot(*raw.values()) or 1
        return {f: value / length for f, value in raw.items() if f in self.idf}

    def similarity(self, text):
        scores = np.zeros(self.count)
        for f, value in self.vector(text).items():
            rows, values = self.postings[f]
            scores[rows] += value * values
        return scores


class Ranker:
    """Ranks labels for retrieval, by a blend of scores fitted to leave-one-out predictions."""

    # Ridge and centroid for each of three views; nearest example, name similarity, name coverage, BM25.
    # Then loose name coverage, the amount of the name matched, and ridge shared between similar names.
    PRIOR = np.array([2.0, 2.0, 2.0, 2.0, 1.0, 0.5, 0.5, 0.5, 0.3, 1.5, 0.7, 0.4, 0.7])

    def __init__(self, memory, labels):
        names = [plain(y) for y in labels]
        texts = [t for t, _ in memory] + names
        number = {y: i for i, y in enumerate(labels)}
        self.n = len(memory)
        self.y = np.array([number[y] for _, y in memory] + list(range(len(labels))))
        member = np.eye(len(labels))[self.y]
        self.views = [Index(grams, texts), Index(content_grams, texts, names), Index(stems, texts, names), Index(pairs, texts)]
        self.bags = [Counter(set(stems(t))) for t in texts]
        self.counts = {}
        for bag, y in zip(self.bags, self.y):
            for f in bag:
                self.counts.setdefault(f, np.zeros(len(labels)))[y] += 1
        self.lengths = np.array([len(bag) for bag in self.bags]) @ member
        in_names = Counter(f for bag in self.bags[self.n :] for f in bag)
        self.cover = {f: np.zeros(len(labels)) for f in in_names}
        for y, bag in enumerate(self.bags[self.n :]):
            worth = {f: math.log(1 + len(labels) / in_names[f]) for f in bag}
            for f in bag:
                self.cover[f][y] = worth[f] / (1 + sum(worth.values()))

        name_words = [set(name.split()) - FUNCTION_WORDS for name in names]
        self.vocabulary, self.matches = sorted(set().union(*name_words)), {}
        has = np.array([[w in found for w in self.vocabulary] for found in name_words], dtype=float)
        self.worth = has * np.log(1 + len(labels) / np.maximum(has.sum(0), 1))
        unit = self.worth / np.maximum(np.linalg.norm(self.worth, axis=1, keepdims=True), 1e-9)
        self.kin = unit @ unit.T
        np.fill_diagonal(self.kin, 0)
        self.kin /= np.maximum(np.linalg.norm(self.kin, axis=0), 1)

        kernels = np.array([self.similarities(t) for t in texts]).transpose(1, 0, 2)
        self.maps, held = [], []
        for kernel in kernels:
            inverse = np.linalg.inv(kernel + 0.5 * np.eye(len(texts)))
            ridge, sums, own = inverse @ member, kernel @ member, np.diag(kernel)[:, None]
            squares = (member * sums).sum(0)
            self.maps.append((ridge, member / np.sqrt(np.maximum(squares, 1e-6))))
            held.append(member - ridge / np.diag(inverse)[:, None])
            held.append((sums - member * own) / np.sqrt(np.maximum(squares - member * (2 * sums - own), 1e-6)))
        self.weights = self.PRIOR
        if self.n >= 20:
            rows = list(range(0, self.n, 1 + self.n // 500))
            table = [[h[i] for h in held] + self.extras(texts[i], kernels[1, i], i) + [held[2][i] @ self.kin] for i in rows]
            self.fit(np.array(table).transpose(0, 2, 1), self.y[rows])

    def similarities(self, text):
        chars, content, stem, pair = (view.similarity(text) for view in self.views)
        return [chars, 0.6 * content + 0.4 * stem, 0.4 * stem + 0.6 * pair]

    def extras(self, text, near, without=None):
        near, lengths, total = near.copy(), self.lengths.copy(), len(self.lengths)
        own = np.zeros(total)
        if without is not None:
            near[without] = 0
            own[self.y[without]] = 1
            lengths -= own * len(self.bags[without])
        nearest, cover, bm25 = np.zeros((3, total))
        np.maximum.at(nearest, self.y, near)
        damping = 1.5 * (0.25 + 0.75 * lengths / max(lengths.mean(), 1))
        found = sorted(set(stems(text)))
        for f in found:
            cover += self.cover.get(f, 0)
            if f in self.counts:
                count = self.counts[f] - own
                bm25 += math.log((1 + total) / (0.5 + (count > 0).sum())) * count / (count + damping)
        return [nearest, near[self.n :], cover, bm25 / (math.log(1 + total) * math.sqrt(1 + len(found))), *self.loose(text)]

    def loose(self, text):
        """The share and the amount of each label's name that a text contains, in any form."""
        found = plain(text).split()[:150]
        match = np.zeros(len(self.vocabulary))
        for word in set(found) - FUNCTION_WORDS:
            if word not in self.matches:
                self.matches[word] = np.array(
                    [resemblance(word, w) if w[0] == word[0] or w in word or word in w else 0 for w in self.vocabulary]
                )
            match = np.maximum(match, self.matches[word])
        joined = {a + b for a, b in zip(found, found[1:])}
        match = np.maximum(match, [w in joined for w in self.vocabulary])
        amount = self.worth @ match
        return amount / (1 + self.worth.sum(1)), amount / (2 * math.log(1 + len(self.worth)))

    def fit(self, table, right):
        """Softmax regression with non-negative weights, held near the prior."""
        weights, pull = self.PRIOR.copy(), 0.7
        target = table[np.arange(len(right)), right].sum(0)
        flat = table.reshape(-1, len(weights))

        def loss(w):
            return np.logaddexp.reduce(table @ w, axis=1).sum() - target @ w + pull / 2 * ((w - self.PRIOR) ** 2).sum()

        for _ in range(12):
            z = table @ weights
            p = np.exp(z - np.logaddexp.reduce(z, axis=1)[:, None])
            mean = (p[:, :, None] * table).sum(1)
            slope = mean.sum(0) - target + pull * (weights - self.PRIOR)
            curve = (flat * p.reshape(-1, 1)).T @ flat - mean.T @ mean + pull * np.eye(len(weights))
            free = (weights > 0) | (slope < 0)
            step = np.zeros(len(weights))
            step[free] = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
            weights = min((np.maximum(weights - rate * step, 0) for rate in (0, 0.1, 0.4, 1)), key=loss)
        self.weights = weights

    def rank(self, text):
        """The best label's number, and its training examples from the nearest."""
        near = self.similarities(text)
        table = [s @ m for s, maps in zip(near, self.maps) for m in maps] + self.extras(text, near[1])
        table.append(table[2] @ self.kin)
        best = int(np.argmax(self.weights @ np.array(table)))
        return best, sorted(np.flatnonzero(self.y[: self.n] == best), key=lambda i: -near[1][i])

    def cue(self, text, label, count):
        """The few words of a text that most tie it to a label."""
        found = [w for w in dict.fromkeys(plain(text).split()) if size(w) <= 3]

        def worth(word):
            stem = stems(word)
            if not stem:
                return -1
            seen = self.counts.get(stem[0])
            return 0 if seen is None else (seen[label] + 0.01) / (seen.sum() + 2) / size(word)

        kept = sorted(found, key=worth, reverse=True)[:count]
        return " ".join(w for w in found if w in kept) or clip(text, 3 * count)


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((expand(text[:3000]), label))

    def prepare(self):
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(y for _, y in self.memory)]))
        self.ranker = Ranker(self.memory, self.labels)
        self.full = {y: plain(y) for y in self.labels}
        taken = Counter(self.full.values())
        # A label is shown as its shortest opening words that no other label starts with.
        self.short = {}
        for label, name in self.full.items():
            if self.ctx.labels is None or taken[name] > 1:
                self.short[label] = label
                continue
            parts = name.split()
            heads = (" ".join(parts[:k]) for k in range(1, len(parts)))
            unique = (h for h in heads if len(h) >= 6 and sum(other.startswith(h) for other in taken) == 1)
            self.short[label] = next(unique, name)
        self.key = self.keys() if self.ctx.labels is not None else {}
        self.aliases = {}
        for label, key in self.key.items():
            for form in (key, self.short[label], self.full[label]):
                self.aliases.setdefault(roots(form), set()).add(label)

    def keys(self):
        """For each label with a wordy name, the shortest run of its words that no other name contains."""
        rooted = {y: roots(name) for y, name in self.full.items()}
        owners = Counter(run for r in rooted.values() for run in {r[i:j] for i, j in spans(r)})
        whole = Counter(rooted.values())
        weak = FUNCTION_WORDS | CHATTY
        keys = {}
        for label, name in self.full.items():
            parts, root = name.split(), rooted[label]
            if whole[root] > 1 or not name.isascii() or not re.search("[a-z]{3}", name):
                continue
            runs = [parts[i:j] for i, j in spans(parts) if owners[root[i:j]] == 1] + [parts]
            runs = [r for r in runs if any(len(w) > 2 and w not in weak for w in r)]
            if runs:
                best = min(runs, key=lambda r: sum(1 + max(0, len(w) - 7) / 4 for w in r)
                           + 0.8 * (r[0] in weak) + 0.8 * (r[-1] in weak) + 0.3 * (len(r[0]) < 4))
                keys[label] = " ".join(best)
        return keys

    def ask(self, system, shown, cues, query):
        limit = min(80, 2 * size(shown) + 3)
        while True:
            turns = []
            for cue in cues:
                turns += [{"role": "user", "content": cue}, {"role": "assistant", "content": shown}]
            turns.append({"role": "user", "content": query})
            try:
                return str(self.ctx.llm(turns, system=system, temperature=0, max_tokens=limit, stop=["\n"]))
            except ValueError:
                if not cues:
                    raise
                cues = cues[1:]

    def read(self, reply):
        """The label nearest to the reply and how near it is. Only spelling counts, over all labels."""
        reply = reply.strip()
        if reply in self.full:
            return reply, 2.0
        said = plain(reply[:400])
        if not said:
            return reply, 0.0
        heard = roots(said)
        for i, j in sorted(spans(heard), key=lambda s: (s[0], -s[1])):  # The first and longest name in it.
            named = self.aliases.get(heard[i:j], ())
            if len(named) == 1:
                return next(iter(named)), 1.5
        mine = Counter(grams(said))

        def likeness(label):
            name, short = self.full[label], plain(self.short[label])
            if said == name or (name.startswith(said) and said.startswith(short)):
                return 1.5
            theirs = Counter(grams(name))
            score = 2 * sum((mine & theirs).values()) / (sum(mine.values()) + sum(theirs.values()))
            if self.ctx.labels is not None and len(short) > 2 and f" {short} " in f" {said} ":
                return 0.85 + 0.15 * score
            return 0.7 * score + 0.3 * SequenceMatcher(None, said, name).ratio()

        best = max(self.labels, key=likeness)
        return best, likeness(best)

    def question(self, key, cue):
        """One turn. A word of the input takes the place of the long default system line."""
        prompt = f'What is "{key}"?'
        stop = [s for s in (" is", " refer", " are", ",") if s not in " " + key]
        return str(self.ctx.llm(prompt, system=cue, temperature=0, max_tokens=2 * size(key) + 4, stop=stop))

    def predict(self, text):
        text = expand(text[:3000])
        best, rows = self.ranker.rank(text)
        label = self.labels[best]
        shown, query = self.short[label], self.ranker.cue(text, best, 2)
        cues = [self.ranker.cue(self.memory[i][0], best, 2) for i in rows[:3]] or [query]
        if label in self.key:
            reply = self.question(self.key[label], self.ranker.cue(text, best, 1))
            retry = [cues[0], query]
        else:  # Open label sets, and names such as digits or letters, need the chat turns.
            reply = self.ask("Label only.", shown, [cues[0], query], query)
            retry = (cues * 3)[:3] + [query] * 2
        answer, fit = self.read(reply)
        if fit < 0.85:  # The reply names no label, so ask once more, with examples.
            again = self.ask("Label only.", shown, retry, query)
            other, other_fit = self.read(again)
            if other_fit >= fit:
                reply, answer, fit = again, other, other_fit
        if self.ctx.labels is None and fit < 0.85:
            return reply.strip()
        return answer
