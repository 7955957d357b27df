"""Tracklet linking, which repairs the output of any tracker.

A track id is trusted only while it is observed in consecutive frames. The linker splits tracks into tracklets
at each gap or jump, and joins them by a constant-velocity model into one trajectory per animal. It buffers
frames briefly, so that the velocity of a new tracklet is known when it is linked.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from trainers.counting.structures import LONG_BOX_FRACTION, UNTRACKED, ImageSize, Observation, TrackedFrame
from trainers.inference.detections import FloatArray

LOOKAHEAD_S = 0.8
MAX_LOOKAHEAD_TRACKLETS = 200  # a dense flock has about 30
MOTION_WINDOW_S = 0.4  # the motion model is fitted to this much of each end of a tracklet
MAX_FRAME_INTERVAL_S = 0.25  # a longer interval between frames splits every track
MAX_NEW_ID_GAP_S, MAX_SAME_ID_GAP_S = 2.0, 5.0
# Standard deviations of the motion model, which grow while an animal is unobserved.
POSITION_STD, POSITION_STD_PER_S = 0.05, 0.2  # in units of the box size, sqrt(area)
LOG_SIZE_STD, LOG_SIZE_STD_PER_S = 0.15, 0.2
VELOCITY_STD = 0.6  # box sizes per second
# A tracker can move an id to another animal. A step is such a jump if it is faster than any animal, or if
# neither standing still nor the velocity before or after it predicts the box. Units are box sizes.
JUMP_DISTANCE, JUMP_DISTANCE_PER_S, MAX_SPEED = 1.0, 2.0, 30.0
CLIPPING_MARGIN = 0.05  # of the box; a detector's box ends about this far from the image edge that clips it
CONFIRMATION_S = 0.5  # a shorter track may be a false positive, so linking it costs more
SAME_ID_BONUS, UNCONFIRMED_COST, MAX_LINK_COST = 3.0, 9.0, 14.0  # in negative log likelihood

type TimedObservation = tuple[float, Observation]
# A frame, the tracklet of each observation, and the tracklets that start in the frame.
type _BufferedFrame = tuple[TrackedFrame, list[tuple[_Tracklet, Observation]], list[_Tracklet]]


class _MotionStates(NamedTuple):
    """Boxes at one end of their tracklets, in pixels and seconds.

    The last two axes index lost and new tracklets. The axis before them is x and y, and the one before that
    is the top left and bottom right edges.
    """

    edges: FloatArray
    is_clipped: FloatArray  # 1 at an image edge, beyond which the animal may extend, and else 0
    size: FloatArray
    velocity: FloatArray  # of the unclipped edges
    has_velocity: FloatArray  # 0 if the box spans the image, and else 1

    @classmethod
    def from_rows(cls, rows: Sequence[FloatArray], shape: tuple[int, int]) -> Self:
        """Stack results of `_fit_motion`."""
        array = np.array(rows).transpose(1, 2, 0).reshape(6, 2, *shape).copy()
        return cls(array[:2], array[2:4], np.maximum(array[1] - array[0], 1), array[4], array[5])


class _Step(NamedTuple):
    """The movement of a box centre between two observations, and the larger of the two box sizes."""

    duration_s: float
    dx: float
    dy: float
    width: float
    height: float

    @classmethod
    def from_observations(cls, duration_s: float, before: Observation, after: Observation) -> Self:
        (x1, y1), (x2, y2) = before.centre, after.centre
        size = max(before.width, after.width, 1), max(before.height, after.height, 1)
        return cls(duration_s, x2 - x1, y2 - y1, *size)

    def is_explained_by(self, neighbour: "_Step | None") -> bool:
        """Return whether standing still, or the velocity of `neighbour`, predicts this step."""
        distance = math.hypot(self.dx / self.width, self.dy / self.height)
        tolerance = JUMP_DISTANCE + JUMP_DISTANCE_PER_S * self.duration_s
        if distance <= tolerance:
            return True
        if not neighbour or distance > JUMP_DISTANCE + MAX_SPEED * self.duration_s:
            return False
        scale = self.duration_s / neighbour.duration_s
        error_x, error_y = self.dx - neighbour.dx * scale, self.dy - neighbour.dy * scale
        return math.hypot(error_x / self.width, error_y / self.height) <= tolerance


@dataclass(eq=False)
class _TrackHistory:
    """State shared by the tracklets of one track id."""

    observed_s: float = 0
    last_step: _Step | None = None


@dataclass(eq=False)
class _Tracklet:
    history: _TrackHistory
    image_size: ImageSize
    tracklet_id: int
    predecessor_id: int  # the previous tracklet with the same track id, or 0
    jump: _Step | None = None  # the step from the predecessor, if no motion explains it
    head: list[TimedObservation] = field(default_factory=list)  # the first MOTION_WINDOW_S
    tail: deque[TimedObservation] = field(default_factory=deque)  # the last MOTION_WINDOW_S
    end_s: float = -math.inf  # the time of the last observation
    _start_state: FloatArray | None = None

    def detect_jump(self, time_s: float, observation: Observation) -> _Step | None:
        """Record the step to the track id's next observation, and return it if it may be a jump."""
        step = _Step.from_observations(time_s - self.end_s, self.tail[-1][1], observation)
        previous_step, self.history.last_step = self.history.last_step, step
        if self.jump and self.jump is previous_step and self.jump.is_explained_by(step):
            self.jump = None  # the animal started to run
        return None if step.is_explained_by(previous_step) else step

    def add_observation(self, time_s: float, observation: Observation) -> None:
        self.history.observed_s += time_s - self.end_s if self.head else 0
        self.end_s = time_s
        if not self.head or time_s <= self.head[0][0] + MOTION_WINDOW_S:
            self.head.append((time_s, observation))
            self._start_state = None
        self.tail.append((time_s, observation))
        while self.tail[0][0] < time_s - MOTION_WINDOW_S:
            self.tail.popleft()

    @property
    def start_state(self) -> FloatArray:
        if self._start_state is None:
            self._start_state = _fit_motion(self.head, 0, self.image_size)
        return self._start_state

    @cached_property
    def end_state(self) -> FloatArray:
        """Valid only after the tracklet has ended."""
        return _fit_motion(self.tail, -1, self.image_size)


