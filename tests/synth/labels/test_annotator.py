from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from synth.labels.annotator import AnimalInstance, annotate_animals
from tests.simple_scenes import GREY_MATERIAL, make_camera_view, make_horizontal_quad, make_vertical_quad

# NumPy's warnings fail these tests, except for one that pycocotools triggers when it decodes a mask.
pytestmark = pytest.mark.filterwarnings("error", "ignore:__array__ implementation:DeprecationWarning")
GOOSE = make_vertical_quad(-0.2, 0.2, -0.1, 0.1, index=1)  # 40 x 20 pixels, at the image centre


def annotate_instance(instance, *props, view=None, keypoints=()):
    animal = AnimalInstance(instance, "goose", np.array(keypoints, float).reshape(-1, 4))
    [annotation] = annotate_animals([animal], props, view or make_camera_view()).annotations
    return annotation


def decode_rle(rle):
    return coco_mask.decode(rle).astype(bool)


def test_unoccluded_animal_is_fully_visible():
    goose = annotate_instance(GOOSE)
    assert goose.bbox == goose.amodal_bbox == goose.cuboid_bbox == (30, 40, 40, 20)
    assert (goose.area, goose.visibility, goose.truncation) == (800, 1, 0)
    assert decode_rle(goose.segmentation)[40:60, 30:70].all()


def test_occluder_reduces_visible_mask_but_not_amodal_mask():
    goose = annotate_instance(GOOSE, make_vertical_quad(0, 1, -1, 1, y=0.5))
    assert (goose.bbox, goose.amodal_bbox) == ((30, 40, 20, 20), (30, 40, 40, 20))
    assert (goose.visibility, goose.truncation) == (0.5, 0)
    assert (decode_rle(goose.segmentation).sum(), decode_rle(goose.amodal_segmentation).sum()) == (400, 800)


def test_prop_behind_animal_does_not_occlude():
    assert annotate_instance(GOOSE, make_vertical_quad(-1, 1, -1, 1, y=1.01)).visibility == 1


@pytest.mark.parametrize("order", [1, -1])
def test_occlusion_is_independent_of_draw_order(order):
    near = make_vertical_quad(0.05, 0.15, -0.1, 0.1, y=0.5, index=2)
    animals = [AnimalInstance(GOOSE, "far"), AnimalInstance(near, "near")]
    annotations = annotate_animals(animals[::order], [], make_camera_view()).annotations
    assert {animal.category: animal.visibility for animal in annotations} == {"far": 0.75, "near": 1}


def test_fully_occluded_animal_is_annotated_with_zero_visibility():
    goose = annotate_instance(GOOSE, make_vertical_quad(-1, 1, -1, 1, y=0.5))
    assert (goose.area, goose.visibility, goose.amodal_bbox) == (0, 0, (30, 40, 40, 20))


def test_image_border_causes_truncation_and_not_occlusion():
    goose = annotate_instance(make_vertical_quad(0.2, 0.6, -0.1, 0.1, index=1))
    assert goose.bbox == goose.cuboid_bbox == (70, 40, 30, 20)
    assert (goose.visibility, goose.truncation) == (1, 0.25)


def test_visibility_is_relative_to_untruncated_area():
    occluder = make_vertical_quad(-0.2, 0, 0, 1, y=0.5)
    goose = annotate_instance(make_vertical_quad(-0.7, -0.3, 0.4, 0.6, index=1), occluder)
    assert (goose.bbox, goose.visibility, goose.truncation) == ((0, 0, 10, 10), 0.5, 0.75)


@pytest.mark.parametrize(
    "instance",
    [make_vertical_quad(0.6, 0.9, 0, 0.1, index=1), make_vertical_quad(-0.2, 0.2, 0, 0.1, y=-1, index=1)],
    ids=["outside the image", "behind the camera"],
)
def test_animal_outside_frustum_has_no_annotation(instance):
    assert annotate_animals([AnimalInstance(instance, "goose")], [], make_camera_view()).annotations == ()


def test_animal_crossing_near_plane_is_clipped():
    # The quad is 0.1 m below the camera and ends 1 m ahead, at row 60. It widens to the bottom corners.
    goose = annotate_instance(make_horizontal_quad(-0.1, 0.1, -1, 1, z=-0.1, index=1))
    assert goose.cuboid_bbox == (0, 60, 100, 40)
    assert goose.bbox == (0, 60, 100, 40)
    assert goose.area == pytest.approx((20 + 100) / 2 * 40, abs=40)
    # Truncation is measured up to two image heights past the border, which is 250 rows below the centre.
    assert goose.truncation == pytest.approx(1 - (50**2 - 10**2) / (250**2 - 10**2), abs=0.005)


def test_disconnected_mask_remains_one_annotation():
    goose = annotate_instance(GOOSE, make_vertical_quad(-0.025, 0.025, -1, 1, y=0.5))
    assert (goose.bbox, goose.visibility) == ((30, 40, 40, 20), 0.75)
    assert cv2.connectedComponents(decode_rle(goose.segmentation).astype(np.uint8))[0] - 1 == 2


