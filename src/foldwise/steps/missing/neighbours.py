"""Filling a missing number from the training rows that are most like its row."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from foldwise.engines.threads import in_threads
from foldwise.errors import FoldwiseError
from foldwise.program.builders import Kernel
from foldwise.program.limits import check_whole
from foldwise.program.operations import NUMERIC
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, numeric
from foldwise.program.step import Step
from foldwise.program.values import Floats, Positions, Value, finite, plain
from foldwise.steps.missing.number_sample import MAX_SAMPLE_ROWS, sample_numbers

MAX_NEIGHBOURS = 1_000
_ROWS_AT_ONCE = 128


class KNNImpute(Step):
    """Fills each null with the mean of that column over the k nearest training rows that have it.

    Distances use the selected columns that both rows have. Ties go to the earlier training row, or the lower `id`. With
    no such rows the fill is the column's mean. The fitted recipe keeps those columns of the training rows.

    The distance is the root mean square of the differences. With `scale=False` the result is that of scikit-learn's
    `KNNImputer`, but for ties. Time grows with the incomplete rows times the rows kept.

    Args:
        weights: "distance" weighs each neighbour by the inverse of its distance.
        scale: Measures each column in standard deviations, so that its unit does not matter.
        max_rows: With more training rows than this, neighbours come from a seeded sample.

    Examples:
        >>> table = pl.DataFrame({"x": [1, 2, 9], "y": [10, None, 90]})
        >>> features = fw.Recipe([fw.KNNImpute(k=1)]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'x': [1.0, 2.0, 9.0], 'y': [10.0, 10.0, 90.0]}
    """

    columns: Columns = numeric()
    k: int = 5
    weights: Literal["uniform", "distance"] = "uniform"
    scale: bool = True
    max_rows: int = 100_000

    def check(self) -> None:
        super().check()
        check_whole("k", self.k, 1, MAX_NEIGHBOURS)
        check_whole("max_rows", self.max_rows, 1, MAX_SAMPLE_ROWS)

    async def fit(self, scope: Scope) -> None:
        if not (columns := scope.select(self.columns, NUMERIC)):
            return
        donors = await sample_numbers(columns, self.max_rows, scope)
        units = donors.deviations if self.scale else np.ones(len(columns))
        kernel = NeighboursKernel(donors.matrix, donors.means, units, int(self.k), self.weights == "distance")
        filled = kernel(*columns.values(), step=scope.step, width=len(columns)).picks()
        for name, value in zip(columns, filled, strict=True):
            scope.note(name, training_rows_kept=len(donors.matrix))
            scope.replace(name, value)


class NeighboursKernel(Kernel):
    """The kernel that fills nulls from the nearest `donors`, measuring each column in its `units`."""

    donors: Floats
    means: Floats
    units: Floats
    k: int
    by_distance: bool

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Floats:
        matrix = np.array([plain(value) for value in values]).T
        groups = _by_missing_pattern(np.isnan(matrix))

        def fill(rows: Positions) -> None:
            matrix[rows] = self._filled(matrix[rows])

        if groups:
            fill(groups[0])  # alone, so that the blocks are laid out and the loop is compiled only once
            in_threads(fill, groups[1:])
        return matrix

    def row(self, tables: Mapping[str, Any]) -> Callable[..., Floats]:
        def features(*values: float) -> Floats:
            total = sum(values)
            return np.array(values) if total == total else self._filled(np.array([values]))[0]

        return features

    def check(self) -> None:
        """Refuses loaded data that the compiled search could overrun."""
        sound = self.donors.ndim == 2 and self.donors.shape[1:] == self.means.shape == self.units.shape
        if not (sound and 1 <= self.k <= MAX_NEIGHBOURS):
            raise FoldwiseError("its neighbours are malformed.")

    @cached_property
    def _blocks(self) -> Floats:
        from foldwise.steps.missing.neighbour_search import block_donors

        return block_donors(self.donors / self.units)

    def _filled(self, rows: Floats) -> Floats:
        """The rows with their nulls filled. They must all lack the same columns."""
        from foldwise.steps.missing.neighbour_search import nearest

        gaps = np.isnan(rows[0]).reshape(self.units.shape)
        missing = np.flatnonzero(gaps)
        with np.errstate(all="ignore"):
            scaled = np.ascontiguousarray(rows / self.units)
            distances, numbers = nearest(scaled, np.flatnonzero(~gaps), missing, self._blocks, self.k)
            weights = np.isfinite(distances)
            if self.by_distance:
                weights = np.where(distances[..., :1] == 0, distances == 0, 1 / np.sqrt(distances))
            given = np.where(weights > 0, self.donors[numbers, missing[:, None]], 0)
            fills = finite((given * weights).sum(axis=-1) / weights.sum(axis=-1))
        rows[:, missing] = np.where(np.isnan(fills), self.means[missing], fills)
        return rows


def _by_missing_pattern(gaps: Any) -> list[Positions]:
    """The rows that have nulls, in small groups that lack the same columns."""
    rows = np.flatnonzero(gaps.any(axis=1))
    if not len(rows):
        return []
    patterns = np.packbits(gaps[rows], axis=1)
    order = np.lexsort(patterns.T)
    changes = np.flatnonzero((patterns[order[1:]] != patterns[order[:-1]]).any(axis=1)) + 1
    return np.split(rows[order], np.union1d(changes, np.arange(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)))
