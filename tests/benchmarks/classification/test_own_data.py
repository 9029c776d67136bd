import csv

import pytest

from repro import ReproError
from repro.benchmarks.classification import DOMAIN


def write(file, rows, header=("text", "label")):
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return file


def rows(labels, each=10, stem="text"):
    return [(f"{stem} {i} {n}", label) for i, label in enumerate(labels) for n in range(each)]


def stems(split):
    return {example.input.split()[0] for example in split}


def test_one_table_is_split_by_a_fixed_stratified_draw(tmp_path):
    file = write(tmp_path / "my tickets.csv", rows(["NA", "None", "007"]))
    task = DOMAIN.open(file)
    assert (task.name, task.labels) == ("my-tickets", ["007", "NA", "None"])
    for split, each in [(task.train, 5), (task.search, 2), (task.test, 3)]:
        assert sorted(example.target for example in split) == sorted(task.labels * each)
    assert len({example.target for example in task.train[:5]}) > 1
    assert task.version() == DOMAIN.open(file).version() != DOMAIN.open(file, split_seed=1).version()


def test_options_as_a_command_line_gives_them(tmp_path):
    data = [(text, "more", label) for text, label in rows("ab", 20)]
    file = write(tmp_path / "a.csv", data, ("Subject", "Body", "2024"))
    options = {"text_column": ["subject", "Body"], "label_column": 2024, "train_size": "6"}
    task = DOMAIN.open(file, instruction="Route it.", name="mail", shares=[2, 1, 1], **options)
    assert (task.name, task.instruction, len(task.train), len(task.test)) == ("mail", "Route it.", 6, 10)
    assert task.test[0].input.startswith("subject: text ") and task.test[0].input.endswith("\nBody: more")


@pytest.mark.parametrize(
    ("tables", "options", "expected"),
    [
        (["train", "val", "test"], {}, ("train", "val", "test")),
        (["Train", "dev", "test", "notes"], {}, ("Train", "dev", "test")),
        (["train", "test"], {}, ("train", "train", "test")),
        (["train", "validation"], {}, ("train", "train", "validation")),
        (["train", "validation", "test"], {"test_split": "validation"}, ("train", "train", "validation")),
        (["a", "b"], {"train_split": "b", "test_split": "a"}, ("b", "b", "a")),
        (["all"], {}, ("all", "all", "all")),
    ],
)
def test_a_folders_tables_fill_the_splits(tmp_path, tables, options, expected):
    for name in tables:
        write(tmp_path / f"{name}.csv", rows("ab", stem=name))
    task = DOMAIN.open(tmp_path, **options)
    assert [stems(split) for split in (task.train, task.search, task.test)] == [{name} for name in expected]
    everything = [*task.train, *task.search, *task.test]
    assert len({example.id for example in everything}) == len(everything)


def test_labels_from_search_and_test_are_never_listed(tmp_path):
    write(tmp_path / "train.csv", rows("ab"))
    write(tmp_path / "val.csv", rows("ab", stem="val"))
    write(tmp_path / "test.csv", [*rows("ab", 1), ("new", "secret")])
    task = DOMAIN.open(tmp_path)
    assert task.labels == ["a", "b"]
    assert "lacks the label of 1 " in task.notes[0] and "text of 2 of the 3 test" in task.notes[1]

    file = write(tmp_path / "answers.csv", rows(map(str, range(30)), each=1))
    assert DOMAIN.open(file).labels is None
    closed = DOMAIN.open(file, labels="closed")
    assert set(closed.labels) == {example.target for example in closed.train}


def test_labels_that_look_alike_are_graded_apart(tmp_path):
    task = DOMAIN.open(write(tmp_path / "a.csv", rows(["C", "c", "C++", "C#", "C."])))
    for example in task.test:
        assert [label for label in task.labels if task.grade(example, label).score] == [example.target]
    assert "'C' and 'C.' and 'c'" in task.notes[-1]


def test_stray_spaces_make_no_new_label(tmp_path):
    assert DOMAIN.open(write(tmp_path / "a.csv", rows(["a b", " a  b", "a\xa0b"]))).labels == ["a b"]


def test_several_labels_match_in_any_order(tmp_path):
    task = DOMAIN.open(write(tmp_path / "a.csv", rows(["red|blue"])), label_separator="|")
    assert task.labels is None and "'|'" in task.instruction
    assert [task.grade(task.test[0], answer).score for answer in ("Blue | red", "red", "")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (["train"], {"lable_column": "x"}, "nearest is 'label_column'"),
        (["train"], {"train_size": 0}, "option train_size cannot be 0"),
        (["train"], {"shares": [1, 1]}, "option shares"),
        (["train"], {"shares": [1000, 1, 1]}, "too few different texts"),
        (["train"], {"labels": ["a", "bb"]}, "example row-011: unknown label 'b'"),
        (["train"], {"text_column": "label"}, "cannot also be the label"),
        (["train", "test"], {"test_split": "tst"}, "nearest is 'test'"),
        (["train", "test"], {"test_split": "test", "search_split": "test"}, "must differ"),
        (["train", "val", "test_data"], {}, "no split 'test' among test_data, train, val"),
        (["train", "val", "dev"], {}, "both 'dev' and 'val'"),
        ([], {}, "holds no table"),
    ],
)
def test_mistakes_are_named(tmp_path, tables, options, message):
    for name in tables:
        write(tmp_path / f"{name}.csv", rows("ab"))
    with pytest.raises(ReproError, match=message):
        DOMAIN.open(tmp_path, **options)
