"""Samples a video clip: an environment, a camera, and animals in a lane, in a pen or on a conveyor."""

import cmath
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from blender_scenes.scene import FloatArray, Instance, Scene
from synth.animation.crowd import CrowdAgent, CrowdSimulation
from synth.animation.lanes import LaneFinder, compute_visibility, is_inbound, project_direction
from synth.animation.pen import PenSimulation
from synth.animation.rig import AnimatedBody, GaitAnimation
from synth.animation.validation import get_route
from synth.bodies.schema import Posture
from synth.bodies.species import Body, SpeciesMix, get_posture_weights
from synth.camera.projection import CameraView
from synth.camera.shake import CameraShake
from synth.datasets.annotations import Annotation, LineEndpoints, Split
from synth.environments.compositing import BackdropCompositor
from synth.environments.layout import EnvironmentLayout
from synth.environments.prop_placement import PlanarTransform
from synth.environments.schema import Environment
from synth.labels.annotator import AnimalInstance, rasterise_props
from synth.labels.rasteriser import ZBuffer, compute_box_labels
from synth.randomness import RandomStreams, sample_uniform, sample_weighted_name
from synth.sampling.appearance import add_coat_patches, sample_tints
from synth.sampling.camera_pose import Viewpoint
from synth.sampling.defects import assign_defects
from synth.sampling.parameters import SceneParameters
from synth.sampling.placement import Flock, create_animal_instance, get_class_and_attributes
from synth.sampling.population import PlacedBody, list_variants
from synth.sampling.scene_sampler import (
    CameraPlacementError,
    SampledScene,
    SceneSampler,
    annotate_scene,
    compute_crowding_metrics,
)

MIN_FRAMED_ANIMALS = 6  # a tighter close-up has no space for an animal on each side of the counting line
MAX_VIEWS_PER_ATTEMPT = 24
MAX_BACKDROP_VIEWS = 3  # per attempt; they differ only in their clutter
ATTEMPT_STRIDE = 1000  # exceeds any recipe's attempt count, so that no two views share a random stream
NO_SPHERES = np.zeros((0, 4))
ROW_TOLERANCE_M = 0.01  # maximum distance of a station from the conveyor's line
BOUNDS_MARGIN = 1.2  # allows for swinging, and for bodies larger than the one that is measured


