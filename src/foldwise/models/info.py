"""`ModelInfo`: what a model was trained on and with, and how it scored."""

import platform
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

import foldwise
from foldwise.errors import FoldwiseError
from foldwise.models.examples import column_of
from foldwise.models.splitter import splitter
from foldwise.program.operations import TEMPORAL
from foldwise.program.polars_columns import holds_text
from foldwise.recipe.recipe import Recipe
from foldwise.steps.dates.parts import ParseDates

RowTime = datetime | float  # a number where rows are ordered by a sequence

# By their names on PyPI, the modules whose version can change what a fit learns.
_LIBRARIES = {"numpy": "numpy", "polars": "polars", "pyarrow": "pyarrow", "scipy": "scipy", "scikit-learn": "sklearn"}


@dataclass(frozen=True)
class ModelInfo:
    """What a fitted `Model` records of its training, as `model.info_`. It is saved with the model.

    Attributes:
        rows: How many labelled rows it learned from.
        time: The column that dates those rows: the recipe's `time`, or else the table's only date.
        period: The first and the last value of that column.
        libraries: The versions of Python, foldwise and the libraries that fitted it.
        metric, score, error: The score that `fit` or `finalize` measured, and its standard error.
        scored_on: "cross-validation" or "test rows".
    """

    rows: int
    time: str | None = None
    period: tuple[RowTime, RowTime] | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    metric: str | None = None
    score: float | None = None
    error: float | None = None
    scored_on: str | None = None


def training_info(recipe: Recipe, estimator: Any, rows: pl.DataFrame) -> ModelInfo:
    """The record of a fit on these rows, as yet without a score."""
    time, period = time_column(recipe), None
    with suppress(FoldwiseError):  # no step need have read the column as a time
        if time is not None and len(times := times_in(rows, time, recipe).drop_nulls()):
            period = times[times.arg_min() or 0], times[times.arg_max() or 0]
    return ModelInfo(rows.height, time if period else None, period, library_versions(estimator))


def library_versions(estimator: Any = None) -> dict[str, str]:
    """The versions of Python, foldwise, the numerical libraries and the estimator's own package."""
    modules = dict(_LIBRARIES)
    if (package := type(estimator).__module__.partition(".")[0]) not in modules.values():
        modules[package] = package
    versions = {name: getattr(sys.modules.get(module), "__version__", None) for name, module in modules.items()}
    known = {name: str(version) for name, version in versions.items() if version}
    return {"python": platform.python_version(), "foldwise": foldwise.__version__, **known}


def time_column(recipe: Recipe) -> str | None:
    """The column that dates a fitted recipe's rows: its `time`, or the only date in its table or that it reads."""
    if recipe.time:
        return recipe.time
    for columns in (recipe.fitted_.inputs, recipe.fitted_.program.inputs):
        if len(dates := [column.name for column in columns if column.type in TEMPORAL and not column.empty]) == 1:
            return dates[0]
    return None


def times_in(rows: pl.DataFrame, name: str, recipe: Recipe) -> pl.Series:
    """A column of times or of numbers. Text is read as the recipe reads it, and a zoned time is on its own clock."""
    times = column_of(rows, name, "time")
    if times.dtype.is_numeric():
        return times
    if holds_text(times):
        parsing = (splitter(recipe).parsing if name == recipe.time else ()) or [ParseDates(name)]
        times = Recipe(parsing, output="polars").fit_transform(times.to_frame()).to_series()
    if times.dtype not in (pl.Date, pl.Datetime):
        raise FoldwiseError(f"Column {name!r} holds {times.dtype}, and a time must be a date or a number.")
    return times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times.dt.replace_time_zone(None)


def period_text(period: tuple[RowTime, RowTime]) -> str:
    """Such as "2024-01-01 to 2024-06-30"."""
    return " to ".join(f"{each:%Y-%m-%d}" if isinstance(each, datetime) else f"{each:.15g}" for each in period)
