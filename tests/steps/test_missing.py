import tracemalloc
from statistics import fmean, median

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

import foldwise as fw

quick = settings(max_examples=30, deadline=None, derandomize=True)


def with_gaps(seed, rows=300, columns=5, share=0.25):
    random = np.random.default_rng(seed)
    matrix = (random.normal(size=(rows, 1)) + random.normal(size=(rows, columns))) * np.arange(1, columns + 1) + 10
    return np.where(random.random(matrix.shape) < share, np.nan, matrix)


@quick
@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.none() | st.integers(-3, 3)), min_size=1),
    st.sampled_from(["mean", "median", "most_frequent"]),
    st.booleans(),
)
def test_each_group_gets_its_own_value(rows, strategy, streamed):
    typical = {"mean": fmean, "median": median, "most_frequent": lambda xs: max(sorted(xs), key=xs.count)}[strategy]
    table = pl.DataFrame(rows, schema={"g": pl.String, "x": pl.Float64}, orient="row")
    recipe = fw.Recipe([fw.Impute("x", strategy, by="g")]).fit(table.lazy() if streamed else table)
    for group in ("a", "b", None, "unseen"):
        known = [x for g, x in rows if g == group and x is not None] or [x for _, x in rows if x is not None] or [0]
        assert recipe.transform_one({"g": group, "x": None})[1] == pytest.approx(typical(known))


@pytest.mark.parametrize("groups", [7, 900])
def test_medians_of_large_and_small_groups_equal_polars(groups):
    table = pl.DataFrame({"g": np.arange(2000) % groups, "x": with_gaps(0, rows=2000)[:, 0]}, nan_to_null=True)
    x = pl.col("x")
    table = table.with_columns(pl.when(pl.col("g") != 3).then(x))
    expected = table.with_columns(x.fill_null(x.median().over("g")).fill_null(x.median()))
    np.testing.assert_allclose(fw.Recipe([fw.Impute("x", by="g")]).fit_transform(table), expected)


def test_a_key_among_the_columns_is_filled_from_the_other_keys():
    table = pl.DataFrame({"g": ["a", "a", "b", "b", "b", None], "t": ["u", None, "v", "v", None, "v"]})
    found = fw.Recipe([fw.Impute(by="g")]).fit_transform(table)
    assert found.to_dict(as_series=False) == {"g": list("aabbbb"), "t": list("uuvvvv")}


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 5, 400])
def test_neighbours_equal_scikit_learn(weights, k):
    training, later = with_gaps(0), with_gaps(1)
    recipe, peer = (
        fw.Recipe([fw.KNNImpute(k=k, weights=weights, scale=False)]),
        KNNImputer(n_neighbors=k, weights=weights),
    )
    np.testing.assert_allclose(recipe.fit_transform(training), peer.fit_transform(training), rtol=1e-6)
    np.testing.assert_allclose(recipe.transform(later), peer.transform(later), rtol=1e-6)


def test_neighbours_do_not_depend_on_units():
    matrix, units, recipe = with_gaps(0), np.array([1, 1e6, 1e-6, 3, 1]), fw.Recipe([fw.KNNImpute()])
    np.testing.assert_allclose(recipe.fit_transform(matrix * units) / units, recipe.fit_transform(matrix))


def test_tied_neighbours_go_to_the_lowest_id():
    table = pl.DataFrame({"id": range(600), "a": [1.0] * 600, "b": range(600)}).sample(fraction=1, shuffle=True, seed=0)
    assert fw.Recipe([fw.KNNImpute(k=3)], id="id").fit(table).transform_one({"a": 1, "b": None}).tolist() == [1, 1]


def test_neighbours_never_hold_all_the_distances():
    recipe, matrix = fw.Recipe([fw.KNNImpute()]), with_gaps(0, rows=10_000, columns=3)
    recipe.fit_transform(matrix[:100])
    tracemalloc.start()
    found = recipe.fit_transform(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(found).all()
    assert peak < 30 * matrix.nbytes


def test_regressions_equal_scikit_learn():
    training, later = with_gaps(0), with_gaps(1)
    mean, deviation = np.nanmean(training, axis=0), np.nanstd(training, axis=0)
    standard = (training - mean) / deviation
    bounds = {"min_value": np.nanmin(standard, axis=0), "max_value": np.nanmax(standard, axis=0)}
    with pytest.warns(match="Early stopping"):
        peer = IterativeImputer(Ridge(), max_iter=3, tol=0, **bounds).fit(standard)
    expected = peer.transform((later - mean) / deviation) * deviation + mean
    some = ~np.isnan(later).all(axis=1)
    found = fw.Recipe([fw.IterativeImpute(rounds=3)]).fit(training).transform(later)
    np.testing.assert_allclose(found[some], expected[some], rtol=1e-9)


@pytest.mark.parametrize("step", [fw.KNNImpute(), fw.IterativeImpute()])
def test_empty_constant_and_lone_columns_are_filled(step):
    table = pl.DataFrame({"empty": [None] * 3, "constant": [14.62, None, 14.62], "x": [1.0, 3.0, None]})
    recipe = fw.Recipe([step])
    np.testing.assert_allclose(recipe.fit_transform(table)[:, :2], [[0, 14.62]] * 3)
    assert recipe.transform_one({"empty": 7.0, "constant": None, "x": None}) == pytest.approx([7, 14.62, 2])
    assert recipe.fit_transform(table.select("x"))["x"].to_list() == [1, 3, 2]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fw.Impute("x", value=0, by="t"), "same in every group"),
        (fw.Impute("t", "mean", by="x"), "has no mean"),
        (fw.KNNImpute(k=0), "k must be"),
        (fw.KNNImpute("t"), "'t' should hold number"),
        (fw.KNNImpute(), "'huge' holds numbers too large"),
        (fw.IterativeImpute(rounds=0), "rounds must be"),
    ],
)
def test_bad_input_is_named(step, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Recipe([step]).fit({"x": [1, None], "t": ["a", "b"], "huge": [1e300, -1e300]})
