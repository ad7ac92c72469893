"""Arrays as Arrow tables: one table of one column for each element type, holding the arrays end to end."""

import math
import struct
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from foldwise.program.values import TEXT
from foldwise.store.archive import ARRAYS, require

NUMBER_KINDS = "biuf"
_TEXT = "text"
_COMPRESSION_FIELD = 3  # of Arrow's RecordBatch message
_HEADER_FIELD = 2  # of Arrow's Message


class ArrayWriter:
    """A collector of arrays, which it joins into one table for each element type."""

    def __init__(self) -> None:
        self._parts: dict[str, list[pa.Array]] = defaultdict(list)

    def add(self, array: Any) -> list[Any]:
        """Stores a NumPy array of numbers or an Arrow array of text, and gives its element type and shape."""
        if isinstance(array, np.ndarray):
            self._parts[array.dtype.name].append(pa.array(array.ravel()))
            return [array.dtype.name, list(array.shape)]
        self._parts[_TEXT].append(array.cast(TEXT))
        return [_TEXT, [len(array)]]

    def members(self) -> dict[str, bytes]:
        """The tables, as members of an archive."""
        return {_member(element): _stream(pa.concat_arrays(parts)) for element, parts in self._parts.items()}


class ArrayReader:
    """A reader that hands the arrays back in the order in which they were added, so that no two can overlap."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        self._members = members
        self._unread: dict[str, pa.Array] = {}

    def take(self, element: str, shape: list[int]) -> Any:
        """The next array of this element type."""
        if element not in self._unread:
            self._unread[element] = _column(self._members[_member(element)], element)
        column = self._unread[element]
        require(all(type(length) is int and length >= 0 for length in shape), "an array has an impossible shape")
        size = math.prod(shape)
        require(size <= len(column), "an array runs past the end of its table")
        values, self._unread[element] = column[:size], column[size:]
        if element == _TEXT:
            return pa.concat_arrays([values])  # a copy, since pickling a slice would carry the whole table
        return values.to_numpy(zero_copy_only=False, writable=True).reshape(shape)


def _member(element: str) -> str:
    return f"{ARRAYS}{element}.arrows"


def _stream(column: pa.Array) -> bytes:
    batch, sink = pa.record_batch({"values": column}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _column(content: bytes, element: str) -> pa.Array:
    require(element == _TEXT or np.dtype(element).kind in NUMBER_KINDS, "an array has an unknown element type")
    # The schema follows from the member's name, so the file cannot call up an extension type.
    schema = pa.schema({"values": TEXT if element == _TEXT else pa.from_numpy_dtype(np.dtype(element))})
    _, message = pa.ipc.MessageReader.open_stream(pa.py_buffer(content))
    require(not _is_compressed(message.metadata.to_pybytes()), "a table is compressed, which hides its size")
    batch = pa.ipc.read_record_batch(message, schema)
    batch.validate(full=True)
    require(element == _TEXT or not batch[0].null_count, "an array of numbers has holes")
    return batch[0]


def _is_compressed(metadata: bytes) -> bool:
    """pyarrow would unpack a compressed batch to any size, and does not tell, so this reads the FlatBuffer."""

    def number(layout: str, position: int) -> int:
        return struct.unpack_from(layout, metadata, position)[0]

    def field(table: int, index: int) -> int:
        directory, entry = table - number("<i", table), 4 + 2 * index
        return number("<H", directory + entry) if entry < number("<H", directory) else 0

    root = number("<I", 0)
    header = root + field(root, _HEADER_FIELD)
    return field(header + number("<I", header), _COMPRESSION_FIELD) != 0
