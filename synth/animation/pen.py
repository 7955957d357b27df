"""Simulation of animals that wander inside a pen, around props and resting animals.

An agent waits, then reserves a free arc and walks along it, so no collision needs to be resolved. Points are
complex numbers, x + iy. An obstacle is a capsule on the floor: x1, y1, x2, y2 and radius, in metres.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray
from synth.animation.crowd import MAX_ACTION_PENETRATION, CrowdAgent, compute_step_s
from synth.animation.lanes import Lane, compute_visibility, list_walking_obstacles
from synth.animation.rig import AnimatedBody
from synth.bodies.species import Body
from synth.environments.layout import EnvironmentLayout, Rectangle
from synth.labels.annotator import AnimalInstance, transform_to_world
from synth.randomness import RandomStreams, sample_uniform
from synth.sampling.camera_pose import Viewpoint
from synth.sampling.packing import distance_to_segment
from synth.sampling.placement import Flock

WARM_UP_S = 2.0
WAIT_S = (0.3, 3.0)
SPEED_FRACTION = 0.6  # the mean speed along an arc, relative to the preferred speed
MIN_ARC_DURATION_S = 0.5
CANDIDATE_ARC_COUNT, ARC_SAMPLE_COUNT = 16, 24
START_POSITION_COUNT, START_POSE_COUNT = 4000, 400  # for a clip, and for each agent
TURN_STD = 1.2  # radians
FOOTPRINT_SCALE = 0.9  # of the collider's radii, so that animals can brush past each other
# In body lengths.
ARC_LENGTHS = (-0.8, 3.0)  # negative is backwards
START_CLEARANCES = (0.15, 0)
ROAMING_MARGIN = 2.0  # around the animals' initial positions, which keeps them near the view
TURN_RADIUS = 0.3  # converts a rotation to the distance that the feet travel
BACKWARD_PREFERENCE = 0.3  # relative to a forward arc of the same length


@dataclass
class Arc:
    start: complex
    heading: float
    length_m: float
    turn: float  # radians
    duration_s: float
    elapsed_s: float = 0.0


class PenSimulation:
    """Turns the animals of `flock` that are in a posture of their gait into agents. The others stay still."""

    interpenetration_m = 0.0

    def __init__(
        self,
        flock: Flock,
        layout: EnvironmentLayout,
        viewpoint: Viewpoint,
        sample_body: Callable[[Body, np.random.Generator], AnimatedBody],
        streams: RandomStreams,
    ) -> None:
        self._parameters = viewpoint.parameters
        self._step_s, self._step_count = compute_step_s(self._parameters["video.fps"]), 0
        self.lane = Lane(0j, 1 + 0j, np.zeros((2, 0)))  # agents use world coordinates
        self.agents: list[CrowdAgent] = []
        self._arcs: dict[int, Arc] = {}  # by track ID
        self.resting_animals: tuple[AnimalInstance, ...] = ()
        if not flock.animals:
            return
        pairs, bounds = (
            list(zip(flock.animals, flock.bodies, strict=True)),
            _compute_roaming_bounds(flock, layout),
        )
        height_m = (
            max(body.mesh.bounding_box_corners[-1, 2] for body in flock.bodies) * self._parameters.mean_scale
        )
        props = list_walking_obstacles(layout, viewpoint, height_m)[:, :5]
        # The floor that is reserved for each track ID. The key 0 holds the props and boundaries.
        self._obstacles = {0: np.vstack([props, _list_edges(bounds)])}
        self._obstacles |= {track_id: _project_spheres(*pair) for track_id, pair in enumerate(pairs, 1)}
        # Agents start anywhere, since most could not leave their position in a huddle.
        start_positions = _sample_start_positions(bounds, viewpoint, streams.create_rng("start positions"))
        resting_rows = []
        for row, (animal, body) in enumerate(pairs):
            rng, gait = streams.create_rng(f"walker {row + 1}"), body.species.gait
            if gait and body.posture in gait.postures and not (body.station or body.partner):
                scale = float(np.linalg.norm(animal.instance.transform[:3, 0]))
                agent = CrowdAgent(
                    row + 1, sample_body(body, rng), scale, self._parameters["video.pace"], rng
                )
                if self._try_start(agent, start_positions):
                    if body.posture in agent.body.actions:
                        self._try_action(agent, body.posture)
                    continue
            resting_rows.append(row)
        self.resting_animals = _select_resting_animals(flock, resting_rows)

    def run_until(self, time_s: float) -> None:
        """Advance to `time_s`, measured from the end of the warm-up."""
        while self._step_count < round((WARM_UP_S + time_s) / self._step_s):
            self._step_count += 1
            for agent in self.agents:
                if arc := self._arcs.get(agent.track_id):
                    self._follow_arc(agent, arc)
                    continue
                agent.move_to(agent.position, agent.heading, self._step_s)
                agent.wait_s -= self._step_s
                if agent.wait_s <= 0 and not agent.action:
                    self._plan_arc(agent)
                elif action := agent.sample_action(self._parameters["video.antics_per_minute"], self._step_s):
                    self._try_action(agent, action)

    def _try_start(self, agent: CrowdAgent, positions: np.ndarray) -> bool:
        """Add the agent at one of `positions`, preferably with clearance. Return False if none is free."""
        positions = agent.rng.choice(positions, (START_POSE_COUNT, 1))
        headings = agent.rng.uniform(0, math.tau, positions.shape)
        for clearance in START_CLEARANCES:
            collider = agent.collider + np.array([0, clearance * agent.length_m, 0, 0])
            if (is_free := self._count_free_poses(agent, collider, positions, headings)).any():
                agent.spawn_at(positions[is_free.argmax()].item(), headings[is_free.argmax()].item(), 0)
                self.agents.append(agent)
                self._start_waiting(agent)
                agent.wait_s *= agent.rng.random()
                return True
        return False

    def _try_action(self, agent: CrowdAgent, action: str) -> None:
        collider = agent.body.get_collider(action) * agent.scale
        collider[:, 1] -= MAX_ACTION_PENETRATION * agent.length_m
        if self._count_free_poses(agent, collider, np.array([[agent.position]]), np.array([[agent.heading]])):
            agent.start_action(action)

    def _start_waiting(self, agent: CrowdAgent) -> None:
        agent.wait_s = sample_uniform(WAIT_S, agent.rng)
        self._reserve_floor(agent, np.array([agent.position]), np.array([agent.heading]))

    def _plan_arc(self, agent: CrowdAgent) -> None:
        """Reserve the random arc whose free part is longest, or wait if every arc is blocked."""
        lengths_m = agent.rng.uniform(*ARC_LENGTHS, CANDIDATE_ARC_COUNT) * agent.length_m
        turns = agent.rng.normal(0, TURN_STD, CANDIDATE_ARC_COUNT)
        fractions = np.linspace(0, 1, ARC_SAMPLE_COUNT + 1)
        positions, headings = _compute_arc_poses(
            agent.position, agent.heading, np.outer(lengths_m, fractions), np.outer(turns, fractions)
        )
        free_counts = self._count_free_poses(agent, agent.collider, positions[:, 1:], headings[:, 1:])
        lengths_m, turns = lengths_m * fractions[free_counts], turns * fractions[free_counts]
        distances_m = np.abs(lengths_m) + TURN_RADIUS * agent.length_m * np.abs(turns)
        best = int(np.argmax(distances_m * np.where(lengths_m < 0, BACKWARD_PREFERENCE, 1)))
        if not free_counts[best]:
            return self._start_waiting(agent)
        duration_s = MIN_ARC_DURATION_S + distances_m[best] / (SPEED_FRACTION * agent.preferred_speed_m_s)
        arc = Arc(
            agent.position, agent.heading, float(lengths_m[best]), float(turns[best]), float(duration_s)
        )
        self._arcs[agent.track_id], end = arc, free_counts[best] + 1
        self._reserve_floor(agent, positions[best, :end], headings[best, :end])

    def _follow_arc(self, agent: CrowdAgent, arc: Arc) -> None:
        arc.elapsed_s += self._step_s
        progress = min(arc.elapsed_s / arc.duration_s, 1)
        fraction = np.array(
            progress**2 * (3 - 2 * progress)
        )  # smoothstep, so that it starts and ends at rest
        pose = _compute_arc_poses(arc.start, arc.heading, fraction * arc.length_m, fraction * arc.turn)
        agent.move_to(complex(pose[0]), float(pose[1]), self._step_s)
        if progress == 1:
            del self._arcs[agent.track_id]
            self._start_waiting(agent)

    def _reserve_floor(self, agent: CrowdAgent, positions: np.ndarray, headings: FloatArray) -> None:
        circles = _compute_footprints(agent.collider, positions, headings).reshape(-1, 3)
        self._obstacles[agent.track_id] = circles[:, [0, 1, 0, 1, 2]]

    def _count_free_poses(
        self, agent: CrowdAgent, collider: FloatArray, positions: np.ndarray, headings: FloatArray
    ) -> np.ndarray:
        """Return how many leading poses of each row of the (paths, poses) arrays touch no obstacle."""
        others = np.vstack([rows for track_id, rows in self._obstacles.items() if track_id != agent.track_id])
        return _count_free_footprints(_compute_footprints(collider, positions, headings), others)


def _compute_arc_poses(
    start: complex, heading: float, lengths_m: FloatArray, turns: FloatArray
) -> tuple[np.ndarray, FloatArray]:
    """Return the positions and headings at the ends of circular arcs."""
    return start + lengths_m * np.sinc(turns / math.tau) * np.exp(1j * (heading + turns / 2)), heading + turns


def _compute_footprints(collider: FloatArray, positions: np.ndarray, headings: FloatArray) -> FloatArray:
    """Return the (..., cylinders, 3) x, y and radius of the circles that a body covers at each pose."""
    centres = positions[..., None] + np.exp(1j * headings)[..., None] * collider[:, 0]
    return np.stack(np.broadcast_arrays(centres.real, centres.imag, FOOTPRINT_SCALE * collider[:, 1]), -1)


@njit(cache=True)
def _count_free_footprints(paths: FloatArray, obstacles: FloatArray) -> np.ndarray:
    """`paths` is (paths, poses, circles, 3)."""
    x, y = paths[0, 0, 0, 0], paths[0, 0, 0, 1]
    reach_m = (np.hypot(paths[..., 0] - x, paths[..., 1] - y) + paths[..., 2]).max()
    nearby = obstacles[np.array([distance_to_segment(x, y, row) < reach_m + row[4] for row in obstacles])]
    counts = np.zeros(len(paths), np.int64)
    for index, path in enumerate(paths):
        while counts[index] < len(path) and not _touches_obstacle(path[counts[index]], nearby):
            counts[index] += 1
    return counts


@njit(cache=True)
def _touches_obstacle(circles: FloatArray, obstacles: FloatArray) -> bool:
    for obstacle in obstacles:
        for x, y, radius in circles:
            if distance_to_segment(x, y, obstacle) < radius + obstacle[4]:
                return True
    return False


def _compute_roaming_bounds(flock: Flock, layout: EnvironmentLayout) -> Rectangle:
    """Return the part of the pen that is near the flock's animals."""
    positions = np.array([animal.instance.transform[:2, 3] for animal in flock.animals])
    margin_m = ROAMING_MARGIN * max(body.species.length_m for body in flock.bodies)
    corners = np.array([positions.min(0) - margin_m, positions.max(0) + margin_m])
    return tuple(corners.clip(layout.pen_bounds[:2], layout.pen_bounds[2:]).ravel().tolist())


