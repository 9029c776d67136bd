"""A ranker that pools words between related labels, and the two demonstrations of 004 made shorter.

Ranking, changed from 005, to separate labels that share a topic. Three more kinds of evidence join the
leave-one-out blend: a word mixture of the class, similarly named classes and the name, in which a word counts
once however many sources have it; the share of a class's recurring words that the text has; and word pairs
of the name that lie close together in the text.
Prompt: two ordinary demonstrations, one cue from the input, and the label's shortest unambiguous run of words.
The ranker does nearly all the classifying, and the model is expected to repeat its proposal. The answer is
always the reply, mapped by spelling to any label. Only a reply that names no label is retried.
Expected: 0.66-0.72 at 48-55 tokens. Any real gain in accuracy is probably too small for this split to show.
"""

import math
import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

STOP = set("""a about after all also always am an and any are as at be because been before being both but by
can could did do does even for from get got had has have having he her here him his how however i if in
into is it its just ll lot me might more most much must my of often on or our please quite re really she
should so some such than that the their them then there these they this those to too us ve very was we
well were what when where which while who why will with would you your""".split())

# Plain English grammar: negations and irregular forms.
FORMS = dict.fromkeys("""no never cannot unable dont doesnt didnt isnt arent wasnt werent hasnt havent hadnt
cant couldnt wont wouldnt shouldnt""".split(), "not")
FORMS.update(pair.split(":") for pair in """went:go gone:go came:come made:make took:take taken:take gave:give
given:give saw:see seen:see shown:show known:know knew:know found:find thought:think told:tell said:say
kept:keep held:hold brought:bring began:begin begun:begin wrote:write written:write ran:run got:get
gotten:get felt:feel lost:lose sent:send paid:pay bought:buy broke:break broken:break chose:choose
chosen:choose grew:grow grown:grow built:build men:man women:woman children:child""".split())

# Starting weights: ridge, centroid, nearest example, name similarity, name coverage, ridge shared between
# similar names, name-word odds, class BM25 on words, class BM25 on characters, label without examples.
# Then: word mixture with related labels, share of the class's recurring words, word pairs of the name.
PRIOR = np.array([4.0, 3.0, 0.5, 0.7, 0.7, 1.5, 0.17, 1.2, 1.5, 0.3, 0.6, 0.7, 0.3])
SPREAD = np.array([2.5, 2.5, 1.5, 1.5, 1.5, 1.5, 0.25, 2.5, 2.5, 0.7, 0.5, 1.2, 0.5])


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text)


def plain(text):
    return " ".join(words(text))


def grams(tokens):
    padded = [f" {w} " for w in tokens]
    return [w[i:i + n] for w in padded for n in (3, 4, 5) for i in range(len(w) - n + 1)] or ["<>"]


def terms(text):
    found = words(re.sub(r"(?i)n['’]t\b", "nt", text))
    return [FORMS.get(w, w) for w in found] or text.split()


def content(text):
    found = terms(text)
    return [w for w in found if w not in STOP and len(w) > 1] or found


@lru_cache(maxsize=50000)
def stem(word):
    word = FORMS.get(word, word)
    if len(word) > 3:
        word = re.sub(r"(?<=[^su])s$", "", word)
    word = re.sub(r"(?<=...)(ication|ation|ness|ing|ion|ful|ed)$|(?<=....)(ment|al|ly)$", "", word)
    word = re.sub(r"(?<=...)(ie|[eiy])$", "", word)
    return re.sub(r"(?<=..)([a-z])\1$", r"\1", word)[:6]


def all_grams(text):
    return grams(terms(text))


def content_grams(text):
    return grams(content(text))


def content_stems(text):
    return [stem(w) for w in content(text)] or ["<>"]


def phrases(text):
    found = [stem(w) for w in terms(text)]
    return found + [a + " " + b for a, b in zip(found, found[1:])] or ["<>"]


def pairs(text, reach=1):
    """Unordered pairs of content words at most `reach` apart."""
    found = content_stems(text)
    return {frozenset(pair) for gap in range(1, reach + 1) for pair in zip(found, found[gap:])}