class CrowdAnimator:
    """Poses the agents of a simulation, and adds its resting animals."""

    def __init__(
        self,
        crowd: CrowdSimulation | PenSimulation,
        crossing_point: complex,
        props: tuple[Instance, ...],
        parameters: SceneParameters,
        streams: RandomStreams,
    ) -> None:
        self.crowd, self._props, self._recipe = crowd, props, parameters.recipe
        self._parameters, self._streams = parameters, streams
        # The counting line passes through this world point.
        self.crossing_point = np.array(
            [crossing_point.real, crossing_point.imag, parameters["camera.aim.height_m"]]
        )
        self.direction = crowd.lane.direction  # of travel, as x + iy

    def advance_to(self, time_s: float) -> tuple[Flock, tuple[Instance, ...]]:
        """Return the animals and the props at `time_s`, which must not decrease between calls."""
        self.crowd.run_until(time_s)
        animals, copy_counts = list(self.crowd.resting_animals), Counter[str]()
        for index, (agent, matrices) in enumerate(_iter_posed_agents(self.crowd.agents), len(animals) + 1):
            skinned = agent.body.get_mesh(agent.action)
            vertices, keypoints = agent.apply_pose(skinned, matrices)
            key = skinned.mesh.key
            copy_counts[key] += 1
            mesh = replace(skinned.mesh, key=f"{key}-{copy_counts[key]}", vertices=vertices)
            species, coat = agent.animation.species, agent.body.coat
            body = Body(species, mesh, agent.posture, coat, "ground", NO_SPHERES, keypoints)
            transform = self._compute_transform(agent)
            placed = PlacedBody(body, agent.scale, np.array(transform.position), transform.heading)
            animal = create_animal_instance(placed, agent.tint, index, self._recipe, agent.track_id)
            velocity = self.direction * agent.velocity
            rng = self._streams.create_rng(f"coat {agent.track_id}")  # the same patches in every frame
            instance = add_coat_patches(animal.instance, species, self._parameters, rng)
            animals.append(replace(animal, instance=instance, velocity_m_s=(velocity.real, velocity.imag, 0)))
        return Flock(tuple(animals), 0, 0, self.crowd.interpenetration_m), self._props

    def annotate_boxes(self, time_s: float, zbuffer: ZBuffer, view: CameraView) -> tuple[Annotation, ...]:
        """Label boxes only, from decimated meshes, which is several times faster. `zbuffer` has the props."""
        self.crowd.run_until(time_s)
        agents, meshes = [], []
        for agent, matrices in _iter_posed_agents(self.crowd.agents):
            skinned = agent.body.get_mesh(agent.action, decimated=True)
            agents.append(agent)
            meshes.append((agent.apply_pose(skinned, matrices)[0], skinned.mesh.triangles))
        transforms = np.reshape([self._compute_transform(agent).to_matrix() for agent in agents], (-1, 4, 4))
        annotations = []
        for index, box_fields in compute_box_labels(meshes, transforms, zbuffer, view):
            agent, species = agents[index], agents[index].animation.species
            name, attributes = get_class_and_attributes(species, agent.posture, agent.body.coat, self._recipe)
            annotations.append(Annotation(name, **box_fields, attributes=attributes, track_id=agent.track_id))
        return tuple(annotations)

    def _compute_transform(self, agent: CrowdAgent) -> PlanarTransform:
        position, scale = self.crowd.lane.origin + self.direction * agent.position, agent.scale
        heading = agent.heading + cmath.phase(self.direction)
        return PlanarTransform((position.real, position.imag, 0), heading, (scale, scale, scale))


@dataclass(frozen=True, eq=False)
class _ConveyorItem:
    """One body, positioned as if it hung from the station nearest to the camera's look-at point."""

    slot: int  # the sequence number of its own station, from 1; also its track ID
    placed: PlacedBody
    animal: AnimalInstance
    sway_periods_s: list[float]  # a sway is an irregular oscillation of the pose
    overlap_m: float


