"""scikit-learn's histogram gradient boosting as plain arrays.

Its compiled predictor follows child and feature indices without looking, so every one is checked here first.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.models.boosters import known_categories, set_categories
from foldwise.program.limits import MAX_WIDTH
from foldwise.program.values import Positions
from foldwise.store.archive import require

_NODE_FIELDS = (
    *("value", "count", "gain", "depth", "is_leaf", "left", "right"),
    *("feature_idx", "num_threshold", "missing_go_to_left", "is_categorical", "bitset_idx"),
)
# scikit-learn's own limits: a set of categories is 8 words of 32 bits, and one bin is kept for missing values.
_BITSET_WORDS = 8
_MOST_CATEGORIES = 255


def trees_of(model: Any) -> dict[str, Any]:
    """The trees of a fitted `HistGradientBoosting*` estimator, as plain arrays."""
    trees = [tree for iteration in model._predictors for tree in iteration]
    nodes = np.concatenate([tree.nodes for tree in trees])
    return {
        "baseline": model._baseline_prediction,
        "categories": known_categories(model),
        "node_counts": np.array([len(tree.nodes) for tree in trees]),
        "nodes": {name: nodes[name] for name in _NODE_FIELDS},
        "bitset_counts": np.array([len(tree.raw_left_cat_bitsets) for tree in trees]),
        "bitsets": np.concatenate([tree.raw_left_cat_bitsets for tree in trees]),
    }


def restore_trees(model: Any, saved: Mapping[str, Any]) -> None:
    """Gives an estimator, which has its public attributes, the private ones that it needs to predict."""
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    node_counts, bitset_counts = (saved[name].astype(np.int64) for name in ("node_counts", "bitset_counts"))
    nodes = np.zeros(len(saved["nodes"]["value"]), PREDICTOR_RECORD_DTYPE)
    for name in _NODE_FIELDS:
        nodes[name] = saved["nodes"][name]
    bitsets = np.ascontiguousarray(saved["bitsets"], np.uint32)
    require(bitsets.shape[1:] == (_BITSET_WORDS,), "a tree's category sets have the wrong size")
    require(_adds_up(node_counts, len(nodes), least=1), "the trees' sizes do not add up")
    require(_adds_up(bitset_counts, len(bitsets), least=0), "the trees' category sets do not add up")
    _restore_inputs(model, saved["categories"])
    _check_nodes(nodes, node_counts, bitset_counts, model._n_features, len(saved["categories"]))

    by_tree = zip(
        np.split(nodes, node_counts.cumsum()[:-1]), np.split(bitsets, bitset_counts.cumsum()[:-1]), strict=True
    )
    trees = [TreePredictor(tree_nodes, tree_bitsets, tree_bitsets) for tree_nodes, tree_bitsets in by_tree]
    each = model.n_trees_per_iteration_
    require(saved["baseline"].shape == (1, each) and len(trees) % each == 0, "the trees do not match the classes")
    model._predictors = [trees[start : start + each] for start in range(0, len(trees), each)]
    model._baseline_prediction = saved["baseline"].astype(np.float64)
    model._loss = model._get_loss(sample_weight=None)
    model.warm_start = False  # the training bins are not saved, so a new fit starts afresh


def _adds_up(counts: Positions, total: int, least: int) -> bool:
    return bool(counts.ndim == 1 and ((least <= counts) & (counts <= total)).all() and counts.sum() == total)


def _check_nodes(
    nodes: np.ndarray, node_counts: Positions, bitset_counts: Positions, features: int, categorical: int
) -> None:
    splits = np.flatnonzero(nodes["is_leaf"] == 0)
    tree = np.repeat(np.arange(len(node_counts)), node_counts)[splits]
    end = node_counts.cumsum()[tree]
    children = np.stack([nodes["left"][splits], nodes["right"][splits]]) + (end - node_counts[tree])
    # Children that come after their parent cannot form a loop.
    require(((splits < children) & (children < end)).all(), "a tree points outside itself")
    require(np.bincount(children.ravel()).max(initial=0) <= 1, "a tree's node has two parents")
    feature = nodes["feature_idx"][splits]
    require(((feature >= 0) & (feature < features)).all(), "a tree reads a feature that does not exist")
    in_range = (feature < categorical) & (nodes["bitset_idx"][splits] < bitset_counts[tree])
    require(in_range[nodes["is_categorical"][splits] != 0].all(), "a tree reads a category set that does not exist")


def _restore_inputs(model: Any, categories: list[Any]) -> None:
    """Rebuilds what the estimator knows of its features."""
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

    width = model._n_features = model.n_features_in_
    require(type(width) is int and 0 < width <= MAX_WIDTH, "the model has an impossible number of features")
    model._preprocessor = model._is_categorical_remapped = None
    known: list[Any] = []
    if categories:
        require(all(levels.ndim == 1 and len(set(levels)) == len(levels) for levels in categories), "categories repeat")
        require(max(map(len, categories)) <= _MOST_CATEGORIES, "a feature has too many categories")
        require(model.is_categorical_.shape == (width,), "the categories do not match the features")
        known = set_categories(model, categories)
    # The encoder moves the categorical features to the front.
    model._bin_mapper = _BinMapper()
    model._bin_mapper.is_categorical_ = (np.arange(width) < len(categories)).astype(np.uint8)
    model._bin_mapper.bin_thresholds_ = [levels for levels in known if levels is not None]
    require(len(model._bin_mapper.bin_thresholds_) == len(categories), "the categories do not match the features")
