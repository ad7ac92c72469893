"""`Model`: a recipe and an estimator, fitted and shipped together."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit, softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame, to_polars
from foldwise.engines.row import compile_row
from foldwise.engines.sources import open_source
from foldwise.errors import FoldwiseError
from foldwise.program.names import portable
from foldwise.program.program import Program
from foldwise.program.roles import Task
from foldwise.program.values import Floats
from foldwise.recipe.defaults import fit_default
from foldwise.recipe.estimators import row_predictor
from foldwise.recipe.linear import Linear, is_linear
from foldwise.recipe.outcome import Examples, Outcome, TargetTransform
from foldwise.recipe.profile import Profile
from foldwise.recipe.recipe import Recipe
from foldwise.recipe.training import Layout, Training, check_nulls

_DERIVED = ("linear", "_scores", "_row_function", "_classes_with_probabilities", "outcome")


class Model(Pipeline):
    """A scikit-learn pipeline of a recipe and an estimator. Make one with `Model.of`, or get one from `fw.load`.

    Args:
        default: "linear" or "trees" makes `fit` build the estimator and choose its penalty or its number of trees.
        positive: The class that a binary model looks for; by default the last in sorted order. If the target has more
            than two classes, the model predicts this one against the rest.
        target_transform: "log" or "log1p" trains on that function of a numeric target. Predictions invert it.
        threshold: The probability of the positive class from which it is predicted; by default, the likelier class is.
    """

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        default: str | None = None,
        positive: Any = None,
        target_transform: TargetTransform | None = None,
        threshold: float | None = None,
        transform_input: Any = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.default = default
        self.positive = positive
        self.target_transform = target_transform
        self.threshold = threshold

    @classmethod
    def of(cls, recipe: Recipe, estimator: Any = None, **options: Any) -> Self:
        """The estimator is "linear", "trees" or any in scikit-learn's style; by default, what `auto` aims at."""
        if estimator is None:
            estimator = next((step.model for step in recipe.steps if hasattr(step, "model")), "linear")
        if isinstance(estimator, str):
            return cls([("recipe", recipe), ("model", "passthrough")], default=estimator, **options)
        return cls([("recipe", recipe), ("model", estimator)], **options)

    @property
    def recipe(self) -> Recipe:
        return self.steps[0][1]

    @property
    def estimator(self) -> Any:
        return self.steps[-1][1]

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Learns from the rows that have a label. The target y is a vector, or the name of a column of X."""
        return self.learn(self.examples(X, y))

    def predict(self, X: Any) -> Any:  # type: ignore[override]
        """Each row's class, as the training labels spelt it, or its number."""
        expected, outcome = self.expect(X), self.outcome
        return np.array(outcome.classes)[outcome.decide(expected, self.threshold)] if outcome.classes else expected

    def predict_proba(self, X: Any) -> Floats:  # type: ignore[override]
        """A column for each of `classes_`."""
        order = np.argsort(self._classes_with_probabilities)
        return self.expect(X)[:, order]

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The class or the number for one row, given as a dict with None for missing values."""
        expected, classes = self._row_function(row), self.outcome.classes
        if not classes:
            return expected[0]
        return classes[expected.index(max(expected)) if self.threshold is None else expected[1] >= self.threshold]

    def predict_proba_one(self, row: Mapping[str, Any]) -> dict[Any, float]:
        """The probability of each class for one row."""
        return dict(zip(self._classes_with_probabilities, self._row_function(row), strict=True))

    def predictions(self, X: Any) -> Any:
        """A Polars frame of the `id` and `keep` columns that X has, `prediction`, and `probability_<class>` columns.

        A LazyFrame stays lazy.
        """
        if isinstance(X, pl.LazyFrame):
            return streamed(self.predictions, X)
        frame, outcome = to_polars(X), self.outcome
        expected = self.expect(frame) if frame.height else np.zeros((0, len(outcome.classes) or 1))
        if outcome.classes:
            columns = [pl.Series("prediction", outcome.classes).gather(outcome.decide(expected, self.threshold))]
            names = [f"probability_{name}" for name in outcome.labels if self.gives_probabilities]
            columns += map(pl.Series, names, expected.T)
        else:
            columns = [pl.Series("prediction", expected.ravel())]
        carried = [name for name in self.recipe.carried(True, frame.columns) if name in frame.columns]
        return pl.DataFrame([*map(frame.get_column, carried), *columns])

    def to_sql(self, table: str, dialect: str = "duckdb") -> str:
        """One SELECT of what `predictions` gives, for a linear model. `model.recipe.to_sql` gives the features."""
        from foldwise.engines.sql import to_sql

        if self.linear is None:
            name = type(self.estimator).__name__
            raise FoldwiseError(f"SQL can predict with a linear model, not with {name}. It can compute the features.")
        outputs, carried = self.linear.predictions(self.outcome, self.threshold), self.recipe.carried(with_id=True)
        program = Program(tuple(portable(outputs, carried)), tuple(outputs.values()))
        lineage = tuple(entry for history in self.recipe.fitted_.lineage for entry in history)
        return to_sql(program, table, dialect, carried, self.recipe.tables or {}, [lineage] * len(outputs))

    # For the parts of foldwise that train and score many models.

    def examples(self, X: Any, y: Any) -> Examples:
        if y is None:
            raise FoldwiseError("A model requires y to be passed, but the target y is None.")
        options = {"weight": self.recipe.weight, "positive": self.positive, "transform": self.target_transform}
        examples = None if self._stated_task() else Examples.of(X, y, **options)
        if examples is None or (not examples.outcome.classes and self._is(is_classifier)):
            examples = Examples.of(X, y, task=self._stated_task() or "multiclass", **options)
        return examples

    def learn(self, examples: Examples) -> Self:
        self.train(Training(self.recipe, examples))
        batch = Batch.of(open_frame(examples.frame), {})
        self.profile_ = tuple(Profile.of(column, batch) for column in self.recipe.fitted_.program.inputs)
        return self

    def train(self, training: Training, fitted: Any = None) -> Self:
        """Takes the recipe from `training`, and fits the estimator on its features unless one is given."""
        if len(self.steps) != 2:
            raise FoldwiseError("A model is one recipe and one estimator. Move the steps between into the recipe.")
        if self.threshold is not None and training.examples.outcome.task != "binary":
            raise FoldwiseError("A decision threshold is only for a binary target.")
        if fitted is None:
            fitted = fit_default(self.default, training) if self.default else None
            fitted = training.fit(training.prepared(self.estimator)) if fitted is None else fitted
        self.steps = [(self.steps[0][0], training.recipe), (self.steps[1][0], fitted)]
        self.outcome_, self.layout_ = training.examples.outcome, training.layout(fitted)
        return self

    @property
    def columns(self) -> list[str]:
        """The input columns that the features read."""
        return list(dict.fromkeys(column.name for column in self.recipe.fitted_.program.inputs))

    @property
    def layout(self) -> Layout | None:
        """How the estimator takes its features; None if scikit-learn fitted the pipeline and its steps pass them on."""
        return getattr(self, "layout_", None)

    @cached_property
    def linear(self) -> Linear | None:
        self._check_fitted()
        is_direct = len(self.steps) == 2 and is_linear(self.estimator)
        return Linear.of(self.recipe.fitted_.program, self.estimator) if is_direct else None

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def expect(self, X: Any) -> Floats:
        """Each row's number, or its probability of each of `outcome.classes`."""
        if self.linear is None and self.layout is None:
            return self.from_features(Pipeline(self.steps[:-1]).transform(X))
        fitted = self.recipe.fitted_
        source = open_source(X, self.recipe.tables or {}, [column.name for column in fitted.inputs])
        if self.linear is not None and not np.isnan(scores := source.run(self._scores, "numpy", [])).any():
            return self.from_scores(scores)
        features = source.run(fitted.program, self.layout or "sparse", [])
        check_nulls(features, fitted.program, self.estimator)
        return self.from_features(features)

    def from_scores(self, scores: Floats) -> Floats:
        if not self.outcome.classes:
            return self.outcome.inverse(scores[:, 0])
        return self._for_every_class(expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1))

    def from_features(self, features: Any) -> Floats:
        if not self.outcome.classes:
            return self.outcome.inverse(np.asarray(self.estimator.predict(features), dtype=np.float64))
        if self.gives_probabilities:
            return self._for_every_class(self.estimator.predict_proba(features))
        # These rank the rows and pick the class as the estimator does, but are never shown as probabilities.
        scores = self.estimator.decision_function(features)
        return self.from_scores(scores.reshape(len(scores), -1))

    def _for_every_class(self, probabilities: Floats) -> Floats:
        """A rare class may be absent from the rows of one fold."""
        if probabilities.shape[1] == len(self.outcome.classes):
            return probabilities
        widened = np.zeros((len(probabilities), len(self.outcome.classes)))
        widened[:, self.estimator.classes_] = probabilities
        return widened

    @cached_property
    def outcome(self) -> Outcome:
        self._check_fitted()
        classes = tuple(np.asarray(getattr(self.estimator, "classes_", ())).tolist())
        task: Task = "regression" if not classes else "binary" if len(classes) == 2 else "multiclass"
        return getattr(self, "outcome_", None) or Outcome(task, classes)

    @cached_property
    def _scores(self) -> Program:
        assert self.linear is not None
        return self.linear.scores()

    @cached_property
    def _row_function(self) -> Callable[[Mapping[str, Any]], list[float]]:
        """`expect` for one row, in plain Python where the estimator allows it."""

        def as_batch(row: Mapping[str, Any]) -> list[float]:
            return self.expect([row]).ravel().tolist()

        def by_scores(row: Mapping[str, Any]) -> list[float]:
            scores = score(row).tolist()
            return link(scores) if scores[0] == scores[0] else as_batch(row)  # which names the null feature

        def by_trees(row: Mapping[str, Any]) -> list[float]:
            expected = trees(features(row))
            return expected.tolist() if outcome.classes else [float(outcome.inverse(expected))]

        outcome, features = self.outcome, self.recipe.transform_one
        if self.linear is not None:
            score, link = compile_row(self._scores, self.recipe.tables or {}), _link(outcome)
            return by_scores
        trees: Any = row_predictor(self.estimator) if len(self.steps) == 2 else None
        return as_batch if trees is None else by_trees

    def _stated_task(self) -> Task | None:
        return self.recipe.task or ("regression" if self._is(is_regressor) else None)

    def _is(self, kind: Callable[[Any], bool]) -> bool:
        return not self.default and hasattr(self.estimator, "__sklearn_tags__") and kind(self.estimator)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Model is not fitted yet. Call fit first.")

    @cached_property
    def _classes_with_probabilities(self) -> tuple[Any, ...]:
        if not (self.outcome.classes and self.gives_probabilities):
            raise FoldwiseError(f"{type(self.estimator).__name__} gives no probabilities.")
        return self.outcome.classes

    # What scikit-learn expects of a predictor.

    @property
    def classes_(self) -> Any:
        if not (self.__sklearn_is_fitted__() and self.outcome.classes):
            raise AttributeError("Only a fitted classifier has classes_.")
        return np.sort(self.outcome.classes)

    @property
    def decision_function(self) -> Any:
        raise AttributeError("A Model has predict_proba instead, whose classes are in sorted order.")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:  # type: ignore[override]
        """Accuracy, or R squared."""
        from sklearn.metrics import accuracy_score, r2_score

        examples = Examples.of(X, y, self.outcome)
        expected, weight = self.expect(examples.frame), None if sample_weight is None else sample_weight[examples.rows]
        if self.outcome.classes:
            return accuracy_score(examples.y, self.outcome.decide(expected, self.threshold), sample_weight=weight)
        return r2_score(examples.y, expected, sample_weight=weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.recipe, "fitted_") and (hasattr(self, "outcome_") or super().__sklearn_is_fitted__())

    def __setattr__(self, name: str, value: Any) -> None:
        for derived in _DERIVED:
            self.__dict__.pop(derived, None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in _DERIVED}


def streamed(function: Callable[[pl.DataFrame], pl.DataFrame], rows: pl.LazyFrame) -> pl.LazyFrame:
    """Applies a function that treats each row alone, one batch at a time."""
    schema = function(rows.collect_schema().to_frame()).schema
    return rows.map_batches(
        function, schema=schema, streamable=True, predicate_pushdown=False, projection_pushdown=False
    )


def _link(outcome: Outcome) -> Callable[[Sequence[float]], list[float]]:
    """From one row's scores to its probabilities, or to its number."""

    def logistic(scores: Sequence[float]) -> list[float]:
        odds = math.exp(min(scores[0], 700.0))
        return [1 / (1 + odds), odds / (1 + odds)]

    def normalised(scores: Sequence[float]) -> list[float]:
        largest = max(scores)
        total = sum(odds := [math.exp(score - largest) for score in scores])
        return [share / total for share in odds]

    if outcome.task == "regression":
        return lambda scores: [float(outcome.inverse(scores[0]))]
    return logistic if outcome.task == "binary" else normalised
