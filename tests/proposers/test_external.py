import time

import pytest

from repro.errors import AwaitingAnswer, ReproError
from repro.proposers.base import AgentSettings, Workplace
from repro.proposers.blocking import detached
from repro.proposers.external import open_proposer
from tests.proposers.calls import FILES, GOOD, SEED, TRACE, make_call


def external(folder, wait=False):
    return open_proposer(Workplace(AgentSettings(wait=wait), folder))


def posted(folder, *calls):
    with pytest.raises(AwaitingAnswer, match=r"REQUEST\.md"):
        external(folder).answer(calls)
    return sorted(folder.iterdir())


def test_a_request_is_self_contained_and_nothing_is_taken_before_done(tmp_path):
    (folder,) = posted(tmp_path, make_call(count=2))
    request = (folder / "REQUEST.md").read_text()
    assert all(part in request for part in ("THE TASK", "IMPROVE IT", "out/candidate_2.py", "`DONE`"))
    assert (folder / "history" / TRACE).read_text() == FILES[TRACE]
    (folder / "out/candidate_1.py").write_text(GOOD[:14])
    assert posted(tmp_path, make_call(count=2)) == [folder]
    (folder / "out/candidate_1.py").write_text(GOOD)
    (folder / "answer.md").write_text("Raised K.")
    (folder / "DONE").touch()
    for _ in ("taken", "taken again after a kill"):
        call = make_call(count=2)
        (answer,) = external(tmp_path).answer([call])
        assert (answer.text, answer.sources, len(answer.rejected)) == ("Raised K.", [GOOD], 1)
        assert (call.account.spent.usd, call.account.spent.unmetered) == (None, 1)


def test_a_batch_is_posted_at_once_and_takes_either_form_of_answer(tmp_path):
    calls = [make_call("propose", name=f"run-{n}") for n in range(3)]
    reply, file, passed = posted(tmp_path, *calls)
    (reply / "answer.md").write_text(f"```python\n{GOOD}```\n")
    (file / "out/candidate_1.py").write_bytes(SEED.replace("\n", "\r\n").encode("utf-8-sig"))
    (passed / "answer.md").touch()
    for folder in (reply, file):
        (folder / "DONE").touch()
    posted(tmp_path, *calls)
    (passed / "DONE").touch()
    assert [answer.sources for answer in external(tmp_path).answer(calls)] == [[GOOD], [SEED], []]


def test_an_answer_is_not_taken_for_a_changed_request(tmp_path):
    (folder,) = posted(tmp_path, make_call())
    (folder / "out/candidate_1.py").write_text(GOOD)
    (folder / "DONE").touch()
    assert len(posted(tmp_path, make_call(files=FILES | {TRACE: "another trace"}))) == 2


@pytest.mark.parametrize(("file", "cause"), [("answer.md", "not UTF-8"), ("answer.txt", r"no answer\.md")])
def test_a_slip_is_named_and_loses_nothing(tmp_path, file, cause):
    (folder,) = posted(tmp_path, make_call("ask"))
    (folder / file).write_text("café", encoding="utf-16")
    (folder / "DONE").touch()
    with pytest.raises(ReproError, match=cause):
        external(tmp_path).answer([make_call("ask")])
    (folder / "answer.md").write_text("café", encoding="utf-8")
    assert external(tmp_path).answer([make_call("ask")])[0].text == "café"


def test_many_runs_wait_at_once_and_go_on_in_any_order(tmp_path):
    proposer = external(tmp_path, wait=True)
    runs = [detached(lambda n=n: proposer.answer([make_call("ask", name=f"run-{n}")])) for n in range(3)]
    while len(folders := sorted(tmp_path.glob("run-*"))) < 3:
        time.sleep(0.01)
    for n in (2, 0, 1):
        assert not runs[n].done()
        (folders[n] / "answer.md").write_text(f"answer {n}")
        (folders[n] / "DONE").touch()
        assert runs[n].result(30)[0].text == f"answer {n}"