class ConveyorAnimator:
    """Carries hanging bodies along a row of stations, as on a slaughterhouse's overhead conveyor.

    A station is a prop's attachment point for one body. Those props move too, wrapping after each spacing.
    """

    def __init__(
        self,
        animation: GaitAnimation,
        sample_body: Callable[[np.random.Generator], Body],
        layout: EnvironmentLayout,
        viewpoint: Viewpoint,
        streams: RandomStreams,
    ) -> None:
        self._animation, self._sample_body = animation, sample_body
        self._layout, self._streams = layout, streams
        self._parameters = parameters = viewpoint.parameters
        rng = streams.create_rng("line")
        body = sample_body(rng)
        assert body.station
        stations = [station for station in layout.stations if station.name == body.station.name]
        stations.sort(key=lambda station: math.dist(station.point[:2], viewpoint.look_at[:2]))
        if len(stations) < 2:
            raise CameraPlacementError(f"a conveyor needs a place with a row of {body.station.name} stations")
        self._station = stations[0]
        offsets = np.array([station.point - self._station.point for station in stations])
        spacing = min(offsets[1:], key=np.linalg.norm)
        reference = self._hang_body(body, parameters.recipe.animals.scale[1], self._station.heading)
        self.crossing_point = reference.centre
        image_direction = project_direction(viewpoint.view, self.crossing_point, complex(*spacing[:2]))
        if is_inbound(image_direction) != _sample_is_inbound(parameters, streams):
            spacing = -spacing
        self._spacing, self.direction = spacing, complex(*spacing[:2])
        speed_m_s = sample_uniform(animation.gait.speed_m_s, rng) * parameters["video.pace"]
        self._stations_per_s = speed_m_s / math.hypot(*spacing)  # `video.pace` is a speed multiplier

        # Station indices count spacings from `self._station`, in the direction of travel.
        indices = np.rint(offsets @ spacing / (spacing @ spacing))
        indices = indices[np.linalg.norm(offsets - indices[:, None] * spacing, axis=1) < ROW_TOLERANCE_M]
        corners = reference.local_to_world(body.mesh.bounding_box_corners) - self.crossing_point
        low, high = corners[[0, -1]] * BOUNDS_MARGIN
        grid = self.crossing_point + low + (high - low) * np.indices((5, 5, 5)).reshape(3, -1).T / 4
        visible = indices[compute_visibility(grid + indices[:, None, None] * spacing, viewpoint.view).any(1)]
        if not (len(visible) and indices.min() + 1 < visible.min() and visible.max() < indices.max()):
            raise CameraPlacementError(
                "an end of the conveyor is visible, so bodies would appear inside the image. "
                "Set camera.aim.side_deg to face the conveyor more directly, or use a longer lens"
            )
        self._entry_index, self._slot_count = visible.min() - 1, int(np.ptp(visible)) + 2
        self._items: list[_ConveyorItem] = []
        self._last_slot = 0

    def advance_to(self, time_s: float) -> tuple[Flock, tuple[Instance, ...]]:
        travel = self._stations_per_s * time_s  # in station spacings
        while self._last_slot < self._slot_count + math.floor(travel):
            self._last_slot += 1
            self._fill_slot(self._last_slot)
            self._items = [item for item in self._items if item.slot > self._last_slot - self._slot_count]
        animals, velocity_m_s = [], tuple(self._stations_per_s * self._spacing)
        for index, item in enumerate(self._items, 1):
            offset = (self._entry_index + self._slot_count - item.slot + travel) * self._spacing
            transform = _add_translation(self._compute_swing(item, time_s) @ item.placed.transform, offset)
            instance = replace(item.animal.instance, transform=transform, index=index)
            animals.append(replace(item.animal, instance=instance, velocity_m_s=velocity_m_s))
        shift, moving = travel % 1 * self._spacing, self._layout.station_props
        moved = {prop: replace(prop, transform=_add_translation(prop.transform, shift)) for prop in moving}
        props = tuple(moved.get(prop, prop) for prop in self._layout.props)
        return Flock(tuple(animals), 0, 0, max([0, *(item.overlap_m for item in self._items)])), props

    def _fill_slot(self, slot: int) -> None:
        """Hang a body, with the probability that `video.flow` names, unless the previous one is too close."""
        parameters, rng = self._parameters, self._streams.create_rng(f"load {slot}")
        if rng.random() >= parameters[f"video.flows.{parameters['video.flow']}"]:
            return
        heading = self._station.heading + rng.uniform(-1, 1) * self._station.heading_tolerance
        body = self._sample_body(rng)
        placed = self._hang_body(body, sample_uniform(parameters.recipe.animals.scale, rng), heading)
        gap_m = math.inf
        if self._items:
            previous = self._items[-1]
            position = previous.placed.position + (slot - previous.slot) * self._spacing
            gap_m = placed.compute_gap_m(replace(previous.placed, position=position))
        if gap_m < parameters["animals.clearance_m"]:
            return
        animal = create_animal_instance(placed, sample_tints(1, rng)[0], 0, parameters.recipe, slot)
        coat_rng = self._streams.create_rng(f"coat {slot}")
        animal = replace(
            animal, instance=add_coat_patches(animal.instance, body.species, parameters, coat_rng)
        )
        flock, bank = Flock((animal,), 0, 0, 0, (placed.body,)), self._animation.bank
        for assignment in assign_defects(flock, {bank.species.name: bank}, parameters, rng):
            animal = assignment.animal
        periods_s = [sample_uniform(sway.period_s, rng) for sway in self._animation.gait.sways.values()]
        self._items.append(_ConveyorItem(slot, placed, animal, periods_s, -gap_m))

    def _hang_body(self, body: Body, scale: float, heading: float) -> PlacedBody:
        assert body.station
        point, keypoint = self._station.point, body.station.keypoint
        return PlacedBody.from_keypoint_target(point, body, keypoint, scale, heading, hangs=True)

    def _compute_swing(self, item: _ConveyorItem, time_s: float) -> FloatArray:
        """Return the (4, 4) transform that rotates the body about its station by the root bone's sway."""
        times_s, orientation = np.array([time_s + 100 * item.slot]), item.placed.transform[:3, :3]
        [pose] = self._animation.compute_sway_poses(times_s, np.array([item.sway_periods_s]))
        root_rotation = self._animation.skeleton.compute_matrices(pose)[0, :, :3]
        swing = np.eye(4)
        swing[:3, :3] = orientation @ root_rotation @ np.linalg.inv(orientation)
        return _add_translation(swing, self._station.point - swing[:3, :3] @ self._station.point)


