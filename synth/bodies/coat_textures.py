"""Procedural coat textures. Layers are evaluated in the rest pose, so they follow the skin in any posture."""

from dataclasses import replace

import numpy as np

from blender_scenes.scene import FloatArray, ImageArray, IntArray, Material
from synth.bodies.anatomy import filter_names
from synth.bodies.rest_mesh import TexelMap
from synth.bodies.schema import Coat, MarkingLayer
from synth.bodies.sdf import compute_capsule_sdf
from synth.bodies.species import Species

NOISE_WAVE_COUNT = 10
BUMP_MAP_PX, BUMP_SIZE_M = 64, 0.003
UNPAINTED_GREY = 0.5
CURVATURE_SIGNS = {"ridges": 1, "hollows": -1}


def paint_coat(species: Species, coat: Coat, texels: TexelMap, rng: np.random.Generator) -> ImageArray:
    """Return a (side, side, 3) uint8 sRGB texture."""
    ramps, part_names = species.colours | coat.colours, species.part_names  # colour ramps; body region names
    palette = {name: sample_colour(ramps[name], rng) for name in sorted(ramps)}
    part_starts = np.searchsorted(texels.parts, np.arange(len(part_names) + 1))
    colours = np.full(texels.positions.shape, UNPAINTED_GREY, np.float32)
    for layer in (layer for marking in coat.markings for layer in species.markings[marking]):
        seed, is_enabled = rng.integers(2**63), rng.random() < layer.chance  # `chance` is a probability
        parts = [part_names.index(name) for name in filter_names(layer.parts, part_names) if is_enabled]
        for span in _find_texel_spans(part_starts, parts):
            # Every span uses the same seed, so that a pattern is continuous across parts.
            opacity, shading = _evaluate_layer(layer, texels, span, np.random.default_rng(seed))
            colours[:, span] *= shading
            colours[:, span] += (palette[layer.colour] - colours[:, span]) * opacity
    return (colours.T.clip(0, 1) * 255 + 0.5).astype(np.uint8, order="C").take(texels.indices, axis=0)


def create_coat_material(key: str, coat: Coat, texture: ImageArray, texture_size_m: float) -> Material:
    material = Material(key, texture, texture_size_m, gloss=coat.gloss, roughness=coat.roughness)
    if not coat.glitter:  # `glitter` is the bump strength; `Material.ripples` is the bump map
        return material
    slopes = np.random.default_rng(0).normal(128, 127 * coat.glitter, (BUMP_MAP_PX, BUMP_MAP_PX, 3))
    bump_map = slopes.clip(0, 255).astype(np.uint8)
    return replace(material, ripples=bump_map, ripples_size_m=BUMP_MAP_PX * BUMP_SIZE_M)


