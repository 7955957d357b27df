"""Defect labels of one carcass in front of a fixed camera. In mesh space its breast faces +x."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from blender_scenes.scene import Instance
from synth.bodies.bank import Bank
from synth.bodies.defect_meshes import DefectInstance, get_defect_part_ids
from synth.bodies.species import load_species
from synth.datasets.defects import find_defect_label_errors
from synth.datasets.masks import decode_mask
from synth.environments.prop_placement import PlanarTransform
from synth.labels.annotator import AnimalInstance, annotate_animals
from synth.sampling.defects import DefectAssignment
from tests.simple_scenes import make_camera_view, make_vertical_quad

DEFECT_TYPES = ("feathers", "torn_skin", "broken_wing", "broken_leg", "dirt")
DISTANCE_M, FOCAL_PX, SIDE_PX, CENTRE_HEIGHT_M = 1.5, 600, 260, 0.24


@pytest.fixture(scope="module")
def bank():
    return Bank(load_species("broiler_carcass"))


@pytest.fixture(scope="module")
def body(bank):
    return bank.body("wings_slack", 0)


@pytest.fixture(scope="module")
def make_carcass(bank, body):
    def make_carcass(*defects, yaw_deg=0, x_m=0):
        """At a yaw of 0 the breast faces the camera."""
        pose = PlanarTransform((x_m, DISTANCE_M, -CENTRE_HEIGHT_M), np.radians(yaw_deg - 90))
        intact = AnimalInstance(Instance(body.mesh, pose.to_matrix(), index=1), "normal", body.keypoints)
        return DefectAssignment(intact, body, bank, defects)

    return make_carcass


@pytest.fixture(scope="module")
def breast_defects(bank, body):
    """One defect of each surface type, with a seed that puts it on the breast."""

    def find_defect(defect_type):
        for seed in range(200):
            mesh = bank.apply_defects(body, [DefectInstance(defect_type, seed)]).mesh
            points = mesh.vertices[mesh.triangles[mesh.parts == get_primary_part(body)]].reshape(-1, 3)
            if len(points) > 200 and points[:, 0].min() > 0.06 and np.abs(points[:, 1]).max() < 0.05:
                return DefectInstance(defect_type, seed)
        raise AssertionError(f"no seed below 200 puts {defect_type} on the breast")

    return {defect_type: find_defect(defect_type) for defect_type in ("feathers", "torn_skin", "dirt")}


def get_primary_part(body):
    return get_defect_part_ids(body, 0)[0]


def annotate_carcass(carcass, *props, other_animals=(), focal_px=FOCAL_PX, **distortion):
    view = make_camera_view(SIDE_PX, SIDE_PX, focal_px, **distortion)
    return annotate_animals([carcass.animal, *other_animals], props, view)


def get_class_and_defects(carcass, *props, **options):
    annotation = annotate_carcass(carcass, *props, **options).annotations[0]
    return annotation.category, [defect["type"] for defect in annotation.attributes["defects"]]


def get_defect_mask(labels):
    [defect] = labels.annotations[0].attributes["defects"]
    return decode_mask(defect["segmentation"])


def make_occluder(mask, uncovered_px=0):
    """Return a quad halfway to the carcass that covers the mask's box, except `uncovered_px` on its left."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    left, top = left - SIDE_PX / 2, top - SIDE_PX / 2
    edges = np.array([left + uncovered_px, left + width, -top - height, -top]) / FOCAL_PX * DISTANCE_M / 2
    return make_vertical_quad(*edges, y=DISTANCE_M / 2)


def test_intact_carcass_is_normal_and_lists_no_defects(make_carcass):
    assert get_class_and_defects(make_carcass()) == ("normal", [])


