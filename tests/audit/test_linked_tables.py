"""Columns of related tables that were updated after the fact."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import foldwise as fw

RANDOM = np.random.default_rng(0)
BUYERS = (RANDOM.uniform(size=3_000) ** 2 * 400).astype(int)
DAYS = [date(2024, 1, 1) + timedelta(int(day)) for day in RANDOM.integers(365, size=3_000)]
ORDERS = pl.DataFrame({"customer_id": BUYERS, "day": DAYS, "amount": RANDOM.lognormal(3, size=3_000).round(2)})
ROWS = fw.snapshots(ORDERS, by="customer_id", time="day", every="1mo", horizon="30d")
TOTALS = ORDERS.group_by("customer_id").agg(orders=pl.len(), spent=pl.sum("amount"), last_seen=pl.max("day"))
HONEST = pl.DataFrame({"customer_id": np.arange(400), "age": RANDOM.integers(18, 80, 400)})
CUSTOMERS = HONEST.join(TOTALS, on="customer_id", how="left")


def tables(customers=HONEST, orders=ORDERS):
    return {"customers": fw.Table(customers, static=True), "orders": fw.Table(orders, time="day")}


def test_honest_tables_raise_nothing():
    found = fw.audit(ROWS, "label", time="as_of", tables=tables())
    assert found.leaks + found.suspects == []


def test_totals_of_all_events_are_leaks():
    found = fw.audit(ROWS, "label", time="as_of", tables=tables(CUSTOMERS))
    assert sorted(found.leaks) == ["customers.last_seen", "customers.orders", "customers.spent"]


def test_a_status_that_was_overwritten_with_the_outcome_is_a_leak():
    rows = ROWS.filter(pl.col("as_of") == date(2024, 9, 1)).drop("as_of")
    status = rows.select("customer_id", status=pl.col("label").replace_strict({1: "active", 0: "lapsed"}))
    found = fw.audit(rows, "label", tables={"customers": HONEST.join(status, on="customer_id", how="left")})
    assert found.leaks == ["customers.status"]
    assert "'lapsed' means 0" in found.findings[0].evidence


def test_an_event_that_holds_a_later_date_is_raised():
    orders = ORDERS.sort("day").with_columns(next_order=pl.col("day").shift(-1).over("customer_id"))
    found = fw.audit(ROWS, "label", time="as_of", tables=tables(orders=orders))
    assert found.leaks + found.suspects == ["orders.next_order"]


@pytest.mark.parametrize("kept", [[], ["customers.orders"]])
def test_fit_leaves_them_out_and_finalize_does_too(tmp_path, kept):
    (tmp_path / "shop").mkdir()
    CUSTOMERS.write_parquet(tmp_path / "shop/customers.parquet")
    ORDERS.write_parquet(tmp_path / "shop/orders.parquet")
    related = {"tables": tmp_path / "shop", "table_time": {"orders": "day"}, "table_static": "customers"}
    run = fw.fit(ROWS, "label", time="as_of", horizon="30d", keep_leak=kept, model="linear", quick=True, **related)
    assert any("Left out 'customers.spent' as a leak" in warning for warning in run.summary["warnings"])
    assert any("inflated" in caveat for caveat in run.summary["caveats"]) == bool(kept)
    features = json.dumps(run.finalize().model.recipe.get_feature_names_out().tolist())
    assert "spent" not in features
    assert "last_seen" not in features


def test_a_table_may_have_several_rows_without_a_key():
    keyless = CUSTOMERS.head(2).with_columns(customer_id=None)
    customers = pl.concat([CUSTOMERS, keyless], how="vertical_relaxed")
    linked = fw.infer_links(ROWS, tables(CUSTOMERS))
    keyed = linked.tables | {"customers": fw.Table(customers, static=True, key="customer_id")}
    found = fw.audit(ROWS, "label", time="as_of", tables=keyed, links=linked.links)
    assert found.leaks == fw.audit(ROWS, "label", time="as_of", tables=tables(CUSTOMERS)).leaks


def test_a_bare_frame_beside_given_links_is_refused_clearly():
    with pytest.raises(fw.FoldwiseError, match=r"'customers' does not say when its rows were known"):
        fw.audit(ROWS, "label", tables={"customers": HONEST}, links={"customer_id": "customers"})
