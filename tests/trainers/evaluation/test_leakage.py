import json

import numpy as np
import pytest
from PIL import Image

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.pictures import read_picture
from synth.importing.load import load_labelled
from tests.trainers.square_datasets import (
    draw_squares,
    make_frames,
    write_square_dataset,
    write_square_detector,
    write_trained_export,
)
from trainers.evaluation.evaluate import evaluate
from trainers.image_identity import compute_file_digest, identify_images
from trainers.provenance import ProvenanceEntry, TrainingProvenance

TRANSFORMS = {
    "re-encoded": lambda image: image,
    "resized": lambda image: image.resize((96, 96)),
    "rotated": lambda image: image.rotate(90),
}


@pytest.fixture
def dataset(tmp_path):
    return write_square_dataset(tmp_path / "dataset", make_frames(20))


def write_copies(directory, transform, count=20):
    """Write the first `count` images of `dataset` as transformed JPEGs."""
    write_square_dataset(directory, make_frames(count))
    coco = json.loads((directory / "annotations.json").read_text())
    for entry in coco["images"]:
        with Image.open(directory / entry["file_name"]) as image:
            copy = transform(image.copy())
        copy.save(directory / entry["file_name"], "JPEG", quality=90)
        entry["width"], entry["height"] = copy.size
    (directory / "annotations.json").write_text(json.dumps(coco))
    return directory


def build_digest_only_entry(dataset):
    """Return the provenance that release 0.3.0 stored."""
    images = [image for image in load_labelled(dataset, split_version=1).images if image.split != "test"]
    return ProvenanceEntry(
        path=str(dataset), real=True, digests=[compute_file_digest(i.path) for i in images]
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_copies_of_training_images_are_scored_only_on_request(dataset, tmp_path, transform):
    model, copies = write_trained_export(dataset), write_copies(tmp_path / "copies", TRANSFORMS[transform])
    default, explicit = evaluate(model, copies), evaluate(model, copies, split="all")
    assert (default.figures["images"], default.figures["seen_images"]) == (4, 0)
    assert (explicit.figures["images"], explicit.figures["seen_images"]) == (20, 16)
    assert "Not a held-out score" in str(explicit)


@pytest.mark.parametrize("options", [[], ["--split", "test"]])
def test_training_images_are_excluded_from_a_given_test_split(synth, dataset, tmp_path, options):
    write_square_dataset(tmp_path / "other" / "train", make_frames(5), seed=100)
    write_copies(tmp_path / "other" / "test", TRANSFORMS["resized"])
    result = synth("evaluate", write_trained_export(dataset), tmp_path / "other", *options)
    assert "Images: 4," in result.out and "images excluded: 16" in result.out
    assert "Those are excluded from the scores" in result.err


def test_dataset_of_only_training_images_is_an_error(synth, tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        write_square_dataset(tmp_path / "dataset" / split, make_frames(5), seed=100 * seed)
    copies = write_copies(tmp_path / "copies", TRANSFORMS["re-encoded"], count=5)
    result = synth("evaluate", write_trained_export(tmp_path / "dataset"), copies)
    assert (result.status, "on 5 of these 5 images" in result.err) == (2, True)


def test_earlier_release_is_scored_on_the_test_split_that_it_held_out(dataset, tmp_path):
    for path in sorted(dataset.glob("*.png"))[::2]:  # night frames, which change the generated splits
        with Image.open(path) as image:
            image.convert("L").convert("RGB").save(path)
    model = write_square_detector(tmp_path / "models" / "m.onnx", seen=[build_digest_only_entry(dataset)])
    metrics = evaluate(model, dataset).figures
    assert (metrics["split"], metrics["images"], metrics["seen_images"]) == ("test", 4, 0)


def test_signatures_of_an_earlier_release_are_recovered_from_its_dataset(dataset, tmp_path):
    provenance = TrainingProvenance(sources=[build_digest_only_entry(dataset)])
    images = load_labelled(write_copies(tmp_path / "copies", TRANSFORMS["resized"])).images
    assert len(provenance.find_training_images(images)) == 16
    assert len(provenance.strip_paths().find_training_images(images)) == 16


def write_fixed_camera_frames(directory, seed, object_count, count=12):
    """Return frames of one background, with objects that are too small to change its signature."""
    rng, images = np.random.default_rng(seed), []
    directory.mkdir()
    for index in range(count):
        squares = [(0, *corner) for corner in rng.integers(0, 630, (object_count, 2)).tolist()]
        path = directory / f"{index}.jpg"
        Image.fromarray(draw_squares(squares, (640, 640), side=6)).save(path)
        annotations = tuple(Annotation("goose", (left, top, 6, 6), 36) for _, left, top in squares)
        images.append(LabelledImage(path, 640, 640, annotations))
    return images


def build_provenance(images):
    entry = ProvenanceEntry(path="", real=True, digests=[]).with_contents(identify_images(images).values())
    return TrainingProvenance.model_validate_json(TrainingProvenance(sources=[entry]).model_dump_json())


@pytest.mark.parametrize("object_counts", [(1, 1), (10, 10), (0, 3), (3, 0)])
def test_other_frames_with_small_objects_are_not_copies(tmp_path, object_counts):
    provenance = build_provenance(write_fixed_camera_frames(tmp_path / "train", 0, object_counts[0]))
    assert not provenance.find_training_images(
        write_fixed_camera_frames(tmp_path / "test", 1, object_counts[1])
    )


@pytest.mark.parametrize("object_count", [0, 2, 40])
def test_mirrored_and_relabelled_frames_with_small_objects_are_copies(tmp_path, object_count):
    images, copies = write_fixed_camera_frames(tmp_path / "train", 0, object_count), []
    for image in images:
        path = tmp_path / image.path.name
        Image.fromarray(read_picture(image.path)[:, ::-1]).resize((320, 320)).save(path)
        boxes = [(317 - label.bbox[0] / 2, label.bbox[1] / 2, 3, 3) for label in image.annotations[1:]]
        copies.append(LabelledImage(path, 320, 320, tuple(Annotation("goose", box, 9) for box in boxes)))
    assert len(build_provenance(images).find_training_images(copies)) == len(copies)
