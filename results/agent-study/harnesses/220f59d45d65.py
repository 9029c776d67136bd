"""A ranker picks a few short examples, shown as chat turns; the model's reply is mapped to a label by spelling."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

SYSTEM = "Reply with the label only, exactly as before."
SHOTS = 4
RIDGE = 0.5
CLEAR = 1.5  # a lead this large, in log-odds, may do with one shot fewer
SHOT_BYTES = 40
QUERY_BYTES = 64
MAX_ROWS = 2000
MAX_HELD_OUT = 400
# Default weights, in the order of Harness.signals; the training stream adjusts them.
BLEND = np.array(
    [0.54, 0.3, 0.04]  # whole text: ridge, centroid, closest example
    + [0.46, 0.26, 0.03]  # the same, for content words
    + [0.03, 0.15, 0.07, 0.11]  # names: similarity, shared evidence, overlap in both directions
    + [0.13, 0.15]  # pooled profiles: words, characters
    + [0.05, 0.012]  # name words missing, name words present
    + [0.08, 0.025]  # content words: covered, typical of the label
    + [0.06]  # clause by clause
    + [0.05]  # name words put in other words
)
# General grammar words. Negations and particles are left out, as they carry meaning.
GRAMMAR = frozenset(
    """a an the i me my mine myself we us our you your he him his she her it its they them their
    this that these those there here am is are was were be been being do does did have has had having
    will would shall should can could may might must and or but so if as than then also too very
    really just quite some any of to for with at by from in on into about what which who how
    please i'm i've i'd i'll it's that's there's what's they're you're m ve d ll s re
    lot lots bit somewhat rather fairly pretty extremely actually basically hi hello hey thanks""".split()
)
BREAKS = re.compile(r"(?<=[.!?;,])\s+|(?<=[。！？，；])|\s+(?:and|but|because)\s+")
# For display only: a conjunction splits a sentence only if several words follow it.
PAUSES = re.compile(r"(?<=[.!?;,])\s+|(?<=[。！？，；])|\s+(?:and|but|because|so)\s+(?=(?:[^\s.!?;,]+\s+){2}\S)")
OPENERS = re.compile(r"(?i)^(?:(?:and|but|because|so|or|also)\s+)+")
CAUTION = 12.0  # how firmly the blend is held to its defaults


class Index:
    """Cosine similarity to a list of texts, with sublinear TF-IDF."""

    def __init__(self, texts, features):
        self.features = features
        self.size = len(texts)
        counts = Counter(feature for text in texts for feature in set(features(text)))
        self.idf = {feature: 1 + math.log((1 + self.size) / (1 + n)) for feature, n in counts.items()}
        postings = {}
        for row, text in enumerate(texts):
            for feature, weight in self.vector(text).items():
                postings.setdefault(feature, []).append((row, weight))
        self.postings = {feature: tuple(map(np.array, zip(*found))) for feature, found in postings.items()}

    def vector(self, text):
        counts = Counter(self.features(text))
        weights = {f: (1 + math.log(n) if n > 1 else n) * self.idf[f] for f, n in counts.items() if f in self.idf}
        length = math.hypot(*weights.values()) or 1
        return {feature: weight / length for feature, weight in weights.items()}

    def similarities(self, text):
        result = np.zeros(self.size)
        for feature, weight in self.vector(text).items():
            rows, weights = self.postings[feature]
            result[rows] += weight * weights
        return result


class Space:
    """Ridge, centroid and nearest-example evidence under one measure of similarity."""

    def __init__(self, views, texts, member):
        self.views, self.member = views, member
        self.gram = np.array([mixed(views, text) for text in texts])
        inverse = np.linalg.inv(self.gram + RIDGE * np.eye(len(texts)))
        self.pivots = inverse.diagonal().copy()
        self.ridge = inverse @ member
        self.squares = (member * (self.gram @ member)).sum(axis=0)

    def scores(self, text, without=None):
        if without is None:
            similar = mixed(self.views, text)
            ridge, squares = similar @ self.ridge, self.squares
        else:
            own = self.member[without]
            ridge = own - self.ridge[without] / self.pivots[without]
            similar = self.gram[without].copy()
            similar[without] = 0
            squares = self.squares - own * (self.gram[without, without] + 2 * similar @ self.member)
        centroid = similar @ self.member / np.sqrt(np.maximum(squares, 1e-9))
        return [ridge, centroid, (similar[:, None] * self.member).max(axis=0)]


class Coverage:
    """How well each label explains a text's content words, each word counted once."""

    def __init__(self, texts, y, count):
        self.y, self.count = y, count
        self.members = np.bincount(y, minlength=count).astype(float)
        self.rows, self.by_gram, self.sizes = {}, {}, {}
        for row, text in enumerate(texts):
            for word in dict.fromkeys(stems(content(text))):
                self.rows.setdefault(word, []).append(row)
        for word in self.rows:
            grams = trigrams(word)
            self.sizes[word] = len(grams)
            for gram in grams:
                self.by_gram.setdefault(gram, []).append(word)
        self.cache = {}

    def matches(self, word):
        """The rows with a word spelled like this one, and how close each comes."""
        if word not in self.cache:
            grams, best = trigrams(word), {}
            for other, n in Counter(w for gram in grams for w in self.by_gram.get(gram, ())).items():
                dice = 2 * n / (len(grams) + self.sizes[other])
                if contains(word, other) or contains(other, word):
                    dice = max(dice, 0.6)
                if dice >= 0.55:
                    for row in self.rows[other]:
                        best[row] = max(best.get(row, 0), dice)
            self.cache[word] = np.array(list(best), dtype=int), np.array(list(best.values()))
        return self.cache[word]

    def scores(self, text, without=None):
        covered, typical = np.zeros(self.count), np.zeros(self.count)
        total, known = 1.0, 0
        members = self.members.copy()
        if without is not None:
            members[self.y[without]] -= 1
        for word in dict.fromkeys(stems(content(text))):
            rows, closeness = self.matches(word)
            if without is not None:
                rows, closeness = rows[rows != without], closeness[rows != without]
            if not len(rows):
                continue
            best = np.zeros(self.count)
            np.maximum.at(best, self.y[rows], closeness)
            rarity = math.log((self.count + 1) / (best.sum() + 0.5))
            covered += rarity * best
            total += rarity
            # Smoothed naive Bayes, trusted as far as two uses of the word tend to share a label.
            uses = np.bincount(self.y[rows], closeness**2, self.count)
            n, alone = uses.sum(), (closeness**4).sum()
            focus = (uses @ uses - alone + 0.6) / (n * n - alone + 2)
            usual = (n + 0.5) / (members.sum() + 1)
            ratio = (uses + 4 * usual) / (members + 4) / usual
            typical += math.sqrt(max(focus, 0)) * np.log(0.3 + 0.7 * ratio)
            known += 1
        return [covered / total, typical / math.sqrt(known + 1)]


