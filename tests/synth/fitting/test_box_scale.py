import pytest

from synth.fitting.box_convention import estimate_box_scale
from synth.fitting.reference_images import ImageBoxes
from tests.synthetic_frames import FRAME_SIZE, draw_birds, make_floor_image, sample_bird_centres


def make_images(box_scale, first_seed=0):
    seeds = range(first_seed, first_seed + 4)
    frames = (draw_birds(make_floor_image(seed), sample_bird_centres(25, seed), box_scale) for seed in seeds)
    return [(pixels, ImageBoxes(FRAME_SIZE, boxes)) for pixels, boxes in frames]


@pytest.mark.parametrize("box_scale", [0.77, 1, 1.2])
def test_box_scale_is_recovered(box_scale):
    estimate = estimate_box_scale(make_images(box_scale), make_images(1, first_seed=10), mask_fill=0.78)
    assert estimate.scale == pytest.approx(box_scale, rel=0.05)
    assert estimate.is_significant == (box_scale != 1)


def test_boxes_on_background_give_no_estimate():
    empty_images = [(make_floor_image(), boxes) for _, boxes in make_images(1)]
    assert estimate_box_scale(empty_images, make_images(1), mask_fill=0.78) is None


def test_failed_calibration_on_renders_gives_no_estimate():
    assert estimate_box_scale(make_images(0.77), make_images(1), mask_fill=0.4) is None


@pytest.mark.parametrize(
    ("real_fill", "calibration_error", "is_estimated"),
    [(0.87, 1.05, True), (0.87, 1.17, False), (1.11, 1.24, True), (1.11, 1.5, False)],
)
def test_biased_calibration_is_accepted_only_for_overfilled_boxes(
    monkeypatch, real_fill, calibration_error, is_estimated
):
    real = [object()]
    monkeypatch.setattr(
        "synth.fitting.box_convention._estimate_fill",
        lambda images: (real_fill if images is real else 0.5 * calibration_error, 0.02),
    )
    assert (estimate_box_scale(real, [], 0.5) is not None) == is_estimated
