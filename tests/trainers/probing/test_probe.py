import json
import shutil
from pathlib import Path

import pytest

from synth.datasets.annotations import Annotation, Category, Dataset, LabelledImage
from synth.datasets.folder import open_dataset
from synth.datasets.manifest import read_manifest
from synth.errors import InputError
from synth.fitting.reference_images import add_image_digests
from synth.importing.load import load_labelled
from tests.trainers.square_datasets import make_frames, snapshot_directory, write_square_dataset
from trainers import probe
from trainers.probing.inputs import ProbeCandidate, resolve_candidates, select_real_images

pytestmark = pytest.mark.usefixtures("reuse_workers")

HTML = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def limit_training(monkeypatch):
    """No test here depends on the accuracy of the probe's detector."""
    monkeypatch.setattr("trainers.probing.probe.MAX_STEPS", 10)
    monkeypatch.setattr("trainers.probing.bench.MIN_VIEWS", 16)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    for seed, (split, count) in enumerate({"train": 6, "val": 3, "test": 4}.items()):
        write_square_dataset(root / split, make_frames(count), classes=["Gans"], seed=100 * seed)
    return root


@pytest.fixture(scope="module")
def images(real):
    return load_labelled(real).images


def get_split_paths(images, split):
    return [image.path for image in images if image.split == split]


def test_recipe_can_be_a_mapping(real, tiny):
    recipe = {"extends": "landes_dense", "camera": {"veil": 0.25}}
    probe(recipe, real, settings=tiny, frames=2, seeds=1, workers=1)
    [directory] = Path("probes/renders").iterdir()
    assert read_manifest(directory).recipe["camera"]["veil"] == [0.25, 0.25]
    assert Path("probes/landes_dense.html").is_file()


def test_sweep_is_ranked_renders_once_and_does_not_modify_real_images(synth, real, tiny):
    before = snapshot_directory(real)
    arguments = [
        "probe",
        "landes_dense",
        "--real",
        real,
        "--frames",
        2,
        "--seeds",
        2,
        "--workers",
        1,
        "--json",
    ]
    arguments += [argument for setting in tiny for argument in ("--set", setting)]
    result = synth(*arguments, "--sweep", "labels.box_scale=0.5")
    summary = json.loads(result.out)
    rows = {row["name"]: row for row in summary["rows"]}
    assert (result.status, summary["splits"], summary["photos"]) == (0, ["train", "val"], 9)
    assert rows.keys() == {"landes_dense", "labels.box_scale = 0.5"}
    assert [row["ap50"] for row in rows.values()] == sorted(
        (row["ap50"] for row in rows.values()), reverse=True
    )
    assert rows["landes_dense"]["change"] is None
    assert rows["labels.box_scale = 0.5"]["change"]["noise"] is not None
    assert "Nearest rendered neighbours" in Path("probes/landes_dense.html").read_text()
    (directory,) = Path("probes/renders").iterdir()
    assert json.loads((directory / "manifest.json").read_text())["labels"]["box_scale"] == 1

    mtimes = {image.path: image.path.stat().st_mtime_ns for image in open_dataset(directory).images}
    (repeated_row,) = json.loads(synth(*arguments).out)["rows"]
    assert repeated_row["ap_by_seed"] == rows["landes_dense"]["ap_by_seed"]
    assert {path: path.stat().st_mtime_ns for path in mtimes} == mtimes
    assert snapshot_directory(real) == before


def test_report_is_written_outside_the_dataset_and_escapes_names(synth, rendered):
    real = write_square_dataset(
        Path(HTML), {f"{HTML}{name}": frame for name, frame in make_frames(5).items()}
    )
    before = snapshot_directory(rendered)
    result = synth("report", rendered, "--real", real)
    report_path = Path("probes", f"{rendered.name}.html")
    assert result.status == 0
    assert str(report_path) in result.out
    assert "&lt;img src=x" in report_path.read_text()
    assert HTML not in report_path.read_text()
    assert snapshot_directory(rendered) == before


def test_transfer_table_on_the_test_split_has_all_rows_and_writes_no_report(synth, rendered, real):
    result = synth("probe", rendered, "--real", real, "--shots", 4, "--split", "test", "--seeds", 1)
    row_names = [line.split("  ")[0] for line in result.out.splitlines()[3:7]]
    assert row_names == ["4 real", "9 real", str(rendered), f"{rendered} + 4 real"]
    assert "on 4 real images" in result.out
    assert "This is the test split" in result.out
    assert not list(Path().iterdir())


