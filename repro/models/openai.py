"""Chat completions, as OpenAI, vLLM, Ollama, OpenRouter and others serve them."""

from typing import Any
from urllib.parse import urlsplit

from .answer import Answer, Tokens, counted, parse_arguments, text_of, wire_call
from .hosted import DONE, ErrorReply, Hosted
from .types import Request, Stop

REASONING = ("reasoning_content", "reasoning", "reasoning_details")
MESSAGE_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", *REASONING}


class OpenAI(Hosted):
    path = "/chat/completions"

    def client(self, sdk: Any, **options: Any) -> Any:
        return sdk.AsyncOpenAI(**options)

    def body(self, request: Request) -> dict[str, Any]:
        messages = [{k: v for k, v in each.items() if k in MESSAGE_FIELDS} for each in request.messages]
        body = {
            "model": self.spec.model_id,
            "messages": messages,
            self._max_tokens_field(): request.max_tokens,
            **self.settings(request),
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if self.spec.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _max_tokens_field(self) -> str:
        """OpenAI's reasoning models refuse the old name, and some other servers ignore the new one."""
        new = (urlsplit(self.url).hostname or "").endswith((".openai.com", ".azure.com"))
        return self.spec.max_tokens_field or ("max_completion_tokens" if new else "max_tokens")

    def assemble(self, events: list[Any]) -> dict[str, Any]:
        message: dict[str, Any] = {}
        calls: dict[int, dict[str, Any]] = {}
        finish = usage = None
        for event in events:
            usage = event.get("usage") or usage
            for choice in event.get("choices") or ():
                finish = choice.get("finish_reason") or finish
                delta = choice.get("delta") or {}
                for field in ("content", "refusal", *REASONING):
                    if (piece := delta.get(field)) is not None:
                        message[field] = message[field] + piece if field in message else piece
                for part in delta.get("tool_calls") or ():
                    call = calls.setdefault(part["index"], {"function": {"name": "", "arguments": ""}})
                    call["id"] = part.get("id") or call.get("id")
                    for field in ("name", "arguments"):
                        call["function"][field] += (part.get("function") or {}).get(field) or ""
        if finish is None or not (usage or DONE in events):
            raise ValueError("the stream ended early")
        message["tool_calls"] = list(calls.values())
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}

    def answer(self, reply: dict[str, Any]) -> Answer:
        choice = reply["choices"][0]
        finish = choice.get("finish_reason")
        if choice.get("error") or finish in ("error", "abort", "insufficient_system_resource"):
            raise ErrorReply(choice.get("error") or f"generation ended with {finish!r}")
        message = choice["message"]
        written = message.get("tool_calls") or ()
        calls = [
            (call.get("id") or f"call_{n}", call["function"]["name"], _arguments(call["function"]))
            for n, call in enumerate(written)
        ]
        stop: Stop = "tools" if calls else "end"
        if finish == "length":
            stop = "length"
        elif finish == "content_filter" or message.get("refusal"):
            stop = "refusal"
        content = message.get("content")
        keep = None
        if calls:  # reasoning models need their thoughts, and any signature on a call, to go on
            keep = {field: message[field] for field in REASONING if message.get(field)}
            signed = [{k: v for k, v in call.items() if k == "extra_content"} for call in written]
            keep["tool_calls"] = [wire_call(*call) | extra for call, extra in zip(calls, signed, strict=True)]
        return Answer(
            text=None if content is None and stop == "end" else text_of(content or message.get("refusal")),
            stop=stop,
            tokens=_tokens(reply.get("usage") or {}),
            calls=calls,
            reasoning=text_of(message.get("reasoning_content") or message.get("reasoning")),
            keep=keep,
        )


def _arguments(function: dict[str, Any]) -> dict[str, Any] | None:
    return parse_arguments(function.get("arguments") or "")


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    prompt, output = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if prompt and output is not None:
        # Some servers count reasoning in the total alone.
        output = max(output, (usage.get("total_tokens") or 0) - prompt)
    details = usage.get("prompt_tokens_details") or {}
    return counted(prompt, output, details.get("cached_tokens"), details.get("cache_write_tokens"))
