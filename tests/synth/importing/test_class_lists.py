"""YOLO class IDs get the names that the export defines, or the import stops and names the files."""

import pytest

from synth.errors import InputError
from synth.importing.load import load_labelled
from tests.synth.importing.exports import make_texture, write_file


def write_labelled_image(directory, class_ids=(0, 1), seed=0):
    write_file(directory / f"images/{seed}.png", make_texture(seed))
    write_file(
        directory / f"labels/{seed}.txt", "".join(f"{class_id} 0.5 0.5 0.2 0.2\n" for class_id in class_ids)
    )


def load_class_names(source):
    return [[entry.category for entry in image.annotations] for image in load_labelled(source).images]


def make_notes(*entries):
    return {"categories": [{"id": class_id, "name": name} for class_id, name in entries]}


def import_class_names(source, text, class_ids=(0, 1)):
    write_file(source / "classes.txt", text)
    write_labelled_image(source, class_ids)
    return load_class_names(source)[0]


@pytest.mark.parametrize("title", ["Classes", "class_name", "Our birds:", "Pen 3 classes\n", "Birds\n====="])
def test_unambiguous_title_is_skipped_and_reported(source, caplog, title):
    assert import_class_names(source, f"{title}\ngoose\nduck\n") == ["goose", "duck"]
    assert "classes.txt:1" in caplog.text


@pytest.mark.parametrize(
    "title",
    ["Birds\n", "Birds of pen 3", "name", "Birds\nMay 2026\n", "My farm", "Smith", "pen3", "background"],
)
def test_possible_title_stops_the_import_until_commented_out(source, title):
    with pytest.raises(InputError, match=r"classes\.txt:1: .* may be a title"):
        import_class_names(source, f"{title}\ngoose\nduck\n")
    commented_title = "".join(f"# {line}\n" for line in title.splitlines())
    assert import_class_names(source, f"{commented_title}goose\nduck\n") == ["goose", "duck"]


@pytest.mark.parametrize(
    "text",
    [
        "smith\ngoose\nduck",
        "Geese\nGander\nGosling",
        "cow\nlying\nstanding",
        "cattle\ncow\ncalf",
        "tiere\nkuh\nkalb",
    ],
)
def test_possible_title_in_the_style_of_the_names_stops_the_import(source, text):
    with pytest.raises(InputError, match=r"classes\.txt:1: .* may be a title"):
        import_class_names(source, text)


@pytest.mark.parametrize(
    "text", ["lying\nstanding\nother", "kuh_liegt\nkuh_steht\nkalb", "0\n1\n2", "cattle\nsheep\ngoat"]
)
def test_first_name_of_the_same_kind_as_the_others_is_a_class(source, text):
    assert import_class_names(source, text) == text.split()[:2]


def test_number_after_a_repeated_word_is_part_of_the_name(source):
    assert import_class_names(source, "pen 1\npen 2") == ["pen 1", "pen 2"]


@pytest.mark.parametrize("first_name", ["lesser snow goose", "label", "goose\n"])
def test_list_whose_last_class_is_used_has_no_title(source, first_name):
    assert import_class_names(source, f"{first_name}\nduck\n") == [first_name.strip(), "duck"]


@pytest.mark.parametrize("text", ["Canada goose\nduck", "Canada goose\n\nduck\n\nhen\n\n"])
def test_unused_classes_are_allowed_and_the_first_name_is_reported(source, caplog, text):
    assert import_class_names(source, text, [0]) == ["Canada goose"]
    assert "class 0 is Canada goose" in caplog.text


@pytest.mark.parametrize(
    ("files", "class_ids"),
    [
        ({"notes.json": make_notes((1, "duck"), (0, "goose")), "classes.txt": "duck\ngoose"}, (0, 1)),
        ({"notes.json": make_notes(("7", "duck"), ("3", "goose")), "classes.txt": "duck\ngoose"}, (3, 7)),
        ({"notes.json": {"weather": "rain"}, "classes.txt": "goose\nduck"}, (0, 1)),
        ({"data.yaml": "names: {0: goose, 5: duck}"}, (0, 5)),
        ({"data.yaml": "names: [goose, duck, hen]", "classes.txt": "Goose\nduck\ncow"}, (0, 1)),
        ({"data.yaml": "nc: 2\nnames: birds.names", "birds.names": "goose\nduck"}, (0, 1)),
        ({"coco8.yaml": "path: ../coco8\nnames: [person, car]", "classes.txt": "goose\nduck"}, (0, 1)),
        ({"predefined_classes.txt": "dog\nperson", "labels/classes.txt": "goose\nduck"}, (0, 1)),
        ({"config/birds.yaml": "names: [goose, duck]"}, (0, 1)),
        ({"classes.txt": "1: duck\n0: goose"}, (0, 1)),
        ({"classes.txt": "My farm\n0 goose\n4 duck"}, (0, 4)),
        ({"classes.txt": "duck: 1\ngoose: 0"}, (0, 1)),
        ({"classes.txt": "goose 1\nduck 2"}, (1, 2)),
        ({"classes.txt": "goose, duck, hen"}, (0, 1)),
        ({"classes.txt": "names: ['goose', 'duck']"}, (0, 1)),
        ({"classes.txt": "- goose\n- duck"}, (0, 1)),
        ({"classes.txt": "goose\r\nduck".encode("utf-16")}, (0, 1)),
        ({"classes.txt": "1. goose\n2. duck"}, (1, 2)),
        ({"classes.txt": "goose\nduck\nhen"}, (0, 1)),
    ],
)
def test_names_come_from_the_defining_file(source, files, class_ids):
    write_labelled_image(source, class_ids)
    for name, content in files.items():
        write_file(source / name, content)
    assert load_class_names(source) == [["goose", "duck"]]


