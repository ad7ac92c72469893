"""What scikit-learn expects of a predictor, beyond `fit` and `predict`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from foldwise.engines.frames import open_frame
from foldwise.errors import FoldwiseError
from foldwise.models.availability import only_if
from foldwise.models.examples import Examples
from foldwise.models.predicting import PredictingPipeline
from foldwise.models.training import input_tags
from foldwise.program.values import Floats


class CompatiblePipeline(PredictingPipeline):
    """The methods and tags by which scikit-learn's searches, scorers and checks use a `Model`."""

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. Setting the estimator, or one of its options, ends the default's own choice of it."""
        if not (isinstance(self.default, str) or hasattr(self, "trees_")):
            return super().set_params(**params)
        name = self.steps[-1][0]
        if self.default and "default" not in params and any(key.partition("__")[0] == name for key in params):
            if isinstance(params.get(name, self.estimator), str):
                raise FoldwiseError("A default model chooses its own settings. To set them, give it an estimator.")
            params["default"] = None
        if name in params or "steps" in params:
            self.__dict__.pop("trees_", None)  # they came from the estimator that goes
        return super().set_params(**params)

    @property
    def classes_(self) -> Any:
        """The labels of a fitted classifier, in the order of `predict_proba`'s columns."""
        if not (self.__sklearn_is_fitted__() and self.outcome.classes):
            raise AttributeError("Only a fitted classifier has classes_.")
        return np.sort(self.outcome.classes)

    def _check_margins(self) -> str | None:
        has_margins = not self.default and hasattr(self.estimator, "decision_function")
        if not has_margins or not self._check_probabilities():
            return "Only a Model without probabilities has decision_function, and only if its estimator has."
        return None

    @only_if(_check_margins)
    def decision_function(self, X: Any) -> Floats:
        """The estimator's margins, for the classes in sorted order."""
        predictor = self._predictor_for(X)
        margins = self._run(predictor.scores, X)
        if margins.shape[1] > 1:
            return margins
        first, second = (self.outcome.classes[position] for position in predictor.positions)
        return margins[:, 0] if first < second else -margins[:, 0]

    @only_if(PredictingPipeline._check_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, or R squared. By default y is the column of X that the model was trained on."""
        from sklearn.metrics import accuracy_score, r2_score

        if isinstance(X, np.ndarray):
            array = open_frame(X, list(self.recipe.feature_names_in_))
            X = {name: array.native_column(name) for name in array.names}
        if y is None and (y := self.recipe.fitted_.target) is None:
            raise FoldwiseError("score needs y, since the model was given its labels as a vector.")
        examples = Examples.of(X, y, self.outcome, sample_weight=sample_weight, new_classes=True)
        predicted = self._run([self._predictor_for(X).prediction], examples.frame)[:, 0]
        metric = accuracy_score if self.outcome.classes else r2_score
        return metric(examples.y, predicted, sample_weight=examples.weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = self._estimator_kind(), True
        tags.target_tags.multi_output = tags.input_tags.sparse = False
        tags.input_tags.string = True
        has_steps = bool(getattr(self.recipe, "steps", None))
        tags.input_tags.allow_nan = has_steps or self.default == "trees" or input_tags(self.estimator).allow_nan
        if tags.estimator_type == "classifier":
            tags.classifier_tags = replace(tags.classifier_tags or ClassifierTags(), multi_label=False)
        elif tags.estimator_type == "regressor":
            tags.regressor_tags = tags.regressor_tags or RegressorTags()
        return tags
