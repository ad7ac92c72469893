"""Running operations in order on some rows, once a level wherever their arguments are coded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from foldwise.engines.arrays import RAISE_ON_OVERFLOW, compute, literal_value
from foldwise.engines.columns import is_sparse
from foldwise.engines.frames import typed
from foldwise.engines.threads import in_threads
from foldwise.engines.trees.scoring import scorer_of
from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import OPERATIONS, Type
from foldwise.program.values import Coded, Floats, Grouping, Plain, Positions, Scattered, Value, concatenate, plain

_LEVELS_AT_ONCE = 8_192  # of free text, whose bytes then stay in cache
_SCALARS = (np.generic, pa.Scalar)


def is_kept(node: Expr) -> bool:
    """Whether a node is computed once for a whole batch, not again for each piece."""
    return OPERATIONS[node.op].once_a_batch or (
        bool(node.args) and Type.TEXT in (node.args[0].type, node.args[-1].type)
    )


class Schedule:
    """The order in which to compute some expressions from kept ones, worked out once for any number of pieces."""

    def __init__(self, wanted: Sequence[Expr]) -> None:
        self.kept: list[Expr] = []
        self._wanted = wanted
        self._constants: dict[Expr, Value] = {}
        # Each node comes with the values that are freed after it, so the next gets their memory while it is in cache.
        self._computed: list[tuple[Expr, list[Expr]]] = []
        freed_with: dict[Expr, list[Expr]] = {}
        for node in walk(wanted, is_kept):
            if node.op == "literal":
                self._constants[node] = literal_value(node)
            elif is_kept(node):
                self.kept.append(node)
            else:
                spent: list[Expr] = []
                self._computed.append((node, spent))
                for x in node.args:
                    freed_with[x] = spent
        for node in wanted:
            freed_with.pop(node, None)
        for node, spent in freed_with.items():
            spent.append(node)

    def run(self, kept: Callable[[Expr], Value], height: int, into: Mapping[Expr, Floats]) -> list[Value]:
        """The wanted expressions' values for some rows. One may be written into the array that `into` offers for it."""
        known = {node: kept(node) for node in self.kept}
        known.update(self._constants)
        with np.errstate(**RAISE_ON_OVERFLOW):
            for node, spent in self._computed:
                known[node] = _apply(node, [known[x] for x in node.args], height, into.get(node))
                for x in spent:
                    del known[x]
        return [_column(known[node], height) for node in self._wanted]


def evaluate_node(node: Expr, values: Callable[[Sequence[Expr]], list[Value]], height: int) -> Value:
    """The value of one operation, on arguments that `values` gives."""
    variable = [x for x in node.args if x.op != "literal"]
    known = dict(zip(variable, values(variable), strict=True))
    with np.errstate(**RAISE_ON_OVERFLOW):
        return _column(_apply(node, [known[x] if x in known else literal_value(x) for x in node.args], height), height)


def failed_requirement(node: Expr, value: Any) -> FoldwiseError:
    """The error for a failed `require`, given the engine's value of what it shows."""
    if not isinstance(value, str | None):
        (value,) = typed(np.array([value]), node.args[2].type).to_pylist()
    return FoldwiseError(f"{node.params['message']}, but it holds {'null' if value is None else repr(value)}.")


def _apply(node: Expr, args: list[Value], height: int, out: Floats | None = None) -> Value:
    if OPERATIONS[node.op].structural:
        return _arrange(node, args, height)
    if node.op == "tree_ensemble":
        return scorer_of(node.params["ensemble"]).batch(args, height)
    kinds = set(map(type, args))
    if Coded in kinds:
        return _on_coded(node, args, out)
    if np.ndarray not in kinds and all(map(_is_scalar, args)):
        return _on_coded(node, [_column(args[0], height), *args[1:]], out)
    return compute(node, args, out)


def _arrange(node: Expr, args: list[Value], height: int) -> Value:
    match node.op:
        case "require":
            _check(node, _column(args[1], height), _column(args[2], height))
        case "scatter":
            entries = zip([_column(position, height) for position in args[::2]], args[1::2], strict=True)
            return Scattered(node.params["width"], list(entries))
        case "pick":
            return _pick(args[0], node.params["index"])
        case "columns":
            return _columns(args[0], node.params["indices"])
    return args[0]


def _is_scalar(value: Value) -> bool:
    return isinstance(value, _SCALARS)


def _column(value: Value, height: int) -> Value:
    """The value with an entry for each row, even if it is a constant."""
    if not _is_scalar(value):
        return value
    level = pa.array([value.as_py()], value.type) if isinstance(value, pa.Scalar) else np.array([value])
    return Coded(np.zeros(height, np.int8), level)


def _check(node: Expr, holds: Value, shown: Value) -> None:
    if isinstance(holds, Coded) and not (holds.levels == 0).any():
        return
    failed = plain(holds) == 0
    if np.count_nonzero(failed):
        row = int(failed.argmax())
        value = plain(shown[row : row + 1])[0]
        raise failed_requirement(node, value.as_py() if isinstance(value, pa.Scalar) else value)


def _columns(block: Value, which: int | Positions) -> Value:
    return Coded(block.codes, block.levels[:, which]) if isinstance(block, Coded) else block[:, which]


def _pick(block: Value, index: int) -> Value:
    if is_sparse(block):
        return block[:, [index]].toarray().ravel()
    if not isinstance(block, Scattered):
        return _columns(block, index)
    column: Any = 0.0
    for position, value in block.entries:
        column = np.where(plain(position) == index, plain(value), column)
    return column


def _on_coded(node: Expr, args: list[Value], out: Floats | None) -> Value:
    """Runs an operation once a level if every argument is coded alike, and otherwise once a row."""
    columns = [value for value in args if not _is_scalar(value)]
    if all(isinstance(value, Coded) for value in columns):
        first = columns[0]
        alike = all(value.codes is first.codes for value in columns)
        if alike and len(first.levels) <= len(first):
            levels = _on_levels(node, [x.levels if isinstance(x, Coded) else x for x in args], len(first.levels))
            unchanged = (value for value in columns if value.levels is levels)
            return next(unchanged, Coded(first.codes, levels, complete=first.complete))
        if not alike and node.type is Type.TEXT:
            joint = Grouping.of(columns)
            paired = iter(joint.levels.columns)
            return _on_coded(node, [x if _is_scalar(x) else Coded(joint.codes, next(paired)) for x in args], out)
    return compute(node, [plain(x) for x in args], out)


def _on_levels(node: Expr, args: list[Plain], count: int) -> Plain:
    """Applies an operation to levels, in pieces for free text, which has nearly as many levels as rows."""
    if count <= _LEVELS_AT_ONCE or node.args[0].type is not Type.TEXT:
        return plain(compute(node, args))

    def piece(start: int) -> Plain:
        return plain(compute(node, [x if _is_scalar(x) else x[start : start + _LEVELS_AT_ONCE] for x in args]))

    return concatenate(in_threads(piece, range(0, count, _LEVELS_AT_ONCE)))
