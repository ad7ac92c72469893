"""Ids and row order that carry the label, because of how the table was put together."""

from collections.abc import Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import correlation, explained_share
from foldwise.errors import option

_BINS = 20  # equal runs of rows, whose mean targets are compared
_LEAST_ROWS = 50
_LEAST_DISTINCT = 0.99  # the share of rows in which an id has a value of its own
# The shares of the target's variance that an order must explain to be reported, and for that of the rows, suspected.
_LEAST_EXPLAINED = 0.1
_MUCH_EXPLAINED = 0.5
_IN_TIME_ORDER = 0.99  # the correlation of the times' ranks with the rows' positions
_MOST_SPARSE = 3  # the range of a counter, over the number of rows

_ID_FIX = "Pass it as " + option("id") + ", or drop it: new rows will not be numbered by their outcome."
_ORDER_FIX = (
    "Shuffle before splitting, or pass "
    + option("time")
    + " if this is time order. Build no feature from row position."
)


def order_leaks(audited: AuditedTable) -> Iterator[Finding]:
    """Finds ids, and an order of the rows, that explain the target."""
    if len(audited.rows) < _LEAST_ROWS:
        return
    for column in audited.features:
        if _is_id(audited, column) and (share := _explained(audited, column.codes)) >= _LEAST_EXPLAINED:
            evidence = f"It looks like an id, yet its order explains {share:.0%} of the target's variance."
            yield Finding((column.name,), "id", "suspect", evidence, _ID_FIX)
    in_time_order = (
        audited.time
        and abs(correlation(audited.columns[audited.time].ranks, audited.rows.astype(float))) > _IN_TIME_ORDER
    )
    if not in_time_order and (share := _explained(audited, audited.rows)) >= _LEAST_EXPLAINED:
        evidence = f"A row's position in the table explains {share:.0%} of the target's variance."
        yield Finding((), "row order", "suspect" if share >= _MUCH_EXPLAINED else "note", evidence, _ORDER_FIX)


def _is_id(audited: AuditedTable, column: Column) -> bool:
    """Distinct in nearly every row, and either a counter, a sorted number or a code of one width."""
    if column.is_calendar or column.levels < _LEAST_DISTINCT * len(column.codes):
        return False
    if column.is_text:
        return not column.series.str.contains(" ", literal=True).any()
    if column.step != 1:
        return False
    values = column.values[column.present]
    counter = np.ptp(values) <= _MOST_SPARSE * audited.frame.height
    one_width = values.min() >= 1e7 and int(np.log10(values.min())) == int(np.log10(values.max()))
    return counter or one_width or np.mean(np.diff(values) > 0) >= _LEAST_DISTINCT


def _explained(audited: AuditedTable, position: np.ndarray) -> float:
    """The share of the target's variance that lies between equal runs of rows, in this order."""
    bins = position.argsort(kind="stable").argsort() * _BINS // len(position)
    outcomes = audited.outcomes(audited.target) if audited.has_classes else [audited.target.ranks]
    return max(explained_share(bins, outcome) for outcome in outcomes)
