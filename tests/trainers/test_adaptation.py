"""`synth train --unlabelled`, with an exact detector of squares as the teacher."""

import pytest

import trainers
from synth.datasets.folder import open_dataset
from synth.errors import InputError
from synth.importing.load import load_labelled
from tests.trainers.fast_training import (
    FAST_SETTINGS,
    build_fast_options,
    interrupt_second_stage,
    read_weight_bytes,
    write_sim_and_real,
)
from tests.trainers.square_datasets import (
    make_frames,
    snapshot_directory,
    write_square_dataset,
    write_square_detector,
)
from trainers.adapters import save_untrained_run
from trainers.adapters.weights import load_tensors
from trainers.image_identity import compute_file_digest
from trainers.provenance import ProvenanceEntry, read_provenance, write_provenance
from trainers.tiling import Tiling


@pytest.fixture
def options(tmp_path):
    sim, real = write_sim_and_real(tmp_path)
    footage = write_square_dataset(tmp_path / "footage", make_frames(5), seed=2000)
    (footage / "annotations.json").unlink()
    return {
        "out": tmp_path / "run",
        "sim": sim,
        "real": real,
        "unlabelled": footage,
        "teacher": write_square_detector(tmp_path / "teacher.onnx"),
        "init": "scratch",
        "device": "cpu",
        "settings": {"real_steps": 2, "batch": 4, "nms_iou": 0.45},
    }


def test_model_labelled_frames_are_trained_on_recorded_and_reused(options):
    metadata, run = trainers.train("detect", **options), options["out"]
    frames = open_dataset(run / "pseudo_labels").images
    assert sorted(len(frame.annotations) for frame in frames) == [1, 2, 3, 4, 5]
    assert ([stage.name for stage in metadata.stages], metadata.nms_iou) == (["real"], 0.45)
    provenance = read_provenance(run)
    assert [source.real for source in provenance.sources] == [False, False, True]
    assert len(provenance.find_training_images(frames)) == 5

    weights = read_weight_bytes(run)
    assert trainers.train("detect", **options) == metadata
    with pytest.raises(InputError, match="other unlabelled data"):
        trainers.train("detect", **options | {"unlabelled": None, "teacher": None})
    (run / "pseudo_labels").rename(run / "moved")
    with pytest.raises(InputError, match="pseudo_labels is missing"):
        trainers.train("detect", **options)
    assert read_weight_bytes(run) == weights


def test_run_without_footage_is_rejected_before_labelling(options):
    (label_directory := options["out"] / "pseudo_labels").mkdir(parents=True)  # as a failed teacher leaves it
    (options["out"] / "plan.json").write_text('{"sim data": ""}')
    with pytest.raises(InputError, match="started without --unlabelled"):
        trainers.train("detect", **options)
    assert not any(label_directory.iterdir())


def test_merged_val_split_and_teacher_trained_on_test_images_are_reported(synth, options, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    teacher, images = options["out"].with_name("teacher"), load_labelled(options["real"]).images
    save_untrained_run(teacher, ["goose"], Tiling.without_tiles(64), "detect")
    digests = [compute_file_digest(image.path) for image in images]
    write_provenance(teacher, [ProvenanceEntry(path="", real=False, digests=digests)])
    monkeypatch.setattr("trainers.adaptation.add_pseudo_labels", interrupt)
    result = synth(
        *("train", "detect", "--real", options["real"], "--out", options["out"], *build_fast_options()),
        *("--teacher", teacher, "--unlabelled", *options["unlabelled"].glob("*.png")),
    )
    assert "Training on the 2 real val images too" in result.err
    assert "was trained on 2 of the test images" in result.err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unlabelled": None}, "has nothing to label"),
        ({"settings": {"batch": 2}}, "batch=2 cannot mix"),
        ({"settings": {"architecture": "yolo99"}}, "yolo99 is unknown"),
        ({"sim": None, "real": None}, "no training data"),
    ],
)
def test_invalid_options_are_rejected_before_labelling(options, changes, message):
    with pytest.raises(InputError, match=message):
        trainers.train("detect", **options | changes)
    assert not options["out"].exists()


def test_output_directory_with_other_files_is_unchanged(options):
    (directory := options["out"]).mkdir()
    (directory / "notes.txt").write_text("notes")
    before = snapshot_directory(directory)
    with pytest.raises(InputError, match="already contains notes"):
        trainers.train("detect", **options)
    assert snapshot_directory(directory) == before


def test_small_preset_resumes_to_the_same_weights_and_keeps_its_frozen_layers(options, tmp_path, monkeypatch):
    initial, run = tmp_path / "initial", options["out"]
    save_untrained_run(
        initial, ["goose"], Tiling.without_tiles(64), "detect", backbone="mobilenetv3_large_100"
    )
    options |= {"unlabelled": None, "teacher": None, "init": initial, "preset": "small"}
    options["settings"] = FAST_SETTINGS | {"pretrain": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_second_stage(patch, run)
        trainers.train("detect", **options)
    trainers.train("detect", **options)
    trainers.train("detect", **options | {"out": tmp_path / "uninterrupted"})
    assert read_weight_bytes(run) == read_weight_bytes(tmp_path / "uninterrupted")
    before, after = (load_tensors(directory / "weights.safetensors")[0] for directory in (initial, run))
    names = ("conv_stem", "blocks.2.2.conv_pwl", "blocks.3.0.conv_pw")
    keys = (f"model.0.features.{name}.weight" for name in names)
    assert [before[key].allclose(after[key]) for key in keys] == [True, True, False]
