"""`synth count`: line crossings and zone visits in videos, a camera stream, or any tracker's MOT files."""

import math
import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from synth.datasets.video_reader import StreamAddress, VideoReader, open_video
from synth.datasets.video_stream import LiveStream, StreamGap, open_stream
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.randomness import RandomStreams
from synth.recipes.loader import SettingOverrides
from trainers.counting.clip_counter import ClipCounter, CountingJob
from trainers.counting.counters import ABLATIONS, PaperRules, resolve_rules
from trainers.counting.metrics import TOLERANCE_S, score_counts
from trainers.counting.mot_files import MotFile, open_mot_file
from trainers.counting.noise import noisy_detections
from trainers.counting.paper_tracking import import_botsort
from trainers.counting.regions import RegionArgument
from trainers.counting.results import CountResult, CountWriter
from trainers.counting.sources import CountingClip, SourceArgument, find_clips, resolve_sources
from trainers.counting.stream_outputs import StreamDestination, StreamWriter
from trainers.counting.structures import MAX_FPS, MIN_FPS, TrackedFrame
from trainers.counting.tracking import assign_track_ids, create_tracker
from trainers.inference.detector import Detector, open_detector
from trainers.inference.outputs import ResultDestination
from trainers.inference.public_classes import ModelClassesOption
from trainers.inference.public_models import get_output_base

DEFAULT_FPS, DEFAULT_DETECT_FPS = 30, 15
DEFAULT_EVIDENCE_MB = 500