@pytest.mark.parametrize("defect_type", ["feathers", "torn_skin", "dirt"])
def test_defect_is_labelled_only_when_visible(make_carcass, breast_defects, defect_type):
    defect = breast_defects[defect_type]
    carcass = make_carcass(defect)
    assert get_class_and_defects(carcass) == ("defect", [defect_type])
    assert get_class_and_defects(make_carcass(defect, yaw_deg=180)) == ("normal", [])
    occluder = make_occluder(get_defect_mask(annotate_carcass(carcass)))
    assert get_class_and_defects(carcass, occluder) == ("normal", [])
    in_front = PlanarTransform((0, 1, -0.2), np.pi / 2).to_matrix()
    neighbour = AnimalInstance(replace(make_carcass().animal.instance, transform=in_front, index=2), "normal")
    assert get_class_and_defects(carcass, other_animals=[neighbour]) == ("normal", [])
    assert get_class_and_defects(make_carcass(defect, x_m=0.37)) == ("normal", [])  # only a wing is in view


def test_defect_below_pixel_threshold_is_faint_and_removed(make_carcass, breast_defects):
    carcass = make_carcass(breast_defects["torn_skin"])
    occluder = make_occluder(get_defect_mask(annotate_carcass(carcass)), uncovered_px=1)
    for labels in annotate_carcass(carcass, occluder), annotate_carcass(carcass, focal_px=90):
        [annotation] = labels.annotations
        assert annotation.category == "normal"
        assert annotation.attributes == {"defects": [], "faint_defects": ["torn_skin"]}
        restored = carcass.remove_invisible_defects(labels)
        assert restored.animal.instance.mesh is carcass.body.mesh


def test_area_threshold_is_independent_of_focal_length(make_carcass, breast_defects):
    carcass = make_carcass(breast_defects["torn_skin"])
    [defect] = carcass.animal.defects
    area_m2 = get_defect_mask(annotate_carcass(carcass)).sum() * (DISTANCE_M / FOCAL_PX) ** 2
    for factor, expected_category in (0.3, "defect"), (1.1, "normal"):
        animal = replace(carcass.animal, defects=(replace(defect, min_visible_area_m2=factor * area_m2),))
        for focal_px in FOCAL_PX, 1.5 * FOCAL_PX:
            labels = annotate_animals([animal], [], make_camera_view(600, 600, focal_px))
            assert labels.annotations[0].category == expected_category


@pytest.mark.parametrize("defect_type", ["broken_wing", "broken_leg"])
def test_occluded_fracture_is_removed_although_its_limb_is_visible(make_carcass, body, defect_type):
    carcass = make_carcass(DefectInstance(defect_type, 0))
    labels = annotate_carcass(carcass)
    assert labels.annotations[0].category == "defect"
    parts = carcass.animal.instance.mesh.parts[labels.zbuffer.triangle_index]
    fracture_mask = (labels.zbuffer.instance_index == 1) & (parts == get_primary_part(body))
    labels = annotate_carcass(carcass, make_occluder(fracture_mask))
    assert labels.defect_observations[1][0].mask.area > 50
    assert labels.annotations[0].attributes == {"defects": [], "faint_defects": [defect_type]}
    assert carcass.remove_invisible_defects(labels).defect_instances == ()


@pytest.mark.parametrize(("defect_type", "keypoint"), [("broken_wing", "wingtip"), ("broken_leg", "hock")])
def test_fracture_moves_one_limb_and_its_mask_contains_the_keypoint(
    make_carcass, body, defect_type, keypoint
):
    names, moved_tips = body.species.category.keypoints, set()
    for seed in range(8):
        carcass = make_carcass(DefectInstance(defect_type, seed))
        displacements_m = np.linalg.norm(carcass.animal.keypoints - body.keypoints, axis=1)
        moved = {name for name, distance_m in zip(names, displacements_m, strict=True) if distance_m > 0.02}
        [tip] = [name for name in moved if name.startswith(keypoint)]
        assert moved <= {tip, tip.replace("wingtip", "elbow")}
        moved_tips.add(tip)
        labels = annotate_carcass(carcass)
        x, y, visibility = labels.annotations[0].keypoints[names.index(tip)]
        if visibility == 2:
            rle = labels.defect_observations[1][0].mask.encode_rle(make_camera_view(SIDE_PX, SIDE_PX).lens)
            assert decode_mask(rle)[int(y) - 1 : int(y) + 2, int(x) - 1 : int(x) + 2].any()
    assert len(moved_tips) == 2


