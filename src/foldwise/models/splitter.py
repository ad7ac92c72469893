"""Cross-validation that matches a recipe's roles."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.engines.frames import open_frame, to_polars, to_series
from foldwise.errors import FoldwiseError
from foldwise.models.examples import column_of
from foldwise.models.row_copies import copy_sets, joined
from foldwise.program.polars_columns import without
from foldwise.program.roles import Roles, Span
from foldwise.program.step import Step
from foldwise.program.values import Floats, Grouping, Positions
from foldwise.recipe.role_columns import group_values, row_and_label_times
from foldwise.steps.dates.parts import ParseDates
from foldwise.tables.bind import recipe_of

Split = tuple[Positions, Positions]


def splitter(recipe: Any, n_splits: int = 5) -> "Splitter":
    """The `cv=` for a recipe, or for a pipeline that starts with one. It never stratifies by label.

    With `time`, each split tests a later block and trains on the rows whose labels were known before it. With `group`,
    no group is on both sides. Otherwise rows are shuffled, and those that share an `id` stay together. Without
    `time`, so do copies and near-copies of a row.

    Examples:
        >>> visits = {"patient": ["a", "a", "b", "b"], "age": [30, 31, 58, 60]}
        >>> sorted(test.tolist() for _, test in fw.splitter(fw.Recipe(group="patient"), 2).split(visits))
        [[0, 1], [2, 3]]
    """
    recipe = recipe_of(recipe)
    parsing = tuple(
        step for step in recipe.steps if recipe.time and isinstance(step, ParseDates) and step.columns == recipe.time
    )
    roles = recipe.time, recipe.horizon, recipe.group, recipe.id
    return Splitter(n_splits, *roles, recipe.seed, parsing, label_time=recipe.label_time)


@dataclass(frozen=True)
class Splitter:
    """A scikit-learn splitter that respects a recipe's roles. See `splitter`."""

    n_splits: int = 5
    time: str | None = None
    horizon: Span | None = None
    group: str | None = None
    id: str | None = None
    seed: int = 0
    parsing: tuple[Step, ...] = ()  # the recipe's own way to read the time column, if it is text
    label_time: str | None = None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits, as scikit-learn asks for it."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """The positions of each split's training and test rows. `y` is a vector, or the name of a column of X."""
        if self.n_splits < 2:
            raise FoldwiseError(f"Cross-validation needs at least 2 splits, not {self.n_splits}.")
        if groups is not None and self.group is None:
            warnings.warn("This splitter ignores groups=. Name their column in the recipe's group=.", stacklevel=2)
        if self.time is None:
            folds = self._dealt(self.units_with_copies(X, y))
            return ((np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(self.n_splits))
        return self._forward(X)

    def _dealt(self, units: Positions) -> Positions:
        """Each row's fold: the units are shuffled and dealt out in turn."""
        if (count := units.max(initial=-1) + 1) < self.n_splits:
            raise FoldwiseError(f"There are {self.counted(units)}, too few for {self.n_splits} folds.")
        return (np.random.default_rng(self.seed).permutation(count) % self.n_splits)[units]

    def counted(self, units: Positions) -> str:
        """How many units there are, and of what, for a message."""
        count, role = units.max(initial=-1) + 1, self.group or self.id
        if count == len(units) and not self.group:
            return f"{count} rows"
        return f"{count} groups of {role!r}" if role else f"{count} rows that are not copies"

    def units_with_copies(self, X: Any, y: Any = None) -> Positions:
        """`units`, with those joined that hold copies of one row."""
        units = self.units(X)
        copies = self.copies(X, y)
        count = units.max(initial=-1) + 1
        merged = np.unique(joined(count, units, units[copies]), return_inverse=True)[1][units]
        # Rows that many groups have in common would chain them all together.
        is_chained = count < len(units) and np.bincount(merged).max() > max(len(units) / 2, np.bincount(units).max())
        return units if is_chained else merged

    def copies(self, X: Any, y: Any = None) -> Positions:
        """For each row, the position of the first row that it is a copy or near-copy of, or else its own."""
        frame = to_polars(X)
        target = y if isinstance(y, str) else None
        labels = to_series(y) if np.ndim(y) == 1 else None
        if target:
            labels = frame[target]
        compared = without(frame, (target, self.group, self.id))
        return copy_sets(compared, labels) if compared.width else np.arange(frame.height)

    def units(self, X: Any) -> Positions:
        """A number from 0 for each row, shared by the rows that must stay on one side of a split."""
        if self.group is not None:
            return _ranks(X, self.group)
        # With a time, one id at many times is usual, and the split by time already keeps the test honest.
        if self.id is None or self.time is not None:
            return np.arange(open_frame(X).height)
        ids = column_of(to_polars(X), self.id, "id")
        is_alone = (ids.is_null() | ids.is_unique()).to_numpy()
        if is_alone.all():
            return np.arange(len(ids))
        ranks = np.where(is_alone, len(ids) + np.arange(len(ids)), _ranks(X, self.id))
        return np.unique(ranks, return_inverse=True)[1]

    def times(self, X: Any) -> tuple[Floats, Floats]:
        """Each row's time, and when its label became known, as numbers."""
        roles = Roles(time=self.time, horizon=self.horizon, label_time=self.label_time)
        return row_and_label_times(X, roles, self.parsing)

    def _forward(self, X: Any) -> Iterator[Split]:
        """Splits that each test a block of time, and train on the rows whose labels were known before it."""
        times, known = self.times(X)
        candidates = times[times > known.min()]
        distinct = np.unique(candidates)
        if len(distinct) < self.n_splits:
            raise FoldwiseError(
                f"Column {self.time!r} has {len(distinct)} different times after the first label is known, "
                f"too few for {self.n_splits} splits."
            )
        # Blocks of about equal size, the first only trained on; where ties would merge blocks, each gets one time.
        order = np.arange(self.n_splits)
        cuts = np.searchsorted(distinct, np.quantile(candidates, (order + 1) / (self.n_splits + 1), method="lower"))
        starts = distinct[np.minimum(np.maximum.accumulate(cuts - order), len(distinct) - self.n_splits) + order]
        folds = None if self.group is None else self._dealt(self.units(X))
        for fold, (start, end) in enumerate(zip(starts, [*starts[1:], np.inf], strict=True)):
            train, test = known < start, (start <= times) & (times < end)
            if folds is not None:
                train, test = train & (folds != fold), test & (folds == fold)
            if not (train.any() and test.any()):
                raise FoldwiseError(
                    f"Too few groups of {self.group!r} to test new groups in each of {self.n_splits} periods."
                )
            yield np.flatnonzero(train), np.flatnonzero(test)


def _ranks(X: Any, column: str) -> Positions:
    """Each row's value as its rank among the distinct ones, so that folds do not depend on the order of the rows."""
    grouping = Grouping.of([group_values(X, column)])
    order = grouping.occurring[grouping.levels.take(grouping.occurring).order()]
    rank = np.zeros(len(grouping.levels), np.intp)
    rank[order] = np.arange(len(order))
    return rank[grouping.codes]
