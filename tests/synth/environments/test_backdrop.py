import cv2
import numpy as np
import pytest
from PIL import Image

from synth import check
from synth.datasets.masks import decode_mask
from synth.datasets.passes import decode_pass
from synth.environments.backdrop import load_backdrop
from synth.errors import InputError
from synth.labels.annotator import transform_to_world
from synth.pipeline.job import create_job
from synth.pipeline.sample_renderer import render_sample
from synth.quality.coverage import SampleAssignment
from synth.workers.context import WorkerContext
from tests.simple_scenes import sample_clip, sample_scenes

FLOOR_POLYGON = [[20, 60], [160, 60], [160, 140], [300, 140], [300, 220], [20, 220]]
RECIPE_YAML = f"""\
extends: landes_dense
image: {{width: 160}}
animals: {{count: 5, postures: alert}}
camera: {{mount: {{height_m: 3, tilt_deg: 55}}, hfov_deg: 65}}
backdrop:
  photo: pen.png
  floor: {FLOOR_POLYGON}
  foreground: post.png
"""
NEUTRAL_SETTINGS = [
    "light={intensity: 1, kelvin: 6500}",
    *(f"camera.{name}=0" for name in ("auto_exposure", "exposure_ev", "noise")),
    *("camera.contrast=1", "camera.saturation=1", "camera.jpeg_quality=100", "camera.blur_px=0.5"),
    *("backdrop.sun_from_deg=90", "backdrop.sun_elevation_deg=40", "backdrop.sun_share=0.6"),
]


@pytest.fixture
def pen_photo(tmp_path, monkeypatch):
    """Write a 320 x 240 checkerboard backdrop with foreground columns 80 to 120. Return it at half size."""
    monkeypatch.chdir(tmp_path)
    photo = (np.indices((240, 320)) // 4).sum(0) % 2 * 90 + 110
    Image.fromarray(photo.astype(np.uint8)).save("pen.png")
    post = np.zeros((240, 320), np.uint8)
    post[:, 80:120] = 255
    Image.fromarray(post).save("post.png")
    (tmp_path / "pen.yaml").write_text(RECIPE_YAML)
    return photo[::2, ::2]


@pytest.mark.parametrize("distortion", [0, -0.08])
def test_composite_preserves_the_photo_and_adds_shadows_behind_the_foreground(pen_photo, distortion):
    job = create_job(
        check("pen.yaml", [*NEUTRAL_SETTINGS, "backdrop.clutter=0", f"camera.distortion={distortion}"])
    )
    sample, (jpeg,), _ = render_sample(WorkerContext(), job, SampleAssignment(0, "train", ()))
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).astype(int)
    animals = sample.frames[0].annotations
    visible = np.any([decode_mask(animal.segmentation) for animal in animals], axis=0)
    amodal = np.any([decode_mask(animal.amodal_segmentation) for animal in animals], axis=0)
    background = cv2.dilate(visible.astype(np.uint8), np.ones((5, 5))) == 0

    assert image.shape == pen_photo.shape
    assert np.median(np.abs(image - pen_photo)[background]) <= 1
    assert (image - pen_photo)[background].max() <= 3
    assert ((image < 0.9 * pen_photo) & background).sum() > 0.1 * visible.sum()
    assert amodal[:, 41:59].any() and not visible[:, 41:59].any()
    assert np.abs(image - pen_photo)[:, 43:57].max() <= 3


@pytest.mark.parametrize("distortion", [0, -0.08])
def test_passes_cover_only_rendered_objects_and_the_floor_polygon(pen_photo, distortion):
    settings = ["labels.passes=[depth, normal]", "backdrop.clutter=0", f"camera.distortion={distortion}"]
    job = create_job(check("pen.yaml", settings))
    sample, _, passes = render_sample(WorkerContext(), job, SampleAssignment(0, "train", ()))
    depth_m, normals, backdrop = *map(decode_pass, passes.values()), load_backdrop(job.recipe)
    animals = np.any([decode_mask(animal.segmentation) for animal in sample.frames[0].annotations], axis=0)
    floor = backdrop.floor_mask & ~animals

    assert depth_m[animals].all() and not depth_m[~animals & ~floor].any()
    assert (depth_m[floor] > 0).mean() > 0.98  # the holdout's edge is resampled twice
    assert np.array_equal(normals.any(axis=-1), depth_m > 0)
    floor &= depth_m > 0
    directions = backdrop.view.pixels_to_directions(np.argwhere(floor)[:, ::-1] + 0.5)
    assert depth_m[floor] == pytest.approx(3 / -directions[:, 2], rel=0.005 if distortion else 0.0002)
    assert np.abs(normals[floor] @ backdrop.view.rotation - (0, 0, 1)).max() < 1e-3