class TrackletLinker[Trajectory]:
    """Assigns each observation to a trajectory, an object that the caller's `create_trajectory` returns."""

    def __init__(self, create_trajectory: Callable[[], Trajectory], image_size: ImageSize) -> None:
        self._create_trajectory, self._image_size = create_trajectory, image_size
        self._buffer: deque[_BufferedFrame] = deque()
        self._by_track_id: dict[int, _Tracklet] = {}
        self._latest_time_s, self._ids = -math.inf, count(1)
        self.trajectories: dict[_Tracklet, Trajectory] = {}  # active ones, by their last linked tracklet

    def add_frame(self, frame: TrackedFrame) -> None:
        is_consecutive = frame.time_s - self._latest_time_s <= MAX_FRAME_INTERVAL_S
        previous_time_s, self._latest_time_s = self._latest_time_s, frame.time_s
        cutoff_s = frame.time_s - MAX_SAME_ID_GAP_S
        self._by_track_id = {key: last for key, last in self._by_track_id.items() if last.end_s >= cutoff_s}
        assignments, started = [], []
        for observation in frame.observations:
            if observation.track_id == UNTRACKED:
                continue
            tracklet = self._by_track_id.get(observation.track_id)
            jump = tracklet.detect_jump(frame.time_s, observation) if tracklet else None
            if tracklet is None or jump or not is_consecutive or tracklet.end_s != previous_time_s:
                history = tracklet.history if tracklet else _TrackHistory()
                predecessor_id = tracklet.tracklet_id if tracklet else 0
                tracklet = _Tracklet(history, self._image_size, next(self._ids), predecessor_id, jump)
                self._by_track_id[observation.track_id] = tracklet
                started.append(tracklet)
            tracklet.add_observation(frame.time_s, observation)
            assignments.append((tracklet, observation))
        self._buffer.append((frame, assignments, started))

    def pop_ready_frames(
        self, flush: bool
    ) -> Iterator[tuple[TrackedFrame, list[tuple[Trajectory, Observation]], list[Trajectory]]]:
        """Yield each frame older than the lookahead, its assignments, and the expired trajectories."""
        while self._buffer and (flush or self._buffer[0][0].time_s <= self._latest_time_s - LOOKAHEAD_S):
            frame, assignments, started = self._buffer.popleft()
            cutoff_s = frame.time_s - MAX_SAME_ID_GAP_S
            expired = [tracklet for tracklet in self.trajectories if tracklet.end_s < cutoff_s]
            ended = [self.trajectories.pop(tracklet) for tracklet in expired]
            if started:
                self._link_tracklets(started)
            yield frame, [(self.trajectories[tracklet], box) for tracklet, box in assignments], ended

    def _link_tracklets(self, started: list[_Tracklet]) -> None:
        """Solve the assignment for all buffered tracklets, but commit only the links of `started`."""
        upcoming = [tracklet for _, _, later in self._buffer for tracklet in later]
        new = started + upcoming[:MAX_LOOKAHEAD_TRACKLETS]
        lost = [tracklet for tracklet in (*self.trajectories, *new) if tracklet.end_s < new[-1].head[0][0]]
        if lost:
            gains = np.maximum(MAX_LINK_COST - _compute_link_costs(lost, new), 0)
            for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
                if column < len(started) and gains[row, column]:
                    self.trajectories[started[column]] = self.trajectories.pop(lost[row])
        for tracklet in started:
            if tracklet not in self.trajectories:
                self.trajectories[tracklet] = self._create_trajectory()


