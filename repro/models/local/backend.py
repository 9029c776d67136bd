"""The `Backend` for `local/`. The weights are loaded at the first call that misses the cache."""

import asyncio
from typing import TYPE_CHECKING

from ...errors import BadRequest, ReproError
from ...storage import digest, read_record
from ..answer import Answer
from ..spec import ModelSpec
from ..types import Request, Stop
from .store import FACTS, VERSION, converted

if TYPE_CHECKING:
    from .runner import Runner
    from .schedule import Job

CONCURRENCY = 32  # enough waiting prompts that some are of a length to share a batch
LONGEST_TOKEN = 100  # characters; a text that is too long even at this rate is refused unread


class Local:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._folder = converted(spec)
        self._facts = read_record(self._folder / FACTS)
        own_window: int = self._facts["context_window"]
        self.context_window = min(own_window, spec.context_window or own_window)
        self.identity = digest(
            ["local", VERSION, self._facts["content"], self.context_window, sorted(spec.omit)]
        )
        self.concurrency = spec.concurrency or CONCURRENCY
        self._loading = asyncio.Lock()
        self._runner: Runner | None = None

    async def send(self, request: Request) -> Answer:
        from .chat import split_calls

        async with self._loading:
            self._runner = self._runner or await asyncio.to_thread(self._load)
        stops = () if "stop" in self._spec.omit else request.stop

        def decode(tokens: list[int]) -> tuple[str, bool]:
            """The text up to its first stop, and whether there is one."""
            ended = tokens[-1] in self._facts["end_ids"]
            # Some tokenizers mark the tags of a tool call as special.
            text = self._tokenizer.decode(
                tokens[:-1] if ended else tokens, skip_special_tokens=not request.tools
            )
            places = [text.index(stop) for stop in stops if stop in text]
            return text[: min(places, default=None)], ended or bool(places)

        job = self._job(request)
        if stops:
            job.finished = lambda tokens: decode(tokens)[1]
        self._runner.submit(job)
        try:
            tokens = await asyncio.wrap_future(job.result)
        finally:
            job.abandoned = True
        text, ended = decode(tokens)
        text, calls = split_calls(text, request.messages) if request.tools else (text, [])
        stop: Stop = "length" if not ended else "tools" if calls else "end"
        return Answer(text=text, stop=stop, tokens=(len(job.prompt), len(tokens), 0, 0), calls=calls)

    async def close(self) -> None:
        if self._runner:
            await asyncio.to_thread(self._runner.close)

    def _load(self) -> "Runner":
        from tokenizers import Tokenizer

        from .chat import Template
        from .runner import Runner

        self._template = Template(self._facts["template"], self._facts["special_tokens"])
        try:
            self._tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
            self._tokenizer.no_truncation()
            self._tokenizer.no_padding()
            return Runner(self._folder, self._facts)
        except Exception as error:  # tokenizers raises nothing narrower
            cure = f"if memory is not short, delete {self._folder} to convert it again"
            raise ReproError(f"cannot load {self._spec.name}: {error}; {cure}") from None

    def _job(self, request: Request) -> "Job":
        import numpy as np

        from .schedule import Job, Sampling

        text = self._template.render(request)
        fits = len(text) <= self.context_window * LONGEST_TOKEN
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids if fits else []
        if not fits or len(ids) + request.max_tokens > self.context_window:
            size = f"{len(ids)} tokens" if fits else f"{len(text)} characters"
            raise BadRequest(
                f"the prompt is too long for {self._spec.name}: its {size} and a reply of "
                f"{request.max_tokens} tokens do not fit in the context window of {self.context_window}"
            )
        if not ids:
            raise BadRequest("the prompt is empty")
        job = Job(np.array(ids, dtype=np.int32), request.max_tokens)
        temperature = None if "temperature" in self._spec.omit else request.temperature
        if temperature is None or temperature >= 1e-4:  # dividing by less would overflow
            top_p = None if "top_p" in self._spec.omit else request.top_p
            job.sampling = Sampling(temperature or 1, top_p or 1, int(digest([ids, request.draw])[:7], 16))
        return job
