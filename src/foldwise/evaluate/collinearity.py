"""Whether the training rows pin a linear model's coefficients down, and if not, which columns are to blame."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from foldwise.errors import listed
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.values import Floats, Positions

_MOST_FEATURES = 1_000  # the work grows with their cube
_ZERO_EIGENVALUE = 1e-10  # of the correlations; a smaller one is an exact relation
_INVOLVED = 1e-6  # two features are in one relation if the null space ties them by more than this
_INFLATED = 10.0  # the usual alarm for a variance inflation factor
_MOST_WARNINGS = 3  # of exact relations


def check_rank(
    program: Program, matrix: sp.csr_matrix, rebased: Sequence[int], is_penalised: bool
) -> tuple[bool, list[str]]:
    """Whether the rows pin the coefficients down, and a warning for each way in which features are collinear.

    `rebased` has one indicator from each set that sums to 1. They are left out, as they are from the equation.
    """
    outputs = [output for start, end, output in program.layout for _ in range(start, end)]
    is_scalar = np.array([output.type is not Type.BLOCK for output in outputs])
    varies = (matrix.max(axis=0) - matrix.min(axis=0)).toarray().ravel() > 0
    free = np.setdiff1d(np.flatnonzero(varies), rebased)
    checked = free[np.argsort(~is_scalar[free], kind="stable")][:_MOST_FEATURES]
    correlation = _correlation(matrix, checked[is_scalar[checked]], checked[~is_scalar[checked]])

    def columns(features: Positions | Sequence[int]) -> list[str]:
        return list(dict.fromkeys(name for feature in np.sort(features) for name in outputs[feature].sources))

    warnings, height = [], matrix.shape[0]
    if rebased and not is_penalised:
        warnings.append(
            f"The indicators of {listed(columns(rebased))} sum to the intercept, so the fitted coefficients are not "
            "unique. They are shown against the commonest level; OneHot(drop=...) chooses another."
        )
    if len(free) >= height:
        warnings.append(f"There are {len(free) + 1:,} parameters for {height:,} rows: the coefficients are not unique.")
    dependent = [checked[members] for members in _dependent_sets(correlation)]
    # Under a penalty, terms of one column that overlap still add up to a well-defined effect for it.
    named = dict.fromkeys(
        listed(sorted(names)) for names in map(columns, dependent) if len(names) > 1 or not is_penalised
    )
    ending = "; only the penalty decides between them." if is_penalised else "."
    warnings += [
        f"Features of {names} determine one another, so their coefficients are not unique{ending}"
        for names in list(named)[:_MOST_WARNINGS]
    ]
    scalars = np.flatnonzero(is_scalar[checked] & ~np.isin(checked, np.concatenate([[], *dependent])))
    inflated = checked[scalars[_inflation(correlation[np.ix_(scalars, scalars)]) > _INFLATED]]
    if len(columns(inflated)) > 1:
        warnings.append(
            f"Features of {listed(columns(inflated))} are nearly collinear (variance inflation above {_INFLATED:g}): "
            "read their coefficients together, not one by one."
        )
    if len(checked) < len(free):
        warnings.append(f"Only {len(checked):,} of {len(free):,} features were checked for collinearity.")
    return not (dependent or len(free) >= height or (rebased and not is_penalised)), warnings


def _correlation(matrix: sp.csr_matrix, scalars: Positions, blocks: Positions) -> Floats:
    """The features' correlations. Scalars are centred first, as one may be far from 0, but blocks stay sparse."""
    dense, sparse = matrix[:, scalars].toarray(), matrix[:, blocks]
    dense -= dense.mean(axis=0)
    sums, across = np.asarray(sparse.sum(axis=0)).ravel(), sparse.T @ dense
    within = (sparse.T @ sparse).toarray() - np.outer(sums, sums) / len(dense)
    covariance = np.block([[dense.T @ dense, across.T], [across, within]])
    deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    return covariance / np.outer(deviations, deviations)


def _dependent_sets(correlation: Floats) -> list[Positions]:
    """The features that take part in each exact linear relation, read from the projection onto the null space."""
    values, vectors = np.linalg.eigh(correlation)
    null = vectors[:, values < _ZERO_EIGENVALUE]
    linked = np.abs(null @ null.T) > _INVOLVED
    _, component = connected_components(sp.csr_matrix(linked), directed=False)
    return [np.flatnonzero(component == k) for k in np.unique(component[np.diag(linked)])]


def _inflation(correlation: Floats) -> Floats:
    return np.diag(np.linalg.pinv(correlation, hermitian=True)) if len(correlation) else np.zeros(0)
