"""Progress reporting: a bar on a terminal, and otherwise log lines at growing intervals."""

import logging
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from time import monotonic
from typing import Self

from tqdm import tqdm

log = logging.getLogger(__name__)

DISPLAY_DELAY_S = 2  # shorter tasks are not reported
MIN_LOG_INTERVAL_S, MAX_LOG_INTERVAL_S = 15, 300  # some CI services kill a job after ten silent minutes


@dataclass
class LogThrottle:
    """Rate limiter whose interval is a quarter of the time elapsed since the first log line."""

    start_time_s: float | None = None
    next_log_time_s: float = 0

    def try_acquire(self, now_s: float) -> bool:
        """Return True if a line may be logged now, and if so schedule the next one."""
        if now_s < self.next_log_time_s:
            return False
        self.start_time_s = now_s if self.start_time_s is None else self.start_time_s
        interval_s = min(max((now_s - self.start_time_s) / 4, MIN_LOG_INTERVAL_S), MAX_LOG_INTERVAL_S)
        self.next_log_time_s = now_s + interval_s
        return True


LOG_THROTTLE = LogThrottle()  # process-wide, so that many short tasks log no more than one long task


class ProgressReporter:
    """Reports a count of `unit` (a plural noun), followed by `status_text`."""

    def __init__(self, description: str, unit: str, total: int | None = None, initial_count: int = 0) -> None:
        self.status_text = ""
        self._description, self._unit, self._total = description, unit, total
        self._count, self._start_time_s = initial_count, monotonic()
        self._first_advance: tuple[float, int] | None = None  # time and count; the ETA excludes start-up
        self._bar = tqdm(
            desc=description,
            total=total,
            initial=initial_count,
            unit=f" {unit}",
            smoothing=0.05,
            delay=DISPLAY_DELAY_S,
            leave=False,
            disable=None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, increment: int = 1) -> None:
        self._count += increment
        now_s = monotonic()
        self._first_advance = self._first_advance or (now_s, self._count)
        if not self._bar.disable:
            self._bar.set_postfix_str(self.status_text, refresh=False)
            self._bar.update(increment)
        elif now_s - self._start_time_s >= DISPLAY_DELAY_S and LOG_THROTTLE.try_acquire(now_s):
            first_time_s, first_count = self._first_advance
            log.info(self._format_line(now_s - first_time_s, self._count - first_count))

    def clear_bar(self) -> None:
        """Erase the bar, so that a message can be printed."""
        self._bar.clear()

    def _format_line(self, elapsed_s: float, timed_count: int) -> str:
        count_text, eta_text = f"{self._count:,}", ""
        if self._total and self._count <= self._total:
            count_text += f" of {self._total:,}"
            if timed_count:
                remaining_s = elapsed_s / timed_count * (self._total - self._count)
                eta_text = f"about {tqdm.format_interval(remaining_s)} left"
        parts = f"{self._description}: {count_text} {self._unit}", self.status_text, eta_text
        return ", ".join(filter(None, parts))


def track_progress[T](
    items: Iterable[T], description: str, unit: str, total: int | None = None
) -> Iterator[T]:
    """Yield `items`, and report how many the caller has processed."""
    with ProgressReporter(description, unit, len(items) if isinstance(items, Sized) else total) as progress:
        for item in items:
            yield item
            progress.advance()
