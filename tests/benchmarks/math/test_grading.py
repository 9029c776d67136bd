import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import permutations
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.benchmarks.math import is_correct, why_ungradable
from repro.benchmarks.math.grading import pool, verdict
from repro.benchmarks.math.tasks import answerbench
from tests.processes import all_end

LINES = Path(__file__).with_name("pairs.txt").read_text(encoding="utf-8").splitlines()
TRIPLES = [line.split(" ;; ") for line in LINES[1:]]
RUNAWAY = r"\boxed{\binom{10^{30}}{10^{9}}}"


def boxed(answer):
    return f"Some working gives 17 and 4.\n\nSo the answer is $\\boxed{{{answer}}}$."


@pytest.mark.parametrize(("gold", "equal", "miss"), TRIPLES)
def test_hard_pairs(gold, equal, miss):
    assert why_ungradable(gold) is None
    assert is_correct(boxed(equal), gold)
    assert not is_correct(boxed(miss), gold)


@pytest.mark.parametrize(
    ("response", "gold"),
    [
        ("18", "18"),
        ("3/4", "0.75"),
        ("x = 3", "3"),
        (r"\boxed{-\infty}", "-inf"),
        (r"\boxed{\text{infinity}}", r"\infty"),
        ("odd $n$", "n is odd"),
        ("She has 9 eggs.\n#### 1,800", "1800"),
        ("9 * 2 = 18. The answer is 18 dollars a day.", "18"),
        ("The answer is 18 because 9 * 2 = 18 and 4 are left.", "18"),
        ("The answer is 18. I checked it 2 times.", "18"),
        ("**Final Answer:** $\\frac{1}{2}$", "0.5"),
        ("The answer is **42**.", "42"),
        ("**Final answer**\n\n\\[\n\\frac{3}{4}\n\\]", "3/4"),
        ("She sells 9 eggs. So she makes $18 every day.", "18"),
        ("He had 5 and lost 8, leaving -3 points.", "-3"),
        ("Dividing, the ratio is $\\frac{3}{4}$.", "0.75"),
        ("Dividing, the ratio is $\\frac{3}{4}$.", "\\frac34"),
        ("We factor. The roots are $2$ and $5$.", "5, 2"),
        (r"First \boxed{3}. Wait, that is wrong, or at least incomplete: \boxed{4}", "4"),
        ("Step 1 gives \\boxed{3}.\n\nDoubling it gives \\boxed{6}.", "6"),
        (r"<think>\boxed{3} or \boxed{4}</think>It is \boxed{4}", "4"),
        (r"$\boxed{2}$ and $\boxed{5}$", "2, 5"),
        (r"$x = \boxed{1}$, $y = \boxed{2}$", "(1, 2)"),
        (r"\boxed{\frac12}, or \boxed{0.5}", "1/2"),
        (r"\boxed{7}. I put it in \boxed{} as asked.", "7"),
        (r"\boxed{\boxed{7}}", "7"),
        (r"$\boxed 7$", "7"),
        (r"\boxed{\{1, 2\}}", "2, 1"),
    ],
)
def test_finds_the_final_answer(response, gold):
    assert is_correct(response, gold)


@pytest.mark.parametrize(
    "response",
    [
        "",
        "I cannot solve this.",
        r"\boxed{3} or \boxed{4}",
        r"It is $\boxed{3}$, or possibly $\boxed{4}$.",
        r"\boxed{3}. Alternatively, the answer could be \boxed{4}.",
        r"\boxed{3} \boxed{4}",
        r"\boxed{3, 4}",
        r"Either 3 or $\boxed{4}$",
        r"$\boxed{3}$ (or maybe 4)",
        "The answer is 3 or 4.",
        "The answer is either 3 or 4.",
        "The answer is 3. Or maybe 4.",
        "It could be 3 or 4.",
        "It is 3, or perhaps 4.",
        "3 4",
        "Step 2: Count the beads in all 4 necklaces.",
        "She has 4 necklaces. The total is 5 beads times 4 =",
        "The answer is not 4.",
        "So it is not 4.",
        "The answer is between 3 and 4.",
        "The answer is more than 4.",
        "That makes 4 million in all.",
        "So the ratio is 3/4.",
        r"So we get \frac{3}{4} of it",
        r"So we get 3^4 in all",
    ],
)
def test_hedges_and_non_answers_are_wrong(response):
    assert not is_correct(response, "3")
    assert not is_correct(response, "4")


