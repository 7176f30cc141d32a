import io
import sys

import numpy as np

import regraft
from regraft.optimizer.views import progress
from support.graphs import parse


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_write_reports_its_bytes_in_order(tmp_path):
    reports = []
    module = parse("a = Const(random:f32[100,100])\nb = Const(random:f32[100,100])\ny = AddV2(a, b)")
    regraft.save(module, tmp_path / "out.pb", progress=lambda *report: reports.append(report))
    done, totals = zip(*reports, strict=True)
    assert set(totals) == {(tmp_path / "out.pb").stat().st_size}
    assert len(done) == 2
    assert (np.diff([0, *done]) >= 40_000).all()


def test_a_bar_appears_only_on_a_terminal_and_only_after_a_while(monkeypatch):
    with progress.byte_progress("Writing") as report:
        assert report is None
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    for patience, shown in ((60, False), (0, True)):
        monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
        with progress.byte_progress("Writing [red]out") as report:
            report(1, 2)
        assert ("Writing [red]out" in screen.getvalue()) == shown
