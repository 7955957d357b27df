"""Tests that apply to both DETR-style models."""

import json
import math

import pytest
import torch

from tests.trainers.fast_training import interrupt_second_stage, load_imagenet_or_skip
from tests.trainers.stub_mask_model import make_carcass_frames, write_carcass_dataset
from tests.trainers.tiny_detr import CLASSES, TINY_SETTINGS, build_tiny_network, make_batch
from trainers import export, train
from trainers.adapters import get_network_class, load_inference_network, load_trainable_network
from trainers.adapters.detr.proposals import ProposalHead, QueryPredictions, build_targets, match_cells
from trainers.adapters.flops import count_gflops
from trainers.adapters.profiles import get_profile
from trainers.inference.backends import open_backend
from trainers.runs import read_run_metadata
from trainers.training.plan import resolve_settings

MODELS = ("goat", "carcass")
PAPER_LAYERS = {  # a sample of the layers that each paper adds to its baseline
    "goat": ("layer4.0.aa.conv_h", "fields.0.deformable.steering", "fields.2.dilated.3", "kernels.bias.0"),
    "carcass": ("class_mlp.2", "fine.rise.0", "fine.kernel", "types"),
}
TWO_BOXES, ONE_BOX = [(4, 8, 28, 40), (32, 20, 60, 60)], [(20, 20, 44, 36)]


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("aids", [True, False])
@pytest.mark.parametrize("model", MODELS)
def test_gradients_reach_every_parameter_with_empty_images_in_the_batch(model, aids):
    network, settings = build_tiny_network(model, aids=aids, decoder_layers=3)
    if type_count := 2 if model == "carcass" else 0:
        network.add_defect_types(type_count)
    batches = [make_batch(*images, defect_types=type_count) for images in ([TWO_BOXES, []], [ONE_BOX], [[]])]
    optimiser = torch.optim.SGD(network.parameters(), 1e-4)
    for _ in range(2):  # zero-initialised layers block the gradient of earlier layers in the first step
        optimiser.zero_grad()
        losses = network.compute_losses(batches, settings, 0)
        sum(losses).backward()
        optimiser.step()
    assert all(0 < loss < math.inf for loss in losses)
    gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
    assert [name for name, gradient in gradients.items() if gradient is None or not gradient.any()] == []
    assert all(any(f"{layer}.weight" in name for name in gradients) for layer in PAPER_LAYERS[model])


def test_goat_on_mobilenet_has_attention_in_each_block_and_size_relative_boxes():
    network, _ = build_tiny_network("goat", backbone="mobilenetv3_large_100")
    assert sum(name.endswith("aa.conv_h.weight") for name in network.state_dict()) == 15
    with torch.no_grad():
        network.box_heads[-1].layers[-1].bias.copy_(torch.tensor([0.5, 0, math.log(2), 0]))
        for side_px in (64, 128):
            outputs = network.eval()._compute_outputs(torch.rand(1, 3, side_px, side_px))
            x, y, width, height = outputs.proposals.boxes.unbind(-1)
            expected = torch.stack([x + width / 2, y, 2 * width, height], -1)
            torch.testing.assert_close(outputs.decoder_layers[-1].boxes, expected)


@pytest.mark.parametrize("model", MODELS)
def test_each_ablation_row_adds_parameters_and_the_first_has_the_baseline_name(model):
    with torch.device("meta"):
        networks = [build_tiny_network(model, **row)[0] for row in get_profile(model).ablation.values()]
    parameter_counts = list(map(count_parameters, networks))
    assert parameter_counts == sorted(set(parameter_counts))
    names = tuple(network.architecture.removesuffix("-resnet18") for network in (networks[0], networks[-1]))
    assert names == networks[0].ARCHITECTURE_NAMES


