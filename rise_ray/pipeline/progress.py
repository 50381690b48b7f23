"""A stage's progress: a bar on a terminal, and a line now and then in the log."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 30.0
frame_progress_callback: ContextVar[Callable[[int], None]] = ContextVar("frame_progress", default=lambda count: None)
"""In a worker, takes the number of frames that the current task has finished."""


class ProgressDisplay:
    def __init__(self, title: str, total: int, frame_counts: Mapping[str, int] | None = None) -> None:
        """`total` counts tasks or training steps. `frame_counts` is by name, for the tasks that report frames."""
        self._title = title
        self._total = total
        self._completed = 0
        self._frame_counts = frame_counts or {}
        self._finished_frames = dict.fromkeys(self._frame_counts, 0)
        self._start_time = time.monotonic()
        self._first_update: tuple[float, float] | None = None
        """Its time and fraction. The rate is measured from it, since start-up and loading a model precede it."""
        self._stopped = threading.Event()
        console = Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._bar_id = self._bar.add_task(title, total=1)

    def __enter__(self) -> Self:
        self._bar.start()
        threading.Thread(target=self._refresh_until_stopped, daemon=True).start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._stopped.set()
        if not self._bar.disable:
            self._bar.stop()
        if error_type is None:
            logger.info(self.format_line())

    def set_completed(self, count: int) -> None:
        self._completed = count
        self._record_first_update()

    def advance(self, count: int) -> None:
        self.set_completed(self._completed + count)

    def set_finished_frames(self, task_name: str, frame_count: int) -> None:
        self._finished_frames[task_name] = max(self._finished_frames.get(task_name, 0), frame_count)
        self._record_first_update()

    def format_line(self) -> str:
        now = time.monotonic()
        line = f"{self._title}: {self._completed:,} of {self._total:,} in {format_duration(now - self._start_time)}"
        if self._frame_counts:
            line += f", {sum(self._finished_frames.values()):,} of {sum(self._frame_counts.values()):,} frames"
        fraction = self._get_fraction()
        if self._first_update and self._first_update[1] < fraction < 1:
            first_time, first_fraction = self._first_update
            seconds_left = (now - first_time) * (1 - fraction) / (fraction - first_fraction)
            line += f", about {format_duration(seconds_left)} left"
        return line

    def _get_fraction(self) -> float:
        if self._frame_counts:
            return sum(self._finished_frames.values()) / sum(self._frame_counts.values())
        return self._completed / max(self._total, 1)

    def _record_first_update(self) -> None:
        self._first_update = self._first_update or (time.monotonic(), self._get_fraction())

    def _refresh_until_stopped(self) -> None:
        while not self._stopped.wait(LOG_INTERVAL_SECONDS if self._bar.disable else 0.5):
            if self._bar.disable:
                logger.info(self.format_line())
            else:
                self._bar.update(self._bar_id, description=self.format_line(), completed=self._get_fraction())


def format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {whole_seconds} s" if minutes else f"{whole_seconds} s"
