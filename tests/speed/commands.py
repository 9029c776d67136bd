"""Times each command, start-up included, on a small and a large study: python -m tests.speed.commands"""

import tempfile
from pathlib import Path
from statistics import median

from tests.speed.loopback import server
from tests.speed.workload import REPRO, timed, verdict, write_study, write_task

SIZES = {"50 examples, 3 candidates": (50, 3), "500 examples, 20 candidates": (500, 20)}


def on_a_study(folder, url, examples, candidates):
    task = write_task(folder / "task", examples, examples)
    study, out = write_study(folder, url, task, candidates), folder / "out"
    model = ["--model", "openai/mock", "--model-option", f"base_url={url}"]
    (folder / "models.toml").write_text(f'[models."openai/other"]\nbase_url = "{url}"\n')
    yield "run --dry-run", ["run", study, "--dry-run"]
    yield "run", ["run", study, "--out", out]
    yield "run, when finished", ["run", study, "--out", out]
    yield "eval, cached", ["eval", "few-shot-8", "--task", task, *model]
    yield "transfer", ["transfer", out, "--model", "openai/other", "--models-from", folder / "models.toml"]
    yield "verify, cached", ["verify", out]
    yield "report", ["report", out]
    first, second = sorted(path.name[4:] for path in out.glob("*-seed0/candidates/00[01]-*"))
    yield "show", ["show", out]
    yield "diff", ["diff", out, first, second]
    yield "export", ["export", out, first]


def main():
    with tempfile.TemporaryDirectory() as scratch, server() as url:
        cache = Path(scratch) / "cache"
        seconds = median(timed([REPRO, "--help"], cache) for _ in range(11))
        print(f"repro --help: {seconds:.3f} s; target: at most 0.15 s, {verdict(seconds <= 0.15)}")
        for words in (
            ["list"],
            ["check", "bm25"],
            ["check", "gepa"],
            ["run", "classification-paper", "--dry-run"],
        ):
            print(f"repro {' '.join(words)}: {timed([REPRO, *words], cache):.2f} s")
        for number, (size, counts) in enumerate(SIZES.items()):
            print(size)
            for name, words in on_a_study(Path(scratch) / str(number), url, *counts):
                print(f"  repro {name}: {timed([REPRO, *words], cache):.2f} s")


if __name__ == "__main__":
    main()
