"""The models that `fit` compares."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from scipy.stats import skew
from sklearn.base import clone

from foldwise.errors import FoldwiseError, option
from foldwise.models.defaults import DEFAULT_MODELS, default_trees, stopping_early
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.code import as_code
from foldwise.program.formula import col
from foldwise.program.selectors import as_selector, everything
from foldwise.program.step import Step
from foldwise.recipe.recipe import Recipe
from foldwise.search.auto import Auto
from foldwise.search.discover import Discover
from foldwise.steps.cleaning.clean import Clean
from foldwise.steps.relations.derive import Derive
from foldwise.steps.selection.choose import Drop, Keep
from foldwise.workflow.arguments import columns_for
from foldwise.workflow.dataset import Dataset
from foldwise.workflow.model_options import model_options
from foldwise.workflow.options import as_list
from foldwise.workflow.scorecards import card_to_try

_PREPARING = (Keep, Drop, Clean, Derive)
_SKEWED = 0.5  # the skewness from which effects on an amount are likely to multiply
_GREEDY_TREES = {
    "random_thresholds": False,
    "learning_rate": 0.06,
    "max_leaf_nodes": 24,
    "min_samples_leaf": 15,
    "l2_regularization": 1.0,
    "max_features": 0.3,
}


def candidates(dataset: Dataset, leaks: Sequence[str], examples: Examples | None = None) -> dict[str, Model]:
    """Each unfitted model by name: the user's recipe, or else `auto` and `discover`, with each kind of estimator.

    Given the rows that they will be tried on, it adds trees that err in other ways, for the sake of the blend.
    """
    options, first = dataset.options, _first_steps(dataset, leaks)
    is_one_kind = options.model in DEFAULT_MODELS
    kinds: list[Any] = [options.model] if is_one_kind else list(DEFAULT_MODELS)

    def recipe(steps: Sequence[Step]) -> Recipe:
        return copy.copy(dataset.roles).set_params(steps=steps)

    own = list(dataset.roles.steps)
    at = 1 if own and isinstance(own[0], Keep) and dataset.user.is_chosen_from_data else 0
    if card := card_to_try(dataset):
        last, estimator = card
        return {"scorecard": model_of(dataset, recipe([*own[:at], *first, *own[at:], *last]), estimator)}
    if options.recipe is not None:
        if not is_one_kind and dataset.user.estimator is not None:
            kinds = [dataset.user.estimator]
        shared = recipe([*own[:at], *first, *own[at:]])
        found = [("recipe", shared, kind) for kind in kinds]
    else:
        found = [("auto", recipe([*first, Auto(model=kind, runs_on=options.runs_on)]), kind) for kind in kinds]
        for kind in () if options.quick else kinds:
            search = Discover(model=kind, progress=False, runs_on=options.runs_on)
            found.append(("discover", recipe([*first, search]), kind))
    models = {
        f"{name} + {kind if isinstance(kind, str) else type(kind).__name__}": model_of(dataset, steps, kind)
        for name, steps, kind in found
    }
    if examples is not None and "discover + trees" in models:
        return _with_other_trees(models, examples)
    return models


def _with_other_trees(models: Mapping[str, Model], examples: Examples) -> dict[str, Model]:
    """Adds trees that split at the best thresholds. For a skewed amount, most of the trees' effects multiply."""
    target, varied = examples.outcome, dict(models)
    auto, discover = models["auto + trees"], models["discover + trees"]
    trees = stopping_early(default_trees(target, len(examples), auto.recipe.seed))

    def with_trees(model: Model, **settings: Any) -> Model:
        estimator = clone(trees).set_params(**settings)
        return copy.copy(model).set_params(steps=[("recipe", model.recipe), ("model", estimator)], default=None)

    kind = "trees"
    if target.non_negative and not (target.objective_name or target.transform) and skew(examples.y) > _SKEWED:
        kind, trees.objective = "log trees", "poisson"  # which estimates the mean, as squared error does
        del varied["discover + trees"]
        varied |= {"auto + log trees": with_trees(auto), "discover + log trees": with_trees(discover)}
    if trees.random_thresholds:
        varied[f"discover + greedy {kind}"] = with_trees(discover, **_GREEDY_TREES)
    return varied


