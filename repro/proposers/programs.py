"""A coding-agent program as the proposer: headless, confined, with its own key and its own count of cost."""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from .. import sandbox
from ..errors import ReproError, WorldFault
from ..models import refusals
from ..models.types import Usage
from ..sandbox.policy import PROC
from ..sandbox.shell import SYSTEM_PATH
from ..storage import cache_dir, digest, read_record, write_record
from .base import PROMPT_LIMIT, AgentSettings, Answer, Call, completion_prompt, read_reply
from .blocking import persistently, side_by_side
from .reads import Reads
from .transcript import Transcript
from .workspace import UNREPORTED, Workspace, assignment, fingerprint, temporary_workspace

AT_ONCE = 8  # over all of a study's runs
SHORTEST_SECRET = 16
MEMORY_MB = 16_384
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy")
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
_REPAIR = "You have worked on this already, and your files are as you left them. Put this right:"

Event = dict[str, Any]


@dataclass
class Report:
    """What a program's events say about one run of it."""

    transcript: Transcript = field(default_factory=Transcript)
    commands: list[tuple[str, str]] = field(default_factory=list)  # each with its output
    reply: str = ""
    usage: Usage | None = None  # None: it ended without saying
    limit: str = ""  # the limit that stopped it
    error: str = ""
    status: int | None = None  # of the HTTP request that failed


class Program(Protocol):
    name: str  # of its executable
    install: str
    key_variables: tuple[str, ...]  # where the user may have put the key; the program gets it in the first

    def arguments(self, settings: AgentSettings, tools: bool) -> list[str]:
        """For a headless run that reads its prompt from standard input and prints JSON events."""

    def environment(self, home: Path) -> dict[str, str]:
        """Its own variables, but for the key. It may put files in the empty folder `home`."""

    def report(self, events: Sequence[Event], settings: AgentSettings) -> Report: ...


