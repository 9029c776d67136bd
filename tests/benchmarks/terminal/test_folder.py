import pytest

from repro import ReproError
from repro.benchmarks.terminal.folder import read_task, read_tasks


def test_both_spellings_give_the_same_settings(write_task):
    older = write_task("older", 'version = "1.0"\n[environment]\nmemory = "1.5G"\nallow_internet = false')
    newer = write_task("newer", '[environment]\nmemory_mb = 1536\nnetwork_mode = "no-network"\ngpus = 0')
    for folder in (older, newer):
        machine = read_task(folder).environment
        assert (machine.memory_mb, machine.allow_internet) == (1536, False)
    assert read_task(write_task("silent", "[environment]")).environment.allow_internet


def test_the_canary_is_not_shown_to_the_agent(write_task):
    text = "<!-- a canary line -->\n# CANARY 123\n\n# Feed the canary\nNow.\n"
    assert read_task(write_task(files={"instruction.md": text})).instruction == "# Feed the canary\nNow."


def test_settings_and_instructions_saved_on_windows_read_the_same(write_task):
    files = {"task.toml": "\ufeff[agent]\r\ntimeout_sec = 7\r\n", "instruction.md": "\ufeffOne.\r\nTwo.\r\n"}
    task = read_task(write_task(files=files))
    assert (task.agent.timeout_sec, task.instruction) == (7, "One.\nTwo.")


def test_host_variables_never_reach_a_task(write_task, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    task = read_task(write_task(toml='[verifier.env]\nKEY = "${SECRET:-none}"'))
    assert task.verifier.env == {"KEY": "none"}


@pytest.mark.parametrize(
    ("toml", "files", "message"),
    [
        ("[environment]\ngpus = 1", {}, "a GPU"),
        ('[[steps]]\nname = "one"', {}, "several steps"),
        ('[[environment.mcp_servers]]\nname = "x"\n[environment]', {}, "MCP servers"),
        ('[environment]\nnetwork_mode = "allowlist"', {}, "network_mode = 'allowlist'"),
        ('[environment]\nos = "windows"', {}, "windows"),
        ("[verifier.environment]\ncpus = 1", {}, "separate verifier"),
        ('[verifier.env]\nKEY = "${SECRET}"', {}, "host's variable"),
        ("", {"environment/docker-compose.yaml": ""}, "Docker Compose"),
        ('[environment]\nmemory = "lots"', {}, "such as"),
        ('[environment]\ndocker_image = "--privileged"', {}, "docker_image"),
        ("[agent]\ntimeout_sec = -1", {}, "agent.timeout_sec"),
        ("[agent", {}, "not valid TOML"),
        ("", {"instruction.md": " \n"}, "is empty"),
        ("", {"instruction.md": "Go.".encode("utf-16")}, "not UTF-8"),
        ("", {"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}, "LF line ends"),
    ],
)
def test_what_cannot_run_as_written_is_refused_by_name(write_task, toml, files, message):
    with pytest.raises(ReproError, match=message):
        read_task(write_task(toml=toml, files=files))


@pytest.mark.parametrize("missing", ["task.toml", "instruction.md", "tests/test.sh"])
def test_an_incomplete_task_is_not_skipped_in_silence(write_task, missing):
    write_task("whole")
    (write_task("part") / missing).unlink()
    with pytest.raises(ReproError, match=missing):
        read_tasks(write_task("whole").parent)


def test_tasks_are_found_at_any_depth_and_names_must_differ(write_task):
    root = write_task("b").parent
    write_task("deep/a", files={"environment/task.toml": ""})
    assert [task.name for task in read_tasks(root)] == ["a", "b"]
    write_task("deep/b")
    with pytest.raises(ReproError, match="same name"):
        read_tasks(root)