@pytest.mark.parametrize(
    ("files", "class_ids"),
    [
        ({"data.yaml": "names: [duck, goose]", "classes.txt": "goose\nduck"}, (0, 1)),
        ({"data.yaml": "names: [duck, goose]", "labels/classes.txt": "goose\nduck"}, (0, 1)),
        ({"obj.names": "duck\ngoose", "images/classes.txt": "goose\nduck"}, (0, 1)),
        ({"other.yaml": "names: [person, car]", "classes.txt": "goose\nduck"}, (0, 1)),
        ({"moved.yaml": "path: /moved\nnames: [duck, goose]", "classes.txt": "goose\nduck"}, (0, 1)),
        (
            {"config/birds.yaml": "train: ../images\nnames: [duck, goose]", "classes.txt": "goose\nduck"},
            (0, 1),
        ),
        ({"notes.json": make_notes((0, "hen"), (1, "duck")), "classes.txt": "goose\nduck"}, (0, 1)),
        ({"notes.json": make_notes(("0", "goose"), (0, "duck"))}, (0,)),
        ({"coco8.yaml": "path: ../coco8\nnames: [person, car]"}, (0, 1)),
        ({"data.yaml": "nc: 2\nnames: [background, goose, duck]"}, (0, 1)),
        ({"data.yaml": "nc: 2", "classes.txt": "smith\ngoose\nduck"}, (0, 1)),
        ({"obj.data": "classes = 2", "obj.names": "smith\ngoose\nduck"}, (0, 1)),
        ({"notes.json": {"categories": [{"id": 0}, {"id": 1, "name": "duck"}]}}, (0, 1)),
        ({"data.yaml": "names: goose, duck"}, (0,)),
        ({"classes.txt": "goose\nduck"}, (1, 2)),
        ({"classes.txt": "1 goose\n2 duck"}, (0, 1)),
        ({"classes.txt": "goose\n\nduck\nhen"}, (0, 2)),
    ],
)
def test_conflicting_names_are_rejected_and_each_file_is_named(source, files, class_ids):
    write_labelled_image(source, class_ids)
    paths = [write_file(source / name, content) for name, content in files.items()]
    with pytest.raises(InputError) as error:
        load_labelled(source)
    assert all(str(path) in str(error.value) for path in paths)


def test_yaml_given_as_the_source_overrides_class_lists(source):
    write_labelled_image(source)
    write_file(source / "classes.txt", "duck\ngoose")
    assert load_class_names(write_file(source / "birds.yaml", "names: [goose, duck]")) == [["goose", "duck"]]


def test_frequent_ids_without_a_name_are_rejected(source):
    write_file(source / "classes.txt", "goose\nduck")
    for seed, class_ids in enumerate([(0, 1), (2,), (0, 2)]):
        write_labelled_image(source, class_ids, seed)
    with pytest.raises(InputError, match=r"1\.txt uses class 2, but .*classes\.txt names 2 classes"):
        load_labelled(source)


def test_each_directory_uses_its_own_class_list(source):
    for seed, text in enumerate(["goose\nduck", "duck\ngoose"]):
        write_labelled_image(source / f"pen{seed}", seed=seed)
        write_file(source / f"pen{seed}/classes.txt", text)
    assert load_class_names(source) == [["goose", "duck"], ["duck", "goose"]]
    write_labelled_image(source / "pen2", seed=2)
    with pytest.raises(InputError, match=r"pen0.classes\.txt, but 'duck' in .*pen1.classes\.txt"):
        load_labelled(source)


def test_directory_without_a_class_list_uses_the_only_one(source):
    write_labelled_image(source / "train")
    write_labelled_image(source / "test", seed=1)
    write_file(source / "train/labels/classes.txt", "goose\nduck")
    assert load_class_names(source) == [["goose", "duck"]] * 2


def test_label_file_in_a_backup_directory_does_not_take_precedence(source):
    write_file(source / "classes.txt", "goose\nduck")
    for class_id in (0, 1):
        write_labelled_image(source, [class_id], seed=class_id)
    write_file(source / "backup/0.txt", "1 0.8 0.8 0.1 0.1")
    annotations = load_labelled(source).images[0].annotations
    assert [(entry.category, entry.iscrowd) for entry in annotations] == [("goose", False), ("duck", True)]
