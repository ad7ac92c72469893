"""Newer tables, stale ones and live ones."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import foldwise as fw
from tests.services import DuckDB

START = datetime(2024, 1, 1)
ORDERS = pl.DataFrame({"t": [START + timedelta(hours=6 * n) for n in range(480)]}).with_columns(
    who=pl.int_range(480) % 3, amount=2.0
)
EARLY = ORDERS[:360]  # thirty days short
ROW = {"who": 1, "t": ORDERS["t"].max()}


@pytest.fixture
def recipe():
    steps = [fw.Window("orders", "who", "7d", "amount", ["count", "sum"]), fw.Drop("who")]
    return fw.Recipe(steps, time="t", tables={"orders": fw.Table(EARLY, time="t")}).fit(EARLY.drop("amount"))


def test_month_old_history_is_an_error(recipe):
    for score in (lambda: recipe.transform_one(ROW), lambda: recipe.transform(pl.DataFrame([ROW]))):
        with pytest.raises(fw.FoldwiseError, match=r"Window.*'orders'.*2024-03-30.*30\.0 days before.*stale_after"):
            score()
    assert recipe.transform_one(ROW | {"t": EARLY["t"].max() + timedelta(days=3)})[0] == 6
    with pytest.raises(fw.FoldwiseError, match="holds no events"):
        fw.bind(recipe, {"orders": EARLY[:0]}).transform_one(ROW)


def test_stale_history_gives_null_in_sql(recipe):
    database = DuckDB()
    database.load("orders", EARLY)
    database.load("rows", pl.DataFrame([ROW]))
    assert database.query(recipe.to_sql("rows")).rows() == [(None, None)]


@pytest.mark.parametrize("allowed", [None, "31d"])
def test_stale_history_can_be_allowed(recipe, allowed):
    assert fw.bind(recipe, {"orders": EARLY}, stale_after=allowed).transform_one(ROW).tolist() == [0, 0]


def test_bind_gives_a_copy_of_a_pipeline_and_keeps_the_time_options(recipe, tmp_path):
    rows = EARLY.drop("amount")
    model = make_pipeline(recipe, LinearRegression()).fit(rows, np.random.default_rng(0).normal(size=360))
    fw.save(model, tmp_path / "model.fw")
    with pytest.raises(fw.FoldwiseError, match=r"no table 'orders'.*fw\.bind"):
        fw.load(tmp_path / "model.fw").predict(rows)
    for newer in (
        fw.bind(model, {"orders": ORDERS.to_pandas()}),
        fw.load(tmp_path / "model.fw", tables={"orders": ORDERS}),
    ):
        assert newer[0].transform_one(ROW).tolist() == [10, 20]
        assert newer.predict(rows).tolist() == pytest.approx(model.predict(rows).tolist())
    assert model[0].tables["orders"].rows.height == 360


def test_bind_refuses_other_names_and_other_time_options(recipe):
    with pytest.raises(fw.FoldwiseError, match="Did you mean 'orders'"):
        fw.bind(recipe, {"order": ORDERS})
    with pytest.raises(fw.FoldwiseError, match="time='t' at fit, but has time='t', delay='1d' now"):
        fw.bind(recipe, {"orders": fw.Table(ORDERS, time="t", delay="1d")})


def test_new_events_freshen_a_live_table_and_leave_the_original(recipe):
    live = recipe.tables["orders"].live()
    served = fw.bind(recipe, {"orders": live})
    live.append(ORDERS[360:])
    assert served.transform_one(ROW).tolist() == list(served.transform(pl.DataFrame([ROW])).row(0)) == [10, 20]
    with pytest.raises(fw.FoldwiseError, match="days before"):
        recipe.transform_one(ROW)
    with pytest.raises(fw.FoldwiseError, match=r"live\(\)"):
        recipe.tables["orders"].append(ROW)


@pytest.mark.parametrize(
    ("bad", "message"), [({}, "'amount'"), ({"amount": "much"}, "'much'"), ({"t": None}, "needs a time")]
)
def test_a_bad_event_adds_nothing(recipe, bad, message):
    live = fw.Table(ORDERS, time="t").live()
    served = fw.bind(recipe, {"orders": live})
    event = {"who": 1, "t": ROW["t"] - timedelta(hours=1)}
    with pytest.raises(fw.FoldwiseError, match=message):
        live.append([event | {"amount": 1}, event | bad])
    assert served.transform_one(ROW).tolist() == list(served.transform(pl.DataFrame([ROW])).row(0)) == [10, 20]


def test_threads_append_and_score_together(recipe):
    live = fw.Table(ORDERS, time="t").live()
    served = fw.bind(recipe, {"orders": live})

    def work(number):
        live.append({"who": 1, "t": ROW["t"] - timedelta(minutes=number + 1), "amount": 2.0})
        return served.transform_one(ROW)

    with ThreadPoolExecutor(4) as pool:
        assert all(total == 2 * count for count, total in pool.map(work, range(400)))
    assert served.transform_one(ROW)[0] == 410
