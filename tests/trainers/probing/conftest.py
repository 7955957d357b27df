import pytest
import torch

from trainers.adapters.backbone import TimmBackbone
from trainers.probing import bench, probe


@pytest.fixture(scope="module", autouse=True)
def use_random_backbone():
    """Random features are enough to find coloured squares, and need no download."""

    def build_random_backbone(name, pretrained):
        torch.manual_seed(0)
        return TimmBackbone(name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bench, "TimmBackbone", build_random_backbone)
        patch.setattr(bench, "MIN_VIEWS", 32)
        patch.setattr(probe, "DEFAULT_STEPS", 10)
        bench.load_frozen_backbone.cache_clear()
        yield
    bench.load_frozen_backbone.cache_clear()
