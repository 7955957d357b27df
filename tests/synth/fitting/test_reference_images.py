import hashlib

import pytest
from PIL import Image

from synth import InputError
from synth.fitting.reference_images import (
    add_image_digests,
    is_camera_fixed,
    is_fitted_on,
)
from synth.importing.load import load_labelled
from synth.importing.reference_set import read_reference_set
from tests.synthetic_frames import (
    draw_birds,
    make_floor_image,
    make_reference_frame,
    sample_bird_centres,
    write_coco_dataset,
)


def make_frames(count, first_seed=0):
    seeds = range(first_seed, first_seed + count)
    return [draw_birds(make_floor_image(seed), sample_bird_centres(4, seed)) for seed in seeds]


@pytest.mark.parametrize("is_labelled", [True, False])
def test_held_out_images_and_their_duplicates_are_excluded(tmp_path, is_labelled):
    write_coco_dataset(tmp_path / "train", make_frames(4))
    write_coco_dataset(tmp_path / "test", make_frames(2, first_seed=3))
    if not is_labelled:
        (tmp_path / "train/annotations.json").unlink()
    references = read_reference_set(tmp_path)
    paths = [image.path for image in (*references.labelled.images, *references.unlabelled)]
    assert paths == [tmp_path / f"train/{index}.jpg" for index in range(3)]


def test_directory_named_test_is_rejected(tmp_path):
    with pytest.raises(InputError, match="is a held-out split"):
        read_reference_set(write_coco_dataset(tmp_path / "Test", make_frames(2)))


@pytest.mark.parametrize(
    "source", ["val/0.jpg", "valid/images/0.jpg", "images/test/0.jpg", "val/images", "test/annotations.json"]
)
def test_path_inside_a_held_out_split_is_rejected(tmp_path, source):
    path = tmp_path / source
    write_coco_dataset(path.parent if path.suffix else path, make_frames(1))
    with pytest.raises(InputError, match=r"is in the (val|test) split"):
        read_reference_set(path)


def test_single_training_image_is_unlabelled(tmp_path):
    path = write_coco_dataset(tmp_path / "test/train", make_frames(1)) / "0.jpg"
    references = read_reference_set(path)
    assert ([image.path for image in references.unlabelled], references.labelled.images) == ([path], ())


def test_unsplit_directory_gives_only_the_generated_train_split(tmp_path):
    directory = write_coco_dataset(tmp_path / "photos", make_frames(8))
    references = read_reference_set(directory)
    assert references.labelled.images == load_labelled(directory).select_split("train").images
    assert references.held_out_count == 8 - len(references.labelled.images) > 0


def test_images_without_labels_are_unlabelled_rather_than_backgrounds(tmp_path):
    directory = write_coco_dataset(tmp_path / "train", make_frames(3))
    (directory / "annotations.json").unlink()
    references = read_reference_set(directory)
    assert (len(references.unlabelled), references.labelled.images) == (3, ())
    (directory / "classes.txt").write_text("bird\n")
    (directory / "0.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    references = read_reference_set(directory)
    assert [image.path.name for image in references.labelled.images] == ["0.jpg"]
    assert [image.path.name for image in references.unlabelled] == ["1.jpg", "2.jpg"]


def test_empty_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="has no training frames"):
        read_reference_set(tmp_path)


def test_fitted_image_is_recognised_after_renaming(tmp_path):
    directory = write_coco_dataset(tmp_path / "train", make_frames(3))
    fitted_on = add_image_digests(add_image_digests("", [directory / "0.jpg"]), [directory / "1.jpg"])
    renamed = (directory / "0.jpg").rename(tmp_path / "other.jpg")
    assert is_fitted_on(fitted_on, renamed)
    assert is_fitted_on(fitted_on, directory / "1.jpg")
    assert not is_fitted_on(fitted_on, directory / "2.jpg")


def test_fitted_image_is_recognised_after_resizing_and_by_a_legacy_digest(tmp_path):
    directory = write_coco_dataset(tmp_path / "train", make_frames(3))
    legacy_digest = hashlib.sha256((directory / "1.jpg").read_bytes()).hexdigest()[:10]
    fitted_on = add_image_digests(legacy_digest, [directory / "0.jpg"])
    with Image.open(directory / "0.jpg") as image:
        image.resize((200, 200)).save(tmp_path / "resized.jpg")
    assert is_fitted_on(fitted_on, tmp_path / "resized.jpg")
    assert is_fitted_on(fitted_on, directory / "1.jpg")
    assert not is_fitted_on(fitted_on, directory / "2.jpg")


def test_camera_is_fixed_if_the_background_is_constant():
    def make_image(floor_seed, bird_seed):
        return make_reference_frame(
            *draw_birds(make_floor_image(floor_seed), sample_bird_centres(15, bird_seed))
        )

    assert is_camera_fixed([make_image(0, seed) for seed in range(3)])
    assert not is_camera_fixed([make_image(seed, 0) for seed in range(3)])
    assert not is_camera_fixed([make_image(0, 0)])
