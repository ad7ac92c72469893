import statistics

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import haversine_distances

import foldwise as fw

quick = settings(max_examples=50, deadline=None, derandomize=True, database=None)
STATS = ["mean", "std", "min", "max", "difference", "ratio", "zscore"]
values = st.none() | st.sampled_from([0.0, 1.0, 14.62, -3.5, 1000.25])
tables = st.lists(st.tuples(st.sampled_from(["a", "b", None]), values, st.integers(0, 3)), min_size=1, max_size=25)


def frame(rows):
    return pl.DataFrame(rows, {"key": str, "x": float, "t": int}, orient="row")


def brute_force(row, visible):
    key, x, _ = row
    seen = [value for other, value, _ in visible if other == key and value is not None]
    if not seen:
        return [np.nan] * len(STATS)
    x, mean, std = np.nan if x is None else x, statistics.mean(seen), statistics.stdev(seen) if seen[1:] else np.nan
    return [mean, std, min(seen), max(seen), x - mean, x / (mean or np.nan), (x - mean) / (std or np.nan)]


def group_stats(**roles):
    return fw.Recipe([fw.GroupStats("x", "key", STATS), fw.Keep(fw.ends_with("_by_key"))], output="numpy", **roles)


@quick
@given(tables)
def test_a_training_row_leaves_itself_out_and_later_rows_see_all(rows):
    recipe, new = group_stats(), [*rows, ("unseen", 1.0, 0)]
    expected = [brute_force(row, rows[:number] + rows[number + 1 :]) for number, row in enumerate(rows)]
    assert_allclose(recipe.fit_transform(frame(rows)), expected, atol=1e-7)
    assert_allclose(recipe.transform(frame(new)), [brute_force(row, rows) for row in new], atol=1e-7)


@quick
@given(tables)
def test_with_time_only_earlier_rows_count(rows):
    rows = [*rows, *((None, None, time) for time in range(4) for _ in range(10))]  # a block for each time
    recipe, new = group_stats(time="t"), [*rows, ("a", 2.0, 99)]
    expected = [brute_force(row, [other for other in rows if other[2] < row[2]]) for row in new]
    assert_allclose(recipe.fit_transform(frame(rows)), expected[:-1], atol=1e-7)
    assert_allclose(recipe.transform(frame(new)), expected, atol=1e-7)


def test_with_group_a_row_never_sees_its_own_group():
    rows = [("a", float(number), number // 2) for number in range(40)]
    changed = [rows[0], ("a", 1e6, 0), *rows[2:]]
    before, after = (group_stats(group="t").fit_transform(frame(table)) for table in (rows, changed))
    assert before[0].tolist() == after[0].tolist()
    assert after[:, 0].max() > 1000


def test_group_stats_refuse_the_target_and_what_was_learned_from_it():
    rows = {"key": list("abab"), "shop": list("ccdd"), "y": [1.0, 2.0, 3.0, 5.0]}
    with pytest.raises(fw.FoldwiseError, match="'y' is the target"):
        fw.Recipe([fw.GroupStats("y", "key")]).fit(rows, "y")
    with pytest.raises(fw.FoldwiseError, match="'shop' was itself learned from the target"):
        fw.Recipe([fw.TargetEncode("shop"), fw.GroupStats("shop", "key")]).fit(rows, "y")


@quick
@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(-90, 90), st.floats(-180, 180))
def test_distance_matches_scikit_learn(north, east, to_north, to_east):
    expected = haversine_distances(np.radians([[north, east], [to_north, to_east]]))[0, 1] * 6371.0088
    steps = [fw.Distance(("x0", "x1"), ("x2", "x3")), fw.Distance((north, east), ("x2", "x3"), "miles")]
    result = fw.Recipe(steps).fit_transform(np.array([[north, east, to_north, to_east]]))
    assert_allclose(result[0, 4:], [expected, expected / 1.609344], atol=1e-3)


def test_distance_refuses_a_swapped_pair():
    with pytest.raises(fw.FoldwiseError, match=r"Distance: column 'lon': a latitude must be .*-122"):
        fw.Recipe([fw.Distance(("lon", "lat"), (0, 0))]).fit_transform({"lat": [47.6], "lon": [-122.3]})


def test_differences_ratios_and_changes_are_formulas():
    new, old = fw.col("new"), fw.col("old")
    step = fw.Derive(difference=new - old, ratio=new / old, change=100 * (new - old) / old.abs())
    result = fw.Recipe([step, fw.Drop(["new", "old"])]).fit_transform({"new": [6, -2, 1], "old": [4, -4, 0]})
    assert result.rows() == [(2, 1.5, 50), (2, 0.5, 50), (1, None, None)]


def test_an_outlier_gets_the_deviation_of_the_other_rows():
    rows = pl.DataFrame({"g": ["a"] * 4, "v": [10.0, 11, 12, 9999999]})
    found = fw.Recipe([fw.GroupStats("v", by="g", stats="std")]).fit_transform(rows)["v_std_by_g"]
    assert_allclose(found, [np.delete(rows["v"].to_numpy(), row).std(ddof=1) for row in range(4)], rtol=1e-9)