class Clauses:
    """Each clause of a text against each label's best clause, so that the rest does not dilute it."""

    def __init__(self, texts, y, count):
        self.count = count
        pieces = [(row, part) for row, text in enumerate(texts) for part in clauses(text)[:10]]
        self.source = np.array([row for row, _ in pieces], dtype=int)
        self.y = y[self.source]
        self.index = Index([part for _, part in pieces], content_openings)

    def scores(self, text, without=None):
        result, total = np.zeros(self.count), 1e-9
        for part in clauses(text)[:10]:
            similar = self.index.similarities(part)
            if without is not None:
                similar[self.source == without] = 0
            best = np.zeros(self.count)
            np.maximum.at(best, self.y, similar)
            weight = math.sqrt(len(set(content_words(part))))
            result += weight * best
            total += weight
        return result / total


class Expectations:
    """How reliably a label's texts use the words of its name, and so what their absence or presence shows."""

    def __init__(self, names, texts, member):
        self.has, self.member = names.has, member
        self.said = np.array([firm(names.mentions(text)) for text in texts]).reshape(len(texts), self.has.shape[1])
        self.counts = member.T @ self.said
        self.sizes = member.sum(axis=0)

    def scores(self, mentioned, without=None):
        has, counts, sizes = self.has, self.counts, self.sizes
        if without is not None:
            counts = counts - np.outer(self.member[without], self.said[without])
            sizes = sizes - self.member[without]
        hits, chances = (has * counts).sum(axis=0), sizes @ has
        usual = (hits.sum() + 0.5) / (chances.sum() + 2)
        # Each label's rate is shrunk to that of all labels with the word, and that to the task's usual rate.
        pooled = (hits + 1.5 * usual) / (chances + 1.5)
        rate = np.minimum((counts + 2.5 * pooled) / (sizes[:, None] + 2.5), 0.93)
        elsewhere = (counts.sum(axis=0) - hits + 1) / (sizes.sum() - chances + 2)
        rate = np.maximum(rate, elsewhere)
        said = firm(mentioned)
        missing = (has * np.log((1 - rate) / (1 - elsewhere))) @ (1 - said)
        present = (has * np.log(rate / elsewhere)) @ said
        return [missing, present]


