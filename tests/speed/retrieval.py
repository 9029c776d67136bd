"""Times the math index on a large corpus, beside rank-bm25.

    python tests/speed/retrieval.py [--documents 500000]

Each document joins halves of two real problems of the starter corpus (competition problems, which are longer
than GSM8K's), gets numbers of its own, and has a solution of the paper's median length. Queries are
IMO-AnswerBench problems. Each step has a fresh process, so that its peak memory is its own. The full size
needs 3 GB in the temporary folder.
"""

import argparse
import multiprocessing
import os
import random
import re
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from repro.benchmarks.math import files
from repro.benchmarks.math.retrieval import index as stored
from repro.benchmarks.math.retrieval.corpus import Corpus
from repro.benchmarks.math.tasks import answerbench, statements

SOLUTION_CHARS = 5000
QUERIES = 200
SLOW_QUERIES = 5
TARGETS = [  # at 500,000 documents
    ("search", "median_ms", "at most", 20),
    ("rank_bm25", "times_slower", "at least", 200),
    ("search", "open_s", "at most", 0.5),
    ("build", "peak_mb", "at most", 4000),
]


def documents(count):
    rng = random.Random(0)
    problems = [row["problem"].split() for row in files.OMNI_MATH.rows()]
    problems += [row["question"].split() for row in files.OLYMPIADBENCH.rows()]
    solutions = " ".join(row["solution"] for row in files.OMNI_MATH.rows())
    for _ in range(count):
        first, second = rng.sample(problems, 2)
        text = " ".join(first[: len(first) // 2] + second[len(second) // 2 :])
        text = re.sub(r"\d{3,}", lambda _: str(rng.randrange(100_000)), text)
        start = rng.randrange(len(solutions) - SOLUTION_CHARS)
        yield stored.Document(
            text, solutions[start : start + SOLUTION_CHARS], "1", "mixed", rng.randint(1, 10)
        )


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def queries():
    return [example.input for example in answerbench()][:: 400 // QUERIES]


def build(folder, count):
    building, index = timed(stored.build, folder, lambda: documents(count))
    cleaning, _ = timed(Corpus, index, statements(answerbench()))
    return {"build_s": building, "decontaminate_s": cleaning}


def search(folder, count):
    held_out = statements(answerbench())
    opening, corpus = timed(lambda: Corpus(stored.Index(folder), held_out))
    times = [timed(corpus.search, query, 10)[0] * 1000 for query in queries()]
    filtered = [timed(corpus.search, query, 10, min_difficulty=6)[0] * 1000 for query in queries()]
    return {
        "open_s": opening,
        "median_ms": statistics.median(times),
        "p95_ms": statistics.quantiles(times, n=20)[-1],
        "filtered_median_ms": statistics.median(filtered),
    }


def rank_bm25(folder, count):
    """Both on the same few queries, spread evenly over the lengths, since one takes rank-bm25 seconds."""
    from rank_bm25 import BM25Okapi

    index = stored.Index(folder)
    corpus = Corpus(index, statements(answerbench()))
    theirs = BM25Okapi([list(map(sys.intern, stored.tokenize(problem))) for problem in index.problems()])
    step = QUERIES // SLOW_QUERIES
    few = sorted(queries(), key=lambda query: len(stored.tokenize(query)))[step // 2 :: step]
    slow = statistics.median(timed(theirs.get_top_n, stored.tokenize(q), range(count), 10)[0] for q in few)
    fast = statistics.median(timed(corpus.search, query, 10)[0] for query in few)
    return {
        "mean_tokens": theirs.avgdl,
        "median_ms": slow * 1000,
        "ours_median_ms": fast * 1000,
        "times_slower": slow / fast,
    }


def with_peak(step, folder, count):
    figures = step(folder, count)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"peak_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=500_000)
    count, figures = parser.parse_args().documents, {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REPRO_CACHE"] = f"{scratch}/cache"  # or a second run would skip the decontamination
        for step in (build, search, rank_bm25):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                found = process.submit(with_peak, step, Path(scratch, "index"), count).result()
            print(f"{step.__name__}:", ", ".join(f"{name} {value:.4g}" for name, value in found.items()))
            figures[step.__name__] = found
    print(f"\n{count:,} documents, against the targets for 500,000:")
    for step, name, bound, target in TARGETS:
        ratio = figures[step][name] / target
        verdict = "met" if (ratio <= 1 if bound == "at most" else ratio >= 1) else "MISSED"
        print(f"{step} {name}: {figures[step][name]:.4g}, {ratio:.2f} of {bound} {target}: {verdict}")


if __name__ == "__main__":
    main()
