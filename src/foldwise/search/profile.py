"""What kind of thing each column holds, judged by its values."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from foldwise.engines.batch import Batch
from foldwise.errors import FoldwiseError
from foldwise.program.builders import declared_order
from foldwise.program.expression import Expr
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.target import refuse_labelled
from foldwise.program.text_types import infer_text_type
from foldwise.program.totals import Groups, Totals
from foldwise.program.values import Floats
from foldwise.search.labelled import LabelledSample
from foldwise.search.models import ColumnKind
from foldwise.search.orders import natural_order
from foldwise.search.sample import MAX_TABLE_LEVELS, all_levels
from foldwise.search.screening import Residuals, binned
from foldwise.steps.text.scripts import count_words

FEW_LEVELS = 32
_MIN_ROWS_FOR_ID = 50
_ID_SHARE = 0.95  # of rows with a value of their own
_PROSE_WORDS = 8  # values this long are free text
_SHORT_TEXT_WORDS = 2.5  # so are values this long, if most are distinct
_LABEL_WORDS = 1.5  # labels this long may share words
_HEAVY_SKEW = 2.5
_TAIL = 0.002  # the share of rows at each end that may be outliers
_FAR = 7  # deviations
_INSPECTED_LEVELS = 200
_WIDE_BLOCK = 200  # a narrower result of a kernel, such as a window, is a set of ordinary numbers
_BINS = 12
_MIN_Z_SCORE = 3.0  # at which the target overrules a column's name
_ID_NAME = re.compile(r"(^|_)(id|uuid|key)$|^id_|^(index|row|row_(number|num|nr)|unnamed_0|)$")
_CODE_NAME = re.compile(r"(^|_)(id|key|code|zip|zipcode|postcode|sku)$|^(id|zip)_")


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """What a column was taken for, and the facts about it that decide its treatment."""

    kind: ColumnKind
    description: str  # for `describe()`
    distinct: int = 0  # null is not counted for numbers, and is a level of text
    has_nulls: bool = False
    heavy_tailed: bool = False
    shares_words: bool = False  # labels made of several words
    common_words_matter: bool = True  # if only rare ones do, a few components of the words are noise
    order: tuple[str, ...] = ()
    date_format: str | None = None
    from_target: bool = False  # an earlier step learned it from the target
    also_category: bool = False  # a number whose single values matter
    level_effects: Literal["strong", "weak", "none"] = "strong"  # how far the target tells a category's levels apart
    is_bounded: bool = False  # it can hold no outlier, as a weekday cannot
    longitude: str | None = None  # the column with which this one makes a place, though the names do not say so
    curved: bool = True  # a straight line may not do
    reach: tuple[float, float] | None = None  # if a line holds beyond the fences, the far bounds that replace them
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

    def bounds(self) -> list[float]:
        """Where the number is clipped for a linear or distance model, if anywhere."""
        return [] if self.is_bounded else list(self.reach or self.fences())

    def filled(self, values: Floats) -> Floats:
        """The values as a linear model gets them: within bounds, and with the median for null."""
        if bounds := self.bounds():
            values = values.clip(bounds[0], bounds[1])
        return np.where(np.isnan(values), self.present[len(self.present) // 2] if self.distinct else 0, values)


def _readable(ascending: Floats) -> list[float]:
    """Rounded to the digits that tell them well apart, since `to_code()` prints them."""
    if len(ascending) < 2 or not 0 < (gap := np.diff(ascending).min()) < np.inf:
        return []
    rounded = (round(value, 1 - math.floor(math.log10(gap))) for value in ascending.tolist())
    return [int(value) if value.is_integer() and abs(value) < 2**53 else value for value in rounded]


async def summarise_column(
    name: str, x: Expr, rows: Batch, kind: ColumnKind | None = None, labelled: LabelledSample | None = None
) -> ColumnSummary:
    """The summary of a column, from the sample `rows`. A `kind` overrides the guess."""
    if kind in ("keep", "drop", "id", "constant"):
        return ColumnSummary(kind, "as asked")
    if x.type is Type.OTHER:
        return ColumnSummary("drop", "lists, structs or bytes")
    if x.op == "pick" and (x.args[0].op == "scatter" or x.args[0].params["width"] > _WIDE_BLOCK):
        return ColumnSummary("keep", "already encoded")
    if x.type is Type.TEXT:
        found = await _of_text(name, x, rows, labelled, may_be_date=kind in (None, "date"))
    else:
        found = await _of_numbers(name, x, rows)
        found = found if kind or found.kind != "number" else _with_name_hint(name, found, rows.numbers(x), labelled)
    if kind is None or found.kind == "constant":
        return found
    description = found.description if kind == found.kind else f"{kind}, as asked"
    return replace(found, kind=kind, description=description, shares_words=False)


def snake_case(name: str) -> str:
    """A column's name as lower-case words between underscores."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def is_code_name(name: str) -> bool:
    """Whether a name, such as `store_id` or `zip`, suggests that a column's numbers are labels."""
    return bool(_CODE_NAME.search(snake_case(name)))


