import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from synth.datasets.video_writer import open_video_writer
from synth.errors import InputError
from tests.trainers.adapters.test_yolo import write_ultralytics_checkpoint
from tests.trainers.square_datasets import make_frames, write_square_dataset, write_square_detector
from tests.trainers.tiny_public_models import LABELS, mock_model_download, write_tiny_model
from trainers.counting.tracking import AnimalTracker
from trainers.inference import transformers_detector
from trainers.inference.detections import box_iou
from trainers.inference.detector import Detector, open_animal_detector, open_detector
from trainers.inference.public_classes import group_classes, merge_scores, parse_model_classes

IMAGE = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)  # its height is no stride multiple
PIXELS = {"images": IMAGE.astype(np.float32) / 255, "do_rescale": False}  # resizing uint8 would round
ANIMALS = list(range(1, 11))  # indices into LABELS


@pytest.fixture(scope="module")
def detr_directory(tmp_path_factory):
    write_tiny_model(directory := tmp_path_factory.mktemp("detr"))
    return directory


def compute_candidates(detector):
    return detector.backend.forward(detector.prepare_input(IMAGE))[0][0]


def assert_contains_detections(candidates, expected):
    """Assert that each box, label and score of transformers' post-processing is one of `candidates`."""
    assert len(expected["scores"]) >= 10
    for box, label, score in zip(expected["boxes"], expected["labels"], expected["scores"], strict=True):
        differences = candidates[:, [0, 1, 2, 3, 4 + label]] - [*box.tolist(), float(score)]
        assert (np.abs(differences) < [0.02] * 4 + [0.002]).all(axis=1).any()


def mark_slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.mark.parametrize(
    "model_type",
    ["detr", "rt_detr", "d_fine", *mark_slow("rt_detr_v2", "conditional_detr", "deformable_detr")],
)
def test_candidates_match_the_post_processing_of_transformers(tmp_path, model_type):
    model, processor = write_tiny_model(tmp_path, model_type)
    with torch.no_grad():
        outputs = model(**processor(**PIXELS, do_resize="height" in processor.size, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, 0, [IMAGE.shape[:2]])
    detector = open_detector(tmp_path, "cpu", model_classes=LABELS)
    assert_contains_detections(compute_candidates(detector), expected)
    assert (detector.card.classes, detector.card.needs_nms) == (LABELS, False)


@pytest.mark.parametrize("model_type", ["owlv2", *mark_slow("owlvit")])
def test_owl_scores_each_prompt_and_removes_its_padding(tmp_path, model_type):
    model, processor = write_tiny_model(tmp_path, model_type)
    with torch.no_grad():
        outputs = model(**processor(text=[["pig", "white goose"]], **PIXELS, return_tensors="pt"))
    (expected,) = processor.image_processor.post_process_object_detection(outputs, -1, [IMAGE.shape[:2]])
    detector = open_detector(tmp_path, "cpu", model_classes=["pig", "white goose=goose"])
    assert_contains_detections(compute_candidates(detector), expected)
    assert detector.card.classes == ("pig", "goose")
    for model_classes, message in (((), "needs text prompts"), (["a" * 20], "exceed 16 tokens")):
        with pytest.raises(InputError, match=message):
            open_detector(tmp_path, "cpu", model_classes=model_classes)


def test_grounding_dino_scores_each_prompt_by_its_own_tokens(tmp_path):
    model, processor = write_tiny_model(tmp_path, "grounding-dino")
    prompts = ["Piglet", "white goose", "cow"]
    inputs = processor(images=IMAGE, text=prompts, do_resize=False, return_tensors="pt")
    with torch.no_grad():
        outputs = model(**inputs)
    (expected,) = processor.image_processor.post_process_object_detection(outputs, -1, [IMAGE.shape[:2]])
    tokens = processor.tokenizer.convert_ids_to_tokens(inputs["input_ids"][0])
    columns = [list(map(tokens.index, words)) for words in (["pig", "##let"], ["white", "goose"], ["cow"])]
    scores = [outputs.logits[0, :, indices].sigmoid().amax(1) for indices in columns]
    candidates = compute_candidates(open_detector(tmp_path, "cpu", model_classes=prompts))
    np.testing.assert_allclose(candidates, np.column_stack([expected["boxes"], *scores]), atol=0.002)


def test_boxes_are_relative_to_the_padded_input_of_a_fine_tuned_detr(tmp_path):
    sizes = {"size": {"max_height": 64, "max_width": 64}, "pad_size": {"height": 64, "width": 64}}
    model, processor = write_tiny_model(tmp_path, **sizes)
    with torch.no_grad():
        outputs = model(**processor(images=IMAGE, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, 0, [(64, 64)])
    assert_contains_detections(compute_candidates(open_detector(tmp_path, model_classes=LABELS)), expected)


def test_ultralytics_checkpoint_matches_ultralytics_and_merges_classes(tmp_path):
    reference = write_ultralytics_checkpoint(tmp_path / "best.pt", "yolo11n")
    torch.save({"model": reference, "train_args": {"imgsz": [64, 96]}}, tmp_path / "best.pt")
    detector = open_detector(tmp_path / "best.pt", "cpu", model_classes=["goose=bird", "duck=bird"])
    with torch.no_grad():
        expected = reference(torch.from_numpy(detector.prepare_input(IMAGE)))[0][0].T.numpy()
    candidates = compute_candidates(detector)
    np.testing.assert_allclose(candidates[:, 2:4] - candidates[:, :2], expected[:, 2:4], rtol=0.02)
    np.testing.assert_allclose(candidates[:, 4], expected[:, 5:].max(axis=1), rtol=0.02)
    assert (detector.card.classes, detector.card.needs_nms) == (("bird",), True)
    assert detector.card.tiling.input_px == 96


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ((), {"animal": ANIMALS}),
        (["pig"], {"pig": ANIMALS}),
        (["Cows", "person"], {"Cows": [6], "person": [0]}),
        ("animal=cow", {"cow": ANIMALS}),
        ({"sheep": "pig", "dog": "Pig"}, {"pig": [5, 3]}),
        (["dog", "animal=sheep"], {"dog": [3], "sheep": [1, 2, *range(4, 11)]}),
    ],
)
def test_classes_are_selected_renamed_and_merged(option, expected):
    assert group_classes(LABELS, parse_model_classes(option)) == expected