def sample_colour(ramp: tuple[str, ...], rng: np.random.Generator) -> FloatArray:
    """Return a (3, 1) sRGB colour, from 0 to 1, at a random position on a ramp of hex colours."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in ramp]) / 255
    position = rng.uniform(0, len(stops) - 1)
    return np.array([[np.interp(position, range(len(stops)), channel)] for channel in stops.T], np.float32)


def sample_noise(points: FloatArray, rng: np.random.Generator, detail: float = 0) -> FloatArray:
    """Return smooth noise at (dimensions, n) points, with a variance and a feature size of about 1.

    `detail` is the weight of a second octave at five times the frequency.
    """
    if detail:
        return (sample_noise(points, rng) + detail * sample_noise(points * 5, rng)) / (1 + detail**2) ** 0.5
    directions = rng.normal(size=(NOISE_WAVE_COUNT, len(points)))
    frequencies = np.geomspace(2, 11, NOISE_WAVE_COUNT)[:, None]
    wave_vectors = directions / np.linalg.norm(directions, axis=1, keepdims=True) * frequencies
    phases = wave_vectors.astype(np.float32) @ points
    phases += rng.uniform(0, 2 * np.pi, (NOISE_WAVE_COUNT, 1)).astype(np.float32)
    waves = np.sin(phases[::2] + 1.6 * np.sin(phases[1::2]))  # phase modulation prevents repetition
    amplitudes = frequencies[::2, 0] ** -0.4
    return (amplitudes * np.sqrt(2 / np.square(amplitudes).sum())).astype(np.float32) @ waves


def smooth_step(values: FloatArray) -> FloatArray:
    """Rise smoothly from 0 at -0.5 to 1 at 0.5."""
    ramp = (values + 0.5).clip(0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def _find_texel_spans(part_starts: IntArray, parts: list[int]) -> list[slice]:
    """Return the texel ranges of `parts`, with adjacent ranges merged."""
    spans: list[slice] = []
    for part in parts:
        start, stop = part_starts[part : part + 2]
        if spans and spans[-1].stop == start:
            start = spans.pop().start
        if start < stop:
            spans.append(slice(start, stop))
    return spans


def _evaluate_layer(
    layer: MarkingLayer, texels: TexelMap, span: slice, rng: np.random.Generator
) -> tuple[FloatArray | float, FloatArray | float]:
    """Return the opacity of `layer` on a span of texels, and the shading factor of the colours under it."""
    ranges = layer.strength, layer.relief, layer.cover, layer.size_m, layer.aspect
    strength, shadow_gain, coverage, size_m, aspect = (float(rng.uniform(*bounds)) for bounds in ranges)
    positions = texels.positions[:, span]
    detail = float(rng.uniform(*layer.jagged)) if any(layer.jagged) else 0  # second octave's weight
    region = _compute_region_mask(layer, positions, detail, rng)
    feature_size_m = np.array([[size_m], [size_m * aspect]], np.float32)
    chart: np.ndarray = texels.chart_coordinates_m[:, span] / feature_size_m
    pattern: FloatArray | float = 1.0
    shadow = None
    if layer.pattern == "shingles":  # rows of overlapping feathers
        pattern, shadow = _generate_shingles(chart, coverage, float(rng.uniform(*layer.growth)) * size_m, rng)
    elif layer.pattern == "rims":  # the edges of modelled feathers
        along, across = texels.vane_coordinates[:, span]  # on the feather's blade
        rim = np.maximum(np.abs(across), 1 - (1 - along) * 5)
        pattern = smooth_step((rim - 1) / max(coverage, 1e-3) + 1)
        shadow = 0.35 - 0.45 * across + 0.4 * (0.5 - along)
    elif layer.pattern == "dots":
        pattern = _generate_dots(positions / size_m, coverage, layer.blur, rng)
    elif layer.pattern != "plain":
        if layer.pattern in CURVATURE_SIGNS:
            noise = CURVATURE_SIGNS[layer.pattern] * texels.curvature[span]
        else:
            noise = sample_noise(chart if layer.pattern == "streaks" else positions / size_m, rng, detail)
        threshold = float(np.log((1.001 - coverage) / (coverage + 0.001))) / 1.7  # about the normal quantile
        pattern = smooth_step((noise - threshold) / (2 * layer.blur))
    return region * pattern * strength, 1.0 if shadow is None else 1 - shadow_gain * region * (shadow - 0.3)


def _compute_region_mask(
    layer: MarkingLayer, positions: FloatArray, detail: float, rng: np.random.Generator
) -> FloatArray | float:
    if not layer.inside and not layer.beyond:
        return 1.0
    mirrored = np.stack([positions[0], np.abs(positions[1]), positions[2]])
    depths: list[np.ndarray] = []
    for plane in layer.beyond:  # the region is the intersection of these half-spaces
        normal = np.array(plane.towards, np.float32) / max(float(np.linalg.norm(plane.towards)), 1e-9)
        depths.append(normal @ mirrored - float(normal @ plane.at))
    if layer.inside:  # and of the union of these capsules
        depths.append(np.max([-compute_capsule_sdf(capsule, mirrored) for capsule in layer.inside], axis=0))
    depth = np.min(depths, axis=0) + float(rng.uniform(*layer.grow_m))  # `grow_m` dilates the region
    if layer.ragged_m:  # the amplitude of the boundary noise
        depth += layer.ragged_m * sample_noise(positions / (5 * layer.ragged_m), rng, detail)
    return smooth_step(depth / layer.soft_m)  # `soft_m` is the width of the edge falloff


def _generate_shingles(
    chart: FloatArray, coverage: float, growth: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return the tip mask and the shading of rows of feathers, each row overlapping the next."""
    warped = chart + 0.16 * sample_noise(chart / 5, rng)
    along, across = warped + 0.02 * sample_noise(chart * np.array([[1], [7]], np.float32), rng)
    growth = max(growth, 1e-3)  # the relative increase in feather size per row
    along = np.log1p(growth * along.clip(0)) / growth
    jitters, tones = rng.random((2, 4096), np.float32)
    curvature, stagger = float(rng.uniform(0.2, 0.55)), float(rng.uniform(0.2, 0.44))

    def evaluate_row(row: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each point's signed distance to the tip of its feather in `row`, and that feather's tone."""
        position = across * np.exp(-growth * row) + row * 0.43
        column = np.floor(position)
        feather_hash = (row * 67 + column).astype(np.int32) & 4095
        lateral = np.square(2 * (position - column) - 1)
        tip = row + 1 - curvature * lateral * (0.4 + 0.6 * lateral) - stagger * jitters.take(feather_hash)
        return tip - along, tones.take(feather_hash)

    row = np.floor(along)
    distance, tone = evaluate_row(row)
    is_covered = distance >= 0
    adjacent_distance, adjacent_tone = evaluate_row(row + 1 - 2 * is_covered.astype(np.float32))
    to_tip = np.where(is_covered, distance, adjacent_distance)
    from_previous_tip = -np.where(is_covered, adjacent_distance, distance)
    tone = np.where(is_covered, tone, adjacent_tone)
    tip_mask = np.square((1 - to_tip / (2 * coverage + 1e-3)).clip(0)) * smooth_step(to_tip * 14)
    shading = 0.8 * np.exp(-2.5 * from_previous_tip) + 0.5 * (tone - 0.5)
    return (tip_mask * (0.6 + 1.1 * tone)).clip(0, 1), shading


def _generate_dots(points: FloatArray, coverage: float, blur: float, rng: np.random.Generator) -> FloatArray:
    """Return a mask with one dot per cell of a unit lattice, randomly rotated to hide its rows."""
    points = np.linalg.qr(rng.normal(size=(3, 3)))[0].astype(np.float32) @ points
    cells = np.floor(points)
    cell_hashes = (np.array([1, 67, 1013], np.float32) @ cells).astype(np.int32) & 4095
    centres = rng.uniform(0.32, 0.68, (3, 4096)).astype(np.float32).take(cell_hashes, axis=1)
    radius = max(coverage * 3 / (4 * np.pi), 1e-9) ** (1 / 3)
    return smooth_step((1 - np.linalg.norm(points - cells - centres, axis=0) / radius) / (2 * blur))
