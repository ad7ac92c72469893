"""Columns that remove nearly all of the error that every other column together leaves."""

from collections.abc import Collection, Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import correlation
from foldwise.program.binning import commonest

_MOST_ROWS = 3_000  # that the model is fitted on
_MOST_COLUMNS = 60  # the strongest alone
_LEAST_COLUMNS = 4  # among fewer, one honest column often does all the work
_ROWS_A_TERM = 3  # at least, or the model could fit any target
_TAIL = 0.005  # the share of values that is clipped at each end
_KNOTS = (0.0, 0.25, 0.5, 0.75)  # the quantiles at which a number's line may bend
_MOST_LEVELS = 8  # of a column of text, that get a term
_TWINS = 0.9999  # a rank correlation that only a column and its own transform reach

# The share of the remaining error that a column must remove, and the most of the variance that may then be left.
_NUMBER_LIMITS = (0.9, 0.04)
_CLASS_LIMITS = (0.6, 0.25)

_FIX = "Find out when the column gets its value. Drop it unless that is before you predict."


def dominant_columns(audited: AuditedTable, known_leaks: Collection[str]) -> Iterator[Finding]:
    """Fits one additive least-squares model, and leaves each column out in turn, together with its transforms."""
    rows = audited.random().permutation(len(audited.rows))[:_MOST_ROWS]
    columns = [column for column in audited.features if column.name not in known_leaks]
    if len(columns) < _LEAST_COLUMNS or (audited.has_classes and audited.target.levels > 2):
        return
    (outcome,) = audited.outcomes(audited.target)
    y = outcome[rows] if audited.has_classes else _without_tails(outcome[rows])
    y = y - y.mean()
    bases = {column: _basis(column, rows) for column in columns}
    columns = sorted(columns, key=lambda column: -np.abs(y @ bases[column]).max())[:_MOST_COLUMNS]
    owners = np.repeat(np.arange(len(columns)), [bases[column].shape[1] for column in columns])
    owners = owners[: len(rows) // _ROWS_A_TERM]
    x = np.hstack([bases[column] for column in columns])[:, : len(owners)]
    inverse = np.linalg.inv(x.T @ x + 1e-6 * np.eye(len(owners)))
    weights = inverse @ (x.T @ y)
    error = np.square(y - x @ weights).sum() * len(rows) / (len(rows) - len(owners))
    least_removed, most_left = _CLASS_LIMITS if audited.has_classes else _NUMBER_LIMITS
    if error > most_left * (y @ y):
        return
    for column in columns[: owners[-1] + 1]:
        twins = [number for number, other in enumerate(columns) if other is column or _are_twins(column, other, rows)]
        terms = np.flatnonzero(np.isin(owners, twins))
        gain = weights[terms] @ np.linalg.solve(inverse[np.ix_(terms, terms)], weights[terms])
        if gain >= least_removed * (gain + error) and not column.is_calendar:
            evidence = (
                f"All the other columns leave {(gain + error) / (y @ y):.0%} of the target's variance unexplained, "
                f"and it alone removes {gain / (gain + error):.0%} of that."
            )
            yield Finding(tuple(columns[number].name for number in twins), "dominant", "suspect", evidence, _FIX)
            return  # a weaker column that seems as dominant only helps to decode this one


def _without_tails(values: np.ndarray) -> np.ndarray:
    return values.clip(*np.quantile(values, [_TAIL, 1 - _TAIL]))


def _basis(column: Column, rows: np.ndarray) -> np.ndarray:
    """Centred terms of length 1: indicators of the commonest levels, or a bent line and one for gaps."""
    if column.is_text or column.levels <= 2:
        terms = column.codes[rows, None] == commonest(column.counts, min(column.levels, _MOST_LEVELS))
    else:
        values = _without_tails(np.nan_to_num(column.values[rows], nan=np.nanmedian(column.values)))
        terms = np.c_[np.maximum(values[:, None] - np.unique(np.quantile(values, _KNOTS)), 0), ~column.present[rows]]
    centred = terms - terms.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    varies = lengths > 0
    return centred[:, varies] / lengths[varies] if varies.any() else centred[:, :1]


def _are_twins(first: Column, second: Column, rows: np.ndarray) -> bool:
    return first.levels == second.levels and abs(correlation(first.ranks[rows], second.ranks[rows])) >= _TWINS
