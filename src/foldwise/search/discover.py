"""`discover`: `auto`, and a search for the features that an expert would add."""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Unpack

from foldwise.errors import FoldwiseError
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step
from foldwise.recipe.recipe import Recipe
from foldwise.search.auto import RecipeOptions
from foldwise.search.models import ColumnKind, Family, Fittable, ModelNeeds, needs_of

if TYPE_CHECKING:
    from foldwise.search.result import SearchResult


@dataclass(frozen=True)
class SearchInputs:
    """All that decides a search, but for its rows and its limits."""

    columns: list[str]
    needs: ModelNeeds
    overrides: Mapping[str, ColumnKind]


@dataclass(frozen=True, eq=False)
class SharedSearch:
    """A search that several fits can use. Its `result` is None if there was too little to search on."""

    inputs: SearchInputs
    result: "SearchResult | None"


REUSED_SEARCH = ContextVar[SharedSearch | None]("reused_search", default=None)  # see `shared.reusing`


class Discover(Step):
    """Runs `Auto`'s steps and adds the features that a search finds. `describe()` gives their formulas and gains.

    Args:
        model, overrides, runs_on: As for `Auto`.
        budget: How many candidates may be fitted. It counts work, so a seed gives the same result anywhere.
        max_terms: How many may be kept. A term may have several columns, as a product of splines does.
        time_limit: Seconds after which no further candidate is tried. The result then depends on the machine.
        progress: Whether to print a line for each round. By default, only to a terminal.

    Examples:
        >>> import foldwise as fw
        >>> x = [number / 50 - 2 for number in range(200)]
        >>> recipe = fw.Recipe([fw.Discover()]).fit({"x": x}, [value**2 for value in x])
        >>> recipe.get_feature_names_out().tolist()
        ['x', 'x_squared']
    """

    columns: Columns = everything()
    model: Family | Fittable = "linear"
    overrides: Mapping[str, ColumnKind] | None = None
    budget: int = 300
    max_terms: int = 40
    time_limit: float | None = None
    progress: bool | None = None
    runs_on: str | None = None
    searches_tables = True

    def check(self) -> None:
        for option in ("budget", "max_terms"):
            if not isinstance(value := getattr(self, option), Integral) or int(value) < 0:
                raise FoldwiseError(f"{option} must be a whole number that is not negative, not {value!r}")
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise FoldwiseError(f"time_limit must be a number of seconds above zero, not {self.time_limit!r}")

    async def fit(self, scope: Scope) -> None:
        needs = needs_of(self.model, self.runs_on)
        await self.apply(await self.search(scope, needs), scope, needs)

    def search_inputs(self, scope: Scope, needs: ModelNeeds) -> SearchInputs:
        """What the search is given. It fits a linear model whatever the family, so one search also serves trees."""
        family: Family = "distance" if needs.family == "distance" else "linear"
        searched_for = ModelNeeds(family, runs_on=needs.runs_on)
        return SearchInputs(list(scope.select(self.columns)), searched_for, self.overrides or {})

    async def search(self, scope: Scope, needs: ModelNeeds) -> "SearchResult | None":
        """Searches, and leaves the scope as it is. Gives None if there is too little to search on."""
        # Imported here, so that loading a model imports none of the search.
        from foldwise.search.run import run_search
        from foldwise.search.searcher import Budget

        inputs = self.search_inputs(scope, needs)
        if (shared := REUSED_SEARCH.get()) and shared.inputs == inputs:
            return shared.result
        budget = Budget(self.budget, self.max_terms, time.monotonic() + (self.time_limit or math.inf))
        result = await run_search(scope, inputs.columns, inputs.needs, inputs.overrides, budget, self._report)
        for remark in result.remarks if result else ():
            self._report(remark)
        return result

    async def apply(self, result: "SearchResult | None", scope: Scope, needs: ModelNeeds) -> None:
        """Runs the steps that a search found, or with no result those of `Auto`."""
        from foldwise.search.treat import treat_columns

        if result is None:
            await treat_columns(scope, self.columns, needs, self.overrides or {})
        else:
            await result.apply(scope, needs)

    def _report(self, text: str) -> None:
        if sys.stderr.isatty() if self.progress is None else self.progress:
            print(f"discover: {text}", file=sys.stderr)


def discover(
    model: Family | Fittable = "linear",
    *,
    before: Sequence[Step] = (),
    columns: Columns = Discover.columns,
    overrides: Mapping[str, ColumnKind] | None = None,
    runs_on: str | None = None,
    budget: int = Discover.budget,
    max_terms: int = Discover.max_terms,
    time_limit: float | None = None,
    progress: bool | None = None,
    name: str | None = None,
    **options: Unpack[RecipeOptions],
) -> Recipe:
    """An unfitted Recipe of the steps `before`, then `Discover`. It takes the options of both.

    Examples:
        >>> import foldwise as fw
        >>> x = [number / 50 - 2 for number in range(200)]
        >>> fw.discover("linear").fit({"x": x}, [value**2 for value in x]).get_feature_names_out().tolist()
        ['x', 'x_squared']
    """
    needs_of(model, runs_on)
    step = Discover(columns, model, overrides, budget, max_terms, time_limit, progress, runs_on, name=name)
    return Recipe([*before, step], **options)
