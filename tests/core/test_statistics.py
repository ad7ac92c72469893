"""Statistics against NumPy and brute force, however the rows are partitioned."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

import foldwise as fw
from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame
from foldwise.engines.memory import accumulate
from foldwise.engines.stream import StreamSource
from foldwise.program.builders import from_input
from foldwise.program.moments import CrossProducts, Moments
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.quantiles import Quantiles
from foldwise.program.statistic import Statistic
from foldwise.program.totals import Totals
from tests.core.test_reference_values import TEXTBOOK

x, key = from_input(Input("x", Type.NUMBER)), from_input(Input("key", Type.TEXT))
numbers = st.floats(-1e6, 1e6) | st.sampled_from([0.0, -0.0, 1.0, np.nan])
rows = st.lists(st.tuples(numbers, st.sampled_from(["a", "b", "", None])), min_size=1, max_size=40)
cuts = st.lists(st.integers(0, 40), max_size=4).map(sorted)


def computed(statistic, table, cuts):
    parts = [table[start:end] for start, end in zip([0, *cuts], [*cuts, table.height], strict=True)]
    while isinstance(statistic, Statistic):
        statistic = statistic.finish(accumulate([statistic], [Batch.of(open_frame(part), {}) for part in parts])[0])
    return statistic


def frame(rows):
    return pl.DataFrame(rows, schema={"x": pl.Float64, "key": pl.String}, orient="row")


@given(rows, cuts)
def test_moments_products_and_quantiles(rows, cuts):
    table = frame([*rows, (3.0, "a")])
    values = table["x"].drop_nans().to_numpy()
    spread = computed(Moments(x), table, cuts)
    assert (spread.count, spread.nulls) == (len(values), table.height - len(values))
    assert [spread.mean, spread.deviation] == pytest.approx([values.mean(), values.std()], abs=1e-8)
    products = computed(CrossProducts((x, x.abs())), table, cuts)
    np.testing.assert_allclose(products.covariance, np.cov(values, abs(values), ddof=0), rtol=1e-7, atol=1e-3)
    shares = (0, 0.3, 0.5, 1)
    np.testing.assert_allclose(computed(Quantiles(x, shares), table, cuts), np.quantile(values, shares), atol=1e-8)


@given(rows, cuts)
def test_totals(rows, cuts):
    groups = computed(Totals((key,), x, ("squares", "min", "max")), frame(rows), cuts)
    assert groups.levels.keys == sorted({level for _, level in rows}, key=lambda level: (level is None, level))
    for position, level in enumerate(groups.levels.keys):
        values = np.array([value for value, other in rows if other == level and value == value])
        found = [groups.measures[name][position, 0] for name in ("count", "sum", "squares", "min", "max")]
        expected = (
            [values.sum(), values.var() * len(values), min(values), max(values)]
            if len(values)
            else [0, 0, np.nan, np.nan]
        )
        np.testing.assert_allclose(found, [len(values), *expected], rtol=1e-7, atol=1e-3)


@pytest.mark.parametrize("draw", ["standard_cauchy", "random"])
def test_quantiles_stay_exact_past_the_size_of_a_histogram(draw, monkeypatch):
    monkeypatch.setattr("foldwise.program.quantiles.CELLS", 1)
    values = getattr(np.random.default_rng(0), draw)(50_001) * 1e-9 + np.repeat([-1, 1], [100, 49_901])
    found = computed(Quantiles(x, (0.001, 0.5), lower=True), pl.DataFrame({"x": values}), [10, 30_000])
    assert found.tolist() == np.quantile(values, [0.001, 0.5], method="lower").tolist()


def test_a_large_mean_does_not_swamp_the_deviation():
    table = pl.DataFrame({"x": 1e12 + np.arange(100.0)})
    assert computed(Moments(x), table, [1, 50]).deviation == pytest.approx(np.arange(100).std(), rel=1e-12)


@pytest.mark.parametrize(("distinct", "scans"), [(100, 1), (60_000, 2)])
def test_the_textbook_recipe_takes_few_scans(distinct, scans, monkeypatch):
    counted, scan = [], StreamSource.scan
    monkeypatch.setattr(StreamSource, "scan", lambda *args: counted.append(1) or scan(*args))
    table = frame([(None, None)]).vstack(frame([(value % distinct, "ab"[value % 3 > 0]) for value in range(60_000)]))
    streamed = fw.Recipe(TEXTBOOK).fit(table.lazy())
    assert len(counted) == scans
    np.testing.assert_allclose(streamed.transform(table), fw.Recipe(TEXTBOOK).fit_transform(table), atol=1e-12)
