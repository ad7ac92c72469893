"""`Model`: a recipe and an estimator, fitted and shipped together."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier, is_regressor

from foldwise.engines.frames import open_frame
from foldwise.errors import FoldwiseError, option
from foldwise.models import boosters
from foldwise.models.calibration import Recalibration, mean_ratio
from foldwise.models.compatibility import CompatiblePipeline
from foldwise.models.compiling import classes_of
from foldwise.models.conformal import fit_intervals
from foldwise.models.defaults import fit_default
from foldwise.models.examples import Examples
from foldwise.models.held_out import OutOfFold, cross_validated
from foldwise.models.intervals import check_level
from foldwise.models.linear import is_linear
from foldwise.models.monitoring import record_training
from foldwise.models.opaque import Opaque
from foldwise.models.training import Training
from foldwise.models.trees import VERIFIED_ROWS, Trees
from foldwise.program.objectives import SquaredError
from foldwise.program.roles import Task
from foldwise.program.target import Target, TargetTransform
from foldwise.program.values import Floats
from foldwise.recipe.recipe import Recipe

_MEAN_RATIO_ROWS = 50_000  # training rows whose totals `estimate_mean` makes agree


class Model(CompatiblePipeline):
    """A scikit-learn pipeline of a recipe and an estimator. Make one with `Model.of`, or get one from `fw.load`.

    Args:
        default: "linear" or "trees" makes `fit` build the estimator and choose its penalty or its number of trees.
        positive: The class that a binary model looks for; by default the last in sorted order. If the target has more
            than two classes, the model predicts this one against the rest.
        target_transform: "log" or "log1p" trains on that function of a numeric target. Predictions invert it.
        threshold: The probability of the positive class from which it is predicted; by default, the estimator decides.
        monotone: For trees, 1 for each column with which the prediction must not fall, or -1 if it must not rise.
        interval: The share of new rows, such as 0.9, that should lie between the `lower` and `upper` of `predictions`.
        recalibrate: Corrects a classifier's probabilities, if held-out rows show that to help.
        estimate_mean: With `target_transform`, predicts the mean, so that totals come out right. Merely inverting a
            logarithm gives about the median.
        non_negative: Whether a number below 0 becomes 0. By default it does if the estimator is a default one and no
            training row is negative.
        baseline: A feature from which the target is measured. The estimator learns `(y - baseline) / scale`.
        scale: A positive feature in whose units the target is measured.

    `interval`, `recalibrate` and `estimate_mean` learn from held-out rows, for which `fit` cross-validates.

    Examples:
        >>> import foldwise as fw
        >>> rows = {"hours": [1, 2, 3, 7, 8, 9], "passed": ["no", "no", "no", "yes", "yes", "yes"]}
        >>> fw.Model.of(fw.Recipe([fw.Scale()]), "linear").fit(rows, "passed").predict_one({"hours": 8})
        'yes'
    """

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        default: str | None = None,
        positive: Any = None,
        target_transform: TargetTransform | None = None,
        threshold: float | None = None,
        monotone: Mapping[str, int] | None = None,
        interval: float | None = None,
        recalibrate: bool = False,
        estimate_mean: bool = False,
        non_negative: bool | None = None,
        baseline: str | None = None,
        scale: str | None = None,
        transform_input: Any = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.default = default
        self.positive = positive
        self.target_transform = target_transform
        self.threshold = threshold
        self.monotone = monotone
        self.interval = interval
        self.recalibrate = recalibrate
        self.estimate_mean = estimate_mean
        self.non_negative = non_negative
        self.baseline = baseline
        self.scale = scale

    @classmethod
    def of(cls, recipe: Recipe, estimator: Any = None, **options: Any) -> Self:
        """The estimator is "linear", "trees" or any in scikit-learn's style; by default, what `auto` aims at."""
        if not isinstance(recipe, Recipe):
            raise FoldwiseError(f"Model.of takes a Recipe, as in fw.Recipe([...]), not a {type(recipe).__name__}.")
        if estimator is None:
            estimator = next((step.model for step in recipe.steps if hasattr(step, "model")), "linear")
        if isinstance(estimator, str):
            return cls([("recipe", recipe), ("model", "passthrough")], default=estimator, **options)
        return cls([("recipe", recipe), ("model", estimator)], **options)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learns from the rows that have a label and a weight above 0. y is a vector, or the name of a column of X."""
        return self._fit_examples(self.examples(X, y, sample_weight))

    def calibrate(self, X: Any, y: Any, predicted: ArrayLike | None = None) -> Self:
        """Learns a fitted model's `interval`, `recalibrate` or `estimate_mean` anew, from rows that it never saw.

        Args:
            predicted: In place of this model's predictions, those of models like it that never saw these rows, as in
                a backtest. For classes, it is what their `predict_proba` gave.
        """
        self._check_options(self.outcome)
        if not self._needs_held_out(self.outcome):
            raise FoldwiseError("There is nothing to calibrate. Set interval=, recalibrate= or estimate_mean= first.")
        held_out = Examples.of(X, y, self.outcome, weight=self.recipe.weight)
        self._forget_held_out()
        if predicted is None:
            return self._calibrate(held_out, self.predict_raw(held_out.frame))
        values, classes = np.asarray(predicted, np.float64), self.outcome.classes
        height = open_frame(X).height
        if values.shape != (shape := (height, len(classes)) if classes else (height,)):
            raise FoldwiseError(f"predicted should have the shape {shape}, not {values.shape}.")
        if not np.isfinite(values := values[held_out.rows]).all():
            raise FoldwiseError("predicted holds nulls for rows that have a label.")
        return self._calibrate(held_out, values[:, np.argsort(np.argsort(classes))] if classes else values)

    def examples(self, X: Any, y: Any, sample_weight: Any = None) -> Examples:
        """The rows that `fit` would learn from."""
        if y is None:
            raise FoldwiseError("A model requires y to be passed, but the target y is None.")
        recipe = self.recipe
        task: Task | None = recipe.task or ("regression" if self._is(is_regressor) else None)
        if self._is(is_classifier) and (recipe.objective or recipe.exposure):
            raise FoldwiseError(f"An objective or an exposure needs a regressor, not {self._estimator_name}.")
        examples = Examples.of(
            X,
            y,
            weight=recipe.weight,
            sample_weight=sample_weight,
            task=task,
            has_classes=self._is(is_classifier),
            positive=self.positive,
            transform=self.target_transform,
            objective=recipe.objective,
            exposure=recipe.exposure,
        )
        self._check_options(examples.outcome)
        return examples

    def _check_options(self, target: Target) -> None:
        if self.threshold is not None and target.task != "binary":
            raise FoldwiseError("A decision threshold is only for a binary target.")
        if isinstance(self.threshold, str):
            raise FoldwiseError(f"A Model's threshold is a probability. Give the rule {self.threshold!r} to fw.fit.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise FoldwiseError(f"A Model's threshold is a probability, from 0 to 1, not {self.threshold!r}.")
        if self.monotone and not isinstance(self.monotone, Mapping):
            raise FoldwiseError("monotone= gives each column its direction, as in {'income': -1, 'debt': 1}.")
        if self.interval is not None:
            check_level(self.interval)
            if target.classes:
                raise FoldwiseError(option("interval") + f" is for numbers, and this task is {target.task}.")
        if self.estimate_mean and not (target.transform and isinstance(target.objective, SquaredError)):
            needed = option("target_transform")
            raise FoldwiseError(option("estimate_mean", True) + " needs " + needed + " and the squared objective.")

    def _fit_examples(self, examples: Examples, out_of_fold: OutOfFold | None = None) -> Self:
        """Fits on these rows. `out_of_fold` saves the cross-validation that some options need."""
        out_of_fold = out_of_fold or self._out_of_fold(examples)
        self._fit_estimator(Training(self.recipe, examples))
        if out_of_fold is not None:
            self._calibrate(*out_of_fold)
        record_training(self, examples)
        return self

    def _fit_estimator(self, training: Training, fitted: Any = None) -> Self:
        """Takes the recipe from `training`, and fits the estimator on its features unless one is given."""
        if len(self.steps) != 2:
            raise FoldwiseError("A model is one recipe and one estimator. Move the steps between into the recipe.")
        self._check_options(training.examples.outcome)
        training = training.relative_to(self.baseline, self.scale)
        if fitted is None and self.default:
            fitted = fit_default(self.default, training, self.monotone)
        elif fitted is None:
            fitted = training.fit(clone(self.estimator, safe=False), self.monotone)
        labels, layout, features = training.labels(fitted), training.layout(fitted), training.recipe.fitted_.program
        if training.gives_frames and layout != "sparse":
            boosters.name_features(fitted, features)
            layout = "polars" if boosters.library_of(fitted) == "sklearn" else layout
        self.trees_ = None
        if not (hasattr(fitted, "as_stage") or is_linear(fitted)):
            rows = training.sample(fitted, VERIFIED_ROWS)
            self.trees_ = Trees.of(Opaque(fitted, layout, classes_of(fitted, labels)), features, rows)
        recipe = training.recipe
        if hasattr(fitted, "narrow_recipe"):
            recipe = fitted.narrow_recipe(recipe, self.scale)
        self.steps = [(self.steps[0][0], recipe), (self.steps[1][0], fitted)]
        self.outcome_, self.labels_, self.layout_ = training.examples.outcome, labels, layout
        self.mean_ratios_ = ()
        self._forget_held_out()
        if self.estimate_mean:
            sample = training.examples.sample(_MEAN_RATIO_ROWS)
            self.mean_ratios_ = (mean_ratio(sample, self.predict_raw(sample.frame)),)
        return self

    def _needs_held_out(self, target: Target) -> bool:
        return self.recalibrate if target.classes else self.interval is not None or self.estimate_mean

    def _out_of_fold(self, examples: Examples) -> OutOfFold | None:
        """Cross-validated predictions, if an option needs them."""
        is_needed = self._needs_held_out(examples.outcome)
        return cross_validated(self._fitted_copy, self.recipe, examples) if is_needed else None

    def _fitted_copy(self, examples: Examples) -> Self:
        return copy.copy(self)._fit_estimator(Training(self.recipe, examples))

    def _forget_held_out(self) -> None:
        self.mean_ratios_, self.calibration_, self.intervals_ = self.mean_ratios_[:1], None, None

    def _calibrate(self, held_out: Examples, predicted: Floats) -> Self:
        """Learns whatever the options want from held-out rows, given what `predict_raw` gave for them."""
        self._forget_held_out()
        if self.recalibrate and self.gives_probabilities:
            self.calibration_ = Recalibration.of(held_out, predicted)
        if self.estimate_mean:
            ratio, shift = mean_ratio(held_out, predicted), 1 if self.target_transform == "log1p" else 0
            self.mean_ratios_ = (math.prod(self.mean_ratios_), ratio)
            predicted = (predicted + shift) * ratio - shift
        if self.interval is not None:
            self.intervals_ = fit_intervals(self, self.interval, held_out, predicted)
        return self
