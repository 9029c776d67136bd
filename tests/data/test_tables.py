import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import DataUnavailable, ReproError, read_table, table_splits
from repro.data import tables

COLUMNS = {"text": ["text", "sentence"], "label": ["label", "class", "category"]}
CLEAN = 'text,label\n"one, two\nthree",NA\ncafé,007\n"say ""hi""",None\n'
ROWS = [
    {"text": "one, two\nthree", "label": "NA"},
    {"text": "café", "label": "007"},
    {"text": 'say "hi"', "label": "None"},
]


@pytest.fixture
def read(tmp_path):
    def read(name, content, columns=COLUMNS, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, columns, **options)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("windows.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("old-mac.csv", CLEAN.replace("\n", "\r")),
        ("excel.csv", 'sep=;\nText;LABEL;\n"one, two\nthree";NA;\ncafé;007;\n"say ""hi""";None;\n;;\n'),
        ("spaces.csv", ' text , label \n "one, two\nthree" , NA\n café ,007 \n"say ""hi""" , "None" '),
        ("title.csv", "Tickets, by text\n\n,\n" + CLEAN.replace("NA\n", "NA\n\n,\n  \n")),
        ("joined.csv", CLEAN.replace("café", "text,label\ncafé")),
        ("index.csv", ',class,sentence\n0,NA,"one, two\nthree"\n1,007,café\n2,None,"say ""hi"""\n'),
        ("tabs.tsv", 'text\tlabel\tcategory\n"one, two\nthree"\tNA\tx\ncafé\t007\nsay "hi"\tNone\t\n'),
        ("lines.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("lines.json", "\n".join(map(json.dumps, ROWS)).replace('"label"', '"Label"', 1)),
        ("list.json", json.dumps(ROWS, indent=1)),
    ],
)
def test_files_as_people_save_them_give_the_clean_result(read, name, content):
    assert read(name, content) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN + "late,\n", "line 6: the label is missing"),
        ("a.csv", "Title\n" + CLEAN + " ,x\n", "line 7: the text is missing"),
        ("a.csv", CLEAN + "one, two,x\n", "line 6: more cells than the header's 2"),
        ("a.csv", CLEAN + '"open,x\nnext,y\n"last",z\n', "line 6: a cell starts with a quotation mark"),
        ("a.csv", CLEAN.encode("cp1252"), 'line 4: not UTF-8.*"CSV UTF-8"'),
        ("a.csv", CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        ("a.csv", "text,label,Label\na,b,c\n", r"'label' \(column 2\) and 'Label' \(column 3\)"),
        ("a.csv", "text,class,category\na,b,c\n", "could each be the label.*label_column"),
        ("a.csv", "body;label\na;b\n", "no column 'text' among 'body', 'label'.*text_column"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.xlsx", "PK", "save it as .csv"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n\n{"text": "c"}', "line 3: the label is missing"),
        ("a.jsonl", '{"text": "a", "label": NaN}', "line 1: the label is missing"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a", "label": ["b", "c"]}', "the label holds several values"),
        ("a.jsonl", '{"text": "a\\ud83d", "label": "b"}', "line 1: the text holds half of a character"),
        ("a.json", '["a"]', "item 1: not an object"),
        pytest.param("a.json", "[" * 100_000, "not valid JSON", id="deep"),
        ("a.parquet", "text,label", "not a Parquet file"),
    ],
)
def test_a_fault_is_one_line_with_its_place(read, name, content, message):
    with pytest.raises(ReproError, match=message) as caught:
        read(name, content)
    assert name in str(caught.value) and "\n" not in str(caught.value)


def test_json_values_stay_as_typed(read):
    lines = [f'{{"text": "a\u2028b", "label": {label}}}' for label in ("1.10", "1e3", "0", "false", '["x"]')]
    assert [row["label"] for row in read("a.jsonl", "\n".join(lines))] == ["1.10", "1e3", "0", "false", "x"]


def test_optional_roles_may_be_absent_or_empty(read):
    rows = read("a.csv", "text,label\na,\n", {**COLUMNS, "topic": ["topic"]}, optional=["label", "topic"])
    assert rows == [{"text": "a", "label": "", "topic": ""}]


def test_a_long_text_is_read_and_a_huge_file_is_refused(read, monkeypatch):
    assert len(read("a.csv", f'text,label\n"{"x" * 500_000}",a\n')[0]["text"]) == 500_000
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ReproError, match="over the limit"):
        read("a.csv", CLEAN)


CELL = st.text('ab ,;\t|"\n', min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"), st.booleans())
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, delimiter, quote_all):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("text", "label"), *rows])
    file = tmp_path_factory.getbasetemp() / "written.csv"
    file.write_bytes(text.getvalue().encode())
    assert read_table(file, COLUMNS) == [{"text": a.strip(), "label": b.strip()} for a, b in rows]


def test_a_folder_holds_splits(tmp_path):
    (tmp_path / "Train.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "test.jsonl").write_text('{"text": "a", "label": "b"}')
    assert table_splits(tmp_path) == ["test", "train"]
    assert read_table(tmp_path, COLUMNS) == ROWS
    assert read_table(tmp_path, COLUMNS, split="test") == [{"text": "a", "label": "b"}]
    with pytest.raises(ReproError, match="nearest is 'test'"):
        read_table(tmp_path, COLUMNS, split="tests")
    (tmp_path / "test.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ReproError, match="both"):
        read_table(tmp_path, COLUMNS, split="test")


def test_hugging_face_class_numbers_become_names(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"])
    )
    for split, labels in {"train": [1, 0], "test": [-1, -1]}.items():
        data = datasets.Dataset.from_dict({"text": ["a", "b"], "label": labels}, features)
        data.to_parquet(tmp_path / f"{split}.parquet")

    named = [{"text": "a", "label": "yes"}, {"text": "b", "label": "no"}]
    assert read_table(tmp_path / "train.parquet", COLUMNS) == named
    assert read_table(f"hf:{tmp_path}", COLUMNS) == named
    assert table_splits(f"hf:{tmp_path}") == ["train", "test"]
    with pytest.raises(ReproError, match="split test, row 1: the label is missing"):
        read_table(f"hf:{tmp_path}", COLUMNS, split="test")
    (tmp_path / "empty").mkdir()
    with pytest.raises(DataUnavailable, match="cannot load hf:"):
        read_table(f"hf:{tmp_path / 'empty'}", COLUMNS)
