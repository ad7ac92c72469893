"""Least squares that looks only for a nearly exact fit, with few terms, despite a few stray rows."""

from dataclasses import dataclass

import numpy as np

_MOST_UNEXPLAINED = 0.02  # of the target's variance
_HOPELESS = 0.6  # with more unexplained than this, leaving out the worst rows is not tried again
_TRIMS = 4  # times that they are left out
_KEPT_SHARE = 0.93  # rows are left out if their error is over twice this quantile
# A fit needs this many rows for each term, and some more, or it could match any target.
_ROWS_A_TERM = 3
_SPARE_ROWS = 10
_MOST_TERMS = 100
_LEAST_T = 6.0  # the t statistic of a term that is kept
_TINY = 1e-11  # keeps a system of collinear terms solvable


@dataclass(frozen=True)
class SparseFit:
    """A least-squares fit of the target on a few terms."""

    chosen: np.ndarray
    weights: np.ndarray
    intercept: float
    residuals: np.ndarray


def exact_terms(terms: np.ndarray, target: np.ndarray) -> SparseFit | None:
    """The fewest columns of `terms` that leave almost none of the target unexplained, if there are any."""
    if not np.ptp(target):
        return None
    candidates = _likeliest(terms, target)
    rows = _rows_that_fit(terms[:, candidates], target)
    if rows is None:
        return None
    x, y = _standardise(terms[np.ix_(rows, candidates)]), _standardise(target[rows])
    chosen = np.sort(candidates[_prune(x, y, _forward(x, y))])
    if not len(chosen):
        return None
    kept = terms[np.ix_(rows, chosen)]
    weights = np.linalg.lstsq(_standardise(kept), y)[0] * target[rows].std() / kept.std(axis=0)
    residuals = target - target[rows].mean() - (terms[:, chosen] - kept.mean(axis=0)) @ weights
    if residuals[rows].var() > _MOST_UNEXPLAINED * target[rows].var():
        return None
    return SparseFit(chosen, weights, target[rows].mean() - kept.mean(axis=0) @ weights, residuals)


def _standardise(values: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that products of columns are correlations."""
    centred = values - values.mean(axis=0)
    length = np.linalg.norm(centred, axis=0)
    return centred / np.where((np.ptp(values, axis=0) > 0) & (length > 0), length, np.inf)


def _likeliest(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The columns that correlate most with the target, and no more than the rows can test."""
    most = (len(target) - _SPARE_ROWS) // _ROWS_A_TERM
    if terms.shape[1] <= most:
        return np.arange(terms.shape[1])
    return np.argsort(-np.abs(_standardise(target) @ _standardise(terms)))[:most]


def _rows_that_fit(terms: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """The rows that all the columns together explain, or None. Edited or missing values would bend the whole fit."""
    x, y = np.c_[_standardise(terms), np.full(len(target), len(target) ** -0.5)], _standardise(target)
    gram = x.T @ x + _TINY * np.eye(x.shape[1])
    rows = np.ones(len(y), dtype=bool)
    for _ in range(_TRIMS):
        errors = np.abs(y - x @ np.linalg.solve(gram - x[~rows].T @ x[~rows], (y * rows) @ x))
        rows = errors <= max(2 * np.quantile(errors, _KEPT_SHARE), _TINY)
        unexplained = np.mean(errors[rows] ** 2) / max(y[rows].var(), _TINY)
        if unexplained > _HOPELESS:
            return None
        if rows.all():
            break
    return np.flatnonzero(rows) if unexplained <= _MOST_UNEXPLAINED and np.ptp(target[rows]) else None


def _forward(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Adds the column that helps most until the fit is as good as that of all the columns."""
    gram, xy = x.T @ x, x.T @ y
    floor = np.sum((y - x @ np.linalg.solve(gram + _TINY * np.eye(len(gram)), xy)) ** 2)
    floor *= 1.02 * len(y) / (len(y) - len(gram))
    chosen: list[int] = []
    unexplained = 1.0
    while unexplained > floor + 1e-14 and len(chosen) < _MOST_TERMS:
        variances = gram.diagonal()
        gains = np.where(variances > _TINY, xy**2 / np.maximum(variances, _TINY), 0)
        best = int(gains.argmax())
        if not gains[best]:
            break
        chosen.append(best)
        unexplained -= gains[best]
        direction = gram[best] / gram[best, best]
        gram, xy = gram - np.outer(direction, gram[best]), xy - direction * xy[best]
    return chosen


def _prune(x: np.ndarray, y: np.ndarray, chosen: list[int]) -> list[int]:
    """Drops the columns that later ones made needless."""
    while chosen:
        kept = x[:, chosen]
        inverse = np.linalg.pinv(kept.T @ kept, hermitian=True)
        weights = np.linalg.lstsq(kept, y)[0]
        noise = max(np.mean((y - kept @ weights) ** 2), 1e-16)
        t = np.abs(weights) / np.sqrt(noise * inverse.diagonal())
        if t.min() >= _LEAST_T:
            break
        del chosen[t.argmin()]
    return chosen
