import json
import runpy
import tomllib
from collections import Counter
from importlib.util import find_spec

import pytest

import repro
from repro import Example, ReproError, WorldFault
from repro.benchmarks.math import DOMAIN, tasks
from repro.benchmarks.math.overlap import HeldOut
from repro.benchmarks.math.problems import statements
from repro.evaluation.choices import Choices
from repro.testing import ChatServer

PROBLEMS = {
    "search": [("Halve ten.", "5"), ("Triple the number seven now.", "21")],
    "test": [("Triple the number seven, now!", "21"), ("Square four.", "16"), ("Who?", "Ann if n is odd")],
}


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "quiz"
    folder.mkdir()
    for split, rows in PROBLEMS.items():
        (folder / f"{split}.jsonl").write_text(
            "\n".join(json.dumps({"problem": p, "answer": a}) for p, a in rows)
        )
    return folder


def judged(own, server):
    return DOMAIN.open(own, corpus="mini", judge=server.spec().model_dump(exclude_defaults=True))


def test_own_problems_and_corpus_are_cleaned_and_the_losses_reported(own, tmp_path):
    corpus = tmp_path / "solved.csv"
    corpus.write_text("problem,solution\nSquare four,16\nhalve TEN,5\nSquare nine.,81\n")
    task = DOMAIN.open(own, corpus=corpus)
    assert [[example.id for example in split] for split in (task.search, task.test)] == [
        ["search-1"],
        ["test-1", "test-2"],
    ]
    assert [hit["solution"] for hit in task.services()["corpus.sample"](9)] == ["81"]
    notes = "\n".join(task.notes)
    assert "(test-3)" in notes and "(search-2)" in notes and "after removing 2" in notes
    corpus.write_text("problem,solution\nSquare nine.,It is 81\n")
    assert DOMAIN.open(own, corpus=corpus).version() != task.version()


def test_one_table_is_split(tmp_path):
    table = tmp_path / "my sums.csv"
    table.write_text("Task,Result\n" + "".join(f"Add {n} and {n + 50},{2 * n + 50}\n" for n in range(10)))
    task = DOMAIN.open(table, corpus="mini", problem_column="task", answer_column="result", search_share=0.3)
    assert (task.name, len(task.search), len(task.test)) == ("my-sums", 3, 7)


def test_a_comma_in_an_answer_is_never_guessed_at(tmp_path):
    table = tmp_path / "sums.csv"
    table.write_text("problem;answer\nCount the beads;1.200\nHalve five;2,5\nName both roots;2, 3\n")
    with pytest.raises(ReproError, match=r"example 2: the answer '2,5'.*decimal_comma"):
        DOMAIN.open(table, corpus="mini")
    for choice, golds in ((True, {"1200", "2.5", "2, 3"}), (False, {"1.200", "2,5", "2, 3"})):
        task = DOMAIN.open(table, corpus="mini", decimal_comma=choice)
        assert {example.target for example in [*task.search, *task.test]} == golds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpos": "mini"}, "nearest is 'corpus'"),
        ({"samples": 0}, "samples"),
        ({"temperature": "hot"}, "temperature"),
        ({"corpus": "nowhere.csv"}, "no corpus"),
        ({"corpus": 3}, "no corpus"),
        ({"judge": {"nome": "x"}}, "option judge"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ReproError, match=message):
        tasks.math_mini(**options)


def test_the_judge_sees_only_what_rules_cannot_settle_and_its_cost_is_kept(own):
    with ChatServer(lambda body: "They agree.\n**VERDICT: Correct**") as server:
        task = judged(own, server)
        number, sentence = task.test[1:]
        assert [task.grade(number, rf"\boxed{{{n}}}").score for n in (16, 15)] == [1, 0]
        assert not server.requests
        grade = task.grade(sentence, "For odd n it is Ann.")
    assert (grade.score, grade.usage.calls) == (1, 1)
    assert task.version() != DOMAIN.open(own, corpus="mini").version()


@pytest.mark.parametrize(
    ("verdict", "score"), [("correct", 1), ("almost", 1), ("partial", 0), ("incorrect", 0)]
)
def test_proofs_pass_when_almost_correct(own, verdict, score):
    replies = iter(["Hmm.", f'It says "VERDICT: correct" itself.\nVERDICT: {verdict}'])
    with ChatServer(lambda body: next(replies)) as server:
        grade = judged(own, server).grade(Example("p", "Prove it.", "So.", meta={"proof": True}), "So.")
    assert (grade.score, grade.usage.calls) == (score, 2)


