"""Samples a complete scene from its parameters, then annotates and measures it before it is rendered."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from pycocotools import mask as coco_mask

from blender_scenes.scene import NEAR_CLIP_M, FloatArray, Instance, Scene, Sky, SunLight
from synth.bodies.schema import Posture
from synth.bodies.species import Body, SpeciesMix
from synth.camera.artefacts import add_camera_artefacts
from synth.camera.projection import SENSOR_WIDTH_MM
from synth.datasets.annotations import Annotation, Split
from synth.datasets.label_rules import DEFAULT_LABEL_RULES
from synth.environments.backdrop import CalibratedBackdrop, load_backdrop
from synth.environments.compositing import BackdropCompositor
from synth.environments.layout import EnvironmentLayout
from synth.environments.layout_sampler import create_infrared_lamp, sample_layout, sample_style
from synth.environments.prop_placement import GroundPoint, PropPlacer, place_props_in_view
from synth.environments.schema import Environment
from synth.labels.annotator import SceneLabels, annotate_animals
from synth.labels.rasteriser import ZBuffer
from synth.randomness import RandomStreams, sample_integer, sample_uniform, sample_weighted_name
from synth.recipes.overrides import BACKDROP_FIXED_SETTINGS, get_setting
from synth.recipes.schema import BackdropSection, Recipe
from synth.sampling.camera_pose import (
    CAMERA_RADIUS_M,
    CameraTarget,
    Viewpoint,
    ViewpointSampler,
    compute_fixed_target,
)
from synth.sampling.defects import DefectAssignment, assign_defects
from synth.sampling.distractors import DistractorSampler
from synth.sampling.parameters import SceneParameters
from synth.sampling.placement import Flock, FlockPlacer
from synth.sampling.population import ExtraBodySampler, PopulationSampler

BOUNDARY_SCANLINE_COUNT = 100
BOUNDARY_HEIGHT_M = 0.02  # low, so that a head may extend past a backdrop's floor but a foot may not
MAX_CLUTTER_ATTEMPTS = 6
CLUTTER_RULE_KINDS = ("scattered", "in_view")  # placement modes (`where`) of the props used as clutter
BELOW_CAMERA_SLAB = (0, -0.5, 0, 0.5, 0.5, 0, 0)  # x1, y1, x2, y2, radius, min z, max z; kept free of clutter


class CameraPlacementError(Exception):
    """No camera pose that the recipe allows is usable in the sampled layout."""


@dataclass(frozen=True, eq=False)
class SampledScene:
    scene: Scene
    viewpoint: Viewpoint
    flock: Flock
    props: tuple[Instance, ...]
    compositor: BackdropCompositor | None = None  # set if the recipe has a backdrop
    defect_assignments: tuple[DefectAssignment, ...] = ()

    def with_defects(self, assignments: tuple[DefectAssignment, ...]) -> Self:
        """Return a copy in which each assignment's animal has exactly the assigned defects."""
        updated = {assignment.animal.instance.index: assignment.animal for assignment in assignments}
        animals = tuple(updated.get(animal.instance.index, animal) for animal in self.flock.animals)
        flock = replace(self.flock, animals=animals).flatten_contacts()
        instances = *self.props, *flock.distractors, *(animal.instance for animal in flock.animals)
        scene = replace(self.scene, instances=instances)
        return replace(self, scene=scene, flock=flock, defect_assignments=assignments)


