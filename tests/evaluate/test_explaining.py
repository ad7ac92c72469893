import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import foldwise as fw
from tests.evaluate.examples import people, split, textbook
from tests.tables import real_table

TABLE = people(2000)
TEAMS = pl.DataFrame(
    {
        "seed": [1, 4, 2, 8, 3, 12],
        "conference": ["ACC", "Big Ten", "ACC", "SEC", "Big Ten", "American"],
        "win_percentage": [0.90, 0.75, 0.88, 0.65, 0.80, 0.90],
        "wins": [6, 3, 5, 1, 4, 1],
    }
)


def test_fnlwgt_does_not_matter_to_adult():
    adult = real_table("adult").drop("education").sample(fraction=1, shuffle=True, seed=0)
    model = fw.Model.of(textbook(), LogisticRegression(max_iter=1000)).fit(adult.head(36_000), "class")
    found = fw.importance(model, adult[36_000:], "class", by="column")
    assert found["fnlwgt"] < 0.002
    assert found["capital-gain"] > 0.02


def test_height_in_two_units_is_one_group_that_matters():
    height, noise, error = np.random.default_rng(0).normal(size=(3, 500))
    X = pl.DataFrame({"cm": 170 + 10 * height, "noise": noise, "inches": np.round((170 + 10 * height) / 2.54)})
    found = fw.importance(textbook(), X, 5 * height + error)
    assert found.to_frame()["columns"].to_list() == [["cm", "inches"], ["noise"]]
    assert found["inches"] > 4
    assert abs(found["noise"]) < 0.05


@pytest.mark.parametrize("estimator", [Ridge(), HistGradientBoostingRegressor(max_iter=15)])
@pytest.mark.parametrize("wrap", [fw.Model.of, make_pipeline])
def test_importance_equals_shuffling_the_frame(estimator, wrap):
    X, y = split(TABLE, "score")
    recipe = fw.Recipe([fw.Derive(both=fw.col("age") * (fw.col("city") == "Lima")), *textbook().steps])
    model = wrap(recipe, estimator).fit(X, y)
    found, order = fw.importance(model, X, y, by="column", repeats=1), np.random.default_rng(0).permutation(X.height)
    for name in X.columns:
        before, after = (root_mean_squared_error(y, model.predict(x)) for x in (X, X.with_columns(X[name][order])))
        assert found[name] == pytest.approx(after - before, abs=1e-9)


@pytest.mark.parametrize("estimator", [Ridge(), KNeighborsRegressor()])
def test_shuffling_survives_mixtures_that_no_real_row_has(estimator):
    start, length = np.random.default_rng(0).uniform(1, 9, (2, 300))
    X = pl.DataFrame({"start": start, "end": start + length})
    recipe = fw.Recipe([fw.Derive(span=(fw.col("end") - fw.col("start")).log()), fw.Keep("span")])
    model = fw.Model.of(recipe, estimator).fit(X, length)
    assert fw.importance(model, X, length, by="column")["start"] > 0.5
    assert fw.reasons(model, X, 1)["effect_1"].is_finite().all()


def test_importance_by_feature_and_by_own_groups():
    model = fw.Model.of(textbook()).fit(*split(TABLE, "bought"))
    new = split(people(1000, seed=1), "bought")
    assert fw.importance(model, *new, by="feature").to_frame()["name"][:2].to_list() == ["age", "city_Lima"]
    assert fw.importance(model, *new, groups={"who": ["age", "city"]})["who"] > 0.3


def fitted_teams(drop):
    steps = [fw.OneHot("conference", drop=drop, unknown="ignore"), fw.Polynomial("seed", degree=3)]
    return fw.Model.of(fw.Recipe(steps), LinearRegression()).fit(TEAMS, "wins")


def test_the_published_equation():
    model = fitted_teams("first")
    found = fw.explain(model, TEAMS)
    published = [6.935, -0.176, 0.022, 0.900, -0.884, -0.056, 0.007, -0.003]
    assert sorted(found.to_frame()["coefficient"]) == pytest.approx(sorted(published), abs=5e-4)
    assert found["conference_SEC"] == pytest.approx(0.9, abs=5e-4)
    assert model.predict_one({"seed": 5, "conference": "Big Ten", "win_percentage": 0.735}) == pytest.approx(
        2.067, abs=5e-4
    )
    assert not found.unique
    assert "8 parameters for 6 rows" in repr(found)
    assert "'conference' sum to the intercept" in repr(fw.explain(fitted_teams(None), TEAMS))


def test_odds_ratios_are_in_original_units_against_a_reference():
    X, y = split(TABLE, "bought")
    found = fw.explain(fw.Model.of(textbook(), LogisticRegression(C=1e9, tol=1e-10)).fit(X, y), X)
    by_hand = X.select("age", "noise", lima=pl.col("city") == "Lima", pune=pl.col("city") == "Pune").to_numpy()
    peer = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-10).fit(by_hand, y)
    ours = [found[name] for name in ("intercept", "age", "noise", "city_Lima", "city_Pune")]
    assert ours == pytest.approx([*peer.intercept_, *peer.coef_[0]], abs=1e-4)
    lima = found.effects.to_frame().row(by_predicate=pl.col("value") == "Lima", named=True)
    assert (lima["against"], lima["odds_ratio"]) == ("Oslo", pytest.approx(np.exp(peer.coef_[0, 2]), rel=1e-3))
    assert found.unique
    assert not found.warnings


