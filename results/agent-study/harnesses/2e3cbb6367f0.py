"""Ranks the labels, shows short examples of the leading ones as chat turns, and reads the model's reply by spelling."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

import numpy as np

SHOTS = 4
CLEAR = 2.5  # A leader by this many log-odds needs one shot fewer.
FAIR = 1.2  # The same, for a label short enough to be easy to copy.
CLOSE = 0.15  # A runner-up within this many log-odds is shown too.
RIDGE = 0.7
MEMORY = 1500
# Each signal's prior weight, the pull towards it, and its lower bound.
PRIOR, PULL, FLOOR = np.array(
    [
        (1.7, 0.7, 0.0),  # ridge on the wording
        (1.5, 0.7, 0.0),  # centroid on the wording
        (2.0, 0.6, 0.0),  # ridge on the content
        (2.0, 0.6, 0.0),  # centroid on the content
        (1.2, 0.7, 0.0),  # ridge on the meaning
        (1.2, 0.7, 0.0),  # centroid on the meaning
        (0.8, 1.5, 0.0),  # nearest example
        (0.8, 1.2, 0.0),  # likeness to the name
        (0.7, 1.2, 0.0),  # share of the name that the text has
        (0.7, 1.5, 0.0),  # dependable name words that the text lacks
        (2.0, 0.6, 0.0),  # share of the text that the class accounts for
        (0.6, 1.5, 0.0),  # support from labels with similar names
        (0.4, 2.5, 0.0),  # likeness of the name to the predicted name words
        (0.4, 3.0, 0.0),  # dependable name words that the text has, whatever the name's length
        (0.3, 4.0, 0.0),  # words typical of labels with similar names
        (0.4, 4.0, 0.0),  # sentence form
        (0.4, 2.0, 0.0),  # support for the name's words, direct or not
        (0.4, 2.0, 0.0),  # support for the name's least supported word
        (0.4, 3.0, 0.0),  # agreement on whether something went wrong
        (0.9, 0.7, 0.0),  # centroid on the words that separate classes
        (0.5, 2.0, 0.0),  # against a partial name match that the class's examples do not bear out
        (0.4, 2.5, 0.0),  # against a match of the name's qualifier without its main words
        (0.3, 4.0, 0.0),  # form and trouble, where no example is much like the text
        (0.2, 2.5, 0.0),  # likeness to the name, where examples are few
        (0.0, 4.0, -0.8),  # class without examples
        (0.0, 6.0, -0.6),  # class size
    ]
).T

FUNCTION_WORDS = frozenset(
    """a an the i im ive id me my mine myself we us our you your he him his she her it its they them their this that
    thats these those there theres am is are was were be been being have has had having do does did doing will would
    shall should can could may might must to of in on at by for from with as about into via and or but so if than then
    also just really very quite too some any lot lots bit please hi hello hey thanks thank""".split()
)
LINK_WORDS = frozenset(
    """what whats which who when where why how get got getting like want need know tell help able all out up
    because""".split()
)
NEGATIONS = frozenset(
    """not no never cannot cant couldnt dont doesnt didnt isnt arent wasnt werent hasnt havent hadnt wont wouldnt
    shouldnt unable neither nor""".split()
)
AUXILIARIES = frozenset("am is are was were do does did can could may will would shall should have has".split())
QUESTION_WORDS = frozenset("what whats which who when where wheres why how".split())
CONJUNCTIONS = frozenset("and but or so because when which while".split())
QUALIFIERS = frozenset("via by with in for from after into through".split())
DANGLING = (CONJUNCTIONS | AUXILIARIES | QUESTION_WORDS).union(
    "a an the i my to of in on at by for from with that been like get getting also very really some".split()
)
IRREGULAR = dict(
    pair.split(":")
    for pair in """got:get gotten:get made:make took:take taken:take gave:give given:give went:go gone:go came:come
    saw:see seen:see shown:show sent:send kept:keep found:find told:tell said:say felt:feel lost:lose forgot:forget
    forgotten:forget broke:break broken:break bought:buy brought:bring wrote:write written:write""".split()
)
# Everyday English words of like meaning. The first of each line names the group.
THESAURUS = """fail failure unsuccessful reject refuse refusal deny denial decline
wrong incorrect mistake mistaken error inaccurate accident accidentally
wait delay late slow pending stuck yet
lose missing misplace disappear vanish
again twice double duplicate repeat multiple
change alter modify edit update adjust amend
stop cancel halt quit terminate
remove delete erase rid
start begin commence
get receive obtain acquire
buy purchase
show appear display visible
find locate
allow permit accept
choose select pick
fix repair mend
break damage faulty
big large huge enormous
small little tiny
fast quick rapid urgent immediately
often frequent regularly
always constant continuous persistent
hard difficult difficulty trouble struggle
strange odd weird unusual unfamiliar unknown unexpected
extra additional another
good great excellent wonderful
bad awful terrible horrible
happy glad delighted
sad unhappy miserable
angry annoyed furious
afraid scared worried nervous"""
FILLER = re.compile(
    r"\b(?:(?:can|could|would|will) you(?: please)?(?: (?:tell|help|show) me| explain| help)?"
    r"|(?:dont|do not|cant) (?:know|understand)|not sure|(?:would like|id like|want|need) to know"
    r"|was wondering|let me know|tell me|help me|thank you)\b"
)
NOT_WORKING = re.compile(
    r"\b(?:not|(?:do|does|did|is|are|was|has|have|wo|would|ca)nt|cannot|stopped) (?:\w+ ){0,3}?(?:work(?:s|ed|ing)?|(?:go|going|gone) through|let me)\b"
)
ATTEMPT = re.compile(r"\b(?:tried|trying|attempted)\b.*\b(?:but|keeps?)\b|\b(?:problems?|issues?|why)\b")


class Index:
    """An inverted index of TF-IDF vectors. The analyzer maps a text to its weighted features."""

    def __init__(self, analyzer: Any, texts: list[str], damping: float = 0.0) -> None:
        self.analyzer = analyzer
        self.damping = damping  # Added to every length, so that a few shared words cannot make short texts alike.
        self.size = len(texts)
        found = [analyzer(text) for text in texts]
        counts = Counter(feature for features in found for feature in features)
        self.idf = {feature: 1 + math.log((1 + self.size) / (1 + n)) for feature, n in counts.items()}
        # A new feature counts as much as one that only a held-out example has.
        self.rare = 1 + math.log((1 + self.size) / 2)
        postings: dict[str, list[tuple[int, float]]] = {}
        for i, features in enumerate(found):
            for feature, weight in self.vector(features).items():
                postings.setdefault(feature, []).append((i, weight))
        self.postings = {feature: tuple(map(np.array, zip(*pairs))) for feature, pairs in postings.items()}

    def vector(self, features: dict[str, float]) -> dict[str, float]:
        weights = {f: weight * self.idf.get(f, self.rare) for f, weight in features.items()}
        length = math.hypot(self.damping * self.rare, *weights.values()) or 1
        return {f: weight / length for f, weight in weights.items() if f in self.idf}

    def cosine(self, text: str) -> np.ndarray:
        total = np.zeros(self.size)
        for feature, weight in self.vector(self.analyzer(text)).items():
            rows, weights = self.postings[feature]
            total[rows] += weight * weights
        return total

    def coverage(self, text: str) -> np.ndarray:
        """How much of each document's weight is on features that the text has."""
        total = np.zeros(self.size)
        for feature in self.analyzer(text):
            if feature in self.postings:
                rows, weights = self.postings[feature]
                total[rows] += weights**2
        return total


