"""The dry run: what a study would do and roughly cost, found without calling any model."""

import math
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from statistics import fmean

from ..errors import ReproError
from ..evaluation.evaluator import setting_for
from ..evaluation.pipe import Clock, HarnessFault
from ..evaluation.session import Session, SessionLost
from ..evaluation.stand_in import CHARACTERS_PER_TOKEN, Enough, StandIn
from ..loop import together, wait
from ..meter import uncapped
from ..models.spec import ModelSpec
from ..task import Task
from ..testing.scripted import simulate
from .loading import priced
from .plan import Plan

FEW_PROPOSALS = 10
REPLY_TOKENS = 500  # or an eighth of max_tokens if that is more, as such limits are set for reasoning
AGENT_TURNS, AGENT_CONTEXT = 40, 25_000  # for a harness that acts in an environment
REQUEST_TOKENS = {"propose": (12_000, 6_000), "ask": (5_000, 1_000), "agent": (2_000_000, 40_000)}
AGENT_CACHED = 0.9
LOCAL_WINDOW = 8192  # SmolLM2's; a dry run does not fetch the model to find out


@dataclass(frozen=True)
class Load:
    calls: float = 0
    input: float = 0
    output: float = 0
    cached: float = 0  # the part of `input` that the provider has seen before

    def __add__(self, other: "Load") -> "Load":
        return Load(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: float) -> "Load":
        return Load(*(value * times for value in vars(self).values()))

    def usd(self, spec: ModelSpec | str) -> float:
        """NaN where the price is unknown."""
        if not self.calls or spec == "mutate":
            return 0
        if isinstance(spec, str) or spec.price is None:
            return math.nan
        fresh, read, _ = spec.price.prompt_rates
        prompt = (self.input - self.cached) * fresh + self.cached * read
        return (prompt + self.output * spec.price.output) / 1e6 + self.calls * spec.price.per_call


@dataclass(frozen=True)
class _Footprint:
    """One harness on all of the study's tasks."""

    learning: Load = Load()
    search: Load = Load()  # one pass
    test: Load = Load()
    stream: Load = Load()  # predict, then reveal


def estimate(plan: Plan) -> str:
    study, seeds = plan.study, len(plan.study.seeds)
    prints = dict(
        zip(plan.baselines, wait(together(_footprint(plan, s) for s in plan.baselines.values())), strict=True)
    )
    starts = [prints[name] for name in plan.seeds]
    learning, search, test, stream = (
        sum((getattr(start, part) for start in starts), Load()) * (1 / len(starts))
        for part in ("learning", "search", "test", "stream")
    )
    rows, warnings = [], []
    total_usd, total = 0.0, Load()
    for name in plan.optimizers:
        proposals, requests, candidates, examples = _rehearse(plan, name)
        harness = learning * candidates + search * (examples / plan.pass_size)
        proposer = sum((_request(kind) * count for kind, count in requests.items()), Load())
        proposer = proposer * (plan.proposer != "mutate")
        usd, tokens = harness.usd(plan.model) + proposer.usd(plan.proposer), _tokens(harness + proposer)
        share = min(
            1,
            (study.budget.usd or math.inf) / (usd or 1e-12),
            (study.budget.tokens or math.inf) / (tokens or 1),
        )
        if share < 1:
            warnings.append(
                f"the cap on tokens or usd may end {name} after about {share:.0%} of its evaluations"
            )
        if proposals * share < FEW_PROPOSALS:
            bought = math.floor(proposals * share)
            warnings.append(
                f"the budget buys {name} only {bought} proposals, too few to tell optimizers apart"
            )
        rows.append(
            _row(
                name,
                str(seeds),
                str(math.floor(proposals * share)),
                (harness + proposer) * share,
                usd * share,
            )
        )
        total, total_usd = total + (harness + proposer) * share * seeds, total_usd + usd * share * seeds

    finalists = [*prints.values(), *[_Footprint(learning, search, test, stream)] * len(plan.runs)]
    learned = sum((p.learning for p in finalists), Load())
    answered = sum((p.test for p in finalists), Load())
    tested = learned + answered
    frontier = (learning + test) * (2 * len(plan.runs) * study.test_frontier)
    outside = [("seeds and tests", sum((start.search for start in starts), tested + frontier), plan.model)]
    if study.online:
        outside.append(("training streams", sum((p.stream for p in finalists), Load()), plan.model))
    for model in study.transfer.models:
        size = study.transfer.subsample.get(model.name, math.inf)
        share = sum(min(len(task.test), size) * task.samples for task in plan.tasks) / plan.test_size
        outside.append((f"transfer to {model.name}", learned + answered * share, priced(study.spec(model))))
    if study.transfer.tasks:
        outside.append(
            ("transfer to other tasks", tested * (len(study.transfer.tasks) / len(plan.tasks)), plan.model)
        )
    for name, load, spec in outside:
        rows.append(_row(name, "", "", load, load.usd(spec)))
        total, total_usd = total + load, total_usd + load.usd(spec)
    rows = [
        ("", "runs", "proposals", "calls", "tokens", "usd"),
        *rows,
        _row("whole study", str(len(plan.runs)), "", total, total_usd),
    ]
    width = max(len(row[0]) for row in rows)
    table = [
        f"{row[0]:{width}}"
        + "".join(f"{cell:>{w}}" for cell, w in zip(row[1:], (6, 11, 12, 16, 11), strict=True))
        for row in rows
    ]
    return "\n".join(
        [*_heading(plan), "", *table, "", *_assumptions(plan), *(f"Warning: {w}." for w in warnings)]
    )


