import gc
import time
from concurrent.futures import ThreadPoolExecutor

from repro.evaluation.choices import Choices

SOURCE = "K: Literal[1, 2] = 1\n" + "x = [f(a + 1) for a in b]\n" * 300


def test_runs_can_read_sources_at_the_same_time():
    def let_another_thread_in(phase, info):
        time.sleep(0.0001)

    def options(depth):
        return options(depth - 1) if depth else Choices(SOURCE).options

    gc.callbacks.append(let_another_thread_in)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(options, range(16))) == [{"K": ["1", "2"]}] * 16
    finally:
        gc.callbacks.remove(let_another_thread_in)