class Vocabulary:
    """Which stems the examples and the name of each class use."""

    def __init__(self, texts: list[str], y: np.ndarray, names: list[str]) -> None:
        self.sizes = np.bincount(y, minlength=len(names)).astype(float)
        self.users: dict[str, list[int]] = {}
        for text, c in zip(texts, y):
            for key in stems(text):
                self.users.setdefault(key, []).append(c)
        self.named: dict[str, list[int]] = {}
        self.name_words = [stems(name) for name in names]
        for c, found in enumerate(self.name_words):
            for key in found:
                self.named.setdefault(key, []).append(c)
        self.hits = {key: sum(c in cs for c in self.users.get(key, ())) for key, cs in self.named.items()}

    def signals(self, text: str, own: int | None) -> list[np.ndarray]:
        """`own` is the class of a training text, which is then left out of every count."""
        k = len(self.sizes)
        held = np.zeros(k)
        if own is not None:
            held[own] = 1
        sizes = self.sizes - held
        found = stems(text)

        explained, total = np.zeros(k), 1e-6
        for key, weight in found.items():
            counts = np.bincount(np.array(self.users.get(key, ()), int), minlength=k) - held
            counts[self.named.get(key, [])] += 1.5
            if counts.any():
                rates = counts / (counts + 0.6 + 0.15 * sizes)
                weight = weight * math.log(1 + k / (1 + rates.sum()))
                explained += weight * rates
                total += weight

        missing = np.zeros(k)
        starts = {key[:4] for key in found}
        for key, classes in self.named.items():
            if key not in found:
                rate = (self.hits[key] + 1) / (sizes[classes].sum() + 2.5)
                cost = math.log(1 - min(rate, 0.9)) * (0.25 if key[:4] in starts else 0.5)
                for c in classes:
                    missing[c] += cost * min(1.0, self.name_words[c][key])

        # A name word in the text counts by how often it has pointed to the labels that have it.
        matched = np.zeros(k)
        for key, weight in found.items():
            if key in self.named:
                classes = self.named[key]
                hits = self.hits[key] - (own in classes)
                uses = len(self.users.get(key, ())) - (own is not None)
                rarity = math.log(1 + k / len(classes)) / math.log(1 + k)
                matched[classes] += min(1.0, weight) * rarity * (hits + 1.2) / (uses + 2)
        return [missing, explained / total, np.log1p(matched) * 1.5, sizes]


