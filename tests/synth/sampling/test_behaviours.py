"""Verifies each label of holstein_behavior against the scene's geometry.

To stay independent of the generator, nothing here reads a posture, a station or a keypoint. Landmarks on a
cow are located by the rest positions of its vertices, and props by their materials.
"""

from collections import Counter
from functools import cached_property

import numpy as np
import pytest
from scipy.spatial import KDTree

import synth
from synth.datasets.folder import open_dataset
from synth.environments.asset_cache import get_environment_assets
from synth.labels.annotator import transform_to_world
from tests.simple_scenes import sample_scenes

CLASSES = ("lie", "stand", "walk", "eat", "drink", "lick", "groom", "estrus", "limp")


class CowGeometry:
    def __init__(self, animal, part_names):
        self.label, self._mesh, self._parts = animal.category, animal.instance.mesh, part_names
        self.vertices = transform_to_world(self._mesh.vertices, animal.instance)
        self.forward = animal.instance.transform[:3, 0] / animal.instance.transform[2, 2]

    def get_part_vertices(self, *names, where=lambda x, y, z: True):
        is_selected = np.isin(self._mesh.parts, [self._parts.index(name) for name in names])
        indices = np.unique(self._mesh.triangles[is_selected])
        matches = np.broadcast_to(where(*self._mesh.rest_positions[indices].T), len(indices))
        return self.vertices[indices[matches]]

    def locate_rest_point(self, *rest_point):
        return self.vertices[np.linalg.norm(self._mesh.rest_positions - rest_point, axis=1).argmin()]

    def get_hooves(self, end):
        """Return the vertices of the left and the right hoof; `end` is "fore" or "hind"."""
        claws = f"{end}_hoof_outer", f"{end}_hoof_inner"
        return [
            self.get_part_vertices(*claws, where=lambda x, y, z, sign=sign: sign * y > 0) for sign in (1, -1)
        ]

    @cached_property
    def is_reared(self):
        return min(hoof[:, 2].min() for hoof in self.get_hooves("fore")) > 0.5

    @cached_property
    def muzzle(self):
        return self.get_part_vertices("head", where=lambda x, y, z: x > 1.65)

    @cached_property
    def tongue_tip(self):
        return self.get_part_vertices("tongue", where=lambda x, y, z: x > 1.64)

    @property
    def is_tongue_extended(self):
        tip = self.get_part_vertices("tongue", where=lambda x, y, z: x > 1.66)
        return not is_near(tip, self.get_part_vertices("head"), 0.08)

    @property
    def stride_m(self):
        """The longitudinal distance between left and right hooves: the smaller of fore and hind."""
        pairs = map(self.get_hooves, ("fore", "hind"))
        return min(abs((left.mean(0) - right.mean(0)) @ self.forward) for left, right in pairs)

    @property
    def arch_m(self):
        """The height of the middle of the back above its ends."""
        back, withers, rump = (self.locate_rest_point(x, 0, 1.45)[2] for x in (0, 0.6, -0.8))
        return back - (withers + rump) / 2


class SceneGeometry:
    def __init__(self, sampled_scene, checked):
        self.cows = [
            CowGeometry(animal, checked.species.part_names) for animal in sampled_scene.flock.animals
        ]
        self._props, self._assets = sampled_scene.props, get_environment_assets(checked.place)

    def get_triangles(self, *materials):
        """Return the (n, 3, 3) world-space triangles of the props that use `materials`."""
        keys = [self._assets.get_material(name).key for name in materials]
        props = [prop for prop in self._props if prop.mesh.material.key in keys]
        corners = [transform_to_world(prop.mesh.vertices, prop)[prop.mesh.triangles] for prop in props]
        return np.concatenate([np.zeros((0, 3, 3)), *corners])

    def is_near_other_cow(self, cow, points, distance_m):
        return any(is_near(points, other.vertices, distance_m) for other in self.cows if other is not cow)


def is_near(points, others, distance_m):
    """Return whether any of `points` is within `distance_m` of any of `others`."""
    others = others.reshape(-1, 3)
    others = others[((others > points.min(0) - distance_m) & (others < points.max(0) + distance_m)).all(1)]
    return len(others) > 0 and KDTree(others).query(points)[0].min() < distance_m


def intersect_vertical_line(point, triangles):
    """Return the heights at which the vertical line through `point` intersects `triangles`."""
    x, y = np.moveaxis(triangles[..., :2] - point[:2], -1, 0)
    weights = np.roll(x, 1, 1) * np.roll(y, -1, 1) - np.roll(y, 1, 1) * np.roll(x, -1, 1)
    is_hit = (weights > 0).all(1) | (weights < 0).all(1)
    return (weights[is_hit] * triangles[is_hit, :, 2]).sum(1) / weights[is_hit].sum(1)


def is_lying(cow, scene):
    return cow.get_part_vertices("trunk")[:, 2].min() < 0.05


