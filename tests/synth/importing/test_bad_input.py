"""Invalid input is reported with its file and line, and the user's files are never modified."""

import json
import zipfile

import pytest
from PIL import Image

from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.importing.load import load_labelled
from synth.output_paths import lock_output_directory
from tests.synth.importing import exports
from tests.synth.importing.exports import (
    make_goose_image,
    make_random_images,
    read_directory_tree,
    write_file,
    zip_directory,
)

EXAMPLES = [make_goose_image("good.png"), make_goose_image("bad.png", 1)]


def replace_last(path, old, new):
    before, separator, after = path.read_text().rpartition(old)
    assert separator
    path.write_text(before + new + after)


@pytest.fixture
def run_rejected_import(synth, tmp_path):
    """Return a function that asserts an import fails without writing files, and returns its message."""

    def run_command(source, *options, out=tmp_path / "rejected"):
        before = {name: content for name, content in read_directory_tree(tmp_path).items() if content}
        result = synth("import", source, "--out", out, *options)
        assert result.status == 2
        assert {name: content for name, content in read_directory_tree(tmp_path).items() if content} == before
        return result.err

    return run_command


@pytest.mark.parametrize(
    ("write_export", "file_name", "old", "new", "location", "reason"),
    [
        (
            exports.write_flat_yolo,
            "train/bad.txt",
            "\n",
            "\n\n0 0.5 0.5 0.1\n",
            ":3",
            "a class and four numbers",
        ),
        (
            exports.write_flat_yolo,
            "train/bad.txt",
            "\n",
            "\n7 .5 .5 .1 .1",
            ":2",
            "class 7 is not among the 2",
        ),
        (exports.write_flat_yolo, "train/bad.txt", "\n", "\n0 25 28 30 16", ":2", "not pixels"),
        (exports.write_flat_yolo, "train/bad.txt", "\n", "\n0 nan .5 .1 .1", ":2", "'nan' is not a valid"),
        (
            exports.write_flat_yolo,
            "train/bad.txt",
            "\n",
            "\n0 .1 .1 .5 .1 .5 .5 .1",
            ":2",
            "pairs of x and y",
        ),
        (exports.write_voc, "Annotations/bad.xml", "<ymax>36</ymax>", "", ":5", "'ymax' is missing"),
        (exports.write_voc, "Annotations/bad.xml", "</object>", "", ":6", "not valid XML"),
        (exports.write_voc, "Annotations/bad.xml", "<width>80", "<width>20", "", "labelled at 20 x 60"),
        (exports.write_labelme, "train/bad.json", '"goose",', '"goose"', ":6", "not valid JSON"),
        (exports.write_labelme, "train/bad.json", "goose", "\\udc80", "", "not valid UTF-8"),
        (
            exports.write_labelme,
            "train/bad.json",
            "rectangle",
            "blob",
            ": shapes[0]",
            "blob is not a LabelMe",
        ),
        (exports.write_cvat, "annotations.xml", 'xtl="10"', 'xtl="ten"', ":7", "'ten' is not a valid"),
        (
            exports.write_roboflow_coco,
            "train/_annotations.coco.json",
            '"category_id": 1',
            '"category_id": 9',
            ": annotations[1], id 1",
            "category_id 9",
        ),
    ],
)
def test_invalid_label_is_reported_and_its_image_is_skipped(
    source, run_import, write_export, file_name, old, new, location, reason
):
    replace_last(write_export(source, EXAMPLES) / file_name, old, new)
    result = run_import(zip_directory(source))
    [diagnostic] = result.record["left_out"]
    assert diagnostic["place"].replace("\\", "/") == f"farm.zip/{file_name}{location}"
    assert reason in diagnostic["detail"]
    assert list(result.images) == ["good"]


@pytest.mark.parametrize(
    ("write_export", "file_name"),
    [(exports.write_voc, "Annotations/bad.xml"), (exports.write_labelme, "train/bad.json")],
)
def test_empty_xml_or_json_file_is_not_a_background(source, run_import, write_export, file_name):
    write_file(write_export(source, EXAMPLES) / file_name, "")
    result = run_import(source, unlabelled="background")
    assert list(result.images) == ["good"]
    assert f"{(source / file_name).name}:1" in result.format_diagnostics("left_out")


