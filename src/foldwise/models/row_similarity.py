"""How similar two rows are, and a quick search for each row's most similar ones.

Similarity is minus the log of the chance that two random rows are so close, with the columns taken as independent
(Fellegi and Sunter, 1969).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.program.values import Floats, Positions

# The median value of a column of sentences has at least so many bytes and spaces.
_LONG_TEXT_BYTES = 30
_LONG_TEXT_SPACES = 5
_BINS = 4  # of a column of numbers in a sort; few, so that a slightly changed value mostly keeps its bin
_BACKGROUND_GAP = 40  # how many places apart, in a sort, rows are neighbours but no longer copies


def is_long_text(column: pl.Series) -> bool:
    """Whether a column holds sentences, on which two writers seldom agree by chance."""
    if column.dtype != pl.String or (first := column.drop_nulls().head(1_000)).is_empty():
        return False
    length, spaces = np.median(first.str.len_bytes()), np.median(first.str.count_matches(" "))
    return bool(length >= _LONG_TEXT_BYTES and spaces >= _LONG_TEXT_SPACES)


def column_weight(column: pl.Series) -> int:
    """How many columns' worth of evidence it is that two rows agree in this one."""
    return 2 if is_long_text(column) else 1


@dataclass(frozen=True, eq=False)
class RankedRows:
    """Some rows, with each value as the share of the rows that are `below` it and that are `up_to` it.

    The arrays have a row for each of those rows, and a column for each column.
    """

    below: NDArray[np.float32]
    up_to: NDArray[np.float32]
    is_ordered: NDArray[np.bool_]
    weights: NDArray[np.float32]

    @classmethod
    def of(cls, columns: list[pl.Series], rows: Positions) -> Self:
        """Ranks these rows of the columns. Text is compared without case and outer spaces."""
        below, up_to = np.empty((2, len(rows), len(columns)), np.float32)
        is_ordered = np.array([column.dtype.is_numeric() or column.dtype.is_temporal() for column in columns])
        for position, column in enumerate(columns):
            values = column.gather(rows)
            if not is_ordered[position]:
                values = values.cast(pl.String).str.strip_chars().str.to_lowercase()
            codes = values.rank("dense").fill_null(0).to_numpy()
            ends = np.append(0, np.cumsum(np.bincount(codes))) / len(rows)
            below[:, position], up_to[:, position] = ends[codes], ends[codes + 1]
        return cls(below, up_to, is_ordered, np.array([column_weight(x) for x in columns], np.float32))

    def between(self, first: Positions, second: Positions) -> NDArray[np.float32]:
        """For each pair of rows and each column, the share of the rows from one value to the other, both included."""
        low, other_low = self.below[first], self.below[second]
        span = np.maximum(self.up_to[first], self.up_to[second]) - np.minimum(low, other_low)
        return np.where(self.is_ordered | (low == other_low), span, np.float32(1))

    def similarity(self, first: Positions, second: Positions) -> Floats:
        """The similarity of each pair of rows, in nats."""
        return -np.log(self.between(first, second)) @ self.weights

    def changed_share(self, first: Positions, second: Positions, near: float) -> Floats:
        """For each pair, the share of its columns that differ, with over a share `near` of the rows in between."""
        return ((self.below[first] != self.below[second]) & (self.between(first, second) > near)).mean(axis=1)

    def order(self, random: np.random.Generator) -> Positions:
        """The rows sorted by coarse bins of the columns, taken in a random order, so that similar rows lie close."""
        count, width = self.below.shape
        keys, information = np.zeros(count), 0.0
        *leading, last = random.permutation(width)
        for column in leading:
            values = self.below[:, column]
            if self.is_ordered[column]:
                values = np.floor(values * _BINS + random.random())
            _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            keys = keys * len(counts) + codes
            information -= np.log(counts / count) @ counts / count
            if information >= np.log(count):
                break
        return np.lexsort((self.below[:, last], keys))


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The pairs of rows that are next to each other in any of several sorts.

    Attributes:
        pairs: Two arrays of rows.
        similarity: That of each pair.
        lead: How many times more similar each pair is than either row is to the rows some way off in the sorts.
        background: For each row, the most similar of the rows that were some way off in a sort.
    """

    pairs: Positions
    similarity: Floats
    lead: Floats
    background: Positions

    @classmethod
    def of(cls, rows: RankedRows, sorts: int) -> Self:
        """Sorts the rows in so many ways, and measures each pair of neighbours."""
        count = len(rows.below)
        random, gap = np.random.default_rng(0), min(_BACKGROUND_GAP, count // 4)
        orders = [rows.order(random) for _ in range(sorts)]
        background, closest, usual = np.arange(count), np.zeros(count), np.full(count, 1e-9)
        for order in orders:
            similarity = rows.similarity(order[:-gap], order[gap:])
            for own, other in ((order[:-gap], order[gap:]), (order[gap:], order[:-gap])):
                # The second closest is the usual one, since the closest may be a copy that one sort put far away.
                usual[own] = np.maximum(usual[own], np.minimum(closest[own], similarity))
                is_closer = similarity > closest[own]
                background[own[is_closer]], closest[own[is_closer]] = other[is_closer], similarity[is_closer]
        pairs = np.concatenate([[order[:-1], order[1:]] for order in orders], axis=1)
        similarity = np.concatenate([rows.similarity(order[:-1], order[1:]) for order in orders])
        return cls(pairs, similarity, similarity / usual[pairs].max(axis=0), background)
