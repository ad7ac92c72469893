"""`auto`: each column gets the treatment that suits it and the model."""

from collections.abc import Mapping, Sequence
from typing import Any

from foldwise.program.formula import col
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.statistic import gather
from foldwise.program.step import Step
from foldwise.recipe.recipe import Recipe
from foldwise.search.models import needs_of
from foldwise.search.profile import profile
from foldwise.search.trials import sampled_rows
from foldwise.steps.choose import Drop
from foldwise.steps.derive import Derive
from foldwise.steps.impute import Impute
from foldwise.steps.onehot import OneHot
from foldwise.steps.scale import Scale


class Auto(Step):
    """Profiles each column and runs the steps that suit it and the model."""

    columns: Columns = everything()
    model: Any = "linear"
    overrides: Mapping[str, Any] | None = None

    async def fit(self, scope: Scope) -> None:
        needs, rows, columns = needs_of(self.model), await sampled_rows(scope, 20_000), scope.select(self.columns)
        found = await gather(profile(name, x, rows, (self.overrides or {}).get(name)) for name, x in columns.items())
        profiles = dict(zip(columns, found, strict=True))

        def named(*kinds: str) -> list[str]:
            return [name for name, seen in profiles.items() if seen.kind in kinds and not seen.format]

        dates = [name for name, seen in profiles.items() if seen.format]
        numbers = named("number", "date")
        formulas = {name: col(name).as_number() for name in numbers}
        if needs.family != "trees":
            formulas |= {f"{name}_log": col(name).signed_log() for name in numbers if profiles[name].heavy_tailed}
        steps: list[Step] = [Drop(named("id", "constant", "drop", "text") + dates), Derive(formulas)]
        if not needs.takes_nulls:
            steps += [Impute(list(formulas), indicator=True), Scale(list(formulas))]
        await scope.run([*steps, OneHot(named("category", "ordered"), max_levels=100)])
        for name, seen in profiles.items():
            scope.note(name, why=seen.what)


def auto(model: Any = "linear", *, before: Sequence[Step] = (), overrides: Any = None, **options: Any) -> Recipe:
    """An unfitted Recipe that picks each column's treatment when it is fitted."""
    return Recipe([*before, Auto(model=model, overrides=overrides)], **options)
