"""Searching once for several folds and model families, without showing any fold its own held-out labels."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.models.examples import Examples
from foldwise.models.training import Training
from foldwise.program.expression import literal
from foldwise.program.scope import Scope
from foldwise.program.step import Step
from foldwise.program.values import Positions
from foldwise.recipe.recipe import Recipe
from foldwise.search.discover import REUSED_SEARCH, Discover, SharedSearch
from foldwise.search.models import needs_of


@dataclass(frozen=True, eq=False)
class SearchGroup:
    """Folds that can share one search, by number, and the positions of the rows that all of them train on."""

    folds: list[int]
    rows: Positions


def search_groups(training_rows: Sequence[Positions], min_rows: int) -> list[SearchGroup]:
    """Groups neighbouring folds for as long as they have `min_rows` training rows in common."""
    groups: list[SearchGroup] = []
    for fold, rows in enumerate(training_rows):
        if groups and len(common := np.intersect1d(groups[-1].rows, rows, assume_unique=True)) >= min_rows:
            groups[-1] = SearchGroup([*groups[-1].folds, fold], common)
        else:
            groups.append(SearchGroup([fold], rows))
    return groups


def search_once(recipe: Recipe, examples: Examples, time_limit: float | None = None) -> SharedSearch:
    """Runs the search of a recipe that ends in `Discover`, and fits none of what it finds.

    The search reads these examples' labels, so only a score on other rows is honest.
    """
    if not recipe.steps or not isinstance(discover := recipe.steps[-1], Discover):
        raise FoldwiseError("The recipe must end in Discover.")
    step = _SearchOnly(replace(discover, time_limit=time_limit or discover.time_limit), name="Discover")
    Training(copy.copy(recipe).set_params(steps=[*recipe.steps[:-1], step]), examples)
    return step.searches[0]


@contextmanager
def reusing(search: SharedSearch) -> Iterator[None]:
    """Within the block, a `Discover` of the same columns and options takes this search for its own."""
    token = REUSED_SEARCH.set(search)
    try:
        yield
    finally:
        REUSED_SEARCH.reset(token)


class _SearchOnly(Step):
    """Records a search in `searches`. It leaves one constant feature, so that nothing else is fitted."""

    discover: Discover
    searches: list[SharedSearch] = field(default_factory=list)
    searches_tables = True

    async def fit(self, scope: Scope) -> None:
        self.discover.check()
        needs = needs_of(self.discover.model, self.discover.runs_on)
        result = await self.discover.search(scope, needs)
        self.searches.append(SharedSearch(self.discover.search_inputs(scope, needs), result))
        scope.drop(scope.state.features)
        scope.add({"constant": literal(1)})