class Substitutes:
    """Words that stand in for a name word, learned across all the labels whose names share it."""

    def __init__(self, names, said, texts, y):
        shared = names.has.sum(axis=0) >= 2
        self.shared = shared
        self.share = (names.weighted / np.maximum(names.weighted.sum(axis=1, keepdims=True), 1e-9))[:, shared]
        self.silent = 1 - said[:, shared]  # the row does not use the name word
        self.meant = self.silent * names.has[:, shared][y]  # and yet its label has it
        self.totals = self.silent.sum(axis=0), self.meant.sum(axis=0)
        self.rows = {}
        for row, text in enumerate(texts):
            for word in dict.fromkeys(content_words(text)):
                self.rows.setdefault(word, []).append(row)

    def scores(self, text, mentioned, without=None):
        silent, meant = self.totals
        if without is not None:
            silent, meant = silent - self.silent[without], meant - self.meant[without]
        usual = (meant + 0.5) / (silent + 2)
        implied = np.zeros(len(usual))
        for word in dict.fromkeys(content_words(text)):
            rows = [row for row in self.rows.get(word, ()) if row != without]
            if rows:
                chances, hits = self.silent[rows].sum(axis=0), self.meant[rows].sum(axis=0)
                # Half a hit is discounted, so that one coincidence shows little.
                implied = np.maximum(implied, (hits - 0.5 - usual * chances) / (chances + 1.5))
        return self.share @ (implied * (1 - firm(mentioned[self.shared])))


class Profiles:
    """BM25 with each label's pooled examples as one document, so rarity is counted across labels."""

    def __init__(self, index, y, count):
        self.index, self.y, self.count = index, y, count
        self.lengths = np.zeros(len(y))
        for rows, _ in index.postings.values():
            self.lengths[rows] += 1
        self.totals = np.bincount(y, self.lengths, count)

    def scores(self, text, without=None):
        postings = self.index.postings
        found = [postings[f][0] for f in dict.fromkeys(self.index.features(text)) if f in postings]
        if not found:
            return np.zeros(self.count)
        cells = np.concatenate([i * self.count + self.y[rows] for i, rows in enumerate(found)])
        counts = np.bincount(cells, minlength=len(found) * self.count).reshape(-1, self.count)
        totals = self.totals.copy()
        if without is not None:  # the text is this training row
            counts[:, self.y[without]] -= 1
            totals[self.y[without]] -= self.lengths[without]
        spread = (counts > 0).sum(axis=1)
        rarity = np.log((self.count + 1) / (spread + 0.5)) * (spread > 0)
        damping = 1.5 * (0.25 + 0.75 * totals / max(totals.mean(), 1))
        return rarity @ (counts / (counts + damping)) / max(rarity.sum(), 1e-9)


