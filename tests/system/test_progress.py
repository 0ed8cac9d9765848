"""Long work shows its progress, and quick work is silent."""

import logging
from itertools import count

from jaxmt.system import progress


def lines_logged(monkeypatch, caplog, seconds_each, total):
    clock = count(0, seconds_each)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(logging.getLogger("jaxmt"), "propagate", True)
    with caplog.at_level(logging.INFO, "jaxmt"):
        assert list(progress.with_progress(range(9), total, "pairs")) == list(range(9))
    return caplog.messages


def test_a_line_comes_every_ten_seconds_but_not_at_the_end(monkeypatch, caplog):
    assert lines_logged(monkeypatch, caplog, 4, 9) == ["3 of 9 pairs done", "6 of 9 pairs done"]


def test_an_unknown_total_is_left_out(monkeypatch, caplog):
    assert lines_logged(monkeypatch, caplog, 2, None) == ["5 pairs done"]


def test_quick_work_logs_nothing(monkeypatch, caplog):
    assert lines_logged(monkeypatch, caplog, 1, 9) == []
