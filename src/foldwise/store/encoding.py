"""Objects as JSON. Lists and simple values stand as they are; anything else is `{tag: content}`."""

import json
import math
from collections.abc import Callable, KeysView, Mapping, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from foldwise.errors import FoldwiseError
from foldwise.models.boosters import is_histogram_boosting
from foldwise.program.builders import Kernel
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import Type
from foldwise.program.step import Step
from foldwise.program.values import Levels
from foldwise.recipe.recipe import Recipe
from foldwise.store.archive import COMPILED, CONTENT, MAX_DEPTH
from foldwise.store.arrays import NUMBER_KINDS, ArrayWriter
from foldwise.store.boosting import trees_of
from foldwise.store.classes import ForeignStep, estimator_state, is_known, name_of
from foldwise.store.unloaded import OptionalEstimator, UnloadedEstimator


def encode_members(root: Any, compiled: Any = None) -> dict[str, bytes]:
    """The members of an archive. A model's compiled form is encoded first, so that it can be read without the rest."""
    encoder = _Encoder()
    members = {} if compiled is None else {COMPILED: encoder.document(compiled)}
    members[CONTENT] = encoder.document(root)
    return members | encoder.arrays.members() | encoder.foreign


class _Encoder:
    """Expressions and large values go once into the list `shared`, each after those that it refers to."""

    def __init__(self) -> None:
        self.shared: list[Any] = []
        self.arrays = ArrayWriter()
        self.foreign: dict[str, bytes] = {}
        self._functions: dict[str, Any] = {}
        self._places: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not reused

    def document(self, root: Any) -> bytes:
        """The JSON of an object, with every shared value so far."""
        content = {"root": self.encode(root, 0), "shared": self.shared}
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()

    def encode(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise FoldwiseError(f"it is nested more than {MAX_DEPTH} deep. Name many columns in a list, not with |.")
        depth += 1
        match value:
            case Type():
                return {"type": value.value}
            case np.generic():
                return self.encode(value.item(), depth)
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | str() | int() | float():
                return value
            case tuple():
                return {"tuple": self._each(value, depth)}
            case set() | frozenset():
                return {"set": self._each(sorted(value, key=repr), depth)}
            case Mapping():
                return {"dict": [self._each(pair, depth - 1) for pair in value.items()]}
            case list() | range() | KeysView() | ValuesView():
                return self._each(value, depth)
            case datetime() | date():
                return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
            case timedelta():
                return {"microseconds": value // timedelta(microseconds=1)}
            case np.ndarray() | pa.Array() | pa.ChunkedArray():
                return self._array(value, depth)
            case sp.csr_matrix() | sp.csr_array():
                return {"csr": self._each([value.data, value.indices, value.indptr, list(value.shape)], depth)}
            case Expr():
                return self._expression(value, depth)
            case OptionalEstimator() | UnloadedEstimator():
                return self._optional(value)
        return self._object(value, depth)

    def _each(self, values: Any, depth: int) -> list[Any]:
        return [self.encode(value, depth) for value in values]

    def _named(self, values: Mapping[str, Any], depth: int) -> dict[str, Any]:
        return {name: self.encode(value, depth) for name, value in values.items()}

    def _share(self, value: Any, content: Callable[[], Any]) -> dict[str, int]:
        if id(value) not in self._places:
            self.shared.append(content())
            self._places[id(value)] = len(self.shared) - 1, value
        return {"shared": self._places[id(value)][0]}

    def _array(self, array: Any, depth: int) -> Any:
        if isinstance(array, np.ndarray) and array.dtype.kind not in NUMBER_KINDS:
            return {"strings" if array.dtype.kind == "U" else "objects": self._each(array.tolist(), depth)}
        whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return self._share(array, lambda: {"array": self.arrays.add(whole)})

    def _expression(self, root: Expr, depth: int) -> dict[str, int]:
        def content(node: Expr) -> Any:
            arguments = [self._places[id(argument)][0] for argument in node.args]
            return {"node": [node.op, node.type, arguments, self._named(node.params, depth)]}

        for node in walk([root], stop=lambda node: id(node) in self._places):
            place = self._share(node, partial(content, node))
        return place

    def _object(self, value: Any, depth: int) -> Any:
        name = name_of(type(value))
        if isinstance(value, ForeignStep):
            return {"step": [value.class_name, self._named(value.options, depth)]}
        if is_dataclass(value) and not isinstance(value, type):
            return self._record(value, name, depth)
        if isinstance(value, BaseEstimator) and is_known(name):
            return self._estimator(value, name, depth)
        if hasattr(value, "to_list"):  # a pandas or Polars column, given as an option
            return self._each(value.to_list(), depth)
        if callable(value) and hasattr(value, "__name__"):
            return {"function": self._function_name(value)}
        return self._share(value, lambda: {"skops": self._through_skops(value, name)})

    def _record(self, record: Any, name: str, depth: int) -> Any:
        def content() -> Any:
            values = {field.name: getattr(record, field.name) for field in fields(record)}
            return {"step" if isinstance(record, Step) else "record": [name, self._named(values, depth)]}

        return self._share(record, content) if isinstance(record, Levels | Kernel) else content()

    def _estimator(self, estimator: Any, name: str, depth: int) -> Any:
        state = estimator_state(estimator)
        if isinstance(estimator, Recipe):
            state["tables"] = None
        if is_histogram_boosting(type(estimator)) and hasattr(estimator, "_predictors"):
            state["trees"] = trees_of(estimator)
        return {"estimator": [name, self._named(state, depth)]}

    def _optional(self, value: OptionalEstimator | UnloadedEstimator) -> Any:
        member = None
        if isinstance(value, OptionalEstimator):
            name = name_of(type(value.estimator))
            with suppress(FoldwiseError):  # its trees are saved, and they are all that predicting needs
                member = self._through_skops(value.estimator, name)
        elif (name := value.class_name) and value.content:
            member = f"estimators/{len(self.foreign)}.skops"
            self.foreign[member] = value.content
        return {"optional": [name, member]}

    def _function_name(self, function: Any) -> str:
        name = function.__name__
        if not name.isidentifier() or self._functions.setdefault(name, function) is not function:
            raise FoldwiseError(
                f"a function is saved by its name alone, and {name!r} does not single one out. "
                "Define each with def, under a name of its own."
            )
        return name

    def _through_skops(self, value: Any, name: str) -> str:
        import skops.io

        member = f"estimators/{len(self.foreign)}.skops"
        try:
            self.foreign[member] = skops.io.dumps(value)
        except Exception as error:  # skops calls each object's own methods, which may raise anything
            raise FoldwiseError(f"it holds a {name}, which cannot be stored without code ({error}).") from error
        return member
