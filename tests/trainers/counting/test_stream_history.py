import csv
import json
import os
import resource
import socket
import subprocess
import time
from datetime import datetime

import numpy as np
import pytest

from synth.datasets.video_reader import open_video
from synth.errors import InputError
from trainers.counting import status, stream_history
from trainers.counting.csv_log import CsvLog, format_utc
from trainers.counting.evidence import EvidenceRecorder
from trainers.counting.regions import Regions
from trainers.counting.stream_history import LOG_COLUMNS, StreamHistory
from trainers.counting.structures import Observation, TrackedFrame
from trainers.counting.totals import summarise_crossings

SETTINGS = {"camera": "rtsp://127.0.0.1", "frame_size": "96x96", "model": "geese.onnx", "rules": "{}"}
TIME_UTC = "2026-10-25T00:30:00.000+00:00"


def start_session(directory, line="gate=0,5,90,5", zone=None, **settings):
    history = StreamHistory(directory, Regions.from_options(line, zone))
    history.start_session(SETTINGS | settings, TIME_UTC)
    return history


def add_event(history, time_utc=TIME_UTC, line="gate", class_name="goose"):
    cells = {"direction": "in", "line": line, "class_name": class_name, "time_utc": time_utc}
    history.add_row("events", dict.fromkeys(LOG_COLUMNS["events"], "") | cells)


def flush_logs(history):
    for csv_log in history.logs.values():
        csv_log.flush_rows()


def read_hourly_rows(history, *columns, name="hourly.csv"):
    rows = csv.DictReader(history.format_hourly_tables()[name].splitlines())
    return [" ".join(row[column] for column in columns) for row in rows]


@pytest.fixture
def set_time_zone():
    def set_variable(name):
        patch.setenv("TZ", name)
        time.tzset()
        stream_history._get_local_hour.cache_clear()

    with pytest.MonkeyPatch.context() as patch:
        yield set_variable
    time.tzset()
    stream_history._get_local_hour.cache_clear()


@pytest.mark.parametrize(
    ("time_zone", "expected"),
    [
        ("CET-1CEST,M3.5.0,M10.5.0/3", ["2026-10-25T02:00+02:00 2 1800", "2026-10-25T02:00+01:00 1 600"]),
        ("NPT-5:45", ["2026-10-25T06:00+05:45 3 2400"]),
    ],
)
def test_hours_are_local_across_daylight_saving_and_a_clock_step(
    tmp_path, set_time_zone, time_zone, expected
):
    set_time_zone(time_zone)
    history = start_session(tmp_path)
    for time_text in "00:59:59", "01:00:00", "00:40:00":  # the clock is set back before the last one
        add_event(history, f"2026-10-25T{time_text}.000+00:00")
    history.add_coverage(1, datetime.fromisoformat(TIME_UTC).timestamp(), 2400)
    assert read_hourly_rows(history, "hour", "in", "observed_s") == expected


def test_totals_continue_by_name_when_lines_and_model_change(tmp_path, caplog):
    history = start_session(tmp_path, ["=gate=0,5,90,5", "007=0,9,90,9"])
    add_event(history, line="=gate", class_name='@"a",b')
    add_event(history, line="007")
    flush_logs(history)
    history = start_session(tmp_path, ["=gate=0,7,90,7", "new=0,9,90,9"], model="ducks.onnx")
    history.add_coverage(2, datetime.fromisoformat(TIME_UTC).timestamp(), 60)
    assert summarise_crossings([history.totals.crossings["=gate"]])["in"] == 1
    assert read_hourly_rows(history, "line", "in", "observed_s") == ["'=gate 1 60", "007 1 0", "new 0 60"]
    assert "model, from geese.onnx to ducks.onnx" in caplog.text
    with pytest.raises(InputError, match="would reverse IN and OUT"):
        start_session(tmp_path, "007=0,9,90,9,up")


def test_zone_figures_are_split_by_hour_and_replayed(tmp_path, set_time_zone):
    set_time_zone("UTC0")
    history = start_session(tmp_path, None, "trough=0,0,90,90")
    row = {"zone": "trough", "session": 1, "time_utc": "2026-10-25T00:59:50.000+00:00"}
    row |= {"dwell_s": 30.0, "duration_s": 30.0, "occupancy": 2}
    for table in "visits", "occupancy":
        history.add_row(table, dict.fromkeys(LOG_COLUMNS[table], "") | row)
    history.logs["coverage"].add_row(row | {"time_s": 0, "duration_s": 50})
    flush_logs(history)
    columns = "visits", "total_dwell_s", "mean_occupancy", "max_occupancy", "observed_s"
    rows = read_hourly_rows(start_session(tmp_path), *columns, name="hourly_zones.csv")
    assert rows == ["1 30.0 2.0 2 10", "0 0.0 1.0 2 40"]


