"""Discovery and validation of the clips to count, each with its lines, zones and ground truth."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from synth.datasets.pictures import VIDEO_SUFFIXES
from synth.datasets.video_reader import StreamAddress, open_video, parse_stream_address
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.importing.file_index import FileIndex
from synth.importing.mot_rows import GROUND_TRUTH_TRACKS_FILE, SEQUENCE_INFO_FILE, read_sequence_info
from trainers.counting.metrics import CountGroundTruth
from trainers.counting.regions import RegionArgument, Regions
from trainers.counting.structures import MAX_FPS, MIN_FPS, CountingLine
from trainers.counting.truth_tables import TruthTable, read_truth_table
from trainers.inference.outputs import iter_numbered_names

type SourceArgument = str | Path | Sequence[str | Path] | None
type ClipSource = Path | StreamAddress

LINE_FILE, CROSSINGS_FILE, TRACKS_FILE = "line.txt", "crossings.csv", "tracks.txt"
PREVIOUS_TRACKS_FILE = "tracks-previous.txt"  # rotated by a count on a stream
ENVIRONMENT_PREFIX = "env:"  # keeps a camera's password out of the command line, which every user can read


@dataclass(frozen=True)
class MotSequence:
    """A MOT sequence directory. Those of a rendered dataset also have a line and ground-truth crossings."""

    path: Path
    fps: float
    size: tuple[int, int]  # width, height
    line: str | None  # X1,Y1,X2,Y2
    frame_count: int  # 0 if unknown

    @classmethod
    def from_directory(cls, directory: Path) -> Self | None:
        if not (info_path := directory / SEQUENCE_INFO_FILE).is_file():
            return None
        info = read_sequence_info(info_path)
        if not MIN_FPS <= info.fps <= MAX_FPS:
            raise InputError(f"{info_path}: frameRate is {info.fps:g}. Give {MIN_FPS} to {MAX_FPS}.")
        line_path = directory / LINE_FILE
        line = line_path.read_text("utf-8-sig", "replace").strip() if line_path.is_file() else None
        return cls(directory, info.fps, info.size, line, info.frame_count)


@dataclass(frozen=True)
class CountingClip:
    name: str
    source: ClipSource
    regions: Regions
    sequence: MotSequence | None
    truth_table: TruthTable | None
    ground_truth_tracks: Path | None
    has_frame_rate: bool  # False for a raw video file that declares none

    @property
    def line(self) -> CountingLine:
        """The first line, which is the only one of a clip that has ground truth."""
        return next(iter(self.regions.lines.values()))

    def get_ground_truth(self, fps: float) -> CountGroundTruth | None:
        return self.truth_table.get_ground_truth(self.name, fps) if self.truth_table else None


def resolve_sources(argument: SourceArgument) -> list[ClipSource]:
    sources: list[ClipSource] = []
    for value in [argument] if isinstance(argument, str | Path) else argument or ():
        if isinstance(value, str) and value.startswith(ENVIRONMENT_PREFIX):
            sources.append(_read_stream_address(value.removeprefix(ENVIRONMENT_PREFIX)))
            continue
        sources.append(source := parse_stream_address(str(value)) or expand_user_path(value))
        if isinstance(source, Path) and not source.exists():
            raise InputError(f"{source}: no such file or directory.")
    return sources


def _read_stream_address(variable_name: str) -> StreamAddress:
    if not variable_name.isidentifier():  # not shown, because a shell may have expanded it to the URL
        raise InputError(f"{ENVIRONMENT_PREFIX} must be followed by a variable's name, as in env:CAMERA_URL.")
    if address := parse_stream_address(os.environ.get(variable_name, "")):
        return address
    raise InputError(
        f"The environment variable {variable_name} must hold a stream URL, such as rtsp://HOST/live."
    )


def find_clips(
    sources: Sequence[ClipSource],
    are_tracks: bool,
    line: RegionArgument,
    flip: bool,
    truth: Path | None,
    zone: RegionArgument = None,
) -> list[CountingClip]:
    """Expand `sources` (MOT files if `are_tracks`, else videos) into clips. `flip` swaps IN and OUT."""
    by_name = _assign_names([path for source in sources for path in _expand_source(source, are_tracks)])
    if any(isinstance(source, StreamAddress) for source in sources) and (are_tracks or len(by_name) > 1):
        raise InputError("A stream URL must be the only VIDEO argument. Run one command per camera.")
    given_regions = Regions.from_options(line, zone, flip)
    truth_sequences = _find_truth_sequences(truth) if truth else {}
    table = read_truth_table(truth) if truth and not truth_sequences else None
    if table:
        table.validate_clip_names(list(by_name))
    if len(by_name) == len(truth_sequences) == 1:  # a single pair matches, whatever the names
        truth_sequences = dict(zip(by_name, truth_sequences.values(), strict=True))
    clips = []
    for name, source in by_name.items():
        truth_sequence = truth_sequences.get(name)
        if truth_sequences and not truth_sequence:
            raise InputError(f"--truth {truth} has no clip named {name}. Give its directory under mot/.")
        sequence = _find_sequence(source) or truth_sequence
        regions = given_regions
        if not regions.lines and sequence and sequence.line:
            regions = Regions.from_options(sequence.line, zone, flip)
        if not regions.names:
            raise InputError(
                f"Give --line X1,Y1,X2,Y2 or --zone NAME=X1,Y1,X2,Y2,... in the pixels of {source}."
            )
        if truth and len(regions.lines) != 1:
            problem = f"--truth holds the crossings of one line, but {len(regions.lines)} are given"
            raise InputError(f"{problem}. Give one --line, and score each further line in another command.")
        has_frame_rate = True
        if are_tracks:
            regions.validate_bounds(sequence.size if sequence else None, str(source))
        elif isinstance(source, Path):
            with open_video(source) as video:
                regions.validate_bounds(video.size, str(source))
                has_frame_rate = video.has_frame_rate
        truth_tracks = truth_sequence.path / GROUND_TRUTH_TRACKS_FILE if truth_sequence else None
        if truth_sequence:
            _validate_same_line(next(iter(regions.lines.values())), truth_sequence)
            table = read_truth_table(truth_sequence.path / CROSSINGS_FILE)
        clips.append(CountingClip(name, source, regions, sequence, table, truth_tracks, has_frame_rate))
    return clips


def _expand_source(source: ClipSource, are_tracks: bool) -> Sequence[ClipSource]:
    if isinstance(source, StreamAddress) or not source.is_dir():
        return [source]
    if are_tracks:
        paths = [directory / GROUND_TRUTH_TRACKS_FILE for directory in _find_sequence_directories(source)]
        paths = list(filter(Path.is_file, paths)) or FileIndex(source).find_by_suffix(".txt")
    else:
        paths = FileIndex(source).find_by_suffix(*sorted(VIDEO_SUFFIXES))
    if not paths:
        raise InputError(f"There are no {'MOT files' if are_tracks else 'videos'} in {source}.")
    return paths


def _find_sequence_directories(root: Path) -> list[Path]:
    patterns = (prefix + SEQUENCE_INFO_FILE for prefix in ("", "*/", "mot/*/"))
    return sorted(path.parent for pattern in patterns for path in root.glob(pattern))


def _find_sequence(source: ClipSource) -> MotSequence | None:
    """Return the sequence of a `gt/gt.txt`, of our `tracks.txt`, or of a video in a rendered dataset."""
    if isinstance(source, StreamAddress):
        return None
    if source.name in (TRACKS_FILE, PREVIOUS_TRACKS_FILE):
        return MotSequence.from_directory(source.resolve().parent)
    root = source.resolve().parent.parent
    is_ground_truth = source.resolve() == root / GROUND_TRUTH_TRACKS_FILE
    return MotSequence.from_directory(root if is_ground_truth else root / "mot" / source.stem)


def _assign_names(sources: Sequence[ClipSource]) -> dict[str, ClipSource]:
    """Name each clip uniquely, ignoring case, because the names become output directories."""
    sources_by_name: dict[str, ClipSource] = {}
    used_names = set()
    for source in sources:
        if isinstance(source, StreamAddress):
            base_name = "stream"
        elif sequence := _find_sequence(source):
            base_name = sequence.path.name
        else:
            base_name = source.resolve().parent.name if source.name == TRACKS_FILE else source.stem
        name = next(name for name in iter_numbered_names(base_name) if name.casefold() not in used_names)
        used_names.add(name.casefold())
        sources_by_name[name] = source
    return sources_by_name


def _find_truth_sequences(truth: Path) -> dict[str, MotSequence]:
    """Return the rendered sequences in `truth`: a dataset, a sequence directory, or a file in one."""
    if not truth.exists():
        raise InputError(f"--truth {truth}: no such file or directory.")
    resolved = truth.resolve()
    if truth.is_dir():
        directories = _find_sequence_directories(resolved)
    else:
        names = CROSSINGS_FILE, GROUND_TRUTH_TRACKS_FILE
        directories = [parent for parent in resolved.parents[:2] if resolved in map(parent.joinpath, names)]
    candidates = [
        MotSequence.from_directory(path) for path in directories if (path / CROSSINGS_FILE).is_file()
    ]
    sequences = {sequence.path.name: sequence for sequence in candidates if sequence}
    if truth.is_dir() and not sequences:
        raise InputError(f"--truth {truth} has no clip with a {CROSSINGS_FILE}. Give a video dataset or CSV.")
    return sequences


def _validate_same_line(line: CountingLine, sequence: MotSequence) -> None:
    truth_line = CountingLine.from_endpoints(sequence.line or (*line.start, *line.end))
    distances_px = [abs(line.to_line_coordinates(*point)[0]) for point in (truth_line.start, truth_line.end)]
    if max(distances_px) > 1 or math.sumprod(line.normal, truth_line.normal) < 0:
        message = f"The ground truth in {sequence.path} is for --line {truth_line} without --flip"
        raise InputError(f"{message}. Count on that line, or omit --truth.")
