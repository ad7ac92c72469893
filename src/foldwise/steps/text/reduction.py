"""A randomised truncated SVD of a sparse matrix."""

import numpy as np
import scipy.sparse as sp

from foldwise.engines.threads import in_threads
from foldwise.program.values import Floats

_SPARE_DIRECTIONS, _POWER_ITERATIONS = 10, 4
_COLUMNS_A_TASK = 20
_NEGLIGIBLE_VARIANCE = 1e-10
_ROUNDING = np.finfo(np.float64).eps


def leading_directions(matrix: sp.csr_matrix, count: int, seed: int) -> Floats:
    """The leading right singular vectors as columns, by subspace iteration on the matrix's shorter side."""
    wide = matrix.shape[0] < matrix.shape[1]
    short, long = (matrix, matrix.T) if wide else (matrix.T, matrix)
    shape = (short.shape[0], min(count + _SPARE_DIRECTIONS, short.shape[0]))
    basis = np.random.default_rng(seed % 2**32).standard_normal(shape)
    for _ in range(_POWER_ITERATIONS):
        parts = np.hsplit(basis, range(_COLUMNS_A_TASK, shape[1], _COLUMNS_A_TASK))
        basis = _spread(np.hstack(in_threads(lambda part: short @ (long @ part), parts)))
    basis = _spread(_spread(basis))
    image = long @ basis
    variances, rotation = np.linalg.eigh(image.T @ image)
    leading = np.flatnonzero(variances > _NEGLIGIBLE_VARIANCE * variances[-1])[::-1][:count]
    directions = image @ (rotation[:, leading] / np.sqrt(variances[leading])) if wide else basis @ rotation[:, leading]
    return directions * np.where(directions.max(axis=0) >= -directions.min(axis=0), 1, -1)


def _spread(basis: Floats) -> Floats:
    """The same span in nearly orthonormal columns, far sooner than by QR. Each repeat removes the last one's error."""
    squares, rotation = np.linalg.eigh(basis.T @ basis)
    return basis @ (rotation / np.sqrt(np.maximum(squares, _ROUNDING * squares[-1] or 1)))
