"""A cross-validated blend of retrievers picks the demonstrations; the model's reply is read by spelling.

Labels whose names share words also share evidence, and terms count for more when few labels use them.
"""

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

# Ridge, centroid, nearest, name cosine, name coverage, name parts, class profile, likelihood, no examples.
PRIOR = np.array([0.24, 0.16, 0.03, 0.04, 0.08, 0.12, 0.18, 0.15, 0.0])
SHARES = (0.36, 0.50, 0.07, 0.07)
# Number of shots, bytes per shot, bytes of the query, form of a turn.
LAYOUTS = [(6, 64, 130, '"{}"\nLabel:'), (9, 28, 56, 'Label "{}"')]
FUNCTION_WORDS = frozenset(
    """a an the i me my myself we us our you your he him his she her it its they them their this that these
    those am is are was were be been being have has had having do does did doing will would shall should can
    could may might must and or but so as if of to in on at for with from about there here also very really
    just quite too some any please""".split()
)


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", text)))


@lru_cache(maxsize=4096)
def split(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower().replace("’", "'")
    text = re.sub(r"\b(?:can'?t|cannot)\b", "can not", text).replace("won't", "will not")
    text = re.sub(r"\b(is|are|was|were|do|does|did|has|have|had|could|would|should)n'?t\b", r"\1 not", text)
    text = re.sub(r"'(?:s|m|ve|re|ll|d)\b", "", text)
    text = re.sub(r"([\u0e00-\u0eff\u3040-\u9fff])", r" \1 ", text)
    return tuple(re.findall(r"[^\W_]+|[^\w\s.,'\"!-]", text))


def stem(word):
    if not word.isalpha():
        return word
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for end in ("ication", "ation", "ment", "ness", "ing", "ful", "ed", "ly"):
        if word.endswith(end) and len(word) - len(end) >= 3:
            word = word[: -len(end)]
            break
    if len(word) > 3:
        word = re.sub(r"(?:ie|[eyi])$", "", word)
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:6]


def content(text):
    return [word for word in split(text) if word not in FUNCTION_WORDS and word.isalnum()]


def words(text):
    """Stems. A leading ~ marks a term that counts for less."""
    return ["~" + w if w in FUNCTION_WORDS or not w.isalnum() else stem(w) for w in split(text)] or ["~"]


def grams(text):
    padded = [f" {word} " for word in content(text)]
    return [w[i : i + n] for w in padded for n in (3, 4, 5) for i in range(len(w) - n + 1)] or ["~"]


def pairs(text):
    found = ["^", *map(stem, split(text))]
    return [f"{a} {b}" for a, b in zip(found, found[1:])] or ["~"]


def neighbours(text):
    found = [stem(word) for word in content(text)]
    return [" ".join(sorted((a, b))) for i, a in enumerate(found) for b in found[i + 1 : i + 3]] or ["~"]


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


