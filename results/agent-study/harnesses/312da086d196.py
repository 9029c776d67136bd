"""One keyword, and labels abbreviated as identifiers.

005's retries came from echoed phrases, associated words and misspellings; its two one-word prompts had
none. Here the input and one example are cut to their most telling shared word, and the label is shown
as its shortest unique run of first words, joined by underscores. A reply that names no label is asked
again with three examples and full labels. The retriever is its sibling's, and in effect classifies.
The answer is always the model's last reply, mapped over all labels by spelling.

Expected: about 0.64-0.68 at about 45 tokens; more if single words raise the retry rate.
"""

import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

# Ordinary English grammar words. They are weighted down, never dropped; other languages rely on idf.
GRAMMAR = set("""a an the i me my mine myself you your we our us he she his her it its they them their this that
these those there here am is are was were be been being have has had having do does did doing will would can could
should may might must to of in on at for from with by as about into and or but if so than then because also too
very really just quite some any all lot please m s ve d ll re which who what like""".split())


def words(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:4000]).lower()
    text = re.sub(r"n['’]t\b|(?<=\bcan)not\b", " not", re.sub(r"\bcan['’]t\b", "can not", text))
    return re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+", text)


def plain(text):
    return " ".join(words(text)) or text.strip()


def stem(word):
    for end in ("ing", "ies", "ied", "ed", "es", "ly", "al", "s", "e", "y"):
        if word.endswith(end) and len(word) - len(end) >= 3:
            word = word[:-len(end)]
            break
    return re.sub(r"([a-z])\1$", r"\1", word)[:6]


def weight(word):
    return 0.3 if word in GRAMMAR else 1.0


def char_view(text):
    """Pieces of words, scaled so that a long word does not drown out a short one."""
    found = Counter()
    for word, count in Counter(words(text)).items():
        w = f" {word} "
        grams = [w[i:i + n] for n in (3, 4, 5) for i in range(len(w) - n + 1)]
        for g in grams:
            found[g] += weight(word) ** 2 * count ** 0.7 / len(grams) ** 0.6
    return found


def stem_view(text):
    found = Counter()
    for word, count in Counter(words(text)).items():
        found[stem(word)] += weight(word) ** 2 * count ** 0.7
    return found


def phrase_view(text):
    found, seen = stem_view(text), words(text)
    for run in (seen, [w for w in seen if w not in GRAMMAR]):
        for a, b in zip(run, run[1:]):
            found[stem(a) + " " + stem(b)] = 0.5 * weight(a) * weight(b)
    return found


def unit(X):
    return X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)


class Space:
    """Tf-idf. Unseen features count towards a text's length, as they do for a held-out training text."""

    def __init__(self, view, texts):
        self.view = view
        bags = [view(text) for text in texts]
        common = Counter(g for bag in bags for g in bag).most_common(20000)
        self.column = {g: i for i, (g, _) in enumerate(common)}
        self.idf = {g: 1 + np.log((1 + len(texts)) / (1 + n)) for g, n in common}
        self.rare = 1 + np.log((1 + len(texts)) / 2)
        self.X = np.array([self.vector(bag) for bag in bags])

    def vector(self, bag):
        row, length = np.zeros(len(self.column) + 1, np.float32), 1e-12
        for g, count in bag.items():
            value = count ** 0.5 * self.idf.get(g, self.rare)
            length += value ** 2
            if g in self.column:
                row[self.column[g]] = value
        return row / np.float32(length ** 0.5)


