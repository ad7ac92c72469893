import copy
import pickle
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import foldwise as fw

LONG = 2**53


def day(number, hour=0):
    return datetime(2024, 1, 1) + timedelta(days=number, hours=hour)


def features(step, events, rows, **timing):
    """The step's new columns, as lists."""
    table = fw.Table(pl.DataFrame(events), **(timing if "static" in timing else {"time": "t", **timing}))
    rows = pl.DataFrame(rows)
    recipe = fw.Recipe([step], time="t" if "t" in rows.columns else None, tables={"e": table})
    return recipe.fit_transform(rows).drop(rows.columns, strict=False).to_dict(as_series=False)


def counts(events, rows, over="7d", by=None, **timing):
    (found,) = features(fw.Window("e", by, over), events, rows, **timing).values()
    return found


def test_an_event_at_the_rows_time_is_out_and_one_a_whole_span_earlier_is_in():
    tick = timedelta(microseconds=1)
    assert counts({"t": [day(0, 9)]}, {"t": [day(0, 9), day(0, 9) + tick, day(7, 9), day(7, 9) + tick]}) == [0, 1, 1, 0]


def test_an_event_recorded_late_counts_once_known_and_ages_from_its_own_time():
    events = {"t": [day(0)], "recorded": [day(5)]}
    assert counts(events, {"t": [day(1), day(5), day(6), day(8)]}, known_at="recorded") == [0, 0, 1, 0]
    assert counts(events, {"t": [day(2), day(3)]}, delay="2d") == [0, 1]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dated", [date(2024, 1, 1), "2024-01-01"])
def test_an_event_dated_by_the_day_is_not_seen_until_the_day_is_over(lazy, dated):
    events = pl.DataFrame({"t": [dated]})
    table = fw.Table(events.lazy() if lazy else events, time="t")
    recipe = fw.Recipe([fw.Window("e", over="7d")], time="t", tables={"e": table})
    assert recipe.fit_transform(pl.DataFrame({"t": [day(0, 23), day(1)]}))["e_count_7d"].to_list() == [0, 1]


def test_rows_with_the_same_key_and_time_stay_two_rows():
    events = {"k": [1, 1], "t": [day(0), day(0)], "x": [5, 3]}
    assert features(fw.AsOf("e", "k"), events, {"k": [1, 1], "t": [day(1), day(1)]}) == {"x": [5, 5]}


def test_lags_for_the_first_rows_after_training_come_from_history():
    sales = pd.DataFrame({"t": [day(n) for n in range(6)], "sold": [10, 11, 12, 13, 14, 15]})
    tables = {"past": fw.Table(sales, time="t", delay="0s")}
    recipe = fw.Recipe([fw.Lag("past", values="sold", lags=[1, 2])], time="t", tables=tables).fit(sales[:4], "sold")
    assert recipe.transform(sales[4:].drop(columns="sold")).to_dict("index") == {
        4: {"past_sold_lag_1": 13, "past_sold_lag_2": 12},
        5: {"past_sold_lag_1": 14, "past_sold_lag_2": 13},
    }


def test_a_huge_value_does_not_spoil_later_windows():
    events = {"t": [0, 1, 2, 3], "x": [1e308, 1e308, 0.1, 0.2]}
    found = features(fw.Window("e", None, 2, "x", ["sum", "std"]), events, {"t": [1, 2, 4]})
    assert found == {"e_x_sum_2": [1e308, None, 0.1 + 0.2], "e_x_std_2": [None, 0, pytest.approx(0.005**0.5)]}


def test_comparisons_between_spans_and_with_the_rows_own_value():
    events = {"t": [day(0), day(5), day(9)], "x": [10.0, 20.0, 60.0]}
    step = fw.Window("e", None, ["2d", "all"], "x", ["count", "mean", "vs_mean", "z_score"], compare=["ratio", "trend"])
    found = {name: x[0] for name, x in features(step, events, {"t": [day(10)], "x": [90.0]}).items()}
    assert found == pytest.approx(
        {
            **{"e_count_2d": 1, "e_count_all": 3, "e_count_ratio_2d_all": 1 / 3, "e_count_trend_2d_all": 0.5 - 0.3},
            **{"e_x_mean_2d": 60, "e_x_mean_all": 30, "e_x_mean_ratio_2d_all": 2, "e_x_mean_trend_2d_all": 30},
            **{"e_x_vs_mean_2d": 1.5, "e_x_vs_mean_all": 3, "e_x_z_score_2d": None, "e_x_z_score_all": 60 / 700**0.5},
        }
    )


