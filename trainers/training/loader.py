"""Loading the batches of a training stage onto the device, in worker processes or in threads.

A batch depends only on the seed and its step, so the number of workers does not affect the result.
"""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import cv2
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from synth.errors import InputError, SynthError
from synth.workers.resources import detect_resource_limits
from trainers.adapters.interface import Batches, TrainingBatch
from trainers.adapters.weights import TensorDict
from trainers.training.augmentation import CACHE_BYTES, SampleAugmenter
from trainers.training.collation import collate_samples
from trainers.training.plan import TrainingPlan, TrainingStage

MAX_DEFAULT_WORKERS, MAX_THREADS = 12, 4
CACHE_MEMORY_FRACTION = 0.25  # of the available memory, for the image caches of all workers together
SHARED_MEMORY_DIRECTORY = "/dev/shm"
# A spawned worker would run the caller's script again, unless that has a `__main__` guard.
CAN_FORK = sys.platform == "linux"
WORKER_EXIT_MESSAGE = (
    "A batch loading process exited, possibly out of memory. "
    "Repeat the command to resume, with a lower --set workers."
)

type _StepFields = list[TensorDict] | list[dict[str, NDArray]]  # the fields of each batch source's batch


class _StepDataset(Dataset):
    """The collated batches of each step of `stage`. Each of `worker_count` processes has its own cache."""

    def __init__(self, plan: TrainingPlan, stage: TrainingStage, worker_count: int) -> None:
        self._stage, self.worker_count = stage, worker_count
        cache_count = max(1, worker_count) * len(stage.batch_sources)
        cache_budget = max(0, CACHE_MEMORY_FRACTION * detect_resource_limits().memory_bytes)
        self._augmenters = [
            SampleAugmenter(
                source.images,
                plan.data.classes,
                source.tiling,
                plan.settings,
                (plan.seed, plan.stages.index(stage), index),
                plan.defect_types,
                plan.data.task,
                cache_bytes=min(CACHE_BYTES, int(cache_budget / cache_count)),
            )
            for index, source in enumerate(stage.batch_sources)
        ]

    def load_step(self, step: int) -> list[TensorDict]:
        progress, side_px, batches = step / self._stage.steps, self._augmenters[0].sample_side_px(step), []
        for source, augmenter in zip(self._stage.batch_sources, self._augmenters, strict=True):
            indices = range(step * source.batch_size, (step + 1) * source.batch_size)
            samples = [augmenter.generate_sample(index, progress, side_px) for index in indices]
            batches.append(collate_samples(samples))
        return batches

    def __getitem__(self, step: int) -> _StepFields | SynthError | OSError:
        """Load `step` in a worker. Errors are returned, because DataLoader adds a traceback to a message."""
        try:
            batches = self.load_step(step)
        except (SynthError, OSError) as error:
            return error
        step_bytes = sum(tensor.nbytes for fields in batches for tensor in fields.values())
        if shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free > 2 * self.worker_count * step_bytes:
            return batches
        # Tensors are sent through shared memory, of which a container has 64 MB, and arrays through a pipe.
        return [{name: tensor.numpy() for name, tensor in fields.items()} for fields in batches]


def select_worker_count(requested: int | None, device: str) -> int:
    """Return the number of loader processes. Training on a CPU has no idle core for them."""
    if requested and not CAN_FORK:
        raise InputError(f"--set workers={requested} needs Linux. Remove it to load batches in threads.")
    if requested is not None:
        return requested
    if device == "cpu" or not CAN_FORK or multiprocessing.current_process().daemon:
        return 0
    return min(MAX_DEFAULT_WORKERS, max(1, detect_resource_limits().get_max_workers() - 1))


def iter_batches(
    plan: TrainingPlan, stage: TrainingStage, first_step: int, device: str
) -> Generator[Batches]:
    """Yield one batch per batch source for each step from `first_step`. Closing it stops the workers."""
    steps = range(first_step, stage.steps)
    worker_count = min(select_worker_count(plan.settings.workers, device), len(steps))
    dataset = _StepDataset(plan, stage, worker_count)
    for loaded in (_load_in_workers if worker_count else _load_in_threads)(dataset, steps, device):
        yield [_move_to_device(fields, device) for fields in loaded]


def _load_in_threads(dataset: _StepDataset, steps: range, device: str) -> Iterator[_StepFields]:
    thread_count = 1 if device == "cpu" else min(MAX_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(thread_count) as pool:
        futures = (pool.submit(dataset.load_step, step) for step in steps)
        pending = deque(islice(futures, thread_count + 1))
        while pending:
            loaded = pending.popleft().result()
            pending.extend(islice(futures, 1))
            yield loaded


def _load_in_workers(dataset: _StepDataset, steps: range, device: str) -> Iterator[_StepFields]:
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=steps,
        num_workers=dataset.worker_count,
        collate_fn=lambda loaded: loaded,  # the default converts arrays to tensors
        pin_memory=device.startswith("cuda"),
        worker_init_fn=_initialise_worker,
        multiprocessing_context="fork",
    )
    opencv_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(0)  # a worker would inherit OpenCV's thread pool without its threads
    # Pinning memory creates a CUDA context on the current device.
    with torch.cuda.device(device if loader.pin_memory else -1):
        iterator = iter(loader)
    cv2.setNumThreads(opencv_thread_count)
    try:
        for _ in steps:
            try:
                loaded = next(iterator)
            except (ConnectionError, EOFError, FileNotFoundError):  # from the socket that transfers tensors
                raise SynthError(WORKER_EXIT_MESSAGE) from None
            if isinstance(loaded, Exception):
                raise loaded
            yield loaded
    finally:
        # Otherwise the workers run for as long as a traceback refers to `iterator`, as in a notebook.
        iterator._shutdown_workers()  # type: ignore[attr-defined]


def _initialise_worker(_: int) -> None:
    gc.freeze()  # collecting inherited objects would copy their pages, or free the parent's CUDA tensors
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker of a killed process could block on its pipe forever, holding the run directory's lock."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(0)


def _move_to_device(loaded: dict[str, Tensor] | dict[str, NDArray], device: str) -> TrainingBatch:
    is_cuda = device.startswith("cuda")
    fields = {name: torch.as_tensor(value).to(device, non_blocking=is_cuda) for name, value in loaded.items()}
    memory_format = select_memory_format(device)
    fields["images"] = fields["images"].permute(0, 3, 1, 2).contiguous(memory_format=memory_format)
    return TrainingBatch(**{name: t / 255 if t.dtype == torch.uint8 else t for name, t in fields.items()})


def select_memory_format(device: str) -> torch.memory_format:
    """Channels-last is faster, but torch's MPS backend has had bugs with it."""
    return torch.contiguous_format if device == "mps" else torch.channels_last
