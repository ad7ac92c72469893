"""The operations on numbers, as ONNX nodes on tensors of doubles. Null is NaN, and a boolean is 0 or 1."""

import math
from collections.abc import Callable

from foldwise.engines.onnx.graph import DOUBLE, FLOAT, Graph, Tensor
from foldwise.program.expression import Expr

# These give an infinity or NaN for an infinite argument, so one check after a chain of them will do.
PASS_ON_INFINITY = {"add", "subtract", "multiply", "abs", "floor", "retype", "weighted_sum"}
_OVERFLOWING = {"add", "subtract", "multiply", "weighted_sum", "divide", "modulo", "power", "log", "log1p", "exp"}
_HARMLESS_TERM = 1e290  # added to the largest double, this is lost in rounding

COMPARISONS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"}


def can_overflow(node: Expr) -> bool:
    """Whether finite arguments can give an infinity."""
    if node.op in ("add", "subtract"):
        return not any(x.op == "literal" and abs(x.params["value"]) < _HARMLESS_TERM for x in node.args)
    return node.op in _OVERFLOWING


def without_infinity(graph: Graph, x: Tensor) -> Tensor:
    """NaN in place of an infinity."""
    return graph("Add", x, graph("Sub", x, x))


def _null_with(graph: Graph, x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """x, or NaN where a or b is."""
    return graph("Add", x, graph("Mul", graph("Min", a, b), 0.0))


def _comparison(operator: str) -> Callable[[Graph, Tensor, Tensor], Tensor]:
    return lambda graph, a, b: _null_with(graph, graph("Cast", graph(operator, a, b), to=DOUBLE), a, b)


def _and(graph: Graph, a: Tensor, b: Tensor) -> Tensor:
    return graph("Where", graph("Or", graph("Equal", a, 0.0), graph("Equal", b, 0.0)), 0.0, graph("Mul", a, b))


def _or(graph: Graph, a: Tensor, b: Tensor) -> Tensor:
    return graph("Where", graph("Or", graph("Equal", a, 1.0), graph("Equal", b, 1.0)), 1.0, graph("Add", a, b))


def _log1p(graph: Graph, a: Tensor) -> Tensor:
    """The logarithm of the rounded sum, corrected for that rounding."""
    rounded = graph("Add", a, 1.0)
    correction = graph("Div", graph("Sub", a, graph("Sub", rounded, 1.0)), rounded)
    return graph("Add", graph("Log", rounded), correction)


def _atan2(graph: Graph, y: Tensor, x: Tensor) -> Tensor:
    """The angle of a point. ONNX Runtime's Atan has single precision, so a step of Newton's method refines it."""
    slope = graph("Cast", graph("Div", y, graph("Add", x, 0.0)), to=FLOAT)
    half_turn = graph("Where", graph("Less", y, 0.0), -math.pi, math.pi)
    angle = graph("Cast", graph("Atan", slope), to=DOUBLE)
    rough = graph("Add", angle, graph("Where", graph("Less", x, 0.0), half_turn, 0.0))
    sine, cosine = graph("Sin", rough), graph("Cos", rough)
    across = graph("Sub", graph("Mul", y, cosine), graph("Mul", x, sine))
    along = graph("Add", graph("Mul", x, cosine), graph("Mul", y, sine))
    at_origin = graph("And", graph("Equal", x, 0.0), graph("Equal", y, 0.0))
    return graph("Where", at_origin, 0.0, graph("Add", rough, graph("Div", across, along)))


def _plain(operator: str) -> Callable[..., Tensor]:
    return lambda graph, *arguments: graph(operator, *arguments)


ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    "retype": lambda graph, a: a,
    "add": _plain("Add"),
    "subtract": _plain("Sub"),
    "multiply": _plain("Mul"),
    "divide": _plain("Div"),
    "modulo": lambda graph, a, b: graph("Sub", a, graph("Mul", b, graph("Floor", graph("Div", a, b)))),
    "power": lambda graph, a, b: _null_with(graph, graph("Pow", a, b), a, b),
    "abs": _plain("Abs"),
    "floor": _plain("Floor"),
    "sqrt": _plain("Sqrt"),
    "log": _plain("Log"),
    "log1p": _log1p,
    "exp": _plain("Exp"),
    "sin": _plain("Sin"),
    "cos": _plain("Cos"),
    "atan2": _atan2,
    "least": _plain("Min"),
    "greatest": _plain("Max"),
    **{name: _comparison(operator) for name, operator in COMPARISONS.items()},
    "not": lambda graph, a: graph("Sub", 1.0, a),
    "and": _and,
    "or": _or,
    "is_null": lambda graph, a: graph("Cast", graph("IsNaN", a), to=DOUBLE),
    "coalesce": lambda graph, a, b: graph("Where", graph("IsNaN", a), b, a),
}
