"""`score`, against scikit-learn's metrics and against the spread of repeated samples."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score

import foldwise as fw
from foldwise.evaluate.periods import period_starts
from foldwise.workflow.later_labels import score_file
from foldwise.workflow.upkeep_options import ScoreOptions


def loans(count, seed, start=date(2024, 1, 1)):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, count))
    late = np.where(2 * x + z + random.logistic(size=count) > 0, "yes", "no")
    days = [start + timedelta(int(days)) for days in random.integers(0, 90, count)]
    return pl.DataFrame({"x": x, "z": z, "day": days, "late": late})


def fitted(columns, rows=None, target="late", **roles):
    recipe = fw.Recipe([fw.Keep(columns)], **roles)
    return fw.Model.of(recipe, "linear").fit(loans(500, 0) if rows is None else rows, target)


LATER = loans(900, 1, date(2025, 1, 1))


@pytest.fixture(scope="module")
def both():
    return fitted(["x", "z"], time="day"), fitted(["x"], time="day")


def auc(model, rows):
    return roc_auc_score(rows["late"], model.predict_proba(rows)[:, 1])


def test_each_period_and_the_difference_are_scikit_learns(both):
    found = fw.score(both[0], LATER, against=both[1])
    months = LATER.sort("day").group_by(pl.col("day").dt.month(), maintain_order=True)
    expected = np.array([[auc(model, rows) for model in both] for _, rows in months])
    assert found.to_frame()["period"].to_list() == [date(2025, month, 1) for month in (1, 2, 3)]
    np.testing.assert_allclose(found.to_frame().select("score", "against"), expected)
    assert found.score == pytest.approx(auc(both[0], LATER))
    assert found.against["difference"] == pytest.approx(auc(both[0], LATER) - auc(both[1], LATER))
    assert "better than the other" in found.summary
    assert not found.optimistic
    assert "<svg" in found.plot()._repr_svg_()


@pytest.mark.parametrize("count", [400, 25_000])
def test_errors_are_the_spread_of_repeated_samples(both, count):
    population = loans(40_000, 2, date(2025, 1, 1))
    probabilities = np.array([model.predict_proba(population)[:, 1] for model in both])
    is_late = (population["late"] == "yes").to_numpy()
    losses = -np.log(np.where(is_late, probabilities, 1 - probabilities))
    found = fw.score(both[0], population.head(count).drop("day"), against=both[1], metric="log_loss")
    assert found.error == pytest.approx(losses[0].std() / count**0.5, rel=0.25)
    assert found.against["error"] == pytest.approx((losses[0] - losses[1]).std() / count**0.5, rel=0.25)


def test_untidy_and_absent_labels(both):
    turn = pl.int_range(pl.len()) % 10
    untidy = (
        pl.when(turn == 0)
        .then(None)
        .when(turn == 1)
        .then(pl.lit("n/a"))
        .otherwise(" " + pl.col("late").str.to_uppercase())
    )
    found = fw.score(both[0], LATER.with_columns(late=untidy))
    assert (found.rows, found.score) == (720, pytest.approx(auc(both[0], LATER.filter(turn > 1))))
    with pytest.raises(fw.FoldwiseError, match="holds 'pending'"):
        fw.score(both[0], LATER.with_columns(pl.col("late").replace("no", "pending")))


def test_training_rows_are_noticed_with_or_without_a_time(both):
    grown = pl.concat([loans(500, 0), LATER]).sample(fraction=1, shuffle=True, seed=0)
    assert "trained on" in fw.score(fitted(["x"]), grown).summary
    assert "training period, 2024-01-01 to 2024-03-30" in fw.score(both[0], loans(200, 5)).summary
    coarse = [rows.with_columns(pl.col("x").round()) for rows in (loans(500, 0), LATER)]
    assert not fw.score(fitted(["x"], coarse[0]), coarse[1]).optimistic


def test_a_model_of_another_thing_is_refused(both):
    other = fw.Model.of(fw.Recipe([fw.Keep("x")]), positive="no").fit(loans(500, 0), "late")
    with pytest.raises(fw.FoldwiseError, match="predict different things"):
        fw.score(both[0], LATER, against=other)


def test_many_classes_with_one_that_is_new():
    def graded(rows):
        return rows.with_columns(late=np.array(["a", "b", "c"])[np.digitize(rows["x"] + rows["z"], [-1, 1])])

    model, later = fitted(["x"], graded(loans(500, 0))), graded(LATER)
    assert fw.score(model, later).score == pytest.approx(log_loss(later["late"], model.predict_proba(later)))
    assert fw.score(model, later.with_columns(pl.col("late").replace("c", "d"))).score > 5


def test_exposure_and_intervals_through_the_command(foldwise):
    def policies(seed):
        random = np.random.default_rng(seed)
        x, years = random.normal(size=800), random.uniform(0.1, 2, 800).round(2)
        return pl.DataFrame({"x": x, "years": years, "claims": random.poisson(years * np.exp(1 + x / 2))})

    recipe = fw.Recipe([], objective="poisson", exposure="years")
    fw.save(model := fw.Model.of(recipe, "linear", interval=0.8).fit(policies(0), "claims"), "model.fw")
    (later := policies(1)).write_csv("later.csv")
    found, predicted = json.loads(foldwise("score model.fw later.csv --json")), model.predictions(later)
    assert found["metric"] == "poisson_deviance"
    assert found["metrics"]["mae"] == pytest.approx(mean_absolute_error(later["claims"], predicted["prediction"]))
    covered = later["claims"].is_between(predicted["lower"], predicted["upper"]).mean()
    assert found["periods"][0]["coverage"] == pytest.approx(covered)
    assert "None of 1 columns shifted" in foldwise("check model.fw later.csv")


@given(st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=50), st.sampled_from([int, float, pl.Date]))
def test_default_periods_are_few_and_keep_the_order(numbers, dtype):
    times = (
        pl.Series(sorted(numbers)).cast(dtype) if dtype != pl.Date else (pl.Series(sorted(numbers)) // 400).cast(dtype)
    )
    starts = period_starts(times.cast(pl.Datetime) if dtype == pl.Date else times)
    assert starts.is_sorted()
    assert starts.n_unique() <= 3
    assert (starts <= times).all()


def test_the_condition_of_a_run_may_read_a_column_that_its_model_does_not(tmp_path):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"age": np.arange(200) % 50, "x": random.normal(size=200)})
    rows.with_columns(y=pl.col("x") + random.normal(size=200)).write_csv(file := tmp_path / "rows.csv")
    fw.fit(file, "y", where="age >= 20", drop="age", model="linear", quick=True, folds=2, out=tmp_path / "run")
    assert score_file(tmp_path / "run", file, ScoreOptions()).rows == 120