def clip(text, size):
    """At most `size` bytes, cut at a space where there is one."""
    raw = " ".join(text.split()).encode("utf-8", "ignore")
    cut = raw[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if len(raw) > size and " " in cut[len(cut) // 2:] else cut


def softmax(scores):
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


class Index:
    """One view of the documents: TF-IDF cosine to each document, and BM25 to each class."""

    def __init__(self, analyse, docs, y, classes):
        self.analyse, self.y, self.classes = analyse, y, classes
        counts = [Counter(analyse(doc)) for doc in docs]
        self.df = Counter(f for count in counts for f in count)
        self.lengths = np.array([len(count) for count in counts], float)
        self.totals = np.bincount(y, self.lengths, classes)
        postings = defaultdict(list)
        for i, count in enumerate(counts):
            for f, weight in self.vector(count).items():
                postings[f].append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*p))) for f, p in postings.items()}

    def idf(self, f):
        return 1 + math.log((1 + len(self.y)) / (1 + self.df.get(f, 1)))

    def vector(self, count):
        """Unseen features count in the length, as they do for a left-out training example."""
        weights = {f: (1 + math.log(n)) * self.idf(f) for f, n in count.items()}
        length = math.hypot(*weights.values()) or 1
        return {f: weight / length for f, weight in weights.items()}

    def near(self, text):
        scores = np.zeros(len(self.y))
        for f, weight in self.vector(Counter(self.analyse(text))).items():
            if f in self.postings:
                ids, values = self.postings[f]
                scores[ids] += weight * values
        return scores

    def bm25(self, text, out=None):
        """Each class is one document; training example `out` is left out of its class."""
        features = list(dict.fromkeys(self.analyse(text)))
        tf = np.zeros((len(features), self.classes))
        for row, f in zip(tf, features):
            if f in self.postings:
                row += np.bincount(self.y[self.postings[f][0]], minlength=self.classes)
        totals = self.totals.copy()
        if out is not None:
            tf[:, self.y[out]] -= 1
            totals[self.y[out]] -= self.lengths[out]
        tf = tf[tf.any(1)]
        # Rarity is the entropy over classes, so that a word frequent in one class is not discounted.
        share = tf / np.maximum(tf.sum(1, keepdims=True), 1)
        entropy = -(share * np.log(share + 1e-12)).sum(1)
        rarity = np.maximum(0.05, 1 - entropy / math.log(self.classes + 1))
        fill = tf / (tf + 1.5 * (0.3 + 0.7 * totals / totals.mean()))
        return rarity @ fill / max(1, len(features)) * 2


