"""`videos/` and `mot/`: each clip's MP4, MOTChallenge sequence and crossings, derived from its records."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from PIL import Image

from synth.datasets.annotations import Box, ClipSegment, LineEndpoints, RecordedFrame, Sample
from synth.datasets.generated_files import GeneratedFileWriter
from synth.datasets.layout import SEQUENCE_IMAGE_DIRECTORY
from synth.datasets.manifest import Checksum, ClipSummary, Manifest
from synth.datasets.pictures import read_picture
from synth.datasets.records import RecordStore, format_clip_name, format_image_path

type EncodedVideo = tuple[int, Checksum | None]  # frame count and checksum


@dataclass(frozen=True, order=True)
class GroundTruthCrossing:
    frame: int  # one-based: the first frame after the box's bottom centre last passed the line
    track_id: int
    direction: Literal["in", "out"]

    def format_csv_row(self, fps: int) -> str:
        return f"{(self.frame - 1) / fps:.4f},{self.frame},{self.direction},{self.track_id}\n"


@dataclass(slots=True)
class _LineSideState:
    confirmed_inside: bool  # on the "in" side when the box last did not intersect the line
    anchor_inside: bool  # the current side of the box's bottom centre
    anchor_change_frame: int

    def create_crossing(self, track_id: int) -> GroundTruthCrossing:
        return GroundTruthCrossing(self.anchor_change_frame, track_id, "in" if self.anchor_inside else "out")


class GroundTruthCrossingFinder:
    """Finds boxes that move from entirely on one side of a line to entirely on the other.

    The line is horizontal or vertical, and "in" is down or right.
    """

    def __init__(self, line: LineEndpoints) -> None:
        self._axis = int(line[1] == line[3])  # perpendicular to the line: 0 is x and 1 is y
        self._position_px = line[self._axis]
        self._states: dict[int, _LineSideState] = {}
        self._crossings: list[GroundTruthCrossing] = []

    def add_frame(self, frame_number: int, boxes: Mapping[int, Box]) -> None:
        """Process the next frame's amodal boxes, keyed by track ID."""
        for track_id, box in boxes.items():
            start, extent = box[self._axis] - self._position_px, box[self._axis + 2]
            is_inside = start + (extent if self._axis else extent / 2) > 0
            state = self._states.setdefault(track_id, _LineSideState(is_inside, is_inside, frame_number))
            if is_inside != state.anchor_inside:
                state.anchor_inside, state.anchor_change_frame = is_inside, frame_number
            if is_inside != state.confirmed_inside and not start < 0 < start + extent:
                self._crossings.append(state.create_crossing(track_id))
                state.confirmed_inside = is_inside

    def list_crossings(self) -> list[GroundTruthCrossing]:
        """Return crossings in time order. A track that ends on the line has the side of its bottom centre."""
        unconfirmed = (
            state.create_crossing(track_id)
            for track_id, state in self._states.items()
            if state.anchor_inside != state.confirmed_inside
        )
        return sorted([*self._crossings, *unconfirmed])


def get_encoded_videos(manifest: Manifest) -> dict[str, EncodedVideo]:
    """Return the videos that a manifest lists, by clip name."""
    checksums = manifest.checksums
    return {clip.name: (clip.frames, checksums.get(f"videos/{clip.name}.mp4")) for clip in manifest.clips}


