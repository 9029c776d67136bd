"""The agent harnesses, against a scripted model, through the real engine and environment."""

import difflib
import json
import math
import runpy
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import repro
from repro.benchmarks.terminal import DOMAIN
from repro.benchmarks.terminal.tasks import terminal_mini
from repro.evaluation.choices import Choices
from repro.testing import ChatServer, Say, prompt_of

SOURCES = {name: path.read_text() for name, path in DOMAIN.harnesses.items()}
BASH_LOOP, TERMINUS = (runpy.run_path(str(DOMAIN.harnesses[name])) for name in ("bash-loop", "terminus"))
AGENTS = ["bash-loop", "terminus", "kira", "bootstrap"]
SOLVE = "wc -l < visits.txt > count.txt"


def keys(harness, *commands):
    """The reply that types each (keystrokes, duration)."""
    turn = {"analysis": "", "plan": "", "commands": [{"keystrokes": k, "duration": d} for k, d in commands]}
    return json.dumps(turn) if harness == "terminus" else Say(tool_calls=[("execute_commands", turn)])


def run(harness, command):
    if harness == "bash-loop":
        return f"```bash\n{command}\n```"
    return keys(harness, (f"{command}\n", 0.7 if harness == "terminus" else 30))


def done(harness):
    words = {"bash-loop": "DONE", "terminus": '{"commands": [], "task_complete": true}'}
    return words.get(harness, Say(tool_calls=[("task_complete", {})]))


def last(body):
    return prompt_of({"messages": body["messages"][-1:]})


def play(harness, script, *, provider="openai", window=128_000, claimed_window=None):
    """The score and the requests. `script` is a function, or replies of which the last is repeated."""

    def reply(body):
        return script(body) if callable(script) else script[min(len(server.requests), len(script)) - 1]

    with ChatServer(reply, context_window=window) as server:
        spec = server.spec(provider, context_window=claimed_window or window, max_tokens=200)
        result = repro.evaluate(harness, terminal_mini(only="count-lines"), spec)
    assert not result.error and not result.failed, (result.error, result.feedback)
    return result.score, server.requests


@pytest.mark.parametrize("harness", AGENTS)
def test_solves_a_task_with_what_it_read_in_an_earlier_turn(harness):
    def script(body):
        if len(body["messages"]) == 2:
            return run(harness, "echo lines=$(wc -l < visits.txt)")
        if len(body["messages"]) == 4 and "lines=286" in last(body):
            return run(harness, "echo 286 > count.txt")
        return done(harness)

    score, requests = play(harness, script)
    assert score == 1
    assert len(requests) == (3 if harness == "bash-loop" else 4)
    assert "__END_" not in prompt_of(requests[-1])
    assert ("[Environment Snapshot]" in prompt_of(requests[0])) == (harness == "bootstrap")


def test_the_snapshot_is_in_the_first_prompt_and_prompts_repeat_exactly():
    script = [run("bootstrap", "head -n 2 visits.txt"), done("bootstrap")]
    (_, first), (_, second) = (play("bootstrap", script) for _ in range(2))
    snapshot = last(first[0]).partition("[Environment Snapshot]")[2]
    for fact in ("Working directory: /app", "visits.txt", "python3: Python 3", "rustc:", "pip3:", "MemTotal"):
        assert fact in snapshot
    assert list(map(prompt_of, first)) == list(map(prompt_of, second))


def test_the_snapshot_cuts_a_long_listing_and_is_left_out_if_the_probe_hangs():
    crowded = SOURCES["bootstrap"].replace('PROBE = r"""', 'PROBE = r"""touch file{10..39}')
    prompt = prompt_of(play(crowded, [done("bootstrap")])[1][0])
    assert "file28\n... and 12 more" in prompt
    hanging = SOURCES["bootstrap"].replace("PROBE, timeout=15", '"echo half; sleep 30", timeout=0.2')
    assert "Snapshot" not in prompt_of(play(hanging, [done("bootstrap")])[1][0])


