import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from synth import InputError, SynthError, check, merge, nightly, render, verify
from synth.datasets.folder import open_dataset
from synth.datasets.manifest import read_manifest
from synth.datasets.masks import decode_mask
from synth.datasets.passes import encode_depth, read_pass
from synth.datasets.records import read_samples, write_sample
from synth.pipeline import render as render_module

pytestmark = pytest.mark.usefixtures("reuse_workers")

BOTH_PASSES = "labels.passes=[normal, depth]"
DEPTH_LABELS = {"passes": "depth"}


@pytest.fixture(scope="module")
def render_tiny(tiny):
    def render_tiny(out, *settings, frames=3, **options):
        settings = [*tiny, "image.quality=draft", *settings]
        return render("landes_dense", out, frames=frames, settings=settings, workers=1, **options)

    return render_tiny


@pytest.fixture(scope="module")
def reference(render_tiny, tmp_path_factory):
    """Three frames with both passes. Copy it before changing it."""
    result = render_tiny(tmp_path_factory.mktemp("passes"), BOTH_PASSES)
    assert not result.failures and verify(result.folder).ok
    return result.folder


@pytest.fixture(scope="module")
def without_passes(render_tiny, tmp_path_factory):
    return render_tiny(tmp_path_factory.mktemp("plain")).folder


def read_files(root, pattern="passes/*/*/*"):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.glob(pattern)}


def read_frame_passes(root, image):
    names = "depth", "normal"
    return [read_pass(root / "passes" / name / image.split / f"{image.path.stem}.png") for name in names]


def compute_rays(image):
    """Return the (height, width, 3) rays with z = 1, from only the stored calibration."""
    intrinsics, distortion = (np.array(image.camera[key], float) for key in ("K", "distortion"))
    pixels = np.indices((image.height, image.width), float)[::-1].reshape(2, -1).T[:, None].copy()
    undistort = cv2.fisheye.undistortPoints if image.camera["model"] == "fisheye" else cv2.undistortPoints
    rays = undistort(pixels, intrinsics, distortion).reshape(image.height, image.width, 2)
    return np.dstack([rays, np.ones(rays.shape[:2])])


def assert_passes_match_masks(root):
    """Every pixel of an animal's mask, unprojected with its depth, must be inside that animal's cuboid."""
    images = open_dataset(root).images
    assert any(image.annotations for image in images)
    for image in images:
        (depth_m, normals), rays = read_frame_passes(root, image), compute_rays(image)
        points = (rays * depth_m[..., None] - image.camera["t"]) @ np.array(image.camera["R"])
        assert np.linalg.norm(normals, axis=-1) == pytest.approx((depth_m > 0) * 1.0, abs=1e-3)
        assert ((normals * rays).sum(axis=-1)[depth_m > 0] < 0).mean() > 0.98
        for animal in image.annotations:
            mask, corners = decode_mask(animal.segmentation), np.array(animal.cuboid)
            edges = corners[[1, 2, 4]] - corners[0]
            lengths = np.linalg.norm(edges, axis=1)
            offsets_m = (points[mask] - corners.mean(axis=0)) @ edges.T / lengths
            pixel_size_m = depth_m[mask].max() / image.camera["K"][0][0]
            assert (np.abs(offsets_m) - lengths / 2).max() < pixel_size_m


@pytest.mark.parametrize("distortion", [0, -0.15, "fisheye"])
def test_passes_align_with_masks_through_the_lens(render_tiny, tmp_path, distortion):
    render_tiny(tmp_path, BOTH_PASSES, f"camera.distortion={distortion}", frames=2)
    assert_passes_match_masks(tmp_path)


@pytest.mark.slow
def test_video_frames_have_passes(tmp_path):
    settings = ["image={width: 128, height: 64, quality: draft}", "camera.hfov_deg=30", BOTH_PASSES]
    settings += "video.fps=2", "video.clip_frames=3", "video.flow=dense"
    assert not render("landes_passage", tmp_path, frames=3, settings=settings, workers=1).failures
    assert verify(tmp_path).ok and len(set(read_files(tmp_path).values())) == 6
    assert_passes_match_masks(tmp_path)


@pytest.mark.slow
def test_passes_change_no_other_file_and_no_fingerprint(reference, without_passes):
    first, second = read_manifest(reference), read_manifest(without_passes)
    assert (first.fingerprint, first.format_version, second.format_version) == (second.fingerprint, 3, 1)
    changed_paths = {path for path, _ in first.checksums.items() ^ second.checksums.items()}
    assert {path.partition("/")[0] for path in changed_paths} == {"passes", "records"}
    assert "passes" not in json.loads((without_passes / "manifest.json").read_bytes())["labels"]


