"""The labelled rows that a model learns from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from foldwise.engines.column_types import declared_levels
from foldwise.engines.columns import stored
from foldwise.engines.containers import native_table
from foldwise.engines.frames import named_if_column, open_frame, to_polars, to_series
from foldwise.engines.memory import MemorySource
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.builders import from_input
from foldwise.program.roles import TARGET_VECTOR, Task
from foldwise.program.row_samples import random_rows
from foldwise.program.target import Target, TargetTransform
from foldwise.program.values import Floats, Positions
from foldwise.recipe.target_copies import target_copies


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows that have a label, and a weight and an exposure above 0, with the label as a number."""

    frame: pl.DataFrame
    target: str | None  # if it is a column of the frame
    outcome: Target
    y: Floats
    weight: Floats | None
    rows: Positions  # where each stood in the table that was given
    has_weight_vector: bool = False  # the weights are not just a column of the frame
    is_array: bool = False  # the table had no column names
    copies: Mapping[str, bool] = field(default_factory=dict)  # see `hidden_copies`

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        outcome: Target | None = None,
        *,
        weight: str | None = None,
        sample_weight: Any = None,
        task: Task | None = None,
        has_classes: bool = False,
        positive: Any = None,
        transform: TargetTransform | None = None,
        objective: str | None = None,
        exposure: str | None = None,
        new_classes: bool = False,
    ) -> Self:
        """The examples in a table, for this outcome or else for the one that the labels and the options make.

        Args:
            weight: A column of weights, which multiply any `sample_weight`.
            has_classes: Numbers are classes too, as they are if y is a categorical.
            new_classes: Classes that a multiclass outcome lacks are added to its end, and not refused.
        """
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        X = native_table(X)
        y = named_if_column(X, y)
        frame = to_polars(X, y)
        labels = _usable(column_of(frame, y, "the target") if isinstance(y, str) else to_series(y))
        if len(labels) != frame.height:
            raise FoldwiseError(f"X and y have inconsistent numbers of samples: {frame.height:,} and {len(labels):,}.")
        rows = np.flatnonzero(labels.is_not_null().to_numpy())
        if not len(rows):
            raise FoldwiseError("No row has a label.")
        if (weights := _row_weights(frame, rows, weight, sample_weight)) is not None:
            rows, weights = rows[weights > 0], weights[weights > 0]
        if (exposure := exposure if outcome is None else outcome.exposure) is not None:
            exposed = _is_exposed(column_of(frame, exposure, "exposure")[rows], labels[rows])
            rows, weights = rows[exposed], None if weights is None else weights[exposed]
        if len(rows) < frame.height:
            frame, labels = frame[rows], labels[rows]
        given = None if isinstance(X, pl.DataFrame | pl.LazyFrame) else open_frame(X)
        if outcome is None:
            if isinstance(y, str):
                is_categorical = given is not None and declared_levels(given.column(y)) is not None
            else:
                is_categorical = declared_levels(stored(y)) is not None
            outcome = Target.of(labels, task, positive, transform, has_classes or is_categorical, objective, exposure)
        if new_classes and outcome.task == "multiclass":
            outcome = replace(outcome, classes=tuple(dict.fromkeys([*outcome.classes, *labels.unique().sort()])))
        name, is_array = y if isinstance(y, str) else None, given is not None and given.kind == "numpy"
        copies = hidden_copies(frame, labels) if name is None and (outcome.transform or outcome.pooled) else {}
        has_vector = sample_weight is not None
        return cls(frame, name, outcome, outcome.encode(labels), weights, rows, has_vector, is_array, copies)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights(self) -> Floats:
        """Each row's weight, or 1."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def exposures(self) -> Floats:
        """Each row's exposure, or 1."""
        name = self.outcome.exposure
        return np.ones(len(self)) if name is None else self.frame[name].cast(pl.Float64).to_numpy()

    def take(self, rows: Positions) -> Self:
        """The examples at these positions."""
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, frame=self.frame[rows], y=self.y[rows], weight=weight, rows=self.rows[rows])

    def sample(self, size: int, seed: int = 0) -> Self:
        """At most this many examples, drawn at random and kept in their order."""
        return self if len(self) <= size else self.take(random_rows(len(self), size, seed))

    def for_estimator(self) -> Any:
        """The target as an estimator learns it: the position of each class, or the transformed number."""
        return self.y.astype(np.intp) if self.outcome.classes else self.outcome.forward(self.y)

    def for_recipe(self) -> tuple[pl.DataFrame, Any]:
        """X and y, with the target as the estimator will see it. Many classes keep their names, for the features'."""
        target = pl.Series(self.target or "", self.for_estimator())
        if self.outcome.task == "multiclass":
            target = pl.Series(target.name, self.outcome.labels).gather(target)
        return (self.frame, target) if self.target is None else (self.frame.with_columns(target), self.target)


