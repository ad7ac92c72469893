"""Shifts and moving windows of the target that reach the row's own label, or later ones."""

from collections.abc import Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding

_MOST_REACH = 31  # rows before and after, which covers a month of days
_MOST_ROWS = 1_500
_ROWS_AN_OFFSET = 5  # since each offset is a term of a regression
_MOST_LEFT = 1e-3  # of the variance that earlier labels leave unexplained
_LEAST_LEFT_BY_THE_PAST = 0.01  # of a column's changes; one that earlier labels explain is an honest lag

_FIX = "Rebuild it from labels known before the row's time, with fw.Window, or drop it."


def future_windows(audited: AuditedTable) -> Iterator[Finding]:
    """Finds shifts and moving sums of the target that reach the row itself or later ones.

    From one row to the next a moving sum changes by one label in and one out, so the change is linear in them.
    """
    columns = [column.name for column in audited.numbers if audited.frame[column.name].dtype.is_numeric()]
    if not columns or (audited.has_classes and audited.target.levels > 2):
        return
    order, groups = _sequence(audited)
    reach = int(min(_MOST_REACH, np.median(np.bincount(groups)[groups]) // 4, len(order) // (4 * _ROWS_AN_OFFSET)))
    if reach < 1:
        return
    inside = np.flatnonzero(groups[: -2 * reach] == groups[2 * reach :]) + reach
    places = audited.random().permutation(inside)[:_MOST_ROWS]
    offsets = np.arange(-reach, reach + 1)
    if len(places) < _ROWS_AN_OFFSET * len(offsets):
        return
    (outcome,) = audited.outcomes(audited.whole_target)
    labels = outcome[order[places[:, None] + offsets]] - outcome.mean()
    now, before = (audited.frame.select(columns)[order[at]] for at in (places, places - 1))
    changes = np.nan_to_num(np.array([Column(now[c]).values - Column(before[c]).values for c in columns]).T)
    changes -= changes.mean(axis=0)
    labels -= labels.mean(axis=0)
    weights, left = _regress(labels, changes)
    _, left_by_the_past = _regress(labels[:, :reach], changes)
    new = left_by_the_past > _LEAST_LEFT_BY_THE_PAST * np.mean(np.abs(changes), axis=0)
    moves = np.count_nonzero(changes != np.median(changes, axis=0), axis=0) >= _ROWS_AN_OFFSET * len(offsets) / 4
    for index in np.flatnonzero(new & moves & (left <= np.sqrt(_MOST_LEFT) * left_by_the_past)):
        sizes = np.abs(weights[:, index])
        ahead = offsets[sizes >= 0.1 * sizes.max()].max()
        if ahead >= 0:
            yield _finding(audited, columns[index], int(ahead))


def _sequence(audited: AuditedTable) -> tuple[np.ndarray, np.ndarray]:
    """The rows by group and time, and the group at each place. Without those roles, the table's own order."""
    rows = audited.frame.height
    groups = audited.whole(audited.group).codes if audited.group else np.zeros(rows, dtype=int)
    order = np.lexsort((audited.whole(audited.time).values, groups)) if audited.time else groups.argsort(kind="stable")
    return order, groups[order]


def _regress(labels: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares weights of the labels for each column of changes, and its mean absolute error."""
    weights = np.linalg.pinv(labels.T @ labels, hermitian=True) @ (labels.T @ changes)
    return weights, np.mean(np.abs(changes - labels @ weights), axis=0)


def _finding(audited: AuditedTable, name: str, ahead: int) -> Finding:
    order = " and ".join(filter(None, [audited.group, audited.time])) or "position"
    reach = f"the label {ahead} row{'s' if ahead > 1 else ''} later" if ahead else "the row's own label"
    evidence = f"With rows in order of {order}, it is a shift or moving sum of the target that reaches {reach}."
    # Without a time, a table listed newest first would make an honest lag look like this.
    return Finding((name,), "future window", "leak" if audited.time else "suspect", evidence, _FIX)
