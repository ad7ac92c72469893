"""The textbook recipe beside scikit-learn on whole public tables, as they come, through each interface."""

import json
import warnings
from functools import partial

import polars as pl
import polars.selectors as cs
from sklearn.pipeline import make_pipeline

from benchmarks.core import textbook, textbook_scikit_learn
from benchmarks.harness import DATA, markdown, ratio, resampled, seconds, spelt

BUDGET = 0.15
SMALL_BATCH = 100


def race(name, target):
    """Both sides give CSR. Dates are left out, since the recipe has no step for them."""
    table = resampled(name).drop(target).select(cs.numeric(), cs.string())
    numbers, texts = table.select(cs.numeric()).columns, table.select(cs.string()).columns
    ours, theirs = textbook(output="sparse"), textbook_scikit_learn(numbers, texts).set_params(sparse_threshold=1)
    frame = table.to_pandas()

    def times(method, X, wrap=lambda transformer: transformer):
        return [seconds(partial(getattr(wrap(side), method), X), BUDGET) for side in (theirs, ours)]

    # scikit-learn's imputer does not take a Polars null in text for missing, so both sides get a word for it.
    spelt_out = table.with_columns(pl.col(texts).fill_null("missing"))
    fits = [
        times("fit_transform", frame.astype(dict.fromkeys(texts, object))),
        times("fit_transform", spelt_out),
        times("fit_transform", frame, make_pipeline),
        usual := times("fit_transform", frame),
    ]
    cells = [usual, *fits[:-1], times("transform", frame), times("transform", frame.head(SMALL_BATCH))]
    return name, f"{table.height:,} by {table.width}", spelt(usual[1]), *(ratio(*pair) for pair in cells)


def main():
    warnings.simplefilter("ignore")
    tables = json.loads((DATA / "datasets.json").read_text())
    header = ["Table", "Size", "Time", "pandas", "Objects", "Polars", "Pipeline", "Transform", f"{SMALL_BATCH} rows"]
    markdown(header, (race(name, about["target"]) for name, about in tables.items() if about.get("target")))


if __name__ == "__main__":
    main()
