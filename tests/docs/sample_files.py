"""Creates small versions of the input files that the docs assume, when a step first names them."""

import ast
import re
import shutil
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import OpenEXR
from PIL import Image

import synth
import trainers
from synth.datasets.manifest import MANIFEST_FILE, read_manifest
from synth.datasets.masks import encode_mask
from synth.datasets.video_writer import open_video_writer
from synth.recipes.inheritance import list_bundled_names
from tests.docs.pages import find_code_blocks
from tests.synth.importing import exports

FRAME_SIZE = 1280, 720


def find_input_names(step):
    """Return a step's arguments that may be input paths, excluding its outputs."""
    if not step.code:
        return [
            argument
            for previous, argument in zip(step.arguments, step.arguments[1:], strict=False)
            if previous != "--out"
        ]
    nodes = list(ast.walk(ast.parse(step.code)))
    written = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "out"]
    return [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in written]


def create_input_files(names):
    """Create the files among `names` that match FILE_WRITERS, in the current directory."""
    for name in names:
        write = next((write for pattern, write in FILE_WRITERS.items() if re.fullmatch(pattern, name)), None)
        if write and not Path(name).exists():
            write(Path(name))


def create_input_artifacts(names, cache_directory):
    """Create the datasets, runs and labelled images among `names`, reusing those in `cache_directory`."""
    classes = ("goose",)
    for name in names:
        path = Path(name.removesuffix(f"/{MANIFEST_FILE}"))
        if not path.exists():
            _create_artifact(path, cache_directory, classes)
        if (path / MANIFEST_FILE).is_file():  # later image directories use this dataset's classes
            classes = tuple(category.name for category in read_manifest(path).categories)


def _create_artifact(path, cache_directory, classes):
    name = path.as_posix()
    if name in ("photos", "new_photos", "geese", "holsteins", "cow_masks"):
        _write_labelled_images(path, classes)
    elif name == "footage":
        path.mkdir()
        _write_pen_video(path / "pen.mp4")
    elif name == "pigs":
        _write_labelled_images(path, ("pig",))
    elif name in ("DIR", "tonight", "last_week"):
        shutil.copytree(_get_dataset(cache_directory, "landes_dense"), path)
    elif path.parent.name == "datasets" and path.name in list_bundled_names("recipes"):
        shutil.copytree(_get_dataset(cache_directory, path.name), path)
    elif name in ("runs/geese", "runs/farm", "worth/seed-0/sim-only"):
        shutil.copytree(_get_run(cache_directory), path)
    elif fnmatchcase(path.name, "geese-int8.xml"):
        if not (cache_directory / "export").exists():  # not quantised, which takes much longer
            trainers.export(_get_run(cache_directory), cache_directory / "export" / path.name)
        shutil.copytree(cache_directory / "export", path.parent, dirs_exist_ok=True)


def _get_dataset(cache_directory, recipe):
    if not (cache_directory / recipe).exists():
        assert not synth.render(recipe, cache_directory / recipe).failures
    return cache_directory / recipe


def _get_run(cache_directory):
    if not (cache_directory / "run").exists():
        trainers.train(
            real=_write_labelled_images(cache_directory / "photos", ("goose",)), out=cache_directory / "run"
        )
    return cache_directory / "run"


def _write_labelled_images(path, classes):
    from tests.trainers.square_datasets import make_annotation, make_frames, write_square_dataset
    from tests.trainers.stub_mask_model import make_square_mask  # these load torch

    frames = {
        name: (
            squares,
            [
                make_annotation(
                    (number + index) % len(classes), x, y, segmentation=encode_mask(make_square_mask(x, y))
                )
                for index, (_, x, y) in enumerate(squares)
            ],
        )
        for number, (name, squares) in enumerate(make_frames(12).items())
    }
    return write_square_dataset(path, frames, classes=classes)


def _make_background(size):
    return cv2.resize(np.random.default_rng(0).integers(60, 200, (18, 32, 3), np.uint8), size)


def _write_video(path):
    with open_video_writer(path, *FRAME_SIZE, fps=10) as append:
        for number in range(3):
            append(np.roll(_make_background(FRAME_SIZE), 100 * number, axis=0))


def _write_pen_video(path):
    from tests.trainers.square_datasets import draw_squares, make_square_grid

    with open_video_writer(path, 128, 128, fps=1) as append:
        for index in range(40):
            append(draw_squares(make_square_grid(1 + index % 5), (128, 128), seed=100 + index))


def _write_corrections(path):
    """Write the CVAT export of `to_label`, in which a box was drawn on each of the first five frames."""
    root = ElementTree.parse("to_label/annotations.xml").getroot()
    for image in root.findall("image")[:5]:
        ElementTree.SubElement(
            image, "box", label="goose", source="manual", xtl="3", ytl="3", xbr="11", ybr="11"
        )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("annotations.xml", ElementTree.tostring(root))


def _write_cvat_track(path):
    boxes = "".join(
        f'<box frame="{index}" outside="0" xtl="9" ytl="9" xbr="99" ybr="99"/>' for index in range(3)
    )
    meta = "<original_size><width>{}</width><height>{}</height></original_size>".format(*FRAME_SIZE)
    exports.write_file(path, exports.format_cvat_xml(f'<track id="1" label="goose">{boxes}</track>', meta))


def _write_farm_recipe(path):
    path.write_text(find_code_blocks("docs/recipes.md", "yaml")[0].text, encoding="utf-8")


def _write_duck_species(path):
    steps = find_code_blocks("docs/species.md", "yaml")[:3]
    path.write_text("".join(block.text for block in steps), encoding="utf-8")


def _write_barn_recipe(path):
    create_input_files(["my_duck.yaml"])
    path.write_text(find_code_blocks("docs/species.md", "yaml")[3].text, encoding="utf-8")


SKY = np.ones((32, 64, 3), np.float32)
FILE_WRITERS = {
    r"my[_ ]farm\.yaml": _write_farm_recipe,
    r"my_duck\.yaml": _write_duck_species,
    r"my_barn\.yaml": _write_barn_recipe,
    r"\w+\.jpg": lambda path: Image.fromarray(_make_background((1920, 1080))).save(path),
    r"rails\.png": lambda path: Image.fromarray(np.eye(108, 192, dtype=np.uint8) * 255).save(path),
    r"\w+\.hdr": lambda path: cv2.imwrite(str(path), SKY),
    r"\w+\.exr": lambda path: OpenEXR.File({}, {"RGB": SKY}).write(str(path)),
    r"(gate|yard)\.mp4": _write_video,
    r"pen\.mp4": _write_pen_video,
    r"corrected\.zip": _write_corrections,
    r"gate\.txt": lambda path: exports.write_file(
        path, "".join(f"{n},1,600,{9 * n},60,60\n" for n in range(1, 72))
    ),
    r"by_eye\.csv": lambda path: exports.write_file(path, "in,out\n1,0\n"),
    r"annotations\.xml": _write_cvat_track,
    r"export\.zip": lambda path: exports.zip_directory(
        exports.write_roboflow_yolo(Path(path.stem), exports.make_random_images(12))
    ),
    r"photos/": lambda path: _write_labelled_images(path, ("Gans", "person")),
}
