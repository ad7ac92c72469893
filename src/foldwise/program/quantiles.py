"""Exact quantiles in bounded memory: count distinct values, and if they are too many, narrow down in more passes."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Floats, Positions

Bits = NDArray[np.int64]
CELLS = 2**17
_SORTED_BELOW = 60_000
_MOST_BRACKETS = 3
_SAMPLE_STEP, _SAMPLE_ROWS = 32, 8_192
_DEVIATIONS = 4  # of a sample quantile's rank, on either side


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

    def of_all(self, rows: Rows) -> "Floats | Bracketed":
        if rows.height >= _SORTED_BELOW and len(self.probabilities) <= _MOST_BRACKETS:
            sample = _sorted(
                rows.take(np.arange(0, rows.height, max(rows.height // _SAMPLE_ROWS, _SAMPLE_STEP) | 1)).numbers(self.x)
            )
            return Bracketed(self, tuple(_bracket(sample, probability) for probability in self.probabilities))
        values = _sorted(rows.numbers(self.x))
        return self.between(values[self.ranks(len(values))], len(values)) if len(values) else self.none()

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
            return self.none()
        ranks = np.array(self.focus.ranks) if self.focus else self.ranks(total)
        ends = np.cumsum(summary.counts)
        holding = np.searchsorted(ends, ranks, side="right")
        if not summary.shift:
            return self.between(_ordered(summary.cells[holding]).view(np.float64), total)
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

    def ranks(self, total: int) -> Positions:
        """Of the value below each quantile, and then of the value above each."""
        return _places(self.probabilities, total)[0]

    def between(self, neighbours: Floats, total: int) -> Floats:
        below, above = neighbours[: len(self.probabilities)], neighbours[len(self.probabilities) :]
        return below if self.lower else below + (above - below) * _places(self.probabilities, total)[1]

    def none(self) -> Floats:
        return np.full(len(self.probabilities), np.nan)


class Bracketed(Statistic[Floats]):
    """Quantiles of rows in memory, which sorts only the values between the bounds that a sample gave for each."""

    quantiles: Quantiles
    brackets: tuple[tuple[float, float], ...]
    piecewise = True

    @property
    def reads(self) -> list[Expr]:
        return [self.quantiles.x]

    def summarise(self, rows: Rows) -> list[tuple[Bits, list[Floats]]]:
        """For each bracket, the values inside it, and how many are known, below it, above it and above its start."""
        values = rows.numbers(self.quantiles.x)
        known, found = np.count_nonzero(values == values), []
        for low, high in self.brackets:
            after_low = values > low
            beyond = np.count_nonzero(after_low if low == high else values > high)
            counts = np.array([known, np.count_nonzero(values < low), beyond, np.count_nonzero(after_low)])
            found.append((counts, [] if low == high else [values.compress(after_low & (values < high))]))
        return found

    def merge(self, parts: Sequence[Any]) -> list[tuple[Bits, list[Floats]]]:
        return [
            (sum(counts for counts, _ in found), [values for _, inside in found for values in inside])
            for found in zip(*parts, strict=True)
        ]

    def finish(self, summary: list[tuple[Bits, list[Floats]]]) -> "Floats | Bracketed":
        if not (total := int(summary[0][0][0])):
            return self.quantiles.none()
        neighbours = []
        for (low, high), (counts, inside), ranks in zip(
            self.brackets, summary, self.quantiles.ranks(total).reshape(2, -1).T, strict=True
        ):
            _, below, beyond, after_low = counts
            if ranks[0] < below or ranks[1] >= total - beyond:  # the sample misled
                return replace(self, brackets=((-math.inf, math.inf),) * len(self.brackets))
            # Ties with a bound were only counted, so a rank past either end means that bound.
            values = np.sort(np.concatenate([[low], *inside, [high]]))
            neighbours.append(values.take(ranks - (total - after_low) + 1, mode="clip"))
        return self.quantiles.between(np.ravel(neighbours, "F"), total)


def _sorted(values: Floats) -> Floats:
    """Without the nulls."""
    ordered = values.copy()
    ordered.sort()
    return ordered[: ordered.searchsorted(math.inf)]


def _bracket(sample: Floats, probability: float) -> tuple[float, float]:
    margin = _DEVIATIONS * (math.sqrt(len(sample) * probability * (1 - probability)) + 1)
    low, high = (round(probability * len(sample) + side) for side in (-margin, margin))
    return float(sample[low]) if low >= 0 else -math.inf, float(sample[high]) if high < len(sample) else math.inf


@functools.lru_cache(64)
def _places(probabilities: tuple[float, ...], total: int) -> tuple[Positions, Floats]:
    fraction, whole = np.modf(np.array(probabilities) * (total - 1))
    return np.concatenate([whole, np.minimum(whole + 1, total - 1)]).astype(np.intp), fraction


def _ordered(bits: Bits) -> Bits:
    """Maps the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
