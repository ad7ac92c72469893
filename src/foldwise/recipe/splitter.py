"""Cross-validation that matches a recipe's roles."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from foldwise.engines.frames import open_frame
from foldwise.errors import FoldwiseError
from foldwise.program.operations import Type
from foldwise.program.roles import Span
from foldwise.program.scope import Scope
from foldwise.program.step import Step
from foldwise.program.times import span_length, time_of
from foldwise.program.values import Floats, Grouping, Positions, plain
from foldwise.recipe.recipe import Recipe
from foldwise.steps.dates.parts import ParseDates

Split = tuple[Positions, Positions]


def splitter(recipe: Any, n_splits: int = 5) -> "Splitter":
    """The `cv=` for a recipe, or for a pipeline that starts with one. Splits never depend on labels.

    With `time`, each split tests a later block and trains on the rows whose labels were known before it. With `group`,
    no group is on both sides. Otherwise rows are shuffled.
    """
    recipe = recipe[0] if isinstance(recipe, Pipeline) else recipe
    if not isinstance(recipe, Recipe):
        raise FoldwiseError(f"splitter takes a Recipe, or a Pipeline that starts with one, not {recipe!r}.")
    parsing = tuple(
        step for step in recipe.steps if recipe.time and isinstance(step, ParseDates) and step.columns == recipe.time
    )
    return Splitter(n_splits, recipe.time, recipe.horizon, recipe.group, recipe.seed, parsing)


@dataclass(frozen=True)
class Splitter:
    n_splits: int = 5
    time: str | None = None
    horizon: Span | None = None
    group: str | None = None
    seed: int = 0
    parsing: tuple[Step, ...] = ()  # the recipe's own way to read the time column, if it is text

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        if self.n_splits < 2:
            raise FoldwiseError(f"Cross-validation needs at least 2 splits, not {self.n_splits}.")
        if self.time is None:
            folds = self.folds(X)
            return ((np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(self.n_splits))
        return self._forward(X)

    def folds(self, X: Any) -> Positions:
        """Each row's fold, ignoring time: groups, or else rows, are shuffled and dealt out in turn."""
        if self.group is None:
            codes = np.arange(count := open_frame(X).height)
        else:
            grouping = Grouping.of([_role_values(X, Recipe([_Group(name="group")], group=self.group))[0]])
            # Ranked by value, so that the folds do not depend on the order of the rows.
            order = grouping.occurring[grouping.levels.take(grouping.occurring).order()]
            rank = np.zeros(len(grouping.levels), np.intp)
            rank[order] = np.arange(count := len(order))
            codes = rank[grouping.codes]
        if count < self.n_splits:
            unit = f"groups of {self.group!r}" if self.group else "rows"
            raise FoldwiseError(f"There are {count} {unit}, too few for {self.n_splits} folds.")
        return (np.random.default_rng(self.seed).permutation(count) % self.n_splits)[codes]

    def times(self, X: Any) -> tuple[Floats, Floats]:
        """Each row's time, and when its label became known, as numbers."""
        values, clock = _role_values(X, Recipe([*self.parsing, _Time(name="time")], time=self.time))
        return plain(values), plain(values) + span_length(self.horizon or 0, clock)

    def _forward(self, X: Any) -> Iterator[Split]:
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
        folds = None if self.group is None else self.folds(X)
        for fold, (start, end) in enumerate(zip(starts, [*starts[1:], np.inf], strict=True)):
            train, test = known < start, (start <= times) & (times < end)
            if folds is not None:
                train, test = train & (folds != fold), test & (folds == fold)
            if not (train.any() and test.any()):
                raise FoldwiseError(
                    f"Too few groups of {self.group!r} to test new groups in each of {self.n_splits} periods."
                )
            yield np.flatnonzero(train), np.flatnonzero(test)


class _Time(Step):
    async def fit(self, scope: Scope) -> None:
        scope.drop(scope.state.features)
        scope.add({"role": await time_of(scope)})


class _Group(Step):
    async def fit(self, scope: Scope) -> None:
        scope.drop(scope.state.features)
        scope.add({"role": scope.column(str(scope.roles.group))})


def _role_values(X: Any, recipe: Recipe) -> tuple[Any, Type | None]:
    """A role column, read exactly as the recipe's steps would read it."""
    source, program = recipe._fit(X, None)
    return source.batch.values(program.outputs)[0], program.outputs[0].type  # type: ignore[attr-defined]