def column_of(frame: pl.DataFrame, name: str, role: str) -> pl.Series:
    """The named column. If there is none, the error names the role that it was wanted for."""
    if name not in frame.columns:
        raise FoldwiseError(f"There is no column {name!r} for {role}.{did_you_mean(name, frame.columns)}")
    return frame.get_column(name)


def hidden_copies(frame: pl.DataFrame, labels: pl.Series) -> dict[str, bool]:
    """Copies of the target that the recipe would miss, because it sees the labels only transformed or pooled."""
    source = MemorySource(open_frame(frame), {})
    source.attach(TARGET_VECTOR, labels)
    columns = {column.name: from_input(column) for column in source.inputs()}
    target = columns.pop(TARGET_VECTOR)
    return target_copies(source, columns, target)


def _usable(y: pl.Series) -> pl.Series:
    """Labels as plain text, booleans or numbers, with null for NaN and infinity."""
    if y.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return y.cast(pl.String)
    if y.dtype.is_float() or y.dtype.is_decimal():
        numbers = y.cast(pl.Float64)
        return numbers.set(~numbers.is_finite().fill_null(True), None)
    if not (y.dtype.is_integer() or y.dtype in (pl.String, pl.Boolean)):
        raise FoldwiseError(f"The target holds {y.dtype}, but it must hold numbers, text or booleans.")
    return y


def _is_exposed(exposure: pl.Series, labels: pl.Series) -> NDArray[np.bool_]:
    """Which rows have an exposure above 0. The others say nothing about a rate, as long as their target is 0."""
    values = exposure.cast(pl.Float64).to_numpy() if exposure.dtype.is_numeric() else np.full(len(labels), np.nan)
    if (bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))).size:
        raise FoldwiseError(
            f"Column {exposure.name!r}: an exposure must be a number that is not negative, "
            f"but {len(bad):,} rows hold values such as {exposure[int(bad[0])]!r}."
        )
    if count := (labels.filter(values == 0).cast(pl.Float64, strict=False) != 0).sum():
        raise FoldwiseError(
            f"Column {exposure.name!r}: {count:,} rows have an exposure of 0 and a target that is not 0, "
            "which no rate explains. Correct them or leave them out."
        )
    return values > 0


def _row_weights(frame: pl.DataFrame, rows: Positions, column: str | None, vector: Any) -> Floats | None:
    """The product of a column of weights and a vector of them, for these rows."""
    factors = [] if column is None else [column_of(frame, column, "weight")]
    if vector is not None:
        factors.append(to_series(vector).alias("sample_weight"))
        if len(factors[-1]) != frame.height:
            raise FoldwiseError(f"There are {frame.height:,} rows, but sample_weight has {len(factors[-1]):,}.")
    if not factors:
        return None
    weights = np.ones(len(rows))
    for factor in factors:
        is_number = factor.dtype.is_numeric() or factor.dtype == pl.Boolean
        values = factor.cast(pl.Float64).to_numpy()[rows] if is_number else np.array([np.nan])
        weights = weights * values
        if not (np.isfinite(values).all() and values.min() >= 0 and weights.any()):
            raise FoldwiseError(
                f"Column {factor.name!r}: each weight must be a number that is not negative, and not all can be zero."
            )
    return weights
