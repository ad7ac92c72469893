"""Intervals, recalibration and thresholds from costs."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise.evaluate.decisions import fixed_threshold
from foldwise.models.calibration import Recalibration
from foldwise.models.conformal import intervals_from
from foldwise.models.examples import Examples
from tests.evaluate.examples import people, split, textbook
from tests.tables import real_table


def noisy(rows, seed):
    """The noise grows with a column that has no effect on the mean."""
    random = np.random.default_rng(seed)
    x, doubt = random.normal(size=rows), random.uniform(0.2, 3, rows)
    return pl.DataFrame({"x": x, "doubt": doubt, "y": 3 * x + doubt * random.normal(size=rows)})


def covered(model, table, target="y"):
    bounds = model.predictions(table)
    assert (bounds["lower"] <= bounds["prediction"]).all()
    assert (bounds["prediction"] <= bounds["upper"]).all()
    return (bounds["lower"] <= table[target]) & (table[target] <= bounds["upper"])


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_and_are_wider_where_errors_are_larger(level):
    model, new = fw.Model.of(fw.Recipe(), "linear", interval=level).fit(noisy(4000, 0), "y"), noisy(20_000, 1)
    inside, is_calm = covered(model, new), new["doubt"] < 1
    width = model.predictions(new).select(pl.col("upper") - pl.col("lower")).to_series()
    assert inside.mean() == pytest.approx(level, abs=0.02)
    assert inside.filter(is_calm).mean() == pytest.approx(level, abs=0.05)
    assert width.filter(new["doubt"] > 2.2).mean() > 3 * width.filter(is_calm).mean()


def test_intervals_cover_on_a_real_table():
    table = real_table("diamonds").sample(12_000, seed=3)
    model = fw.Model.of(fw.auto("linear"), interval=0.9).fit(table[:4000], "price")
    assert covered(model, table[4000:], "price").mean() == pytest.approx(0.9, abs=0.02)
    assert model.predictions(table)["lower"].min() >= 0


@pytest.mark.parametrize("role", ["time", "group"])
def test_intervals_make_do_with_few_dates_or_groups(role):
    table = noisy(1500, 0).with_columns(period=pl.int_range(1500) % 3)
    model = fw.Model.of(fw.Recipe(**{role: "period"}), "linear", interval=0.8).fit(table, "y")
    assert covered(model, noisy(5000, 1).with_columns(period=3)).mean() == pytest.approx(0.8, abs=0.04)


def test_features_learned_from_the_target_do_not_decide_the_width():
    table = noisy(300, 0).with_columns(key=(pl.int_range(300) // 2).cast(str))
    model = fw.Model.of(fw.Recipe([fw.TargetEncode("key", smoothing=0)]), "linear", interval=0.9).fit(table, "y")
    assert {name for x in model.intervals_.features for name in x.sources} == {"x", "doubt"}


@settings(max_examples=5)
@given(st.integers(19, 80), st.sampled_from([0.5, 0.8, 0.9]))
def test_few_errors_cover_at_least_their_share(rows, level):
    errors = np.arange(rows) - rows // 2 + 0.5  # a new error falls in each of the gaps between them equally often
    found = intervals_from(level, errors, np.ones(rows), np.arange(rows), [], np.zeros((rows, 1)))
    assert level - 1e-9 <= (found.high - found.low) / (rows + 1) <= level + 2 / (rows + 1) + 1e-9


def test_a_fitted_model_takes_intervals_from_other_rows():
    model, other = fw.Model.of(fw.Recipe(), LinearRegression()).fit(noisy(200, 0), "y"), noisy(3000, 1)
    model.set_params(interval=0.8).calibrate(other, "y")
    assert covered(model, noisy(10_000, 2)).mean() == pytest.approx(0.8, abs=0.02)
    model.calibrate(other, "y", predicted=other["y"] + np.tile([-1, 1], 1500))
    bounds = model.predictions(other)
    np.testing.assert_allclose(bounds["upper"] - bounds["lower"], 2, rtol=0.05)
    with pytest.raises(fw.FoldwiseError, match=r"shape \(3000,\)"):
        model.calibrate(other, "y", predicted=[1, 2])


@pytest.mark.parametrize(
    ("rows", "target", "level", "message"),
    [(99, "score", 90, "such as 0.9"), (99, "bought", 0.9, "task is binary"), (15, "score", 0.9, "needs 19 held-out")],
)
def test_impossible_intervals_are_refused(rows, target, level, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Model.of(textbook(), "linear", interval=level).fit(*split(people(rows), target))


def test_calibration_of_two_classes_is_platts():
    random = np.random.default_rng(0)
    stated = expit(random.normal(0, 3, 5000))
    y = random.random(5000) < expit(0.5 * logit(stated) - 1)
    probabilities = np.column_stack([1 - stated, stated])
    found = Recalibration.of(Examples.of({"y": y}, "y"), probabilities).of_array(probabilities)
    platt = LogisticRegression(C=np.inf).fit(logit(stated)[:, None], y)
    np.testing.assert_allclose(found, platt.predict_proba(logit(stated)[:, None]), atol=2e-3)


@pytest.mark.parametrize(("target", "positive"), [("bought", None), ("bought", "no"), ("size", None)])
@pytest.mark.parametrize("kind", ["linear", "opaque"])
def test_wrong_probabilities_are_corrected(kind, target, positive):
    classes = people()[target].n_unique()
    estimator = (
        LogisticRegression(C=0.003)
        if kind == "linear"
        else GaussianNB(priors=np.arange(1, classes + 1) ** 3 / (9 if classes == 2 else 36))
    )
    (X, y), (new, truth) = split(people(1000), target), split(people(3000, seed=1), target)
    plain, corrected = (
        fw.Model.of(textbook(), estimator, positive=positive, recalibrate=flag).fit(X, y) for flag in (False, True)
    )
    probabilities = corrected.predict_proba(new)
    assert metrics.log_loss(truth, probabilities) < 0.9 * metrics.log_loss(truth, plain.predict_proba(new))
    assert (corrected.predict(new) == corrected.classes_[probabilities.argmax(axis=1)]).all()


def test_right_probabilities_are_left_alone():
    assert fw.Model.of(textbook(), "linear", recalibrate=True).fit(*split(people(2000), "bought")).calibration_ is None


@pytest.mark.parametrize("rule", ["cost:fp=1,fn=4", "cost:fn=8,fp=2", "cost:0.25,1"])
def test_costs_give_the_probability_at_which_both_mistakes_cost_the_same(rule):
    assert fixed_threshold(rule) == pytest.approx(0.2)


@pytest.mark.parametrize("rule", ["cost:1", "cost:fp=0,fn=1", "cost:fp=1,fp=2", "cost:-1,2"])
def test_bad_costs_are_refused(rule):
    with pytest.raises(fw.FoldwiseError, match="cost:fp=1,fn=5"):
        fixed_threshold(rule)


def test_a_threshold_from_costs_is_near_the_cheapest_even_for_weighted_classes():
    table, new = (people(rows, seed).drop("score", "size") for rows, seed in [(1500, 0), (8000, 1)])
    model = fw.Model.of(textbook(), LogisticRegression(class_weight={"yes": 8}))
    run = fw.fit(table, "bought", recipe=model, threshold="cost:fp=1,fn=4", folds=3)
    is_positive, probability = (new["bought"] == "yes").to_numpy(), run.model.predict_proba(new)[:, 1]

    def cost(flagged):
        return (flagged & ~is_positive).sum() + 4 * (~flagged & is_positive).sum()

    assert cost(run.model.predict(new) == "yes") < 1.04 * min(cost(probability >= x) for x in np.linspace(0, 1, 101))