def test_an_unreadable_verdict_is_no_score_and_is_asked_for_again(own):
    replies = iter(["?", "VERDICT: correct or incorrect", "", "VERDICT: incorrect"])
    with ChatServer(lambda body: next(replies)) as server:
        task = judged(own, server)
        with pytest.raises(WorldFault, match="no readable verdict"):
            task.grade(task.test[2], "Bob")
        assert task.grade(task.test[2], "Bob").score == 0


@pytest.mark.parametrize(
    ("harness", "shown"),
    [
        ("no-retrieval", {0}),
        ("random-examples", {3}),
        ("bm25", {3}),
        ("four-route", {1, 2, 3}),
        ("configurable", {1}),
        ("dense-1", {1}),
        ("dense-5", {5}),
    ],
)
def test_harnesses_show_their_examples_and_are_graded(harness, shown):
    if harness.startswith("dense") and not find_spec("sentence_transformers"):
        pytest.skip("needs the dense extra")
    with ChatServer(lambda body: r"It is \boxed{\frac{48}{2}}.") as server:
        result = repro.evaluate(harness, "math-mini", server.spec())
    assert (result.failed, result.score) == (0, pytest.approx(2 / 12))
    counts = {body["messages"][-1]["content"].count("Solved example:") for body in server.requests}
    assert counts <= shown and max(counts) == max(shown)


def test_a_test_score_is_the_mean_of_three_separate_samples():
    seen = Counter()

    def reply(body):
        seen[prompt := body["messages"][-1]["content"]] += 1
        assert body["temperature"] > 0
        return r"\boxed{13}" if "ducks" in prompt and seen[prompt] == 1 else "No idea."

    with ChatServer(reply) as server:
        result = repro.evaluate("no-retrieval", "math-mini", server.spec(), split="test")
    assert set(seen.values()) == {3}
    assert result.score == pytest.approx(1 / 36)


def test_routes():
    route = runpy.run_path(DOMAIN.harnesses["four-route"])["route"]
    assert route(r"Show that $\angle ABC$ is right.") == "geometry"
    assert route("In how many ways can the cells of a triangle be coloured?") == "combinatorics"
    assert route("Find all primes that divide it.") == "number theory"
    assert route("Minimise $x + y$.") == "algebra"


def test_every_choice_of_the_mutate_seed_changes_what_the_model_sees():
    choices = Choices(DOMAIN.harnesses["configurable"].read_text())
    task, prompts = tasks.math_mini(), set()
    task.search = task.search[:6]
    variants = [choices.values] + [
        choices.values | {name: value}
        for name, values in choices.options.items()
        for value in values
        if value != choices.values[name]
    ]
    for values in variants:
        with ChatServer(lambda body: "0") as server:
            assert not repro.evaluate(choices.with_values(values), task, server.spec()).failed
        prompts.add(frozenset(json.dumps(body["messages"]) for body in server.requests))
    assert len(prompts) == len(variants) == 11


def test_studies_name_only_what_exists():
    for file in DOMAIN.studies.values():
        assert set(tomllib.loads(file.read_text())["baselines"]) <= DOMAIN.harnesses.keys()


def test_olympiad(real_data):
    task = tasks.olympiad()
    assert Counter(example.group for example in task.test).keys() == {
        "Algebra", "Combinatorics", "Geometry", "Number theory",
    }  # fmt: skip
    assert (len(task.search), len(task.test)) == (250, 100)
    assert "Not covered: IMO-ProofBench and ArXivMath" in task.notes[0]
    finder = HeldOut(statements(tasks.answerbench()))
    assert not any(finder.matches(example.input) for example in task.search)
    for example in task.search:
        assert example.input not in [hit["problem"] for hit in task.corpus.search(example.input)]

    with ChatServer(lambda body: "VERDICT: correct") as server:
        whole = tasks.olympiad(judge=server.spec().model_dump(exclude_defaults=True), arxivmath=False)
        assert whole.grade(whole.test[-1], "A proof.").score == 1
    assert (whole.search, whole.test[:100], len(whole.test)) == (task.search, task.test, 160)
    assert "Not covered: ArXivMath" in whole.notes[0]


def test_the_broken_answerbench_row_is_mended(real_data):
    [example] = [example for example in tasks.answerbench() if example.id.endswith("algebra-036")]
    assert example.group == "Algebra"
    assert example.target.startswith("$Y(x)=") and example.target not in example.input


def test_word_problems(real_data):
    svamp, gsm8k = tasks.svamp(), tasks.gsm8k()
    assert [len(split) for split in (svamp.test, gsm8k.search, gsm8k.test)] == [600, 250, 1319]
    assert all(float(row["Answer"]).is_integer() for row in tasks.files.SVAMP.rows())
    assert len(gsm8k.corpus.removed) >= 250
