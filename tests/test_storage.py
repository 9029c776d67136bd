import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import ReproError
from repro.records import slug
from repro.storage import Appender, read_lines, read_record


def test_a_torn_last_line_is_dropped_and_the_rest_kept(tmp_path):
    file = tmp_path / "log.jsonl"
    file.write_text('{"n": 1}\n{"n": 2}\n{"n"')
    appender = Appender(file)
    appender.add({"n": 3})
    appender.close()
    assert [json.loads(line)["n"] for line in read_lines(file)] == [1, 2, 3]


def test_a_record_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(ReproError, match="format 99"):
        read_record(tmp_path / "run.json")


@given(st.text(), st.text())
def test_slugs_are_safe_and_distinct(a, b):
    assert "/" not in slug(a)
    assert not slug(a).startswith(".")
    assert (slug(a) == slug(b)) == (a == b)
