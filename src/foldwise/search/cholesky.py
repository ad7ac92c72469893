"""A Cholesky factor that grows by blocks of columns, without copying what it already holds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from foldwise.program.values import Floats


@dataclass(frozen=True, eq=False)
class Border:
    """The rows that a block of columns adds to a lower triangular factor.

    Attributes:
        left: Their entries left of the diagonal, transposed: a row for each earlier column.
        inverse: The inverse of their triangle on the diagonal. Multiplying by it is quicker than solving.
    """

    left: Floats
    inverse: Floats

    @classmethod
    def of(cls, left: Floats, gram: Floats, penalty: float | Floats) -> Self:
        """The border of a block with this Gram matrix, once the earlier columns are taken out, and this penalty."""
        penalised = np.array(gram, order="F")
        penalised[np.diag_indices_from(penalised)] += penalty
        corner = linalg.cholesky(penalised, lower=True, overwrite_a=True, check_finite=False)
        return cls(left, linalg.lapack.dtrtri(corner, lower=1, overwrite_c=1)[0])

    @property
    def columns(self) -> slice:
        """The block's position among all the columns."""
        return slice(len(self.left), len(self.left) + len(self.inverse))


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The lower triangular factor L of a penalised Gram matrix, which is L times its transpose."""

    borders: tuple[Border, ...]

    @classmethod
    def of(cls, gram: Floats, penalties: Floats) -> Self:
        """The factor of a Gram matrix with the penalties added to its diagonal."""
        return cls((Border.of(np.empty((0, len(gram))), gram, penalties),))

    def grown(self, border: Border) -> Self:
        """The factor with one more block. It shares the others with this one."""
        return type(self)((*self.borders, border))

    def forward(self, right: Floats, known: Floats | None = None) -> Floats:
        """Solves L x = right. If x's rows for the first blocks are `known`, `right` has only the later rows."""
        done = 0 if known is None else len(known)
        solution = np.array(right, order="C") if known is None else np.vstack([known, right])
        for border in self.borders:
            if (own := border.columns).start >= done:
                solution[own] = border.inverse @ (solution[own] - border.left.T @ solution[: own.start])
        return solution

    def backward(self, right: Floats) -> Floats:
        """Solves the transpose of L times x = right."""
        solution = right.copy()
        for border in reversed(self.borders):
            own = border.columns
            solution[own] = border.inverse.T @ solution[own]
            solution[: own.start] -= border.left @ solution[own]
        return solution

    def covariance(self, first: int) -> Floats:
        """The inverse of the penalised Gram matrix, in the rows and columns from `first` on."""
        width = self.borders[-1].columns.stop
        inverse = self.forward(np.eye(width, width - first, -first))[first:]
        return inverse.T @ inverse
