"""Samples a floor plan, materials, props and lights. The focus is the region that the camera looks at."""

import cmath
import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import Colour, FloatArray, NoisePatch, PointLight, Sky, SunLight
from synth.environments import schema
from synth.environments.layout import EnvironmentLayout, LayoutStyle, Rectangle
from synth.environments.patches import sample_dirt_patch, sample_wet_patch
from synth.environments.primitives import SHORE_HALF_WIDTH_M, TERRAIN_EXTENT_M
from synth.environments.prop_placement import GroundPoint, PlanarTransform, PropPlacer, rectangle_contains
from synth.environments.schema import Environment, LampSpec, LightingSpec, PlacementRule, SunSpec, WaterSpec
from synth.environments.textures import HdriLighting, parse_hex_colour, srgb_to_linear
from synth.randomness import sample_integer, sample_log_uniform, sample_uniform, sample_weighted_name

MAX_PLACEMENT_ATTEMPTS = 6  # a prop that finds no free position is omitted
ROW_CLEARANCE_M = 0.5
FLOOR_PATCH_SIZE_M = (0.6, 2.5)  # of puddles and dung
Z_FIGHTING_OFFSET_M = 0.002  # height difference between sides whose top faces overlap
SHADOW_MASK_DISTANCE_M = 120.0  # far enough that the mask in front of the sun hides almost no sky
SUN_PATCH_GAIN = 4.0  # patches of sunlight cover little ground, so they are this much brighter
INFRARED_LAMP_FRACTION = 0.75  # of the illumination; the sky approximates the floor's bounce light
INFRARED_LAMP_OFFSET_M = 0.12  # above the camera

type Lighting = tuple[tuple[SunLight | PointLight, ...], Sky]


def sample_layout(
    environment: Environment,
    rng: Generator,
    focus_on_water: bool = False,
    night: bool = False,
    focus: GroundPoint | None = None,
) -> EnvironmentLayout:
    """Sample the camera-independent part of a layout. `focus_on_water` applies only if there is water.

    `focus` is the point that a fixed camera looks at. It is clipped to the pen, and sampled if None.
    """
    style = sample_style(environment, rng)
    half_x = sample_uniform(environment.length_m, rng) / 2
    half_y = sample_uniform(environment.width_m, rng) / 2
    surround_m = sample_uniform(environment.surround_m, rng) if any(environment.surround_m) else 0
    room = (-half_x - surround_m, -half_y - surround_m, half_x + surround_m, half_y + surround_m)
    pen = (-half_x, -half_y + min(sample_uniform(environment.aisle_m, rng), half_y), half_x, half_y)
    margin_m = environment.focus_margin_m
    if focus is None:
        focus = _sample_inset(pen[0], pen[2], margin_m, rng), _sample_inset(pen[1], pen[3], margin_m, rng)
    focus = min(max(focus[0], pen[0]), pen[2]), min(max(focus[1], pen[1]), pen[3])
    water, shore_distance_m = None, math.inf
    if environment.water:
        water, shore_distance_m = _sample_water(environment.water, focus_on_water, focus[1], rng)
    half_focus_m = min(environment.focus_m / 2, shore_distance_m)
    focus_bounds = np.clip(np.add(focus, [[-half_focus_m], [half_focus_m]]), pen[:2], pen[2:]).ravel()
    layout = EnvironmentLayout(style, pen, tuple(focus_bounds.tolist()), room, environment.ceiling_m, water)
    placer = PropPlacer(environment, layout, rng)
    _add_terrain(placer)
    _place_boundary_props(placer)
    _place_lane_props(placer)
    _place_interior_props(placer, focus)
    lights, sky = _sample_lighting(placer, focus, night)
    has_neighbours = environment.next_door and rng.random() < environment.next_door
    return replace(placer.build_layout(), lights=lights, sky=sky, pen_bounds=room if has_neighbours else pen)