def count(
    video: SourceArgument = None,
    *,
    model: str | Path | None = None,
    tracks: SourceArgument = None,
    line: RegionArgument = None,
    zone: RegionArgument = None,
    flip: bool = False,
    out: str | Path | None = None,
    rules: str = "default",
    settings: SettingOverrides = (),
    fps: float | None = None,
    detect_fps: float | None = None,
    noise: int | None = None,
    truth: str | Path | None = None,
    tolerance_s: float = TOLERANCE_S,
    ablations: bool = False,
    draw: bool = True,
    evidence_mb: float = DEFAULT_EVIDENCE_MB,
    model_classes: ModelClassesOption = None,
    input_px: int | None = None,
    tiles: int = 1,
    device: str | None = None,
) -> CountResult:
    """Count the crossings of `line` and the visits to `zone` in `video` using `model`, or in MOT `tracks`.

    `line` is (x1, y1, x2, y2) in pixels, a list of lines, or a mapping from names to lines. A fifth item,
    such as "up", is the direction of IN; `flip` reverses the lines without one. `zone` maps names to
    polygons. Both also accept the text of their command-line options.

    Writes the events to `out`, and for video also the tracks, an image of the lines and an annotated copy.
    A live stream is reconnected until Ctrl-C or SIGTERM. After those or a truncated video, the partial counts
    are kept and `.failures` gives the reason. A stream continues the totals in `out`, and keeps at most
    `evidence_mb` of clips of doubtful crossings there. `noise` seeds a noise model that perturbs ground-truth
    `tracks` for the tracker. `model_classes`, `input_px` and `tiles` are those of `open_detector`.
    """
    counting_rules = resolve_rules(rules, settings)
    if bool(video) == bool(tracks) or bool(video) != bool(model):
        raise InputError(
            "Give either VIDEO and --model MODEL, or only --tracks FILE. Separate coordinates by commas."
        )
    for option, value in {"--fps": fps, "--detect-fps": detect_fps, "--tolerance": tolerance_s}.items():
        if value is not None and not MIN_FPS <= value <= MAX_FPS:
            raise InputError(f"{option} {value:g}: give a number from {MIN_FPS} to {MAX_FPS}.")
    if (noise is not None and video) or (detect_fps and tracks):
        raise InputError("--noise applies only to --tracks, and --detect-fps only to VIDEO.")
    if tracks and (model_classes or input_px is not None or tiles != 1):
        raise InputError("--model-classes, --input-size and --tiles apply only to VIDEO and --model.")
    if not evidence_mb >= 0:
        raise InputError(f"--evidence-mb {evidence_mb:g}: give the disk budget in MB, or 0 for no clips.")
    if ablations and not truth:
        raise InputError("--ablations compares rules by their errors, so it needs --truth.")
    sources, truth_path = resolve_sources(video or tracks), expand_user_path(truth) if truth else None
    clips = find_clips(sources, bool(tracks), line, flip, truth_path, zone)
    if clips[0].regions.zones and isinstance(counting_rules, PaperRules):
        raise InputError("--zone needs the linked paths of the default rules. Omit --rules paper.")
    if not fps and (source := next((clip.source for clip in clips if not clip.has_frame_rate), None)):
        raise InputError(
            f"{source} has no timestamps or frame rate. Give the camera's rate, such as --fps 25."
        )
    destination_type = StreamDestination if isinstance(sources[0], StreamAddress) else ResultDestination
    inputs = [path for path in (*sources, truth_path) if isinstance(path, Path)]
    destination = destination_type.from_options(out, "counts", get_output_base(model), inputs, clips[0].name)
    if truth and isinstance(destination, StreamDestination) and destination.is_resumable:
        raise InputError(
            f"--truth cannot score the earlier counts in {destination.path}. Choose another --out."
        )
    if isinstance(counting_rules, PaperRules) and (video or noise is not None):
        import_botsort()  # before a stream opens, or its first frames would be dropped
    result = CountResult(destination.path, {"name": rules, **counting_rules.model_dump()})
    with CountWriter(destination, has_many_clips=len(clips) > 1) as writer, ExitStack() as stack:
        detector = None
        if model:
            detector = open_detector(
                model, device, model_classes=model_classes, input_px=input_px, tiles=tiles
            )
        mot_files = [stack.enter_context(open_mot_file(Path(str(clip.source)))) for clip in clips if tracks]
        stop_requested = stack.enter_context(_defer_interrupts())
        stream = None
        if isinstance(destination, StreamDestination):
            stream_writer = stack.enter_context(
                StreamWriter(destination, clips[0], evidence_mb * 1e6, str(model))
            )
            stream = stack.enter_context(
                _connect_stream(clips[0], fps, destination, stream_writer, stop_requested)
            )
            writer = stream_writer if isinstance(stream, LiveStream) else writer
        # A row of a stream's log is one line of text.
        class_names = [" ".join(name.splitlines()) for name in detector.card.classes] if detector else [""]
        job = CountingJob(
            counting_rules, ABLATIONS if ablations else {}, fps, class_names, writer, result, stop_requested
        )
        for index, clip in enumerate(clips):
            if detector:
                with nullcontext(stream) if stream else open_video(clip.source, fps, DEFAULT_FPS) as reader:
                    counter = _count_video(job, clip, reader, detector, detect_fps, draw)
            else:
                random_streams = None if noise is None else RandomStreams(noise, sample_index=index)
                counter = _count_tracks(job, clip, mot_files[index], random_streams)
            if is_interrupted := stop_requested.is_set():
                counter.result.partial = "Interrupted"
            if truth:
                counter.score_clip(tolerance_s)
            if is_interrupted:
                break
        if scored := [(clip, clip.truth) for clip in result.clips if clip.truth]:
            result.score = score_counts([(clip.events, expected) for clip, expected in scored], tolerance_s)
            for ablation in job.ablations:
                pairs = [(clip.ablations[ablation], expected) for clip, expected in scored]
                result.ablations[ablation] = score_counts(pairs, tolerance_s)
        writer.write_result(result)
    return result


@contextmanager
def _defer_interrupts() -> Iterator[threading.Event]:
    """Yield an event that SIGINT or SIGTERM sets. A second signal raises KeyboardInterrupt."""
    stop_requested = threading.Event()

    def request_stop(*_: object) -> None:
        if stop_requested.is_set():
            raise KeyboardInterrupt
        stop_requested.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, signal_number, signal.signal(signal_number, request_stop))
        yield stop_requested


