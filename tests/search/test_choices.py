"""The choices of `auto` and `discover` follow the data, and nothing else."""

import contextlib
import inspect
import re
import sqlite3
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import foldwise as fw
from foldwise.cli.app import app
from foldwise.search import sample
from foldwise.search.auto import RecipeOptions
from tests.files.test_untidy_files import INPUTS
from tests.search.test_auto import mixed, reasons
from tests.search.test_discover import found, interacting
from tests.tables import real_table

NAMES = ["lines_of_code", "id", "index", "zip", "product_key", "store_id", "row", "latitude", "Unnamed: 0"]


def linear(X, y, **options):
    return make_pipeline(fw.auto("linear", output="numpy", **options), Ridge()).fit(X, y)


@pytest.mark.parametrize("large", [[], [500, 1000], [300, 400, 500, 600, 800, 1000, 1000]])
def test_a_line_is_followed_past_a_few_large_values(large):
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(0, 20, 2000), large]
    model = linear({"x": x}, x + random.normal(size=len(x)))
    np.testing.assert_allclose(model.predict({"x": [100.0, 500, 1000]}), [100, 500, 1000], rtol=0.02)
    assert "followed as a line" in reasons(model[0])["x"]


def test_values_that_leave_the_line_are_clipped():
    random = np.random.default_rng(0)
    x = random.uniform(0, 20, 2000)
    model = linear({"x": np.r_[9999, 99999, x[2:]]}, x + random.normal(size=2000))
    np.testing.assert_allclose(model.predict({"x": [2.0, 18]}), [2, 18], atol=0.5)
    assert model.predict({"x": [9999.0]}) < 40
    assert "clipped at -10 and 30" in reasons(model[0])["x"]


def test_a_straight_effect_on_the_log_odds_gets_no_spline():
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    assert fw.auto().fit_transform({"x": x}, 4 * x + random.logistic(size=3000) > 0).columns == ["x"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(NAMES), st.sampled_from([8, 60, 400, 10**6]), st.sampled_from(["line", "curve", "levels"]))
def test_a_columns_name_does_not_change_the_error(name, distinct, shape):
    random = np.random.default_rng(distinct)
    x = random.integers(0, distinct, 1500)
    effects = {"line": x / distinct * 6, "curve": np.sin(x / distinct * 6) * 2, "levels": np.sin(x * x * 1.0) * 2}
    y = effects[shape] + random.normal(size=1500)
    tables = (pl.DataFrame({x_name: x, "other": np.arange(1500) % 2}) for x_name in ("x", name))
    errors = [np.std(linear(X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]) for X in tables]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


def test_whole_numbers_stored_as_text_are_not_taken_for_ids_if_they_predict():
    x = np.random.default_rng(0).permutation(10**5)[:500]
    assert linear({"x": x.astype(str)}, x).score({"x": x.astype(str)}, x) > 0.99


def test_columns_left_out_or_retyped_are_noted():
    notes = fw.auto().fit(*mixed()).fitted_.notes
    assert {x.column for x in notes if x.name == "left_out"} == {"order_id", "token", "same", "nothing", "tags"}
    assert {x.column for x in notes if x.name == "retyped"} == {"price", "zip_code", "rating", "signed"}


def test_a_declared_order_and_months_as_text_are_used():
    ranks = ["junior", "regular", "expert", "chief"]
    X = pd.DataFrame({"rank": pd.Categorical(ranks * 15, ranks, ordered=True)})
    X["month"] = [f"{2010 + n // 12}-{n % 12 + 1:02}" for n in range(60)]
    features = fw.auto("trees").fit_transform(X)
    assert features["rank"].tolist() == [0, 1, 2, 3] * 15
    assert list(features) == ["rank", "month_epoch_days", "month_day_of_year"]


@pytest.mark.parametrize("runs_on", [None, "sql"])
@pytest.mark.parametrize(
    ("words", "space"),
    [
        ("अच्छी बुरी फिल्म कहानी गाना बहुत किताब दिन", " "),
        ("好看 难看 电影 故事 音乐 非常 演员 今天", ""),
        ("ดีมาก แย่สุด หนัง เรื่อง เพลง วันนี้ คน ชอบ", ""),
    ],
)
def test_text_in_any_script_predicts(words, space, runs_on):
    random, (good, bad, *others) = np.random.default_rng(0), words.split()
    y = random.integers(0, 2, 400)
    texts = [space.join(random.permutation([good if label else bad, *random.choice(others, 5)])) for label in y]
    model = make_pipeline(fw.auto(runs_on=runs_on), LogisticRegression()).fit({"text": texts[:300]}, y[:300])
    assert model.score({"text": texts[300:]}, y[300:]) > 0.95