class Names:
    """The words of the label names: which labels share them, and which a text mentions."""

    def __init__(self, labels, idf):
        names = [set(stems(plain(label))) for label in labels]
        self.words = sorted(set().union(*names))
        self.grams = [trigrams(word) for word in self.words]
        self.has = np.array([[word in name for word in self.words] for name in names], dtype=float)
        self.idf = idf
        self.rarity = np.array([idf.get(word, 1.0) for word in self.words])
        self.weighted = self.has * np.sqrt(self.rarity * (1 + np.log(len(labels) / self.has.sum(axis=0))))
        unit = self.weighted / np.maximum(np.linalg.norm(self.weighted, axis=1, keepdims=True), 1e-9)
        self.kinship = unit @ unit.T
        self.cache = {}

    def likeness(self, word):
        """How closely a word is spelled like each name word; zero unless it is close."""
        if word not in self.cache:
            own = trigrams(word)
            dice = np.array([2 * len(own & other) / (len(own) + len(other)) for other in self.grams])
            dice = np.maximum(dice, [0.5 * contains(word, other) for other in self.words])
            self.cache[word] = dice * (dice >= 0.5)
        return self.cache[word]

    def mentions(self, text):
        """Per name word, the likeness of the text's closest word."""
        mentioned = np.zeros(len(self.words))
        for word in set(stems(text)):
            mentioned = np.maximum(mentioned, self.likeness(word))
        return mentioned

    def overlap(self, text, mentioned):
        """Per label: the share of its name that the text has, and the share of the text that its name has."""
        words = dict.fromkeys(stems(text))
        of_name = self.weighted @ mentioned / np.maximum(self.weighted.sum(axis=1), 1e-9)
        size = 1 + sum(self.idf.get(word, 1.0) ** 2 for word in words)
        of_text = self.has @ (mentioned * self.rarity) ** 2 / size
        return of_name, np.minimum(of_text, 1)


