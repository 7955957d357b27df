import hashlib
import json
import math
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch

from synth.errors import InputError, SynthError
from tests.trainers.fast_training import load_imagenet_or_skip
from trainers.adapters import load_inference_network, load_trainable_network, save_untrained_run
from trainers.adapters.backbone import TimmBackbone
from trainers.adapters.interface import TrainingBatch
from trainers.adapters.profiles.goose import GooseSettings
from trainers.adapters.yolo import checkpoints
from trainers.adapters.yolo.design import FAMILY_DIRECTORIES, SCALES
from trainers.adapters.yolo.loss import BceFocalLoss
from trainers.adapters.yolo.network import Yolo
from trainers.runs import parse_run_metadata
from trainers.tiling import Tiling

IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
BATCH = TrainingBatch(
    IMAGES, torch.tensor([0, 1]), torch.tensor([0, 1]), torch.tensor([[4.0, 4, 40, 30], [9, 2, 90, 60]])
)
CHECKPOINT_CLASSES = ["cow", "goose", "duck"]


def build_network(init, classes=("goose", "duck"), **settings):
    return Yolo.from_init(str(init), classes, GooseSettings(**settings))


def write_ultralytics_checkpoint(path, architecture="yolo26n"):
    """Save a model with non-trivial batch norm statistics as Ultralytics' trainer does, and return it."""
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel(f"{architecture}.yaml", nc=len(CHECKPOINT_CLASSES), verbose=False)
    model.names = dict(enumerate(CHECKPOINT_CLASSES))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(torch.rand(4, 3, 128, 128))
    torch.save({"model": None, "ema": model.half(), "epoch": 3, "train_args": {"data": "farm.yaml"}}, path)
    return model.float().eval()


@pytest.mark.parametrize("architecture", ["yolo26n", "yolo11n", "yolov8n"])
def test_checkpoint_gives_the_same_boxes_and_scores_as_ultralytics(tmp_path, architecture):
    from ultralytics.utils.ops import xywh2xyxy

    reference = write_ultralytics_checkpoint(tmp_path / "best.pt", architecture)
    reference.model[-1].end2end = False
    network = build_network(tmp_path / "best.pt", ["Duck", "goose"]).eval()
    with torch.no_grad():
        expected = reference(IMAGES)[0].transpose(1, 2)
        expected = torch.cat([xywh2xyxy(expected[..., :4]), expected[..., [6, 5]]], -1)
        torch.testing.assert_close(network(IMAGES), expected, rtol=1e-3, atol=1e-4)
        network.fuse_layers()
        torch.testing.assert_close(network(IMAGES), expected, rtol=1e-2, atol=0.05)
    assert network.architecture == architecture


@pytest.mark.parametrize(
    "settings",
    [{}, {"nms_free": True}, {"architecture": "yolo11n"}, {"architecture": "yolov8n", "loss": "paper"}],
)
def test_gradients_reach_the_backbone_and_the_prediction_head(settings):
    network = build_network("scratch", **settings)
    (loss,) = network.compute_losses([BATCH], GooseSettings(**settings), 0.5)
    loss.backward()
    branch = network.head.one2many if network.needs_nms else network.head.one2one
    for module in (network.get_backbone(), branch["box_head"], branch["cls_head"]):
        gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
        assert sum(gradient.abs().sum() for gradient in gradients) > 0


def test_paper_class_loss_is_half_bce_and_half_focal():
    logits, p = torch.tensor([[[1.0], [1.0]]]), 1 / (1 + math.exp(-1))
    expected = [-0.5 * math.log(p) * (1 + 0.25 * (1 - p) ** 2), -0.5 * math.log(1 - p) * (1 + 0.75 * p**2)]
    assert BceFocalLoss()(logits, torch.tensor([[[1.0], [0.0]]]))[0].tolist() == pytest.approx(expected)


def test_checkpoint_with_executable_pickle_is_rejected_and_not_executed(tmp_path):
    class CreatesMarkerFile:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    torch.save({"model": CreatesMarkerFile()}, tmp_path / "best.pt")
    with pytest.raises(InputError, match="is rejected"):
        build_network(tmp_path / "best.pt")
    assert not (tmp_path / "marker").exists()


def test_checkpoint_activation_is_never_evaluated(tmp_path):
    model = write_ultralytics_checkpoint(tmp_path / "best.pt")
    model.yaml["activation"] = f"open({str(tmp_path / 'marker')!r}, 'w')"
    torch.save({"model": model}, tmp_path / "best.pt")
    with pytest.raises(InputError, match="not a plain YOLO26"):
        build_network(tmp_path / "best.pt")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("write", [partial(Path.write_bytes, data=b"<html>"), partial(torch.save, {"a": 1})])
def test_unrelated_file_is_reported_as_not_a_checkpoint(tmp_path, write):
    write(tmp_path / "best.pt")
    with pytest.raises(InputError, match=r"best\.pt is not an Ultralytics checkpoint"):
        build_network(tmp_path / "best.pt")