class ClipMetricAccumulator:
    """Averages frame metrics over a clip. `occlusion` is weighted by each frame's animal count."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._sums: Counter[str] = Counter()

    def add_frame(self, metrics: dict[str, Any]) -> None:
        self.frame_count += 1
        self._sums.update(metrics | {"occlusion": metrics["occlusion"] * metrics["count"]})

    def compute_means(self) -> dict[str, float]:
        means = {name: total / self.frame_count for name, total in self._sums.items()}
        means["occlusion"] = self._sums["occlusion"] / max(1, self._sums["count"])
        return {name: round(mean, 4) for name, mean in means.items()}


class ClipFileWriter(ExitStack):
    """Writes the files of each clip from samples added in order. A clip ends at its first missing frame.

    Encoding is slow, so a video in `previous_videos` is reused if its checksum and length still match.
    """

    def __init__(self, files: GeneratedFileWriter, previous_videos: Mapping[str, EncodedVideo]) -> None:
        super().__init__()
        self._files, self._previous_videos, self._clip_name = files, previous_videos, ""
        self._class_ids = {name: class_id for class_id, name in enumerate(files.manifest.class_names, 1)}
        self.summaries: list[ClipSummary] = []

    def add_sample(self, store: RecordStore, sample: Sample) -> None:
        if not (segment := sample.part):  # `part` is the clip segment, or None for a still image
            return
        clip_name = format_clip_name(segment.clip, store.key)
        if segment.first_frame == 0:
            self.close()
            self._start_clip(clip_name, store, sample, segment)
        if clip_name == self._clip_name and segment.first_frame == self._metrics.frame_count:
            for frame in sample.frames:
                self._write_frame(frame)

    def _start_clip(self, name: str, store: RecordStore, sample: Sample, segment: ClipSegment) -> None:
        self._clip_name, self._store = name, store
        self._metrics = ClipMetricAccumulator()
        self._crossing_finder = GroundTruthCrossingFinder(segment.line)
        self.push(lambda error_type, *_: None if error_type else self._finish_clip(sample, segment))
        partial_path = self.enter_context(self._files.stage_file(f"mot/{name}/gt/gt.txt"))
        self._tracks_file = self.enter_context(partial_path.open("w", encoding="ascii", newline="\n"))

    def _write_frame(self, frame: RecordedFrame) -> None:
        self._metrics.add_frame(frame.scene)  # `scene` holds the frame metrics
        rules, frame_number, boxes = self._store.origin.labels, self._metrics.frame_count, {}
        for animal in sorted(frame.annotations, key=lambda animal: animal.track_id or 0):
            if not (class_name := rules.map_class_name(animal.category)):
                continue  # a dropped class is background, so it has no tracks or crossings
            box = boxes[animal.track_id or 0] = animal.amodal_bbox or animal.bbox
            box_text = "{:g},{:g},{:g},{:g}".format(*box)
            self._tracks_file.write(
                f"{frame_number},{animal.track_id},{box_text},{rules.passes_filters(animal):d},"
                f"{self._class_ids[class_name]},{animal.visibility:g}\n"
            )
        self._crossing_finder.add_frame(frame_number, boxes)

    def _finish_clip(self, first_sample: Sample, segment: ClipSegment) -> None:
        first_frame = first_sample.frames[0]
        crossings = self._crossing_finder.list_crossings()
        crossing_rows = "".join(crossing.format_csv_row(segment.fps) for crossing in crossings)
        text_by_file_name = {
            "seqinfo.ini": f"[Sequence]\nname={self._clip_name}\nimDir={SEQUENCE_IMAGE_DIRECTORY}\n"
            f"frameRate={segment.fps}\nseqLength={self._metrics.frame_count}\n"
            f"imWidth={first_frame.width}\nimHeight={first_frame.height}\nimExt=.jpg\n",
            "line.txt": ",".join(map(str, segment.line)) + "\n",
            "crossings.csv": "time_s,frame,direction,track_id\n" + crossing_rows,
        }
        for file_name, text in text_by_file_name.items():
            self._files.write_text(f"mot/{self._clip_name}/{file_name}", text)
        if not self._store.origin.labels_only:
            numbers = range(first_frame.number, first_frame.number + self._metrics.frame_count)
            directory, split = f"mot/{self._clip_name}/{SEQUENCE_IMAGE_DIRECTORY}", first_sample.split
            image_paths = {  # the image in images/, by the path of its hard link
                f"{directory}/{number_in_clip:06d}.jpg": format_image_path(split, number, self._store.key)
                for number_in_clip, number in enumerate(numbers, 1)
            }
            for link_path, image_path in image_paths.items():
                self._files.link_file(link_path, image_path)
            self._encode_video(image_paths, (first_frame.width, first_frame.height), segment.fps)
        inward_count = sum(crossing.direction == "in" for crossing in crossings)
        summary = ClipSummary(
            name=self._clip_name,
            split=first_sample.split,
            flow=segment.flow,  # the arrival rate's level
            frames=self._metrics.frame_count,
            occlusion=self._metrics.compute_means()["occlusion"],
            crossings={"in": inward_count, "out": len(crossings) - inward_count},
        )
        self.summaries.append(summary)

    def _encode_video(self, image_paths: dict[str, str], size: tuple[int, int], fps: int) -> None:
        """A frame whose image and hard link were both deleted repeats the previous frame."""
        path = f"videos/{self._clip_name}.mp4"
        frame_count, checksum = self._previous_videos.get(self._clip_name, (0, None))
        if checksum and frame_count == len(image_paths) and self._files.reuse_file(path, checksum):
            return
        from synth.datasets.video_writer import open_video_writer  # slow to import

        rgb = np.zeros((size[1], size[0], 3), np.uint8)
        with (
            self._files.stage_file(path) as partial_path,
            open_video_writer(partial_path, *size, fps) as write_frame,
        ):
            for link_path, image_path in image_paths.items():
                files = map(self._files.locate_file, (image_path, link_path))
                if file := next((file for file in files if file.exists()), None):
                    rgb = np.asarray(Image.fromarray(read_picture(file)).resize(size))
                write_frame(rgb)
