"""The blend of cross-validated candidates, made from the fold models that they have already paid for."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import median_high
from typing import Any

import numpy as np
from scipy.special import huber
from sklearn.base import clone

from foldwise.evaluate.folds import Fold
from foldwise.evaluate.validation import Validation
from foldwise.models.blend import Blend, can_blend
from foldwise.models.boosting.estimators import BoostedTrees
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.objectives import SquaredError, log_losses
from foldwise.program.program import Program
from foldwise.program.values import Floats
from foldwise.recipe.recipe import Recipe
from foldwise.steps.branches import SEPARATOR, Branches

BLEND = "blend"
_PORTIONS = 20  # weights are multiples of one over this
_WEIGHING_ROWS = 10_000  # of each fold
_ORDINARY_SHARE = 0.99  # of the errors, which count as their squares
_TINY = 1e-15

Weights = dict[str, float]  # by candidate, without those of weight 0


def blend_of(candidates: Mapping[str, Validation]) -> Validation | None:
    """The blend as one more candidate, or None if one of them deserves all the weight.

    The candidates share their folds, roles and options. Each fold is scored with weights from the other folds, or with
    a time from the earlier ones.
    """
    members = {name: found for name, found in candidates.items() if can_blend(found.folds[0].model.estimator)}
    if len(members) < 2:
        return None
    first = next(iter(members.values()))
    numbers = range(len(first.folds))
    if len(weights := _weights(members, numbers)) < 2:
        return None
    branches, folds = _branch_names(members), []
    for number, rows in zip(numbers, first.held_out, strict=True):
        others = numbers[:number] if first.model.recipe.time else [other for other in numbers if other != number]
        parts = {name: found.folds[number] for name, found in members.items()}
        fold_weights = _weights(members, others)
        model = _joined({name: parts[name].model for name in fold_weights}, fold_weights, branches)
        seconds = sum(parts[name].seconds for name in fold_weights)
        folds.append(Fold(model, model.predict_raw(rows.frame), None, seconds, first.folds[number].training_rows))
    blend = Blend([(branches[name], _settled(members[name]), weight) for name, weight in weights.items()])
    recipe = _side_by_side({branches[name]: members[name].model.recipe for name in weights})
    model = _with_parts(first.model, recipe, blend)
    return Validation.of(BLEND, model, first.examples, first.held_out, folds, first.metric, weights)


def _weights(members: Mapping[str, Validation], folds: Sequence[int]) -> Weights:
    """Gives one portion at a time to whichever member lowers the loss on these folds most (Caruana et al., 2004)."""
    names = list(members)
    if not folds:
        return dict.fromkeys(names, 1 / len(names))
    predictions, loss = _out_of_fold(list(members.values()), folds)
    total, portions = np.zeros(predictions.shape[1]), np.zeros(len(names))
    for count in range(1, _PORTIONS + 1):
        chosen = np.argmin([loss((total + own) / count) for own in predictions])
        total += predictions[chosen]
        portions[chosen] += 1
    return {name: float(share) for name, share in zip(names, portions / _PORTIONS, strict=True) if share}


def _out_of_fold(members: Sequence[Validation], folds: Sequence[int]) -> tuple[Floats, Callable[[Floats], float]]:
    """A row of predictions for each member, on the scale on which a blend averages them, and the loss of such a row."""
    parts: list[Examples] = [members[0].held_out[fold] for fold in folds]
    kept = [slice(None, None, len(part) // _WEIGHING_ROWS + 1) for part in parts]

    def pooled(by_fold: Sequence[Any]) -> Any:
        return np.concatenate([values[rows] for values, rows in zip(by_fold, kept, strict=True)])

    target, y = parts[0].outcome, pooled([part.for_estimator() for part in parts])
    weights = pooled([part.weights for part in parts])
    predictions = np.array([pooled([found.folds[fold].predicted for fold in folds]) for found in members])
    if target.classes:
        return predictions[:, np.arange(len(y)), y], lambda mean: log_losses(mean) @ weights
    if target.transform:
        predictions = np.log(np.maximum(predictions + (target.transform == "log1p"), _TINY))
    objective = target.objective
    if isinstance(objective, SquaredError):
        # Under squared error, the luck of a few outliers would decide the weights.
        far = np.quantile(np.abs(np.median(predictions, axis=0) - y), _ORDINARY_SHARE)
        return predictions, lambda mean: huber(far or np.inf, mean - y) @ weights
    return predictions, lambda mean: objective.loss(y[:, None], objective.link.forward(mean)[:, None]) @ weights


def _branch_names(members: Mapping[str, Validation]) -> dict[str, str]:
    """Each member's branch, which is named after the first member that has its recipe."""
    named: dict[int, str] = {}
    return {
        name: named.setdefault(id(found.model.recipe), re.sub(r"\W+", "_", name)) for name, found in members.items()
    }


def _settled(member: Validation) -> Any:
    """The member's estimator with its fold models' penalty, or their number of trees scaled to all the rows."""
    estimators = [fold.model.estimator for fold in member.folds]
    estimator = clone(estimators[-1])
    if isinstance(estimator, BoostedTrees):
        rounds = [
            fold.model.estimator.n_iter_ * np.sqrt(len(member.examples) / fold.training_rows) for fold in member.folds
        ]
        return estimator.set_params(early_stopping=False, max_iter=round(float(np.mean(rounds))))
    penalties = {"C", "alpha"} & estimator.get_params().keys()
    return estimator.set_params(**{name: median_high(getattr(each, name) for each in estimators) for name in penalties})


def _side_by_side(recipes: Mapping[str, Recipe]) -> Recipe:
    """One recipe of the steps with which they all start, and then a branch for the rest of each."""
    by_position = zip(*(recipe.steps for recipe in recipes.values()), strict=False)
    shared = [first for first, *_ in takewhile(lambda steps: all(x is steps[0] for x in steps), by_position)]
    branches = Branches({name: list(recipe.steps[len(shared) :]) for name, recipe in recipes.items()})
    return copy.copy(next(iter(recipes.values()))).set_params(steps=[*shared, branches])


def _joined(models: Mapping[str, Model], weights: Weights, branches: Mapping[str, str]) -> Model:
    """A fitted blend of models that were fitted on the same rows."""
    recipes = {branches[name]: model.recipe for name, model in models.items()}
    recipe, fitted = _side_by_side(recipes), [each.fitted_ for each in recipes.values()]
    features = Program(
        tuple(branch + SEPARATOR + name for branch, each in recipes.items() for name in each.fitted_.program.names),
        tuple(output for each in fitted for output in each.program.outputs),
    )
    lineage = tuple(entry for each in fitted for entry in each.lineage)
    recipe.fitted_ = replace(fitted[0], program=features, lineage=lineage, steps=tuple(recipe.steps), supervised=())
    blend = Blend([(branches[name], clone(model.estimator), weights[name]) for name, model in models.items()])
    fitted_blend = blend.of_fitted([model.estimator for model in models.values()], features)
    return _with_parts(next(iter(models.values())), recipe, fitted_blend)


def _with_parts(model: Model, recipe: Recipe, blend: Blend) -> Model:
    """A model with another's options and target."""
    return copy.copy(model).set_params(steps=[("recipe", recipe), ("model", blend)], default=None)