def test_images_used_by_fit_are_not_scored_and_are_sampled_first_for_shots(images, real):
    fitted = get_split_paths(images, "train")[2:4]
    selection = select_real_images(images, real, None, add_image_digests("", fitted), None)
    assert {image.path for image in selection.scored} == {
        *get_split_paths(images, "train"),
        *get_split_paths(images, "val"),
    } - {*fitted}
    selection = select_real_images(images, real, None, add_image_digests("", fitted), 3)
    assert [image.path for image in selection.scored] == get_split_paths(images, "val")
    assert {*fitted} < {image.path for image in selection.few_shot} < {*get_split_paths(images, "train")}
    assert (
        "used 2 real images"
        in select_real_images(images, real, "test", add_image_digests("", fitted), 1).warnings[-1]
    )


def test_probe_fails_before_rendering_if_fit_used_all_train_and_val_images(synth, images, real):
    fitted = add_image_digests("", get_split_paths(images, "train") + get_split_paths(images, "val"))
    Path("fitted.yaml").write_text(f"extends: landes_dense\nfitted_on: {fitted}\n")
    result = synth("probe", "landes_dense", "--real", real, "--sweep", "fitted.yaml")
    assert result.status == 2
    assert "No images to score on: `synth fit` used every image" in result.err
    assert "--split test" in result.err
    assert not Path("probes").exists()


def make_image(class_name, split="train"):
    return LabelledImage(
        Path(f"{class_name}.png"), 64, 64, (Annotation(class_name, (0, 0, 9, 9), 81),), split=split
    )


def test_rendered_ducks_are_not_trained_as_geese(synth, rendered, monkeypatch):
    ducks = Dataset((Category("duck"), Category("goose")), (make_image("duck"),))
    monkeypatch.setattr(ProbeCandidate, "load_frames", lambda *_: ducks)
    geese = write_square_dataset(Path("geese"), make_frames(5), classes=["goose"])
    result = synth("probe", rendered, "--real", geese)
    assert result.status == 2
    assert f"No frame of {rendered} has a labelled goose" in result.err


def test_real_ducks_are_not_used_as_few_shot_geese():
    images = make_image("duck"), make_image("goose", "val")
    with pytest.raises(InputError, match="none of those sampled has a box of a scored class"):
        select_real_images(images, Path("real"), None, "", shots=1)


def test_sweep_accepts_values_recipes_and_datasets_and_renders_video_as_stills(rendered):
    sweep = ["animals.count=3,[4, 6]", f"landes_passage,{rendered}"]
    base, fixed_count, count_range, video, dataset = resolve_candidates(
        "landes_dense", [], sweep, 7, 5, Path("renders")
    )
    assert (fixed_count.recipe["animals"]["count"], count_range.recipe["animals"]["count"]) == (
        [3, 3],
        [4, 6],
    )
    assert (base.recipe["seed"], video.recipe["frames"], video.recipe["video"]["clip_frames"]) == (5, 7, 1)
    assert len({candidate.directory for candidate in (base, fixed_count, count_range, video, dataset)}) == 5
    assert [image.path.stem for image in dataset.load_frames(3, 1).images] == ["000000", "000001", "000002"]
    with pytest.raises(InputError, match=r"animals\.cuont"):
        resolve_candidates("landes_dense", [], ["animals.cuont=1,2"], 7, None, Path("renders"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "copy"], "inside the dataset"),
        (["--out", "copy/report.html"], "inside the dataset"),
        (["--out", "photos/probes"], "overlaps the input"),
        (["--out", "mine.html"], "will not be overwritten"),
        (["--set", "animals.count=3"], "is already rendered"),
        (["--sweep", "animals.count=3,4"], "is already rendered"),
        (["--sweep", "photos"], "has no manifest.json"),
        (["--real", "photos/annotations.json", "--out", "photos/probes"], "overlaps the input"),
        (["--real", "copy"], "cannot be scored on itself"),
        (["--real", "mine.html"], "mine.html: "),
        (["--seeds", 0], "--seeds 0: must be from 1"),
        (["--split", "tset"], "choose from train, val, test"),
        (["--classes", "swan=goose"], "--classes names swan"),
        ([], "--classes 'duck='"),
    ],
)
def test_invalid_input_reports_an_error_and_writes_nothing(synth, rendered, arguments, message):
    shutil.copytree(rendered, "copy")
    write_square_dataset(
        Path("photos"), {name: [*frame, (1, 50, 50)] for name, frame in make_frames(5).items()}
    )
    Path("mine.html").write_text("my notes")
    before = snapshot_directory(Path())
    result = synth("probe", "copy", "--real", "photos", *arguments)
    assert result.status == 2
    assert message in result.err
    assert snapshot_directory(Path()) == before