class Profiles:
    """Class centroids in which a stem counts for more if its uses gather in few classes."""

    def __init__(self, texts: list[str], y: np.ndarray, names: list[str]) -> None:
        found = [stems(text) for text in texts]
        named = [stems(name) for name in names]
        self.size = len(texts)
        self.rows = {key: i for i, key in enumerate(dict.fromkeys(key for keys in found + named for key in keys))}
        self.counts = np.zeros((len(self.rows), len(names)), np.float32)
        self.named = np.zeros_like(self.counts)
        self.importance = np.zeros(len(self.rows))
        for table, documents in ((self.counts, zip(y, found)), (self.named, enumerate(named))):
            for c, keys in documents:
                for key, weight in keys.items():
                    table[self.rows[key], c] += 1
                    self.importance[self.rows[key]] = max(self.importance[self.rows[key]], min(1.0, weight))
        everything = np.arange(len(self.rows))
        self.squares = (self.profile(everything, self.counts)[1] ** 2).sum(0)

        # What share of each name a stem is: of the whole, of its main words, and of the words that qualify them.
        self.whole, self.main, self.tail = (np.zeros_like(self.counts) for _ in range(3))
        for c, name in enumerate(names):
            part = self.main
            for i, word in enumerate(words(name)):
                if i and word in QUALIFIERS:
                    part = self.tail
                elif importance(word) > 0.6:
                    row = self.rows[stem(word)[:7]]
                    self.whole[row, c] = part[row, c] = math.log(1 + len(names) / self.named[row].sum())
        for table in (self.whole, self.main, self.tail):
            table /= np.maximum(table.sum(0), 1e-6)
        self.has_main = self.main.any(0)

    def profile(self, rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each stem, and its value in each class."""
        counts = counts + self.named[rows]
        uses = counts.sum(1)
        # The chance that another use of the stem is in the same class, shrunk to neutral for rare stems.
        purity = ((counts * (counts - 1)).sum(1) / np.maximum(uses - 1, 1) + 0.75) / (uses + 3)
        weight = self.importance[rows] * np.log(2 + self.size / (1 + uses)) * np.sqrt(0.1 + purity)
        return weight, weight[:, None] * counts**0.75

    def signals(self, text: str, own: int | None, sizes: np.ndarray) -> list[np.ndarray]:
        """`own` is the class of a training text, which is then left out of every count."""
        rows = np.array([self.rows[key] for key in stems(text) if key in self.rows], int)
        counts = self.counts[rows]
        squares = self.squares - (self.profile(rows, counts)[1] ** 2).sum(0)
        if own is not None:
            counts[:, own] -= 1
        weight, values = self.profile(rows, counts)
        weight = weight * values.any(1)
        squares = np.maximum(squares, 0) + (values**2).sum(0)
        cosine = weight @ values / np.sqrt((squares + 2) * (weight @ weight + 2))

        shares = self.whole[rows]
        unused = (shares * (counts == 0)).sum(0)
        stray = 4 * unused * np.maximum(1 - shares.sum(0), 0) * sizes / (sizes + 1)
        headless = self.tail[rows].sum(0) * np.maximum(1 - self.main[rows].sum(0), 0) * self.has_main
        # Examples that use the qualifier show that it does mark the class.
        headless = headless / (1 + (counts * (self.tail[rows] > 0)).sum(0))
        return [cosine, -stray, -headless]


class Pool:
    """Naive Bayes evidence in which each class borrows the examples of its relatives."""

    def __init__(self, analyzer: Any, texts: list[str], y: np.ndarray, shares: np.ndarray) -> None:
        self.analyzer = analyzer
        self.shares = shares
        self.sizes = np.bincount(y, minlength=len(shares)).astype(float)
        self.users: dict[str, list[int]] = {}
        for text, c in zip(texts, y):
            for key in analyzer(text):
                self.users.setdefault(key, []).append(c)

    def score(self, text: str, own: int | None) -> np.ndarray:
        held = np.zeros(len(self.sizes))
        if own is not None:
            held[own] = 1
        sizes = self.sizes - held
        pooled = self.shares @ sizes
        total, mass = np.zeros(len(held)), 1.0
        for key, weight in self.analyzer(text).items():
            if len(self.users.get(key, ())) - held.sum() < 2:
                continue
            counts = np.bincount(self.users[key], minlength=len(held)) - held
            base = counts.sum() / sizes.sum()
            lift = (self.shares @ counts / base + 4) / (pooled + 4)
            total += weight * np.log(0.25 + 0.75 * lift)
            mass += weight
        return total / math.sqrt(mass)


class Links:
    """How well a text supports each word of each name: by having it, a synonym, or words that go with it."""

    def __init__(self, texts: list[str], y: np.ndarray, names: list[str]) -> None:
        parts = [{stem(w)[:7]: w for w in words(name) if importance(w) > 0.6} for name in names]
        spelled = {key: word for part in parts for key, word in part.items()}
        self.keys = list(spelled)
        self.groups = [concept(word) for word in spelled.values()]
        self.has = np.array([[key in part for key in self.keys] for part in parts], float)
        self.shares = self.has * np.log(1 + len(names) / np.maximum(self.has.sum(0), 1))
        self.shares /= np.maximum(self.shares.sum(1, keepdims=True), 1e-6)
        self.base = np.minimum(self.has.mean(0), 0.9)
        self.users: dict[str, list[int]] = {}
        for text, c in zip(texts, y):
            for key in meanings(text):
                self.users.setdefault(key, []).append(c)
        self.sizes = np.bincount(y, minlength=len(names)).astype(float)
        self.troubles = np.bincount(y, [trouble(text) for text in texts], len(names)).astype(float)
        named = np.array([trouble(name) for name in names])
        self.expected = np.maximum(0.85 * named, np.clip(self.troubles.sum() / max(len(y), 1), 0.05, 0.9))

    def signals(self, text: str, own: int | None) -> list[np.ndarray]:
        """`own` is the class of a training text, which is then left out of every count."""
        held = np.zeros(len(self.sizes))
        if own is not None:
            held[own] = 1
        found, exact = meanings(text), stems(text)
        doubt = np.array([0.0 if k in exact else 0.35 if g in found else 1.0 for k, g in zip(self.keys, self.groups)])
        for key, weight in found.items():
            if key in self.users:
                counts = np.bincount(self.users[key], minlength=len(held)) - held
                excess = (counts @ self.has - self.base * counts.sum()) / (counts.sum() + 2) / (1 - self.base)
                doubt *= 1 - min(1.0, weight) * np.clip(excess, 0, 1) ** 1.5
        support = 1 - doubt
        weakest = np.where(self.has > 0, support, 1).min(1, initial=1) * self.has.any(1)

        level = trouble(text)
        rate = (self.troubles - level * held + 2 * self.expected) / (self.sizes - held + 2)
        agreement = level * np.log(0.05 + rate) + (1 - level) * np.log(1.05 - rate)
        return [self.shares @ support, weakest, agreement]


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        self.memory: list[tuple[str, str]] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        memory = self.memory[-MEMORY:]
        self.closed = bool(self.ctx.labels)
        self.labels = list(self.ctx.labels or dict.fromkeys(label for _, label in memory))
        index = {label: i for i, label in enumerate(self.labels)}
        memory = [pair for pair in memory if pair[1] in index]
        self.n = len(memory)
        self.by_class = len(index) > 1 and (self.closed or len(index) < 0.7 * self.n)
        names = [readable(label) for label in self.labels]
        # Each label's name is one more document of its class, so that unseen labels can be found.
        self.docs = memory + (list(zip(names, self.labels)) if self.by_class or self.closed else [])
        if not self.docs:
            return
        texts = [text for text, _ in self.docs]
        self.views = [
            [(Index(f, texts), share) for f, share in view]
            for view in (
                ((characters, 0.7), (whole_words, 0.2), (word_pairs, 0.1)),
                ((content_characters, 0.6), (stems, 0.32), (stem_pairs, 0.08)),
            )
        ]
        self.views.append([(Index(meanings, texts, 0.8), 0.85), (Index(ordered_pairs, texts, 0.8), 0.15)])
        if not self.by_class:
            return

        y = np.array([index[label] for _, label in self.docs])
        self.members = [np.flatnonzero(y[: self.n] == c) for c in range(len(self.labels))]
        self.targets = np.eye(len(self.labels))[y]
        kernels = self.similarity(texts)
        inverse = np.linalg.inv(kernels + RIDGE * np.eye(len(y)))
        self.dual = inverse @ self.targets
        self.squares = ((kernels @ self.targets) * self.targets).sum(1, keepdims=True)
        self.names = Index(name_parts, names)
        kin = np.array([self.names.cosine(name) for name in names])
        np.fill_diagonal(kin, 0)
        self.kin = kin / np.maximum(1, np.sqrt(kin.sum(0)))
        self.vocabulary = Vocabulary(texts[: self.n], y[: self.n], names)
        self.links = Links(texts[: self.n], y[: self.n], names)
        self.profiles = Profiles(texts[: self.n], y[: self.n], names)
        self.relatives = Pool(meanings, texts[: self.n], y[: self.n], kin)
        self.forms = Pool(form, texts[: self.n], y[: self.n], np.eye(len(names)) + 0.5 * kin)
        # Inner products of the centred name vectors, so that common name words do not dominate.
        gram = kin + np.eye(len(names))
        self.gram = gram - gram.mean(0) - gram.mean(1, keepdims=True) + gram.mean()
        self.weights = PRIOR
        if self.n < 20:
            return

        # Fit the blend on leave-one-out scores; this needs no model calls.
        rows = np.arange(0, self.n, math.ceil(self.n / 500))
        own = self.targets[rows]
        sims = kernels[:, rows].copy()
        itself = kernels[:, rows, rows][:, :, None]
        sims[:, np.arange(len(rows)), rows] = 0
        ridge = own - self.dual[:, rows] / inverse[:, rows, rows][:, :, None]
        squares = self.squares - own * (2 * (sims @ self.targets) + itself)
        self.weights = fit_blend(self.evidence([texts[i] for i in rows], y[rows], sims, ridge, squares), y[rows])

    def similarity(self, texts: list[str]) -> np.ndarray:
        """Cosines by view (wording, content, meaning), text and document."""
        return np.array([[sum(s * index.cosine(text) for index, s in view) for text in texts] for view in self.views])

    def evidence(self, texts: list[str], own: Any, sims: np.ndarray, ridge: np.ndarray, squares: Any) -> np.ndarray:
        centroid = sims @ self.targets / np.sqrt(np.maximum(squares, 1e-6))
        near = sims.mean(0)
        name = sims[1][:, self.n :]
        signals = np.array([self.vocabulary.signals(text, c) for text, c in zip(texts, own)])
        missing, explained, matched, size = signals.transpose(1, 0, 2)
        nearest = np.stack([near[:, members].max(1, initial=0) for members in self.members], 1)
        nearest = np.where(size > 0, nearest, name)
        coverage = np.array([self.names.coverage(text) for text in texts])
        by_view = [ridge[0], centroid[0], ridge[1], centroid[1], ridge[2], centroid[2]]
        votes = ridge.mean(0)
        support = votes @ self.gram
        length = np.sqrt(np.maximum((support * votes).sum(1, keepdims=True), 0) + 0.02)
        predicted = support / length / np.sqrt(np.maximum(self.gram.diagonal(), 1e-6))
        pools = [np.array([pool.score(t, c) for t, c in zip(texts, own)]) for pool in (self.relatives, self.forms)]
        direct = [*by_view, nearest, name, coverage, missing, explained]
        links = np.array([self.links.signals(text, c) for text, c in zip(texts, own)]).transpose(1, 0, 2)
        profiles = np.array([self.profiles.signals(*row) for row in zip(texts, own, size)]).transpose(1, 0, 2)
        thin = np.clip(1 - 2 * near[:, : self.n].max(1, initial=0, keepdims=True), 0, 1)
        shared = [votes @ self.kin, predicted, matched, *pools, *links, *profiles, thin * (pools[1] + links[2])]
        return np.stack([*direct, *shared, (name + coverage) / (1 + size), size == 0, np.log1p(size)], 2)

    def choose(self, text: str) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """The leading shots, best first, and a shot of a close runner-up if there is one."""
        if not self.docs:
            return [], []
        sims = self.similarity([text])
        near = sims.mean(0)[0]
        if not self.by_class:
            return [self.docs[i] for i in np.argsort(-near, kind="stable")[:SHOTS]], []
        scores = self.evidence([text], [None], sims, sims @ self.dual, self.squares)[0] @ self.weights
        first, second = np.argsort(-scores, kind="stable")[:2]

        def examples(c: int) -> list[tuple[str, str]]:
            return [self.docs[i] for i in [*sorted(self.members[c], key=lambda i: -near[i]), self.n + c]]

        rival = examples(second)[:1] if scores[first] - scores[second] < CLOSE else []
        shots = examples(first)[:SHOTS]
        needed = FAIR if tokens(self.labels[first]) <= 3 else CLEAR
        if scores[first] - scores[second] > needed and len(self.members[first]) >= SHOTS - 1:
            return shots[: SHOTS - 1], []
        if len(shots) == 1:
            # With only its name to show, the model would learn to respell its input: borrow similar texts.
            similar = np.argsort(-near[: self.n], kind="stable")[: SHOTS - 1]
            shots = [(self.docs[i][0], self.labels[first]) for i in similar] + shots
        # Pad with the shortest real example, for the same reason.
        filler = min(shots[:-1] or shots, key=lambda shot: tokens(shot[0]))
        return shots + [filler] * (SHOTS - len(shots)), rival

    def excerpt(self, example: str, text: str, size: int, used: set[str]) -> str:
        """The stretch of the example that shares most with the text; whole clauses and new words are preferred."""
        if tokens(example) <= size:
            return example
        idf = self.views[1][1][0].idf
        wanted = stems(text)
        clauses = re.split(r"(?<=[.!?;,])\s+|(?<=[。！？])|\n+", example[:4000].strip())[:60]
        options = []
        for i, part in enumerate(clauses):
            for following in clauses[i + 1 :]:
                if tokens(f"{part} {following}") > size:
                    break
                part = f"{part} {following}"
            part = re.sub(r"(?i)^(?:and|but|or|so|also),?\s+", "", part)
            if part.strip():
                options.append((phrase(part, size), tokens(part) <= size))

        def worth(option: tuple[str, bool]) -> float:
            part, whole = option
            shared = [(key, weight) for key, weight in stems(part).items() if key in wanted]
            overlap = sum(weight * idf.get(key, 1) * (0.5 if key in used else 1) for key, weight in shared)
            return (1 + overlap) * (1 if whole else 0.7) / (1 + 0.02 * tokens(part))

        best = max(options, key=worth, default=(example, True))[0]
        # A finished sentence does not invite the model to continue it.
        return best[:1].upper() + best[1:] + ("." if best[-1:].isascii() and best[-1:].isalnum() else "")

    def predict(self, text: str) -> str:
        shots, rival = self.choose(text)
        shown = {label for _, label in shots + rival}
        sizes = (32, 90) if not self.by_class else (14, 44) if rival or not self.closed else (12, 28)
        reply = self.ask(shots + rival, text, *sizes)
        answer, sure = self.read(reply, shown)
        if sure:
            return answer
        # The reply names no label: ask again, with more and shorter turns.
        try:
            second = self.ask((shots * 2)[:7], text, 12, 20)
        except Exception:
            return answer
        other, sure = self.read(second, shown)
        return other if sure else self.read(f"{second} {reply}", shown)[0]

    def ask(self, shots: list[tuple[str, str]], text: str, shot_size: int, text_size: int) -> str:
        """Shows the shots with the best one last, shrinking the prompt until it fits."""
        window = min(self.ctx.context_window or 384, 384)
        longest = max((tokens(label) for _, label in shots), default=16)
        max_tokens = min(96, max(12 if self.closed else 24, int(1.3 * longest) + 4))
        options: dict[str, Any] = {"temperature": 0, "max_tokens": max_tokens}
        if not any("\n" in label for label in self.labels):
            options["stop"] = ["\n"]
        room = window - max_tokens - 8
        for _ in range(8):
            system = clip(self.ctx.instruction, room // 4) + "\nReply with the answer alone."
            query = opening(text, min(text_size, room // 3))
            left = room - tokens(system) - tokens(query) - 15
            turns: list[dict[str, str]] = []
            used: set[str] = set()
            for example, label in shots:
                size = min(shot_size, room // 6)
                example = clip(self.excerpt(example, query, size, used), size + 2)
                used.update(stems(example))
                left -= tokens(example) + tokens(label) + 11
                if left < 0 and turns:
                    break
                turns = [{"role": "user", "content": example}, {"role": "assistant", "content": label}, *turns]
            try:
                return str(self.ctx.llm([*turns, {"role": "user", "content": query}], system=system, **options))
            except ValueError:
                room = int(room * 0.7)
                if room < 70:
                    shots = []
        raise ValueError("The prompt does not fit.")

    def read(self, reply: str, shown: set[str]) -> tuple[str, bool]:
        """The label spelled most like the reply, and whether the reply clearly names it."""
        reply = reply.rpartition("</think>")[2].strip()
        if reply in self.labels:
            return reply, True
        line = next((s.strip() for s in reply.splitlines() if s.strip() and not s.startswith("```")), "")
        line = re.sub(r"(?i)^\W*(?:the )?(?:final )?answer(?: is:?|:)\s*", "", line).strip(' *`"')
        if line in self.labels:
            return line, True
        if not self.closed:
            known = {label.lower(): label for label in self.labels}
            return known.get(line.lower().rstrip("."), line), bool(line)
        said = plain(line)[:300]
        if not said:
            return line, False

        def likeness(label: str) -> float:
            name = plain(label)
            if name == said:
                return 3.0
            score = SequenceMatcher(None, said.replace(" ", ""), name.replace(" ", ""), False).ratio()
            if f" {name} " in f" {said} ":
                score = 0.8 + 0.2 * score
            elif len(said) > 3 and name.startswith(said):
                score = 0.7 + 0.3 * score
            return score + (0.12 if label in shown and score > 0.3 else 0)

        best = max(self.labels, key=likeness)
        score = likeness(best)
        return (best if score > 0 else line), score >= (0.9 if best in shown else 2)


def fit_blend(evidence: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bounded softmax weights, pulled towards the prior, by coordinate-wise Newton steps."""
    weights = PRIOR.copy()
    right = evidence[np.arange(len(y)), y].sum(0)
    for _ in range(40):
        for j in range(len(weights)):
            scores = evidence @ weights
            p = np.exp(scores - scores.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            x = evidence[:, :, j]
            mean = (p * x).sum(1)
            slope = mean.sum() - right[j] + PULL[j] * (weights[j] - PRIOR[j])
            curve = (p * x * x).sum() - (mean * mean).sum() + PULL[j]
            weights[j] = max(FLOOR[j], weights[j] - np.clip(slope / curve, -1, 1))
    return weights if np.isfinite(weights).all() and weights.any() else PRIOR


def plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def readable(label: str) -> str:
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)) or label


