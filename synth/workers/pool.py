"""Distributes tasks over persistent workers, and retries a task whose worker crashes or times out."""

import logging
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import islice
from typing import Any, Protocol, Self

from blender_scenes.devices import DEVICES
from synth.errors import InputError, SynthError
from synth.versions import require_blender
from synth.workers.context import WorkerTask, confirm_ready, start_blender
from synth.workers.process import STARTUP_TIMEOUT_S, TaskFailure, Worker, WorkerConfig, WorkerProcess
from synth.workers.resources import PoolConfig, WorkerSlot, detect_resource_limits

log = logging.getLogger(__name__)

MAX_WORKERS = 256
POLL_INTERVAL_S = 0.5  # Windows delivers Ctrl-C only between waits, and cluster nodes can join at any time


class WorkerBackend(Protocol):
    def allocate_slots(self, task_count: int) -> list[WorkerSlot]:
        """Return the slots to add for `task_count` outstanding tasks. Raise if no task can ever run."""

    def start_worker(self, slot: WorkerSlot) -> Worker:
        """Start a worker without waiting for it."""

    def initialise_worker(self, worker: Worker) -> TaskFailure | None:
        """Wait until `worker` has loaded Blender, so that no task's timeout includes that."""

    def report_slot_error(self, slot: WorkerSlot, error: Exception) -> None:
        """Record that no worker can be started in `slot`."""


