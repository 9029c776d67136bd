"""Made-up study folders, written through the record classes. Their numbers are random, and are no results."""

import json
import random

from repro.models.types import Usage
from repro.records import (
    CandidateRecord,
    ProposalRecord,
    RunRecord,
    Scorecard,
    Spend,
    StudyFolder,
    StudyRecord,
    TaskRecord,
    slug,
)
from repro.storage import source_hash, write_text

MODEL = "openai/frozen"


def task(name="tickets", search=20, test=50, **fields):
    sizes = {"train": 30, "search": search, "test": test}
    defaults = {"domain": "classification", "version": "v1", "samples": 1, "labels": 5, "notes": []}
    return TaskRecord(name=name, sizes=sizes, **{"full_sizes": sizes, **defaults, **fields})


def usage(calls, each=100):
    return Usage(calls, calls * each, calls * 5, round(calls * each * 1e-6, 12))


class Study:
    def __init__(self, path, optimizers=("best-of-n", "meta-harness"), seeds=1, baselines=(), **fields):
        self.path, self.folder = path, StudyFolder(path)
        defaults = {
            "title": "Made up",
            "notes": [],
            "settings": {},
            "conditions": "same",
            "model": MODEL,
            "proposer": "anthropic/writer",
            "proposer_metered": True,
            "budget": {"evaluations": 10, "tokens": None, "usd": None},
            "tasks": [task()],
            "sandbox": "landlock",
            "versions": {"repro": "0"},
        }
        self.record = StudyRecord(
            optimizers={name: {"optimizer": name, "settings": {}} for name in optimizers},
            seeds=list(range(seeds)),
            baselines={name: self.harness(f"# {name}\n") for name in baselines},
            **defaults | fields,
        )
        self.record.save(self.folder.record_file)
        self.size = sum(task.sizes["search"] for task in self.record.tasks)

    def harness(self, source):
        write_text(self.folder.harness_file(source_hash(source)), source)
        return source_hash(source)

    def test(self, harness, right, model=None, task=None, each=100, **fields):
        """`right` is the scores, or how many of the first examples are right."""
        task, model = task or self.record.tasks[0], model or self.record.model
        size = task.sizes["test"]
        scores = [index < right for index in range(size)] if isinstance(right, int) else right
        defaults = {
            "task_version": task.version,
            "samples": task.samples,
            "failed": 0,
            "usage": usage(size * task.samples if each else 0, each),
            "learning": Usage(),
            "grading": Usage(),
        }
        Scorecard(
            harness=harness,
            model=model,
            task=task.name,
            scores={f"test-{index}": float(score) for index, score in enumerate(scores)},
            **defaults | fields,
        ).save(self.folder.test_folder(harness, model, task.name) / "scores.json")

    def run(self, optimizer, seed, scores=(0.3, 0.5), costs=None, status="finished", leaks=(), **fields):
        """The first score is the seed harness's. Each other candidate is the child of the best before it."""
        candidates, proposals = [], []
        for index, score in enumerate(scores):
            id = source_hash(self.source(optimizer, seed, index))
            best = max(candidates, key=lambda candidate: candidate.score, default=None)
            candidates.append(
                CandidateRecord(
                    id=id,
                    name=f"{index:03d}-{id}",
                    seed=not index,
                    parents=[best.id] if best else [],
                    proposal=f"{index - 1:03d}" if index else None,
                    scored=self.size,
                    score=score,
                    cost=costs[index] if costs else 100 + 10 * index,
                    completed=Spend(examples=index * self.size, tokens=index * 9000, usd=index * 0.02),
                    leaks=list(leaks) if index else [],
                )
            )
            if index:
                proposals.append(ProposalRecord(name=f"{index - 1:03d}", kind="propose", candidates=[id]))
        frontier = []
        for candidate in sorted(candidates, key=lambda candidate: (-candidate.score, candidate.cost)):
            if status == "finished" and (not frontier or candidate.cost < frontier[-1].cost):
                frontier.append(candidate)
        defaults = {
            "conditions": "same",
            "examples_budget": int(self.record.budget["evaluations"] * self.size),
            "examples_charged": len(proposals) * self.size,
            "charged": {
                "harness": usage(len(proposals) * self.size),
                "proposer": usage(len(proposals), 3000),
            },
            "proposals": proposals,
        }
        run = RunRecord(
            optimizer=optimizer,
            seed=seed,
            status=status,
            candidates=candidates,
            frontier=[candidate.id for candidate in frontier],
            selected=frontier[0].id if frontier else None,
            **defaults | fields,
        )
        self.save(run)
        return run

    def save(self, run):
        run.save(self.folder.run_folder(run.optimizer, run.seed) / "run.json")

    def bill(self, folder, **by_role):
        lines = (json.dumps({"role": role, **vars(paid)}) + "\n" for role, paid in by_role.items())
        write_text(folder / "bill.jsonl", "".join(lines))

    def source(self, optimizer, seed, index):
        if not index:
            return "# zero-shot\n"
        lines = (f"STEP_{line} = {line * (index if line % 9 == 0 else 1)}" for line in range(150))
        return f"# {optimizer!r} {seed} {index}\n" + "\n".join(lines) + "\n"

    def details(self, run, text, traces=3):
        """The sources, the proposer's replies, and failing traces that hold `text`."""
        folder = self.folder.run_folder(run.optimizer, run.seed)
        tasks = self.record.tasks
        keys = [f"{task.name}/" * (len(tasks) > 1) + f"search-{n}" for n in range(traces) for task in tasks]
        for index, candidate in enumerate(run.candidates):
            place = folder / "candidates" / candidate.name
            write_text(place / "harness.py", self.source(run.optimizer, run.seed, index))
            examples = {key: [{"score": 0, "answer": "no", "error": None}] for key in keys}
            write_text(place / "scores.json", json.dumps({"examples": examples}))
            for key in keys:
                name = "/".join(map(slug, key.split("/")))
                write_text(place / "traces" / f"{name}.txt", f"{key} of {candidate.name}\n{text}\nscore: 0\n")
        for proposal in run.proposals:
            write_text(folder / "proposals" / proposal.name / "reply.txt", f"Idea {proposal.name}. {text}")


