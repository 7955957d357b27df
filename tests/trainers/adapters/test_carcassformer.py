import pytest
import torch

from tests.trainers.tiny_detr import CLASSES, build_tiny_network, make_batch
from trainers.adapters.carcassformer.blocks import LATENT_HEATMAP_COUNT, masks_to_boxes
from trainers.adapters.carcassformer.network import compute_defect_type_loss, compute_heatmap_loss
from trainers.adapters.carcassformer.pixel_boxes import PixelBoxHead, compute_pixel_box_loss
from trainers.adapters.detr.proposals import build_targets, to_xyxy

TWO_BOXES = [(4, 8, 28, 40), (32, 20, 60, 60)]


def test_decoder_without_aids_matches_the_transformers_forward_pass():
    network, _ = build_tiny_network("carcass", aids=False, decoder_layers=4, width=64)
    decoded = network.decoders.pixels(network.trunk(make_batch([], []).images))
    inputs = decoded.multi_scale_features, decoded.mask_features
    expected_masks = network.decoders.queries(*inputs).masks_queries_logits
    for output, expected in zip(network.decoders.decode_queries(*inputs, None), expected_masks, strict=True):
        assert torch.allclose(output.masks, expected, atol=1e-4)


def test_fine_masks_have_stride_1_and_stock_masks_stride_4():
    networks = [build_tiny_network("carcass", fine_masks=fine_masks)[0] for fine_masks in (True, False)]
    assert [network(make_batch([]).images).features.shape[2:] for network in networks] == [(64, 64), (16, 16)]


def test_box_is_the_mask_extent_and_zero_for_an_empty_mask():
    mask_logits = 2 * make_batch([(8, 20, 36, 64), (0, 0, 0, 0)]).masks[None] - 1
    assert masks_to_boxes(mask_logits, 64).tolist() == [[[8, 20, 36, 64], [0, 0, 0, 0]]]


def test_adding_defect_types_keeps_existing_scores_and_updates_the_design():
    network, images = build_tiny_network("carcass")[0].eval(), make_batch([]).images
    network.add_defect_types(2)
    before = network(images).candidates
    network.add_defect_types(1)
    after = network(images).candidates
    assert after.shape[2] == 4 + 2 + 3
    assert torch.allclose(after[..., 6:8], before[..., 6:], atol=1e-6)
    type(network).from_design(network.design, CLASSES).load_state_dict(network.state_dict())


def test_defect_losses_ignore_missing_labels_and_missing_masks():
    (complete,) = build_targets(make_batch(TWO_BOXES, defect_types=1))
    without_masks = complete | {"defect_masks": torch.zeros(1, 16, 16)}
    without_labels = complete | {"defects": -torch.ones(2, 1)}
    targets, matches = (complete, without_masks, without_labels), [(torch.arange(2), torch.arange(2))]
    type_losses = [compute_defect_type_loss(torch.zeros(1, 2, 1), [target], matches) for target in targets]
    heatmap_losses = [compute_heatmap_loss(torch.zeros(1, 1, 8, 8), [target]) for target in targets]
    assert list(map(bool, type_losses)) == [True, True, False]
    assert list(map(bool, heatmap_losses)) == [True, False, False]


def test_mask_prior_is_the_scaled_squared_distance_between_query_and_pixel_boxes():
    head = PixelBoxHead(8)
    boxes = torch.tensor([[[0.3, 0.4, 0.2, 0.5], [0.7, 0.5, 0.4, 0.3]]])
    outputs = head(torch.rand(1, 8, 4, 4), torch.rand(1, 8, 8, 8), boxes)
    features, priors = outputs.features.flatten(2), outputs.mask_priors.flatten(2)
    distances = torch.cdist(to_xyxy(boxes), features[:, :4].mT) ** 2
    expected = -head.log_gain.exp() * distances / boxes[..., 2:].prod(2, keepdim=True)
    assert torch.allclose(priors, expected, rtol=0.02, atol=0.01)


def test_pixel_box_loss_is_zero_only_if_each_mask_predicts_its_own_box():
    (target,) = build_targets(make_batch(TWO_BOXES))
    corners = to_xyxy(target["boxes"])
    correct, swapped = (torch.einsum("nhw,nc->chw", target["masks"], c) for c in (corners, corners.flip(0)))
    assert compute_pixel_box_loss(correct[None], [target]) == pytest.approx(0, abs=1e-5)
    assert compute_pixel_box_loss(swapped[None], [target]) > 1


def test_defect_on_a_neighbour_is_pooled_only_into_that_neighbour():
    head = build_tiny_network("carcass")[0].spots
    masks = 2 * make_batch([(0, 0, 32, 64), (32, 0, 64, 64)]).masks[None] - 1
    heatmaps = torch.full((1, LATENT_HEATMAP_COUNT + 1, 8, 8), -10.0)
    heatmaps[0, -1, 3, 4] = 3  # the first cell of the right carcass
    left, right = head.pool_heatmaps(heatmaps, masks, torch.ones(1, 2))[1].flatten().tolist()
    assert left < -2
    assert right > 2
