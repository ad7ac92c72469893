"""`auto`: each column gets the treatment that suits it and the model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from foldwise.program.roles import Links, Span, Task
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step
from foldwise.recipe.recipe import Output, Recipe
from foldwise.search.models import ColumnKind, Family, Fittable, needs_of


class RecipeOptions(TypedDict, total=False):
    """The keyword options of `Recipe`."""

    task: Task | None
    objective: str | None
    exposure: str | None
    time: str | None
    horizon: Span | None
    label_time: str | None
    group: str | None
    id: str | None
    weight: str | None
    keep: str | Sequence[str]
    tables: Mapping[str, Any] | None
    links: Links | None
    output: Output | None
    seed: int
    folds: int


class Auto(Step):
    """Profiles each column and runs the ordinary steps that suit it and the model. `describe("columns")` says why.

    Args:
        model: "linear", "trees", "distance", or the estimator that will get the features.
        overrides: What to take a column for, by name: "number", "category", "date" or "text"; or "keep" to pass it
            through, or "drop".
        runs_on: Chooses only steps that run there: "sql" (every dialect), one dialect such as "postgres", or "onnx".

    Examples:
        >>> import foldwise as fw
        >>> recipe = fw.Recipe([fw.Auto("size", model="trees")])
        >>> recipe.fit_transform({"size": ["small", "large", "medium"]})["size"].to_list()
        [0.0, 2.0, 1.0]
    """

    columns: Columns = everything()
    model: Family | Fittable = "linear"
    overrides: Mapping[str, ColumnKind] | None = None
    runs_on: str | None = None
    searches_tables = True

    async def fit(self, scope: Scope) -> None:
        from foldwise.search.treat import treat_columns  # here, so that loading a model imports none of the search

        await treat_columns(scope, self.columns, needs_of(self.model, self.runs_on), self.overrides or {})


def auto(
    model: Family | Fittable = "linear",
    *,
    before: Sequence[Step] = (),
    overrides: Mapping[str, ColumnKind] | None = None,
    runs_on: str | None = None,
    **options: Unpack[RecipeOptions],
) -> Recipe:
    """An unfitted Recipe of the steps `before`, then `Auto`. The other options are the Recipe's.

    Examples:
        >>> import foldwise as fw
        >>> recipe = fw.auto("linear", runs_on="sql").fit({"colour": ["red", "blue", "red"]})
        >>> recipe.get_feature_names_out().tolist()
        ['colour_blue', 'colour_red']
    """
    needs_of(model, runs_on)
    return Recipe([*before, Auto(model=model, overrides=overrides, runs_on=runs_on)], **options)
