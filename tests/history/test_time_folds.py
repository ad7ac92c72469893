"""`time=` and `horizon=` in target encoding and cross-validation, against brute force."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, strategies as st

import foldwise as fw

tables = st.lists(
    st.fixed_dictionaries({"t": st.integers(0, 40), "level": st.sampled_from("abc"), "y": st.integers(0, 99)}),
    min_size=12,
    max_size=60,
).map(lambda rows: pl.DataFrame(rows, ["t", "level", "y"]))
horizons = st.integers(0, 6)


def encoder(horizon):
    return fw.Recipe([fw.TargetEncode("level", smoothing=0)], time="t", horizon=horizon, task="regression")


@given(tables, horizons, st.data())
def test_labels_not_yet_known_do_not_reach_a_row(rows, horizon, data):
    row = data.draw(st.integers(0, rows.height - 1))
    corrupted = rows.with_columns(y=pl.when(pl.col("t") + horizon >= rows["t"][row]).then(10**9).otherwise("y"))
    recipes = encoder(horizon), encoder(horizon)
    assert recipes[0].fit_transform(rows, "y").row(row) == recipes[1].fit_transform(corrupted, "y").row(row)
    assert recipes[0].transform(rows).row(row) == recipes[1].transform(rows).row(row)


@given(tables, horizons)
def test_an_encoding_is_the_mean_of_the_labels_known_at_some_earlier_time(rows, horizon):
    def mean_known_before(moment, level):
        known = [x for x in rows.to_dicts() if x["t"] + horizon < moment]
        return np.mean([x["y"] for x in known if x["level"] == level] or [x["y"] for x in known] or [0])

    recipe = encoder(horizon)
    for (t, level, _), (found,) in zip(rows.iter_rows(), recipe.fit_transform(rows, "y").iter_rows(), strict=True):
        assert found in [pytest.approx(mean_known_before(x, level)) for x in {0, *rows["t"]} if x <= t]
    assert recipe.transform_one({"t": 99, "level": "a"})[0] == pytest.approx(mean_known_before(99, "a"))


@given(tables, horizons)
def test_splits_train_on_exactly_the_labels_known_before_their_test_rows(rows, horizon):
    times = rows["t"].to_numpy()
    assume(len(set(times[times > times.min() + horizon])) >= 3)
    splits = list(fw.splitter(encoder(horizon), 3).split(rows))
    for train, test in splits:
        assert train.tolist() == np.flatnonzero(times + horizon < times[test].min()).tolist()
    tested = np.concatenate([test for _, test in splits])
    assert len(splits) == 3
    assert sorted(tested) == np.flatnonzero(times >= times[tested].min()).tolist()
