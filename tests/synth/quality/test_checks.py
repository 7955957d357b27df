"""Triggers each correction of the goose paper's Table 1 in a real scene, and checks the stored record."""

from dataclasses import replace

import numpy as np
import pytest

import synth
from synth.datasets.records import read_samples
from synth.datasets.writer import open_for_render
from synth.pipeline.job import build_origin, create_job
from synth.pipeline.sample_renderer import record_sample
from synth.quality.checks import find_failed_check
from synth.quality.coverage import SampleAssignment
from synth.recipes.overrides import replace_settings
from synth.workers.context import WorkerContext

VALID_SETTINGS = {
    "image": {"width": 160, "height": 160},
    "animals.count": 12,
    "animals.vertical_jitter_m": 0,
    "camera.pitch": 30,
    "camera.focal_mm": 35,
    "light.intensity": 1,
}
CROWDED_LOW_VIEW_SETTINGS = {
    "animals.count": 120,
    "animals.clustering": 1,
    "camera.mount": {"height_m": 0.7, "tilt_deg": 5},
    "camera.pitch": 0,
    "camera.focal_mm": 24,
}


@pytest.fixture(scope="module")
def context():
    return WorkerContext()


@pytest.fixture
def render_and_record(context, tmp_path_factory):
    """Render and record one sample. `settings` are not explicit overrides, so corrections can change them."""

    def render_and_record(settings, recipe="landes_paper", targets=(), limits=None, sample_index=0):
        checked = synth.check(recipe)
        changed = replace_settings(replace_settings(checked.recipe, VALID_SETTINGS), settings)
        checks = tuple(rule.model_copy(update=(limits or {}).get(rule.name)) for rule in changed.checks)
        job = create_job(replace(checked, recipe=changed.model_copy(update={"checks": checks})))
        out = tmp_path_factory.mktemp("sample")
        with open_for_render(out, build_origin(job, recipe)):
            record_sample(context, job, SampleAssignment(sample_index, "val", targets), out)
        [recorded] = read_samples(out)
        assert all(find_failed_check(checks, frame.scene) is None for frame in recorded.frames)
        assert len(list(out.glob("images/*/*.jpg"))) == len(recorded.frames)
        return recorded

    return render_and_record


def find_correction(sample, check, correction):
    return next(
        applied
        for applied in sample.corrections
        if (applied.check, applied.correction) == (check, correction)
    )


def get_change_factor(applied, setting):
    before, after = applied.changes[setting]
    return after / before


@pytest.mark.parametrize("recipe", ["landes_paper", "landes_dense"])
def test_valid_scene_needs_no_correction(render_and_record, recipe):
    sample = render_and_record({}, recipe)
    scene = sample.frames[0].scene
    assert sample.corrections == ()
    assert (scene["placed"], scene["pitch"], scene["intensity"]) == (12, 30, 1)


@pytest.mark.parametrize("recipe", ["landes_paper", "landes_dense"])
def test_severe_overlap_reduces_count_then_increases_spacing(render_and_record, recipe):
    sample = render_and_record(
        CROWDED_LOW_VIEW_SETTINGS, recipe, limits={"severe_overlap": {"at_most": 0.15}}
    )
    thin, space = (find_correction(sample, "severe_overlap", name) for name in ("thin", "thin_and_space"))
    assert thin.value > 0.15 >= sample.frames[0].scene["hidden_share"]
    assert 0.695 <= get_change_factor(thin, "animals.count") <= 0.905
    assert 0.595 <= get_change_factor(space, "animals.count") <= 0.805
    assert space.changes["animals.min_distance"] == (0, 0.5)
    boxes = np.array([animal.cuboid for animal in sample.frames[0].annotations])
    origins = boxes.mean(1)[:, :2]
    distances = np.linalg.norm(origins[:, None] - origins, axis=2) + 99 * np.eye(len(boxes))
    assert np.median(distances.min(1)) > 0.45 * np.linalg.norm(boxes[:, 7] - boxes[:, 0], axis=1).mean()


def test_floating_reduces_vertical_jitter(render_and_record):
    sample = render_and_record({"animals.vertical_jitter_m": 0.2})
    applied = find_correction(sample, "floating", "ground_contact")
    assert applied.value > 0.1
    assert applied.changes["animals.vertical_jitter_m"] == (0.2, 0.05)
    assert 0 < max(abs(animal.cuboid[0][2]) for animal in sample.frames[0].annotations) <= 0.051


