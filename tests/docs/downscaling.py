"""Scales the documented workloads down to tiny frames, few of them, and two training steps."""

import inspect
from types import SimpleNamespace
from unittest.mock import patch

from typer.core import TyperCommand

import synth
import trainers
from herdsynth.cli import main
from synth import validation
from synth.recipes.loader import load_recipe, parse_overrides
from tests.trainers.tiny_public_models import mock_model_download
from tests.trainers.tiny_teacher import mock_teacher_download
from trainers.inference.detections import Detections
from trainers.teaching import render_teacher

FRAME_COUNT, IMAGE_SIZE_PX = 5, 128
TRAINING_SETTINGS = {"input_px": 64, "picture_px": 64, "batch": 2, "sim_steps": 2, "real_steps": 2}
FORCED_OPTIONS = {"workers": 1, "jobs": 1, "seeds": 1, "watch": False}
LIMITS = {
    "trainers.probing.probe.MAX_STEPS": 2,
    "trainers.probing.bench.MIN_VIEWS": 16,
    "synth.fitting.box_statistics.MAX_TRIAL_SCENES": 14,
    "synth.fitting.photometric.MAX_RENDERS": 6,
}


def parse_command_line(arguments):
    """Return a command line's options without running it. The result is empty for `--help`."""
    options = {}
    with patch.object(TyperCommand, "invoke", lambda _, context: options.update(context.params) or 0):
        assert main(arguments) == 0
    return options


def downscale_workloads(monkeypatch):
    """Scale down every recipe that is loaded, and every call of a function of `synth` or `trainers`."""
    monkeypatch.setattr(validation, "load_recipe", _load_tiny_recipe)
    mock_model_download(monkeypatch)
    mock_teacher_download(monkeypatch)
    monkeypatch.setattr(render_teacher, "load_or_train_teacher", _mock_render_teacher)
    for name, value in LIMITS.items():
        monkeypatch.setattr(name, value)
    for package in (synth, trainers):
        monkeypatch.setattr(package, "__getattr__", _wrap_getattr(package.__getattr__))


def _mock_render_teacher(data, weights_path, seed, device):
    """Return a teacher that finds one box in any frame. No trained one would find animals in the samples."""
    weights_path.write_text("weights")
    detections = Detections.from_arrays([[8, 8, 40, 40]], [0.99], [0])
    return SimpleNamespace(detect_objects=lambda rgb: detections, image_px=IMAGE_SIZE_PX)


def _wrap_getattr(original_getattr):
    def get_function(name):
        function = original_getattr(name)

        def call_downscaled(*arguments, **options):
            bound = inspect.signature(function).bind(*arguments, **options)
            bound.apply_defaults()
            return function(**_downscale_options(bound.arguments))

        return call_downscaled

    return get_function


def _downscale_options(options):
    assert options.get("ray") in (None, "local"), "A test must not join a cluster."
    overrides = {name: value for name, value in FORCED_OPTIONS.items() if name in options}
    if options.get("shots"):
        overrides["shots"] = 2 if isinstance(options["shots"], int) else [2]
    if "init" in options:
        overrides["settings"] = [*parse_overrides(options["settings"]), *parse_overrides(TRAINING_SETTINGS)]
        if options.get("unlabelled"):  # a batch needs an image of each of three domains
            overrides["settings"] += parse_overrides({"batch": 3})
        if options["init"] in (None, "coco", "imagenet"):  # these would be downloaded
            overrides["init"] = "scratch"
    if "watch" in options:
        overrides["frames"] = 1
    return options | overrides


def _load_tiny_recipe(name, settings=()):
    recipe = load_recipe(name, settings).recipe
    scale = IMAGE_SIZE_PX / max(recipe.image.width, recipe.image.height, IMAGE_SIZE_PX)
    overrides = {
        "frames": min(recipe.frames, FRAME_COUNT),
        "image.width": round(recipe.image.width * scale),
        "image.height": round(recipe.image.height * scale),
        "image.quality": "draft",
        "labels.min_pixels": 1,
        "coverage": [],  # so few animals would meet no target, and pass few checks
        "checks": [],
    }
    if recipe.splits.test:  # so that one of so few frames is a test frame
        overrides["splits"] = {"train": 0.6, "val": 0.2, "test": 0.2}
    if recipe.video:
        overrides |= {"video.clip_frames": min(recipe.video.clip_frames, 2), "video.flow": "sparse"}
    else:
        overrides["animals.count"] = min(recipe.animals.count[1], 3)
    return load_recipe(name, [*parse_overrides(settings), *parse_overrides(overrides)])
