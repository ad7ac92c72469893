"""Timing, peak memory and tables, shared by every benchmark."""

import gc
import os
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

DATA = Path(__file__).parents[2] / "shared" / "data"
# On a busy machine, set this to compare processor time instead of wall time.
CLOCK = time.process_time if os.environ.get("BENCHMARK_CPU_TIME") else time.perf_counter


def resampled(name, rows=None, columns=None):
    """A public table, whole or drawn with replacement to the given size."""
    table = pl.read_parquet(DATA / f"{name}.parquet", columns=columns)
    return table if rows is None else table[np.random.default_rng(0).integers(table.height, size=rows)].rechunk()


def seconds(work, budget=0.5, calls=1):
    """The best of the runs that fit in the budget, or of five if they take under a second in all.

    The first run pays for loading code and for fresh memory, so only work of several seconds runs just once.
    """
    gc.collect()
    times = []
    while sum(times) < budget or (len(times) < 5 and sum(times) < 1) or (len(times) < 2 and sum(times) < 3):
        start = CLOCK()
        for _ in range(calls):
            work()
        times.append(CLOCK() - start)
    return min(times) / calls


def peak_megabytes(work):
    """How far resident memory rises during the work. Run it in a new process: allocators keep what was freed."""
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = work()
        samples.append(process.memory_info().rss)
        del result
    finally:
        done.set()
        watcher.join()
    return (max(samples) - samples[0]) / 2**20


def spelt(duration):
    unit, size = next(((unit, size) for unit, size in (("s", 1), ("ms", 1e-3)) if duration >= size), ("µs", 1e-6))
    return f"{float(f'{duration / size:.3g}'):g} {unit}"


def ratio(peer, ours):
    times = peer / ours
    return f"{times:,.0f}x" if times >= 20 else f"{times:.1f}x"


def markdown(header, rows):
    """Prints a table a row at a time, so that a long run shows progress, and gives the rows back."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    printed = []
    for row in rows:
        printed.append(row)
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
    return printed
