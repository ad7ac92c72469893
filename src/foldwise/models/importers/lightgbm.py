"""LightGBM's trees, read from its text format."""

from typing import Any

import numpy as np

from foldwise.models.importers.imported import ImportedTrees, LinkName, no_null_ranges
from foldwise.program.builders import where
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.trees import LEAF, Tree, TreeEnsemble
from foldwise.program.values import Floats

LIGHTGBM_CLASSES = frozenset({"LGBMClassifier", "LGBMRegressor"})
_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "log"),
    **dict.fromkeys(("binary", "cross_entropy"), "logit"),
    "multiclass": "softmax",
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything of this size or less as zero
# A split's `decision_type` holds two flags, and above them what counts as missing.
_CATEGORICAL = 1
_DEFAULT_LEFT = 2
_NOTHING_IS_MISSING = 0
_ZERO_IS_MISSING = 1


def read_lightgbm(model: Any) -> ImportedTrees | None:
    """The trees of one of the `LIGHTGBM_CLASSES`, up to the best iteration if it stopped early."""
    text = model.booster_.model_to_string().partition("\nend of trees")[0]
    header, *sections = map(_fields, text.split("\nTree="))
    objective, *options = header.get("objective", "custom").split()
    is_linear = any(section.get("is_linear") == "1" for section in sections)
    if objective not in _LINKS or "sqrt" in options or is_linear or not sections:
        return None
    outputs = int(header["num_tree_per_iteration"])
    scale = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    if "average_output" in header:
        scale /= len(sections) // outputs
    null_ranges = no_null_ranges(int(header["max_feature_idx"]) + 1)
    trees = [_tree(section, scale, number % outputs, null_ranges) for number, section in enumerate(sections)]
    ensemble = TreeEnsemble.of(trees, np.zeros(outputs), null_ranges)
    categorical = np.unique(ensemble.columns[np.isnan(ensemble.thresholds)]).tolist()
    return ImportedTrees(ensemble, _LINKS[objective], dict.fromkeys(categorical, _truncated))


def _fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _tree(fields: dict[str, str], scale: float, output: int, null_ranges: Floats) -> Tree:
    """Also marks in `null_ranges` the columns whose zeros are missing."""

    def numbers(name: str, dtype: type = np.int64) -> Any:
        return np.array(fields.get(name, "").split(), dtype)

    columns, thresholds, kinds = numbers("split_feature"), numbers("threshold", float), numbers("decision_type")
    leaf_values = numbers("leaf_value", float) * scale
    by_category, missing = kinds & _CATEGORICAL != 0, kinds >> 2
    null_ranges[columns[~by_category & (missing == _ZERO_IS_MISSING)]] = -_ZERO, _ZERO
    # Where nothing is missing, a null is read as zero.
    null_left = np.where(missing == _NOTHING_IS_MISSING, thresholds >= 0, kinds & _DEFAULT_LEFT != 0) & ~by_category

    bits = np.unpackbits(numbers("cat_threshold").astype("<u4").view(np.uint8), bitorder="little")
    starts = 32 * numbers("cat_boundaries")
    sets = zip(np.flatnonzero(by_category).tolist(), thresholds[by_category].astype(int), strict=True)
    categories = {node: np.flatnonzero(bits[starts[index] : starts[index + 1]]).tolist() for node, index in sets}

    beside_zero = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    thresholds = np.where(np.abs(thresholds) <= _ZERO, beside_zero, thresholds)
    # It numbers leaves apart from splits, as ~leaf. Here they follow the splits.
    left, right = (np.where(x < 0, len(columns) + ~x, x) for x in (numbers("left_child"), numbers("right_child")))
    by_node = (np.append(x, np.full(len(leaf_values), LEAF)) for x in (columns, thresholds, null_left, left, right))
    columns, thresholds, null_left, left, right = by_node
    values = np.append(np.zeros(len(kinds)), leaf_values)
    return Tree(columns, thresholds, null_left, left, right, values, categories, output)


def _truncated(feature: Expr) -> Expr:
    """A number names the category of its whole part."""
    return feature if feature.type is Type.CATEGORY else where(feature > -1, feature.abs().floor(), None)
