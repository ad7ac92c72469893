"""Making two keys comparable, so that 7, 7.0 and "7" all match."""

from foldwise.engines.columns import EXACT_INTEGERS
from foldwise.errors import FoldwiseError
from foldwise.program.builders import from_input, lookup_text, where
from foldwise.program.expression import Expr, apply
from foldwise.program.node import Input
from foldwise.program.operations import NUMERIC, Type


def comparable_keys(own: Expr, other: Expr, name: str, in_memory: bool) -> tuple[Expr, Expr]:
    """A key, and the key called `name` in the table that it is matched with, as one type."""
    if own.type is Type.CATEGORY:
        own = lookup_text(own.retyped(Type.NUMBER), own.params["labels"])
    stored = other.type
    if other.op == "input":
        column = other.params["column"]
        # Without its values at hand, a column of integers may prove too long for floats.
        if column.empty or (own.type is Type.TEXT and stored is Type.NUMBER and not in_memory):
            other = from_input(Input(column.name, own.type or column.type))
    if own.type is Type.TEXT and Type.NUMBER in (other.type, stored):
        return _as_number_text(own), _checked_exact(other).as_text()
    if own.type is Type.NUMBER and other.type is Type.TEXT:
        return _checked_exact(own).as_text(), _as_number_text(other)
    if own.type is Type.OTHER or (own.type is not other.type and not {own.type, other.type} <= NUMERIC):
        raise FoldwiseError(f"{own.named} holds {own.type}, but the table's key {name!r} holds {other.type}")
    return own, other


def _checked_exact(key: Expr) -> Expr:
    if key.type is Type.TEXT:
        return key
    return key.require(
        key.abs() <= EXACT_INTEGERS, "a key beyond 2**53 has lost digits as a float, so store it as text"
    )


def _as_number_text(key: Expr) -> Expr:
    """Text such as "007" or "7.0" as the number 7 would be spelt. Long integers keep every digit."""
    number = apply("to_number", key)
    return where(number.abs() < EXACT_INTEGERS, number.as_text(), key)
