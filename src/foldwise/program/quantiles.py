"""Exact quantiles in bounded memory: count distinct values, and if they are too many, narrow down in more passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from foldwise.program.expression import Expr
from foldwise.program.ranks import Bracketed, between, quantiles_of, ranks_of
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Floats

Bits = NDArray[np.int64]
CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts of the values' ordered bit patterns, less their last `shift` bits."""

    shift: int
    cells: Bits
    counts: Bits


@dataclass(frozen=True)
class Focus:
    """The cells of an earlier pass that hold the wanted values, and those values' ranks within these cells."""

    shift: int
    cells: tuple[int, ...]
    ranks: tuple[int, ...]
    total: int


class Quantiles(Statistic[Floats]):
    """Of the values that are not null; NaN if there are none. Interpolated as NumPy does, or the `lower` neighbour."""

    x: Expr
    probabilities: tuple[float, ...]
    lower: bool = False
    focus: Focus | None = None

    def of_all(self, rows: Rows) -> Floats | Bracketed:
        return quantiles_of(rows, self.x, self.probabilities, self.lower)

    def summarise(self, rows: Rows) -> Histogram:
        values = rows.numbers(self.x)
        keys = _ordered((values[~np.isnan(values)] + 0.0).view(np.int64))
        if self.focus:
            keys = keys[np.isin(keys >> self.focus.shift, self.focus.cells)]
        return self._bounded(0, np.sort(keys), np.ones(len(keys), np.int64))

    def merge(self, parts: Sequence[Histogram]) -> Histogram:
        shift = max(part.shift for part in parts)
        cells = np.concatenate([part.cells >> (shift - part.shift) for part in parts])
        order = np.argsort(cells, kind="stable")
        return self._bounded(shift, cells[order], np.concatenate([part.counts for part in parts])[order])

    def finish(self, summary: Histogram) -> "Floats | Quantiles":
        total = self.focus.total if self.focus else int(summary.counts.sum())
        if not total:
            return np.full(len(self.probabilities), np.nan)
        ranks = np.array(self.focus.ranks) if self.focus else ranks_of(self.probabilities, total).ravel()
        ends = np.cumsum(summary.counts)
        holding = np.searchsorted(ends, ranks, side="right")
        if not summary.shift:
            neighbours = _ordered(summary.cells[holding]).view(np.float64).reshape(2, -1)
            return between(neighbours, self.probabilities, total, self.lower)
        wanted, which = np.unique(holding, return_inverse=True)
        ranks = ranks - ends[holding] + np.cumsum(summary.counts[wanted])[which]
        cells = tuple(summary.cells[wanted].tolist())
        return replace(self, focus=Focus(summary.shift, cells, tuple(ranks.tolist()), total))

    def _bounded(self, shift: int, cells: Bits, counts: Bits) -> Histogram:
        """Sums the counts of equal sorted cells, dropping as few low bits as will make them fit."""
        if not len(cells):
            return Histogram(shift, cells, counts)
        capacity = max(CELLS, 128 * len(self.probabilities))
        differences = (cells[1:] ^ cells[:-1]).view(np.uint64)
        dropped = 0
        if np.count_nonzero(differences) >= capacity:
            dropped = int(np.partition(differences, -capacity)[-capacity]).bit_length()
        starts = np.append(0, np.flatnonzero(differences >> np.uint64(dropped)) + 1)
        return Histogram(shift + dropped, cells[starts] >> dropped, np.add.reduceat(counts, starts))


def _ordered(bits: Bits) -> Bits:
    """Maps the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
