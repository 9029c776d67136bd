"""Retrieval that treats labels as sums of their name's words picks many short, varied chat turns.

Kernel, profile and generative signals are blended by cross-validation. Each turn is the excerpt of an
example that is most like the input. The answer is the model's reply, read by spelling alone.
"""

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

PRIOR = np.array([
    0.10,  # ridge regression
    0.17,  # the same, with every label's weights at unit length
    0.13,  # centroid
    0.03,  # nearest example
    0.03,  # likeness to the name
    0.06,  # share of the name that is in the text
    0.09,  # ridge evidence pooled over similar names
    0.16,  # class profile
    0.15,  # likelihood, backing off to labels with similar names
    0.08,  # odds from the name words that are present and absent
    0.00,  # label without examples
])
SHARES = (0.36, 0.48, 0.08, 0.08)
# Number of shots, bytes per shot, bytes of the query, form of a turn.
LAYOUTS = [(8, 46, 90, '"{}"\nLabel:'), (11, 22, 40, 'Label "{}"')]
FRAMES = ("{}", "This is about {}.", "A case of {}", "Something like {}, I think", "It looks like {} to me")
FUNCTION = frozenset(
    """a an the i im ive me my myself we us our you your he him his she her it its they them their this that
    these those am is are was were be been being have has had having do does did doing will would shall should
    can could may might must and or but so as if of to in on at for with from about there here also very really
    just quite too some any please hi hello thanks then well lot""".split()
)
IRREGULAR = dict(
    pair.split(":")
    for pair in """got:get gotten:get went:go gone:go came:come made:make took:take taken:take gave:give
    given:give saw:see seen:see knew:know known:know thought:think told:tell said:say found:find felt:feel
    kept:keep sent:send spent:spend paid:pay bought:buy sold:sell lost:lose brought:bring began:begin
    begun:begin broke:break broken:break chose:choose chosen:choose forgot:forget forgotten:forget
    wrote:write written:write ran:run held:hold shown:show grew:grow grown:grow ate:eat eaten:eat
    fell:fall fallen:fall drew:draw drawn:draw stole:steal stolen:steal froze:freeze frozen:freeze
    threw:throw thrown:throw became:become using:use used:use tried:try going:go goes:go men:man
    women:woman children:child feet:foot teeth:tooth never:not unable:not""".split()
)


