"""Retrieval chooses demonstrations and a suggestion; the model's reply is read by spelling alone.

The retriever discounts wording that varies within a class, treats a label's name as parts that each need
support, and counts missing and unexplained terms against a label. Cross-validation blends the signals.
"""

import re
from collections import Counter
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

import numpy as np

# Starting weights, in units of each signal's spread.
PRIOR = np.array([
    0.17,  # ridge regression
    0.12,  # centroid, corrected for classes that are close to everything
    0.14,  # centroid, after discounting variation within classes
    0.02,  # nearest example
    0.03,  # likeness to the name
    0.06,  # share of the name that is in the text
    0.08,  # evidence pooled over similar names
    0.07,  # support for every part of the name
    0.16,  # class profile
    0.14,  # smoothed likelihood
    0.04,  # share of the class's recurring terms that is in the text
    0.04,  # share of the text that the class explains
    0.00,  # class without examples
])
SHARES = (0.36, 0.48, 0.08, 0.08)
# Number of shots, bytes per shot, bytes of the query, form of a turn.
LAYOUTS = [(6, 48, 110, '"{0}"\nSuggested: {1}\nLabel:'), (9, 28, 56, '"{0}"\nLabel:')]
FUNCTION = frozenset(
    """a an the i me my myself we us our you your he him his she her it its they them their this that these
    those am is are was were be been being have has had having do does did doing will would shall should can
    could may might must and or but so as if of to in on at for with from about there here also very really
    just quite too some any please hi hello thanks thank""".split()
)
IRREGULAR = dict(
    pair.split(":")
    for pair in """got:get gotten:get made:make took:take taken:take gave:give given:give went:go gone:go
    came:come saw:see seen:see shown:show said:say told:tell sent:send kept:keep felt:feel found:find
    lost:lose paid:pay bought:buy sold:sell held:hold knew:know known:know thought:think brought:bring
    began:begin begun:begin broke:break broken:break chose:choose chosen:choose wrote:write written:write
    ran:run ate:eat eaten:eat spent:spend forgot:forget forgotten:forget grew:grow grown:grow using:use
    used:use going:go goes:go children:child men:man women:woman feet:foot teeth:tooth""".split()
)


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", text)))


