import json
import subprocess
import sys
from pathlib import Path

import pytest

from synth.datasets.annotations import Annotation, LabelledImage
from synth.errors import InputError
from tests.trainers.fast_training import build_fast_options, write_sim_and_real
from trainers.adapters import save_untrained_run
from trainers.adapters.profiles import get_profile
from trainers.tiling import Tiling
from trainers.training.data import TrainingData, TrainingDataset
from trainers.training.plan import plan_training, resolve_settings, select_preset, select_tiling
from trainers.training.train import resolve_run_settings

CAMERA_SIZE = (2688, 1520)


def make_dataset(domain, size, box_px, image_count=10, box_count=5, split="train"):
    labels = (Annotation("goose", (0, 0, box_px, box_px), box_px**2),) * box_count
    paths = (Path(f"{domain}{split}{index}") for index in range(image_count))
    return TrainingDataset(
        Path(domain), domain, tuple(LabelledImage(p, *size, labels, split) for p in paths), {}
    )


def make_plan(*datasets, model="goose", preset="default", **overrides):
    settings = resolve_settings(model, preset, overrides)
    return plan_training(model, "scratch", 0, settings, TrainingData(("goose",), datasets, {}))


def test_default_preset_of_a_large_model_is_small_without_a_gpu():
    assert [select_preset("goat", "default", device) for device in ("cpu", "cuda:0")] == ["small", "default"]
    assert select_preset("goat", "paper", "cpu") == "paper"
    assert select_preset("goose", "default", "cpu") == "default"


@pytest.mark.parametrize(
    ("model", "preset", "init", "overrides", "planning_version", "expected_rates"),
    [
        ("goose", "default", "coco", {}, 2, [0.0002, 0.001]),
        ("goose", "default", "imagenet", {}, 2, [0.002, 0.001]),
        ("goose", "default", "coco", {"lr": 0.005}, 2, [0.005, 0.001]),
        ("goose", "default", "coco", {}, 1, [0.002, 0.001]),
        ("goose", "paper", "coco", {}, 2, [0.01, 0.01]),
        ("cow", "default", "coco", {}, 2, [0.002, 0.001]),
        ("detect", "default", "coco", {}, 2, [0.002]),
    ],
)
def test_renders_alone_train_a_coco_detector_at_a_low_rate(
    model, preset, init, overrides, planning_version, expected_rates
):
    data = TrainingData(("goose",), tuple(make_dataset(name, (640, 640), 64) for name in ("sim", "real")), {})
    settings = resolve_settings(model, preset, overrides, planning_version=planning_version)
    assert [stage.lr for stage in plan_training(model, init, 0, settings, data).stages] == expected_rates


def test_mix_of_a_preset_applies_only_with_both_domains():
    sim, real = (make_dataset(name, (640, 640), 64) for name in ("sim", "real"))
    for datasets, expected_domains in [([sim], ["sim"]), ([real], ["real"]), ([sim, real], ["real", "sim"])]:
        stage = make_plan(*datasets, model="cow", preset="small").stages[-1]
        assert [source.domain for source in stage.batch_sources] == expected_domains


@pytest.mark.parametrize(("model", "expected_px"), [("detect", 512), ("goat", 352)])
def test_large_animals_are_downscaled_to_fit_a_crop(model, expected_px):
    plan = make_plan(make_dataset("sim", (640, 360), 320), model=model, preset="small")
    assert plan.tiling.input_px == expected_px


@pytest.mark.parametrize(("box_px", "expected_px"), [(8, 960), (20, 768), (64, 640), (320, 512)])
def test_pose_upscales_only_small_animals(box_px, expected_px):
    images = make_dataset("sim", (640, 640), box_px).images
    assert select_tiling(images, resolve_settings("pose", "small")).input_px == expected_px


def test_goat_trains_on_crops_only_with_size_relative_boxes():
    assert resolve_run_settings("goat", "imagenet", "small", ()).crop_px == 288
    settings = resolve_run_settings("goat", "imagenet", "small", ["aids=false"])
    assert (settings.crop_px, settings.input_px) == (None, 256)
    with pytest.raises(InputError, match="crop_px needs a new goat network"):
        resolve_run_settings("goat", "imagenet", "paper", ["crop_px=256"])


