"""Transformers detectors with tiny random weights, saved in the layout of a Hugging Face repository."""

import string
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from trainers.inference import transformers_detector
from trainers.inference.public_classes import COCO_ANIMALS

LABELS = ("person", *COCO_ANIMALS, "bench")
FREE_SIZE, FIXED_SIZE = {"shortest_edge": 64, "longest_edge": 128}, {"height": 64, "width": 64}
WIDTH = 64
DECODER = {"d_model": WIDTH, "decoder_layers": 2, "decoder_ffn_dim": WIDTH, "num_queries": 12}
TRANSFORMER = DECODER | {"encoder_layers": 1, "encoder_ffn_dim": WIDTH}
ENCODER = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}


def write_tiny_model(directory, model_type="detr", **processor_options):
    """Save a model and its processor in `directory`, and return both."""
    torch.manual_seed(0)
    if model_type in ("owlv2", "owlvit"):
        config, processor = _configure_owl(model_type)
    elif model_type == "grounding-dino":
        config, processor = _configure_grounding_dino()
    else:
        config, processor = _configure_fixed_classes(model_type, processor_options)
    is_prompted = hasattr(processor, "tokenizer")
    task = "ZeroShotObjectDetection" if is_prompted else "ObjectDetection"
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config).eval()
    with torch.no_grad():  # the default initialisation gives all queries nearly the same outputs
        for parameter in model.parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=parameter[0].numel() ** -0.5)
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor


def mock_model_download(monkeypatch):
    """Make every `hf:ORG/NAME`, including the default public detector, load a tiny DETR."""
    monkeypatch.setattr(transformers_detector, "download_repository", lambda _: Path(_cache_tiny_detr().name))


@cache
def _cache_tiny_detr():
    directory = TemporaryDirectory()  # deleted when the process exits
    write_tiny_model(directory.name)
    return directory


def _configure_backbone(model_type="resnet"):
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}
    return transformers.AutoConfig.for_model(model_type, out_indices=[2, 3, 4], **sizes)


def _configure_fixed_classes(model_type, processor_options):
    options = TRANSFORMER | {"id2label": dict(enumerate(LABELS)), "backbone_config": _configure_backbone()}
    if model_type in ("rt_detr", "rt_detr_v2", "d_fine"):
        options |= {"encoder_in_channels": [8, 16, 16], "encoder_hidden_dim": WIDTH}
        options["decoder_in_channels"] = [WIDTH] * 3
        processor = transformers.RTDetrImageProcessor(size=FIXED_SIZE)
    else:
        prefix = model_type.title().replace("_", "")
        processor = getattr(transformers, f"{prefix}ImageProcessor")(
            **{"size": FREE_SIZE} | processor_options
        )
    return transformers.AutoConfig.for_model(model_type, **options), processor


def _configure_owl(model_type):
    letters = [letter + suffix for letter in string.ascii_lowercase for suffix in ("", "</w>")]
    vocabulary = {
        token: index for index, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])
    }
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=ENCODER | {"vocab_size": len(vocabulary), "bos_token_id": 53, "eos_token_id": 54},
        vision_config=ENCODER | {"image_size": 64, "patch_size": 16},
        projection_dim=WIDTH,
    )
    prefix = {"owlv2": "Owlv2", "owlvit": "OwlViT"}[model_type]
    image_processor = getattr(transformers, f"{prefix}ImageProcessor")(size=FIXED_SIZE)
    return config, getattr(transformers, f"{prefix}Processor")(image_processor, tokenizer)


def _configure_grounding_dino():
    tokens = [
        f"[unused{index}]" for index in range(1040)
    ]  # the model hard-codes the ids of BERT's separators
    tokens[0], tokens[100:104], tokens[1012] = "[PAD]", ["[UNK]", "[CLS]", "[SEP]", "[MASK]"], "."
    tokens[1030:1035] = "pig", "##let", "white", "goose", "cow"
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    config = transformers.GroundingDinoConfig(
        backbone_config=_configure_backbone(),
        text_config=ENCODER | {"model_type": "bert", "vocab_size": len(tokens)},
        max_text_len=16,
        **TRANSFORMER,
    )
    image_processor = transformers.GroundingDinoImageProcessor(size=FREE_SIZE)
    return config, transformers.GroundingDinoProcessor(image_processor, tokenizer)
