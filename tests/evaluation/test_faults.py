"""A harness's fault fails its example alone; the world's fault scores nothing."""

import os
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import pytest

import repro
from repro.api import open_task
from repro.errors import Outage
from repro.testing import ChatServer, Say
from tests.world import harness, truth

MISDEEDS = {
    "loops": ("while True: pass", "time limit of 1 s"),
    "sleeps": ("import time; time.sleep(1e6)", "time limit of 1 s"),
    "raises": ("1 / 0", "ZeroDivisionError"),
    "exits": ("raise SystemExit(0)", "SystemExit"),
    "exits hard": ("os._exit(7)", "exited with code 7"),
    "crashes": ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
    "floods print": ("while True: print('x' * 9999)", "printed more than 1 MB"),
    "floods the descriptor": ("os.write(1, b'x' * 10**8)", "printed more than 1 MB"),
    "floods the answer": ("return 'x' * 10**8", "more than 32 MB"),
    "exhausts memory": ("x = [bytearray(10**8) for _ in range(999)]", "MemoryError"),
    "forks": ("import posix; posix.fork()", "PermissionError"),
    "calls for ever": ("while True: self.ctx.llm(text)", "limit of 5 model calls"),
    "spends tokens": ("self.ctx.llm(text * 300)", "limit of 1,000 tokens"),
    "overflows the window": ("self.ctx.llm(text * 30000)", "context length"),
    "returns NaN": ("return float('nan')", "must return a string"),
    "scores itself": ("return {'score': 1.0}", "must return a string"),
    "garbles its pipe": (
        "[os.write(fd, b'?\\n') for fd in range(3, 20) if is_socket(fd)]",
        "other than a message",
    ),
}
TOP = """import os, stat
def is_socket(fd):
    try: return stat.S_ISSOCK(os.fstat(fd).st_mode)
    except OSError: return False"""


@pytest.mark.parametrize(("code", "reason"), MISDEEDS.values(), ids=MISDEEDS)
def test_a_fault_fails_that_example_alone_and_leaves_no_process(evaluate, code, reason):
    before = set(psutil.Process().children(recursive=True))
    source = harness(f"if 'val-item 3' in text:\n    {code}\nreturn self.ctx.llm(text)", top=TOP)
    seconds = 1 if "time limit" in reason else 20
    result = evaluate(source, limits={"seconds": seconds, "memory_mb": 512, "calls": 5, "tokens": 1000})
    assert (result.failed, result.score) == (1, 7 / 8)
    (failed,) = (id for id, score in result.scores.items() if not score)
    assert "val-item 3" in result.traces[failed]
    assert reason in result.traces[failed]
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_harness_reads_no_label_file_and_no_key(evaluate, task, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    source = harness(
        f"found = [str(os.environ)]\n"
        f"for path in {[str(task / 'val.csv'), f'/proc/{os.getpid()}/environ', repro.__file__]}:\n"
        "    try: found.append(open(path).read())\n"
        "    except OSError: found.append('denied')\n"
        "return '|'.join(found)",
        top="import os",
    )
    for answer in evaluate(source).answers.values():
        assert answer.endswith("|denied|denied|denied")
        assert "sk-made-up" not in answer


def test_waiting_for_the_model_is_not_on_the_clock_and_examples_overlap(task):
    with ChatServer(truth, delay=1) as slow:
        result = repro.evaluate(harness(), task, slow.spec(), limits={"seconds": 0.5})
    assert (result.score, slow.most_at_once) == (1, 8)


def test_prompts_that_do_not_fit_are_not_counted_as_calls(task):
    with ChatServer(truth, context_window=100) as server:
        result = repro.evaluate("bm25", task, server.spec(max_tokens=4), limits={"calls": 1})
    assert (result.score, result.failed, result.usage.calls) == (1, 0, 8)
    assert len(server.requests) > 8


def test_a_fault_in_learning_that_the_check_could_not_see_fails_every_example(evaluate):
    result = evaluate(harness(learn="assert self.ctx.llm(text) == 'something else'"))
    assert (result.failed, result.score, result.usage.calls) == (8, 0, 1)
    assert all("while learning: AssertionError" in trace for trace in result.traces.values())


@pytest.mark.parametrize("say", [Say(""), Say("I refuse", stop="refusal"), Say("re", stop="length")])
def test_an_empty_refused_or_cut_reply_is_the_models_answer(task, say):
    with ChatServer(lambda body: say) as server:
        result = repro.evaluate(harness(), task, server.spec())
    assert (result.score, result.failed, len(server.requests)) == (0, 0, 8)
    assert result.usage.cut_replies == 8 * (say.stop == "length")


@dataclass(kw_only=True)
class Shaky(repro.Task):
    faults: int
    verdict: float = 1

    @contextmanager
    def attempt(self, example, source):
        self.faults -= 1
        if self.faults >= 0:
            raise repro.WorldFault("the image could not be pulled")
        yield repro.Attempt(grade=lambda answer: repro.Grade(self.verdict))


def shaky(folder, **fields):
    task = open_task(folder)
    return Shaky(
        name="shaky",
        domain=task.domain,
        instruction="",
        train=task.train,
        search=task.search,
        test=(),
        **fields,
    )


def test_surroundings_that_fail_are_tried_again_and_never_scored(task, server):
    result = repro.evaluate(harness(), shaky(task, faults=5), server.spec())
    assert (result.score, result.failed, result.usage.calls) == (1, 0, 8)
    with pytest.raises(Outage, match="could not be pulled"):
        repro.evaluate(harness(), shaky(task, faults=10**6), server.spec(retry_seconds=0.2))


@pytest.mark.parametrize("verdict", [float("nan"), 1.5, -1])
def test_a_grade_outside_the_range_is_refused(task, server, verdict):
    with pytest.raises(repro.ReproError, match="from 0 to 1"):
        repro.evaluate(harness(), shaky(task, faults=0, verdict=verdict), server.spec())


def test_examples_survive_the_death_of_the_process_that_learned(task):
    killed = []

    def reply(body):
        if not killed:
            killed.append(True)
            for child in psutil.Process().children():
                if "-SPB" in child.cmdline():
                    killed.append(child.kill())
            time.sleep(0.1)
        return truth(body)

    with ChatServer(reply) as server:
        result = repro.evaluate(harness(), task, server.spec())
    assert len(killed) > 1
    assert (result.score, result.failed, result.usage.calls) == (1, 0, 8)
