import ast
import itertools
import runpy
from collections import defaultdict
from typing import get_args

import pytest

import repro
from repro.benchmarks.classification import DOMAIN
from repro.benchmarks.classification.tasks import helpdesk
from repro.testing import ChatServer

NUMBERED = [(f"item {n}", f"kind {n % 4}") for n in range(60)]


def shown(messages):
    """The (text, label) pairs that a call shows as earlier turns."""
    contents = [message["content"] for message in messages[1:-1]]
    return list(zip(contents[::2], contents[1::2], strict=True))


def test_the_helpers_that_each_file_must_carry_are_the_same_in_all():
    versions = defaultdict(set)
    for file in DOMAIN.harnesses.values():
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name != "Harness":
                versions[node.name].add(ast.dump(node))
    assert "extract" in versions
    assert [name for name, bodies in versions.items() if len(bodies) > 1] == []


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("flu", "flu"),
        ("flu\n\nI have had a cough and", "flu"),
        ("<think>Answer: cold? No.</think>\n**flu**", "flu"),
        ("Not a\ncold\nso:\n**Final answer:** `flu`\nRest well.", "flu"),
        ('```json\n{\n "final_answer": "flu"\n}\n```', "flu"),
        ('{"reasoning": "aches", "final_answer": "flu"}', '{"reasoning": "aches", "final_answer": "flu"}'),
        ("Cut the ester.\n```\nCC(=O)Cl.OCC\n```", "CC(=O)Cl.OCC"),
        ("**", "**"),
        ("short answer: essay", "short answer: essay"),
        ("Answer: short answer: essay", "short answer: essay"),
        ("It is flu or a cold", "It is flu or a cold"),
        ("The answer is: CCO", "CCO"),
        ("", ""),
    ],
)
def test_the_answer_is_read_from_small_and_from_wordy_models(build, reply, answer):
    harness = build("zero-shot", lambda prompt: reply, labels=["flu", "cold", "**", "short answer: essay"])
    assert harness.predict("aches") == answer


@pytest.mark.parametrize("name", DOMAIN.harnesses)
@pytest.mark.parametrize("train", [[], [("?", "a")], [("?", "a"), ("!", "b")]])
def test_every_harness_copes_with_next_to_no_training(build, name, train):
    assert build(name, lambda prompt: "a", train).predict("...") in ("a", "" if not train else "b")


@pytest.mark.parametrize(
    ("name", "count"), [("zero-shot", 0), ("few-shot-8", 8), ("few-shot-32", 32), ("few-shot-all", 60)]
)
def test_few_shot_shows_the_same_examples_for_every_query(build, name, count):
    harness = build(name, train=NUMBERED)
    harness.predict("item 1"), harness.predict("other")
    first, second = map(shown, harness.calls)
    assert first == second and len(set(first)) == count and set(first) <= set(NUMBERED)


@pytest.mark.parametrize("name", ["few-shot-all", "label-primed-query"])
def test_examples_are_dropped_until_the_prompt_fits(build, name):
    for room in ({"window": 300}, {"limit": 400}):
        harness = build(name, train=[("long " * 500, "kind 0"), *NUMBERED], **room)
        harness.predict("item 1")
        assert 3 < len(shown(harness.calls[0])) < (25 if name == "few-shot-all" else 16)
    with pytest.raises(ValueError, match="too long"):
        harness.predict("long " * 500)


@pytest.mark.parametrize("name", ["bm25", "retrieval", "nearest-neighbour", "logistic-regression"])
def test_retrieval_copes_with_chinese_and_smiles(build, name):
    train = [
        ("被告人醉酒驾驶机动车", "driving"),
        ("被告人秘密窃取他人手机", "theft"),
        ("Product: CCOC(=O)CCBr", "ester"),
        ("Product: N#Cc1ccncc1", "nitrile"),
    ]
    harness = build(name, lambda prompt: prompt.splitlines()[-2], train)  # it repeats the last label shown
    queries = ["某人酒后驾驶", "他窃取了钱包", "Product: CCCCOC(=O)CCCl", "Product: N#Cc1ccncc1F"]
    assert [harness.predict(query) for query in queries] == [label for _, label in train]


def test_the_mutate_seed_has_over_200_variants_that_behave_differently(build):
    task = helpdesk()
    train = [(example.input, example.target) for example in task.train[:15]]
    declared = runpy.run_path(str(DOMAIN.harnesses["retrieval"]))["__annotations__"]
    behaviours = set()
    for values in itertools.product(*map(get_args, declared.values())):
        choices = dict(zip(declared, values, strict=True))
        harness = build("retrieval", lambda prompt: "a vpn fault", train, labels=task.labels, **choices)
        answers = [harness.predict(example.input) for example in task.search[:4]]
        assert answers[0] == ("vpn" if choices["ANSWER"] == "nearest-label" else "a vpn fault")
        behaviours.add(repr([answers, harness.calls]))
    assert len(behaviours) > 200


@pytest.mark.parametrize("name", ["zero-shot", "few-shot-8", "bm25", "retrieval", "label-primed-query"])
def test_labels_that_would_fill_the_window_are_not_listed(name):
    with ChatServer(lambda body: "refund", context_window=150) as server:
        result = repro.evaluate(name, "helpdesk", server.spec(max_tokens=8))
    assert (result.failed, server.calls) == (0, 60)


def test_draft_verification(build):
    replies = iter(["Kind 2.", "kind 3"])
    harness = build("draft-verification", lambda prompt: next(replies), NUMBERED)
    assert harness.predict("item 7") == "kind 3"
    draft, check = map(shown, harness.calls)
    assert len(draft) == 5 and draft[-1] == ("item 7", "kind 3")
    assert [label == "kind 2" for _, label in check] == [False] * 5 + [True] * 5
    assert check[4] == ("item 7", "kind 3")

    beginner = build("draft-verification", lambda prompt: "kind 0", NUMBERED[:4])
    assert beginner.predict("item 7") == "kind 0" and len(beginner.calls) == 1


def test_label_primed_query(build):
    harness = build("label-primed-query", train=NUMBERED)
    harness.predict("item 7"), harness.predict("item 50")
    assert "kind 0; kind 1; kind 2; kind 3" in harness.calls[0][0]["content"]
    first, second = map(shown, harness.calls)
    assert len({label for _, label in first[:4]}) == 4 and first[3] == ("item 7", "kind 3")
    assert len(set(first[4:])) == 12 and first[4:] != second[4:]
    assert all(one[1] != other[1] for one, other in zip(first[4::2], first[5::2], strict=True))