@pytest.mark.parametrize(
    "gold",
    ["", "$ $", "N/A", "NaN", "#DIV/0!", r"\frac{1}{", "2 if n is odd, otherwise 1", r"1, 2, 4, \dots"],
)
def test_reports_what_it_cannot_grade(gold):
    assert why_ungradable(gold)


@given(st.fractions(), st.integers(2, 10**6), st.integers(0, 200))
def test_fractions_are_compared_exactly_at_any_scale(value, factor, exponent):
    def spelled(number, by=1):
        return rf"\frac{{{number.numerator * by}}}{{{number.denominator * by}}}"

    assert is_correct(boxed(spelled(value, factor)), str(value))
    assert not is_correct(boxed(spelled(value + Fraction(1, 10**exponent))), str(value))


@given(st.text(alphabet="\\{}$()[],.=^ 019xor\n", max_size=30) | st.text(max_size=30))
def test_any_text_gets_a_verdict(text):
    assert not is_correct(text, "271828")
    assert not is_correct(boxed(text), r"\sqrt{271828}")


@pytest.mark.parametrize(
    "unit", ["\\boxed{", "$", "9", "9,", " ", "\\(", "or ", "a", "\\text{", "answer is "]
)
def test_a_degenerate_reply_of_a_megabyte_is_wrong(unit):
    assert not is_correct(unit * (10**6 // len(unit)), "5")


def test_64_threads_get_their_own_verdicts():
    def check(n):
        return is_correct(boxed(f"{2 * n}/2"), str(n)), is_correct(boxed(f"{2 * n + 1}/2"), str(n))

    with ThreadPoolExecutor(64) as threads:
        assert set(threads.map(check, range(256))) == {(True, False)}


def test_a_runaway_is_stopped_and_grading_goes_on(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pool, "CPU_SECONDS", 0.3)
        assert "too long" in verdict(RUNAWAY, "5").reason
    assert is_correct(boxed("10/2"), "5")


def test_a_starved_or_killed_worker_does_not_change_a_verdict(monkeypatch):
    assert is_correct(boxed("10/2"), "5")
    monkeypatch.setattr(pool, "CPU_SECONDS", 0.3)
    worker = pool._idle[-1]
    worker.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(is_correct, boxed("12/2"), "6")
        time.sleep(0.6)
        worker.send_signal(signal.SIGCONT)
        assert result.result()
    worker.kill()
    assert is_correct(boxed("14/2"), "7")


def test_a_script_without_a_main_guard_leaves_no_worker_when_killed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nfrom repro.benchmarks.math import is_correct\n"
        "print(is_correct('1/2', '0.5'), 'sympy' in sys.modules, flush=True)\ninput()"
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"True False\n"
        [worker] = psutil.Process(parent.pid).children()
        os.kill(parent.pid, signal.SIGKILL)
    assert all_end([worker])


def test_agrees_with_every_published_gsm8k_verdict(real_data):
    path = real_data / "math/grader_gsm8k_solutions/example_model_solutions.jsonl"
    cases = [
        (entry["solution"], row["ground_truth"].rpartition("A: ")[2], entry["is_correct"])
        for row in map(json.loads, path.read_bytes().splitlines())
        for entry in row.values()
        if isinstance(entry, dict)
    ]
    assert len(cases) == 5276
    assert [case for case in cases if is_correct(*case[:2]) != case[2]] == []


def test_answerbench_answers_match_themselves_and_only_their_equals(real_data):
    golds = [example.target for example in answerbench()]
    assert len(golds) == 400
    assert sum(bool(why_ungradable(gold)) for gold in golds) <= 20
    distinct = list(dict.fromkeys(golds))
    assert [gold for gold in distinct if not (is_correct(gold, gold) and is_correct(boxed(gold), gold))] == []
    # Identical text is accepted unread; a set of it has to be parsed and compared. No set holds "nothing".
    readable = [gold for gold in distinct if not why_ungradable(gold) and not is_correct("none", gold)]
    assert [gold for gold in readable if not is_correct(boxed(rf"\{{{gold.strip(' .')}\}}"), gold)] == []
    accepted = {
        frozenset(pair) for pair in permutations(distinct, 2) if is_correct(rf"\boxed{{{pair[0]}}}", pair[1])
    }
    assert accepted == {
        frozenset({"0.5", r"$\frac{1}{2}$"}),
        frozenset({"$n-1$", "$g(n)=n - 1$"}),
        frozenset({"$n=4k+3$", "All numbers of the form $4k+3$"}),
        frozenset({"no solutions", "No positive integers"}),
    }
