"""The events at the end of a path that the sampled rows can see, and how they are spread in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.engines.history.index import Index
from foldwise.engines.history.kernels import WindowKernel
from foldwise.engines.history.query import FIRST_VALUE, TIME, EventQuery
from foldwise.program.builders import from_input, locate
from foldwise.program.expression import Expr, literal
from foldwise.program.node import walk
from foldwise.program.operations import Type
from foldwise.program.values import Floats, Grouping, Positions, Value, plain
from foldwise.steps.history.pairing import Pairing

_INSPECTED_EVENTS = 5_000
_MOST_TIED = 0.2  # the share of events at the time of the one before, past which "the last five" is arbitrary


@dataclass(frozen=True, eq=False)
class SeenEvents:
    """The events that have the key of one of some rows, and that are known before the last of those rows.

    Later events are left out, so they have no say in which features are chosen.

    Attributes:
        positions: Of the events, in their table.
    """

    pairing: Pairing
    rows: Batch
    positions: Positions

    @classmethod
    def of(cls, pairing: Pairing, rows: Batch) -> Self:
        """The events of a table that these rows can see."""
        keys = Grouping.of(rows.values(pairing.row_keys), rows.height)
        place = locate(pairing.keys, keys.levels) if pairing.keys else literal(0)
        codes, known = map(plain, pairing.events.values([place, pairing.clock.known]))
        end = 1 if pairing.moment is None else rows.numbers(pairing.moment.retyped(Type.NUMBER)).max()
        positions = np.flatnonzero((codes < len(keys.levels)) & (known < end))
        return cls(pairing, rows, positions)

    def __len__(self) -> int:
        return len(self.positions)

    def some_values(self, columns: Sequence[Expr]) -> list[Value]:
        """The columns' values for a few thousand events, evenly spaced."""
        return self.pairing.events.values(columns, self.positions[:: len(self) // _INSPECTED_EVENTS + 1])

    @cached_property
    def _steps(self) -> Floats:
        """The time from each event to its key's next."""
        return self._successive(())[TIME]

    @property
    def usual_gap(self) -> float:
        """The median time between a key's events, not counting ties. NaN if no key has two times."""
        gaps = self._steps[self._steps > 0]
        return float(np.median(gaps[:: len(gaps) // _INSPECTED_EVENTS + 1])) if len(gaps) else np.nan

    @property
    def come_singly(self) -> bool:
        """Whether a key's events mostly have times of their own, unlike the lines of an order."""
        return bool(np.count_nonzero(self._steps == 0) <= _MOST_TIED * len(self._steps))

    @cached_property
    def duration(self) -> float:
        """The time from the first event to the last."""
        times = plain(self.some_values([self.pairing.clock.time])[0])
        return float(np.fmax.reduce(times) - np.fmin.reduce(times))

    def persistence(self, columns: Sequence[Expr]) -> float:
        """The share of events whose values in these columns are those of their key's event before."""
        unchanged = (self._successive(columns)[FIRST_VALUE:] == 0).all(axis=0)
        return float(unchanged.mean()) if len(unchanged) else 0.0

    def evaluate(self, features: Sequence[Expr]) -> list[Floats]:
        """A `Window`'s features for the rows, from an index of these events alone that is then dropped."""
        batch = Batch(self.rows.height, lambda column: self.rows.kept(from_input(column)), self.rows.tables)
        block = next(node for node in walk(features[:1]) if isinstance(node.params.get("kernel"), WindowKernel))
        kernel = block.params["kernel"]
        asked = kernel.arrange(self.rows.values(block.args))
        batch.once(block, lambda: kernel.compute(self._index(kernel.reading), asked))
        return [plain(value) for value in batch.values(features)]

    def _successive(self, columns: Sequence[Expr]) -> Floats:
        """For each event that its key has another after, the change in each column of the matrix of events."""
        clock = self.pairing.clock
        index = self._index(EventQuery(self.pairing.keys, clock.time, clock.known, tuple(columns), False))
        follows = np.ones(len(index.events) + 1, bool)
        follows[index.starts] = False
        return np.diff(index.events, axis=0)[follows[1:-1]].T

    def _index(self, query: EventQuery) -> Index:
        return Index.of(query, self.pairing.events.values(query.expressions, self.positions))
