import inspect
import re
from pathlib import Path

import pytest

from repro import plugins

from .test_contract import BUILT_IN

PAGE = (Path(__file__).parents[2] / "docs/optimizers.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_page_has_every_setting_with_its_default(name):
    section = PAGE.partition(f"## `{name}`\n")[2] or PAGE.partition("## The ablations\n")[2]
    section = section.partition("\n## ")[0]
    _, *settings = inspect.signature(plugins.load("optimizer", name)).parameters.values()
    defaults = {s.name: "no limit" if s.default is None else f"`{s.default}`".lower() for s in settings}
    listed = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.MULTILINE))
    assert all(listed[setting] == defaults[setting] for setting in listed.keys() & defaults.keys())
    assert all(f"`{setting}`" in section for setting in defaults)
