"""One more cached candidate, and ten times the examples or the candidates: python -m tests.speed.scaling

Each time is that of the search and its tests alone, without imports or the report, which would flatter the
ratios. Memory is the peak of the parent process, as Linux reports it.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.speed.loopback import server
from tests.speed.workload import timed, verdict, write_study, write_task

SEARCH = r"""
import json, re, sys, time
import openai
from repro.study.plan import make_plan
from repro.study.runner import run_plan
start = time.perf_counter()
run_plan(make_plan(sys.argv[1], sys.argv[2]))
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) / 1024
with open(sys.argv[2] + ".time", "w") as file:
    json.dump([seconds, peak], file)
"""


def search(folder, url, task, candidates):
    out = folder / f"out-{task.name}-{candidates}"
    study = write_study(folder, url, task, candidates)
    timed([sys.executable, "-c", SEARCH, study, out], folder / f"cache-{task.name}")
    return json.loads(Path(f"{out}.time").read_text())


def compare(what, small, large):
    ratio = large[0] / small[0]
    print(f"{what}: {small[0]:.1f} s and {large[0]:.1f} s; parent {small[1]:.0f} MB and {large[1]:.0f} MB")
    print(f"  ratio {ratio:.1f}x; target: at most 11x, {verdict(ratio <= 11)}")


def main():
    with tempfile.TemporaryDirectory() as scratch, server() as url:
        folder = Path(scratch)
        small, large = (search(folder, url, write_task(folder / f"t{n}", n), 0) for n in (1000, 10_000))
        compare("1,000 and 10,000 examples", small, large)
        task = write_task(folder / "paper-size", 130)
        search(folder, url, task, 0)  # fills the cache
        few, many = (search(folder, url, task, n) for n in (12, 120))
        compare("12 and 120 candidates on 130 examples", few, many)
        each = (many[0] - few[0]) / 108
        print(f"one more fully cached candidate: {each:.2f} s; target: at most 0.3 s, {verdict(each <= 0.3)}")


if __name__ == "__main__":
    main()
