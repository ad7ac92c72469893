"""The search of related tables: what it finds, that it cannot see ahead, and that its steps run everywhere."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import foldwise as fw
from tests.services import DuckDB
from tests.tables import ROOT

SHOP = {
    name: pl.read_csv(ROOT / "examples" / "shop" / f"{name}.csv", try_parse_dates=True)
    for name in ("customers", "orders", "lines", "products", "months")
}
MONTHS = SHOP["months"].with_columns(pl.col("as_of").cast(pl.Datetime))
AUTUMN = datetime(2024, 10, 1)
TRAIN, TEST = MONTHS.filter(pl.col("as_of") < AUTUMN), MONTHS.filter(pl.col("as_of") >= AUTUMN)
ROLES = {"time": "as_of", "horizon": "30d", "links": {"customer_id": "customers"}}


def shop(**changed):
    frames = SHOP | changed
    return {
        "customers": fw.Table(frames["customers"], static=True, key="id"),
        "products": fw.Table(frames["products"], static=True, key="id"),
        "orders": fw.Table(frames["orders"], time="placed_at", key="id", links={"customer_id": "customers"}),
        "lines": fw.Table(frames["lines"], links={"order_id": "orders", "product_id": "products"}),
    }


def auc(recipe, target="big_spender", train=TRAIN, test=TEST):
    model = HistGradientBoostingClassifier(max_iter=30, max_depth=3).fit(recipe.transform(train), train[target])
    return roc_auc_score(test[target], model.predict_proba(recipe.transform(test))[:, 1])


def names_found(rows, tables, target="y", **roles):
    return fw.auto("trees", tables=tables, **roles).fit(rows, target).get_feature_names_out().tolist()


@pytest.fixture(scope="module")
def found():
    return fw.auto("trees", tables=shop(), **ROLES).fit(TRAIN, "big_spender")


def test_it_matches_windows_written_by_hand(found):
    spend = {"spend": fw.col("quantity") * fw.col("products.price")}
    steps = [
        fw.Window("lines", over=["30d", "90d", "all"], values=spend),
        fw.Window("orders", stats=["count", "since_last"]),
        fw.Drop("customer_id"),
    ]
    by_hand = fw.Recipe(steps, tables=shop(), **ROLES).fit(TRAIN, "big_spender")
    assert auc(found) > auc(by_hand) - 0.015 > 0.7
    assert any(name.startswith("lines_quantity_times_products_price") for name in found.get_feature_names_out())


def test_its_code_gives_the_same_features(found):
    names = {"tables": shop()}
    exec(found.to_code(), names)
    assert names["recipe"].fit(TRAIN, "big_spender").transform(TEST).equals(found.transform(TEST))


def test_its_steps_run_for_one_row_on_live_tables_streamed_and_in_sql(found):
    rows = TEST[::40].drop("big_spender")
    expected = found.transform(rows)
    assert found.transform(rows.lazy()).collect().equals(expected)

    empty = shop(orders=SHOP["orders"][:0], lines=SHOP["lines"][:0])
    live = {name: empty[name].live() for name in ("lines", "orders")}
    served = fw.bind(found, live)
    for name, table in live.items():  # the lines come before their orders
        table.append(SHOP[name])
    numbers = expected.select(pl.selectors.numeric())
    at = [expected.columns.index(name) for name in numbers.columns]
    one_by_one = np.array([served.transform_one(row)[at] for row in rows.to_dicts()], dtype=float)
    np.testing.assert_allclose(one_by_one, numbers.to_numpy(), rtol=1e-9)

    database = DuckDB()
    for name, frame in (SHOP | {"rows": rows[:1]}).items():
        database.load(name, frame)
    in_sql = database.query(found.to_sql("rows")).select(numbers.columns).cast(pl.Float64)
    np.testing.assert_allclose(in_sql.to_numpy(), numbers[:1].to_numpy(), rtol=1e-9)


def test_later_events_change_neither_the_choice_nor_a_feature(found):
    later = SHOP["orders"].filter(pl.col("placed_at") >= TRAIN["as_of"].max())["id"].implode()
    changed = pl.when(pl.col("order_id").is_in(later))
    lines = SHOP["lines"].with_columns(
        quantity=changed.then(-99).otherwise("quantity"), product_id=changed.then(4).otherwise("product_id")
    )
    again = fw.auto("trees", tables=shop(lines=lines), **ROLES).fit(TRAIN, "big_spender")
    assert again.transform(TRAIN).equals(found.transform(TRAIN))


def test_a_coin_flip_gets_few_features_and_stays_unpredictable():
    rows = MONTHS.select("customer_id", "as_of", y=np.random.default_rng(0).integers(2, size=MONTHS.height))
    train, test = rows[: TRAIN.height], rows[TRAIN.height :]
    past = fw.Table(rows, time="as_of", delay="30d", links=ROLES["links"], stale_after=None)
    recipe = fw.auto("trees", tables=shop() | {"past": past}, **ROLES).fit(train, "y")
    assert auc(recipe, "y", train, test) < 0.56


def test_an_entitys_past_labels_are_found_once_known_and_never_sooner():
    habit = np.random.default_rng(0).random(301)[MONTHS["customer_id"]]
    rows = MONTHS.select("customer_id", "as_of", y=np.random.default_rng(1).random(MONTHS.height) < habit)

    def search(**timing):
        return names_found(rows, {"past": fw.Table(rows, time="as_of", **timing)}, time="as_of", horizon="30d")

    assert any(name.startswith("past_y_") for name in search(delay="30d"))
    assert not any(name.startswith("past_y_") for name in search())
    with pytest.raises(fw.FoldwiseError, match="too short"):
        search(delay="1d")


def test_it_follows_the_latest_parent_and_reads_a_column_named_as_the_target():
    random = np.random.default_rng(0)
    races = pl.DataFrame({"driver": np.tile(np.arange(60), 40), "day": np.repeat(np.arange(40), 60)})
    races = races.with_columns(team=(pl.col("driver") + pl.col("day") // 10 * (pl.col("driver") // 6)) % 6)
    form = random.normal(size=(6, 41)).cumsum(axis=1)
    races = races.with_columns(pace=form[races["team"], races["day"]] + random.normal(0, 4, races.height))
    rows = races.select("driver", pl.col("day") + 1, pace=form[races["team"], races["day"] + 1])
    tables = {
        "drivers": fw.Table({"id": np.arange(60)}, static=True, key="id"),
        "teams": fw.Table({"id": np.arange(6)}, static=True, key="id"),
        "races": fw.Table(races, time="day", links={"driver": "drivers", "team": "teams"}),
    }
    names = names_found(rows, tables, "pace", time="day", horizon=1, links={"driver": "drivers"})
    assert any(name.startswith("latest_teams_races_pace") for name in names)


def test_static_tables_are_joined_and_aggregated_with_no_time_and_no_links():
    random = np.random.default_rng(0)
    people = pl.DataFrame({"person_id": np.arange(600), "region": random.choice([*"abc"], 600)})
    debts = pl.DataFrame({"person_id": random.integers(600, size=2_000), "owed": random.exponential(size=2_000)})
    owed = np.bincount(debts["person_id"], debts["owed"], 600)
    rows = people.select("person_id", y=owed + 3 * (people["region"] == "a").to_numpy() + random.normal(size=600))
    tables = {"people": fw.Table(people, static=True), "debts": fw.Table(debts, static=True)}
    assert {"people_region", "debts_owed_sum_all"} <= set(names_found(rows, tables))


def test_with_no_target_it_takes_plain_aggregates_along_the_links_that_the_tables_imply():
    names = names_found(TRAIN.drop("big_spender"), shop(), None, time="as_of")
    assert {"customers_plan", "orders_count_all", "orders_since_last", "lines_quantity_sum_all"} <= set(names)


def test_links_are_inferred_and_shown_where_none_are_given(caplog, tmp_path):
    tables = {
        "customers": fw.Table(SHOP["customers"], static=True),
        "orders": fw.Table(SHOP["orders"], time="placed_at"),
    }
    recipe = fw.auto("trees", time="as_of", horizon="30d", tables=tables)
    model = fw.Model.of(recipe, "trees").fit(TRAIN, "big_spender")
    assert "customer_id -> customers (inferred" in caplog.text
    assert {"customers", "orders"} <= {name.partition("_")[0] for name in model.recipe.get_feature_names_out()}
    fw.save(model, tmp_path / "model.fw")
    loaded = fw.load(tmp_path / "model.fw", tables={name: SHOP[name] for name in tables})
    assert loaded.predictions(TEST).equals(model.predictions(TEST))
    assert fw.load(tmp_path / "model.fw", tables=tables).predictions(TEST).equals(model.predictions(TEST))
    assert model.recipe.links is None
    assert model.recipe.tables == tables
    assert model.recipe.without().fit(TRAIN, "big_spender").transform(TEST).equals(model.recipe.transform(TEST))


def test_a_table_that_cannot_be_reached_is_never_read_for_all_customers():
    lines = SHOP["lines"].with_columns(at=SHOP["orders"]["placed_at"][SHOP["lines"]["order_id"] - 1])
    tables = {"orders": fw.Table(SHOP["orders"], time="placed_at"), "lines": fw.Table(lines, time="at").live()}
    with pytest.raises(fw.FoldwiseError, match=r"no link leads from the rows to table 'lines'.*infer_links"):
        names_found(TRAIN, tables, "big_spender", time="as_of")
    with pytest.raises(fw.FoldwiseError, match=r"'lines', 'orders' happen over time.*time="):
        names_found(TRAIN, shop(), "big_spender", links=ROLES["links"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregates": [("quantity", "sum")]}, "an aggregate is written as"),
        ({"aggregates": [(None, "sum", "7d")]}, "needs a value"),
        ({"aggregates": [("quantity", "summ", "7d")]}, "Did you mean 'sum'"),
        ({"aggregates": [("quantity", "ewm", "all")]}, "half-life"),
        ({"aggregates": [("products.kind", "sum", "7d")]}, "holds text, so it has no 'sum'"),
        ({"aggregates": [(None, "count", "7d")], "over": "7d"}, "takes the place of"),
    ],
)
def test_mistakes_in_aggregates_are_named(options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Recipe([fw.Window("lines", **options)], tables=shop(), **ROLES).fit(TRAIN)


def test_single_aggregates_equal_those_of_every_combination():
    every = fw.Window("lines", None, ["7d", "1mo"], "products.price", ["count", "sum", "since_last"], compare="ratio")
    some = fw.Window("lines", aggregates=[("products.price", "sum", "7d", "1mo"), (None, "since_last")])
    wide, narrow = (fw.Recipe([step], tables=shop(), **ROLES).fit_transform(TRAIN) for step in (every, some))
    assert narrow.columns[-2:] == ["lines_products_price_sum_ratio_7d_1mo", "lines_since_last"]
    assert narrow.equals(wide.select(narrow.columns))
