"""Operations that steps build from learned values: lookups, buckets, blocks and kernels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, dataclass_transform

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr, apply, literal
from foldwise.program.float32 import twins
from foldwise.program.limits import check_width
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.spellings import Spellings
from foldwise.program.values import TEXT, Floats, Levels, Value, finite


def from_input(column: Input) -> Expr:
    """The expression that reads an input column."""
    return Expr("input", column.type, column=column)


def where(condition: Expr, value: Any, otherwise: Any) -> Expr:
    """`value` in the rows where the condition is true, and `otherwise` in the rest."""
    return apply("where", condition, value, otherwise)


def bucket(x: Expr, edges: ArrayLike) -> Expr:
    """How many of the ascending edges are at or below x."""
    return apply("bucket", x, edges=np.asarray(edges, dtype=np.float64))


def locate(keys: Expr | Sequence[Expr], levels: Levels) -> Expr:
    """The position of each row's key among the levels, or `len(levels)` for a key that is not there."""
    keys = [keys] if isinstance(keys, Expr) else keys
    for key, column in zip(keys, levels.columns, strict=True):
        if (key.type is Type.TEXT) != isinstance(column, pa.Array):
            raise FoldwiseError(f"{key.named} holds {key.type}, unlike the levels given for it")
    return apply("locate", *keys, levels=levels)


def respell(text: Expr, spellings: Spellings) -> Expr:
    """The text as the known level that it spells. `Recipe` adds this to every match of a level, so steps need not."""
    return apply("respell", text, spellings=spellings)


def at_either_precision(x: Expr, levels: Floats, others: ArrayLike = ()) -> Expr:
    """The number, or the level that it is at the other precision, as 0.1 is in float32. `others` stay as they are."""
    if not np.any(np.floor(levels) < levels):
        return x
    levels = np.unique(levels)
    found, positions = twins(levels)
    free = ~np.isin(found, others)
    if not free.any():
        return x
    return lookup(locate(x, Levels((found[free],))), [*levels[positions[free]], np.nan]).fill_null(x)


def declared_order(x: Expr) -> tuple[str, ...]:
    """The levels of an ordered categorical column from first to last, as cleaning spells them; () for any other."""
    if x.op == "input":
        return x.params["column"].order
    if x.op not in ("coalesce", "require", "respell") or not (order := declared_order(x.args[0])):
        return ()
    return tuple(dict.fromkeys(map(x.as_level, order)))


def lookup(position: Expr, values: ArrayLike, column: Expr | None = None) -> Expr:
    """`values[position]`, or `values[position, column]`. After `locate`, the last row is for unseen keys."""
    table = np.ascontiguousarray(finite(np.asarray(values, dtype=np.float64)))
    return apply("lookup", position, *([] if column is None else [column]), values=table, type=Type.NUMBER)


def lookup_text(position: Expr, values: Sequence[str | None]) -> Expr:
    """`values[position]`, for a table of text."""
    return apply("lookup", position, values=pa.array(values, TEXT), type=Type.TEXT)


def category(position: Expr, labels: Sequence[str]) -> Expr:
    """A native categorical in frames, and its code everywhere else. The labels are distinct."""
    return apply("retype", position, labels=tuple(labels), type=Type.CATEGORY)


def scatter(width: int, entries: Iterable[tuple[Any, Any]]) -> Expr:
    """A block of zeros with each (position, value) written in: one entry for one-hot, four for a cubic spline."""
    check_width(width)
    return apply("scatter", *(part for entry in entries for part in entry), width=width)


def entries_of(block: Expr) -> list[tuple[Expr, Expr]]:
    """The (position, value) pairs of a scattered block."""
    return list(zip(block.args[::2], block.args[1::2], strict=True))


def weighted_sum(terms: Sequence[Expr], weights: ArrayLike, constant: float = 0.0) -> Expr:
    """`constant + terms @ weights`. A scattered block costs one lookup an entry, however wide it is."""
    scalars: list[tuple[Expr, float]] = []
    blocks: dict[Expr, Any] = {}
    for term, weight in zip(terms, np.asarray(weights, dtype=np.float64), strict=True):
        if term.op == "pick" and (block := term.args[0]).op == "scatter":
            if block not in blocks:
                blocks[block] = np.zeros(block.params["width"])
            blocks[block][term.params["index"]] += weight
        else:
            scalars.append((term, weight))
    for block, table in blocks.items():
        for position, value in entries_of(block):
            weight_here = lookup(position, table)
            scalars.append((where(position.is_null(), 0, weight_here * value), 1.0))
    if not scalars:
        return literal(constant)
    factors = np.array([weight for _, weight in scalars])
    return apply("weighted_sum", *(term for term, _ in scalars), weights=factors, constant=float(constant))


@dataclass_transform(frozen_default=True, eq_default=False)
class Kernel:
    """Work that operations cannot express. Subclasses are frozen dataclasses of plain data, so that they can be saved.

    A row's result must depend on that row alone, and never be infinite. SQL refuses a kernel that has no `sql(query)`
    method, and names its step. Loading calls its `check()` method, if it has one, which raises on unsound data.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Value:
        """The result for many rows: a column, or for a block a dense or CSR matrix. Arguments may be `Coded`."""
        raise NotImplementedError

    def row(self, tables: Mapping[str, Any]) -> Callable[..., Any] | None:
        """A faster function of one row's floats (NaN for null) and strings (None for null), if there is one."""
        return None

    def __call__(self, *args: Expr, step: str, type: Type = Type.NUMBER, width: int | None = None) -> Expr:
        """The expression that runs this kernel: one column of `type`, or a block of `width` numbers."""
        if width is None:
            return apply("kernel", *args, kernel=self, step=step, type=type)
        check_width(width)
        return apply("kernel", *args, kernel=self, step=step, width=width, type=Type.BLOCK)
