"""`auto`: each column gets the treatment that suits it and the model."""

from collections.abc import Mapping, Sequence
from typing import Any

from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step
from foldwise.recipe.recipe import Recipe
from foldwise.search.models import Kind, needs_of


class Auto(Step):
    """Profiles each column and runs the ordinary steps that suit it and the model. `describe()` says why.

    Args:
        model: "linear", "trees", "distance", or the estimator that will get the features.
        overrides: What to take a column for, by name: "number", "category", "date" or "text"; or "keep" to pass it
            through, or "drop".
    """

    columns: Columns = everything()
    model: Any = "linear"
    overrides: Mapping[str, Kind] | None = None

    async def fit(self, scope: Scope) -> None:
        # Imported here, so that loading a model imports none of the search.
        from foldwise.search.problem import problem_of
        from foldwise.search.shapes import learn_shapes
        from foldwise.search.survey import survey_of
        from foldwise.search.treatments import treat

        survey = await survey_of(scope, self.columns, needs_of(self.model), self.overrides)
        if scope.roles.target is not None and (problem := await problem_of(scope, survey.rows)):
            await learn_shapes(survey, problem)
        await treat(survey)


def auto(
    model: Any = "linear", *, before: Sequence[Step] = (), overrides: Mapping[str, Kind] | None = None, **options: Any
) -> Recipe:
    """An unfitted Recipe of the steps `before`, then `Auto`. The other options are the Recipe's."""
    needs_of(model)
    return Recipe([*before, Auto(model=model, overrides=overrides)], **options)
