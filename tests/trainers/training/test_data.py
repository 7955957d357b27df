import shutil

import pytest
from PIL import Image

from synth.errors import InputError
from synth.importing.load import load_labelled
from tests.trainers.fast_training import write_sim_and_real
from tests.trainers.square_datasets import make_frames, write_square_dataset
from trainers.training.data import load_training_data

TWO_CLASS_FRAMES = {name: [*squares, (1, 50, 50)] for name, squares in make_frames(10).items()}


def list_train_classes(data, domain):
    return {label.category for image in data.get_images(domain, "train") for label in image.annotations}


def write_two_class_datasets(directory, real_classes):
    return (
        write_square_dataset(directory / "sim", TWO_CLASS_FRAMES, classes=("goose", "duck"), seed=99),
        write_square_dataset(directory / "real", TWO_CLASS_FRAMES, classes=real_classes),
    )


def test_classes_match_by_name_regardless_of_order_and_case(tmp_path):
    data = load_training_data(*write_two_class_datasets(tmp_path, ("Duck", "Goose")))
    assert data.classes == ("Goose", "Duck")
    assert data.get_images("sim", "train")[0].annotations[-1].category == "Duck"
    assert data.get_images("real", "train")[0].annotations[-1].category == "Goose"


def test_single_classes_of_different_names_are_a_mismatch(tmp_path):
    sim, real = write_sim_and_real(tmp_path, real_classes=("cow",))
    with pytest.raises(InputError, match=r"--sim has: goose\. --real has: cow\..*'cow=goose'"):
        load_training_data(sim, real)


def test_plural_class_name_matches_its_singular(tmp_path):
    data = load_training_data(*write_two_class_datasets(tmp_path, ("goose", "ducks")))
    assert data.classes == ("goose", "ducks")
    assert list_train_classes(data, "sim") == {"goose", "ducks"}


def test_class_mismatch_lists_both_sides_and_suggests_a_working_mapping(tmp_path):
    sim, real = write_two_class_datasets(tmp_path, ("Canada Goose", "duck"))
    with pytest.raises(
        InputError, match=r"--sim has: goose, duck\. --real has: Canada Goose, duck\."
    ) as error:
        load_training_data(sim, real)
    assert "--classes 'Canada Goose=goose'" in str(error.value)
    data = load_training_data(sim, real, ["Canada Goose=goose"])
    assert list_train_classes(data, "real") == set(data.classes) == {"goose", "duck"}


def test_real_only_class_is_a_mismatch_until_it_is_dropped(tmp_path):
    sim, real = write_sim_and_real(tmp_path)[0], write_square_dataset(tmp_path / "both", TWO_CLASS_FRAMES)
    with pytest.raises(InputError, match="--real has: goose, duck"):
        load_training_data(sim, real)
    assert load_training_data(sim, real, "duck=").classes == ("goose",)


def test_declared_class_without_objects_is_omitted(tmp_path):
    sim, real = write_sim_and_real(tmp_path, real_classes=("goose", "birds"))
    assert load_training_data(sim, real).classes == ("goose",)


def test_renaming_an_unknown_class_is_an_error(tmp_path):
    with pytest.raises(InputError, match="names swan, but the classes are: goose"):
        load_training_data(*write_sim_and_real(tmp_path), ["swan=goose"])


def test_several_datasets_are_combined_and_a_repeated_path_counts_once(tmp_path):
    first, second = write_sim_and_real(tmp_path, real_classes=("duck",))
    data = load_training_data(None, [first, second, first / ".." / first.name])
    assert len(data.get_images("real", "train", "val", "test")) == 20
    assert list_train_classes(data, "real") == {"goose", "duck"}


def test_test_images_of_one_dataset_are_excluded_from_another(tmp_path, caplog):
    first, second = write_sim_and_real(tmp_path)[1], tmp_path / "second"
    shutil.copytree(first, second / "train")
    write_square_dataset(second / "test", make_frames(3), classes=("goose",), seed=500)
    test_files = {image.path.read_bytes() for image in load_labelled(first).images if image.split == "test"}
    training_images = load_training_data(None, [first, second]).get_images("real", "train", "val")
    assert len({image.path.read_bytes() for image in training_images}) == 8
    assert not test_files & {image.path.read_bytes() for image in training_images}
    assert "Excluded 2 copies of test images" in caplog.text


@pytest.mark.parametrize("domain", ["sim", "real"])
@pytest.mark.parametrize("split", ["val", "test"])
def test_transformed_copies_of_held_out_images_are_not_trained_on(tmp_path, domain, split):
    for seed, name in enumerate(("train", "val", "test")):
        write_square_dataset(tmp_path / "real" / name, make_frames(3), seed=10 * seed)
        write_square_dataset(tmp_path / "other" / name, make_frames(3), seed=100 + 10 * seed)
    with Image.open(tmp_path / "real" / split / "aa.png") as image:
        image.rotate(90).save(tmp_path / "other" / "train" / "ab.png", "JPEG", quality=85)
    real, other = tmp_path / "real", tmp_path / "other"
    data = load_training_data(other, real) if domain == "sim" else load_training_data(None, [real, other])
    paths = [image.path for image in data.get_images(domain, "train")]
    assert sorted(path.name for path in paths if other in path.parents) == ["aa.png", "ac.png"]


def test_fingerprint_depends_on_the_labels_and_not_on_the_path(tmp_path):
    original = write_sim_and_real(tmp_path)[1]
    copy = shutil.copytree(original, tmp_path / "copy")
    fingerprint = load_training_data(None, original).compute_fingerprint("real")
    assert load_training_data(None, copy).compute_fingerprint("real") == fingerprint
    labels_path = copy / "annotations.json"
    labels_path.write_text(labels_path.read_text().replace("[3, 3, 8, 8]", "[3, 3, 9, 8]"))
    assert load_training_data(None, copy).compute_fingerprint("real") != fingerprint
