import copy

import pytest


def script(answers, reflection="A lesson.", curation="ADD clues: advice"):
    answers = iter(answers)

    def reply(prompt):
        if prompt.startswith("Review one attempt"):
            return reflection
        return curation if prompt.startswith("You keep the playbook") else next(answers)

    return reply


def roles(harness):
    """G, R or C for each call: generator, reflector or curator."""
    return "".join({"Sor": "G", "Rev": "R", "You": "C"}[call[0]["content"][:3]] for call in harness.calls)


@pytest.mark.parametrize(
    ("answers", "expected"), [("a", "GRC"), ("xa", "GRGC"), ("xxa", "GRGRGC"), ("xxxx", "GRGRGRGC")]
)
def test_reflection_stops_at_a_right_answer_or_after_three_rounds(build, answers, expected):
    harness = build("ace", script(answers), [("case", "a")])
    assert roles(harness) == expected
    assert "A lesson." in harness.calls[-1][0]["content"]
    assert ("A lesson." in harness.calls[-2][-1]["content"]) == (answers != "a")


def test_an_open_answers_parts_may_come_in_any_order(build):
    assert roles(build("ace", script(["Answer: Cl.CCO"]), [("case", "CCO.Cl")])) == "GRC"


def test_bullets_only_accumulate_and_only_tagged_counters_move(build):
    reply = script(
        ["Bullets: b0001\nAnswer: a"] * 3,
        reflection="[b0003] helpful=0 harmful=0\n- `b0001`: helpful\n**B0002**: Harmful\nb0099: helpful",
        curation="DELETE b0001\n1. **ADD mistakes:** one\nADD whatever: two\n`ADD clues: three`",
    )
    harness = build("ace", reply, [("case", "a")] * 3)
    assert [bullet.text for bullet in harness.playbook.values()] == ["one", "two", "three"] * 3
    assert [bullet.section for bullet in harness.playbook.values()][:3] == ["mistakes", "other", "clues"]
    moved = {key: (b.helpful, b.harmful) for key, b in harness.playbook.items() if b.helpful or b.harmful}
    assert moved == {"b0001": (2, 0), "b0002": (0, 2)}
    last_review = harness.calls[-2][0]["content"]
    assert ":: one" in last_review and ":: two" not in last_review


def test_prediction_is_one_call_with_the_whole_playbook_and_no_update(build):
    harness = build("ace", script("a" * 30 + "b"), [("case", "a")] * 30)
    before = copy.deepcopy(harness.playbook)
    harness.calls.clear()
    assert harness.predict("new") == "b"
    assert roles(harness) == "G" and harness.playbook == before
    assert harness.calls[0][0]["content"].count(":: advice") == 30


def test_neither_a_full_playbook_nor_an_oversized_case_ends_the_learning(build):
    train = [("long " * 2000, "a"), *[("case", "a")] * 50]
    harness = build("ace", script("a" * 51), train, window=700, limit=3000)
    assert 10 < len(harness.playbook) < 30
    assert harness.predict("new") == "a"
