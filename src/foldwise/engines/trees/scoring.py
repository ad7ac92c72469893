"""The `tree_ensemble` operation for the batch and row engines, by the fastest way that repays setting it up.

Rows are first walked by the interpreter, which starts at once. Tables are built, and later Numba is loaded, when the
time spent without them would pass what they cost. Every way adds the same leaves in the same order, so scores never
depend on which one ran.
"""

import struct
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from foldwise.engines.columns import is_sparse
from foldwise.engines.threads import in_threads
from foldwise.engines.trees.bins import BinnedTrees
from foldwise.engines.trees.interpreter import Interpreter
from foldwise.engines.trees.masks import WORDS, LeafMasks
from foldwise.program.trees import TreeEnsemble
from foldwise.program.values import Coded, Floats, Value, plain

# Rough costs in seconds, of which only the proportions matter.
_LOADING_NUMBA = 0.4
_TABLES_A_NODE = 5e-7
_TABLES_A_COLUMN = 5e-5
_NUMPY_STEP = 6e-9  # one row down one split
_PYTHON_STEP = 3e-8
_NUMPY_MASKS_A_WORD = 5e-9
_WALKS_FOR_MASKS = 16  # how many times more rows it takes to repay masks when the walk is compiled

_IMBALANCE = 1.3  # how many times deeper a row goes than it would in balanced trees

_CHUNK_ROWS = 4096  # enough to repay bringing a large tree into cache
_CHUNK_CELLS = 2**19  # bounds the memory of a chunk of a wide, sparse block
_LEAST_THREADED_WALKS = 500_000  # pairs of a row and a tree

_Adder = Callable[[Floats, Floats], None]


