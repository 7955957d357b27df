"""Loads and cross-validates species files, and defines a posed body and a weighted mix of species."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from blender_scenes.scene import FloatArray, Mesh
from synth.bodies import anatomy, schema
from synth.bodies.anatomy import Name, filter_names, find_side_index, list_side_names, list_sides
from synth.bodies.schema import POSE_CHANNELS, SCALE_CHANNELS, Coat, MarkingLayer, Moves
from synth.datasets.annotations import Category
from synth.recipes.field_types import ConfigSection, Names
from synth.recipes.inheritance import read_document
from synth.recipes.schema_errors import KeyedErrors, KeyPath, suggest_choice, validate_document

MAX_GRID_CELLS = 500_000


class Species(ConfigSection):
    name: Name
    label: str = Field(min_length=1, max_length=80)
    """The class name in datasets."""
    length_m: anatomy.Length
    """Length of a typical standing animal."""
    coat_px: Literal[128, 256, 512, 1024, 2048] = 256  # side of the texture
    cell_m: anatomy.Length
    """Marching cubes cell size on the thickest parts. Thin parts use down to half of it."""
    suppleness: int = Field(3, ge=0, le=100)
    """Smoothing iterations on the skinning weights. More iterations spread a bend over more skin."""
    model: anatomy.ModelSource | None = None
    """A glTF or .blend animal, which replaces `bones`, `flesh`, `parts` and `coats`."""
    bones: dict[Name, anatomy.Bone] = Field(min_length=1, max_length=64)
    flesh: dict[Name, anatomy.SdfPrimitive] = Field({}, max_length=96)  # the capsules of the SDF
    parts: dict[Name, anatomy.BodyPart] = Field({}, max_length=64)  # thin shapes, meshed separately
    trunk: Names = ("trunk",)
    """The parts that `labels.box: trunk` encloses. If none exists, it encloses the whole animal."""
    grain: schema.CoatGrain | None = None
    """Fine hair or feather texture, which differs for every animal."""
    detail: dict[str, Annotated[float, Field(ge=0.1, le=8)]] = Field({}, max_length=64)
    """Relative texel density of the named parts."""
    keypoints: dict[Name, anatomy.KeypointSpec] = Field({}, max_length=64)
    build: Moves = Field({})
    """Variation of body proportions between animals."""
    postures: dict[Name, schema.Posture] = Field(min_length=1, max_length=32)
    gait: schema.Gait | None = None
    """Locomotion in video."""
    colours: dict[str, anatomy.ColourRamp] = Field({}, max_length=64)
    """Each animal's colours are sampled from these ramps."""
    markings: dict[str, Annotated[tuple[MarkingLayer, ...], Field(max_length=32)]] = Field(max_length=64)
    coats: dict[Name, Coat] = Field(min_length=1, max_length=64)
    defects: dict[Name, schema.DefectSpec] = Field({}, max_length=32)
    defect_label: str = Field("defect", min_length=1, max_length=80)
    """The class name of an animal with a visible defect."""

    @property
    def bone_names(self) -> tuple[str, ...]:
        return list_side_names(self.bones)

    @property
    def sdf_part_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(primitive.part for primitive in self.flesh.values()))

    @property
    def part_names(self) -> tuple[str, ...]:
        """The names that `Mesh.parts` indexes."""
        skin_parts = (anatomy.MODEL_ROOT_BONE,) if self.model else self.sdf_part_names
        return tuple(dict.fromkeys([*skin_parts, *self.parts]))

    @property
    def trunk_part_indices(self) -> tuple[int, ...]:
        return _find_part_indices(self.trunk, self.part_names)

    @property
    def category(self) -> Category:
        names, sides = list_side_names(self.keypoints), list_sides(self.keypoints.values())
        neighbours = [(index, point.joins, sign) for index, (point, sign) in enumerate(sides) if point.joins]
        edges = tuple((find_side_index(name, sign, names), index) for index, name, sign in neighbours)
        return Category(self.label, names, edges, tuple(_find_flip_index(name, names) for name in names))

    @property
    def is_conveyed(self) -> bool:
        """Whether a conveyor carries it in video: its gait has no legs, and hangs from a station."""
        posture = self.postures.get(self.gait.posture) if self.gait and not self.gait.legs else None
        return bool(posture and posture.station and posture.station.hangs)

    def get_bone_ancestors(self, name: str) -> list[str]:
        """Return the ancestors of the bone `name`, nearest first."""
        parent = self.bones[name].parent if name in self.bones else None
        return [parent, *self.get_bone_ancestors(parent)] if parent else []

    def get_posture_coats(self, posture: str) -> dict[str, Coat]:
        return {name: coat for name, coat in self.coats.items() if coat.share and posture not in coat.never}

    def list_coated_postures(self) -> list[str]:
        """Return the postures that have a usable coat, as does their partner's. A recipe can exclude some."""
        return [
            name
            for name, spec in self.postures.items()
            if self.get_posture_coats(name) and self.get_posture_coats(getattr(spec.partner, "posture", name))
        ]

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        finders = _find_anatomy_errors, _find_posture_errors, _find_coat_errors, _find_defect_errors
        # Unlike a ValueError, this form keeps each error's key path, and so its line number in the file.
        errors: list[Any] = [
            {"type": "value_error", "loc": path, "input": None, "ctx": {"error": message}}
            for find_errors in (*finders, _find_sdf_errors)
            for path, message in find_errors(self)
        ]
        if errors:
            raise ValidationError.from_exception_data("Species", errors)
        return self


