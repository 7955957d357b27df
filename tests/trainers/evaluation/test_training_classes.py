import pytest

from synth import import_dataset
from synth.errors import InputError
from tests.trainers.square_datasets import (
    build_provenance_entries,
    make_annotation,
    make_frames,
    write_square_dataset,
    write_square_detector,
    write_trained_export,
)
from trainers.evaluation.evaluate import evaluate
from trainers.exporting.verification import load_calibration_data
from trainers.inference.backends import open_backend

SWAP = ["goose=duck", "duck=goose"]


def write_labelled(directory, classes, seed=0):
    """Write images of a goose, a duck and a second goose, labelled as `classes`. A fourth box is empty."""
    squares = [(0, 3, 3), (1, 30, 30), (0, 50, 3)][: len(classes)]
    positions = [(3, 3), (30, 30), (50, 3), (3, 50)][: len(classes)]
    labels = [make_annotation(index, *position) for index, position in enumerate(positions)]
    frames = dict.fromkeys(make_frames(10), (squares, labels))
    return write_square_dataset(directory, frames, classes=classes, seed=seed)


@pytest.mark.parametrize(
    ("classes", "mapping"),
    [
        (("duck", "goose"), SWAP),
        (("bird", "goose"), ["bird=goose", "goose=duck"]),
        (("goose", "duck", "gosling"), ["gosling=goose"]),
        (("a", "b", "duck"), ["a=goose", "b=duck", "duck=goose"]),
        (("a", "b", "c", "Goose"), ["a=goose", "b=duck", "c=goose", "goose="]),
    ],
)
def test_evaluation_and_calibration_repeat_the_training_mapping(tmp_path, classes, mapping):
    dataset = write_labelled(tmp_path / "dataset", classes)
    model = write_trained_export(dataset, mapping)
    for option in (None, mapping, mapping[:1]):
        assert evaluate(model, dataset, classes=option).figures["f1"] == 1
    calibration = load_calibration_data(open_backend(model, "cpu"), dataset, None, None)
    assert [label.category for label in calibration.scored.images[0].annotations][:2] == ["goose", "duck"]


def test_given_mapping_replaces_the_training_mapping(tmp_path):
    model = write_trained_export(write_labelled(tmp_path / "swapped", ("duck", "goose")), SWAP)
    dataset = write_labelled(tmp_path / "correct", ("goose", "duck"), seed=50)
    assert evaluate(model, dataset, classes=["goose=goose", "duck=duck"]).figures["f1"] == 1


def test_swap_that_import_applied_is_not_repeated(tmp_path):
    swapped = write_labelled(tmp_path / "swapped", ("duck", "goose"))
    import_dataset(swapped, tmp_path / "imported", classes=SWAP)
    assert evaluate(write_trained_export(swapped, SWAP), tmp_path / "imported").figures["f1"] == 1


def test_later_run_overrides_the_mapping_of_its_init_run(tmp_path):
    swapped = write_labelled(tmp_path / "swapped", ("duck", "goose"))
    geese = write_labelled(tmp_path / "geese", ("goose",), seed=50)
    entries = build_provenance_entries(swapped, SWAP) + build_provenance_entries(geese)
    model = write_square_detector(tmp_path / "models" / "m.onnx", seen=entries)
    assert evaluate(model, write_labelled(tmp_path / "new", ("goose", "duck"), seed=99)).figures["f1"] == 1
    with pytest.raises(
        InputError, match="--init run was trained on these images with --classes 'duck=goose'"
    ):
        evaluate(model, swapped)
    assert evaluate(model, swapped, classes=SWAP).figures["f1"] == 1


def test_compatible_mapping_of_an_init_run_still_applies(tmp_path):
    birds = write_labelled(tmp_path / "birds", ("bird", "duck"))
    geese = write_labelled(tmp_path / "geese", ("goose", "duck"), seed=50)
    entries = build_provenance_entries(birds, ["bird=goose"]) + build_provenance_entries(geese)
    assert (
        evaluate(write_square_detector(tmp_path / "models" / "m.onnx", seen=entries), birds).figures["f1"]
        == 1
    )
