"""recipe.py: writing the model that `fit` chose as Python, and running such a file, or the user's own."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foldwise.errors import FoldwiseError, option
from foldwise.models.model import Model
from foldwise.program.code import Writer, as_code
from foldwise.program.selectors import Selector
from foldwise.recipe.recipe import Recipe
from foldwise.steps.selection.choose import Keep
from foldwise.tables.table import Table
from foldwise.workflow.arguments import is_file, run_python
from foldwise.workflow.model_options import SHARED_OPTIONS, own_options
from foldwise.workflow.options import FitOptions, changed

_CHOSEN_FROM_DATA = "# foldwise chose these steps from the training rows."
_HEADER = f"""{_CHOSEN_FROM_DATA}
# Edit them, and pass this file to `foldwise fit --recipe`. Cross-validation cannot repeat that choice in each fold, so
# its score on the same rows may be optimistic; that of `foldwise finalize` is not.
"""
_ABOUT_OPTIONS = "# Options of `fit`. A flag or a keyword overrides the one of its name."
# The options that shape the model and are neither steps nor roles of its recipe.
_REMEMBERED = (
    *SHARED_OPTIONS,
    *("where", "keep_leak", "random_split", "metric", "folds", "runs_on"),
    *("test_share", "test_from", "lock_by", "missing", "text", "decimal", "date_format"),
)


@dataclass(frozen=True)
class UserRecipe:
    """What the `recipe` option gave, or an empty recipe.

    Attributes:
        estimator: "linear", "trees" or an estimator, if it states one.
        options: Options of `fit` that it sets.
        names: All that its file defines, such as functions and classes that a saved model refers to.
        is_chosen_from_data: `fit` wrote the file, after choosing its steps from training rows.
        monotone: As in `Model`.
        model_options: Other options of `Model`, for which `fit` has no flag.
    """

    recipe: Recipe = field(default_factory=Recipe)
    estimator: Any = None
    options: dict[str, Any] = field(default_factory=dict)
    names: dict[str, Any] = field(default_factory=dict)
    is_chosen_from_data: bool = False
    monotone: Mapping[str, int] | None = None
    model_options: dict[str, Any] = field(default_factory=dict)


def load_recipe(given: Any, tables: dict[str, Table]) -> UserRecipe:
    """The recipe from a Python file, a `Recipe` or a `Model`."""
    if isinstance(given, UserRecipe):  # from `refit`
        return given
    if given is None or isinstance(given, Recipe):
        return UserRecipe(Recipe() if given is None else given)
    if isinstance(given, Model):
        stated = {name: getattr(given, name) for name in SHARED_OPTIONS}
        return UserRecipe(
            given.recipe,
            given.default or given.estimator,
            stated,
            monotone=given.monotone,
            model_options=own_options(given),
        )
    if not is_file(given):
        raise FoldwiseError(option("recipe") + f" takes a file, a Recipe or a Model, not a {type(given).__name__}.")
    names = run_python(given, tables=tables)
    if not isinstance(names.get("recipe"), Recipe):
        raise FoldwiseError(f"{given} must define `recipe`, as in: recipe = fw.Recipe([...])")
    is_chosen = _CHOSEN_FROM_DATA in Path(given).expanduser().read_text("utf-8")
    options = dict(names.get("fit_options", {}))
    return UserRecipe(
        names["recipe"],
        names.get("model"),
        options,
        names,
        is_chosen,
        names.get("monotone"),
        dict(names.get("model_options", {})),
    )


def recipe_code(model: Model, options: FitOptions, was_chosen_from_data: bool) -> str:
    """The text of recipe.py, which gives this model again when `fit` runs it on the same table."""
    recipe, writer = copy.copy(model.recipe), Writer()
    steps = list(recipe.fitted_.steps)
    is_chosen = was_chosen_from_data or as_code(steps) != as_code(list(recipe.steps))
    recipe.set_params(steps=[*_same_columns(recipe), *steps], tables=None, links=recipe.links or None)
    lines = [f"recipe = {writer.write(recipe)}", f"model = {writer.write(model.default or model.estimator)}"]
    if model.monotone:
        lines.append(f"monotone = {writer.write(model.monotone)}")
    if own := own_options(model):
        lines.append(f"model_options = {writer.write(own)}")
    if remembered := {name: value for name, value in changed(options).items() if name in _REMEMBERED}:
        lines += ["", _ABOUT_OPTIONS, f"fit_options = {writer.write(remembered)}"]
    code = "\n".join([*sorted(writer.imports), "import foldwise as fw", "", *lines, ""])
    return _HEADER + code if is_chosen else code


def _same_columns(recipe: Recipe) -> list[Keep]:
    """A first step that shuts out columns which the table gains later. Steps pass on what they do not name."""
    if any(isinstance(step, Keep) and not isinstance(step.columns, Selector) for step in recipe.fitted_.steps[:1]):
        return []
    roles = recipe.role_columns
    return [Keep([column.name for column in recipe.fitted_.inputs if column.name not in roles])]