def fit_blend(signals, truth):
    """Non-negative softmax weights for held-out signals (example, label, signal), kept near the defaults."""
    if len(truth) < 20 or signals.shape[1] < 2:
        return 8 * BLEND
    signals = signals - signals.mean(axis=1, keepdims=True)
    right = signals[np.arange(len(truth)), truth].sum(axis=0)

    def evaluate(weights):
        logits = signals @ weights
        total = np.logaddexp.reduce(logits, axis=1)
        return total.sum() - right @ weights, np.exp(logits - total[:, None])

    prior = min((scale * BLEND for scale in (1, 2, 3, 4, 5, 6, 8, 10, 13, 16)), key=lambda w: evaluate(w)[0])
    flat = signals.reshape(-1, len(BLEND))
    stiffness = CAUTION * (signals.max(axis=1) ** 2).mean(axis=0) + 0.05
    weights = prior
    loss, chances = evaluate(weights)
    for _ in range(12):  # Newton steps, each solved under the sign constraint
        means = np.einsum("nl,nls->ns", chances, signals)
        slope = means.sum(axis=0) - right + stiffness * (weights - prior)
        curve = (flat * chances.reshape(-1, 1)).T @ flat - means.T @ means + np.diag(stiffness)
        step = np.zeros(len(BLEND))
        for _ in range(40):
            for k in range(len(step)):
                step[k] = max(-weights[k], step[k] - (slope[k] + curve[k] @ step) / curve[k, k])
        for share in (1, 0.5, 0.2, 0.05):
            trial = weights + share * step
            value, new_chances = evaluate(trial)
            value += 0.5 * stiffness @ (trial - prior) ** 2
            if value < loss - 1e-4:
                weights, loss, chances = trial, value, new_chances
                break
        else:
            break
    return weights


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        seen = Counter(label for _, label in self.memory)
        self.closed = bool(self.ctx.labels)
        self.labels = list(self.ctx.labels or seen)
        # An open set whose answers seldom recur calls for new answers rather than copies.
        self.free = not self.closed and sum(n == 1 for n in seen.values()) > 0.4 * len(self.memory)
        index = {label: i for i, label in enumerate(self.labels)}
        self.rows = [row for row in self.memory if row[1] in index][-MAX_ROWS:]
        self.real = len(self.rows)
        if not self.free:  # each label's name is one more example of it
            self.rows += [(plain(label) or label, label) for label in self.labels]
        self.y = np.array([index[label] for _, label in self.rows], dtype=int)

        texts = [text for text, _ in self.rows]
        self.views = [(0.3, Index(texts, word_features)), (0.7, Index(texts, character_features))]
        if self.free or not self.rows:
            return

        count = len(self.labels)
        member = np.eye(count)[self.y]
        topical = [(0.35, Index(texts, content_words)), (0.65, Index(texts, content_characters))]
        self.spaces = [Space(views, texts, member) for views in (self.views, topical)]
        self.names = Names(self.labels, self.views[0][1].idf)
        self.profiles = [Profiles(view, self.y, count) for _, view in self.views]
        self.expectations = Expectations(self.names, texts[: self.real], member[: self.real])
        self.coverage = Coverage(texts, self.y, count)
        self.clauses = Clauses(texts, self.y, count)
        self.substitutes = Substitutes(self.names, self.expectations.said, texts[: self.real], self.y[: self.real])

        # Score real rows as if each had never been seen, and learn how far to trust each signal.
        held = np.linspace(0, self.real - 1, min(self.real, MAX_HELD_OUT)).astype(int)
        table = [self.signals(texts[i], self.spaces[0].gram[i], i) for i in held]
        self.blend = fit_blend(np.array(table), self.y[held])

    def signals(self, text, similar, without=None):
        """A row of evidence for each label; `without` is a training row to leave out."""
        whole, topical = (space.scores(text, without) for space in self.spaces)
        shared = (whole[0] + topical[0]) / 2 @ self.names.kinship  # passes between labels with common name words
        mentioned = self.names.mentions(text)
        return np.column_stack(
            [
                *whole,
                *topical,
                similar[self.real :],
                shared,
                *self.names.overlap(text, mentioned),
                *(profile.scores(text, without) for profile in self.profiles),
                *self.expectations.scores(mentioned, without),
                *self.coverage.scores(text, without),
                self.clauses.scores(text, without),
                self.substitutes.scores(text, mentioned, without),
            ]
        )

    def predict(self, text):
        similar = mixed(self.views, text)
        order = np.argsort(-similar, kind="stable")

        if self.free or not self.rows:
            shots = [self.rows[i] for i in order[:SHOTS]]
            reply = self.ask(f"{self.ctx.instruction}\nReply with the answer alone.", shots, text, 140, 360)
            return self.match(reply) or first_line(reply)

        scores = self.signals(text, similar) @ self.blend
        ranked = np.argsort(-scores, kind="stable")

        best = ranked[0]
        lead = scores[best] - scores[ranked[1]] if len(ranked) > 1 else 0
        words = content_words(text)
        familiar = sum(word in self.coverage.rows for word in words) >= 0.65 * max(len(words), 1)
        named = self.names.overlap(text, self.names.mentions(text))[0][best] >= 0.9
        clear = self.closed and lead >= CLEAR and (familiar or named)
        system = SYSTEM if self.closed else f"{self.ctx.instruction}\n{SYSTEM}"
        sizes = (SHOT_BYTES, QUERY_BYTES) if self.closed else (80, 200)
        shots = self.examples(best, similar, SHOTS - 1 if clear else SHOTS, sizes[0])
        first = self.ask(system, shots, text, *sizes)
        answer = self.match(first)
        if answer is not None:
            return answer

        # The reply named no label: ask again with a longer pattern and less to echo.
        try:
            second = self.ask(SYSTEM, self.examples(best, similar, SHOTS + 3, 32), text, 32, 32)
        except Exception:  # out of budget; the first reply is all there is
            second = ""
        answer = self.match(second)
        if answer is not None:
            return answer
        if not self.closed:
            return first_line(first) or first_line(second)
        return self.nearest([first, second])[1]

    def examples(self, label, similar, count, size):
        """Short, whole and distinct pieces of the label's nearest examples, best first."""
        name = self.labels[label]
        own = [i for i in np.argsort(-similar, kind="stable") if self.y[i] == label]
        real = [i for i in own if i < self.real][:8]
        pool = {}
        if self.closed:
            for i in real:
                text = " ".join(self.rows[i][0].split())
                for part in [text] if width(text) <= size else phrases(text)[:12]:
                    shown = shorten(part, size)
                    words = dict.fromkeys(content_words(shown))
                    typical = sum(self.telling(word, label) for word in words)
                    value = similar[i] + 0.6 * typical / (typical + 1) - 0.5 * width(shown) / size
                    value -= 0.35 * (shown != part) + 0.25 * (len(shown.split()) < 3)
                    pool.setdefault(shown, (value, set(words)))
        chosen, used = [], []

        def merit(shown):
            value, words = pool[shown]
            return value - 0.3 * max((len(words & other) / max(len(words | other), 1) for other in used), default=0)

        while pool and len(chosen) < count:
            chosen.append(max(pool, key=merit))
            used.append(pool.pop(chosen[-1])[1])
        # The name only fills a gap, far from the query: it invites respelling the input as a label.
        chosen = chosen or [self.rows[i][0] for i in real]
        chosen.append(self.rows[self.real + label][0])
        return [(shown, name) for shown in (chosen * count)[:count]]

    def telling(self, word, label=None):
        """How far a word's uses gather in one label: the given one, or whichever has most."""
        rows = self.coverage.rows.get(word)
        if not rows:
            return 0.0
        uses = np.bincount(self.y[rows], minlength=len(self.labels))
        return (uses.max() if label is None else uses[label]) / (len(rows) + 2)

    def ask(self, system, shots, text, shot_size, text_size):
        """Shots come best first and are shown best last. A prompt that does not fit is shortened."""
        longest = max((len(label.encode()) for _, label in shots), default=32)
        options = {"temperature": 0, "max_tokens": min(96, max(12, longest + 4))}
        if not any("\n" in label for label in self.labels):
            options["stop"] = ["\n"]
        while True:
            turns = []
            for shown, label in reversed(shots):
                turns.append({"role": "user", "content": self.excerpt(shown, shot_size)})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": self.excerpt(text, text_size)})
            try:
                return str(self.ctx.llm(turns, system=system, **options))
            except ValueError:
                if shot_size > 40 or text_size > 60:
                    shot_size, text_size = shot_size * 2 // 3, text_size * 2 // 3
                elif len(shots) > 1:
                    shots = shots[:-1]
                elif system != SYSTEM:
                    system = SYSTEM
                elif shots:
                    shots = []
                else:
                    raise

    def excerpt(self, text, size):
        """The text if it fits; otherwise its most telling clause, and a second one if there is room."""
        text = " ".join(text.split())
        if not self.closed or width(text) <= size:
            return clip(text, size)
        parts = phrases(text)

        def worth(i):
            shown = shorten(parts[i], size)
            value = sum(0.05 + self.telling(word) for word in dict.fromkeys(content_words(shown)))
            return value * (1 if shown == parts[i] else 0.6)  # whole clauses first

        order = sorted(range(len(parts)), key=worth, reverse=True)[:2]
        if len(order) == 2 and worth(order[1]) >= 0.7 * worth(order[0]):
            a, b = (parts[i] for i in sorted(order))
            both = f"{a} {b}" if a[-1] in ".!?。！？" else f"{a}, {b}"
            if width(both) <= size:
                return both
        return shorten(parts[order[0]], size)

    def match(self, reply):
        """The label that a reply spells, or None."""
        line = first_line(reply)
        for form in (reply.strip(), line):
            if form in self.labels:
                return form
        said = plain(line)
        if not said or self.free:
            return None
        names = {label: plain(label) for label in self.labels}
        for label, name in names.items():
            if name == said:
                return label
        if not self.closed:
            return None
        inside = [label for label, name in names.items() if name and f" {name} " in f" {said} "]
        if inside:
            return max(inside, key=len)
        begun = [label for label, name in names.items() if name.startswith(said)]
        if len(begun) == 1 and len(said) >= 4:
            return begun[0]
        likeness, label = self.nearest([line])
        return label if likeness >= 0.92 else None

    def nearest(self, replies):
        """The label spelled most like one of the replies, with its likeness."""
        said = [plain(first_line(reply))[:200] for reply in replies]
        pairs = [
            (SequenceMatcher(None, line, plain(label), False).ratio(), label)
            for line in said
            if line
            for label in self.labels
        ]
        return max(pairs, key=lambda pair: pair[0], default=(0.0, first_line(replies[0])))


