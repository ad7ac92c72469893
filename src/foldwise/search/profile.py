"""What kind of thing each column holds."""

import math
import re
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import pyarrow.compute as pc

from foldwise.engines.batch import Batch
from foldwise.errors import FoldwiseError
from foldwise.program.date_formats import infer_format
from foldwise.program.expression import Expr
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.target import refuse_labelled
from foldwise.program.totals import Groups, TooManyLevels, Totals
from foldwise.program.values import Floats, Plain
from foldwise.search.models import Kind
from foldwise.search.orders import natural_order

MAX_TABLE_LEVELS = 200_000  # past this a category is hashed
FEW_LEVELS = 32
_MIN_ROWS_FOR_ID = 50
_ID_SHARE = 0.95  # of rows with a value of their own
_TEXT_SHARE, _TEXT_WORDS, _PROSE_WORDS, _LABEL_WORDS = 0.5, 2.5, 8, 1.5
_HEAVY_SKEW = 2.5
_TAIL = 0.002
_FAR = 7  # deviations
_INSPECTED_LEVELS = 200
_WIDE_BLOCK = 200  # a narrower result of a kernel, such as a window, is a set of ordinary numbers
_ID_NAME = re.compile(r"(^|_)(id|uuid|key)$|^id_|^(index|row|row_(number|num|nr)|unnamed_0|)$")
_CODE_NAME = re.compile(r"(^|_)(id|key|code|zip|zipcode|postcode|sku)$|^(id|zip)_")
_DECIMAL = r"^\s*[-+]?(\d+\.?\d*|\.\d+)\s*$"


@dataclass(frozen=True, eq=False)
class Profile:
    kind: Kind
    what: str  # in words, for `describe()`
    distinct: int = 0  # null is not counted for numbers, and is a level of text
    has_nulls: bool = False
    heavy_tailed: bool = False
    wordy: bool = False  # labels made of several words, which they may share
    order: tuple[str, ...] = ()
    format: str | None = None
    labelled: bool = False  # it was learned from the target
    coded: bool = False  # a number that is also treated as a category
    curved: bool = True  # a straight line may not do
    present: Floats = field(default_factory=lambda: np.empty(0))  # the sample's numbers, ascending
    counts: Floats = field(default_factory=lambda: np.empty(0))  # the rows of each level of a category

    def repeats_beyond(self, frequent: int) -> float:
        """The share of rows whose level recurs, but is not among so many of the most frequent."""
        rest = np.sort(self.counts)[:-frequent]
        return float(rest[rest > 1].sum() / self.counts.sum())

    @property
    def compact(self) -> bool:
        """Whether every value is within a few deviations of the mean."""
        if self.distinct <= 2:
            return False
        scaled = self.present / np.abs(self.present[[0, -1]]).max()
        return bool(np.abs(scaled[[0, -1]] - scaled.mean()).max() < _FAR * scaled.std())

    def knots(self, count: int) -> list[float]:
        """Quantiles, closer together in the tails. A value that fills many rows takes only one of them."""
        values, rows = np.unique(self.present, return_counts=True)
        if len(values) > count:
            share = np.minimum(rows, len(self.present) / count).cumsum()
            even = np.linspace(0, 1, count)
            levels = np.clip((even + (1 - np.cos(np.pi * even)) / 2) / 2, _TAIL, 1 - _TAIL)
            values = np.unique(values[np.searchsorted(share, levels * share[-1])])
        return _readable(values)

    def fences(self) -> list[float]:
        """Bounds that only outliers pass: half as far again as the bulk of the values reaches."""
        if not self.distinct:
            return []
        skipped = int(len(self.present) * _TAIL) if self.distinct > FEW_LEVELS else 0
        low, high = self.present[[skipped, -1 - skipped]]
        return _readable(np.array([low, high]) + (high / 2 - low / 2) * np.array([-1, 1]))


def _readable(ascending: Floats) -> list[float]:
    """Rounded to the digits that tell them well apart, since `to_code()` prints them."""
    if len(ascending) < 2 or not 0 < (gap := np.diff(ascending).min()) < np.inf:
        return []
    rounded = (round(value, 1 - math.floor(math.log10(gap))) for value in ascending.tolist())
    return [int(value) if value.is_integer() and abs(value) < 2**53 else value for value in rounded]


async def profile(name: str, x: Expr, rows: Batch, kind: Kind | None = None) -> Profile:
    """`rows` is a sample. A `kind` overrides the guess."""
    if kind in ("keep", "drop", "id", "constant"):
        return Profile(kind, "as asked")
    if x.type is Type.OTHER:
        return Profile("drop", "lists, structs or bytes")
    if x.op == "pick" and (x.args[0].op == "scatter" or x.args[0].params["width"] > _WIDE_BLOCK):
        return Profile("keep", "already encoded")
    found = await (_of_text(name, x, rows) if x.type is Type.TEXT else _of_numbers(name, x, rows))
    if kind is None or found.kind == "constant":
        return found
    return replace(found, kind=kind, what=found.what if kind == found.kind else f"{kind}, as asked", wordy=False)