def plain(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", text)))


@lru_cache(maxsize=8192)
def split(text):
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower().replace("’", "'")
    text = re.sub(r"\b(?:can'?t|cannot)\b", "can not", text).replace("won't", "will not")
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
    return [word for word in split(text) if word not in FUNCTION and word.isalnum()]


def words(text):
    """Stems. A leading ~ marks a term that counts for less."""
    return ["~" + w if w in FUNCTION or not w.isalnum() else stem(w) for w in split(text)] or ["~"]


def grams(text):
    padded = [f" {word} " for word in content(text)]
    return [w[i : i + n] for w in padded for n in (3, 4, 5) for i in range(len(w) - n + 1)] or ["~"]


def pairs(text):
    found = ["^", *map(stem, split(text))]
    return [f"{a} {b}" for a, b in zip(found, found[1:])] or ["~"]


def neighbours(text):
    found = [stem(word) for word in content(text)]
    return [" ".join(sorted((a, b))) for i, a in enumerate(found) for b in found[i + 1 : i + 4]] or ["~"]


def clip(text, size):
    text = " ".join(text.split())
    raw = text.encode("utf-8", "ignore")
    if len(raw) <= size:
        return text or "..."
    cut = raw[:size].decode("utf-8", "ignore")
    return cut.rsplit(" ", 1)[0] if " " in cut[len(cut) // 2 :] else cut


def excerpt(text, size, wanted):
    """The stretch of the text that holds the most of the wanted stems."""
    parts = text[:1500].split()
    best, most = clip(text, size), -1.0
    for i in range(len(parts)):
        piece = clip(" ".join(parts[i : i + size // 2]), size)
        worth = sum(wanted.get(term, 0) for term in dict.fromkeys(words(piece)))
        worth += 2 * (i == 0 or parts[i - 1][-1] in ".?!")
        if worth > most:
            best, most = piece, worth
        if len(piece) >= len(" ".join(parts[i:])):
            break
    return best


def tokens(text):
    """A rough token count, on the high side."""
    return sum(1 + len(p) // 8 if p.isascii() else len(p.encode()) for p in re.findall(r"[A-Za-z]+|\S|\n", text))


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
                    row[self.index[term]] = n**0.4
        return counts


class Retriever:
    """Signals of how well a text suits each label. The last rows of the data are the labels' names."""

    def __init__(self, counts, damping, y, size):
        self.n = n = len(y) - size
        self.hot = hot = (y[:, None] == np.arange(size)).astype(np.float32)
        self.members = [np.flatnonzero(y == c) for c in range(size)]
        self.empty = (hot.sum(0) == 1).astype(np.float32)
        self.scales, self.profiles, self.rows = [], [], []
        for view, (matrix, damp) in enumerate(zip(counts, damping)):
            held = (matrix > 0).astype(np.float32)
            seen = held.sum(0)
            scale = (seen > 0) * damp * (1 + np.log((1 + len(y)) / (1 + seen)))
            if view < 2:  # a term counts for more when few labels use it, and use it often
                used = hot.T @ held + held[n:]
                total = used.sum(0)
                spread = total**2 / np.maximum((used**2).sum(0), 1e-9)
                focus = damp * np.log(1 + size / np.maximum(spread, 1)) * np.sqrt(total / (total + 1))
                self.profiles.append((focus, unit(np.log1p(used) * focus)))
                scale = scale**0.65 * focus**0.35
            self.scales.append(scale.astype(np.float32))
            self.rows.append(unit(matrix * self.scales[-1]))
        kernel = self.similar(self.rows)
        self.dual = np.linalg.solve(kernel + 0.6 * np.eye(len(y)), hot)
        self.lengths = np.sqrt(np.maximum((kernel @ self.dual * self.dual).sum(0), 1e-4))
        self.norms = np.sqrt(np.maximum((kernel @ hot * hot).sum(0), 1e-9))
        self.names = [rows[n:] ** 2 for rows in self.rows[:2]]
        self.kin = sum(0.5 * (rows[n:] @ rows[n:].T) for rows in self.rows[:2])

        # A term distribution for each label: its own examples, then similar names' examples, then all.
        others = self.kin * (1 - np.eye(size, dtype=np.float32))
        others /= np.maximum(others.sum(1, keepdims=True), 1)
        self.odds = []
        for rows in self.rows[:2]:
            mass = hot.T @ rows
            common = (mass.sum(0) + 1e-6) / (mass.sum() + 1e-6)
            smooth = mass.sum(1).mean() + 1e-6
            mass = mass + 0.4 * (others @ mass)
            self.odds.append(np.log((mass / common + smooth) / (mass.sum(1, keepdims=True) + smooth)))

        # How often texts hold a name word when their label has it, and when it has not.
        self.parts = np.flatnonzero((counts[0][n:].sum(0) > 0) & (damping[0] == 1))
        named = (counts[0][n:, self.parts] > 0).astype(np.float32)
        has, said = named[y[:n]], counts[0][:n, self.parts] > 0
        usual = ((has * said).sum() + 0.5) / (has.sum() + 1)
        off = (((1 - has) * said).sum(0) + 0.5) / ((1 - has).sum(0) + 1)
        on = np.clip(np.maximum(((has * said).sum(0) + 2 * usual) / (has.sum(0) + 2), off), 1e-3, 0.93)
        named /= np.maximum(named.sum(1, keepdims=True), 1) ** 0.35
        self.present, self.absent = named * np.log(on / off), named * np.log((1 - on) / (1 - off))

    def similar(self, query):
        return sum(share * (q @ rows.T) for share, q, rows in zip(SHARES, query, self.rows))

    def signals(self, counts):
        query = [unit(matrix * scale) for matrix, scale in zip(counts, self.scales)]
        similar = self.similar(query)
        ridge = similar @ self.dual
        coverage = profile = likelihood = 0
        for matrix, q, names, (focus, classes), odds in zip(counts, query, self.names, self.profiles, self.odds):
            coverage = coverage + ((matrix > 0).astype(np.float32) @ names.T) / 2
            profile = profile + unit(matrix * focus) @ classes.T
            likelihood = likelihood + (q / np.maximum(q.sum(1, keepdims=True), 1e-9)) @ odds.T
        said = (counts[0][:, self.parts] > 0).astype(np.float32)
        found = np.stack(
            [
                ridge,
                ridge / self.lengths,
                similar @ self.hot / self.norms,
                np.stack([similar[:, rows].max(1) for rows in self.members], 1),
                similar[:, self.n :],
                coverage**1.5,
                ridge @ self.kin,
                profile,
                likelihood,
                (said @ self.present.T + (1 - said) @ self.absent.T) / 10,
                np.broadcast_to(self.empty, ridge.shape),
            ],
            -1,
        )
        return found - found.mean(1, keepdims=True), similar


def softmax_fit(x, y, worth, prior, pull):
    """Weighted softmax regression held near a prior. Examples that nothing explains count for less."""
    weights, rows = prior.copy(), np.arange(len(y))
    for _ in range(25):
        logits = x @ weights
        p = np.exp(logits - logits.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        trust = worth * p[rows, y] / (p[rows, y] + 0.1 / p.shape[1])
        mean = (p[..., None] * x).sum(1)
        spread = ((x - mean[:, None]) * np.sqrt(p * worth[:, None])[..., None]).reshape(-1, len(prior))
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
        self.weights = PRIOR * np.array([1, 1, 1, 1, 1, 0.5, 1, 0.5, 0.2, 0.5, 0])
        if self.n < 20 or size < 2 or self.open:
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
        worth = np.bincount(truth)[truth] ** -0.4  # rare labels get more of a say
        worth /= worth.mean()
        sharpness = max(0.3, softmax_fit((x @ PRIOR)[..., None], truth, worth, np.ones(1), 1.0)[0])
        self.weights = softmax_fit(x, truth, worth, sharpness * PRIOR, 25.0) / scale

    def retrieve(self, text):
        """The examples to show, the most relevant first."""
        signals, similar = self.retriever.signals([view.transform([text[:3000]]) for view in self.views])
        if self.open:
            return [self.rows[i] for i in np.argsort(-similar[0, : self.n])[:8]]
        best = int((signals[0] @ self.weights).argmax())
        label = self.labels[best]
        rows = sorted(self.retriever.members[best][:-1], key=lambda i: -similar[0, i])[:11]
        texts = [self.rows[i][0] for i in rows] or [frame.format(self.spelled[label]) for frame in FRAMES]
        # A small class is filled up with fragments of its examples, rather than with exact repeats.
        parts = [shown.split() for shown in texts]
        texts += [" ".join(p[len(p) // 2 :]) for p in parts]
        texts += [" ".join(p[: len(p) // 2 + 1]) for p in parts]
        texts += [" ".join(p[len(p) // 4 : 3 * len(p) // 4 + 1]) for p in parts]
        return [(shown, label) for shown in dict.fromkeys(texts)]

    def ask(self, text, examples, count, shot_size, query_size, form):
        limit = min(64, max(tokens(label) for _, label in examples) + 8)
        room = min(self.ctx.context_window, 384) - limit - 4
        system = clip(self.ctx.instruction, 4 * shot_size) + " Reply with the label only."
        index, scale = self.views[0].index, self.retriever.scales[0]

        def terms(source):
            return {term: float(scale[index[term]]) for term in words(source[:3000]) if term in index}

        query = excerpt(text, query_size, terms(" ".join(shown[:600] for shown, _ in examples[:3])))
        wanted = terms(query)
        shown = list(dict.fromkeys((excerpt(t, shot_size, wanted), label) for t, label in examples[: count + 3]))
        for shots in range(count, -1, -1):
            turns = []
            for piece, label in (shown * shots)[:shots][::-1]:
                turns.append({"role": "user", "content": form.format(piece)})
                turns.append({"role": "assistant", "content": label})
            turns.append({"role": "user", "content": form.format(query)})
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
