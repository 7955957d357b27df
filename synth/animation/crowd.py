"""Agent-based simulation of animals in a lane: arrivals, steering, stops, turning back and foot placement.

Points and velocities are complex numbers in lane coordinates: real along the lane, imaginary to its left.
An agent's time scale is the time to walk its body length. `antics` are actions such as wing flapping.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from blender_scenes.scene import FloatArray
from synth.animation.collision import compute_penetration_m, find_blockers, resolve_collisions
from synth.animation.lanes import Lane
from synth.animation.rig import AnimatedBody, PosableMesh, compute_oscillation
from synth.randomness import RandomStreams, sample_uniform
from synth.sampling.appearance import sample_tints
from synth.sampling.parameters import SceneParameters

MIN_STEP_RATE_HZ = 30
WARM_UP_TRAVERSALS = 1.4  # of the lane, simulated before the first frame
ACTION_BLEND_S = 0.25
MAX_FOOT_LAG_STRIDES = 0.42  # a planted foot that is further from its rest position steps immediately
TURN_BACK_EXIT_PROBABILITY = 0.3  # that an agent that turns back leaves through the entrance
RESISTING_INVERSE_MASS = 0.06  # of an agent that waits or walks upstream; other agents have 1
MAX_SPAWN_ATTEMPTS = 4
MAX_LANE_FILL = 0.99  # the largest collider width, as a fraction of the narrowest lane width
# In body lengths; positions are measured from the counting line.
CONTACT_RANGE = 1.45  # the largest distance between the centres of two bodies in contact
LOOK_AHEAD_DISTANCE = 1.3
MAX_ACTION_PENETRATION = 0.1  # by which an agent that starts an action may push others aside
STOP_POSITIONS, TURN_POSITIONS, RETREAT_POSITIONS = (-0.5, 0.3), (-0.5, 1.5), (-1.6, -0.6)
# In time scales.
STOP_DURATIONS, RETREAT_TIMEOUT = (0.7, 3.0), 8.0
MAX_TURN_RATE = 2.6  # radians per time scale
# In fractions of the preferred speed.
MAX_STANDING_SPEED = 0.2
MIN_BLOCKED_SPEED, MIN_BLOCKED_UPSTREAM_SPEED = 0.1, 0.7

type BodySampler = Callable[[np.random.Generator], AnimatedBody]


@dataclass
class FootState:
    rest_offset: complex  # in body coordinates
    position: complex
    heading: float
    lift_m: float = 0.0
    swing_progress: float = 1.0  # from 0 to 1; it stays at 1 while the foot is planted


@dataclass
class Waypoint:
    along_m: float
    wait_s: float = 0.0  # after arrival
    timeout_s: float = math.inf  # remaining time until the agent abandons this waypoint


class CrowdAgent:
    """One walking animal: its route, gait state and current action."""

    def __init__(
        self, track_id: int, body: AnimatedBody, scale: float, speed_factor: float, rng: np.random.Generator
    ) -> None:
        self.track_id, self.body, self.scale, self.rng = track_id, body, scale, rng
        self.animation, self._gait = body.animation, body.animation.gait
        self.length_m = self.animation.species.length_m * scale
        self.preferred_speed_m_s = speed_factor * sample_uniform(self._gait.speed_m_s, rng)
        self.time_scale_s = self.length_m / self.preferred_speed_m_s
        [self.tint] = sample_tints(1, rng)
        self.lateral_preference = rng.uniform(-1, 1)
        self.waypoints: list[Waypoint] = []
        self.travel_sign, self.wait_s = 1, 0.0  # -1 while it walks upstream
        self.position, self.heading, self.speed_m_s = 0j, 0.0, 0.0  # the speed before collisions
        self.velocity = 0j  # measured after collisions, and smoothed
        self.feet: list[FootState] = []
        self.overhang_m = 0.0  # how far beyond a lane's end it must be, to be out of view
        self.collider = body.get_collider(None) * scale
        self.action: str | None = None
        self._action_elapsed_s = self._action_remaining_s = self._action_period_s = 0.0
        self.stride_phase, self.clock_s = rng.random(), rng.uniform(0, 1000)
        self.sway_periods_s = [sample_uniform(sway.period_s, rng) for sway in self._gait.sways.values()]

    @property
    def posture(self) -> str:
        is_standing = abs(self.velocity) < MAX_STANDING_SPEED * self.preferred_speed_m_s
        return self.action or (is_standing and self._gait.standing) or self._gait.posture

    @property
    def relative_speed(self) -> float:
        return min(abs(self.velocity) / self.preferred_speed_m_s, 1)

    def apply_pose(self, mesh: PosableMesh, matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the vertices and keypoints of one of the body's meshes, at the current stride phase."""
        return mesh.apply_pose(matrices, self.stride_phase, min(self.relative_speed / MAX_STANDING_SPEED, 1))

    @property
    def _action_weight(self) -> float:
        return max(0, min(1, min(self._action_elapsed_s, self._action_remaining_s) / ACTION_BLEND_S))

    def has_exited(self, lane: Lane) -> bool:
        along_m = self.position.real - self.travel_sign * self.overhang_m
        return along_m >= lane.end_m if self.travel_sign > 0 else along_m <= lane.start_m

    def spawn_at(self, position: complex, heading: float, speed_m_s: float) -> None:
        self.position, self.heading, self.speed_m_s = position, heading, speed_m_s
        self.velocity, forward = cmath.rect(speed_m_s, heading), cmath.rect(1, heading)
        offsets = [complex(x, y) * self.scale for x, y, _ in self.body.ankles.tolist()]
        self.feet = [FootState(offset, position + forward * offset, heading) for offset in offsets]

    def sample_action(self, actions_per_minute: float, step_s: float) -> str | None:
        """Return the action that it attempts in this step, if any."""
        actions = self.body.actions
        if self.action or not actions or self.rng.random() >= actions_per_minute / 60 * step_s:
            return None
        return actions[self.rng.integers(len(actions))]

    def start_action(self, name: str) -> None:
        self.action, self._action_elapsed_s = name, 0.0
        self._action_remaining_s = sample_uniform(self._gait.antics[name].seconds, self.rng)
        self._action_period_s = sample_uniform(self._gait.antics[name].beat_s, self.rng)  # loop period

    def update_route(self, step_s: float) -> None:
        if self.wait_s > 0:
            self.wait_s -= step_s
            return
        waypoint = self.waypoints[0]
        waypoint.timeout_s -= step_s
        if (waypoint.along_m - self.position.real) * self.travel_sign <= 0 or waypoint.timeout_s <= 0:
            self.wait_s = self.waypoints.pop(0).wait_s
            self.travel_sign = 1 if self.waypoints[0].along_m > self.position.real else -1

    def move_to(self, position: complex, heading: float, step_s: float) -> None:
        """Advance by `step_s` to the pose that collision resolution produced."""
        displacement, rotation = position - self.position, heading - self.heading
        self.position, self.heading = position, heading
        self.velocity += (displacement / step_s - self.velocity) * min(1, 8 * step_s / self.time_scale_s)
        self.clock_s += step_s
        turn_radius = self.feet[0].rest_offset if self.feet else self.length_m / 3  # a model has no `feet`
        self._update_feet(abs(displacement) + abs(rotation * turn_radius), step_s)
        if self.action:
            self._action_elapsed_s += step_s
            self._action_remaining_s -= step_s
            walking, acting = self.body.get_collider(None), self.body.get_collider(self.action)
            self.collider = (walking + self._action_weight * (acting - walking)) * self.scale
            self.action = self.action if self._action_remaining_s > 0 else None

    def compute_base_pose(self) -> FloatArray:
        """Return the (bones, 7) pose without the walk cycle and idle motion, with the current action."""
        if not self.action:
            return self.body.base_pose
        phase = self._action_elapsed_s / self._action_period_s % 1
        blend_in, loop = self.animation.action_curves[self.action]
        return self.body.base_pose + (blend_in(self._action_weight) + self._action_weight * loop(phase))

    def compute_foot_targets(self) -> list[tuple[float, float, float, float]]:
        """Return each foot's x, y, height and yaw in unscaled body coordinates."""
        lane_to_body = cmath.rect(1 / self.scale, -self.heading)
        feet = [(foot, (foot.position - self.position) * lane_to_body) for foot in self.feet]
        return [(offset.real, offset.imag, foot.lift_m, foot.heading - self.heading) for foot, offset in feet]

    def _update_feet(self, distance_m: float, step_s: float) -> None:
        """Advance the stride by `distance_m`. A foot moves only while it swings, so it never slides."""
        gait, forward = self._gait, cmath.rect(1, self.heading)
        peak_lift_m = gait.lift_m * self.body.root_scale
        stride_m = gait.stride_m * self.scale * self.body.root_scale
        previous_phase, phase_step = self.stride_phase, distance_m / stride_m
        self.stride_phase = (previous_phase + phase_step) % 1
        speed_m_s = max(abs(self.velocity), 0.6 * self.preferred_speed_m_s)
        swing_s = (1 - gait.stance) * stride_m / speed_m_s  # `stance` is the duty factor
        landing_offset = self.velocity / speed_m_s * gait.stance * stride_m / 2
        for foot, lift_phase in zip(self.feet, self.animation.leg_solver.phases, strict=True):
            rest_position = self.position + forward * foot.rest_offset
            if foot.swing_progress == 1:
                is_due = (lift_phase - previous_phase) % 1 < phase_step
                if not is_due and abs(foot.position - rest_position) < MAX_FOOT_LAG_STRIDES * stride_m:
                    continue
                foot.swing_progress = 0
            # Cosine easing towards a moving target: cover this step's fraction of the remaining distance.
            remaining_weight = 1 + math.cos(math.pi * foot.swing_progress)
            foot.swing_progress = progress = min(1, foot.swing_progress + step_s / swing_s)
            fraction = 1 - (1 + math.cos(math.pi * progress)) / remaining_weight
            landing = rest_position + landing_offset + self.velocity * swing_s * (1 - progress)
            foot.position += (landing - foot.position) * fraction
            foot.heading += (self.heading - foot.heading) * fraction
            foot.lift_m = peak_lift_m * math.sin(math.pi * progress) if progress < 1 else 0


