"""What a model needs of its features, and the kinds of column that it may be given."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from foldwise.errors import FoldwiseError, listed

Family = Literal["linear", "trees", "distance"]
Kind = Literal["number", "category", "ordered", "date", "text", "id", "constant", "keep", "drop"]

_TREE_MODULES = ("sklearn.tree", "sklearn.ensemble", "lightgbm", "xgboost", "catboost")
_LINEAR_MODULES = ("sklearn.linear_model", "sklearn.discriminant_analysis")


@dataclass(frozen=True)
class Needs:
    family: Family
    takes_nulls: bool = False
    takes_categories: bool = False  # native categoricals, rather than their codes


def needs_of(model: Any) -> Needs:
    """An estimator of unknown make gets "distance": filled, scaled numbers, which any model accepts."""
    if isinstance(model, str) and model in get_args(Family):
        return Needs(model, model == "trees", model == "trees")  # type: ignore[arg-type]
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise FoldwiseError(f"model must be one of {listed(get_args(Family))} or an estimator, not {model!r}")
    if isinstance(model, Pipeline):
        return needs_of(model[-1])
    if hasattr(model, "cv") and hasattr(model, "estimator"):
        return needs_of(model.estimator)
    module, name = type(model).__module__, type(model).__name__
    if module.startswith(_TREE_MODULES) and not name.startswith(("Voting", "Stacking")):
        native = name.startswith(("HistGradientBoosting", "LGBM")) or getattr(model, "enable_categorical", False)
        return Needs("trees", not module.startswith("sklearn") or get_tags(model).input_tags.allow_nan, native)
    return Needs("linear" if module.startswith(_LINEAR_MODULES) or name.startswith("LinearSV") else "distance")