@dataclass(frozen=True, eq=False)
class Body:
    """A posed animal facing +x, with its trunk over the origin. It rests on z = 0; water clips it there."""

    species: Species
    mesh: Mesh
    posture: str
    coat: str
    medium: schema.Medium
    spheres: FloatArray  # (n, 4) x, y, z and radius of collision spheres that tightly enclose the mesh
    keypoints: FloatArray  # (k, 4) x, y, z and depth below the skin, ordered as `category.keypoints`

    @property
    def station(self) -> schema.StationContact | None:
        return self.species.postures[self.posture].station

    @property
    def partner(self) -> schema.PartnerContact | None:
        return self.species.postures[self.posture].partner


@dataclass(frozen=True)
class SpeciesMix:
    """The species of a scene, most frequent first, each with its fraction of the animals."""

    species: tuple[Species, ...]
    fractions: tuple[float, ...]
    distractors: "SpeciesMix | None" = None  # other species, which are not labelled

    @classmethod
    def from_weights(cls, weighted: Iterable[tuple[Species, float]]) -> Self:
        # Ties are broken by name and never by path, so that moving a file does not change the samples.
        species, weights = zip(*sorted(weighted, key=lambda pair: (-pair[1], pair[0].name)), strict=True)
        return cls(species, tuple(weight / sum(weights) for weight in weights))

    @property
    def length_m(self) -> float:
        pairs = zip(self.species, self.fractions, strict=True)
        return sum(species.length_m * fraction for species, fraction in pairs)

    @property
    def categories(self) -> tuple[Category, ...]:
        """One category per class name. Species that share a name have the same keypoints."""
        intact = {species.label: species.category for species in self.species}
        return tuple((intact | {category.name: category for category in self.defect_categories}).values())

    @property
    def defect_categories(self) -> tuple[Category, ...]:
        by_label = {species.defect_label: species.category for species in self.species if species.defects}
        return tuple(replace(category, name=label) for label, category in by_label.items())


def load_species(name_or_path: str | Path, relative_to: Path | None = None) -> Species:
    """Load a bundled species by name, or a species file or a 3D model by path."""
    document = read_document(name_or_path, "assets/species", Species, relative_to)
    if getattr(document.get_entry("model"), "value", None) is not None:
        from synth.bodies.model_import import add_model_defaults  # slow to import

        document = add_model_defaults(document)
    return validate_document(document, Species)


def get_posture_weights(species: Species, requested: Mapping[str, float] | None) -> dict[str, float]:
    """Return the requested weights of the postures with a coat, or uniform weights if none is positive."""
    postures = species.list_coated_postures()
    weights = {name: weight for name, weight in (requested or {}).items() if name in postures}
    return weights if any(weights.values()) else dict.fromkeys(postures, 1.0)


def find_gait_errors(species: Species) -> KeyedErrors:
    """Checked only for video, so a species for still images may remove what an inherited gait refers to."""
    if not (gait := species.gait):
        return
    yield from _find_unknown(("gait",), gait.postures, species.postures, "posture")
    yield from _find_move_errors(("gait", "carriage"), gait.carriage, species)
    yield from _find_move_errors(("gait",), {"step": gait.step}, species)
    for name, sway in gait.sways.items():  # idle oscillations; `carriage` is the base pose
        yield from _find_move_errors(("gait", "sways", name), {"move": sway.move}, species)
    for name, action in gait.antics.items():  # occasional actions: `rise` blends in, and `beat` loops
        moves = {"rise": action.rise, "beat": action.beat}
        yield from _find_move_errors(("gait", "antics", name), moves, species)
        yield from _find_unmatched(("gait", "antics", name, "hide"), action.hide, species.part_names, "part")
    mirrored_bones = [name for name, bone in species.bones.items() if bone.mirror]
    for index, legs in enumerate(gait.legs):
        path, chain = ("gait", "legs", index), (legs.hip, legs.knee, legs.foot)
        yield from _find_unknown(path, chain, mirrored_bones, "mirrored bone")
        if not all(upper in species.get_bone_ancestors(lower) for upper, lower in pairwise(chain)):
            yield path, "must name a knee that descends from the hip, and a foot that descends from the knee"
    posture = species.postures.get(gait.posture)
    if posture and not (gait.legs or species.model or species.is_conveyed):
        yield ("gait",), f"needs `legs`, since {gait.posture} does not hang from a station"