def whole_study(path, optimizers, seeds=3, candidates=8, text="a trace", traces=1, **fields):
    """A study that has every table and plot."""
    rng = random.Random(0)
    defaults = {
        "tasks": [task("symptom2disease"), task("lawbench")],
        "baselines": ["zero-shot", "few-shot-8", "nearest-neighbour"],
        "transfer_models": ["openai/small", "anthropic/large"],
        "transfer_tasks": [task("scicite"), task("banking77")],
        "budget": {"evaluations": candidates},
    }
    study = Study(path, optimizers, seeds, **defaults | fields)
    record = study.record

    def test(harness, level, each):
        places = [(m, t) for m in [record.model, *record.transfer_models] for t in record.tasks]
        for model, place in places + [(record.model, t) for t in record.transfer_tasks]:
            size = place.sizes["test"]
            scores = [n / size + rng.gauss(0, 0.15) < level for n in range(size)]
            stream = [float(rng.random() < level * n / 25) for n in range(30)]
            study.test(harness, scores, model, place, each, stream=stream)

    for index, harness in enumerate(record.baselines.values()):
        test(harness, 0.3 + 0.1 * index, [60, 700, 0][index % 3])
    for rank, optimizer in enumerate(optimizers):
        for seed in record.seeds:
            gains = (0.3 + rng.gauss(0.04 * rank * n / candidates, 0.07) for n in range(1, candidates + 1))
            scores = [0.3, *(round(min(max(gain, 0), 1) * study.size) / study.size for gain in gains)]
            run = study.run(optimizer, seed, scores, [65, *(rng.randint(80, 2000) for _ in scores[1:])])
            if "meta-harness" in optimizer:
                for proposal in run.proposals:
                    proposal.kind = "agent"
                    files = ["harness.py", "scores.json", "traces/search-0.txt"]
                    proposal.files_read = ["README.md", *(f"candidates/000-a/{file}" for file in files)]
                study.save(run)
            study.details(run, text, traces)
            study.bill(study.folder.run_folder(optimizer, seed), harness=usage(7), seeds=usage(3))
            for candidate in run.candidates[1:]:
                if candidate.id in run.frontier:
                    test(candidate.id, candidate.score - 0.03, int(candidate.cost))
    study.bill(path, test=usage(500))
    return study