def model_of(dataset: Dataset, recipe: Recipe, estimator: Any) -> Model:
    """An unfitted model with the options that say what it predicts."""
    options = model_options(dataset.options, estimator, dataset.user.model_options)
    return Model.of(recipe, estimator, monotone=dataset.user.monotone, **options)


def without_columns(model: Model, columns: Sequence[str]) -> Model:
    """A copy of an unfitted candidate that drops these columns before it chooses any features."""
    recipe = copy.copy(model.recipe)
    at = next((number for number, step in enumerate(recipe.steps) if not isinstance(step, _PREPARING)), 0)
    recipe.steps = [*recipe.steps[:at], Drop(list(columns)), *recipe.steps[at:]]
    return copy.copy(model).set_params(recipe=recipe)


def shut_out(dataset: Dataset) -> set[str]:
    """The columns that the table has gained since `fit` wrote the recipe that it now runs."""
    roles = dataset.roles
    if not (dataset.user.is_chosen_from_data and roles.steps and isinstance(roles.steps[0], Keep)):
        return set()
    kept = as_selector(roles.steps[0].columns)
    if kept.kind != "cols":
        return set()
    return set(dataset.frame.columns) - {*kept.named(), dataset.target, roles.time, roles.group, roles.id}


def _first_steps(dataset: Dataset, leaks: Sequence[str]) -> list[Step]:
    """`drop`, `missing`, `categorical` and the audit's leaks become steps, so that they travel with the recipe."""
    roles = dataset.roles
    drops = [step for step in roles.steps if isinstance(step, Drop)]
    gone: set[str | None] = {name for step in drops for name in as_selector(step.columns).named()}
    gone |= {roles.time, roles.group, roles.id, roles.weight, roles.exposure, *shut_out(dataset)}
    choosing = (Drop, Keep) if dataset.user.is_chosen_from_data else (Drop,)
    code = as_code([step for step in roles.steps if not isinstance(step, choosing)])
    unwanted = sorted(name for name in {*dataset.dropped, *leaks} - gone if name in dataset.frame.columns)
    for name in unwanted:
        if repr(name) in code:
            cause = option("drop") + " leaves out"
            if name not in dataset.dropped:
                cause = "leaks. To keep it, pass " + option("keep_leak", name)
            raise FoldwiseError(f"The recipe uses column {name!r}, which " + cause + ".")
    codes = columns_for("categorical", dataset.options.categorical, dataset.frame.columns)
    if dataset.target in codes:
        remedy = option("task", "multiclass")
        raise FoldwiseError(option("categorical") + " is for features. For a target of codes, pass " + remedy + ".")
    formulas = {name: col(name).as_text() for name in codes if name not in {*gone, *unwanted}}
    formulas = {name: formula for name, formula in formulas.items() if as_code(formula) not in code}
    steps: list[Step] = []
    if unwanted:
        steps.append(Drop(unwanted))
    steps += _cleaning(dataset, {*gone, *unwanted})
    if formulas:
        steps.append(Derive(formulas))
    return steps


def _cleaning(dataset: Dataset, gone: set[str | None]) -> list[Step]:
    """A `Clean` step, unless the user's recipe has one that knows every missing marker."""
    markers, own = dataset.spelling.markers, [step for step in dataset.roles.steps if isinstance(step, Clean)]
    if own and set(markers) <= {marker for step in own for marker in as_list(step.missing)}:
        return []
    verbatim = [name for name in dataset.spelling.verbatim if name not in gone and name != dataset.target]
    return [Clean(everything() - verbatim if verbatim else everything(), missing=list(markers) or ())]
