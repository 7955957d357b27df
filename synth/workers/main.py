"""The entry point of a worker process: it reads pickled tasks from stdin and writes replies to stdout."""

import gc
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from typing import BinaryIO

from synth.errors import SynthError
from synth.workers.process import TaskFailure, WorkerConfig

PRELOADED_MODULE = "synth.pipeline.sample_renderer"  # its import must not count against a task's timeout
GC_THRESHOLD = 50_000  # allocations; at the default, collections take a tenth of the start-up time


def main(threads: str, device: str, worker_index: str, temporary_directory: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    gc.set_threshold(GC_THRESHOLD)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender logs to stdout
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    reader_arguments = sys.stdin.buffer, requests, temporary_directory
    threading.Thread(target=_read_requests, args=reader_arguments, daemon=True).start()

    # Imported only now, because libraries may print, and the parent may exit during a slow import.
    from synth.workers.context import WorkerContext

    _load_numba_without_blas()
    import_module(PRELOADED_MODULE)
    context = WorkerContext(WorkerConfig(int(threads), device, int(worker_index)))
    while True:
        task, arguments = pickle.loads(requests.get())
        try:
            reply = task(context, *arguments)
        except (SynthError, OSError) as error:
            reply = error
        except Exception:
            reply = TaskFailure(f"internal error in herdsynth. Please report it:\n{traceback.format_exc()}")
        pickle.dump(pickle.dumps(reply), replies)
        replies.flush()


def _load_numba_without_blas() -> None:
    """Numba's probe for BLAS, which no kernel uses, imports SciPy and takes a tenth of the start-up time."""
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    with suppress(ImportError):
        import_module("numba.np.arraymath")
    del sys.modules["scipy.linalg"]


def _read_requests(stream: BinaryIO, requests: queue.SimpleQueue[bytes], temporary_directory: str) -> None:
    """Queue requests until the parent closes `stream`. Then exit the process, even during a render."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(stream))
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
