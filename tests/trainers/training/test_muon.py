import pytest
import torch

from trainers.training.muon import MuonAdamW, orthogonalise_matrices


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_orthogonalised_matrix_keeps_its_singular_vectors_with_values_near_one(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), full_matrices=False)
    values = left.T @ orthogonalise_matrices((left * torch.linspace(5, 50, 16) @ right)[None])[0] @ right.T
    assert values.diagonal().tolist() == pytest.approx([1] * 16, abs=0.35)
    assert (values - values.diagonal().diag()).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("shape", "orthogonalise", "expected_step"),
    [((16, 8, 3, 3), True, 0.2), ((16, 8, 3, 3), False, 1), ((16, 1, 3, 3), True, 1)],
)
def test_only_full_kernels_of_a_flagged_group_take_muon_steps(shape, orthogonalise, expected_step):
    """AdamW's first step moves each weight by the learning rate."""
    kernel = torch.zeros(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    gradient = torch.randn(shape, generator=torch.manual_seed(0))
    (kernel * gradient).sum().backward()
    MuonAdamW([{"params": [kernel], "orthogonalise": orthogonalise}], lr=1).step()
    assert kernel.detach().square().mean().sqrt() == pytest.approx(expected_step, rel=0.3)
    assert torch.cosine_similarity(kernel.flatten(), -gradient.flatten(), dim=0) > 0.7


def test_update_does_not_depend_on_other_parameters_of_the_same_shape():
    shapes, generator = [(16, 8, 3, 3), (32, 8, 1, 1), (8, 16)] * 2, torch.manual_seed(0)
    joint = [torch.randn(shape, generator=generator) for shape in shapes]
    separate = [parameter.clone() for parameter in joint]
    joint = [p.contiguous(memory_format=torch.channels_last) if p.ndim == 4 else p for p in joint]
    groups = [joint, *([parameter] for parameter in separate)]
    optimiser = MuonAdamW([{"params": group, "orthogonalise": True} for group in groups], lr=0.1)
    for _ in range(2):
        for index, (first, second) in enumerate(zip(joint, separate, strict=True)):
            second.grad = 10**index * torch.randn(second.shape, generator=generator)
            first.grad = torch.empty_like(first).copy_(second.grad)
        optimiser.step()
    torch.testing.assert_close(joint, separate)
