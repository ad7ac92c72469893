"""CatBoost's symmetric trees on numeric features, read from its JSON format."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.models.importers.imported import ImportedTrees, LinkName, float32_at_most, no_null_ranges
from foldwise.program.trees import LEAF, Tree, TreeEnsemble

CATBOOST_CLASSES = frozenset({"CatBoostClassifier", "CatBoostRegressor"})
_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "log"),
    **dict.fromkeys(("Logloss", "CrossEntropy"), "logit"),
    "MultiClass": "softmax",
}


def read_catboost(model: Any) -> ImportedTrees | None:
    """The trees of one of the `CATBOOST_CLASSES`."""
    link = _LINKS.get(model.get_all_params()["loss_function"].partition(":")[0])
    others = model.get_cat_feature_indices() + model.get_text_feature_indices() + model.get_embedding_feature_indices()
    if link is None or others:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        saved = json.loads(path.read_bytes())
    if not saved.get("oblivious_trees"):
        return None
    features = saved["features_info"]["float_features"]
    null_left = np.array([feature["nan_value_treatment"] != "AsTrue" for feature in features])
    scale, bias = saved["scale_and_bias"]
    trees = [_tree(tree, null_left, scale) for tree in saved["oblivious_trees"]]
    baseline = np.broadcast_to(bias or 0.0, np.shape(trees[0].values)[1])
    return ImportedTrees(TreeEnsemble.of(trees, baseline, no_null_ranges(len(features))), link)


def _tree(tree: dict[str, Any], null_left: Any, scale: float) -> Tree:
    """Every node at one depth has the same split. The last split gives the highest bit of a leaf's number."""
    splits = (tree["splits"] or [])[::-1]
    leaves = 2 ** len(splits)
    repeats = [*(2**depth for depth in range(len(splits))), leaves]
    columns = np.repeat([*(split["float_feature_index"] for split in splits), LEAF], repeats)
    borders = np.array([*(split["border"] for split in splits), 0], np.float32)
    left = np.where(columns == LEAF, LEAF, 2 * np.arange(len(columns)) + 1)
    values = np.pad(np.reshape(tree["leaf_values"], (leaves, -1)) * scale, [(leaves - 1, 0), (0, 0)])
    return Tree(columns, float32_at_most(borders).repeat(repeats), null_left[columns], left, left + 1, values)
