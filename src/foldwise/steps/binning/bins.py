"""`Bins`: the ranges or the groups of levels into which one column is divided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.program.binning import sums_by
from foldwise.program.builders import bucket, locate, lookup, where
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.values import Floats, Levels, Positions, label

NO_BIN = -1  # of values that no training row had. As a position, it is that of an entry added after the last bin's.


@dataclass(frozen=True, eq=False)
class BinDescription:
    """One bin as people read it. A range holds `lower` and not `upper`, and None leaves that end open."""

    lower: float | None
    upper: float | None
    values: list[str | None]  # levels or special values; none for a range

    def label(self, most: int | None = None) -> str:
        """The range in words, or at most so many of the values."""
        if self.values:
            shown = self.values[:most]
            more = len(self.values) - len(shown)
            return ", ".join(map(label, shown)) + (f" and {more:,} more" if more else "")
        if self.lower is None:
            return "any number" if self.upper is None else f"under {label(self.upper)}"
        return label(self.lower) + (" or more" if self.upper is None else f" to under {label(self.upper)}")


@dataclass(frozen=True, eq=False)
class Bins:
    """A column's bins. Each value falls in one cell, and each bin is some cells.

    The first cells are the `listed` values. Then a number has a cell for each range, and text has one for all other
    levels. Bins are numbered with the ordinary ones first, ranges ascending, and then special values and null.

    Attributes:
        listed: The levels of text, or the special values of a number. The last is null.
        edges: The cuts between a number's ranges, or None for text.
        bin_of_cell: Each cell's bin, or `NO_BIN`.
        ordinary: How many bins are neither special nor null.
        direction: 1 if the target must rise from range to range, -1 if it must fall, and otherwise 0.
    """

    listed: Levels
    edges: Floats | None
    bin_of_cell: Positions
    ordinary: int = 0
    direction: int = 0

    @classmethod
    def unmerged(cls, listed: Levels, edges: Floats | None) -> Self:
        """A bin for each cell."""
        return cls(listed, edges, np.arange(len(listed) + 1 + (0 if edges is None else len(edges))))

    def __len__(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    def cell(self, x: Expr) -> Expr:
        """The position of each row's cell."""
        if self.edges is None:
            return locate(x, self.listed)
        if len(self.listed) == 1:
            return (bucket(x, self.edges) + 1).fill_null(0)
        position = locate(x, self.listed)
        return where(position < len(self.listed), position, bucket(x, self.edges) + len(self.listed))

    def cells_of(self, values: Levels) -> Positions:
        """`cell`, for values at hand."""
        positions = self.listed.positions_of(values)
        if self.edges is None:
            return positions
        return positions + (positions == len(self.listed)) * self.edges.searchsorted(values.columns[0], "right")

    def lookup(self, x: Expr, values: Floats, otherwise: float = 0.0) -> Expr:
        """The value of each row's bin. In place of text, x may be a code: a position among the listed levels."""
        is_code = self.edges is None and x.type is not Type.TEXT
        cell = x.retyped(Type.NUMBER).fill_null(len(self.listed) - 1) if is_code else self.cell(x)
        return lookup(cell, np.append(values, otherwise)[self.bin_of_cell])

    def totals(self, by_cell: Floats) -> Floats:
        """The sum over each bin's cells."""
        return sums_by(self.bin_of_cell + 1, by_cell, len(self) + 1)[1:]

    def merged(self, groups: Positions) -> Self:
        """The bins that result when each becomes the one numbered in `groups`. Cuts within a bin are removed."""
        bin_of_cell, edges = np.append(groups, NO_BIN)[self.bin_of_cell], self.edges
        if edges is not None:
            listed, ranges = np.split(bin_of_cell, [len(self.listed)])
            is_cut = np.diff(ranges) != 0
            bin_of_cell, edges = np.concatenate([listed, ranges[:1], ranges[1:][is_cut]]), edges[is_cut]
        ordinary = int(groups[: self.ordinary].max(initial=NO_BIN)) + 1
        return replace(self, edges=edges, bin_of_cell=bin_of_cell, ordinary=ordinary)

    def of_codes(self, labels: Sequence[str]) -> Self:
        """The same bins of text, which list exactly these levels, so that a level's code is its cell."""
        listed = Levels.of([*labels, None])
        return replace(
            self, listed=listed, bin_of_cell=np.append(self.bin_of_cell[self.listed.positions_of(listed)], NO_BIN)
        )

    def descriptions(self) -> list[BinDescription]:
        """Each bin's label, bounds and values."""
        values: list[list[str | None]] = [[] for _ in range(len(self) + 1)]
        for key, number in zip(self.listed.keys, self.bin_of_cell, strict=False):
            values[number].append(None if key is None else label(key))
        rest = self.bin_of_cell[len(self.listed) :]
        if self.edges is None:
            values[rest[0]].append("any other")
        found = [BinDescription(None, None, held) for held in values]
        if self.edges is not None:
            bounds = [None, *self.edges.tolist(), None]
            for number, lower, upper in zip(rest, bounds, bounds[1:], strict=False):
                found[number] = BinDescription(lower, upper, [])
        return found[:-1]
