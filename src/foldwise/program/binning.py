"""Putting counted values into bins, and totalling rows by their bin."""

import numpy as np
from numpy.typing import NDArray

from foldwise.program.values import Floats, Positions


def range_starts(counts: Floats | Positions, most: int) -> Positions:
    """Where to cut ascending values, of so many rows each, into at most `most` ranges of about equal size.

    The result is the position of the first value of each range but the first. A very common value counts as only one
    range's share of the rows, which leaves the other ranges to the other values.
    """
    if len(counts) <= most:
        return np.arange(1, len(counts))
    share = counts.sum() / most
    # Each common value takes one range, and that makes the others' share smaller, and more values common.
    while (fair := counts[counts < share].sum() / max(most - np.count_nonzero(counts >= share), 1)) < share * 0.99:
        share = fair
    held = np.minimum(counts, share)
    middles = (held.cumsum() - held / 2) * most / held.sum()
    return np.flatnonzero(np.diff(np.floor(middles))) + 1


def commonest(counts: Floats | Positions, most: int | None = None) -> Positions:
    """The positions of the `most` largest counts, largest first. Of equal counts, the earlier comes first."""
    return np.argsort(-counts, kind="stable")[:most]


def sums_by(bins: NDArray[np.integer], values: Floats | None, size: int = 0) -> Floats:
    """The sum of the values in each of at least `size` bins, or with no values their count."""
    return np.bincount(bins, values, size).astype(np.float64, copy=False)