def words(text: str) -> list[str]:
    """Words; single characters in scripts without spaces."""
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", re.sub("['’]", "", text[:4000].lower()))


@lru_cache(maxsize=50000)
def stem(word: str) -> str:
    """Light suffix stripping; all negations become one word."""
    if word in NEGATIONS:
        return "not"
    word = IRREGULAR.get(word, word)
    if len(word) < 4 or not word.isascii() or word in FUNCTION_WORDS:
        return word
    word = re.sub(r"(?<![su])s$", "", word)
    word = re.sub(r"(?<=...)(?:ication|ation|ment|ness|ing|ful|ed|ly)$", "", word)
    word = re.sub(r"(?<=...)(?:ie|e|y|i)$", "", word)
    return re.sub(r"(?<=..)([a-z])\1$", r"\1", word)


def importance(word: str) -> float:
    if word in FUNCTION_WORDS:
        return 0.25
    return 0.6 if word in LINK_WORDS or word.isdigit() else 0.85 if word in NEGATIONS else 1.0


def bag(features: Any) -> dict[str, float]:
    """Merges (feature, weight) pairs, sublinearly in the repeats."""
    top: dict[str, float] = {}
    total: dict[str, float] = {}
    for feature, weight in features:
        top[feature] = max(weight, top.get(feature, 0))
        total[feature] = total.get(feature, 0) + weight
    return {feature: weight * (1 + math.log(total[feature] / weight)) for feature, weight in top.items()}


def counted(features: list[str]) -> dict[str, float]:
    return {feature: 1 + math.log(n) for feature, n in Counter(features).items()}


def grams(word: str, shortest: int) -> list[str]:
    word = f" {word} "
    return [word[i : i + n] for n in range(shortest, 6) for i in range(len(word) - n + 1)]


def whole_words(text: str) -> dict[str, float]:
    return counted(words(text))


def word_pairs(text: str) -> dict[str, float]:
    found = words(text)
    return counted([f"{a} {b}" for a, b in zip(found, found[1:])])


def characters(text: str) -> dict[str, float]:
    chunks = re.sub("['’]", "", text[:4000].lower()).split()
    return counted([gram for chunk in chunks for gram in grams(chunk.strip('.,;:!?"') or chunk, 2)])


def content_characters(text: str) -> dict[str, float]:
    """Character n-grams, scaled so that a long word counts little more than a short one."""
    found = []
    for word in words(text):
        parts = grams("not" if word in NEGATIONS else IRREGULAR.get(word, word), 3)
        weight = importance(word) / max(len(parts), 4) ** 0.35
        found += [(part, weight) for part in parts]
    return bag(found)


def stems(text: str) -> dict[str, float]:
    return bag((stem(word)[:7], importance(word)) for word in words(text))


def stem_pairs(text: str) -> dict[str, float]:
    """Unordered pairs of nearby content words."""
    found = [stem(word)[:7] for word in words(text) if word not in FUNCTION_WORDS]
    return bag((" ".join(sorted(pair)), 1 / gap) for gap in (1, 2) for pair in zip(found, found[gap:]))


@lru_cache(maxsize=1)
def thesaurus() -> dict[str, str]:
    return {stem(word): "#" + line.split()[0] for line in THESAURUS.splitlines() for word in line.split()}


def concept(word: str) -> str | None:
    return thesaurus().get(stem(word))


def gist(text: str) -> str:
    """The words of the text, without polite formulas."""
    whole = " ".join(words(text))
    return " ".join(FILLER.sub(" ", whole).split()) or whole


def meanings(text: str) -> dict[str, float]:
    """Stems, and beside them the groups of like meaning that they belong to."""
    text = gist(text)
    found = [("#fail", 0.8)] if NOT_WORKING.search(text) else []
    for word in text.split():
        group, weight = concept(word), importance(word)
        found.append((stem(word)[:7], weight * (0.75 if group else 1)))
        if group:
            found.append((group, weight * 0.9))
    return bag(found)


def ordered_pairs(text: str) -> dict[str, float]:
    """Neighbouring words in order, with the pronouns and prepositions that show direction."""
    found = [word for word in gist(text).split() if word not in ("a", "an", "the", "my")]
    keyed = [(concept(word) or stem(word)[:7], importance(word)) for word in found]
    return bag((f"{a} {b}", (u + v) / 2) for (a, u), (b, v) in zip(keyed, keyed[1:]))


def trouble(text: str) -> float:
    """How plainly the text says that something went wrong, from 0 to 1."""
    found = meanings(text)
    if any(key in found for key in ("not", "#fail", "#wrong", "#break")):
        return 1.0
    return 0.6 if "#wait" in found or "#lose" in found or ATTEMPT.search(gist(text)) else 0.0


def form(text: str) -> dict[str, float]:
    """The shape of a message rather than its subject: its opening, kind of question, and negation."""
    found = words(text)
    if not found:
        return {}
    features = {f"first {found[0]}": 0.5, "start " + " ".join(found[:2]): 0.5}
    features["question" if re.search("[?？؟]", text) else "statement"] = 0.5
    features["negated" if NEGATIONS.intersection(gist(text).split()) else "affirmed"] = 1.0
    for sentence in re.split(r"[.!?]\s+", text[:4000])[:12]:
        head = next(iter(words(sentence)), "")
        if head in AUXILIARIES:
            features["yes or no"] = 1.0
        elif head in QUESTION_WORDS:
            features[f"asks {stem(head)}"] = 1.0
    if any(word in IRREGULAR or len(word) > 4 and word.endswith("ed") for word in found):
        features["past"] = 0.6
    return features


def name_parts(text: str) -> dict[str, float]:
    """Word beginnings, which also stand in for stems in other languages."""
    return bag((f"{n}{stem(word)[:n]}", importance(word)) for word in words(text) for n in (3, 4, 6))


def tokens(text: str) -> int:
    """A rough token count."""
    pieces = re.findall(r"[A-Za-z]+|[^ ]", text)
    return sum(1 + len(piece) // 7 if piece.isascii() else len(piece.encode()) - 1 for piece in pieces)


def clip(text: str, size: int) -> str:
    text = text.strip()
    short = text[: 8 * size]
    while len(short) > 1 and tokens(short) > size:
        short = short[: int(len(short) * 0.92)]
    if len(short) < len(text) and " " in short[len(short) // 2 :]:
        short = short.rpartition(" ")[0]
    return short or "..."


def phrase(text: str, size: int) -> str:
    """Clips the text before a conjunction if it can, and leaves no dangling word."""
    short = clip(text, size)
    if len(short) < len(text.strip()):
        parts = short.split()
        joints = [i for i, word in enumerate(parts) if i >= 4 and word.lower() in CONJUNCTIONS]
        parts = parts[: joints[-1]] if joints else parts
        while len(parts) > 3 and parts[-1].lower() in DANGLING:
            parts.pop()
        short = " ".join(parts)
    return short.rstrip(",;") or short


def opening(text: str, size: int) -> str:
    """Clips the text at the end of a sentence if it can, so that the model is not tempted to continue it."""
    short = clip(text, size)
    if len(short) >= len(text.strip()):
        return short
    ends = [match.end() for match in re.finditer(r"[.!?](?=\s|$)|[。！？]", short)]
    return short[: ends[-1]] if ends and ends[-1] > len(short) // 3 else short.rstrip(",;") + "."
