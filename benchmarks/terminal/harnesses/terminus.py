"""Terminus-2-style: JSON batches of keystrokes for one terminal, and a hand-over when context runs short.

Written from the behaviour of Harbor's Terminus 2, with prompts of our own. Departures: it gives up after
several unusable replies in a row, and it estimates the tokens in use from the length of the text.
"""

import json
import re
from typing import Any

MAX_TURNS = 500
MAX_UNUSABLE = 5
LONGEST_WAIT = 60
OUTPUT_BYTES = 10_000
RESERVE_TOKENS = 8_000

SYSTEM = """\
You carry out a task by typing into a Linux terminal. Each of your replies is one JSON object:

{
  "analysis": "what the terminal shows, and what is still missing",
  "plan": "what you will do next, and why",
  "commands": [{"keystrokes": "ls\\n", "duration": 0.1}],
  "task_complete": false
}

The commands are typed in order, and then you are shown the new output.
- "keystrokes" is typed exactly as written, so end a command with \\n to run it. To press a special key, \
give its name alone, such as "C-c", "C-d" or "Escape".
- "duration" is the number of seconds to wait afterwards: 1 if left out, 60 at most. Use 0.1 for instant \
commands. For slow ones prefer a short wait, then wait again with empty keystrokes.
- Set "task_complete" to true once the task is finished. "commands" may be an empty list."""
CONFIRM = """\
If you finish now, the work is graded as it stands and you cannot change it. If you are sure, set \
"task_complete" to true once more."""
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


def parse(reply: str) -> tuple[list[tuple[str, float]], bool]:
    """The commands and the completion flag of the first JSON object in a reply that has either."""
    problem = ""
    for brace in re.finditer(r'\{\s*"', reply):
        try:
            turn, _ = json.JSONDecoder(strict=False).raw_decode(reply, brace.start())
        except json.JSONDecodeError as error:
            problem = problem or f"the JSON is invalid or cut short ({error})"
            continue
        if "commands" in turn or "task_complete" in turn:
            return read_commands(turn.get("commands", [])), turn.get("task_complete") in (True, "true")
    raise ValueError(problem or 'it holds no JSON object with "commands"')


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx
        # Both shrink with a small context window, which one long output would otherwise fill.
        self.output_bytes = min(OUTPUT_BYTES, ctx.context_window // 2)
        self.room = ctx.context_window - min(ctx.max_tokens + RESERVE_TOKENS, ctx.context_window // 4)

    def run(self, instruction: str) -> None:
        self.task = f"The task:\n{instruction.strip()}"
        self.messages = [{"role": "user", "content": f"{self.task}\n\n{self.screen()}"}]
        claimed, unusable = False, 0
        for _ in range(MAX_TURNS):
            reply = self.ask()
            try:
                commands, complete = parse(reply)
            except ValueError as error:
                answer = f"Nothing was typed, because your reply could not be used: {error}. Send it again."
                complete, unusable = False, unusable + 1
            else:
                answer, unusable = self.execute(commands), 0
            if (complete and claimed) or unusable == MAX_UNUSABLE:
                return
            claimed = complete
            self.messages.append({"role": "assistant", "content": reply.strip() or "(nothing)"})
            self.messages.append({"role": "user", "content": f"{answer}\n\n{CONFIRM}" if claimed else answer})

    def execute(self, commands: list[tuple[str, float]]) -> str:
        output = "".join(self.ctx.terminal.send(keys, wait=wait) for keys, wait in commands)
        return f"New output:\n{clip(output, self.output_bytes)}" if output.strip() else self.screen()

    def screen(self) -> str:
        return f"The screen:\n{clip(self.ctx.terminal.screen().rstrip(), self.output_bytes)}"

    def ask(self) -> str:
        """The model's next reply, after a hand-over if the history is nearly or already too long."""
        tokens = len((SYSTEM + "".join(message["content"] for message in self.messages)).encode()) // 3
        if tokens > self.room and len(self.messages) > 1:
            self.hand_over()
        try:
            return str(self.ctx.llm(self.messages, system=SYSTEM))
        except ValueError:
            if len(self.messages) == 1:
                raise
            self.hand_over()
            return self.ask()

    def hand_over(self) -> None:
        """Replaces the history with notes on it, a newcomer's questions and the answers to them."""
        record = "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in self.messages)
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
