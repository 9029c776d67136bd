"""From messages to a prompt by the model's own chat template, and from its text back to tool calls."""

import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...errors import BadRequest, ReproError
from ..answer import Call, parse_arguments, text_of
from ..types import Message, Request

TOOL_RULES = """You can use these tools:
{tools}
To use one, write
<tool_call>{{"name": "the tool's name", "arguments": {{"a parameter": "its value"}}}}</tool_call>
and stop. Its result comes back inside <tool_response>."""

TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


class Template:
    def __init__(self, source: str, special_tokens: dict[str, str]) -> None:
        # A template is a stranger's code. The other options are those that transformers renders it with.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            self._template = jinja.from_string(source, {**special_tokens, "raise_exception": _refuse})
        except TemplateError as error:
            raise ReproError(f"the model's chat template cannot be read: {error}") from None

    def render(self, request: Request) -> str:
        messages = [_as_text(message) for message in request.messages]
        if request.tools:
            tools = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in request.tools)
            system = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
            rules = "\n\n".join([*system, TOOL_RULES.format(tools=tools)])
            messages.insert(0, {"role": "system", "content": rules})
        try:
            prompt = self._template.render(messages=messages, add_generation_prompt=True)
        except TemplateError as error:
            raise ReproError(f"the model's chat template failed: {error}") from None
        return prompt.encode(errors="replace").decode()


def split_calls(text: str, earlier: Sequence[Message]) -> tuple[str, list[Call]]:
    """A reply's prose and its tool calls. A call that cannot be read has no arguments."""
    calls: list[Call] = []
    for n, written in enumerate(TOOL_CALL.findall(text)):
        call = parse_arguments(written) or {}
        name = re.search(r'"name"\s*:\s*"([^"]*)"', written)
        arguments = parse_arguments(call.get("arguments", {})) if call else None
        calls.append(
            (f"call_{len(earlier)}_{n}", str(call.get("name") or (name[1] if name else "")), arguments)
        )
    return (TOOL_CALL.sub("", text).strip() if calls else text), calls


def _as_text(message: Message) -> dict[str, str]:
    text = text_of(message.get("content"))
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"}
    for call in message.get("tool_calls") or ():
        function = call["function"]
        plain = {"name": function["name"], "arguments": parse_arguments(function["arguments"])}
        text += f"<tool_call>{json.dumps(plain, ensure_ascii=False)}</tool_call>"
    return {"role": "system" if message["role"] == "developer" else message["role"], "content": text}


def _refuse(reason: Any) -> NoReturn:
    raise BadRequest(f"the model's chat template refuses these messages: {reason}")
