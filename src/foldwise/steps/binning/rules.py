"""`BinningRules`: how one column is cut into cells without the target, and how those become bins with it."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pyarrow as pa

from foldwise.program.binning import range_starts
from foldwise.program.values import TEXT, Floats, Levels
from foldwise.steps.binning.bins import NO_BIN, Bins
from foldwise.steps.binning.merging import FINE_CELLS, Merger, TargetSummary


@dataclass(frozen=True, eq=False)
class BinningRules:
    """The options of `WeightOfEvidence` as they apply to one column.

    Attributes:
        directions: Those that a number's bins may follow: 1 for rising, -1 for falling and 0 for any.
        edges: The user's own cuts, if any.
    """

    max_bins: int
    min_share: float
    min_count: int
    directions: tuple[int, ...]
    special: list[float | str]
    edges: Floats | None

    def cells(self, values: Levels, rows: Floats) -> Bins:
        """The cells of a column that has these sorted values, in so many rows each."""
        (held,) = values.columns
        if isinstance(held, np.ndarray):
            is_ordinary = ~(np.isnan(held) | np.isin(held, self.special))
            return self.cells_at(held[is_ordinary][range_starts(rows[is_ordinary], FINE_CELLS)])
        common = held.filter(rows >= self.min_count).drop_null().to_pylist()
        return Bins.unmerged(Levels((pa.array(list(dict.fromkeys([*self.special, *common, None])), TEXT),)), None)

    def cells_at(self, cuts: Floats) -> Bins:
        """The cells of a number that is cut at about these values, or at the user's edges."""
        return Bins.unmerged(
            Levels.of([*self.special, None]), _rounded_down(cuts) if self.edges is None else self.edges
        )

    def bins(self, cells: Bins, target: TargetSummary, counts: Floats, sums: Floats) -> Bins:
        """The same cells in bins, given each one's weight and its sum of the target."""
        apart = np.array([*range(len(self.special)), len(cells.listed) - 1])
        ordinary = np.delete(np.arange(len(cells)), apart)
        merger, groups, direction = Merger(target, self.max_bins, self.min_share), np.full(len(cells), NO_BIN), 0
        if cells.edges is None:
            ordinary = ordinary[counts[ordinary] > 0]
        if not (target.variance and counts[ordinary].any()):
            groups[ordinary] = 0
        elif cells.edges is None:
            groups[ordinary] = merger.levels(counts[ordinary], sums[ordinary])
        elif self.edges is not None and 0 in self.directions:
            groups[ordinary] = np.arange(len(ordinary))
        else:
            groups[ordinary], direction = merger.ranges(counts[ordinary], sums[ordinary], self.directions)
        apart, first = apart[counts[apart] > 0], int(groups.max()) + 1
        groups[apart] = first + np.arange(len(apart))
        return replace(cells, bin_of_cell=groups, ordinary=first, direction=0 if 0 in self.directions else direction)


def _rounded_down(cuts: Floats) -> Floats:
    """The cuts in few digits. Each moves by less than half the way to its nearest neighbour."""
    if len(cuts) < 2:
        return cuts
    gaps = np.diff(cuts / 2)
    rounded = []
    for cut, room in zip(cuts.tolist(), np.minimum([gaps[0], *gaps], [*gaps, gaps[-1]]), strict=True):
        unit = Decimal(1).scaleb(math.floor(math.log10(max(room, 1e-300))))
        rounded.append(float((Decimal(repr(cut)) / unit).to_integral_value(ROUND_FLOOR) * unit))
    return np.unique(rounded)