def mixed(views, text):
    return sum(weight * view.similarities(text) for weight, view in views)


def clauses(text):
    """The parts between punctuation marks and conjunctions that have any content."""
    return [part for part in BREAKS.split(text[:6000]) if content_words(part)]


def phrases(text):
    """Clauses fit to be shown by themselves; never an empty list."""
    parts = (OPENERS.sub("", part.strip()).rstrip(",;，；") for part in PAUSES.split(text[:6000]))
    return [part for part in parts if content_words(part)] or [text[:6000] or "-"]


def width(text):
    return len(text.encode(errors="ignore"))


def shorten(text, size):
    """Clipped, without grammar words left dangling at the cut."""
    if width(text) <= size:
        return text
    words = clip(text, size).split()
    while len(words) > 2 and words[-1].lower() in GRAMMAR:
        words.pop()
    return " ".join(words).rstrip(",;") or "-"


def contains(word, stem):
    """Whether a word is a prefixed or compound form of a stem."""
    return 5 <= len(stem) < len(word) and (word.startswith(stem) or word.endswith(stem))


def firm(likeness):
    """A close spelling counts as a full mention."""
    return np.clip((likeness - 0.3) / 0.4, 0, 1)


def plain(text):
    """Lower-case words, without separators or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def normal(text):
    """Lower case, with negative contractions spelled out and compounds split."""
    text = text[:6000].lower().replace("’", "'")
    text = re.sub(r"\bcan(?:'?t|not)\b", "can not", text)
    text = re.sub(r"\bwon'?t\b", "will not", text)
    text = re.sub(r"\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    return re.sub(r"(?<=\w)[-_/](?=\w)", " ", text)


def stems(text):
    """Roughly stemmed words; unspaced scripts count character by character."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", normal(text))
    words = [re.sub(r"(?<=[a-z]{3})(?:ing|ed|es|ly|s|e)$", "", word) for word in words]
    return [re.sub(r"(?<=[a-z]{2})([b-z])\1$", r"\1", word) for word in words]


