"""The types and operations that every engine implements, each with its one rule.

Three rules hold unless an operation's own says otherwise:

- There is no NaN and no infinity. Either becomes null, on entry and as the result of any operation.
- A null argument gives null.
- Arithmetic is IEEE double precision in the order written.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from itertools import chain, repeat

from foldwise.errors import FoldwiseError


class Type(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"  # the number 0 or 1
    TEXT = "text"
    TIME = "time"  # microseconds since 1970 on a clock with no zone
    INSTANT = "zoned time"  # microseconds since 1970 in UTC
    CATEGORY = "category"  # a position in a list of labels fixed by fit
    BLOCK = "block"  # many number columns at once
    OTHER = "unsupported type"  # lists, structs and bytes, which can only be dropped or kept


Types = frozenset[Type]
NUMERIC: Types = frozenset({Type.NUMBER, Type.BOOLEAN})
TEMPORAL: Types = frozenset({Type.TIME, Type.INSTANT})
TEXTUAL: Types = frozenset({Type.TEXT})
ORDERED = NUMERIC | TEMPORAL
SCALAR = ORDERED | TEXTUAL | {Type.CATEGORY}
_TRUTH: Types = frozenset({Type.BOOLEAN})
_BLOCK: Types = frozenset({Type.BLOCK})


@dataclass(frozen=True)
class Operation:
    takes: tuple[Types, ...]
    gives: Type | None  # None: the type of the alike arguments, or one that the caller states
    rule: str
    alike: slice | None = None  # the arguments that must have one type
    least: int | None = None  # if given, it takes this many arguments or more, and the last of `takes` repeats

    def accepts(self, count: int) -> bool:
        return count == len(self.takes) if self.least is None else count >= self.least


def _number(rule: str, arguments: int = 1) -> Operation:
    return Operation((NUMERIC,) * arguments, Type.NUMBER, rule)


_ALL = slice(None)

OPERATIONS = {
    "input": Operation((), None, "The input `column`."),
    "literal": Operation((), None, "The constant `value`."),
    "retype": Operation((SCALAR - TEXTUAL,), None, "The same number under another type; a category has `labels`."),
    "add": _number("a + b.", 2),
    "subtract": _number("a - b.", 2),
    "multiply": _number("a * b.", 2),
    "divide": _number("a / b; null where b is 0.", 2),
    "modulo": _number("a - b * floor(a / b); null where b is 0.", 2),
    "power": _number("a to the power b; null where that is not real.", 2),
    "weighted_sum": Operation(
        (NUMERIC,), Type.NUMBER, "`constant` plus each argument times its entry in `weights`, left to right.", least=1
    ),
    "abs": _number("The magnitude."),
    "floor": _number("The largest whole number not above a."),
    "sqrt": _number("The square root; null below 0."),
    "log": _number("The natural logarithm; null at 0 and below."),
    "log1p": _number("log(1 + a), accurate near 0; null at -1 and below."),
    "exp": _number("e to the power a."),
    "sin": _number("The sine of radians."),
    "cos": _number("The cosine of radians."),
    "atan2": _number("The angle of the point (b, a) in radians; zeros count as positive.", 2),
    "least": Operation((ORDERED, ORDERED), None, "The smaller of two.", _ALL),
    "greatest": Operation((ORDERED, ORDERED), None, "The larger of two.", _ALL),
    "equal": Operation((SCALAR, SCALAR), Type.BOOLEAN, "a = b; text compares exactly.", _ALL),
    "less": Operation((ORDERED, ORDERED), Type.BOOLEAN, "a < b.", _ALL),
    "less_equal": Operation((ORDERED, ORDERED), Type.BOOLEAN, "a <= b.", _ALL),
    "not": Operation((_TRUTH,), Type.BOOLEAN, "The opposite."),
    "and": Operation((_TRUTH, _TRUTH), Type.BOOLEAN, "Both; false and null is false."),
    "or": Operation((_TRUTH, _TRUTH), Type.BOOLEAN, "Either; true or null is true."),
    "is_null": Operation((SCALAR,), Type.BOOLEAN, "Whether a is null; never null."),
    "coalesce": Operation((SCALAR, SCALAR), None, "a, or b where a is null.", _ALL),
    "where": Operation(
        (_TRUTH, SCALAR, SCALAR), None, "b where a is true; c where it is false or null.", slice(1, None)
    ),
    "require": Operation(
        (SCALAR, _TRUTH, SCALAR), None, "a, but where b is false Python raises `message` about c and SQL gives null.",
        slice(1),
    ),
    "to_text": Operation((NUMERIC,), Type.TEXT, "Whole numbers without a point, others in their shortest form."),
    "to_number": Operation((TEXTUAL,), Type.NUMBER, "A decimal number, spaces around it allowed; otherwise null."),
    "lower": Operation((TEXTUAL,), Type.TEXT, "Lower case."),
    "strip": Operation((TEXTUAL,), Type.TEXT, "Without spaces, tabs and line ends at either end."),
    "length": Operation((TEXTUAL,), Type.NUMBER, "The number of code points."),
    "slice": Operation((TEXTUAL,), Type.TEXT, "`length` code points from `start`, which counts from 0."),
    "concat": Operation((TEXTUAL,), Type.TEXT, "The arguments joined by `separator`.", least=1),
    "starts_with": Operation((TEXTUAL,), Type.BOOLEAN, "Whether a starts with the literal `text`."),
    "ends_with": Operation((TEXTUAL,), Type.BOOLEAN, "Whether a ends with the literal `text`."),
    "contains": Operation((TEXTUAL,), Type.BOOLEAN, "Whether a holds the literal `text`."),
    "count_matches": Operation((TEXTUAL,), Type.NUMBER, "Matches of the RE2 `pattern` that do not overlap."),
    "hash": Operation((TEXTUAL,), Type.NUMBER, "The first 48 bits of the MD5 digest of the UTF-8 bytes."),
    "parse_time": Operation((TEXTUAL,), None, "The time that a spells in `format`; otherwise null."),
    "local_time": Operation((frozenset({Type.INSTANT}),), Type.TIME, "What clocks in `zone` show at that instant."),
    "date_part": Operation(
        (frozenset({Type.TIME}),), Type.NUMBER, "`part`: year, month, day, day_of_year or week (ISO), each from 1."
    ),
    "bucket": Operation((ORDERED,), Type.NUMBER, "How many of the ascending `edges` are at or below a."),
    "locate": Operation(
        (SCALAR,), Type.NUMBER, "The position of the keys in `levels`, or its length if absent. Null matches null.",
        least=1,
    ),
    "lookup": Operation((NUMERIC,), None, "`values[a]`, or `values[a, b]`.", least=1),
    "scatter": Operation(
        (NUMERIC,), Type.BLOCK,
        "`width` zeros, with each (position, value) pair written in. Positions differ; a null one writes nothing.",
        least=0,
    ),
    "pick": Operation((_BLOCK,), Type.NUMBER, "Column `index` of a block."),
    "columns": Operation((_BLOCK,), Type.BLOCK, "The columns `indices` of a kernel's block, `width` in number."),
    "kernel": Operation((SCALAR,), None, "Whatever `kernel` computes; a block has a `width`.", least=0),
    "draw": Operation((SCALAR - TEXTUAL,), Type.NUMBER, "Training only: SplitMix64 of a and `seed`, below `count`."),
    "cross_fit": Operation((SCALAR,), None, "Training only: a, which `serving` replaces after fit.", _ALL),
}  # fmt: skip


@lru_cache(1024)
def result_type(name: str, *types: Type) -> Type | None:
    """The type that an operation gives, after checking those of its arguments."""
    operation = OPERATIONS[name]
    allowed = chain(operation.takes, repeat(operation.takes[-1]) if operation.takes else ())
    for found, expected in zip(types, allowed, strict=False):
        if found not in expected:
            raise FoldwiseError(f"{name} expects {spelt(expected)}, found {found}")
    if operation.alike is None:
        return operation.gives
    alike = set(types[operation.alike])
    if len(alike) > 1 and alike != NUMERIC:
        raise FoldwiseError(f"{name} cannot mix {' and '.join(sorted(alike))}")
    return operation.gives or (alike.pop() if len(alike) == 1 else Type.NUMBER)


def spelt(types: Types) -> str:
    return " or ".join(type for type in Type if type in types)