class SceneSampler:
    def __init__(self, mix: SpeciesMix, environment: Environment) -> None:
        self._mix, self._environment, self.population_sampler = mix, environment, PopulationSampler(mix)
        self._distractor_sampler = DistractorSampler(mix.distractors) if mix.distractors else None
        self._backdrop_cache: dict[Hashable, BackdropSampler] = {}  # holds only the latest

    def sample_scene(self, parameters: SceneParameters, split: Split, streams: RandomStreams) -> SampledScene:
        """Raises CameraPlacementError if the camera has no free position."""
        flock, layout, viewpoint = self.sample_flock(parameters, split, streams)
        defects = assign_defects(
            flock, self.population_sampler.banks, parameters, streams.create_rng("defects")
        )
        backdrop = self.get_backdrop_sampler(parameters.recipe)
        scene = Scene(viewpoint.view.canvas, (), layout.lights, layout.sky)  # `with_defects` adds instances
        compositor = backdrop.compositor if backdrop else None
        return SampledScene(scene, viewpoint, flock, layout.props, compositor).with_defects(defects)

    def sample_flock(
        self, parameters: SceneParameters, split: Split, streams: RandomStreams
    ) -> tuple[Flock, EnvironmentLayout, Viewpoint]:
        """Return the placed animals, without defects or flattened contacts, the layout and the camera."""
        bodies, layout, viewpoint = self.sample_empty_scene(parameters, split, streams)
        medium, length_m = bodies[0].medium, self._mix.length_m * parameters.mean_scale
        bodies = bodies[: parameters["animals.count"]]
        if self._distractor_sampler:
            rng = streams.create_rng("distractors")
            bodies = self._distractor_sampler.insert_bodies(bodies, medium, parameters, split, rng)
        banks = self.population_sampler.banks
        extra_sampler = ExtraBodySampler(banks, parameters, split, streams.create_rng("extras"))
        placer = FlockPlacer(layout, viewpoint, banks.keys(), extra_sampler, streams.create_rng("flock"))
        return placer.place_flock(bodies, length_m), layout, viewpoint

    def sample_empty_scene(
        self, parameters: SceneParameters, split: Split, streams: RandomStreams
    ) -> tuple[list[Body], EnvironmentLayout, Viewpoint]:
        """Return the bodies, which are not yet placed, with the layout and the camera."""
        environment, period = self._environment, parameters["light.period"]  # day, night or infrared
        body_rng, layout_rng = streams.create_rng("bodies"), streams.create_rng("place")
        bodies = self.population_sampler.sample_bodies(parameters, split, self._is_posture_allowed, body_rng)
        if backdrop := self.get_backdrop_sampler(parameters.recipe):
            layout = backdrop.sample_layout(parameters.recipe.backdrop, layout_rng)
            return bodies, layout, _add_artefacts(backdrop.create_viewpoint(parameters), streams)
        target, is_on_water = compute_fixed_target(parameters), bodies[0].medium == "water"
        focus = _select_focus(environment, target)
        layout = sample_layout(environment, layout_rng, is_on_water, night=period != "day", focus=focus)
        length_m = self._mix.length_m * parameters.mean_scale
        viewpoint = ViewpointSampler(layout, bodies, length_m).sample_viewpoint(parameters, streams)
        if viewpoint is None and target:
            raise CameraPlacementError(
                f"the camera at camera.position_m is inside a prop, within {CAMERA_RADIUS_M:g} m of a wall, "
                "or sees none of the pen's floor. Move it, or change camera.yaw_deg or camera.mount.tilt_deg"
            )
        if viewpoint is None:
            raise CameraPlacementError(
                "the camera has no free position from which it sees its target: it is outside the place, "
                f"inside a prop or above the ceiling at {layout.ceiling_m:.1f} m. Change the height_m and "
                "tilt_deg of camera.mount, or camera.animal_span, or use a larger place"
            )
        camera, look_at, prop_rng = viewpoint.view.canvas, viewpoint.look_at, streams.create_rng("dressing")
        layout = place_props_in_view(PropPlacer(environment, layout, prop_rng), camera, look_at)
        if period == "infrared":
            layout = replace(layout, lights=(create_infrared_lamp(camera.position, look_at),))
        return bodies, layout, _add_artefacts(viewpoint, streams)

    def get_backdrop_sampler(self, recipe: Recipe) -> "BackdropSampler | None":
        if not recipe.backdrop.photo:
            return None
        key = recipe.backdrop, recipe.image, *(get_setting(recipe, name) for name in BACKDROP_FIXED_SETTINGS)
        if key not in self._backdrop_cache:
            self._backdrop_cache = {key: BackdropSampler(load_backdrop(recipe), self._environment)}
        return self._backdrop_cache[key]

    def _is_posture_allowed(self, posture: Posture) -> bool:
        if posture.station and not posture.station.optional:  # a position on a prop that it requires
            return posture.station.name in self._environment.station_names
        return posture.medium != "water" or self._environment.has_water


def _select_focus(environment: Environment, target: CameraTarget | None) -> GroundPoint | None:
    """Return a fixed camera's target, unless the place arranges its props around the pen's centre."""
    is_centred = 2 * environment.focus_margin_m >= max(*environment.length_m, *environment.width_m)
    if target is None or (is_centred and not environment.water):  # a shore must follow the camera
        return None
    return float(target.position[0]), float(target.position[1])


def _add_artefacts(viewpoint: Viewpoint, streams: RandomStreams) -> Viewpoint:
    return replace(viewpoint, view=add_camera_artefacts(viewpoint.view, viewpoint.parameters.values, streams))