@pytest.mark.slow
def test_adding_passes_keeps_edits_and_equals_a_new_render(render_tiny, reference, without_passes, tmp_path):
    root = shutil.copytree(without_passes, tmp_path / "dataset")
    Image.new("RGB", (160, 128)).save(root / "images/train/000000.jpg")
    coco_path = root / "annotations/instances_train.json"
    coco_path.write_text(json.dumps(json.loads(coco_path.read_bytes()), indent=1))
    expected = read_files(root, "images/*/*"), coco_path.read_bytes()
    assert not render_tiny(root, "labels.passes=normal", frames=1).failures
    assert not render_tiny(root, "labels.passes=depth", frames=1).failures
    assert (read_files(root, "images/*/*"), coco_path.read_bytes()) == expected
    assert read_files(root) == read_files(reference)
    assert read_manifest(root).checksums == read_manifest(reference).checksums


@pytest.mark.slow
def test_failed_frame_keeps_its_record_and_reports_the_missing_pass(
    render_tiny, without_passes, set_render_hook, tmp_path
):
    root = shutil.copytree(without_passes, tmp_path / "dataset")
    set_render_hook("assert sample_index != 0")
    [failure] = render_tiny(root, BOTH_PASSES).failures
    assert "Frame 0 failed" in failure and "passes/depth/train/000000.png" in failure
    assert len(open_dataset(root).images) == 3 and not verify(root).ok


@pytest.mark.slow
def test_passes_are_not_added_to_a_different_scene(render_tiny, without_passes, tmp_path):
    root = shutil.copytree(without_passes, tmp_path / "dataset")
    sample, jpeg = next(read_samples(root)), (root / "images/train/000000.jpg").read_bytes()
    frame = replace(sample.frames[0], annotations=sample.frames[0].annotations[1:])
    write_sample(root, replace(sample, frames=(frame,)), [jpeg], {})
    with pytest.raises(SynthError, match="frame 0 differs from its record"):
        render_tiny(root, BOTH_PASSES)
    assert not list(root.glob("passes/*/*/000000.png"))


@pytest.mark.slow
def test_passes_continue_without_the_setting_until_their_directory_is_deleted(
    render_tiny, reference, tmp_path
):
    root = shutil.copytree(reference, tmp_path / "dataset")
    assert render_tiny(root, frames=4).new_frames == 1
    assert verify(root).ok and len(read_files(root)) == 8
    assert read_files(reference).items() < read_files(root).items()
    shutil.rmtree(root / "passes/normal")
    result = render_tiny(root)
    assert (result.new_frames, result.manifest.labels.passes) == (0, ("depth",))
    assert verify(root).ok and len(read_files(root)) == 4


@pytest.mark.slow
def test_damaged_passes_are_reported_and_repaired_and_edited_ones_kept(render_tiny, reference, tmp_path):
    root = shutil.copytree(reference, tmp_path / "dataset")
    edited, missing, truncated = (root / path for path in sorted(read_files(root))[:3])
    edited.write_bytes(content := encode_depth(np.ones((128, 160))))
    (root / "images/train/000000.jpg").unlink()  # the image of `edited`
    missing.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-5])
    faults = {root / problem.file: problem.fault for problem in verify(root).problems}
    assert [faults[path] for path in (edited, missing, truncated)] == ["edited", "missing", "truncated"]
    assert not render_tiny(root, BOTH_PASSES).failures
    assert [root / problem.file for problem in verify(root).problems] == [edited]
    assert edited.read_bytes() == content


@pytest.mark.parametrize("has_frames", [False, True])
@pytest.mark.slow
def test_killed_render_resumes(
    render_tiny, tiny, reference, without_passes, start_command, set_render_hook, tmp_path, has_frames
):
    root = shutil.copytree(without_passes, tmp_path / "dataset") if has_frames else tmp_path / "dataset"
    settings = [f"--set={setting}" for setting in (*tiny, "image.quality=draft", BOTH_PASSES)]
    set_render_hook("if sample_index == 2: time.sleep(999)")
    arguments = ["render", "landes_dense", "--frames", 3, "--workers", 1, "--out", root, *settings]
    process, _ = start_command(arguments, lambda: len(list(root.glob("passes/*/*/[0-9]*"))) == 4)
    process.kill()
    process.wait()
    assert {problem.fault for problem in verify(root).problems} == {"incomplete"}
    set_render_hook("pass")
    assert not render_tiny(root, BOTH_PASSES).failures
    assert verify(root).ok and read_files(root) == read_files(reference)