def sample_style(environment: Environment, rng: Generator) -> LayoutStyle:
    theme_weights = {name: theme.weight for name, theme in environment.themes.items()}
    theme = sample_weighted_name(theme_weights, rng) if theme_weights else None
    options = environment.choices | (environment.themes[theme].choices if theme is not None else {})
    choices = {name: sample_weighted_name(options[name], rng) for name in sorted(options)}
    names = sorted(environment.materials)  # `choices`, above, maps material aliases to these names
    specs = [environment.materials[name] for name in names]
    hex_tints = [spec.tints[int(rng.random() * len(spec.tints))] for spec in specs]
    tints = srgb_to_linear(np.array([parse_hex_colour(tint) for tint in hex_tints]))
    tints *= np.array([[sample_uniform(spec.brightness, rng)] for spec in specs])
    tints *= np.exp(rng.normal(size=tints.shape) * [[spec.hue_jitter] for spec in specs])
    tint_by_name = dict(zip(names, map(_to_triple, tints), strict=True))
    texture_shift = rng.uniform(0, 20)
    patch_rng = np.random.default_rng(int(texture_shift * 2**40))  # so that puddles move no prop
    patches = {name: _sample_patches(spec, patch_rng) for name, spec in zip(names, specs, strict=True)}
    return LayoutStyle(theme, choices, tint_by_name, texture_shift, patches)


def _sample_patches(spec: schema.MaterialSpec, rng: Generator) -> tuple[NoisePatch, ...]:
    samplers = (sample_dirt_patch, spec.soiled), (sample_wet_patch, spec.wet)
    return tuple(
        sample_patch(sample_uniform(coverage, rng), sample_uniform(FLOOR_PATCH_SIZE_M, rng), rng)
        for sample_patch, coverage in samplers
        if any(coverage)
    )


def _sample_inset(low: float, high: float, margin_m: float, rng: Generator) -> float:
    inset_m = min(margin_m, (high - low) / 2)
    return sample_uniform((low + inset_m, high - inset_m), rng)


def _sample_water(spec: WaterSpec, offshore: bool, focus_y: float, rng: Generator) -> tuple[Rectangle, float]:
    """Return the water's bounds and the focus's distance to the shore. `offshore` puts the focus on water."""
    width_m = sample_log_uniform(spec.width_m, rng)
    shore_distance_m = sample_log_uniform(spec.offshore_m if offshore else spec.inland_m, rng)
    if offshore:
        shore_distance_m = min(shore_distance_m, width_m / 2)
    near_y = focus_y - shore_distance_m if offshore else focus_y + shore_distance_m
    return (-TERRAIN_EXTENT_M, near_y, TERRAIN_EXTENT_M, near_y + width_m), shore_distance_m


def _add_terrain(placer: PropPlacer) -> None:
    def add_strip(material: str, min_y: float, max_y: float) -> None:
        transform = PlanarTransform((0, min_y, 0), 0, (1, max_y - min_y, 1)).to_matrix()
        placer.add_instance(placer.assets.get_terrain("band", material), transform)

    ground, water, bounds = placer.environment.ground, placer.environment.water, placer.layout.water_bounds
    if not (water and bounds):
        return add_strip(ground, -TERRAIN_EXTENT_M, TERRAIN_EXTENT_M)
    _, near_y, _, far_y = bounds
    add_strip(ground, -TERRAIN_EXTENT_M, near_y - SHORE_HALF_WIDTH_M)
    add_strip(water.material, near_y + SHORE_HALF_WIDTH_M, far_y - SHORE_HALF_WIDTH_M)
    add_strip(ground, far_y + SHORE_HALF_WIDTH_M, TERRAIN_EXTENT_M)
    for y, heading in ((near_y, 0), (far_y, math.pi)):  # a shore's land (bank) and water (shallows) meshes
        transform = PlanarTransform((placer.rng.uniform(-4, 4), y, 0), heading).to_matrix()
        placer.add_instance(placer.assets.get_terrain("bank", ground), transform)
        placer.add_instance(placer.assets.get_terrain("shallows", water.material), transform)


