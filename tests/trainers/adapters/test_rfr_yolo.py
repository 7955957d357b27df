import copy
import json

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from tests.trainers.adapters.test_yolo import BATCH, IMAGES, write_ultralytics_checkpoint
from tests.trainers.fast_training import (
    FAST_SETTINGS,
    interrupt_second_stage,
    load_imagenet_or_skip,
    write_sim_and_real,
)
from trainers import export, train
from trainers.adapters import load_inference_network, load_trainable_network
from trainers.adapters.profiles.cow import PROFILE, CowSettings
from trainers.adapters.rfr_yolo.blocks import Fmsda, RepUnit, RsiConv
from trainers.adapters.rfr_yolo.network import RfrYolo
from trainers.inference.backends import open_backend
from trainers.runs import read_run_metadata

CLASSES = ("lie", "stand")
PAPER_BLOCKS = (RsiConv, Fmsda, RepUnit)


def build_network(init="scratch", **settings):
    torch.manual_seed(0)
    return RfrYolo.from_init(str(init), CLASSES, CowSettings(**settings))


def find_paper_blocks(network):
    return [block for block in network.modules() if isinstance(block, PAPER_BLOCKS)]


def test_each_switch_adds_only_its_block_and_the_full_model_has_the_papers_gflops():
    assert len(PROFILE.ablation) == 8
    for switches in PROFILE.ablation.values():
        network = build_network(**switches)
        expected = {block for block, is_on in zip(PAPER_BLOCKS, switches.values(), strict=True) if is_on}
        assert set(map(type, find_paper_blocks(network))) == expected
    network.eval().fuse_layers()
    with FlopCounterMode(display=False) as counter:
        network.to("meta")(torch.zeros(1, 3, 640, 640, device="meta"))
    assert counter.get_total_flops() / 1e9 == pytest.approx(9.1, rel=0.1)


def test_gradients_reach_every_weight_of_the_paper_blocks():
    network = build_network()
    network.compute_losses([BATCH], CowSettings(), 0)[0].backward()
    parameters = (parameter for block in find_paper_blocks(network) for parameter in block.parameters())
    weights = [parameter for parameter in parameters if parameter.ndim > 1]
    assert len(weights) > 50 and all(weight.grad.any() for weight in weights)


def test_each_fmsda_head_attends_to_nine_cells_at_its_dilation():
    block, features = Fmsda(16).eval(), torch.randn(1, 16, 11, 11, requires_grad=True)
    block.merge = torch.nn.Identity()
    for head, dilation in enumerate((1, 2, 3, 4)):
        (gradient,) = torch.autograd.grad(block(features)[0, 4 * head, 5, 5], features)
        positions = (5 - dilation, 5, 5 + dilation)
        assert gradient[0].any(0).nonzero().tolist() == [[y, x] for y in positions for x in positions]


def test_reparameterised_network_has_single_branches_and_the_same_output():
    network = build_network()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network(torch.rand(4, 3, 128, 128))
        fused = copy.deepcopy(network.double().eval())
        fused.fuse_layers()
        torch.testing.assert_close(fused(IMAGES.double()), network(IMAGES.double()), rtol=0, atol=1e-8)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in fused.modules())
    assert all(len(list(unit.rep.parameters())) == 2 for unit in fused.modules() if isinstance(unit, RepUnit))


def test_yolo11_checkpoint_initialises_the_stock_layers_and_other_families_are_rejected(synth, tmp_path):
    reference = write_ultralytics_checkpoint(tmp_path / "yolo11n.pt", "yolo11n")
    network = build_network(tmp_path / "yolo11n.pt")
    for name in ("model.0.conv.weight", "model.6.cv1.conv.weight", "model.10.cv2.conv.weight"):
        assert torch.equal(network.get_parameter(name), reference.get_parameter(name))
    assert torch.equal(network.head.cv2[0][0].conv.weight, reference.model[-1].cv2[0][0].conv.weight)
    assert not find_paper_blocks(network.get_backbone())

    write_ultralytics_checkpoint(tmp_path / "other.pt", "yolov8n")
    sim, _ = write_sim_and_real(tmp_path)
    result = synth("train", "cow", "--sim", sim, "--out", tmp_path / "run", "--init", tmp_path / "other.pt")
    assert (result.status, "built on YOLO11" in result.err) == (2, True)


def test_imagenet_weights_load_with_all_three_blocks():
    published, network = load_imagenet_or_skip(CowSettings.DEFAULT_BACKBONE), build_network("imagenet")
    for name, tensor in network.model[0].features.state_dict().items():
        assert torch.equal(tensor, published[name])
    assert set(map(type, find_paper_blocks(network))) == set(PAPER_BLOCKS)


@pytest.fixture(scope="module")
def train_cow(tmp_path_factory):
    """A function that trains or resumes a short two-stage run in the given directory."""
    load_imagenet_or_skip(CowSettings.DEFAULT_BACKBONE)
    sim, real = write_sim_and_real(tmp_path_factory.mktemp("data"))
    settings = FAST_SETTINGS | {"input_px": 64, "sim_steps": 1, "real_steps": 2}
    return lambda out: train("cow", out=out, sim=sim, real=real, settings=settings, device="cpu")


@pytest.fixture(scope="module")
def run(train_cow, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    train_cow(directory)
    return directory


def test_paper_blocks_train_in_the_second_stage_and_resume_exactly(train_cow, run, tmp_path, monkeypatch):
    pretrained, fine_tuned = (find_paper_blocks(load_trainable_network(path)) for path in (run / "sim", run))
    assert set(map(type, fine_tuned)) == set(PAPER_BLOCKS)
    for before, after in zip(pretrained, fine_tuned, strict=True):
        assert not torch.equal(next(before.parameters()), next(after.parameters()))

    interrupt_second_stage(monkeypatch, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train_cow(tmp_path)
    assert train_cow(tmp_path).stages[1].end_digest == read_run_metadata(run).stages[1].end_digest


@pytest.mark.slow
def test_onnx_matches_torch_at_a_size_other_than_the_traced_one(run):
    images = torch.rand(1, 3, 96, 160, generator=torch.Generator().manual_seed(0))
    (exported,) = open_backend(export(run).path, "cpu").forward(images.numpy())
    assert load_inference_network(run, "cpu")(images).numpy() == pytest.approx(exported, abs=2e-3, rel=1e-3)


@pytest.mark.slow
def test_small_preset_overfits_four_renders(synth, tmp_path):
    load_imagenet_or_skip("resnet18")
    dataset, run = tmp_path / "dataset", tmp_path / "run"
    overrides = "image.width=256", "image.height=192", "coverage=[]", "splits={train: 1, val: 0, test: 0}"
    options = [f"--set={override}" for override in overrides]
    result = synth("render", "holstein_behavior", "--out", dataset, "--frames", 4, *options)
    assert result.status == 0, result.err
    settings = {"input_px": 256, "sim_steps": 200, "batch": 2, "multiscale": 1, "zoom": 1, "colour": 0}
    train("cow", out=run, sim=dataset, preset="small", settings=settings, device="cpu")
    assert json.loads(synth("evaluate", run, dataset, "--split", "train", "--json").out)["ap50"] >= 0.9
