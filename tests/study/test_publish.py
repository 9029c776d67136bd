"""What is shared rebuilds the tables, can be verified, and holds none of the data."""

import shutil

from repro.report import write_report
from repro.study.verify import verify_study
from repro.testing import ChatServer
from tests.world import cli, harness, run, script, study


def quoting(search):
    search.evaluate(harness(top="# train-item 1 of the set is painted green"))
    search.evaluate(harness("raise ValueError(text)"))
    search.evaluate(harness(learn="raise ValueError(text)"))


def tables(folder):
    return {file.name: file.read_text() for file in [folder / "runs.csv", *folder.glob("tables/*")]}


def test_a_published_study(tmp_path):
    def optimize(search):
        quoting(search)
        search.evaluate(harness("return text.split()[-1]"))

    out, public = tmp_path / "out", tmp_path / "public"
    with ChatServer(script) as server:
        run(study(tmp_path, server, optimizers=["opro", optimize]), out)
        write_report(out, plots=False)
        published = cli("publish", out, public)
        assert published.stderr.count("which quotes an example") == 1
        assert tables(public) == tables(out)
        assert not [file for file in public.rglob("*.*") if b"of the set is painted" in file.read_bytes()]
        assert len(list(public.glob("opro-seed0/candidates/*/harness.py"))) == 4
        assert verify_study(public)[1]
        assert verify_study(public, optimizers=["opro"])[0][-1].startswith("1 of 1 ")
        stripped = shutil.copytree(public, tmp_path / "stripped")
        next(stripped.glob("harnesses/*.py")).unlink()
        lines, same = verify_study(stripped)
        assert (same, sum("NOT TESTED" in line for line in lines)) == (False, 1)
    for words in (["show", public, "opro"], ["diff", public, "opro", "seed"]):
        assert cli(*words).stdout.endswith("on single search examples.\n")
    assert "not an empty folder" in cli("publish", out, public).stderr
