"""What commands print. Progress goes to standard error, which leaves standard output to results."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from foldwise.errors import for_commands
from foldwise.workflow.progress import Progress

_SECONDS_BETWEEN_LINES = 20  # of progress, where there is no terminal to draw a bar on


def show(*lines: str) -> None:
    """Prints results, with any options that they name as flags."""
    print(*map(for_commands, lines), sep="\n", flush=True)


def show_json(content: dict[str, Any]) -> None:
    """Prints a result as JSON, with options named as flags, dates as text, and null for NaN and infinity."""
    show(json.dumps(_with_finite_numbers(for_commands(content)), indent=1, default=str))


def _with_finite_numbers(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_finite_numbers(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_finite_numbers(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Terminal(Progress):
    """Shows a job's progress: as a bar with the time left on a terminal, or else as lines."""

    def say(self, text: str) -> None:
        """Prints the finding."""
        show(text)

    @contextmanager
    def working(self, task: str) -> Iterator[Callable[[int, int], None]]:
        """Shows a task's progress for as long as the block runs."""
        if not sys.stderr.isatty():
            yield _Lines(task).advance
            return
        from rich import progress
        from rich.console import Console

        title = progress.TextColumn("{task.description}", markup=False)
        columns = title, progress.BarColumn(), progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
        console = Console(stderr=True)
        with progress.Progress(*columns, console=console, transient=True, speed_estimate_period=math.inf) as bars:
            bar = bars.add_task(task, total=None)
            yield lambda done, total: bars.update(bar, completed=done, total=total)


class _Lines:
    """Prints a line when a task starts, and now and then one with an estimate of the time left."""

    def __init__(self, task: str) -> None:
        print(f"{task}...", file=sys.stderr, flush=True)
        self._started = self._printed = time.monotonic()

    def advance(self, done: int, total: int) -> None:
        now = time.monotonic()
        if 0 < done < total and now - self._printed >= _SECONDS_BETWEEN_LINES:
            left, self._printed = (now - self._started) * (total - done) / done, now
            amount = f"{left / 60:.0f} min" if left > 100 else f"{left:.0f} s"
            print(f"  {done / total:.0%} done, about {amount} left", file=sys.stderr, flush=True)