@pytest.mark.parametrize("padding", [b"", b"\0" * 9])  # a power failure can leave zeros
def test_log_cut_at_any_byte_keeps_exactly_its_complete_rows(tmp_path, padding, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path, columns, row = tmp_path / "log.csv", ("name", "time_utc"), {"name": 'é,"x', "time_utc": TIME_UTC}
    csv_log = CsvLog(path, columns)
    csv_log.add_row(row), csv_log.add_row(row), csv_log.flush_rows()
    content = path.read_bytes()
    for size in range(len(content) + 1):
        path.write_bytes(content[:size] + padding)
        csv_log, rows = CsvLog(path, columns), []
        csv_log.add_row(row), csv_log.flush_rows(), csv_log.replay_rows(rows.append)
        with path.open(encoding="utf-8", newline="") as file:
            assert rows == list(csv.DictReader(file)) == [row] * (content[:size].count(b"+00:00") + 1), size


def test_partial_write_is_rolled_back_and_retried(tmp_path):
    csv_log, limits = CsvLog(tmp_path / "log.csv", ["time_utc"]), resource.getrlimit(resource.RLIMIT_FSIZE)
    csv_log.flush_rows(), csv_log.add_row({"time_utc": TIME_UTC})
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(OSError):
            csv_log.flush_rows()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert csv_log.path.read_text().split() == ["time_utc"]
    csv_log.flush_rows()
    assert csv_log.path.read_text().split() == ["time_utc", TIME_UTC]


def test_long_replay_reports_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.counting.csv_log.PROGRESS_ROW_COUNT", 2)
    history, calls = start_session(tmp_path), []
    for _ in range(6):
        add_event(history)
    flush_logs(history)
    StreamHistory(tmp_path, Regions.from_options("gate=0,5,90,5"), lambda: calls.append(None))
    assert len(calls) == 3


def test_invalid_row_is_reported_and_an_edited_header_is_an_error(tmp_path, caplog):
    add_event(history := start_session(tmp_path))
    flush_logs(history)
    header, row = (path := tmp_path / "events.csv").read_text().splitlines(keepends=True)
    path.write_text(
        "\ufeff" + header + '1,"2\n' + row.replace("2026-10-25T", "25/10/26 ") + "\n" + row, "utf-8"
    )
    assert start_session(tmp_path).totals.crossings["gate"].total() == 1
    assert "2 invalid rows, the first in line 2" in caplog.text
    path.write_text(content := (header + row.strip()[:-3]).replace(",", ";"))
    with pytest.raises(InputError, match="was edited"):
        start_session(tmp_path)
    assert path.read_text() == content


def record_evidence(directory, session_number, budget_bytes, crossing_times_s, duration_s):
    """Return the clip of each crossing. The brightness of a frame is 4 times its time."""
    recorder = EvidenceRecorder(directory, budget_bytes, Regions.from_options("0,5,40,5"), (320, 32), 2)
    names = []
    for index in range(2 * duration_s):
        tracks = TrackedFrame(index + 1, index / 2, [Observation(1, 0, 0, 9, 9)])
        recorder.add_frame(np.full((32, 320, 3), 2 * index, np.uint8), tracks)
        if (time_s := tracks.time_s - 1) in crossing_times_s:
            event = {
                "time_s": time_s,
                "time_utc": format_utc(1e9 - session_number),
                "session": session_number,
            }
            names.append(
                recorder.request_clip(event | {"track_id": 1, "direction": "in", "doubt": "long_gap"})
            )
        recorder.write_clips(tracks.time_s)
    return [directory / name for name in names]


def test_evidence_clips_surround_the_crossing_and_the_oldest_are_deleted(tmp_path):
    first, shared, second = record_evidence(tmp_path, 1, 1e6, [5, 6, 12], 16)
    with open_video(second) as video:
        times_s = [frame.to_rgb()[-1, -1, 1] / 4 for frame in video]
    assert first == shared != second and times_s == pytest.approx(np.arange(9, 15.5, 0.5), abs=0.6)
    (users_file := tmp_path / "evidence" / "keep.mp4").write_text("not a clip")
    (third,) = record_evidence(tmp_path, 2, 2.5 * second.stat().st_size, [5], 9)
    assert set(first.parent.iterdir()) == {second, third, users_file}


def test_status_tells_counting_from_stalled_and_dead(synth, tmp_path, monkeypatch):
    assert synth("status", tmp_path).status == 2
    status.write_status(tmp_path, "counting", {})
    document = json.loads((path := tmp_path / "status.json").read_text())
    with subprocess.Popen(["true"]) as exited:
        pass
    for changes, expected in [
        ({}, (0, "counting")),
        ({"state": "camera_down"}, (1, "camera_down")),
        ({"monotonic_s": document["monotonic_s"] - 61}, (1, "stalled")),
        ({"monotonic_s": document["monotonic_s"] + 1e6}, (1, "dead")),
        ({"pid": exited.pid}, (1, "dead")),
        ({"pid": exited.pid, "state": "stopped"}, (1, "stopped")),
    ]:
        path.write_text(json.dumps(document | changes))
        result = synth("status", tmp_path, "--json")
        assert (result.status, json.loads(result.out)["state"]) == expected


def test_watchdog_is_notified(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path is limited to about 100 bytes
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind("notify")
        server.settimeout(5)
        status.notify_watchdog()
        assert server.recv(100) == b"WATCHDOG=1"
