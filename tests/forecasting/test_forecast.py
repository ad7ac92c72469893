"""`fw.forecast`: what it may see, what it recommends, and how it takes awkward series."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foldwise as fw
from tests.services import DuckDB

START, AHEAD = date(2024, 1, 1), 7
ROLES = {"time": "day", "by": "shop", "ahead": AHEAD}


def shops(days=120, seed=0):
    """Daily sales that follow the week and a planned promotion. `visits` gives them away, but only afterwards."""
    random, tables = np.random.default_rng(seed), []
    for number, size in enumerate([20, 50, 200, 900]):
        day, promotion = np.arange(days + AHEAD), random.random(days + AHEAD) < 0.2
        units = size * (1 + 0.4 * np.sin(day * 2 * np.pi / 7)) * (1 + promotion) * random.lognormal(0, 0.08, len(day))
        units[days:] = np.nan
        columns = {"shop": f"s{number}", "day": [START + timedelta(int(n)) for n in day], "area": size}
        tables.append(pl.DataFrame(columns | {"promotion": promotion, "visits": 3 * units, "units": units}))
    return pl.concat(tables).fill_nan(None)


def wape(result, name):
    return result.scores().filter(forecast=name)["wape"].item()


@pytest.fixture(scope="module")
def planned():
    return fw.forecast(shops(), "units", known="promotion", **ROLES)


def test_a_column_known_in_advance_is_used_and_one_known_afterwards_is_not(planned):
    unplanned = fw.forecast(shops(), "units", **ROLES)
    assert planned.name == "trees"
    assert 0.05 < wape(planned, "trees") < 0.7 * wape(unplanned, "trees")  # the noise alone is 0.06
    assert "values for 'promotion', which were not read" in repr(unplanned)


@pytest.mark.parametrize("which", [0, 2])
def test_no_value_after_an_origin_changes_a_backtest_from_it(planned, which):
    before = planned.backtest()
    origin = before["origin"].unique().sort()[which]
    noise = pl.Series(np.random.default_rng(1).uniform(-5, 5, shops().height))
    later = pl.when(pl.col("day") >= origin)
    changed = shops().with_columns(
        *(later.then(pl.col(name) * noise).otherwise(name).alias(name) for name in ("units", "visits", "area"))
    )
    after = fw.forecast(changed, "units", known="promotion", **ROLES).backtest()
    assert_frame_equal(
        *(rows.filter(pl.col("origin") <= origin).drop("units") for rows in (before, after)), check_exact=True
    )
    assert not before.drop("units").equals(after.drop("units"))


def test_no_later_value_of_another_series_changes_a_backtest():
    ragged = shops().filter(pl.col("day") < START + pl.duration(days=120 - pl.col("area") // 100))
    before = fw.forecast(ragged, "units", **ROLES).backtest()
    origin = before["origin"].min()
    changed = ragged.with_columns(pl.col("units") + 1000 * (pl.col("day") >= origin))
    after = fw.forecast(changed, "units", **ROLES).backtest()
    assert_frame_equal(*(rows.filter(origin=origin).drop("units") for rows in (before, after)), check_exact=True)


def test_the_model_ignores_history_from_its_origin_on(planned):
    origin = START + timedelta(100)
    rows = planned.backtest().select("shop").unique(maintain_order=True).join(shops(), on="shop")
    rows = rows.filter(pl.col("day").is_between(origin, origin + timedelta(AHEAD), closed="left"))
    rows = rows.with_columns(origin=origin, lead=(pl.col("day") - origin).dt.total_days() + 1).sort("shop", "day")
    from_all = planned.model.predict(rows)
    blanked = shops().with_columns(pl.when(pl.col("day") < origin).then(pl.col("units", "visits")))
    np.testing.assert_array_equal(planned.model.forecast(blanked)["prediction"], from_all)


def test_scores_follow_their_definitions(planned):
    rows = planned.backtest()
    history = shops().filter(pl.col("day") < rows["origin"].min())
    scales = history.group_by("shop").agg(scale=pl.col("units").diff(7).abs().mean())
    error = (pl.col("trees") - pl.col("units")).abs()
    by_shop = rows.join(scales, on="shop").group_by("shop").agg(mase=(error / pl.col("scale")).mean()).sort("shop")
    assert planned.scores("series").filter(forecast="trees")["mase"].to_list() == pytest.approx(
        by_shop["mase"].to_list()
    )
    assert planned.scores().filter(forecast="trees")["mase"].item() == pytest.approx(by_shop["mase"].mean())
    first = rows.filter(lead=1).select(error.sum() / pl.col("units").sum()).item()
    assert planned.scores("lead").filter(forecast="trees", lead=1)["wape"].item() == pytest.approx(first)
    week_ago = shops().select("shop", pl.col("day") + timedelta(7), expected="units")
    paired = rows.join(week_ago, on=["shop", "day"])
    assert paired["seasonal naive"].to_list() == paired["expected"].to_list()


def test_intervals_cover_new_values(planned):
    covered = []
    for seed in range(1, 9):
        truth = shops(seed=seed).drop_nulls()
        blanked = truth.with_columns(pl.when(pl.col("day") < START + timedelta(110)).then(pl.col("units", "visits")))
        rows = planned.model.forecast(blanked).join(truth, on=["shop", "day"])
        covered += rows["units"].is_between(rows["lower"], rows["upper"]).to_list()
    assert 0.8 < np.mean(covered) < 0.98


def test_a_saved_model_forecasts_again_and_runs_in_sql(planned, tmp_path):
    model = fw.load(planned.save(tmp_path).files and tmp_path)
    assert_frame_equal(model.forecast(shops()), planned.to_frame())
    newer = shops(days=150)
    history, future = newer.drop_nulls(), newer.filter(pl.col("units").is_null())
    again = model.forecast(history.sample(fraction=1, shuffle=True, seed=0), future)
    assert_frame_equal(model.forecast(newer.drop_nulls(), future=newer), again)  # a plan may cover the past too
    assert again["day"].min() == START + timedelta(150)

    origin = again["day"].min()
    rows = future.with_columns(origin=origin, lead=(pl.col("day") - origin).dt.total_days() + 1)
    database = DuckDB()
    database.load("asked", rows)
    database.load("history", history)
    found = database.query(fw.bind(planned.model, {"history": history}).to_sql("asked"))
    np.testing.assert_allclose(found["prediction"].sort(), again["prediction"].sort(), rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_recommended_forecast_never_loses_to_the_naive_one(seed):
    walk = {"t": range(150), "y": np.random.default_rng(seed).normal(size=150).cumsum()}
    result = fw.forecast(pl.DataFrame(walk), "y", time="t", ahead=3)
    scores = {row["forecast"]: row for row in result.scores().to_dicts()}
    assert all(scores[result.name][metric] <= scores["naive"][metric] for metric in ("mase", "wape"))
    assert "no season" in repr(result)


def local(*times):
    return pl.Series(times).dt.replace_time_zone("Europe/Paris")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([date(2023, 11, 30), date(2023, 12, 31), date(2024, 1, 31)], [date(2024, 2, 29), date(2024, 3, 31)]),
        ([date(2023, 1, 1), date(2023, 4, 1), date(2023, 10, 1)], [date(2024, 1, 1), date(2024, 4, 1)]),
        (["2024-01-07", "2024-01-14", "2024-01-21"], [date(2024, 1, 28), date(2024, 2, 4)]),
        ([202311, 202312, 202401], [date(2024, 2, 1), date(2024, 3, 1)]),
        ([1990, 1995, 2000], [2005, 2010]),
        ([datetime(2024, 1, 1, 23, m) for m in (15, 30, 45)], [datetime(2024, 1, 2), datetime(2024, 1, 2, 0, 15)]),
        (local(*(datetime(2024, 3, d) for d in (28, 29, 30))), local(datetime(2024, 3, 31), datetime(2024, 4, 1))),
    ],
)
def test_the_period_is_told_from_the_times(times, expected):
    found = fw.forecast(pl.DataFrame({"t": times, "y": [1, 2, 3]}), "y", time="t", ahead=2).to_frame()
    assert found["t"].to_list() == list(expected)
    assert found["prediction"].to_list() == [3, 3]


def test_short_new_empty_and_ended_series_are_all_forecast():
    odd = {
        "short": {118: 5.0, 119: 6.0},
        "ended": dict.fromkeys(range(40), 3.0),
        "zeros": {day: 4.0 * (day == 30) for day in range(120)},
        "new": {120: None},
    }
    rows = [(name, START + timedelta(day), y) for name, values in odd.items() for day, y in values.items()]
    table = pl.concat(
        [shops().select("shop", "day", "units"), pl.DataFrame(rows, ["shop", "day", "units"], orient="row")]
    )
    found = fw.forecast(table, "units", **ROLES).to_frame()
    assert found.height == 8 * AHEAD
    assert found.select((pl.col("lower") >= 0) & pl.col("prediction").is_between("lower", "upper")).to_series().all()
    assert found.filter(shop="ended")["day"].min() == START + timedelta(40)
    assert found.filter(shop="ended")["prediction"].to_list() == pytest.approx([3] * AHEAD, abs=0.1)
    assert found.filter(shop="short")["prediction"].is_between(2, 12).all()


@pytest.mark.parametrize("value", [0, 5])
def test_a_constant_series_is_forecast_as_it_is(value, tmp_path):
    rows = {"t": list(range(100)), "y": [value] * 100}
    result = fw.forecast(rows, "y", time="t", ahead=2, out=tmp_path)
    assert result.to_frame().rows() == [(100, value, value, value), (101, value, value, value)]
    assert_frame_equal(fw.load(tmp_path).forecast(rows), result.to_frame())


def test_means_of_sparse_series_add_up():
    random = np.random.default_rng(0)
    rates = np.repeat(random.lognormal(-1.5, 1, 150), 60)
    rows = pl.DataFrame({"sku": np.arange(9000) // 60, "t": np.arange(9000) % 60, "y": random.poisson(rates)})
    result = fw.forecast(rows, "y", time="t", by="sku", ahead=5, objective="squared")
    assert result.to_frame()["prediction"].mean() == pytest.approx(rates.mean(), rel=0.15)
    assert abs(result.scores().filter(forecast="trees")["bias"].item()) < 0.15


def test_days_that_are_always_closed_are_not_forecast():
    found = fw.forecast(shops().filter(pl.col("day").dt.weekday() < 6), "units", **ROLES).to_frame()
    assert sorted(set(found["day"].dt.weekday())) == [1, 2, 3, 4, 5]


def test_transactions_are_added_up_with_zeros_and_without_a_partial_last_period():
    days = [day for day in range(31) if not 14 <= day < 21]
    log = pl.DataFrame({"at": [datetime(2024, 1, 1, 9) + timedelta(day) for day in days], "n": 2})
    result = fw.forecast(log, "n", time="at", ahead=1, every="1w", aggregate="sum")
    assert result.model.recipe.tables["history"].rows["n"].to_list() == [14, 14, 0, 14]
    assert result.to_frame()["at"].to_list() == [datetime(2024, 1, 29)]


def test_columns_may_have_the_names_that_forecasts_use():
    names = {"shop": "origin", "day": "lead", "units": "baseline", "promotion": "scale", "visits": "past_level"}
    result = fw.forecast(shops().rename(names), "baseline", time="lead", by="origin", known="scale", ahead=AHEAD)
    assert result.name == "trees"
    assert_frame_equal(result.model.forecast(shops().rename(names)), result.to_frame())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows, {"by": None}, "381 rows repeat one, such as 2024-01-01"),
        (lambda rows: rows.with_columns(day=pl.int_range(pl.len()) ** 2), {}, "times in 'day' are irregular"),
        (lambda rows: rows.drop_nulls(), {"known": "promotion"}, "'promotion' is known in advance, but 28"),
        (lambda rows: rows, {"known": "visits"}, "'visits' is known in advance, but 28"),
        (lambda rows: rows, {"known": "units"}, "already has another role"),
        (lambda rows: rows.with_columns(units="shop"), {}, "Only numbers can be forecast"),
        (lambda rows: rows.with_columns(pl.col("day").shift()), {}, "Every row needs a time"),
        (lambda rows: rows, {"every": "1w"}, "not a whole number of periods of 1w"),
        (lambda rows: rows, {"every": "1h"}, "finer than the times"),
        (lambda rows: rows, {"ahead": 0}, "ahead must be a whole number"),
        (lambda rows: rows.clear(), {}, "holds no values"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.forecast(change(shops()), "units", **ROLES | options)


def test_a_saved_forecaster_filters_newer_history_as_it_did_at_fit(tmp_path):
    days = pl.DataFrame({"day": range(60), "units": [5.0, 7.0, 6.0] * 20, "kind": "sale"})
    log = pl.concat([days, days.with_columns(units=-4.0, kind=pl.lit("refund"))])
    run = fw.forecast(log, "units", time="day", ahead=2, every=1, aggregate="sum", where="kind = 'sale'")
    fw.save(run.model, tmp_path / "model.fw")
    assert fw.load(tmp_path / "model.fw").forecast(log)["prediction"].to_list() == pytest.approx([5, 7], abs=0.1)


def test_where_keeps_the_rows_ahead_of_its_series_and_no_others():
    table = shops(days=6)
    history, future = table.filter(pl.col("units").is_not_null()), table.filter(pl.col("units").is_null())
    options = {"known": "promotion", "where": "units > 0 AND area = 20", **ROLES}
    result = fw.forecast(table, "units", **options)
    assert result.to_frame()["shop"].to_list() == ["s0"] * AHEAD
    future = future.select("shop", "day", "promotion")
    assert_frame_equal(fw.forecast(history, "units", future=future, **options).to_frame(), result.to_frame())
    assert_frame_equal(result.model.forecast(history, future), result.to_frame())


def test_months_that_go_by_the_30th_may_include_february():
    days = pl.date_range(date(2023, 11, 30), date(2024, 12, 30), "1mo", eager=True)
    result = fw.forecast({"day": days, "units": np.arange(len(days))}, "units", time="day", ahead=3)
    assert result.to_frame()["day"].to_list() == [date(2025, 1, 30), date(2025, 2, 28), date(2025, 3, 30)]


def test_a_time_with_a_fraction_is_shown_in_the_error():
    with pytest.raises(fw.FoldwiseError, match=r"whole numbers, but holds 1\.5"):
        fw.forecast({"step": [1.0, 1.5, 2.0], "units": [1, 2, 3]}, "units", time="step", ahead=1)
