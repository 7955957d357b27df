import torch
from torchvision.ops import deform_conv2d

from tests.trainers.tiny_detr import build_tiny_network, make_batch
from trainers.adapters.detr.proposals import build_targets
from trainers.adapters.rf_goatdet.blocks import CoordinateAttention, ModulatedDeformConv
from trainers.adapters.rf_goatdet.network import compute_mask_loss


def test_deformable_convolution_matches_torchvision_with_out_of_bounds_offsets():
    torch.manual_seed(0)
    layer, features = ModulatedDeformConv(6, 4), torch.randn(2, 6, 5, 7)
    torch.nn.init.normal_(layer.steering.weight, std=0.3)
    offsets, modulation = layer.steering(features).split([18, 9], 1)
    expected = deform_conv2d(features, offsets, layer.weight, padding=1, mask=modulation.sigmoid())
    assert offsets.abs().max() > 5
    assert torch.allclose(layer(features), expected, atol=1e-5)


def test_coordinate_attention_starts_near_identity_and_has_the_full_learning_rate():
    torch.manual_seed(0)
    features = torch.rand(2, 64, 8, 8)
    assert torch.allclose(CoordinateAttention(64)(features), features, rtol=0.15)
    network, _ = build_tiny_network("goat")
    backbone_parameters = set(network.get_backbone().parameters())
    for name, parameter in network.trunk.named_parameters():
        assert (parameter in backbone_parameters) != (".aa." in name)


def test_static_head_has_one_kernel_and_dynamic_head_has_one_per_query():
    for is_dynamic, kernel_count in ((False, 1), (True, 6)):
        network, _ = build_tiny_network("goat", aids=False, dynamic_masks=is_dynamic, queries=6)
        assert len(network(make_batch([]).images).kernels[0].unique(dim=0)) == kernel_count
        assert network.crops_masks != is_dynamic


def test_input_with_fewer_cells_than_queries_gives_one_candidate_per_cell():
    network = build_tiny_network("goat", aids=False, queries=300)[0].eval()
    assert network(make_batch([]).images).candidates.shape == (1, 64 + 16 + 4, 6)


def test_mask_loss_ignores_a_neighbour_only_when_masks_are_cropped():
    targets = build_targets(make_batch([(0, 0, 16, 16), (40, 40, 64, 64)]))
    features = (40 * targets[0]["masks"].sum(0) - 20)[None, None]  # positive on both objects
    kernels, matches = [torch.ones(1, 1)], [(torch.tensor([0]), torch.tensor([0]))]
    assert compute_mask_loss(kernels, features, targets, matches, crop=True) < 1e-4
    assert compute_mask_loss(kernels, features, targets, matches, crop=False) > 1