class CrowdSimulation:
    """Moves a stream of agents through a lane in fixed time steps, a whole number of them per frame."""

    resting_animals = ()

    def __init__(
        self, lane: Lane, sample_body: BodySampler, parameters: SceneParameters, streams: RandomStreams
    ) -> None:
        self.lane, self._sample_body, self._parameters = lane, sample_body, parameters
        self._streams, self._arrival_rng = streams, streams.create_rng("arrivals")
        self._step_s = compute_step_s(parameters["video.fps"])
        self.agents: list[CrowdAgent] = []
        self.interpenetration_m = 0.0
        self._next_agent = self._create_agent(1)
        self._range_m = CONTACT_RANGE * self._next_agent.length_m
        self._next_arrival_s, self._step_count = 0.0, 0
        traversal_s = (lane.end_m - lane.start_m) / self._next_agent.preferred_speed_m_s
        self._warm_up_steps = round(WARM_UP_TRAVERSALS * traversal_s / self._step_s)

    def run_until(self, time_s: float) -> None:
        """Advance to `time_s`, measured from the end of the warm-up."""
        while self._step_count < self._warm_up_steps + round(time_s / self._step_s):
            self._step_count += 1
            self.agents = [agent for agent in self.agents if not agent.has_exited(self.lane)]
            self._spawn_due_agent()
            if self.agents:
                self._move_agents()

    def _move_agents(self) -> None:
        poses, colliders = _stack_agents(self.agents)
        blockers = find_blockers(poses, colliders, self._range_m).tolist()
        pose_changes = []
        for index, agent in enumerate(self.agents):
            gap_m, blocker_index, left_m = blockers[index]
            agent.update_route(self._step_s)
            blocker = self.agents[int(blocker_index)] if blocker_index >= 0 else None
            pose_changes.append(self._steer_agent(agent, blocker, gap_m, left_m))
            self._try_action(index, poses, colliders)
        poses += pose_changes
        is_resisting = [agent.wait_s > 0 or agent.travel_sign < 0 for agent in self.agents]
        inverse_masses, walls = np.where(is_resisting, RESISTING_INVERSE_MASS, 1.0), self.lane.walls
        self.interpenetration_m = resolve_collisions(poses, colliders, walls, inverse_masses, self._range_m)
        for agent, (x, y, heading) in zip(self.agents, poses.tolist(), strict=True):
            agent.move_to(complex(x, y), heading, self._step_s)

    def _create_agent(self, track_id: int) -> CrowdAgent:
        parameters, lane, rng = self._parameters, self.lane, self._streams.create_rng(f"walker {track_id}")
        body, scale = self._sample_body(rng), sample_uniform(parameters.recipe.animals.scale, rng)
        agent = CrowdAgent(track_id, body, scale, parameters["video.pace"], rng)  # `pace` scales its speed
        # A body that is wider than the lane could never enter it, and would block all later arrivals.
        agent.collider[:, 1] = agent.collider[:, 1].clip(max=MAX_LANE_FILL * lane.walls[1].min())
        length_m, time_scale_s = agent.length_m, agent.time_scale_s
        turn_sample, exit_sample, stop_sample = rng.random(3)
        offsets_m, radii_m = agent.collider[:, :2].T
        # The lane was sized for a few sampled bodies, which may all be young.
        agent.overhang_m = max(float((np.abs(offsets_m) + radii_m).max()) - lane.hidden_m, 0)
        can_turn = np.ptp([offsets_m - radii_m, offsets_m + radii_m]) < 2 * lane.walls[1].min()
        if can_turn and turn_sample < parameters["video.turns_back"]:  # the probability of reversing
            turn_m = min(sample_uniform(TURN_POSITIONS, rng) * length_m, lane.end_m - length_m)
            retreat_m = sample_uniform(RETREAT_POSITIONS, rng) * length_m
            timeout_s = RETREAT_TIMEOUT * time_scale_s
            if exit_sample < TURN_BACK_EXIT_PROBABILITY:
                retreat_m, timeout_s = -math.inf, timeout_s + lane.end_m / agent.preferred_speed_m_s
            agent.waypoints = [Waypoint(turn_m, 0.4 * time_scale_s), Waypoint(retreat_m, 0, timeout_s)]
        elif stop_sample < parameters["video.stops"]:  # the probability of pausing
            stop_m = sample_uniform(STOP_POSITIONS, rng) * length_m
            agent.waypoints = [Waypoint(stop_m, sample_uniform(STOP_DURATIONS, rng) * time_scale_s)]
        agent.waypoints.append(Waypoint(math.inf))
        return agent

    def _spawn_due_agent(self) -> None:
        """Add the next agent if it is due and the entrance is free. Poisson arrivals produce clusters."""
        now_s = self._step_count * self._step_s
        if now_s < self._next_arrival_s:
            return
        agent, lane = self._next_agent, self.lane
        half_width_m = agent.collider[:, 1].max()
        max_lateral_m = max(lane.compute_half_width_m(lane.start_m) - half_width_m, 0)
        for _ in range(MAX_SPAWN_ATTEMPTS):
            position = complex(
                lane.start_m - agent.overhang_m, self._arrival_rng.uniform(-1, 1) * max_lateral_m
            )
            agent.spawn_at(position, 0.0, agent.preferred_speed_m_s)
            if not compute_penetration_m(*_stack_agents([agent, *self.agents]), 0, lane.walls, self._range_m):
                break
        else:
            return
        self.agents.append(agent)
        self._range_m = max(self._range_m, CONTACT_RANGE * agent.length_m)
        self._next_agent = self._create_agent(agent.track_id + 1)
        density = self._parameters[f"video.flows.{self._parameters['video.flow']}"]
        arrivals_per_time_scale = density * lane.walls[1].min() / half_width_m  # `flow` names a density
        # Limit the backlog of arrivals, so that one blockage does not change the flow of the whole clip.
        self._next_arrival_s = max(self._next_arrival_s, now_s - 2 * agent.time_scale_s)
        self._next_arrival_s += self._arrival_rng.exponential(agent.time_scale_s / arrivals_per_time_scale)

    def _steer_agent(
        self, agent: CrowdAgent, blocker: CrowdAgent | None, gap_m: float, blocker_left_m: float
    ) -> tuple[float, float, float]:
        """Return this step's change in x, y and heading, before collision resolution."""
        x, y, lane = agent.position.real, agent.position.imag, self.lane
        time_scale_s, preferred_m_s = agent.time_scale_s, agent.preferred_speed_m_s
        target_m_s = turn_rate = 0.0
        if agent.wait_s <= 0:
            ahead_m = agent.travel_sign * LOOK_AHEAD_DISTANCE * agent.length_m
            lateral = 0.75 * y / lane.compute_half_width_m(x) + 0.15 * agent.lateral_preference
            lateral += 0.12 * compute_oscillation(agent.clock_s, 5 * time_scale_s)
            course = cmath.phase(complex(ahead_m, lateral * lane.compute_half_width_m(x + ahead_m) - y))
            target_m_s = preferred_m_s * (1 + 0.2 * compute_oscillation(agent.clock_s, 3.3 * time_scale_s))
            if blocker:
                blocker_m_s = (blocker.velocity * cmath.rect(1, -agent.heading)).real
                closing = min(max(1 - blocker_m_s / target_m_s, 0), 1)
                course -= math.copysign(0.7 * closing * min(1, 1 - gap_m / self._range_m), blocker_left_m)
                limit_m_s = blocker_m_s + max(gap_m, 0) * 3 / time_scale_s + MIN_BLOCKED_SPEED * preferred_m_s
                min_speed = MIN_BLOCKED_SPEED if agent.travel_sign > 0 else MIN_BLOCKED_UPSTREAM_SPEED
                target_m_s = min(target_m_s, max(limit_m_s, min_speed * preferred_m_s))
            heading_error = math.remainder(course - agent.heading, math.tau)
            turn_rate = min(max(4 * heading_error, -MAX_TURN_RATE), MAX_TURN_RATE) / time_scale_s
            target_m_s *= max(math.cos(heading_error), 0.15)
        agent.speed_m_s += (target_m_s - agent.speed_m_s) * min(1, 5 * self._step_s / time_scale_s)
        displacement = cmath.rect(agent.speed_m_s * self._step_s, agent.heading)
        return displacement.real, displacement.imag, turn_rate * self._step_s

    def _try_action(self, index: int, poses: FloatArray, colliders: FloatArray) -> None:
        """Start a random action at the recipe's rate, if the agent has enough space for it."""
        agent = self.agents[index]
        if not (action := agent.sample_action(self._parameters["video.antics_per_minute"], self._step_s)):
            return
        colliders = colliders.copy()
        colliders[index] = agent.body.get_collider(action) * agent.scale
        penetration_m = compute_penetration_m(poses, colliders, index, self.lane.walls, self._range_m)
        if penetration_m < MAX_ACTION_PENETRATION * agent.length_m:
            agent.start_action(action)


def compute_step_s(fps: int) -> float:
    """Return the simulation's time step, which divides the frame interval."""
    return 1 / fps / math.ceil(MIN_STEP_RATE_HZ / fps)


def _stack_agents(agents: list[CrowdAgent]) -> tuple[FloatArray, FloatArray]:
    """Return the `poses` and `colliders` that the collision functions take."""
    poses = [(agent.position.real, agent.position.imag, agent.heading) for agent in agents]
    return np.array(poses), np.array([agent.collider for agent in agents])
