"""The operations on arrays of text, which Arrow works out."""

import functools
import hashlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.engines.entry import as_labels, read_numbers
from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.values import TEXT, Coded, Floats, Plain, Value, encode

HASH_BYTES = 6
SPACES = " \t\r\n"
_ASCII_CLASS = re.compile(r"\[\^?(?:[ -Z^-~]|\\[\[trn])+\]\+?")


def as_floats(values: Any) -> Plain:
    """Arrow booleans or counts as floats."""
    numbers = values.cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False) if isinstance(numbers, pa.Array) else np.float64(numbers.as_py())


def _to_text(node: Expr, a: Floats) -> Value:
    numbers = encode(a)
    return Coded(numbers.codes, as_labels(numbers.levels), distinct=True, complete=True)


def digest(text: str) -> float:
    return float(int.from_bytes(hashlib.md5(text.encode(), usedforsecurity=False).digest()[:HASH_BYTES]))


def _count_matches(node: Expr, a: Plain) -> Floats:
    pattern = node.params["pattern"]
    try:
        if _ASCII_CLASS.fullmatch(pattern) and isinstance(a, pa.Array) and len(a) > 1:
            return _count_class(a, pattern)
        return as_floats(pc.count_substring_regex(a, pattern))
    except pa.ArrowInvalid as error:
        raise FoldwiseError(f"{node.named}: {error}") from None


def _count_class(texts: Plain, pattern: str) -> Floats:
    """Matches of one class of ASCII characters, or of runs of it, from a table of bytes: RE2 is slow to restart."""
    _, offsets, content = texts.cast(TEXT).buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    hits = np.frombuffer(content[: bounds[-1]].to_pybytes().translate(_class_table(pattern)), np.uint8)
    filled = np.flatnonzero(np.diff(bounds))
    if pattern.endswith("+"):
        hits, inside = hits.copy(), hits
        hits[1:] &= ~inside[:-1]
        hits[bounds[filled]] = inside[bounds[filled]]
    counts = np.zeros(len(texts))
    narrowest = np.min_scalar_type(np.diff(bounds).max())  # sums of narrow integers are quicker
    counts[filled] = np.add.reduceat(hits, bounds[filled], dtype=narrowest)
    return np.where(texts.is_null().to_numpy(zero_copy_only=False), np.nan, counts)


@functools.lru_cache(256)
def _class_table(pattern: str) -> bytes:
    """1 for each byte that matches. The later bytes of a longer character count only as part of a run."""
    *narrow, wide = pc.match_substring_regex(pa.array(map(chr, range(129))), pattern).to_pylist()
    return bytes([*narrow, *[wide and pattern.endswith("+")] * 64, *[wide] * 64])


ON_TEXTS: dict[str, Callable[[Expr, Plain], Value]] = {
    "to_text": _to_text,
    "to_number": lambda node, a: read_numbers(a),
    "lower": lambda node, a: pc.utf8_lower(a),
    "strip": lambda node, a: pc.utf8_trim(a, SPACES),
    "length": lambda node, a: as_floats(pc.utf8_length(a)),
    "slice": lambda node, a: pc.utf8_slice_codeunits(
        a, node.params["start"], node.params["start"] + node.params["length"]
    ),
    "concat": lambda node, *parts: pc.binary_join_element_wise(*parts, pa.scalar(node.params["separator"], TEXT)),
    "starts_with": lambda node, a: as_floats(pc.starts_with(a, node.params["text"])),
    "ends_with": lambda node, a: as_floats(pc.ends_with(a, node.params["text"])),
    "contains": lambda node, a: as_floats(pc.match_substring(a, node.params["text"])),
    "count_matches": _count_matches,
    "hash": lambda node, a: np.array([np.nan if text is None else digest(text) for text in a.to_pylist()]),
}
