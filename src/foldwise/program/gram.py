"""The weighted products of a sparse matrix's columns with one another."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk

from foldwise.program.values import Floats

_CHUNK_ROWS = 512


def weighted_gram(matrix: sp.csr_matrix, weights: Floats, origin: Floats | None = None) -> Floats:
    """The sum over the rows of each one's weight times its outer product, with `origin` subtracted from it first.

    Rows are made dense a few at a time, since BLAS is quicker than a sparse product and the whole would be large.
    """
    upper = np.zeros((matrix.shape[1],) * 2, order="F")
    for start in range(0, matrix.shape[0], _CHUNK_ROWS):
        chunk = matrix[start : start + _CHUNK_ROWS].toarray()
        if origin is not None:
            chunk -= origin
        chunk *= np.sqrt(weights[start : start + _CHUNK_ROWS, None])
        upper = dsyrk(1.0, chunk.T, 1.0, upper, overwrite_c=True)
    upper += np.triu(upper, 1).T
    return upper