@dataclass(frozen=True, eq=False)
class AnimatedClip:
    """A running simulation. Frames must be requested in ascending order, and may be skipped."""

    layout: EnvironmentLayout
    viewpoint: Viewpoint
    animator: CrowdAnimator | ConveyorAnimator
    shake: CameraShake
    prop_zbuffer: ZBuffer | None  # None if the props or the camera move
    compositor: BackdropCompositor | None = None

    @property
    def counting_line(self) -> LineEndpoints:
        """A line across the whole image: horizontal or vertical, whichever better crosses the motion."""
        view, lens, point = self.viewpoint.view, self.viewpoint.view.lens, self.animator.crossing_point
        camera_point = view.world_to_camera(point)
        pixel = lens.rays_to_pixels(camera_point[:2] / camera_point[2])
        x, y = pixel.clip(1, (lens.width - 1, lens.height - 1)).round().astype(int).tolist()
        motion = project_direction(view, point, self.animator.direction)
        return (x, 0, x, lens.height) if abs(motion.real) > abs(motion.imag) else (0, y, lens.width, y)

    def get_scene(self, frame_index: int) -> "ClipScene":
        parameters = self.viewpoint.parameters
        time_s = frame_index / parameters["video.fps"]
        flock, props = self.animator.advance_to(time_s)
        view = self.shake.rotate_view(self.viewpoint.view, time_s)
        # The simulation determines the animal count, so a frame never has fewer animals than requested.
        parameters = parameters.with_values({"animals.count": len(flock.animals)})
        instances = (*props, *(animal.instance for animal in flock.animals))
        scene = Scene(view.canvas, instances, self.layout.lights, self.layout.sky)
        viewpoint = replace(self.viewpoint, view=view, parameters=parameters)
        return ClipScene(scene, viewpoint, flock, props, self.compositor, clip=self)

    def annotate_frame(self, frame_index: int) -> tuple[tuple[Annotation, ...], dict[str, float]]:
        """Return the annotations and crowding metrics of a frame that will not be rendered."""
        time_s = frame_index / self.viewpoint.parameters["video.fps"]
        view = self.shake.rotate_view(self.viewpoint.view, time_s)
        is_image_canvas = view.lens.is_distortion_free and view.lens.privacy_mask is None
        animator = self.animator
        if isinstance(animator, CrowdAnimator) and is_image_canvas and not animator.crowd.resting_animals:
            prop_zbuffer = self.prop_zbuffer or rasterise_props(self.layout.props, view)
            annotations = animator.annotate_boxes(time_s, prop_zbuffer, view)
        else:
            annotations = annotate_scene(self.get_scene(frame_index), self.prop_zbuffer).labels.annotations
        return annotations, compute_crowding_metrics(annotations)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClipScene(SampledScene):
    clip: AnimatedClip


