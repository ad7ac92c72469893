"""Reading a pipeline that scikit-learn fitted, which keeps no record of what its estimator was given."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from foldwise.models.boosters import library_of
from foldwise.program.builders import from_input
from foldwise.program.program import Program
from foldwise.recipe.recipe import Recipe


def last_stage(steps: Sequence[tuple[str, Any]]) -> Any:
    """What follows the recipe, as one estimator. Samplers, as in imbalanced-learn, act only in training."""
    *between, last = steps[1:]
    between = [(name, x) for name, x in between if x not in (None, "passthrough") and not hasattr(x, "fit_resample")]
    return Pipeline([*between, last]) if between else last[1]


def features_seen(recipe: Recipe, estimator: Any) -> Program:
    """The recipe's features, after any `keep=` columns that a frame brought to the estimator."""
    program, inputs = recipe.fitted_.program, {column.name: column for column in recipe.fitted_.inputs}
    count = max(getattr(estimator, "n_features_in_", 0) - len(program.names), 0)
    named = [name for name in list(getattr(estimator, "feature_names_in_", ()))[:count] if name in inputs]
    kept = named if len(named) == count else [name for name in recipe.carried(False) if name in inputs][:count]
    if not kept:
        return program
    return Program((*kept, *program.names), (*(from_input(inputs[name]) for name in kept), *program.outputs))


def layout_seen(recipe: Recipe, estimator: Any, features: Program, kind: str | None = None) -> str:
    """The kind of table that the estimator takes, where the rows to predict are of this `kind`."""
    if recipe.output == "sparse":
        return "sparse"
    if features.numeric and library_of(estimator) in ("lightgbm", "xgboost"):
        return "numpy"  # they take a category as its code, and LightGBM cannot read those of Polars
    chosen = getattr(recipe, "_sklearn_output_config", {}).get("transform", "default")
    if output := recipe.output or (kind if chosen == "default" else chosen):
        return output
    return "polars" if hasattr(estimator, "feature_names_in_") or not features.numeric else "numpy"