def test_normalised_coco_boxes_are_rejected(source, run_rejected_import):
    example = exports.ExampleImage("a.png", exports.make_texture(0), [("goose", (0.1, 0.2, 0.6, 0.7))])
    assert "must be in pixels" in run_rejected_import(exports.write_roboflow_coco(source, [example]))


@pytest.mark.parametrize("name", ["bad.png", "bad.jpg"])
@pytest.mark.parametrize("remaining_fraction", [0, 0.01, 0.7])
def test_truncated_image_is_reported_by_import_and_load(source, run_import, caplog, name, remaining_fraction):
    path = exports.write_voc(source, [EXAMPLES[0], make_goose_image(name, 1)]) / "JPEGImages" / name
    path.write_bytes(path.read_bytes()[: int(remaining_fraction * path.stat().st_size)])
    result = run_import(source)
    assert list(result.images) == ["good"]
    assert f"{name} | images that cannot be read" in result.format_diagnostics("left_out")
    assert len(load_labelled(source).images) == 1
    assert str(path) in caplog.text


def test_unknown_format_never_calls_image_open_which_ultralytics_patches(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "open", lambda *_, **__: pytest.fail("this would install pi-heif"))
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(InputError, match=r"a\.heic: cannot be read \(HEIC"):
        read_picture(tmp_path / "a.heic")


def test_oversized_image_is_rejected_before_decoding(tmp_path):
    content = bytearray(write_file(tmp_path / "a.bmp", exports.make_texture(0)).read_bytes())
    content[18:26] = (60_000).to_bytes(4, "little") * 2
    (tmp_path / "a.bmp").write_bytes(content)
    with pytest.raises(InputError, match="over the limit"):
        read_picture(tmp_path / "a.bmp")


def test_missing_image_is_reported(source, run_import):
    (exports.write_coco(source, EXAMPLES) / "train2017/bad.png").unlink()
    assert "labels whose image is missing | bad.png" in run_import(source).format_diagnostics("left_out")


@pytest.mark.parametrize(
    ("write_export", "file_name", "old", "new", "message"),
    [
        (
            exports.write_coco,
            "annotations/instances_train2017.json",
            '"goose"',
            "goose",
            "instances_train2017.json:5: not valid JSON",
        ),
        (exports.write_cvat, "annotations.xml", "</image>", "", "annotations.xml:9: not valid XML"),
        (exports.write_ultralytics, "data.yaml", "  1:", "\t1:", "data.yaml:5: contains a tab"),
    ],
)
def test_invalid_dataset_level_file_stops_the_import(
    source, run_rejected_import, write_export, file_name, old, new, message
):
    replace_last(write_export(source, EXAMPLES) / file_name, old, new)
    assert message in run_rejected_import(source)


@pytest.mark.parametrize("root", ["annotation", "annotations"])
@pytest.mark.parametrize("is_external", [False, True])
def test_xml_entities_are_rejected(source, tmp_path, run_rejected_import, root, is_external):
    entity = (
        f'SYSTEM "{write_file(tmp_path / "private.txt", "private").as_uri()}"' if is_external else '"goose"'
    )
    write_file(source / "a.png", exports.make_texture(0))
    write_file(source / "a.xml", f"<!DOCTYPE a [<!ENTITY e {entity}>]><{root}><name>&e;</name></{root}>")
    assert "declares XML entities" in run_rejected_import(source)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.json", '{"file_name": ' + "[" * 100_000),
        ("data.yaml", "names: " + "[" * 100_000),
        (
            "data.yaml",
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
            + "names: *a60",
        ),
    ],
    ids=["deep JSON", "deep YAML", "YAML aliases"],
)
def test_excessive_nesting_is_rejected(source, run_rejected_import, name, text):
    write_file(exports.write_flat_yolo(source, EXAMPLES) / name, text)
    assert name in run_rejected_import(source)


@pytest.mark.parametrize(
    "member", ["../escaped.txt", "a/../../escaped.txt", "..\\escaped.txt", "C:/escaped.txt", None]
)
def test_zip_path_traversal_is_rejected(source, tmp_path, run_rejected_import, member):
    with zipfile.ZipFile(archive := zip_directory(exports.write_voc(source, EXAMPLES)), "a") as zip_file:
        zip_file.writestr(member or str(tmp_path / "escaped.txt"), "text")
    assert "a path outside the archive" in run_rejected_import(archive)


