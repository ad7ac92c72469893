"""Which rows of a table are locked away for the test. Their values decide, so their order does not."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
import polars as pl

from foldwise.engines.entry import read_numbers, read_times
from foldwise.engines.zones import rules
from foldwise.errors import FoldwiseError
from foldwise.evaluate.row_keys import Mask, RowKeys, distinct_keys, row_hashes
from foldwise.models.examples import column_of
from foldwise.models.splitter import Splitter
from foldwise.program.clock import microseconds, moment_at
from foldwise.program.date_formats import ISO
from foldwise.program.operations import Type
from foldwise.program.values import label

_LEEWAY = 0.5  # how far the locked share of few rows or groups may stray from the one asked for
_FINGERPRINT_ROWS = 8  # so few that appended rows seldom displace one


class RowLocker:
    """Splits a table into training rows and locked ones, by a hash of each row's group, id or values.

    Attributes:
        by: The columns whose values identify a row that has no id.
        keys: A different number for each row. Sorted by these, a table's rows come in one order.
    """

    def __init__(self, frame: pl.DataFrame, target: str, roles: Splitter, by: Sequence[str] | None) -> None:
        self.frame, self.roles = frame, roles
        self.labels = column_of(frame, target, "the target")
        self.by = [name for name in by or frame.columns if name != target]
        id = None if by else roles.id
        hashes, tie_break = self._row_hashes(id), row_hashes(frame if id else self.labels.to_frame())
        self.keys = distinct_keys(hashes, tie_break)
        # Copies are sought in this order, and follow the first. Low bits say nothing of the side, as high ones do.
        self._order = np.lexsort((tie_break, hashes, hashes.astype(np.uint32)))

    def _row_hashes(self, id: str | None) -> RowKeys:
        """A hash of each row's id, or where it has none, of its values."""
        frame = self.frame
        ids = None if id is None else column_of(frame, id, "id")
        if ids is not None and not ids.has_nulls():
            return row_hashes(ids.to_frame())
        values = row_hashes(pl.DataFrame([column_of(frame, name, "by") for name in self.by], height=frame.height))
        return values if ids is None else np.where(ids.is_null().to_numpy(), values, row_hashes(ids.to_frame()))

    def split(self, share: float, test_from: date | str | float | None) -> tuple[Mask, Mask]:
        """Which rows train and which are locked. Rows that would tie the two together are neither."""
        frame, roles = self.frame, self.roles
        if not 0 < share <= 0.5:
            raise FoldwiseError(f"The share of test rows must be above 0 and at most 0.5, not {share}.")
        if roles.time is None:
            if test_from is not None:
                raise FoldwiseError("Testing from a date needs a time column.")
            locked = self.draw(share)
            return ~locked, locked
        times, known = roles.times(frame)
        if test_from is None:
            start = float(np.quantile(times, 1 - share, method="higher"))
        else:
            start = _start_time(test_from, frame[roles.time].dtype.is_numeric(), self.zone(frame[roles.time]))
        train, locked = known < start, times >= start
        if roles.group is not None:
            # A group with rows on both sides gives up one side. Half and half keeps the sides in proportion.
            groups = roles.units(frame)
            locked &= self.draw(0.5) | ~np.isin(groups, groups[train])
            train &= ~np.isin(groups, groups[locked])
        if not (train.any() and locked.any()):
            raise FoldwiseError(
                f"Splitting by {roles.time!r} leaves {train.sum():,} rows to train and {locked.sum():,} to test."
            )
        return train, locked

    def zone(self, times: pl.Series) -> str:
        """The zone of a `test_from` that names none."""
        return getattr(times.dtype, "time_zone", None) or "UTC"

    def draw(self, share: float) -> Mask:
        """The rows of about this share of the units: of the groups, or the ids, or else a row and its copies."""
        frame, roles = self.frame, self.roles
        ordered = frame[self._order]
        units = np.empty(frame.height, np.intp)
        units[self._order] = roles.units(ordered) if roles.time else roles.units_with_copies(ordered, self.labels.name)
        if (count := units.max(initial=-1) + 1) < 2:
            raise FoldwiseError(f"There are {roles.counted(units)}, too few to lock any away for a test.")
        keys = self.keys
        if (role := roles.group or roles.id) is not None:
            names = frame[role]
            keys = np.where(names.is_null().to_numpy() & (roles.group is None), keys, row_hashes(names.to_frame()))
        firsts = self._order[np.unique(units[self._order], return_index=True)[1]]
        draws = keys[firsts] / 2.0**64
        # Each unit's own draw decides, so no other row can move it, unless few units would give a lopsided split.
        least = max(int(np.ceil(count * share * (1 - _LEEWAY))), 1)
        most = max(int(count * share * (1 + _LEEWAY)), least)
        last = int(np.clip((draws < share).sum(), least, most)) - 1
        return draws[units] <= np.partition(draws, last)[last]

    def fingerprint(self, locked: Mask) -> str:
        """A digest of the locked rows with the lowest keys, which stays as the table grows or is sorted."""
        rows = np.flatnonzero(locked)
        rows = rows[np.argsort(self.keys[rows])[:_FINGERPRINT_ROWS]]
        return short_digest([self.labels.name, *map(str, self.keys[rows]), *map(label, self.labels.gather(rows))])


def _start_time(moment: date | str | float, is_number: bool, zone: str) -> float:
    """The value of `test_from` as a number on the rows' clock."""
    text = pl.Series([str(moment)]).to_arrow()
    if not is_number and not np.isnan(local := read_times(text, ISO, Type.TIME)[0]):
        return microseconds(moment_at(local, Type.TIME).replace(tzinfo=rules(zone)))
    (time,) = read_numbers(text) if is_number else read_times(text, ISO, Type.INSTANT)
    if np.isnan(time):
        raise FoldwiseError(
            f"The test rows' start should be {'a number' if is_number else 'like 2024-11-01'}, not {moment!r}."
        )
    return float(time)


def short_digest(parts: Iterable[str]) -> str:
    """Sixteen hexadecimal digits that stand for these texts."""
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:16]
