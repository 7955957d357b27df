"""An object detector of the transformers library, as a module that outputs candidate boxes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from torch import Tensor
from torchvision.ops import box_convert

from synth.errors import InputError, SynthError
from trainers.inference.backends import summarise_error

CONFIG_FILE = "config.json"
DOWNLOAD_PATTERNS = ["*.json", "*.safetensors", "*.txt"]  # no code and no pickles
FIXED_CLASS_TYPES = ("detr", "conditional_detr", "deformable_detr", "rt_detr", "rt_detr_v2", "d_fine")
OWL_TYPES, GROUNDING_DINO_TYPES = ("owlv2", "owlvit"), ("grounding-dino",)
MODEL_TYPES = (*FIXED_CLASS_TYPES, *OWL_TYPES, *GROUNDING_DINO_TYPES)
SOFTMAX_CONFIDENCE, SIGMOID_CONFIDENCE, OWL_CONFIDENCE = 0.7, 0.3, 0.1


class DownloadError(SynthError):
    """A model is neither in the Hugging Face cache nor downloadable."""


def download_repository(name: str) -> Path:
    """Return the cached directory of `ORG/NAME` or `ORG/NAME@REVISION`, downloading it if necessary."""
    repository, _, revision = name.partition("@")
    try:
        return Path(
            snapshot_download(repository, revision=revision or None, allow_patterns=DOWNLOAD_PATTERNS)
        )
    except Exception as error:  # the Hugging Face client raises many exception types
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise DownloadError(
            f"Cannot download hf:{name} ({reason}). Check the name and the connection, "
            "or give a local directory with the model's files."
        ) from None


class TransformersDetector(torch.nn.Module):
    """Maps an unpadded RGB image (1, 3, H, W) in 0..1 to candidates (1, N, 4 + classes), as `Network` does.

    `source` names the model in errors. A text-prompted model has one class for each of `prompts`.
    """

    def __init__(self, directory: Path, source: str, prompts: Sequence[str]) -> None:
        super().__init__()
        self.source, self.model_type = source, _read_model_type(directory, source)
        self.is_prompted = self.model_type not in FIXED_CLASS_TYPES
        self.is_softmax = self.model_type == "detr"
        if self.is_prompted and not prompts:
            raise InputError(f"{source} needs text prompts. Give class names, such as --model-classes pig.")
        with convert_load_errors(source):
            options = {"local_files_only": True, "trust_remote_code": False}
            self.processor = transformers.AutoImageProcessor.from_pretrained(directory, **options)
            self.model = self._load_model(directory, options)
            self.text_inputs: dict[str, Tensor] = {}
            if self.is_prompted:
                self.classes = list(prompts)
                self._tokenise_prompts(transformers.AutoTokenizer.from_pretrained(directory, **options))
            else:
                labels = self.model.config.id2label
                self.classes = [str(labels[index]) for index in range(len(labels))]
            sizes = {key: value for key, value in dict(self.processor.size).items() if value}
            # A processor with `shortest_edge` accepts any size, so the caller's scaling is final.
            self.has_fixed_size = "shortest_edge" not in sizes
            self.input_px = int(sizes.get("shortest_edge") or max(sizes.values()))

    @property
    def default_confidence(self) -> float:
        if self.model_type in OWL_TYPES:
            return OWL_CONFIDENCE
        return SOFTMAX_CONFIDENCE if self.is_softmax else SIGMOID_CONFIDENCE

    def _load_model(self, directory: Path, options: dict[str, bool]) -> Any:
        task = "ZeroShotObjectDetection" if self.is_prompted else "ObjectDetection"
        model, report = getattr(transformers, f"AutoModelFor{task}").from_pretrained(
            directory,
            use_safetensors=True,
            attn_implementation=None,  # overrides config.json, in which it can name a remote kernel
            dtype=torch.float32,
            output_loading_info=True,
            **options,
        )
        if missing := sorted(report["missing_keys"]):  # transformers initialises them randomly
            raise ValueError(f"{len(missing)} tensors are missing, such as {missing[0]}")
        return model

    def _tokenise_prompts(self, tokenizer: Any) -> None:
        if self.model_type in OWL_TYPES:  # one query for each prompt
            length = self.model.config.text_config.max_position_embeddings
            encoding = tokenizer(self.classes, padding="max_length", max_length=length)
        else:  # one caption, in which a full stop ends each prompt
            length, phrases = self.model.config.max_text_len, [name.lower() for name in self.classes]
            encoding = tokenizer([" ".join(f"{phrase}." for phrase in phrases)], return_token_type_ids=True)
            self.token_spans, start = [], 1  # after [CLS]
            for phrase in phrases:
                token_count = len(tokenizer.tokenize(phrase))
                self.token_spans.append(slice(start, start + token_count))
                start += token_count + 1
        if max(map(len, encoding["input_ids"])) > length:
            raise InputError(f"The prompts of {self.source} exceed {length} tokens. Shorten --model-classes.")
        self.text_inputs = {name: torch.tensor(values) for name, values in encoding.items()}

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        options = {"do_rescale": False, "do_resize": self.has_fixed_size, "return_tensors": "pt"}
        try:
            inputs = self.processor(images=images[0], input_data_format="channels_first", **options)
            tensors = {
                name: value.to(images.device) for name, value in {**inputs, **self.text_inputs}.items()
            }
            outputs = self.model(**tensors)
        except (RuntimeError, ValueError) as error:  # such as fewer feature cells than queries
            raise InputError(
                f"{self.source} failed on an input of {width} x {height} px ({summarise_error(error)}). "
                "Try another --input-size."
            ) from None
        # Boxes are relative to the processor's output, including its padding on the right and bottom.
        extent = images.new_tensor(
            [max(width, height)] * 2 if self.model_type == "owlv2" else [width, height]
        )
        if (mask := tensors.get("pixel_mask")) is not None:
            extent /= torch.stack([mask[0, 0].float().mean(), mask[0, :, 0].float().mean()])
        boxes = box_convert(outputs.pred_boxes, "cxcywh", "xyxy") * extent.repeat(2)
        scores = outputs.logits.softmax(2)[..., :-1] if self.is_softmax else outputs.logits.sigmoid()
        if self.model_type in GROUNDING_DINO_TYPES:  # it scores tokens
            scores = torch.stack([scores[..., span].amax(2) for span in self.token_spans], 2)
        return torch.cat([boxes, scores], 2)


def _read_model_type(directory: Path, source: str) -> str:
    with convert_load_errors(source):
        model_type = json.loads((directory / CONFIG_FILE).read_bytes()).get("model_type")
    if model_type not in MODEL_TYPES:
        raise InputError(
            f"{source} has model_type {model_type}. The supported detectors are: {', '.join(MODEL_TYPES)}."
        )
    if not any(directory.glob("*.safetensors")):
        raise InputError(f"{source} has no .safetensors file. Other weight formats can execute code.")
    return str(model_type)


@contextmanager
def convert_load_errors(source: str) -> Iterator[None]:
    """Raise InputError for any exception, and hide transformers' loading report."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # damaged files raise many exception types
        raise InputError(f"{source} cannot be loaded ({summarise_error(error)}).") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
