"""Scripted problems for the optimizers' tests."""

import itertools
import re
from functools import partial

from repro.search.budget import Budget
from repro.storage import source_hash
from repro.testing.scripted import simulate, variant

SEED = variant("seed")


def play(optimize, passes, settings=None, **options):
    """A finished run, by default from one seed on ten examples, with sources named 1, 2, 3 and so on."""
    options = {"examples": 10, "seeds": [SEED], "reply": numbered(), **options}
    run = simulate(partial(optimize, **settings or {}), budget=Budget(evaluations=passes), **options)
    assert run.record.status == "finished", run.record.ended
    return run


def numbered():
    numbers, remarks = itertools.count(1), itertools.count(1)

    def reply(call):
        if call.kind == "ask":
            return f"REMARK-{next(remarks)}."
        return [variant(next(numbers)) for _ in range(call.count)]

    return reply


def names(text):
    """The variants whose sources a text holds, in order."""
    return re.findall(r"# variant: <(.*)>", text)


def name(source):
    (only,) = names(source)
    return only


def levels(by_name, default=0.0):
    """Each named variant has one score on every example."""
    return lambda source, example: by_name.get(name(source), default)


def marked(source, example):
    return f"TRACE[{name(source)}:{example}]"


def traces_in(text):
    return re.findall(r"TRACE\[(.*?):(.*?)\]", text)


def remarks_in(text):
    return [int(number) for number in re.findall(r"REMARK-(\d+)", text)]


def proposals(run):
    return [call for call in run.calls if call.kind == "propose"]


def parents(run):
    return [name(call.parent) for call in proposals(run)]


def selected(run, name):
    return run.record.selected == source_hash(variant(name))


def view_text(call):
    """Every file that an agent may read, by path."""
    files = call.view.files()
    return {path: content if isinstance(content, str) else content.read_text() for path, content in files}
