"""The half of `Model` that predicts. It runs one Program, which `compiling.py` builds from the fitted parts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from foldwise.engines.frames import is_pandas, native_table, to_polars
from foldwise.engines.sources import is_spark, open_source
from foldwise.errors import FoldwiseError
from foldwise.models import outputs, pipelines
from foldwise.models.availability import only_if
from foldwise.models.calibration import Recalibration
from foldwise.models.compiling import predictor_of
from foldwise.models.given import numbered
from foldwise.models.info import ModelInfo
from foldwise.models.intervals import Intervals
from foldwise.models.linear import Linear
from foldwise.models.opaque import Opaque, refuse_nulls
from foldwise.models.outputs import beside, streamed
from foldwise.models.predictor import Predictor
from foldwise.program.expression import Expr
from foldwise.program.target import Target, TargetTransform, infer_task
from foldwise.program.values import Floats
from foldwise.recipe.recipe import Recipe

if TYPE_CHECKING:
    from onnx import ModelProto


class PredictingPipeline(Pipeline):
    """The methods by which a `Model` predicts. A pipeline that scikit-learn fitted has only the defaults below."""

    steps: list[tuple[str, Any]]
    default: str | None
    positive: Any
    target_transform: TargetTransform | None
    threshold: float | None
    baseline: str | None
    scale: str | None
    non_negative: bool | None

    outcome_: Target
    info_: ModelInfo
    mean_ratios_: tuple[float, ...] = ()  # from the training rows, and then from held-out ones
    calibration_: Recalibration | None = None
    intervals_: Intervals | None = None

    @property
    def recipe(self) -> Recipe:
        """The first step, which makes the features."""
        return self.steps[0][1]

    @property
    def estimator(self) -> Any:
        """The last step, which predicts."""
        return self.steps[-1][1]

    def predict(self, X: Any) -> Any:
        """Each row's class, as the training labels spelt it, or its number."""
        predictor = self._predictor_for(X)
        predicted = self._run([predictor.prediction], X)[:, 0]
        return np.array(self.outcome.classes)[predicted.astype(np.intp)] if self.outcome.classes else predicted

    def _check_probabilities(self) -> str | None:
        if self.__sklearn_is_fitted__():
            gives = self.gives_probabilities
        else:
            may_give = bool(self.default) or hasattr(self.estimator, "predict_proba")
            gives = self._estimator_kind() != "regressor" and may_give
        return None if gives else f"{self._estimator_name} gives no probabilities."

    @only_if(_check_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        responses = self._predictor_for(X).responses
        return self._run([responses[position] for position in np.argsort(self.outcome.classes)], X)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The class or the number for one row, given as a dict with None for missing values."""
        predictor = self.predictor
        predicted, classes = predictor.row_prediction(row).item(), predictor.target.classes
        if math.isnan(predicted):
            return self.predict([row]).item()  # which names the null feature
        return classes[int(predicted)] if classes else predicted

    def predict_proba_one(self, row: Mapping[str, Any]) -> dict[Any, float]:
        """The probability of each class for one row."""
        predictor = self.predictor
        probabilities = predictor.row_responses(row).tolist()
        if not predictor.gives_probabilities or math.isnan(sum(probabilities)):
            self.predict_proba([row])  # which says why there are none
        return dict(zip(predictor.target.classes, probabilities, strict=False))

    def predictions_one(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The computed columns of `predictions` for one row, such as `prediction`, `lower` and `upper`."""
        names, function = self.predictor.row_columns
        columns = dict(zip(names, function(row).tolist(), strict=True))
        if math.isnan(columns["prediction"]):
            self.predict([row])  # which names the null feature
        elif classes := self.predictor.target.classes:
            columns["prediction"] = classes[int(columns["prediction"])]
        return columns

    def predictions(self, X: Any) -> Any:
        """A Polars frame of the `id` and `keep` columns that X has, `prediction`, and `probability_<class>` columns.

        With `interval`, it has `lower` and `upper` too. A LazyFrame stays lazy, and a Spark frame gives a Spark frame.
        """
        X = native_table(X)
        if isinstance(X, pl.LazyFrame):
            return streamed(self.predictions, X)
        predictor, rows = self._predictor_for(X), X if is_spark(X) else to_polars(X)
        carried = [name for name in self.recipe.carried(True, rows.columns) if name in rows.columns]
        if is_spark(rows):
            return outputs.on_spark(predictor, rows, carried)
        columns = predictor.columns
        results = outputs.as_series(predictor.target.classes, list(columns), self._run(list(columns.values()), rows))
        return beside(list(map(rows.get_column, carried)), results)

    def to_sql(self, table: str, dialect: str = "duckdb") -> str:
        """One SELECT of what `predictions` gives, for a linear model or trees. `recipe.to_sql` gives the features."""
        if not self.has_sql:
            raise FoldwiseError(
                f"SQL can predict with a linear model or trees, not with this {self._estimator_name}. "
                "It can compute the features."
            )
        return outputs.as_sql(self.predictor, self.recipe, table, dialect)

    def to_onnx(self) -> "ModelProto":
        """An ONNX graph from the raw columns to those of `predictions`, for a linear model or trees."""
        from foldwise.engines.onnx import to_onnx

        if not self.has_sql:
            name = type(self.estimator).__name__
            raise FoldwiseError(f"ONNX can predict with a linear model or trees, not with this {name}.")
        fitted = self.recipe.fitted_
        return to_onnx(outputs.labelled_columns(self.predictor), fitted.program, fitted.lineage)

    # For the parts of foldwise that train and score many models.

    def predict_raw(self, X: Any) -> Floats:
        """Each row's number, or its probability of each class in the order of `outcome.classes`."""
        responses = self._run(self._predictor_for(X).responses, X)
        return responses if self.outcome.classes else responses[:, 0]

    def predict_positions(self, X: Any) -> Floats | None:
        """The position of each row's class, where an opaque estimator decides; otherwise `predict_raw` tells."""
        predictor = self._predictor_for(X)
        return self._run([predictor.prediction], X)[:, 0] if predictor.estimator_decides else None

    @cached_property
    def predictor(self) -> Predictor:
        """The Program from the raw columns to the predictions."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Model is not fitted yet. Call fit first.")
        return predictor_of(self)

    def _predictor_for(self, X: Any) -> Predictor:
        """An opaque estimator in a pipeline that scikit-learn fitted gets the kind of frame that came in."""
        predictor = self.predictor
        if not isinstance(predictor.stage, Opaque) or hasattr(self, "layout_") or not is_pandas(X, "DataFrame"):
            return predictor
        layout = pipelines.layout_seen(self.recipe, predictor.stage.estimator, predictor.features, "pandas")
        return replace(predictor, stage=replace(predictor.stage, layout=layout))

    def _run(self, results: Sequence[Expr], X: Any) -> Floats:
        names, features = [column.name for column in self.recipe.fitted_.inputs], self.predictor.features
        if is_spark(X):
            raise FoldwiseError("An array would bring every row to the driver. For a Spark frame, call predictions.")
        source = open_source(X, self.recipe.tables_, names)
        values = source.run(numbered(results), "numpy", [])
        if np.isnan(values).any() and features.numeric:
            refuse_nulls(source.run(features, "sparse", []), features, self._estimator_name)
        return values

    @property
    def columns(self) -> list[str]:
        """The input columns that predictions read: those of the features, and any exposure."""
        names = [column.name for column in self.predictor.features.inputs]
        return list(dict.fromkeys([*names, *filter(None, [self.outcome.exposure])]))

    @property
    def outcome(self) -> Target:
        """What the fitted model predicts."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Model is not fitted yet. Call fit first.")
        if hasattr(self, "outcome_"):
            return self.outcome_
        classes = tuple(np.asarray(getattr(self.estimator, "classes_", ())).tolist())
        return Target(infer_task(is_numeric=not classes, has_two_values=len(classes) == 2), classes)

    @property
    def linear(self) -> Linear | None:
        """The coefficients, if it is a linear model."""
        return stage if isinstance(stage := self.predictor.stage, Linear) else None

    @property
    def has_sql(self) -> bool:
        """Whether the estimator is operations, as linear models and imported trees are."""
        return not isinstance(self.predictor.stage, Opaque)

    @property
    def gives_probabilities(self) -> bool:
        """Whether the fitted model has `predict_proba`."""
        return self.predictor.gives_probabilities

    @property
    def _estimator_name(self) -> str:
        """Its class's name, even if a file was loaded without it."""
        return getattr(self.estimator, "class_name", type(self.estimator).__name__).rpartition(".")[2]

    def _is(self, kind: Callable[[Any], bool]) -> bool:
        return not self.default and hasattr(self.estimator, "__sklearn_tags__") and kind(self.estimator)

    def _estimator_kind(self) -> str | None:
        """Whether it is a "classifier" or a "regressor", if the fit, the estimator or an option tells."""
        task = self.outcome_.task if hasattr(self, "outcome_") else getattr(self.recipe, "task", None)
        has_objective = getattr(self.recipe, "objective", None) or getattr(self.recipe, "exposure", None)
        if task == "regression" or has_objective or self.target_transform or self._is(is_regressor):
            return "regressor"
        has_classes = task or self.positive is not None or self.threshold is not None or self._is(is_classifier)
        return "classifier" if has_classes else None

    def __sklearn_is_fitted__(self) -> bool:
        if not hasattr(self.recipe, "fitted_"):
            return False
        # A default model's last step is "passthrough" until it is fitted, so scikit-learn would ask only the recipe.
        return hasattr(self, "outcome_") or (not self.default and super().__sklearn_is_fitted__())

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("predictor", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "predictor"}
