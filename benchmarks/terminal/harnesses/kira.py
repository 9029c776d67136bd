"""KIRA-style: native tool calls, waits that end with the command, and a checklist before finishing.

Written from the behaviour of Terminus-KIRA, with prompts of our own. Departures: the typed marker cannot end
a wait early, there is no tool for reading images (`ctx` takes text only), and it gives up after several
unusable replies in a row.
"""

import re
from typing import Any

MAX_TURNS = 500
MAX_UNUSABLE = 5
LONGEST_WAIT = 60
OUTPUT_BYTES = 30_000
RESERVE_TOKENS = 8_000

SYSTEM = """\
You carry out a task by typing into a Linux terminal, through the tools that you are given. No person will \
answer questions or do any part of it for you. You cannot see images or hear sound, so examine such files \
with programs. Change no more than the task needs: before you finish, remove whatever you made along the \
way that it does not ask for."""
KEYSTROKES = """\
Typed exactly as written. End a shell command with a newline to run it; a line that detects its end is then \
typed after it. To start or answer an interactive program, leave the newline out and send "Enter" as the \
next command. To press a special key, give its name alone, such as "C-c". Leave it empty just to wait."""
COMMAND = {
    "type": "object",
    "properties": {
        "keystrokes": {"type": "string", "description": KEYSTROKES},
        "duration": {
            "type": "number",
            "description": "The longest wait in seconds: 1 if left out, 60 at most.",
        },
    },
    "required": ["keystrokes"],
}
TOOLS = [
    {
        "name": "execute_commands",
        "description": "Types commands into the terminal, in order, and returns the new output.",
        "parameters": {
            "type": "object",
            "properties": {
                "analysis": {
                    "type": "string",
                    "description": "What the terminal shows, and what is missing.",
                },
                "plan": {"type": "string", "description": "What you will do next, and why."},
                "commands": {"type": "array", "items": COMMAND},
            },
            "required": ["analysis", "plan", "commands"],
        },
    },
    {
        "name": "task_complete",
        "description": "Declares that the task is finished.",
        "parameters": {"type": "object", "properties": {}},
    },
]
CHECKLIST = """\
Before the work is graded, go through this checklist against the task:
- Is every requirement met, to the letter?
- Would the solution still hold with other values, sizes or files as its input?
- As a test engineer: which tests would you write, and would they pass?
- As a QA engineer: is anything broken, changed or left behind that should not be?
- As the user: is this what you asked for?
Put right whatever falls short. If nothing does, call task_complete again; after that nothing can change."""
SUMMARISE = """\
Below is the record of an agent's work on a task. Another agent will take over and will not see it. Write \
the notes that it needs: what was done, what was learned (exact paths, commands and errors), what failed, \
and what remains."""
ASK = """\
You are taking over a task from another agent. Read the task, its notes and the screen, then list the \
questions that you need answered before you can go on. You can ask only once."""
ANSWER = """\
Below is the record of an agent's work on a task, then questions from the agent that takes over. Answer \
each from the record, in detail, and say so where the record does not tell."""

# The terminal shows a typed line at once, even while an earlier command runs. The quotes make the typed
# marker differ from the printed one, so that only the printed one ends a wait.
MARKER_COMMAND = "echo __END_''{}__\n"
MARKER_AND_PROMPT = r"__END_{}__\s+\S"
MARKER_NOISE = re.compile(r"echo __END_''\d+__\n(?:__END_\d+__\n.*)?|__END_\d+__\n")


