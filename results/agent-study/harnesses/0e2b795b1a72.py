"""One shot with the suggested label inside the user turn, short label names, and three more retrieval signals.

In 004 and 005 most failed first replies echoed the user turn, and each cost a second call of about 100 tokens.
Here the turn is "key words: suggested label", so an echo names a label just as following the shot does. Labels
are shown as their shortest unique run of words. Retrieval adds a presence and an absence model of stems, smoothed
by label names, and ridge onto label words. The answer is always read from the reply, though the model will nearly
always accept the suggestion. Expected: 0.66-0.70 at about 50 tokens.
"""

import math
import re
from collections import Counter

import numpy as np

CJK = "\u0e00-\u0e7f\u3040-\u9fff"
# Function words get less weight: a small sample makes many of them look rare and telling.
FUNCTION = set(
    """a an the i me my mine myself we us our you your yours he him his she her it its they them their this that
    these those there here am is are was were be been being have has had having do does did doing will would
    shall should can could may might must im ive id ill youre thats theres whats to of in on at by for from with
    about as into and or but so if because than then also too very really just quite some any lot such like
    what which who when where how please now""".split()
)


def plain(text):
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def words(text):
    text = re.sub(r"([a-z])([A-Z][a-z])", r"\1 \2", text[:3000]).lower().replace("’", "'")
    text = re.sub(r"\b(?:cannot|can'?t)\b", "can not", text)
    text = re.sub(r"\bwon'?t\b", "will not", text)
    text = re.sub(r"\b(is|are|was|were|do|does|did|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    text = re.sub(r"'(?:s|m|ve|d|ll|re)\b", "", text).replace("'", "")
    return re.findall(rf"[{CJK}]{{1,2}}|[^\W_{CJK}]+|[$€£%]", text)


def stem(word):
    if word in FUNCTION:
        return word
    for end in ("ations", "ation", "iness", "ness", "ings", "ing", "ied", "ies", "ed", "ly", "al", "es", "s", "e", "y"):
        if word.endswith(end) and len(word) - len(end) >= 3:
            word = word[: -len(end)]
            break
    return re.sub(r"([^\W\d])\1$", r"\1", word)[:6]


def views(text):
    """Content stems; their character n-grams; pairs of nearby stems; phrasing, function words included."""
    text = text[:3000]
    found = words(text)
    content = [w for w in found if w not in FUNCTION] or found
    stems, every = [stem(w) for w in content], [stem(w) for w in found]
    grams = [p[i : i + n] for p in (f" {w} " for w in content) for n in (3, 4, 5) for i in range(len(p) - n + 1)]
    grams += re.findall(rf"[{CJK}]", text) + re.findall(rf"(?=([{CJK}]{{2}}))", text)
    if len(text.split()) == 1:
        grams += re.findall(r"(?=(...))", text)
    pairs = [" ".join(sorted(p)) for gap in (1, 2) for p in zip(stems, stems[gap:])]
    phrasing = every + [f"{a} {b}" for a, b in zip(["^"] + every, every)]
    return [{f: 1 + 0.5 * math.log(k) for f, k in Counter(v or ["^"]).items()} for v in (stems, grams, pairs, phrasing)]


def clip(text, size):
    """At most `size` bytes, cut between words where there are any."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return cut.rpartition(" ")[0] if cut != text and " " in cut[len(cut) // 2 :] else cut


def normalize(x, order=2):
    return x / np.maximum(np.linalg.norm(x, order, axis=1, keepdims=True), 1e-9)


class Coder:
    """Feature dictionaries to rows of a matrix, whose size is bounded."""

    def __init__(self, rows):
        common = Counter(f for row in rows for f in row).most_common(8_000_000 // len(rows))
        self.column = {f: j for j, (f, _) in enumerate(common)}

    def transform(self, rows):
        x = np.zeros((len(rows), len(self.column)), np.float32)
        for i, row in enumerate(rows):
            for f, value in row.items():
                if f in self.column:
                    x[i, self.column[f]] = value
        return x


class Signals:
    """Several measures of how well a text suits each label. The last rows of `xs` are the label names."""

    SHARES = (0.30, 0.40, 0.10, 0.20)

    def __init__(self, xs, y, size):
        n = len(y)
        member = np.eye(size, dtype=np.float32)[y]
        self.weights, self.rows = [], []
        for x in xs:
            present = (x > 0).astype(np.float32)
            spread = present.T @ member
            df = spread.sum(1)
            breadth = df**2 / np.maximum((spread**2).sum(1), 1)  # how many labels, in effect, use the feature
            weight = (0.5 + np.log((1 + n) / (1 + df))) * (0.3 + np.log((1 + size) / np.maximum(breadth, 1)))
            weight = np.sqrt(weight) * (df > 0)
            self.weights.append(weight)
            self.rows.append(normalize(x * weight))
        kernel = sum(s * (r @ r.T) for s, r in zip(self.SHARES, self.rows))
        self.dual = np.linalg.solve(kernel + 0.5 * np.eye(n), member / member.sum(0) ** 0.2)
        self.centres = member / np.sqrt(np.maximum((member * (kernel @ member)).sum(0), 1e-9))
        self.groups = [np.flatnonzero(y == j) for j in range(size)]

        self.names = []
        for x, weight in zip(xs[:2], self.weights):
            name = (x[-size:] > 0) * weight
            self.names.append(normalize(name, 1))
        unit = normalize(self.names[0])
        self.kin = unit @ unit.T  # labels whose names share words share evidence
        self.kin /= np.sqrt(np.maximum(self.kin.sum(0), 1))

        counts = (xs[0] > 0).T @ member
        background = (counts.sum(1, keepdims=True) + 0.1) / (counts.sum() + 1)
        prior = max(counts.sum() / size, 1)
        self.bayes = np.log((counts / background + prior) / (counts.sum(0) + prior))
        self.bayes[counts.sum(1) == 0] = 0

        # Presence and absence of each stem. A label's few examples are smoothed towards its name and its kin.
        title = (xs[0][-size:] > 0).T
        uses = counts - title
        sizes = member.sum(0) - 1
        base = (uses.sum(1, keepdims=True) + 0.3) / (sizes.sum() + 1)
        others = unit @ unit.T * (1 - np.eye(size))
        guess = (uses @ others + 4 * base) / (sizes @ others + 4)
        rate = ((uses * title).sum() + 0.5) / ((sizes * title).sum() + 1)
        own = ((uses * title).sum(1, keepdims=True) + 3 * rate) / ((sizes * title).sum(1, keepdims=True) + 3)
        guess = np.where(title, np.maximum(own, guess), guess)
        chance = np.clip((uses + 3 * guess) / (sizes + 3), 1e-5, 0.95)
        self.known = counts.sum(1) > 0
        self.found = np.log(chance / base) * self.known[:, None]
        self.missed = np.log(1 - chance) * self.known[:, None]

        # Ridge onto the words of the label names, so that a word is learnt from every label that has it.
        code = normalize((title * (0.5 + np.log(size / np.maximum(title.sum(1, keepdims=True), 1)))).T)
        self.parts = np.linalg.solve(kernel + 0.5 * np.eye(n), member @ (code @ code.T))

    def measure(self, qs):
        """An array of texts x labels x signals, and each text's nearness to each row."""
        near = sum(
            s * (normalize(q * w) @ r.T)
            for s, q, w, r in zip(self.SHARES, qs, self.weights, self.rows)
        )
        has = [(q > 0).astype(np.float32) for q in qs[:2]]
        ridge = near @ self.dual
        out = [ridge, ridge @ self.kin, near @ self.centres]
        out.append(np.stack([near[:, g].max(1) for g in self.groups], 1))
        out.append(sum(h @ name.T for h, name in zip(has, self.names)) / 2)
        out.append(has[0] @ self.bayes / np.sqrt(1 + has[0].sum(1, keepdims=True)) / 5)
        length = np.sqrt(1 + (has[0] * self.known).sum(1, keepdims=True))
        out.append(has[0] @ self.found / length / 5)
        out.append((1 - has[0]) @ self.missed / 10)
        out.append(near @ self.parts)
        return np.stack(out, 2), near


class Index:
    """Retrieval by label. The blend of the signals is fitted on held-out folds of the training stream."""

    PRIOR = np.array([4.0, 1.5, 1.5, 0.5, 1.0, 1.0, 3.5, 2.0, 2.0])

    def __init__(self, memory, labels):
        column = {label: j for j, label in enumerate(labels)}
        real = [row for row in memory if row[1] in column][-2000:]
        self.labels, self.real = labels, len(real)
        self.rows = real + [(label.replace("_", " "), label) for label in labels]
        self.y = y = np.array([column[label] for _, label in self.rows])
        seen = list(zip(*(views(t) for t, _ in self.rows)))
        self.coders = [Coder(v) for v in seen]
        xs = [c.transform(v) for c, v in zip(self.coders, seen)]
        self.signals = Signals(xs, y, len(labels))
        self.blend = self.PRIOR
        if 30 <= self.real and len(y) <= 1200:
            folds = 10 if len(y) <= 500 else 4
            held, truth = [], []
            for k in range(folds):
                out = np.arange(k, self.real, folds)
                keep = np.setdiff1d(np.arange(len(y)), out)
                part = Signals([x[keep] for x in xs], y[keep], len(labels))
                held.append(part.measure([x[out] for x in xs])[0])
                truth.append(y[out])
            self.blend = self.fit(np.concatenate(held), np.concatenate(truth))

    def fit(self, f, y):
        """Softmax regression by coordinate steps, with weights kept non-negative and drawn to the prior."""
        f = f - f.mean(1, keepdims=True)
        w, right, pull = self.PRIOR.copy(), f[np.arange(len(y)), y], 0.5
        for _ in range(30):
            for k in range(len(w)):
                z = f @ w
                p = np.exp(z - z.max(1, keepdims=True))
                p /= p.sum(1, keepdims=True)
                mean = (p * f[:, :, k]).sum(1)
                slope = (mean - right[:, k]).sum() + pull * (w[k] - self.PRIOR[k])
                curve = ((p * f[:, :, k] ** 2).sum(1) - mean**2).sum() + pull
                w[k] = max(0, w[k] - np.clip(slope / curve, -1, 1))
        return w if w.any() else self.PRIOR

    def search(self, text):
        """The likeliest label and its examples, nearest first. Its name stands in if it has none."""
        f, near = self.signals.measure([c.transform([v]) for c, v in zip(self.coders, views(text))])
        j = int(np.argmax(f[0] @ self.blend))
        ids = sorted(self.signals.groups[j], key=lambda i: -near[0, i])
        return self.labels[j], [self.rows[i][0] for i in [i for i in ids if i < self.real] or ids]

    def gist(self, text, count, others=()):
        """The text's most telling words, best first; words shared with `others` lead."""
        shared = Counter(s for other in others for s in {stem(w) for w in words(other)})
        column, weight = self.coders[0].column, self.signals.weights[0]
        first = {}
        for word in words(text):
            first.setdefault(stem(word), word)

        def worth(s):
            return first[s] not in FUNCTION, shared[s], weight[column[s]] if s in column else 0

        order = sorted(first, key=worth, reverse=True)
        order = [s for s in order if first[s] not in FUNCTION] or order
        return clip(" ".join(first[s] for s in order[:count]) or text, 16 * count) or "?"


def short_names(labels):
    """For each label, the shortest run of two or more of its words that no other label has."""
    spelt = {x: f" {plain(x)} " for x in labels}
    twins = Counter(spelt.values())
    out = {}
    for label in labels:
        out[label] = label
        if twins[spelt[label]] > 1 or not re.fullmatch(r"[A-Za-z][A-Za-z_ ?-]*", label):
            continue
        parts = plain(label).split()
        out[label] = " ".join(parts)
        if len(labels) > 300 or len(parts) > 12:
            continue
        runs = [parts[i:j] for i in range(len(parts)) for j in range(i + 2, len(parts) + 1)]
        runs = [r for r in runs if all(w not in FUNCTION and len(w) > 2 for w in (r[0], r[-1]))]
        for run in sorted((" ".join(r) for r in runs), key=len):
            if sum(f" {run} " in other for other in spelt.values()) == 1:
                out[label] = run
                break
    return out


class Reader:
    """Maps a reply to a label by spelling alone. It knows nothing of the input or of the retrieval."""

    def __init__(self, labels, short):
        self.labels = set(labels)
        self.forms = {plain(short[x]): x for x in labels} | {plain(x): x for x in labels}
        self.forms.pop("", None)

    def named(self, reply):
        """The one label that the reply spells out, or None."""
        for piece in (reply, reply.rpartition(":")[2].strip()):
            for bare in (piece, piece.strip(' ."*`')):
                if bare in self.labels:
                    return bare
            if plain(piece) in self.forms:
                return self.forms[plain(piece)]
        said = f" {plain(reply)} "
        inside = [f for f in self.forms if f" {f} " in said]
        found = {self.forms[f] for f in inside if not any(f != g and f" {f} " in f" {g} " for g in inside)}
        return found.pop() if len(found) == 1 else None

    def nearest(self, reply):
        """The label nearest in spelling; the reply itself if it resembles none."""

        def grams(text):
            return set(re.findall(r"(?=(...))", f" {plain(text)} "))

        said = grams(reply)

        def likeness(form):
            return len(said & grams(form)) / (len(said | grams(form)) or 1)

        best = max(self.forms, key=likeness, default=None)
        return self.forms[best] if best and likeness(best) > 0 else reply


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []
        self.index = None

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        labels = list(dict.fromkeys(self.ctx.labels or sorted({label for _, label in self.memory[-2000:]})))
        self.index = Index(self.memory, labels) if labels else None
        self.short = short_names(labels)
        self.reader = Reader(labels, self.short)

    def ask(self, system, shots, text, room):
        """Shots are earlier chat turns. If the prompt does not fit, it is cut down."""
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": text})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=room)
                return str(reply).strip().split("\n")[0]
            except ValueError:
                if shots:
                    shots = shots[1:]
                elif len(text) > 40:
                    text, system = text[: len(text) // 2], clip(system, 100)
                else:
                    raise

    def predict(self, text):
        if self.index is None:
            self.prepare()
        if self.index is None:
            return self.ask(self.ctx.instruction, [], clip(text, 400), 32)
        label, examples = self.index.search(text)
        if self.ctx.labels is None:  # an open set: the answer may be new, or have several parts
            return self.two_shots(text, label, examples)
        answer = self.reader.named(self.one_shot(text, self.short[label], examples))
        if answer is not None:
            return answer
        reply = self.two_shots(text, label, examples)  # the reply named no label, so ask again
        return self.reader.named(reply) or self.reader.nearest(reply)

    def one_shot(self, text, name, examples):
        query = self.index.gist(text, 2, examples[:1])
        shown = self.index.gist(examples[0], 2, [query])
        if {stem(w) for w in words(shown)} == {stem(w) for w in words(query)}:
            shown = query
        room = min(80, 14 + len(name.encode()) // 2)  # enough for an echo of the whole turn
        return self.ask("Classify.", [(f"{shown}: {name}", name)], f"{query}: {name}", room)

    def two_shots(self, text, label, examples):
        def form(shown):
            return f"Text: {self.index.gist(shown, 3)}\nSuggested label: {label}"

        shots = [(form(shown), label) for shown in (examples * 2)[:2]][::-1]
        return self.ask("Reply with the label only.", shots, form(text), min(80, 10 + len(label.encode()) // 2))
