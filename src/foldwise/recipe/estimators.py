"""scikit-learn's boosted trees applied to one vector, without the per-call cost of its checks and threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foldwise.program.values import Floats

# A leaf's value, or (feature, threshold, left, right, the side for a missing value, the side for each known category).
_Tree = Any
_NODE_FIELDS = [
    *("is_leaf", "value", "feature_idx", "num_threshold", "left", "right"),
    *("missing_go_to_left", "is_categorical", "bitset_idx"),
]
_LOSSES_WITH_PLAIN_SCORES = ("log_loss", "squared_error", "absolute_error", "quantile")


def is_boosted(cls: type) -> bool:
    return cls.__module__.startswith("sklearn.") and cls.__name__.startswith("HistGradientBoosting")


def tree_scorer(model: Any) -> Callable[[Floats], Floats] | None:
    """A function from one row's features to its raw scores: a number, the log odds, or a score for each class.

    None unless the model is fitted boosted trees whose scores mean that. The function keeps no state.
    """
    if not is_boosted(type(model)) or model.loss not in _LOSSES_WITH_PLAIN_SCORES:
        return None
    categories = model._preprocessor.named_transformers_["encoder"].categories_ if model._preprocessor else []
    if any(levels.dtype.kind not in "biuf" for levels in categories):
        return None  # it learned a frame's labels, and a vector holds codes
    # The trees number the categorical features first.
    order = np.argsort(~model.is_categorical_, kind="stable").tolist() if categories else range(model.n_features_in_)
    forests = [[_nested(tree, order, categories) for tree in trees] for trees in zip(*model._predictors, strict=True)]
    starts = list(zip(forests, model._baseline_prediction[0].tolist(), strict=True))

    def scores(features: Floats) -> Floats:
        values = features.tolist()
        return np.array([_sum_of_leaves(forest, values, baseline) for forest, baseline in starts])

    return scores


def _sum_of_leaves(forest: list[_Tree], values: list[float], total: float) -> float:
    for node in forest:
        while node.__class__ is tuple:
            feature, threshold, left, right, missing, by_category = node
            value = values[feature]
            if by_category is not None:
                node = by_category.get(value, missing)
            else:
                node = left if value <= threshold else right if value > threshold else missing
        total += node
    return total


def _nested(tree: Any, order: Any, categories: list[Any]) -> _Tree:
    built: dict[int, _Tree] = {}
    # Children come after their parents.
    for position, node in reversed(list(enumerate(tree.nodes[_NODE_FIELDS].tolist()))):
        is_leaf, value, feature, threshold, left, right, missing_goes_left, is_categorical, bitset = node
        if is_leaf:
            built[position] = value
            continue
        left, right, by_category = built[left], built[right], None
        if is_categorical:
            words = tree.raw_left_cat_bitsets[bitset].tolist()
            by_category = {
                level: left if words[code // 32] >> code % 32 & 1 else right
                for code, level in enumerate(categories[feature].tolist())
                if level == level
            }
        built[position] = (order[feature], threshold, left, right, left if missing_goes_left else right, by_category)
    return built[0]
