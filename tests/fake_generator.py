"""Datasets of synthetic rectangles, for tests that do not need Blender."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from synth.datasets.annotations import SPLITS, Annotation, Category, RecordedFrame, Sample
from synth.datasets.label_rules import LabelRules
from synth.datasets.manifest import RenderOrigin, Shard
from synth.datasets.masks import compute_mask_area, compute_mask_box, encode_mask
from synth.datasets.passes import encode_depth
from synth.datasets.records import write_sample
from synth.datasets.writer import open_for_render

WIDTH, HEIGHT = 64, 48
CATEGORIES = tuple(Category(name, ("bill", "tail"), ((0, 1),), (0, 1)) for name in ("goose", "duck", "hen"))
EMPTY_SAMPLE_INDEX = 3
TIMING_FILES = ("manifest.json", "timings.jsonl", "report.html", "records/.origin")


class FakeGenerator:
    """Replaces the renderer. Every sample but `EMPTY_SAMPLE_INDEX` has one goose, one duck and one hen."""

    def __init__(self, root):
        self.root = root

    def make_origin(self, labels=None, **changes):
        recipe = {"animals": {"count": [1, 3]}}
        rules = LabelRules(**labels or {})
        origin = RenderOrigin("farm", recipe, 0, "f0", {"species": "s0"}, {"bpy": "4.5"}, CATEGORIES, rules)
        return replace(origin, **changes)

    def make_annotation(self, category, left, top):
        mask = np.zeros((HEIGHT, WIDTH), bool)
        mask[top : top + 6, left : left + 8] = True
        rle = encode_mask(mask)
        return Annotation(
            category,
            compute_mask_box(rle),
            compute_mask_area(rle),
            rle,
            visibility=1,
            truncation=0,
            cuboid_bbox=(left - 1, top - 2, 10, 10),
            keypoints=((left + 1.5, top + 1.5, 2), (0, 0, 0)),
        )

    def write_sample(self, index, passes=None):
        annotations = tuple(
            self.make_annotation(category.name, 2 + 16 * column, 4 + index % 30)
            for column, category in enumerate(() if index == EMPTY_SAMPLE_INDEX else CATEGORIES)
        )
        frame = RecordedFrame(index, WIDTH, HEIGHT, annotations, {}, {"pitch": index})
        jpeg = io.BytesIO()
        pattern = np.random.default_rng(index).integers(0, 256, (6, 8, 3), np.uint8)  # so that none is a copy
        Image.fromarray(pattern).resize((WIDTH, HEIGHT)).save(jpeg, "JPEG")
        sample = Sample(index, SPLITS[index % 3], frames=(frame,))
        write_sample(self.root, sample, [jpeg.getvalue()], {"draw": 1}, passes)

    def generate_dataset(self, frames, **changes):
        """Imitate `synth render`, and store the indices of the new samples in `generated_indices`."""
        with open_for_render(self.root, self.make_origin(**changes), frames) as writer:
            self.generated_indices = writer.list_pending_samples(frames)
            for index in self.generated_indices:
                has_depth = writer.record_store.origin.labels.passes
                passes = {"depth": encode_depth(np.full((HEIGHT, WIDTH), index + 1.0))} if has_depth else None
                self.write_sample(index, passes)
            return writer.finalise_dataset(frames)

    def generate_shard(self, shard_option, frames, **changes):
        self.generate_dataset(frames, shard=Shard.parse(shard_option, frames), **changes)
        return self.root

    def generate_nightly(self, seed, frames=3, **changes):
        self.generate_dataset(frames, **{"seed": seed, "fingerprint": f"f{seed}"} | changes)
        return self.root

    def read_files(self):
        paths = (path for path in self.root.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}

    def read_deterministic_files(self):
        return {name: content for name, content in self.read_files().items() if name not in TIMING_FILES}


def copy_as_ci_artefact(directory, destination):
    """Copy a dataset as a CI artefact does: without hidden files, empty directories or timestamps."""
    for path in directory.rglob("[!.]*"):
        if path.is_file():
            target = Path(destination, path.relative_to(directory))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    return destination


def interrupt_after_writes(monkeypatch, write_count):
    """Raise KeyboardInterrupt in every `Path.replace` call after the first `write_count`."""
    original_replace, allowed_calls = Path.replace, iter(range(write_count))

    def replace_or_interrupt(path, target):
        if next(allowed_calls, None) is None:
            raise KeyboardInterrupt
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
