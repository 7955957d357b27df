"""Synthetic tracks defined by waypoints, and the files that store them."""

import numpy as np

from trainers.counting.counters import create_counter, resolve_rules
from trainers.counting.mot_files import format_mot_rows
from trainers.counting.structures import CountingLine, Observation, TrackedFrame

LINE = "100,200,500,200"
WIDTH, HEIGHT = 30, 40


def make_track(track_id, *waypoints, score=0.9, jitter_px=0):
    """`waypoints` are (time_s, x, y) of the box's bottom centre, interpolated linearly."""
    return track_id, np.array(waypoints, float), score, jitter_px


def make_downward_track(track_id, x=300, start_s=0, **options):
    """Return a track that crosses LINE 1.5 s after `start_s`."""
    return make_track(track_id, (start_s, x, 50), (start_s + 3, x, 350), **options)


def iter_frames(tracks, fps):
    for number in range(1, round(max(waypoints[-1, 0] for _, waypoints, *_ in tracks) * fps) + 2):
        time_s, observations = (number - 1) / fps, []
        for track_id, waypoints, score, jitter_px in tracks:
            if waypoints[0, 0] - 1e-9 <= time_s <= waypoints[-1, 0] + 1e-9:
                x, y = (float(np.interp(time_s, waypoints[:, 0], waypoints[:, axis])) for axis in (1, 2))
                top = y - HEIGHT + jitter_px * (-1) ** number
                observations.append(Observation(track_id, x - WIDTH / 2, top, WIDTH, HEIGHT, score))
        if observations:
            yield TrackedFrame(number, time_s, observations)


def count_events(tracks, fps=30, line=LINE, flip=False, rules="default", **settings):
    counter = create_counter(resolve_rules(rules, settings), CountingLine.from_endpoints(line, flip), fps)
    events = [event for frame in iter_frames(tracks, fps) for event in counter.process_frame(frame)]
    return sorted(events + counter.flush_events())


def count_directions(*arguments, **options):
    return " ".join(event.direction for event in count_events(*arguments, **options))


def write_mot(path, tracks, fps=30):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(format_mot_rows, iter_frames(tracks, fps))))
    return path


def write_clip(directory, tracks, crossing_rows, fps=30):
    """Write a MOT sequence in the layout of a rendered video dataset."""
    path = write_mot(directory / "gt" / "gt.txt", tracks, fps)
    path.write_text(path.read_text().replace("0.900,-1,-1,-1", "1,1,1.0"))
    (directory / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={fps}\nimWidth=600\nimHeight=400\n")
    (directory / "line.txt").write_text(LINE)
    (directory / "crossings.csv").write_text("\n".join(["time_s,frame,direction,track_id", *crossing_rows]))
    return directory
