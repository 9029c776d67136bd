"""Ranking that sees paraphrases and missing qualifiers; two shots with a shortened label.

Changed from 004. (1) Learnt odds for each word of a label's name, so that a label loses when a word that its
texts usually contain is absent. (2) A second index in which everyday English near-synonyms are merged; its
share is fitted by leave-one-out. (3) Labels are cut to a unique stretch of two or more words, in their own
spelling. The model is always called and its reply is mapped by spelling alone, with one retry. The shots
share one label, so accuracy should track the retriever's top choice.
Expected (not measured): 0-4 points above 004, for about 60 tokens.
"""

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

# English grammar only. These words are played down, not removed; other languages rely on IDF alone.
LIGHT = set(
    "a an the i me my mine myself we us our you your he him his she her it its they them their this that these "
    "those there here am is are was were be been being have has had having do does did doing will would shall "
    "should can could may might must and or but if so as than then because of to for with at on in about also "
    "too very really quite just some any lot bit s m d t ve ll re im ive please hi hello thanks thank".split()
)
NEGATIONS = {"no", "never", "nothing", "none", "neither", "nor", "unable"}
IRREGULAR = dict(
    pair.split(":")
    for pair in "went:go gone:go got:get gotten:get made:make took:take taken:take gave:give given:give came:come "
    "saw:see seen:see knew:know known:know told:tell said:say found:find thought:think felt:feel kept:keep "
    "sent:send lost:lose bought:buy brought:bring wrote:write written:write ran:run began:begin shown:show "
    "broke:break broken:break held:hold chose:choose chosen:choose forgot:forget forgotten:forget".split()
)


def words(text):
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text[:4000]).lower())


def plain(text):
    return " ".join(words(text)) or text.strip()


