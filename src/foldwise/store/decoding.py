"""JSON back into objects. It builds values and sets attributes, and calls nothing that the file names."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from foldwise.errors import FoldwiseError, Message
from foldwise.program.builders import Kernel
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.selectors import Selector
from foldwise.program.step import Step
from foldwise.program.values import Levels
from foldwise.store.archive import CONTENT, MAX_DEPTH, MAX_JSON_BYTES, check_sizes, require
from foldwise.store.arrays import ArrayReader
from foldwise.store.classes import ForeignStep, Untrusted, class_named, is_known, make_record
from foldwise.store.program_checks import check_node
from foldwise.store.unloaded import UnloadedEstimator
from foldwise.store.upgrades import upgraded

_SELECTOR_KIND = re.compile(r"[a-z_]+|[|&-]")  # `to_code` prints it as it stands
_SIMPLE: dict[str, Callable[[Any], Any]] = {
    "type": Type,
    "float": float,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "microseconds": lambda count: timedelta(microseconds=count),
}


def decode_members(
    members: Mapping[str, bytes], version: int, trusted: Mapping[str, type | str], functions: Mapping[str, Any]
) -> Any:
    """The object that an archive's members describe. `trusted` and `functions` are as for `load`."""
    content = upgraded(json.loads(members[CONTENT]), version)
    decoder = _Decoder(members, trusted, functions)
    for entry in content["shared"]:
        value = decoder.decode(entry, 0)
        # Sharing containers would let a small file describe an exponentially large value.
        require(not isinstance(value, list | tuple | dict | set), "a shared value is of the wrong kind")
        require(not is_dataclass(value) or isinstance(value, Levels | Kernel), "a shared value is of the wrong kind")
        decoder.shared.append(value)
    return decoder.decode(content["root"], 0)


class _Decoder:
    """Turns what `encoding.py` wrote back into values. `shared` holds those that several places refer to."""

    def __init__(
        self, members: Mapping[str, bytes], trusted: Mapping[str, type | str], functions: Mapping[str, Any]
    ) -> None:
        self.shared: list[Any] = []
        self._members = dict(members)
        self._arrays = ArrayReader(members)
        self._trusted = trusted
        self._functions = functions

    def decode(self, value: Any, depth: int) -> Any:
        if not isinstance(value, list | dict):
            return value
        require(depth <= MAX_DEPTH, f"it is nested more than {MAX_DEPTH} deep")
        depth += 1
        if isinstance(value, list):
            return self._each(value, depth)
        ((tag, content),) = value.items()
        match tag, content:
            case "shared", int():
                return self.shared[content]
            case "tuple", list():
                return tuple(self._each(content, depth))
            case "set", list():
                return frozenset(self._each(content, depth))
            case "dict", list():
                return dict(self._each(pair, depth) for pair in content)
            case "array", [str(element), list(shape)]:
                return self._arrays.take(element, shape)
            case "objects", list():
                return np.array(self._each(content, depth), dtype=object)
            case "strings", list():
                return _strings(content)
            case "csr", list():
                return _sparse(*self._each(content, depth))
            case "node", [str(op), type, list(places), dict(params)]:
                return self._node(op, type, places, self._named(params, depth))
            case "step" | "record", [str(name), dict(values)]:
                return self._record(name, self._named(values, depth), is_step=tag == "step")
            case "estimator", [str(name), dict(state)]:
                from foldwise.store.estimators import restore_estimator

                return restore_estimator(name, self._named(state, depth))
            case "function", str():
                return self._function(content)
            case "skops", str():
                return self._through_skops(self._members.pop(content))
            case "optional", [str(name), str() | None as member]:
                return self._optional(name, self._members.pop(member) if member else None)
        require(tag in _SIMPLE, f"it holds a value of the unknown kind {tag[:40]!r}")
        return _SIMPLE[tag](content)

    def _each(self, values: list[Any], depth: int) -> list[Any]:
        return [self.decode(value, depth) for value in values]

    def _named(self, values: dict[str, Any], depth: int) -> dict[str, Any]:
        return {name: self.decode(value, depth) for name, value in values.items()}

    def _node(self, op: str, type: str | None, places: list[int], params: dict[str, Any]) -> Expr:
        arguments = tuple(self.shared[place] for place in places)
        require(all(isinstance(argument, Expr) for argument in arguments), "an expression has a stray argument")
        node = Expr(op, None if type is None else Type(type), arguments, **params)
        check_node(node)
        return node

    def _record(self, name: str, values: dict[str, Any], is_step: bool) -> Any:
        if is_step and not is_known(name) and name not in self._trusted:
            return ForeignStep(name, values, name=values.get("name") or name.rpartition(".")[2].lower())
        cls = class_named(name, self._trusted)
        require(is_dataclass(cls) and issubclass(cls, Step) == is_step, f"{name} is not plain data")
        require(cls is not Selector or _SELECTOR_KIND.fullmatch(values["kind"]), "a selector is malformed")
        return make_record(cls, values)

    def _function(self, name: str) -> Any:
        if name not in self._functions:
            raise FoldwiseError(
                f"it uses your function {name!r}, and code is never saved. Pass "
                + Message(f"functions={{{name!r}: ...}}.", "--functions with the Python file that defines it.")
            )
        return self._functions[name]

    def _optional(self, name: str, content: bytes | None) -> Any:
        """An estimator that the model can predict without. It is read only if the caller trusts some types."""
        unloaded = UnloadedEstimator(name, content)
        if content and self._trusted:
            with suppress(FoldwiseError):
                return self._through_skops(content)
        return unloaded

    def _through_skops(self, content: bytes) -> Any:
        import skops.io

        with zipfile.ZipFile(io.BytesIO(content)) as inner:
            check_sizes(inner)
        if untrusted := set(skops.io.get_untrusted_types(data=content)).difference(self._trusted):
            raise Untrusted(untrusted)
        try:
            return skops.io.loads(content, trusted=list(self._trusted))
        except ImportError as error:
            raise FoldwiseError(f"it needs {error.name}, which is not installed here.") from None


def _strings(values: list[Any]) -> np.ndarray:
    are_texts = all(isinstance(value, str) for value in values)
    # NumPy pads every string to the longest.
    is_sound = are_texts and len(values) * max(map(len, values), default=0) <= MAX_JSON_BYTES
    require(is_sound, "an array of labels is malformed")
    return np.array(values, dtype=str)


def _sparse(data: Any, indices: Any, row_starts: Any, shape: list[int]) -> Any:
    from scipy import sparse

    matrix = sparse.csr_matrix((data, indices, row_starts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix
