"""DINOv2 and SAM 2 with tiny random weights, in place of the teacher's downloads."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from trainers.teaching import features, pretrained, render_teacher


def mock_teacher_download(monkeypatch):
    """Use the tiny models, and shorten the head's training to a second. It can learn coloured squares."""
    monkeypatch.setattr(pretrained, "download_repository", lambda name: Path(_save_tiny_model(name).name))
    monkeypatch.setattr(features, "LAYERS", (1, 2))
    settings = {"VIEW_PX": 98, "MEDIAN_OBJECT_PX": 24, "VIEW_COUNT": 48, "REAL_VIEW_COUNT": 8, "STEPS": 80}
    for name, value in (settings | {"WIDTH": 16, "CELL_WIDTH": 8, "CHANNEL_DROPOUT": 0.1}).items():
        monkeypatch.setattr(render_teacher, name, value)


@cache
def _save_tiny_model(name):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = _build_dinov2() if name == features.BACKBONE else _build_sam()
    directory = TemporaryDirectory()  # deleted when the process exits
    model.save_pretrained(directory.name)
    return directory


def _build_dinov2():
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, patch_size=14
    )
    return transformers.Dinov2Model(config)


def _build_sam():
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 1, 1],
        "num_attention_heads_per_stage": [1, 1, 1, 1],
        "global_attention_blocks": [],
    }
    vision = {
        "backbone_config": backbone,
        "backbone_channel_list": [64, 32, 16, 8],
        "backbone_feature_sizes": [[32, 32], [16, 16], [8, 8]],
        "fpn_hidden_size": 32,
    }
    config = transformers.Sam2Config(
        vision_config=vision,
        prompt_encoder_config={"hidden_size": 32, "image_size": 128},
        mask_decoder_config={
            "hidden_size": 32,
            "mlp_dim": 32,
            "num_attention_heads": 2,
            "iou_head_hidden_dim": 32,
        },
    )
    return transformers.Sam2Model(config)
