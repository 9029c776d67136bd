"""A classification task of any size, studies on it, and a stopwatch for commands."""

import csv
import itertools
import subprocess
import sys
import time
from pathlib import Path

from repro.api import open_task
from tests.speed.loopback import environment
from tests.world import save

REPRO = str(Path(sys.executable).with_name("repro"))


def write_task(folder, search, test=2):
    """Symptom2Disease's texts, numbered so that no two calls are the same."""
    task = open_task("symptom2disease")
    folder.mkdir(parents=True)
    examples = enumerate(itertools.cycle([*task.search, *task.test]))
    numbered = ((f"{example.input} (case {n})", example.target) for n, example in examples)
    for split, rows in {
        "train": [(example.input, example.target) for example in task.train],
        "val": itertools.islice(numbered, search),
        "test": itertools.islice(numbered, test),
    }.items():
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    return folder


def write_study(folder, url, task, candidates=0):
    """One run: the 8-shot harness, then copies of it that differ in a comment and so make the same calls."""
    optimizer = folder / f"copies_{candidates}.py"
    optimizer.write_text(
        f"def optimize(search):\n    for n in range({candidates}):\n"
        "        search.evaluate(f'{search.seeds[0]}# {n}\\n')\n"
    )
    keys = {
        "tasks": [str(task)],
        "optimizers": [f"{optimizer.name}:optimize"],
        "model": {"name": "openai/mock", "base_url": url, "concurrency": 64},
        "proposer": "external",
        "start": ["few-shot-8"],
        "baselines": [],
        "budget": {"evaluations": candidates + 1},
    }
    return save(keys, folder / f"{task.name}-{candidates}.toml")


def timed(command, cache, **variables):
    """The seconds that a command takes."""
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=environment(cache) | variables)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start


def verdict(met):
    return "met" if met else "MISSED"
