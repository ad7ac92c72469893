"""Monotone constraints: from the columns that a user names to the features that a booster constrains."""

from collections.abc import Mapping

from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import ORDERED
from foldwise.program.program import Program

# Operations that never fall as any of their arguments rises.
_RISING = frozenset({"add", "least", "greatest", "coalesce", "floor", "sqrt", "log", "log1p", "exp", "bucket"})


def feature_directions(wanted: Mapping[str, int], features: Program) -> list[int]:
    """For each feature, 1 or -1 if the prediction must not fall or rise with it, and otherwise 0.

    A name is an input column, which constrains every feature made from it, or else one feature.
    """
    directions = [0] * len(features.names)
    columns = [column.name for column in features.inputs]
    for name, direction in wanted.items():
        if direction not in (-1, 0, 1):
            raise FoldwiseError(f"monotone: {name!r} takes 1 for rising or -1 for falling, not {direction!r}.")
        if name not in columns and name not in features.names:
            known = dict.fromkeys([*columns, *features.names])
            raise FoldwiseError(f"monotone: the model does not read {name!r}.{did_you_mean(name, known)}")
        slopes = _slopes(features, name) if name in columns else {features.names.index(name): 1}
        if not direction:
            continue
        for position, slope in slopes.items():
            if slope is None or directions[position] == -slope * direction:
                raise FoldwiseError(
                    f"monotone: feature {features.names[position]!r} is made from {name!r} and cannot be held to its "
                    "direction. Leave that feature out of the recipe."
                )
            directions[position] = slope * direction
    return directions


def _slopes(features: Program, column: str) -> dict[int, int | None]:
    """For each feature that moves with the column: 1 if it rises, -1 if it falls, or None if it may do either."""
    slope: dict[Expr, int | None] = {}
    for node in walk(features.outputs):
        slope[node] = _slope(node, [slope[x] for x in node.args]) if column in node.sources else 0
    return {start: slope[output] for start, _, output in features.layout if slope[output] != 0}


def _slope(node: Expr, slopes: list[int | None]) -> int | None:
    """Which way a node moves with the column, as `_slopes` has it, given which way each argument does."""
    if node.op == "input":
        return 1 if node.type in ORDERED else None
    if node.op == "is_null" or all(slope == 0 for slope in slopes):
        return 0
    constants = [x.params["value"] if x.op == "literal" else None for x in node.args]
    if node.op in _RISING:
        factors = [1] * len(slopes)
    elif node.op == "require" or (node.op == "retype" and node.type in ORDERED):
        slopes, factors = slopes[:1], [1]
    elif node.op == "subtract":
        factors = [1, -1]
    elif node.op in ("multiply", "divide") and constants[1]:
        factors = [1 if constants[1] > 0 else -1, 0]
    elif node.op == "multiply" and constants[0]:
        factors = [0, 1 if constants[0] > 0 else -1]
    else:
        return None
    found = {slope and slope * factor for slope, factor in zip(slopes, factors, strict=True)} - {0}
    if len(found) > 1:
        return None
    return found.pop() if found else 0
