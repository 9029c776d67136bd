import json

import pytest
from click.testing import CliRunner

from repro import DataUnavailable, ReproError
from repro.benchmarks.math.command import corpus
from repro.benchmarks.math.retrieval import streaming
from repro.benchmarks.math.retrieval.paper import build_paper
from repro.benchmarks.math.retrieval.sources import SOURCES, Source
from repro.benchmarks.math.tasks import olympiad


def reasoning(problem, solution, rate, forum="aops_c6_high_school_olympiads"):
    return {
        "problem": problem,
        "generated_solution": solution,
        "expected_answer": "1",
        "problem_source": forum,
        "pass_rate_72b_tir": rate,
    }


ROWS = {
    "OpenMathReasoning": [
        reasoning("Sum the cubes.", "unrated", "n/a"),
        reasoning("Count the primes.", "x" * 6000, "0.1"),
        reasoning("From the USAMO: colour it.", "dropped", "1.0"),
        reasoning("Sum the cubes.", "best", "0.75"),
        reasoning("Tile the floor.", "dropped", "1.0", "aops_c7_putnam"),
        reasoning("Sum the cubes.", "worse", "0.25"),
    ],
    "DeepMath-103K": [
        {"question": "A limit.", "r1_solution_1": "y" * 6000, "final_answer": "0", "difficulty": 4.5}
    ],
    "NuminaMath-1.5": [
        {"problem": "An inequality.", "solution": "z" * 6000, "answer": "proof", "source": "olympiads_ref"},
        {"problem": "Homework.", "solution": "dropped", "answer": "2", "source": "cn_k12"},
    ],
    "PolyMath": [{"problem": "A root.", "solution": None, "answer": 3}],
    "Omni-MATH": [{"problem": "A game.", "solution": "Mirror.", "answer": "2", "difficulty": 8.0}],
    "FineProofs-SFT": [{"problem": "A lemma.", "proof": "By induction."}],
    "AIME": [{"Question": "A remainder.", "Answer": "204"}],
    "Putnam-AXIOM": [{"problem": "An integral.", "solution": "By parts."}],
}


@pytest.fixture
def copies(tmp_path):
    for name, rows in ROWS.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {name: tmp_path / f"{name}.jsonl" for name in ROWS}


def test_each_source_is_filtered_as_in_the_paper(tmp_path, copies):
    index, _ = build_paper(tmp_path / "out", (), copies)
    documents = map(index.document, range(len(index)))
    assert [(d.problem, d.solution[:4], len(d.solution), d.answer, d.difficulty) for d in documents] == [
        ("Count the primes.", "xxxx", 5000, "1", None),
        ("Sum the cubes.", "best", 4, "1", None),
        ("A limit.", "yyyy", 5000, "0", 4.5),
        ("An inequality.", "zzzz", 6000, "", 7),
        ("A root.", "", 0, "3", None),
        ("A game.", "Mirr", 7, "2", 8),
        ("A lemma.", "By i", 13, "", 7),
        ("A remainder.", "", 0, "204", 5),
        ("An integral.", "By p", 9, "", 8),
    ]
    with pytest.raises(ReproError, match="other sources"):
        build_paper(tmp_path / "out", ["AIME"], copies)


def test_a_resumed_build_equals_an_unbroken_one(tmp_path, copies, monkeypatch):
    skip = set(SOURCES) - {"OpenMathReasoning"}
    whole, [unbroken] = build_paper(tmp_path / "whole", skip, copies)
    read, document = [], Source.document

    def interrupting(self, row):
        read.append(row)
        if len(read) == 5:
            raise KeyboardInterrupt
        return document(self, row)

    monkeypatch.setattr(streaming, "CHECKPOINT_ROWS", 3)
    monkeypatch.setattr(Source, "document", interrupting)
    with pytest.raises(KeyboardInterrupt):
        build_paper(tmp_path / "out", skip, copies)
    index, [resumed] = build_paper(tmp_path / "out", skip, copies)
    assert read[5:] == ROWS["OpenMathReasoning"][3:]
    assert index.id == whole.id
    assert [resumed.state[key] for key in ("read", "filtered", "kept")] == [6, 2, 2]
    assert [unbroken.state[key] for key in ("read", "filtered", "kept")] == [6, 2, 2]


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [('{"question": "x"}', ReproError, "no column 'problem'"), ("{broken", DataUnavailable, "--skip Putnam")],
)
def test_a_bad_last_source_shows_before_the_first_is_read(tmp_path, copies, content, error, message):
    copies["Putnam-AXIOM"].write_text(content)
    with pytest.raises(error, match=message):
        build_paper(tmp_path / "out", (), copies)
    assert not list((tmp_path / "out").rglob("*.jsonl"))


def test_the_command_reports_what_it_removed_from_a_real_source(real_data):
    options = [word for name in SOURCES if name != "Omni-MATH" for word in ("--skip", name)]
    options += ["--copy", "Omni-MATH", str(real_data / "math/omni_math_rule/omni_math_rule.jsonl")]
    result = CliRunner().invoke(corpus, ["build", *options], catch_exceptions=False)
    row = result.stdout.splitlines()[1].replace(",", "").split()
    read, filtered, duplicate, prefix, jaccard, kept = map(int, row[1:])
    assert read == 2821 == filtered + duplicate + prefix + jaccard + kept
    assert prefix >= 125 and jaccard > 0
    assert len(olympiad(corpus="paper").corpus) == kept


def test_the_command_searches_a_corpus():
    result = CliRunner().invoke(corpus, ["search", "dominoes", "--corpus", "mini"])
    assert json.loads(result.stdout)["answer"] == "13"