def test_scenes_share_the_camera_and_keep_feet_on_the_floor(pen_photo):
    checked = check("pen.yaml", ["animals.count=14"])
    view, clutter_count = load_backdrop(checked.recipe).view, 0
    for scene in sample_scenes(checked, 6, "train"):
        assert scene.viewpoint.view.get_calibration() == view.get_calibration()
        assert len(scene.flock.animals) >= 5
        clutter_count += len(scene.props) - 2
        for instance in (animal.instance for animal in scene.flock.animals):
            points = transform_to_world(instance.mesh.vertices, instance)
            feet = view.world_to_camera(points[points[:, 2] < 0.005])
            for pixel in 2 * view.lens.rays_to_pixels(feet[:, :2] / feet[:, 2:]):
                assert cv2.pointPolygonTest(np.float32(FLOOR_POLYGON), pixel.tolist(), True) > -2
    assert clutter_count >= 6


def test_video_keeps_animals_on_the_floor_polygon(pen_photo):
    clip = sample_clip("pen.yaml", "animals.count=3")
    view, polygon, positions = clip.viewpoint.view, np.float32(FLOOR_POLYGON), []
    for frame in range(0, 600, 20):
        scene = clip.get_scene(frame)
        positions.append([animal.instance.transform[:3, 3] for animal in scene.flock.animals])
    points = view.world_to_camera(np.reshape(positions, (-1, 3)))
    pixels = view.lens.rays_to_pixels(points[:, :2] / points[:, 2:]).tolist()
    assert scene.compositor and all(cv2.pointPolygonTest(polygon, pixel, False) > 0 for pixel in pixels)
    assert np.ptp(positions, axis=0).max() > 0.5


def test_video_lane_crosses_a_floor_that_spans_the_photo(pen_photo):
    recipe = {
        "extends": "landes_dense",
        "camera": {"mount": {"height_m": 3, "tilt_deg": 55}, "hfov_deg": 65},
        "backdrop": {"photo": "pen.png", "floor": [[0, 90], [320, 90], [320, 200], [0, 200]], "clutter": 0},
    }
    clip = sample_clip(recipe, "video.route=lane")
    annotations = [annotation for frame in range(0, 300, 30) for annotation in clip.annotate_frame(frame)[0]]
    bottoms = [
        annotation.bbox[1] + annotation.bbox[3] for annotation in annotations if not annotation.truncation
    ]
    assert len({annotation.track_id for annotation in annotations}) > 5
    assert min(bottoms) > 90 and max(bottoms) < 205


def test_inherited_rules_that_move_the_camera_are_disabled(pen_photo):
    assert any(line.startswith("Target low_view is disabled") for line in check("pen.yaml").switched_off)


@pytest.mark.parametrize("mask_format", ["ones", "red", "alpha", "small"])
def test_foreground_mask_formats_are_equivalent(pen_photo, mask_format):
    expected, post = load_backdrop(check("pen.yaml").recipe).foreground_mask, np.array(Image.open("post.png"))
    masks = {
        "ones": post // 255,
        "red": np.dstack([post // 2, 0 * post, 0 * post]),
        "alpha": np.dstack([255 - post] * 3 + [post]),
        "small": post[::4, ::4],
    }
    Image.fromarray(masks[mask_format]).save("post.png")
    assert expected.any() and (load_backdrop(check("pen.yaml").recipe).foreground_mask == expected).all()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("camera.mount.height_m=[2, 3]", "camera.mount.height_m must be the single value"),
        ("camera.pitch=10", "camera.pitch conflicts with a backdrop"),
        ("camera.mount.tilt_deg=5", r"pen.yaml:7: backdrop.floor reaches \[20, 60\].*horizon"),
        ("video.shake_deg=2", "its camera cannot shake"),
        ("image.height=160", "image.height must be 120"),
        ("backdrop.floor=[[0, 0.5], [1, 0.5], [1, 1]]", "in pixels of the photo, which is 320 x 240"),
        ("backdrop.floor=[[0, 99], [640, 99], [640, 480]]", "in pixels of the photo"),
        ("backdrop.floor=[[0, 99], [300, 200], [300, 99], [0, 200]]", "intersects itself"),
        ("backdrop.floor=[]", "needs three corners"),
        ("backdrop.foreground=pen.png", "is not a binary mask"),
        ("backdrop.photo=gone.jpg", "gone.jpg, which cannot be read"),
        ("coverage=[{name: low, when: {pitch: 9}, at_least: 0.1, fill: {camera.pitch: 9}}]", "rule changes"),
    ],
)
def test_invalid_backdrop_is_rejected(pen_photo, setting, message):
    with pytest.raises(InputError, match=message):
        check("pen.yaml", [setting])
