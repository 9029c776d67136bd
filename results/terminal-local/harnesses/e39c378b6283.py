"""A minimal loop: the model writes a bash block and reads its output, for a few turns."""

import re
from typing import Any, Literal

TURNS: Literal[3, 6, 12] = 3
STYLE: Literal["terse", "example", "plan"] = "example"
FIRST_LOOK: Literal["nothing", "names", "contents"] = "nothing"
BLOCKS: Literal["first", "all"] = "first"
OUTPUT_CHARACTERS: Literal[500, 2000, 8000] = 2000
ON_DONE: Literal["stop", "check"] = "stop"
ON_REPEAT: Literal["stop", "warn"] = "stop"

RULES = (
    "You do a task on a Linux computer by running commands. Reply with one ```bash block. "
    "It is run in a new shell, and you are shown its output. When the task is finished, reply DONE."
)
STYLES = {
    "terse": " Give no explanation.",
    "example": " Give no explanation. For example, to save the date in /tmp/now.txt, reply:\n"
    "```bash\ndate > /tmp/now.txt\n```",
    "plan": " Before the block, say in one sentence what is still to be done.",
}
LOOKS = {
    "names": "ls -Ap | head -n 40",
    "contents": "ls -Ap | head -n 40; grep -rIH -m 3 '' -- * | sort -st: -k1,1",
}
CHECK = "Before you finish, run a command that shows whether the task is really done."

FENCE = re.compile(r"```(?:(\w*)[ \t]*\n|(?:bash|sh) )?(.*?)(?:```|\Z)", re.DOTALL)
DONE = re.compile(r"^\W*(?i:done)\W*$|\bDONE\W*\Z", re.MULTILINE)


def script_in(reply: str) -> str:
    """The commands in a reply. Small models drop fences, copy the `$` prompt and put DONE in the block."""
    fenced = FENCE.findall(reply)
    blocks = [text for language, text in fenced if language.lower() in ("bash", "sh", "shell", "console")]
    blocks = blocks or [text for language, text in fenced if not language]
    if not fenced and not DONE.search(reply):
        blocks = re.findall(r"\A(?:\$ )?[a-z./].*\Z", reply) or re.findall(r"`([a-z]+ [^`\n]+)`", reply)
    scripts = []
    for block in blocks:
        if block.lstrip().startswith("$ "):
            block = "\n".join(re.findall(r"^\s*\$ (.*)", block, re.MULTILINE))
        if script := re.sub(r"(?:\A|\n)(?:DONE|Done)\W*\Z", "", block).strip():
            scripts.append(script)
    return "\n".join(scripts[:1] if BLOCKS == "first" else scripts)


class Harness:
    def __init__(self, ctx: Any) -> None:
        self.ctx = ctx

    def run(self, instruction: str) -> None:
        task = f"Task: {instruction.strip()}"
        if FIRST_LOOK != "nothing":
            task += f"\n\nIn the working directory:\n{self.execute(LOOKS[FIRST_LOOK])}"
        messages = [{"role": "user", "content": task}]
        previous, must_check = "", ON_DONE == "check"
        for _ in range(TURNS):
            reply = self.ask(messages)
            script = script_in(reply)
            if script and script == previous:
                if ON_REPEAT == "stop":
                    return
                answer = "You have just run that. Try something else, or reply DONE."
            elif script:
                previous = script
                answer = f"{self.execute(script)}\n\nReply with the next ```bash block, or DONE."
            elif not DONE.search(reply):
                answer = "Nothing was run. Reply with a ```bash block, or DONE."
            elif must_check:
                answer, must_check = CHECK, False
            else:
                return
            messages.append({"role": "assistant", "content": reply or "(nothing)"})
            messages.append({"role": "user", "content": answer})

    def ask(self, messages: list[dict[str, str]]) -> str:
        """The model's reply without its thinking. While the prompt is too long, old turns and output go."""
        while True:
            try:
                reply = self.ctx.llm(messages, system=RULES + STYLES[STYLE])
                return re.sub(r"<think>.*?(?:</think>|\Z)", "", reply, flags=re.DOTALL).strip()
            except ValueError:
                if len(messages) > 3:
                    del messages[1:3]
                elif len(messages) == 3 and len(output := messages[2]["content"]) > 200:
                    messages[2]["content"] = output[len(output) // 2 :]
                else:
                    raise

    def execute(self, script: str) -> str:
        result = self.ctx.shell(script.replace("\0", ""), timeout=30)
        output: str = result.output.rstrip() or "(no output)"
        if len(output) > OUTPUT_CHARACTERS:
            half = OUTPUT_CHARACTERS // 2
            output = f"{output[:half]}\n[...]\n{output[-half:]}"
        if result.timed_out:
            return f"{output}\n(stopped: it took too long)"
        return f"{output}\n(failed with exit code {result.exit_code})" if result.exit_code else output
