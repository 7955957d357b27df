import pytest

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.class_mapping import (
    ClassMismatchError,
    list_annotated_classes,
    match_class_names,
    parse_class_mapping,
    rename_annotations,
    warn_about_inexact_matches,
)


@pytest.mark.parametrize(
    ("names", "targets", "expected"),
    [
        (["DUCK", "Goose "], ["goose", "duck"], {"DUCK": "duck", "Goose ": "goose"}),
        (["cow", "Cow"], ["Cow", "cow", "goat"], {"cow": "cow", "Cow": "Cow"}),
        (["Dairy_Cows", "person"], ["dairy cow"], {"Dairy_Cows": "dairy cow"}),
        (["cows", "cow"], ["cow", "goat"], {"cow": "cow"}),
        (["A-", "B"], ["A", "B"], {"B": "B"}),
        (["bird"], ["goose"], {"bird": "goose"}),
        (["bird", "Bird"], ["goose"], {"bird": "goose", "Bird": "goose"}),
        (["bird"], ["goose", "duck"], {}),
        (["goose", "duck"], ["goose"], {"goose": "goose"}),
        ([], ["goose"], {}),
    ],
)
def test_match_class_names(names, targets, expected):
    assert match_class_names(names, targets, pair_single_classes=True) == expected


def test_single_classes_with_different_names_do_not_match_by_default():
    assert match_class_names(["goose"], ["pig"]) == {}


def test_only_inexact_matches_are_logged(caplog):
    warn_about_inexact_matches({"Duck": "duck", "bird": "goose"}, "--real", "the model")
    [message] = caplog.messages
    assert "Class 'bird' of --real is treated as class 'goose' of the model" in message


def test_mismatch_error_lists_both_sides_and_suggests_valid_options():
    error = ClassMismatchError("snow goose", "goose", {"--sim": ["goose"], "--real": ["goose", "snow goose"]})
    assert "--sim has: goose. --real has: goose, snow goose." in str(error)
    options = str(error).split("'")[1::2]
    assert list(map(parse_class_mapping, options)) == [{"snow goose": "goose"}, {"snow goose": None}]


def test_rename_annotations_drops_unmatched_classes(tmp_path):
    box = (1, 1, 9, 9)
    annotations = Annotation("bird", box, 81), Annotation("person", box, 81, iscrowd=True)
    image = LabelledImage(tmp_path / "a.png", 20, 20, annotations)
    assert list_annotated_classes([image]) == ("bird",)
    assert rename_annotations(image, {"bird": "goose"}).annotations == (Annotation("goose", box, 81),)
