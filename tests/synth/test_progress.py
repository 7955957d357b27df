import io
import logging
import sys
from types import SimpleNamespace

import pytest

from synth import progress
from synth.progress import LogThrottle, ProgressReporter, track_progress

HOUR_S = 3600


@pytest.fixture
def clock(monkeypatch, caplog):
    """A fake clock that advances only when a test changes `now_s`."""
    clock = SimpleNamespace(now_s=1000)
    monkeypatch.setattr(progress, "monotonic", lambda: clock.now_s)
    monkeypatch.setattr(progress, "LOG_THROTTLE", LogThrottle())
    caplog.set_level(logging.INFO, "synth")
    return clock


def test_six_hour_task_logs_under_100_lines_at_bounded_intervals(clock, caplog, capsys):
    log_times_s = [clock.now_s]
    for _ in track_progress(range(10_800), "Rendering", "frames"):
        if len(caplog.messages) == len(log_times_s):
            log_times_s.append(clock.now_s)
        clock.now_s += 2
    assert caplog.messages[1] == "Rendering: 9 of 10,800 frames, about 5:59:42 left"
    assert len(caplog.messages) == 86
    assert (
        max(
            end_s - start_s
            for start_s, end_s in zip(log_times_s, [*log_times_s[1:], clock.now_s], strict=True)
        )
        <= 302
    )
    assert capsys.readouterr().err == ""


def test_many_short_tasks_log_no_more_than_one_long_task(clock, caplog):
    for _ in range(1080):
        for _ in track_progress(range(10), "gate.mp4", "frames"):
            clock.now_s += 2
    assert 50 < len(caplog.messages) < 100


def test_short_task_is_not_logged(clock, caplog):
    assert list(track_progress("abc", "Verifying", "files")) == ["a", "b", "c"]
    assert caplog.messages == []


def test_eta_excludes_initial_count_and_start_up_time(clock, caplog):
    with ProgressReporter("sim", "steps", total=1000, initial_count=900) as steps:
        clock.now_s += 500
        steps.advance()
        clock.now_s, steps.status_text = clock.now_s + 54, "loss 1.50"
        steps.advance(9)
    assert caplog.messages == [
        "sim: 901 of 1,000 steps",
        "sim: 910 of 1,000 steps, loss 1.50, about 09:00 left",
    ]


@pytest.mark.parametrize("total", [None, 2])
def test_eta_is_omitted_when_total_is_unknown_or_exceeded(clock, caplog, total):
    with ProgressReporter("gate", "frames", total) as frames:
        clock.now_s += HOUR_S
        frames.advance(5)
    assert caplog.messages == ["gate: 5 frames"]


def test_terminal_shows_a_bar_instead_of_log_lines(clock, caplog, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_S", 0)
    for _ in track_progress(range(3), "Rendering", "frames"):
        clock.now_s += HOUR_S
    assert "\rRendering:" in terminal.getvalue() and caplog.messages == []