def _sample_prop(rule: PlacementRule, rng: Generator) -> tuple[str, float, float]:
    """Return a prop name, a scale, and a height above the ground."""
    name = sample_weighted_name(rule.prop, rng)
    return name, sample_uniform(rule.scale, rng), sample_uniform(rule.height_m, rng)


def _sample_spacing_m(rule: PlacementRule, rng: Generator) -> float | None:
    return sample_uniform(rule.every_m, rng) if rule.every_m else None  # `every_m` is the prop spacing


def _place_boundary_props(placer: PropPlacer) -> None:
    rng, room, pen = placer.rng, placer.layout.room_bounds, placer.layout.pen_bounds
    for rule, side_count in placer.sample_rules("overhead", "walls", "pen", "partitions"):
        name, scale, z = _sample_prop(rule, rng)
        if rule.where == "overhead":  # `where` is the placement mode; this one spans the room
            pose = PlanarTransform((0, 0, z), 0, (room[2] - room[0], room[3] - room[1], scale))
            placer.place_prop(rule, name, [pose])
            continue
        inset_m, spacing_m = sample_uniform(rule.distance_m, rng), _sample_spacing_m(rule, rng)
        outline = room if rule.where == "walls" else pen
        min_x, min_y, max_x, max_y = np.add(outline, [inset_m, inset_m, -inset_m, -inset_m]).tolist()
        corners = [(min_x, min_y), (max_x, min_y), (max_x, max_y), (min_x, max_y)]
        sides = rng.permutation(4).tolist()
        if rule.where == "pen":  # side 0 faces the aisle and comes first
            sides.sort(key=bool)
        for side in sides[:side_count]:
            start, end, side_z = corners[side], corners[(side + 1) % 4], z + Z_FIGHTING_OFFSET_M * side
            if rule.where == "partitions":  # even sides run along x, and odd ones along y
                lows, highs = (
                    [(room[0], start[1]), (start[0], room[1])],
                    [(room[2], end[1]), (end[0], room[3])],
                )
                start, end = lows[side % 2], highs[side % 2]
            placer.place_prop(rule, name, _compute_row_poses(start, end, side_z, scale, spacing_m))


def _place_lane_props(placer: PropPlacer) -> None:
    rng = placer.rng
    for rule, _ in placer.sample_rules("lane", "middle"):
        name, scale, z = _sample_prop(rule, rng)
        if rule.where == "middle":  # once, at the centre of the room
            placer.place_prop(rule, name, [PlanarTransform((0, 0, z), 0, (scale, scale, scale))])
            continue
        offset_m, spacing_m = sample_uniform(rule.distance_m, rng), _sample_spacing_m(rule, rng)
        for sign in (1, -1):
            edge = [(x, sign * (width_m / 2 + offset_m)) for x, width_m in placer.environment.lane_m]
            for index, (start, end) in enumerate(pairwise(edge)):
                segment_z = z + Z_FIGHTING_OFFSET_M * (index % 2)
                placer.place_prop(rule, name, _compute_row_poses(start, end, segment_z, scale, spacing_m))


def _place_interior_props(placer: PropPlacer, focus: GroundPoint) -> None:
    """Place rows and scattered props around the focus, clear of the lane and of earlier props."""
    rng, environment, pen = placer.rng, placer.environment, placer.layout.pen_bounds
    lane = [(x1, 0, x2, 0, max(w1, w2) / 2, 0, 1) for (x1, w1), (x2, w2) in pairwise(environment.lane_m)]
    for rule, count in placer.sample_rules("row", "cross_row", "scattered"):
        name, scale, z = _sample_prop(rule, rng)
        margins_m = np.array([-1, -1, 1, 1]) * (0.02 if rule.where == "scattered" else ROW_CLEARANCE_M)
        is_passable = all(environment.props[prop_name].soft for prop_name in rule.prop)  # no collisions
        for _ in range(count):
            occupied = None if is_passable else placer.compute_occupied_areas(*lane) + margins_m
            for _ in range(MAX_PLACEMENT_ATTEMPTS):
                if rule.where == "scattered":
                    name = sample_weighted_name(rule.prop, rng)
                    distance_m, angle = sample_uniform(rule.distance_m, rng), rng.random() * math.tau
                    x, y = focus[0] + distance_m * math.cos(angle), focus[1] + distance_m * math.sin(angle)
                    is_allowed = rectangle_contains(pen, x, y) and placer.is_terrain_allowed(rule, x, y)
                    poses = [placer.sample_scattered_pose(rule, x, y)] if is_allowed else []
                else:
                    poses = _sample_row_poses(rule, pen, focus, z, scale, rng)
                if poses and placer.place_prop(rule, name, poses, occupied):
                    break