@cache
def _find_part_indices(patterns: tuple[str, ...], part_names: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(map(part_names.index, filter_names(patterns, part_names)))


def _find_flip_index(name: str, names: tuple[str, ...]) -> int:
    """Return the index of the keypoint that `name` becomes in a horizontally flipped image."""
    base, _, side = name.rpartition("_")
    opposite = base + {"left": "_right", "right": "_left"}.get(side, f"_{side}")
    return names.index(opposite if opposite in names else name)


def _find_anatomy_errors(species: Species) -> KeyedErrors:
    bones, parts = list(species.bones), species.part_names
    for index, (name, bone) in enumerate(species.bones.items()):
        path = "bones", name
        if bone.parent is not None:
            yield from _find_unknown((*path, "parent"), [bone.parent], bones[:index], "bone listed above")
        elif index:
            yield path, "needs a parent. Only the first bone has none"
    for name, primitive in species.flesh.items():
        yield from _find_unknown(("flesh", name, "bone"), [primitive.bone], bones, "bone")
    for name, part in species.parts.items():
        yield from _find_unknown(("parts", name, "bones"), part.bones, bones, "bone")
    if species.trunk != Species.model_fields["trunk"].default:
        yield from _find_unmatched(("trunk",), species.trunk, parts, "part")
    yield from _find_unknown(("detail",), species.detail, parts, "part")
    for name, keypoint in species.keypoints.items():
        path, points = ("keypoints", name), [keypoint, *keypoint.when_shown.values()]
        yield from _find_unknown(path, [point.bone for point in points], bones, "bone")
        yield from _find_unknown((*path, "when_shown"), keypoint.when_shown, parts, "part")
        if keypoint.joins:  # the other end of its skeleton edge
            yield from _find_unknown((*path, "joins"), [keypoint.joins], species.keypoints, "keypoint")


def _find_posture_errors(species: Species) -> KeyedErrors:
    keypoints, sdf_parts = list_side_names(species.keypoints), species.sdf_part_names
    yield from _find_move_errors(("build",), species.build, species)
    for name, posture in species.postures.items():
        path = "postures", name
        yield from _find_unmatched((*path, "hide"), posture.hide, species.part_names, "part")
        yield from _find_move_errors((*path, "moves"), posture.moves, species)
        if reach := posture.reach:  # a goal for one keypoint; `onto` names the body regions to touch
            yield from _find_unknown((*path, "reach", "keypoint"), [reach.keypoint], keypoints, "keypoint")
            yield from _find_unknown((*path, "reach", "onto"), reach.onto, sdf_parts, "part made of flesh")
            yield from _find_move_errors((*path, "reach"), {"move": reach.move}, species)
        yield from _find_contact_errors(name, species, keypoints)
        if posture.action and not species.model:
            yield (*path, "action"), "names an animation, which requires a species with a `model`"
        if not species.get_posture_coats(name):  # `share` is a coat's weight; `never` excludes postures
            yield path, "has no usable coat. Set a coat's `share` above 0, or remove it from a coat's `never`"


def _find_contact_errors(name: str, species: Species, keypoints: Collection[str]) -> KeyedErrors:
    path, posture = ("postures", name), species.postures[name]
    station, partner = posture.station, posture.partner
    if station and partner:  # contact with a position on a prop, and with another animal
        yield path, "sets both a station and a partner. Remove one of them"
    if (station or partner) and posture.medium != "ground":
        yield (*path, "medium"), "must be ground for a posture with a station or a partner"
    if station:
        yield from _find_unknown((*path, "station", "keypoint"), station.keypoint, keypoints, "keypoint")
    if partner:
        posture_path = *path, "partner", "posture"
        yield from _find_unknown((*path, "partner"), partner.keypoint + partner.meets, keypoints, "keypoint")
        yield from _find_unknown(posture_path, [partner.posture], species.postures, "posture")
        other = species.postures.get(partner.posture, posture)
        needs_third_animal = other is not posture and other.partner and other.partner.posture != name
        if other.station or other.medium != "ground" or needs_third_animal:
            remedy = f"Name a ground posture with no station, whose partner is {name} or unset"
            yield posture_path, f"names {partner.posture}, which has conflicting requirements. {remedy}"


def _find_move_errors(path: KeyPath, moves: Moves, species: Species) -> KeyedErrors:
    bones = dict.fromkeys([*species.bones, *species.bone_names])
    low, high = anatomy.MIN_SCALE_FACTOR, anatomy.MAX_SCALE_FACTOR
    for name, move in moves.items():
        for key, keyframes in move.items():
            pattern, _, channel = key.rpartition(".")
            yield from _find_unknown((*path, name), [channel], POSE_CHANNELS, "channel")
            yield from _find_unmatched((*path, name), [pattern or key], bones, "bone")
            if channel in SCALE_CHANNELS and not low <= min(keyframes) <= max(keyframes) <= high:
                yield (*path, name), f"sets {key}, a scale factor, which must lie between {low} and {high}"


def _find_coat_errors(species: Species) -> KeyedErrors:
    for name, coat in species.coats.items():
        path = "coats", name
        yield from _find_unknown((*path, "markings"), coat.markings, species.markings, "marking")
        yield from _find_unknown((*path, "never"), coat.never, species.postures, "posture")
        yield from _find_unmatched((*path, "hide"), coat.hide, species.part_names, "part")
        yield from _find_unknown((*path, "down_m"), coat.down_m, species.sdf_part_names, "part made of flesh")
        yield from _find_move_errors((*path, "build"), coat.build, species)
        colours, colour_kind = species.colours | coat.colours, f"colour of the coat {name}"
        for marking in coat.markings:  # named lists of texture layers
            for index, layer in enumerate(species.markings.get(marking, ())):
                layer_path = "markings", marking, index
                yield from _find_unknown((*layer_path, "colour"), [layer.colour], colours, colour_kind)
                yield from _find_unmatched((*layer_path, "parts"), layer.parts, species.part_names, "part")


def _find_defect_errors(species: Species) -> KeyedErrors:
    if species.defects and species.model:
        yield ("defects",), "require `flesh` and cannot be applied to a `model`. Remove `defects` or `model`"
    if species.defects and species.defect_label == species.label:
        yield ("defect_label",), "is the same as `label`. To merge the classes, use a recipe's labels.classes"
    for name, defect in species.defects.items():
        path, sdf_parts = ("defects", name), species.sdf_part_names
        yield from _find_unknown((*path, "parts"), defect.parts or (), sdf_parts, "part made of flesh")
        for index, fracture in enumerate(defect.breaks):  # the bone segments that it can fracture
            yield from _find_unmatched((*path, "breaks", index), fracture.parts, species.part_names, "part")


def _find_sdf_errors(species: Species) -> KeyedErrors:
    if species.model:
        return
    solids = [primitive for primitive in species.flesh.values() if not primitive.carve]
    if not solids:  # `carve` subtracts a primitive; `squash` scales its radius along each axis
        yield ("flesh",), "has no solid primitive. Add one without `carve`, or set `model`"
        return
    bounds = [[solid.compute_bounds(axis, sign) for solid, sign in list_sides(solids)] for axis in range(3)]
    if np.prod(np.ptp(bounds, axis=(1, 2)) / species.cell_m + 4) > MAX_GRID_CELLS:
        yield ("cell_m",), f"of {species.cell_m:g} gives more than {MAX_GRID_CELLS:,} grid cells. Raise it"
    thick = {solid.part for solid in solids if max(solid.radius_m) * min(solid.squash) >= species.cell_m}
    if not thick:
        yield ("cell_m",), f"of {species.cell_m:g} exceeds the radius of the thickest flesh. Lower it"
        return
    for name, posture in species.postures.items():
        coats = species.get_posture_coats(name).values()
        if any(thick == set(filter_names(posture.hide + coat.hide, thick)) for coat in coats):
            yield ("postures", name), "hides all the flesh that is thicker than cell_m. Hide fewer parts"


def _find_unknown(path: KeyPath, names: Iterable[str], known: Collection[str], kind: str) -> KeyedErrors:
    for name in names:
        if name not in known:
            yield path, f"names {name}, which is not a {kind}. {suggest_choice(name, known)}"


def _find_unmatched(path: KeyPath, patterns: Iterable[str], known: Collection[str], kind: str) -> KeyedErrors:
    unmatched = [pattern for pattern in patterns if not filter_names([pattern], known)]
    return _find_unknown(path, unmatched, known, kind)
