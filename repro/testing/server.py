"""A scripted chat model on a real loopback socket."""

import json
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

from ..models.spec import ModelSpec
from . import script
from .script import Body, Fault, Say


class Received(NamedTuple):
    """A request as it came over the wire. Header names are in lower case."""

    path: str
    headers: dict[str, str]
    body: Body


class ChatServer:
    """Serves OpenAI's chat completions and Anthropic's messages from one script.

    `reply(body)` returns a string, a `Say` or a `Fault`. It gets each request in the layout of chat
    completions, whichever provider was spoken to, and runs on many threads at once. If it raises, the
    client is stopped with status 418 and the error is raised again when the `with` block ends.

    A token is four characters, and the output count never passes the request's limit. A prompt above
    `context_window` tokens is refused. `calls`, `input_tokens` and `output_tokens` total the good replies.
    """

    def __init__(
        self,
        reply: Callable[[Body], str | Say | Fault],
        *,
        delay: float = 0,
        context_window: int = 128_000,
        port: int = 0,
    ) -> None:
        self.reply = reply
        self.delay = delay
        self.context_window = context_window
        self.requests: list[Body] = []
        self.received: list[Received] = []
        self.calls = self.input_tokens = self.output_tokens = 0
        self.most_at_once = self._at_once = 0
        self._errors: list[BaseException] = []
        self._lock = threading.Lock()
        self._listener = _Listener(self, port)
        self.port: int = self._listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._listener.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def spec(self, provider: str = "openai", **fields: Any) -> ModelSpec:
        """Settings that reach this server. The price is unknown unless `price` is given."""
        usual = {"name": f"{provider}/scripted", "base_url": self.url, "context_window": self.context_window}
        return ModelSpec.model_validate(usual | fields)

    def _serve(self, received: Received) -> tuple[bytes, bool]:
        """The bytes to send, and whether the connection stays open."""
        anthropic = received.path == "/v1/messages"
        if not anthropic and received.path != "/v1/chat/completions":
            return _error(Fault(404, "no such path")), True
        body = script.from_anthropic(received.body) if anthropic else received.body
        with self._lock:
            self.requests.append(body)
            self.received.append(received)
        prompt = 1 + len(script.prompt_of(body)) // 4
        said = self._ask(body, prompt)
        if isinstance(said, Say):
            written = (said.text or "") + said.reasoning + "".join(map(str, said.tool_calls))
            output = min(
                1 + len(written) // 4, body.get("max_tokens") or body.get("max_completion_tokens", 1e9)
            )
            if said.text is not None or said.tool_calls or said.stop not in (None, "end"):
                with self._lock:
                    self.calls += 1
                    self.input_tokens += prompt
                    self.output_tokens += output
            return _response(*_payload(said, body, prompt, output, anthropic)), True
        if isinstance(said.kind, int):
            return _error(said), True
        payload, kind = _payload(Say("a reply that must not be used"), body, prompt, 1, anthropic)
        return _broken(said, payload, kind)

    def _ask(self, body: Body, prompt: int) -> Say | Fault:
        if prompt > self.context_window:
            return Fault(400, f"the maximum context length is {self.context_window} tokens, not {prompt}")
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            if self.delay:
                time.sleep(self.delay)
            said = self.reply(body)
            if not isinstance(said, str | Say | Fault):
                raise TypeError(f"the script must return a string, a Say or a Fault, not {said!r}")
        except BaseException as error:
            self._errors.append(error)
            return Fault(418, f"the script raised {type(error).__name__}")
        finally:
            with self._lock:
                self._at_once -= 1
        if isinstance(said, Fault) and said.kind == "null":
            return Say(None)
        return Say(said) if isinstance(said, str) else said


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, chat: ChatServer, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Connection)
        self.chat = chat
        self.connections: set[socket.socket] = set()


class _Connection(socketserver.StreamRequestHandler):
    """Just enough HTTP for the SDKs. `http.server` would cost more than the client that is being timed."""

    server: _Listener
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            while received := self._read():
                data, stays_open = self.server.chat._serve(received)
                self.wfile.write(data)
                if not stays_open:
                    break
        self.server.connections.discard(self.connection)

    def _read(self) -> Received | None:
        """The next request, or None if the client has gone."""
        start = self.rfile.readline().decode().split()
        headers = {}
        while line := self.rfile.readline().decode().strip():
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        size = int(headers.get("content-length", 0))
        content = self.rfile.read(size)
        if not content or len(content) < size:
            return None
        return Received(start[1].partition("?")[0], headers, json.loads(content))


JSON, EVENTS = "application/json", "text/event-stream"


def _payload(say: Say, body: Body, prompt: int, output: int, anthropic: bool) -> tuple[str, str]:
    """A reply's text and content type."""
    if anthropic:
        return _stream(script.message_events(say, body, prompt, output)), EVENTS
    whole = script.completion(say, body, prompt, output)
    if body.get("stream"):
        return _stream(script.completion_chunks(whole)) + "data: [DONE]\n\n", EVENTS
    return json.dumps(whole), JSON


def _stream(events: Iterable[Body]) -> str:
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )


def _broken(fault: Fault, payload: str, kind: str) -> tuple[bytes, bool]:
    first_events = "".join(f"{event}\n\n" for event in payload.split("\n\n")[:3])
    if fault.kind == "drop":
        return b"", False
    if fault.kind == "html":
        return _response("<html><body>Please sign in</body></html>", "text/html"), True
    if fault.kind == "cut":
        return _response(first_events[:-10] if kind == EVENTS else payload[: len(payload) // 2], kind), True
    if fault.kind == "error":
        error = _error_body(fault)
        return _response(first_events + _stream([error]) if kind == EVENTS else json.dumps(error), kind), True
    if kind == EVENTS:
        return _response(first_events, kind), True
    return _response(payload, kind)[:-20], False


def _error_body(fault: Fault) -> Body:
    return {"type": "error", "error": {"message": fault.message}}


def _error(fault: Fault) -> bytes:
    return _response(json.dumps(_error_body(fault)), JSON, int(fault.kind), fault.headers)


def _response(payload: str, kind: str, status: int = 200, headers: Mapping[str, str] | None = None) -> bytes:
    content = payload.encode()
    fields = {"Content-Type": kind, "Content-Length": len(content), **(headers or {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Scripted\r\n{head}\r\n".encode() + content
