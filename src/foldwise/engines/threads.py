"""One pool of threads for all batches. New threads would each have to fault in fresh memory."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")
U = TypeVar("U")
_NAME = "foldwise"


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but none of its threads."""
    return ThreadPoolExecutor(pl.thread_pool_size(), _NAME)


def in_threads(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    # A worker that waited for the pool could be waiting for itself.
    if len(items) < 2 or pl.thread_pool_size() == 1 or threading.current_thread().name.startswith(_NAME):
        return [function(item) for item in items]
    return list(_pool(os.getpid()).map(function, items))