def summarise_numbers(name: str, x: Expr, rows: Batch) -> ColumnSummary:
    """The summary of a column that is known to be a number."""
    values = np.sort(rows.numbers(x))
    present = values[: np.searchsorted(values, np.nan)]
    distinct = int(np.count_nonzero(present[1:] != present[:-1])) + bool(len(present))
    has_nulls = len(present) < len(values)
    summary = ColumnSummary("number", "number", distinct, has_nulls, present=present)
    return replace(summary, from_target=_is_from_target(name, x), is_bounded=x.type is Type.BOOLEAN)


async def _of_numbers(name: str, x: Expr, rows: Batch) -> ColumnSummary:
    found = summarise_numbers(name, x, rows)
    if found.distinct + found.has_nulls < 2 and await all_levels(x, limit=1):
        return ColumnSummary("constant", "constant" if found.distinct else "always null")
    if x.type in TEMPORAL:
        return replace(found, kind="date", description="date")
    if x.type is Type.CATEGORY:
        return replace(found, kind="category", description="category")
    if found.distinct > FEW_LEVELS and found.present[0] >= 0 and _skew(found.present) > _HEAVY_SKEW:
        return replace(found, description="heavy-tailed number", heavy_tailed=True)
    return found


def _with_name_hint(name: str, found: ColumnSummary, values: Floats, labelled: LabelledSample | None) -> ColumnSummary:
    """Takes whole numbers for an id or a code if they are named so, and nothing in the data speaks against it."""
    is_unique = _unique(found.distinct, len(found.present))
    is_id = is_unique and bool(_ID_NAME.search(snake_case(name)))
    is_code = not is_unique and is_code_name(name)
    if not (is_id or is_code) or found.distinct <= 2 or np.any(found.present % 1):
        return found
    if labelled is not None and _size_matters(values, labelled):
        return found
    if is_id:
        return replace(found, kind="id", description="id")
    # Where most values occur once, a category would lose whatever their size says.
    if 2 * found.distinct > len(found.present):
        return found
    return replace(found, kind="category", description="numeric code")


def _size_matters(values: Floats, labelled: LabelledSample) -> bool:
    """Whether the target's mean or spread changes with the size of the values, and not just from value to value."""
    distinct, ranks = np.unique(values[labelled.rows], return_inverse=True)
    residuals = labelled.residuals(labelled.baseline)
    sizes = np.abs(residuals.values)
    spread = Residuals(sizes - np.outer(labelled.weights, sizes.mean(axis=0)), residuals.hessian)
    places = np.arange(len(distinct), dtype=np.float64)
    by_value = (residuals.summed(ranks), spread.summed(ranks))
    return any(max(x.trend(places), x.evidence(binned(places, _BINS)).z_score) > _MIN_Z_SCORE for x in by_value)


async def _of_text(
    name: str, x: Expr, rows: Batch, labelled: LabelledSample | None, may_be_date: bool
) -> ColumnSummary:
    exact = await all_levels(x)
    groups: Groups = exact or Totals((x,)).of_all(rows)  # type: ignore[assignment]
    with_null = groups.levels.columns[0]
    levels = with_null.drop_null()
    if len(with_null) < 2 and exact:
        return ColumnSummary("constant", "constant" if len(levels) else "always null")
    present = int(groups.count[: len(levels)].sum())
    distinct = len(with_null) if exact else MAX_TABLE_LEVELS + 1
    description = f"category of {distinct:,} levels" if exact else f"category of over {MAX_TABLE_LEVELS:,} levels"
    found = ColumnSummary("category", description, distinct, len(levels) < len(with_null), counts=groups.count)
    if order := declared_order(x):
        return replace(found, kind="ordered", description="ordered category", order=order)
    remedy = f"Put fw.ParseDates({name!r}, format=...) first, with one of"
    spelling = infer_text_type(pl.Series(name, levels), remedy) if may_be_date else None
    if spelling and spelling.kind == "date":
        return replace(found, kind="date", description="date as text", date_format=spelling.date_format)
    some = levels[:: len(levels) // _INSPECTED_LEVELS + 1].to_pylist()
    if len(levels) <= FEW_LEVELS:
        order = tuple(natural_order(some) or ())
        return replace(found, kind="ordered", description="ordered category", order=order) if order else found
    mostly_distinct = 2 * len(levels) > present
    if spelling and spelling.kind == "number":
        # Whole numbers that were stored as text are codes, unless the target follows their size.
        is_amount = any("." in level for level in some)
        if is_amount or (mostly_distinct and labelled and _size_matters(rows.numbers(x.as_number()), labelled)):
            return replace(found, kind="number", description="number as text")
    words = sum(map(count_words, some)) / len(some)
    if words >= _PROSE_WORDS or (words >= _SHORT_TEXT_WORDS and mostly_distinct):
        return replace(found, kind="text", description="free text")
    if words < _LABEL_WORDS and (_unique(len(levels), present) if exact else len(levels) == present):
        return replace(found, kind="id", description="id")
    return replace(found, shares_words=words >= _LABEL_WORDS)


def _is_from_target(name: str, x: Expr) -> bool:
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
