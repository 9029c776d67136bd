import subprocess
import sys
from collections import Counter

import pytest

from repro import ReproError, input_key
from repro.benchmarks.classification import tasks, unseen


def sizes(task):
    return len(task.train), len(task.search), len(task.test)


def assert_sound(task):
    everything = [*task.train, *task.search, *task.test]
    assert len({example.id for example in everything}) == len(everything)
    assert all(task.grade(example, example.target).score == 1 for example in everything)
    assert not any(task.grade(example, "").score for example in everything)
    if task.labels is not None:
        assert {example.target for example in everything} <= set(task.labels)
        assert sum(task.grade(task.test[0], label).score for label in task.labels) == 1


def assert_disjoint(task):
    texts = [input_key(example.input) for example in (*task.train, *task.search, *task.test)]
    assert len(set(texts)) == len(texts)


def test_the_domain_is_light_to_import():
    code = "import sys, repro.benchmarks.classification; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_helpdesk():
    task = tasks.helpdesk()
    assert (sizes(task), len(task.labels)) == ((180, 60, 120), 20)
    assert "model-written" in task.notes[0]
    assert len({example.target for example in task.train[:20]}) > 8
    assert_sound(task)
    assert_disjoint(task)


@pytest.mark.parametrize(
    ("load", "expected", "labels", "note"),
    [
        (tasks.symptom2disease, (200, 50, 212), 22, "search split also holds the text of 1 of the 212 test"),
        (tasks.lawbench, (200, 50, 100), None, "33 of the 100"),
        (tasks.uspto, (50, 30, 100), None, "no search or test answer"),
        (unseen.finer, (200, 100, 100), 12, "train split also holds the text of 5 of the 100 search"),
    ],
)
def test_the_papers_splits(real_data, load, expected, labels, note):
    task = load()
    assert sizes(task) == expected
    assert (task.labels and len(task.labels)) == labels
    assert note in " ".join(task.notes)
    assert_sound(task)


def test_lawbench_drops_the_wrappers_and_keeps_every_charge(real_data):
    task = tasks.lawbench()
    seen = {charge for example in task.train for charge in example.target.split(";")}
    assert not any(":" in charge for charge in seen)
    assert {"盗窃", "诈骗"} <= seen  # the instruction's samples tell nothing about the other splits
    assert sum(";" in example.target for example in task.test) == 34
    assert sum(not seen.issuperset(example.target.split(";")) for example in task.test) == 33


def test_uspto_gives_the_reaction_type_and_new_answers(real_data):
    task = tasks.uspto()
    everything = [*task.train, *task.search, *task.test]
    assert len({example.input.splitlines()[0] for example in everything}) == 10
    assert all(example.input.splitlines()[1].startswith("Product: ") for example in everything)
    assert len({example.target for example in everything}) == 180


@pytest.mark.parametrize(
    ("load", "labels"), [(unseen.scicite, 3), (unseen.banking77, 77), (unseen.goemotions, 28)]
)
def test_unseen_sets_are_balanced_and_disjoint(real_data, load, labels):
    task = load()
    assert (sizes(task), len(task.labels)) == ((200, 50, 150), labels)
    assert {example.target for example in task.train} == set(task.labels)
    assert max(Counter(example.target for example in task.test).values()) <= 150 // labels + 1
    assert_sound(task)
    assert_disjoint(task)


@pytest.mark.parametrize(
    ("load", "names", "labels"),
    [
        (unseen.amazon5, None, ["1 star", "2 stars"]),
        (unseen.financial_phrasebank, None, ["name 0", "name 1"]),
        (unseen.scitail, None, ["name 0", "name 1"]),
        (unseen.ag_news, ["World", "Sports"], ["Sports", "World"]),
        (unseen.tweeteval_hate, ["non-hate", "hate"], ["hate", "non-hate"]),
    ],
)
def test_hub_sets_from_a_stand_in_with_their_columns(monkeypatch, load, names, labels):
    import datasets

    def stand_in(name, config, revision, cache_dir):
        assert len(revision) == 40
        texts, numbers = [f"text {n}" for n in range(40)], [0, 1] * 20
        columns = dict.fromkeys(["text", "sentence1", "sentence2"], texts) | {"label": numbers}
        columns |= {column: [f"name {n}" for n in numbers] for column in ("label_text", "gold_label")}
        data = datasets.Dataset.from_dict(columns)
        data = data.cast_column("label", datasets.ClassLabel(names=names)) if names else data
        return dict.fromkeys(["train", "validation", "test"], data)

    monkeypatch.setattr(datasets, "load_dataset", stand_in)
    task = load(train_size=10, search_size=4, test_size=6)
    assert (sizes(task), task.labels) == ((10, 4, 6), labels)
    assert_sound(task)
    assert_disjoint(task)


def test_a_senseless_size_is_refused_before_any_download():
    for load in (unseen.finer, unseen.scicite):
        with pytest.raises(ReproError, match="whole numbers"):
            load(test_size=0)
