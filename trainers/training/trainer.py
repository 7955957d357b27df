"""The training loop of one stage: optimisation, weight averaging, validation, checkpoints."""

import copy
import logging
import math
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from itertools import product
from operator import not_
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch.optim.swa_utils import get_ema_multi_avg_fn

from synth.datasets.annotations import Category, Dataset
from synth.errors import SynthError
from synth.progress import ProgressReporter
from trainers.adapters.interface import Batches, Network
from trainers.adapters.profiles import get_profile
from trainers.adapters.weights import TensorDict, copy_to_cpu, hash_tensors, load_tensors, save_tensors
from trainers.devices import select_autocast_dtype
from trainers.evaluation.metrics import DEFAULT_CONFIDENCE
from trainers.evaluation.runner import match_dataset
from trainers.inference.backends import wrap_torch_module
from trainers.inference.detector import Detector
from trainers.runs import RunMetadata, StageRecord, ValidationScore
from trainers.settings import MIN_SELECTION_IMAGES
from trainers.tasks import AP_PREFIXES
from trainers.training.calibration import calibrate_pass_threshold
from trainers.training.loader import WORKER_EXIT_MESSAGE, iter_batches, select_memory_format
from trainers.training.muon import MuonAdamW
from trainers.training.plan import TrainingPlan, TrainingStage

WARMUP_FRACTION, MAX_WARMUP_STEPS = 0.1, 200
FINAL_LR_FACTOR = 0.02
LR_MILESTONES = (8 / 9, 26 / 27)  # fractions of a stage, as in Mask2Former
MAX_SKIPPED_STEPS = 3  # consecutive; in bfloat16 a gradient can overflow although the loss is finite
MAX_VALIDATIONS, MIN_VALIDATION_INTERVAL = 5, 50
OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "muon": MuonAdamW,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}

log = logging.getLogger(__name__)


class StageProgress(BaseModel):
    """The state of a stage, apart from its tensors. The aliases are the keys in a checkpoint."""

    metadata: RunMetadata = Field(alias="card")
    start_digest: str
    step: int = 0
    seconds: float = 0
    scores: list[ValidationScore] = Field(default=[], alias="checks")
    best_score: ValidationScore | None = Field(default=None, alias="kept")
    scaler_state: dict[str, int | float] = Field(default={}, exclude_if=not_)  # only for float16


class TrainingCheckpoint(NamedTuple):
    """Tensor groups are `network`, `average` (EMA), `kept` (best), and each parameter's optimiser index."""

    progress: StageProgress
    tensor_groups: dict[str, TensorDict]


def read_checkpoint(path: Path) -> TrainingCheckpoint:
    tensors, file_metadata = load_tensors(path)
    groups: dict[str, TensorDict] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return TrainingCheckpoint(StageProgress.model_validate_json(file_metadata["progress"]), groups)


