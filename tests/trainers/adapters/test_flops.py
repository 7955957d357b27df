import pytest
import torch
from torch.nn.functional import conv2d, scaled_dot_product_attention
from torchvision.ops import deform_conv2d

from trainers.adapters.flops import count_gflops


def test_deformable_convolution_counts_as_a_plain_convolution():
    features, weight = torch.rand(1, 4, 8, 8), torch.rand(6, 4, 3, 3)
    deformable_gflops = count_gflops(lambda: deform_conv2d(features, torch.zeros(1, 18, 6, 6), weight))
    assert deformable_gflops == count_gflops(lambda: conv2d(features, weight)) > 0


def test_fused_attention_counts_as_two_matrix_products():
    tokens = torch.rand(1, 2, 10, 8)
    fused_gflops = count_gflops(lambda: scaled_dot_product_attention(tokens, tokens, tokens))
    assert fused_gflops == pytest.approx(count_gflops(lambda: tokens @ tokens.mT @ tokens))
