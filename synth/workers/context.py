"""The state that a worker keeps between tasks, and the tasks that the pool itself runs at start-up."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2

from blender_scenes.devices import DeviceError
from synth.errors import InputError, SynthError
from synth.versions import get_versions
from synth.workers.process import WorkerConfig, limit_cpu_affinity

if TYPE_CHECKING:
    from blender_scenes.renderer import Renderer

# A task is pickled by reference, so it must be a module-level function of an importable module.
type WorkerTask[*Arguments, Result] = Callable[[WorkerContext, *Arguments], Result]

MISSING_LIBRARIES_MESSAGE = """Blender cannot load a system library ({}). Install the libraries with one of:
  sudo apt-get install -y libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libsm6 libgl1
  sudo dnf install -y libX11 libXrender libXfixes libXi libxkbcommon libSM mesa-libGL"""


class WorkerContext:
    """The first argument of every task. It holds only caches: no result may depend on an earlier task."""

    def __init__(self, config: WorkerConfig | None = None) -> None:
        self._config = config or WorkerConfig()
        self._caches: dict[type, Any] = {}
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        cv2.setNumThreads(self._config.threads)

    @cached_property
    def renderer(self) -> "Renderer":
        """The Cycles renderer. The first access imports bpy."""
        config = self._config
        with limit_cpu_affinity(config.threads):
            try:
                from blender_scenes.renderer import Renderer
            except ImportError as error:
                raise SynthError(MISSING_LIBRARIES_MESSAGE.format(error)) from None
            try:
                return Renderer(config.threads, config.device, config.worker_index)
            except DeviceError as error:
                raise InputError(str(error)) from None

    def get_cache[Cache](self, cache_type: type[Cache]) -> Cache:
        """Return this worker's instance of `cache_type`, which is created on first use."""
        if cache_type not in self._caches:
            self._caches[cache_type] = cache_type()
        return self._caches[cache_type]

    @contextmanager
    def time_stage(self, stage: str) -> Iterator[None]:
        """Add the block's wall-clock time to `stage_seconds[stage]`."""
        start_time_s = time.perf_counter()
        try:
            yield
        finally:
            self.stage_seconds[stage] += time.perf_counter() - start_time_s


def start_blender(context: WorkerContext) -> list[str]:
    """Load Blender, and return the names of the GPUs that the machine's workers share."""
    return context.renderer.gpu_names


def confirm_ready(context: WorkerContext) -> None:
    """Do nothing. The task's completion shows that a worker has started."""


def get_worker_versions(context: WorkerContext, needs_blender: bool) -> dict[str, str]:
    return get_versions(needs_blender)
