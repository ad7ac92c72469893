"""Numbers as tensors with a row for each expression. A node costs the same for one column as for many."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.onnx.arithmetic import COMPARISONS, ELEMENTWISE, PASS_ON_INFINITY, can_overflow, without_infinity
from foldwise.engines.onnx.graph import Graph, Tensor
from foldwise.engines.onnx.tables import CodedValues
from foldwise.program.expression import Expr

_MOST_DEPTH = 60  # of operations that are stacked together; deeper ones are computed a column at a time
_STACKABLE = {*ELEMENTWISE, "where", "input"}


class Stacks:
    """Builds the tensors of expressions whose arguments the compiler has seen.

    Attributes:
        coded: The expressions that are one of a list of values.
        computed: The tensor of each other expression that does not stack, such as a score of trees.
        entry_codes: The codes of all text columns as one tensor, and the row of it that each column's codes are.
    """

    def __init__(self, graph: Graph, rows: Tensor, entry_codes: tuple[Tensor, Mapping[Tensor, int]]) -> None:
        self.graph = graph
        self.coded: dict[Expr, CodedValues] = {}
        self.computed: dict[Expr, Tensor] = {}
        self._rows = rows
        self._entry_codes, self._entry_rows = entry_codes
        self._built: dict[tuple[Expr, ...], tuple[Tensor, bool]] = {}

    def has(self, node: Expr) -> bool:
        """Whether the expression has been compiled."""
        return node in self.coded or node in self.computed or (node,) in self._built

    def codes_of(self, values: CodedValues) -> Tensor:
        """The codes, which for a constant are a 0 for each row."""
        return values.codes or self.graph("Expand", [[0]], self._rows)

    def finite(self, nodes: Sequence[Expr], depth: int = 0) -> Tensor:
        """The values in order. Constants have one column, and broadcast."""
        tensor, may_be_infinite = self.unchecked(nodes, depth)
        return without_infinity(self.graph, tensor) if may_be_infinite else tensor

    def full(self, nodes: Sequence[Expr]) -> Tensor:
        """The values in order, with a column for each row of the table."""
        return self._widened(nodes, self.finite(nodes))

    def in_best_order(self, nodes: Sequence[Expr]) -> np.ndarray:
        """The order in which the expressions stack with no rearranging."""
        return np.concatenate(self._groups(nodes))

    def holds(self, conditions: Sequence[Expr], depth: int = 0) -> Tensor:
        """Whether each condition is true, and neither false nor null."""
        op = self._kind(conditions[0]) if len(self._groups(conditions)) == 1 else None
        if op in COMPARISONS or op == "is_null":
            arguments = [self.finite(args, depth + 1) for args in zip(*(x.args for x in conditions), strict=True)]
            return self.graph(COMPARISONS.get(str(op), "IsNaN"), *arguments)
        return self.graph("Equal", self.finite(conditions, depth + 1), 1.0)

    def unchecked(self, nodes: Sequence[Expr], depth: int = 0) -> tuple[Tensor, bool]:
        """The values in order, and whether an infinity among them has yet to become null."""
        key = tuple(nodes)
        if key not in self._built:
            groups = self._groups(nodes) if depth < _MOST_DEPTH else [[number] for number in range(len(nodes))]
            self._built[key] = self._stacked(key, depth) if len(groups) == 1 else self._joined(key, groups, depth)
        return self._built[key]

    def _kind(self, node: Expr) -> Hashable:
        """What the expressions that one node can compute together have in common."""
        if node in self.coded:
            return "constant" if self.coded[node].codes is None else "coded"
        return node.op if node.op in _STACKABLE and node not in self.computed else id(node)

    def _groups(self, nodes: Sequence[Expr]) -> list[list[int]]:
        groups = defaultdict(list)
        for number, node in enumerate(nodes):
            groups[self._kind(node)].append(number)
        return list(groups.values())

    def _joined(self, nodes: Sequence[Expr], groups: list[list[int]], depth: int) -> tuple[Tensor, bool]:
        """`unchecked` for expressions of several kinds: each group is computed, and the rows put back in order."""
        parts, may_be_infinite = [], False
        for group in groups:
            members = [nodes[number] for number in group]
            part, is_unchecked = self.unchecked(members, depth + 1)
            parts.append(self._widened(members, part))
            may_be_infinite |= is_unchecked
        tensor = self.graph("Concat", *parts, axis=0)
        return self._taken(tensor, np.argsort(np.concatenate(groups)), len(nodes)), may_be_infinite

    def _stacked(self, nodes: Sequence[Expr], depth: int) -> tuple[Tensor, bool]:
        """`unchecked` for expressions of one kind."""
        graph, first, distinct = self.graph, nodes[0], list(dict.fromkeys(nodes))
        if first in self.coded:
            return self._looked_up([self.coded[node] for node in nodes]), False
        if len(distinct) < len(nodes):
            tensor, may_be_infinite = self.unchecked(distinct, depth + 1)
            place = {node: number for number, node in enumerate(distinct)}
            return self._taken(tensor, np.array([place[node] for node in nodes]), len(distinct)), may_be_infinite
        if first in self.computed:
            return self.computed[first], can_overflow(first)
        if first.op == "input":
            return graph.stacked([node.params["column"].name for node in nodes]), True
        arguments = list(zip(*(node.args for node in nodes), strict=True))
        if first.op == "where":
            choices = [self.finite(args, depth + 1) for args in arguments[1:]]
            return graph("Where", self.holds(arguments[0], depth), *choices), False
        operands = [
            self.unchecked(args, depth + 1)
            if first.op in PASS_ON_INFINITY or (first.op, position) == ("divide", 0)
            else (self.finite(args, depth + 1), False)
            for position, args in enumerate(arguments)
        ]
        tensors, are_unchecked = zip(*operands, strict=True)
        return ELEMENTWISE[first.op](graph, *tensors), any(are_unchecked) or any(map(can_overflow, nodes))

    def _looked_up(self, columns: Sequence[CodedValues]) -> Tensor:
        if unsupported := next((column.unsupported for column in columns if column.unsupported), None):
            raise Inexpressible(unsupported)
        values, codes = np.concatenate([x.values for x in columns]), [x.codes for x in columns if x.codes]
        if not codes:
            return self.graph.constant(values[:, None])
        if all(tensor in self._entry_rows for tensor in codes):
            rows = np.array([self._entry_rows[tensor] for tensor in codes])
            stacked = self._taken(self._entry_codes, rows, len(self._entry_rows))
        else:
            stacked = self.graph("Concat", *codes, axis=0) if len(codes) > 1 else codes[0]
        starts = np.cumsum([0, *(len(column.values) for column in columns[:-1])])
        return self.graph("Gather", values, self.graph("Add", stacked, starts[:, None]) if starts.any() else stacked)

    def _taken(self, tensor: Tensor, rows: np.ndarray, height: int) -> Tensor:
        return tensor if np.array_equal(rows, np.arange(height)) else self.graph("Gather", tensor, rows)

    def _widened(self, nodes: Sequence[Expr], tensor: Tensor) -> Tensor:
        return self.graph("Expand", tensor, self._rows) if self._kind(nodes[0]) == "constant" else tensor
