"""The built-in agent's tools: a confined shell, writing and editing files, and the interface check."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import sandbox
from ..models.types import ToolCall
from ..storage import cache_dir, digest, read_record, write_record, write_text
from ..text import shorten
from .base import Call
from .blocking import persistently
from .reads import Reads
from .workspace import OUT, SCRATCH, Workspace, fingerprint, verdict

COMMAND_SECONDS = 120
OUTPUT_LIMIT = 30_000  # characters
FILE_TIME = 946_684_800  # the start of 2000, which is all that `ls -l` ever shows


def _tool(name: str, description: str, /, **arguments: str) -> dict[str, Any]:
    properties = {key: {"type": "string", "description": text} for key, text in arguments.items()}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return {"name": name, "description": description, "parameters": schema}


_PATH = f"Relative to the workspace, under {OUT}/ or {SCRATCH}/."
TOOLS = (
    _tool(
        "shell",
        "Runs a bash command from the top of the workspace, in a new shell each time. It has the usual tools "
        f"and `python` with the harness libraries, no network, and {COMMAND_SECONDS} seconds. Long output "
        "loses its middle, so read large files in parts. `chmod` does nothing: run a script with `bash`.",
        command="The command line.",
    ),
    _tool("write_file", "Creates or replaces a file.", path=_PATH, content="The whole text."),
    _tool(
        "edit_file",
        "Replaces one passage of a file.",
        path=_PATH,
        old="Text that occurs exactly once in the file.",
        new="What takes its place.",
    ),
    _tool(
        "check",
        "Runs the interface check on a harness, with a stand-in for the model. It gives no score.",
        path=_PATH,
    ),
)


class Toolbox:
    """Carries out one agent's tool calls, in order.

    A command can print the time, a random number, or a folder in the order of its disk. So the cache keeps
    what each call gave and left in `out/`. On a replay the call is run again for its other effects, and the
    agent gets what it got the first time: its prompts, and so its replies and its harnesses, are the same.
    """

    def __init__(self, call: Call, workspace: Workspace) -> None:
        self._call, self._workspace = call, workspace
        self._so_far = fingerprint(call)
        self.reads = Reads(workspace.history_files())
        _stop_clocks(workspace.root.parent)

    def use(self, tool_call: ToolCall, limit: int) -> str:
        """What the agent is told, in at most `limit` characters."""
        limit = min(limit, OUTPUT_LIMIT)
        key = digest([self._so_far, tool_call.name, tool_call.arguments, limit])
        try:
            text = self._dispatch(tool_call)
        except ValueError as error:
            text = f"Error: {error}"
        except OSError as error:
            if not isinstance(
                error, (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
            ):
                raise  # a full disk is not the agent's to work around
            text = f"Error: {error.strerror}"
        text = shorten(self._workspace.tidy(text).encode(errors="replace").decode(), limit)
        text = self._as_first_time(key, text)
        self._so_far = digest([key, text])
        if tool_call.name == "shell":
            self.reads.note(str((tool_call.arguments or {}).get("command")), text)
        return text

    def _as_first_time(self, key: str, text: str) -> str:
        path = cache_dir() / "tools" / key[:2] / f"{key}.json"
        files, _ = self._workspace.handed_in()
        if not path.exists():
            write_record(path, {"text": text, "files": files})
            return text
        first = read_record(path)
        for name in files.keys() - first["files"].keys():
            (self._workspace.out / name).unlink()
        for name, source in first["files"].items():
            if files.get(name) != source:
                write_text(self._workspace.out / name, source)
        return str(first["text"])

    def _dispatch(self, tool_call: ToolCall) -> str:
        schemas = {tool["name"]: tool["parameters"] for tool in TOOLS}
        if tool_call.name not in schemas:
            raise ValueError(f"there is no tool {tool_call.name!r}; the tools are {', '.join(schemas)}")
        names = schemas[tool_call.name]["required"]
        values = [(tool_call.arguments or {}).get(name) for name in names]
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"{tool_call.name} takes a JSON object with these strings: {', '.join(names)}")
        action: Callable[..., str] = getattr(self, f"_{tool_call.name}")
        return action(*values)

    def _shell(self, command: str) -> str:
        place = self._workspace
        if "\0" in command:
            raise ValueError("a command cannot hold a null character")
        _stop_clocks(place.scratch)
        _stop_clocks(place.out)
        done = persistently(
            lambda: sandbox.run(
                ["bash", "-c", "exec 2>&1; " + command.encode(errors="replace").decode()],
                cwd=place.root,
                readable=[place.root.parent],
                writable=[place.scratch, place.out],
                timeout=COMMAND_SECONDS,
                env={"HOME": str(place.scratch), "TMPDIR": str(place.scratch), "PYTHONUNBUFFERED": "1"},
                max_output=1_000_000,  # cut again once paths are out of it, so that no half of one is left
            )
        )
        ending = f"[exit status {done.returncode}]" if done.returncode else ""
        if done.timed_out:
            ending = f"[stopped after {COMMAND_SECONDS} seconds]"
        return "\n".join(filter(None, [(done.stdout + done.stderr).rstrip("\n"), ending])) or "[no output]"

    def _write_file(self, path: str, content: str) -> str:
        write_text(self._writable(path), content)
        return f"Wrote {path}."

    def _edit_file(self, path: str, old: str, new: str) -> str:
        target = self._writable(path)
        text = self._workspace.read(target)
        if not old or text.count(old) != 1:
            raise ValueError(f"`old` occurs {text.count(old)} times in {path}, and must occur once")
        write_text(target, text.replace(old, new))
        return f"Edited {path}."

    def _check(self, path: str) -> str:
        source = self._workspace.read(self._workspace.root / path)
        return f"{path} {verdict(self._call, source) or 'passes the interface check.'}"

    def _writable(self, path: str) -> Path:
        """These tools run outside the sandbox, so links are followed before the place is judged."""
        place = self._workspace
        target = Path(os.path.realpath(place.root / path))
        if place.out not in target.parents and place.scratch not in target.parents:
            raise ValueError(f"only files under {OUT}/ and {SCRATCH}/ can be written")
        if len(os.fsencode(path)) > 250:
            raise ValueError("the path is too long")
        return target


def _stop_clocks(top: Path) -> None:
    for folder, folders, files in os.walk(top):
        for name in (".", *folders, *files):
            with suppress(OSError):  # an agent can make a folder that nobody may enter
                os.utime(Path(folder, name), (FILE_TIME, FILE_TIME), follow_symlinks=False)
