import json
import subprocess
import sys

from tests.synth.datasets.videos import write_video
from tests.trainers.square_datasets import draw_squares, write_square_detector
from trainers.counting.tracking import AnimalTracker
from trainers.devices import TRAIN_PACKAGES
from trainers.exporting.converters import write_openvino
from trainers.inference.backends import import_optional
from trainers.inference.detections import Detections
from trainers.tiling import Tiling


def make_detections(*lefts_and_scores, class_index=0):
    boxes = [(left, 10, left + 40, 50) for left, _ in lefts_and_scores]
    return Detections.from_arrays(boxes, [score for _, score in lefts_and_scores], [class_index] * len(boxes))


def test_duplicate_box_starts_no_track_but_a_neighbour_does():
    detections = make_detections((10, 0.9), (18, 0.8), (35, 0.7))
    tracker = AnimalTracker(15)
    assert tracker.update_tracks(detections) == []
    for _ in range(3):
        assert [box.left for box in tracker.update_tracks(detections)] == [10, 35]
    assert tracker.update_tracks(make_detections()) == []


def test_two_confident_boxes_keep_their_tracks_while_they_pass_each_other():
    tracker, lefts_by_id = AnimalTracker(30), {}
    for step in range(31):
        for box in tracker.update_tracks(make_detections((3 * step, 0.9), (91 - 3 * step, 0.85))):
            lefts_by_id.setdefault(box.track_id, []).append((box.left, box.score))
    assert sorted(lefts_by_id.values()) == [
        [(3 * step, 0.9) for step in range(1, 31)],
        [(91 - 3 * step, 0.85) for step in range(1, 31)],
    ]


def test_box_with_a_middling_score_starts_a_track_only_if_it_is_isolated():
    tracker = AnimalTracker(15)
    for _ in range(2):
        boxes = tracker.update_tracks(make_detections((10, 0.9), (35, 0.3), (200, 0.3)))
    assert [(box.left, box.score) for box in boxes] == [(10, 0.9), (200, 0.3)]


def test_low_score_box_continues_a_track_but_starts_none():
    tracker = AnimalTracker(15)
    tracker.update_tracks(make_detections((10, 0.9)))
    for _ in range(2):
        (box,) = tracker.update_tracks(make_detections((200, 0.2), (12, 0.15), class_index=2))
    assert (box.track_id, box.left, box.score, box.class_index) == (1, 12, 0.15, 2)


def test_ids_are_not_reused_after_clearing():
    tracker, track_ids = AnimalTracker(15), []
    for _ in range(3):
        for _ in range(2):
            track_ids += [
                box.track_id for box in tracker.update_tracks(make_detections((10, 0.9), (90, 0.9)))
            ]
        tracker.clear_tracks()
    assert track_ids == [1, 2, 3, 4, 5, 6]


def test_exports_count_without_the_train_extra_or_blender(tmp_path):
    frames = [draw_squares([(0, 20, 10 + 2 * index)], (64, 64)) for index in range(20)]
    write_video(tmp_path / "gate.avi", frames, "ffv1", "bgr0", fps=15)
    model = write_square_detector(tmp_path / "model.onnx", Tiling.without_tiles(64))
    graph = import_optional("onnx").load(model)
    write_openvino(graph, {entry.key: entry.value for entry in graph.metadata_props}, tmp_path / "model.xml")
    program = f"""
import sys
sys.modules.update(dict.fromkeys({(*TRAIN_PACKAGES, "lap", "onnx", "bpy")}))
from herdsynth.cli import main
for model in ("model.onnx", "model.xml"):
    sys.argv = ["synth", "count", "gate.avi", "--model", model, "--line", "0,32,64,32", "--out", model[6:]]
    assert main() == 0
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    for name in ("onnx", "xml"):
        totals = json.loads((tmp_path / name / "events.json").read_text())
        assert (totals["in"], totals["out"]) == (1, 0)
