"""A table's events grouped by key and sorted by time, and the windows of a batch of rows over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines.columns import EXACT_INTEGERS
from foldwise.engines.entry import widened
from foldwise.engines.history.query import EventQuery, Plans
from foldwise.engines.threads import in_threads
from foldwise.program.values import Floats, Grouping, Levels, Plain, Positions, Value, blank, encode, plain, take

_ROWS_A_THREAD = 20_000  # fewer do not repay waking one
_ROWS_A_CODE = 2  # the fewest on average at which numbers serve as their own codes
_STACKED_CELLS = 2**17  # 1 MB, which stays in cache


@dataclass(frozen=True, eq=False)
class SortedRows:
    """The rows that want features, grouped by key and sorted by time as the events are."""

    keys: Levels
    rows: Floats  # for each, its time, its position in the batch, and the starts of its calendar windows
    starts: Positions

    @classmethod
    def of(cls, keys: Sequence[Value], times: Sequence[Value]) -> "SortedRows":
        """Sorts rows by key and time. `times` are the rows' own, and then the starts of their calendar windows."""
        moments, *starts = map(plain, times)
        grouping, numbers = _grouping(keys, len(moments)), np.arange(len(moments))
        return cls(grouping.levels, *_sorted(grouping, numbers, [moments, widened(numbers), *starts]))


@dataclass(frozen=True, eq=False)
class Index:
    """A table's events as one matrix, grouped by key and sorted by time."""

    keys: Levels
    starts: Positions  # of each key's events; then the end, twice, so that an unknown key has no events
    events: Floats  # a row for each event: its time, when it became known, and its values
    levels: dict[int, Plain]  # what the codes stand for, in each column that holds codes

    @classmethod
    def of(cls, reading: EventQuery, values: Sequence[Value]) -> "Index":
        """The index of some events, from the values of the query's expressions."""
        keys, columns = values[: len(reading.keys)], values[len(reading.keys) :]
        coded = {column: _ranked(columns[column]) for column in reading.coded}
        numbers = [coded[column][0] if column in coded else plain(x) for column, x in enumerate(columns)]
        time, known, *_ = numbers
        grouping = Grouping.of(keys, len(time)) if reading.is_timeless else _grouping(keys, len(time))
        unseen = np.isnan(time) | np.isnan(known)
        if (nulls := _has_null(grouping.levels)).any():
            unseen |= nulls.take(grouping.codes)
        events, starts = (_by_key if reading.is_timeless else _sorted)(grouping, np.flatnonzero(~unseen), numbers)
        if reading.ordered:
            from foldwise.engines.history.sorting import sort_ties

            sort_ties(events, starts)
        levels = {column: found for column, (_, found) in coded.items()}
        return cls(grouping.levels, np.append(starts, starts[-1]), events, levels)

    def measure(self, queries: SortedRows, late: bool, plans: Plans, width: int) -> Floats:
        """The windows' statistics: a row for each one asked about, and a column for each of the plans' outputs."""
        from foldwise.engines.history.sweep import sweep

        rows, starts = queries.rows, queries.starts
        found = self.positions_of(queries.keys)
        groups = np.column_stack([self.starts[found], self.starts[found + 1], starts[:-1], starts[1:]])
        out = blank((len(rows), width))
        levels = max(map(len, self.levels.values()), default=0)

        def run(part: Positions) -> None:
            for half_life, plan in plans.items():
                sweep(self.events, late, levels, rows, part, plan, half_life, out)

        threads = max(min(pl.thread_pool_size(), len(rows) // _ROWS_A_THREAD), 1)
        cuts = starts.searchsorted(
            np.arange(1, threads) * len(rows) // threads
        )  # between keys, at equal shares of rows
        in_threads(run, np.split(groups, cuts))
        return out

    def values_at(self, found: Positions, column: int, out: Floats) -> None:
        """Writes a column of the events at these positions, and null for the position -1."""
        if len(self.events):
            self.events.take(found * self.events.shape[1] + column, out=out, mode="clip")
        out[np.flatnonzero(found < 0)] = np.nan

    def positions_of(self, keys: Levels) -> Positions:
        """Where each key stands among the index's keys, or one past the last if it has no events."""
        return self.keys.positions_of(keys) if keys.columns else np.zeros(1, np.intp)


def _grouping(keys: Sequence[Value], height: int) -> Grouping:
    """The rows grouped by key. Whole numbers that lie close together are their own codes, which spares hashing."""
    from foldwise.engines.history.sorting import write_offsets

    if len(keys) == 1 and isinstance(key := keys[0], np.ndarray) and height:
        lowest, codes = key.min(), np.empty(height, np.int32)
        spread = key.max() - lowest
        are_close = spread < height / _ROWS_A_CODE and abs(lowest) < EXACT_INTEGERS - height
        if are_close and lowest % 1 == 0 and write_offsets(_read_only(key), lowest, codes):
            return Grouping(_read_only(codes), Levels((lowest + np.arange(spread + 1),)), complete=False)
    grouping = Grouping.of(keys, height)
    return Grouping(_read_only(grouping.codes.astype(np.int32, copy=False)), grouping.levels, grouping.complete)


def _read_only(array: Plain) -> Plain:
    """A contiguous, read-only view, since Numba compiles again for each kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _by_key(grouping: Grouping, rows: Positions, columns: Sequence[Floats]) -> tuple[Floats, Positions]:
    """Like `_sorted`, for rows that have no times. NumPy is enough, so a join does not wait for Numba to load."""
    codes = grouping.codes.take(rows)
    order = rows.take(codes.argsort(kind="stable"))
    starts = np.append(0, np.bincount(codes, minlength=len(grouping.levels)).cumsum())
    return np.column_stack([column.take(order) for column in columns]), starts


def _sorted(grouping: Grouping, rows: Positions, columns: Sequence[Floats]) -> tuple[Floats, Positions]:
    """The listed rows as a matrix, by key and then by the first column; and where each key starts."""
    from foldwise.engines.history.sorting import first_places, place_by_group, sort_times

    time, known, *others = columns
    matrix, places = blank((len(rows), len(columns))), first_places(grouping.codes, len(grouping.levels), rows)
    # Several columns are stacked a piece at a time, so that they are never all copied at once.
    size = _STACKED_CELLS // len(others) if len(others) > 1 else len(time) + 1
    for start in range(0, len(time), size):
        piece = slice(start, start + size)
        parts = [column[piece] for column in others]
        values = parts[0][None] if len(parts) == 1 else np.array(parts).reshape(len(parts), len(time[piece]))
        own = rows[slice(*rows.searchsorted([start, start + size]))]
        times = _read_only(time[piece]), _read_only(known[piece])
        place_by_group(grouping.codes[piece], own - start if start else own, *times, _read_only(values), places, matrix)
    starts = places[:-1]
    if not (time[:-1] <= time[1:]).all():
        sort_times(matrix, starts)
    return matrix, starts


def _ranked(value: Value) -> tuple[Floats, Plain]:
    """Codes that sort as the values do, with NaN for null, and the values that they stand for."""
    coded = encode(value)
    levels = Levels((coded.levels,))
    order = levels.order()
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order))
    ranks[_has_null(levels)] = np.nan
    return ranks.take(coded.codes), take(coded.levels, order)


def _has_null(levels: Levels) -> Plain:
    nulls = np.zeros(len(levels), bool)
    for column in levels.columns:
        nulls |= column.is_null().to_numpy(zero_copy_only=False) if isinstance(column, pa.Array) else np.isnan(column)
    return nulls
