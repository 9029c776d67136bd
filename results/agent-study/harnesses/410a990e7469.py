"""Ranks the labels, shows examples of the leading ones as chat turns, and reads the model's reply."""

import math
import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

SHOTS, FEW_SHOTS = 5, 4
SHOT_SIZE, TEXT_SIZE, SHORT_TEXT_SIZE = 12, 26, 18
SHORT_SHOT_SIZE = 9
CLEAR = 1.0  # a lead this large, in log odds, gets shorter excerpts
RIDGE = 0.6
CLOSE = 0.04  # a runner-up this near to the leader, in log odds, is shown too
MAX_EXAMPLES = 2500
MAX_HELD_OUT = 500

WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
CONTRACTION = re.compile(r"\b(is|are|was|were|has|have|had|do|does|did|could|would|should)nt\b")
NEGATION = re.compile(
    r"\b(?:(?:unable|not (?:been |being )?able)(?: to)?|(?:can|could|will|do|does) not|cannot|cant|wont|aint)\b"
)

# Prior mean, prior spread and lower bound of each signal's weight, in the order of Harness.signals.
PRIOR, SPREAD, FLOOR = np.array(
    [
        (3.0, 1.6, 0.5),  # ridge regression that leans on letters
        (2.5, 1.6, 0.0),  # ridge regression that is fair to short words and sees the opening
        (0.5, 1.0, 0.0),  # ridge regression that leans on whole words
        (3.6, 2.0, 0.0),  # similarity to the label's centroid
        (0.5, 1.0, 0.0),  # similarity to the label's nearest document
        (1.0, 1.2, 0.0),  # similarity to the label's name
        (0.3, 0.7, 0.0),  # share of the name that the text covers
        (0.5, 0.8, 0.0),  # the same, counting mostly the words that people really write
        (0.5, 0.6, 0.0),  # the name's words, weighted by how reliable they have proved
        (0.3, 0.5, 0.0),  # the words that tell the name from its siblings
        (0.6, 0.8, 0.0),  # words that the label nearly always has are missing
        (0.7, 0.9, 0.0),  # share of the text's informative words that the label explains
        (0.1, 0.25, 0.0),  # how typical the text's words are of the label
        (0.5, 1.2, 0.0),  # support for labels with related names
        (1.0, 1.3, 0.0),  # word similarity that is left without the best-matching word
        (0.8, 1.2, 0.0),  # a partial match of the name rests on words that its examples never use
        (0.2, 0.35, 0.0),  # the text has words that mark other families of labels
        (0.0, 0.5, -2.0),  # the label has no examples
    ]
).T


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        memory = self.memory[-MAX_EXAMPLES:]
        self.closed = bool(self.ctx.labels)
        self.labels = list(dict.fromkeys(self.ctx.labels or [label for _, label in memory]))
        self.index = index = {label: i for i, label in enumerate(self.labels)}
        memory = [pair for pair in memory if pair[1] in index]
        self.n = len(memory)
        # Each label's name is one more document, so labels without examples can be reached.
        self.docs = memory + [(plain(label) or label, label) for label in self.labels]
        self.y = np.array([index[label] for _, label in self.docs], dtype=int)
        self.window = min(self.ctx.context_window or 384, 384)
        if not self.docs:
            return

        texts = [text for text, _ in self.docs]
        self.views = [Index(features, texts) for features in (characters, stems, pairs)]
        self.views += [Index(characters, texts, balance), Index(opening, texts)]
        self.names = Names(texts[self.n :])
        self.names.study(texts[: self.n], self.y[: self.n])
        self.usage = Usage(texts, self.y, len(self.labels))
        self.required = Required(self.usage, self.names, self.y)
        members = np.eye(len(self.labels))[self.y]
        self.counts = members.sum(0)
        targets = members * (self.counts.mean() / self.counts) ** 0.25
        kernels = np.stack([self.similarity(text) for text in texts], axis=1)
        self.squares = ((kernels[0] @ members) * members).sum(0)
        overlap = np.array([self.views[1].cosines(text) for text in texts])
        self.word_squares = ((overlap @ members) * members).sum(0)
        self.duals, held_out = [], []
        for kernel in kernels:
            inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(texts)))
            self.duals.append(inverse @ targets)
            held_out.append(targets - self.duals[-1] / np.diag(inverse)[:, None])

        self.weights = PRIOR
        if self.n >= 30:
            rows = np.linspace(0, self.n - 1, min(self.n, MAX_HELD_OUT)).astype(int)
            table = [self.signals(texts[i], kernels[0, i], [h[i] for h in held_out], i) for i in rows]
            self.weights = fit(np.array(table), self.y[rows])

    def similarity(self, text):
        letters, single, double, even, start = (view.cosines(text) for view in self.views)
        return np.array(
            [
                0.6 * letters + 0.3 * single + 0.1 * double,
                0.7 * even + 0.17 * single + 0.08 * double + 0.05 * start,
                0.15 * letters + 0.55 * single + 0.3 * double,
            ]
        )

    def signals(self, text, near, ridges, skip=None):
        """One row of evidence for each label, leaving out the training example `skip`."""
        near, squares, counts = near.copy(), self.squares.copy(), self.counts.copy()
        own = None
        if skip is not None:
            own = self.y[skip]
            squares[own] += near[skip] - 2 * near[self.y == own].sum()
            counts[own] -= 1
            near[skip] = 0
        closest = np.zeros(len(counts))
        np.maximum.at(closest, self.y, near)
        return np.column_stack(
            [
                *ridges,
                np.bincount(self.y, near) / np.sqrt(np.maximum(squares, 1e-6)),
                closest,
                near[self.n :],
                *self.names.evidence(text, own),
                -self.required.missing(text, own),
                self.usage.explained(text, own),
                self.usage.evidence(text, own),
                self.names.related @ ridges[0],
                self.breadth(text, skip),
                *self.names.objections(text, own),
                counts == 1,
            ]
        )

    def breadth(self, text, skip=None):
        """Word similarity to each label's centroid, not counting the word that contributes most."""
        view, squares = self.views[1], self.word_squares.copy()
        total, best = np.zeros((2, len(squares)))
        for word, weight in view.vector(text).items():
            rows, values = view.postings[word]
            part = weight * np.bincount(self.y[rows], values, len(squares))
            if skip is not None:
                squares[self.y[skip]] += weight**2 - 2 * part[self.y[skip]]
                part[self.y[skip]] -= weight**2
            total += part
            best = np.maximum(best, part)
        return (total - best) / np.sqrt(np.maximum(squares, 1e-6))

    def demonstrations(self, text):
        """The leading label's examples, nearest first, at most one of a close rival, and the lead."""
        if not self.docs:
            return [], [], 0.0
        near = self.similarity(text)
        scores = self.signals(text, near[0], [k @ dual for k, dual in zip(near, self.duals)]) @ self.weights
        ranked = np.argsort(-scores, kind="stable")

        def examples(label):
            found = sorted(np.flatnonzero(self.y == label), key=lambda i: (i >= self.n, -near[0, i]))
            return [self.docs[i] for i in found[: SHOTS + 2]]

        lead = scores[ranked[0]] - scores[ranked[1]] if len(ranked) > 1 else math.inf
        return examples(ranked[0]), examples(ranked[1])[:1] if lead < CLOSE else [], lead

    def passages(self, shots, limit, query, count, against=None):
        """Distinct excerpts of the examples, padded with telling phrases and then with repeats."""
        chosen, keys, told = [], set(), set()
        phrases = [(shown, label, min(8, size(shown) * 2 // 3)) for shown, label in shots if len(shown.split()) >= 5]
        phrases.reverse()  # fillers come first from the examples shown furthest from the query
        for i, (shown, label, room) in enumerate([(*shot, limit) for shot in shots] + phrases):
            if len(chosen) >= count:
                break
            passage = self.excerpt(shown, room, query, label, told if against is None else (), against)
            key = frozenset(stems(passage))
            telling = any(self.usage.counts.get(word, {}).get(self.index[label], 0) > 1 for word in key)
            if key not in keys and (i < len(shots) or telling):
                chosen.append((passage, label))
                keys.add(key)
                told.update(key)
        return (chosen * count)[:count]

    def excerpt(self, text, limit, query, label=None, told=(), against=None):
        """The most informative run of whole words within the limit, preferably whole sentences."""
        text = " ".join(text[:4000].split())
        if size(text) <= limit or not self.docs:
            return clip(text, limit)
        units = []
        for word in re.findall(r" ?[^ ]+", text):
            units += [word] if size(word) <= limit else pieces(word)
        units = units[:400]
        sizes, found = [size(unit) for unit in units], [stems(unit) for unit in units]
        # How good a place each gap between units is for a cut.
        cuts = [1.0] + [1.0 if u[-1] in ".!?。！？" else 0.8 if u[-1] in ",;:，；" else 0.55 for u in units]
        for i, unit in enumerate(units):
            if cuts[i + 1] < 0.8 and found[i] and self.usage.common(found[i][-1]):
                cuts[i + 1] = 0.4
        wanted, shown = set(stems(query)), self.index.get(label)
        worth = {
            word: self.usage.worth(word, shown) * (1 if word in wanted else 0.6) * (0.6 if word in told else 1)
            for word in set().union(*found)
        }
        # Anchors tie the excerpt to both the query and the label; words that a rival has too are worth less.
        anchors = set()
        if shown is not None:
            for word in worth:
                counts = self.usage.counts.get(word, {})
                if counts.get(self.index.get(against), 0):
                    worth[word] *= 0.6
                elif word in wanted and counts.get(shown, 0) > 1 and not self.usage.common(word):
                    anchors.add(word)
        best, choice = 0.0, ""
        for start in range(len(units)):
            used, total, seen = 0, 0.1, set()
            for end in range(start, len(units)):
                used += sizes[end]
                if used > limit:
                    break
                for word in found[end]:
                    if word not in seen:
                        seen.add(word)
                        total += worth[word]
                score = total * cuts[start] * cuts[end + 1] ** 0.7 / (1 + 0.02 * used)
                if anchors and anchors.isdisjoint(seen):
                    score *= 0.5
                if score > best and used * 3 >= limit:
                    best, choice = score, "".join(units[start : end + 1])
        return choice.strip(",; ") or clip(text, limit)

    def ask(self, system, shots, rival, text, count, shot_size, text_size):
        """Shots come most useful first and are shown in reverse; the prompt shrinks until it fits."""
        longest = max((len(label.encode()) for _, label in shots + rival), default=24)
        reply_tokens = min(96, max(16 if self.closed else 32, longest + 2))
        for _ in range(7):
            query = self.excerpt(text, text_size, text) if self.closed else clip(text, text_size)
            room = self.window - reply_tokens - size(system) - size(query) - 20
            chosen = self.passages(shots, shot_size, text, count, rival[0][1] if rival else None)
            if rival:
                chosen += self.passages(rival, shot_size, text, 1, shots[0][1])
            while len(chosen) > 1 and sum(size(a) + size(b) + 11 for a, b in chosen) > room:
                chosen.pop(-2 if rival and len(chosen) > 3 else -1)
            turns = []
            for shown, label in reversed(chosen):
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
            try:
                reply = self.ctx.llm(
                    [*turns, {"role": "user", "content": query}],
                    system=system,
                    temperature=0,
                    max_tokens=reply_tokens,
                    stop=["\n"],
                )
                return tidy(str(reply), self.labels)
            except ValueError:
                count, rival = max(1, len(chosen) - 1), []
                shot_size, text_size = max(4, shot_size * 2 // 3), max(8, text_size * 2 // 3)
                system = clip(system, max(12, size(system) * 2 // 3))
        return ""

    def predict(self, text):
        shots, rival, lead = self.demonstrations(text)
        if self.closed:
            count = FEW_SHOTS if len(shots) >= 3 and not rival else SHOTS
            text_size = TEXT_SIZE if rival else SHORT_TEXT_SIZE
            shot_size = SHORT_SHOT_SIZE if lead >= CLEAR and len(shots) >= FEW_SHOTS else SHOT_SIZE
            first = self.ask("Reply with the label only.", shots, rival, text, count, shot_size, text_size)
        else:
            system = clip(self.ctx.instruction, 60) + "\nReply with the answer alone."
            first = self.ask(system, shots, rival, text, SHOTS, 30, 70)
        named = exact(first, self.labels)
        if named is not None:
            return named
        if first and not self.closed:
            return first
        named = misspelt(first, self.labels)
        if named is not None:
            return named

        # The reply was no label: ask again with more, shorter turns.
        second = self.ask("Reply with the same label as in the examples.", shots, [], text, 2 * SHOTS, 12, 14)
        named = exact(second, self.labels)
        if named is not None:
            return named
        return nearest([second, first], self.labels) if self.closed else second


def fit(table, y):
    """Softmax weights for leave-one-out signals, shrunk to the prior, discounting hopeless examples."""
    rows = np.arange(len(y))
    table = table - table[rows, y][:, None, :]
    flat = table.reshape(-1, len(PRIOR))

    def evaluate(weights):
        scores = table @ weights
        odds = np.exp(scores - scores.max(1, keepdims=True))
        p = odds / odds.sum(1, keepdims=True)
        return p, np.log(p[rows, y] + 0.01).sum() - 0.5 * (((weights - PRIOR) / SPREAD) ** 2).sum()

    weights = PRIOR
    p, quality = evaluate(weights)
    for _ in range(25):
        trust = (p[rows, y] / (p[rows, y] + 0.01))[:, None]
        mean = np.einsum("nl,nlk->nk", p, table)
        slope = -(trust * mean).sum(0) - (weights - PRIOR) / SPREAD**2
        curve = (flat * (trust * p).reshape(-1, 1)).T @ flat - (trust * mean).T @ mean + np.diag(SPREAD**-2)
        free = (weights > FLOOR) | (slope > 0)
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
        for length in (1, 0.5, 0.2, 0.05):
            trial = np.maximum(weights + length * step, FLOOR)
            trial_p, trial_quality = evaluate(trial)
            if trial_quality > quality + 1e-4:
                weights, p, quality = trial, trial_p, trial_quality
                break
        else:
            break
    return weights


class Names:
    """The words of the label names, weighted by their rarity among the names."""

    def __init__(self, names):
        found = [sorted(set(stems(name))) for name in names]
        counts = Counter(word for name in found for word in name)
        self.columns = {word: j for j, word in enumerate(counts)}
        table = np.zeros((len(names), len(counts)))
        for i, name in enumerate(found):
            for word in name:
                table[i, self.columns[word]] = math.log(1 + len(names) / counts[word])
        self.shares = table / np.maximum(table.sum(1, keepdims=True), 1e-9)
        unit = table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
        related = unit @ unit.T
        self.related = related / np.sqrt(np.maximum(related.sum(1, keepdims=True), 1))
        # Pairs of names that share much of their wording: (label, sibling, columns of the shared words).
        self.siblings = []
        for i, row in enumerate(related):
            for j in np.argsort(-row, kind="stable")[:4]:
                if j != i and row[j] > 0.35:
                    self.siblings.append((i, j, np.flatnonzero(table[i] * table[j])))
        self.table = table
        self.by_start = defaultdict(list)
        for word in counts:
            if len(word) >= 3:
                self.by_start[word[:2]].append(word)

    def study(self, texts, y):
        """Counts how often each name word is written under labels that have it, and under the others."""
        self.has = (self.shares > 0).astype(float)
        self.n, self.inside = len(texts), self.has[y].sum(0)
        self.hits, self.strays = np.zeros((2, len(self.columns)))
        self.used, self.examples = np.zeros(self.has.shape), np.bincount(y, minlength=len(self.has))
        for text, label in zip(texts, y):
            present = self.present(text)
            self.used[label] += present
            self.hits += present * self.has[label]
            self.strays += present * (1 - self.has[label])

    def evidence(self, text, own=None):
        """Each name's coverage, log odds and lead over its siblings, without a training example's own counts."""
        present = self.present(text)
        n, inside, hits, strays = self.n, self.inside, self.hits, self.strays
        if own is not None:
            has = self.has[own]
            n, inside = n - 1, inside - has
            hits, strays = hits - present * has, strays - present * (1 - has)
        background = (strays + 0.5) / (n - inside + 25)
        rate = np.maximum((hits + 1) / (inside + 2.5), background)
        odds = present * np.log(rate / background) + (1 - present) * np.log((1 - rate) / (1 - background))
        reliable = (self.table @ (rate * present)) / (self.table @ rate + 0.3)
        support = self.has @ odds / 4
        # Shared words cancel out, and siblings compete only as far as the text has those words.
        lead, weight = np.zeros((2, len(support)))
        for i, j, shared in self.siblings:
            relevance = present[shared].sum() / len(shared)
            lead[i] += relevance * math.tanh(support[i] - support[j])
            weight[i] += relevance
        return (
            self.shares @ present,
            reliable,
            support / np.maximum(self.has.sum(1), 1) ** 0.25,
            lead / (weight + 0.5),
        )

    def objections(self, text, own=None):
        """Penalties for unconfirmed partial matches of a name, and for words that mark other labels."""
        present = self.present(text)
        columns = np.flatnonzero(present)
        present, has, shares = present[columns], self.has[:, columns], self.shares[:, columns]
        used, hits, strays = self.used[:, columns], self.hits[columns], self.strays[columns]
        examples = self.examples.copy()
        if own is not None:
            used[own] -= present
            examples[own] -= 1
            hits, strays = hits - present * has[own], strays - present * (1 - has[own])
        unused = np.clip(1 - used, 0, 1)
        doubt = (shares * unused) @ present * (1 - shares @ present) * examples / (examples + 2)
        foreign = ((1 - has) * unused) @ (present * hits / (hits + strays + 2))
        return -2 * doubt, -foreign

    def present(self, text):
        present = np.zeros(len(self.columns))
        tokens = words(text)
        joined = stems(" ".join(a + b for a, b in zip(tokens, tokens[1:]) if len(a) <= 4))
        single = set(stems(text))
        for word in single:
            for other in self.by_start.get(word[:2], ()) if len(word) >= 3 else ():
                if word.startswith(other) or other.startswith(word):
                    match = 0.8 if min(len(word), len(other)) > 3 else 0.4
                else:
                    match = 0.6 if SequenceMatcher(None, word, other).ratio() > 0.8 else 0
                present[self.columns[other]] = max(present[self.columns[other]], match)
        for word in single.union(joined):
            if word in self.columns:
                present[self.columns[word]] = 1
        return present


class Usage:
    """Smoothed word likelihoods of each label, from which one example can be taken out exactly."""

    def __init__(self, texts, y, labels):
        self.counts, self.sizes = defaultdict(Counter), np.zeros(labels)
        for text, label in zip(texts, y):
            for word in set(stems(text)):
                self.counts[word][label] += 1
                self.sizes[label] += 1
        self.smoothing = max(10.0, self.sizes.mean())
        self.roots = defaultdict(Counter)
        for text, label in zip(texts, y):
            for root in {word[:4] for word in stems(text)}:
                self.roots[root][label] += 1

    def specificity(self, counts):
        """High for a word whose uses gather in few labels."""
        total = sum(counts)
        spread = math.exp(-sum(n / total * math.log(n / total) for n in counts))
        return math.log((len(self.sizes) + 1) / spread) * total / (total + 0.5)

    def common(self, word):
        """Whether the word is spread over many of the labels."""
        return len(self.counts.get(word, ())) >= max(3, 0.3 * len(self.sizes))

    def worth(self, word, label=None):
        """The value of keeping a word in an excerpt, greater if it is typical of the label shown."""
        counts = self.counts.get(word)
        if not counts:
            return 1.0
        typical = 1.0 if label is None else min(counts.get(label, 0), 3) ** 1.3 / 2
        return self.specificity(counts.values()) * typical

    def explained(self, text, own=None):
        """The weighted share of the text's words that each label has used; repeated uses saturate."""
        total, mass = np.zeros(len(self.sizes)), 0.0
        for word in sorted(set(stems(text))):
            same, alike = (
                {label: n - (label == own) for label, n in counts.items() if n > (label == own)}
                for counts in (self.counts.get(word, {}), self.roots.get(word[:4], {}))
            )
            if not alike:
                continue
            weight = self.specificity((same or alike).values()) ** 1.5
            mass += weight
            for label in alike:
                n = same.get(label, 0)
                total[label] += weight * (n / (n + 0.3) if n else 0.4)
        return total / (mass + 2)

    def evidence(self, text, own=None):
        found, sizes = sorted(set(stems(text))), self.sizes.copy()
        if own is not None:
            sizes[own] -= len(found)
        total, known = np.zeros(len(sizes)), 0
        for word in found:
            counts = np.zeros(len(sizes))
            for label, n in self.counts.get(word, {}).items():
                counts[label] = n - (label == own)
            if counts.any():
                known += 1
                expected = self.smoothing * (counts.sum() + 1) / sizes.sum()
                total += np.log1p(counts / expected) - np.log1p(sizes / self.smoothing)
        return total / math.sqrt(known + 1)


class Required:
    """Words found in most of a label's documents, its name included, and in few others."""

    def __init__(self, usage, names, y):
        self.names, self.sizes = names, np.bincount(y).astype(float)
        self.words, entries = [], []
        for word, counts in usage.counts.items():
            for label, n in counts.items():
                if n >= 2 and n >= 0.25 * self.sizes[label]:
                    column = names.columns.get(word, -1)
                    named = column >= 0 and names.has[label, column] > 0
                    self.words.append(word)
                    entries.append((label, n, sum(counts.values()), column, named))
        self.entries = np.array(entries, dtype=int).reshape(-1, 5).T

    def missing(self, text, own=None):
        """The share of each label's required words that the text lacks, shrunk where they are few."""
        label, inside, total, column, named = self.entries
        if not len(label):
            return np.zeros(len(self.sizes))
        found = set(stems(text))
        roots = {word[:4] for word in found}
        written = np.array([word in found for word in self.words], dtype=float)
        alike = np.array([0.6 * (word[:4] in roots) for word in self.words])
        present = np.maximum(np.maximum(written, alike), np.append(self.names.present(text), 0)[column])
        sizes = self.sizes.copy()
        if own is not None:
            sizes[own] -= 1
            inside, total = inside - written * (label == own), total - written
        rate = inside / (sizes[label] + 1)
        elsewhere = (total - inside + 0.5) / (sizes.sum() - sizes[label] + 1)
        rarity = np.clip(np.log(np.maximum(rate, 1e-6) / elsewhere) / 4, 0, 1)
        weight = (inside >= 2) * np.maximum(rate - 0.3, 0) * rarity**2 * (1 + named)
        lacking = np.bincount(label, weight * (1 - present), len(sizes))
        return lacking / (np.bincount(label, weight, len(sizes)) + 0.4)


class Index:
    """Cosine similarity under sublinear tf-idf."""

    def __init__(self, features, texts, scale=None):
        self.features, self.n, self.scale = features, len(texts), scale
        counts = Counter(f for text in texts for f in set(features(text)))
        self.idf = {f: 1 + math.log((1 + self.n) / (1 + n)) for f, n in counts.items()}
        postings = defaultdict(list)
        for i, text in enumerate(texts):
            for f, weight in self.vector(text).items():
                postings[f].append((i, weight))
        self.postings = {f: tuple(map(np.array, zip(*found))) for f, found in postings.items()}

    def vector(self, text):
        counts = Counter(self.features(text))
        # Unknown features count towards the length, as they do for a held-out training example.
        rare = 1 + math.log((1 + self.n) / 2)
        weights = {f: (1 + math.log(n)) * self.idf.get(f, rare) for f, n in counts.items()}
        if self.scale:
            scale = self.scale(text)
            weights = {f: weight * scale[f] for f, weight in weights.items()}
        length = math.hypot(*weights.values()) or 1
        return {f: weight / length for f, weight in weights.items() if f in self.idf}

    def cosines(self, text):
        total = np.zeros(self.n)
        for f, weight in self.vector(text).items():
            rows, values = self.postings[f]
            total[rows] += weight * values
        return total


def plain(label):
    return " ".join(WORD.findall(lower(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))))


def lower(text):
    return re.sub("['’]", "", text[:4000].lower())


@lru_cache(maxsize=8192)
def normal(text):
    """Lower case, with the forms of negation and inability written as one word."""
    return NEGATION.sub("not", CONTRACTION.sub(r"\1 not", lower(text)))


def words(text):
    return WORD.findall(normal(text))


@lru_cache(maxsize=100000)
def stem(word):
    """Strips common endings so that inflected forms agree with the base form."""
    if len(word) > 4 and word.endswith(("ies", "ied")):
        word = word[:-3] + "y"
    elif len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    if len(word) > 5 and word.endswith("ly"):
        word = word[:-2]
    base = re.sub(r"(?:ing|(?<!e)ed)$", "", word)
    if base != word and len(base) >= 2 and re.search("[aeiouy]", base):
        word = base + "e" if len(base) == 2 and base[1] not in "aeiouy" else base
    if len(word) > 4 and word[-1] in "eiy" or len(word) == 4 and word[-1] == "e":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2] and word[-1] in "bdgmnprt":
        word = word[:-1]
    return word[:6]


def stems(text):
    return [stem(word) for word in words(text)]


def pairs(text):
    found = stems(text)
    return [f"{a} {b}" for a, b in zip(found, found[1:])]


def opening(text):
    found = stems(text)[:3]
    return [" ".join(found[: i + 1]) for i in range(len(found))]


def grams(text):
    """The character n-grams of each word."""
    for chunk in normal(text).split():
        chunk = " " + (chunk.strip('.,!?;:"') or chunk) + " "
        yield [chunk[i : i + n] for n in (2, 3, 4, 5) for i in range(len(chunk) - n + 1)]


def characters(text):
    return [gram for word in grams(text) for gram in word]


def balance(text):
    """Scales n-grams so that a word's weight depends little on its length."""
    scale = {}
    for word in grams(text):
        weight = min(max(len(word), 10), 50) ** -0.4
        for gram in word:
            scale[gram] = max(scale.get(gram, 0), weight)
    return scale


def pieces(text):
    return re.findall(r"\s*(?:[A-Za-z]{1,7}|\S)", text)


def cost(piece):
    return 1 if piece.isascii() else len(piece.strip().encode()) - 1


def size(text):
    """A rough count of tokens."""
    return sum(map(cost, pieces(text)))


def clip(text, limit):
    kept = []
    for piece in pieces(" ".join(text[:4000].split())):
        limit -= cost(piece)
        if limit < 0:
            break
        kept.append(piece)
    return "".join(kept)


def tidy(reply, labels):
    reply = reply.rpartition("</think>")[2].strip()
    if not reply or reply in labels:
        return reply
    line = re.sub(r"(?i)^\W*(?:the )?(?:answer|label)(?: is)?\s*[:：]", "", reply.splitlines()[0])
    return line.strip(' *`"')


def exact(reply, labels):
    if reply in labels:
        return reply
    key = plain(reply)
    return next((label for label in labels if key and plain(label) == key), None)


def misspelt(reply, labels):
    """The only label that the reply very nearly spells, if there is one."""
    key = plain(reply)[:200]
    found = [label for label in labels if key and SequenceMatcher(None, key, plain(label), False).ratio() >= 0.93]
    return found[0] if len(found) == 1 else None


def nearest(replies, labels):
    """The label spelled most like one of the replies."""
    best, answer = 0.0, replies[0]
    for reply in filter(None, map(plain, replies)):
        for label in labels:
            name = plain(label)
            score = SequenceMatcher(None, reply[:200], name, False).ratio()
            if name and f" {name} " in f" {reply} ":
                score += 2
            elif len(reply) >= 3 and name.startswith(reply):
                score += 1
            if score > best:
                best, answer = score, label
    return answer
