"""`Model`: a recipe and an estimator, fitted and shipped together."""

from typing import Any

from sklearn.pipeline import Pipeline

from foldwise.recipe.recipe import Recipe


class Model(Pipeline):
    """A scikit-learn pipeline of a recipe and an estimator."""

    @property
    def recipe(self) -> Recipe:
        return self.steps[0][1]

    @property
    def estimator(self) -> Any:
        return self.steps[-1][1]
