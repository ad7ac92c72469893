"""The textbook recipe and target encoding beside their peers: time, peak memory and one row."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import foldwise as fw
from benchmarks.harness import markdown, peak_megabytes, ratio, resampled, seconds, spelt

NUMBERS = ["age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"]
TEXTS = ["workclass", "marital-status", "occupation", "relationship", "race", "sex", "native-country"]


def census(rows=None):
    return resampled("adult", rows, NUMBERS + TEXTS)


def textbook(**options):
    steps = [
        fw.Impute(fw.numeric(), strategy="median"),
        fw.Scale(fw.numeric()),
        fw.Impute(fw.categorical(), strategy="most_frequent"),
        fw.OneHot(fw.categorical(), unknown="ignore"),
    ]
    return fw.Recipe(steps, **options)


def textbook_scikit_learn(numbers=NUMBERS, texts=TEXTS, fill_text=True):
    filling = [SimpleImputer(strategy="most_frequent")] * fill_text
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (make_pipeline(*filling, OneHotEncoder(handle_unknown="ignore")), texts),
    )


def textbook_polars_ds(table):
    from polars_ds.pipeline import Blueprint

    plan = Blueprint(table).impute(NUMBERS, method="median").scale(NUMBERS, method="standard")
    # Its own mode imputer fails on text, so Polars finds the modes.
    modes = table.select(pl.col(TEXTS).drop_nulls().mode().first()).row(0, named=True)
    filled = plan.with_columns(*(pl.col(name).fill_null(mode) for name, mode in modes.items()))
    return filled.one_hot_encode(TEXTS).materialize()


def to_csr(rows):
    table = census(rows).to_pandas()
    return partial(textbook(output="sparse").fit_transform, table), partial(
        textbook_scikit_learn().fit_transform, table
    )


def polars_to_polars():
    import polars_ds  # noqa: F401  (its import is not part of the work)

    table = census(1_000_000)
    return partial(textbook().fit_transform, table), lambda: textbook_polars_ds(table).transform(table)


def target_encoding():
    random, rows = np.random.default_rng(0), 1_000_000
    codes = pl.DataFrame({f"c{power}": random.integers(10**power, size=rows) for power in range(1, 6)})
    table = codes.select(("level_" + pl.col(name).cast(pl.String)).alias(name) for name in codes.columns).to_pandas()
    labels = random.integers(2, size=rows)
    ours = fw.Recipe([fw.TargetEncode()], output="numpy")
    return partial(ours.fit_transform, table, labels), partial(TargetEncoder().fit_transform, table, labels)


WORK = [
    ("Textbook recipe, 1M rows, pandas to CSR", "scikit-learn", partial(to_csr, 1_000_000), 20),
    ("The same, 48,842 rows", "scikit-learn", partial(to_csr, None), 10),
    ("The same, 1,000 rows", "scikit-learn", partial(to_csr, 1_000), 2),
    ("The same, 1M rows, Polars to Polars", "polars-ds", polars_to_polars, 2),
    ("Target encoding, 1M rows, 5 columns of 10 to 100,000 levels", "scikit-learn", target_encoding, 12),
]


def measure(prepare, side):
    work = prepare()[side]
    return peak_megabytes(work), seconds(work, budget=1.5)


def batches():
    for name, peer, prepare, target in WORK:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
            (our_peak, ours), (their_peak, theirs) = fresh.map(measure, [prepare] * 2, [0, 1])
        peaks = f"{our_peak:,.0f} / {their_peak:,.0f} MB"
        yield name, spelt(ours), f"{peer} {spelt(theirs)}", ratio(theirs, ours), f"{target}x", peaks


def onnx_row(table):
    """skl2onnx cannot convert the imputer of text, so ONNX Runtime is spared that step."""
    import onnxruntime
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType

    fitted = textbook_scikit_learn(fill_text=False).fit(table.drop_nulls().to_pandas())
    types = [(name, (FloatTensorType if name in NUMBERS else StringTensorType)([None, 1])) for name in table.columns]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(convert_sklearn(fitted, initial_types=types).SerializeToString(), options)
    feeds = [
        (given.name, name, np.float32 if name in NUMBERS else object)
        for given, name in zip(session.get_inputs(), table.columns, strict=True)
    ]
    return lambda row: session.run(None, {feed: np.array([[row[name]]], dtype) for feed, name, dtype in feeds})[0][0]


def one_row():
    import pandas as pd

    table = census()
    row = table.row(0, named=True)
    ours = seconds(partial(textbook().fit(table).transform_one, row), calls=1000)
    scikit_learn, polars_ds = textbook_scikit_learn().fit(table.to_pandas()), textbook_polars_ds(table)
    for peer, work, calls, target in [
        ("ONNX Runtime", partial(onnx_row(table), row), 1000, "5x"),
        ("polars-ds", lambda: polars_ds.transform(pl.DataFrame([row])).to_numpy()[0], 20, ""),
        ("scikit-learn", lambda: scikit_learn.transform(pd.DataFrame([row])), 20, "500x"),
    ]:
        theirs = seconds(work, calls=calls)
        yield (
            "Textbook recipe, one row, dict to vector",
            spelt(ours),
            f"{peer} {spelt(theirs)}",
            ratio(theirs, ours),
            target,
            "",
        )


def main():
    header = ["Work", "foldwise", "Peer", "Ratio", "Target", "Peak memory, ours / peer"]
    markdown(header, (row for rows in (batches(), one_row()) for row in rows))


if __name__ == "__main__":
    main()