def _sample_row_poses(
    rule: PlacementRule, pen: Rectangle, focus: GroundPoint, z: float, scale: float, rng: Generator
) -> list[PlanarTransform]:
    """Sample a row beside the focus. Return no poses if it falls outside the pen."""
    axis, cross_axis = (0, 1) if rule.where == "row" else (1, 0)
    offset = focus[cross_axis] + sample_uniform(rule.distance_m, rng) * (1 if rng.random() < 0.5 else -1)
    length_m = sample_uniform(rule.length_m, rng)
    centre = focus[axis] + length_m * rng.uniform(-0.45, 0.45)
    start = max(centre - length_m / 2, pen[axis] + 2 * ROW_CLEARANCE_M)
    end = min(centre + length_m / 2, pen[axis + 2] - 2 * ROW_CLEARANCE_M)
    if start >= end or not pen[cross_axis] + ROW_CLEARANCE_M < offset < pen[cross_axis + 2] - ROW_CLEARANCE_M:
        return []
    endpoints = ((start, offset), (end, offset)) if axis == 0 else ((offset, start), (offset, end))
    return _compute_row_poses(*endpoints, z, scale, _sample_spacing_m(rule, rng))


def _compute_row_poses(
    start: GroundPoint, end: GroundPoint, z: float, scale: float, spacing_m: float | None
) -> list[PlanarTransform]:
    """Return poses `spacing_m` apart, centred on a segment. Without spacing, stretch one prop along it."""
    length_m, heading = math.dist(start, end), math.atan2(end[1] - start[1], end[0] - start[0])
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
    if spacing_m is None:
        return [PlanarTransform((x, y, z), heading, (length_m, scale, scale))]
    spacing_m *= scale
    count = min(max(int(length_m / spacing_m), 1), schema.MAX_ROW_PROPS)
    offsets_m = [(index - (count - 1) / 2) * spacing_m for index in range(count)]
    cos, sin = math.cos(heading), math.sin(heading)
    return [PlanarTransform((x + d * cos, y + d * sin, z), heading, (scale, scale, scale)) for d in offsets_m]


def _sample_lighting(placer: PropPlacer, focus: GroundPoint, night: bool) -> Lighting:
    """Sample lights and a sky, normalised so that white ground at `focus` renders as 1."""
    rng, theme, specs = placer.rng, placer.layout.style.theme, placer.environment.lighting
    specs = {name: spec for name, spec in specs.items() if not spec.themes or theme in spec.themes}
    specs = {name: spec for name, spec in specs.items() if spec.night == night} or specs
    weights = {name: spec.weight for name, spec in specs.items()}
    spec = specs[sample_weighted_name(weights, rng)] if specs else LightingSpec(weight=1)
    if spec.hdri:
        return _rotate_hdri(placer.assets.get_hdri_lighting(spec.hdri), spec.hdri.digest, rng.uniform(0, 360))
    source_count = bool(spec.sun) + bool(spec.lamps)
    key, panorama, sky_radiance = "", None, np.ones(3, float)
    if spec.sky:
        key, panorama, sky_radiance = placer.assets.get_panorama(sample_weighted_name(spec.sky, rng))
    # A coloured sky keeps its colour if other sources can balance the total to white.
    strength = 1 / sky_radiance
    if source_count:  # `sky_share` is the sky's fraction of the ground irradiance
        strength = np.full(3, sample_uniform(spec.sky_share, rng) / sky_radiance.max())
    radiance_per_source = np.maximum(1 - strength * sky_radiance, 0) / max(source_count, 1)
    suns = [_sample_sun(placer, spec.sun, focus, radiance_per_source)] if spec.sun else []
    lamps = _sample_lamps(placer, spec.lamps, focus, radiance_per_source) if spec.lamps else []
    return (*suns, *lamps), Sky(_to_triple(strength), panorama, key, rng.uniform(0, 360))


