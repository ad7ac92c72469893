"""Checks across a split: overlapping times, shared entities, and scaling that was done before it."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.audit.columns import Column, read_column
from foldwise.audit.findings import Finding
from foldwise.audit.subject import Subject
from foldwise.errors import FoldwiseError, listed

_MOST_ROWS = 5_000
_LEAST_ROWS = 100
_MOST_COLUMNS = 50
_LEAST_GROUPS = 5


def across_split(subject: Subject, test: pl.DataFrame) -> Iterator[Finding]:
    needed = [*(column.name for column in subject.features), *filter(None, [subject.time, subject.group])]
    if missing := [name for name in needed if name not in test.columns]:
        raise FoldwiseError(f"audit: the test table lacks {listed(missing)}.")
    if test.is_empty():
        raise FoldwiseError("audit: the test table has no rows.")
    if subject.time:
        yield from _overlap(subject.whole(subject.time), read_column(test[subject.time]))
    if subject.group:
        yield from _shared_entities(subject, subject.frame[subject.group], test[subject.group])
    yield from _scaling(subject, test)


def _overlap(train: Column, test: Column) -> Iterator[Finding]:
    if train.is_date != test.is_date or test.is_text:
        raise FoldwiseError(f"audit: {test.name!r} must hold the same kind of time in the test table as in X.")
    early = test.values < np.fmax.reduce(train.values)
    if early.any():
        evidence = (
            f"{early.sum():,} of {len(early):,} test rows are earlier in {train.name} than the last training row, "
            f"at {train.show(np.nanargmax(train.values))}."
        )
        yield Finding(
            (), "time overlap", "leak", evidence, "Split by time, with every test row after the training rows."
        )


def _shared_entities(subject: Subject, train: pl.Series, test: pl.Series) -> Iterator[Finding]:
    shared = test.cast(train.dtype, strict=False).is_in(train.drop_nulls().implode()).sum()
    if shared:
        evidence = (
            f"{shared:,} of {len(test):,} test rows have a {train.name} that is also in training. {_gap(subject)}"
        )
        yield Finding((), "shared entities", "leak", evidence.strip(), "Split by group, so that each is on one side.")


def _gap(subject: Subject) -> str:
    """What sharing is worth: one small forest, validated both ways on a sample of whole groups."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

    groups = subject.whole(str(subject.group))
    shuffled_codes = subject.random().permutation(len(groups.counts))[groups.codes]
    rows = np.argsort(shuffled_codes, kind="stable")[:_MOST_ROWS]
    if len(np.unique(groups.codes[rows])) < _LEAST_GROUPS:
        rows = subject.random().permutation(subject.rows)[:_MOST_ROWS]
    outcome = subject.outcomes(subject.whole_target)[0][rows]
    names = [column.name for column in subject.features][:_MOST_COLUMNS]
    if not names or len(rows) < _LEAST_ROWS or not outcome.var() or len(np.unique(groups.codes[rows])) < _LEAST_GROUPS:
        return ""
    table = np.column_stack([read_column(series).codes for series in subject.frame.select(names)[rows]])
    forest = ExtraTreesRegressor(20, min_samples_leaf=3, max_features=0.5, random_state=subject.seed)
    random, grouped = (
        1 - np.mean((cross_val_predict(forest, table, outcome, cv=list(folds)) - outcome) ** 2) / outcome.var()
        for folds in (
            KFold(3, shuffle=True, random_state=subject.seed).split(table),
            GroupKFold(3).split(table, groups=groups.codes[rows]),
        )
    )
    return (
        f"A small forest explains {random:.1%} of the target's variance in random folds, {grouped:.1%} in grouped ones."
    )


def _scaling(subject: Subject, test: pl.DataFrame) -> Iterator[Finding]:
    names = []
    for column in subject.numbers:
        if column.step < 1 and np.nanmax(np.abs(column.values)) < 1e3:
            train = subject.whole(column.name).values
            if _is_scaled(np.r_[train, read_column(test[column.name]).values]) and not _is_scaled(train):
                names.append(column.name)
    if names:
        evidence = (
            "Mean 0 and deviation 1, or a range of 0 to 1, holds for training and test rows together, not for training."
        )
        yield Finding(tuple(names), "scaling", "suspect", evidence, "Start from the raw values and use fw.Scale.")


def _is_scaled(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    standard = abs(values.mean()) < 1e-6 and abs(values.std() - 1) < 1 / len(values) + 1e-6
    return standard or (values.min() == 0 and abs(values.max() - 1) < 1e-12)
