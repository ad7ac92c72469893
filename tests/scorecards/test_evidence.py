"""`WeightOfEvidence`, against the textbook's formulas and a search of every partition."""

from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies
from scipy.special import expit, xlogy
from sklearn.metrics import roc_auc_score

import foldwise as fw
from foldwise.program.binning import range_starts
from foldwise.program.objectives import BinaryLogLoss
from foldwise.steps.binning.merging import Merger, TargetSummary


def curved(rows=4000):
    """Risk is highest at both ends of x. -1 stands for no record."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, rows)
    y = random.random(rows) < expit((x - 4) ** 2 / 10 - 2)
    x[:60], x[60:120] = -1, np.nan
    return pl.DataFrame({"x": x, "y": y})


def learned(recipe, name):
    return recipe.describe("learned").filter(name=name)


def test_evidence_and_information_value_follow_the_textbook():
    table = curved()
    recipe = fw.Recipe([fw.WeightOfEvidence("x", special=[-1])]).fit(table, "y")
    bins = (
        table.with_columns(recipe.transform(table)).group_by("x").agg(bad=pl.col("y").sum(), good=(~pl.col("y")).sum())
    )
    bad, good = ((bins[name] / bins[name].sum()).to_numpy() for name in ("bad", "good"))
    np.testing.assert_allclose(bins["x"], np.log(bad / good))
    assert learned(recipe, "information_value")["number"].item() == pytest.approx((bad - good) @ np.log(bad / good))
    assert learned(recipe, "evidence")["key"].to_list()[-2:] == ["-1", "missing"]


@pytest.mark.parametrize(("monotone", "signs"), [(False, {-1, 1}), (True, {1}), ({"x": -1}, {-1})])
def test_bins_keep_to_their_limits(monotone, signs):
    table = curved()[120:]
    step = fw.WeightOfEvidence("x", max_bins=4, min_share=0.1, monotone=monotone)
    evidence = fw.Recipe([step]).fit(table, "y").transform(table.sort("x"))["x"]
    assert set(evidence.diff().drop_nulls().sign()) - {0} == signs
    assert evidence.n_unique() <= 4
    assert evidence.unique_counts().min() >= 0.1 * table.height


@settings(max_examples=30, deadline=None, derandomize=True)
@given(strategies.lists(strategies.integers(1, 39), min_size=2, max_size=7), strategies.sampled_from([1, -1, 0]))
def test_no_other_partition_is_better(events, direction):
    sums, counts = np.array(events, float), np.full(len(events), 40.0)
    mean, penalty = sums.sum() / counts.sum(), 1.5 if direction else 4

    def merit(cuts):
        runs = [slice(*run) for run in pairwise([0, *cuts, len(events)])]
        rows, bad = (np.array([totals[run].sum() for run in runs]) for totals in (counts, sums))
        if (direction * np.diff(bad / rows) < 0).any() or rows.min() < 0.2 * counts.sum():
            return -np.inf
        return (xlogy(bad, bad / rows) + xlogy(rows - bad, 1 - bad / rows)).sum() - penalty * len(cuts)

    merger = Merger(TargetSummary(BinaryLogLoss(), counts.sum(), mean, mean * (1 - mean)), 3, 0.2)
    found, _ = merger.ranges(counts, sums, [direction])
    best = max(merit(cuts) for size in range(3) for cuts in combinations(range(1, len(events)), size))
    assert merit(np.flatnonzero(np.diff(found)) + 1) == pytest.approx(best)


def test_levels_of_like_risk_merge_and_unseen_ones_join_the_rare():
    levels = {"a": (200, 20), "b": (200, 100), "c": (200, 21), "d": (200, 98), "e": (10, 5), "f": (10, 5)}
    rows = [(level, row < bad) for level, (count, bad) in levels.items() for row in range(count)]
    recipe = fw.Recipe([fw.WeightOfEvidence("x")]).fit(pl.DataFrame(rows, ["x", "y"], orient="row"), "y")
    assert learned(recipe, "evidence")["key"].to_list() == ["a, c", "b, d, any other"]
    b, new, null = recipe.transform({"x": ["b", "new", None]})["x"]
    assert (new, null) == (b, 0)


def test_training_rows_learn_nothing_from_noise():
    random = np.random.default_rng(1)
    table = pl.DataFrame({"x": random.random(3000), "code": random.integers(0, 1000, 3000).astype(str)})
    y = random.random(3000) < 0.3
    features = fw.Recipe([fw.WeightOfEvidence(min_count=1, min_share=0)]).fit_transform(table, y)
    assert all(abs(roc_auc_score(y, column) - 0.5) < 0.04 for column in features)


def test_under_a_log_link_it_is_the_log_relativity():
    table = pl.DataFrame({"x": ["a", "b"] * 100, "years": [2.0, 0.5] * 100, "claims": [1, 1, 0, 1] * 50})
    recipe = fw.Recipe([fw.WeightOfEvidence("x")], exposure="years").fit(table, "claims")
    np.testing.assert_allclose(np.exp(recipe.transform(table[:2])["x"]), np.array([0.25, 2]) / 0.6)


def test_a_number_of_too_many_values_to_count_is_cut_at_quantiles(monkeypatch):
    monkeypatch.setattr("foldwise.steps.binning.evidence._COUNTED_VALUES", 100)
    table = pl.DataFrame({"x": np.arange(1000), "y": np.arange(1000) >= 600})
    recipe = fw.Recipe([fw.WeightOfEvidence("x")]).fit(table, "y")
    assert learned(recipe, "evidence")["key"].to_list() == ["under 599", "599 or more"]


def test_a_common_value_takes_one_range():
    cuts = range_starts(np.array([5000.0, *[1] * 100]), 5)
    assert cuts.tolist() == [1, 26, 51, 76]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"z": 1}}, "monotone names 'z'"),
        ({"monotone": "up"}, "monotone must be"),
        ({"special": {"x": ["none"]}}, "unlike its special values"),
        ({"special": -1}, "special must list"),
        ({"edges": {"x": [2, 1]}}, "ascending"),
        ({"min_share": 5}, "min_share"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Recipe([fw.WeightOfEvidence("x", **options)]).fit(curved(200), "y")
