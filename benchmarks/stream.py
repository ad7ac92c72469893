"""Streams: the commands' CSV reader beside Polars, and the textbook recipe on Parquet larger than memory."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.core import census, textbook
from benchmarks.harness import CLOCK, markdown, resampled, seconds, spelt
from foldwise.io import scan_table
from foldwise.io.options import schema_like
from foldwise.io.reading import read_with_spelling

FILE_ROWS = 2_000_000
CSV_ROWS = 1_000_000
CSV_TABLES = ["adult", "diamonds", "rain_australia", "hotel_bookings", "titanic3"]


def csv_scans(name):
    """Polars is told every column's type, as foldwise is by the training file."""
    with tempfile.TemporaryDirectory() as folder:
        training, new = Path(folder, "training.csv"), Path(folder, "new.csv")
        resampled(name).write_csv(training)
        (rows := resampled(name, CSV_ROWS)).write_csv(new)
        like = schema_like(*read_with_spelling(training))
        ours = seconds(lambda: scan_table(new, like=like).collect(engine="streaming"))
        theirs = seconds(lambda: pl.scan_csv(new, schema=rows.schema).collect(engine="streaming"))
    return name, spelt(ours), spelt(theirs), f"{ours / theirs:.1f}"


def write_files(folder, count):
    """One column gets a random fraction, so that its exact median needs more than counting values."""
    rows = census(FILE_ROWS)
    for number in range(count):
        jitter = np.random.default_rng(number).random(FILE_ROWS)
        rows.with_columns(pl.col("fnlwgt") + jitter).write_parquet(folder / f"{number}.parquet")


def fit_and_write(folder, count):
    table = pl.scan_parquet([folder / f"{number}.parquet" for number in range(count)])
    start = CLOCK()
    features = textbook().fit_transform(table)
    fitted = CLOCK()
    features.sink_parquet(folder / "features.parquet")
    return fitted - start, CLOCK() - fitted, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(sizes=(10_000_000, 100_000_000)):
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        fresh.submit(write_files, Path(name), max(sizes) // FILE_ROWS).result()

        def row(rows):
            fit, write, peak = fresh.submit(fit_and_write, Path(name), rows // FILE_ROWS).result()
            return f"{rows:,}", spelt(fit), spelt(write), spelt((fit + write) / rows * 1e6), f"{peak:,.0f} MB"

        markdown(["Rows", "Fit", "Write", "Both, a million rows", "Peak memory of the process"], map(row, sizes))
    # Last, because a new process starts with this one's peak memory as its own.
    markdown([f"{CSV_ROWS:,} rows of CSV", "foldwise", "Polars", "Times as long"], map(csv_scans, CSV_TABLES))


if __name__ == "__main__":
    main(*([list(map(int, sys.argv[1:]))] if sys.argv[1:] else []))