def test_bootstrap_only_adds_to_kira():
    kira, bootstrap = (SOURCES[name].partition("\nimport")[2].splitlines() for name in ("kira", "bootstrap"))
    edits = difflib.SequenceMatcher(None, kira, bootstrap, autojunk=False).get_opcodes()
    assert {edit[0] for edit in edits} == {"equal", "insert"}


@pytest.mark.parametrize("faulty", [False, True])
def test_only_the_printed_marker_ends_a_wait(faulty):
    # The second command is typed while the first runs, so the terminal echoes its marker at once. Its wait
    # must end with it: two whole waits would pass the task's time limit.
    source, seconds = SOURCES["kira"], 1.5
    if faulty:
        source, seconds = source.replace("__END_''{}__", "__END_{}__").replace(r"\s+\S", ""), 30
    slow = keys("kira", (f"sleep {seconds}\n", 0.3), ("echo $((6 * 7))nd\n", 60), ("true\n", 60))
    _, requests = play(source, [slow, done("kira")])
    assert ("42nd" in last(requests[1])) != faulty


def test_kira_can_talk_to_a_program_and_interrupt_it():
    talk = [("read -r n; echo $n > count.txt; sleep 99", 0), ("Enter", 0.2), ("286", 0), ("Enter", 0.3)]
    script = [keys("kira", *talk, ("C-c", 0.2)), run("kira", "echo $((6 * 7))nd"), done("kira")]
    score, requests = play("kira", script)
    assert score == 1 and "42nd" in last(requests[2])


@pytest.mark.parametrize("harness", ["terminus", "kira"])
def test_completion_must_be_claimed_twice_in_a_row(harness):
    score, requests = play(harness, [done(harness), run(harness, SOLVE), done(harness)])
    assert score == 1 and len(requests) == 4
    expected = ["once more"] if harness == "terminus" else ["Count the lines", "test engineer", "QA engineer"]
    assert all(words in last(requests[turn]) for words in expected for turn in (1, 3))


BAD_CALLS = {
    "called no tool": "",
    "cut off": Say("Let me", stop="length"),
    "no tool named bash": Say(tool_calls=[("bash", {})]),
    "not a complete JSON object": Say(tool_calls=[("execute_commands", '{"commands": [')]),
}
BAD_JSON = {
    "no JSON object": "I would count the lines.",
    "invalid or cut short": '{"commands": [{"keystrokes": "ls"}, {"keys',
    '"keystrokes"': '{"commands": ["ls"], "task_complete": true}',
    '"duration"': '{"commands": [{"keystrokes": "ls", "duration": -1}]}',
}


@pytest.mark.parametrize(
    ("harness", "provider", "replies"),
    [("terminus", "openai", BAD_JSON), ("kira", "openai", BAD_CALLS), ("kira", "anthropic", BAD_CALLS)],
)
def test_parse_errors_go_back_to_the_model(harness, provider, replies):
    score, requests = play(
        harness, [*replies.values(), run(harness, SOLVE), done(harness)], provider=provider
    )
    assert score == 1
    for complaint, request in zip(replies, requests[1:], strict=False):
        assert complaint in last(request)


@pytest.mark.parametrize("harness", ["terminus", "kira"])
def test_work_is_still_graded_when_the_model_stops_making_sense(harness):
    score, requests = play(harness, [run(harness, SOLVE), "Hmm."])
    assert (score, len(requests)) == (1, 6)


@pytest.mark.parametrize(("harness", "limit"), [("bash-loop", 2000), ("terminus", 10_000), ("kira", 30_000)])
def test_long_output_loses_its_middle(harness, limit):
    _, requests = play(harness, [run(harness, "seq 9000"), done(harness)])
    seen = last(requests[1])
    assert limit * 0.95 < len(seen) < limit + 100
    assert "\n2\n" in seen and "\n9000\n" in seen and "\n5000\n" not in seen


