"""Keeps idle worker processes for the next pool, since starting Blender costs more than a tiny render."""

import operator
import os
import threading
from pathlib import Path

from synth.workers.process import STARTUP_TIMEOUT_S, TaskFailure, WorkerProcess

MAX_IDLE_COUNT = 3


def get_environment():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


class DirectoryChange:
    """Unpickles as a change to the sender's working directory. A worker cannot import a task from `tests`."""

    def __reduce__(self):
        return os.chdir, (Path.cwd(),)


class WorkerCache:
    """Idle workers by config and environment. A changed PYTHONPATH, which installs hooks, gets a new one."""

    def __init__(self):
        self._python_path, self._idle_workers = os.environ.get("PYTHONPATH"), []
        self._lock = threading.Lock()

    def acquire_worker(self, config):
        if os.environ.get("PYTHONPATH") != self._python_path:
            return WorkerProcess(config)
        key = config, get_environment()
        with self._lock:
            keys = [idle_key for idle_key, _ in self._idle_workers]
            process = self._idle_workers.pop(keys.index(key))[1] if key in keys else None
        if process:
            assert process.run_task(operator.is_not, (DirectoryChange(),), STARTUP_TIMEOUT_S) is True
        process = process or WorkerProcess(config)
        return CachedWorker(process, lambda: self._release_worker(key, process))

    def stop_workers(self, keep_count=0):
        with self._lock:
            while len(self._idle_workers) > keep_count:
                self._idle_workers.pop(0)[1].stop()

    def _release_worker(self, key, process):
        with self._lock:
            self._idle_workers.append((key, process))
        self.stop_workers(keep_count=MAX_IDLE_COUNT)


class CachedWorker:
    """A `Worker` whose `stop` releases its process, unless a task is running or has failed."""

    def __init__(self, process, release):
        self._process, self._release, self._lock = process, release, threading.Lock()
        self._is_reusable, self._is_stopped = True, False

    def run_task(self, task, arguments, timeout_s):
        with self._lock:
            if self._is_stopped:
                return TaskFailure("the worker was stopped")
            self._is_reusable = False
        result = self._process.run_task(task, arguments, timeout_s)
        self._is_reusable = not isinstance(result, TaskFailure)
        return result

    def stop(self):
        with self._lock:
            self._is_stopped = True
            if self._is_reusable:
                self._release()
            else:
                self._process.stop()
