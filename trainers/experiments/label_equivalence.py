"""The number of labelled images with which real-only training reaches a given AP50."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal


@dataclass(frozen=True)
class EquivalentImages:
    relation: Literal["about", "at most", "over"]  # the last two are bounds: the curve is not extrapolated
    count: int

    def __str__(self) -> str:
        return f"{self.relation} {self.count}"


def estimate_equivalent_images(ap50: float, real_only_curve: Mapping[int, float]) -> EquivalentImages:
    """Return where `real_only_curve`, the AP50 by image count, first reaches `ap50`.

    The curve is interpolated linearly in the logarithm of the count.
    """
    points = sorted(real_only_curve.items())
    if ap50 <= points[0][1]:
        return EquivalentImages("at most", points[0][0])
    for (low_count, low_ap50), (high_count, high_ap50) in pairwise(points):
        if ap50 <= high_ap50:
            fraction = (ap50 - low_ap50) / (high_ap50 - low_ap50)
            return EquivalentImages("about", round(low_count * (high_count / low_count) ** fraction))
    return EquivalentImages("over", points[-1][0])


def describe_render_worth(equivalent: EquivalentImages, real_image_count: int) -> str:
    """Return a sentence on how many labelled images the renders replaced, beyond `real_image_count`."""
    needed = f"Real-only training needs {equivalent} images for the same AP50"
    if (difference := equivalent.count - real_image_count) > 0:
        return f"{needed}, so the renders were worth {equivalent.relation} {difference} labelled images."
    if equivalent.relation == "over":
        return f"{needed}. Estimating what the renders were worth needs a larger --shots."
    return f"{needed}, so the renders saved no labelling."