class BackdropSampler:
    """Samples layouts for a backdrop: its floor boundary, lighting, and clutter as negative examples."""

    def __init__(self, backdrop: CalibratedBackdrop, environment: Environment) -> None:
        self._backdrop, self._environment = backdrop, environment
        self._boundary_slabs = _compute_boundary_slabs(backdrop.floor_outline)
        self.compositor = BackdropCompositor(backdrop)
        floor_pixels = np.argwhere(backdrop.floor_mask)
        self.floor_points = self._project_to_ground(floor_pixels[:: max(1, len(floor_pixels) // 500)])

    def sample_layout(self, settings: BackdropSection, rng: Generator) -> EnvironmentLayout:
        style, outline = sample_style(self._environment, rng), self._backdrop.floor_outline
        bounds = (*outline.min(0).tolist(), *outline.max(0).tolist())
        proxies, boundary = self.compositor.proxy_instances, self._boundary_slabs
        layout = EnvironmentLayout(style, bounds, bounds, bounds, props=proxies, obstacles=boundary)
        placer = PropPlacer(self._environment, layout, rng)
        self._place_clutter(placer, sample_integer(settings.clutter, rng))
        sun_fraction = sample_uniform(settings.sun_share, rng)
        azimuth = math.radians(sample_uniform(settings.sun_from_deg, rng))
        elevation = math.radians(sample_uniform(settings.sun_elevation_deg, rng))
        horizontal, vertical = math.cos(elevation), math.sin(elevation)
        direction = math.sin(azimuth) * horizontal, -math.cos(azimuth) * horizontal, vertical
        irradiance = sun_fraction * math.pi / vertical
        sun = SunLight(direction, (irradiance,) * 3, sample_uniform(settings.sun_spread_deg, rng))
        return replace(placer.build_layout(), lights=(sun,), sky=Sky((1 - sun_fraction,) * 3))

    def create_viewpoint(self, parameters: SceneParameters) -> Viewpoint:
        """Return the backdrop's camera. Its look-at point is the floor pixel at the median distance.

        For video it is the centre of the floor, because the counting line passes through it.
        """
        points = self.floor_points
        point = points[np.argsort(np.linalg.norm(points, axis=1))[len(points) // 2]]
        look_at = np.append(points.mean(0) if parameters.recipe.video else point, 0)
        return Viewpoint(self._backdrop.view, look_at, parameters["camera.mount.tilt_deg"], parameters)

    def is_floor_or_hidden(self, points: FloatArray) -> np.ndarray:
        """Return whether each (..., 3) point is on the floor, behind the foreground or outside the image."""
        backdrop, lens = self._backdrop, self._backdrop.view.lens
        camera_points = backdrop.view.world_to_camera(points)
        rays = camera_points[..., :2] / np.maximum(camera_points[..., 2:], NEAR_CLIP_M)
        pixels = lens.rays_to_pixels(rays).clip(0, (lens.width - 1, lens.height - 1)).astype(int)
        is_usable = (backdrop.floor_mask | backdrop.foreground_mask)[pixels[..., 1], pixels[..., 0]]
        return is_usable | ~lens.contains_rays(rays)

    def _project_to_ground(self, rows_and_columns: np.ndarray) -> FloatArray:
        directions = self._backdrop.view.pixels_to_directions(rows_and_columns[:, ::-1] + 0.5)
        return directions[:, :2] * self._backdrop.view.position[2] / -directions[:, 2:]

    def _place_clutter(self, placer: PropPlacer, count: int) -> None:
        rng = placer.rng
        rules = [rule for rule in placer.rules if rule.where in CLUTTER_RULE_KINDS and rule.over != "water"]
        pixels = rng.choice(np.argwhere(self._backdrop.floor_mask), count * MAX_CLUTTER_ATTEMPTS)
        candidates = self._project_to_ground(pixels).reshape(count, MAX_CLUTTER_ATTEMPTS, 2)
        for points in candidates.tolist() if rules else ():
            rule = rules[rng.integers(len(rules))]
            occupied = placer.compute_occupied_areas(BELOW_CAMERA_SLAB)
            for x, y in points:
                name = sample_weighted_name(rule.prop, rng)
                if placer.place_prop(rule, name, [placer.sample_scattered_pose(rule, x, y)], occupied):
                    break


def _compute_boundary_slabs(outline: FloatArray) -> FloatArray:
    """Return (n, 7) low slabs that fill the polygon's bounding box outside the polygon, by scanline."""
    (min_x, min_y), (max_x, max_y) = outline.min(0), outline.max(0)
    scanline_edges = np.linspace(min_y, max_y, BOUNDARY_SCANLINE_COUNT + 1)
    starts, ends, radius = outline, np.roll(outline, -1, axis=0), (scanline_edges[1] - scanline_edges[0]) / 2
    slabs = []
    for y in scanline_edges[:-1] + radius:
        crosses = (starts[:, 1] < y) != (ends[:, 1] < y)
        t = (y - starts[crosses, 1]) / (ends[crosses, 1] - starts[crosses, 1])
        crossings = np.sort(starts[crosses, 0] + t * (ends[crosses, 0] - starts[crosses, 0]))
        for x1, x2 in np.concatenate([[min_x], crossings, [max_x]]).reshape(-1, 2):
            if x2 - x1 > 1e-6:
                slabs.append((x1, y, x2, y, radius, -BOUNDARY_HEIGHT_M, BOUNDARY_HEIGHT_M))
    return np.array(slabs).reshape(-1, 7)


@dataclass(frozen=True, eq=False)
class AnnotatedScene:
    sampled_scene: SampledScene
    labels: SceneLabels
    metrics: dict[str, Any]  # by the names that a recipe's checks and coverage targets use

    @property
    def parameters(self) -> SceneParameters:
        return self.sampled_scene.viewpoint.parameters


def annotate_scene(scene: SampledScene, static_props: ZBuffer | None = None) -> AnnotatedScene:
    """Annotate a scene, removing defects below the visibility threshold so that none appears unlabelled.

    `static_props` is a z-buffer of `scene.props` to reuse, from `rasterise_props`.
    """
    occluders = static_props or (*scene.props, *scene.flock.distractors)
    labels = annotate_animals(scene.flock.animals, occluders, scene.viewpoint.view)
    visible_defects = tuple(defects.remove_invisible_defects(labels) for defects in scene.defect_assignments)
    if visible_defects != scene.defect_assignments:
        return annotate_scene(scene.with_defects(visible_defects))  # a restored limb may hide another defect
    return AnnotatedScene(scene, labels, _compute_metrics(scene, labels.annotations))


def get_light_metrics(parameters: SceneParameters) -> dict[str, float]:
    return {"intensity": parameters["light.intensity"], "kelvin": parameters["light.kelvin"]}


def compute_crowding_metrics(annotations: tuple[Annotation, ...]) -> dict[str, float]:
    rules = DEFAULT_LABEL_RULES
    labelled = [animal for animal in annotations if rules.passes_filters(animal)]
    in_view = [animal for animal in annotations if (animal.truncation or 0) <= rules.max_truncation]
    is_hidden = [(animal.visibility or 0) < rules.min_visibility for animal in in_view]
    return {
        "count": len(labelled),
        "occlusion": round(fmean([1 - (animal.visibility or 0) for animal in labelled] or [0]), 4),
        "hidden_share": round(fmean(is_hidden or [0]), 4),  # fraction of `in_view` below `min_visibility`
    }


def _compute_metrics(scene: SampledScene, annotations: tuple[Annotation, ...]) -> dict[str, Any]:
    flock, parameters, view = scene.flock, scene.viewpoint.parameters, scene.viewpoint.view
    labelled = filter(DEFAULT_LABEL_RULES.passes_filters, annotations)
    box_pairs = [np.array([animal.cuboid_bbox, animal.amodal_bbox], float) for animal in labelled]
    ious = [coco_mask.iou(pair[:1], pair[1:], [0]).item() for pair in box_pairs]
    metrics = {
        **compute_crowding_metrics(annotations),
        "placed": len(flock.animals),
        "shortfall": parameters["animals.count"] - len(flock.animals),  # requested but not placed
        "at_trough": flock.at_trough_fraction,  # fraction of the animals at a feeder
        "pitch": parameters["camera.pitch"],  # offset from the mount's tilt, in degrees
        "tilt_deg": scene.viewpoint.tilt_deg,
        "height_m": float(view.position[2]),
        "focal_mm": view.lens.focal_px / view.lens.width * SENSOR_WIDTH_MM,
        **get_light_metrics(parameters),
        "night": int(parameters["light.period"] != "day"),
        "infrared": int(parameters["light.period"] == "infrared"),
        "box_iou": fmean(ious or [1]),  # between the projected 3D box and the amodal box
        "floating_m": flock.floating_m,  # largest vertical offset from the ground or water
        "interpenetration_m": flock.interpenetration_m,
    }
    return {name: round(value, 4) for name, value in metrics.items()}
