"""The compiled loop of nearest-neighbour imputation.

Each distance is summed from its own two rows in a fixed order, not by a matrix product, whose rounding depends on the
batch. So a row has the same neighbours alone or among others, even where distances tie.
"""

import numba
import numpy as np

from foldwise.program.values import Floats, Positions

DONOR_BLOCK = 256  # this many donors stay in the processor's cache while every row is measured against them


def in_blocks(donors: Floats) -> Floats:
    """Donors by block, column and place. The last block is filled with nulls."""
    padded = np.pad(donors, ((0, -len(donors) % DONOR_BLOCK), (0, 0)), constant_values=np.nan)
    return np.ascontiguousarray(padded.reshape(-1, DONOR_BLOCK, donors.shape[1]).transpose(0, 2, 1))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def nearest(rows: Floats, present: Positions, missing: Positions, blocks: Floats, k: int) -> tuple[Floats, Positions]:
    """For rows that lack the same columns: the distances and numbers of the k nearest donors of each such column.

    A distance is the mean squared difference over the columns that both rows have; infinite where there is no donor.
    """
    distances = np.full((len(rows), len(missing), k), np.inf)
    numbers = np.zeros((len(rows), len(missing), k), np.int64)
    shared, squares = np.empty(DONOR_BLOCK), np.empty(DONOR_BLOCK)
    for first, block in enumerate(blocks):
        shared[:] = 0.0
        for column in present:
            for place in range(DONOR_BLOCK):
                shared[place] += block[column, place] == block[column, place]
        for row in range(len(rows)):
            _sum_squares(rows[row], present, block, squares)
            for gap, column in enumerate(missing):
                farthest, values, closer = distances[row, gap, k - 1], block[column], 0
                if gap == 0:
                    for place in range(DONOR_BLOCK):
                        squares[place] /= shared[place]
                # Most blocks hold nothing closer, and counting is vectorised where the search below is not.
                for place in range(DONOR_BLOCK):
                    closer += (squares[place] < farthest) & (values[place] == values[place])
                if closer:
                    _admit(squares, values, first * DONOR_BLOCK, distances[row, gap], numbers[row, gap])
    return distances, numbers


@numba.njit(inline="always")
def _sum_squares(row: Floats, present: Positions, block: Floats, squares: Floats) -> None:
    squares[:] = 0.0
    for column in present:
        value = row[column]
        for place in range(DONOR_BLOCK):
            difference = block[column, place] - value
            square = difference * difference
            squares[place] += square if square > 0.0 else 0.0


@numba.njit(inline="always")
def _admit(found: Floats, values: Floats, first: int, distances: Floats, numbers: Positions) -> None:
    """Inserts closer donors into a sorted list. Of equals, the earlier stays ahead."""
    last = len(distances) - 1
    for place in range(DONOR_BLOCK):
        if found[place] < distances[last] and values[place] == values[place]:
            rank = last
            while rank and distances[rank - 1] > found[place]:
                distances[rank], numbers[rank] = distances[rank - 1], numbers[rank - 1]
                rank -= 1
            distances[rank], numbers[rank] = found[place], first + place