@pytest.fixture
def served_directory(tmp_path, monkeypatch):
    """A directory that a local HTTP server serves in place of Ultralytics' releases."""
    directory = tmp_path / "releases"
    directory.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/{{architecture}}.pt"
        monkeypatch.setattr(checkpoints, "COCO_URL", url)
        monkeypatch.setenv("HERDSYNTH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in checkpoints.OFFLINE_VARIABLES:
            monkeypatch.delenv(variable, raising=False)
        yield directory
        server.shutdown()


def test_coco_weights_are_downloaded_once_unless_the_cache_is_modified(served_directory, monkeypatch):
    reference = write_ultralytics_checkpoint(served_directory / "yolo26n.pt")
    content = (served_directory / "yolo26n.pt").read_bytes()
    monkeypatch.setitem(checkpoints.COCO_SHA256, "yolo26n", hashlib.sha256(content).hexdigest())
    checkpoints.download_coco_checkpoint("yolo26n").write_bytes(b"modified")
    assert checkpoints.download_coco_checkpoint("yolo26n").read_bytes() == content
    (served_directory / "yolo26n.pt").unlink()
    assert torch.equal(build_network("coco").model[0].conv.weight, reference.model[0].conv.weight)


def test_every_architecture_has_a_checksum():
    names = {family + scale for family in FAMILY_DIRECTORIES for scale in SCALES}
    assert checkpoints.COCO_SHA256.keys() == names


def test_failed_coco_download_lists_alternatives_and_caches_nothing(served_directory, tmp_path):
    with pytest.raises(SynthError, match=r"(?s)404.*--init imagenet.*--init PATH.*--init scratch"):
        build_network("coco")
    write_ultralytics_checkpoint(served_directory / "yolo26n.pt")
    with pytest.raises(SynthError, match=r"the response has SHA-256 \w+, not 9b09cc8b"):
        build_network("coco")
    assert not list((tmp_path / "cache").rglob("*.pt*"))


def test_imagenet_weights_load_and_round_trip_through_the_design():
    published = load_imagenet_or_skip("resnet18")
    network = build_network("imagenet")
    assert torch.equal(network.model[0].features.layer4[1].conv2.weight, published["layer4.1.conv2.weight"])
    rebuilt = Yolo.from_design(json.loads(json.dumps(network.design)), ["goose", "duck"])
    rebuilt.load_state_dict(network.state_dict())
    assert torch.equal(rebuilt.eval()(IMAGES), network.eval()(IMAGES))


@pytest.fixture
def run(tmp_path):
    save_untrained_run(tmp_path, ["goose"], Tiling.without_tiles(64))
    return tmp_path


def test_inference_network_has_the_outputs_of_the_trainable_network(run):
    expected = load_trainable_network(run).eval()(IMAGES)
    torch.testing.assert_close(load_inference_network(run, "cpu")(IMAGES), expected)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda metadata: metadata.update(format_version=99), "Upgrade herdsynth"),
        (lambda metadata: metadata.update(classes=[]), "classes"),
        (lambda metadata: metadata.update(classes=["a", "b"]), "does not match the design"),
        (lambda metadata: metadata["design"]["layers"][0].__setitem__(2, "eval"), "design cannot be built"),
        (lambda metadata: metadata["design"].update(backbone="hf-hub:a/b"), "design cannot be built"),
    ],
)
def test_invalid_metadata_is_rejected_with_the_reason(run, edit, message):
    metadata = json.loads((run / "run.json").read_text())
    edit(metadata)
    (run / "run.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=message):
        load_trainable_network(run)


def test_truncated_weights_file_is_named_in_the_error(run):
    (run / "weights.safetensors").write_bytes((run / "weights.safetensors").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"weights\.safetensors is missing or damaged"):
        load_trainable_network(run)


def test_format_1_metadata_builds_the_tensors_that_its_run_stored():
    path = Path(__file__).with_name("run_format_1.json")
    metadata = parse_run_metadata(path.read_bytes(), path)
    tensors = Yolo.from_design(metadata.design, metadata.classes).state_dict()
    shapes = sorted((name, list(tensor.shape)) for name, tensor in tensors.items())
    assert hashlib.sha256(repr(shapes).encode()).hexdigest()[:16] == "107890ca8f716b14"


@pytest.mark.parametrize("backbone", ["mobilenetv3_large_100", "resnet18"])
def test_fusing_removes_the_batch_norms_of_a_timm_backbone_and_keeps_its_output(backbone):
    torch.manual_seed(0)
    network = build_network("scratch", backbone=backbone).eval()
    (trunk,) = (layer for layer in network.modules() if isinstance(layer, TimmBackbone))
    with torch.no_grad():
        for name, statistic in trunk.features.named_buffers():
            if "running" in name:
                statistic.uniform_(0.5, 1.5)
        expected = trunk(IMAGES)
        network.fuse_layers()
        torch.testing.assert_close(trunk(IMAGES), expected, rtol=1e-3, atol=1e-3)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in trunk.modules())
