"""Choosing rows by a condition in SQL."""

import polars as pl

from foldwise.errors import FoldwiseError, did_you_mean, option


def rows_meeting(sql: str, frame: pl.DataFrame) -> pl.Series:
    """Whether each row meets the SQL condition given as `where`. Raises if none does."""
    return evaluate_condition(sql, frame).fill_null(False)


def evaluate_condition(sql: str, frame: pl.DataFrame) -> pl.Series:
    """The condition for each row: true, false, or null where a missing value leaves it open. Raises if none is true."""
    where = option("where") + ": "
    try:
        expression = pl.sql_expr(sql)
        for name in expression.meta.root_names():
            if name not in frame.columns:
                advice = "Text takes 'single quotes', and unusual names \"double\" ones."
                raise FoldwiseError(where + f"There is no column {name!r}.{did_you_mean(name, frame.columns)} {advice}")
        matches = frame.with_columns(expression.alias("\x00"))["\x00"]
    except pl.exceptions.PolarsError as error:
        raise FoldwiseError(where + f"Cannot apply {sql!r}: {str(error).splitlines()[0]}") from None
    if matches.dtype != pl.Boolean or not matches.any():
        raise FoldwiseError(where + f"No row meets {sql!r}.")
    return matches