def test_zip_with_excessive_compression_ratio_is_rejected(tmp_path, run_rejected_import):
    with zipfile.ZipFile(tmp_path / "oversized.zip", "w", zipfile.ZIP_DEFLATED) as zip_file:
        zip_file.writestr("zeros.txt", bytes(1000))
        zip_file.infolist()[0].file_size = 2**31 - 1
    assert "exceeds the limit for its size" in run_rejected_import(tmp_path / "oversized.zip")


def test_zip_with_wrong_sizes_or_truncation_is_rejected(source, tmp_path, run_rejected_import):
    with zipfile.ZipFile(tmp_path / "wrong_size.zip", "w", zipfile.ZIP_DEFLATED) as zip_file:
        zip_file.writestr("zeros.txt", bytes(100_000))
        zip_file.infolist()[0].file_size = 10
    archive = zip_directory(exports.write_voc(source, EXAMPLES))
    archive.write_bytes(archive.read_bytes()[:-100])
    for path in (tmp_path / "wrong_size.zip", archive):
        assert f"{path.name} cannot be unzipped" in run_rejected_import(path)


def test_each_kind_of_invalid_source_has_its_own_message(source, run_rejected_import):
    assert "does not exist" in run_rejected_import(source)
    write_file(source / "a.png", exports.make_texture(0))
    assert "no labels were recognised for its 1 images" in run_rejected_import(source)
    assert "cannot be read as a video" in run_rejected_import(write_file(source / "a.mp4", "not a video"))


@pytest.mark.parametrize("option", [("--drop", "ugly"), ("--classes", "goose"), ("--every", "0")])
def test_invalid_option_is_named_in_the_error(source, run_rejected_import, option):
    assert " ".join(option) in run_rejected_import(exports.write_voc(source, EXAMPLES), *option)


def test_output_cannot_overlap_user_files(source, tmp_path, run_rejected_import):
    exports.write_coco(source, EXAMPLES)
    assert "overlaps the input" in run_rejected_import(source, out=source / "new")
    assert "overlaps the input" in run_rejected_import(
        source / "annotations/instances_train2017.json", out=source / "new"
    )
    assert "overlaps the input" in run_rejected_import(source, out=tmp_path)
    assert "notes.txt" in run_rejected_import(
        source, out=write_file(tmp_path / "mine/notes.txt", "mine").parent
    )


def test_reimport_replaces_the_previous_import_unless_edited(source, tmp_path, synth, run_rejected_import):
    out = tmp_path / "out"
    assert synth("import", exports.write_voc(source, make_random_images(5)), "--out", out).status == 0
    first = read_directory_tree(out)
    assert synth("import", source, "--out", out).status == 0
    assert read_directory_tree(out) == first

    (source / "Annotations/p4.xml").unlink()
    assert json.loads(synth("import", source, "--out", out, "--json").out)["images"] == 4
    assert synth("verify", out).status == 0
    edited = write_file(next(out.glob("labels/*/p0.txt")), "0 0.5 0.5 0.2 0.2\n")
    assert edited.name in run_rejected_import(source, out=out)


def test_report_escapes_text_from_label_files(source, run_import):
    example = exports.ExampleImage("a.png", exports.make_texture(0), [("<script>x</script>", (5, 5, 9, 9))])
    exports.write_labelme(source, [example, EXAMPLES[1]])
    replace_last(source / "train/bad.json", "rectangle", "<script>y</script>")
    html = (run_import(source).out / "report.html").read_text("utf-8")
    assert "&lt;script&gt;x" in html
    assert "&lt;script&gt;y" in html
    assert "<script>x" not in html
    assert "<script>y" not in html


def test_import_into_a_locked_directory_is_rejected(source, tmp_path, run_rejected_import):
    exports.write_voc(source, EXAMPLES)
    with lock_output_directory(tmp_path / "out"):
        assert "Another process is writing" in run_rejected_import(source, out=tmp_path / "out")


def test_class_count_in_place_of_class_names_is_rejected(source, run_rejected_import):
    write_file(exports.write_flat_yolo(source, EXAMPLES) / "data.yaml", "names: 2\n")
    assert "data.yaml: names must be a list" in run_rejected_import(source)
