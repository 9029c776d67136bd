import csv
import json
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro import run_study
from repro.report import lineage, read_report, write_report
from repro.report.data import StudyData
from repro.testing import ChatServer
from tests.report.browser import browser
from tests.report.studies import Study, task, whole_study

SCRIPT = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--"
NAME = "=1+1|$\\oops{$_&%#~^\x1b[2J 罪é"
NOTE = f'[1] \\input{{missing}} "q" `c` *b* [a](b) ---\n# heading \u202e {SCRIPT}'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A study with every table, in which every name and text tries to be more than text."""
    path = tmp_path_factory.mktemp("hostile")
    fields = {"title": SCRIPT, "warning": NAME, "notes": [NOTE], "transfer_models": [f"openai/{NAME}"]}
    fields |= {"tasks": [task(NAME), task("lawbench")], "paper": True}
    whole_study(path, [NAME, "meta-harness-scores", "meta-harness"], 2, 4, text=SCRIPT, **fields)
    write_report(path)
    return path


def contents(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_every_plot_is_saved_twice(hostile):
    names = {"comparison", "ablation", "frontier", "learning-curve", "transfer-models", "transfer-tasks"}
    names |= {"search-evaluations", "search-tokens", "search-usd"}
    assert {file.name for file in (hostile / "plots").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("png", "pdf")
    }
    assert all(b"/Type3" not in file.read_bytes() for file in hostile.glob("plots/*.pdf"))


def test_the_page_in_a_browser(hostile, tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH")
    alone = shutil.copy(hostile / "report.html", tmp_path / "report.html")
    with browser(program, tmp_path / "profile") as page:
        page.open(alone)
        assert page.evaluate("document.querySelector('h1').textContent") == SCRIPT
        assert page.evaluate("document.querySelectorAll('table').length") == 11
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1300] * 9
        page.evaluate("run.value = 5; run.dispatchEvent(new Event('change'))")
        page.click("document.querySelectorAll('.node')[3]")
        name = StudyData(hostile).runs[5].candidates[3].name
        assert page.evaluate("candidate.querySelector('h3').textContent") == name
        assert "+STEP_9 = 27" in page.evaluate(
            "[...candidate.querySelectorAll('.added')].map(e => e.innerText)"
        )
        _, reasoning, trace, _ = page.evaluate("[...candidate.querySelectorAll('pre')].map(e => e.innerText)")
        assert reasoning == f"Idea 002. {SCRIPT}"
        assert f"search-0 of {name}\n{SCRIPT}" in trace
        assert page.evaluate("[window.ran ?? 0, document.scripts.length]") == [0, 2]
        assert not page.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        asked = {event["request"]["url"] for event in page.seen("Network.requestWillBeSent")}
        assert {url for url in asked if not url.startswith("data:")} == {alone.as_uri()}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile_and_fit_the_page(hostile, tmp_path):
    whole_study(tmp_path / "long", list("abcdefgh"), seeds=3, candidates=4, transfer_models=[])
    write_report(tmp_path / "long", plots=False)
    for folder in (hostile, tmp_path / "long"):
        tables = "\\clearpage\n".join(file.read_text() for file in sorted(folder.glob("tables/*.tex")))
        start = r"\documentclass{article}\usepackage{graphicx}\begin{document}"
        (tmp_path / "all.tex").write_text(f"{start}\n{tables}\\end{{document}}\n")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        assert not re.search("Float too large|Overfull", done.stdout)
    assert "continued" in tables


def test_text_stays_text_in_csv_markdown_and_the_terminal(hostile):
    for file in [hostile / "runs.csv", *hostile.glob("tables/*.csv")]:
        with file.open(encoding="utf-8", newline="") as lines:
            cells = [cell for row in csv.reader(lines) for cell in row]
        assert any(cell.startswith("'=1+1") for cell in cells)
        assert not [cell for cell in cells if re.match(r"[=+@\t]|-(?![\d.e-]+$)", cell)]
    for file in hostile.glob("tables/*.md"):
        bare = re.sub(r"\\.", "", file.read_text(encoding="utf-8"))
        assert not re.search(r"[<>*`$\x1b]|\]\(|\n#", bare)
        assert len({line.count("|") for line in bare.splitlines() if line.startswith("|")}) == 1
    report = read_report(hostile)
    assert report.text(report.tables).replace("\n", "").isprintable()
    assert report.runs["optimizer"][0] == NAME


def test_files_are_the_same_wherever_they_are_built_and_records_alone_give_the_tables(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    study = Study(first, ["opro"])
    run = study.run("opro", 0)
    study.details(run, "a trace")
    study.test(run.selected, 20)
    shutil.copytree(first, second)
    before = contents(first)
    read_report(first)
    assert contents(first) == before
    write_report(first)
    write_report(second)
    assert contents(first) == contents(second)

    for part in ("opro-seed0/candidates", "opro-seed0/proposals", "tables"):
        shutil.rmtree(second / part)
    write_report(second, plots=False)
    assert contents(first / "tables") == contents(second / "tables")
    ((_, node),) = (run["nodes"] for run in lineage.lineages(StudyData(second)))
    assert (node["code"], node["reasoning"], node["traces"], node["test"]) == ("", "", [], 0.4)


@pytest.mark.parametrize("started", [False, True])
def test_a_study_that_has_no_results_yet(tmp_path, started):
    study = Study(tmp_path, baselines=["zero-shot"], transfer_models=["openai/other"])
    if started:
        study.run("best-of-n", 0, [], status="running")
        ended = 'Traceback:\n  File "/home/someone/mine.py"\nKeyError: 3\n'
        study.run("meta-harness", 0, status="crashed", ended=ended)
    assert write_report(tmp_path).runs["test_score"].isna().all()
    page = (tmp_path / "report.html").read_text()
    assert "INCOMPLETE" in page
    assert ("crashed: KeyError: 3" in page) == started
    assert "someone" not in page


def test_a_table_that_no_longer_applies_is_removed(tmp_path):
    study = Study(tmp_path, transfer_models=["openai/other"])
    write_report(tmp_path, plots=False)
    (tmp_path / "tables" / "mine.md").write_text("my own")
    study.record.transfer_models = []
    study.record.save(study.folder.record_file)
    write_report(tmp_path, plots=False)
    assert {file.stem for file in (tmp_path / "tables").iterdir()} == {"comparison", "spend", "mine"}


def test_huge_traces_leave_the_page_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(lineage, "DETAIL_BYTES", 50_000)
    study = Study(tmp_path, ["opro"])
    study.details(study.run("opro", 0, [0.3] * 10), "<罪\x01" * 20_000)
    text = lineage.encoded(lineage.lineages(StudyData(tmp_path)))
    assert 40_000 < len(text.encode()) < 54_000
    assert all(trace.endswith("score: 0\n") for trace in json.loads(text)[0]["nodes"][5]["traces"])


def test_an_agents_candidate_is_compared_with_the_best_before_its_proposal(tmp_path):
    study = Study(tmp_path, ["meta-harness"])
    run = study.run("meta-harness", 0, [0.3, 0.5, 0.9, 0.4])
    for candidate in run.candidates[2:]:
        candidate.parents, candidate.proposal = [], "001"
    study.save(run)
    study.details(run, "text")
    assert [node["base"] for node in lineage.lineages(StudyData(tmp_path))[0]["nodes"]] == [None, 0, 1, 1]


@given(st.text())
def test_embedded_json_holds_any_text_and_no_tag(text):
    assert "<" not in lineage.encoded(text)
    assert json.loads(lineage.encoded(text)) == text


def test_the_report_of_a_real_run_agrees_with_its_records_and_finds_its_traces(tmp_path):
    with ChatServer(lambda body: SCRIPT) as server:
        study = {"tasks": ["helpdesk"], "optimizers": ["opro"], "model": server.spec(), "proposer": "mutate"}
        study |= {
            "seeds": 1,
            "baselines": [],
            "budget": {"evaluations": 1},
            "subsample": {"search": 3, "test": 4},
        }
        report = run_study(study, out=tmp_path / "out")
    (run,) = report.runs.to_dict("records")
    assert (run["status"], run["examples_charged"], run["test_score"]) == ("finished", 3, 0)
    assert report.tables["spend"]["billed_calls"].iloc[-1] == len(server.requests)
    node = lineage.lineages(StudyData(tmp_path / "out"))[0]["nodes"][1]
    assert (node["base"], node["missed"], len(node["traces"])) == (0, 3, 2)
    assert SCRIPT in node["traces"][0]
    assert "\n+" in node["code"]
