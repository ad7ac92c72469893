"""Keeping and dropping columns by name or type."""

from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step


class Drop(Step):
    """Removes columns. One that no output needs may be absent from later data."""

    columns: Columns

    async def fit(self, scope: Scope) -> None:
        scope.drop(scope.select(self.columns))


class Keep(Step):
    """Removes every other column."""

    columns: Columns

    async def fit(self, scope: Scope) -> None:
        scope.drop(scope.select(everything() - self.columns))