class TreeScorer:
    """Scores one ensemble. Threads may share it: at worst two of them build the same tables."""

    _seconds_without_numba = 0.0  # by all ensembles, since they share its loading

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self.ensemble = ensemble
        self._interpreter = Interpreter(ensemble)
        self._seconds_without_tables = 0.0
        self.is_compiled = False
        self._loop: Callable[..., None]
        self._tables: tuple[Any, ...]
        self._pack = struct.Struct(f"{ensemble.column_count}d").pack_into  # several times faster than np.array
        self._has_null_ranges = not np.isnan(ensemble.null_ranges).all()

    def batch(self, args: Sequence[Value], height: int) -> Floats:
        """A row of scores for each row of the arguments, which are columns or blocks."""
        ensemble = self.ensemble
        add_leaves = self._add_compiled if self.is_compiled else self._choose(height, _NUMPY_STEP)
        scores = np.empty((len(ensemble.baseline), height))
        step = max(min(_CHUNK_ROWS, _CHUNK_CELLS // ensemble.column_count), 1)

        def score(start: int) -> None:
            rows = slice(start, min(start + step, height))
            chunk = ensemble.baseline[:, None].repeat(rows.stop - start, axis=1)
            add_leaves(self._with_nulls(_gathered(args, rows, ensemble.column_count)), chunk)
            scores[:, rows] = chunk

        if height * ensemble.tree_count >= _LEAST_THREADED_WALKS:
            in_threads(score, range(0, height, step))
        else:
            for start in range(0, height, step):
                score(start)
        return scores.T

    def row(self, *values: float) -> list[float]:
        """The scores of one row."""
        if not self.is_compiled:
            self._choose(1, _PYTHON_STEP)
        if self._has_null_ranges:
            values = tuple(self._with_nulls(np.array(values)[:, None]).ravel().tolist())
        if not self.is_compiled:
            return self._interpreter.row(values)
        scores = self.ensemble.baseline.copy()
        row = np.empty(len(values))
        self._pack(row.data, 0, *values)
        self._loop(row, scores, *self._tables)
        return scores.tolist()

    def compile(self) -> None:
        """Changes to compiled code now."""
        self._loop, self._tables = self._compiled_loop(self._masks)
        self.is_compiled = True

    def _compiled_loop(self, masks: LeafMasks | None) -> tuple[Callable[..., None], tuple[Any, ...]]:
        """The loop that uses these masks, or else walks the trees, and the tables that it takes."""
        from foldwise.engines.trees import loops

        ensemble, binned = self.ensemble, self._binned
        edges = binned.edges, binned.edge_starts
        if masks is None:
            return loops.score_by_walking, (*edges, binned.splits, binned.sets, ensemble.tree_outputs, ensemble.values)
        return loops.score_by_masks, (*edges, masks.groups, masks.reads, masks.bin_rows, masks.masks, masks.leaf_values)

    def _choose(self, height: int, step_seconds: float) -> _Adder:
        """The way to score this many rows, after counting what they would cost without more setting up."""
        ensemble, seconds = self.ensemble, height * self._steps * step_seconds
        self._seconds_without_tables += seconds
        seconds_to_build_tables = _TABLES_A_NODE * len(ensemble.left) + _TABLES_A_COLUMN * ensemble.column_count
        if self._seconds_without_tables < seconds_to_build_tables:
            return self._interpreter.add_leaves
        is_seldom_used = self._seconds_without_tables < _WALKS_FOR_MASKS * seconds_to_build_tables
        if is_seldom_used and height > 1 and "numba" in sys.modules:
            # A fold's model scores few rows, and masks would be most of the memory that it keeps.
            loop, tables = self._compiled_loop(None)
            return lambda columns, scores: loop(columns.ravel(), scores.ravel(), *tables)
        masks = self._masks if height > 1 else None
        if masks is not None:
            seconds = height * int(masks.groups[:, WORDS].sum()) * _NUMPY_MASKS_A_WORD
        TreeScorer._seconds_without_numba += seconds
        if TreeScorer._seconds_without_numba >= _LOADING_NUMBA:
            self.compile()
            return self._add_compiled
        return self._interpreter.add_leaves if masks is None else partial(self._add_by_masks, masks)

    def _add_compiled(self, columns: Floats, scores: Floats) -> None:
        self._loop(columns.ravel(), scores.ravel(), *self._tables)

    def _add_by_masks(self, masks: LeafMasks, columns: Floats, scores: Floats) -> None:
        masks.add_leaves(np.array([self._binned.bins_of(*column) for column in enumerate(columns)]), scores)

    def _with_nulls(self, columns: Floats) -> Floats:
        if self._has_null_ranges:
            least, greatest = self.ensemble.null_ranges.T[:, :, None]
            columns[(least <= columns) & (columns <= greatest)] = np.nan
        return columns

    @cached_property
    def _steps(self) -> float:
        """About how many splits a row meets."""
        trees = self.ensemble.tree_count
        return trees * float(np.log2(len(self.ensemble.left) / trees + 1)) * _IMBALANCE

    @cached_property
    def _binned(self) -> BinnedTrees:
        return BinnedTrees.of(self.ensemble)

    @cached_property
    def _masks(self) -> LeafMasks | None:
        return LeafMasks.of(self.ensemble, self._binned)


_SCORERS: weakref.WeakKeyDictionary[TreeEnsemble, TreeScorer] = weakref.WeakKeyDictionary()


def scorer_of(ensemble: TreeEnsemble) -> TreeScorer:
    """The ensemble's scorer, which lasts as long as it does."""
    if ensemble not in _SCORERS:
        _SCORERS[ensemble] = TreeScorer(replace(ensemble))  # a copy, or the entry would keep its own key alive
    return _SCORERS[ensemble]


def _gathered(args: Sequence[Value], rows: slice, width: int) -> Floats:
    """Some rows of the arguments, as a matrix that holds the columns one after another."""
    columns = np.empty((width, rows.stop - rows.start))
    start = 0
    for value in args:
        if isinstance(value, Coded):
            part = plain(value[rows]).T
        elif is_sparse(value):
            part = value[rows].toarray().T
        else:
            part = value[rows].T if value.ndim else value
        end = start + (len(part) if part.ndim == 2 else 1)
        columns[start:end] = part
        start = end
    return columns
