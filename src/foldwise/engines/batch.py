"""The batch engine: evaluates expressions on rows held in memory. Streaming and Spark run it on each partition.

Inputs, text and keys are computed once for the whole batch and kept. Arithmetic is redone for each piece of rows that
is asked for, while the piece is in the processor's cache, so memory does not grow with the number of operations.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from foldwise.engines.arrays import WATCHED, compute, constant
from foldwise.engines.entry import admit, widened
from foldwise.engines.frames import Frame, typed
from foldwise.engines.threads import in_threads, over_rows
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.expression import Expr
from foldwise.program.node import Input, walk
from foldwise.program.operations import Type
from foldwise.program.roles import ROW_POSITION
from foldwise.program.values import (
    Coded,
    Floats,
    Grouping,
    Levels,
    Plain,
    Positions,
    Scattered,
    Value,
    concatenate,
    plain,
    positions,
    take,
)

T = TypeVar("T")
_KEPT = frozenset({"input", "locate", "kernel", "draw", "to_text"})
_STRUCTURAL = frozenset({"retype", "cross_fit", "require", "scatter", "pick", "columns"})
_PIECE_ROWS = (2_048, 131_072)
_PIECE_CELLS = 2**21
_LEVELS_AT_ONCE = 16_384
_SCALARS = (np.generic, pa.Scalar)

# glibc returns freed memory to the system until it has seen a block this large freed, so without this every piece
# would fault its pages in afresh.
np.empty(8 * _PIECE_CELLS, np.uint8)


class Batch:
    def __init__(self, height: int, read: Callable[[Input], Value], tables: Mapping[str, Any]) -> None:
        self.height = height
        self.tables = tables
        self._read = read
        self._kept: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @classmethod
    def of(cls, frame: Frame, tables: Mapping[str, Any]) -> "Batch":
        """A frame that is part of a larger table must bring its rows' positions, in the column of `ROW_POSITION`."""

        def read(column: Input) -> Value:
            if column.name in frame.position:
                return admit(frame.column(column.name), column)
            if column is ROW_POSITION.params["column"]:
                return np.arange(frame.height, dtype=np.float64)
            raise missing_column(column.name, frame.names)

        return cls(frame.height, read, tables)

    def values(self, expressions: Sequence[Expr]) -> list[Value]:
        if len(expressions) == 1 and _is_kept(expressions[0]):
            return [self.kept(expressions[0])]
        schedule = Schedule(expressions)
        if not self.is_one_piece:
            self.prepare(schedule)
        return self.evaluate(schedule)

    def numbers(self, expression: Expr) -> Floats:
        return plain(self.values([expression])[0])

    def positions(self, expression: Expr, null: int) -> Positions:
        def compute() -> Positions:
            return positions(self.values([expression])[0], null, np.min_scalar_type(-null - 1))

        return self.once(("positions", expression, null), compute)

    def grouping(self, keys: tuple[Expr, ...]) -> Grouping:
        return self.once(keys, lambda: Grouping.of(self.values(keys), self.height))

    def counts(self, keys: tuple[Expr, ...]) -> tuple[Levels, Floats]:
        """The rows with each key, which may be none. Keys made from one text column share one count of its codes."""
        codes, levels, distinct = self._codes_and_keys(keys)
        # The codes are held with their count, so that their id cannot be reused.
        _, by_code = self.once(("counts", id(codes)), lambda: (codes, np.bincount(codes, minlength=len(levels))))
        if distinct:
            return levels, by_code.astype(np.float64)
        merged = Grouping.of(levels.columns, 1)
        return merged.levels, np.bincount(merged.codes, by_code, len(merged.levels)).astype(np.float64)

    def _codes_and_keys(self, keys: tuple[Expr, ...]) -> tuple[Positions, Levels, bool]:
        """Like `grouping`, but a key may have several codes, which spares a pass over the rows. Says if none has."""
        if len(keys) == 1 and keys[0].type is Type.TEXT and isinstance(key := self.values(keys)[0], Coded):
            return key.codes, Levels((key.levels,)), key.distinct
        grouping = self.grouping(keys)
        return grouping.codes, grouping.levels, True

    def take(self, rows: slice | Positions) -> "Batch":
        """Some of the rows, sharing what is kept for the whole batch."""
        return self if isinstance(rows, slice) and rows == slice(0, self.height) else _Piece(self, rows)

    @property
    def is_one_piece(self) -> bool:
        return self.height <= _PIECE_ROWS[0]

    def pieces(self, columns: int) -> list[slice]:
        """Runs of rows small enough that this many columns of them stay in cache."""
        size = min(max(_PIECE_CELLS // max(columns, 1), _PIECE_ROWS[0]), _PIECE_ROWS[1])
        return [slice(start, min(start + size, self.height)) for start in range(0, max(self.height, 1), size)]

    def prepare(self, schedule: "Schedule") -> None:
        """Works out what all the pieces share, side by side."""
        waiting = [node for node in schedule.kept if node not in self._kept]
        over_rows(
            self._held, waiting, self.height, light=all(x.op == "input" and x.type is not Type.TEXT for x in waiting)
        )

    def evaluate(self, schedule: "Schedule", into: Mapping[Expr, Floats] = {}) -> list[Value]:
        """An expression's value may be the array that `into` offers for it."""
        known = {node: self.kept(node) for node in schedule.kept}
        known.update(schedule.constants)
        with np.errstate(**WATCHED):
            for node, spent in schedule.computed:
                known[node] = self._compute(node, [known[x] for x in node.args], into.get(node))
                for x in spent:
                    del known[x]
        return [self._full(known[node]) for node in schedule.wanted]

    def kept(self, node: Expr) -> Value:
        value = self._held(node)
        if node.op == "input" and isinstance(value, np.ndarray) and value.dtype != np.float64:
            value = self._kept[node] = widened(value)
        return value

    def _held(self, node: Expr) -> Value:
        """Like `kept`, but an input may still be the integers that it was stored as."""
        return self._kept[node] if node in self._kept else self.once(node, lambda: self._whole(node))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, kept under the key for all threads."""
        if key not in self._kept:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._kept:
                    self._kept[key] = compute()
        return self._kept[key]

    def _whole(self, node: Expr) -> Value:
        if node.op == "input":
            return self._read(node.params["column"])
        if node.op == "locate":
            codes, keys, _ = self._codes_and_keys(node.args)
            return Coded(codes, node.params["levels"].positions_of(keys).astype(np.float64))
        if node.op == "kernel":
            return node.params["kernel"].batch(self.values(node.args), self.tables)
        variable = [x for x in node.args if x.op != "literal"] or node.args[:1]
        known = dict(zip(variable, self.values(variable), strict=True))
        with np.errstate(**WATCHED):
            return self._compute(node, [known[x] if x in known else constant(x) for x in node.args])

    def _compute(self, node: Expr, args: list[Value], out: Floats | None = None) -> Value:
        if node.op in _STRUCTURAL:
            return self._arrange(node, args)
        kinds = set(map(type, args))
        if Coded in kinds:
            return _on_levels(node, args, out)
        if np.ndarray not in kinds and all(map(_is_scalar, args)):
            return _on_levels(node, [self._full(args[0]), *args[1:]])
        return compute(node, args, out)

    def _arrange(self, node: Expr, args: list[Value]) -> Value:
        match node.op:
            case "require":
                _check(node, *map(self._full, args[1:]))
            case "scatter":
                return Scattered(node.params["width"], list(zip(map(self._full, args[::2]), args[1::2], strict=True)))
            case "pick":
                return _pick(args[0], node.params["index"])
            case "columns":
                return args[0][:, node.params["indices"]]
        return args[0]

    def _full(self, value: Value) -> Value:
        """A constant as a column."""
        if not _is_scalar(value):
            return value
        level = pa.array([value.as_py()], value.type) if isinstance(value, pa.Scalar) else np.array([value])
        return Coded(np.zeros(self.height, np.int8), level)


class _Piece(Batch):
    def __init__(self, whole: Batch, rows: slice | Positions) -> None:
        super().__init__(rows.stop - rows.start if isinstance(rows, slice) else len(rows), whole._read, whole.tables)
        self._all, self._rows = whole, rows
        self._codes: dict[int, Positions] = {}

    def prepare(self, schedule: "Schedule") -> None:
        self._all.prepare(schedule)

    def kept(self, node: Expr) -> Value:
        value = self._held(node)
        return value.astype(np.float64, copy=False) if node.op == "input" and isinstance(value, np.ndarray) else value

    def _held(self, node: Expr) -> Value:
        value = self._all._held(node)
        if isinstance(value, Coded):
            # Columns that share their codes go on sharing them, which is how `_on_levels` recognises them.
            if id(value.codes) not in self._codes:
                self._codes[id(value.codes)] = value.codes[self._rows]
            return Coded(self._codes[id(value.codes)], value.levels, value.distinct)
        return value[self._rows] if isinstance(self._rows, slice) else take(value, self._rows)


class Schedule:
    """The order in which to compute some expressions, worked out once for any number of pieces."""

    def __init__(self, wanted: Sequence[Expr]) -> None:
        self.wanted = wanted
        self.kept: list[Expr] = []
        self.constants: dict[Expr, Value] = {}
        # Each node comes with the values that are freed after it, so the next gets their memory while it is in cache.
        self.computed: list[tuple[Expr, list[Expr]]] = []
        last_use: dict[Expr, list[Expr]] = {}
        for node in walk(wanted, _is_kept):
            if node.op == "literal":
                self.constants[node] = constant(node)
            elif _is_kept(node):
                self.kept.append(node)
            else:
                spent: list[Expr] = []
                self.computed.append((node, spent))
                for x in node.args:
                    last_use[x] = spent
        for node in wanted:
            last_use.pop(node, None)
        for node, spent in last_use.items():
            spent.append(node)


def _is_kept(node: Expr) -> bool:
    return node.op in _KEPT or (bool(node.args) and Type.TEXT in (node.args[0].type, node.args[-1].type))


def missing_column(name: str, present: Iterable[str]) -> FoldwiseError:
    return FoldwiseError(f"Column {name!r} was there at fit, but is missing now.{did_you_mean(name, present)}")


def refusal(node: Expr, value: Any) -> FoldwiseError:
    """The error for a failed `require`, given the engine's value of what it shows."""
    if not isinstance(value, str | None):
        (value,) = typed(np.array([value]), node.args[2].type).to_pylist()
    return FoldwiseError(f"{node.params['message']}, but it holds {'null' if value is None else repr(value)}.")


def _check(node: Expr, holds: Value, shown: Value) -> None:
    if isinstance(holds, Coded) and not (holds.levels == 0).any():
        return
    failed = plain(holds) == 0
    if np.count_nonzero(failed):
        row = int(failed.argmax())
        value = plain(shown[row : row + 1])[0]
        raise refusal(node, value.as_py() if isinstance(value, pa.Scalar) else value)


def _is_scalar(value: Value) -> bool:
    return isinstance(value, _SCALARS)


def _on_levels(node: Expr, args: list[Value], out: Floats | None = None) -> Value:
    """Runs an operation once a level if every argument is coded alike, and otherwise once a row."""
    columns = [value for value in args if not _is_scalar(value)]
    codes = columns[0].codes if isinstance(columns[0], Coded) else None
    if codes is not None and all(isinstance(value, Coded) for value in columns):
        if node.type is Type.TEXT and any(value.codes is not codes for value in columns):
            joint = Grouping.of(columns)
            paired = iter(joint.levels.columns)
            codes, args = joint.codes, [x if _is_scalar(x) else Coded(joint.codes, next(paired)) for x in args]
            columns = [value for value in args if not _is_scalar(value)]
        if all(value.codes is codes for value in columns) and len(columns[0].levels) <= len(codes):
            levels = _of_each_level(node, args, len(columns[0].levels))
            unchanged = (value for value in columns if value.levels is levels)
            return next(unchanged, Coded(codes, levels, complete=columns[0].complete))
    return compute(node, [plain(x) for x in args], out)


def _of_each_level(node: Expr, args: list[Value], count: int) -> Plain:
    """Free text has nearly as many levels as rows, so those are worked through in pieces too."""

    def of(levels: list[Plain]) -> Plain:
        return plain(compute(node, levels))

    if count <= 2 * _LEVELS_AT_ONCE or node.args[0].type is not Type.TEXT:
        return of([x.levels if isinstance(x, Coded) else x for x in args])
    spans = [slice(start, start + _LEVELS_AT_ONCE) for start in range(0, count, _LEVELS_AT_ONCE)]
    return concatenate(
        in_threads(of, [[x.levels[span] if isinstance(x, Coded) else x for x in args] for span in spans])
    )


def _pick(block: Value, index: int) -> Floats:
    if not isinstance(block, Scattered):
        return block[:, index] if isinstance(block, np.ndarray) else block[:, [index]].toarray().ravel()
    column: Any = 0.0
    for position, value in block.entries:
        column = np.where(plain(position) == index, plain(value), column)
    return column
