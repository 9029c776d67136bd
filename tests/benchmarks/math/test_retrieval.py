import json
import math
import random
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from rank_bm25 import BM25Okapi

from repro import BadRequest, ReproError, embed, evaluate
from repro.benchmarks.math.retrieval import dense
from repro.benchmarks.math.retrieval.corpus import Corpus
from repro.benchmarks.math.retrieval.index import K1, B, Document, Index, build, tokenize
from repro.benchmarks.math.retrieval.library import open_index
from repro.benchmarks.math.tasks import answerbench
from repro.testing import ChatServer

HAS_DENSE = find_spec("sentence_transformers") is not None
needs_dense = pytest.mark.skipif(not HAS_DENSE, reason="needs the dense extra")


class SameIdf(BM25Okapi):
    def _calc_idf(self, holders):
        self.idf = {
            word: math.log(1 + (self.corpus_size - n + 0.5) / (n + 0.5)) for word, n in holders.items()
        }


def assert_same_top_ten(index, queries):
    reference, corpus = SameIdf([tokenize(text) for text in index.problems()], k1=K1, b=B), Corpus(index, {})
    for query in queries:
        scores = reference.get_scores(tokenize(query)) / (K1 + 1)  # a constant factor that Lucene drops
        best = np.argsort(-scores.round(9), kind="stable")[:10]
        hits = corpus.search(query, 10)
        assert [hit["id"] for hit in hits] == best.tolist()
        assert [hit["score"] for hit in hits] == pytest.approx(scores[best], rel=1e-4)


@pytest.fixture
def mini():
    return Corpus(open_index("mini"), {})


def test_latex_pieces_stay_whole():
    expected = [r"\frac", "x", "^{2}", "a", "_{n+1}", r"\le", "10", "find"]
    assert tokenize(r"$\left(\dfrac{x^2}{a_{n+1}}\right) \leq 10$. Find") == expected
    assert tokenize("x^{2}") == tokenize("x^2")


def test_same_top_ten_as_rank_bm25(tmp_path):
    rng = random.Random(0)

    def text():
        return " ".join(str(int(rng.paretovariate(0.5))) for _ in range(rng.randint(8, 40)))

    index = build(tmp_path, lambda: [Document(text(), "") for _ in range(1500)])
    assert_same_top_ten(index, [text() for _ in range(20)])


def test_same_top_ten_as_rank_bm25_on_real_problems(real_data):
    assert_same_top_ten(open_index("starter"), [example.input for example in answerbench()[::80]])


def test_filters_apply_before_the_cut(mini):
    query = "Find the area of the triangle"
    [hit] = mini.search(query, 1, source="geometry", min_difficulty=6)
    assert "incenter" in hit["problem"]
    assert {hit["source"] for hit in mini.search(query, 50, source=["algebra", "x"])} == {"algebra"}
    assert max(len(hit["solution"]) for hit in mini.search(query, 50, max_solution_chars=55)) <= 55
    assert {hit["difficulty"] for hit in mini.sample(50, min_difficulty=4, max_difficulty=5)} == {4, 5}
    assert mini.search("zebra", 3) == mini.search("", 3) == mini.search(query, 0) == []


def test_random_draws_depend_on_the_seed_alone(mini):
    assert mini.sample(3, "a") == Corpus(open_index("mini"), {}).sample(3, "a") != mini.sample(3, "b")
    assert len({hit["id"] for hit in mini.sample(200)}) == len(mini) == 30


def test_a_held_out_problem_cannot_be_reached():
    index = open_index("mini")
    held = index.document(14).problem
    corpus = Corpus(index, {"t1": held.replace("Find", "Now find")})
    assert [(entry["document"], entry["repeats"]) for entry in corpus.removed] == [(14, "t1")]
    assert 14 not in [hit["id"] for hit in corpus.search(held, 200) + corpus.sample(200)]
    assert corpus.sources()["geometry"] == 5
    assert corpus.revision != Corpus(index, {}).revision


@pytest.mark.parametrize(
    ("args", "options"),
    [
        ((), {}),
        ((None,), {}),
        (("x", -1), {}),
        (("x", 10**9), {}),
        (("x", 1, 2), {}),
        (("x" * 200_000,), {}),
        (("x",), {"sorce": "algebra"}),
        (("x",), {"min_difficulty": "hard"}),
        (("x",), {"min_difficulty": 10**400}),
    ],
)
def test_wrong_arguments_are_the_harness_s_fault(mini, args, options):
    with pytest.raises(BadRequest, match=r"corpus\.search"):
        mini.services()["corpus.search"](*args, **options)