@pytest.mark.slow
def test_ray_workers_return_passes(render_tiny, reference, tmp_path):
    assert not render_tiny(tmp_path, BOTH_PASSES, ray="local").failures
    assert read_files(tmp_path) == read_files(reference)


@pytest.mark.slow
def test_nightly_shards_merge_with_their_passes(tiny, tmp_path):
    recipe = {"extends": "landes_dense", "labels": {"passes": ["depth", "normal"]}}
    options = {"date": "2027-01-04", "frames": 2, "settings": tiny, "workers": 1}
    for shard in ("1/2", "2/2"):
        nightly(recipe, tmp_path, shard=shard, **options)
    result = nightly(recipe, tmp_path, merge=True, **options)
    assert (result.failures, result.frames) == ((), 2)
    assert_passes_match_masks(result.folder)


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.slow
def test_merge_adds_and_repairs_passes_and_never_drops_them(fake_dataset, tmp_path, pool):
    def generate_shards(prefix, **changes):
        return [
            fake_dataset(f"{prefix}{number}").generate_shard(f"{number}/2", 4, **changes) for number in "12"
        ]

    plain, with_depth = generate_shards("plain"), generate_shards("depth", labels=DEPTH_LABELS)
    root = merge(plain, tmp_path / "out", pool=pool).folder
    Image.new("RGB", (64, 48)).save(edited := min(root.glob("images/*/*")))
    assert not merge(with_depth, root, pool=pool).failures
    assert [root / problem.file for problem in verify(root).problems] == [edited]
    expected = read_files(root)
    assert sorted(round(read_pass(root / path)[0, 0]) for path in expected) == [1, 2, 3, 4]

    (root / min(expected)).unlink()
    if pool:
        result = merge(root, root, pool=True)
        assert min(expected) in result.failures[0] and result.manifest.summary.frames == 4
    assert not merge(with_depth, root, pool=pool).failures
    with pytest.raises(InputError, match="has depth maps, but the inputs have none"):
        merge(plain, root, pool=pool)
    assert read_files(root) == expected
    shutil.rmtree(root / "passes")
    assert merge(plain, root, pool=pool).manifest.labels.passes == ()


@pytest.mark.slow
def test_merge_rejects_inputs_with_different_or_missing_passes(fake_dataset, tmp_path):
    first = fake_dataset("first").generate_nightly(1, labels=DEPTH_LABELS)
    with pytest.raises(InputError, match="only one has depth maps"):
        merge([first, fake_dataset("second").generate_nightly(2)], tmp_path / "pool", pool=True)
    (first / "passes/depth/val/000001.png").unlink()
    with pytest.raises(InputError, match=r"damaged files: passes/depth/val/000001\.png"):
        merge(first, tmp_path / "pool", pool=True)
    assert not (tmp_path / "pool").exists()


@pytest.mark.slow
def test_passes_cannot_be_added_to_another_generator_version(fake_dataset):
    generator = fake_dataset("old")
    generator.generate_dataset(2, fingerprint_parts={"versions": "1"})
    before = generator.read_files()
    with pytest.raises(InputError, match="so depth maps cannot be added"):
        generator.generate_dataset(2, labels=DEPTH_LABELS, fingerprint_parts={"versions": "2"})
    assert generator.read_files() == before


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (["labels.passes=[depht]"], r"labels\.passes\[0\].*depth"),
        (["labels.passes=depth", "video.labels_only=true"], r"labels\.passes needs images"),
    ],
)
def test_invalid_passes_are_rejected(settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        check("landes_passage", settings)


@pytest.mark.slow
def test_disk_estimate_includes_passes_of_new_and_existing_frames(
    reference, without_passes, tiny, monkeypatch
):
    estimates = []
    monkeypatch.setattr(render_module, "require_disk_space", lambda _, size, __: estimates.append(size))
    plain, recipe = (check("landes_dense", [*tiny, *extra]).recipe for extra in ([], [BOTH_PASSES]))
    pass_bytes = render_module.estimate_frame_bytes(recipe) - render_module.estimate_frame_bytes(plain)
    assert 0.5 < 3 * pass_bytes / sum(map(len, read_files(reference).values())) < 2
    for root in (reference, without_passes):
        render_module.require_render_space(root, recipe, range(3))
    assert estimates == [pytest.approx(render_module.REPORT_AND_MANIFEST_BYTES + 3 * pass_bytes, abs=5)]