@pytest.mark.parametrize(
    ("model", "overrides", "million_parameters", "gflops"),
    [
        ("goat", get_profile("goat").ablation["RT-DETR"], 32.0, None),
        ("goat", {}, 35.8, None),
        ("carcass", {}, 41, 274),
        ("carcass", {"backbone": "resnet50"}, 44, 278),
        ("carcass", {"backbone": "swin_t"}, 46, 281),
    ],
)
def test_paper_presets_are_within_10_percent_of_published_sizes(model, overrides, million_parameters, gflops):
    settings = resolve_settings(model, "paper", overrides)
    with torch.device("meta"):
        network = get_network_class(model).from_init("scratch", CLASSES, settings).eval().to("meta")
    assert count_parameters(network) / 1e6 == pytest.approx(million_parameters, rel=0.1)
    if gflops:
        images = torch.zeros(1, 3, settings.input_px, settings.input_px, device="meta")
        # The paper counts a multiply-add as one operation.
        assert count_gflops(lambda: network(images)) / 2 == pytest.approx(gflops, rel=0.1)


@pytest.mark.parametrize(
    ("model", "backbone", "timm_name"),
    [
        ("goat", "resnet18", "resnet18"),
        ("carcass", "resnet18", "resnet18"),
        pytest.param("goat", "resnet50", "resnet50", marks=pytest.mark.slow),
        pytest.param("carcass", "resnet34", "resnet34", marks=pytest.mark.slow),
        pytest.param("carcass", "swin_t", "swin_tiny_patch4_window7_224", marks=pytest.mark.slow),
    ],
)
def test_imagenet_weights_load_with_frozen_statistics_and_first_stage(model, backbone, timm_name):
    published = load_imagenet_or_skip(timm_name)
    network, settings = build_tiny_network(model, "imagenet", backbone=backbone, frozen_stages=1)
    network.train().compute_losses([make_batch(TWO_BOXES, ONE_BOX)], settings, 0)[0].backward()
    features = network.trunk.features
    tensors = {name: tensor for name, tensor in features.state_dict().items() if ".aa." not in name}
    assert len(tensors) > 100
    for name, tensor in tensors.items():
        assert torch.equal(tensor, published[name.replace("layers_", "layers.")])
    first_gradient, *_, last_gradient = (parameter.grad for parameter in features.parameters())
    assert first_gradient is None and last_gradient.any()


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    return {
        domain: write_carcass_dataset(directory / domain, make_carcass_frames(6), seed=seed)
        for domain, seed in (("sim", 0), ("real", 99))
    }


def train_two_steps(model, run_directory, datasets, **overrides):
    load_imagenet_or_skip("resnet18")
    settings = TINY_SETTINGS | {"sim_steps": 2, "real_steps": 2} | overrides
    return train(model, out=run_directory, **datasets, preset="small", settings=settings, device="cpu")


@pytest.fixture(scope="module", params=MODELS)
def run(request, datasets, tmp_path_factory):
    """A two-stage run without `aids`, the configuration that uses the most random numbers per step."""
    directory = tmp_path_factory.mktemp("run")
    train_two_steps(request.param, directory, datasets, aids=False)
    return directory


def test_paper_layers_train_in_the_second_stage(run):
    metadata = read_run_metadata(run)
    assert metadata.stages[0].end_digest == metadata.stages[1].start_digest
    pretrained, fine_tuned = (load_trainable_network(path).state_dict() for path in (run / "sim", run))
    for layer in PAPER_LAYERS[metadata.model]:
        name = next(name for name in pretrained if f"{layer}.weight" in name)
        assert not torch.equal(pretrained[name], fine_tuned[name])


