import hashlib
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeRegressor

import foldwise as fw

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
columns = st.lists(st.sampled_from(["a", "b", "", "other", None]), min_size=1, max_size=30)


def frame(values):
    return pl.DataFrame({"x": values}, strict=False).cast({pl.Null: pl.String})


def converted(step, train, new=None):
    recipe = fw.Recipe([step])
    result = recipe.fit_transform(frame(train)) if new is None else recipe.fit(frame(train)).transform(frame(new))
    return result["x"].to_list()


def test_ordinal_follows_the_stated_order():
    order = ["low", "mid", "high"]
    assert converted(fw.Ordinal("x", order), ["high", "low", None]) == [2, 0, None]
    assert converted(fw.Ordinal("x", {"x": [None, *order]}), ["high", "low", None]) == [3, 1, 0]
    assert converted(fw.Ordinal("x", order, "null"), ["mid", "Mid"]) == [1, None]
    with pytest.raises(fw.FoldwiseError, match=r"Ordinal: column 'x'.*'low', 'mid', 'high', but it holds 'Mid'"):
        converted(fw.Ordinal("x", order), ["mid", "Mid"])


@pytest.mark.parametrize(
    ("step", "values", "expected"),
    [
        (
            fw.MapLevels("x", {"a": "ab", "b": "ab", "?": None}),
            ["a", "b", "c", "?", None],
            ["ab", "ab", "c", None, None],
        ),
        (fw.MapLevels("x", {None: "none", 1: "one"}, "null"), ["1", "2", None], ["one", None, "none"]),
        (fw.MapLevels("x", {"yes": 1, "no": 0}), ["no", "yes", None], [0, 1, None]),
        (fw.MapLevels("x", {1: "one"}), [1.0, 2.0], ["one", "2"]),
        (fw.MapLevels("x", {-999: None}), [-999, 2], [None, 2]),
        (fw.MapLevels("x", {-999: None, "?": None}), [-999, 2], [None, 2]),
        (fw.MapLevels("x", {"?": None}), ["?", "a"], [None, "a"]),
        (fw.MapLevels("x", {True: "on", False: "off"}), [True, False], ["on", "off"]),
    ],
)
def test_map_levels(step, values, expected):
    assert converted(step, values) == expected


@quick
@given(columns)
def test_codes_match_scikit_learn(values):
    known = [["a"], *([value] for value in values if value is not None)]
    codes = converted(fw.Codes(output="codes"), ["a", *values])
    assert [code for code in codes if code is not None] == OrdinalEncoder().fit_transform(known).ravel().tolist()
    assert codes.count(None) == values.count(None)


@pytest.mark.parametrize("output", ["category", "labels"])
def test_rare_and_unseen_levels_share_a_level_that_no_real_one_has(output):
    train = ["a", "a", "other", "other", "rare", None, None, None]
    found = converted(fw.Codes(max_levels=2, output=output), train, ["other", "rare", "new", None, "a"])
    assert found == ["other", "other_2", "other_2", None, "a"]


def test_a_column_that_was_empty_at_fit():
    assert converted(fw.Ordinal("x", ["a", "b"]), [np.nan, np.nan]) == [None, None]
    assert converted(fw.Codes(), [None, None], ["a", None]) == ["other", None]


def test_gradient_boosting_takes_the_default_codes_as_categories():
    levels = np.arange(3000) % 1000
    features = fw.Recipe([fw.Codes()], output="pandas").fit_transform({"x": levels.astype(str)})
    assert features["x"].nunique() == 255
    assert HistGradientBoostingRegressor(max_iter=1).fit(features, levels).is_categorical_.tolist() == [True]


def test_codes_suit_trees_and_one_hot_suits_lines():
    random = np.random.default_rng(0)
    level = random.integers(3, size=3000)
    rows, y = {"x": np.array(list("abc"))[level]}, np.array([10, 0, 5])[level] + random.normal(size=3000)

    def error(step, model):
        X = fw.Recipe([step], output="numpy").fit_transform(rows)
        return np.std(model.fit(X, y).predict(X) - y)

    assert error(fw.Codes(), LinearRegression()) == pytest.approx(3.6, abs=0.15)
    assert error(fw.OneHot(), LinearRegression()) == pytest.approx(1, abs=0.05)
    assert error(fw.Codes(), DecisionTreeRegressor()) == pytest.approx(1, abs=0.05)