def test_animal_is_visible_through_cutout_holes():
    material = replace(GREY_MATERIAL, key="fence", cutout=np.array([[True, False, False, False]]))
    fence = make_vertical_quad(-0.1, 0.1, -1, 1, y=0.5, material=material)
    assert annotate_instance(GOOSE, fence).bbox == (40, 40, 30, 20)


def test_principal_point_is_centred_in_non_square_image():
    goose = annotate_instance(make_vertical_quad(0.4, 0.6, 0.1, 0.2, index=1), view=make_camera_view(160, 60))
    assert goose.bbox == goose.cuboid_bbox == (120, 10, 20, 10)
    assert decode_rle(goose.segmentation).shape == (60, 160)


def test_overhead_camera_maps_positive_y_to_image_top():
    view = make_camera_view(tilt_deg=90, position=(0, 0, 2))
    goose = annotate_instance(make_horizontal_quad(0, 0.4, 0.2, 0.8, index=1), view=view)
    assert goose.bbox == goose.cuboid_bbox == (50, 10, 20, 30)


def test_barrel_distortion_moves_boxes_towards_centre():
    # r (1 - 0.2 r²) maps 0.3 to 0.2946 and 0.5 to 0.475.
    view = make_camera_view(1200, 200, 1000, k1=-0.2)
    goose = annotate_instance(make_vertical_quad(0.3, 0.5, -0.01, 0.01, index=1), view=view)
    assert goose.bbox == (895, 90, 180, 20)
    assert goose.cuboid_bbox == pytest.approx((894.6, 90.18, 180.4, 19.64), abs=0.02)
    assert (goose.visibility, goose.truncation) == (1, 0)


def test_truncation_is_measured_in_distorted_pixels():
    # The border at 475 px is the ray 0.5. A strip's area up to r is r - 0.8 r³ / 3 + 0.024 r⁵.
    view = make_camera_view(950, 200, 1000, k1=-0.2)
    goose = annotate_instance(make_vertical_quad(0.4, 0.6, -0.04, 0.04, index=1), view=view)
    area = [r - 0.8 * r**3 / 3 + 0.024 * r**5 for r in (0.4, 0.5, 0.6)]
    assert goose.truncation == pytest.approx((area[2] - area[1]) / (area[2] - area[0]), abs=0.005)


def test_fisheye_projection_is_equidistant():
    view = make_camera_view(200, 40, fisheye=True)
    goose = annotate_instance(make_vertical_quad(0, 1, -0.05, 0.05, index=1), view=view)
    assert goose.bbox == (100, 15, pytest.approx(100 * np.pi / 4, abs=0.6), 10)


def test_keypoints_have_coco_visibility_flags():
    points = [(-0.1, 1, 0, 0), (0.1, 1, 0, 0), (0.9, 1, 0, 0), (-0.1, 1.25, 0, 0), (0, -1, 0, 0)]
    goose = annotate_instance(GOOSE, make_vertical_quad(0, 1, -1, 1, y=0.5), keypoints=points)
    assert goose.keypoints == ((40, 50, 2), (60, 50, 1), (0, 0, 0), (42, 50, 1), (0, 0, 0))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.tuples(*[st.floats(-0.6, 0.6)] * 2),
    st.tuples(*[st.floats(0.05, 0.8)] * 2),
    st.floats(20, 90),
    st.sampled_from([{}, {"k1": -0.1}, {"k1": 0.15}, {"fisheye": True}]),
)
def test_labels_match_their_masks_and_opencv_projection(corner, size, tilt_deg, distortion):
    view = make_camera_view(96, 65, 80, tilt_deg, (0, -2 * np.cos(np.radians(tilt_deg)), 2), **distortion)
    (x, y), (width, depth) = corner, size
    centre = (x + width / 2, y + depth / 2, 0)
    quad = make_horizontal_quad(x, x + width, y, y + depth, index=1)
    animal = AnimalInstance(quad, "goose", np.array([(*centre, 0)]))
    for goose in annotate_animals([animal], [make_vertical_quad(-0.1, 0, 0, 3, y=-0.7)], view).annotations:
        visible, amodal = decode_rle(goose.segmentation), decode_rle(goose.amodal_segmentation)
        assert not (visible & ~amodal).any()
        assert goose.visibility == round(visible.sum() / amodal.sum(), 4)
        assert goose.bbox == tuple(coco_mask.toBbox(goose.segmentation)) or not goose.area
        assert goose.amodal_bbox == tuple(coco_mask.toBbox(goose.amodal_segmentation))
        calibration = view.get_calibration()
        project = cv2.fisheye.projectPoints if calibration["model"] == "fisheye" else cv2.projectPoints
        k, r, t, coefficients = (np.array(calibration[key], float) for key in ("K", "R", "t", "distortion"))
        expected = project(np.array([[centre]]), cv2.Rodrigues(r)[0], t, k, coefficients)[0].ravel() + 0.5
        assert goose.keypoints[0][2] == 0 or goose.keypoints[0][:2] == pytest.approx(expected, abs=0.02)