def tokens(text):
    text = re.sub(r"(?i)\b(?:can'?t|cannot)\b", "can not", text[:4000].replace("’", "'"))
    text = re.sub(r"(?i)\bwon'?t\b", "will not", text)
    text = re.sub(r"(?i)\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    return ["not" if w in NEGATIONS else IRREGULAR.get(w, w) for w in words(text)]


@lru_cache(maxsize=100000)
def stem(word):
    if word in LIGHT or not word.isalpha():
        return word
    word = re.sub(r"(?<=..)(?:ies|ied)$", "y", word)
    word = re.sub(r"(?<=..[^su])s$", "", word)
    word = re.sub(r"(?<=...)(?:ing|ed|ly|ness)$|(?<=....)(?:ment|ation|ion|al)$", "", word)
    word = re.sub(r"(?<=...)[eyi]$", "", word)
    return re.sub(r"(?<=..)(.)\1$", r"\1", word)[:7]


def worth(word):
    return 0.4 if word in LIGHT else 1.0


def stem_features(text):
    for w in tokens(text):
        if w.isascii() or max(w) < "\u0e00":
            yield stem(w), worth(w)
        else:  # scripts that may have no spaces
            yield from ((w[i : i + 2], 1.0) for i in range(max(1, len(w) - 1)))


def char_features(text):
    for w in tokens(text):
        padded, weight = f" {w} ", worth(w) * (5 / min(12, max(len(w), 4))) ** 0.25
        for n in (2, 3, 4, 5):
            for i in range(len(padded) - n + 1):
                yield padded[i : i + n], weight * (0.6 if n == 2 else 1) * (1.25 if i == 0 else 1)
    yield from ((mark, 1.0) for mark in re.findall(r"[^\w\s.,'’]", text[:4000]))


def pair_features(text):
    found = [("^", 1.0), *stem_features(text)]
    for (a, u), (b, v) in zip(found, found[1:]):
        yield f"{a} {b}", (u + v) / 2
    content = [s for s, weight in found[1:] if weight == 1]
    for gap in (1, 2):
        for pair in zip(content, content[gap:]):
            yield "+".join(sorted(pair)), 0.8


def clip(text, size):
    return " ".join(text.split()).encode()[:size].decode(errors="ignore")


def stretches(parts):
    return {" ".join(parts[i:j]) for i in range(len(parts)) for j in range(i + 1, min(len(parts), i + 24) + 1)}


class View:
    def __init__(self, analyzer, texts):
        self.analyzer = analyzer
        bags = [Counter(analyzer(t)) for t in texts]
        counts = Counter(f for bag in bags for f, _ in bag).most_common(15000)
        self.number = {f: i for i, (f, _) in enumerate(counts)}
        self.idf = np.array([1 + math.log((1 + len(texts)) / (1 + n)) for _, n in counts])
        self.X = np.array([self.embed(bag) for bag in bags])

    def embed(self, bag):
        row = np.zeros(len(self.idf), np.float32)
        for (feature, weight), n in bag.items():
            i = self.number.get(feature)
            if i is not None:
                row[i] += weight * self.idf[i] * (1 + 0.6 * math.log(n))
        return row / (np.linalg.norm(row) or 1)

    def vector(self, text):
        return self.embed(Counter(self.analyzer(text)))


class Index:
    """Ranks groups of examples for the prompt. Each label's name is one more example of it."""

    # ridge, centroid, nearest, ridge shared among like names, name spelling, name coverage,
    # learnt name coverage, class-level BM25, class likelihood, odds of name words present and absent, class size
    PRIOR = np.array([4.0, 5.0, 0.5, 1.5, 1.2, 0.4, 1.5, 2.0, 0.5, 0.15, 0.15, 0.0])
    SPREAD = np.array([1.8, 2.0, 1.0, 1.2, 1.2, 0.8, 1.2, 1.5, 0.4, 0.15, 0.2, 0.25])

    def __init__(self, memory, labels, names=None):
        n = self.n = len(memory)
        names = [plain(name) for name in names or labels]
        self.texts = [t for t, _ in memory] + names
        number = {label: i for i, label in enumerate(labels)}
        self.y = np.array([number[label] for _, label in memory] + list(range(len(labels))))
        Y = self.Y = np.eye(len(labels))[self.y]
        self.stems = View(stem_features, self.texts)
        self.views = [(View(char_features, self.texts), 0.55), (self.stems, 0.3), (View(pair_features, self.texts), 0.15)]
        K = sum(share * (v.X @ v.X.T).astype(float) for v, share in self.views)
        inverse = np.linalg.inv(K + 0.45 * np.eye(len(K)))
        self.dual = inverse @ Y
        sums = K @ Y
        self.mass = (sums * Y).sum(0)

        self.spelling, self.parts = View(char_features, names), View(stem_features, names)
        self.kin = self.parts.X @ self.parts.X.T
        self.has = np.sign(self.parts.X).astype(float)
        self.shares = self.parts.X / np.maximum(self.parts.X.sum(1, keepdims=True), 1e-9)
        self.present = np.sign(self.stems.X)
        self.counts = Y.T @ self.present
        self.sizes, self.lengths = Y.sum(0), self.counts.sum(1)

        # How often each word of the names is said in texts whose label has it, and in the other texts.
        self.said = np.array([np.sign(self.parts.vector(t)) for t in self.texts], float)[:n]
        self.owned = self.has[self.y[:n]]
        self.tally = np.array([(self.said * self.owned).sum(0), self.owned.sum(0), self.said.sum(0)])
        self.heft = np.array([worth(s) for s in self.parts.number])

        self.mix, self.trials = self.PRIOR.copy(), None
        if n >= 20:
            ridge = Y - self.dual / np.diag(inverse)[:, None]
            F = []
            for i in range(n):
                near = K[i].copy()
                near[i] = 0
                mass = self.mass - Y[i] * (2 * sums[i] - K[i, i])
                F.append(self.signals(self.texts[i], near, ridge[i], mass, i))
            self.trials = np.array(F)
            self.fit(self.trials, self.y[:n])

    def name_odds(self, named, omit):
        """Evidence for each label from the words of its name that the text has, and from those it lacks."""
        tally, n = self.tally, self.n
        if omit is not None:
            said, owned = self.said[omit], self.owned[omit]
            tally, n = tally - np.array([said * owned, owned, said]), n - 1
        hits, chances, said = tally
        usual = (hits.sum() + 1) / (chances.sum() + 2)
        inside = (hits + 2 * usual) / (chances + 2)
        outside = np.minimum((said - hits + 1) / (n - chances + 20), inside)
        present = named * np.log(inside / outside)
        absent = (1 - named) * np.log((1 - inside) / (1 - outside))
        return self.has @ (present * self.heft), self.has @ (absent * self.heft)

    def signals(self, text, near, ridge, mass, omit=None):
        """One row for each label. `omit` is a training example to leave out of the counts."""
        found = {s: w for s, w in stem_features(text) if s in self.stems.number}
        columns = np.array([self.stems.number[s] for s in found], int)
        weight = np.array(list(found.values()))
        counts, sizes, lengths = self.counts[:, columns], self.sizes, self.lengths
        if omit is not None:
            own = self.Y[omit]
            counts = counts - np.outer(own, self.present[omit, columns])
            sizes, lengths = sizes - own, lengths - own * self.present[omit].sum()
        total = counts.sum(0)
        seen = total > 0
        counts, total, weight = counts[:, seen], total[seen], weight[seen]

        nearest = np.zeros(len(sizes))
        np.maximum.at(nearest, self.y, near)
        named = np.sign(self.parts.vector(text))
        # How surely some word of the text implies each word of the labels' names.
        implied = ((self.has.T @ counts) / (total + 1) * weight).max(1, initial=0)
        # Words weigh by how few classes they are spread over.
        p = counts / total
        entropy = -(p * np.log(p + 1e-12)).sum(0)
        rarity = weight * np.maximum(math.log(len(sizes) + 1) - entropy - 0.7 / total, 0.05)
        average = max(lengths.mean(), 1.0)
        saturated = counts / (counts + 1.2 * (0.4 + 0.6 * lengths / average)[:, None])
        bm25 = saturated @ rarity / (rarity.sum() + 2)
        background = total / max(lengths.sum(), 1.0)
        odds = (counts / background + 2 * average) / (lengths + 2 * average)[:, None]
        likelihood = np.log(odds) @ weight / math.sqrt(weight.sum() + 1)
        return np.stack(
            [
                ridge,
                near @ self.Y / np.sqrt(np.maximum(mass, 1e-3)),
                nearest,
                self.kin @ ridge,
                self.spelling.X @ self.spelling.vector(text),
                self.shares @ named,
                self.shares @ np.maximum(implied, 0.8 * named),
                bm25,
                likelihood,
                *self.name_odds(named, omit),
                np.log(sizes),
            ],
            -1,
        )

    def fit(self, F, y):
        """Leave-one-out softmax fit near the prior; every weight but the last stays non-negative."""
        truth, pull = F[np.arange(len(y)), y].sum(0), self.SPREAD**-2
        flat = F.reshape(-1, len(pull))
        for _ in range(40):
            z = F @ self.mix
            P = np.exp(z - z.max(1, keepdims=True))
            P /= P.sum(1, keepdims=True)
            mean = np.einsum("nc,ncf->nf", P, F)
            H = (flat * P.reshape(-1, 1)).T @ flat - mean.T @ mean + np.diag(pull)
            slope = truth - mean.sum(0) - pull * (self.mix - self.PRIOR)
            free = (self.mix > 0) | (slope > 0)
            free[-1] = True
            step = np.linalg.solve(H[np.ix_(free, free)], slope[free])
            self.mix[free] += 0.5 * step / max(1.0, np.abs(step).max() / 2)
            self.mix[:-1] = np.maximum(self.mix[:-1], 0)

    def measure(self, text):
        near = sum(share * (v.X @ v.vector(text)) for v, share in self.views)
        return self.signals(text, near, near @ self.dual, self.mass) @ self.mix, near

    def search(self, text):
        """The best group, and its examples, nearest first."""
        scores, near = self.measure(text)
        group = int(scores.argmax())
        members = sorted(np.flatnonzero(self.y == group), key=lambda i: (i >= self.n, -near[i]))
        return group, [self.texts[i] for i in members]

    def keywords(self, text, group, count, prefer=()):
        """The words of a text that weigh most in a group, after any whose stems are preferred."""
        found = {stem(w): w for w in tokens(text)}

        def weight(s):
            i = self.stems.number.get(s)
            typical = 0 if i is None else self.counts[group, i] / self.sizes[group] * self.stems.idf[i]
            return s in prefer, (typical + 0.05) * worth(s) ** 3 * min(len(found[s]), 4)

        best = sorted(found, key=weight, reverse=True)[:count]
        best.sort(key=lambda s: prefer.index(s) if s in prefer else len(prefer))
        return [found[s] for s in best]


# Everyday English near-synonyms; a group is read as its first word. No field's vocabulary is included.
SYNONYMS = """big large huge enormous giant massive; small little tiny slight minor; good great excellent wonderful;
bad awful terrible horrible poor; happy glad pleased delighted; sad unhappy miserable gloomy; angry furious annoyed mad;
afraid scared frightened worried concerned; funny amusing hilarious; boring dull tedious; beautiful pretty lovely;
clever smart intelligent; stupid silly foolish; easy simple; difficult hard tough; strong powerful; loud noisy;
quiet silent; dirty filthy messy; clean tidy; important essential crucial; famous popular; old ancient elderly;
strange odd weird unusual unfamiliar; normal usual ordinary typical; severe intense extreme serious;
wrong incorrect mistake mistaken inaccurate; correct accurate; same identical; different differ;
fast quick quickly rapid soon; wait delay late slow still yet; always constantly continually; often frequently regularly;
again twice double repeat duplicate; extra additional another spare; limit maximum max restrict restriction;
whole entire complete; near nearby nearest; time duration long; reason why purpose; place where location locate;
start begin commence; finish end; stop halt cancel quit; continue persist remain; change alter modify edit adjust update;
make create build produce; remove delete erase eliminate; break damage destroy; fix repair mend; get obtain acquire;
arrive receive deliver delivery come; leave depart; send dispatch; return back; give provide supply; keep retain hold;
lose misplace; steal stole stolen theft thief rob; find discover; choose select pick; buy purchase;
refuse reject decline deny; allow permit accept support; forbid ban prohibit; fail failure unsuccessful;
succeed success successful; work function operate; try attempt; need require necessary; want wish desire;
help assist aid; ask enquire inquire; answer reply respond; say tell mention; talk speak chat; explain describe clarify;
think believe suppose; know recognise recognize; remember recall; see notice observe; show appear display visible;
hide conceal; confirm verify prove validate; join connect link attach; split divide separate; increase rise grow raise;
decrease reduce lower; win victory; fight battle; like enjoy love; hate dislike; laugh giggle; cry weep; shout yell;
walk stroll; travel trip journey; problem issue trouble; kind type sort; part piece portion; idea notion;
job occupation career; house home; child children kid; person people someone somebody; country nation; road street;
car vehicle; shop store; picture photo image; film movie; story tale; food meal"""
HEADS = {stem(w): group.split()[0] for group in SYNONYMS.split(";") for w in group.split()}


def reword(text):
    marks = re.findall(r"[^\w\s.,'’]", text[:4000])
    return " ".join([HEADS.get(stem(w), w) for w in tokens(text)] + marks) or text


class TwoReadings(Index):
    """Averages two rankings: of the texts as written, and with near-synonyms merged."""

    def __init__(self, memory, labels):
        super().__init__(memory, labels)
        self.loose = Index([(reword(t), y) for t, y in memory], labels, [reword(y) for y in labels])
        self.share = 0.55
        if self.trials is not None:
            a, b = self.trials @ self.mix, self.loose.trials @ self.loose.mix

            def loss(share):
                z = (1 - share) * a + share * b
                fit = np.logaddexp.reduce(z, 1) - z[np.arange(self.n), self.y[: self.n]]
                return fit.sum() + 8 * (share - 0.55) ** 2

            self.share = min(np.linspace(0, 0.9, 19), key=loss)

    def measure(self, text):
        scores, near = super().measure(text)
        return (1 - self.share) * scores + self.share * self.loose.measure(reword(text))[0], near


class Base:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.index = None

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        memory = self.memory[-1500:]
        self.labels = sorted({*(self.ctx.labels or ()), *(label for _, label in memory)}) or ["unknown"]
        self.names = {label: plain(label) for label in self.labels}
        self.index = TwoReadings(memory, self.labels)
        runs = Counter(run for name in self.names.values() for run in stretches(name.split()))
        self.short = {label: self.shorten(label, runs) for label in self.labels}
        self.spelt = {plain(short): label for label, short in self.short.items()}

    def shorten(self, label, runs):
        """The shortest stretch of a label, in its own spelling, whose words occur in no other label."""
        if self.ctx.labels is None:
            return label
        found, options = list(re.finditer(r"[^\W_]+", label))[:12], [label]
        for i, first in enumerate(found):
            for last in found[i + self.LEAST - 1 :]:
                piece = label[first.start() : last.end()]
                edges = {first[0].lower(), last[0].lower()}
                if len(piece) >= 4 and not edges & LIGHT and runs[plain(piece)] == 1:
                    options.append(piece)
        return min(options, key=lambda s: len(s) + 6 * len(words(s)) - 3 * label.startswith(s))

    def ask(self, shots, label, query):
        room = min(96, 3 + len(re.findall(r"[A-Za-z]{1,3}|[^ ]", label.encode().decode("latin-1"))))
        while True:
            turns = []
            for shown in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": query})
            try:
                return str(self.ctx.llm(turns, system="Classify", max_tokens=room, temperature=0))
            except ValueError:
                if not shots:
                    raise
                shots = shots[1:]

    def read(self, reply):
        """The label nearest to the reply by spelling alone, over all labels, and how near it is."""
        line = (reply.strip().splitlines() or [""])[0].strip()
        if line in self.names or not line:
            return line, float(bool(line))
        said = plain(line)[:200]
        if said in self.spelt and self.ctx.labels is not None:
            return self.spelt[said], 1.0

        def likeness(label):
            name = self.names[label]
            if name == said:
                return 1.0
            if f" {plain(self.short[label])} " in f" {said} ":
                if f" {said} " in f" {name} ":
                    return 0.96
                if self.short[label] != label and f" {name} " not in f" {said} ":
                    return 0.8
            ratio = SequenceMatcher(None, said, name, False).ratio()
            if f" {name} " in f" {said} ":
                return 0.85 + 0.1 * ratio
            a, b = ({stem(w) for w in s.split()} for s in (said, name))
            return 0.6 * ratio + 0.4 * len(a & b) / max(len(a | b), 1)

        best = max(self.labels, key=likeness)
        score = likeness(best)
        return (line if self.ctx.labels is None and score < 0.99 else best), score

    def digests(self, text, group, examples, size, count):
        """Keywords of `count` examples (the best match last, repeated if too few) and of the input."""
        asked = self.index.keywords(text, group, size)
        prefer = [stem(w) for w in asked]
        ranked = sorted(examples[:12], key=lambda t: -len(set(prefer) & set(map(stem, tokens(t)))))
        forms = dict(zip(prefer, asked))

        def show(found, whole):
            return clip(" ".join(forms.get(stem(w), w) for w in found) or whole, 14 * size) or "-"

        shots = [show(self.index.keywords(t, group, size, prefer), t) for t in ranked[:count]]
        return [shots[i % len(shots)] for i in range(count)][::-1], show(asked, text)

    def usable(self, reply, reading, query, shown):
        """Whether a reply names a label, other than by echoing the input."""
        said = set(words(reply))
        echo = bool(said) and said <= set(words(query)) and plain(reply) != plain(shown)
        return reading[1] >= 0.95 and not echo


class Harness(Base):
    LEAST = 2  # words in a shortened label

    def predict(self, text):
        if self.index is None:
            self.prepare()
        group, examples = self.index.search(text)
        label = self.labels[group]
        shots, query = self.digests(text, group, examples, 2, 2)
        reply = self.ask(shots, self.short[label], query)
        first = self.read(reply)
        if self.usable(reply, first, query, self.short[label]):
            return first[0]
        count, frame = 5, "Text: {}\nLabel:"
        shots, query = self.digests(text, group, examples, 2, count)
        second = self.read(self.ask([frame.format(s) for s in shots], label, frame.format(query)))
        return (second if second[1] >= min(first[1], 0.85) else first)[0]
