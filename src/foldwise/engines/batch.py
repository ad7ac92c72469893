"""The batch engine: evaluates expressions on rows held in memory. Streaming and Spark run it on each partition.

Inputs, text and keys are computed once for the whole batch and kept. Arithmetic is redone for each piece of rows that
is asked for, while the piece is in the processor's cache, so memory does not grow with the number of operations.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from foldwise.engines.entry import widened
from foldwise.engines.evaluation import Schedule, evaluate_node, is_kept
from foldwise.engines.frames import Frame
from foldwise.engines.texts import match_levels
from foldwise.engines.threads import over_rows
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.expression import Expr
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.roles import ROW_POSITION
from foldwise.program.values import Coded, Floats, Grouping, Levels, Positions, Value, plain, positions, take

_Item = TypeVar("_Item")
# The fewest rows that repay Python's cost for each operation, and the most that stay in cache.
_PIECE_ROWS = (2_048, 131_072)
_PIECE_CELLS = 2**21  # 16 MB of results, however many columns there are

# glibc gives freed memory back to the system until it has seen a block this large freed. Without this, every batch
# would fault its pages in again, and a recipe on a mid-sized table would take 10% to 45% longer.
np.empty(8 * _PIECE_CELLS, np.uint8)


class Batch:
    """Rows in memory on which expressions are evaluated. It keeps the values that are costly to compute."""

    def __init__(self, height: int, read: Callable[[Input], Value], tables: Mapping[str, Any]) -> None:
        self.height = height
        self.tables = tables
        self._read = read
        self._kept: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @classmethod
    def of(cls, frame: Frame, tables: Mapping[str, Any]) -> "Batch":
        """The batch of a frame's rows.

        A frame that is part of a larger table must bring its rows' positions, in the column of `ROW_POSITION`.
        """

        def read(column: Input) -> Value:
            if column.name in frame.position:
                return frame.read(column)
            if column is ROW_POSITION.params["column"]:
                return np.arange(frame.height, dtype=np.float64)
            raise missing_column(column.name, frame.names)

        return cls(frame.height, read, tables)

    def values(self, expressions: Sequence[Expr]) -> list[Value]:
        """Each expression's value for all the rows."""
        if len(expressions) == 1 and is_kept(expressions[0]):
            return [self.kept(expressions[0])]
        schedule = Schedule(expressions)
        if not self.is_small:
            self.prepare(schedule)
        return schedule.run(self.kept, self.height, {})

    def numbers(self, expression: Expr) -> Floats:
        """An expression's value as an array of floats."""
        return plain(self.values([expression])[0])

    def positions(self, expression: Expr, null: int) -> Positions:
        """An expression's whole numbers as integers, with `null` in place of NaN."""

        def compute() -> Positions:
            return positions(self.values([expression])[0], null, np.min_scalar_type(-null - 1))

        return self.once(("positions", expression, null), compute)

    def grouping(self, keys: tuple[Expr, ...]) -> Grouping:
        """The rows grouped by some keys."""
        return self.once(keys, lambda: Grouping.of(self.values(keys), self.height))

    def counts(self, keys: tuple[Expr, ...]) -> tuple[Levels, Floats]:
        """The distinct keys, and how many rows have each. Keys from one text column share one count of its codes."""
        codes, levels, distinct = self._codes_and_keys(keys)
        # The codes are held with their count, so that their id cannot be reused.
        _, by_code = self.once(("counts", id(codes)), lambda: (codes, np.bincount(codes, minlength=len(levels))))
        if distinct:
            return levels, by_code.astype(np.float64)
        merged = Grouping.of(levels.columns, 1)
        return merged.levels, np.bincount(merged.codes, by_code, len(merged.levels)).astype(np.float64)

    def _codes_and_keys(self, keys: tuple[Expr, ...]) -> tuple[Positions, Levels, bool]:
        """Each row's code, each code's key, and whether those keys are distinct. It spares `grouping` a pass."""
        if len(keys) == 1 and keys[0].type is Type.TEXT and isinstance(key := self.values(keys)[0], Coded):
            return key.codes, Levels((key.levels,)), key.distinct
        grouping = self.grouping(keys)
        return grouping.codes, grouping.levels, True

    def take(self, rows: slice | Positions) -> "Batch":
        """Some of the rows, sharing what is kept for the whole batch."""
        return self if isinstance(rows, slice) and rows == slice(0, self.height) else _Piece(self, rows)

    @property
    def is_small(self) -> bool:
        """Whether the batch is one piece, however many columns are asked for."""
        return self.height <= _PIECE_ROWS[0]

    def pieces(self, columns: int) -> list[slice]:
        """Runs of rows small enough that this many columns of them stay in cache."""
        size = min(max(_PIECE_CELLS // max(columns, 1), _PIECE_ROWS[0]), _PIECE_ROWS[1])
        return [slice(start, min(start + size, self.height)) for start in range(0, max(self.height, 1), size)]

    def prepare(self, schedule: Schedule) -> None:
        """Computes, in threads, the values that all pieces of a schedule share."""
        waiting = [node for node in schedule.kept if node not in self._kept]
        only_numbers = all(x.op == "input" and x.type is not Type.TEXT for x in waiting)
        over_rows(self._held, waiting, self.height, light=only_numbers)

    def kept(self, node: Expr) -> Value:
        """The value of a node that is computed once for the whole batch."""
        value = self._held(node)
        if node.op == "input" and isinstance(value, np.ndarray) and value.dtype != np.float64:
            value = self._kept[node] = widened(value)
        return value

    def _held(self, node: Expr) -> Value:
        """Like `kept`, but an input may still be the integers that it was stored as."""
        return self._kept[node] if node in self._kept else self.once(node, lambda: self._whole(node))

    def once(self, key: Hashable, compute: Callable[[], _Item]) -> _Item:
        """The result of `compute`, kept under the key for all threads."""
        if key not in self._kept:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._kept:
                    self._kept[key] = compute()
        return self._kept[key]

    def _whole(self, node: Expr) -> Value:
        if node.op == "input":
            return self._read(node.params["column"])
        if node.op in ("locate", "respell"):
            return match_levels(node, self._codes_and_keys)
        if node.op == "kernel":
            return node.params["kernel"].batch(self.values(node.args), self.tables)
        return evaluate_node(node, self.values, self.height)


class _Piece(Batch):
    """Some rows of a batch, which read their kept values from it."""

    def __init__(self, whole: Batch, rows: slice | Positions) -> None:
        super().__init__(rows.stop - rows.start if isinstance(rows, slice) else len(rows), whole._read, whole.tables)
        self._all, self._rows = whole, rows
        self._codes: dict[int, Positions] = {}

    def prepare(self, schedule: Schedule) -> None:
        self._all.prepare(schedule)

    def kept(self, node: Expr) -> Value:
        value = self._held(node)
        return value.astype(np.float64, copy=False) if node.op == "input" and isinstance(value, np.ndarray) else value

    def _held(self, node: Expr) -> Value:
        value = self._all._held(node)
        if isinstance(value, Coded):
            # Columns that share their codes go on sharing them, which is how `_on_coded` recognises them.
            if id(value.codes) not in self._codes:
                self._codes[id(value.codes)] = value.codes[self._rows]
            return Coded(self._codes[id(value.codes)], value.levels, value.distinct)
        return value[self._rows] if isinstance(self._rows, slice) else take(value, self._rows)


def missing_column(name: str, present: Iterable[str]) -> FoldwiseError:
    """The error for a column that fit saw and the rows lack."""
    return FoldwiseError(f"Column {name!r} was there at fit, but is missing now.{did_you_mean(name, present)}")
