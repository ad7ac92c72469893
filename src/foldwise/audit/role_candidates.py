"""The columns that may name an entity or give a row's time, though no role was given to them."""

from collections.abc import Collection

import numpy as np
import polars as pl

from foldwise.audit import names
from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column, read_column
from foldwise.audit.measures import explained_share

_LEAST_PRESENT = 0.9  # the share of the rows that name an entity
_LEAST_REPEATED = 0.2  # the share of the rows whose entity has another row
_LARGEST_ENTITY = 0.25  # as a share of the rows
_LEAST_NAMED_ENTITIES = 8  # levels of a column whose name says that they are entities
_LEAST_ENTITIES = 20  # levels of any other
_MOST_ROWS_AN_ENTITY = 100  # on average, unless its name says that it is one
# So many levels of so few rows are entities if they explain much of the target.
_MANY_ENTITIES = 50
_FEW_ROWS_AN_ENTITY = 8
_MOST_UNEVEN = 5  # the rows of the largest entity over those of the average one
_LEAST_EXPLAINED = 0.05  # of the target's variance
_MUCH_EXPLAINED = 0.4
_ONE_LABEL = 0.98  # likewise, where an entity has a single label
_LEAST_ATTRIBUTES = 2  # columns of measurements that are constant within each level
_PAIRS = 500  # of rows that share a level, on which those are compared
# A column of numbers is an amount if this many ranges, of at least so many levels, explain half as much as its levels.
_RANGES = 16
_LEVELS_A_RANGE = 5
_LEAST_NEW = 0.9  # the share of a test table's rows that hold an entity out
_LEAST_DATES = 8  # different ones, in a column of times
_LEAST_STEPS = 40  # fewer numbers may be hours of the day, or days of the month


def entity_columns(audited: AuditedTable, leaks: Collection[str], test: pl.DataFrame | None) -> list[str]:
    """The columns whose levels may be people or things, and not categories, by how much of the target they explain.

    With a `test` table, those whose levels it holds out, whatever they are.
    """
    explained = {}
    for sampled in audited.features:
        is_named = names.names_an_entity(sampled.name)
        if sampled.levels < _LEAST_NAMED_ENTITIES or sampled.is_date or (sampled.name in leaks and not is_named):
            continue
        if test is None and names.names_a_category(sampled.name):
            continue
        if not _repeats(column := audited.whole(sampled.name)):
            continue
        share = _explained_by_repeats(audited, column)
        if share < _LEAST_EXPLAINED:
            continue
        if test is None:
            is_entity = is_named or _acts_as_id(audited, column, share)
        else:
            is_entity = _is_new_in(test, audited, column)
        if is_entity:
            explained[column.name] = (is_named, not is_worth_a_feature(column), share)
    return sorted(explained, key=explained.__getitem__, reverse=True)


def is_worth_a_feature(column: Column) -> bool:
    """Whether the order of a column's values may mean something for an entity that a model has not met."""
    return column.is_number and not names.names_an_id(column.name)


def _repeats(column: Column) -> bool:
    """Whether nearly all rows have a level, many share theirs, and no level holds a large part of the table."""
    rows, counts = len(column.codes), column.counts[1:]
    is_spread = counts.sum() >= _LEAST_PRESENT * rows and counts.max() <= _LARGEST_ENTITY * rows
    return bool(is_spread and counts[counts > 1].sum() >= _LEAST_REPEATED * rows)


def _explained_by_repeats(audited: AuditedTable, column: Column) -> float:
    """The share of the target's variance that lies between the levels which have several rows."""
    return _explained(audited, column.codes, column.present & (column.counts[column.codes] > 1))


