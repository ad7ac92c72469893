"""The Program: all that an engine needs to compute the features, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import entries_of, lookup, scatter
from foldwise.program.expression import Expr, apply
from foldwise.program.node import FlatNode, Input, flatten, inputs_of, rewrite, unflatten, walk, width_of
from foldwise.program.operations import NUMERIC, Type

__all__ = ["Program", "is_one_hot", "served", "width_of"]

_FOR_MODELS = NUMERIC | {Type.CATEGORY, Type.BLOCK}


@dataclass(frozen=True, eq=False)
class Program:
    """Named output columns, and the expressions that compute them from the input columns."""

    names: tuple[str, ...]
    outputs: tuple[Expr, ...]  # a block stands for as many of the names as it is wide

    @classmethod
    def of(cls, features: Mapping[str, Expr]) -> "Program":
        """The program of these features. Neighbouring columns of a block are gathered back into the block."""
        outputs = []
        for block, neighbours in groupby(features.values(), lambda x: x.op == "pick" and id(x.args[0])):
            columns = list(neighbours)
            indices = [column.params["index"] for column in columns] if block else []
            if indices and len(set(indices)) == len(indices):
                outputs.append(_narrowed(columns[0].args[0], indices))
            else:
                outputs.extend(columns)
        return cls(tuple(features), tuple(outputs))

    def for_serving(self) -> "Program":
        """The program for rows other than the training rows."""
        differs = any(node.op == "cross_fit" for node in walk(self.outputs))
        return Program(self.names, tuple(served(self.outputs))) if differs else self

    @cached_property
    def inputs(self) -> list[Input]:
        """The columns that it reads."""
        return inputs_of(self.outputs)

    @cached_property
    def layout(self) -> list[tuple[int, int, Expr]]:
        """Each output with the start and the end of its columns."""
        ends = list(accumulate(map(width_of, self.outputs)))
        return list(zip([0, *ends], ends, self.outputs, strict=False))

    @cached_property
    def types(self) -> list[Type | None]:
        """The type of each output column."""
        return [Type.NUMBER if x.type is Type.BLOCK else x.type for x in self.outputs for _ in range(width_of(x))]

    def each_column(self) -> list[Expr]:
        """The expression of each output column, with the blocks taken apart."""
        return [column for output in self.outputs for column in output.each_column()]

    @property
    def numeric(self) -> bool:
        """Whether the outputs fit in a matrix of numbers."""
        return all(output.type in _FOR_MODELS for output in self.outputs)

    def check_numeric(self) -> None:
        """Refuses outputs that do not fit in a matrix of numbers, naming the first."""
        for start, _, output in self.layout:
            if output.type not in _FOR_MODELS:
                remedy = "OneHot or TargetEncode" if output.type is Type.TEXT else "DateParts"
                raise FoldwiseError(
                    f"Column {self.names[start]!r} still holds {output.type}, and a matrix holds only numbers. "
                    f"Add a step such as {remedy} for it, or Drop it."
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.names, *flatten(self.outputs))


def _restore(names: tuple[str, ...], flat: list[FlatNode], roots: list[int]) -> Program:
    nodes = unflatten(Expr, flat)
    return Program(names, tuple(nodes[root] for root in roots))


def served(expressions: Sequence[Expr]) -> list[Expr]:
    """The expressions with every out-of-fold value replaced by its form for new rows."""
    return rewrite(expressions, lambda node: served([node.params["serving"]])[0] if node.op == "cross_fit" else node)


def is_one_hot(output: Expr) -> bool:
    """Whether the output is a scattered block of zeros and ones."""
    return output.op == "scatter" and all(x.op == "literal" and x.params["value"] == 1 for x in output.args[1::2])


def _narrowed(block: Expr, indices: list[Any]) -> Expr:
    if indices == list(range(block.params["width"])):
        return block
    if block.op != "scatter":
        return apply("columns", block, indices=np.array(indices), width=len(indices))
    moved = np.full(block.params["width"], np.nan)
    moved[indices] = np.arange(len(indices))
    return scatter(len(indices), [(lookup(position, moved), value) for position, value in entries_of(block)])