def _sample_start_positions(bounds: Rectangle, viewpoint: Viewpoint, rng: np.random.Generator) -> np.ndarray:
    """Return points within `bounds`, only those in view if there are any."""
    points = rng.uniform((*bounds[:2], 0), (*bounds[2:], 0), (START_POSITION_COUNT, 3))
    is_visible = compute_visibility(points, viewpoint.view)
    return (points[is_visible] if is_visible.any() else points) @ np.array([1, 1j, 0])


def _list_edges(rectangle: Rectangle) -> FloatArray:
    min_x, min_y, max_x, max_y = rectangle
    corners = (min_x, min_y), (max_x, min_y), (max_x, max_y), (min_x, max_y), (min_x, min_y)
    return np.array([(*start, *end, 0) for start, end in pairwise(corners)])


def _project_spheres(animal: AnimalInstance, body: Body) -> FloatArray:
    centres = transform_to_world(body.spheres[:, :3], animal.instance)[:, :2]
    radii_m = body.spheres[:, 3:] * np.linalg.norm(animal.instance.transform[:3, 0])
    return np.hstack([centres, centres, radii_m])


def _select_resting_animals(flock: Flock, rows: list[int]) -> tuple[AnimalInstance, ...]:
    """Return those `rows` of the flock with instance indices from 1, flattened only against each other."""
    animals = []
    for index, row in enumerate(rows, 1):
        animal = flock.animals[row]
        instance = replace(animal.instance, index=index)
        animals.append(replace(animal, instance=instance, track_id=row + 1, velocity_m_s=(0, 0, 0)))
    spheres = flock.contact_spheres[rows] if rows and flock.contact_spheres is not None else None
    return replace(flock, animals=tuple(animals), contact_spheres=spheres).flatten_contacts().animals