@contextmanager
def _connect_stream(
    clip: CountingClip,
    fps: float | None,
    destination: StreamDestination,
    writer: StreamWriter,
    stop_requested: threading.Event,
) -> Iterator[LiveStream | VideoReader]:
    """Wait for the camera only if it has worked before. The first time, a wrong URL is the likelier cause."""
    assert isinstance(clip.source, StreamAddress)
    if is_resumed := destination.is_resumable:
        writer.sync_outputs()  # replays the logs before any frame is buffered
    on_failure = writer.report_camera_down if is_resumed else None
    with open_stream(
        clip.source, fps, DEFAULT_FPS, stop_requested, on_failure, writer.sync_outputs
    ) as stream:
        if is_resumed and not isinstance(stream, LiveStream):
            problem = f"{clip.source} sends a file, but {destination.path} has the counts of a live stream"
            raise InputError(f"{problem}. Choose another --out.")
        yield stream


def _count_video(
    job: CountingJob,
    clip: CountingClip,
    video: LiveStream | VideoReader,
    detector: Detector,
    detect_fps: float | None,
    draw: bool,
) -> ClipCounter:
    writer, is_paper = job.writer, isinstance(job.rules, PaperRules)  # the goose-counting paper's method
    clip.regions.validate_bounds(video.size, str(clip.source))
    writer.save_line_image(clip, video.first_frame.to_rgb())
    detect_fps = detect_fps or (video.fps if is_paper else DEFAULT_DETECT_FPS)
    stride = max(1, round(video.fps / detect_fps))
    counter = ClipCounter(job, clip, video.fps, stride, video.size, isinstance(video, LiveStream))
    tracker = create_tracker(video.fps / stride, is_paper)
    if isinstance(writer, StreamWriter) and isinstance(video, LiveStream):
        writer.start_session(video, job.result)

    def track_frames() -> Iterator[TrackedFrame | StreamGap]:
        tracks, min_interval_s = TrackedFrame(-stride, -math.inf, []), (stride - 0.5) / video.fps
        for frame in video:
            if isinstance(frame, StreamGap):
                tracker.clear_tracks()
                yield frame
                continue
            rgb, number = None, frame.index + 1
            # A camera that is slower than its declared rate is sampled by time.
            if number - tracks.number >= stride or frame.time_s - tracks.time_s >= min_interval_s:
                boxes = tracker.track_image(detector, rgb := frame.to_rgb())
                writer.observe_frame(rgb, tracks := TrackedFrame(number, frame.time_s, boxes))
                yield tracks
            counter.result.frames, counter.result.duration_s = number, frame.time_s
            if isinstance(video, LiveStream):
                counter.result.dropped_frames = video.dropped_frame_count
            if append_frame:
                append_frame(frame.to_rgb() if rgb is None else rgb, frame.index, tracks)

    annotated_video = writer.open_annotated_video(clip, video.size, video.fps, counter.format_captions)
    with annotated_video if draw else nullcontext() as append_frame:
        frames = counter.save_tracks(track_frames(), video.size)
        counter.count_frames(frames, math.ceil(video.frame_count / stride))
    counter.result.partial = video.error  # the reason why the count is incomplete
    return counter


def _count_tracks(
    job: CountingJob, clip: CountingClip, mot: MotFile, noise: RandomStreams | None
) -> ClipCounter:
    fps = job.fps or (clip.sequence.fps if clip.sequence else DEFAULT_FPS)
    image_size = clip.sequence.size if clip.sequence else mot.infer_image_size()
    counter = ClipCounter(job, clip, fps, mot.frame_stride if noise is None else 1, image_size)
    frames = mot.iter_frames(fps)
    if noise is not None:
        if not clip.sequence:
            raise InputError("--noise needs a seqinfo.ini. Give a video dataset as --tracks.")
        detections = noisy_detections(frames, fps, clip.sequence.size, noise)
        tracked = assign_track_ids(detections, fps, isinstance(job.rules, PaperRules))
        frames = counter.save_tracks(tracked, clip.sequence.size)
    counter.count_frames(_extend_frames(frames, clip.sequence.frame_count if clip.sequence else 0, fps))
    return counter


def _extend_frames(frames: Generator[TrackedFrame], frame_count: int, fps: float) -> Generator[TrackedFrame]:
    """Append an empty last frame if the sequence outlasts its boxes, since occupancy is a mean over time."""
    last_number = 0
    with closing(frames):
        for frame in frames:
            last_number = frame.number
            yield frame
    if frame_count > last_number:
        yield TrackedFrame(frame_count, (frame_count - 1) / fps, [])