def test_run_interrupted_in_the_second_stage_resumes_to_the_same_weights(
    run, datasets, tmp_path, monkeypatch
):
    expected = read_run_metadata(run)
    interrupt_second_stage(monkeypatch, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train_two_steps(expected.model, tmp_path, datasets, aids=False)
    resumed = train_two_steps(expected.model, tmp_path, datasets, aids=False)
    assert resumed.stages[1].end_digest == expected.stages[1].end_digest


def test_remapping_classes_keeps_each_class_score(run):
    network, images = load_trainable_network(run).eval(), make_batch(ONE_BOX).images
    classes = read_run_metadata(run).classes
    before = network(images).candidates
    network.remap_classes(classes, [name.upper() for name in reversed(classes)])
    assert torch.allclose(network(images).candidates[..., [5, 4]], before[..., 4:6], atol=1e-6)


def test_invalid_init_and_invalid_design_are_input_errors(synth, run, datasets, tmp_path):
    model = read_run_metadata(run).model
    options = "--sim", datasets["sim"], "--out", tmp_path / "new", "--device", "cpu"
    result = synth("train", "carcass" if model == "goat" else "goat", "--init", run, *options)
    assert (result.status, f"is a {model} model" in result.err) == (2, True)
    for init in ("coco", run / "weights.safetensors"):
        result = synth("train", model, "--init", init, *options)
        assert (result.status, "Use imagenet, scratch" in result.err) == (2, True)

    metadata = json.loads((run / "run.json").read_text())
    metadata["design"]["layout"]["backbone"] = "hf-hub:somebody/else"
    (tmp_path / "run.json").write_text(json.dumps(metadata))
    result = synth("export", tmp_path)
    assert (result.status, "its design cannot be built" in result.err) == (2, True)


@pytest.mark.parametrize("aids", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", ["goat", pytest.param("carcass", marks=pytest.mark.slow)])
def test_onnx_matches_torch(model, aids, datasets, tmp_path):
    train_two_steps(model, tmp_path, {"sim": datasets["sim"]}, aids=aids, decoder_layers=1)
    images = make_batch(ONE_BOX).images
    onnx_outputs = open_backend(export(tmp_path).path, "cpu").forward(images.numpy())
    torch_outputs = load_inference_network(tmp_path, "cpu")(images)
    for torch_output, onnx_output in zip(torch_outputs, onnx_outputs, strict=True):
        assert torch_output.numpy() == pytest.approx(onnx_output, abs=2e-3, rel=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_nan_weights_give_a_nan_loss(model):
    network, settings = build_tiny_network(model)
    network.trunk.mean.fill_(math.nan)
    assert network.compute_losses([make_batch(TWO_BOXES)], settings, 0)[0].isnan()


@pytest.mark.parametrize(("aids", "expected"), [(False, [0, 1]), (True, [0, 2])])
def test_query_selection_skips_duplicate_boxes_only_with_aids(aids, expected):
    boxes = torch.tensor([[[0.3, 0.3, 0.2, 0.2], [0.31, 0.3, 0.2, 0.2], [0.7, 0.7, 0.2, 0.2]]])
    predictions = QueryPredictions(torch.zeros(1, 3, 32), torch.tensor([[[3.0], [2.0], [-4.0]]]), boxes)
    assert ProposalHead(32, 1, aids).select_cells(predictions, 2).tolist() == [expected]


def test_cells_are_matched_only_to_objects_visible_in_them():
    targets = build_targets(make_batch([(0, 0, 16, 32), (48, 48, 64, 64)]))
    ((cells, objects),) = match_cells(torch.full((1, 16, 4), 0.5), [(4, 4)], targets)
    assert dict(zip(cells.tolist(), objects.tolist(), strict=True)) == {0: 0, 4: 0, 15: 1}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "recipe"), [("goat", "saanen_barn"), ("carcass", "carcass_line")])
def test_small_preset_overfits_four_renders(synth, model, recipe, tmp_path):
    load_imagenet_or_skip("resnet18")
    dataset, run = tmp_path / "dataset", tmp_path / "run"
    overrides = "image.width=256", "image.height=192", "coverage=[]", "splits={train: 1, val: 0, test: 0}"
    options = [f"--set={override}" for override in overrides]
    result = synth("render", recipe, "--out", dataset, "--frames", 4, "--workers", 1, *options)
    assert result.status == 0, result.err
    settings = {"sim_steps": 150, "batch": 2, "mosaic": 0, "zoom": 1, "colour": 0}
    train(model, out=run, sim=dataset, preset="small", settings=settings, device="cpu")
    assert json.loads(synth("evaluate", run, dataset, "--split", "train", "--json").out)["ap50"] >= 0.9