class Retriever:
    """Ranks labels. Label names count as examples; the signals are blended by a leave-one-out fit."""

    PRIOR = np.array([2.5, 2.0, 4.0, 1.0, 1.0, 1.5, 2.0, 1.5, -0.7])

    def __init__(self, memory, labels):
        self.labels, self.n = labels, len(memory)
        n, index = self.n, {label: i for i, label in enumerate(labels)}
        self.texts = [text for text, _ in memory] + [plain(label) for label in labels]
        self.y = np.array([index[label] for _, label in memory] + list(range(len(labels))))
        self.Y = Y = np.eye(len(labels))[self.y]
        self.members = [np.flatnonzero(self.y == c) for c in range(len(labels))]
        self.spaces = [Space(view, self.texts) for view in (char_view, phrase_view, stem_view)]
        chars, phrases, stems = [space.X for space in self.spaces]
        Kc, Kp = chars @ chars.T, phrases @ phrases.T
        K = 0.6 * Kc + 0.4 * Kp
        self.coef, held = [], []
        for kernel in (Kc, Kp):
            inverse = np.linalg.inv(kernel + 0.6 * np.eye(len(Y)))
            self.coef.append(inverse @ Y)
            held.append((Y - self.coef[-1] / np.diag(inverse)[:, None])[:n])
        self.kin = stems[n:] @ stems[n:].T  # how much wording two label names share
        self.names = chars[n:] ** 2
        self.profiles = unit(np.sqrt(Y.T @ chars ** 2))  # each label's texts as one damped document
        self.counts = Y.sum(0)
        self.uses = Y.T @ (stems > 0)  # texts of each label that have each stem
        sums = K @ Y
        self.mass = (sums * Y).sum(0)
        self.weights = self.PRIOR
        if n >= 20:
            rows = np.arange(n)[-400:]
            F = []
            for i in rows:
                c, near = self.y[i], K[i].copy()
                mass, uses = self.mass.copy(), self.uses[:, stems[i] > 0]
                mass[c] += near[i] - 2 * sums[i, c]
                uses[c] -= 1
                near[i] = 0
                F.append(self.signals(held[0][i], held[1][i], near, Kc[i], chars[i], stems[i],
                                      mass, uses, self.counts - Y[i]))
            hold = np.full(len(self.PRIOR), 0.5)
            self.fit(np.array(F), self.y[rows], hold)
            if self.weights[-1] < self.PRIOR[-1]:
                # In a balanced stream, being one example short gives the held-out label away.
                hold[-1], self.weights = 1e5, self.PRIOR
                self.fit(np.array(F), self.y[rows], hold)

    def signals(self, ridge_c, ridge_p, near, kc, chars, stems, mass, uses, counts):
        # Labels whose names share words pool their evidence; this also reaches labels with no example.
        pooled = 0.5 * (ridge_c + ridge_p) @ self.kin
        # How much of the text a label has seen, favouring stems that few other labels use.
        share = uses / (uses + 0.5 + 0.5 * counts[:, None] / counts.mean())
        focus = np.log(1 + len(counts) / (0.5 + share.sum(0))) / np.log(1 + len(counts))
        present = chars > 0
        return np.stack([
            ridge_c, ridge_p,
            near @ self.Y / np.sqrt(np.maximum(mass, 1e-6)),
            kc[self.n:],
            self.names[:, present].sum(1),
            np.array([near[m].max() for m in self.members]),
            pooled,
            share @ (stems[stems > 0] * focus),
            np.log(counts),  # large labels collect chance matches
        ], 1)

    def fit(self, F, y, hold):
        """Softmax regression on the signals, held near the prior."""
        size, target = F.shape[-1], F[np.arange(len(y)), y].sum(0)
        for _ in range(20):
            z = F @ self.weights
            p = np.exp(z - z.max(1, keepdims=True))
            p /= p.sum(1, keepdims=True)
            mean = (p[..., None] * F).sum(1)
            D = ((F - mean[:, None]) * np.sqrt(p)[..., None]).reshape(-1, size)
            slope = mean.sum(0) - target + hold * (self.weights - self.PRIOR)
            step = np.linalg.solve(D.T @ D + np.diag(hold), slope)
            self.weights = self.weights - 0.7 * step / max(1.0, np.abs(step).max() / 2)

    def search(self, text):
        """A score for each label, and the similarity of each stored text."""
        chars, phrases, stems = [space.vector(space.view(text)) for space in self.spaces]
        kc, kp = self.spaces[0].X @ chars, self.spaces[1].X @ phrases
        near = 0.6 * kc + 0.4 * kp
        F = self.signals(kc @ self.coef[0], kp @ self.coef[1], near, kc, chars, stems,
                         self.mass, self.uses[:, stems > 0], self.counts)
        return 0.7 * (F @ self.weights) + 5.6 * (self.profiles @ chars), near

    def shots(self, c, near, k):
        """k examples of label c, nearest last; repeated if it has too few."""
        found = sorted(self.members[c], key=lambda i: -near[i])
        found = [i for i in found if i < self.n] or found
        return [(self.texts[found[j % len(found)]], self.labels[c]) for j in range(k)][::-1]


def clip(text, size):
    """At most `size` bytes, cut at a space where there is one."""
    text = " ".join(text.split())
    cut = text.encode("utf-8", "ignore")[:size].decode("utf-8", "ignore")
    return text if cut == text else cut.rsplit(" ", 1)[0]


