"""Walking trees in NumPy and in plain Python, which start at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.program.trees import LEAF, Flags, TreeEnsemble
from foldwise.program.values import Floats, Positions

_WALKS_AT_ONCE = 2**15  # pairs of a row and a tree, few enough to stay in cache
_MOST_NESTED_NODES = 200_000  # beyond this, making Python objects of the nodes would delay the first row
_CATEGORY_LIMIT = 2**31  # above every category, so that a node and a category make one key


class Interpreter:
    """Scores rows from the ensemble's own arrays."""

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self.ensemble = ensemble

    def add_leaves(self, columns: Floats, scores: Floats) -> None:
        """Adds each row's leaves to its scores. Both matrices hold their columns one after another."""
        step = max(_WALKS_AT_ONCE // self.ensemble.tree_count, 1)
        for start in range(0, columns.shape[1], step):
            leaves = self._leaves(columns[:, start : start + step])
            for total, (trees, offsets) in zip(scores[:, start : start + step], self._terms, strict=True):
                terms = np.vstack([total, self.ensemble.values[leaves[trees], offsets[:, None]]])
                total[:] = terms.cumsum(axis=0)[-1]  # unlike sum, it adds strictly in order

    def row(self, values: Sequence[float]) -> list[float]:
        """The scores of one row."""
        if len(self.ensemble.left) > _MOST_NESTED_NODES or self.ensemble.values.shape[1] > 1:
            totals = self.ensemble.baseline[:, None].copy()
            self.add_leaves(np.array(values)[:, None], totals)
            return totals.ravel().tolist()
        scores = []
        for score, roots in self._nested:
            for node in roots:
                while node.__class__ is tuple:
                    column, threshold, left, right, if_null, categories = node
                    value = values[column]
                    if categories is None:  # a null fails every comparison
                        node = left if value <= threshold else right if value > threshold else if_null
                    else:
                        node = left if value in categories else right if value == value else if_null
                score += node
            scores.append(score)
        return scores

    def _leaves(self, columns: Floats) -> Positions:
        """The leaf that each tree gives each row. All of them take each step down together."""
        ensemble, height = self.ensemble, columns.shape[1]
        flat = columns.ravel()
        leaves = np.arange(ensemble.tree_count).repeat(height)
        (walking,) = (ensemble.left[leaves] != LEAF).nonzero()
        nodes, rows = leaves[walking], walking % height
        while len(nodes):
            values = flat.take(ensemble.columns.take(nodes) * height + rows)
            thresholds = ensemble.thresholds.take(nodes)
            goes_left = values <= thresholds
            if len(ensemble.categories):
                (by_category,) = np.isnan(thresholds).nonzero()
                goes_left[by_category] = self._are_members(nodes[by_category], values[by_category])
            (nulls,) = np.isnan(values).nonzero()
            goes_left[nulls] = ensemble.null_left[nodes[nulls]]
            leaves[walking] = nodes = self._children.take(2 * nodes + goes_left)
            (going_on,) = (ensemble.left.take(nodes) != LEAF).nonzero()
            walking, nodes, rows = walking.take(going_on), nodes.take(going_on), rows.take(going_on)
        return leaves.reshape(-1, height)

    def _are_members(self, nodes: Positions, values: Floats) -> Flags:
        is_category = (values >= 0) & (values < _CATEGORY_LIMIT) & (values == np.floor(values))
        keys = nodes * _CATEGORY_LIMIT + np.where(is_category, values, 0).astype(np.int64)
        return is_category & (self._member_keys.take(self._member_keys.searchsorted(keys), mode="clip") == keys)

    @cached_property
    def _member_keys(self) -> Positions:
        return np.sort(self.ensemble.category_nodes.astype(np.int64) * _CATEGORY_LIMIT + self.ensemble.categories)

    @cached_property
    def _children(self) -> Positions:
        return np.stack([self.ensemble.right, self.ensemble.left], axis=1, dtype=np.int64).ravel()

    @cached_property
    def _terms(self) -> list[tuple[Positions, Positions]]:
        """For each score, the trees that add to it, and which of its leaves' values each adds."""
        ensemble = self.ensemble
        offsets = np.arange(len(ensemble.baseline))[:, None] - ensemble.tree_outputs
        adds = (offsets >= 0) & (offsets < ensemble.values.shape[1])
        return [(np.flatnonzero(chosen), row[chosen]) for row, chosen in zip(offsets, adds, strict=True)]

    @cached_property
    def _nested(self) -> list[tuple[float, list[Any]]]:
        """Each score's baseline and trees. A leaf is its value, and a split is a tuple that holds its children."""
        ensemble = self.ensemble
        nodes: list[Any] = ensemble.values[:, 0].tolist()
        sets = {node: frozenset(members) for node, members in ensemble.category_sets.items()}
        splits = np.flatnonzero(ensemble.left != LEAF)[::-1]
        arrays = (ensemble.columns, ensemble.thresholds, ensemble.left, ensemble.right, ensemble.null_left)
        for node, column, threshold, left, right, null_left in zip(
            splits.tolist(), *(array[splits].tolist() for array in arrays), strict=True
        ):
            if_null = nodes[left if null_left else right]
            nodes[node] = (column, threshold, nodes[left], nodes[right], if_null, sets.get(node))
        roots = [[nodes[tree] for tree in trees.tolist()] for trees, _ in self._terms]
        return list(zip(ensemble.baseline.tolist(), roots, strict=True))
