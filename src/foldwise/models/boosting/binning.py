"""Features as small whole numbers, which is what trees are grown on."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from foldwise.program.binning import commonest, range_starts
from foldwise.program.values import Floats

BINS_IN_A_BYTE = 255  # with the bin of the nulls, what a byte can number
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Binning:
    """How each feature's values become bins. Bin 0 holds the nulls.

    Attributes:
        edges: For a number, the greatest value of each bin but the last. For a category, the code of each bin.
    """

    edges: list[Floats]
    is_categorical: NDArray[np.bool_]

    @classmethod
    def of(cls, matrix: Floats, categorical: Collection[int], max_bins: int) -> Self:
        """Bins of about equal size for numbers, and a bin for each of a category's commonest codes."""
        sample = matrix[:: max(len(matrix) // _SAMPLED_ROWS, 1)]
        edges = []
        for feature, column in enumerate(sample.T):
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            if feature in categorical:
                edges.append(np.sort(values[commonest(counts, BINS_IN_A_BYTE - 1)]))
            else:
                starts = range_starts(counts, max_bins)
                edges.append(values[starts - 1] / 2 + values[starts] / 2)
        return cls(edges, np.isin(np.arange(len(edges)), list(categorical)))

    @property
    def starts(self) -> NDArray[np.uint32]:
        """Where each feature's bins start when all are laid end to end, and last where they end."""
        return np.cumsum([0, *(len(edges) + 2 for edges in self.edges)]).astype(np.uint32)

    def bins(self, matrix: Floats) -> NDArray[np.uint8]:
        """Each value's bin. The codes that have none of their own share a category's last bin."""
        bins = np.empty(matrix.shape, np.uint8)
        for feature, (column, edges) in enumerate(zip(matrix.T, self.edges, strict=True)):
            found = np.searchsorted(edges, column)
            if self.is_categorical[feature]:
                found[np.append(edges, np.nan)[found] != column] = len(edges)
            bins[:, feature] = np.where(np.isnan(column), 0, found + 1)
        return bins
