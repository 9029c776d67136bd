import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.benchmarks.classification import grading
from repro.benchmarks.classification.grading import charges, diagnosis, label, reactants, tag, unwrap


@pytest.mark.parametrize(
    ("rule", "answer", "target", "right"),
    [
        (diagnosis, " Common \n COLD!.", "common cold", True),
        (diagnosis, "Not dengue.\n[diagnosis] Malaria [/DIAGNOSIS]", "malaria", True),
        (diagnosis, "Fever and chills.\nFinal diagnosis: malaria\nSee a doctor.", "malaria", True),
        (diagnosis, '```json\n{"reasoning": "a } brace", "final_answer": "Malaria"}\n```', "malaria", True),
        (diagnosis, "It is malaria", "malaria", False),
        (diagnosis, "malaria, dengue", "malaria", False),
        (diagnosis, "[DIAGNOSIS]dengue[/DIAGNOSIS][DIAGNOSIS]malaria[/DIAGNOSIS]", "malaria", False),
        (diagnosis, '{"answer": "malaria"}', "malaria", False),
        (diagnosis, "", "malaria", False),
        (charges, "分析如下。[罪名]诈骗；盗窃<eoa>完", "盗窃;诈骗", True),
        (charges, "罪名:诈骗、盗窃", "盗窃;诈骗", True),
        (charges, "[罪名]盗窃\n以上", "盗窃", False),
        (charges, "盗窃", "盗窃;诈骗", False),
        (charges, "盗窃;诈骗", "盗窃", False),
        (charges, "盗窃罪", "盗窃", False),
        (charges, "窝藏、包庇;盗窃", "盗窃;窝藏、包庇", True),
        (charges, "窝藏、包庇、盗窃", "盗窃;窝藏、包庇", False),
        (charges, "包庇;窝藏", "窝藏、包庇", True),
        (charges, "窝藏、包庇;", "窝藏、包庇", False),
        (charges, "盗窃;诈骗，抢劫", "盗窃;诈骗;抢劫", False),
        (reactants, '{"final_answer": "CCO . c1ccccc1."}', "C1CCCCC1.CCO", True),
        (reactants, "OCC", "CCO", False),
        (reactants, "CCO", "CCO.Cl", False),
        (tag, "longtermdebt ", "LongTermDebt", True),
        (tag, "LongTermDebtFairValue", "LongTermDebt", False),
        (label, "Card arrival.", "card_arrival", True),
        (label, "non-hate", "hate", False),
    ],
)
def test_the_papers_rules(rule, answer, target, right):
    assert (rule(unwrap(answer)) == rule(target)) is right


@given(st.sets(st.text("cC+#_ .!?", min_size=1, max_size=3).map(str.strip), max_size=12))
def test_a_users_labels_never_equal_each_other(labels):
    assert len(set(map(grading.distinguishing(labels), labels))) == len(labels)


def test_a_users_labels_are_matched_loosely_only_where_that_is_safe():
    rule = grading.distinguishing(["C", "C++", "C#", "US", "us", "?", "café"])
    assert rule("c++.") == rule("C++") != rule("C")
    assert rule("Us") not in (rule("US"), rule("us"))
    assert rule("") != rule("?") != rule("!")
    assert rule("Cafe\u0301") == rule("café")


@pytest.mark.parametrize("piece", ["[DIAGNOSIS]", "diagnosis:\n", '{"a":', "[罪名]", "."])
def test_a_huge_degenerate_answer_is_just_wrong(piece):
    for rule in (diagnosis, charges, reactants, label):
        assert rule(unwrap(piece * 50_000)) != rule("flu")
