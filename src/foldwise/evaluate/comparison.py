"""`compare` and `tune`: candidates scored on the same folds, with everything refitted in each."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.evaluate import baselines
from foldwise.evaluate.choice import Contest, paired_difference
from foldwise.evaluate.folds import Context, OnProgress, as_model, fit_folds, splits_of
from foldwise.evaluate.metrics import Metric, MetricChoice, check_metric
from foldwise.evaluate.result import Result, with_error
from foldwise.evaluate.validation import Validation, estimates, mean_and_error
from foldwise.models.defaults import default_estimator
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.models.splitter import Split
from foldwise.program.names import unused
from foldwise.program.target import TargetTransform
from foldwise.program.values import Floats
from foldwise.recipe.recipe import Recipe

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

_SHARED_ROLES = ("time", "horizon", "label_time", "group", "weight", "objective", "exposure")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Candidates cross-validated on the same folds. `comparison[name]` is one's `Validation`.

    Attributes:
        recommended: The simplest candidate within noise of the best.
        scores: By fold, what to expect of the recommended one. They allow for its having been chosen on these folds.
        failures: Why any candidate could not be fitted.
    """

    candidates: dict[str, Validation]
    best: Validation
    recommended: Validation
    scores: Floats
    failures: dict[str, str]
    beats_constant: bool

    @property
    def score(self) -> float:
        """The mean of `scores`."""
        return mean_and_error(self.scores)[0]

    @property
    def best_linear(self) -> Validation | None:
        """The linear candidate with the best score, if there is one."""
        linear = [found for found in self.candidates.values() if found.is_linear]
        return max(linear, key=lambda found: found.metric.sign * found.score, default=None)

    def __getitem__(self, name: str) -> Validation:
        if name not in self.candidates:
            raise FoldwiseError(
                self.failures.get(name) or f"No candidate {name!r}.{did_you_mean(name, self.candidates)}"
            )
        return self.candidates[name]

    def plot(self) -> "Chart":
        """Each candidate's paired difference from the best, with one standard error."""
        from foldwise.evaluate.charts import comparison_chart

        return comparison_chart(self.frame.to_dicts(), self.best.metric.name)

    def shown(self) -> pl.DataFrame:
        names = {"score": self.best.metric.name, "error": "±", "difference": "vs best", "difference_error": " ±"}
        return self.frame.drop("baseline").with_columns(pl.col("seconds").round(1).cast(str)).rename(names)


def compare(
    candidates: Any,
    X: Any,
    y: Any,
    *,
    models: Any = None,
    metric: MetricChoice | None = None,
    cv: Any = 5,
    positive: Any = None,
    target_transform: TargetTransform | None = None,
    jobs: int = 1,
    progress: OnProgress | None = None,
) -> Comparison:
    """Cross-validates candidates beside two baselines, and recommends the simplest within noise of the best.

    Args:
        candidates: One, a list, or a dict by name. Each is a recipe, a pair of a recipe and a model, or a pipeline.
        models: One, a list, or a dict by name, to try with each bare recipe: "linear", "trees" or an estimator.
        metric: A name, a scikit-learn scorer, or a function of `y_true` and `y_pred`. By default the objective's own.
        cv: A number of folds that respect the recipes' roles, or a scikit-learn splitter.
        jobs: How many processes fit the folds.

    Examples:
        >>> table = pl.DataFrame({"rooms": [1, 2, 3, 4] * 15, "door": [1, 2, 3] * 20})
        >>> table = table.with_columns(rent=200.0 * pl.col("rooms") + 10.0 * pl.col("door"))
        >>> recipes = {"by rooms": fw.Recipe([fw.Keep("rooms")]), "by door": fw.Recipe([fw.Keep("door")])}
        >>> fw.compare(recipes, table, "rent").best.name
        'by rooms'
    """
    named = {
        name: as_model(candidate, positive=positive, target_transform=target_transform)
        for name, candidate in _crossed(_named(candidates), _named(models) if models is not None else {}).items()
    }
    if not named:
        raise FoldwiseError("There are no candidates to compare.")
    return _compare(named, _shared_examples(named, X, y), metric, cv, jobs, progress)


