"""From a model's fitted recipe, estimator and options to the `Predictor` that every engine runs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.models import pipelines
from foldwise.models.linear import Linear, is_linear
from foldwise.models.opaque import Opaque
from foldwise.models.predictor import Predictor, Stage
from foldwise.models.trees import Trees
from foldwise.program.builders import from_input
from foldwise.program.program import Program
from foldwise.program.target import checked_exposure

if TYPE_CHECKING:
    from foldwise.models.predicting import PredictingPipeline


def predictor_of(model: "PredictingPipeline") -> Predictor:
    """A fitted model's predictions, as expressions of the raw columns."""
    recipe, estimator, target = model.recipe, pipelines.last_stage(model.steps), model.outcome
    features = pipelines.features_seen(recipe, estimator)
    stage, positions = _stage(model, estimator, features)
    exposures = [from_input(column) for column in recipe.fitted_.inputs if column.name == target.exposure]
    is_own = bool(model.default) or hasattr(estimator, "as_stage")
    is_floored = (is_own and target.non_negative) if model.non_negative is None else model.non_negative
    own_columns = estimator.added_columns(features) if hasattr(estimator, "added_columns") else {}
    return Predictor(
        features,
        stage,
        target,
        positions,
        model.threshold,
        recipe.tables_,
        baseline=model.baseline,
        scale=model.scale,
        exposure=checked_exposure(*exposures) if exposures else None,
        non_negative=is_floored,
        mean_ratio=math.prod(model.mean_ratios_),
        calibration=model.calibration_,
        intervals=model.intervals_,
        added=own_columns,
    ).simplified()


def _stage(model: "PredictingPipeline", estimator: Any, features: Program) -> tuple[Stage, list[int]]:
    """The estimator as expressions, and the position among the target's classes of each one that it knows."""
    target, trees = model.outcome, getattr(model, "trees_", None)
    # An estimator that a Model fitted may know the classes by their positions. One that scikit-learn fitted never does.
    labels = getattr(model, "labels_", range(len(target.classes)) if hasattr(model, "outcome_") else target.classes)
    classes = trees.classes if trees else classes_of(estimator, labels)
    positions = [list(labels).index(label) for label in classes]
    if hasattr(estimator, "as_stage"):
        return estimator.as_stage(features), positions
    if is_linear(estimator) and features.numeric:
        return Linear.of(estimator), positions
    layout = getattr(model, "layout_", None) or pipelines.layout_seen(model.recipe, estimator, features)
    opaque = Opaque(estimator, layout, classes)
    if not hasattr(model, "trees_"):
        trees = Trees.of(opaque, features)
    return trees or opaque, positions


def classes_of(estimator: Any, labels: Sequence[Any]) -> tuple[Any, ...]:
    """The labels that a fitted estimator knows, in its own order."""
    return tuple(np.asarray(getattr(estimator, "classes_", sorted(labels))).tolist()) if labels else ()
