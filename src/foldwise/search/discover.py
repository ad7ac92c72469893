"""`discover`: `auto`, and a search for the features that an expert would add."""

import sys
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from foldwise.errors import FoldwiseError
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step
from foldwise.recipe.recipe import Recipe
from foldwise.search.models import Kind, needs_of


class Discover(Step):
    """Runs `Auto`'s steps and adds the features that a search finds. `describe()` gives their formulas and gains.

    Args:
        model, overrides: As for `Auto`.
        budget: How many candidates may be fitted. It counts work, so a seed gives the same result anywhere.
        max_terms: How many may be kept. A term may have several columns, as a product of splines does.
        time_limit: Seconds after which no further candidate is tried. The result then depends on the machine.
        progress: Whether to print a line for each round. By default, only to a terminal.
    """

    columns: Columns = everything()
    model: Any = "linear"
    overrides: Mapping[str, Kind] | None = None
    budget: int = 300
    max_terms: int = 40
    time_limit: float | None = None
    progress: bool | None = None

    def check(self) -> None:
        for option in ("budget", "max_terms"):
            if not isinstance(value := getattr(self, option), Integral) or int(value) < 0:
                raise FoldwiseError(f"{option} must be a whole number that is not negative, not {value!r}")
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise FoldwiseError(f"time_limit must be a number of seconds above zero, not {self.time_limit!r}")

    async def fit(self, scope: Scope) -> None:
        from foldwise.search.findings import add_findings  # here, so that loading a model imports none of the search

        await add_findings(self, scope, self._report)

    def _report(self, text: str) -> None:
        if sys.stderr.isatty() if self.progress is None else self.progress:
            print(f"discover: {text}", file=sys.stderr)


def discover(model: Any = "linear", *, before: Sequence[Step] = (), **options: Any) -> Recipe:
    """An unfitted Recipe of the steps `before`, then `Discover`. It takes the options of both."""
    needs_of(model)
    own = {name: options.pop(name) for name in Discover().get_params().keys() & options.keys()}
    return Recipe([*before, Discover(model=model, **own)], **options)
