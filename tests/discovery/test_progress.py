import io

import pytest

import fedextend as fx
from fedextend.discovery import progress
from fedextend.discovery.progress import Progress


@pytest.fixture
def wait(monkeypatch):
    """Moves a made-up clock on, with a tick for each second."""
    clock = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])

    def wait(bar, seconds):
        for _ in range(seconds):
            clock[0] += 1
            bar._tick()

    return wait


def test_a_long_batch_is_foretold_and_lines_thin_out(wait, capsys):
    bar = Progress("FedPC")
    bar.begin_batch("depth 0", 100)
    wait(bar, 3)
    assert capsys.readouterr().err == ""
    bar.begin_batch("depth 1", 120_000)
    wait(bar, 1)
    line = "FedPC: depth 1, 120,000 tests, about 60 min (4 s since the start)\n"
    assert capsys.readouterr().err == line
    wait(bar, 3600)
    assert 10 < capsys.readouterr().err.count("\n") < 40


@pytest.mark.parametrize("estimator", [fx.FedPC, fx.FedFCI, fx.FedCSL])
def test_lines_appear_only_when_asked_for_and_the_run_is_long(estimator, fed, monkeypatch, capsys):
    estimator(show_progress=False).fit(fed)
    capsys.readouterr()
    estimator().fit(fed)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_TICK", 1e-4)
    monkeypatch.setattr(progress, "_LONG", 0)
    estimator(show_progress=False, n_resamples=2).fit(fed)
    assert capsys.readouterr().err == ""
    estimator(n_resamples=2).fit(fed)
    said = capsys.readouterr()
    assert "Resampling, " in said.err
    assert "\r" not in said.err
    assert said.out == ""


def test_a_terminal_gets_a_bar(fed, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    fx.FedPC(n_resamples=2).fit(fed)
    assert "\rFedPC: depth 0, 45 tests" in terminal.getvalue()
    assert "0/2" in terminal.getvalue()
