from dataclasses import replace

import numpy as np
import pytest
import torch

from synth.errors import InputError
from tests.trainers.adapters.test_yolo import BATCH, IMAGES
from trainers.adapters import get_network_class
from trainers.adapters.profiles import get_profile
from trainers.adapters.yolo.design import FAMILY_DIRECTORIES, HEAD_SPECS, YoloDesign, load_stock_design
from trainers.adapters.yolo.loss import LOSSES_BY_HEAD
from trainers.rotated_boxes import compute_bounds, compute_corners

TASKS = ("segment", "pose", "obb")
CLASSES = ["cow", "goose"]
ARCHITECTURES = ["yolo26n", *(pytest.param(name, marks=pytest.mark.slow) for name in ("yolo11n", "yolov8n"))]


def build_network(task, init, **settings):
    return get_network_class(task).from_init(str(init), CLASSES, get_profile(task).settings_class(**settings))


def write_stock_checkpoint(path, architecture, task):
    """Save Ultralytics' model with non-trivial batch norm statistics, and return it."""
    from ultralytics.nn import tasks

    name = {"detect": "Detection", "segment": "Segmentation", "pose": "Pose", "obb": "OBB"}[task]
    config = f"{architecture}{HEAD_SPECS[task].name_suffix}.yaml"
    model = getattr(tasks, f"{name}Model")(config, nc=len(CLASSES), verbose=False)
    model.names = dict(enumerate(CLASSES))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(IMAGES)
    model.model[-1].end2end = False
    torch.save({"model": model}, path)
    return model.eval()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILY_DIRECTORIES)
def test_design_equals_the_model_file_of_ultralytics(family, task):
    from ultralytics.nn.tasks import yaml_model_load

    name = f"{family}s{HEAD_SPECS[task].name_suffix}"
    expected = YoloDesign.from_ultralytics(name, yaml_model_load(f"{name}.yaml") | {"nc": 2})
    design = load_stock_design(f"{family}s", 2).with_task(task)
    assert design.model_copy(update={"keypoint_shape": expected.keypoint_shape}) == expected


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_checkpoint_gives_the_same_outputs_as_ultralytics(tmp_path, architecture, task):
    reference = write_stock_checkpoint(tmp_path / "best.pt", architecture, task)
    network = build_network(task, tmp_path / "best.pt").eval()
    with torch.no_grad():
        outputs, expected = network(IMAGES), reference(IMAGES)[0]
    if task == "segment":
        expected, prototypes = expected
        torch.testing.assert_close(outputs.features, prototypes, rtol=1e-3, atol=1e-3)
        outputs = torch.cat([outputs.candidates, outputs.kernels], 2)
    starts, stops, scores, extras = outputs.split([2, 2, 2, outputs.shape[2] - 6], 2)
    xywh = torch.cat([(starts + stops) / 2, stops - starts], 2)
    if task == "obb":
        is_valid = (extras[..., 2:4] > 0).all(2)  # random weights can give negative sizes
        bounds = compute_bounds(compute_corners(extras[is_valid].numpy()))
        np.testing.assert_allclose(outputs[is_valid][:, :4], bounds, atol=1e-2)
        xywh, extras = extras.split([4, 1], 2)
    torch.testing.assert_close(torch.cat([xywh, scores, extras], 2), expected.mT, rtol=1e-3, atol=1e-3)


def test_detector_checkpoint_initialises_the_shared_layers_and_another_task_is_rejected(tmp_path):
    reference = write_stock_checkpoint(tmp_path / "best.pt", "yolo11n", "detect").state_dict()
    tensors = build_network("pose", tmp_path / "best.pt").with_keypoint_count(3).state_dict()
    assert all(torch.equal(tensors[name], tensor) for name, tensor in reference.items())
    assert len(tensors["model.23.cv4.0.2.bias"]) == 9
    write_stock_checkpoint(tmp_path / "obb.pt", "yolo11n", "obb")
    with pytest.raises(InputError, match=r"YOLOv8 pose model \(its task is obb\)"):
        build_network("pose", tmp_path / "obb.pt")


@pytest.mark.parametrize("nms_free", [False, True])
def test_objects_without_keypoints_train_only_their_boxes(nms_free):
    settings = get_profile("pose").settings_class(nms_free=nms_free)
    network = build_network("pose", "scratch", nms_free=nms_free)
    for is_labelled in (0.0, 1.0):
        network.zero_grad()
        points = torch.tensor([[[20, 15, is_labelled]], [[40, 30, 0]]])
        network.compute_losses([replace(BATCH, points=points)], settings, 0)[0].backward()
        keypoint_gradient, box_gradient = (
            sum(parameter.grad.abs().sum() for parameter in layers.parameters() if parameter.grad is not None)
            for layers in (network.head.cv4, network.head.cv2)
        )
        assert (keypoint_gradient > 0, box_gradient > 0) == (is_labelled, True)


def test_oriented_box_targets_equal_those_of_ultralytics():
    from ultralytics.nn.modules import OBB
    from ultralytics.utils.ops import xyxyxyxy2xywhr

    xywhr = np.random.default_rng(0).uniform((20, 20, 4, 4, -4), (60, 40, 30, 30, 4), (50, 5))
    corners = torch.from_numpy(compute_corners(xywhr)).float()
    loss = object.__new__(LOSSES_BY_HEAD[OBB])
    targets = loss.build_targets(replace(BATCH, points=corners))["bboxes"] * torch.tensor([96, 64, 96, 64, 1])
    torch.testing.assert_close(targets, xyxyxyxy2xywhr(corners), rtol=0, atol=1e-3)
