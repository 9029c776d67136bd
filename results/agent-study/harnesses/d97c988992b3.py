"""Retrieves the most relevant label's examples as earlier chat turns, and reads the model's reply by spelling.

A very small model follows a consistent run of turns, and is confused by a long list of labels. So the effort
goes into choosing the turns. Label names count as examples, which reaches labels that training never showed.
Retrieval compares spelling and also everyday senses, so that paraphrases and negations can match.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

SHOTS = 5
RIDGE = 0.5
CLOSE = 0.1  # a runner-up within this many logits is shown too
# Ridge on content words, on all words and on senses, centroid, nearest example, name likeness, name coverage,
# support from labels with similar names, pooled vocabulary.
PRIOR = np.array([2.0, 2.0, 1.8, 4.0, 0.7, 1.0, 1.3, 1.0, 3.0])

# A few hundred texts are too few for IDF to discount the function words on its own.
FUNCTION = set(
    """a an the i me my myself we us our you your he him his she her it its they them their this that these those
    am is are was were be been being have has had having do does did doing will would shall should could may might
    and or but so if as of to for with at on in by from about there also too very really just some any lot quite
    please s m ve d ll re""".split()
)
FORMS = dict(
    pair.split(":")
    for pair in """got:get gotten:get made:make sent:send took:take taken:take gave:give given:give went:go gone:go
    came:come saw:see seen:see shown:show felt:feel kept:keep found:find told:tell said:say knew:know known:know
    lost:lose paid:pay bought:buy sold:sell stole:steal stolen:steal broke:break broken:break wrote:write
    written:write threw:throw ate:eat ran:run using:use used:use going:go feet:foot children:child""".split()
)
SUFFIXES = "ications ication iness ations ation ness ings ing ied ies ily ed es ly s e y".split()

# Near-synonyms of everyday English. The first word of a line names the sense.
THESAURUS = """
fail failure unsuccessful reject decline deny denial refuse broken malfunction faulty
wait delay slow pending late yet still stuck awhile
wrong incorrect mistake error inaccurate false
lose misplace missing disappear vanish
get receive obtain acquire
arrive deliver delivery come
show appear display visible reflect
change edit alter modify amend adjust update
stop cancel halt abort quit
remove delete erase terminate
start begin initiate
allow permit accept approve
confirm verify prove validate
send transmit transfer
buy purchase
return revert reverse undo
find locate
join link connect attach
extra additional another
twice double duplicate repeat
strange odd weird unusual unfamiliar unknown suspicious
problem trouble issue difficulty difficult struggle
limit maximum restriction
why reason
big large huge enormous
small little tiny
fast quick rapid
often frequent regularly
always constant continuous persistent
severe intense extreme terrible awful
tired weary exhausted
worried anxious nervous afraid scared concerned
sad unhappy miserable
angry annoyed furious upset
happy glad pleased
good great excellent wonderful
child kid son daughter
"""
# What a word comes to mean when it is negated.
NEGATED = {
    "fail": "work function use able succeed successful accept allow let complete through",
    "wait": "arrive come receive show appear see update reflect deliver finish",
    "wrong": "right correct accurate match",
    "strange": "recognize recognise familiar",
    "lose": "find locate",
}
NEGATIONS = {"not", "no", "never"}


def words(text):
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())


def plain(text):
    return " ".join(words(text))


@lru_cache(maxsize=100000)
def stem(word):
    word = FORMS.get(word, word)
    for suffix in SUFFIXES:
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word[: -len(suffix)]
            break
    if len(word) > 3 and word[-1] == word[-2] and word[-1].isalpha():
        word = word[:-1]
    return word[:6]


SENSE = {stem(word): "~" + line.split()[0] for line in THESAURUS.splitlines() for word in line.split()}
OPPOSITE = {stem(word): "~" + sense for sense, line in NEGATED.items() for word in line.split()}


def tokens(text):
    text = text.replace("\u2019", "'")
    text = re.sub(r"(?i)\b(?:can'?t|cannot|unable)\b", "can not", text)
    text = re.sub(r"(?i)\bwon'?t\b", "will not", text)
    text = re.sub(r"(?i)\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    return words(text)


def content(text):
    found = tokens(text)
    return [word for word in found if word not in FUNCTION] or found


def stemmed(sequence):
    found = []
    for word in sequence:
        if re.search(r"[\u0e00-\u0e7f\u3040-\u9fff]", word):
            found += list(word)
        else:
            found.append(stem(word))
    return found


def pieces(sequence, sizes):
    padded = [f" {word} " for word in sequence]
    return [word[i : i + n] for word in padded for n in sizes for i in range(len(word) - n + 1)]


def stems(text):
    return stemmed(tokens(text))


def pairs(text):
    found = stems(text)
    return [a + " " + b for a, b in zip(found, found[1:])]


def grams(text):
    return pieces(tokens(text), (2, 3, 4, 5)) + re.findall(r"[^\w\s.,'\u2019-]", text)


def key_stems(text):
    return stemmed(content(text))


def key_pairs(text):
    """Content words that stand close together, in either order."""
    found = key_stems(text)
    return [" ".join(sorted(pair)) for gap in (1, 2) for pair in zip(found, found[gap:])]


def key_grams(text):
    return pieces(content(text), (3, 4, 5))


@lru_cache(maxsize=4096)
def senses(text):
    """Content stems, with synonyms merged and negations resolved within their clause."""
    found = []
    for clause in re.split(r"[.,;!?]", text):
        reach = 0
        for word in stemmed(w for w in tokens(clause) if w not in FUNCTION):
            if reach > 0 and word in OPPOSITE:
                found.append(OPPOSITE[word])
                reach = 0
                if word in SENSE:
                    found.append(SENSE[word])
            else:
                found.append("not" if word in NEGATIONS else SENSE.get(word, word))
                reach = 3 if word in NEGATIONS else reach - 1
    return tuple(found or key_stems(text))


def sense_pairs(text):
    found = senses(text)
    return [" ".join(sorted(pair)) for gap in (1, 2, 3) for pair in zip(found, found[gap:])]


@lru_cache(maxsize=200000)
def akin(a, b):
    """How nearly two stems are one word: equal, abbreviated, compounded or misspelled."""
    if a == b:
        return 1.0
    short, long = sorted((a, b), key=len)
    if len(short) < 4:
        return 0.0
    if long.startswith(short):
        return 0.8
    if long.endswith(short):
        return 0.5
    return 0.5 if a[0] == b[0] and SequenceMatcher(None, a, b).ratio() > 0.8 else 0.0


def fit(x, y):
    """Non-negative softmax weights for the signals, held near a rescaled PRIOR."""
    right = x[np.arange(len(y)), y]

    def chances(weights):
        logits = x @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        return p / p.sum(1, keepdims=True)

    def loss(scale):
        return -np.log(chances(scale * PRIOR)[np.arange(len(y)), y] + 1e-12).sum()

    centre = PRIOR * min((0.6, 0.8, 1.0, 1.25, 1.5), key=loss)
    weights = centre.copy()
    for _ in range(25):
        for f in range(len(weights)):
            p, column = chances(weights), x[:, :, f]
            mean = (p * column).sum(1)
            slope = (right[:, f] - mean).sum() - 0.4 * (weights[f] - centre[f])
            curve = ((p * column**2).sum(1) - mean**2).sum() + 0.4
            weights[f] = max(0.0, weights[f] + np.clip(slope / curve, -1, 1))
    return weights


def clip(text, size):
    """About `size` bytes of the text, on one line."""
    data = " ".join(text.split()).encode("utf-8", "ignore")
    cut = data[:size].decode("utf-8", "ignore")
    if len(data) > size and " " in cut[len(cut) // 2 :]:
        cut = cut.rpartition(" ")[0]
    return cut or "..."


def spelling(reply, labels):
    """The label spelled most like the reply, and how alike they are. Retrieval plays no part here."""
    if reply in labels:
        return reply, 1.0
    said = plain(reply)[:200]
    if not said:
        return reply, 0.0

    def likeness(label):
        name = plain(label)
        if name == said:
            return 1.0
        ratio = SequenceMatcher(None, said, name, False).ratio()
        if name and (f" {name} " in f" {said} " or (len(said) > 3 and name.startswith(said))):
            return 0.7 + 0.3 * ratio
        return 0.9 * ratio

    best = max(labels, key=likeness)
    return best, likeness(best)


class Index:
    """TF-IDF cosine similarity to a fixed set of texts."""

    def __init__(self, analyzer, texts):
        self.analyzer, self.size = analyzer, len(texts)
        counts = Counter(feature for text in texts for feature in set(analyzer(text)))
        self.idf = {feature: 1 + math.log((1 + self.size) / (1 + n)) for feature, n in counts.items()}
        postings = {}
        for i, text in enumerate(texts):
            for feature, weight in self.vector(text).items():
                postings.setdefault(feature, []).append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*found))) for f, found in postings.items()}

    def vector(self, text):
        weights = {f: (1 + math.log(n)) * self.idf[f] for f, n in Counter(self.analyzer(text)).items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {feature: weight / length for feature, weight in weights.items()}

    def near(self, text):
        total = np.zeros(self.size)
        for feature, weight in self.vector(text).items():
            rows, weights = self.postings[feature]
            total[rows] += weight * weights
        return total


class Pool:
    """BM25 over each label's pooled vocabulary. Words that few labels use count for most."""

    def __init__(self, texts, y, size, examples):
        self.counts, self.lengths = {}, np.zeros(size)
        for i, (text, c) in enumerate(zip(texts, y)):
            for word in set(key_stems(text)):
                self.counts.setdefault(word, Counter())[c] += 1 if i < examples else 2
                self.lengths[c] += 1

    def score(self, text, without=None):
        """`without` is the label from which this very text is left out."""
        present, lengths = sorted(set(key_stems(text))), self.lengths.copy()
        if without is not None:
            lengths[without] -= len(present)
        damping = 1.5 * (0.4 + 0.6 * lengths / max(lengths.mean(), 1))
        total, most = np.zeros(len(lengths)), 2.0
        for word in present:
            counts = np.zeros(len(lengths))
            for c, n in self.counts.get(word, {}).items():
                counts[c] = n - (c == without)
            if counts.any():
                share = counts[counts > 0] / counts.sum()
                weight = math.log(len(lengths) + 1) + (share * np.log(share)).sum()
                total += weight * counts / (counts + damping)
                most += weight
        return total / most


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        self.labels = list(dict.fromkeys([*(self.ctx.labels or []), *(label for _, label in self.memory)]))
        self.n = len(self.memory)
        self.docs = self.memory + [(plain(label) or label, label) for label in self.labels]
        texts = [text[:4000] for text, _ in self.docs]
        index = {label: i for i, label in enumerate(self.labels)}
        y = np.array([index[label] for _, label in self.docs])
        self.members = [np.flatnonzero(y == c) for c in range(len(self.labels))]
        self.onehot = np.eye(len(self.labels))[y]

        self.views = [
            [(Index(key_grams, texts), 0.5), (Index(key_stems, texts), 0.38), (Index(key_pairs, texts), 0.12)],
            [(Index(grams, texts), 0.55), (Index(stems, texts), 0.3), (Index(pairs, texts), 0.15)],
            [(Index(senses, texts), 0.68), (Index(sense_pairs, texts), 0.12), (Index(key_grams, texts), 0.2)],
        ]
        self.pool = Pool(texts, y, len(self.labels), self.n)

        # A word of a label's name matters as far as it tells that label from the others.
        names = [set(key_stems(label)) for label in self.labels]
        spread = Counter(word for name in names for word in name)
        idf = self.views[0][1][0].idf
        self.name_words = sorted(spread)
        rarity = [0.5 * (idf.get(w, 1) + 1 + math.log(len(names) / spread[w])) for w in self.name_words]
        table = np.array([[w in name for w in self.name_words] for name in names], float) * rarity
        self.cover = table / (3 + table.sum(1, keepdims=True))
        unit = table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
        self.kin = unit @ unit.T

        kernels = np.stack([self.similarity(text) for text in texts], axis=1)
        inverses = np.linalg.inv(kernels + RIDGE * np.eye(len(texts)))
        self.duals = inverses @ self.onehot
        kernel = kernels.mean(0)
        sums = kernel @ self.onehot
        self.mass = (sums * self.onehot).sum(0)

        # Learn how far to trust each signal on this task, leaving one example out at a time.
        rows = []
        held = list(range(0, self.n, self.n // 600 + 1))
        for i in held:
            near, mass = kernel[i].copy(), self.mass.copy()
            near[i] = 0
            mass[y[i]] += kernel[i, i] - 2 * sums[i, y[i]]
            ridges = [self.onehot[i] - dual[i] / inverse[i, i] for dual, inverse in zip(self.duals, inverses)]
            rows.append(self.signals(texts[i], near, ridges, mass, y[i]))
        self.weights = fit(np.array(rows), y[held]) if len(rows) >= 20 else PRIOR

    def similarity(self, text):
        return np.array([sum(share * index.near(text) for index, share in view) for view in self.views])

    def signals(self, text, near, ridges, mass, without=None):
        present = set(key_stems(text))
        initials = {}
        for word in present:
            initials.setdefault(word[0], []).append(word)
            initials.setdefault(word[-3:], []).append(word)
        found = [
            max((akin(w, other) for other in initials.get(w[0], []) + initials.get(w[-3:], [])), default=0.0)
            for w in self.name_words
        ]
        meant = set(senses(text))
        implied = [0.7 * (SENSE.get(w) in meant) for w in self.name_words]
        coverage = self.cover @ np.maximum(found, implied)
        centroid = near @ self.onehot / np.sqrt(np.maximum(mass, 1e-6))
        nearest = [near[members].max() for members in self.members]
        shared = self.kin @ np.mean(ridges, axis=0)
        pooled = self.pool.score(text, without)
        return np.column_stack([*ridges, centroid, nearest, near[self.n :], coverage, shared, pooled])

    def rank(self, text):
        both = self.similarity(text)
        near = both.mean(0)
        ridges = [row @ dual for row, dual in zip(both, self.duals)]
        return self.signals(text, near, ridges, self.mass) @ self.weights, near

    def examples(self, c, near):
        """The label's examples, nearest first; its name stands in where they are few."""
        members = sorted(self.members[c], key=lambda i: (i >= self.n, -near[i]))
        return [self.docs[i] for i in members[:SHOTS]]

    def ask(self, system, shots, text, shot_size, text_size):
        longest = max(len(label.encode()) for _, label in shots)
        room = min(96, max(16, longest + 2))
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": clip(shown, shot_size)}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": clip(text, text_size)})
            try:
                reply = str(self.ctx.llm(turns, system=system, max_tokens=room, temperature=0))
                return (reply.strip().splitlines() or [""])[0].strip()
            except ValueError:
                if shot_size > 40:
                    shot_size, text_size = shot_size * 2 // 3, text_size * 2 // 3
                elif len(shots) > 1:
                    shots = shots[1:]
                elif len(system) > 40:
                    system = system[: len(system) // 2]
                else:
                    raise

    def predict(self, text):
        scores, near = self.rank(text[:4000])
        order = np.argsort(-scores, kind="stable")
        likely = self.labels[order[0]]
        own = self.examples(order[0], near)
        shots = [own[i % len(own)] for i in range(SHOTS)][::-1]
        listed = [likely]
        if len(order) > 1 and scores[order[0]] - scores[order[1]] < CLOSE:
            shots.insert(0, self.examples(order[1], near)[0])
            listed.append(self.labels[order[1]])

        system = f"{clip(self.ctx.instruction, 240)}\nReply with the label alone. Likely: {'; '.join(listed)}"
        reply = self.ask(system, shots, text, 80, 160)
        answer, likeness = spelling(reply, self.labels)
        if likeness >= 0.95:
            return answer

        # The reply named no label: ask again, with shorter turns and a draft answer to confirm or change.
        draft = (text, likely)
        system = f"Reply with the label alone, spelled exactly. Likely: {likely}"
        reply = self.ask(system, [*shots[-2:], draft, shots[-1], draft], text, 70, 70)
        answer, likeness = spelling(reply, self.labels)
        return answer if self.ctx.labels or likeness >= 0.8 else reply
