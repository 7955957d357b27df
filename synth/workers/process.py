"""The worker interface, and the parent's side of a worker process, which may crash or hang on its own.

Workers start through `subprocess`, not `multiprocessing`, so a user's script needs no `__main__` guard.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import psutil

STARTUP_TIMEOUT_S = 300
MAX_ATTEMPTS = 2
MAX_ATTEMPTS_IF_KILLED = 8  # a kill is seldom caused by the task, unless the task runs out of memory
KILL_SIGNAL_NAMES = {-9: "SIGKILL", -15: "SIGTERM"}  # by return code

SINGLE_THREAD_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "NUMBA")}
# Cycles frees and reallocates much memory in every frame, and each new page costs a page fault. These glibc
# settings retain small blocks, and map large ones, which would fragment the heap, as huge pages.
_MALLOC_TUNABLES = {"arena_max": 1, "mmap_threshold": 2**25, "trim_threshold": 2**28, "hugetlb": 1}
GLIBC_TUNABLES = ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC_TUNABLES.items())


@dataclass(frozen=True)
class TaskFailure:
    """Returned in place of a result when a task crashes, times out or loses its worker."""

    reason: str
    max_attempts: int = MAX_ATTEMPTS


@dataclass(frozen=True)
class WorkerConfig:
    threads: int = 1
    device: str = "cpu"
    worker_index: int = 0  # among the machine's workers; selects the GPU


class Worker(Protocol):
    def run_task(self, task: Callable[..., Any], arguments: tuple[Any, ...], timeout_s: float) -> Any:
        """Return the result of `task(context, *arguments)`, or a TaskFailure."""

    def stop(self) -> None:
        """Terminate the worker, even while another thread is in `run_task`."""


def unpickle_reply(reply: bytes | TaskFailure) -> Any:
    """Return the task's result or TaskFailure, or raise the exception that the worker forwarded."""
    result = reply if isinstance(reply, TaskFailure) else pickle.loads(reply)
    if isinstance(result, Exception):
        raise result
    return result


class WorkerProcess:
    def __init__(self, config: WorkerConfig) -> None:
        self.temporary_directory = directory = Path(tempfile.mkdtemp(prefix="herdsynth-"))
        self._log_path = directory / "log"
        arguments = config.threads, config.device, config.worker_index, directory
        overrides = SINGLE_THREAD_ENVIRONMENT | {"TMPDIR": str(directory), "TEMP": str(directory)}
        with self._log_path.open("wb") as log_file:
            self._process = subprocess.Popen(
                # -P stops files in the working directory from shadowing modules.
                [sys.executable, "-P", "-m", "synth.workers.main", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                env={"GLIBC_TUNABLES": GLIBC_TUNABLES} | dict(os.environ) | overrides,
            )

    def run_task(self, task: Callable[..., Any], arguments: tuple[Any, ...], timeout_s: float) -> Any:
        return unpickle_reply(self.send_request(pickle.dumps((task, arguments)), timeout_s))

    def send_request(self, request: bytes, timeout_s: float) -> bytes | TaskFailure:
        """Send a pickled task and return its pickled reply. Forwarding bytes requires no imports."""
        process = self._process
        assert process.stdin and process.stdout
        deadline = time.monotonic() + timeout_s
        watchdog = threading.Timer(timeout_s, process.kill)
        watchdog.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            if time.monotonic() < deadline:
                return self._diagnose_exit()
            remedy = "If frames take that long here, raise --timeout"
            return TaskFailure(f"the worker timed out after {timeout_s:g} s. {remedy}")
        finally:
            watchdog.cancel()

    def _diagnose_exit(self) -> TaskFailure:
        with suppress(subprocess.TimeoutExpired):  # killing it at once would overwrite its return code
            self._process.wait(5)
        self._process.kill()
        return_code, log_tail = self._process.wait(), []
        with suppress(OSError):
            log_tail = self._log_path.read_text("utf-8", "replace").splitlines()[-1:]
        cause = KILL_SIGNAL_NAMES.get(return_code, f"status {return_code}")
        reason = f"the worker exited with {cause} (if it ran out of memory, lower --workers)"
        max_attempts = MAX_ATTEMPTS_IF_KILLED if return_code in KILL_SIGNAL_NAMES else MAX_ATTEMPTS
        return TaskFailure(": ".join([reason, *log_tail]), max_attempts)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()
        shutil.rmtree(self.temporary_directory, ignore_errors=True)


class WorkerActor(WorkerProcess):
    """The Ray actor that owns a worker process on a node. It is defined here to keep its imports light."""

    def get_upload_directory(self) -> Path:
        """Return the directory for copies of the user's files, which is deleted with the worker."""
        return self.temporary_directory / "files"

    def store_file(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@contextmanager
def limit_cpu_affinity(cores: int) -> Iterator[None]:
    """Make libraries that initialise inside the block detect only `cores` cores, where the OS allows it.

    Blender sizes its thread pool from the machine, regardless of Cycles' thread count. Its idle threads
    busy-wait, which costs up to a quarter of a frame's CPU time.
    """
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed_cores = sorted(os.sched_getaffinity(0))
    offset = os.getpid() % len(allowed_cores)  # spreads workers that start together over different cores
    os.sched_setaffinity(0, (allowed_cores[offset:] + allowed_cores[:offset])[:cores])
    try:
        yield
    finally:
        for thread in psutil.Process().threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, allowed_cores)
