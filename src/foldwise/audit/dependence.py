"""Finding what makes a table's rows depend on each other: an entity that repeats, or a time axis.

A small forest is validated twice, with the entities or the later rows held out, and with random splits of the same
sizes. A large gap means that a random split would flatter any model.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import polars as pl

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column, read_column
from foldwise.audit.role_candidates import entity_columns, is_surely_a_time, is_worth_a_feature, time_columns

_LEAST_ROWS = 50  # in fewer, a gap is lost in noise
# The forest is small and reads a sample, so that trying a role takes a fraction of a second.
_MOST_ROWS = 4_000
_MOST_COLUMNS = 30
_MOST_CLASSES = 5
_TREES = 12
_FOLDS = 3
_MOST_CANDIDATES = 2  # for each role
_BLOCKS = 9  # of a column's values, which are dealt out to the folds in turn
_NEIGHBOURS = (2, 8, 32)  # how many rows next to it in time a row's prediction may borrow from
# A gap is clear if it passes both of the first two limits, and either of the others.
_LEAST_GAP = 0.08  # in R²
_LEAST_DEVIATIONS = 3  # standard errors
_LEAST_ERROR_RATIO = 1.5  # of the error when held out to that when split at random
_MOST_SKILL_KEPT = 0.5  # the share of R² that is left when held out

Role = Literal["group", "time"]
Splits = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Dependence:
    """What holding out a column's entities, or its later times, costs a small forest.

    Attributes:
        random: Its R² with the rows split at random.
        held_out: Its R² with them held out.
        error: The standard error of the difference.
    """

    role: Role
    column: str
    random: float
    held_out: float
    error: float

    @property
    def gap(self) -> float:
        """How much higher R² is with a random split."""
        return self.random - self.held_out

    @property
    def is_clear(self) -> bool:
        """Whether the gap is beyond noise, and much of either the error or the skill."""
        if self.gap < max(_LEAST_GAP, _LEAST_DEVIATIONS * self.error) or self.random < _LEAST_GAP / 2:
            return False
        has_more_error = 1 - self.held_out >= _LEAST_ERROR_RATIO * (1 - self.random)
        return has_more_error or self.held_out <= _MOST_SKILL_KEPT * self.random


def find_dependences(
    audited: AuditedTable, leaks: Collection[str] = (), test: pl.DataFrame | None = None, barred: Collection[str] = ()
) -> list[Dependence]:
    """The entities, and the time axis, that are clearly harder to predict when held out, by falling gap.

    Args:
        leaks: Columns that are not used to predict.
        test: A table of test rows. Only what it holds out is tried.
        barred: Columns that are known to be neither.
    """
    if audited.frame.height < _LEAST_ROWS:
        return []
    entities = [name for name in entity_columns(audited, leaks, test) if name not in barred][:_MOST_CANDIDATES]
    times = [name for name in time_columns(audited, leaks, test) if name not in barred][:_MOST_CANDIDATES]
    found = [each for name in entities if (each := by_entity(audited, name, leaks)) and each.is_clear]
    found += islice((each for name in times if (each := _by_time(audited, name, leaks)) and each.is_clear), 1)
    return sorted(found, key=lambda each: -each.gap)


def by_entity(audited: AuditedTable, name: str, leaks: Collection[str] = ()) -> Dependence | None:
    """What holding out whole levels of a column costs, or None if there are too few to tell."""
    entities, random = audited.whole(name), audited.random()
    shuffled = random.permutation(len(entities.counts))[entities.codes]
    rows = np.argsort(shuffled, kind="stable")[:_MOST_ROWS]
    if len(np.unique(shuffled[rows])) < _FOLDS * _BLOCKS:  # large entities: take some rows of each
        rows = random.permutation(len(shuffled))[:_MOST_ROWS]
    codes = np.unique(shuffled[rows], return_inverse=True)[1]
    if codes.max() < _FOLDS or len(rows) < _LEAST_ROWS:
        return None
    forest = _ForestCheck(audited, rows, leaks if is_worth_a_feature(entities) else {*leaks, name})
    splits = _splits_of(codes % _FOLDS)
    return forest.compared("group", name, splits, [codes])


def _by_time(audited: AuditedTable, name: str, leaks: Collection[str]) -> Dependence | None:
    """What testing on the later values of a column costs, or None if it does not act as a time."""
    times = audited.whole(name)
    rows = audited.random().permutation(len(times.codes))[:_MOST_ROWS]
    rows = rows[np.argsort(times.codes[rows], kind="stable")]
    share = np.searchsorted(times.codes[rows], times.codes[rows]) / len(rows)
    forest = _ForestCheck(audited, rows, leaks)
    neighbourhoods = [np.arange(len(rows)) // count for count in _NEIGHBOURS]
    if not is_surely_a_time(times):
        # An age or a model year has a smooth effect, which bridges a missing block of values. A time series does not.
        blocked = forest.compared("time", name, _splits_of((share * _BLOCKS).astype(int) % _FOLDS), neighbourhoods)
        if blocked is None or not blocked.is_clear:
            return None
    period = (share * (_FOLDS + 2)).astype(int)
    splits = [(np.flatnonzero(period < later), np.flatnonzero(period == later)) for later in range(2, _FOLDS + 2)]
    return forest.compared("time", name, splits, neighbourhoods)


def _splits_of(folds: np.ndarray) -> Splits:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(_FOLDS)]


class _ForestCheck:
    """A sample of the table for a forest: ranks of the columns, and of the target or else its classes' indicators."""

    def __init__(self, audited: AuditedTable, rows: np.ndarray, unread: Collection[str]) -> None:
        names = sorted(column.name for column in audited.features if column.name not in unread)
        if len(names) > _MOST_COLUMNS:
            names = audited.random().permutation(names)[:_MOST_COLUMNS].tolist()
        columns = (read_column(audited.frame[name].gather(rows)).codes for name in names)
        self.inputs = np.column_stack([np.zeros(len(rows)), *columns]).astype(np.float32)
        target: Column = audited.whole_target.take(rows)
        self.outcomes = np.column_stack(
            audited.outcomes(target, _MOST_CLASSES) if audited.has_classes else [target.ranks]
        )
        self.audited = audited

    def compared(self, role: Role, name: str, splits: Splits, neighbourhoods: list[np.ndarray]) -> Dependence | None:
        """The scores on these splits and on shuffled ones, where a row may also borrow from its neighbourhood."""
        splits = [(train, test) for train, test in splits if len(train) and len(test)]
        if not splits or not (variance := self.outcomes.var(axis=0).sum()):
            return None
        shuffled = self.audited.random().permutation(len(self.outcomes))
        held_out = _squared(self._residuals(splits)[1]) / variance
        rows, residuals = self._residuals((shuffled[train], shuffled[test]) for train, test in splits)
        corrected = (_corrected(residuals, neighbourhood[rows]) for neighbourhood in neighbourhoods)
        random = min((_squared(each) / variance for each in corrected), key=np.mean)
        error = np.sqrt((held_out.var() + random.var()) / len(random))
        return Dependence(role, name, float(1 - random.mean()), float(1 - held_out.mean()), float(error))

    def _residuals(self, splits: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """The test rows of all splits, and the forest's errors on them."""
        from sklearn.ensemble import ExtraTreesRegressor  # the audit of a lone table never needs scikit-learn

        rows, residuals = [], []
        forest = ExtraTreesRegressor(_TREES, min_samples_leaf=4, max_features=0.5, random_state=self.audited.seed)
        for train, test in splits:
            known = self.outcomes[train]
            forest.fit(self.inputs[train], known if known.shape[1] > 1 else known[:, 0])
            rows.append(test)
            residuals.append(self.outcomes[test] - forest.predict(self.inputs[test]).reshape(len(test), -1))
        return np.concatenate(rows), np.concatenate(residuals)


def _squared(residuals: np.ndarray) -> np.ndarray:
    return (residuals**2).sum(axis=1)


def _corrected(residuals: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Residuals less what the other rows of their level tell of them, as a target encoding would learn."""
    sums = np.column_stack([np.bincount(codes, each) for each in residuals.T])
    others = (sums[codes] - residuals) / np.bincount(codes)[codes, None]
    slope = (others * residuals).sum() / max((others**2).sum(), 1e-12)
    return residuals - max(slope, 0) * others
