"""Codex as the proposer."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..models import prices
from ..models.endpoint import OFFICIAL
from ..models.spec import ModelSpec
from ..models.types import Usage
from .base import AgentSettings, Workplace
from .programs import Event, ProgramProposer, Report


class Codex:
    name = "codex"
    install = "npm install -g @openai/codex"
    key_variables: tuple[str, ...] = ("CODEX_API_KEY", "OPENAI_API_KEY")

    def arguments(self, settings: AgentSettings, tools: bool) -> list[str]:
        # Its own sandbox restricts no reading and cannot start inside ours, which takes its place.
        arguments = ["exec", "--json", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
        config = {
            "approval_policy": "never",
            "web_search": "disabled",
            "features.shell_tool": tools,
            "allow_login_shell": False,
            "shell_environment_policy.exclude": ["CODEX_API_KEY"],
            "model_reasoning_effort": settings.effort,
            "openai_base_url": _endpoint(),
        }
        for name, value in config.items():
            arguments += [] if value is None else ["--config", f"{name}={json.dumps(value)}"]
        return [*arguments, *(["--model", settings.model] if settings.model else []), "-"]

    def environment(self, home: Path) -> dict[str, str]:
        (home / "codex").mkdir()
        return {"CODEX_HOME": str(home / "codex"), "SHELL": "/bin/bash"}

    def report(self, events: Sequence[Event], settings: AgentSettings) -> Report:
        report = Report()
        for event in events:
            match event:
                case {"type": "item.completed", "item": dict(item)}:
                    report.error = ""  # it also reports errors from which it goes on to recover
                    _read_item(item, report)
                case {"type": "turn.completed"}:
                    report.usage, report.error = _usage(event.get("usage") or {}, settings.model), ""
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    report.error = message
                case {"type": "error", "message": str(message)}:
                    report.error = message
        if status := re.search(r"status\W{1,3}(\d{3})\b", report.error):
            report.status = int(status[1])
        return report


def _endpoint() -> str | None:
    """`OPENAI_BASE_URL` goes with `OPENAI_API_KEY`: a key of Codex's own is not sent there."""
    return None if os.environ.get("CODEX_API_KEY", "").strip() else os.environ.get("OPENAI_BASE_URL") or None


def _read_item(item: Event, report: Report) -> None:
    match item:
        case {"type": "agent_message", "text": str(text)}:
            report.reply = text
            report.transcript.add("agent", text)
        case {"type": "reasoning", "text": str(text)}:
            report.transcript.add("reasoning", text)
        case {"type": "command_execution", "command": str(wrapped)}:
            command = re.sub(r"^\S*sh -l?c ", "", wrapped)
            output = item.get("aggregated_output") or ""
            report.transcript.add_call("shell", {"command": command})
            report.transcript.add_result(output)
            report.commands.append((command, output))
        case {"type": "file_change", "changes": changes}:
            report.transcript.add_call("file_change", {"changes": changes})


def _usage(counts: Event, model: str | None) -> Usage:
    """Codex gives no cost, and only its totals, so a surcharge on long prompts cannot be applied."""
    names = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    tokens = [counts.get(name) or 0 for name in names]
    price = None
    if model and counts:
        url = _endpoint() or OFFICIAL["openai"]
        price = prices.resolve(ModelSpec(name=f"openai/{model}", base_url=url))
    usd = price.model_copy(update={"tiers": ()}).usd(*tokens) if price else None
    return Usage(
        calls=1, input_tokens=tokens[0], output_tokens=tokens[1], usd=usd, unmetered=0 if counts else 1
    )


def open_proposer(workplace: Workplace) -> ProgramProposer:
    return ProgramProposer(Codex(), workplace.settings)
