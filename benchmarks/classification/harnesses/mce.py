"""Meta Context Engineering, with chat calls in place of its two coding agents.

After `metaevo-ai/mce-artifact`. A meta step writes a skill: a way to learn context. A base step follows it
and edits the context files, batch by batch. Departures: each agent session is one call to the frozen model,
without tools; retrieval is evolved as three settings, not as code; validation uses a fifth of the training
stream, held back, since a harness sees nothing else; one schedule serves every task (the authors' for
LawBench); and the prompts are ours.
"""

import json
import math
import random
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

ITERATIONS = 5
SAMPLE = 100
BATCH = 50
VALIDATION = 50  # at most

Case = tuple[str, str]
Files = dict[str, str]

META = """A model does this task with the help of context files: {task}

An editor improves those files from batches of graded training cases, by following a skill: written
instructions on what to look for, what to record and how to organise it. You write the skill.

Some training cases:
{cases}

Earlier skills, with the accuracy that each led to:
{history}

Write the next skill. Combine what worked, drop what did not, and guard against fitting the training cases
too closely. Reply with the skill alone."""

BASE = """You edit the context files that help a model with this task: {task}

Follow this skill:
{skill}

The files now:
{files}

How the model did with them on the latest batch:
{results}

Give each new or changed file whole, as <file name="topic.md">...</file>. An empty one is deleted, and the
rest are kept. By default the model sees every .md file. To retrieve for each case instead, write
<file name="retrieval.json">{{"always": ["topic.md"], "sections": 5, "examples": 3}}</file>: the files always
shown, how many of the other files' `#` sections to show, and how many training cases, the most similar
in both."""


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        choices = f"\nThe possible answers are: {'; '.join(ctx.labels)}" if ctx.labels else ""
        self.task = ctx.instruction + choices
        self.room = ctx.context_window - ctx.max_tokens - tokens(self.task)
        self.memory: list[Case] = []

    def learn(self, text: str, label: str) -> None:
        self.memory.append((text, label))

    def prepare(self) -> None:
        rng = random.Random(0)
        cases = rng.sample(self.memory, len(self.memory))
        held_back = min(VALIDATION, len(cases) // 5)
        validation, train = cases[:held_back], cases[held_back:]
        self.use(train)
        best: Files = {}
        best_score = -1.0
        history: list[str] = []
        for _ in range(ITERATIONS if validation else 0):
            sample = rng.sample(train, min(SAMPLE, len(train)))
            skill = self.write_skill(sample[:20], history)
            files, right = best, 0
            for start in range(0, len(sample), BATCH):
                batch = sample[start : start + BATCH]
                results = self.rollout(files, batch)
                right += sum(is_right for _, is_right in results)
                files = self.edit(files, skill, batch, results)
            score = sum(is_right for _, is_right in self.rollout(files, validation)) / len(validation)
            history.append(f"Training {right / len(sample):.0%}, validation {score:.0%}:\n{skill}")
            if score > best_score:
                best, best_score = files, score
        self.files = best
        self.use(self.memory)

    def predict(self, text: str) -> str:
        reply = self.ctx.llm(self.prompt(self.files, text, self.index.rank(text)))
        return extract(reply, self.ctx.labels or ())

    def use(self, cases: list[Case]) -> None:
        """Sets the cases that retrieval draws on."""
        self.cases, self.index = cases, Index([text for text, _ in cases])

    def write_skill(self, cases: list[Case], history: list[str]) -> str:
        shown = self.fit([f"{label} <- {text}" for text, label in cases], 0.3)
        return self.consult(META.format(task=self.task, cases=shown, history=self.fit(history, 0.4)))

    def edit(self, files: Files, skill: str, batch: list[Case], results: list[tuple[str, bool]]) -> Files:
        graded = [
            f"{'Right' if is_right else 'Wrong'}. Expected: {label}. Given: {answer[:200]}\nCase: {text}"
            for (text, label), (answer, is_right) in zip(batch, results, strict=True)
        ]
        prompt = BASE.format(
            task=self.task,
            skill=self.fit([skill], 0.1),
            files=self.fit([f'<file name="{name}">\n{text}\n</file>' for name, text in files.items()], 0.35),
            results=self.fit(graded, 0.35),
        )
        edits = re.findall(r'(?s)<file name="([^"\n]+)">(.*?)</file>', self.consult(prompt))
        return {name: text.strip() for name, text in (files | dict(edits)).items() if text.strip()}

    def rollout(self, files: Files, cases: list[Case]) -> list[tuple[str, bool]]:
        """The model's answer to each case, and whether it is right. No case is shown its own label."""
        prompts = [
            self.prompt(files, text, [i for i in self.index.rank(text) if self.cases[i][0] != text])
            for text, _ in cases
        ]
        try:
            replies = self.ctx.llm_many(prompts)
        except ValueError:  # one of them is too long
            replies = [self.consult(prompt) for prompt in prompts]
        answers = [extract(reply, self.ctx.labels or ()) for reply in replies]
        is_open = self.ctx.labels is None
        return [(given, same(given, case[1], is_open)) for given, case in zip(answers, cases, strict=True)]

    def prompt(self, files: Files, text: str, nearest: list[int]) -> list[dict[str, str]]:
        notes = {name: note for name, note in sorted(files.items()) if name.endswith(".md")}
        context = list(notes.values())
        with suppress(KeyError, ValueError, TypeError, AttributeError):  # no usable settings: show everything
            settings = json.loads(files["retrieval.json"])
            always = settings.get("always", [])
            rest = "\n".join(note for name, note in notes.items() if name not in always)
            sections = [section.strip() for section in re.split(r"(?m)^(?=#)", rest) if section.strip()]
            chosen = [sections[i] for i in Index(sections).rank(text)[: settings.get("sections")]]
            cases = [self.cases[i] for i in nearest[: settings.get("examples") or 0]]
            similar = [f"A similar case, whose answer is {label}:\n{shown}" for shown, label in cases]
            context = [note for name, note in notes.items() if name in always] + chosen + similar
        system = f"{self.task}\n\n{self.fit(context, 0.6)}\n\n" if context else f"{self.task}\n"
        return [
            {"role": "system", "content": system + "Reply with the answer alone."},
            {"role": "user", "content": text},
        ]

    def consult(self, prompt: str | list[dict[str, str]]) -> str:
        """The reply, or nothing if the prompt is too long: one lost step must not end the learning."""
        try:
            return str(self.ctx.llm(prompt)).rpartition("</think>")[2].strip()
        except ValueError as error:
            print(f"a step is skipped: {error}")
            return ""

    def fit(self, pieces: list[str], share: float) -> str:
        """Joins the pieces, and cuts the longest until they take at most this share of the window."""
        length = max(map(len, pieces), default=0)
        while length and sum(tokens(piece[:length]) for piece in pieces) > share * self.room:
            length = length * 4 // 5
        return "\n\n".join(piece[:length] for piece in pieces) or "(none)"


class Index:
    """TF-IDF vectors of some texts, compared by cosine."""

    def __init__(self, texts: list[str]) -> None:
        counts = Counter(term for text in texts for term in set(terms(text)))
        self.idf = {term: 1 + math.log((1 + len(texts)) / (1 + n)) for term, n in counts.items()}
        self.vectors = [self.vector(text) for text in texts]

    def vector(self, text: str) -> dict[str, float]:
        weights = {
            term: (1 + math.log(n)) * self.idf.get(term, 0) for term, n in Counter(terms(text)).items()
        }
        length = math.hypot(*weights.values()) or 1
        return {term: weight / length for term, weight in weights.items()}

    def rank(self, text: str) -> list[int]:
        """The positions of all the texts, nearest first."""
        query = self.vector(text).items()
        scores = [sum(weight * other.get(term, 0) for term, weight in query) for other in self.vectors]
        return sorted(range(len(scores)), key=lambda i: -scores[i])


def terms(text: str) -> list[str]:
    """Words; character pairs for Chinese, which has no spaces; character triples for formulas like SMILES."""
    found = re.findall(r"[^\W\u3040-\u9fff]+", text.lower())
    found += re.findall(r"(?=([\u3040-\u9fff]{2}))", text)
    for chunk in text.split():
        if chunk.isascii() and re.search(r"[A-Za-z][\d(=#\[]+[A-Za-z]", chunk):
            found += re.findall(r"(?=(...))", chunk)
    return found


def same(answer: str, label: str, is_open: bool) -> bool:
    """Stands in for the grader, which a harness cannot reach. An open answer's parts may be in any order."""
    if not is_open:
        return answer.lower().rstrip(".") == label.lower().rstrip(".")
    given, right = ({part.strip() for part in re.split("[;；.]", side.lower())} for side in (answer, label))
    return given - {""} == right - {""}


def tokens(text: str) -> int:
    """An estimate that holds for prose, Chinese and formulas."""
    return len(re.findall(r"[A-Za-z]{1,6}|\S", text))


def extract(reply: str, labels: Collection[str]) -> str:
    """The answer in a reply, without the reasoning, lead-in or Markdown around it."""
    text = reply.rpartition("</think>")[2].strip()
    if text in labels:
        return text
    *before, text = re.split(r'(?im)^[^\w\n]*(?:the )?(?:final[ _])?answer(?: is)?[*" ]*[:：]', text)
    lines = [line.strip() for line in text.splitlines() if not line.startswith("```")]
    lines = [line if line in labels else line.strip(' *`"') for line in lines]
    lines = [line for line in lines if line] or [""]
    known = {label.lower() for label in labels}
    named = [line for line in lines if line.lower().rstrip(".") in known]
    return (named or lines)[0 if before else -1]