def test_options_override_set_which_overrides_the_preset():
    overrides = ["batch=4", "epochs=5", "zoom=[0.8, 1.2]"]
    settings = resolve_settings("goose", "paper", overrides, epochs=7, mix=None)
    assert (settings.batch, settings.epochs, settings.zoom, settings.lr) == (4, 7, (0.8, 1.2), 0.01)


def test_epochs_override_preset_steps_but_not_user_steps():
    settings = resolve_settings("goose", "small", ["real_steps=7"], epochs=2)
    assert (settings.epochs, settings.sim_steps, settings.real_steps) == (2, None, 7)


def test_setting_of_another_model_is_rejected():
    with pytest.raises(InputError, match="nms_free is not a setting"):
        resolve_settings("goat", overrides=["nms_free=true"])


def test_init_run_layout_overrides_the_preset_and_rejects_conflicting_settings(tmp_path):
    baseline, *_, full = get_profile("goat").ablation.values()
    original = resolve_settings("goat", "small", baseline)
    save_untrained_run(tmp_path, ["goat"], Tiling.without_tiles(64), "goat", **original.model_dump())
    assert resolve_run_settings("goat", str(tmp_path), "paper", ()).get_layout() == original.get_layout()
    with pytest.raises(InputError, match="has its own architecture"):
        resolve_run_settings("goat", str(tmp_path), "small", full)


def test_setting_missing_from_a_stored_plan_has_its_default(synth, tmp_path):
    sim, plan_path = write_sim_and_real(tmp_path)[0], tmp_path / "run" / "plan.json"
    command = "train", "goose", "--sim", sim, "--out", tmp_path / "run", *build_fast_options(sim_steps=1)
    synth(*command)
    plan = json.loads(plan_path.read_text())
    for key in ("optimiser", "schedule", "multiscale", "max_gradient_norm"):
        del plan[key]
    plan_path.write_text(json.dumps(plan))
    assert synth(*command).status == 0
    assert "started with optimiser adamw, not sgd" in synth(*command, "--set", "optimiser=sgd").err


def test_profiles_do_not_import_torch():
    code = (
        "import sys; from trainers.adapters import MODELS, get_profile;"
        "list(map(get_profile, MODELS)); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("size", "box_px", "expected"),
    [
        ((4000, 3000), 600, "640 px"),
        ((448, 300), 20, "448 px"),
        ((1920, 1080), 52, "896 px"),
        ((2688, 1520), 48, "1344 px in tiles of 640 px"),
        ((1520, 2688), 12, "2688 px in tiles of 640 px"),
        ((20, 20), 4, "64 px"),
    ],
)
def test_box_size_limits_the_downscaling(size, box_px, expected):
    assert str(make_plan(make_dataset("real", size, box_px)).tiling) == expected


def test_size_depends_only_on_the_real_train_split():
    sim, test = make_dataset("sim", (640, 640), 100), make_dataset("real", CAMERA_SIZE, 8, 50, split="test")
    assert make_plan(sim, test, make_dataset("real", CAMERA_SIZE, 48)).tiling.picture_px == 1344


def test_tile_overlap_exceeds_a_large_box():
    tiling = make_plan(make_dataset("real", CAMERA_SIZE, 30), make_dataset("real", CAMERA_SIZE, 150)).tiling
    assert tiling.overlap_px > 150 * tiling.picture_px / 2688


def test_renders_are_scaled_to_the_real_box_size_when_tiled():
    sim_stage, _ = make_plan(
        make_dataset("sim", (640, 640), 32), make_dataset("real", CAMERA_SIZE, 48)
    ).stages
    assert sim_stage.batch_sources[0].tiling.picture_px * 32 / 640 == pytest.approx(24)


def test_explicit_sizes_override_derived_ones():
    dataset = make_dataset("real", CAMERA_SIZE, 48)
    assert make_plan(dataset, input_px=320).tiling == Tiling.without_tiles(320)
    assert make_plan(dataset, picture_px=500).tiling == Tiling.without_tiles(512)
    assert str(make_plan(dataset, input_px=320, picture_px=900).tiling) == "900 px in tiles of 320 px"
    with pytest.raises(InputError, match="less than input_px"):
        make_plan(dataset, input_px=320, picture_px=200)


def test_max_detections_is_twice_the_largest_box_count():
    assert make_plan(make_dataset("real", (640, 640), 20, box_count=500)).max_detections == 1000


