from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import foldwise as fw
from tests.tables import real_table


def kept(steps, X, y=None, **options):
    return fw.Recipe(steps, **options).fit(X, y).get_feature_names_out().tolist()


@pytest.fixture(params=[False, True], ids=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("foldwise.engines.batch._PIECE_ROWS", (64, 64))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from([0.0, -0.0, 1.0, -1.0, None]), min_size=3, max_size=3), min_size=1))
def test_constants_and_copies_equal_brute_force(columns):
    table = pl.DataFrame({f"c{at}": pl.Series(x, dtype=pl.Float64) for at, x in enumerate(columns)})
    expected = [f"c{at}" for at, x in enumerate(columns) if len(set(x)) > 1 and x not in columns[:at]]
    assert kept([fw.DropRedundant(max_correlation=None)], table) == expected


def test_every_dropped_column_has_its_reason():
    heights, text = [150.0, 180.0, 165.0, 171.0], ["a", "b", None, "a"]
    table = {
        "cm": heights, "inches": [round(x / 2.54, 1) for x in heights], "t": text, "again": text,
        "other": ["a", "b", "", "a"], "day": [date(2024, 1, 1)] * 4, "tiny": [0, 1e-12, 3e-12, 0],
        "ticked": [14.62, None, 14.62, 14.62], "empty": [None] * 4,
    }  # fmt: skip
    described = fw.Recipe([fw.DropRedundant()]).fit(table).describe("columns").filter(features=0)
    assert dict(described.select("column", "why").rows()) == {
        "inches": "correlation 1.0000 with 'cm'", "again": "a copy of 't'", "day": "constant", "empty": "constant",
    }  # fmt: skip


def test_correlated_columns_equal_brute_force(pieces):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(300, 3)) @ random.normal(size=(3, 20)) + 1e8
    correlations, expected = np.abs(np.corrcoef(matrix.T)), []
    for column in range(20):
        expected += [column] * bool((correlations[column, expected] < 0.9).all())
    assert kept([fw.DropRedundant(max_correlation=0.9)], matrix) == [f"x{column}" for column in expected]
    assert kept([fw.DropRedundant(max_correlation=1, combinations=True)], matrix) == ["x0", "x1", "x2"]


def test_sparse_columns_are_compared_with_dense_ones(pieces):
    levels = np.random.default_rng(0).choice(list("abc"), 200)
    table = pl.DataFrame({"is_a": levels == "a", "t": levels, "not_b": np.where(levels == "b", 3, 5)})
    assert kept([fw.OneHot("t"), fw.DropRedundant()], table) == ["is_a", "t_b", "t_c"]
    assert kept([fw.OneHot("t"), fw.DropRedundant(combinations=True)], table) == ["is_a", "t_b"]


@pytest.mark.parametrize("classes", [0, 2, 3, 20])
def test_the_best_columns_equal_scikit_learn(classes, pieces):
    random = np.random.default_rng(classes)
    X = np.where(random.random((400, 30)) < 0.1, np.nan, random.normal(5, 1, (400, 30)))
    y = random.integers(classes, size=400).astype(str) if classes else random.normal(1e6, 1, 400)
    peer = SelectKBest(f_classif if classes else f_regression, k=8)
    peer.fit(np.where(np.isnan(X), np.nanmean(X, axis=0), X), y if classes else y - 1e6)
    assert kept([fw.SelectBest(k=8)], np.column_stack([X, [14.62] * 400]), y) == peer.get_feature_names_out().tolist()


def test_a_weight_counts_as_repeats_and_unlabelled_rows_do_not_count():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(60, 21))).rename({"column_20": "y"})
    weights = random.integers(0, 4, 60)
    weighted = pl.concat([table.with_columns(w=weights), table.with_columns(y=pl.lit(None, float), w=weights[::-1])])
    repeated = table[np.repeat(np.arange(60), weights)]
    assert kept([fw.SelectBest(k=5)], weighted, "y", weight="w") == kept([fw.SelectBest(k=5)], repeated, "y")


def test_the_best_of_a_wide_sparse_block_equal_scikit_learn():
    messages, words = real_table("sms_spam"), fw.Tfidf("text")
    wide = fw.Recipe([words], output="sparse").fit_transform(messages, "label")
    best = fw.Recipe([words, fw.SelectBest(k=50)], output="sparse").fit_transform(messages, "label")
    assert (best != SelectKBest(k=50).fit_transform(wide, messages["label"])).nnz == 0


@pytest.mark.parametrize("step", [fw.SelectBest(k=1), fw.DropRedundant()])
def test_numbers_too_large_to_square_are_named(step):
    with pytest.raises(fw.FoldwiseError, match=r"column 'huge'.*too large"):
        kept([step], {"x": [3, 5, 1], "huge": [1e300, -1e300, 3]}, [1, 2, 3])


def test_choosing_from_noise_scores_no_better_than_chance():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100, 500)), np.arange(100) % 2
    model = make_pipeline(fw.Recipe([fw.SelectBest(k=20)]), LogisticRegression())
    assert cross_val_score(model[1], model[0].fit_transform(X, y), y).mean() > 0.75
    assert cross_val_score(model, X, y).mean() < 0.62


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([fw.SelectBest(k=0)], "k must be"),
        ([fw.SelectBest()], "requires y"),
        ([fw.DropRedundant(max_correlation=95)], "max_correlation must be"),
        ([fw.OneHot("x"), fw.DropRedundant()], "5,001 columns.*max_correlation=None"),
    ],
)
def test_bad_input_is_named(steps, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        kept(steps, {"x": np.arange(5_001)})
