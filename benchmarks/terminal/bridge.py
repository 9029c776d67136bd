"""A Harbor agent that runs any of our harnesses, still confined. The sandbox and the tests are Harbor's."""

import asyncio
import math
import os
import secrets
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent

from repro import Attempt, BadRequest, Example, Grade, ReproError, evaluate

from . import DOMAIN, relay
from .services import agent_services
from .tasks import BENCH_SAMPLING, INSTRUCTION, ShellTask
from .terminal import Terminal

WIND_DOWN_SECONDS = 5


@dataclass(kw_only=True)
class _Trial(ShellTask):
    """One attempt in a sandbox that is not ours to restart."""

    execute: relay.Execute
    used: bool = False

    @contextmanager
    def attempt(self, example: Example, source: str) -> Iterator[Attempt]:
        if self.used:
            raise ReproError(
                "the trial was interrupted, and its sandbox is no longer fresh; let Harbor retry it"
            )
        self.used = True
        terminal = Terminal(partial(relay.PolledWire, self.execute))
        services = agent_services(partial(relay.run, self.execute), terminal)
        yield Attempt(lambda _: Grade(0, "Not graded here: Harbor's verifier gives the reward."), services)


class Bridge(BaseAgent):  # type: ignore[misc]
    """`harness` is a built-in name or a file. Harbor's model name is read as one of ours."""

    def __init__(self, *args: Any, harness: str, **options: Any) -> None:
        self._harness = DOMAIN.harnesses.get(harness) or Path(harness).expanduser().absolute()
        self._sampling = {name: options.pop(name, default) for name, default in BENCH_SAMPLING.items()}
        super().__init__(*args, **options)
        if not self._harness.is_file() or harness == "oracle":
            choices = ", ".join(name for name in DOMAIN.harnesses if name != "oracle")
            raise ReproError(f"the harness {harness!r} is neither a file nor one of {choices}")
        if not self.model_name:
            raise ReproError("name a model, as in `--model anthropic/claude-opus-4-6`")
        self._time_is_up = False
        self._refused = False

    @staticmethod
    def name() -> str:
        return "meta-harness-repro"

    def version(self) -> str:
        return metadata.version("meta-harness-repro")

    async def setup(self, environment: Any) -> None:
        """Installs nothing."""

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        # The id keys the cache's sampled calls, so a new one keeps Harbor's repeats independent.
        example = Example(secrets.token_hex(8), instruction)
        trial = _Trial(
            name="harbor",
            domain=DOMAIN,
            instruction=INSTRUCTION,
            search=[example],
            test=[],
            execute=partial(self._execute, environment, asyncio.get_running_loop()),
            **self._sampling,
        )
        # The loop's shared pool would cap the number of trials at once.
        pool = ThreadPoolExecutor(1)
        work = asyncio.wrap_future(pool.submit(self._play, trial, context))
        pool.shutdown(wait=False)
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            self._time_is_up = True
            await asyncio.wait([work], timeout=WIND_DOWN_SECONDS)
            raise

    def _execute(self, environment: Any, loop: asyncio.AbstractEventLoop, script: str, seconds: float) -> str:
        if self._time_is_up:
            # The first refusal ends most harnesses with their trace kept. The second ends any.
            error, self._refused = ReproError if self._refused else BadRequest, True
            raise error("Harbor's time limit has passed")
        call = environment.exec(
            f"bash -c {shlex.quote(f'exec 2>/dev/null; {script}')}", timeout_sec=math.ceil(seconds)
        )
        try:
            return asyncio.run_coroutine_threadsafe(call, loop).result(seconds + 60).stdout or ""
        except Exception as error:
            raise ReproError(f"Harbor's sandbox failed: {error!r}") from error

    def _play(self, trial: _Trial, context: Any) -> None:
        result = evaluate(self._harness, trial, self.model_name)
        if result.error:
            raise ReproError(f"{self._harness} is not a terminal harness: {result.error}")
        self.logs_dir.mkdir(parents=True, exist_ok=True)
        (self.logs_dir / "trace.txt").write_text("".join(result.traces.values()), encoding="utf-8")
        if not result.usage.unmetered:
            context.n_input_tokens = result.usage.input_tokens
            context.n_output_tokens = result.usage.output_tokens
        context.cost_usd = result.usage.usd
        context.metadata = {"harness": result.id, "harness_failed": bool(result.failed)}


def main() -> None:
    """`harbor run` with this agent and without telemetry. All other arguments are Harbor's."""
    os.environ.update(HARBOR_TELEMETRY="0", LITELLM_LOCAL_MODEL_COST_MAP="True")
    from harbor.cli.main import app

    app(["run", "--agent", f"{__package__}.bridge:Bridge", *sys.argv[1:]])


if __name__ == "__main__":
    main()
