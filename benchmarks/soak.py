"""Soak test, `python -m benchmarks.soak [FRAMES]`: a long render whose workers and command get killed."""

import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.measurement import build_command, count_records
from synth import verify
from synth.datasets.manifest import read_manifest

FRAMES = 10_000
FRAMES_PER_KILL = 250  # of a worker, on average
RESTARTS_AT = (0.1, 0.25)  # fractions of the frames; early, so that the last run can show a memory leak
MAX_GROWTH = 1.05  # ratio of late to early peak RSS
POLL_S = 0.25

# `place` names the environment file, YARD. Its `sky_share` is the sky's fraction of the ground irradiance.
RECIPE = """\
image: {width: 64, height: 64}
place: yard.yaml
animals: {species: landes_goose, count: [1, 3], postures: wing_spreading}
camera: {mount: {height_m: [1.5, 2], tilt_deg: 60}, focal_mm: [28, 40]}
"""
YARD = """\
length_m: 8
width_m: 6
ground: earth
materials: {earth: {mapping: floor, colour: "#6b5a40"}}
lighting: {lamps: {sky_share: 0.6, lamps: {count: 1, height_m: 2.8}}}
"""


@dataclass
class SoakResult:
    frames: int
    worker_kill_count: int = 0
    # RSS by process name and completed frame count, in the last run, where one worker is never killed.
    resident_bytes: defaultdict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    errors: list[str] = field(default_factory=list)

    def get_peak_memory(self, process: str) -> tuple[int, int]:
        """Return the peak RSS in the last run's second quarter (after warm-up) and in its last quarter."""
        rss_by_frame = self.resident_bytes[process]
        first, quarter = min(rss_by_frame), (self.frames - min(rss_by_frame)) / 4
        early_peak = max(
            rss for record_count, rss in rss_by_frame.items() if quarter <= record_count - first < 2 * quarter
        )
        return early_peak, max(
            rss for record_count, rss in rss_by_frame.items() if record_count - first >= 3 * quarter
        )


def write_minimal_recipe(directory: Path) -> Path:
    """Write a recipe with about the cheapest frame that uses Blender: a few geese on bare ground."""
    (directory / "yard.yaml").write_text(YARD)
    (directory / "small.yaml").write_text(RECIPE)
    return directory / "small.yaml"


def run_soak(directory: Path, frames: int = FRAMES, frames_per_kill: int = FRAMES_PER_KILL) -> SoakResult:
    out, rng, result = directory / "soaked", random.Random(0), SoakResult(frames)
    arguments = build_command(
        "render", write_minimal_recipe(directory), "--frames", frames, "--workers", 2, "--out", out
    )
    kills_at = sorted(rng.sample(range(1, frames), frames // frames_per_kill))
    for restart_frame in (*(fraction * frames for fraction in RESTARTS_AT), None):
        command = psutil.Popen(arguments, stdout=subprocess.DEVNULL)
        while command.poll() is None:
            time.sleep(POLL_S)
            record_count = count_records(out)
            with suppress(psutil.NoSuchProcess):
                workers = sorted(command.children(), key=psutil.Process.create_time)
                if restart_frame and record_count >= restart_frame:
                    command.kill()
                    command.wait()
                    if any(map(is_running, psutil.wait_procs(workers, 30)[1])):
                        result.errors.append("A worker outlived its command.")
                elif len(workers) == 2 and kills_at and record_count >= kills_at[0]:
                    rng.choice(workers if restart_frame else workers[1:]).kill()
                    result.worker_kill_count += 1
                    del kills_at[0]
                elif workers and not restart_frame and record_count < frames:
                    result.resident_bytes["command"][record_count] = command.memory_info().rss
                    result.resident_bytes["worker"][record_count] = workers[0].memory_info().rss
    result.errors += _find_errors(result, out, command.returncode)
    return result


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _find_errors(result: SoakResult, out: Path, status: int) -> list[str]:
    manifest = read_manifest(out)
    conditions = {
        f"The last run exited with status {status}.": status == 0,
        "The dataset is not complete.": manifest.complete and manifest.summary.frames == result.frames,
        "The dataset does not verify.": verify(out).ok,
    }
    for process in ("command", "worker"):
        early_peak, late_peak = result.get_peak_memory(process)
        conditions[f"The {process}'s memory grew."] = late_peak <= MAX_GROWTH * early_peak
    return [error for error, is_met in conditions.items() if not is_met]


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        result = run_soak(Path(temporary_directory), *map(int, sys.argv[1:]))
    print(
        f"{result.frames:,} frames; {result.worker_kill_count} workers and {len(RESTARTS_AT)} commands killed"
    )
    for process in ("command", "worker"):
        print(
            "Peak of the {}: {:.0f} MB early, {:.0f} MB late".format(
                process, *(size_bytes / 1e6 for size_bytes in result.get_peak_memory(process))
            )
        )
    print("\n".join(result.errors) or "Complete and verified, with flat memory")
    sys.exit(bool(result.errors))


if __name__ == "__main__":
    main()
