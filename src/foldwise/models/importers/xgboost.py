"""XGBoost's trees, read from its JSON format."""

import json
from typing import Any

import numpy as np

from foldwise.models.importers.imported import ImportedTrees, LinkName, float32_at_most, float32_below, no_null_ranges
from foldwise.program.expression import Expr
from foldwise.program.objectives import LINKS
from foldwise.program.operations import Type
from foldwise.program.trees import Tree, TreeEnsemble

XGBOOST_CLASSES = frozenset({"XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"})
_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "log"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logit"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}


def read_xgboost(model: Any, sparse: bool) -> ImportedTrees | None:
    """The trees of one of the `XGBOOST_CLASSES`, up to the best iteration if it stopped early."""
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    link = _LINKS.get(learner["objective"]["name"])
    missing = np.nan if model.missing is None else float(model.missing)
    has_two_markers = sparse and missing != 0 and not np.isnan(missing)
    if link is None or booster["name"] == "gblinear" or shape["num_target"] != "1" or has_two_markers:
        return None
    forest = booster.get("gbtree", booster)["model"]
    count = len(forest["trees"])
    if "best_iteration" in learner["attributes"]:
        count = forest["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    if not count or int(forest["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        return None
    weights = booster.get("weight_drop") or forest.get("weight_drop") or [1.0] * count
    trees = list(map(_tree, forest["trees"][:count], weights, forest["tree_info"]))

    # The intercept is saved as a prediction, except under softmax.
    intercept = np.array(json.loads(shape["base_score"]), np.float32).astype(np.float64)
    baseline = intercept if link == "softmax" else LINKS[link].forward(intercept)
    null_ranges = no_null_ranges(int(shape["num_feature"]))
    if sparse:
        null_ranges[:] = 0
    elif not np.isnan(missing):
        null_ranges[:] = np.nextafter(float32_below(missing), np.inf), float32_at_most(np.float32(missing))
    ensemble = TreeEnsemble.of(trees, np.broadcast_to(baseline, max(int(shape["num_class"]), 1)), null_ranges)
    categorical = np.unique(ensemble.columns[np.isnan(ensemble.thresholds)]).tolist()
    return ImportedTrees(ensemble, link, dict.fromkeys(categorical, _floored))


def _tree(tree: dict[str, Any], weight: float, output: int) -> Tree:
    conditions = np.array(tree["split_conditions"], np.float32)  # thresholds, and at leaves values
    sets = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    categories = {node: tree["categories"][start : start + size] for node, start, size in sets}
    # Its categories go right, so those splits are mirrored.
    mirrored = np.isin(np.arange(len(conditions)), list(categories))
    return Tree(
        columns=tree["split_indices"],
        thresholds=float32_below(conditions),
        null_left=np.array(tree["default_left"], bool) != mirrored,
        left=np.where(mirrored, tree["right_children"], tree["left_children"]),
        right=np.where(mirrored, tree["left_children"], tree["right_children"]),
        values=conditions.astype(np.float64) * weight,
        categories=categories,
        output=output,
    )


def _floored(feature: Expr) -> Expr:
    """A number names the category of its whole part, and a negative one names none."""
    return feature if feature.type is Type.CATEGORY else feature.floor()