@lru_cache(maxsize=4096)
def split(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower().replace("’", "'")
    text = re.sub(r"\b(?:can'?t|cannot|unable)\b", "can not", text)
    text = re.sub(r"\bwon'?t\b", "will not", text)
    text = re.sub(r"\b(is|are|was|were|do|does|did|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    text = re.sub(r"'(?:s|m|ve|re|ll|d)\b", "", text)
    text = re.sub(r"([\u0e00-\u0eff\u3040-\u9fff])", r" \1 ", text)
    return tuple(IRREGULAR.get(w, w) for w in re.findall(r"[^\W_]+|[^\w\s.,'\"!-]", text))


@lru_cache(maxsize=65536)
def stem(word):
    if not word.isalpha():
        return word
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for end in ("ication", "ation", "ment", "ness", "ing", "ful", "ure", "ed", "ly", "al"):
        if word.endswith(end) and len(word) - len(end) >= (4 if end in ("ure", "al", "ly") else 3):
            word = word[: -len(end)]
            break
    if len(word) > 3:
        word = re.sub(r"(?:ie|[eyi])$", "", word)
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:6]


def content(found):
    return [word for word in found if word not in FUNCTION and word.isalnum()]


def words(found):
    """Stems. A leading ~ marks a term that counts for less."""
    return ["~" + w if w in FUNCTION or not w.isalnum() else stem(w) for w in found] or ["~"]


def grams(found):
    padded = [f" {word} " for word in content(found)]
    return [w[i : i + n] for w in padded for n in (3, 4, 5) for i in range(len(w) - n + 1)] or ["~"]


def pairs(found):
    found = ["^", *map(stem, found)]
    return [f"{a} {b}" for a, b in zip(found, found[1:])] or ["~"]


def neighbours(found):
    found = [stem(word) for word in content(found)]
    return [" ".join(sorted((a, b))) for i, a in enumerate(found) for b in found[i + 1 : i + 4]] or ["~"]


def clip(text, size):
    text = " ".join(text.split())
    raw = text.encode("utf-8", "ignore")
    if len(raw) <= size:
        return text or "..."
    cut = raw[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if " " in cut[len(cut) // 2 :] else cut


def tokens(text):
    """A rough token count, on the high side."""
    return sum(1 + len(p) // 7 if p.isascii() else len(p.encode()) for p in re.findall(r"[A-Za-z]+|\S|\n", text))


def unit(matrix):
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)


def shares(matrix):
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-9)


class View:
    """Damped counts of the commonest terms."""

    def __init__(self, analyzer, docs):
        self.analyzer = analyzer
        seen = Counter(term for doc in docs for term in dict.fromkeys(analyzer(doc)))
        self.index = {term: i for i, (term, _) in enumerate(seen.most_common(3_000_000 // len(docs)))}
        self.damping = np.array([0.5 if term.startswith("~") else 1 for term in self.index], np.float32)

    def transform(self, docs):
        counts = np.zeros((len(docs), len(self.index)), np.float32)
        for row, doc in zip(counts, docs):
            for term, n in Counter(self.analyzer(doc)).items():
                if term in self.index:
                    row[self.index[term]] = n**0.5
        return counts


class Retriever:
    """Signals of how well a text suits each label. The last rows of the data are the labels' names."""

    def __init__(self, counts, damping, y, size):
        self.n = n = len(y) - size
        hot = (y[:, None] == np.arange(size)).astype(np.float32)
        number, eye = hot.sum(0), np.eye(len(y))
        self.members = [np.flatnonzero(y == c) for c in range(size)]
        self.empty = (number == 1).astype(np.float32)
        self.weights, self.rows, self.profiles = [], [], []
        for view, (matrix, damp) in enumerate(zip(counts, damping)):
            held = (matrix > 0).astype(np.float32)
            seen = held.sum(0)
            idf = (seen > 0) * damp * (1 + np.log((1 + len(y)) / (1 + seen)))
            if view >= 2:
                self.weights.append(idf)
                self.rows.append(unit(matrix * idf))
                continue
            within = hot.T @ held
            used = within + held[n:]  # a label's name counts twice
            total = used.sum(0)
            spread = total**2 / np.maximum((used**2).sum(0), 1e-9)
            focus = damp * np.log(1 + size / np.maximum(spread, 1)) * np.sqrt(total / (total + 1))
            self.weights.append(idf**0.7 * focus**0.4)
            self.rows.append(unit(matrix * self.weights[-1]))
            mass = hot.T @ self.rows[-1]
            common = (mass.sum(0) + 1e-6) / (mass.sum() + 1e-6)
            length = mass.sum(1, keepdims=True)
            smooth = length.mean() + 1e-6
            odds = np.log((mass / common + smooth) / (length + smooth)) * (seen > 0)
            core = shares(used * np.maximum(used - 0.9, 0) * focus)
            known = used / (used + 0.35 * np.sqrt(number)[:, None])
            names = unit(matrix[n:] * idf) ** 2
            self.profiles.append((focus, unit(np.log1p(used) * focus), odds, core, known, names))

        kernel = self.similar(self.rows).astype(float)
        self.dual = np.linalg.solve(kernel + 0.6 * eye, hot)
        self.centres = hot / np.sqrt(np.maximum((kernel @ hot * hot).sum(0), 1e-9))
        self.hub = np.sort(kernel @ self.centres * (1 - hot), 0)[-max(3, len(y) // 12) :].mean(0)

        # Directions in which the examples of one class differ from each other count for less.
        residual = eye - (hot / number) @ hot.T
        cross = residual @ kernel
        white = hot - residual @ np.linalg.solve(cross @ residual + eye, cross @ hot)
        self.white = white / np.sqrt(np.maximum((kernel @ white * hot).sum(0), 1e-9))

        self.kin = sum(0.5 * (rows[n:] @ rows[n:].T) for rows in self.rows[:2])
        self.columns = np.flatnonzero(counts[0][n:].sum(0))
        self.parts = (counts[0][n:, self.columns] > 0).astype(np.float32)
        self.needs = shares(self.parts * damping[0][self.columns] ** 2 * np.log(2 + size / self.parts.sum(0)))
        # A part found in the text is believed as far as it has pointed to labels with that part.
        found = counts[0][:n, self.columns] > 0
        self.belief = ((found * self.parts[y[:n]]).sum(0) + 1.2) / (found.sum(0) + 2)

    def similar(self, query):
        return sum(share * (q @ rows.T) for share, q, rows in zip(SHARES, query, self.rows))

    def signals(self, counts):
        query = [unit(matrix * weights) for matrix, weights in zip(counts, self.weights)]
        similar = self.similar(query)
        ridge = similar @ self.dual
        literal = (counts[0][:, self.columns] > 0) * self.belief
        support = 1 - (1 - literal) * (1 - np.clip(ridge @ self.parts, 0, 1))
        coverage = profile = likelihood = recurring = explained = 0
        for matrix, q, (focus, classes, odds, core, known, names) in zip(counts, query, self.profiles):
            held = (matrix > 0).astype(np.float32)
            coverage = coverage + held @ names.T / 2
            profile = profile + unit(matrix * focus) @ classes.T
            likelihood = likelihood + shares(q) @ odds.T
            recurring = recurring + held @ core.T
            explained = explained + q**2 @ known.T
        found = [
            ridge,
            similar @ self.centres - 0.35 * self.hub,
            similar @ self.white,
            np.stack([similar[:, rows].max(1) for rows in self.members], 1),
            similar[:, self.n :],
            coverage**1.5,
            ridge @ self.kin,
            (np.sqrt(support + 0.02) @ self.needs.T) ** 2,
            profile,
            likelihood,
            recurring,
            explained,
            np.broadcast_to(self.empty, ridge.shape),
        ]
        found = np.stack(found, -1)
        return found - found.mean(1, keepdims=True), similar


def softmax_fit(x, y, prior, pull):
    """Softmax regression held near a prior. Examples that nothing explains count for less."""
    weights, rows = prior.copy(), np.arange(len(y))
    for _ in range(25):
        logits = x @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        trust = p[rows, y] / (p[rows, y] + 0.1 / p.shape[1])
        mean = (p[..., None] * x).sum(1)
        spread = ((x - mean[:, None]) * np.sqrt(p)[..., None]).reshape(-1, len(prior))
        gradient = trust @ (mean - x[rows, y]) + pull * (weights - prior)
        step = np.linalg.solve(spread.T @ spread + pull * np.eye(len(prior)), gradient)
        weights -= 0.6 * step / max(1.0, np.abs(step).max())
    return weights if np.isfinite(weights).all() else prior


class Harness:
    def __init__(self, ctx):
        self.ctx = ctx
        self.memory = []

    def learn(self, text, label):
        self.memory.append((text, label))

    def prepare(self):
        memory = self.memory[-1200:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in memory)]))
        self.spelled = {label: plain(label) or label for label in self.labels}
        if not self.labels:
            return
        self.rows = memory + [(self.spelled[label], label) for label in self.labels]
        self.n, size = len(memory), len(self.labels)
        docs = [split(text[:3000]) for text, _ in self.rows]
        self.vocabulary = sorted({word for doc in docs for word in doc})
        self.stems = {stem(word) for word in self.vocabulary}
        # Neighbouring words that are also written as one.
        self.joined = {stem(a + b): (a, b) for doc in docs[self.n :] for a, b in zip(doc, doc[1:]) if len(a + b) <= 6}
        docs = [self.separate(doc) for doc in docs]
        self.views = [View(analyzer, docs) for analyzer in (words, grams, pairs, neighbours)]
        counts = [view.transform(docs) for view in self.views]
        damping = [view.damping for view in self.views]
        index = {label: i for i, label in enumerate(self.labels)}
        y = np.array([index[label] for _, label in self.rows])
        self.retriever = Retriever(counts, damping, y, size)
        self.open = not self.ctx.labels and size > 0.6 * self.n
        self.weights = PRIOR * np.array([1, 1, 1, 1, 1, 0.5, 1, 0.5, 0.5, 0.2, 0.5, 0.5, 0])
        if self.n < 20 or size < 2 or self.open:
            return

        order = np.argsort(y[: self.n], kind="stable")
        folds = 14 if len(y) <= 400 else 4
        found, truth = [], []
        for fold in range(folds):
            out = order[fold::folds]
            kept = np.setdiff1d(np.arange(len(y)), out)
            retriever = Retriever([matrix[kept] for matrix in counts], damping, y[kept], size)
            found.append(retriever.signals([matrix[out] for matrix in counts])[0])
            truth.append(y[out])
        x, truth = np.concatenate(found), np.concatenate(truth)
        scale = np.maximum(x.std((0, 1)), 0.02)
        scale[-1] = 0.3
        x = x / scale
        sharpness = max(0.3, softmax_fit((x @ PRIOR)[..., None], truth, np.ones(1), 1.0)[0])
        self.weights = softmax_fit(x, truth, sharpness * PRIOR, 25.0) / scale

    def separate(self, doc):
        found = []
        for word in doc:
            parts = self.joined.get(stem(word)) if 4 < len(word) <= 8 else None
            found += parts if parts and word.startswith("".join(parts)) else [word]
        return found

    def respell(self, doc):
        """An unknown word is read as a known one that is spelled almost the same."""
        unknown = [w for w in dict.fromkeys(doc) if len(w) > 4 and w.isalpha() and stem(w) not in self.stems]
        fixes = {}
        for word in unknown[:20]:
            near = [w for w in self.vocabulary if w[0] == word[0] and abs(len(w) - len(word)) <= 1]
            if word not in FUNCTION:
                fixes[word] = (get_close_matches(word, near, 1, 0.85) or [word])[0]
        return [fixes.get(word, word) for word in doc]

    def retrieve(self, text):
        """The examples to show, the most relevant first."""
        doc = self.respell(self.separate(split(text[:3000])))
        signals, similar = self.retriever.signals([view.transform([doc]) for view in self.views])
        if self.open:
            rows = np.argsort(-similar[0, : self.n])[:6]
        else:
            members = self.retriever.members[int((signals[0] @ self.weights).argmax())]
            rows = sorted(members, key=lambda i: (i >= self.n, -similar[0, i]))
        return [self.rows[i] for i in rows]

    def ask(self, text, examples, count, shot_size, query_size, form):
        limit = min(64, max(tokens(label) for _, label in examples) + 8)
        room = min(self.ctx.context_window, 384) - limit - 4
        system = clip(self.ctx.instruction, 200) + " Reply with the label only."
        for shots in range(count, -1, -1):
            turns = []
            for shown, label in (examples * shots)[:shots][::-1]:
                turns.append({"role": "user", "content": form.format(clip(shown, shot_size), label)})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": form.format(clip(text, query_size), examples[0][1])})
            if shots and tokens(system) + 6 + sum(tokens(turn["content"]) + 5 for turn in turns) > room:
                continue
            try:
                return str(self.ctx.llm(turns, system=system, temperature=0, max_tokens=limit))
            except ValueError:
                continue
        return ""

    def read(self, reply):
        """The label that is closest to the reply, by spelling alone, and how close it is."""
        line = reply.rpartition("</think>")[2].strip().split("\n")[0].strip()
        if line in self.spelled:
            return line, 1.0
        line = re.sub(r"(?i)^\W*(?:label|answer|suggested)\W*:", "", line).strip(' *`".')
        said = plain(line)[:200]
        if not said:
            return line, 0.0

        def likeness(label):
            name = self.spelled[label]
            ratio = SequenceMatcher(None, said, name, False).ratio()
            return 0.75 + 0.25 * ratio if f" {name} " in f" {said} " else ratio

        best = max(self.labels, key=likeness)
        alike = likeness(best)
        return (best if alike > 0 and (self.ctx.labels or alike >= 0.8) else line), alike

    def predict(self, text):
        if not self.labels:
            return str(self.ctx.llm(clip(text, 300), system=clip(self.ctx.instruction, 200))).strip()
        examples = self.retrieve(text)
        answer, alike = self.read(self.ask(text, examples, *LAYOUTS[0]))
        if alike < 0.96:  # the reply named no label: ask once more, with more and shorter turns
            again, better = self.read(self.ask(text, examples, *LAYOUTS[1]))
            if better >= alike:
                return again
        return answer
