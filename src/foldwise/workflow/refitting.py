"""`refit`: a run's features and kind of model, fitted again on new data."""

import copy
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from foldwise.errors import FoldwiseError
from foldwise.io import is_database_url
from foldwise.models.model import Model
from foldwise.program.code import as_code
from foldwise.program.selectors import as_selector
from foldwise.program.step import Step
from foldwise.steps.selection.choose import Drop, Keep
from foldwise.tables.bind import tables_needed
from foldwise.workflow.arguments import by_table
from foldwise.workflow.fitting import fit_run
from foldwise.workflow.model_options import own_options
from foldwise.workflow.options import FitOptions, changed, keywords_of
from foldwise.workflow.progress import Progress
from foldwise.workflow.reading import is_database
from foldwise.workflow.recipe_file import UserRecipe
from foldwise.workflow.run import Run
from foldwise.workflow.table_files import table_sources
from foldwise.workflow.upkeep_options import RefitOptions
from foldwise.workflow.version_1 import upgraded_settings
from foldwise.workflow.versions import Version

# These options picked the old rows or chose among models, so they say nothing about a refit.
_NOT_REPEATED = ("data", "test", "test_from", "recipe", "tables", "model", "quick", "drop")
_ROLE_COLUMNS = ("time", "group", "id", "weight", "exposure")


@keywords_of(RefitOptions)
def refit(options: RefitOptions) -> Run:
    """Fits a run's features and kind of model on new data, as `foldwise refit` does, and returns the new run.

    The steps that the run chose learn their values afresh. Nothing is searched for, and no other column is read. Test
    rows are locked away and the rest are audited, as in `fw.fit`, whose options the run remembers.

    `run` is what `fw.fit` returned, or the folder of a run, and `data` a frame or a path. Each flag of the command is a
    keyword, such as `out`, `table` or `test_from`.

    Examples:
        >>> loans = fw.read("examples/loans.csv")
        >>> run = fw.fit(loans[:2000], "defaulted", id="application_id", model="linear", quick=True)
        >>> set(fw.refit(run, loans).model.columns) == set(run.model.columns)
        True
    """
    return refit_run(Version.of(options.run, options), options, Progress())


def refit_run(old: Version, given: RefitOptions, progress: Progress) -> Run:
    """Runs a fit with the old run's steps and options. The steps come from its model, so recipe.py is never run."""
    if hasattr(old.model, "forecast"):
        raise FoldwiseError("A forecast is not refitted. Run forecast again on the newer history.")
    if old.run is None:
        raise FoldwiseError("refit needs the folder that fit wrote, since its summary.json holds the run's options.")
    settings, recipe = upgraded_settings(old.run.settings), old.model.recipe
    options = {name: value for name, value in settings["options"].items() if name not in _NOT_REPEATED}
    if not is_database(given.data):
        options.pop("from_", None)
    # As options too, so that `finalize` can lock the same rows without the old run.
    roles = {name: getattr(recipe, name) for name in (*_ROLE_COLUMNS, "horizon", "task", "objective")}
    options = {name: value for name, value in roles.items() if value is not None} | options
    known = {field.name for field in fields(FitOptions)}
    options |= {name: value for name, value in changed(given).items() if name in known}
    earlier = {name: _from_folder(source, settings["folder"]) for name, source in _table_files(settings).items()}
    newer = {
        name: source for name, source in table_sources(given).items() if name in {*earlier, *tables_needed(old.model)}
    }
    options |= {"table": earlier | newer | by_table("table", given.table) or None, "tables": None}
    return fit_run(FitOptions(**options, recipe=_repeating(old.model)), progress)


def _repeating(model: Model) -> Any:
    """The model's chosen steps and its estimator, as `fit` takes a user's."""
    recipe = copy.copy(model.recipe)
    recipe.steps = _chosen_steps(model)
    stated: dict[str, Any] = {"monotone": model.monotone, "model_options": own_options(model)}
    return UserRecipe(recipe, model.default or model.estimator, is_chosen_from_data=True, **stated)


def _chosen_steps(model: Model) -> list[Step]:
    """The steps after a first that shuts out new columns. A column that they only drop need not be in the new data."""
    recipe = model.recipe
    steps, names = list(recipe.fitted_.steps), [column.name for column in recipe.fitted_.inputs]
    if steps and isinstance(first := steps[0], Keep) and as_selector(first.columns).kind == "cols":
        steps, names = steps[1:], list(as_selector(first.columns).named())
    lists = [step for step in steps if isinstance(step, Drop) and as_selector(step.columns).kind == "cols"]
    dropped = {name for drop in lists for name in as_selector(drop.columns).named()}
    code = as_code([step for step in steps if step not in lists])
    unread = {name for name in dropped.intersection(names) if name not in model.columns and repr(name) not in code}
    roles = recipe.role_columns
    chosen: list[Step] = [Keep([name for name in names if name not in unread and name not in roles])]
    for step in steps:
        if not (isinstance(step, Drop) and step in lists):
            chosen.append(step)
        elif still := [name for name in as_selector(step.columns).named() if name not in unread]:
            chosen.append(replace(step, columns=still))
    return chosen


def _table_files(settings: dict[str, Any]) -> dict[str, str]:
    return {name: source for name, source in by_table("table", settings["options"].get("table")).items() if source}


def _from_folder(source: str, folder: str) -> str:
    """A path that was relative to the folder in which `fit` ran, as it is from here."""
    if is_database_url(source) or not Path(folder).is_dir() or Path(folder).samefile("."):
        return source
    return os.fspath(Path(folder, Path(source).expanduser()))