def test_interpenetration_increases_clearance(render_and_record):
    sample = render_and_record({"animals.clearance_m": -0.15, "animals.clustering": 1})
    applied = find_correction(sample, "interpenetration", "ground_contact")
    assert applied.value > 0.05
    assert applied.changes["animals.clearance_m"] == (-0.15, 0.01)
    assert sample.frames[0].scene["interpenetration_m"] == 0


def test_box_mismatch_narrows_pitch_then_increases_focal_length(render_and_record):
    oblique_view = {
        "camera.mount": {"height_m": 2, "tilt_deg": 70},
        "camera.pitch": -45,
        "camera.focal_mm": 18,
    }
    strict = {"box_mismatch": {"at_least": 0.6}}
    samples = (
        render_and_record(oblique_view | {"animals.count": 6}, limits=strict, sample_index=index)
        for index in range(12)
    )
    sample = next(sample for sample in samples if sample.frames and len(sample.corrections) > 1)
    narrow, longer = (
        find_correction(sample, "box_mismatch", name) for name in ("narrow_pitch", "longer_lens")
    )
    assert narrow.value < 0.6 <= sample.frames[0].scene["box_iou"]
    assert abs(narrow.changes["camera.pitch"][1]) <= 15
    assert 0.85 <= get_change_factor(narrow, "camera.focal_mm") <= 1.15
    assert abs(longer.changes["camera.pitch"][1]) <= 25
    assert 35 <= sample.frames[0].scene["focal_mm"] <= 80


@pytest.mark.parametrize(
    ("check", "limit", "sign"), [("too_dark", "at_least", 1), ("overexposed", "at_most", -1)]
)
def test_paper_recipe_resamples_intensity_and_narrows_colour_temperature(
    render_and_record, check, limit, sign
):
    # The paper's factor can be above or below 1, so only a small error can be corrected in some samples.
    warm = {"light.kelvin": 2200, "camera.auto_exposure": 0, "camera.white_balance": 1}
    samples = []
    for index in range(3):
        uncorrected_brightness = render_and_record(warm, sample_index=index).frames[0].scene["brightness"]
        samples.append(
            render_and_record(
                warm, limits={check: {limit: uncorrected_brightness + 0.005 * sign}}, sample_index=index
            )
        )
    for sample in samples:
        applied = find_correction(sample, check, "relight")
        assert 0.8 <= get_change_factor(applied, "light.intensity") <= 1.2
        assert 4000 <= applied.changes["light.kelvin"][1] <= 7000
    assert any(sample.frames for sample in samples)


@pytest.mark.parametrize(
    ("check", "settings"),
    [("too_dark", {"camera.exposure_ev": -4}), ("overexposed", {"light.intensity": 30})],
)
def test_default_recipe_corrects_exposure_without_changing_labels(
    render_and_record, context, check, settings
):
    fixed = {"camera.auto_exposure": 0}
    sample, reference = (
        render_and_record(fixed | settings, "landes_dense"),
        render_and_record(fixed, "landes_dense"),
    )
    assert find_correction(sample, check, "relight")
    assert len(sample.corrections) <= 3
    assert sample.frames[0].annotations == reference.frames[0].annotations


def test_index_pass_mismatch_fails_frame_without_retry(render_and_record, context, monkeypatch):
    render, scenes = context.renderer.render_diffuse, []

    def render_without_last_animals(scene, *args, **options):
        scenes.append(scene)
        return render(replace(scene, instances=scene.instances[:-3]), *args, **options)

    monkeypatch.setattr(context.renderer, "render_diffuse", render_without_last_animals)
    sample = render_and_record({})
    assert sample.frames == ()
    assert "check correspondence" in sample.failure
    assert len(scenes) == 1


def test_scene_that_fails_checks_is_not_rendered(render_and_record, monkeypatch):
    monkeypatch.delattr("synth.pipeline.sample_renderer.render_linear_image")
    sample = render_and_record({"attempts": 3}, limits={"box_mismatch": {"at_least": 0.99}})
    assert sample.frames == ()
    assert "after 3 attempts, check box_mismatch still fails" in sample.failure


def test_exposure_correction_preserves_low_light_target(render_and_record):
    sample = render_and_record(
        {"camera.auto_exposure": 0, "camera.exposure_ev": -6}, "landes_dense", ("low_light",)
    )
    assert all(frame.scene["intensity"] <= 0.3 for frame in sample.frames)
    sample = render_and_record(
        {"camera.auto_exposure": 0, "camera.exposure_ev": -1}, "landes_dense", ("low_light",)
    )
    scene = sample.frames[0].scene
    assert scene["brightness"] < 0.18
    assert scene["intensity"] <= 0.3
    assert 2000 <= scene["kelvin"] <= 3000