class ClipSampler:
    """The video counterpart of `SceneSampler`. It caches animated bodies between clips."""

    def __init__(self, scene_sampler: SceneSampler, mix: SpeciesMix, environment: Environment) -> None:
        self._scene_sampler, self._mix, self._environment = scene_sampler, mix, environment
        self._population = scene_sampler.population_sampler
        self._fractions = dict(zip((species.name for species in mix.species), mix.fractions, strict=True))
        self._gaits = {species.name: species.gait for species in mix.species if species.gait}
        self._get_animation = cache(lambda name: GaitAnimation(self._population.banks[name]))
        self._get_body = cache(lambda name, variant: AnimatedBody(self._get_animation(name), variant))

    def sample_scene(self, parameters: SceneParameters, split: Split, streams: RandomStreams) -> ClipScene:
        """Return a clip's first frame. Few views of a barn contain a free lane, so several are tried."""
        sample_clip = {
            "lane": self._sample_lane_clip,
            "pen": self._sample_pen_clip,
            "conveyor": self._sample_conveyor_clip,
        }[get_route(parameters.recipe, self._mix, self._environment)]
        camera_settings = [setting for setting in parameters.values if setting.startswith("camera.")]
        for retry in range(
            1, MAX_BACKDROP_VIEWS if parameters.recipe.backdrop.photo else MAX_VIEWS_PER_ATTEMPT
        ):
            with suppress(CameraPlacementError):
                return sample_clip(parameters, split, streams).get_scene(0)
            streams = replace(streams, attempt=streams.attempt + retry * ATTEMPT_STRIDE)
            parameters = parameters.resample_settings(camera_settings, streams)
        return sample_clip(parameters, split, streams).get_scene(0)

    def _sample_lane_clip(
        self, parameters: SceneParameters, split: Split, streams: RandomStreams
    ) -> AnimatedClip:
        postures = {gait.posture: 1 for gait in self._gaits.values()}
        parameters = parameters.with_values({"animals.postures": postures})
        if parameters["camera.animal_span"]:  # set for a close-up: animal size / image width
            count = max(parameters["animals.count"], MIN_FRAMED_ANIMALS)
            parameters = parameters.with_values({"animals.count": count})
        bodies, layout, viewpoint = self._scene_sampler.sample_empty_scene(parameters, split, streams)
        shake, swept_viewpoint = _sample_shake(viewpoint, streams)
        prop_zbuffer, parameters = rasterise_props(layout.props, swept_viewpoint.view), viewpoint.parameters
        extents_m = np.ptp([body.mesh.bounding_box_corners for body in bodies], axis=1).max(0)
        length_m, width_m, height_m = extents_m * parameters.recipe.animals.scale[1]
        inbound = _sample_is_inbound(parameters, streams)
        finder = LaneFinder(swept_viewpoint, prop_zbuffer, length_m, width_m, height_m, inbound)
        widths_m = self._environment.lane_m  # the walkway's (x, width) pairs, if it has one
        if backdrop := self._scene_sampler.get_backdrop_sampler(parameters.recipe):
            lane = finder.find_backdrop_lane(layout, backdrop)
        else:
            lane = finder.crop_environment_lane(widths_m) if widths_m else finder.find_free_lane(layout)
        crowd = CrowdSimulation(lane, partial(self._sample_animated_body, split), parameters, streams)
        animator = CrowdAnimator(crowd, lane.origin, layout.props, parameters, streams)
        static_zbuffer = None if shake.amplitude else prop_zbuffer
        compositor = backdrop.compositor if backdrop else None
        return AnimatedClip(layout, viewpoint, animator, shake, static_zbuffer, compositor)

    def _sample_pen_clip(
        self, parameters: SceneParameters, split: Split, streams: RandomStreams
    ) -> AnimatedClip:
        """Start from the scene of a still image, without the postures that swim or fly."""
        postures = {
            name: weight
            for species in self._mix.species
            for name, weight in get_posture_weights(species, parameters["animals.postures"]).items()
            if species.postures[name].medium == "ground" and weight
        }
        postures = postures or {gait.posture: 1 for gait in self._gaits.values()}
        parameters = parameters.with_values({"animals.postures": postures})
        flock, layout, viewpoint = self._scene_sampler.sample_flock(parameters, split, streams)
        pen = PenSimulation(flock, layout, viewpoint, partial(self._sample_similar_body, split), streams)
        look_at = complex(*viewpoint.look_at[:2])
        animator = CrowdAnimator(pen, look_at, layout.props, viewpoint.parameters, streams)
        shake, _ = _sample_shake(viewpoint, streams)
        static_zbuffer = None if shake.amplitude else rasterise_props(layout.props, viewpoint.view)
        backdrop = self._scene_sampler.get_backdrop_sampler(parameters.recipe)
        compositor = backdrop.compositor if backdrop else None
        return AnimatedClip(layout, viewpoint, animator, shake, static_zbuffer, compositor)

    def _sample_similar_body(self, split: Split, body: Body, rng: np.random.Generator) -> AnimatedBody:
        """Return an animated body with the species and, if possible, the coat of `body`."""
        name = body.species.name
        variants = list_variants(self._population.banks[name], self._gaits[name].posture, split, body.coat)
        return self._get_body(name, variants[int(rng.integers(len(variants)))])

    def _sample_animated_body(self, split: Split, rng: np.random.Generator) -> AnimatedBody:
        name = sample_weighted_name(self._fractions, rng)
        variants = self._population.banks[name].variants(split, self._gaits[name].posture)
        return self._get_body(name, variants[int(rng.integers(len(variants)))])

    def _sample_conveyor_clip(
        self, parameters: SceneParameters, split: Split, streams: RandomStreams
    ) -> AnimatedClip:
        _, layout, viewpoint = self._scene_sampler.sample_empty_scene(parameters, split, streams)
        animation = self._get_animation(next(iter(self._gaits)))
        station = animation.species.postures[animation.gait.posture].station
        single_body_parameters = viewpoint.parameters.with_values({"animals.count": 1})

        def hangs_from_station(posture: Posture) -> bool:
            contact = posture.station
            return bool(station and contact and contact.hangs and contact.name == station.name)

        def sample_body(rng: np.random.Generator) -> Body:
            return self._population.sample_bodies(single_body_parameters, split, hangs_from_station, rng)[0]

        shake, swept_viewpoint = _sample_shake(viewpoint, streams)
        animator = ConveyorAnimator(animation, sample_body, layout, swept_viewpoint, streams)
        return AnimatedClip(layout, viewpoint, animator, shake, None)


