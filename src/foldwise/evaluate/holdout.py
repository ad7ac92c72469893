"""`Holdout`: test rows that are locked away at the start and scored once."""

import copy
import hashlib
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from foldwise.engines.frames import named_if_column, to_polars, to_series
from foldwise.errors import FoldwiseError, listed, option
from foldwise.evaluate.coverage import coverage_summary, interval_scores
from foldwise.evaluate.folds import as_model
from foldwise.evaluate.metrics import metric_for
from foldwise.evaluate.predicted_rows import PredictedRows, bootstrap_scores
from foldwise.evaluate.result import Result, with_error
from foldwise.evaluate.row_keys import Mask, RowKeys, row_hashes
from foldwise.evaluate.row_locking import RowLocker, short_digest
from foldwise.evaluate.validation import check_scorable
from foldwise.io.conditions import rows_meeting
from foldwise.models.examples import column_of, hidden_copies
from foldwise.models.model import Model
from foldwise.models.splitter import splitter
from foldwise.program.code import as_code
from foldwise.program.names import unused
from foldwise.program.polars_columns import without
from foldwise.program.values import Positions
from foldwise.recipe.recipe import Recipe

_SHARED_TOLERANCE = 0.01  # the share of test rows that may be in the training table beyond chance
_CHANCE_DEVIATIONS = 4  # standard errors within which their share counts as chance


class AlreadySpent(FoldwiseError):
    """The refusal to score a candidate on test rows that have scored another."""


@dataclass(frozen=True, eq=False, repr=False)
class HoldoutScore(Result):
    """One candidate's score on the locked rows."""

    metric: str
    score: float
    error: float  # the bootstrap standard error
    rows: int
    optimistic: bool  # the rows have scored more than one candidate


class Holdout:
    """Locks test rows away. Work with `holdout.X` and `holdout.y`, then `score` one candidate.

    A hash of each row's group, id or values decides its side, so the same rows stay locked when the table grows or is
    sorted. Copies and near-copies of a row stay on one side. No row's side depends on its own label.

    Args:
        roles: A recipe whose roles decide the split: the latest rows, or whole groups.
        share: About how much to lock away.
        test: A table of test rows, with its own column y, in place of a split. It may not repeat the rows of X.
        test_from: The first time of the test rows. If it names no zone, it is in that of the time column.
        where: A Polars expression or a SQL condition for the rows to use, applied after the split.
        by: The columns whose values identify a row. By default the id, or else all but y.
        spent: The `spent` of an earlier holdout of the same rows.

    Examples:
        >>> holdout = fw.Holdout(fw.read("examples/loans.csv"), "defaulted")
        >>> result = holdout.score(fw.auto(id="application_id"))
        >>> result.metric, result.optimistic
        ('auc', False)
    """

    _locker_class: type[RowLocker] = RowLocker

    def __init__(
        self,
        X: Any,
        y: Any,
        roles: Recipe | None = None,
        *,
        share: float = 0.2,
        test: Any = None,
        test_from: date | str | float | None = None,
        where: pl.Expr | str | None = None,
        by: str | Sequence[str] | None = None,
        spent: Iterable[str] = (),
    ) -> None:
        y = named_if_column(X, y)
        frame = to_polars(X, y)
        self.y: str = y if isinstance(y, str) else unused("target", set(frame.columns))
        if not isinstance(y, str):
            if len(y) != frame.height:
                raise FoldwiseError(f"X and y have inconsistent numbers of samples: {frame.height:,} and {len(y):,}.")
            frame = _without_target(frame, to_series(y)).with_columns(to_series(y).alias(self.y))
        splitting, given_rows = splitter(roles or Recipe()), frame.height
        if test is not None:
            if test_from is not None:
                raise FoldwiseError("Give a test table or the time that the test rows start, not both.")
            test = pl.DataFrame([column_of(to_polars(test, y), name, "the test table") for name in frame.columns])
            frame = pl.concat([frame, test], how="vertical_relaxed")
        locker = self._locker_class(frame, self.y, splitting, [by] if isinstance(by, str) else by)
        self.by, self.keys = locker.by, locker.keys

        self.copied = 0  # how many rows of a test table are copies of training rows
        if test is None:
            train, locked = locker.split(share, test_from)
        else:
            locked = np.arange(frame.height) >= given_rows
            train = ~locked
            _check_apart(row_hashes(pl.DataFrame([x for x in frame if x.name != splitting.id])), locked)
            if splitting.time is None:
                self.copied = _check_apart(splitting.copies(frame, self.y), locked)
        self.fingerprint = locker.fingerprint(locked)  # names these test rows in a record of what they scored
        self.digest = hashlib.sha256(np.sort(self.keys[train]).tobytes()).hexdigest()[:16]  # of this exact split
        used = np.ones(frame.height, bool) if where is None else _matching(frame, where)
        self.rows = np.flatnonzero(train & used)  # where each row of X stood in the table
        self.X, self._test = frame[self.rows], frame.filter(locked & used)
        self._table, self._used = frame, used
        self.spent = list(spent)
        # Left out by `where`, and left out because they would tie the training rows to the test rows.
        self.filtered, self.between = int((~used).sum()), int((used & ~train & ~locked).sum())

    @property
    def test_inputs(self) -> pl.DataFrame:
        """The locked rows without their labels."""
        return without(self._test, {self.y})

    def __repr__(self) -> str:
        state = f"have scored {len(self.spent)} candidate(s)" if self.spent else "are unspent"
        return f"Holdout: {self.X.height:,} rows to work with; {self._test.height:,} locked rows, which {state}."

    def score(self, candidate: Any, *, metric: str | None = None, force: bool = False) -> HoldoutScore:
        """Fits the candidate on the open rows and scores it on the locked ones. A second candidate needs `force`."""
        model = _model_of(candidate)
        self.check_unspent(model, force)
        return self.score_fitted(model.fit(self.X, self.y), metric=metric, force=force)

    def score_fitted(self, model: Model, *, metric: str | None = None, force: bool = False) -> HoldoutScore:
        """`score` for a model that is known to have been fitted on `holdout.X` alone."""
        self.check_unspent(model, force)
        chosen = metric_for(model.outcome, metric)
        check_scorable(model, chosen)
        predicted = PredictedRows.of(model, self._test, self.y, model.recipe.weight)
        rows = predicted.examples
        if np.isnan(score := predicted.score(chosen)):
            raise FoldwiseError(
                f"The {len(rows):,} test rows hold too few of each class to measure {chosen.name}. "
                "Lock a larger share away."
            )
        self.spent = list(dict.fromkeys([*self.spent, self._identity(model)]))
        error = float(bootstrap_scores([predicted], chosen, splitter(model.recipe).units(rows.frame)).std())
        optimistic = len(self.spent) > 1
        summary = f"Test {chosen.name}: {with_error(score, error)} on {len(rows):,} locked rows."
        if intervals := interval_scores(model, rows):
            summary += " " + coverage_summary(model, intervals)
        if optimistic:
            summary += f" This is optimistic: the rows have scored {len(self.spent)} candidates."
        scores = [{"metric": name, "score": value} for name, value in (predicted.scores() | intervals).items()]
        return HoldoutScore(summary, pl.DataFrame(scores), chosen.name, score, error, len(rows), optimistic)

    def refit(self, candidate: Any) -> Model:
        """The candidate fitted on every row, to ship. It must have been scored, since afterwards it cannot be."""
        model = _model_of(candidate)
        return model.fit(self.release(model)[0], self.y)

    def release(self, model: Model) -> tuple[pl.DataFrame, Positions]:
        """Every row, open or locked, with its position in the table, for a model that has been scored."""
        if self._identity(model) not in self.spent:
            raise FoldwiseError("Score this candidate first: once it is fitted on the test rows, they cannot judge it.")
        return self._table.filter(self._used), np.flatnonzero(self._used)

    def check_unspent(self, model: Model, force: bool) -> None:
        """Refuses a model if the test rows have scored another, unless forced."""
        if self.spent and self._identity(model) not in self.spent and not force:
            raise AlreadySpent(
                "These test rows have already scored another candidate, and choosing by their scores would flatter "
                "the winner. Compare by cross-validation, or pass "
                + option("force", True)
                + " and accept an optimistic figure."
            )

    def _identity(self, model: Model) -> str:
        """A digest of the candidate and its training rows, which is its entry in `spent`."""
        recipe = copy.copy(model.recipe)
        recipe.tables = recipe.task = None
        options = [model.default or model.estimator, model.positive, model.target_transform, model.threshold]
        if model.estimate_mean or model.baseline or model.scale:
            options += [model.estimate_mean, model.baseline, model.scale]
        if model.monotone:
            options.append(model.monotone)
        return short_digest([as_code([recipe, *options]), *sorted(self.X.columns), str(self.X.height)])


