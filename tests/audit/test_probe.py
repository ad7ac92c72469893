import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

import foldwise as fw
from foldwise.errors import FoldwiseError

ROWS = 300
x, y = pl.col("x"), pl.col("y")


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    values = random.normal(size=ROWS)
    values[[17, 111, 203]] = np.nan
    columns = {"t": random.permutation(ROWS), "key": random.integers(40, size=ROWS), "x": values}
    return pl.DataFrame({**columns, "y": random.integers(2, size=ROWS)}, nan_to_null=True)


def kinds(findings):
    return [(finding.kind, *finding.columns) for finding in findings]


@pytest.mark.parametrize(
    ("feature", "time", "kind"),
    [
        (x * 2, None, None),
        (x - x.mean(), None, "batch"),
        (pl.len().over("key"), None, "batch"),
        (y.mean().over("key"), None, "own label"),
        (y * x, None, "own label"),
        ((y.sum().over("key") - y) / (pl.len().over("key") - 1), None, "target encoding"),
        (y.shift().rolling_mean(5), "t", None),
        (y.shift().cum_sum().over("key"), "t", None),
        (x.forward_fill(), "t", None),
        (y.rolling_mean(5), "t", "own label"),
        (x.backward_fill(), "t", "future"),
        (x.shift(-1), "t", "future"),
        (x.rolling_mean(5, center=True), "t", "future"),
        (pl.len().over("key"), "t", "future"),
    ],
    ids=str,
)
def test_a_function(table, feature, time, kind):
    findings = fw.probe(lambda rows: rows.with_columns(f=feature), table, "y", time=time)
    assert kinds(findings) == ([(kind, "f")] if kind else [])


def test_a_pandas_function_may_sort_and_take_the_labels(table):
    frame = table.to_pandas().set_axis([7] * ROWS)

    def lag(rows):
        rows = rows.sort_values(["key", "t"])
        return rows.groupby("key")["x"].shift()

    assert fw.probe(lag, frame, time="t") == []
    findings = fw.probe(lambda X, y: y.groupby(X["key"]).transform("mean").rename("f"), frame[["key"]], frame["y"])
    assert kinds(findings) == [("own label", "f")]


@pytest.mark.parametrize("classes", [2, 3])
def test_scikit_learns_target_encoder_passes(table, classes):
    labels = np.random.default_rng(1).integers(classes, size=ROWS).astype(str)
    assert fw.probe(TargetEncoder(), table.select("key").to_numpy(), labels) == []


def test_a_target_encoder_without_cross_fitting_fails(table):
    class Naive(TargetEncoder):
        def fit_transform(self, X, y):
            return self.fit(X, y).transform(X)

    assert kinds(fw.probe(Naive(), table.select("key", "y"), "y")) == [("own label", "key")]


def test_transformers_are_judged_after_fitting(table):
    assert fw.probe(StandardScaler(), table.select("t", "x"), time="t") == []
    assert kinds(fw.probe(FunctionTransformer(lambda a: a - a.mean(0)), table.select("key").to_numpy())) == [
        ("batch", "x0")
    ]


@pytest.mark.parametrize("time", [None, "t"])
def test_a_recipe_passes(table, time):
    assert fw.probe(fw.Recipe([fw.TargetEncode("key")], time=time), table, "y", time=time) == []


def test_unseeded_code_is_reported(table):
    findings = fw.probe(lambda rows: np.random.default_rng().random(len(rows)), table)
    assert kinds(findings) == [("not deterministic", "output")]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (lambda rows: rows.head(3), "3 came out"),
        (lambda rows: None, "returned None"),
        (lambda rows: rows.sort("x"), "order"),
        (StandardScaler, "must be a function"),
    ],
)
def test_code_that_cannot_be_probed(table, code, message):
    with pytest.raises(FoldwiseError, match=message):
        fw.probe(code, table)