def _explained_by_ranges(audited: AuditedTable, column: Column) -> float:
    ranges = min(_RANGES, column.levels // _LEVELS_A_RANGE)
    return _explained(audited, column.codes * ranges // (column.levels + 1), column.present)


def _explained(audited: AuditedTable, codes: np.ndarray, rows: np.ndarray) -> float:
    target = audited.whole_target
    outcomes = audited.outcomes(target, most=3) if audited.has_classes else [target.ranks]
    return max(explained_share(codes[rows], outcome[rows]) for outcome in outcomes)


def _acts_as_id(audited: AuditedTable, column: Column, explained: float) -> bool:
    """Whether it is an id that says much of the target, or has many small levels with their own measurements."""
    if names.names_an_id(column.name) and explained >= _MUCH_EXPLAINED:
        return True
    if column.levels < max(_LEAST_ENTITIES, len(column.codes) / _MOST_ROWS_AN_ENTITY):
        return False
    if column.is_number and _explained_by_ranges(audited, column) >= explained / 2:
        return False  # an amount
    if explained >= _ONE_LABEL:
        return True
    sizes = column.counts[1:]
    if sizes.max() > _MOST_UNEVEN * sizes.mean():
        return False  # a few common levels and a tail of rare ones, as categories have
    if explained >= _MUCH_EXPLAINED and column.levels >= _MANY_ENTITIES and sizes.mean() <= _FEW_ROWS_AN_ENTITY:
        return True
    if column.is_text and not column.series.drop_nulls().head(_PAIRS).str.contains(r"^\S*\d\S*$").all():
        return False
    return len(_attributes_of(audited, column)) >= _LEAST_ATTRIBUTES


def _attributes_of(audited: AuditedTable, column: Column) -> list[Column]:
    """The columns of many values that agree in every sampled pair of rows which share a level."""
    order = np.argsort(column.codes, kind="stable")
    starts = audited.random().permutation(np.flatnonzero(np.diff(column.codes[order]) == 0))[:_PAIRS]
    first, second = audited.frame[order[starts]], audited.frame[order[starts + 1]]
    return [
        other
        for other in audited.numbers
        if other.name != column.name
        and other.levels >= _LEAST_ENTITIES
        and first[other.name].eq_missing(second[other.name]).all()
    ]


def _is_new_in(test: pl.DataFrame, audited: AuditedTable, column: Column) -> bool:
    known = audited.frame[column.name]
    is_known = test[column.name].cast(known.dtype, strict=False).is_in(known.implode(), nulls_equal=True)
    return is_known.sum() <= (1 - _LEAST_NEW) * test.height


def time_columns(audited: AuditedTable, leaks: Collection[str], test: pl.DataFrame | None) -> list[str]:
    """The columns that may say when each row happened, likeliest first. A `test` table must come after the rows."""
    found = [
        column
        for column in (audited.whole(each.name) for each in audited.features if _may_be_a_time(audited, each))
        if column.name not in leaks and column.present.all() and (test is None or _is_later_in(test, column))
    ]
    found.sort(key=lambda column: (not is_surely_a_time(column), not column.is_date, -column.levels, column.name))
    return [column.name for column in found if column.is_date or not found[0].is_date]


def is_surely_a_time(column: Column) -> bool:
    """Whether it holds dates, and not such as a birth's, which describe the row's subject."""
    return column.is_date and not names.names_a_lifetime_date(column.name)


def _may_be_a_time(audited: AuditedTable, column: Column) -> bool:
    if column.is_text:
        return False
    if column.is_date or (column.is_calendar and names.names_a_time(column.name)):
        return column.levels >= _LEAST_DATES
    if names.names_a_time(column.name):
        return column.levels >= _LEAST_STEPS
    # A counter of rows. Rows that were sorted by class and then numbered are not a series.
    if audited.has_classes or names.names_an_id(column.name) or column.levels < len(column.codes):
        return False
    return column.step == 1 and np.ptp(column.values) < 2 * audited.frame.height


def _is_later_in(test: pl.DataFrame, column: Column) -> bool:
    later = read_column(test[column.name])
    return later.is_date == column.is_date and not later.is_text and later.values.min() >= column.values.max()
