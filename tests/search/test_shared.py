"""One search for several folds and model families."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.model_selection import KFold, TimeSeriesSplit

import foldwise as fw
from foldwise.search import run, sample
from foldwise.search.shared import reusing, search_groups, search_once
from tests.search.test_discover import found, interacting


def searched(recipe, X, y, **options):
    return search_once(recipe, fw.Model.of(recipe).examples(X, y), **options)


def test_one_search_gives_each_family_what_its_own_would(monkeypatch):
    X, y = interacting()
    alone = {family: fw.discover(family).fit_transform(X, y) for family in ("linear", "trees")}
    search = pickle.loads(pickle.dumps(searched(fw.discover(), X, y)))
    monkeypatch.setattr(run, "run_search", lambda *_: pytest.fail("searched again"))
    with reusing(search):
        for family, features in alone.items():
            assert fw.discover(family).fit_transform(X, y).equals(features)


def test_a_search_of_other_columns_is_not_reused():
    X, y = interacting()
    with reusing(searched(fw.discover(), X, y)):
        recipe = fw.discover().fit(X.drop("b"), y)
    assert found(recipe) == found(fw.discover().fit(X.drop("b"), y))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.sampled_from([KFold, TimeSeriesSplit]), st.integers(2, 8), st.integers(20, 200), st.integers(1, 150))
def test_no_fold_shares_a_search_of_its_held_out_rows(splitter, folds, rows, enough):
    splits = list(splitter(folds).split(np.arange(rows)))
    groups = search_groups([train for train, _ in splits], enough)
    assert [fold for group in groups for fold in group.folds] == list(range(folds))
    for group in groups:
        assert len(group.folds) == 1 or len(group.rows) >= enough
        assert all(set(group.rows) <= set(splits[fold][0]) for fold in group.folds)


@pytest.mark.parametrize(("rows", "searches"), [(10_000, 5), (20_000, 3), (30_000, 2), (1_000_000, 2)])
def test_larger_tables_need_fewer_searches(rows, searches):
    assert len(search_groups([train for train, _ in KFold(5).split(np.arange(rows))], 12_000)) == searches


def test_a_search_says_that_it_sampled_or_ran_out_of_time(monkeypatch):
    X, y = interacting()
    assert searched(fw.discover(), X, y).result.remarks == []
    for module in (run, sample):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 300)
    result = searched(fw.discover(), X, y, time_limit=1e-9).result
    assert result.is_empty
    assert result.remarks == [
        "The search for features used a sample of 300 rows.",
        "The search for features stopped at its time limit.",
    ]
