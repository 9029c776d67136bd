"""Agentic Context Engineering: a playbook that grows by reflecting on every training example.

Zhang et al., arXiv 2510.04618, at its defaults: one epoch, curation after each example, no merging.
Departures: the prompts are ours, with marked lines in place of JSON; the answer that the original makes
after curation only feeds its log, and is left out; no checkpoint is chosen by validation, since a harness
sees only training data; and the playbook's budget is enforced, so that it always fits the model's window.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

SECTIONS = ("strategies", "formulas", "templates", "mistakes", "heuristics", "clues", "other")
ROUNDS = 3
PLAYBOOK_TOKENS = 80_000

GENERATE = """{task}

This playbook holds lessons from earlier cases. Use the bullets that apply.
{playbook}

Reason briefly, then end with these two lines:
Bullets: <the ids of the bullets that you used>
Answer: <the answer alone>"""

REFLECT = """Review one attempt at this task: {task}

The case:
{text}

The attempt:
{attempt}

It answered: {answer}
The right answer: {label}
So the attempt was {verdict}.

The playbook bullets that it used:
{cited}

Say what went right or wrong, the root cause, how to get such cases right, and the lesson to keep.
Then judge each bullet that was used, on a line of its own: `<id>: helpful`, `harmful` or `neutral`."""

CURATE = """You keep the playbook for this task: {task}

{playbook}

It has {bullets} bullets, of which {useful} have proved useful and {harmful} harmful.
It takes about {used} tokens of a budget of {budget}. This is training case {step}:
{text}

The review of the attempt at it:
{reflection}

Add only what the playbook lacks, as specific advice for future cases, whose answers will not be known.
Write one line for each new bullet, or none at all: `ADD <section>: <advice>`.
The sections are: {sections}."""


@dataclass
class Bullet:
    section: str
    text: str
    helpful: int = 0
    harmful: int = 0


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        choices = f"\nThe possible answers are: {'; '.join(ctx.labels)}" if ctx.labels else ""
        self.task = ctx.instruction + choices
        self.playbook: dict[str, Bullet] = {}
        self.budget = min(PLAYBOOK_TOKENS, (ctx.context_window - ctx.max_tokens) * 2 // 3)
        self.step = 0

    def learn(self, text: str, label: str) -> None:
        self.step += 1
        try:
            self.curate(text, self.practise(text, label))
        except ValueError as error:  # one case too long for the window must not cost the whole playbook
            print(f"training case {self.step} is skipped: {error}")

    def predict(self, text: str) -> str:
        return extract(self.generate(text), self.ctx.labels or ())

    def practise(self, text: str, label: str) -> str:
        """Answers and reflects until the answer is right or the rounds are up. Gives the last reflection."""
        attempt = self.generate(text)
        if self.is_right(attempt, label):
            return self.reflect(text, attempt, label)
        for _ in range(ROUNDS):
            reflection = self.reflect(text, attempt, label)
            attempt = self.generate(f"{text}\n\nA review of your last attempt:\n{reflection}")
            if self.is_right(attempt, label):
                break
        return reflection

    def generate(self, text: str) -> str:
        system = GENERATE.format(task=self.task, playbook=self.render(self.playbook))
        return str(self.ctx.llm(text, system=system))

    def is_right(self, attempt: str, label: str) -> bool:
        return same(extract(attempt, self.ctx.labels or ()), label, self.ctx.labels is None)

    def reflect(self, text: str, attempt: str, label: str) -> str:
        prompt = REFLECT.format(
            task=self.task,
            text=text,
            attempt=attempt,
            answer=extract(attempt, self.ctx.labels or ()),
            label=label,
            verdict="right" if self.is_right(attempt, label) else "wrong",
            cited=self.render(set(re.findall(r"\bb\d{4,}\b", attempt))),
        )
        reflection = str(self.ctx.llm(prompt)).rpartition("</think>")[2]
        tags = dict(re.findall(r"\b(b\d{4,})\W+(helpful|harmful|neutral)\b(?!=)", reflection.lower()))
        for key in tags.keys() & self.playbook.keys():
            self.playbook[key].helpful += tags[key] == "helpful"
            self.playbook[key].harmful += tags[key] == "harmful"
        return reflection

    def curate(self, text: str, reflection: str) -> None:
        playbook = self.render(self.playbook)
        used = tokens(playbook)
        prompt = CURATE.format(
            task=self.task,
            playbook=playbook,
            bullets=len(self.playbook),
            useful=sum(bullet.helpful > bullet.harmful for bullet in self.playbook.values()),
            harmful=sum(bullet.harmful > bullet.helpful for bullet in self.playbook.values()),
            used=used,
            budget=self.budget,
            step=self.step,
            text=text,
            reflection=reflection,
            sections=", ".join(SECTIONS),
        )
        reply = self.ctx.llm(prompt).rpartition("</think>")[2]
        for section, advice in re.findall(r"(?m)^[^A-Za-z\n]*ADD\b([^:：\n]*)[:：][ *]*(\S.*)", reply):
            used += tokens(advice) + 20  # with its id and counters
            if used <= self.budget:
                section = next((name for name in SECTIONS if name in section.lower()), "other")
                self.playbook[f"b{len(self.playbook) + 1:04}"] = Bullet(section, advice.strip(" `\r"))

    def render(self, keys: Collection[str]) -> str:
        lines = []
        for section in SECTIONS:
            bullets = [
                f"[{key}] helpful={bullet.helpful} harmful={bullet.harmful} :: {bullet.text}"
                for key, bullet in self.playbook.items()
                if key in keys and bullet.section == section
            ]
            lines += [f"## {section}", *bullets] if bullets else []
        return "\n".join(lines) or "(no bullets)"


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
