"""Drawing of lines, zones, tracks and totals on video frames."""

from collections import deque
from collections.abc import Collection, Sequence

import cv2
import numpy as np

from trainers.counting.regions import Regions, format_line
from trainers.counting.structures import CountingLine, TrackedFrame
from trainers.tiling import ImageArray

BOX_RGB, TRAIL_RGB, LINE_RGB = (40, 160, 255), (255, 230, 0), (255, 40, 40)
ZONE_RGB, HIGHLIGHT_RGB = (60, 230, 120), (255, 0, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX
MAX_VIDEO_SIDE_PX = 1280  # encoding a larger video would take longer than detection
TRAIL_DURATION_S, TRAIL_SMOOTHING_S = 1.5, 0.17


class TrackRenderer:
    """Draws boxes, track ids, trails, lines and zones on downscaled frames."""

    def __init__(self, regions: Regions, size: tuple[int, int], max_side_px: int = MAX_VIDEO_SIDE_PX) -> None:
        self._regions, self._scale = regions, min(1, max_side_px / max(size))
        self.size = max(1, round(size[0] * self._scale)), max(1, round(size[1] * self._scale))
        self._tracks: TrackedFrame | None = None
        self._trails: dict[int, deque[tuple[float, ...]]] = {}  # time, x, y, smoothed x, smoothed y

    def _extend_trails(self, tracks: TrackedFrame) -> None:
        self._tracks, cutoff_s = tracks, tracks.time_s - TRAIL_DURATION_S
        self._trails = {key: trail for key, trail in self._trails.items() if trail[-1][0] > cutoff_s}
        for box in tracks.observations:
            trail = self._trails.setdefault(box.track_id, deque())
            window = [point[1:3] for point in trail if point[0] > tracks.time_s - TRAIL_SMOOTHING_S]
            smoothed = (sum(values) / len(values) for values in zip(*window, box.bottom_centre, strict=True))
            trail.append((tracks.time_s, *box.bottom_centre, *smoothed))
            while trail[0][0] < cutoff_s:
                trail.popleft()

    def draw_tracks(
        self, rgb: ImageArray, tracks: TrackedFrame, highlighted_ids: Collection[int] = ()
    ) -> ImageArray:
        """Return an annotated copy of `rgb`. `tracks` repeats for frames that the detector skipped."""
        if tracks is not self._tracks:
            self._extend_trails(tracks)
        canvas = cv2.resize(rgb, self.size)
        thickness, font_scale = _get_drawing_style(canvas)
        for track_id, *box in (observation[:5] for observation in tracks.observations):
            left, top, width, height = (round(value * self._scale) for value in box)
            colour = HIGHLIGHT_RGB if track_id in highlighted_ids else BOX_RGB
            cv2.rectangle(canvas, (left, top), (left + width, top + height), colour, thickness)
            _draw_text(canvas, str(track_id), (left + 2, top + round(24 * font_scale)), 0.8 * font_scale)
            trail = (np.array(self._trails[track_id])[:, 3:] * self._scale).astype(np.int32)
            cv2.polylines(canvas, [trail], False, TRAIL_RGB, thickness, cv2.LINE_AA)
            cv2.circle(canvas, trail[-1].tolist(), thickness + 1, TRAIL_RGB, cv2.FILLED)
        _draw_regions(canvas, self._regions, self._scale)
        return canvas


def draw_captions(canvas: ImageArray, captions: Sequence[str]) -> ImageArray:
    """Draw `captions` in the top left corner, in place. They are cut off at half of the height."""
    _, font_scale = _get_drawing_style(canvas)
    row_px = round(34 * font_scale)
    rows = captions[: max(4, len(canvas) // 2 // row_px)]
    width = max(cv2.getTextSize(row, FONT, font_scale, 1)[0][0] for row in rows)
    canvas[: len(rows) * row_px + row_px // 2, : width + row_px] //= 3
    for row_number, row in enumerate(rows, 1):
        _draw_text(canvas, row, (row_px // 2, row_number * row_px), font_scale)
    return canvas


def draw_regions_with_rulers(rgb: ImageArray, regions: Regions) -> ImageArray:
    """Return a full-size copy with the lines and zones, and pixel rulers for choosing other coordinates."""
    canvas = rgb.copy()
    thickness, font_scale = _get_drawing_style(canvas)
    height, width = canvas.shape[:2]
    step = next((step for step in (50, 100, 200, 500) if 12 * step >= max(width, height)), 1000)
    tick_px, offset_px = 4 * thickness, round(24 * font_scale)
    for x in range(step, width, step):
        cv2.line(canvas, (x, 0), (x, tick_px), TRAIL_RGB, thickness)
        _draw_text(canvas, str(x), (x - offset_px, tick_px + offset_px), 0.8 * font_scale)
    for y in range(step, height, step):
        cv2.line(canvas, (0, y), (tick_px, y), TRAIL_RGB, thickness)
        _draw_text(canvas, str(y), (tick_px + 2, y + round(8 * font_scale)), 0.8 * font_scale)
    _draw_regions(canvas, regions, 1)
    return canvas


def label_lines(regions: Regions) -> dict[str, str]:
    """Return the text to draw, by line name. An unnamed line has its number, or none if it is alone."""
    return {
        name: name if name != format_line(line) else f"Line {number}" * (len(regions.lines) > 1)
        for number, (name, line) in enumerate(regions.lines.items(), 1)
    }


def _draw_regions(canvas: ImageArray, regions: Regions, scale: float) -> None:
    thickness, font_scale = _get_drawing_style(canvas)
    labels = []
    for name, zone in regions.zones.items():
        vertices = (zone.vertices * scale).astype(np.int32)
        cv2.polylines(canvas, [vertices], True, ZONE_RGB, max(thickness, 2), cv2.LINE_AA)
        labels.append((name, *vertices.mean(axis=0)))
    for line, label in zip(regions.lines.values(), label_lines(regions).values(), strict=True):
        _draw_line(canvas, line, scale)
        centre = np.mean([line.start, line.end], axis=0) * scale
        labels += [(label, *(centre - np.array(line.normal) * 30 * font_scale))] * bool(label)
    for label, x, y in labels:
        (width, height), _ = cv2.getTextSize(label, FONT, font_scale, 1)
        left = max(0, min(x - width / 2, canvas.shape[1] - width))
        _draw_text(
            canvas, label, (int(left), int(min(max(y + height / 2, height), len(canvas) - 2))), font_scale
        )


def _draw_line(canvas: ImageArray, line: CountingLine, scale: float) -> None:
    thickness, font_scale = _get_drawing_style(canvas)
    endpoints = np.array([line.start, line.end]) * scale
    centre, arrow = endpoints.mean(axis=0), np.array(line.normal) * 60 * font_scale
    points = np.array([*endpoints, centre, centre + arrow, centre + 1.4 * arrow], int)
    start, end, tail, tip, (x, y) = points.tolist()
    cv2.line(canvas, start, end, LINE_RGB, max(thickness, 2), cv2.LINE_AA)
    cv2.arrowedLine(canvas, tail, tip, LINE_RGB, max(thickness, 2), cv2.LINE_AA, tipLength=0.3)
    _draw_text(canvas, "IN", (x - round(15 * font_scale), y + round(10 * font_scale)), font_scale)


def _get_drawing_style(canvas: ImageArray) -> tuple[int, float]:
    """Return the line thickness and font scale for the canvas size."""
    return max(1, round(max(canvas.shape) / 420)), max(0.35, max(canvas.shape) / 1400)


def _draw_text(canvas: ImageArray, text: str, origin: Sequence[int], font_scale: float) -> None:
    """Draw white text with a black shadow. A bolder copy cannot be its outline, because it is wider."""
    (x, y), thickness = origin, max(1, round(1.5 * font_scale))
    for colour, offset_px in ((0, 0, 0), thickness), ((255, 255, 255), 0):
        cv2.putText(
            canvas, text, (x + offset_px, y + offset_px), FONT, font_scale, colour, thickness, cv2.LINE_AA
        )
