import random
from functools import partial
from itertools import islice
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import ReproError
from repro.baselines import opro
from repro.baselines.common import minibatches, rollouts
from repro.search.budget import Budget
from repro.testing.scripted import simulate


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"windw": 3}, "unknown setting 'windw'; the nearest is 'window'"),
        ({"window": 0}, "setting window = 0: input should be greater than 0"),
        ({"window": "3"}, "setting window = '3': input should be a valid integer"),
        ({"proposals": True}, "setting proposals = True: input should be a valid integer"),
    ],
)
def test_a_bad_setting_gets_one_line_before_any_request(settings, message):
    run = simulate(partial(opro.optimize, **settings), budget=Budget(), examples=1)
    assert isinstance(run.crash, ReproError)
    assert (str(run.crash), run.calls) == (message, [])


@given(st.integers(1, 12), st.integers(1, 15))
def test_an_epoch_of_full_minibatches_covers_the_split(count, size):
    ids = list(map(str, range(count)))
    epoch = list(
        islice(minibatches(SimpleNamespace(example_ids=ids, rng=random.Random(0)), size), -(-count // size))
    )
    assert all(len(batch) == len(set(batch)) == min(size, count) for batch in epoch)
    assert {id for batch in epoch for id in batch} == set(ids)


@given(st.integers(1, 8), st.integers(0, 50_000), st.integers(400, 9000))
def test_rollouts_fit_and_keep_each_verdict(count, length, share):
    ids = [f"e{number}" for number in range(count)]
    result = SimpleNamespace(
        scores=dict.fromkeys(ids, 0.5),
        feedback={id: f"wrong on {id}" for id in ids},
        traces=dict.fromkeys(ids, "START" + "x" * length + "END"),
    )
    text = rollouts(result, ids, share * count)
    assert len(text) <= share * count
    assert text.count("START") == text.count("END") == count
    assert all(f"Score: 0.5. wrong on {id}" in text for id in ids)