def test_a_selector_chooses_among_the_tables_values():
    events = {"k": [1], "t": [0], "x": [2], "word": ["a"]}
    assert features(fw.Lag("e", "k", fw.numeric()), events, {"k": [1], "t": [1]}) == {"e_x_lag_1": [2]}


def test_a_formula_is_checked_only_on_events_that_pass_the_filter():
    x = fw.col("x")
    step = fw.Window("e", None, "last 2", {"size": x.log()}, ["count", "sum"], where=x > 0, prefix="p")
    found = features(step, {"t": [0, 1, 2], "x": [np.e, 1, -1]}, {"t": [3]})
    assert found == {"p_count_last_2": [2], "p_size_sum_last_2": [1]}


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ([1, 2, 2], [2.0, 2.5, None], [2, 0, 0]),
        ([1.0, 2.0, None], ["2", "2.0", None, "two"], [1, 1, 0, 0]),
        (["007", "7.0", "x"], [7, 8], [2, 0]),
        (["007", "7"], ["007", "07"], [1, 0]),
        ([LONG + 1, LONG + 2, LONG + 2, 5], [LONG, LONG + 1, LONG + 2, 5], [0, 1, 2, 1]),
        ([LONG + 1, 5], [LONG, 5], [0, 1]),
        ([str(LONG + 1)], [LONG + 1, LONG + 2], [1, 0]),
        ([1e17] * 5, [1e17] * 5, [5] * 5),
        ([0.0] * 5, [-0.0], [5]),
        ([None, None], ["a", None], [0, 0]),
    ],
)
def test_keys_match_by_value_whatever_their_type(theirs, ours, expected):
    events = pl.DataFrame({"k": theirs}).with_columns(t=0)
    rows = pl.DataFrame({"k": ours}).with_columns(t=1)
    recipe = fw.Recipe([fw.Window("e", "k", "all"), fw.Drop("k")], time="t", tables={"e": fw.Table(events, time="t")})
    assert recipe.fit_transform(rows)["e_count_all"].to_list() == expected
    assert [recipe.transform_one(row)[0] for row in rows.to_dicts()] == expected
    assert fw.bind(recipe, {"e": events.lazy()}).transform(rows.lazy()).collect()["e_count_all"].to_list() == expected


def test_long_keys_that_became_floats_are_refused():
    with pytest.raises(fw.FoldwiseError, match="lost digits"):
        counts({"k": [LONG + 3], "t": [0]}, {"k": [float(LONG + 3)], "t": [1]}, "all", "k")


def test_times_as_text_and_in_other_zones():
    assert counts({"t": ["25/01/2024", "03/02/2024"]}, {"t": ["2024-02-04"]}) == [1]
    paris = pl.Series("t", [day(0, 12)]).dt.replace_time_zone("Europe/Paris")
    utc = pl.Series("t", [day(0, 11), day(0, 12)]).dt.replace_time_zone("UTC")
    assert counts(paris, utc) == [0, 1]
    with pytest.raises(fw.FoldwiseError, match=r"zoned times.*naive times.*both a time zone, or neither"):
        counts(paris, {"t": [day(1)]})


def test_join_prefixes_clashes_keeps_types_and_reports_its_match_rate():
    planes = pl.DataFrame(
        {"tail": ["a", "b", None, None], "year": [1990, 2000, 1, 2], "built": [day(0)] * 4, "maker": list("wxyz")}
    )
    recipe = fw.Recipe([fw.Join("planes", {"plane": "tail"})], tables={"planes": fw.Table(planes, static=True)})
    found = recipe.fit_transform(pl.DataFrame({"plane": ["b", "c", None, "b"], "year": [2013] * 4}))
    assert found.columns == ["plane", "year", "planes_year", "built", "maker"]
    assert found.rows()[:3] == [("b", 2013, 2000, day(0), "x"), ("c", 2013, *[None] * 3), (None, 2013, *[None] * 3)]
    assert "match_rate=0.5" in recipe.describe()["learned"][-1]
    repeated = fw.bind(recipe, {"planes": pl.concat([planes, planes[:1]])})
    for transform in (lambda: repeated.transform(found), lambda: repeated.transform_one({"plane": "b", "year": 1})):
        with pytest.raises(fw.FoldwiseError, match=r"Join.*'planes'.*several for 'a'"):
            transform()


