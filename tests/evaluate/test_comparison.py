from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

import foldwise as fw
from foldwise.workflow.version_1 import PositionHoldout
from tests.evaluate.examples import people, split, textbook

TABLE = people()
X, Y = split(TABLE, "bought")


@pytest.fixture(scope="module")
def validation():
    return fw.compare(textbook(), *split(people(4000), "bought"), models=LogisticRegression()).best


def test_scores_equal_scikit_learns_on_the_same_folds():
    pipeline = Pipeline([("recipe", textbook()), ("model", LogisticRegression())])
    expected = cross_val_score(pipeline, X, Y, cv=fw.splitter(pipeline), scoring="roc_auc")
    np.testing.assert_allclose(fw.compare(pipeline, X, Y).best.scores, expected)


def test_the_simplest_within_noise_is_recommended_beside_baselines():
    recipes = {
        "all": textbook(),
        "few": fw.Recipe([fw.Drop("noise"), *textbook().steps]),
        "poor": fw.Recipe([fw.Keep("noise")]),
    }
    found = fw.compare(
        recipes, X, Y, models={"lr": "linear", "lgbm": LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)}
    )
    verdicts = dict(found.to_frame().select("candidate", "verdict").rows())
    assert found.recommended.name == "few, lr"
    assert [verdicts[name] for name in ("poor, lr", "one column: age", "constant")] == ["worse", "baseline", "baseline"]
    assert found.beats_constant


def test_five_imputers_and_two_encoders_compare_in_one_call():
    imputers = {
        "median": fw.Impute(fw.numeric(), "median"),
        "mean": fw.Impute(fw.numeric(), "mean"),
        "indicator": fw.Impute(fw.numeric(), indicator=True),
        "neighbour": fw.KNNImpute(),
        "iterative": fw.IterativeImpute(),
    }
    recipes = {
        f"{name} {type(encoder).__name__}": fw.Recipe([imputer, fw.Scale(), encoder])
        for name, imputer in imputers.items()
        for encoder in (fw.OneHot(), fw.TargetEncode())
    }
    gaps = X.with_columns(X["age"].clone().scatter(range(0, 600, 9), None))
    found = fw.compare(recipes, gaps, Y, models=LogisticRegression(), cv=3)
    assert len(found.candidates) == 10
    assert min(candidate.score for candidate in found.candidates.values()) > 0.8


def test_an_encoded_noise_id_stays_at_chance():
    ids = pl.DataFrame({"id": np.random.default_rng(1).integers(300, size=600).astype(str)})
    found = fw.compare(fw.Recipe([fw.TargetEncode()]), ids, Y)
    assert found.to_frame()["score"].is_between(0.42, 0.58).all()
    assert not found.beats_constant


def test_a_candidate_that_cannot_be_fitted_is_reported():
    found = fw.compare({"good": textbook(), "bad": fw.Recipe()}, X, Y)
    assert "'city' still holds text" in found.failures["bad"]
    assert "Could not fit bad" in repr(found)
    with pytest.raises(fw.FoldwiseError, match="differ in group"):
        fw.compare([textbook(), textbook(group="city")], X, Y)


def test_a_class_with_a_single_row_does_not_break_folds():
    y = TABLE["size"].clone().scatter(0, "a_rare_one")
    found = fw.compare(textbook(), X, y, models=["linear", "trees"], metric="accuracy", cv=3)
    assert not found.failures
    assert found.best.score > 0.55


def test_tune_equals_grid_search_and_fits_each_recipe_once_a_fold():
    fits = []

    class Counted(fw.Step):
        async def fit(self, scope):
            fits.append(1)

    pipeline = Pipeline(
        [("recipe", fw.Recipe([Counted(), *textbook().steps])), ("model", LogisticRegression(tol=1e-8))]
    )
    grid = {"model__C": [0.001, 0.1, 10], "recipe__onehot__max_levels": [1, 3]}
    found = fw.tune(pipeline, X, Y, grid, metric="log_loss", cv=3)
    assert len(fits) == 2 * 3
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=fw.splitter(pipeline, 3)).fit(X, Y)
    scores = [candidate.score for candidate in found.candidates.values()]
    np.testing.assert_allclose(scores, -search.cv_results_["mean_test_score"], atol=1e-6)
    assert found.best.settings == search.best_params_
    with pytest.raises(fw.FoldwiseError, match="Did you mean 'max_iter'"):
        fw.tune(pipeline, X, Y, {"max_itr": [1]})


def test_thresholds_learned_out_of_fold_hold_on_new_rows(validation):
    new, y = split(people(4000, seed=1), "bought")
    assert (validation.fit("top:10%").predict(new) == "yes").mean() == pytest.approx(0.1, abs=0.02)
    assert (validation.fit("recall:0.8").predict(new.filter(y == "yes")) == "yes").mean() == pytest.approx(
        0.8, abs=0.03
    )
    with pytest.raises(fw.FoldwiseError, match="A threshold is"):
        validation.threshold("top:10")


