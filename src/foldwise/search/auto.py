"""`auto`: each column gets the treatment that suits it and the model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step
from foldwise.recipe.recipe import Recipe
from foldwise.search.models import needs_of
from foldwise.search.problem import problem_of
from foldwise.search.profile import Kind
from foldwise.search.shapes import learn_shapes
from foldwise.search.survey import LEFT_OUT, Survey, survey_of
from foldwise.search.treatments import Treatments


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


async def treat(survey: Survey, add_terms: Callable[[], Awaitable[None]] | None = None) -> None:
    """Runs the treatments, with `add_terms` once the numbers are clean, and notes each column's reason."""
    scope, needs = survey.scope, survey.needs
    treatments = Treatments(survey.columns, survey.rows.height, scope.roles.target is not None, survey.coordinates)
    await scope.run(treatments.cleaning(needs))
    if add_terms:
        await add_terms()
    await scope.run(treatments.encoding(needs))
    for name, seen in survey.found.items():
        done = treatments.said[name]
        if seen.kind in LEFT_OUT or (name not in survey.columns and seen.kind not in ("date", "keep")):
            done = ["left out"]
        elif seen.kind == "date":
            done = ["its trend, its cycles and its gaps to other dates"]
        elif seen.kind == "keep":
            done = ["passed through"]
        elif seen.kind == "ordered":
            done = ["ranked", *done]
        elif survey.columns[name].coded:
            done = [*done, "also as a category, since single values matter"]
        scope.note(name, why=f"{seen.what}: {', '.join(done)}")
