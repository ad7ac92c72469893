"""Published teaching results, reproduced through the public API."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise as fw
from tests.tables import real_table

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
TEXTBOOK = [
    fw.Impute(fw.numeric(), strategy="median"),
    fw.Scale(fw.numeric()),
    fw.Impute(fw.categorical(), strategy="most_frequent"),
    fw.OneHot(fw.categorical(), unknown="ignore"),
]
SIX_FEATURES = [
    fw.Derive(
        capital_net=fw.col("capital-gain") - fw.col("capital-loss"),
        has_gain=fw.col("capital-gain") > 0,
        log_gain=fw.col("capital-gain").log1p(),
        married=fw.col("marital-status").starts_with("Married"),
        hours=fw.col("hours-per-week"),
        experience=fw.col("age") * fw.col("education-num"),
    ),
    fw.Bin("hours", edges=[35, 41, 51]),
]


@pytest.fixture(scope="module")
def adult():
    table = real_table("adult").drop("education")
    return table.drop("class").to_pandas().fillna(np.nan), (table["class"] == ">50K").to_numpy()


def logistic(steps):
    return make_pipeline(fw.Recipe(steps, output="sparse"), LogisticRegression(max_iter=1000))


def test_textbook_recipe_equals_scikit_learn(adult):
    X, _ = adult
    theirs = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), X.select_dtypes("number").columns),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)),
            X.select_dtypes(exclude="number").columns,
        ),
        verbose_feature_names_out=False,
    )
    expected, ours = theirs.fit_transform(X), fw.Recipe(TEXTBOOK).fit_transform(X)
    assert ours.shape == (48_842, 89)
    np.testing.assert_allclose(ours[theirs.get_feature_names_out()], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("extra", "accuracy", "auc"), [([], 0.8518, 0.9053), (SIX_FEATURES, 0.8548, 0.9099)])
def test_adult_scores(adult, extra, accuracy, auc):
    scores = cross_validate(logistic(extra + TEXTBOOK), *adult, cv=FOLDS, scoring=["accuracy", "roc_auc"])
    assert scores["test_accuracy"].mean() == pytest.approx(accuracy, abs=0.001)
    assert scores["test_roc_auc"].mean() == pytest.approx(auc, abs=0.001)


def test_tuning_c(adult):
    grid = {"logisticregression__C": [0.01, 0.1, 1, 10]}
    search = GridSearchCV(logistic(SIX_FEATURES + TEXTBOOK), grid, cv=FOLDS, scoring="roc_auc", refit=False).fit(*adult)
    assert search.cv_results_["mean_test_score"] == pytest.approx([0.9061, 0.9095, 0.9099, 0.9098], abs=0.001)


def test_positive_rate_by_capital_gain(adult):
    recipe = fw.Recipe([fw.Derive(gain=fw.col("capital-gain") > 0), fw.Keep("gain"), fw.TargetEncode("gain", 0)])
    rates = recipe.fit(*adult).transform(pl.DataFrame({"capital-gain": [0, 1]}))["gain"]
    assert (rates * 100).round(1).to_list() == [20.5, 61.7]


def test_a_noise_id_encoded_inside_the_folds_stays_at_chance(adult):
    _, y = adult
    X = pl.DataFrame({"noise": np.random.default_rng(0).integers(20_000, size=len(y))})
    steps = [fw.TargetEncode("noise")]
    assert 0.48 < cross_val_score(logistic(steps), X, y, cv=FOLDS, scoring="roc_auc").mean() < 0.52
    assert 0.48 < roc_auc_score(y, fw.Recipe(steps).fit_transform(X, y)["noise"]) < 0.52


def only(step, train, new=None, y=None):
    recipe = fw.Recipe([step], output="numpy").fit({"x": train}, y)
    return recipe.transform({"x": train if new is None else new})


def test_scaling():
    assert only(fw.Scale(), [2, 4, 6, 8], [8]).item() == pytest.approx(1.342, abs=5e-4)
    assert not only(fw.Scale(), [7, 7, 7]).any()
    assert only(fw.Scale(method="minmax"), [0, 20], [5]).item() == 0.25


def test_smoothed_target_mean():
    levels = ["two"] * 2 + ["twenty"] * 20 + ["many"] * 500 + ["rest"] * 2098
    y = [1] * 2 + [1, 0] * 260 + [0] * 2098
    encoded = only(fw.TargetEncode(smoothing=20), levels, ["two", "twenty", "many", "unseen"], y)
    assert encoded.ravel() == pytest.approx([0.1818, 0.3, 0.4846, 0.1], abs=5e-5)


def test_out_of_fold_encoding_of_noise_is_uncorrelated():
    random = np.random.default_rng(0)
    X, y = {"x": random.integers(200, size=600)}, random.normal(size=600)
    recipe = fw.Recipe([fw.TargetEncode("x", smoothing=0)], output="numpy")
    assert abs(np.corrcoef(recipe.fit_transform(X, y).ravel(), y)[0, 1]) < 0.1
    assert np.corrcoef(recipe.transform(X).ravel(), y)[0, 1] == pytest.approx(0.54, abs=0.05)


def test_a_fourth_level_goes_to_other():
    assert only(fw.OneHot(), ["a", "b", "c"], ["d"]).tolist() == [[0, 0, 0, 1]]


def test_log1p_of_a_negative_number_names_the_column():
    with pytest.raises(ValueError, match=r"Derive: column 'x': log1p .* -0\.5"):
        only(fw.Derive(y=fw.col("x").log1p()), [1, -0.5])


def test_one_hot_recovers_unordered_effects():
    random = np.random.default_rng(0)
    codes = random.integers(3, size=3000)
    y = np.array([10, 0, 5])[codes] + random.normal(size=3000)

    def error(X):
        return np.std(y - LinearRegression().fit(X, y).predict(X))

    assert error(codes[:, None]) == pytest.approx(3.6, abs=0.15)
    assert error(only(fw.OneHot("x"), codes)) == pytest.approx(1.0, abs=0.05)