def test_concurrent_first_uses_build_one_corpus():
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda _: Corpus(open_index("mini"), {}).search("prime"), range(8)))
    assert results[0] and all(result == results[0] for result in results)


def test_an_interrupted_build_leaves_no_corpus_and_a_damaged_one_is_named(tmp_path):
    def failing():
        yield Document("first", "")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(tmp_path, failing)
    assert build(tmp_path, lambda: [Document("second", "")]).document(0).problem == "second"
    (tmp_path / "documents.jsonl").write_text("{")
    with pytest.raises(ReproError, match="rebuild"):
        Index(tmp_path)


def test_an_edited_corpus_file_is_indexed_again(tmp_path):
    file = tmp_path / "corpus.jsonl"
    for word in ("apples", "pears"):
        file.write_text(json.dumps({"Question": f"Count {word}", "answer": "Two."}))
        assert open_index(file).document(0) == Document(f"Count {word}", "Two.", "", "own")


def test_unsolved_rows_stay_out_of_a_corpus(tmp_path):
    (tmp_path / "corpus.csv").write_text("problem,solution\nHalve six.,3\nTotal,\n")
    assert list(open_index(tmp_path / "corpus.csv").problems()) == ["Halve six."]


@pytest.mark.parametrize(
    ("content", "message"),
    [("problem,topic\na,b", "no solutions"), ("problem,solution,difficulty\na,b,hard", "example 1.*'hard'")],
)
def test_a_bad_corpus_file_is_refused(tmp_path, content, message):
    (tmp_path / "corpus.csv").write_text(content)
    with pytest.raises(ReproError, match=message):
        open_index(tmp_path / "corpus.csv")


def test_the_paper_s_corpus_names_its_command():
    with pytest.raises(ReproError, match="repro corpus build"):
        open_index("paper")


@pytest.mark.skipif(HAS_DENSE, reason="needs the dense extra to be absent")
def test_dense_search_names_the_missing_extra(mini):
    with pytest.raises(ReproError, match=r"\[dense\]"):
        mini.services()["corpus.dense"]("x")


@needs_dense
def test_embeddings_are_unit_rows_whatever_the_batch_or_thread():
    texts = ["a prime", "a much longer text about circles and their tangents " * 3, "", "\ud800"]
    rows = embed(texts)
    assert np.linalg.norm(rows, axis=1) == pytest.approx(1, abs=1e-5)
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(rows, np.vstack(list(threads.map(lambda text: embed([text]), texts))))
    assert embed([]).shape == (0, rows.shape[1])


@needs_dense
def test_a_confined_harness_can_embed():
    source = (
        "class Harness:\n"
        "    def __init__(self, ctx): self.ctx = ctx\n"
        "    def solve(self, problem): return f'first: {self.ctx.embed([problem, \"a prime\"])[1][0]:.5f}'\n"
    )
    with ChatServer(lambda body: "unused") as server:
        result = evaluate(source, "math-mini", server.spec())
    assert result.failed == 0
    assert all(f"first: {embed(['a prime'])[0, 0]:.5f}" in trace for trace in result.traces.values())


@needs_dense
def test_dense_search_finds_a_paraphrase_and_embeds_each_document_once(mini, monkeypatch):
    embedded = []

    def counting(texts, model, **options):
        if len(embedded) == 16 and texts and not counting.interrupted:
            counting.interrupted = True
            raise KeyboardInterrupt
        embedded.extend(texts)
        return embed(texts, model, **options)

    counting.interrupted = False
    monkeypatch.setattr(dense, "BLOCK", 8)
    monkeypatch.setattr(dense, "embed", counting)
    query = "chance of flipping only heads"
    with pytest.raises(KeyboardInterrupt):
        mini.dense(query)
    [hit] = mini.dense(query, 1)
    assert "coin" in hit["problem"]
    without = Corpus(mini.index, {"t": hit["problem"]}).dense(query, 200)
    assert len(without) == 29 and "dice" in without[0]["problem"]
    assert embedded == list(mini.index.problems())