def _sample_shake(viewpoint: Viewpoint, streams: RandomStreams) -> tuple[CameraShake, Viewpoint]:
    """Return the camera shake, and the viewpoint that covers it. Animals must appear outside that view."""
    shake = CameraShake.sample(viewpoint.parameters["video.shake_deg"], streams.create_rng("shake"))
    return shake, replace(viewpoint, view=shake.widen_view(viewpoint.view))


def _sample_is_inbound(parameters: SceneParameters, streams: RandomStreams) -> bool:
    return streams.sample_fraction("is outbound") >= parameters["video.outbound"]


def _iter_posed_agents(agents: list[CrowdAgent]) -> Iterator[tuple[CrowdAgent, FloatArray]]:
    """Yield each agent with its (bones, 3, 4) matrices. Each species is posed as one batch, for speed."""
    batches: dict[GaitAnimation, list[CrowdAgent]] = defaultdict(list)
    for agent in agents:
        batches[agent.animation].append(agent)
    for animation, batch in batches.items():
        phases, clocks_s = np.array([(agent.stride_phase, agent.clock_s) for agent in batch]).T
        relative_speeds = np.array([agent.relative_speed for agent in batch])
        poses = animation.compute_sway_poses(clocks_s, np.array([agent.sway_periods_s for agent in batch]))
        poses += animation.step_curve(phases) * relative_speeds[:, None, None]
        poses += [agent.compute_base_pose() for agent in batch]
        matrices = animation.skeleton.compute_matrices(poses)
        matrices[..., 3] -= np.array([agent.body.origin for agent in batch])[:, None]
        if animation.gait.legs:
            targets = np.array([agent.compute_foot_targets() for agent in batch])
            targets[..., 2] += [agent.body.ankles[:, 2] for agent in batch]
            standing_matrices = np.array([agent.body.standing_matrices for agent in batch])
            animation.leg_solver.place_feet(matrices, standing_matrices, targets[..., :3], targets[..., 3])
        yield from zip(batch, matrices, strict=True)


def _add_translation(transform: FloatArray, offset: FloatArray) -> FloatArray:
    translated = transform.copy()
    translated[:3, 3] += offset
    return translated
