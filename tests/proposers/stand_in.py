"""Plays `claude` or `codex`, by its file name: it takes their documented flags and prints their events.

The test puts a `PLAN` in front: one step for each time that it is run in a workspace. A step may have a shell
`command`, a `reply`, an `error` with a `status`, and an `end` of "usage", "crash", "hang" or "turns".
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path


def emit(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def shell(command, environment):
    done = subprocess.run(["bash", "-c", command], env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def claude(step):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("-p", "--verbose", "--strict-mcp-config"):
        parser.add_argument(flag, action="store_true", required=True)
    parser.add_argument("--output-format", choices=["stream-json"], required=True)
    parser.add_argument("--permission-mode", choices=["dontAsk"], required=True)
    parser.add_argument("--setting-sources", choices=[""], required=True)
    parser.add_argument("--tools", required=True)
    for flag in ("--allowedTools", "--model", "--effort", "--max-turns"):
        parser.add_argument(flag)
    options = parser.parse_args()
    assert "Web" not in options.tools
    emit("system", subtype="init", session_id=str(time.time()), cwd=str(Path.cwd()))
    if command := step.get("command"):
        assert "Bash" in options.tools and "Bash" in options.allowedTools
        call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": command}}
        emit("assistant", message={"content": [call]})
        output = shell(f'. "$CLAUDE_ENV_FILE"; {command}', os.environ)
        emit("user", message={"content": [{"type": "tool_result", "tool_use_id": "t1", "content": output}]})
    yield
    if "error" in step:
        emit("assistant", error="unknown", message={"content": [{"type": "text", "text": step["error"]}]})
        emit("result", subtype="success", is_error=True, result=step["error"], total_cost_usd=0,
             api_error_status=step.get("status"), usage={"input_tokens": 0, "output_tokens": 0})  # fmt: skip
        return
    emit("assistant", message={"content": [{"type": "text", "text": step["reply"]}]})
    counts = {
        "inputTokens": 600,
        "cacheReadInputTokens": 400,
        "cacheCreationInputTokens": 0,
        "outputTokens": 50,
    }
    limited = step.get("end") == "turns"
    emit("result", subtype="error_max_turns" if limited else "success", is_error=limited, num_turns=1,
         result=step["reply"], total_cost_usd=0.25, modelUsage={options.model: counts})  # fmt: skip


def codex(step):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("verb", choices=["exec"])
    parser.add_argument("prompt", choices=["-"])
    for flag in ("--json", "--skip-git-repo-check"):
        parser.add_argument(flag, action="store_true", required=True)
    parser.add_argument("--sandbox", choices=["read-only", "workspace-write", "danger-full-access"])
    parser.add_argument("--model")
    parser.add_argument("--config", action="append")
    config = tomllib.loads("\n".join(parser.parse_args().config))
    assert (config["web_search"], config["approval_policy"]) == ("disabled", "never")
    assert Path(os.environ["CODEX_HOME"]).is_dir()
    emit("thread.started", thread_id=str(time.time()))
    if command := step.get("command"):
        assert config["features"]["shell_tool"]
        emit("error", message="Reconnecting... 1/5")
        hidden = config["shell_environment_policy"]["exclude"]
        output = shell(command, {name: value for name, value in os.environ.items() if name not in hidden})
        item = {"type": "command_execution", "command": f"bash -lc '{command}'", "aggregated_output": output}
        emit("item.completed", item=item)
    yield
    if "error" in step:
        status = f"unexpected status {step['status']}: " if "status" in step else ""
        emit("turn.failed", error={"message": status + step["error"]})
        return
    emit("item.completed", item={"type": "agent_message", "text": step["reply"]})
    emit("turn.completed", usage={"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 50})


def main(plan):
    runs = Path("scratch/runs")
    with runs.open("a") as file:
        file.write("x")
    step = {"reply": "Done."} | plan[min(runs.stat().st_size, len(plan)) - 1]
    facts = {"{prompt}": sys.stdin.read(), "{env}": str(dict(os.environ)), "{argv}": " ".join(sys.argv[1:])}
    step["reply"] = facts.get(step["reply"], step["reply"])
    print("a notice that is not JSON", flush=True)
    if step.get("end") == "usage":
        sys.exit("error: unknown option")
    for _ in {"claude": claude, "codex": codex}[Path(sys.argv[0]).name](step):
        if step.get("end") == "crash":
            sys.exit("a crash")
        if step.get("end") == "hang":
            time.sleep(60)
