"""Fitting many models on the same folds, with each recipe's features built once a fold."""

import copy
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from foldwise.errors import FoldwiseError
from foldwise.models.examples import Examples
from foldwise.models.linear import is_linear
from foldwise.models.model import Model
from foldwise.models.splitter import Split, splitter
from foldwise.models.training import Training
from foldwise.program.values import Floats, Positions
from foldwise.recipe.recipe import Recipe

OnProgress = Callable[[int, int], None]  # how many fits are done, and of how many
Context = Callable[[], AbstractContextManager[None]]  # within which a fold is fitted, in whichever process


@dataclass(frozen=True, eq=False)
class Fold:
    """A model that was fitted without some rows, with its predictions for them."""

    model: Model
    predicted: Floats
    decided: Floats | None  # the positions of the classes, if they do not follow from `predicted`
    seconds: float
    training_rows: int


def as_model(candidate: Any, **options: Any) -> Model:
    """A recipe, a pair of a recipe and an estimator, or a pipeline, as a `Model` with the options that are not None."""
    if isinstance(candidate, Recipe):
        model = Model.of(candidate)
    elif isinstance(candidate, tuple) and len(candidate) == 2 and isinstance(candidate[0], Recipe):
        model = Model.of(*candidate)
    elif isinstance(candidate, Pipeline) and isinstance(candidate[0], Recipe):
        model = copy.copy(candidate) if isinstance(candidate, Model) else Model(list(candidate.steps))
    else:
        raise FoldwiseError(
            "Expected a Recipe, a pair of a Recipe and an estimator, or a Pipeline that starts with a Recipe, "
            f"not a {type(candidate).__name__}."
        )
    return model.set_params(**{name: value for name, value in options.items() if value is not None})


def splits_of(recipe: Recipe, examples: Examples, cv: Any) -> list[Split]:
    """The training and test rows of each fold. `cv` is as in scikit-learn, but a number of folds respects the roles."""
    if cv is None or isinstance(cv, Integral):
        roles = splitter(recipe) if cv is None else splitter(recipe, int(cv))
        return list(roles.split(examples.frame, examples.target or examples.y))
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise FoldwiseError(f"cv is a number of folds, a splitter, or pairs of training and test rows, not {cv!r}.")
    if not hasattr(cv, "split"):
        return [(_among(examples, train), _among(examples, test)) for train, test in cv]
    groups = examples.frame[recipe.group].to_numpy() if recipe.group else None
    return list(cv.split(examples.frame, examples.y, groups))


def _among(examples: Examples, rows: ArrayLike) -> Positions:
    """Rows of the table that was given, by position or by mask, as positions among its examples."""
    rows = np.asarray(rows)
    return np.flatnonzero(np.isin(examples.rows, np.flatnonzero(rows) if rows.dtype == bool else rows))


def fit_folds(
    models: Mapping[str, Model],
    examples: Examples,
    splits: Sequence[Split],
    jobs: int = 1,
    progress: OnProgress | None = None,
    contexts: Sequence[Context] | None = None,
) -> tuple[dict[str, list[Fold]], dict[str, ValueError]]:
    """Each model's folds, and the error of each that cannot be fitted. Models that hold one recipe object share it."""
    tasks = [
        delayed(_fit_fold_within)(context, group, examples, split)
        for group in by_recipe(models)
        for split, context in zip(splits, contexts or [nullcontext] * len(splits), strict=True)
    ]
    folds: dict[str, list[Fold]] = {name: [] for name in models}
    failures: dict[str, ValueError] = {}
    for done, fitted in enumerate(in_processes(tasks, jobs), 1):
        for name, fold in fitted.items():
            if isinstance(fold, Fold):
                folds[name].append(fold)
            else:
                failures.setdefault(name, fold)
        if progress:
            progress(done, len(tasks))
    return {name: found for name, found in folds.items() if name not in failures}, failures


def by_recipe(models: Mapping[str, Model]) -> list[dict[str, Model]]:
    """The models in groups that hold one recipe object."""
    groups: dict[int, dict[str, Model]] = defaultdict(dict)
    for name, model in models.items():
        groups[id(model.recipe)][name] = model
    return list(groups.values())


def in_processes(tasks: Iterable[Any], jobs: int) -> Iterator[Any]:
    """The results of joblib's delayed tasks, in order."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A worker stopped")  # joblib replaces one that has grown; no work is lost
            yield from Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None)(tasks)
    except BrokenProcessPool as error:
        raise FoldwiseError(
            "A process that fitted a fold was killed, most likely for memory. Use fewer jobs."
        ) from error


def _fit_fold_within(
    context: Context, models: Mapping[str, Model], examples: Examples, split: Split
) -> Mapping[str, Fold | ValueError]:
    with context():
        return _fit_fold(models, examples, split)


def _fit_fold(models: Mapping[str, Model], examples: Examples, split: Split) -> Mapping[str, Fold | ValueError]:
    started = time.perf_counter()
    try:
        training = Training(next(iter(models.values())).recipe, examples.take(split[0]))
    except ValueError as error:
        return dict.fromkeys(models, error)
    shared, held_out = time.perf_counter() - started, examples.frame[split[1]]
    folds: dict[str, Fold | ValueError] = {}
    previous = None
    for name, model in models.items():
        started = time.perf_counter()
        try:
            fitted = copy.copy(model)._fit_estimator(training, _continued(previous, model, training))
            predicted, decided = fitted.predict_raw(held_out), fitted.predict_positions(held_out)
            folds[name] = Fold(fitted, predicted, decided, shared + time.perf_counter() - started, len(split[0]))
            previous = fitted.estimator
        except ValueError as error:
            folds[name] = error
    return folds


def _continued(previous: Any, model: Model, training: Training) -> Any:
    """A linear model fitted from the previous one's solution, which its one minimum allows; or None for any other."""
    estimator = model.estimator
    if model.default or model.monotone or type(previous) is not type(estimator) or not is_linear(estimator):
        return None
    if not (hasattr(estimator, "warm_start") and previous.fit_intercept == estimator.fit_intercept):
        return None
    warm = clone(estimator).set_params(warm_start=True)
    warm.coef_, warm.intercept_ = previous.coef_.copy(), copy.copy(previous.intercept_)
    return training.fit(warm).set_params(warm_start=estimator.warm_start)