class View:
    """Damped counts of the commonest terms."""

    def __init__(self, analyzer, texts):
        self.analyzer = analyzer
        seen = Counter(term for text in texts for term in dict.fromkeys(analyzer(text)))
        self.index = {term: i for i, (term, _) in enumerate(seen.most_common(3_000_000 // len(texts)))}
        self.damping = np.array([0.5 if term.startswith("~") else 1 for term in self.index], np.float32)

    def transform(self, texts):
        counts = np.zeros((len(texts), len(self.index)), np.float32)
        for row, text in zip(counts, texts):
            for term, n in Counter(self.analyzer(text)).items():
                if term in self.index:
                    row[self.index[term]] = n**0.5
        return counts


class Retriever:
    """Signals of how well a text suits each label. The last rows of the data are the labels' names."""

    def __init__(self, counts, damping, y, size):
        self.n = n = len(y) - size
        self.hot = hot = (y[:, None] == np.arange(size)).astype(np.float32)
        self.members = [np.flatnonzero(y == c) for c in range(size)]
        self.empty = (hot.sum(0) == 1).astype(np.float32)
        self.idf = []
        for matrix, damp in zip(counts, damping):
            seen = (matrix > 0).sum(0)
            self.idf.append((seen > 0) * damp * (1 + np.log((1 + len(y)) / (1 + seen), dtype=np.float32)))
        self.rows = self.vectors(counts)
        kernel = self.similar(self.rows)
        self.dual = np.linalg.solve(kernel + 0.6 * np.eye(len(y)), hot)
        self.norms = np.sqrt(np.maximum((kernel @ hot * hot).sum(0), 1e-9))
        self.names = [rows[n:] ** 2 for rows in self.rows[:2]]
        self.kin = sum(0.5 * (rows[n:] @ rows[n:].T) for rows in self.rows[:2])

        self.profiles = []
        for matrix, rows, damp in zip(counts[:2], self.rows, damping):
            # How many of a label's examples hold each term; the label's name counts twice.
            held = (matrix > 0).astype(np.float32)
            used = (held.T @ hot).T + held[n:]
            total = used.sum(0)
            spread = total**2 / np.maximum((used**2).sum(0), 1e-9)
            focus = (total > 0) * damp * np.log(1 + size / np.maximum(spread, 1))
            focus *= np.sqrt(total / (total + 1))
            # A term distribution for each label, smoothed towards that of all the data.
            mass = (rows.T @ hot).T
            common = (mass.sum(0) + 1e-6) / (mass.sum() + 1e-6)
            length = mass.sum(1, keepdims=True)
            smooth = length.mean() + 1e-6
            odds = np.log((mass / common + smooth) / (length + smooth))
            self.profiles.append((focus, unit(np.log1p(used) * focus), odds))

    def vectors(self, counts):
        return [unit(matrix * idf) for matrix, idf in zip(counts, self.idf)]

    def similar(self, query):
        return sum(share * (q @ rows.T) for share, q, rows in zip(SHARES, query, self.rows))

    def signals(self, counts):
        query = self.vectors(counts)
        similar = self.similar(query)
        ridge = similar @ self.dual
        nearest = np.stack([similar[:, rows].max(1) for rows in self.members], 1)
        coverage = profile = likelihood = 0
        for matrix, q, names, (focus, classes, odds) in zip(counts, query, self.names, self.profiles):
            coverage = coverage + ((matrix > 0).astype(np.float32) @ names.T) / 2
            profile = profile + unit(matrix * focus) @ classes.T
            likelihood = likelihood + (q / np.maximum(q.sum(1, keepdims=True), 1e-9)) @ odds.T
        found = np.stack(
            [
                ridge,
                similar @ self.hot / self.norms,
                nearest,
                similar[:, self.n :],
                coverage**1.5,
                ridge @ self.kin,
                profile,
                likelihood,
                np.broadcast_to(self.empty, ridge.shape),
            ],
            -1,
        )
        return found - found.mean(1, keepdims=True), similar


def softmax_fit(x, y, prior, pull):
    """Softmax regression held near a prior, by damped Newton steps."""
    weights, right = prior.copy(), x[np.arange(len(y)), y].sum(0)
    for _ in range(25):
        logits = x @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        mean = (p[..., None] * x).sum(1)
        spread = ((x - mean[:, None]) * np.sqrt(p)[..., None]).reshape(-1, len(prior))
        gradient = mean.sum(0) - right + pull * (weights - prior)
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
        memory = self.memory[-1500:]
        self.labels = list(dict.fromkeys([*(self.ctx.labels or ()), *(label for _, label in memory)]))
        self.spelled = {label: plain(label) or label for label in self.labels}
        if not self.labels:
            return
        self.rows = memory + [(self.spelled[label], label) for label in self.labels]
        self.n, size = len(memory), len(self.labels)
        texts = [text[:3000] for text, _ in self.rows]
        self.views = [View(analyzer, texts) for analyzer in (words, grams, pairs, neighbours)]
        counts = [view.transform(texts) for view in self.views]
        damping = [view.damping for view in self.views]
        index = {label: i for i, label in enumerate(self.labels)}
        y = np.array([index[label] for _, label in self.rows])
        self.retriever = Retriever(counts, damping, y, size)
        self.open = not self.ctx.labels and size > 0.6 * self.n
        self.weights = PRIOR * np.array([1, 1, 1, 1, 0.5, 1, 0.5, 0.2, 0])
        if self.n < 20 or self.open:
            return

        # Signals for held-out examples show how far to trust each of them on this task.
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
        self.weights = softmax_fit(x, truth, sharpness * PRIOR, 20.0) / scale

    def retrieve(self, text):
        """The examples to show, the most relevant first."""
        signals, similar = self.retriever.signals([view.transform([text[:3000]]) for view in self.views])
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
                turns.append({"role": "user", "content": form.format(clip(shown, shot_size))})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": form.format(clip(text, query_size))})
            if shots and tokens(system) + 6 + sum(tokens(turn["content"]) + 6 for turn in turns) > room:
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
        line = re.sub(r"(?i)^\W*(?:label|answer)\W*:", "", line).strip(' *`".')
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
