"""One verdict for each carcass in a video, from the verdicts of the frames that show its whole width."""

from collections import deque
from dataclasses import replace

from trainers.inference.verdicts import VerdictRow

MIN_TRACKING_FPS = 5  # at lower rates, a carcass can be nearer to its neighbour's last box than to its own
EDGE_MARGIN = 0.02  # of the frame's width
MIN_FRAMES = 2  # a track with fewer may be a false positive
WINDOW_S = 0.4
FAILED_FRACTION = 0.25


class CarcassTrack:
    """Fails if most frames of any WINDOW_S fail, as when one side has a defect, or FAILED_FRACTION of all.

    A frame in which the carcass was lost between two complete views fails, since it was not seen as normal.
    """

    def __init__(self, track_id: int, fps: float) -> None:
        self.track_id = track_id
        self._window: deque[bool] = deque(maxlen=max(3, round(WINDOW_S * fps) | 1))
        self._frame_count = self._failed_count = 0
        self._has_failed_window = False
        self._next_step: int | None = None  # set while the last view was complete
        self._rows: list[VerdictRow] = []  # the worst and the best view so far

    def add_view(self, row: VerdictRow, step: int, frame_width: int) -> None:
        """Add one frame's verdict. `step` counts the processed frames of the video."""
        left, _, right, _ = row.detection.boxes[0] / frame_width
        if left < EDGE_MARGIN or right > 1 - EDGE_MARGIN:
            self._next_step, self._rows = None, self._rows or [row]
            return
        rows = [*self._rows, row] if self._frame_count else [row]
        self._rows = [select(rows, key=_get_rank) for select in (min, max)]
        lost_count = 0 if self._next_step is None else step - self._next_step
        self._next_step = step + 1
        for has_failed in [True] * lost_count + [row.verdict != "pass"]:
            self._window.append(has_failed)
            self._frame_count += 1
            self._failed_count += has_failed
            self._has_failed_window |= 2 * sum(self._window) > (self._window.maxlen or 0)

    def compute_verdict(self) -> VerdictRow:
        has_failed = self._has_failed_window or self._failed_count >= FAILED_FRACTION * self._frame_count
        row = self._rows[0 if has_failed else -1]
        has_verdict = row.verdict and self._frame_count >= MIN_FRAMES
        return replace(
            row,
            verdict=("fail" if has_failed else "pass") if has_verdict else None,
            track=self.track_id,
            frames=self._frame_count,
            failed_frames=self._failed_count,
        )


def _get_rank(row: VerdictRow) -> tuple[float, float]:
    """Order views from the most confidently defective to the most confidently normal."""
    return row.pass_score, -row.detection.scores[0]