def is_eating(cow, scene):
    """The muzzle is just over the feed, and a top rail runs between it and the withers."""
    muzzle, withers = cow.muzzle.mean(0), cow.locate_rest_point(0.6, 0, 1.45)
    feed = intersect_vertical_line(muzzle, scene.get_triangles("silage"))
    if not (len(feed) and -0.08 < cow.muzzle[:, 2].min() - feed.max() < 0.2):
        return False
    rails = scene.get_triangles("steel", "white_plastic", "red_plastic")
    return any(
        (intersect_vertical_line(point, rails) > 1.3).any() for point in np.linspace(muzzle, withers, 40)
    )


def is_drinking(cow, scene):
    lowest = cow.muzzle[cow.muzzle[:, 2].argmin()]
    return (intersect_vertical_line(lowest, scene.get_triangles("trough_water")) > lowest[2]).any()


def is_grooming(cow, scene):
    return is_near(cow.get_part_vertices("trunk"), scene.get_triangles("bristles"), 0.03)


def is_licking(cow, scene):
    if not cow.is_tongue_extended:
        return False
    is_near_self = is_near(cow.tongue_tip, cow.get_part_vertices("trunk", "foreleg"), 0.06)
    return is_near_self or scene.is_near_other_cow(cow, cow.tongue_tip, 0.06)


def is_mounting(cow, other):
    if not cow.is_reared:
        return False
    rump = other.get_part_vertices("trunk", "tail", where=lambda x, y, z: (x < -0.4) & (z > 1.3))
    return is_near(rump, cow.get_part_vertices("trunk"), 0.04) and cow.forward @ other.forward > 0.95


def is_in_estrus(cow, scene):
    others = [other for other in scene.cows if other is not cow]
    return any(
        is_mounting(cow, other) or is_mounting(other, cow) or is_near(cow.muzzle, other.muzzle, 0.05)
        for other in others
    )


def is_limping(cow, scene):
    """A hind foot lies bent back on the ground, under a body that is arched and tilted."""

    def is_dragged(sign):
        toe = cow.locate_rest_point(-0.62, 0.18 * sign, 0)
        fetlock = cow.locate_rest_point(-0.69, 0.18 * sign, 0.16)
        return (fetlock - toe) @ cow.forward > 0.1 and toe[2] < 0.08

    tilt_m = abs(cow.locate_rest_point(0, 0.36, 1)[2] - cow.locate_rest_point(0, -0.36, 1)[2])
    low_head = cow.muzzle[:, 2].max() < 0.9
    return (is_dragged(1) or is_dragged(-1)) and cow.arch_m > 0.07 and tilt_m > 0.06 and low_head


def is_upright(cow):
    return (
        cow.get_part_vertices("trunk")[:, 2].min() > 0.45
        and cow.muzzle[:, 2].min() > 0.8
        and cow.arch_m < 0.04
    )


def is_walking(cow, scene):
    return is_upright(cow) and cow.stride_m > 0.35


def is_standing(cow, scene):
    """All four hooves are on the ground, with the head well clear of feed, water and other cows."""
    is_planted = all(hoof[:, 2].min() < 0.02 for end in ("fore", "hind") for hoof in cow.get_hooves(end))
    if not (is_upright(cow) and is_planted and cow.stride_m < 0.16):
        return False
    is_clear = not is_near(cow.muzzle, scene.get_triangles("silage", "trough_water"), 0.5)
    is_clear &= not is_near(cow.vertices, scene.get_triangles("bristles"), 0.3)
    return is_clear and not cow.is_tongue_extended and not scene.is_near_other_cow(cow, cow.muzzle, 0.3)


def detect_behaviours(cow, scene):
    """Return the matching classes. `stand` is the fallback, so only the other eight must be exclusive."""
    predicates = {
        "lie": is_lying,
        "walk": is_walking,
        "eat": is_eating,
        "drink": is_drinking,
        "lick": is_licking,
        "groom": is_grooming,
        "estrus": is_in_estrus,
        "limp": is_limping,
    }
    detected = [name for name, predicate in predicates.items() if predicate(cow, scene)]
    return detected or (["stand"] if is_standing(cow, scene) else [])


def assert_labels_match_geometry(split, scene_count, min_class_count):
    checked, class_counts = synth.check("holstein_behavior"), Counter()
    for sample_index, sampled_scene in enumerate(sample_scenes(checked, scene_count, split)):
        scene = SceneGeometry(sampled_scene, checked)
        for cow in scene.cows:
            assert detect_behaviours(cow, scene) == [cow.label], f"sample {sample_index}"
            class_counts[cow.label] += 1
    assert min(class_counts[name] for name in CLASSES) >= min_class_count


def test_behaviour_labels_match_scene_geometry():
    assert_labels_match_geometry("val", scene_count=14, min_class_count=2)


@pytest.mark.slow
@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_behaviour_labels_match_for_every_split(split):
    assert_labels_match_geometry(split, scene_count=60, min_class_count=12)


@pytest.mark.slow
def test_rendered_dataset_meets_class_and_night_coverage(tmp_path):
    small = {"image": {"width": 160, "height": 112}}
    result = synth.render("holstein_behavior", tmp_path, frames=100, settings=small)
    assert not result.failures
    images = open_dataset(result.folder).images
    counts = Counter(animal.category for image in images for animal in image.annotations)
    assert min(counts[name] for name in CLASSES) >= 15
    assert 37 <= sum(image.scene["night"] for image in images) <= 43
