import cv2
import numpy as np
import pytest

from synth.datasets.pixel_statistics import PixelStatistics


def test_statistics_of_a_black_and_white_image():
    rgb = np.zeros((20, 40, 3), np.uint8)
    rgb[:, 20:] = 255
    statistics = PixelStatistics(rgb)
    assert (statistics.shadows, statistics.highlights, statistics.entropy_bits) == (0, 1, 1)
    assert (statistics.sharpness, statistics.is_grey) == (1, True)
    assert statistics.means == pytest.approx([0.5, 0, 2 / 40])
    assert PixelStatistics(cv2.GaussianBlur(rgb, (0, 0), 2)).sharpness < 0.1


def test_regions_are_rounded_outwards_and_clipped_to_the_image():
    statistics = PixelStatistics(np.full((20, 40, 3), (255, 0, 0), np.uint8))
    sums, pixel_counts = statistics.sum_regions(
        np.array([[0.5, 0.5], [30, -5]]), np.array([[2.5, 2], [99, 99]])
    )
    assert not statistics.is_grey
    assert pixel_counts.tolist() == [[6], [200]]
    np.testing.assert_allclose(sums / pixel_counts, [[76 / 255, 1, 0]] * 2)
