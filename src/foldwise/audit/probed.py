"""The user's code under a probe: runs it on altered rows, in the kind of table that the user gave."""

import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines.frames import to_polars, to_series
from foldwise.errors import FoldwiseError
from foldwise.program.polars_columns import holds_numbers

FeatureValues = dict[str, np.ndarray]


@dataclass
class ProbedCode:
    """A feature function or transformer with its table, to be run on altered rows.

    An alteration is a choice of source rows: one for the features, and others for the labels and the time.
    """

    code: Any
    table: Any
    labels: Any
    time: str | None
    seed: int

    @property
    def is_transformer(self) -> bool:
        """Whether the code is fitted before it is applied."""
        return hasattr(self.code, "fit") and hasattr(self.code, "transform")

    def fit(self, rows: np.ndarray, label_rows: np.ndarray) -> tuple[Any, FeatureValues]:
        """What the training rows get, and the fitted transformer if there is one."""
        table, labels = self._inputs(rows, label_rows, rows)
        if not self.is_transformer:
            return None, self._read(self._call(table, labels), table)
        from sklearn.base import clone

        fitted = clone(self.code, safe=False)
        # scikit-learn shuffles folds with NumPy's global generator when it is given no seed.
        state = np.random.get_state()
        np.random.seed(self.seed)
        try:
            if hasattr(fitted, "fit_transform"):
                result = fitted.fit_transform(table, labels)
            else:
                result = fitted.fit(table, labels).transform(table)
        finally:
            np.random.set_state(state)
        return fitted, self._read(result, table, fitted)

    def apply(self, fitted: Any, rows: np.ndarray, time_rows: np.ndarray | None = None) -> FeatureValues:
        """The features of these rows, with the times of `time_rows` if they are given."""
        table, labels = self._inputs(rows, rows, rows if time_rows is None else time_rows)
        return self._read(self._call(table, labels) if fitted is None else fitted.transform(table), table, fitted)

    def _inputs(self, rows: np.ndarray, label_rows: np.ndarray, time_rows: np.ndarray) -> tuple[Any, Any]:
        table = _take(self.table, rows)
        if self.time and time_rows is not rows:
            table = _replace(table, self.time, _take(self.table, time_rows))
        if not isinstance(self.labels, str):
            return table, None if self.labels is None else _take(self.labels, label_rows)
        table = _replace(table, self.labels, _take(self.table, label_rows))
        if not self.is_transformer:
            return table, table[self.labels]
        features = table.drop(columns=self.labels) if hasattr(table, "iloc") else table.drop(self.labels)
        return features, table[self.labels]

    def _call(self, table: Any, labels: Any) -> Any:
        parameters = list(inspect.signature(self.code).parameters.values())
        second = parameters[1] if len(parameters) > 1 else None
        if (
            second
            and second.kind <= second.POSITIONAL_OR_KEYWORD
            and (second.default is second.empty or second.name == "y")
        ):
            return self.code(table, labels)
        return self.code(table)

    def _read(self, result: Any, table: Any, fitted: Any = None) -> FeatureValues:
        if result is None:
            raise FoldwiseError("probe: the function returned None. It must return the features.")
        if hasattr(result, "iloc") and np.array_equal(result.index.sort_values(), np.arange(len(table))):
            result = result.sort_index()
        result = result.toarray() if hasattr(result, "toarray") else result
        is_vector = not isinstance(result, pl.LazyFrame | dict | pa.Table) and np.ndim(result) == 1
        frame = to_series(result).to_frame() if is_vector else to_polars(result)
        if frame.height != len(table):
            raise FoldwiseError(
                f"probe: {len(table):,} rows went in and {frame.height:,} came out. Return one for each."
            )
        if isinstance(result, np.ndarray) and hasattr(fitted, "get_feature_names_out"):
            with suppress(AttributeError):  # a pipeline has the method even when one of its steps does not
                frame.columns = list(map(str, fitted.get_feature_names_out()))
        return {series.name or "output": comparable_values(series) for series in frame}


def comparable_values(series: pl.Series) -> np.ndarray:
    """A series as floats, or else as text, so that two runs can be compared."""
    if holds_numbers(series):
        return series.cast(pl.Float64).to_numpy()
    return np.array([str(value) for value in series.to_list()], dtype=object)


def _take(table: Any, rows: np.ndarray) -> Any:
    if hasattr(table, "iloc"):
        taken = table.iloc[rows]
        keeps_index = table.index.dtype.kind == "M"  # a window such as rolling("7D") reads it
        return taken.copy() if keeps_index else taken.reset_index(drop=True)
    if isinstance(table, pl.DataFrame | pl.Series):
        return table[rows]
    return table.take(rows) if isinstance(table, pa.Table | pa.Array | pa.ChunkedArray) else np.asarray(table)[rows]


def _replace(table: Any, name: str, source: Any) -> Any:
    if isinstance(table, pl.DataFrame):
        return table.with_columns(source[name])
    if isinstance(table, pa.Table):
        return table.set_column(table.column_names.index(name), name, source[name])
    table[name] = source[name].array
    if table.index.dtype.kind == "M" and source[name].dtype.kind == "M":
        table.index = source.index
    return table
