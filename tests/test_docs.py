"""The docs' Python and TOML examples run as written, and what the pages point to exists."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from repro.cli import main
from repro.study.config import Study, parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("results/**/README.md"))]
REQUIRED = {"tasks": ["helpdesk"], "optimizers": ["opro"], "model": "local/some/model"}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[str(page.relative_to(ROOT)) for page in found])


@pages_with("python")
def test_python_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pages_with("toml")
def test_toml_examples_are_valid_in_a_study(page):
    for block in blocks(page, "toml"):
        assert parse(Study, REQUIRED | tomllib.loads(block), page.name).tasks


@pages_with("sh")
def test_shell_examples_name_real_commands_and_options(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        program, *words = line.partition(" #")[0].split() or [""]
        if program == "make":
            assert (
                subprocess.run(["make", "--dry-run", *words[:1]], cwd=ROOT, capture_output=True).returncode
                == 0
            )
        elif program.endswith("repro"):
            command = main
            while hasattr(command, "get_command"):
                command = command.get_command(None, words.pop(0))
            known = {option for parameter in command.params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= known, line


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_fairness_page_names_real_tests():
    sources = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/fairness.md").read_text(encoding="utf-8"))
    assert len(named) >= 9
    assert [name for name in named if f"def {name}(" not in sources] == []
