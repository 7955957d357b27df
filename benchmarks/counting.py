"""Benchmarks the counter: its accuracy and speed against other libraries, and its memory use."""

import argparse
import csv
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product, takewhile
from pathlib import Path

from benchmarks import counting_baselines as baselines
from benchmarks.measurement import Cost, ResultRow, measure_command, measure_scaling, print_table
from synth import render
from synth.datasets.mot import GroundTruthCrossingFinder
from synth.importing.mot_rows import GROUND_TRUTH_TRACKS_FILE
from trainers import count, export
from trainers.counting.metrics import CountGroundTruth, CountScore, score_counts
from trainers.counting.mot_files import format_mot_rows, open_mot_file
from trainers.counting.results import format_score_table
from trainers.counting.sources import CROSSINGS_FILE, TRACKS_FILE, CountingClip, find_clips
from trainers.counting.structures import MIN_FPS, CountingLine, CrossingEvent, Observation, TrackedFrame
from trainers.runs import read_run_metadata

FPS = 30
HELD_OUT_SEED = 100  # the rules were tuned on seeds 1 and 2
# For each `video.flow` (arrival rate of animals): the required crossing count and the initial frame count.
FLOWS = {"sparse": (250, 25_000), "medium": (500, 11_500), "dense": (1030, 20_000)}
DEFAULT_RULES, PAPER_RULES, LINE_ZONE = "Default rules", "Paper's rules", "LineZone"
ON_PAPER_TRACKS = "Default rules, the paper's tracker"
OBJECT_COUNTER = "ObjectCounter, PyTorch"
LINE_ZONES = {LINE_ZONE: 0, "LineZone on the bottom centre": 1, "The same, for 5 frames": 5}  # min_frames

type EventsByCounter = dict[str, list[tuple[Sequence[CrossingEvent], CountGroundTruth]]]


def simulate_clip(flow: str, seed: int, directory: Path) -> Path:
    """Return a labels-only clip that ends between its Nth crossing and the next. `directory` caches it."""
    required, frames = FLOWS[flow]
    settings = ["video.labels_only=true", "coverage=[]", "video.clip_frames=60000", f"video.flow={flow}"]
    settings += ["image.width=480", "image.height=270"]
    full_clip, clip = directory / flow / "mot" / "clip000000", directory / f"{flow}-cut"
    while not full_clip.is_dir() or len(crossings := _read_crossing_frames(full_clip)) <= required:
        render("landes_passage", directory / flow, frames=frames, seed=seed, settings=settings, workers=1)
        frames += frames // 4
    last_frame = (crossings[required - 1] + crossings[required]) // 2
    tracks_path = clip / GROUND_TRUTH_TRACKS_FILE
    shutil.copytree(full_clip, clip, dirs_exist_ok=True)
    with (full_clip / GROUND_TRUTH_TRACKS_FILE).open() as rows, tracks_path.open("w") as file:
        file.writelines(takewhile(lambda row: int(row.partition(",")[0]) <= last_frame, rows))
    line = _read_line(clip)
    x1, y1, x2, y2 = map(int, (*line.start, *line.end))
    finder = GroundTruthCrossingFinder((x1, y1, x2, y2))
    with open_mot_file(tracks_path) as tracks:
        for frame in tracks.iter_frames(FPS):
            finder.add_frame(frame.number, {box.track_id: box[1:5] for box in frame.observations})
    text = "".join(f"{crossing.frame},{crossing.direction}\n" for crossing in finder.list_crossings())
    (clip / CROSSINGS_FILE).write_text(f"frame,direction\n{text}")
    return clip


def _read_crossing_frames(clip: Path) -> list[int]:
    return [int(row["frame"]) for row in csv.DictReader((clip / CROSSINGS_FILE).read_text().splitlines())]


def _read_line(clip: Path) -> CountingLine:
    return find_clips([clip], True, None, False, clip)[0].line


def compare_rules(directory: Path, flows: Sequence[str] = tuple(FLOWS)) -> dict[str, CountScore]:
    """Score counting rules on simulated noisy detections.

    The baselines get the tracks of the paper's tracker. The default rules get those too, and their own.
    """
    counts: EventsByCounter = defaultdict(list)
    for flow in flows:
        clip, out = simulate_clip(flow, HELD_OUT_SEED, directory), directory / f"{flow}-counted"
        noise = HELD_OUT_SEED + list(FLOWS).index(flow)  # the seed of the simulated detector
        events, line = {DEFAULT_RULES: count(tracks=clip, noise=noise, out=out).events}, _read_line(clip)
        (result,) = count(tracks=clip, noise=noise, rules="paper", truth=clip, ablations=True, out=out).clips
        assert result.truth
        recount = count(tracks=out / TRACKS_FILE, line=str(line), out=directory / f"{flow}-recounted")
        events[ON_PAPER_TRACKS] = recount.events
        with open_mot_file(out / TRACKS_FILE) as tracks:
            for name, min_frames in LINE_ZONES.items():
                events[name] = baselines.count_with_line_zone(tracks.iter_frames(FPS), line, min_frames)
        for name, counted_events in (events | result.ablations).items():
            counts[name].append((counted_events, result.truth))
        print(f"{flow}: {result.frames} frames, {result.tracking}")
        _print_scores(flow, {name: clips[-1:] for name, clips in counts.items()})
    return {name: score_counts(clips) for name, clips in counts.items()}