def test_dependent_and_collinear_columns_are_named():
    a, b, c, d, jitter = np.random.default_rng(0).normal(size=(5, 200))
    X = pl.DataFrame({"a": a, "b": b, "total": a + b, "c": c, "nearly_c": c + jitter / 20, "d": d})
    dependent, collinear = fw.explain(fw.Model.of(textbook(), Ridge()).fit(X, a + d), X).warnings
    assert dependent.startswith("Features of 'a', 'b', 'total' determine one another")
    assert collinear.startswith("Features of 'c', 'nearly_c' are nearly collinear")


def test_many_classes_are_explained_against_the_first():
    X, y = split(TABLE, "size")
    model = fw.Model.of(textbook()).fit(X, y)
    chances = model.predict_proba(pl.DataFrame({"age": [40.0, 41.0], "city": "Oslo", "noise": 0.0}))
    assert fw.explain(model, X)["age"] == pytest.approx(np.diff(np.log(chances[:, 1:] / chances[:, :1]), axis=0)[0])


@pytest.mark.parametrize("kind", ["linear", "trees"])
def test_a_reason_is_the_change_from_the_typical_value(kind):
    model = fw.Model.of(fw.auto(kind)).fit(*split(TABLE, "score"))
    row = {"age": 60.0, "city": "Lima", "noise": 0.0}
    found = fw.reasons(model, [row], 2).row(0, named=True)
    assert (found["reason_1"], found["reason_2"]) == ("age = 60", "city = Lima")
    assert found["effect_2"] == pytest.approx(model.predict_one(row) - model.predict_one(row | {"city": "Oslo"}))


def test_check_is_quiet_on_like_rows_and_names_each_shift():
    def table(rows, seed):
        codes = np.random.default_rng(seed).zipf(1.3, rows).astype(str)
        return people(rows, seed).select("age", "city", "noise", "score", code=pl.Series(codes))

    model = fw.Model.of(textbook()).fit(table(2000, 0), "score")
    assert [fw.check(model, table(rows, rows)).shifted for rows in (5, 40, 20_000)] == [[], [], []]
    new = table(1000, 1).with_columns(
        age=pl.col("age") + 25,
        city=pl.col("city").replace("Pune", "Rome"),
        noise=pl.when(pl.col("age") < 48).then("noise"),
    )
    found = set(fw.check(model, new.lazy()).to_frame().select("column", "kind").rows())
    assert found >= {("age", "range"), ("age", "distribution"), ("city", "unseen levels"), ("noise", "nulls")}
    assert ("noise", "distribution") not in found


def test_numbers_used_as_categories_are_explained_and_checked_as_levels():
    X = TABLE.select(ward=pl.col("city").replace_strict({"Oslo": 30, "Lima": 10, "Pune": 11}))
    model = fw.Model.of(fw.Recipe([fw.OneHot("ward")])).fit(X, TABLE["bought"])
    assert fw.explain(model, X).effects.to_frame().select("value", "against").rows() == [("10", "30"), ("11", "30")]
    assert fw.reasons(model, [{"ward": 30}, {"ward": 10}], 1)["reason_1"].to_list() == [None, "ward = 10"]
    assert "unseen levels" in fw.check(model, X.select(pl.col("ward").replace(11, 20))).to_frame()["kind"]


def test_an_effect_counts_the_terms_that_a_column_shares():
    X = TABLE.select("age", on=pl.col("noise") > 0)
    recipe = fw.Recipe([fw.Derive(both=fw.col("age") * fw.col("on")), fw.Keep("both")])
    found = fw.explain(fw.Model.of(recipe, LinearRegression()).fit(X, X["age"] * X["on"]), X).effects.to_frame()
    assert found.filter(column="on")["effect"].abs().item() == pytest.approx(40, abs=1)


@pytest.mark.parametrize(
    ("steps", "name", "slope"),
    [
        ([fw.Scale(), fw.Scale(method="minmax")], "rooms", 200),
        ([fw.Branches({"scaled": [fw.Scale()]})], "scaled__rooms", 200),
        ([fw.Derive(rooms=(fw.col("rooms") - 1) / 2), fw.Scale()], "rooms", 400),
    ],
)
def test_every_scaling_is_undone_but_not_the_users_own_arithmetic(steps, name, slope):
    table = pl.DataFrame({"rooms": [1, 2, 3, 4], "rent": [500, 700, 900, 1100]})
    explanation = fw.explain(fw.Model.of(fw.Recipe(steps), LinearRegression()).fit(table, "rent"), table)
    assert explanation[name] == pytest.approx(slope)
    assert explanation["intercept"] == pytest.approx(100 + slope)
