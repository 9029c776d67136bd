"""Times the report of a large made-up study: python -m tests.speed.report [--seeds 5] [--candidates 40]

The aim, at 8 optimizers x 5 seeds x 40 candidates, is under 20 s and under 25 MB.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.report.studies import task, whole_study

OPTIMIZERS = "best-of-n opro textgrad gepa openevolve meta-harness-scores meta-harness-summaries meta-harness"
BUILD = "import sys; from repro.report import write_report; write_report(sys.argv[1])"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--candidates", type=int, default=40)
    options = parser.parse_args()
    tasks = [task("uspto", 30, 100), task("symptom2disease", 50, 212), task("lawbench", 50, 100)]
    trace = '<example> A line of a long prompt, with "quotes" and 中文. </example>\n' * 600
    with tempfile.TemporaryDirectory() as folder:
        whole_study(
            Path(folder),
            OPTIMIZERS.split(),
            options.seeds,
            options.candidates,
            trace,
            tasks=tasks,
            paper=True,
        )
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", BUILD, folder], check=True)
        seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        megabytes = (Path(folder) / "report.html").stat().st_size / 1e6
    print(f"8 optimizers x {options.seeds} seeds x {options.candidates} candidates, imports included:")
    print(
        f"{seconds:.1f} s ({used.ru_utime + used.ru_stime:.1f} s of CPU); report.html is {megabytes:.1f} MB"
    )


if __name__ == "__main__":
    main()