def _check_apart(hashes: RowKeys | Positions, locked: Mask) -> int:
    """How many test rows are in the training table. Refuses more than its own rows' repeats would explain."""
    train, test = np.sort(hashes[~locked]), np.sort(hashes[locked])
    if not (len(train) and len(test)):
        raise FoldwiseError(f"There are {len(train):,} rows to train on and {len(test):,} to test.")
    counts = np.unique(train, return_counts=True)[1]
    by_chance, shared = counts[counts > 1].sum() / len(train), np.isin(test, train)
    deviation = np.sqrt(by_chance * (1 - by_chance) * (1 / len(test) + 2 / len(train)))
    if shared.mean() > by_chance + _CHANCE_DEVIATIONS * deviation + _SHARED_TOLERANCE or np.array_equal(train, test):
        raise FoldwiseError(
            f"{shared.sum():,} of the {len(test):,} test rows are also training rows, so their score would flatter the "
            "model. Give " + option("test") + " other rows, or leave it out and some will be locked away."
        )
    return int(shared.sum())


def _without_target(frame: pl.DataFrame, labels: pl.Series) -> pl.DataFrame:
    """The frame without any copy of a target that was given apart from it."""
    if copies := hidden_copies(frame, labels):
        warnings.warn(f"Left out {listed(copies)}: a copy of the target y.", stacklevel=3)
    return without(frame, copies)


def _model_of(candidate: Any) -> Model:
    """A candidate as a model. It may also be an entry of a comparison."""
    return as_model(getattr(candidate, "model", candidate))


def _matching(frame: pl.DataFrame, where: pl.Expr | str) -> Mask:
    """Whether each row meets a condition."""
    if isinstance(where, str):
        return rows_meeting(where, frame).to_numpy()
    matches = frame.with_columns(where.alias("\x00"))["\x00"].fill_null(False)
    if matches.dtype != pl.Boolean or not matches.any():
        raise FoldwiseError("No row meets the condition.")
    return matches.to_numpy()