def _heading(plan: Plan) -> list[str]:
    study = plan.study
    budget = ", ".join(
        f"{key} = {value:g}" for key, value in study.budget.model_dump(exclude_none=True).items()
    )
    return [
        f"{plan.warning or study.title}: an estimate; no model was called",
        f"Model: {plan.model.name}. Proposer: {study.proposer.name}. Folder: {plan.folder.path}",
        *(
            f"Task {t.name}: {t.sizes['search']} search and {t.sizes['test']} test examples"
            for t in plan.task_records
        ),
        f"{len(plan.runs)} runs, each with {budget}; an evaluation is {plan.pass_size} attempts",
    ]


def _assumptions(plan: Plan) -> list[str]:
    sizes = "; ".join(f"{kind} {i:,} in and {o:,} out" for kind, (i, o) in REQUEST_TOKENS.items())
    acting = not plan.tasks[0].domain.answers
    return [
        "An optimizer's row is for one run. The rows below them are outside the budget and its caps.",
        "Assumptions (real costs can be several times higher or lower):",
        "- Proposals are counted by running each optimizer on stand-ins that are right half of the time.",
        f"- An example takes {AGENT_TURNS} turns of {AGENT_CONTEXT:,} tokens, or as many as the limits allow."
        if acting
        else "- Candidates cost what the seeds do against a stand-in model, at four bytes a token.",
        f"- A reply has {REPLY_TOKENS} tokens (an eighth of max_tokens if that is more), up to max_tokens.",
        *[f"- Tokens for a request to the proposer: {sizes}."] * (plan.proposer != "mutate"),
        *["- A judge's calls are not counted."] * any(task.judged for task in plan.tasks),
        f"- List prices and no response cache; {AGENT_CACHED:.0%} of an agent's input is at the cached rate.",
    ]


def _row(name: str, runs: str, proposals: str, load: Load, usd: float) -> tuple[str, ...]:
    price = "unknown" if math.isnan(usd) else f"${usd:,.2f}"
    return name, runs, proposals, f"{load.calls:,.0f}", f"{_tokens(load):,.0f}", price


def _tokens(load: Load) -> float:
    return load.input + load.output


def _request(kind: str) -> Load:
    tokens_in, tokens_out = REQUEST_TOKENS[kind]
    is_agent = kind == "agent"
    return Load(AGENT_TURNS if is_agent else 1, tokens_in, tokens_out, tokens_in * AGENT_CACHED * is_agent)


def _rehearse(plan: Plan, name: str) -> tuple[int, Counter[str], int, int]:
    """The proposals, the requests by kind, the candidates and the examples that one run's budget buys."""
    run = simulate(
        plan.optimizers[name].optimize,
        budget=plan.study.budget,
        tasks=plan.tasks,
        seeds=list(plan.seeds.values()),
    )
    if run.crash:
        raise ReproError(f"{name} crashed in a rehearsal with stand-ins:\n{run.record.ended.rstrip()}")
    candidates = sum(candidate.scored > 0 and not candidate.seed for candidate in run.record.candidates)
    return run.proposals, Counter(call.kind for call in run.calls), candidates, run.record.examples_charged


async def _footprint(plan: Plan, source: str) -> _Footprint:
    learning = search = test = stream = Load()
    for task in plan.tasks:
        learned, example = await _measure(plan, source, task)
        learning += learned
        search += example * task.attempts("search")
        test += example * task.attempts("test")
        stream += (learned + example * len(task.train)) * task.domain.learns
    return _Footprint(learning, search, test, stream)


async def _measure(plan: Plan, source: str, task: Task) -> tuple[Load, Load]:
    """The calls for the training stream and for one example."""
    from ..models.prices import context_window

    window = (
        (plan.model.context_window or LOCAL_WINDOW)
        if plan.model.provider == "local"
        else context_window(plan.model)
    )
    model = StandIn(task.train[0].target if task.train else "0", window)
    setting = setting_for(task, model, plan.model, plan.study.limits.model_dump(exclude_none=True))
    most = setting.frozen.defaults.max_tokens
    reply = min(most, max(REPLY_TOKENS, most // 8))
    if not task.domain.answers:
        turns = min(AGENT_TURNS, setting.limits.calls)
        context = min(turns * min(AGENT_CONTEXT, model.context_window // 4), setting.limits.tokens)
        return Load(), Load(turns, context, turns * reply, context * AGENT_CACHED) * ("ctx.llm" in source)
    learning, answering = uncapped(), uncapped()
    inputs, stand_ins = task.rehearsal()
    with (
        closing(Session(source, task.domain, setting.limits)) as session,
        suppress(HarnessFault, SessionLost, Enough),
    ):
        context_ = setting.learning_context(0, learning)
        await setting.load(session, context_)
        await setting.teach(session, context_, task.train)
        context_.account, context_.services = answering, {**context_.services, **stand_ins}
        model.limit = model.calls + setting.limits.calls
        async with session.fork() as fork:
            await fork.answer(inputs[0], 0, context_, Clock(setting.limits.seconds))
    typical = fmean(len(example.input.encode(errors="replace")) for example in task.search)
    longer = max(typical - len(inputs[0].encode(errors="replace")), 0) / CHARACTERS_PER_TOKEN
    learned, answered = learning.spent, answering.spent
    return (
        Load(learned.calls, learned.input_tokens, learned.calls * reply),
        Load(answered.calls, answered.input_tokens + longer * answered.calls, answered.calls * reply),
    )