def spelling(text):
    text = f" {plain(text)} "
    return {text[i:i + 3] for i in range(len(text) - 2)}


def abbreviations(labels):
    """Each label's first words, two or more, as an identifier; only where no other label starts so."""
    parts = {label: tuple(words(label)) for label in labels}
    starts = Counter(p[:k] for p in parts.values() for k in range(1, len(p) + 1))
    found = {}
    for label, p in parts.items():
        if label.isascii():
            for k in range(2, len(p) + 1):
                if starts[p[:k]] == 1 and (k == len(p) or p[k - 1] not in GRAMMAR):
                    found[label] = "_".join(p[:k])
                    break
    return found


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        memory = self.memory[-1500:]
        self.labels = sorted(set(self.ctx.labels or ()) | {label for _, label in memory})
        self.index = Retriever(memory, self.labels) if self.labels else None
        self.short = abbreviations(self.labels) if self.ctx.labels is not None else {}
        self.full = {plain(short): label for label, short in self.short.items()}

    def ask(self, system, shots, text):
        guesses = [len(s.encode()) // 3 + len(re.findall(r"[^A-Za-z ]", s)) + 3 for _, s in shots]
        room = min(96, max(guesses, default=16))
        while True:
            turns = []
            for shown, label in shots:
                turns += [{"role": "user", "content": shown}, {"role": "assistant", "content": label}]
            turns.append({"role": "user", "content": text})
            try:
                reply = self.ctx.llm(turns, system=system, temperature=0, max_tokens=room)
                return str(reply).strip().split("\n")[0].strip()
            except ValueError:
                if len(shots) > 1:
                    shots = shots[1:]
                elif len(text) > 16:
                    text, system = text[:len(text) // 2], system[:80]
                elif shots:
                    shots = []
                else:
                    raise

    def read(self, reply):
        """The label nearest to the reply by spelling alone, and how near it is."""
        if reply in self.labels:
            return reply, 1.0
        if plain(reply) in self.full:
            return self.full[plain(reply)], 1.0
        if not reply or not self.labels:
            return reply, 0.0
        said, grams = plain(reply), spelling(reply)

        def likeness(label):
            name, other = plain(label), spelling(label)
            dice = 2 * len(grams & other) / max(1, len(grams) + len(other))
            score = 0.8 * dice + 0.2 * SequenceMatcher(None, said, name).ratio()
            return max(score, 0.7 + 0.3 * score) if f" {name} " in f" {said} " else score

        best = max(self.labels, key=likeness)
        score = likeness(best)
        if self.ctx.labels is not None and score >= 0.7:
            if all(likeness(label) <= score - 0.15 for label in self.labels if label != best):
                score = max(score, 0.9)  # misspelt, but like no other label
        return (reply if self.ctx.labels is None and score < 0.9 else best), score

    def keywords(self, text, k):
        """The k most telling words of a text, in their own order."""
        space, found = self.index.spaces[2], list(dict.fromkeys(words(text)))
        kept = sorted(found, key=lambda w: -weight(w) * space.idf.get(stem(w), 1.0))[:k]
        return clip(" ".join(w for w in found if w in kept) or text, 48) or "?"

    def brief(self, text, c, near, k):
        """k examples of label c and the input, as keywords.

        The input and the last example, the nearest that has words in common with it, are cut to those words.
        """
        shots = self.index.shots(c, near, 4)
        short = [(self.keywords(shown, 3), label) for shown, label in shots]
        for i in reversed(range(len(shots))):
            stems = {stem(w) for w in words(shots[i][0])}
            shared = [w for w in words(text) if stem(w) in stems]
            if any(w not in GRAMMAR for w in shared):
                query = self.keywords(" ".join(shared), 3)
                return (short[:i] + short[i + 1:] + [(query, shots[i][1])])[-k:], query
        return short[-max(k, 2):], self.keywords(text, 3)

    def predict(self, text):
        if self.index is None:
            return self.ask(clip(self.ctx.instruction, 240), [], clip(text, 600))
        scores, near = self.index.search(text)
        top = int(scores.argmax())
        shots, query = self.brief(text, top, near, 1)
        shots = [(self.keywords(shown, 1), self.short.get(label, label)) for shown, label in shots]
        answer, fit = self.read(self.ask("Classify.", shots, self.keywords(query, 1)))
        if fit < 0.9:
            answer, _ = self.read(self.ask("Classify.", *self.brief(text, top, near, 3)))
        return answer
