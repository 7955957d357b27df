"""The start time of the running command, which precedes its slow imports."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_start_time_ns: ContextVar[int] = ContextVar("command_start_time_ns")


@contextmanager
def record_command_start() -> Iterator[None]:
    token = _start_time_ns.set(time.time_ns())
    try:
        yield
    finally:
        _start_time_ns.reset(token)


def get_command_start_ns() -> int:
    """Return the Unix time at which the CLI command started, or the current time in a Python API call."""
    return _start_time_ns.get(time.time_ns())
