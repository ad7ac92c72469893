"""Target encoding against brute force."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

import foldwise as fw
from foldwise.program.folds import folds_of


class ShowFold(fw.Step):
    async def fit(self, scope):
        scope.add({"fold": (await folds_of(scope)).cell})


def sample(seed, rows=60):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "level": random.choice(list("abcdef"), rows),
            "customer": random.integers(20, size=rows),
            "weight": random.random(rows) * 3,
            "day": [date(2024, 1, 1) + timedelta(int(days)) for days in random.integers(30, size=rows)],
            "y": random.normal(size=rows),
        }
    )


@given(st.integers(0, 999), st.sampled_from([{}, {"group": "customer"}, {"weight": "weight"}]), st.booleans())
def test_training_rows_get_the_smoothed_mean_of_other_folds(seed, roles, binary):
    table = sample(seed).with_columns(y=(pl.col("y") > 0).cast(float) if binary else "y")
    found = fw.Recipe([fw.TargetEncode("level", smoothing=3), ShowFold()], **roles).fit_transform(table, "y")
    fold, y, level = found["fold"].to_numpy(), table["y"].to_numpy(), table["level"].to_numpy()
    weight = table["weight"].to_numpy() if "weight" in roles else np.ones(60)
    for row in range(60):
        others = weight * (fold != fold[row])
        alike = others * (level == level[row])
        expected = (alike @ y + 3 * np.average(y, weights=others)) / (alike.sum() + 3)
        assert found["level"][row] == pytest.approx(expected)
    if "group" in roles:
        assert table.with_columns(fold=fold).group_by("customer").agg(pl.col("fold").n_unique())["fold"].max() == 1


@given(st.integers(0, 999), st.integers(0, 30), st.sampled_from([{}, {"group": "customer"}]))
def test_labels_not_yet_known_change_nothing(seed, days, roles):
    table, today = sample(seed), date(2024, 1, 1) + timedelta(days)
    corrupted = table.with_columns(y=pl.when(pl.col("day") + timedelta(4) >= today).then(1e9).otherwise("y"))
    results = []
    for rows in (table, corrupted):
        recipe = fw.Recipe([fw.TargetEncode("level")], time="day", horizon="4d", task="regression", **roles)
        for features in (recipe.fit_transform(rows, "y"), recipe.transform(rows)):
            results.append(features.filter(table["day"] <= today)["level"].to_list())
    assert results[:2] == results[2:]


def test_rows_after_the_training_period_use_every_label():
    table = sample(0)
    later = table.with_columns(day=date(2025, 1, 1))
    timed, untimed = (fw.Recipe([fw.TargetEncode("level")], time=time).fit(table, "y") for time in ("day", None))
    assert timed.transform(later)["level"].to_list() == pytest.approx(untimed.transform(later)["level"].to_list())


def test_automatic_smoothing_is_the_ratio_of_variances():
    random = np.random.default_rng(0)
    level = random.integers(2000, size=40_000)
    y = random.normal(size=2000)[level] + random.normal(scale=3, size=40_000)
    learned = fw.Recipe([fw.TargetEncode("level")]).fit({"level": level}, y).describe("learned")
    assert learned.filter(name="smoothing")["number"].item() == pytest.approx(9, rel=0.15)


def test_multiclass_rates_sum_to_one_and_unlabelled_rows_are_ignored():
    recipe = fw.Recipe([fw.TargetEncode(smoothing=0)]).fit({"x": list("aaaab")}, ["p", "q", "q", None, "r"])
    assert recipe.transform({"x": ["a"]}).row(0, named=True) == pytest.approx({"x_p": 1 / 3, "x_q": 2 / 3, "x_r": 0})


@pytest.mark.parametrize(
    ("steps", "y", "message"),
    [
        ([fw.TargetEncode("level"), fw.Scale("level"), fw.TargetEncode("level")], "y", "cross-fitting it again"),
        ([fw.Derive(copy=fw.col("y") * 2)], "y", "'y' is the target"),
        ([fw.TargetEncode("level")], None, "TargetEncode: this step requires y"),
    ],
)
def test_leaks_and_a_missing_target_are_refused(steps, y, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Recipe(steps).fit(sample(0), y)


def test_folds_by_position_refuse_rows_that_move_between_scans():
    rows = sample(0).with_row_index("id").lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))
    with pytest.raises(fw.FoldwiseError, match="another order"):
        fw.Recipe([fw.TargetEncode("level")]).fit_transform(rows, "y").collect()
    assert fw.Recipe([fw.TargetEncode("level")], id="id").fit_transform(rows, "y").collect().height == 60
