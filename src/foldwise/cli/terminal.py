"""What commands say while they work. It goes to standard error, which leaves standard output to results."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FLAGS = {
    r"(?<= )(time|group|id|test|horizon|weight)=(?=[ ,.]|$)": r"--\1",
    r"\bfunctions=\{.*\}": "--functions with the Python file that defines it",
    r"\bstale_after= \(a span, or None\)": "--allow-stale",
}


def in_flags(message: str) -> str:
    """The library's advice names keyword arguments, where a command's user needs flags."""
    for keyword, flag in _FLAGS.items():
        message = re.sub(keyword, flag, message)
    return message


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def working(task: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a bar on a terminal, or else one line. Yields a function that takes the steps done and their total."""
    if not sys.stderr.isatty():
        note(f"{task}...")
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task(task, total=None)
        yield lambda done, total: progress.update(bar, completed=done, total=total)