def test_model_without_coco_classes_keeps_its_own_by_default():
    assert group_classes(["cow", "calf"], []) == {"cow": [0], "calf": [1]}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["lie", "stand"], "no class lie or stand.*It has 12: person, bird"),
        (["cow", "calf"], "no class calf"),
        (["shep=pig"], "no class shep"),
        (["cow="], "write NAME or OLD=NEW"),
        (["cow=pig,dog=pig"], "spaces between items"),
        (["cow=pig", "Cow=goat"], "two different names"),
    ],
)
def test_invalid_model_classes_are_rejected(option, message):
    with pytest.raises(InputError, match=message):
        group_classes(LABELS, parse_model_classes(option))


@pytest.mark.parametrize(("is_softmax", "expected"), [(True, 0.7), (False, 0.4)])
def test_merged_score_is_the_softmax_sum_or_the_sigmoid_maximum(is_softmax, expected):
    merged = merge_scores(np.array([[[1, 2, 3, 4, 0.3, 0.2, 0.4]]]), {"pig": [0, 2]}, is_softmax)
    assert merged.ravel().tolist() == pytest.approx([1, 2, 3, 4, expected])


def test_default_detector_suppresses_duplicates_of_merged_classes(monkeypatch):
    mock_model_download(monkeypatch)
    detector = open_animal_detector("pig", "cpu")
    candidates = np.array([[[0, 0, 20, 20, 0.9], [1, 0, 21, 20, 0.8], [30, 0, 50, 20, 0.75]]], np.float32)
    detections = Detector(replace(detector.backend, forward=lambda _: [candidates])).detect(IMAGE)
    assert (detector.card.classes, detections.boxes[:, 0].tolist()) == (("pig",), [0, 30])
    metadata = detector.card.model_copy(update={"nms_iou": 0.95})
    backend = replace(detector.backend, run_metadata=metadata, forward=lambda _: [candidates])
    assert len(Detector(backend).detect(IMAGE)) == 3
    boxes = detector.detect(IMAGE, confidence=0).xywh
    assert len(boxes) and np.triu(box_iou(boxes, boxes), 1).max() <= detector.card.nms_iou


@pytest.mark.parametrize(("confidence", "expected_lefts"), [(0.1, [0, 30]), (0.7, [0])])
def test_tracker_starts_tracks_at_the_confidence_of_a_public_model(
    detr_directory, confidence, expected_lefts
):
    backend = open_detector(detr_directory, "cpu").backend
    candidates = np.array([[[0, 0, 20, 20, 0.75], [30, 0, 50, 20, 0.15]]], np.float32)
    metadata = backend.run_metadata.model_copy(update={"confidence": confidence})
    detector = Detector(replace(backend, run_metadata=metadata, forward=lambda _: [candidates]))
    tracker = AnimalTracker(15)
    tracker.track_image(detector, IMAGE)
    assert [box.left for box in tracker.track_image(detector, IMAGE)] == expected_lefts