@pytest.mark.parametrize("model", ["linear", "trees"])
@pytest.mark.parametrize(("name", "sample_rows"), [("hotel_bookings", 20_000), ("king_county_houses", 1_000)])
def test_the_order_of_rows_and_columns_changes_no_choice(name, sample_rows, model, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", sample_rows)
    table, target = real_table(name).sample(3000, seed=0), "price" if "houses" in name else "is_canceled"
    shuffled = table.sample(fraction=1, shuffle=True, seed=1).select(table.columns[::-1])
    first, second = (fw.auto(model).fit(rows, target) for rows in (table, shuffled))
    assert reasons(first) == reasons(second)
    assert sorted(first.get_feature_names_out()) == sorted(second.get_feature_names_out())


@pytest.mark.parametrize("builder", [fw.auto, fw.discover])
@pytest.mark.parametrize("model", ["linear", "trees"])
def test_what_is_chosen_for_sql_runs_there(builder, model):
    random = np.random.default_rng(0)
    rank, field = random.integers(0, 8, 400), random.integers(0, 8, 400)
    titles = [f"Grade{a} field{b}" for a, b in zip(rank, field, strict=True)]
    X, y = mixed(400)[0].select("note", "height", title=pl.Series(titles)), rank + random.normal(size=400)
    with pytest.raises(fw.FoldwiseError, match=r"Tfidf|AdditiveScore"):
        builder(model).fit(X, y).to_sql("X")
    recipe = builder(model, runs_on="sql", output="numpy").fit(X, y)
    assert "title_has_grade7" in recipe.get_feature_names_out()
    np.testing.assert_allclose(duckdb.sql(recipe.to_sql("X")).fetchall(), recipe.transform(X), atol=1e-9)
    X[:5].to_pandas().to_sql("X", database := sqlite3.connect(":memory:"))
    rows = database.execute(recipe.to_sql("X", "sqlite")).fetchall()
    np.testing.assert_allclose(rows, recipe.transform(X[:5]), atol=1e-9)
    database.close()


def test_the_options_are_those_of_a_recipe():
    assert RecipeOptions.__annotations__.keys() == inspect.signature(fw.Recipe).parameters.keys() - {"steps"}
    with pytest.raises(fw.FoldwiseError, match="runs_on must be one of"):
        fw.auto(runs_on="excel")


@pytest.mark.parametrize("builder", [fw.auto, fw.discover])
@pytest.mark.parametrize("predictable", [True, False])
def test_keys_and_a_time_alone_get_windows_and_no_others_are_computed(builder, predictable):
    random, start = np.random.default_rng(0), datetime(2024, 1, 1)
    owner, hours = random.integers(0, 300, 3000), random.integers(0, 2400, 3000)
    orders = pl.DataFrame(
        {"customer_id": owner, "at": [start + timedelta(hours=int(h)) for h in hours], "sum": hours % 7}
    )
    X = pl.DataFrame({"customer_id": np.arange(300), "as_of": [start + timedelta(hours=2400)] * 300})
    X = X.with_columns(pl.col("as_of") + pl.duration(seconds=pl.col("customer_id")))
    y = np.bincount(owner, minlength=300) * predictable + random.normal(size=300)
    recipe = builder("trees", time="as_of", tables={"orders": fw.Table(orders, time="at")})
    features = recipe.fit_transform(X, y)
    assert not predictable or "orders_count_all" in features.columns
    computed = sum(len(step.aggregates) for step in recipe.fitted_.steps if isinstance(step, fw.Window))
    assert computed == sum(name.startswith("orders_") for name in features.columns) > 0


def test_nothing_is_made_only_to_be_dropped():
    mondays = [date(2024, 1, 1) + timedelta(weeks=n % 30) for n in range(600)]
    X, y = mixed()
    X = X.select("token", "note", start=pl.Series(mondays), end=pl.Series(mondays) + timedelta(days=3))
    steps = fw.discover("trees").fit(X, y).fitted_.steps
    assert [step.columns for step in steps if isinstance(step, fw.Drop)] == [["token"]]


@pytest.mark.parametrize("builder", [fw.auto, fw.discover])
@pytest.mark.parametrize("model", ["linear", "trees"])
def test_what_is_chosen_for_onnx_runs_there(builder, model):
    X, y = interacting()
    X = pl.concat([X, mixed(800)[0].drop("tags")], how="horizontal")
    y = y + X["note"].str.contains("late late").to_numpy()
    recipe = builder(model, runs_on="onnx", output="numpy").fit(X, y)
    session = onnxruntime.InferenceSession(recipe.to_onnx().SerializeToString())
    columns = {x.name: X[x.name].cast(pl.String if "string" in x.type else pl.Float64) for x in session.get_inputs()}
    (features,) = session.run(None, {name: column.to_numpy() for name, column in columns.items()})
    np.testing.assert_allclose(features, recipe.transform(X), atol=1e-6)


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_every_step_that_discover_writes_changes_the_features(model):
    X, y = interacting()
    X = X.with_columns(mixed(800)[0].select("token", "income", "zip_code"))
    recipe = fw.discover(model).fit(X, y)
    steps, program = recipe.fitted_.steps, recipe.fitted_.program
    assert "weekday').clip" not in recipe.to_code()
    for skipped in [step for step in steps if not isinstance(step, fw.Clean)]:
        with contextlib.suppress(fw.FoldwiseError):  # a later step needs it
            shorter = fw.Recipe([step for step in steps if step is not skipped]).fit(X, y)
            assert list(map(id, shorter.fitted_.program.outputs)) != list(map(id, program.outputs))


@pytest.mark.parametrize(("spread", "widths"), [(0, range(1, 35)), (0.25, range(1, 6)), (3, range(250, 310))])
def test_levels_get_indicators_only_if_they_earn_them(spread, widths):
    random = np.random.default_rng(1)
    shop = random.integers(0, 280, 2000)
    y = random.normal(size=280)[shop] * spread + random.normal(size=2000)
    assert fw.auto().fit_transform({"shop": np.char.add("s", shop.astype(str))}, y).width in widths


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_a_place_is_recognised_without_its_names(model):
    table = real_table("california_housing").sample(3000, seed=0)
    X, y = table[:, :-1], table[:, -1]
    named, unnamed = (fw.auto(model, output="numpy").fit_transform(rows, y) for rows in (X, X.to_numpy()))
    np.testing.assert_allclose(named, unnamed)


def test_the_search_follows_a_poisson_objective_with_exposure():
    random = np.random.default_rng(0)
    a, b, years = random.uniform(-1, 1, 4000), random.uniform(-1, 1, 4000), random.uniform(0.05, 5, 4000)
    X = pl.DataFrame({"a": a, "b": b, "years": years})
    plain, crossed = (random.poisson(years * np.exp(a + b + weight * a * b)) for weight in (0, 1))
    assert not found(fw.discover(objective="poisson", exposure="years").fit(X, plain))
    assert found(fw.discover().fit(X, plain))  # under squared error, effects that multiply look like interactions
    assert found(fw.discover(exposure="years").fit(X, crossed)) in (["a * b"], ["b * a"])


def test_a_dates_parts_are_listed_with_their_clipping():
    X, y = mixed()
    why = reasons(fw.auto().fit(X.select("signed"), y))["signed"]
    assert re.fullmatch(r"date as text: epoch_days \((clipped|followed).*\), day_of_year \(.*\), weekday \(.*\)", why)


@pytest.mark.parametrize("source", ["file", "period"])
def test_months_from_a_file_or_as_periods_are_dates(source):
    table = fw.read(INPUTS / "year_month.csv").to_pandas()
    if source == "period":
        table["month"] = table["month"].dt.to_period("M")
    assert "month_epoch_days" in fw.auto("trees").fit_transform(table, "sales")


def test_a_birth_date_of_an_unclear_century_is_refused_by_name():
    with pytest.raises(fw.FoldwiseError, match="born"):
        fw.auto().fit({"born": ["14/03/46", "25/12/81", "30/06/59", "19/01/99"]})


@pytest.mark.parametrize("engine", ["sql", "onnx"])
def test_fit_chooses_a_model_that_runs_where_it_is_told(engine, tmp_path):
    real_table("employee_salaries").sample(500, seed=0).write_csv(data := tmp_path / "staff.csv")
    line = f"fit {data} --target current_annual_salary --runs-on {engine} --quick --folds 2 --out {tmp_path / 'run'}"
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0
    model = fw.load(tmp_path / "run" / "model.fw")
    assert any("_has_" in name for name in model.recipe.get_feature_names_out())
    assert model.to_sql("staff", "sqlite") if engine == "sql" else model.to_onnx()


@pytest.mark.parametrize("has_drive", [False, True])
def test_trees_get_no_components_of_words_that_only_repeat_another_column(has_drive):
    random = np.random.default_rng(0)
    drive, model = random.choice(["front", "rear", "both"], 900), random.integers(40, size=900)
    X = pl.DataFrame({"name": [f"series {m} {d} drive" for m, d in zip(model, drive, strict=True)], "drive": drive})
    recipe = fw.auto("trees")
    recipe.fit(X if has_drive else X.drop("drive"), 3.0 * (drive == "both") + random.normal(size=900))
    assert any("tfidf" in name for name in recipe.get_feature_names_out()) != has_drive