def test_calibration_lift_and_shape(validation):
    calibration, lift = validation.calibration().to_frame(), validation.lift().to_frame()
    assert (calibration["predicted"] - calibration["observed"]).abs().max() < 0.06
    assert lift["lift"][0] > 1.5
    assert lift.row(-1, named=True)["recall"] == pytest.approx(1)
    assert validation.shape("age").to_frame()["predicted"].is_sorted()


def test_errors_are_traced_to_their_segment_and_row():
    X, y = split(TABLE, "score")
    noisy = y + 6 * (X["city"] == "Pune").to_numpy() * np.random.default_rng(2).normal(size=600)
    found = fw.compare(textbook(), X, noisy.scatter([0, 77], [None, 60.0])).best
    assert found.segments().to_frame().select("column", "values").rows() == [("city", "Pune")]
    assert found.worst_rows(1).to_frame().select("row", "actual").row(0) == (77, 60.0)


def test_markup_stays_text():
    found = fw.compare({"<b>x</b>": textbook()}, X.rename({"age": "<script>"}), Y, cv=2)
    for result in (found, found.best, found.best.importance(), found.best.worst_rows()):
        assert "<script>" not in result._repr_html_()
        assert "<b>" not in result._repr_html_()
    assert "&lt;script&gt;" in found._repr_html_()


def test_the_test_rows_are_spent_once():
    holdout, other = fw.Holdout(X, Y), fw.Recipe([fw.Keep("age")])
    with pytest.raises(fw.FoldwiseError, match="Score this candidate first"):
        holdout.refit(textbook())
    first = holdout.score(textbook())
    assert (holdout.X.height + first.rows, first.rows, first.optimistic) == (600, pytest.approx(120, abs=25), False)
    assert holdout.score(textbook()).score == first.score
    with pytest.raises(fw.FoldwiseError, match="already scored another"):
        holdout.score(other)
    assert "optimistic" in repr(holdout.score(other, force=True))
    assert holdout.score(textbook()).optimistic
    assert holdout.refit(textbook()).profile_[0].counts.sum() == 600


def test_the_lock_ignores_labels_and_seeds_and_follows_roles():
    assert fw.Holdout(X, Y).rows.tolist() == fw.Holdout(X, Y.reverse(), textbook(seed=3)).rows.tolist()
    days = [date(2024, 1, 1) + timedelta(number // 6) for number in range(600)]
    rows = X.with_columns(day=pl.Series(days), person=np.arange(600) % 50)
    grouped = fw.Holdout(rows, Y, fw.Recipe(group="person"))
    assert not set(grouped.X["person"]) & set(grouped.test_inputs["person"])
    timed = fw.Holdout(rows, Y, fw.Recipe(time="day", horizon="10d"), test_from="2024-03-11")
    assert (timed.X["day"].max(), timed.test_inputs["day"].min()) == (date(2024, 2, 29), date(2024, 3, 11))


@pytest.mark.parametrize(
    ("zone", "test_from", "kind", "first_hour"),
    [
        *[(zone, "2024-03-11", fw.Holdout, 0) for zone in (None, "UTC", "Asia/Tokyo", "America/New_York")],
        ("Asia/Tokyo", "2024-03-11T00:00Z", fw.Holdout, 9),
        ("Asia/Tokyo", "2024-03-11", PositionHoldout, 9),  # as a run of format version 1 did
    ],
)
def test_test_rows_start_on_the_clock_of_the_time_column(zone, test_from, kind, first_hour):
    hours = pl.datetime_range(date(2024, 3, 1), date(2024, 3, 15), "1h", time_zone=zone, eager=True)
    holdout = kind({"at": hours}, np.arange(len(hours)), fw.Recipe(time="at"), test_from=test_from)
    first = holdout.test_inputs["at"].min()
    assert (first.day, first.hour) == (11, first_hour)


@pytest.mark.parametrize(("lifetime", "least_locked"), [(1, 0.19), (10, 0.15), (100, 0.08)])
def test_a_holdout_by_time_and_group_wastes_few_rows(lifetime, least_locked):
    random = np.random.default_rng(0)
    person = np.arange(4_000) % 200
    day = random.integers(0, 101 - lifetime, 200)[person] + random.integers(0, lifetime, 4_000)
    holdout = fw.Holdout({"person": person, "day": day}, person % 2, fw.Recipe(time="day", group="person"))
    train, test = holdout.X, holdout.test_inputs
    assert not set(train["person"]) & set(test["person"])
    assert train["day"].max() < test["day"].min()
    assert test.height >= least_locked * 4_000
    assert test.height / (test.height + train.height) == pytest.approx(0.2, abs=0.04)


def test_rows_that_share_an_id_stay_together_and_unique_ids_change_nothing():
    def tests(ids):
        return [test.tolist() for _, test in fw.splitter(fw.Recipe(id="id")).split(pl.DataFrame({"id": ids}))]

    plain = [test.tolist() for _, test in fw.splitter(fw.Recipe()).split(np.zeros((40, 1)))]
    assert tests(np.arange(40)[::-1]) == tests([*"abcde", *[None] * 35]) == plain
    for test in tests([*range(20), *range(20), *[None] * 10]):
        assert {row for row in test if row < 20} == {row - 20 for row in test if 20 <= row < 40}
        assert sum(row >= 40 for row in test) < 10