class Trainer:
    """Trains `network` for one `stage`, and keeps an exponential moving average (EMA) of its weights."""

    def __init__(
        self, network: Network, metadata: RunMetadata, plan: TrainingPlan, stage: TrainingStage, device: str
    ) -> None:
        self.progress = StageProgress(card=metadata, start_digest=hash_tensors(network.state_dict()))
        self.network = network.to(device, memory_format=select_memory_format(device)).train()  # type: ignore[call-overload]
        self.ema_model = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.best_weights: TensorDict = {}
        self._plan, self._settings, self._stage, self._device = plan, plan.settings, stage, device
        self._micro_batch_size = min(plan.settings.at_once or stage.batch_size, stage.batch_size)
        self._skipped_steps = 0
        self._device_type, self._autocast_dtype = torch.device(device).type, select_autocast_dtype(device)
        self._scaler = torch.amp.GradScaler(self._device_type, enabled=self._autocast_dtype == torch.float16)
        # The best weights on renders need not be best on real images, so a sim stage keeps its last weights.
        self._selects_best = stage.name == "real" and len(stage.val_images) >= MIN_SELECTION_IMAGES
        if plan.init != "scratch":
            network.freeze_layers(plan.settings)
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = self._build_optimiser()
        self._ema_tensors, self._network_tensors = (
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self.ema_model, self.network)
        )

    def _build_optimiser(self) -> torch.optim.Optimizer:
        is_pretrained = self._plan.init != "scratch"
        backbone = set(self.network.get_backbone().parameters()) if is_pretrained else set()
        embeddings = {m.weight for m in self.network.modules() if isinstance(m, torch.nn.Embedding)}
        decayed = {parameter for parameter in self._parameters if parameter.ndim > 1} - embeddings
        groups = [  # checkpoints identify parameters by their index in these groups
            {
                "params": [
                    p for p in self._parameters if (p in backbone, p in decayed) == (is_backbone, decays)
                ],
                "lr_factor": self._settings.backbone_lr_share if is_backbone else 1,
                "weight_decay": self._settings.weight_decay * decays,
                "orthogonalise": decays and not is_backbone,  # only `muon` reads it
            }
            for is_backbone, decays in product((False, True), repeat=2)
        ]
        return OPTIMISERS[self._settings.optimiser](groups, fused=self._device != "mps")

    def run_stage(self, checkpoint_path: Path) -> RunMetadata:
        """Train to the end of the stage. `network` then has the selected weights, and is on the CPU."""
        try:
            self._run_steps(checkpoint_path)
        except torch.OutOfMemoryError:
            raise SynthError(
                f"{self._device} is out of memory with a single image at {self._plan.tiling}. "
                "Free memory and repeat the command, or lower --set input_px and use a new --out."
            ) from None
        except RuntimeError as error:  # DataLoader raises it from a SIGCHLD handler, at any point of a step
            if not str(error).startswith("DataLoader worker"):
                raise
            raise SynthError(WORKER_EXIT_MESSAGE) from None
        self.network.cpu().load_state_dict(self.best_weights or self.ema_model.state_dict())
        stage, progress, best, device = self._stage, self.progress, self.progress.best_score, self._device
        record = StageRecord(
            name=stage.name,
            steps=stage.steps,
            batch=stage.batch_size,
            train_images=stage.image_count,
            val_images=len(stage.val_images),
            kept_step=best.step if best else stage.steps,
            val_ap50=best.ap50 if best else None,
            val_ap=best.ap if best else None,
            checks=tuple(progress.scores),
            start_digest=progress.start_digest,
            end_digest=hash_tensors(self.network.state_dict()),
            seconds=round(progress.seconds, 1),
            device=torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
        )
        if (confidence := self._settings.confidence) is None:
            default_confidence = get_profile(self._plan.model).confidence or DEFAULT_CONFIDENCE
            confidence = best.confidence if best and self._selects_best else default_confidence
        records = (*progress.metadata.stages, record)
        metadata = progress.metadata.model_copy(update={"stages": records, "confidence": confidence})
        self.ema_model.load_state_dict(self.network.state_dict())  # it is still on the device
        detector = Detector(wrap_torch_module(metadata, self.ema_model))
        return calibrate_pass_threshold(detector, self._plan, stage)

    def _run_steps(self, checkpoint_path: Path) -> None:
        progress, stage = self.progress, self._stage
        validation_count = min(MAX_VALIDATIONS, max(1, stage.steps // MIN_VALIDATION_INTERVAL))
        validation_steps = {stage.steps * (n + 1) // validation_count for n in range(validation_count)}
        last_step_time = last_save_time = time.monotonic()
        with (
            ProgressReporter(stage.name, "steps", stage.steps, progress.step) as reporter,
            closing(iter_batches(self._plan, stage, progress.step, self._device)) as loader,
        ):
            for batches in loader:
                reporter.status_text = f"loss {self.train_step(batches):.2f}"
                reporter.advance()
                if stage.val_images and progress.step in validation_steps:
                    reporter.clear_bar()
                    self._run_validation()
                now = time.monotonic()
                progress.seconds, last_step_time = progress.seconds + now - last_step_time, now
                if now - last_save_time >= self._settings.save_every_s:
                    self.save_checkpoint(checkpoint_path)
                    last_save_time = time.monotonic()

    def train_step(self, batches: Batches) -> float:
        """Run one optimiser step on one batch from each batch source. Return the loss."""
        step, stage = self.progress.step, self._stage
        schedule_factor = _compute_lr_factor(step, stage.steps, self._settings.schedule)
        for group in self._optimiser.param_groups:
            group["lr"] = stage.lr * group["lr_factor"] * schedule_factor
        loss_tensor = self._compute_gradients(batches)
        self._scaler.unscale_(self._optimiser)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_gradient_norm)
        loss, norm = torch.stack([loss_tensor, gradient_norm]).tolist()  # the only host synchronisation here
        if math.isfinite(norm):
            self._skipped_steps = 0
        elif self._scaler.get_scale() <= 1:  # otherwise the scaler lowers its scale, and the step is no fault
            self._skipped_steps += 1
        if not math.isfinite(loss) or self._skipped_steps > MAX_SKIPPED_STEPS:
            raise SynthError(
                f"Training diverged at step {step + 1} of the {stage.name} stage. "
                f"Try a learning rate under {stage.lr:g} (--set lr or finetune_lr), with a new --out."
            )
        if math.isfinite(norm):
            self._optimiser.step()
        self._scaler.update()
        # With this decay the average spans about the last tenth of the steps so far, for any stage length.
        get_ema_multi_avg_fn((1 + step) / (10 + step))(self._ema_tensors, self._network_tensors, None)
        self.progress.step += 1
        return loss

    def _compute_gradients(self, batches: Batches) -> torch.Tensor:
        """Halve the micro-batch size until the step fits in memory. Return the loss."""
        while True:
            try:
                return self._accumulate_gradients(batches)
            except torch.OutOfMemoryError:
                if self._micro_batch_size == 1:
                    raise
            self._micro_batch_size = math.ceil(self._micro_batch_size / 2)
            log.info("%s is out of memory. Lowering at_once to %d.", self._device, self._micro_batch_size)

    def _accumulate_gradients(self, batches: Batches) -> torch.Tensor:
        step, stage = self.progress.step, self._stage
        # Seeding each step makes dropout, denoising queries and sampled points repeat in a resumed run.
        rng = np.random.default_rng([self._plan.seed, len(self.progress.metadata.stages), step])
        torch.manual_seed(rng.integers(2**62))
        self._optimiser.zero_grad()
        pass_losses, pass_count = [], math.ceil(stage.batch_size / self._micro_batch_size)
        for pass_index in range(pass_count):
            micro_batches, weights = [], []
            for source, batch in zip(stage.batch_sources, batches, strict=True):
                start, stop = (source.batch_size * n // pass_count for n in (pass_index, pass_index + 1))
                if start < stop:  # slicing synchronises with the host
                    micro_batches.append(batch.slice_images(start, stop) if pass_count > 1 else batch)
                    weights.append(source.loss_weight * (stop - start) / source.batch_size)
            if not micro_batches:
                continue
            dtype = self._autocast_dtype
            with torch.autocast(self._device_type, dtype) if dtype else nullcontext():
                losses = self.network.compute_losses(micro_batches, self._settings, step / stage.steps)
            loss = torch.stack([weight * term for weight, term in zip(weights, losses, strict=True)]).sum()
            self._scaler.scale(loss).backward()
            pass_losses.append(loss.detach())
        return torch.stack(pass_losses).sum()

    def _run_validation(self) -> None:
        """Score the EMA model as `synth evaluate` would, and update `best_weights`."""
        progress, stage = self.progress, self._stage
        metadata = progress.metadata.model_copy(update={"tiling": stage.batch_sources[0].tiling})
        dataset = Dataset(tuple(map(Category, metadata.classes)), stage.val_images)
        matches = match_dataset(Detector(wrap_torch_module(metadata, self.ema_model)), dataset)
        confidence = matches.find_best_confidence()
        score = ValidationScore(
            step=progress.step,
            ap50=matches.ap50,
            ap=matches.ap,
            confidence=confidence,
            scored_on=matches.scored_on,
        )
        metrics = f"{AP_PREFIXES[matches.scored_on]}AP50 {score.ap50:.3f}, AP {score.ap:.3f}"
        log.info("%s: step %d of %d, val %s", stage.name, score.step, stage.steps, metrics)
        progress.scores.append(score)
        best = progress.best_score
        if not (best and self._selects_best) or score.ap50 + score.ap >= best.ap50 + best.ap:
            progress.best_score, self.best_weights = score, copy_to_cpu(self.ema_model.state_dict())

    def save_checkpoint(self, path: Path) -> None:
        groups = {"network": self.network.state_dict(), "average": self.ema_model.state_dict()}
        groups |= {"kept": self.best_weights, **self._optimiser.state_dict()["state"]}
        tensors = {f"{group}/{name}": tensor for group in groups for name, tensor in groups[group].items()}
        self.progress.scaler_state = self._scaler.state_dict()
        save_tensors(path, tensors, {"progress": self.progress.model_dump_json(by_alias=True)})

    def restore_checkpoint(self, checkpoint: TrainingCheckpoint) -> None:
        self.progress, groups = checkpoint
        self.network.load_state_dict(groups["network"])
        self.ema_model.load_state_dict(groups["average"])
        self.best_weights = groups.get("kept", {})
        if self.progress.scaler_state:
            self._scaler.load_state_dict(self.progress.scaler_state)
        parameters = [parameter for group in self._optimiser.param_groups for parameter in group["params"]]
        states = {int(group): tensors for group, tensors in groups.items() if group.isdecimal()}
        for index, state in states.items():
            for name in state.keys() - {"step"}:  # a fused optimiser needs the parameter's memory format
                state[name] = torch.empty_like(parameters[index]).copy_(state[name])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": states})


def _compute_lr_factor(step: int, step_count: int, schedule: str) -> float:
    """Return the learning rate multiplier: a linear warm-up, times the decay of `schedule`."""
    warmup = min(1, (step + 1) / min(WARMUP_FRACTION * step_count, MAX_WARMUP_STEPS))
    if schedule == "steps":
        return warmup * 0.1 ** sum(step >= milestone * step_count for milestone in LR_MILESTONES)
    decay = 1 - step / step_count if schedule == "linear" else (1 + math.cos(math.pi * step / step_count)) / 2
    return warmup * (FINAL_LR_FACTOR + (1 - FINAL_LR_FACTOR) * decay)
