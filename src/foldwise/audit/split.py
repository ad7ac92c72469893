"""Checks across a split: overlapping times, shared entities, and scaling that was done before it."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column, read_column
from foldwise.audit.dependence import Dependence, by_entity
from foldwise.audit.findings import Finding
from foldwise.audit.role_candidates import entity_columns
from foldwise.errors import FoldwiseError, listed, option


def across_split(audited: AuditedTable, test: pl.DataFrame) -> Iterator[Finding]:
    """Finds what ties a test table to the training rows."""
    needed = [*(column.name for column in audited.features), *filter(None, [audited.time, audited.group])]
    if missing := [name for name in needed if name not in test.columns]:
        raise FoldwiseError(f"audit: the test table lacks {listed(missing)}.")
    if test.is_empty():
        raise FoldwiseError("audit: the test table has no rows.")
    if audited.time:
        yield from _overlap(audited.whole(audited.time), read_column(test[audited.time]))
    if audited.group:
        yield from _shared_groups(audited, audited.group, test)
    else:
        yield from _undeclared_entity(audited, test)
    yield from _scaling(audited, test)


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


def _shared(audited: AuditedTable, key: str, test: pl.DataFrame) -> tuple[int, str]:
    train = audited.frame[key]
    shared = int(test[key].cast(train.dtype, strict=False).is_in(train.drop_nulls().implode()).sum())
    return shared, f"{shared:,} of {test.height:,} test rows have a {key} that is also in training."


def _shared_groups(audited: AuditedTable, group: str, test: pl.DataFrame) -> Iterator[Finding]:
    shared, evidence = _shared(audited, group, test)
    if shared:
        evidence += _both_scores(by_entity(audited, group))
        yield Finding((), "shared entities", "leak", evidence, "Split by group, so that each is on one side.")


def _undeclared_entity(audited: AuditedTable, test: pl.DataFrame) -> Iterator[Finding]:
    """The likeliest entity that the test rows share with the others, if it is clearly harder to predict new ones."""
    for name in entity_columns(audited, (), None)[:1]:
        shared, evidence = _shared(audited, name, test)
        if shared and (found := by_entity(audited, name)) and found.is_clear:
            fix = (
                f"Will the model meet new values of {name}? If so, pass it as " + option("group") + " and split by it."
            )
            yield Finding((), "shared entities", "question", evidence + _both_scores(found), fix)


def _both_scores(found: Dependence | None) -> str:
    if found is None:
        return ""
    return f" A small forest scores R² {found.random:.2f} in random folds, {found.held_out:.2f} in grouped ones."


def _scaling(audited: AuditedTable, test: pl.DataFrame) -> Iterator[Finding]:
    """Finds columns that were scaled on the training and test rows together."""
    names = []
    for column in audited.numbers:
        if column.step < 1 and np.nanmax(np.abs(column.values)) < 1e3:
            train = audited.whole(column.name).values
            if _is_scaled(np.r_[train, read_column(test[column.name]).values]) and not _is_scaled(train):
                names.append(column.name)
    if names:
        evidence = (
            "Mean 0 and deviation 1, or a range of 0 to 1, holds for training and test rows together, not for training."
        )
        yield Finding(tuple(names), "scaling", "suspect", evidence, "Start from the raw values and use fw.Scale.")


def _is_scaled(values: np.ndarray) -> bool:
    """Whether the values have mean 0 and deviation 1, or run from 0 to 1."""
    values = values[~np.isnan(values)]
    standard = abs(values.mean()) < 1e-6 and abs(values.std() - 1) < 1 / len(values) + 1e-6
    return standard or (values.min() == 0 and abs(values.max() - 1) < 1e-12)
