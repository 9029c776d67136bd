from hypothesis import given
from hypothesis import strategies as st

from repro import fenced, shorten


@given(st.text(), st.integers(0, 200))
def test_shortened_text_fits(text, limit):
    assert len(shorten(text * 9, limit)) <= limit
    assert shorten(text, len(text)) == text


@given(st.text("`a\n"))
def test_nothing_closes_a_fence_early(text):
    block = fenced(text)
    assert block.count(block.rpartition("\n")[2]) == 2