@pytest.mark.parametrize(
    ("step", "timing", "message"),
    [
        (fw.Window("f"), {}, "no table 'f'"),
        (fw.Window("e", "k", values="amount"), {}, "table 'e' has no column 'amount'"),
        (fw.Window("e", over=7), {}, "write '7d' for days, or 'last 7'"),
        (fw.Window("e", over="1 month"), {}, "not a duration"),
        (fw.Window("e", over="0d"), {}, "always be empty"),
        (fw.Window("e", stats="sum"), {}, "needs values="),
        (fw.Window("e", values="x", stats="means"), {}, "Did you mean 'mean'"),
        (fw.Window("e", values="k", stats="sum"), {}, "'k' holds text"),
        (fw.Window("e", where=fw.col("x") + 1), {}, "true or false"),
        (fw.Window("e", over="7d", compare="ratio"), {}, "two spans"),
        (fw.Window("e", {"k": "t"}), {}, "holds text, but the table's key 't' holds time"),
        (fw.Window("e"), {"delay": timedelta(days=-1)}, "negative"),
        (fw.Window("e"), {"static": True}, "is static"),
        (fw.Window("e"), {"known_at": "recorded"}, "no column 'recorded' for known_at"),
        (fw.Lag("e", lags=0), {}, "from 1"),
        (fw.Join("e", "k"), {}, "Use AsOf"),
        (fw.Join("e", "k"), {"static": True}, "no row's key is in table 'e'"),
    ],
)
def test_mistakes_are_named(step, timing, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        features(step, {"k": ["a"], "t": [day(0)], "x": [1]}, {"k": ["b"], "t": [day(1)]}, **timing)


def test_a_table_is_an_immutable_handle_that_hides_its_rows():
    rows = pd.DataFrame({"t": [1, 2], "secret": [987654, 0]})
    table = fw.Table(rows, time="t")
    rows.loc[0, "secret"] = 0
    recipe = fw.Recipe([fw.Window("e", None, "all", "secret", "sum")], time="t", tables={"e": table})
    assert clone(recipe).tables["e"] is table is copy.deepcopy(table)
    assert "987654" not in repr(recipe) + repr(table)
    assert pickle.loads(pickle.dumps(recipe)).fit_transform(pl.DataFrame({"t": [3]})).item() == 987654
    with pytest.raises(AttributeError, match="never changes"):
        table.rows = rows
    with pytest.raises(fw.FoldwiseError, match="needs time="):
        fw.Table(rows)


def test_the_mean_age_of_a_date_and_the_share_of_a_level():
    events = {"t": [day(5, 1), day(6, 1)], "born": [day(0), day(4)], "kind": ["a", "b"]}
    step = fw.Window("e", None, "all", {"born": "born", "a": fw.col("kind") == "a"}, ["age", "mean"])
    assert features(step, events, {"t": [day(10)]}) == {"e_born_age_all": [8], "e_a_mean_all": [0.5]}


@pytest.mark.parametrize("output", ["numpy", "sparse"])
@pytest.mark.parametrize("estimator", [DecisionTreeRegressor(random_state=0), KNeighborsRegressor(2)])
def test_a_model_reads_joined_columns_as_it_does_its_own(estimator, output):
    shops = pl.DataFrame({"shop": list("abc"), "area": [40, 90, 60], "age": [3, 1, 2], "staff": [5, 0, 7]})
    rows, sold = pl.DataFrame({"shop": list("cabbacab")}), np.arange(8.0)
    dropped, tables = fw.Drop(["shop", "age"]), {"shops": fw.Table(shops, static=True)}
    joining = fw.Model.of(fw.Recipe([fw.Join("shops", "shop"), dropped], tables=tables, output=output), estimator)
    joined = rows.join(shops, "shop", maintain_order="left")
    expected = fw.Model.of(fw.Recipe([dropped], output=output), estimator).fit(joined, sold).predict(joined)
    np.testing.assert_array_equal(joining.fit(rows, sold).predict(rows), expected)
