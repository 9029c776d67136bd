"""Test score against budget for meta-harness-race, meta-harness, gepa and best-of-n, under `mutate`.

    python tests/speed/race.py [--tasks NAME...] [--seeds 30] [--out results/race] [--report-only]

It needs the public data sets, and calls no model. results/race/README.md gives the method.
"""

import argparse
import os
from pathlib import Path

import pandas as pd
from race_table import SEARCH, Table, run
from scipy.special import stdtrit

from repro import plugins

RACE, PLAIN = "meta-harness-race", "meta-harness"
COLOURS = {RACE: "#D55E00", PLAIN: "#0072B2", "gepa": "#009E73", "best-of-n": "#777777"}
TASKS = ["symptom2disease", "banking77", "scicite"]
BUDGETS = [4, 10, 20, 40]
MEAN = "mean of the tasks"

# The target, the passes of the race and of meta-harness, and the points that the interval must stay above.
COMPARISONS = [
    ("matches with half", 20, 40, -1),
    ("matches with half", 10, 20, -1),
    ("beats at that half", 20, 20, 0),
    ("beats at that half", 10, 10, 0),
    ("matches with a quarter", 10, 40, -1),
    ("matches with a fifth", 4, 20, -1),
]


def measure(task, seeds):
    optimizers = {name: plugins.load("optimizer", name) for name in COLOURS}
    table = Table(task)
    table.verify(optimizers.values())
    return [
        {"task": task, "optimizer": name, "passes": passes, "seed": seed}
        | vars(run(table, optimize, passes, seed))
        for name, optimize in optimizers.items()
        for passes in BUDGETS
        for seed in range(seeds)
    ]


def interval(values):
    """In points: the mean of one value from each seed, and Student's 95% interval."""
    half = stdtrit(len(values) - 1, 0.975) * values.sem()
    return {
        "mean": 100 * values.mean(),
        "low": 100 * (values.mean() - half),
        "high": 100 * (values.mean() + half),
    }


def curves(runs):
    return pd.DataFrame(
        {"task": task, "optimizer": optimizer, "passes": passes}
        | {f"test_{key}": value for key, value in interval(group.test).items()}
        | {"search": 100 * group.search.mean()}
        | {"passes_used": group.examples.mean() / SEARCH, "proposals": group.proposals.mean()}
        for (task, optimizer, passes), group in runs.groupby(["task", "optimizer", "passes"], sort=False)
    )


def differences(runs):
    rows = []
    for target, ours, theirs, floor in COMPARISONS:
        for task, group in runs.groupby("task", sort=False):
            race = group[(group.optimizer == RACE) & (group.passes == ours)].set_index("seed")
            plain = group[(group.optimizer == PLAIN) & (group.passes == theirs)].set_index("seed")
            gap = interval(race.test - plain.test)
            rows.append(
                {"target": target, "race_passes": ours, "meta_harness_passes": theirs, "task": task}
                | gap
                | {"met": gap["low"] > floor}
                | {"passes_saved": (plain.examples - race.examples).mean() / SEARCH}
                | {"extra_proposals": (race.proposals - plain.proposals).mean()}
            )
    return pd.DataFrame(rows)


def markdown(gaps):
    """The table in the README: one row for each comparison, and one column for each task."""
    tasks = list(gaps.task.unique())
    rows = [["Target", "Passes: race, plain", *tasks, "Passes saved", "Extra proposals"]]
    rows.append(["---"] * len(rows[0]))
    keys = ["target", "race_passes", "meta_harness_passes"]
    for (target, ours, theirs), group in gaps.groupby(keys, sort=False):
        cells = [
            f"{row.mean:+.2f} [{row.low:+.2f}, {row.high:+.2f}] {'met' if row.met else '**missed**'}"
            for row in group.itertuples()
        ]
        mean = group.set_index("task").loc[MEAN]
        rows.append(
            [target, f"{ours}, {theirs}", *cells, f"{mean.passes_saved:.1f}", f"{mean.extra_proposals:+.0f}"]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(points, seeds, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.3 * points.task.nunique(), 3.7), layout="constrained")
    panels = figure.subplots(1, points.task.nunique())
    for axes, (task, rows) in zip(panels, points.groupby("task", sort=False), strict=True):
        for (optimizer, colour), marker in zip(COLOURS.items(), "os^D", strict=True):
            line = rows[rows.optimizer == optimizer]
            axes.plot(line.passes, line.test_mean, color=colour, marker=marker, markersize=4, label=optimizer)
            axes.fill_between(line.passes, line.test_low, line.test_high, color=colour, alpha=0.12, lw=0)
        axes.set(title=task, xscale="log", xlabel="budget (passes over the search split)")
        axes.set_xticks(BUDGETS, map(str, BUDGETS))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("test accuracy (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(f"Nearest-neighbour harnesses under mutate: mean and 95% interval over {seeds} seeds")
    figure.savefig(file, dpi=130)


def report(folder):
    runs = pd.read_csv(folder / "runs.csv")
    measures = ["search", "test", "examples", "proposals"]
    mean = runs.groupby(["optimizer", "passes", "seed"], sort=False)[measures].mean().reset_index()
    runs = pd.concat([runs, mean.assign(task=MEAN)], ignore_index=True)
    for name, table in {"curves": curves(runs), "differences": differences(runs)}.items():
        table.round(2).to_csv(folder / f"{name}.csv", index=False)
    print(markdown(differences(runs)))
    plot(curves(runs), runs.seed.nunique(), folder / "curves.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "results/race")
    parser.add_argument("--report-only", action="store_true", help="start from the runs.csv in --out")
    options = parser.parse_args()
    if not options.report_only:
        runs = pd.DataFrame(row for task in options.tasks for row in measure(task, options.seeds))
        options.out.mkdir(parents=True, exist_ok=True)
        runs.round(6).to_csv(options.out / "runs.csv", index=False)
        print(f"The runs took {sum(os.times()[:4]):.0f} s of CPU.\n")
    report(options.out)


if __name__ == "__main__":
    main()