def tune(
    candidate: Any,
    X: Any,
    y: Any,
    grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]],
    *,
    metric: MetricChoice | None = None,
    cv: Any = 5,
    positive: Any = None,
    target_transform: TargetTransform | None = None,
    jobs: int = 1,
    progress: OnProgress | None = None,
) -> Comparison:
    """Compares every combination of settings, building features once a fold for those that share a recipe.

    The grid's keys name a step's option (`onehot__min_count`) or the estimator's (`C`); a pipeline's longer names work
    too. Each candidate's `settings` holds its own.

    Examples:
        >>> from sklearn.linear_model import Ridge
        >>> table = pl.DataFrame({"rooms": [1, 2, 3, 4] * 15, "door": [1, 2, 3] * 20})
        >>> table = table.with_columns(rent=200.0 * pl.col("rooms") + 10.0 * pl.col("door"))
        >>> fw.tune((fw.Recipe([fw.Scale()]), Ridge()), table, "rent", {"alpha": [0.1, 100]}).best.settings
        {'alpha': 0.1}
    """
    model = as_model(candidate, positive=positive, target_transform=target_transform)
    examples = model.examples(X, y)
    recipes: dict[str, Recipe] = {}
    named, settings, taken = {}, {}, set[str]()
    for chosen in ParameterGrid(grid):
        name = unused(", ".join(f"{key}={value!r}" for key, value in chosen.items()) or "defaults", taken)
        named[name], settings[name] = _with_settings(model, chosen, recipes, examples), chosen
    _check_roles(named)
    return _compare(named, examples, metric, cv, jobs, progress, settings)


def _named(items: Any) -> dict[str, Any]:
    if isinstance(items, Mapping):
        return dict(items)
    taken: set[str] = set()
    is_many = isinstance(items, list) or (isinstance(items, tuple) and not isinstance(items[0], Recipe))
    return {unused(_name_of(item), taken): item for item in (items if is_many else [items])}


def _name_of(item: Any) -> str:
    if isinstance(item, Recipe):
        return "+".join(dict.fromkeys(step.name or type(step).__name__ for step in item.steps)) or "raw"
    if isinstance(item, tuple):
        return ", ".join(map(_name_of, item))
    if hasattr(item, "steps"):
        return _name_of((item[0], getattr(item, "default", None) or item[-1]))
    return item if isinstance(item, str) else type(item).__name__


def _crossed(candidates: dict[str, Any], models: dict[str, Any]) -> dict[str, Any]:
    crossed: dict[str, Any] = {}
    for name, candidate in candidates.items():
        if models and isinstance(candidate, Recipe):
            crossed |= {f"{name}, {kind}": (candidate, model) for kind, model in models.items()}
        else:
            crossed[name] = candidate
    return crossed


def _with_settings(model: Model, chosen: dict[str, Any], recipes: dict[str, Recipe], examples: Examples) -> Model:
    (recipe_name, recipe), (estimator_name, estimator) = model.steps[0], model.steps[-1]
    if model.default:
        estimator = default_estimator(model.default, examples.outcome, len(examples), recipe.seed)
    for_recipe, for_estimator = {}, {}
    for key, value in chosen.items():
        if (option := key.removeprefix(f"{recipe_name}__")) in recipe.get_params():
            for_recipe[option] = value
        elif (option := key.removeprefix(f"{estimator_name}__")) in estimator.get_params():
            for_estimator[option] = value
        else:
            known = [*estimator.get_params(), *recipe.get_params()]
            raise FoldwiseError(f"Neither the recipe nor the model has a setting {key!r}.{did_you_mean(option, known)}")
    identity = repr({option: id(value) for option, value in for_recipe.items()})
    recipe = recipes.setdefault(identity, copy.copy(recipe).set_params(**for_recipe))
    steps = [(recipe_name, recipe), *model.steps[1:-1], (estimator_name, clone(estimator).set_params(**for_estimator))]
    return copy.copy(model).set_params(steps=steps, default=None if for_estimator else model.default)


def _check_roles(models: Mapping[str, Model]) -> None:
    for role in _SHARED_ROLES:
        if len({getattr(model.recipe, role) for model in models.values()}) > 1:
            raise FoldwiseError(f"The candidates differ in {role}=, so their scores would not be comparable.")


def _shared_examples(models: Mapping[str, Model], X: Any, y: Any) -> Examples:
    _check_roles(models)
    if len({(model.positive, model.target_transform) for model in models.values()}) > 1:
        raise FoldwiseError("The candidates differ in positive= or target_transform=. Compare each kind on its own.")
    # An estimator of the user's own, or a stated task, says most about what the target is.
    return max(models.values(), key=lambda model: (bool(model.recipe.task), not model.default)).examples(X, y)


