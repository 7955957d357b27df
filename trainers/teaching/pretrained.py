"""Loading frozen transformers models, and preparing their input."""

from typing import Any

import torch

from trainers.adapters.backbone import IMAGENET_MEAN, IMAGENET_STD
from trainers.inference.transformers_detector import DownloadError, convert_load_errors, download_repository
from trainers.tiling import ImageArray


def load_pretrained(model_class: Any, name: str, purpose: str, device: str) -> Any:
    """Return the Hugging Face model `name`, frozen. `purpose` completes "It is needed to" in the error."""
    try:
        directory = download_repository(name)
    except DownloadError as error:
        raise DownloadError(
            f"{str(error).partition('). ')[0]}). It is needed to {purpose}. "
            "Go online, or copy it into the Hugging Face cache."
        ) from None
    with convert_load_errors(name):
        return model_class.from_pretrained(directory, use_safetensors=True).requires_grad_(False).to(device)


def normalise_image(rgb: ImageArray) -> torch.Tensor:
    """Return `(1, 3, height, width)`, standardised with ImageNet's statistics."""
    pixels = (torch.from_numpy(rgb.copy()) / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
    return pixels.permute(2, 0, 1)[None]