def trigrams(word):
    padded = f"  {word} "
    return {padded[i : i + 3] for i in range(len(padded) - 2)}


def word_features(text):
    words = stems(text)
    return words + [f"{a} {b}" for a, b in zip(words, words[1:])]


def character_features(text):
    chunks = [f" {chunk.strip('.,!?;:') or chunk} " for chunk in normal(text).split()]
    return [chunk[i : i + n] for chunk in chunks for n in (2, 3, 4, 5) for i in range(len(chunk) - n + 1)]


def content(text):
    """The text without its grammar words."""
    return " ".join(word for word in normal(text).split() if word.strip('.,!?;:"()') not in GRAMMAR)


def content_words(text):
    return stems(content(text))


def content_openings(text):
    return [feature for word in content_words(text) for feature in (word, word[:4] + "*")]


def content_characters(text):
    """Character grams, damped in long words so that one word does not cast too many votes."""
    counts = Counter()
    for word in content(text).split():
        weight = min(1.0, (5 / max(len(word.strip(".,!?;:")), 1)) ** 0.3)
        for gram in character_features(word):
            if len(gram) > 2:
                counts[gram] += weight
    return counts


def clip(text, size):
    """At most `size` bytes, cut between words where possible."""
    text = " ".join(text.split())
    data = text.encode(errors="ignore")
    if len(data) <= size:
        return text or "-"
    cut = data[:size].decode(errors="ignore")
    head = cut.rpartition(" ")[0]
    return head if len(head) > len(cut) // 2 else cut


def first_line(reply):
    text = reply.rpartition("</think>")[2]
    text = re.sub(r"(?i)^\W*(?:the )?(?:final )?(?:answer|label)(?: is)?[* ]*[:：]", "", text)
    lines = (line.strip(' \t*`"') for line in text.splitlines() if not line.startswith("```"))
    return next((line for line in lines if line), "")