class Ranker:
    """A blend of lexical evidence for each label, fitted on leave-one-out scores."""

    def __init__(self, memory, labels):
        n, count = len(memory), len(labels)
        index = {label: c for c, label in enumerate(labels)}
        # Each label's name is one more document of its class.
        self.docs = [text for text, _ in memory] + [plain(l) or l for l in labels]
        self.y = y = np.array([index[label] for _, label in memory] + list(range(count)))
        self.n, self.sizes = n, np.bincount(y[:n], minlength=count)
        self.views = [Index(a, self.docs, y, count) for a in (all_grams, content_grams, phrases, content_stems)]
        self.kernel = kernel = np.array([self.near(doc) for doc in self.docs])
        self.onehot = onehot = np.eye(count)[y]
        self.inverse = np.linalg.inv(kernel + 0.5 * np.eye(len(y)))
        self.dual = self.inverse @ onehot
        self.sums = kernel @ onehot
        self.squares = (self.sums * onehot).sum(0)

        # Which words each name has, and how often a text has them when its label does or does not.
        names = [set(content_stems(doc)) for doc in self.docs[n:]]
        self.vocabulary = sorted(set().union(*names))
        self.named = np.array([[w in name for w in self.vocabulary] for name in names], float)
        self.rarity = np.array([self.views[3].idf(w) for w in self.vocabulary])
        vectors = self.named * (1 + np.log(count / self.named.sum(0)))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        self.kinship = vectors @ vectors.T
        seen = np.array([self.present(doc) for doc in self.docs[:n]]).reshape(n, len(self.vocabulary))
        due = self.named[y[:n]]
        self.tally = np.array([m.sum(0) for m in (seen * due, due, seen * (1 - due), 1 - due)])
        self.relatives = self.kinship**2 * (1 - np.eye(count))
        self.pairs = [pairs(doc) for doc in self.docs[n:]]
        # Words that recur within a class, and the number of its documents that have each.
        self.stems = [set(content_stems(doc)) for doc in self.docs]
        self.tallies = [Counter() for _ in labels]
        for c, found in zip(y, self.stems):
            self.tallies[c].update(found)
        self.cores = [self.core(tally, size) for tally, size in zip(self.tallies, self.sizes)]
        self.weights = self.fit() if n >= 20 else PRIOR

    def near(self, text):
        return sum(share * view.near(text) for share, view in zip((0.3, 0.3, 0.25, 0.15), self.views))

    def present(self, text):
        found = {stem(w) for w in terms(text)}
        return np.array([w in found for w in self.vocabulary], float)

    def core(self, tally, size):
        """The recurring words of a class, with weights that sum to less than one."""
        weights = {w: (k - 1) / max(1, size) * self.views[3].idf(w) for w, k in tally.items() if k > 1}
        total = 3 + sum(weights.values())
        return {w: weight / total for w, weight in weights.items()}

    def word_evidence(self, text, out):
        """How well each class explains the text's words, and how much of the class the text covers."""
        view, found = self.views[3], sorted(set(content_stems(text)))
        tf = np.array([[tally.get(w, 0) for tally in self.tallies] for w in found], float)
        totals, cores = view.totals.copy(), list(self.cores)
        if out is not None:
            c = self.y[out]
            tf[:, c] -= 1
            totals[c] -= view.lengths[out]
            cores[c] = self.core(self.tallies[c] - Counter(found), self.sizes[c] - 1)
        # A word may come from the class's examples, from those of similarly named classes, or from its name.
        slack = 0.5 * totals.mean()
        own = tf / (totals + slack)
        kin = tf @ self.relatives / (totals @ self.relatives + slack)
        name = np.array([[(w in s) / (1 + len(s)) for s in self.stems[self.n:]] for w in found])
        common = (tf.sum(1, keepdims=True) + 1) / (totals.sum() + len(view.df))
        mixture = np.log1p((own + 0.5 * kin + 0.1 * name) / common).sum(0) / math.sqrt(len(found) + 2)
        close = pairs(text, 2)
        return [
            mixture,
            [sum(core.get(w, 0) for w in found) for core in cores],
            [len(close & wanted) / (1 + len(wanted)) for wanted in self.pairs],
        ]

    def evidence(self, text, out=None):
        seen = self.present(text)
        tally, sizes, squares = self.tally, self.sizes.copy(), self.squares.copy()
        if out is None:
            near = self.near(text)
            ridge = near @ self.dual
        else:
            c = self.y[out]
            near = self.kernel[out].copy()
            squares[c] += near[out] - 2 * self.sums[out, c]
            near[out] = 0
            sizes[c] -= 1
            ridge = self.onehot[out] - self.dual[out] / self.inverse[out, out]
            due = self.named[c]
            tally = tally - np.array([seen * due, due, seen * (1 - due), 1 - due])
        nearest = np.zeros(len(sizes))
        np.maximum.at(nearest, self.y, near)
        # A name's word counts for its label when present, and against it when usual but absent.
        q = (tally[2] + 0.5) / (tally[3] + 10)
        usual = (tally[0].sum() + 1) / (tally[1].sum() + 3)
        p = np.maximum(q, (tally[0] + 3 * usual) / (tally[1] + 3))
        odds = np.where(seen > 0, np.log(p / q), np.log((1 - p) / (1 - q)))
        return np.column_stack([
            ridge,
            near @ self.onehot / np.sqrt(np.maximum(squares, 1e-9)),
            nearest,
            near[self.n:],
            self.named @ (seen * self.rarity) / (3 + self.named @ self.rarity),
            ridge @ self.kinship,
            self.named @ odds,
            self.views[3].bm25(text, out),
            self.views[1].bm25(text, out),
            sizes == 0,
            *self.word_evidence(text, out),
        ])

    def fit(self):
        """Non-negative softmax weights near the prior, by damped Newton steps."""
        ids = np.arange(self.n)[-400:]
        rows = np.array([self.evidence(self.docs[i], i) for i in ids])
        right = rows[np.arange(len(ids)), self.y[ids]].sum(0)
        flat, weights = rows.reshape(-1, len(PRIOR)), PRIOR.copy()
        for _ in range(25):
            p = softmax(rows @ weights)
            mean = np.einsum("ic,icf->if", p, rows)
            slope = right - mean.sum(0) - (weights - PRIOR) / SPREAD**2
            curve = flat.T @ (flat * p.reshape(-1, 1)) - mean.T @ mean + np.diag(SPREAD**-2)
            free = (weights > 0) | (slope > 0)
            if not free.any():
                break
            step = np.zeros(len(PRIOR))
            step[free] = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
            weights = np.maximum(0, weights + step / max(1.5, 2 * np.abs(step / SPREAD).max()))
        return weights

    def best(self, text):
        return int(np.argmax(self.evidence(text) @ self.weights))

    def keywords(self, text, c):
        """The words of a text, those most typical of class `c` first."""
        def value(word):
            ids = self.views[3].postings.get(stem(word), [np.zeros(0, int)])[0]
            inside = int((self.y[ids] == c).sum())
            return inside * inside / (len(ids) + 2) + 0.001 * bool(len(ids))

        return sorted(dict.fromkeys(content(text)), key=lambda w: -value(w)) or ["?"]


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.ready = False

    def learn(self, text, label):
        self.memory.append((text[:3000], label))
        self.ready = False

    def prepare(self):
        memory = self.memory[-1500:]
        self.labels = sorted(set(self.ctx.labels or ()) | {label for _, label in memory})
        self.names = [plain(label) for label in self.labels]
        self.shown = self.spellings()
        self.ranker = Ranker(memory, self.labels) if self.labels else None
        self.ready = True

    def spellings(self):
        """Each label as its shortest run of words that no other label contains."""
        if self.ctx.labels is None:
            return list(self.labels)
        shown = []
        for c, (label, name) in enumerate(zip(self.labels, self.names)):
            if not name or not label.isascii() or self.names.count(name) > 1 or re.search(r"\d", name):
                shown.append(label)
                continue
            parts = name.split()[:12]
            rivals = "|".join(f" {other} " for i, other in enumerate(self.names) if i != c)
            runs = [
                " ".join(parts[i:j + 1])
                for i in range(len(parts)) for j in range(i, len(parts))
                if not {parts[i], parts[j]} & (STOP | {"not"})
            ]
            runs = [run for run in runs if len(run) > 3 and f" {run} " not in rivals]
            shown.append(min(runs, key=lambda run: sum(1 + len(w) // 10 for w in run.split()), default=name))
        return shown

    def ask(self, system, turns):
        """`turns` are (role, text) pairs. The first ones are dropped if the prompt might not fit."""
        turns = [(role, clip(text, 200)) for role, text in turns]
        limit = min(96, 1 + max((size_of(text) for role, text in turns if role == "assistant"), default=15))
        room = self.ctx.context_window - 16 - limit - size_of(system)
        while len(turns) > 3 and sum(6 + size_of(text) for _, text in turns) > room:
            turns = turns[-3:] if len(turns) < 6 else turns[2:]
        messages = [{"role": role, "content": text} for role, text in turns]
        return str(self.ctx.llm(messages, system=system, max_tokens=limit, temperature=0, stop=["\n"])).strip()

    def read(self, reply):
        """The label nearest to the reply by spelling alone, and how near it is."""
        for spellings in (self.labels, self.shown):
            if reply in spellings:
                return self.labels[spellings.index(reply)], 1.0
        said = plain(reply[:200])
        if not said:
            return reply, 0.0
        if said in self.shown and said not in self.names:
            return self.labels[self.shown.index(said)], 0.99
        parts = set(content_stems(said))

        def likeness(name):
            ratio = SequenceMatcher(None, said, name, False).ratio()
            if name and f"{said} ".startswith(f"{name} "):
                return 0.9 + 0.1 * ratio
            if name and f" {name} " in f" {said} ":
                # A shortened name in the middle of a sentence may be an accident.
                return (0.85 if name in self.names else 0.7) + 0.1 * ratio
            own, idf = set(content_stems(name)), self.ranker.views[3].idf
            shared = 2 * sum(map(idf, own & parts)) / (sum(map(idf, own)) + sum(map(idf, parts)))
            return max(0.45 * (ratio + shared), 0.88 * (ratio >= 0.85) * ratio ** 0.2)

        scores = [max(map(likeness, {name, plain(shown)})) for name, shown in zip(self.names, self.shown)]
        c = int(np.argmax(scores))
        if scores[c] == 0 or (self.ctx.labels is None and self.names[c] != said):
            return reply, scores[c]
        return self.labels[c], scores[c]

    def cues(self, text, c):
        """Telling words of the input, except any whose echo would be read as the name of another label."""
        taken = {s for i in range(len(self.labels)) if i != c for s in (self.names[i], self.shown[i])}
        keys = self.ranker.keywords(text, c)
        keys = [w for w in keys if w not in taken] or keys
        if f" {self.shown[c]} " in f" {plain(text)} ":
            keys = [self.shown[c]] + [w for w in keys if w != self.shown[c]]
        return [clip(w, 28) or "?" for w in keys[:3]]

    def predict(self, text):
        if not self.ready:
            self.prepare()
        if not self.labels:
            return self.ask(clip(self.ctx.instruction, 150), [("user", clip(text, 150))])
        text = text[:3000]
        c = self.ranker.best(text)
        keys = self.cues(text, c)
        answer, score = self.read(self.ask(*self.first_prompt(keys[0], self.shown[c])))
        if score >= 0.85:
            return answer
        # The reply named no label: ask again, with four demonstrations and the label written in full.
        query, turns = clip(" ".join(keys[:2]), 28), []
        for cue in (keys[-1], keys[0], query, query):
            turns += [("user", cue), ("assistant", self.labels[c])]
        second, second_score = self.read(self.ask("Label.", turns + [("user", query)]))
        return second if second_score >= score else answer

    def first_prompt(self, cue, label):
        return "Label.", [("user", cue), ("assistant", label)] * 2 + [("user", cue)]


def size_of(text):
    """A cautious count of tokens, in any script."""
    letters = len(re.findall(r"[A-Za-z ]", text))
    return 1 + letters // 3 + len(text.encode("utf-8", "ignore")) - letters
