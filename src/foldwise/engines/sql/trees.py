"""Decision trees as CASE expressions.

A tree is one flat CASE along its larger branches, with a nested CASE for each smaller one. DuckDB runs that faster than
a CASE for each split, and no tree nests deeper than the logarithm of its leaves, which keeps within every parser's
limit. Trees are written as text, because SQLGlot would take seconds to build and print so many nodes.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.sql.syntax import SqlNode, Syntax
from foldwise.program.builders import where
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.trees import LEAF, TreeEnsemble

MOST_SPLITS = 250_000  # about 15 MB of SQL
_TREES_A_COLUMN = 25  # parsers limit the depth of a sum, and PostgreSQL the number of columns


def lowered_trees(ensemble: TreeEnsemble, columns: Sequence[Expr], output: int) -> list[Expr]:
    """What the trees add to one score, as `trees` operations that each add up a few of them."""
    width = ensemble.values.shape[1]
    if (splits := np.count_nonzero(ensemble.left != LEAF) * width) > MOST_SPLITS:
        raise Inexpressible(
            f"hold trees of {splits:,} splits in one query, as the limit is {MOST_SPLITS:,}. Fit fewer or smaller trees"
        )
    args = tuple(_null_within(x, *bounds) for x, bounds in zip(columns, ensemble.null_ranges.tolist(), strict=True))
    offsets = output - ensemble.tree_outputs
    trees = np.flatnonzero((offsets >= 0) & (offsets < width)).tolist()
    return [
        Expr(
            "trees",
            Type.NUMBER,
            args,
            ensemble=ensemble,
            output=output,
            roots=tuple(trees[start : start + _TREES_A_COLUMN]),
        )
        for start in range(0, len(trees), _TREES_A_COLUMN)
    ]


def _null_within(x: Expr, least: float, greatest: float) -> Expr:
    """The column, with null for the range of values that the trees take as missing, if there is one."""
    if math.isnan(least):
        return x
    number = x.retyped(Type.NUMBER)
    return where((number >= least) & (number <= greatest), None, x)


class TreeWriter:
    """Writes `trees` operations of one ensemble, given the SQL of each of its columns."""

    def __init__(self, syntax: Syntax, ensemble: TreeEnsemble, columns: Sequence[SqlNode]) -> None:
        self._syntax, self._ensemble, self._columns = syntax, ensemble, columns
        self._names = [syntax.render(column) for column in columns]
        self._as_double = syntax.render(syntax.fill("as double", exp.var("{}")))
        self._uses: Counter[int] = Counter()

    def sum(self, roots: Sequence[int], output: int) -> SqlNode:
        """The sum of some trees, with a line for each."""
        self._uses.clear()
        text = "\n+ ".join(self._case(root, output - self._ensemble.tree_outputs[root]) for root in roots)
        # These are never printed. They tell the stages what the text reads, and how often.
        reads = [self._columns[column].copy() for column in self._uses]
        for read, count in zip(reads, self._uses.values(), strict=True):
            for name in read.find_all(exp.Column):
                name.meta["uses"] = count
        return exp.Paren(this=exp.Var(this=text, expressions=reads))

    def _case(self, node: int, offset: int) -> str:
        ensemble = self._ensemble
        branches = []
        while ensemble.left[node] != LEAF:
            left, right = ensemble.left[node], ensemble.right[node]
            goes_left = ensemble.leaf_counts[left] <= ensemble.leaf_counts[right]
            smaller, larger = (left, right) if goes_left else (right, left)
            is_leaf = ensemble.left[smaller] == LEAF
            result = self._syntax.number(ensemble.values[smaller, offset]) if is_leaf else self._case(smaller, offset)
            branches.append(f"WHEN {self._test(node, goes_left)} THEN {result}")
            node = larger
        # One double makes the whole CASE a double, where PostgreSQL would compute in decimals.
        last = self._as_double.format(self._syntax.number(ensemble.values[node, offset]))
        return f"CASE {' '.join(branches)} ELSE {last} END" if branches else last

    def _test(self, node: int, goes_left: bool) -> str:
        """A condition that is true just for the rows that go the given way."""
        ensemble = self._ensemble
        self._uses[ensemble.columns[node]] += 1
        name, threshold = self._names[ensemble.columns[node]], ensemble.thresholds[node]
        if math.isfinite(threshold):
            test = f"{name} {'<=' if goes_left else '>'} {self._syntax.number(threshold)}"
        elif members := ensemble.category_sets.get(node):
            test = self._membership(name, members, goes_left)
        else:  # only nulls are set apart
            test = f"{name} IS NOT NULL" if (threshold > 0) == goes_left else "FALSE"
        return f"{test} OR {name} IS NULL" if ensemble.null_left[node] == goes_left else test

    def _membership(self, name: str, members: Sequence[int], is_member: bool) -> str:
        listed = ", ".join(map(str, members))
        if len(members) == 1:
            return f"{name} {'=' if is_member else '<>'} {listed}"
        if self._syntax.dialect.name == "duckdb":  # it would plan a join for each long IN
            return f"{'' if is_member else 'NOT '}LIST_CONTAINS([{listed}], {name})"
        return f"{name} {'IN' if is_member else 'NOT IN'} ({listed})"
