"""An ensemble's splits as tests of small whole numbers.

Each column is cut at the ensemble's own thresholds, so a value's bin decides every split on it exactly. Bin 0 is for
null, and any other value is in bin 1 plus the number of edges below it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.program.trees import LEAF, Flags, Indices, TreeEnsemble
from foldwise.program.values import Floats, Positions

# The fields of a row of `BinnedTrees.splits`.
COLUMN, FIRST, LAST, RIGHT, LEFT = range(5)
IN_SET = -1  # in place of a split's last bin


@dataclass(frozen=True)
class BinnedTrees:
    """The edges of the bins, and the bins that each split sends left.

    Attributes:
        edges: Each column's ascending edges and then infinity, end to end.
        edge_starts: Where each column's edges start, and where the last ones end.
        splits: A row for each node. The bins from `FIRST` to `LAST` go left, unless `LAST` is `IN_SET`: then `FIRST`
            is where the split's flags start in `sets`. A child that is a leaf is given as ~leaf.
        sets: For each split that needs them, a flag for each bin of its column.
    """

    edges: Floats
    edge_starts: Indices
    splits: Indices
    sets: Flags

    @classmethod
    def of(cls, ensemble: TreeEnsemble) -> Self:
        """The ensemble's bins, cut at each threshold and on both sides of each category."""
        numeric = np.flatnonzero((ensemble.left != LEAF) & ~np.isnan(ensemble.thresholds))
        categories, owners = ensemble.categories.astype(np.float64), ensemble.category_nodes
        cuts = np.concatenate([ensemble.thresholds[numeric], categories, np.nextafter(categories, -np.inf)])
        edges, starts, bins = _edges(cuts, ensemble.columns[np.concatenate([numeric, owners, owners])], ensemble)
        category_bins = bins[len(numeric) : len(numeric) + len(owners)]

        splits = np.zeros((len(ensemble.left), 5), np.int32)
        splits[:, COLUMN] = ensemble.columns
        for side, children in ((LEFT, ensemble.left), (RIGHT, ensemble.right)):
            splits[:, side] = np.where(ensemble.left[children] == LEAF, ~children, children)
        splits[numeric, FIRST], splits[numeric, LAST] = ~ensemble.null_left[numeric], bins[: len(numeric)]
        splits[owners, FIRST] = splits[owners, LAST] = category_bins

        is_one_bin = (ensemble.category_counts == 1) & ~ensemble.null_left
        with_set = np.flatnonzero(np.isnan(ensemble.thresholds) & ~is_one_bin)
        sizes = np.diff(starts)[ensemble.columns[with_set]] + 1
        splits[with_set, FIRST], splits[with_set, LAST] = sizes.cumsum() - sizes, IN_SET
        sets = np.zeros(sizes.sum() + 1, bool)
        sets[splits[with_set, FIRST]] = ensemble.null_left[with_set]
        sets[(splits[owners, FIRST] + category_bins)[~is_one_bin[owners]]] = True
        return cls(edges, starts, splits, sets)

    def bins_of(self, column: int, values: Floats) -> Positions:
        """The bin of each of a column's values."""
        edges = self.edges[self.edge_starts[column] : self.edge_starts[column + 1]]
        return np.where(np.isnan(values), 0, edges.searchsorted(values) + 1)

    def runs(self, nodes: Positions) -> tuple[Positions, Flags]:
        """Cuts a column's bins into runs that some splits on it treat alike.

        Gives the length of each run, and for each split whether each run goes left.
        """
        column = self.splits[nodes[0], COLUMN]
        count = self.edge_starts[column + 1] - self.edge_starts[column] + 1
        first, last = self.splits[nodes, FIRST, None], self.splits[nodes, LAST, None]
        (with_set,) = (last[:, 0] == IN_SET).nonzero()
        bins = np.arange(count) if len(with_set) else np.union1d([0], [first, np.minimum(last + 1, count - 1)])
        goes_left = (first <= bins) & (bins <= last)
        goes_left[with_set] = self.sets[first[with_set] + bins]
        differs = np.append(True, (goes_left[:, 1:] != goes_left[:, :-1]).any(axis=0))
        return np.diff(bins[differs], append=count), goes_left[:, differs]


def _edges(cuts: Floats, columns: Indices, ensemble: TreeEnsemble) -> tuple[Floats, Indices, Indices]:
    """The distinct cuts of each column, where each column's start, and the last bin at or below each cut."""
    by_column = np.argsort(columns, kind="stable")
    ends = np.bincount(columns, minlength=ensemble.column_count).cumsum()
    edges, bins = [], np.empty(len(cuts), np.int32)
    for members in np.split(by_column, ends[:-1]):
        distinct, positions = np.unique(np.append(cuts[members], np.inf), return_inverse=True)
        edges.append(distinct)
        bins[members] = positions[:-1] + 1
    return np.concatenate(edges), np.cumsum([0, *map(len, edges)], dtype=np.int32), bins