@pytest.mark.parametrize("claimed_window", [3000, 100_000], ids=["foreseen", "refused"])
@pytest.mark.parametrize("harness", ["terminus", "kira"])
def test_hands_over_when_context_runs_short(harness, claimed_window):
    side_calls = []

    def script(body):
        prompt = prompt_of(body)
        if body["messages"][0]["role"] != "system":
            side_calls.append(prompt)
            return ["the-notes", "the-questions", "the-answers"][len(side_calls) - 1]
        if not side_calls:
            return run(harness, "seq 1000 1290")
        return done(harness) if len(body["messages"]) > 2 else run(harness, SOLVE)

    score, requests = play(harness, script, window=3000, claimed_window=claimed_window)
    assert score == 1
    summarise, ask, answer = side_calls
    assert "seq 1000 1290" in summarise and "the-notes" in ask and "the-questions" in answer
    assert all(words in last(requests[-3]) for words in ("Count the lines", "the-notes", "the-answers"))
    assert len(requests[-3]["messages"]) == 2
    assert any(len(prompt_of(body)) >= 12_000 for body in requests) == (claimed_window > 3000)


def test_bash_loop_forgets_old_turns_that_do_not_fit():
    def script(body):
        if "\n4000\n" in last(body):
            return run("bash-loop", SOLVE)
        return run("bash-loop", "seq 4000" if "\n3000\n" in last(body) else "seq 3000")

    score, requests = play("bash-loop", script, window=500)
    assert score == 1 and "seq 3000" not in prompt_of(requests[-1])


@pytest.mark.parametrize(
    ("reply", "script"),
    [
        ("Sure!\n```bash\nls -l\npwd\n```\nThat lists them.\nDONE", "ls -l\npwd"),
        ("```\nls\n```", "ls"),
        ("```Bash \nls", "ls"),
        ("```bash ls -l```", "ls -l"),
        ("```text\n286\n```\n```sh\nls\n```\n```sh\npwd\n```", "ls"),
        ("```console\n$ wc -l a\n3 a\n```", "wc -l a"),
        ("```bash\nls\nDONE\n```", "ls"),
        ("```bash\nfor f in *; do\n  echo DONE\ndone\n```", "for f in *; do\n  echo DONE\ndone"),
        ("$ mv a b", "mv a b"),
        ("mv a b", "mv a b"),
        ("Run `mv a b` to rename `a`.", "mv a b"),
        ("```bash\nDONE\n```", ""),
        ("done", ""),
        ("I ran `rm -r old`. DONE", ""),
        ("I cannot do that.", ""),
    ],
)
def test_bash_loop_reads_sloppy_replies(reply, script):
    assert BASH_LOOP["script_in"](reply) == script


def test_each_choice_of_bash_loop_changes_what_the_model_sees():
    def last_prompt(source, reply):
        prompts, module = [], {}
        exec(source, module)
        ctx = SimpleNamespace(
            llm=lambda messages, system: prompts.append(repr([system, messages])) or reply,
            shell=lambda script, timeout: SimpleNamespace(output=script * 999, exit_code=0, timed_out=False),
        )
        module["Harness"](ctx).run("Count.")
        return prompts[-1]

    choices = Choices(SOURCES["bash-loop"])
    assert math.prod(map(len, choices.options.values())) == 648
    for name, options in choices.options.items():
        reply = {"ON_DONE": "DONE", "TURNS": "Hmm."}.get(name, "```\nseq 3000\n```\n```\npwd\n```")
        sources = [choices.with_values(choices.values | {name: option}) for option in options]
        assert len({last_prompt(source, reply) for source in sources}) == len(options), name


def test_bash_loop_can_start_with_a_look_at_the_files():
    source = SOURCES["bash-loop"].replace('= "nothing"\n', '= "contents"\n')
    assert "visits.txt:visitor 1014 came in" in last(play(source, ["DONE"])[1][0])


@given(st.text(), st.lists(st.text()), st.booleans())
def test_terminus_finds_its_json_among_other_text(prose, typed, complete):
    turn = {"commands": [{"keystrokes": text, "duration": 99} for text in typed], "task_complete": complete}
    reply = f"{prose} {{x}}\n```json\n{json.dumps(turn)}\n```{prose}"
    assert TERMINUS["parse"](reply) == ([(text, 60) for text in typed], complete)
