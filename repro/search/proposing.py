"""The proposal gate: the only way from a run to its proposer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..errors import BudgetExhausted
from ..models.types import Usage
from ..proposers.base import Call, Proposer
from ..records import ProposalRecord
from ..storage import source_hash, write_text
from ..text import fenced, shorten
from .budget import Ledger
from .history import History
from .journal import Journal
from .view import Detail, View, view_of

REPAIR = """\
This harness fails the interface check:

{fault}

Correct that, and keep its approach as it is."""


@dataclass(frozen=True)
class Brief:
    """What every optimizer's proposer is told."""

    task: str  # the tasks and the interface
    agent: str  # a coding agent's instructions


@dataclass(frozen=True)
class _Question:
    prompt: str
    parent: str | None = None
    count: int = 1
    view: View | None = None


@dataclass(frozen=True)
class _Reply:
    text: str
    sources: list[str]  # those that passed the interface check
    failed: list[list[str]]  # the others, each with its fault


@dataclass
class Proposing:
    proposer: Proposer
    brief: Brief
    check: Callable[[str], str | None]
    history: History
    ledger: Ledger
    journal: Journal
    seeds: Sequence[str]
    run: str  # its name: the optimizer's and the seed
    changed: Callable[[], None]

    @property
    def prompt_limit(self) -> int:
        return max(self.proposer.prompt_limit - len(self.brief.task), self.proposer.prompt_limit // 2)

    def ask(self, prompts: Sequence[str], temperature: float | None) -> list[str]:
        questions = [_Question(shorten(prompt, self.prompt_limit)) for prompt in prompts]
        return [reply.text for reply in self._request("ask", questions, temperature)]

    def propose(self, pairs: Sequence[tuple[str, str | None]], temperature: float | None) -> list[str]:
        questions = [_Question(self._with_source(prompt, parent), parent) for prompt, parent in pairs]
        replies = self._request("propose", questions, temperature)
        broken = {index: reply.failed[0] for index, reply in enumerate(replies) if reply.failed}
        repairs = [
            replace(questions[index], prompt=self._with_source(REPAIR.format(fault=fault), source))
            for index, (source, fault) in broken.items()
        ]
        for index, reply in zip(broken, self._request("propose", repairs, temperature), strict=True):
            replies[index] = reply
        return [
            reply.sources[0] if reply.sources else question.parent or self.seeds[0]
            for question, reply in zip(questions, replies, strict=True)
        ]

    def agent(self, prompt: str, count: int, detail: Detail, notes: Mapping[str, str]) -> list[str]:
        text = shorten(f"{self.brief.agent}\n\n{prompt}".strip(), self.prompt_limit)
        best = self.history.ranking()[0].source
        question = _Question(text, best, count, view_of(self.history, detail, notes))
        self.history.details[f"{len(self.history.proposals):03d}"] = detail
        return self._request("agent", [question], None, [count, detail, notes])[0].sources

    def _with_source(self, prompt: str, source: str | None) -> str:
        """The prompt within the limit, and the whole source, which a rewrite cannot do without."""
        text = shorten(prompt, self.prompt_limit)
        if not source or source.strip() in text:
            return text
        shown = f"The current harness:\n\n{fenced(source)}\n\n"
        return shown + shorten(prompt, max(self.prompt_limit - len(shown), self.prompt_limit // 4))

    def _request(
        self,
        kind: Literal["propose", "ask", "agent"],
        questions: Sequence[_Question],
        temperature: float | None,
        options: object = None,
    ) -> list[_Reply]:
        if not questions:
            return []
        with self.journal.guard():
            self.ledger.begin(request=True)
            names = [f"{len(self.history.proposals) + index:03d}" for index in range(len(questions))]
            request = [[(question.prompt, question.parent) for question in questions], temperature, options]
            entry = self.journal.step(
                kind, request, lambda: self._perform(kind, names, questions, temperature)
            )
            self.ledger.charge("proposer", Usage(**entry["charged"]))
            if "refused" in entry:
                self.ledger.refuse(entry["refused"])
            replies = []
            for name, question, answer in zip(names, questions, entry["answers"], strict=True):
                parents = [] if kind == "agent" else self._parents(question)
                ids = [
                    self.history.add(source, parents=parents, proposal=name).id
                    for source in answer["sources"]
                ]
                rejected = answer["rejected"] + [
                    f"it failed the interface check: {f}" for _, f in answer["failed"]
                ]
                self.history.proposals.append(
                    ProposalRecord(
                        name=name, kind=kind, candidates=ids, rejected=rejected, files_read=answer["read"]
                    )
                )
                replies.append(_Reply(answer["text"], answer["sources"], answer["failed"]))
            self.changed()
            return replies

    def _parents(self, question: _Question) -> list[str]:
        shown = [seed for seed in self.seeds if seed.strip() in question.prompt]
        return [source_hash(source) for source in ([question.parent] if question.parent else shown)]

    def _perform(
        self,
        kind: Literal["propose", "ask", "agent"],
        names: Sequence[str],
        questions: Sequence[_Question],
        temperature: float | None,
    ) -> dict[str, Any]:
        purse = self.ledger.purse(len(questions), "proposer")
        seen = frozenset(self.history.candidates)
        calls = [
            Call(
                kind=kind,
                name=f"{self.run}-{name}",
                draw=f"{self.run}-{name}",
                briefing=self.brief.task,
                account=account,
                temperature=temperature,
                check=self.check,
                seeds=self.seeds,
                seen=seen,
                **vars(question),
            )
            for name, question, account in zip(names, questions, purse.accounts, strict=True)
        ]
        try:
            answers = self.proposer.answer(calls)
        except BudgetExhausted as refusal:
            return {"charged": vars(purse.spent), "refused": str(refusal)}
        entries = []
        for name, call, answer in zip(names, calls, answers, strict=True):
            folder = self.history.proposal_folder(name)
            write_text(folder / "prompt.txt", f"{call.briefing}\n\n{call.prompt}\n")
            write_text(folder / "reply.txt", answer.text)
            faults = {source: self.check(source) for source in answer.sources[: call.count]}
            entries.append(
                {
                    "text": answer.text if kind == "ask" else "",
                    "sources": [source for source, fault in faults.items() if not fault],
                    "failed": [[source, fault] for source, fault in faults.items() if fault],
                    "rejected": answer.rejected,
                    "read": answer.files_read,
                }
            )
        return {"charged": vars(purse.spent), "answers": entries}