def words_of(name: str) -> str:
    """A column's name in snake case."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def is_code_name(name: str) -> bool:
    return bool(_CODE_NAME.search(words_of(name)))


def profile_of_numbers(name: str, x: Expr, rows: Batch) -> Profile:
    values = np.sort(rows.numbers(x))
    present = values[: np.searchsorted(values, np.nan)]
    distinct = int(np.count_nonzero(present[1:] != present[:-1])) + bool(len(present))
    return Profile(
        "number", "number", distinct, len(present) < len(values), labelled=_is_labelled(name, x), present=present
    )


async def _of_numbers(name: str, x: Expr, rows: Batch) -> Profile:
    found = profile_of_numbers(name, x, rows)
    distinct, present = found.distinct, found.present
    if distinct + found.has_nulls < 2 and await _levels(x, limit=1):
        return Profile("constant", "constant" if distinct else "always null")
    if x.type in TEMPORAL:
        return replace(found, kind="date", what="date")
    if x.type is Type.CATEGORY:
        return replace(found, kind="category", what="category")
    whole = distinct > 2 and bool((present == np.floor(present)).all())
    if whole and _ID_NAME.search(words_of(name)) and _unique(distinct, len(present)):
        return replace(found, kind="id", what="id")
    if whole and is_code_name(name):
        return replace(found, kind="category", what="numeric code")
    if distinct > FEW_LEVELS and present[0] >= 0 and _skew(present) > _HEAVY_SKEW:
        return replace(found, what="heavy-tailed number", heavy_tailed=True)
    return found


async def _of_text(name: str, x: Expr, rows: Batch) -> Profile:
    exact = await _levels(x, MAX_TABLE_LEVELS)
    groups: Groups = exact or Totals((x,)).of_all(rows)  # type: ignore[assignment]
    with_null = groups.levels.columns[0]
    levels = with_null.drop_null()
    if len(with_null) < 2 and exact:
        return Profile("constant", "constant" if len(levels) else "always null")
    present = int(groups.count[: len(levels)].sum())
    distinct = len(with_null) if exact else MAX_TABLE_LEVELS + 1
    what = f"category of {distinct:,} levels" if exact else f"category of over {MAX_TABLE_LEVELS:,} levels"
    found = Profile("category", what, distinct, len(levels) < len(with_null), counts=groups.count)
    some = levels[:: len(levels) // _INSPECTED_LEVELS + 1].to_pylist()
    if format := _date_format(name, levels, some):
        return replace(found, kind="date", what="date as text", format=format)
    if len(levels) <= FEW_LEVELS:
        order = natural_order(some)
        return found if order is None else replace(found, kind="ordered", what="ordered category", order=tuple(order))
    if any("." in level for level in some) and pc.all(pc.match_substring_regex(levels, _DECIMAL)).as_py():
        return replace(found, kind="number", what="number as text")
    words = sum(len(level.split()) for level in some) / len(some)
    if words >= _PROSE_WORDS or (words >= _TEXT_WORDS and len(levels) > _TEXT_SHARE * present):
        return replace(found, kind="text", what="free text")
    if words < _LABEL_WORDS and (_unique(len(levels), present) if exact else len(levels) == present):
        return replace(found, kind="id", what="id")
    return replace(found, wordy=words >= _LABEL_WORDS)


async def _levels(x: Expr, limit: int) -> Groups | None:
    """The levels of all the training rows, since a sample misses the rare ones."""
    try:
        return await Totals((x,), limit=limit)
    except TooManyLevels:
        return None


def _date_format(name: str, levels: Plain, some: list[str]) -> str | None:
    if not any(re.search(r"\d\w*[-/. ]\w+[-/., ]|\d\d\d\d", level) for level in some[-3:]):
        return None
    remedy = f"Put fw.ParseDates({name!r}, format=...) first, with one of"
    return infer_format(pl.Series(name, levels), remedy=remedy)


def _is_labelled(name: str, x: Expr) -> bool:
    try:
        refuse_labelled(name, x)
    except FoldwiseError:
        return True
    return False


def _unique(distinct: int, rows: int) -> bool:
    return rows >= _MIN_ROWS_FOR_ID and distinct >= _ID_SHARE * rows


def _skew(ascending: Floats) -> float:
    """Leaves out the largest values, so that one typing error does not make a tail."""
    kept = ascending[: len(ascending) - len(ascending) // 500 - 1]
    centred = kept / (kept[-1] or 1)
    centred -= centred.mean()
    squares = centred * centred
    return float((squares @ centred) / len(kept) / (squares.mean() ** 1.5 or 1))