def clip(text: str, limit: int) -> str:
    """Drops the middle of a text that is over `limit` bytes."""
    data = text.encode()
    if len(data) <= limit:
        return text
    head, tail = (part.decode(errors="ignore") for part in (data[: limit // 2], data[-(limit // 2) :]))
    return f"{head}\n[{len(data) - limit} bytes left out]\n{tail}"


def read_commands(commands: Any) -> list[tuple[str, float]]:
    """The keystrokes and wait of each command. The `ValueError` for a bad list is worded for the model."""
    if not isinstance(commands, list):
        raise ValueError('"commands" must be a list')
    batch = []
    for number, command in enumerate(commands, 1):
        if not isinstance(command, dict) or not isinstance(command.get("keystrokes"), str):
            raise ValueError(f'command {number} must be an object with a string "keystrokes"')
        wait = command.get("duration", 1)
        if not isinstance(wait, int | float) or not wait >= 0:
            raise ValueError(f'the "duration" of command {number} must be a number of seconds')
        batch.append((command["keystrokes"], min(wait, LONGEST_WAIT)))
    return batch


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        # Both shrink with a small context window, which one long output would otherwise fill.
        self.output_bytes = min(OUTPUT_BYTES, ctx.context_window // 2)
        self.room = ctx.context_window - min(ctx.max_tokens + RESERVE_TOKENS, ctx.context_window // 4)
        self.markers = 0
        self.tokens = 0  # in the history: the provider's last count, plus an estimate for what came since

    def run(self, instruction: str) -> None:
        self.task = f"The task:\n{instruction.strip()}"
        opening = f"{self.task}\n\n{self.screen()}"
        self.messages: list[dict[str, Any]] = [{"role": "user", "content": opening}]
        claimed, unusable = False, 0
        for _ in range(MAX_TURNS):
            reply = self.ask()
            answers, usable = [], bool(reply.tool_calls)
            for call in reply.tool_calls:
                try:
                    text = self.use_tool(call)
                except ValueError as error:
                    text, usable = f"This call could not be used: {error}. Send it again.", False
                answers.append({"role": "tool", "tool_call_id": call.id, "content": text})
            complete = usable and any(call.name == "task_complete" for call in reply.tool_calls)
            unusable = 0 if usable else unusable + 1
            if (complete and claimed) or unusable == MAX_UNUSABLE:
                return
            claimed = complete
            if not answers:
                cause = "was cut off at the length limit" if reply.stop == "length" else "called no tool"
                answers = [{"role": "user", "content": f"Nothing was typed, because your reply {cause}."}]
            self.messages += [reply.message, *answers]
            self.tokens = reply.input_tokens + reply.output_tokens
            self.tokens += sum(len(answer["content"].encode()) for answer in answers) // 3

    def use_tool(self, call: Any) -> str:
        if call.name == "task_complete":
            return f"{self.task}\n\n{self.screen()}\n\n{CHECKLIST}"
        if call.name != "execute_commands":
            raise ValueError(f"there is no tool named {call.name}")
        if call.arguments is None:
            raise ValueError("its arguments are not a complete JSON object")
        output = "".join(self.send(*command) for command in read_commands(call.arguments.get("commands")))
        return f"New output:\n{clip(output, self.output_bytes)}" if output.strip() else self.screen()

    def send(self, keys: str, wait: float) -> str:
        """Types the keys. After a whole command, the wait ends as soon as the shell is free again."""
        until = None
        if keys.endswith("\n"):
            self.markers += 1
            keys += MARKER_COMMAND.format(self.markers)
            until = MARKER_AND_PROMPT.format(self.markers)
        return MARKER_NOISE.sub("", self.ctx.terminal.send(keys, wait=wait, until=until))

    def screen(self) -> str:
        text = MARKER_NOISE.sub("", self.ctx.terminal.screen())
        return f"The screen:\n{clip(text.rstrip(), self.output_bytes)}"

    def ask(self) -> Any:
        """The model's next reply, after a hand-over if the history is nearly or already too long."""
        if self.tokens > self.room and len(self.messages) > 1:
            self.hand_over()
        try:
            return self.ctx.llm_tools(self.messages, TOOLS, system=SYSTEM, cache_prompt=True)
        except ValueError:
            if len(self.messages) == 1:
                raise
            self.hand_over()
            return self.ask()

    def hand_over(self) -> None:
        """Replaces the history with notes on it, a newcomer's questions and the answers to them."""
        record = "\n\n".join(
            f"[{message['role']}]\n{message.get('content') or ''}\n{message.get('tool_calls') or ''}"
            for message in self.messages
        )
        notes = self.consult(SUMMARISE, record)
        screen = self.screen()
        questions = self.consult(ASK, f"{self.task}\n\nNotes:\n{notes}\n\n{screen}")
        answers = self.consult(ANSWER, f"{record}\n\nQuestions:\n{questions}")
        briefing = f"Its notes:\n{notes}\n\nYour questions:\n{questions}\n\nIts answers:\n{answers}"
        briefing = clip(briefing, self.ctx.context_window)
        text = f"{self.task}\n\nYou are taking over from another agent. {briefing}\n\n{screen}"
        self.messages = [{"role": "user", "content": text}]

    def consult(self, request: str, material: str) -> str:
        """One call outside the conversation, with as much of the material as fits."""
        size = len(material.encode())
        while True:
            try:
                return str(self.ctx.llm(f"{request}\n\n{clip(material, size)}"))
            except ValueError:
                size = size * 2 // 3
                if size < 500:
                    raise
