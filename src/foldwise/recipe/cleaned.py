"""Cleaning a table outside any model: for its target and roles, and for what only looks at it."""

from collections.abc import Sequence

import polars as pl

from foldwise.program.polars_columns import holds_text
from foldwise.recipe.recipe import Recipe
from foldwise.steps.cleaning.clean import Clean, Marker


def cleaned(frame: pl.DataFrame, missing: Sequence[Marker] = (), columns: Sequence[str] | None = None) -> pl.DataFrame:
    """The frame with the columns, by default all, as `Clean` leaves them. Numbers and times keep their types."""
    chosen = frame if columns is None else frame.select(map(frame.get_column, dict.fromkeys(columns)))
    texts = [column for column in chosen if holds_text(column)]
    others = [column for column in chosen if missing and (column.dtype.is_numeric() or column.dtype.is_temporal())]
    if frame.is_empty() or not (texts or others):
        return frame
    given = [*texts, *others]
    results = Recipe([Clean(missing=list(missing))], output="polars").fit_transform(pl.DataFrame(given))
    changed = []
    for column, result in zip(given, results, strict=True):
        if not holds_text(column):
            changed.append(pl.select(pl.when(result.is_not_null()).then(column)).to_series().alias(column.name))
        elif not result.equals(column.cast(pl.String)):
            changed.append(result.alias(column.name))
    return frame.with_columns(changed)