@pytest.mark.parametrize("k1", [0, -0.25])
def test_defect_masks_are_disjoint_and_inside_the_carcass(make_carcass, k1):
    rng, labelled_types = np.random.default_rng(5), set()
    for _ in range(12):
        defects = [DefectInstance(defect_type, int(rng.integers(1000))) for defect_type in DEFECT_TYPES]
        carcass = make_carcass(*defects, yaw_deg=rng.uniform(0, 360), x_m=0.15)
        [annotation] = annotate_carcass(carcass, k1=k1).annotations
        assert not list(find_defect_label_errors(annotation))
        labelled_types |= {defect["type"] for defect in annotation.attributes["defects"]}
    assert labelled_types == set(DEFECT_TYPES)


@pytest.mark.parametrize("defect_type", DEFECT_TYPES)
def test_defect_lies_on_its_configured_parts_and_varies_with_seed(bank, body, defect_type):
    species, spec = body.species, body.species.defects[defect_type]
    part_ids = [species.part_names.index(name) for name in spec.parts or spec.breaks[0].parts[:2]]
    allowed_triangles = body.mesh.triangles[np.isin(body.mesh.parts, part_ids)]
    allowed_points, centres = body.mesh.rest_positions[np.unique(allowed_triangles)], []
    for seed in range(8):
        mesh = bank.apply_defects(body, [DefectInstance(defect_type, seed)]).mesh
        points = mesh.rest_positions[mesh.triangles[mesh.parts == get_primary_part(body), 0]]
        centres.append(np.median(points, axis=0))
        assert np.linalg.norm(allowed_points - centres[-1], axis=1).min() < 0.025
    assert len(np.unique(np.round(centres, 3), axis=0)) == 8


@pytest.mark.parametrize("defect_type", ["torn_skin", "dirt", "broken_leg"])
def test_defect_texture_coincides_with_its_mesh_parts(bank, body, defect_type):
    coat = body.mesh.material.texture
    for seed in range(8):
        mesh = bank.apply_defects(body, [DefectInstance(defect_type, seed)]).mesh
        texture = mesh.material.texture
        columns, rows = (mesh.uvs.mean(1) * texture.shape[1::-1]).astype(int).T
        is_skin = rows < len(coat)
        difference = np.abs(texture[: len(coat)].astype(int) - coat).max(2)
        is_changed = difference[rows[is_skin], columns[is_skin]] > 25
        a, b, c = mesh.rest_positions[mesh.triangles[is_skin]].transpose(1, 0, 2)
        areas, parts = np.linalg.norm(np.cross(b - a, c - a), axis=1), mesh.parts[is_skin]
        primary, secondary = get_defect_part_ids(body, 0)
        assert np.average(np.isin(parts, (primary, secondary))[is_changed], weights=areas[is_changed]) > 0.93
        assert np.average(is_changed[parts == primary], weights=areas[parts == primary]) > 0.85


def test_apply_defects_is_deterministic_and_does_not_mutate_the_body(bank, body):
    before = body.mesh.vertices.copy(), body.mesh.material.texture.copy(), body.keypoints.copy()
    defects = [DefectInstance(defect_type, 1) for defect_type in DEFECT_TYPES]
    first, second = (bank.apply_defects(body, defects).mesh for _ in range(2))
    assert first.key == second.key != bank.apply_defects(body, defects[1:]).mesh.key
    assert np.array_equal(first.vertices, second.vertices) and np.isfinite(first.vertices).all()
    assert np.array_equal(first.material.texture, second.material.texture)
    assert all(map(np.array_equal, before, (body.mesh.vertices, body.mesh.material.texture, body.keypoints)))
