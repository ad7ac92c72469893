"""Building the `tree_ensemble` operation on a model's features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.program.expression import Expr, apply, literal
from foldwise.program.program import is_one_hot
from foldwise.program.trees import LEAF, TreeEnsemble


def tree_scores(ensemble: TreeEnsemble, features: Sequence[Expr]) -> list[Expr]:
    """The ensemble's scores, given an expression for each of its columns. Features that no split reads are left out.

    A one-hot block is read as the position of its 1, and a kernel's block as one block, however wide they are.
    """
    ensemble, features = _with_one_hot_as_categories(ensemble, features)
    scalars: dict[Expr, list[int]] = defaultdict(list)
    blocks: dict[Expr, list[int]] = defaultdict(list)
    for column in np.unique(ensemble.columns[ensemble.columns != LEAF]).tolist():
        feature = features[column]
        if feature.op == "pick" and feature.args[0].op != "scatter":
            blocks[feature.args[0]].append(column)
        else:
            scalars[feature].append(column)
    args = [feature for feature, columns in scalars.items() for _ in columns]
    for block, columns in blocks.items():
        indices = np.array([features[column].params["index"] for column in columns])
        args.append(apply("columns", block, indices=indices, width=len(indices)))

    used = [column for columns in (*scalars.values(), *blocks.values()) for column in columns]
    renumbered = np.full(len(features) + 1, LEAF, np.int32)  # the last entry is the one that LEAF indexes
    renumbered[used] = np.arange(len(used))
    null_ranges = ensemble.null_ranges[used]
    if not used:  # every tree is a single leaf, but an operation needs an argument
        args, null_ranges = [literal(0)], np.full((1, 2), np.nan)
    ensemble = replace(ensemble, columns=renumbered[ensemble.columns], null_ranges=null_ranges)
    scores = apply("tree_ensemble", *args, ensemble=ensemble, width=len(ensemble.baseline))
    return [apply("pick", scores, index=index) for index in range(len(ensemble.baseline))]


def _with_one_hot_as_categories(ensemble: TreeEnsemble, features: Sequence[Expr]) -> tuple[TreeEnsemble, list[Expr]]:
    """Turns each split on a one-hot column into a split by category on the position, which is added as a feature."""
    positions: dict[Expr, int] = {}
    position_column, category = np.full((2, len(features) + 1), LEAF, np.int32)
    for column, feature in enumerate(features):
        if feature.op == "pick" and len((block := feature.args[0]).args) == 2 and is_one_hot(block):
            position_column[column] = positions.setdefault(block.args[0], len(features) + len(positions))
            category[column] = feature.params["index"]
    if not positions:
        return ensemble, list(features)
    nodes = np.flatnonzero((position_column[ensemble.columns] != LEAF) & ~np.isnan(ensemble.thresholds))
    old_columns = ensemble.columns[nodes]
    least_null, greatest_null = ensemble.null_ranges[old_columns].T
    zero_left, one_left = (
        np.where((least_null <= x) & (x <= greatest_null), ensemble.null_left[nodes], x <= ensemble.thresholds[nodes])
        for x in (0, 1)
    )
    # The rows with a 1 become the category, unless they go the same way as the rest. The rest must then go right.
    swapped, separated = nodes[zero_left], zero_left != one_left
    names = ("columns", "thresholds", "null_left", "left", "right", "category_counts")
    changed = {name: getattr(ensemble, name).copy() for name in names}
    changed["left"][swapped], changed["right"][swapped] = ensemble.right[swapped], ensemble.left[swapped]
    changed["columns"][nodes] = position_column[old_columns]
    changed["thresholds"][nodes] = np.nan
    changed["null_left"][nodes] = False
    changed["category_counts"][nodes] = separated
    by_node = np.argsort(np.concatenate([ensemble.category_nodes, nodes[separated]]), kind="stable")
    changed["categories"] = np.concatenate([ensemble.categories, category[old_columns[separated]]])[by_node]
    changed["null_ranges"] = np.concatenate([ensemble.null_ranges, np.full((len(positions), 2), np.nan)])
    return replace(ensemble, **changed), [*features, *positions]
