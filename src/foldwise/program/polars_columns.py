"""Questions about the columns of a Polars frame that Polars has no single call for."""

from collections.abc import Collection

import polars as pl


def holds_text(column: pl.Series) -> bool:
    """Whether a column holds strings, plainly or as a categorical."""
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def holds_numbers(column: pl.Series) -> bool:
    """Whether a column holds numbers or booleans."""
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def without(frame: pl.DataFrame, names: Collection[str | None]) -> pl.DataFrame:
    """The frame's other columns. Polars' own `drop` would take some names for patterns."""
    return pl.DataFrame([column for column in frame if column.name not in names])
