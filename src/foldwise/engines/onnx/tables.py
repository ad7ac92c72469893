"""Values that are one of a known list. What follows from one such value is computed in advance, by the batch engine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from foldwise.engines.batch import Batch
from foldwise.engines.onnx.graph import Tensor
from foldwise.program.builders import from_input
from foldwise.program.expression import Expr
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.spellings import OUTER_SPACES
from foldwise.program.values import TEXT, Plain, plain, take

# These treat every unknown text alike, so the one that stands for them all gives the right answer.
_SAME_FOR_UNKNOWN_TEXTS = ("locate", "equal", "is_null", "where", "coalesce", "respell", "lower", "strip", "concat")
_TRIMMED = {"respell": OUTER_SPACES, "strip": " \t\r\n"}
_UNSUPPORTED = {
    "length": "count characters",
    "count_matches": "count matches in text",
    "hash": "hash text",
    "slice": "take a part of a text",
}


@dataclass(frozen=True)
class RawText:
    """How to get the text of a row that has no known one: trim an input of `spaces`, and put it between two others."""

    tensor: Tensor
    spaces: str = ""
    lowered: bool = False
    prefix: str = ""
    suffix: str = ""


@dataclass(frozen=True, eq=False)
class CodedValues:
    """A column as the position of each row's value in a list.

    Attributes:
        codes: The positions, as a tensor of one row; None for a constant.
        is_unknown: For each value, whether it only stands for texts that are not known in advance.
        raw: Those texts, if they can be had.
        unsupported: What ONNX cannot do, if that makes the values for unknown texts wrong.
    """

    codes: Tensor | None
    values: Plain
    is_unknown: np.ndarray
    raw: RawText | None = None
    unsupported: str | None = None

    @classmethod
    def of(cls, codes: Tensor | None, values: Plain | Sequence[str | None]) -> "CodedValues":
        """Values that are all known."""
        array = values if isinstance(values, np.ndarray | pa.Array) else pa.array(values, TEXT)
        return cls(codes, array, np.zeros(len(array), bool))

    def spread(self, length: int) -> "CodedValues":
        """A constant repeated to the length of another list."""
        if len(self.values) == length:
            return self
        rows = np.zeros(length, np.intp)
        return replace(self, values=take(self.values, rows), is_unknown=self.is_unknown[rows])


def folded(node: Expr, args: Sequence[CodedValues], known: Collection[str]) -> CodedValues:
    """An operation on arguments that share their codes. `known` holds the texts that its first argument tells apart."""
    codes, length = next(((x.codes, len(x.values)) for x in args if x.codes), (None, 1))
    args = [x.spread(length) for x in args]
    columns = [from_input(Input(str(number), x.type or Type.NUMBER)) for number, x in enumerate(node.args)]
    batch = Batch(length, lambda column: args[int(column.name)].values, {})
    values = plain(batch.values([node.with_args(columns)])[0])
    result = CodedValues.of(codes, values).spread(length)
    with_unknown = [x for x in args if x.is_unknown.any()]
    if not with_unknown:
        return result
    is_unknown = np.any([x.is_unknown for x in with_unknown], axis=0)
    unsupported = next((x.unsupported for x in with_unknown if x.unsupported), None)
    if node.op == "concat" and any(not x.unsupported and (x.is_unknown >= is_unknown).all() for x in with_unknown):
        unsupported = None  # whatever else is joined to an unknown text, the whole is unknown
    if unsupported or node.op not in _SAME_FOR_UNKNOWN_TEXTS:
        return replace(result, is_unknown=is_unknown, unsupported=unsupported or _UNSUPPORTED.get(node.op, node.op))
    if node.type is not Type.TEXT:
        return result
    return replace(result, is_unknown=_still_unknown(node, args, values, known), raw=_raw_after(node, args))


def _still_unknown(node: Expr, args: Sequence[CodedValues], values: Plain, known: Collection[str]) -> np.ndarray:
    """For each value of a text operation's result, whether it only stands for unknown texts."""
    if node.op == "where":
        return np.where(args[0].values == 1, args[1].is_unknown, args[2].is_unknown)
    if node.op == "coalesce":
        return np.where(args[0].values.is_null(), args[1].is_unknown, args[0].is_unknown)
    settled = {None, *(known if node.op != "concat" else ())}
    return np.any([x.is_unknown for x in args], axis=0) & [text not in settled for text in values.to_pylist()]


def _raw_after(node: Expr, args: Sequence[CodedValues]) -> RawText | None:
    """How to get the unknown texts of a text operation's result, if they can be had."""
    raws = {x.raw for x in args if x.is_unknown.any()}
    raw = raws.pop()
    if raws or raw is None:
        return None
    if node.op in ("where", "coalesce"):
        return raw
    if node.op == "concat":
        parts = [x.params["value"] if x.op == "literal" else None for x in node.args]
        if parts.count(None) > 1:
            return None
        at, join = parts.index(None), node.params["separator"].join
        return replace(raw, prefix=join([*parts[:at], raw.prefix]), suffix=join([raw.suffix, *parts[at + 1 :]]))
    if raw.prefix or raw.suffix:
        return None
    if node.op == "lower":
        return replace(raw, lowered=True)
    return replace(raw, spaces=max(raw.spaces, _TRIMMED[node.op], key=len))
