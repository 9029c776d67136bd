"""Claude Code as the proposer, as in the paper."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..models.answer import text_of
from ..models.types import Usage
from .base import AgentSettings, Workplace
from .programs import Event, ProgramProposer, Report

TOOLS = "Bash,Read,Write,Edit,Glob,Grep"  # none for the web, and none that starts another agent


class ClaudeCode:
    name = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    key_variables: tuple[str, ...] = ("ANTHROPIC_API_KEY",)

    def arguments(self, settings: AgentSettings, tools: bool) -> list[str]:
        arguments = ["-p", "--output-format", "stream-json", "--verbose", "--max-turns", str(settings.turns)]
        arguments += ["--setting-sources", "", "--strict-mcp-config", "--permission-mode", "dontAsk"]
        arguments += ["--tools", TOOLS, "--allowedTools", TOOLS] if tools else ["--tools", ""]
        for flag, value in (("--model", settings.model), ("--effort", settings.effort)):
            arguments += [flag, value] if value else []
        return arguments

    def environment(self, home: Path) -> dict[str, str]:
        before_each_command = home / "environment.sh"
        before_each_command.write_text("unset ANTHROPIC_API_KEY\n")
        endpoint = os.environ.get("ANTHROPIC_BASE_URL")
        return {
            "CLAUDE_CONFIG_DIR": str(home),
            "CLAUDE_CODE_TMPDIR": str(home),
            "CLAUDE_ENV_FILE": str(before_each_command),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "SHELL": "/bin/bash",
            **({"ANTHROPIC_BASE_URL": endpoint} if endpoint else {}),
        }

    def report(self, events: Sequence[Event], settings: AgentSettings) -> Report:
        report = Report()
        commands: dict[str, str] = {}
        for event in events:
            if event.get("type") == "result":
                _read_result(event, report)
            elif event.get("type") in ("assistant", "user") and not event.get("error"):
                content = event.get("message", {}).get("content")
                for block in content if isinstance(content, list) else ():
                    _read_block(block, report, commands)
        return report


def _read_block(block: Event, report: Report, commands: dict[str, str]) -> None:
    match block:
        case {"type": "text", "text": str(text)}:
            report.transcript.add("agent", text)
        case {"type": "thinking", "thinking": str(text)}:
            report.transcript.add("reasoning", text)
        case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(arguments)}:
            report.transcript.add_call(name, arguments)
            as_command = {
                "Bash": str(arguments.get("command")),
                "Read": f"cat {arguments.get('file_path')}",
                "Grep": f"grep {arguments.get('path')}",
            }
            commands[id] = as_command.get(name, "")
        case {"type": "tool_result", "tool_use_id": str(id)}:
            output = text_of(block.get("content"))
            report.transcript.add_result(output)
            report.commands.append((commands.get(id, ""), output))


def _read_result(event: Event, report: Report) -> None:
    report.reply, report.usage = event.get("result") or "", _usage(event)
    if event.get("subtype") == "error_max_turns":
        report.limit = "turns"
    elif event.get("is_error") or event.get("subtype") != "success":
        report.error = report.reply or " ".join(map(str, event.get("errors") or [event.get("subtype")]))
        report.status = event.get("api_error_status")
    elif event.get("stop_reason") == "max_tokens":
        report.limit = "the length of a reply"


def _usage(event: Event) -> Usage:
    # `usage` leaves out the side calls, such as compaction, that `modelUsage` and the cost include.
    if counts := list((event.get("modelUsage") or {}).values()):
        *prompt, output = "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"
    else:
        counts = [event.get("usage") or {}]
        *prompt, output = (
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
        )
    return Usage(
        calls=event.get("num_turns") or 1,
        input_tokens=sum(count.get(name) or 0 for count in counts for name in prompt),
        output_tokens=sum(count.get(output) or 0 for count in counts),
        usd=event.get("total_cost_usd"),
        unmetered=0 if any(counts) else 1,
    )


def open_proposer(workplace: Workplace) -> ProgramProposer:
    return ProgramProposer(ClaudeCode(), workplace.settings)
