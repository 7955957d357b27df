import pytest

from trainers.experiments.label_equivalence import (
    EquivalentImages,
    describe_render_worth,
    estimate_equivalent_images,
)

CURVE = {10: 0.4, 40: 0.6, 80: 0.55, 320: 0.75}  # not monotonic, as with one seed


@pytest.mark.parametrize(
    ("ap50", "expected"),
    [(0.1, "at most 10"), (0.5, "about 20"), (0.6, "about 40"), (0.65, "about 160"), (0.8, "over 320")],
)
def test_curve_is_interpolated_logarithmically_and_never_extrapolated(ap50, expected):
    assert str(estimate_equivalent_images(ap50, CURVE)) == expected


@pytest.mark.parametrize(
    ("relation", "count", "expected"),
    [
        ("about", 50, "worth about 20 labelled images"),
        ("over", 100, "worth over 70 labelled images"),
        ("over", 30, "needs a larger --shots"),
        ("at most", 30, "saved no labelling"),
        ("about", 20, "saved no labelling"),
    ],
)
def test_render_worth_excludes_the_real_images_that_were_used(relation, count, expected):
    assert expected in describe_render_worth(EquivalentImages(relation, count), real_image_count=30)