def test_tiles_and_the_overview_have_the_input_size(detr_directory):
    backend, shapes = open_detector(detr_directory, "cpu", input_px=96, tiles=3).backend, []
    Detector(replace(backend, forward=lambda x: shapes.append(x.shape[2:]) or backend.forward(x))).detect(
        IMAGE
    )
    assert shapes == [(96, 96)] * 6 + [(60, 96)]


def test_commands_write_under_the_working_directory(synth, tmp_path, monkeypatch):
    mock_model_download(monkeypatch)
    monkeypatch.chdir(tmp_path)
    write_square_dataset(tmp_path / "photos", make_frames(2), classes=("geese",))
    with open_video_writer(tmp_path / "gate.mp4", 64, 40, 10) as write_frame:
        write_frame(IMAGE)
    result = synth("evaluate", "hf:farm/detr", "photos", "--classes", "geese=goose", "--tiles", 2, "--json")
    metrics = json.loads(result.out)
    assert (metrics["by_class"][0]["group"], metrics["input"]) == ("goose", "112 px in tiles of 64 px")
    arguments = "gate.mp4", "--line", "0,20,64,20", "--model", "hf:farm/detr", "--model-classes", "animal=pig"
    assert synth("count", *arguments).status == 0
    assert {path.as_posix() for path in (p.relative_to(tmp_path) for p in tmp_path.glob("*/*/*.json"))} == {
        "evaluations/photos/metrics.json",
        "counts/gate/events.json",
    }


def test_failed_download_gives_one_message_and_writes_nothing(synth, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    dataset = write_square_dataset(tmp_path / "photos", make_frames(1))
    result = synth("evaluate", "hf:farm/missing", dataset, "--out", tmp_path / "out")
    assert (result.status, result.err.count("Cannot download hf:farm/missing")) == (1, 1)
    assert "Traceback" not in result.err and not (tmp_path / "out").exists()


def test_download_requests_no_code_or_pickles(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        transformers_detector, "snapshot_download", lambda *a, **k: calls.append((a, k)) or ""
    )
    transformers_detector.download_repository("farm/detr@v2")
    assert calls == [
        (("farm/detr",), {"revision": "v2", "allow_patterns": ["*.json", "*.safetensors", "*.txt"]})
    ]


def update_config(directory, name="config.json", **fields):
    (directory / name).write_text(json.dumps(json.loads((directory / name).read_text()) | fields))


def remove_classifier(directory):
    tensors = load_file(path := directory / "model.safetensors")
    save_file({name: value for name, value in tensors.items() if "class_labels" not in name}, path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: (path / "model.safetensors").rename(path / "pytorch_model.bin"), "no .safetensors"),
        (lambda path: (path / "model.safetensors").write_bytes(b"\0" * 9), "cannot be loaded"),
        (lambda path: (path / "config.json").write_text("[]"), "cannot be loaded"),
        (lambda path: (path / "preprocessor_config.json").unlink(), "cannot be loaded"),
        (lambda path: update_config(path, model_type="bert"), "model_type bert"),
        (remove_classifier, "2 tensors are missing"),
    ],
)
def test_unusable_directory_is_rejected(detr_directory, tmp_path, damage, message):
    damage(directory := shutil.copytree(detr_directory, tmp_path / "model"))
    with pytest.raises(InputError, match=message):
        open_detector(directory, "cpu")


def test_code_that_the_config_names_is_not_executed(detr_directory, tmp_path):
    directory = shutil.copytree(detr_directory, tmp_path / "model")
    (directory / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    classes = dict.fromkeys(
        ["AutoConfig", "AutoModelForObjectDetection", "AutoImageProcessor"], "custom.Model"
    )
    update_config(directory, auto_map=classes, attn_implementation="unknown_kernel")
    update_config(directory, "preprocessor_config.json", auto_map=classes)
    assert open_detector(directory, "cpu").card.classes == ("animal",)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_px": 100}, "multiple of 32"),
        ({"input_px": 0}, "multiple of 32"),
        ({"tiles": 0}, "from 1 to 16"),
    ],
)
def test_invalid_tiling_is_rejected(detr_directory, options, message):
    with pytest.raises(InputError, match=message):
        open_detector(detr_directory, "cpu", **options)


def test_export_rejects_the_options_of_public_detectors(tmp_path):
    with pytest.raises(InputError, match="apply only to a public detector"):
        open_detector(write_square_detector(tmp_path / "squares.onnx"), tiles=2)