class LocalBackend:
    """Allocates one slot per outstanding task, up to the requested worker count or the machine's capacity."""

    def __init__(self, config: PoolConfig) -> None:
        self._config, self._limits, self._slot_count = config, detect_resource_limits(), 0
        self._gpu_names: list[str] = []
        self._error: Exception | None = None

    def allocate_slots(self, task_count: int) -> list[WorkerSlot]:
        if self._error:
            raise self._error
        worker_count = self._config.get_worker_count(self._limits.get_max_workers(len(self._gpu_names)))
        threads = 1 if self._config.workers else max(1, self._limits.cores // worker_count)
        indices = range(self._slot_count, min(worker_count, task_count))
        self._slot_count += len(indices)
        return [WorkerSlot(WorkerConfig(threads, self._config.device, index)) for index in indices]

    def start_worker(self, slot: WorkerSlot) -> Worker:
        return WorkerProcess(slot.config)

    def initialise_worker(self, worker: Worker) -> TaskFailure | None:
        if not self._config.needs_blender:
            return None
        gpu_names = worker.run_task(start_blender, (), STARTUP_TIMEOUT_S)
        if isinstance(gpu_names, TaskFailure):
            return gpu_names
        if gpu_names and not self._gpu_names:
            counts = Counter(gpu_names)
            log.info("Rendering on %s.", ", ".join(f"{count} x {name}" for name, count in counts.items()))
            self._gpu_names = gpu_names
        return None

    def report_slot_error(self, slot: WorkerSlot, error: Exception) -> None:
        self._error = error


@dataclass
class _RetryBudget:
    """Remaining retry budget, from 1 to 0. Each failure costs `1 / failure.max_attempts`."""

    remaining: float = 1

    def consume_attempt(self, failure: TaskFailure) -> bool:
        """Charge `failure` to the budget. Return True if another attempt is allowed."""
        self.remaining -= 1 / failure.max_attempts
        return self.remaining > 0


@dataclass(frozen=True)
class _QueuedTask:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    timeout_s: float
    future: Future[Any] = field(default_factory=Future)
    retry_budget: _RetryBudget = field(default_factory=_RetryBudget)


class WorkerPool:
    """A context manager that runs tasks on `workers` single-core processes, by default as many as fit.

    Workers start on demand, and never outnumber `max_tasks`. With `ray` ("local", "auto" or a cluster's
    address), they run on Ray nodes, which may not share this machine's filesystem.
    """

    def __init__(
        self,
        workers: int | None = None,
        device: str = "cpu",
        max_tasks: int = MAX_WORKERS,
        needs_blender: bool = True,
        ray: str | None = None,
    ) -> None:
        if workers is not None and not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {workers}.")
        if device.lower() not in DEVICES:
            raise InputError(f"--device must be one of {', '.join(DEVICES)}, not {device}.")
        device = device.lower() if needs_blender else "cpu"
        self._config = PoolConfig(workers, max_tasks, device, needs_blender)
        self._ray_address, self._exit_stack = ray, ExitStack()
        self._queue: queue.SimpleQueue[_QueuedTask | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []  # one per slot
        self._workers: set[Worker] = set()
        self._lock, self._closed = threading.Lock(), False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._ray_address is None:
                self._backend: WorkerBackend = LocalBackend(self._config)
            elif find_spec("ray"):
                from synth.workers.ray_backend import open_ray_backend

                self._backend = stack.enter_context(open_ray_backend(self._ray_address, self._config))
            else:
                raise InputError('--ray needs Ray, which is not installed. Run: pip install "herdsynth[ray]"')
            stack.callback(self._close)
            if self.is_remote or self._config.device != "cpu":
                # A missing GPU or an unsuitable cluster must be reported before any output is written.
                self.map(confirm_ready, [()], STARTUP_TIMEOUT_S)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @property
    def is_remote(self) -> bool:
        """Whether tasks must return their output, instead of writing it to this machine's paths."""
        return self._ray_address is not None

    @property
    def worker_count(self) -> int:
        """The number of workers that are running or starting."""
        return len(self._threads)

    def start_workers(self, task_count: int = MAX_WORKERS) -> bool:
        """Start the workers for `task_count` tasks in the background. Return True if any was added."""
        if self._config.needs_blender and not self._threads:
            require_blender()
        slots = self._backend.allocate_slots(task_count)
        for slot in slots:
            self._threads.append(threading.Thread(target=self._supervise_slot, args=(slot,), daemon=True))
            self._threads[-1].start()
        return bool(slots)

    def imap_unordered[*Arguments, Result](
        self, task: WorkerTask[*Arguments, Result], inputs: Iterable[tuple[*Arguments]], timeout_s: float
    ) -> Iterator[tuple[tuple[*Arguments], Result | TaskFailure]]:
        """Run `task(context, *arguments)` for each input. Yield (arguments, result) in completion order.

        A SynthError or OSError from a task is raised here. Any other failure is retried, and finally yields
        a TaskFailure as the result.
        """
        unsubmitted = iter(inputs)
        running: dict[Future[Any], tuple[*Arguments]] = {}
        while True:
            for arguments in islice(unsubmitted, 2 * max(1, len(self._threads)) - len(running)):
                queued_task = _QueuedTask(task, arguments, timeout_s)
                running[queued_task.future] = arguments
                self._queue.put(queued_task)
            if not running:
                return
            if not self.start_workers(len(running)):  # otherwise submit tasks for the new slots first
                for future in wait(running, timeout=POLL_INTERVAL_S, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

    def map[*Arguments, Result](
        self, task: WorkerTask[*Arguments, Result], inputs: Iterable[tuple[*Arguments]], timeout_s: float
    ) -> list[Result]:
        """Like `imap_unordered`, but return the results in input order. A TaskFailure raises SynthError."""
        inputs, results = list(inputs), {}
        for arguments, result in self.imap_unordered(task, inputs, timeout_s):
            if isinstance(result, TaskFailure):
                raise SynthError(f"A scene could not be generated: {result.reason}.")
            results[id(arguments)] = result
        return [results[id(arguments)] for arguments in inputs]

    def _supervise_slot(self, slot: WorkerSlot) -> None:
        """Keep a worker running in `slot`. Start-up failures use the slot's retry budget, not a task's."""
        retry_budget = _RetryBudget()
        try:
            while worker := self._start_worker(slot):
                try:
                    if not (failure := self._backend.initialise_worker(worker)):
                        retry_budget = _RetryBudget()
                        self._run_queued_tasks(worker)
                    elif not retry_budget.consume_attempt(failure):
                        raise SynthError(f"Blender could not be started: {failure.reason}.")
                finally:
                    self._stop_worker(worker)
        except Exception as error:
            if not self._closed:
                self._backend.report_slot_error(slot, error)

    def _run_queued_tasks(self, worker: Worker) -> None:
        """Run tasks until one fails, which requires a new worker, or until the pool is closed."""
        while (task := self._queue.get()) and not self._closed:
            try:
                result = worker.run_task(task.function, task.arguments, task.timeout_s)
            except Exception as error:
                task.future.set_exception(error)
                continue
            if isinstance(result, TaskFailure) and task.retry_budget.consume_attempt(result):
                self._queue.put(task)
            else:
                task.future.set_result(result)
            if isinstance(result, TaskFailure):
                return

    def _start_worker(self, slot: WorkerSlot) -> Worker | None:
        with self._lock:
            if self._closed:
                return None
            self._workers.add(worker := self._backend.start_worker(slot))
            return worker

    def _stop_worker(self, worker: Worker) -> None:
        with self._lock:
            if worker not in self._workers:
                return
            self._workers.remove(worker)
        worker.stop()

    def _close(self) -> None:
        with self._lock:
            self._closed, workers = True, list(self._workers)
        with ThreadPoolExecutor(MAX_WORKERS) as executor:  # in parallel: each dead node costs a timeout
            list(executor.map(self._stop_worker, workers))
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()
