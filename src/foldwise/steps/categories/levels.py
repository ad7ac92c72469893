"""Renaming, merging and numbering the levels of a category."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from foldwise.errors import FoldwiseError, listed
from foldwise.program.builders import at_either_precision, category, declared_order, locate, lookup, lookup_text, where
from foldwise.program.expression import Expr, literal
from foldwise.program.names import unused
from foldwise.program.operations import NUMERIC, TEXTUAL, Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, categorical
from foldwise.program.step import Outputs
from foldwise.program.totals import Totals
from foldwise.program.values import TEXT, Levels, as_arrow, label
from foldwise.steps.categories.onehot import check_pooling, frequent
from foldwise.steps.conversion import Conversion

DISCRETE = NUMERIC | TEXTUAL
TREE_LEVELS = 254  # with "other", the 255 categories that HistGradientBoosting allows


class Ordinal(Conversion):
    """Replaces a level by its place in a stated order: 0, 1, 2 and so on. Nulls stay null unless None is listed.

    Args:
        order: The levels from lowest to highest, or a dict of such lists by column. By default, the order that an
            ordered categorical column declares.
        unknown: For a level that is not listed, "error" raises and "null" gives null.
        keep_original: Leaves the column in place, and adds `<column>_rank`.

    Examples:
        >>> table = pl.DataFrame({"size": ["large", "small"]})
        >>> features = fw.Recipe([fw.Ordinal("size", ["small", "medium", "large"])]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'size': [2.0, 0.0]}
    """

    columns: Columns
    order: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None
    unknown: Literal["error", "null"] = "error"
    accepts = DISCRETE
    suffix = "rank"

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        order = self.order.get(name) if isinstance(self.order, Mapping) else self.order
        if order is None:
            order = declared_order(x) or None
        if order is None or isinstance(order, str | set | frozenset):
            raise FoldwiseError(f"order must list the levels of column {name!r}, from lowest to highest")
        scope.note(name, order=[label(level) for level in order])
        position = _position(name, x, list(order), self.unknown == "error", scope)
        return lookup(position, [*range(len(order)), np.nan])


class MapLevels(Conversion):
    """Replaces levels by other text or by numbers. Levels that map to the same value merge.

    Args:
        mapping: From old level to new. None, on either side, is null.
        unknown: For a level that is not listed, "keep" keeps it, "null" gives null and "error" raises. Text cannot be
            kept among numbers, so there it raises.
        keep_original: Leaves the column in place, and adds `<column>_mapped`.

    Examples:
        >>> table = pl.DataFrame({"country": ["UK", "GB", "FR"]})
        >>> features = fw.Recipe([fw.MapLevels("country", {"UK": "GB"})]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'country': ['GB', 'GB', 'FR']}
    """

    columns: Columns
    mapping: Mapping[Any, Any]
    unknown: Literal["keep", "null", "error"] = "keep"
    accepts = DISCRETE
    suffix = "mapped"

    def check(self) -> None:
        super().check()
        if not isinstance(self.mapping, Mapping):
            raise FoldwiseError(f"mapping must be a dict from old level to new, not {self.mapping!r}")

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        targets = [literal(value, x.type) for value in self.mapping.values()]
        types = {target.type for target in targets if target.params["value"] is not None} or {x.type}
        if types != TEXTUAL and not types <= NUMERIC:
            raise FoldwiseError(f"new levels must be all text or all numbers, not {listed(self.mapping.values())}")
        to_text, values = types == TEXTUAL, [*(target.params["value"] for target in targets), None]
        strict = self.unknown == "error" or (self.unknown == "keep" and x.type is Type.TEXT and not to_text)
        position = _position(name, x, list(self.mapping), strict, scope)
        mapped = lookup_text(position, values) if to_text else lookup(position, np.array(values, dtype=np.float64))
        if strict or self.unknown == "null":
            return mapped
        return where(position < len(targets), mapped, x.as_text() if to_text else x)


def _position(name: str, x: Expr, given: list[Any], strict: bool, scope: Scope) -> Expr:
    """Where each row's level stands among those given, or their number if it is not there."""
    keys = [literal(level).params["value"] for level in given]
    if x.type is Type.TEXT or any(isinstance(key, str) for key in keys):
        x = x.as_text()
        keys = [None if key is None else label(level) for key, level in zip(keys, given, strict=True)]
        as_cleaned = list(map(x.as_level, keys))
        keys = as_cleaned if len(set(as_cleaned)) == len(keys) else keys
    if not keys or len(set(keys)) < len(keys):
        raise FoldwiseError(f"the levels of column {name!r} must be listed once each, unlike [{listed(given)}]")
    levels = pa.array(keys, TEXT) if x.type is Type.TEXT else np.array(keys, dtype=np.float64)
    position = locate(x if x.type is Type.TEXT else at_either_precision(x, levels), Levels((levels,)))
    if not strict:
        return position
    rule = f"unless unknown='null' it may hold only {listed(given)}"
    return position.require((position < len(keys)) | x.is_null(), rule, shown=x, step=scope.step)


class Codes(Conversion):
    """Numbers the levels in order of value, for trees. Rare and unseen levels share the last, "other". Nulls stay null.

    An ordered categorical column is numbered in the order that it declares.

    Args:
        max_levels: Only this many of the most frequent levels stand alone. The default suits HistGradientBoosting.
        min_count: Levels with fewer rows, or below 1 with a smaller share of the rows, go to "other".
        output: "category" is a native categorical in frames, and its code in matrices and SQL. "codes" is always the
            number. "labels" is text, which only merges the rare levels.
        keep_original: Leaves the column in place, and adds `<column>_code`.

    Examples:
        >>> table = pl.DataFrame({"city": ["Graz", "Lyon", "Graz"]})
        >>> features = fw.Recipe([fw.Codes("city", output="codes")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'city': [0.0, 1.0, 0.0]}
    """

    columns: Columns = categorical()
    max_levels: int | None = TREE_LEVELS
    min_count: float = 0
    output: Literal["category", "codes", "labels"] = "category"
    accepts = DISCRETE
    suffix = "code"

    def check(self) -> None:
        super().check()
        check_pooling(self.min_count, self.max_levels)

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        groups = await Totals((x,))
        if as_arrow(groups.levels.columns[0]).null_count:
            groups = groups.take(np.arange(len(groups.levels) - 1))
        own = groups.levels.take(frequent(groups, self.min_count, self.max_levels))
        if order := declared_order(x):
            own = own.take(Levels.of(order).positions_of(own).argsort(kind="stable"))
        pooled = len(groups.levels) - len(own)
        scope.note(name, levels=len(groups.levels), **({"pooled": pooled} if pooled else {}))
        code = where(x.is_null(), None, locate(x, own))
        if self.output == "codes":
            return code
        labels = [label(bool(key)) for key in own.keys] if x.type is Type.BOOLEAN else own.labels
        labels.append(unused("other", set(labels)))
        return category(code, labels) if self.output == "category" else lookup_text(code, labels)
