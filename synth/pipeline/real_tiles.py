"""The real frames that `synth preview --real` shows beside the renders."""

from collections.abc import Collection
from pathlib import Path

from blender_scenes.scene import ImageArray
from synth.datasets.pictures import read_picture
from synth.importing.reference_set import read_reference_set
from synth.numerics import sample_evenly
from synth.reports import overlays


def draw_real_tiles(
    source: Path, max_count: int, layers: Collection[str], tile_px: int
) -> list[tuple[ImageArray, str]]:
    """Return up to `max_count` training frames of `source` with their captions. Labelled ones come first."""
    references = read_reference_set(source)
    labelled = sample_evenly(references.labelled.images, max_count)
    unlabelled = sample_evenly(references.unlabelled, max_count - len(labelled))
    tiles: list[tuple[ImageArray, str]] = []
    for image in (*labelled, *unlabelled):
        rgb, categories = read_picture(image.path), references.labelled.categories
        rgb = overlays.draw_labels(rgb, image.annotations, layers, image.camera, categories)
        count = sum(not annotation.iscrowd for annotation in image.annotations)
        labels = f"{count} labelled" if len(tiles) < len(labelled) else "no labels"
        caption = f"real: {image.path.name}\n{image.width} x {image.height}, {labels}"
        tiles.append((overlays.resize_to_tile(rgb, tile_px), caption))
    return tiles
