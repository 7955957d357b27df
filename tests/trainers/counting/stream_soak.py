"""Soak test, `python -m tests.trainers.counting.stream_soak [SECONDS]`: a looped stream on loopback.

The camera drops out, and the count is killed twice, the second time while the camera is down. The kills come
early, so that the last process runs long enough to show a memory leak.
"""

import csv
import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.measurement import build_command
from synth.datasets.video_reader import open_video
from synth.errors import InputError
from tests.synth.datasets.videos import write_video
from tests.trainers.counting.rtsp_server import CREDENTIALS, serve_rtsp, wait_until
from tests.trainers.square_datasets import draw_squares, write_square_detector
from trainers import get_status
from trainers.tiling import Tiling

DURATION_S, KILL_FRACTIONS, POLL_S = 3600, (0.1, 0.25), 1
SIZE, FPS, LOOP_S = (96, 96), 10, 6
REGIONS = "--line=left=0,48,30,48", "--line=right=30,48,60,48,up", "--zone=trough=64,30,96,62"
LOOPS_PER_CONNECTION, OUTAGE_S = 9, 14
EVIDENCE_MB, MAX_GROWTH = 0.5, 1.03  # the ratio of late to early peak RSS


def draw_loop_frame(index):
    """A goose crosses `left`, a duck crosses `right` while hidden, and a goose passes through `trough`."""
    squares = [(0, 10, 10 + 2 * index), (0, 76, 10 + 2 * index)] if index < 35 else []
    if index < 35 and not 11 <= index < 23:
        squares.append((1, 42, 76 - 2 * index))
    return draw_squares(squares, SIZE)


@dataclass
class LoopingCamera:
    clip: Path
    down_until_s: float = 0
    connection_count: int = 0
    started_loop_count: int = 0
    completed_loop_count: int = 0

    def play_session(self, session):
        """Play some loops. Then close the connection, or leave it silent and be unavailable, by turns."""
        if (origin_s := time.monotonic()) < self.down_until_s:
            return
        self.connection_count += 1
        for index in range(LOOPS_PER_CONNECTION):
            self.started_loop_count += 1
            session.send_video(self.clip, index * LOOP_S, origin_s)
            self.completed_loop_count += 1
        time.sleep(OUTAGE_S * (self.connection_count % 2))


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_state(output_directory):
    with suppress(InputError):
        return get_status(output_directory).state
    return "missing"