def _compute_link_costs(lost: list[_Tracklet], new: list[_Tracklet]) -> np.ndarray:
    """Return the negative log likelihood that each new tracklet (column) continues each lost one (row)."""
    end = _MotionStates.from_rows([tracklet.end_state for tracklet in lost], shape=(-1, 1))
    start = _MotionStates.from_rows([tracklet.start_state for tracklet in new], shape=(1, -1))
    end_times_s = np.array([[tracklet.end_s] for tracklet in lost])
    gap_s = np.maximum(np.array([tracklet.head[0][0] for tracklet in new]) - end_times_s, 0)
    costs = _compute_motion_costs(end, start, gap_s)
    # Tracklets with the same track id are linked unless another pairing fits better.
    same_id_costs = np.minimum(costs - SAME_ID_BONUS, MAX_LINK_COST - 0.5)
    uncertainty = [max(1 - tracklet.history.observed_s / CONFIRMATION_S, 0) for tracklet in (*lost, *new)]
    penalties = UNCONFIRMED_COST * np.add.outer(uncertainty[: len(lost)], uncertainty[len(lost) :])
    # An animal can stand undetected while it fills the view, and no other can take its place unseen.
    min_size = LONG_BOX_FRACTION * np.reshape(new[0].image_size, (2, 1, 1))
    are_long = (np.minimum(end.size, start.size) > min_size).any(axis=0)
    new_id_costs = np.where((gap_s <= MAX_NEW_ID_GAP_S) | are_long, costs + penalties, np.inf)
    predecessor_ids = [0 if tracklet.jump else tracklet.predecessor_id for tracklet in new]
    is_same_id = np.equal.outer([tracklet.tracklet_id for tracklet in lost], predecessor_ids)
    return np.where(gap_s > 0, np.where(is_same_id, same_id_costs, new_id_costs), np.inf)


def _compute_motion_costs(end: _MotionStates, start: _MotionStates, gap_s: FloatArray) -> FloatArray:
    velocity = (end.velocity + start.velocity) / np.maximum(end.has_velocity + start.has_velocity, 1)
    residuals = start.edges - end.edges - velocity * gap_s
    # A clipped edge is only a bound, so a residual that its true position can explain costs nothing.
    is_inward = np.stack([residuals[0] > 0, residuals[1] < 0])
    low, high = residuals * (1 - np.where(is_inward, start.is_clipped, end.is_clipped))
    is_whole = end.is_clipped.max(axis=0) + start.is_clipped.max(axis=0) == 0
    position_errors = np.where(is_whole, (low + high) ** 2 / 4, low**2 + high**2)
    size_errors = is_whole * (np.log(start.size) - np.log(end.size)) ** 2
    velocity_errors = end.has_velocity * start.has_velocity * (start.velocity - end.velocity) ** 2
    area = ((end.size + start.size) / 2).prod(axis=0)
    position_std = POSITION_STD + POSITION_STD_PER_S * gap_s
    squared_mahalanobis = (
        position_errors.sum(axis=0) / (area * position_std**2)
        + size_errors.sum(axis=0) / (LOG_SIZE_STD + LOG_SIZE_STD_PER_S * gap_s) ** 2
        + velocity_errors.sum(axis=0) / (area * VELOCITY_STD**2)
    )
    return squared_mahalanobis / 2 + 2 * np.log(position_std / POSITION_STD)


def _fit_motion(observations: Sequence[TimedObservation], index: int, image_size: ImageSize) -> FloatArray:
    """Fit a constant velocity to the unclipped edges. Return the (6, 2) state at `observations[index]`."""
    rows = np.array([(time_s, *box[1:5]) for time_s, box in observations])
    times_s, edges = rows[:, :1, None] - rows[index, 0], rows[:, 1:].reshape(-1, 2, 2).cumsum(axis=1)
    is_free = abs(edges.clip(0, image_size) - [(0, 0), image_size]) > CLIPPING_MARGIN * rows[:, None, 3:]
    weights = is_free / np.maximum(is_free.sum(axis=0), 1)
    mean_times_s, mean_edges = (weights * times_s).sum(axis=0), (weights * edges).sum(axis=0)
    offsets_s = is_free * (times_s - mean_times_s)
    variance = (offsets_s**2).sum(axis=(0, 1))
    # The ridge term stops jitter from giving a tracklet of two or three frames an extreme velocity.
    velocity = (offsets_s * edges).sum(axis=(0, 1)) / (variance + 2e-3)
    fitted = np.where(is_free[index], mean_edges - velocity * mean_times_s, edges[index])
    return np.vstack([fitted, ~is_free[index], velocity, variance > 0])