def test_paper_preset_has_the_published_size_epochs_batch_and_learning_rate():
    sim, real = make_dataset("sim", (640, 640), 50, 6000), make_dataset("real", CAMERA_SIZE, 48, 300)
    plan = make_plan(sim, real, preset="paper")
    assert (plan.tiling, plan.settings.loss) == (Tiling.without_tiles(640), "paper")
    stages = [(stage.steps, stage.batch_size, stage.lr) for stage in plan.stages]
    assert stages == [(300 * 188, 32, 0.01), (300 * 10, 32, 0.01)]


def test_epoch_has_one_sample_per_tile():
    assert make_plan(make_dataset("real", CAMERA_SIZE, 48), epochs=2, batch=10).stages[0].steps == 2 * 3 * 2


@pytest.mark.parametrize(
    ("model", "domains", "expected_stages"),
    [
        ("detect", "sim", [{"sim": 12}]),
        ("detect", "sim real", [{"real": 6, "sim": 6}]),
        ("detect", "sim unlabelled real", [{"real": 3, "unlabelled": 6, "sim": 3}]),
        ("detect", "unlabelled real", [{"real": 4, "unlabelled": 8}]),
        ("goose", "sim real", [{"sim": 12}, {"real": 12}]),
        ("goose", "sim unlabelled", [{"sim": 12}, {"unlabelled": 8, "sim": 4}]),
    ],
)
def test_batches_are_shared_between_domains(model, domains, expected_stages):
    plan = make_plan(*(make_dataset(name, (64, 64), 9) for name in domains.split()), model=model, batch=12)
    stages = [stage.batch_sources for stage in plan.stages]
    assert [{source.domain: source.batch_size for source in stage} for stage in stages] == expected_stages
    assert all(source.loss_weight == pytest.approx(source.batch_size / 12) for source in stages[-1])


@pytest.mark.parametrize("domains", ["sim real", "sim unlabelled", "unlabelled real", "sim unlabelled real"])
def test_every_domain_has_a_part_of_a_batch_of_any_size(domains):
    datasets = [make_dataset(name, (64, 64), 9) for name in domains.split()]
    for batch_size in range(len(datasets), 20):
        (stage,) = make_plan(*datasets, model="detect", batch=batch_size).stages
        assert stage.batch_size == batch_size
        assert all(source.batch_size > 0 for source in stage.batch_sources)


@pytest.mark.parametrize(("frame_count", "expected_steps"), [(30, 1000), (75, 1500), (300, 2000)])
def test_small_detector_trains_longer_on_more_footage(frame_count, expected_steps):
    sim, footage = make_dataset("sim", (64, 64), 9, 500), make_dataset("unlabelled", (64, 64), 9, frame_count)
    assert make_plan(sim, footage, model="detect", preset="small").stages[0].steps == expected_steps


@pytest.mark.parametrize(
    ("model", "val_count", "expected_counts"),
    [("detect", 19, (29, 0)), ("detect", 20, (10, 20)), ("goose", 19, (10, 19))],
)
def test_detect_trains_on_a_val_split_that_is_too_small_to_select_weights(model, val_count, expected_counts):
    sizes = {"train": 10, "val": val_count, "test": 5}
    datasets = (make_dataset("real", (64, 64), 9, count, split=split) for split, count in sizes.items())
    (stage,) = make_plan(*datasets, model=model).stages
    assert (stage.image_count, len(stage.val_images)) == expected_counts


def test_batch_smaller_than_the_domain_count_is_rejected():
    datasets = (make_dataset(name, (64, 64), 9) for name in ("sim", "unlabelled", "real"))
    with pytest.raises(InputError, match="batch=2 cannot mix real, unlabelled, sim"):
        make_plan(*datasets, batch=2)


@pytest.mark.parametrize(("box_px", "expected_px"), [(50, 640), (500, 384)])
def test_images_are_downscaled_until_large_animals_fit_in_a_crop(box_px, expected_px):
    assert make_plan(make_dataset("real", (750, 500), box_px), crop_px=256).tiling.input_px == expected_px


def test_mix_is_the_ratio_of_the_real_to_the_sim_loss_weight():
    plan = make_plan(make_dataset("sim", (64, 64), 9), make_dataset("real", (64, 64), 9), mix=3)
    (pretraining,), (real, sim) = (stage.batch_sources for stage in plan.stages)
    assert (sim.images, plan.stages[1].batch_size) == (pretraining.images, 16)
    assert real.loss_weight == pytest.approx(3 * sim.loss_weight)
