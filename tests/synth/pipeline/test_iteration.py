import subprocess
import sys
import time
from itertools import islice

import numpy as np
import psutil
import pytest

import synth
from benchmarks.soak import is_running
from synth import InputError, SynthError, iter_samples, render
from synth.datasets.folder import open_dataset
from synth.datasets.masks import decode_mask
from synth.datasets.passes import read_pass
from synth.datasets.pictures import read_picture
from synth.pipeline import iteration
from tests.docs.pages import find_code_blocks

STILLS = {
    "extends": "landes_dense",
    "frames": 5,
    "image": {"width": 96, "height": 64, "quality": "draft"},
    "animals.count": [3, 8],
    "camera": {"mount": {"height_m": 2}, "focal_mm": 32},
    "coverage": [],
    "labels": {"passes": ["depth", "normal"], "yolo": "obb", "min_pixels": 4, "classes": {"goose": "bird"}},
}
VIDEO = {
    "extends": "landes_passage",
    "frames": 3,
    "image": {"width": 128, "height": 64, "quality": "draft"},
    "camera.hfov_deg": 30,
    "video": {"fps": 2, "clip_frames": 2, "flow": "dense"},
}


@pytest.fixture(autouse=True)
def stop_idle_workers(worker_cache):
    worker_cache.stop_workers()


def list_workers():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if is_running(child) and "synth.workers.main" in child.cmdline()]


@pytest.mark.parametrize("recipe", [STILLS, VIDEO], ids=["stills", "video"])
def test_frames_equal_the_rendered_dataset(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(iteration, "WINDOW_SAMPLES_PER_WORKER", 2)
    frames = list(iter_samples(recipe, seed=3, workers=1))
    assert not list(tmp_path.iterdir()) and not list_workers()
    root = render(recipe, seed=3, workers=1).folder
    dataset = open_dataset(root)
    assert root.name == recipe["extends"] and any(frame.annotations for frame in frames)
    for frame, image in zip(frames, sorted(dataset.images, key=lambda image: image.path.name), strict=True):
        assert (frame.number, frame.split) == (int(image.path.stem), image.split)
        assert (frame.annotations, frame.camera, frame.scene) == (
            image.annotations,
            image.camera,
            image.scene,
        )
        assert np.array_equal(frame.image, read_picture(image.path))
        assert frame.decode_masks().tolist() == [
            decode_mask(label.segmentation).tolist() for label in image.annotations
        ]
        assert [dataset.categories[index].name for index in frame.class_ids] == [
            label.category for label in image.annotations
        ]
        expected = {
            path.parts[-3]: read_pass(path) for path in root.glob(f"passes/*/*/{image.path.stem}.png")
        }
        np.testing.assert_equal(frame.passes, expected)


@pytest.mark.slow
def test_frames_stay_in_order_when_an_earlier_one_is_slow_or_fails(set_render_hook, caplog):
    set_render_hook("time.sleep(3 * (sample_index == 0))\nassert sample_index != 2")
    assert [frame.number for frame in iter_samples(STILLS, workers=2)] == [0, 1, 3, 4]
    assert "Frame 2 failed" in caplog.text


@pytest.mark.slow
def test_only_failed_frames_raise():
    recipe = STILLS | {"attempts": 1, "checks": [{"name": "impossible", "measure": "count", "at_least": 999}]}
    with pytest.raises(SynthError, match=r"No frame could be rendered\. Frame 23 failed"):
        next(iter_samples(recipe, frames=1000, workers=1))


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.slow
def test_rendering_is_lazy_and_stops_with_the_generator(set_render_hook, tmp_path, is_closed):
    set_render_hook(f"open(os.path.join({str(tmp_path)!r}, f'{{sample_index}}.started'), 'w').close()")
    frames = iter_samples(STILLS, frames=1_000_000, workers=1)
    assert not list_workers()
    assert [frame.number for frame in islice(frames, 2)] == [0, 1]
    time.sleep(1)
    [worker] = list_workers()
    assert len(list(tmp_path.glob("*.started"))) <= 4
    if is_closed:
        frames.close()
    else:
        del frames
    assert not worker.is_running()


@pytest.mark.slow
def test_script_exits_cleanly_with_an_unfinished_generator(wait_until):
    script = (
        f"import psutil, synth; frames = synth.iter_samples({STILLS!r}, frames=100, workers=1); "
        "next(frames); print(*(child.pid for child in psutil.Process().children()))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert (process.returncode, process.stderr) == (0, "")
    [pid] = map(int, process.stdout.split())
    wait_until(lambda: not (psutil.pid_exists(pid) and is_running(psutil.Process(pid))), 30)


@pytest.mark.slow
def test_shard_without_frames_is_empty():
    assert list(iter_samples(STILLS, shard="6/6")) == []


@pytest.mark.slow
def test_documented_dataset_gives_disjoint_frames_to_dataloader_workers(monkeypatch, wait_until):
    [block] = (
        block for block in find_code_blocks("docs/rendering.md", "python") if "DataLoader" in block.text
    )
    expected = [frame.image for frame in iter_samples(STILLS, split="train", workers=1)]
    monkeypatch.setitem(vars(synth), "iter_samples", lambda _, **options: iter_samples(STILLS, **options))
    names = {}
    exec(block.text, names)
    images = [image.permute(1, 2, 0).numpy() for batch in names["loader"] for image, _ in batch]
    assert len(expected) == 3
    assert sorted(image.tobytes() for image in images) == sorted(image.tobytes() for image in expected)
    wait_until(lambda: not list_workers(), 30)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"split": "valid"}, "split must be one of train, val, test"),
        ({"split": "val", "settings": {"splits.val": 0}}, "splits.val is 0"),
        ({"shard": "0/2"}, "--shard must be I/N"),
        ({"workers": 0}, "--workers must be"),
        ({"timeout_s": 0}, "--timeout must be"),
        ({"settings": {"video.labels_only": True}}, "video.labels_only"),
        ({"settings": {"labels.classes": {"hen": "bird"}}}, "labels.classes.hen is not a class"),
    ],
)
def test_invalid_input_raises_before_iteration(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        iter_samples(VIDEO, **options)
