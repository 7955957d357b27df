import numpy as np
import pytest

from synth.datasets.annotations import Annotation
from synth.datasets.folder import open_dataset
from synth.datasets.masks import encode_mask
from synth.reports.overlays import build_contact_sheet, draw_labels, iter_overlay_shapes


def test_mask_overlay_excludes_holes_and_leaves_the_input_unchanged():
    mask, black = np.zeros((60, 80), bool), np.zeros((60, 80, 3), np.uint8)
    mask[10:50, 20:70] = True
    mask[20:40, 35:55] = False
    goose = Annotation("goose", (20, 10, 50, 40), mask.sum(), encode_mask(mask))
    tinted = draw_labels(black, [goose], ["masks"]).any(axis=2)
    assert tinted[mask].all()
    assert not (tinted[23:37, 38:52].any() or tinted[:7].any() or black.any())


def test_projected_cuboid_spans_its_stored_box(rendered):
    compared_count = 0
    for image in open_dataset(rendered).images:
        for animal, shape in zip(
            image.annotations, iter_overlay_shapes(image.annotations, ["cuboids"], image.camera), strict=True
        ):
            left, top, width, height = animal.cuboid_bbox
            if min(left, top, image.width - left - width, image.height - top - height) > 1:
                points = np.concatenate(shape.lines)
                assert [*points.min(axis=0), *np.ptp(points, axis=0)] == pytest.approx(
                    animal.cuboid_bbox, abs=0.3
                )
                compared_count += 1
    assert compared_count >= 5


def test_contact_sheet_downscales_images_in_order():
    tiles = [np.full((200, 400, 3), value, np.uint8) for value in (100, 150, 200)]
    sheet = build_contact_sheet(tiles, columns=2, tile_px=100)
    assert sheet.shape == (2 * 50 + 18, 2 * 100 + 18, 3)
    assert [sheet[y, x, 0] for y, x in ((30, 50), (30, 160), (90, 50))] == [100, 150, 200]