def _print_scores(heading: str, counts: EventsByCounter) -> None:
    scores = {name: score_counts(clips) for name, clips in counts.items()}
    print(format_score_table(heading, scores), end="\n\n", flush=True)


def compare_speed(
    videos: Sequence[Path], run: Path, exports: Sequence[Path], detect_fps: float, directory: Path
) -> None:
    """Print accuracy and CPU time for the same weights, frames and input size.

    Times include model loading and video decoding, but not imports. ObjectCounter draws on each frame, as it
    always does, but saves no video.
    """
    datasets = {video: video if video.is_dir() else video.parent.parent for video in videos}
    clips = [
        clip for video, root in datasets.items() for clip in find_clips([video], False, None, False, root)
    ]
    weights, input_px = export(run, directory / "weights.pt").path, read_run_metadata(run).tiling.input_px

    def count_baseline(clip: CountingClip, rate: float) -> Sequence[CrossingEvent]:
        return baselines.count_with_object_counter(weights, Path(str(clip.source)), clip.line, input_px, rate)

    def count_ours(model: Path, draw: bool, clip: CountingClip, rate: float) -> Sequence[CrossingEvent]:
        source, out = str(clip.source), directory / "out"
        return count(source, model=model, draw=draw, detect_fps=rate, device="cpu", out=out).events

    counters: dict[str, Callable[[CountingClip, float], Sequence[CrossingEvent]]] = {
        OBJECT_COUNTER: count_baseline
    }
    for model, draw in product([run, *exports], [True, False]):
        name = f"Ours, {'PyTorch' if model is run else model.name}{'' if draw else ', --no-draw'}"
        counters[name] = partial(count_ours, model, draw)
    counts: EventsByCounter = defaultdict(list)
    cpu_s = defaultdict[str, float](float)
    for count_clip in counters.values():
        count_clip(clips[0], MIN_FPS)  # warm-up
    for clip, (name, count_clip) in product(clips, counters.items()):
        truth, start = clip.get_ground_truth(FPS), time.process_time()  # it has timestamps, so FPS is unused
        assert truth
        counts[name].append((count_clip(clip, detect_fps), truth))
        cpu_s[name] += time.process_time() - start
    _print_scores("Counter", counts)
    for name, seconds in cpu_s.items():
        print(f"{name:<40}{seconds:7.1f} CPU-s, {cpu_s[OBJECT_COUNTER] / seconds:5.2f} times as fast")


def write_tracks(path: Path, minutes: int) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:  # MOT format: ten animals in view, one of which crosses each second
        for number in range(minutes * 60 * FPS):
            second, frame_offset = divmod(number, FPS)
            observations = [
                Observation(second + n, 50 * ((second + n) % 10), 40 * (9 - n + frame_offset / FPS), 30, 40)
                for n in range(10)
            ]
            file.write(format_mot_rows(TrackedFrame(number + 1, 0, observations)))


def run_benchmark(directory: Path) -> Iterator[ResultRow]:
    def measure_count(minutes: int) -> Cost:
        write_tracks(tracks := directory / "tracks.txt", minutes)
        return measure_command(
            "count", "--tracks", tracks, "--line", "0,220,500,220", "--out", directory / "out"
        )

    return measure_scaling("count, {} minutes of tracks", 6, measure_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="benchmark", required=True)
    rules = subparsers.add_parser("rules")
    rules.add_argument("directory", type=Path, help="caches the simulated clips")
    rules.add_argument("--flows", nargs="+", choices=FLOWS, default=list(FLOWS))
    speed = subparsers.add_parser("speed")
    speed.add_argument("run", type=Path)
    speed.add_argument("clips", type=Path, nargs="+", help="a rendered video dataset, or videos in one")
    speed.add_argument("--exports", type=Path, nargs="+", default=[], help="exports of the run")
    speed.add_argument("--detect-fps", type=float, default=15, help="for every counter")
    subparsers.add_parser("memory")
    args = parser.parse_args()
    if args.benchmark == "rules":
        print(format_score_table("Pooled", compare_rules(args.directory, args.flows)))
    elif args.benchmark == "speed":
        with tempfile.TemporaryDirectory() as temporary_directory:
            compare_speed(args.clips, args.run, args.exports, args.detect_fps, Path(temporary_directory))
    else:
        print_table(run_benchmark)