def create_infrared_lamp(camera_position: FloatArray, look_at: FloatArray) -> PointLight:
    """Return an on-camera illuminator, which casts almost no visible shadow and leaves the distance dark."""
    strength = math.pi * float(np.sum((look_at - camera_position) ** 2)) * INFRARED_LAMP_FRACTION
    position = _to_triple(np.add(camera_position, (0, 0, INFRARED_LAMP_OFFSET_M)))
    return PointLight(position, (strength, strength, strength), 0.03)


def _rotate_hdri(hdri: HdriLighting, key: str, rotation_deg: float) -> Lighting:
    x, y, z = hdri.sun_direction
    xy = complex(x, y) * cmath.rect(1, -math.radians(rotation_deg))  # the sky shader rotates the opposite way
    sun = SunLight((xy.real, xy.imag, float(z)), _to_triple(hdri.sun_irradiance), hdri.sun_spread_deg)
    sky = Sky(_to_triple(hdri.sky_strength), hdri.panorama, key, rotation_deg)
    return (sun,) if hdri.sun_irradiance.any() else (), sky


def _sample_sun(placer: PropPlacer, spec: SunSpec, focus: GroundPoint, radiance: FloatArray) -> SunLight:
    rng = placer.rng
    elevation, azimuth = math.radians(sample_uniform(spec.elevation_deg, rng)), rng.uniform(0, math.tau)
    tangent, cos = np.array([-math.sin(azimuth), math.cos(azimuth), 0]), math.cos(elevation)
    direction = np.array([math.cos(azimuth) * cos, math.sin(azimuth) * cos, math.sin(elevation)])
    if spec.through:  # a prop used as a shadow mask (gobo)
        transform = np.eye(4)
        transform[:3, :3] = np.column_stack([tangent, np.cross(direction, tangent), direction])
        transform[:3, 3] = direction * SHADOW_MASK_DISTANCE_M + [*(focus + rng.uniform(-2, 2, 2)), 0]
        for submesh in placer.sample_variant(spec.through):
            placer.add_instance(submesh, transform)
        radiance = radiance * SUN_PATCH_GAIN
    irradiance = _to_triple(radiance * math.pi / direction[2])
    return SunLight(_to_triple(direction), irradiance, sample_uniform(spec.spread_deg, rng))


def _sample_lamps(
    placer: PropPlacer, spec: LampSpec, focus: GroundPoint, radiance: FloatArray
) -> list[PointLight]:
    rng, room, count = placer.rng, placer.layout.room_bounds, sample_integer(spec.count, placer.rng)
    angles = (rng.random() + (np.arange(count) + rng.uniform(0, 0.5, count)) / count) * math.tau
    xy = focus + np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(*spec.distance_m, (count, 1))
    xy = xy.clip(np.add(room[:2], 0.8), np.subtract(room[2:], 0.8))
    height_m = min(sample_uniform(spec.height_m, rng), placer.environment.ceiling_m - 0.3)
    positions = np.column_stack([xy, [height_m] * count])
    falloff = (height_m / np.linalg.norm(positions - [*focus, 0], axis=1) ** 3).sum()
    colour, radius_m = _to_triple(radiance * math.pi / falloff), sample_uniform(spec.radius_m, rng)
    return [PointLight(_to_triple(position), colour, radius_m) for position in positions]


def _to_triple(values: FloatArray) -> Colour:
    return float(values[0]), float(values[1]), float(values[2])