def run_soak(directory, duration_s=DURATION_S):
    """Return the measured figures, and the conditions that failed."""
    frames = list(map(draw_loop_frame, range(FPS * LOOP_S)))
    camera = LoopingCamera(
        write_video(directory / "loop.h264", frames, pix_fmt="yuv444p", fps=FPS, options={"qp": "0"})
    )
    model = write_square_detector(directory / "squares.onnx", Tiling.without_tiles(SIZE[0]))
    out, log_path = directory / "out", directory / "log.txt"
    command = build_command(
        "count", "env:CAMERA_URL", "--model", model, *REGIONS, "--evidence-mb", EVIDENCE_MB, "--out", out
    )
    states, snapshots, cpu_s = Counter(), [], 0
    with serve_rtsp(camera.play_session) as host, log_path.open("w") as log:
        environment = os.environ | {"CAMERA_URL": f"rtsp://{CREDENTIALS}@{host}/live"}
        start_s = time.monotonic()
        for index, fraction in enumerate((*KILL_FRACTIONS, 1)):
            samples = []  # anonymous RSS, which the kernel cannot reclaim, and the file descriptor count
            with psutil.Popen(command, env=environment, stdout=log, stderr=log) as process:
                try:
                    wait_until(lambda: read_state(out) not in ("missing", "dead"))
                    if index == len(KILL_FRACTIONS):
                        wait_until(lambda: read_state(out) == "camera_down")
                        camera.down_until_s = time.monotonic() + OUTAGE_S
                    wait_until(lambda: read_state(out) == "counting")
                    while time.monotonic() - start_s < fraction * duration_s or len(samples) < 2 * LOOP_S:
                        time.sleep(POLL_S)
                        states[read_state(out)] += 1
                        memory = process.memory_info()
                        samples.append((memory.rss - memory.shared, process.num_fds()))
                    cpu_s += sum(process.cpu_times()[:2])
                    has_torch = any("libtorch" in mapping.path for mapping in process.memory_maps())
                    snapshots.append((get_status(out).figures["in"], (out / "events.csv").read_bytes()))
                    if fraction == 1:
                        process.terminate()
                        process.wait(30)
                finally:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            states[read_state(out)] += 1
            camera.down_until_s = float("inf") if index == len(KILL_FRACTIONS) - 1 else 0
        elapsed_s = time.monotonic() - start_s

    events, totals = read_table(out / "events.csv"), json.loads((out / "events.json").read_text())
    counts = Counter((event["line"], event["class_name"], event["direction"]) for event in events)
    hourly_in_count = sum(int(row["in"]) for row in read_table(out / "hourly.csv"))
    clips = sorted((out / "evidence").iterdir())
    with open_video(clips[-1]) as video:
        clip_frame_count = sum(1 for _ in video)
    quarter = len(samples) // 4
    (early_rss, early_fds), (late_rss, late_fds) = (
        map(max, zip(*part, strict=True)) for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    figures = {
        "elapsed_s": round(elapsed_s),
        "cores": round(cpu_s / elapsed_s, 3),
        "connections": camera.connection_count,
        "loops_completed": camera.completed_loop_count,
        "loops_started": camera.started_loop_count,
        "events": {" ".join(key): value for key, value in counts.items()},
        "doubtful": totals["doubtful"],
        "visits": totals["zones"]["trough"]["visits"],
        "in_at_kills": [in_count for in_count, _ in snapshots[:-1]],
        "clips_named": len({event["evidence"] for event in events} - {""}),
        "clips_kept": len(clips),
        "clip_bytes": sum(path.stat().st_size for path in clips),
        "peak_rss_mb": [round(early_rss / 1e6, 1), round(late_rss / 1e6, 1)],
        "peak_file_descriptors": [early_fds, late_fds],
        "state_samples": dict(states),
    }
    # A kill can precede the recording of the loop in progress, and the server notices it a frame or two late.
    expected_counts = range(camera.completed_loop_count - len(KILL_FRACTIONS), camera.started_loop_count + 1)
    log_content, password = (out / "events.csv").read_bytes(), CREDENTIALS.partition(":")[2].encode()
    conditions = {
        "A recorded event was lost.": all(log_content.startswith(content) for _, content in snapshots),
        "The totals differ from the log.": totals["in"]
        == hourly_in_count
        == len(events)
        == get_status(out).figures["in"],
        "A line or class is wrong.": counts.keys() == {("left", "goose", "in"), ("right", "duck", "in")},
        "A count is wrong.": all(value in expected_counts for value in (*counts.values(), figures["visits"])),
        "A doubtful crossing has no clip.": all(event["evidence"] for event in events if event["doubt"]),
        "The clips exceed their budget.": clip_frame_count and figures["clip_bytes"] <= EVIDENCE_MB * 1e6,
        "The memory grew.": late_rss <= MAX_GROWTH * early_rss and late_fds <= early_fds + 2,
        "A state was misreported.": (states["dead"], states["stopped"], states["stalled"]) == (2, 1, 0),
        "The count loaded torch.": not has_torch,
        "The password was written.": not any(
            password in path.read_bytes() for path in (log_path, *out.rglob("*.*"))
        ),
    }
    return figures, [error for error, is_met in conditions.items() if not is_met]


def main():
    with tempfile.TemporaryDirectory() as directory:
        figures, errors = run_soak(Path(directory), *map(float, sys.argv[1:]))
    print(json.dumps(figures, indent=1), *errors, sep="\n")
    sys.exit(bool(errors))


if __name__ == "__main__":
    main()
