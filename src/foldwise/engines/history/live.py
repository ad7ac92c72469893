"""`LiveTable`: a table in a serving process, which accepts new events."""

import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame, to_polars
from foldwise.engines.history.pace import Pace
from foldwise.engines.history.reading import Reading
from foldwise.engines.history.serving import Serving, is_null
from foldwise.engines.history.table import Table
from foldwise.engines.row import compile_row
from foldwise.engines.row_functions import RowFunction
from foldwise.errors import FoldwiseError
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.values import Value, concatenate, plain


class LiveTable(Table):
    """Every recipe bound to this table sees an event as soon as `append` returns. Threads may share it."""

    _added: list[dict[str, Any]]
    _servings: WeakKeyDictionary[Serving, tuple[int, RowFunction]]  # with its number of keys, and how it reads an event
    _lock: threading.RLock

    def append(self, events: Any) -> None:
        """Adds one event as a dict, or several as a list of dicts or a frame. If any is refused, none is added."""
        events = _as_dicts(events)
        if self.timing.static:
            raise FoldwiseError("A static Table takes no events. Make a new one, and pass it to fw.bind.")
        if any(is_null(event.get(self.timing.time)) for event in events):
            raise FoldwiseError(f"A new event needs a time, in {self.timing.time!r}.")
        with self._lock:
            read = [
                (serving, keys, function(event).tolist())
                for serving, (keys, function) in self._servings.items()
                for event in events
            ]
            for serving, keys, values in read:
                serving.add(tuple(values[:keys]), values[keys:])
            self._added.extend(events)
            self._indexes.clear()

    def live(self) -> "LiveTable":
        return self

    def serving(self, reading: Reading) -> Serving:
        outputs = tuple(x if x.type is Type.TEXT else x.retyped(Type.NUMBER) for x in reading.expressions)
        function = compile_row(Program(tuple(map(str, range(len(outputs)))), outputs), {})
        with self._lock:
            serving = super().serving(reading)
            self._servings[serving] = len(reading.keys), function
        return serving

    def index(self, reading: Reading) -> Any:
        with self._lock:
            return super().index(reading)

    def end(self, reading: Reading) -> float:
        end = super().end(reading)
        return max(end, Pace(reading.known).of_all(self._batch()).end) if self._added else end  # type: ignore[union-attr]

    def _values(self, reading: Reading) -> list[Value]:
        first = super()._values(reading)
        if not self._added:
            return first
        later = self._batch().values(reading.expressions)
        return [concatenate([plain(a), plain(b)]) for a, b in zip(first, later, strict=True)]

    def _batch(self) -> Batch:
        added = self._added.copy()
        return Batch.of(open_frame({name: [event.get(name) for event in added] for name in self.inputs}), {})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__({"_added": [], **state, "_servings": WeakKeyDictionary(), "_lock": threading.RLock()})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_added": self._added.copy()}


def _as_dicts(events: Any) -> list[dict[Any, Any]]:
    if isinstance(events, Mapping):
        return [dict(events)]
    return [dict(event) for event in events] if isinstance(events, list | tuple) else to_polars(events).to_dicts()