def _compare(
    models: dict[str, Model],
    examples: Examples,
    metric_name: MetricChoice | None,
    cv: Any,
    jobs: int,
    progress: OnProgress | None,
    settings: Mapping[str, dict[str, Any]] | None = None,
) -> Comparison:
    metric, roles = check_metric(examples, metric_name), next(iter(models.values())).recipe
    splits = splits_of(roles, examples, cv)
    candidates, errors = validate(models, examples, splits, metric, jobs, progress)
    if settings:
        candidates = {name: replace(found, settings=settings[name]) for name, found in candidates.items()}
    return comparison_of(candidates, errors, splits)


def validate(
    models: Mapping[str, Model],
    examples: Examples,
    splits: Sequence[Split],
    metric: Metric,
    jobs: int = 1,
    progress: OnProgress | None = None,
    contexts: Sequence[Context] | None = None,
) -> tuple[dict[str, Validation], dict[str, ValueError]]:
    """Each model's cross-validation, and the error of each that cannot be fitted."""
    folds, errors = fit_folds(models, examples, splits, jobs, progress, contexts)
    held_out = [examples.take(test) for _, test in splits]
    return {
        name: Validation.of(name, models[name], examples, held_out, fitted, metric, {})
        for name, fitted in folds.items()
    }, errors


def comparison_of(
    candidates: dict[str, Validation], errors: Mapping[str, ValueError], splits: Sequence[Split], use: str | None = None
) -> Comparison:
    """Ranks candidates that were cross-validated on these splits. `use` names one to recommend whatever its score."""
    if not candidates:
        raise next(iter(errors.values()))
    first = next(iter(candidates.values()))
    metric, examples = first.metric, first.examples
    baseline_scores = _baselines(candidates, examples, splits, first.held_out, metric)
    simplest_first = sorted(candidates.values(), key=lambda found: (found.complexity, -metric.sign * found.score))
    choice = Contest({found.name: found.scores for found in simplest_first}, baseline_scores["constant"], metric.sign)
    best, recommended = candidates[choice.ranking[0]], candidates[use or choice.recommended]
    scores = recommended.scores if use else choice.scores_after_choosing(recommended.name)
    verdicts = dict.fromkeys(choice.within_noise, "within noise") | {best.name: "best", recommended.name: "recommended"}
    rows = [
        _row(found.name, found.scores, best, found.width, found.seconds, verdicts.get(found.name, "worse"))
        for found in map(candidates.__getitem__, choice.ranking)
    ]
    rows += [_row(name, own, best, int(name != "constant"), None, "baseline") for name, own in baseline_scores.items()]
    population = estimates(first.model.recipe)
    lines = [
        f"{metric.name} over {len(splits)} folds of {len(examples):,} rows, estimating {population}.",
        f"Recommended: {recommended.name}, {with_error(recommended.score, recommended.error)}.",
    ]
    if scores is not recommended.scores:
        lines.append(f"Allowing for the luck in that choice, expect {with_error(*mean_and_error(scores))}.")
    lines += [
        f"{name!r} was already fitted. Its score is that of its settings, fitted afresh in each fold."
        for name, found in candidates.items()
        if found.model.__sklearn_is_fitted__()
    ]
    lines += [f"Could not fit {name}: {error}" for name, error in errors.items()]
    failures = {name: str(error) for name, error in errors.items()}
    summary, frame = "\n".join(lines), pl.DataFrame(rows)
    return Comparison(summary, frame, candidates, best, recommended, scores, failures, choice.beats_constant)


def _baselines(
    candidates: Mapping[str, Validation],
    examples: Examples,
    splits: Sequence[Split],
    held_out: Sequence[Examples],
    metric: Metric,
) -> dict[str, Floats]:
    predicted, time = {}, next(iter(candidates.values())).model.recipe.time
    if names := list(dict.fromkeys(name for found in candidates.values() for name in found.columns if name != time)):
        column, by_column = baselines.best_column(examples, splits, names)
        predicted[f"one column: {column}"] = by_column
    predicted["constant"] = baselines.constant(examples, splits)
    return {name: np.array(list(map(metric, held_out, folds))) for name, folds in predicted.items()}


def _row(
    name: str, scores: Floats, best: Validation, width: int, seconds: float | None, verdict: str
) -> dict[str, Any]:
    return {
        "candidate": name,
        **dict(zip(("score", "error"), mean_and_error(scores), strict=True)),
        **dict(zip(("difference", "difference_error"), paired_difference(scores, best.scores), strict=True)),
        "columns": width,
        "seconds": seconds,
        "verdict": verdict,
        "baseline": verdict == "baseline",
    }
