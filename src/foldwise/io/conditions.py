"""Choosing rows by a condition in SQL."""

import re

import polars as pl

from foldwise.errors import FoldwiseError, did_you_mean, option

_RESULT = "foldwise condition"
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
# A saved model repeats its condition, which must not make it open other files.
_OTHER_SOURCE = re.compile(r"\bselect\b|\bread_\w+\s*\(", re.IGNORECASE)


def rows_meeting(sql: str, frame: pl.DataFrame) -> pl.Series:
    """Whether each row meets the SQL condition given as `where`. Raises if none does."""
    return evaluate_condition(sql, frame).fill_null(False)


def columns_in(sql: str) -> list[str]:
    """The columns that a condition reads, or none if it is no condition, which applying it will then say."""
    if _OTHER_SOURCE.search(_QUOTED.sub("", sql)):
        return []
    try:
        return pl.sql_expr(sql).meta.root_names()
    except pl.exceptions.PolarsError:
        return []


def evaluate_condition(sql: str, frame: pl.DataFrame) -> pl.Series:
    """The condition for each row: true, false, or null where a missing value leaves it open. Raises if none is true."""
    where = option("where") + ": "
    if _OTHER_SOURCE.search(_QUOTED.sub("", sql)):
        raise FoldwiseError(where + "A condition reads only the table's own columns, so it cannot hold a query.")
    try:
        expression = pl.sql_expr(sql)
        for name in expression.meta.root_names():
            if name not in frame.columns:
                advice = "Text takes 'single quotes', and unusual names \"double\" ones."
                raise FoldwiseError(where + f"There is no column {name!r}.{did_you_mean(name, frame.columns)} {advice}")
        try:
            matches = frame.with_columns(expression.alias(_RESULT))[_RESULT]
        except pl.exceptions.InvalidOperationError:
            # Only a whole query reads '2024-01-31' beside a column of dates as a date, but it refuses x > AVG(x).
            matches = frame.sql(f'SELECT (\n{sql}\n) AS "{_RESULT}" FROM self').to_series()
    except pl.exceptions.PolarsError as error:
        raise FoldwiseError(where + f"Cannot apply {sql!r}: {str(error).splitlines()[0]}") from None
    if matches.dtype != pl.Boolean or not matches.any():
        raise FoldwiseError(where + f"No row meets {sql!r}.")
    return matches
