"""Calls a second against a loopback server, beside dspy.Evaluate.

    python -m tests.speed.calls [--peer PYTHON] [--calls 2000] [--repeats 3]

Ours is `repro run`, with confinement, traces, the journal and cache writes. The peer has its cache off. The
server times both, from the first call's arrival to the last one's reply. PYTHON is an interpreter with dspy.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from tests.speed.loopback import calls_seen, server
from tests.speed.workload import REPRO, timed, verdict, write_study, write_task

AT_ONCE = 64


def rate(url, calls):
    seen = sorted(calls_seen(url))[:calls]  # a study's two test examples come last
    assert len(seen) == calls, f"the server saw {len(seen)} calls"
    return calls / (max(end for _, end in seen) - seen[0][0])


def measure(options, delay, folder):
    task = write_task(folder / "task", options.calls)
    rates = {"repro": [], "dspy": []}
    with server(delay) as url:
        study = write_study(folder, url, task)
        for repeat in range(options.repeats):
            timed([REPRO, "run", study, "--out", folder / f"out{repeat}"], folder / f"cache{repeat}")
            rates["repro"].append(rate(url, options.calls))
            if options.peer:
                offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "DSPY_CACHEDIR": str(folder / "dspy")}
                command = [options.peer, Path(__file__).with_name("dspy_client.py"), url, task]
                timed(command, folder, **offline)
                rates["dspy"].append(rate(url, options.calls))
    return {name: found for name, found in rates.items() if found}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for delay in (0, 0.2):
        with tempfile.TemporaryDirectory() as folder:
            rates = measure(options, delay, Path(folder))
        for name, found in rates.items():
            share = f", {median(found) * delay / AT_ONCE:.1%} of the ceiling" if delay else ""
            spread = f"{min(found):.0f} to {max(found):.0f}"
            print(f"{delay * 1000:.0f} ms server, {name}: {median(found):.0f} calls/s ({spread}){share}")
        ours = median(rates["repro"])
        if delay:
            print(
                f"  target: 92% of {AT_ONCE / delay:.0f} calls/s, {verdict(ours * delay >= 0.92 * AT_ONCE)}"
            )
        elif options.peer:
            ratio = ours / median(rates["dspy"])
            print(f"  ratio {ratio:.2f}x; target: 2x, {verdict(ratio >= 2)}")


if __name__ == "__main__":
    main()
