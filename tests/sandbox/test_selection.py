import sysconfig
from pathlib import Path

import numpy
import pytest

from repro import sandbox
from repro.errors import ReproError
from repro.sandbox import seccomp, selection


def test_the_self_test_fails_without_confinement():
    if not seccomp.supported():
        pytest.skip("needs Linux")
    assert selection.self_test("none") == "it let a process read a private file"


def test_a_forced_back_end_is_used(backend):
    assert (sandbox.backend(), sandbox.opted_out()) == (backend, False)


def test_a_misspelt_back_end_is_named(monkeypatch):
    monkeypatch.setenv("REPRO_SANDBOX", "landlok")
    with pytest.raises(ReproError, match="the nearest is 'landlock'"):
        sandbox.backend()


def test_without_a_back_end_commands_need_the_opt_out(monkeypatch, tmp_path):
    monkeypatch.setattr(selection, "self_test", lambda name: "broken")
    monkeypatch.setenv("REPRO_SANDBOX", "bubblewrap")
    with pytest.raises(ReproError, match=r"does not work here \(broken\)"):
        sandbox.backend()
    monkeypatch.delenv("REPRO_SANDBOX")
    assert sandbox.backend() == "none"
    with pytest.raises(ReproError, match="install bubblewrap"):
        sandbox.run(["true"], cwd=tmp_path, timeout=60)
    monkeypatch.setenv("REPRO_SANDBOX", "off")
    assert sandbox.opted_out()
    assert sandbox.run(["echo", "hi"], cwd=tmp_path, timeout=60).stdout == "hi\n"


@pytest.mark.parametrize("variable", ["REPRO_DATA", "REPRO_CACHE"])
def test_private_folders_under_an_exposed_path_are_refused(backend, monkeypatch, variable):
    monkeypatch.setenv(variable, str(Path(numpy.__file__).with_name("mine")))
    with pytest.raises(ReproError, match="model-written code can read"):
        sandbox.python("", memory_mb=512, pass_fds=[], stderr=2)


def test_require_hidden_follows_links(tmp_path):
    sandbox.require_hidden(tmp_path / "labels.csv")
    sandbox.require_hidden(Path(sysconfig.get_path("purelib"), "repro", "labels.csv"))
    (tmp_path / "link").symlink_to("/usr/share")
    with pytest.raises(ReproError, match="lies under /usr/share"):
        sandbox.require_hidden(tmp_path / "link" / "labels.csv")
