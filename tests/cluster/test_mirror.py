import random

import pytest

from repro.cluster import mirror
from repro.storage import Appender, read_lines, write_text


def files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("seed", range(5))
def test_a_step_never_arrives_before_its_files_and_no_trace_is_sent_twice(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(mirror, "BATCH_BYTES", 1)
    rng, worker, driver = random.Random(seed), tmp_path / "worker", tmp_path / "driver"
    journal, watcher, sent = Appender(worker / mirror.JOURNAL), mirror.Mirror(worker), []
    for step in range(30):
        place = f"candidates/{rng.randrange(4)}"
        trace = f"{place}/traces/{rng.choice(['', 'task/'])}{step}.txt"
        write_text(worker / trace, f"步骤\r\n{step}")
        write_text(worker / place / "scores.json", "x" * step)
        journal.add(trace)
        write_text(worker / mirror.RECORD, str(step))
        if rng.random() < 0.5:
            for batch in watcher.changes():
                mirror.apply(driver, batch)
                sent += [piece.name for piece in batch if "/traces/" in piece.name]
                assert all(line.decode().strip('"\n') in sent for line in read_lines(driver / mirror.JOURNAL))
            assert files(driver) == files(worker)
    journal.close()
    assert len(sent) == len(set(sent)) > 0


def test_a_line_that_a_kill_cut_short_is_replaced(tmp_path):
    worker, driver = tmp_path / "worker", tmp_path / "driver"
    write_text(driver / mirror.JOURNAL, '1\n"cut sh')
    for batch in mirror.Mirror(driver).changes():
        mirror.apply(worker, batch)
    watcher = mirror.Mirror(worker)
    watcher.skip()
    write_text(worker / mirror.JOURNAL, (worker / mirror.JOURNAL).read_text() + "2\n")
    for batch in watcher.changes():
        mirror.apply(driver, batch)
    assert (driver / mirror.JOURNAL).read_text() == "1\n2\n"
