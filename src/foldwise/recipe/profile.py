"""What a model remembers of its training columns: shares, edges and common levels, but no rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from foldwise.engines.batch import Batch
from foldwise.program.builders import read
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.values import TEXT, Floats, Levels, Value, encode, plain

_DECILES = np.arange(1, 10) / 10
_LEAST_ROWS_A_LEVEL = 5  # rarer text might be one person's, and says little about the next table
_MOST_LEVELS = 1_000


@dataclass(frozen=True, eq=False)
class Profile:
    """How one column's rows fall into cells: a few for its usual values, then unfamiliar values, then null.

    The cells of text are its common `levels`. Those of numbers are cut at `edges`, between `lowest` and `highest`.
    """

    column: Input
    typical: float | str | None  # the median, or the commonest level
    counts: Floats
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    lowest: float = 0.0
    highest: float = 0.0
    borderline: int = 0  # rows that would be unfamiliar, had they not been among the training rows themselves

    @classmethod
    def of(cls, column: Input, batch: Batch) -> Self:
        (value,) = batch.values([read(column)])
        found = cls._of_text(column, value) if column.type is Type.TEXT else cls._of_numbers(column, plain(value))
        found.counts[:] = found.tally(value)
        return found

    @classmethod
    def _of_text(cls, column: Input, value: Value) -> Self:
        coded = encode(value)
        counts = np.bincount(coded.codes, minlength=len(coded.levels))
        is_text = coded.levels.is_valid().to_numpy(zero_copy_only=False)
        order = np.flatnonzero(is_text)[np.argsort(-counts[is_text], kind="stable")]
        least = max(_LEAST_ROWS_A_LEVEL, counts[order[_MOST_LEVELS]] + 1 if len(order) > _MOST_LEVELS else 0)
        common = order[counts[order] >= least]
        levels = tuple(coded.levels.take(common).to_pylist())
        borderline = int(least * np.count_nonzero(counts[common] == least))
        return cls(column, levels[0] if levels else "", np.zeros(len(levels) + 2), levels, borderline=borderline)

    @classmethod
    def _of_numbers(cls, column: Input, numbers: Floats) -> Self:
        known = np.sort(numbers[~np.isnan(numbers)])
        if not len(known):
            return cls(column, None, np.zeros(3), lowest=np.inf, highest=-np.inf)
        deciles = known[(_DECILES * len(known)).astype(np.intp)]
        # A value that fills a tenth of the rows gets a cell to itself, so that a move to either side of it shows.
        tied = deciles[1:][deciles[1:] == deciles[:-1]]
        edges = tuple(np.union1d(deciles, np.nextafter(tied, -np.inf)).tolist())
        middle, lowest, highest = known[[len(known) // 2, 0, -1]].tolist()
        return cls(column, middle, np.zeros(len(edges) + 3), (), edges, lowest, highest, borderline=2)

    def tally(self, value: Value) -> Floats:
        """How many of these values fall in each cell."""
        unfamiliar, null = len(self.counts) - 2, len(self.counts) - 1
        if self.column.type is Type.TEXT:
            coded = encode(value)
            cells = Levels((pa.array(self.levels, TEXT),)).positions_of(Levels((coded.levels,)))
            cells = np.where(coded.levels.is_valid().to_numpy(zero_copy_only=False), cells, null)[coded.codes]
        else:
            numbers = plain(value)
            cells = np.array(self.edges).searchsorted(np.asarray(numbers, np.float64))
            cells[(numbers < self.lowest) | (numbers > self.highest)] = unfamiliar
            cells[np.isnan(numbers)] = null
        return np.bincount(cells, minlength=len(self.counts)).astype(np.float64)
