"""A small task, a scripted frozen model and proposer, and ways to run studies on them."""

import csv
import itertools
import json
import os
import re
import subprocess
import sys
import zlib

from repro.records import StudyFolder
from repro.report import write_report
from repro.study.plan import make_plan
from repro.study.runner import run_plan
from repro.testing import Say, prompt_of

COLOURS = ("red", "green", "blue")
MAIN = ["best-of-n", "opro", "textgrad", "gepa", "meta-harness"]
REPRO = [sys.executable, "-m", "repro"]


def write_task(folder, train=6, val=8, test=6):
    """Each text names its split and its label, so that a scripted model can be right or wrong at will."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, size in {"train": train, "val": val, "test": test}.items():
        rows = (
            f"{split}-item {n} of the set is painted {c},{c}"
            for n, c in zip(range(size), itertools.cycle(COLOURS))
        )
        (folder / f"{split}.csv").write_text("\n".join(["text,label", *rows]) + "\n")
    return folder


def harness(predict="return self.ctx.llm(text)", learn="pass", top=""):
    def body(code):
        return code.replace("\n", "\n        ")

    return (
        f"{top}\nclass Harness:\n"
        "    def __init__(self, ctx):\n        self.ctx = ctx\n        self.seen = []\n"
        f"    def learn(self, text, label):\n        {body(learn)}\n"
        f"    def predict(self, text):\n        {body(predict)}\n"
    )


def hinted(hint):
    return harness(f"return self.ctx.llm('hint {hint}: ' + text, max_tokens=5)")


def truth(body):
    return re.findall(r"painted (\w+)", prompt_of(body))[-1]


def checksum(body):
    return zlib.crc32(prompt_of(body).encode())


def patchy(body):
    """Right for about half of all prompts, and always the same for one prompt."""
    return truth(body) if checksum(body) % 2 else "no idea"


def script(body):
    """The model `writer` proposes, and any other classifies. Replies depend on the prompt alone."""
    if body["model"] != "writer":
        return patchy(body)
    if not body.get("tools"):
        return f"Try this.\n```python\n{hinted(checksum(body))}```"
    if body["messages"][-1]["role"] == "user":
        return Say(
            "",
            [
                (
                    "shell",
                    {"command": "grep -rh '' history/scores.tsv history/candidates/*/traces"},
                )
            ],
        )
    if len(body["messages"]) > 4:
        return "Done."
    files = re.findall(r"`(out/candidate_\d+\.py)`", prompt_of(body))
    return Say(
        "", [("write_file", {"path": file, "content": hinted(f"{checksum(body)}-{file}")}) for file in files]
    )


def study(folder, server, provider="openai", proposer_server=None, **keys):
    """The keys of a study on `write_task`'s data."""
    task = folder / "colours"
    if not task.exists():
        write_task(task)
    (folder / "seed.py").write_text(hinted("none"))
    price = {"input": 1, "output": 2}
    return {
        "tasks": [str(task)],
        "optimizers": ["best-of-n"],
        "model": f"{provider}/frozen",
        "proposer": f"{provider}/writer",
        "start": [str(folder / "seed.py")],
        "baselines": [],
        "test_frontier": False,
        "budget": {"evaluations": 3},
        "models": {
            f"{provider}/frozen": {"base_url": server.url, "price": price, "context_window": 100_000},
            f"{provider}/writer": {
                "base_url": (proposer_server or server).url,
                "price": price,
                "context_window": 100_000,
                "max_tokens": 500,
            },
        },
        **keys,
    }


def run(keys, out):
    """Runs a study in this process, without the report, and returns its folder."""
    run_plan(make_plan(keys, out))
    return StudyFolder(out)


def save(keys, file):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
        return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)

    file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))
    return file


def cli(*arguments, cwd=None, env=None, **options):
    command = [*REPRO, *map(str, arguments)]
    env = {**os.environ, **(env or {})}
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=env, **{"input": "", **options}
    )


def results(folder):
    """runs.csv, but for what was billed, which alone may depend on the cache."""
    write_report(folder, plots=False)
    with (folder / "runs.csv").open() as file:
        return [{k: v for k, v in row.items() if not k.startswith("billed")} for row in csv.DictReader(file)]