class ProgramProposer:
    prompt_limit = PROMPT_LIMIT

    def __init__(self, program: Program, settings: AgentSettings) -> None:
        self._program, self._settings = program, settings
        found = shutil.which(program.name)
        if not found:
            raise ReproError(
                f"the program `{program.name}` is not on PATH; install it with `{program.install}`"
            )
        self._executable = Path(found).resolve()
        keys = (os.environ.get(name, "").strip() for name in program.key_variables)
        self._key = next(filter(None, keys), "")
        if not self._key:
            variables = " or ".join(program.key_variables)
            raise ReproError(f"`{program.name}` runs without your login, so it needs a key: set {variables}")
        sandbox.require_backend()
        self._slots = threading.Semaphore(AT_ONCE)

    def answer(self, calls: Sequence[Call]) -> list[Answer]:
        return side_by_side([partial(self._cached, call) for call in calls])

    def _cached(self, call: Call) -> Answer:
        settings = self._settings.model_dump(include={"model", "effort", "turns", "seconds"})
        key = digest([self._program.name, settings, fingerprint(call)])
        path = cache_dir() / "programs" / f"{key}.json"
        if path.exists():
            record = read_record(path)
            call.account.charge(Usage(**record["usage"]))
            return Answer(**record["answer"])
        with self._slots, temporary_workspace(call) as workspace:
            answer = self._agent(call, workspace) if call.kind == "agent" else self._complete(call, workspace)
        write_record(path, {"answer": asdict(answer), "usage": asdict(call.account.spent)})
        return answer

    def _complete(self, call: Call, workspace: Workspace) -> Answer:
        prompt = completion_prompt(call.kind, call.prompt)
        report = persistently(partial(self._run, call, workspace, prompt))
        if report.error:
            return Answer(rejected=[f"the proposer refused the request: {report.error}"])
        return read_reply(call.kind, report.reply, truncated=bool(report.limit))

    def _agent(self, call: Call, workspace: Workspace) -> Answer:
        reports = [persistently(partial(self._run, call, workspace, assignment(call)))]
        # It cannot call the interface check, so it gets one chance of repair, as a completion does.
        if not (reports[0].limit or reports[0].error) and (shortfall := workspace.shortfall(call)):
            reports[0].transcript.add("engine", shortfall)
            prompt = f"{assignment(call)}\n\n{_REPAIR}\n\n{self._clean(shortfall, workspace)}"
            reports.append(persistently(partial(self._run, call, workspace, prompt)))
        reads = Reads(workspace.history_files())
        for report in reports:
            for command, output in report.commands:
                reads.note(command, output)
        last = reports[-1]
        ending = last.error or (
            f"the agent reached its limit on {last.limit}" if last.limit else "it finished"
        )
        last.transcript.add("end", ending)
        sources, rejected = workspace.collect(call, ending)
        rejected += ["the harness holds the proposer's key" for source in sources if self._holds_key(source)]
        text = self._clean("".join(report.transcript.text() for report in reports), workspace)
        return Answer(
            text, [source for source in sources if not self._holds_key(source)], rejected, reads.files
        )

    def _run(self, call: Call, workspace: Workspace, prompt: str) -> Report:
        """One run of the program. A report with an `error` is of a request that will never be accepted."""
        done = self._start(call, workspace, prompt)
        events = list(_events(self._clean(done.stdout, workspace)))
        report = self._program.report(events, self._settings)
        worked = bool(report.transcript.entries)
        if report.usage or worked:
            call.account.record(report.usage or UNREPORTED)
        name, said = self._program.name, self._clean(done.stderr, workspace).strip()[-400:]
        if done.timed_out and not report.usage:
            if report.error or not worked or call.kind != "agent":
                raise WorldFault(f"`{name}` gave no answer in {self._settings.seconds:g} s. {report.error}")
            report.limit = "time"
        elif report.error:
            self._raise_unless_the_requests_fault(report)
        elif not report.usage:
            ended = f"`{name}` ended with status {done.returncode} and no result: {' '.join(said.split())}"
            raise WorldFault(ended) if events else ReproError(f"{ended}; check that it is up to date")
        return report

    def _start(self, call: Call, workspace: Workspace, prompt: str) -> sandbox.Completed:
        home = workspace.root.with_name("home")
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        node = shutil.which("node")
        inherited = {name: os.environ[name] for name in _PROXIES + _CERTIFICATES if os.environ.get(name)}
        needed = [PROC, _package(self._executable), node, *map(inherited.get, _CERTIFICATES)]
        return sandbox.run(
            [str(self._executable), *self._program.arguments(self._settings, tools=call.kind == "agent")],
            cwd=workspace.root,
            readable=[workspace.root, *(Path(path) for path in needed if path and Path(path).exists())],
            writable=[workspace.scratch, workspace.out, home],
            timeout=self._settings.seconds,
            env={
                **inherited,
                **self._program.environment(home),
                self._program.key_variables[0]: self._key,
                "HOME": str(home),
                "TMPDIR": str(home),
                "PATH": f"{Path(node).parent}:{SYSTEM_PATH}" if node else SYSTEM_PATH,
            },
            network=True,
            stdin=f"{call.briefing}\n\n{prompt}",
            max_output=64 << 20,
            memory_mb=MEMORY_MB,
        )

    def _raise_unless_the_requests_fault(self, report: Report) -> None:
        text = f"`{self._program.name}` failed: {' '.join(report.error.split())[:400]}"
        status = report.status or 0

        def says(*patterns: str) -> bool:
            return re.search("|".join(patterns), report.error, re.IGNORECASE) is not None

        if status == 402 or says(refusals.CREDIT, "quota exceeded"):
            raise ReproError(f"{text}; the account's credit is spent: add some and run again")
        if refusals.passes(status):
            raise WorldFault(text)
        if status == 413 or says(refusals.OVERFLOW, refusals.FLAGGED, "output token maximum"):
            return
        if status in (401, 403) or says(refusals.BAD_KEY):
            raise ReproError(f"{text}; check the key in {' or '.join(self._program.key_variables)}")
        if status >= 400 or says(refusals.BAD_MODEL):
            raise ReproError(f"{text}; check `model` and `effort` under [agent]")
        raise WorldFault(text)

    def _clean(self, text: str, workspace: Workspace) -> str:
        return workspace.tidy(text.replace(self._key, "[key]") if self._holds_key(text) else text)

    def _holds_key(self, text: str) -> bool:
        """A short key is a placeholder for a server that wants none, and may be any word."""
        return len(self._key) >= SHORTEST_SECRET and self._key in text


def _events(output: str) -> Iterator[Event]:
    for line in output.split("\n"):
        with suppress(ValueError):  # a notice, or the last line of a run that was killed
            if isinstance(event := json.loads(line), dict):
                yield event


def _package(executable: Path) -> Path:
    """All that the program needs of its installation: one file, or for npm's, the folder of its scope."""
    return next((folder for folder in executable.parents if folder.parent.name == "node_modules"), executable)
