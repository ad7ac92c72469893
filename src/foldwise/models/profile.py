"""What a model remembers of its training columns: shares, edges and common levels, but no rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from foldwise.engines.batch import Batch
from foldwise.program.binning import commonest, sums_by
from foldwise.program.builders import from_input
from foldwise.program.expression import Expr
from foldwise.program.node import Input, walk
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.spellings import Spellings
from foldwise.program.values import TEXT, Floats, Levels, Value, encode, plain

_DECILES = np.arange(1, 10) / 10
_LEAST_ROWS_A_LEVEL = 5  # rarer text might be one person's, and says little about the next table
_MOST_LEVELS = 1_000


@dataclass(frozen=True, eq=False)
class Profile:
    """How one column's rows fall into bins: a few for its usual values, then unfamiliar values, then null.

    The bins of text are its common `levels`. Those of numbers are cut at `edges`, between `lowest` and `highest`.
    """

    column: Input
    typical: float | str | None  # the median, or the commonest level
    counts: Floats
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    lowest: float = 0.0
    highest: float = 0.0
    is_code: bool = False  # it holds numbers, which are read as text
    borderline: int = 0  # rows that would be unfamiliar, had they not been among the training rows themselves
    computed: Expr | None = None  # where it describes a feature, and `column` only names it

    @classmethod
    def of(cls, column: Input, batch: Batch, is_code: bool, computed: Expr | None = None) -> Self:
        """The profile of an input column in these rows, or of a value that is `computed` from them."""
        value = _value(column, batch, is_code, computed)
        found = cls._of_text(column, value) if is_code or column.type is Type.TEXT else cls._of_numbers(column, value)
        found = replace(found, computed=computed)
        if is_code:
            found = replace(found, is_code=True, typical=float(found.typical or "nan"))
        return replace(found, counts=found.tally(batch))

    @property
    def has_levels(self) -> bool:
        """Whether its bins are levels, and not ranges."""
        return self.is_code or self.column.type is Type.TEXT

    @classmethod
    def _of_text(cls, column: Input, value: Value) -> Self:
        coded = encode(value)
        counts = np.bincount(coded.codes, minlength=len(coded.levels))
        is_text = coded.levels.is_valid().to_numpy(zero_copy_only=False)
        order = np.flatnonzero(is_text)[commonest(counts[is_text])]
        least = max(_LEAST_ROWS_A_LEVEL, counts[order[_MOST_LEVELS]] + 1 if len(order) > _MOST_LEVELS else 0)
        common = order[counts[order] >= least]
        levels = tuple(coded.levels.take(common).to_pylist())
        borderline = int(least * np.count_nonzero(counts[common] == least))
        return cls(column, levels[0] if levels else "", np.zeros(len(levels) + 2), levels, borderline=borderline)

    @classmethod
    def _of_numbers(cls, column: Input, value: Value) -> Self:
        numbers = plain(value)
        known = np.sort(numbers[~np.isnan(numbers)])
        if not len(known):
            return cls(column, None, np.zeros(3), lowest=np.inf, highest=-np.inf)
        deciles = known[(_DECILES * len(known)).astype(np.intp)]
        # A value that fills a tenth of the rows gets a bin to itself, so that a move to either side of it shows.
        tied = deciles[1:][deciles[1:] == deciles[:-1]]
        edges = tuple(np.union1d(deciles, np.nextafter(tied, -np.inf)).tolist())
        middle, lowest, highest = known[[len(known) // 2, 0, -1]].tolist()
        return cls(column, middle, np.zeros(len(edges) + 3), (), edges, lowest, highest, borderline=2)

    def tally(self, batch: Batch) -> Floats:
        """How many of the batch's rows fall in each bin."""
        value = _value(self.column, batch, self.is_code, self.computed)
        unfamiliar, null = len(self.counts) - 2, len(self.counts) - 1
        if self.has_levels:
            coded = encode(value)
            levels = pa.array(self.levels, TEXT)
            bins = Spellings(levels).positions_in(Levels((levels,)), coded.levels)
            bins = np.where(coded.levels.is_valid().to_numpy(zero_copy_only=False), bins, null)[coded.codes]
        else:
            numbers = plain(value)
            bins = np.array(self.edges).searchsorted(np.asarray(numbers, np.float64))
            bins[(numbers < self.lowest) | (numbers > self.highest)] = unfamiliar
            bins[np.isnan(numbers)] = null
        return sums_by(bins, None, len(self.counts))


def codes_of(program: Program) -> set[str]:
    """The columns of numbers that the program only ever treats as categories."""
    uses = [(x.sources[0], node.op) for node in walk(program.outputs) for x in node.args if x.op == "input"]
    uses += [(output.sources[0], "output") for output in program.outputs if output.op == "input"]
    numbers = {column.name for column in program.inputs if column.type is Type.NUMBER}
    return numbers - {name for name, op in uses if op not in ("to_text", "locate")}


def _value(column: Input, batch: Batch, is_code: bool, computed: Expr | None) -> Value:
    if computed is not None:
        return batch.values([computed])[0]
    return batch.kept(from_input(column).as_text() if is_code else from_input(column))