@quick
@given(columns)
def test_frequency_leaves_the_training_row_out(values):
    counts, new = Counter(values), [*values, "new"]
    assert converted(fw.Frequency(output="count"), values) == [counts[value] - 1 for value in values]
    assert converted(fw.Frequency(output="count"), values, new) == [counts[value] for value in new]
    assert_allclose(converted(fw.Frequency(), values), [(counts[x] - 1) / max(len(values) - 1, 1) for x in values])
    assert_allclose(converted(fw.Frequency(), values, new), [counts[x] / len(values) for x in new])


@pytest.mark.parametrize(
    ("output", "expected"), [("count", [0, 0, 1, 1, 3, 1]), ("share", [0, 0, 0.5, 0.5, 0.75, 0.25])]
)
def test_frequency_with_time_counts_earlier_rows(output, expected):
    rows = {"x": list("abaaab"), "t": [1, 1, 2, 2, 3, 3]}
    assert fw.Recipe([fw.Frequency("x", output)], time="t").fit_transform(rows)["x"].to_list() == expected


def test_frequency_with_group_looks_as_it_will_for_a_new_group():
    rows = {"own": np.arange(60) // 3, "shared": ["a"] * 60, "customer": np.arange(60) // 3}
    result = fw.Recipe([fw.Frequency(["own", "shared"], "count")], group="customer").fit_transform(rows)
    assert_allclose(result.to_numpy(), [[0, 60]] * 60)


@quick
@given(st.lists(st.text(), min_size=1, max_size=5), st.integers(2, 50))
def test_hash_is_the_documented_function(values, buckets):
    expected = [int(hashlib.md5(value.encode()).hexdigest()[:12], 16) % buckets for value in values]
    assert converted(fw.Hash("x", buckets, "codes"), [*values, None]) == [*expected, None]
    matrix = fw.Recipe([fw.Hash("x", buckets)], output="sparse").fit_transform(frame([*values, None]))
    assert matrix.toarray().tolist() == [*np.eye(buckets)[expected].tolist(), [0] * buckets]


def test_a_code_hashes_alike_however_it_arrives():
    step = fw.Hash("x", 2**30, "codes")
    assert converted(step, [7]) == converted(step, [7.0]) == converted(step, ["7"])


def test_different_combinations_never_share_a_level():
    pieces = ["", " ", "|", " | ", "1", "|1|", "a", "missing"]
    levels = pl.Series([*{first + second for first in pieces for second in pieces}, None, "|7|missing"]).unique()
    rows = levels.to_frame("a").join(levels.to_frame("b"), how="cross").join(levels.head(12).to_frame("c"), how="cross")
    crossed = fw.Recipe([fw.Cross(["a", "b", "c"], "abc")]).fit_transform(rows)["abc"]
    assert crossed.drop_nulls().n_unique() == rows.height


def test_ordinary_crosses_are_readable():
    result = fw.Recipe([fw.Cross(["colour", "size"])]).fit_transform({"colour": ["red", None], "size": [1.0, 2.5]})
    assert result["colour_x_size"].to_list() == ["red | 1", "missing | 2.5"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fw.Ordinal("x", ["a", "a"]), "listed once each"),
        (fw.Ordinal("x", {"y": ["a"]}), "order must list the levels of column 'x'"),
        (fw.Ordinal("number", ["a"]), "may hold only 'a', but it holds '1'"),
        (fw.MapLevels("x", {"a": 1, "b": "two"}), "all text or all numbers"),
        (fw.MapLevels("x", {"a": 1}), "but it holds 'b'"),
        (fw.Codes(max_levels=0), "max_levels must be"),
        (fw.Hash(buckets=10**6), "buckets must be"),
        (fw.Cross("x"), "two or more columns"),
    ],
)
def test_bad_options_are_refused(step, message):
    with pytest.raises(fw.FoldwiseError, match=f"{type(step).__name__}: .*{message}"):
        fw.Recipe([step]).fit_transform({"x": ["a", "b"], "number": [1, 2]})
