"""scikit-learn's gradient boosting, forests and single trees."""

from functools import partial
from typing import Any

import numpy as np

from foldwise.models.importers.imported import ImportedTrees, LinkName, float32_at_most, no_null_ranges
from foldwise.program.builders import locate, lookup
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.trees import LEAF, Tree, TreeEnsemble
from foldwise.program.values import Floats, Levels

_FAMILIES = ("HistGradientBoosting", "GradientBoosting", "RandomForest", "ExtraTrees", "DecisionTree", "ExtraTree")
SCIKIT_LEARN_CLASSES = frozenset(family + task for family in _FAMILIES for task in ("Classifier", "Regressor"))
_LINKS: dict[str, LinkName] = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "logit",  # of twice the score
    "MultinomialLogit": "softmax",
}


def read_scikit_learn(model: Any) -> ImportedTrees | None:
    """The trees of one of the `SCIKIT_LEARN_CLASSES`."""
    name = type(model).__name__
    if name.startswith("HistGradientBoosting"):
        return _histogram_boosting(model)
    return _boosting(model) if name.startswith("GradientBoosting") else _forest(model)


def _histogram_boosting(model: Any) -> ImportedTrees | None:
    link = _LINKS.get(type(model._loss.link).__name__)
    if link is None:
        return None
    columns, encoders = np.arange(model.n_features_in_), {}
    if model._preprocessor is not None:
        # Its encoder moves the categorical features to the front.
        columns = np.argsort(~model.is_categorical_, kind="stable")
        known = model._preprocessor.named_transformers_["encoder"].categories_
        encoders = {int(column): partial(_ordinal, levels) for column, levels in zip(columns, known, strict=False)}
    trees = [
        _histogram_tree(predictor, columns, output)
        for iteration in model._predictors
        for output, predictor in enumerate(iteration)
    ]
    return ImportedTrees(
        TreeEnsemble.of(trees, model._baseline_prediction, no_null_ranges(len(columns))), link, encoders
    )


def _histogram_tree(predictor: Any, columns: Any, output: int) -> Tree:
    nodes = predictor.nodes
    bits = np.unpackbits(predictor.raw_left_cat_bitsets.astype("<u4").view(np.uint8), axis=1, bitorder="little")
    by_category = np.flatnonzero((nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)).tolist()
    return Tree(
        columns=columns[nodes["feature_idx"]],
        thresholds=nodes["num_threshold"],
        null_left=nodes["missing_go_to_left"],
        left=np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        values=nodes["value"],
        categories={node: np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist() for node in by_category},
        output=output,
    )


def _ordinal(levels: Any, feature: Expr) -> Expr:
    """The feature's position among the levels that fit saw, or null for any other."""
    known = [level for level in levels.tolist() if level is not None and level == level]
    if feature.type is Type.CATEGORY and all(isinstance(level, str) for level in known):
        position = {level: number for number, level in enumerate(known)}
        return lookup(feature.retyped(Type.NUMBER), [position.get(label, np.nan) for label in feature.params["labels"]])
    found = locate(feature.retyped(Type.NUMBER), Levels((np.array(known, np.float64),)))
    return lookup(found, [*range(len(known)), np.nan])


def _boosting(model: Any) -> ImportedTrees | None:
    link_class = type(model._loss.link).__name__
    if model.init not in (None, "zero") or link_class not in _LINKS:
        return None
    scale = 2 if link_class == "HalfLogitLink" else 1
    baseline = scale * model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    trees = [
        _tree(estimator.tree_, scale * model.learning_rate * estimator.tree_.value[:, 0], output)
        for iteration in model.estimators_
        for output, estimator in enumerate(iteration)
    ]
    return ImportedTrees(TreeEnsemble.of(trees, baseline, no_null_ranges(model.n_features_in_)), _LINKS[link_class])


def _forest(model: Any) -> ImportedTrees | None:
    estimators = getattr(model, "estimators_", [model])
    classes = len(getattr(model, "classes_", ()))
    has_categories = any(np.any(getattr(estimator, "is_categorical_", None)) for estimator in estimators)
    if model.n_outputs_ != 1 or classes == 1 or has_categories:
        return None
    first = 1 if classes == 2 else 0
    trees = [_tree(estimator.tree_, estimator.tree_.value[:, 0, first:] / len(estimators)) for estimator in estimators]
    baseline = np.zeros(max(classes - first, 1))
    return ImportedTrees(TreeEnsemble.of(trees, baseline, no_null_ranges(model.n_features_in_)), "identity")


def _tree(tree: Any, values: Floats, output: int = 0) -> Tree:
    thresholds = float32_at_most(tree.threshold)
    return Tree(
        tree.feature, thresholds, tree.missing_go_to_left, tree.children_left, tree.children_right, values, {}, output
    )
