"""Totals over all of an entity's rows, which tell its early rows what happened later."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.keys import RepeatingKey

# These bound the work of recomputing totals.
_MOST_KEYS = 12
_MOST_COLUMNS = 60
_MOST_ROWS = 20_000
_LEAST_LEVELS = 10  # of a key; fewer totals may agree by chance
# The shares of entities whose totals must agree, for a suspect and for a leak.
_LEAST_AGREEMENT = 0.5  # a table cut at some date still holds every row of many entities
_FULL_AGREEMENT = 0.95
_LEAST_LATE_SHARE = 0.2  # of entities, whose total must differ from their first row's value

_FIX = "Rebuild it from earlier rows only, with fw.Window, or drop it."


def future_aggregates(audited: AuditedTable, keys: list[RepeatingKey]) -> Iterator[Finding]:
    """Finds columns that count, sum or summarize all rows of a key, the later ones included."""
    entities = [key for key in keys if key.constant and key.name != audited.time]
    for key in [key for key in entities if audited.columns[key.name].levels >= _LEAST_LEVELS][:_MOST_KEYS]:
        yield from _recomputed_totals(audited, key)


def _recomputed_totals(audited: AuditedTable, key: RepeatingKey) -> Iterator[Finding]:
    """Recomputes statistics of some levels of a key, and matches them with the columns that are constant within it."""
    rows = _rows_of_some_levels(audited, audited.whole(key.name))
    if not len(rows):
        return
    codes = audited.whole(key.name).codes[rows]
    starts = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1]])
    sources = [c.name for c in audited.numbers if c.name not in (key.name, *key.constant)][:_MOST_COLUMNS]
    times = audited.whole(audited.time).values[rows] if audited.time else None
    read = {name: _read(audited, name, rows) for name in [*sources, *key.constant[:_MOST_COLUMNS]]}
    varying = {name: read[name].values for name in sources}
    if audited.time and times is not None:
        varying[audited.time] = times
    spans_time = times is not None and _comes_late(np.fmax.reduceat(times, starts), times[starts])
    if times is not None and not spans_time:
        return
    statistics = dict(_statistics(varying, starts, len(rows), in_time_order=spans_time))
    replayed = np.array(list(statistics.values()))
    for name in key.constant[:_MOST_COLUMNS]:
        column = read[name]
        stated = column.values[starts]
        tolerance = (column.step / 2 if column.step < 1 else 0) + 1e-9 + np.abs(stated) * column.precision * 10
        agree = np.abs(replayed - stated) <= tolerance
        best = agree.sum(axis=1).argmax()
        is_the_key_itself = np.all(np.diff(stated) > 0)  # such as its square root
        if _agrees_beyond_chance(stated, agree[best]) and not is_the_key_itself:
            share = agree[best].mean()
            evidence = (
                f"It equals {list(statistics)[best]} per {key.name}, for {agree[best].sum():,} of the "
                f"{len(starts):,} levels tried. "
            ) + ("That includes later rows." if spans_time else "If they arrive over time, that includes later rows.")
            demonstrated = spans_time and share >= _FULL_AGREEMENT
            yield Finding((name,), "future aggregate", "leak" if demonstrated else "suspect", evidence, _FIX)


def _read(audited: AuditedTable, name: str, rows: np.ndarray) -> Column:
    series: pl.Series = audited.frame[name]
    return Column(series.gather(rows)) if series.dtype.is_numeric() else audited.whole(name).take(rows)


def _rows_of_some_levels(audited: AuditedTable, key: Column) -> np.ndarray:
    """Every row of some levels that repeat, sorted by level and then by time."""
    levels = audited.random().permutation(np.flatnonzero(key.counts[1:] > 1) + 1)
    enough = max(3 * _LEAST_LEVELS, int(np.searchsorted(key.counts[levels].cumsum(), _MOST_ROWS)))
    rows = np.flatnonzero(np.isin(key.codes, levels[:enough]))
    times = audited.whole(audited.time).values[rows] if audited.time else rows
    return rows[np.lexsort((times, key.codes[rows]))]


def _statistics(
    sources: dict[str, np.ndarray], starts: np.ndarray, rows: int, in_time_order: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """Each statistic of the levels that start at these rows, with its description."""
    counts = np.diff(np.r_[starts, rows]).astype(float)
    yield "the number of rows", counts
    yield "the number of other rows", counts - 1
    for name, values in sources.items():
        total = np.add.reduceat(np.nan_to_num(values), starts)
        mean = total / np.add.reduceat(~np.isnan(values), starts)
        candidates = {"sum": total, "mean": mean}
        candidates |= {"maximum": np.fmax.reduceat(values, starts), "minimum": np.fmin.reduceat(values, starts)}
        if in_time_order:
            candidates["last value"] = values[np.r_[starts[1:], rows] - 1]
        for statistic, result in candidates.items():
            if _comes_late(result, values[starts]):
                yield f"the {statistic} of {name}", result


def _comes_late(result: np.ndarray, first: np.ndarray) -> bool:
    """Whether a statistic often differs from the first row's value. An opening balance is no news from the future."""
    return np.mean(np.abs(result - first) > 1e-9 * np.abs(first)) >= _LEAST_LATE_SHARE


def _agrees_beyond_chance(stated: np.ndarray, agree: np.ndarray) -> bool:
    """Whether enough totals agree, also beside the usual value, such as zero, on which agreement proves nothing."""
    values, counts = np.unique(stated, return_counts=True)
    unusual = stated != values[counts.argmax()]
    needed = max(_LEAST_LEVELS - 1, _LEAST_AGREEMENT * unusual.sum())
    return agree[unusual].sum() >= needed and agree.mean() >= _LEAST_AGREEMENT
