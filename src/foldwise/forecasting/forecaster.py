"""`Forecaster`: a `Model` that also knows how to make its own rows from a table of series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError, listed, option
from foldwise.forecasting.aggregation import Aggregation, aggregated
from foldwise.forecasting.calendar import parsed_times
from foldwise.forecasting.panel import ADDED_COLUMNS, Panel, checked_columns
from foldwise.io.conditions import evaluate_condition
from foldwise.models.model import Model
from foldwise.models.outputs import beside
from foldwise.program.roles import Span
from foldwise.program.values import Floats, Positions
from foldwise.tables.bind import bind

_MOST_FORECASTS = 200_000_000
_ROWS_A_BATCH = 250_000  # each row holds about a hundred numbers while it is computed


@dataclass(frozen=True)
class SeriesRoles:
    """The columns and settings that make a table a panel of series, and what is to be forecast. See `fw.forecast`."""

    target: str
    time: str
    by: tuple[str, ...]
    ahead: int
    every: Span | None = None
    aggregate: Aggregation | None = None
    known: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()
    where: str | None = None  # the SQL condition that the rows of a history must meet
    added: tuple[str, ...] = ()  # what the rows call their origin, lead and label time, once a model is fitted

    def select_rows(
        self, history: pl.DataFrame, future: pl.DataFrame | None
    ) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """Both tables without the rows that `where` leaves out.

        A row that gives values known in advance has no target, so a condition such as "units > 0" cannot judge it.
        It stays if its series does.
        """
        if not self.where:
            return history, future
        meets, keys = evaluate_condition(self.where, history), self._keys_as_text(history)
        has_series_kept = keys.is_in(keys.filter(meets).unique().implode())
        if self.known:
            meets = meets.fill_null(history[self.target].is_null() & has_series_kept)
        if future is not None and set(self.by) <= set(future.columns):
            left_out = keys.filter(~has_series_kept).unique()
            future = future.filter(~self._keys_as_text(future).is_in(left_out.implode(), nulls_equal=True))
        return history.filter(meets), future

    def _keys_as_text(self, frame: pl.DataFrame) -> pl.Series:
        """A text for each row that names its series, and is the same whether a key is stored as 7 or as "7"."""
        parts = [pl.lit(frame[name].cast(pl.String)) for name in self.by]
        return pl.select(pl.concat_str(pl.repeat("", frame.height), *parts, separator="\0")).to_series()

    def panel(self, history: pl.DataFrame, future: pl.DataFrame | None = None) -> Panel:
        """The series in a table. The rows of `future` give only what is known in advance."""
        if self.aggregate:
            history = aggregated(history, self.target, self.time, self.by, self.every, self.aggregate)
        if future is not None:
            history = self._with_future(history, future)
        return Panel.of(history, self.target, self.time, self.by, self.every)

    def future_rows(self, panel: Panel) -> pl.DataFrame:
        """A row for each series and lead, from the end of that series, with what is known of it in advance."""
        series = np.arange(panel.keys.height)
        first_rows = np.searchsorted(panel.series, series)
        # A series without a value yet starts where the others end, or at its own first row if that is later.
        origins = np.where(panel.ends > 0, panel.ends, np.maximum(panel.periods[first_rows], panel.ends.max()))
        if self.known:  # a series with no rows ahead is taken to have ended
            last_rows = np.append(first_rows[1:], len(panel.periods)) - 1
            continues = panel.periods[last_rows] >= origins
            series = series[continues] if continues.any() else series
        if (count := len(series) * self.ahead) > _MOST_FORECASTS:
            raise FoldwiseError(f"That is {count:,} forecasts, over the limit of {_MOST_FORECASTS:,}.")
        series, leads = np.repeat(series, self.ahead), np.tile(np.arange(1, self.ahead + 1), len(series))
        is_open = ~panel.is_closed(origins[series] + leads - 1)
        series, leads = series[is_open], leads[is_open]
        rows = panel.rows(series, origins[series], leads, self.known, self.static)
        self._check_known(panel, rows, panel.find(series, origins[series] + leads - 1))
        return rows

    def _check_known(self, panel: Panel, rows: pl.DataFrame, found: Positions) -> None:
        """Refuses periods to forecast that lack a value known in advance. `found` is each one's row, or -1.

        A column that has blanks in the history may have them ahead too, but each period still needs its row.
        """
        for name in self.known:
            may_be_blank = panel.frame[name].gather(panel.labelled).has_nulls() and rows[name].count() > 0
            lacking = np.flatnonzero(found < 0 if may_be_blank else rows[name].is_null().to_numpy())
            if len(lacking):
                row = rows.row(int(lacking[0]), named=True)
                series = f" for {listed(row[key] for key in self.by)}" if self.by else ""
                raise FoldwiseError(
                    f"Column {name!r} is known in advance, but {len(lacking):,} of the periods to forecast lack it, "
                    f"such as {row[self.time]}{series}. Add them as rows with a blank {self.target!r}, or in "
                    + option("future")
                    + "."
                )

    def _with_future(self, history: pl.DataFrame, future: pl.DataFrame) -> pl.DataFrame:
        """Both tables as one. Where both have a period, the history's row stays only if it has a target."""
        keys = [*self.by, self.time]
        if missing := [name for name in (*keys, *self.known) if name not in future.columns]:
            raise FoldwiseError(option("future") + f" has no column {listed(missing)}.")
        history = checked_columns(history, self.target, self.time, self.by)
        shared = [column for column in future if column.name in history.columns and column.name != self.target]
        future = pl.DataFrame(shared).with_columns(parsed_times(future[self.time]))
        try:
            both = pl.concat([history, future], how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            raise FoldwiseError(option("future") + f" does not match the history: {error}") from None
        history, future = both[: history.height], both[history.height :]
        has_target = history[self.target].is_not_null()
        labelled, blank = history.filter(has_target), history.filter(~has_target)
        return pl.concat([labelled, future.join(labelled, keys, "anti"), blank.join(future, keys, "anti")])


class Forecaster(Model):
    """The `Model` that `fw.forecast` fits. It forecasts again from newer history, without being fitted again.

    It is otherwise an ordinary model of rows that have the keys, the time, an `origin` and a `lead`. Its steps read the
    table "history".

    Examples:
        >>> import foldwise as fw
        >>> rows = {"week": list(range(40)), "units": [1, 9] * 20}
        >>> model = fw.forecast(rows, "units", time="week", ahead=2).model
        >>> model.forecast({"week": [50, 51, 52], "units": [2, 8, 2]}).select("week", "prediction").rows()
        [(53, 8.0), (54, 2.0)]
    """

    roles_: SeriesRoles

    def forecast(self, history: Any, future: Any = None) -> pl.DataFrame:
        """A frame of the keys, the time, `prediction`, `lower` and `upper`, from the end of each series.

        Args:
            history: A table like the one that it was fitted on. It may hold later periods, and other series.
            future: The columns that are known in advance, for the periods to forecast, unless `history` has them.
        """
        roles, history = self.roles_, to_polars(history)
        names = [*roles.by, roles.time, roles.target, *roles.known, *roles.static, *roles.observed]
        if missing := [name for name in names if name not in history.columns]:
            raise FoldwiseError(f"The history has no column {listed(missing)}, which the model reads.")
        history, future = roles.select_rows(history, None if future is None else to_polars(future))
        return self.forecast_panel(roles.panel(pl.DataFrame([history[name] for name in names]), future))

    def forecast_panel(self, panel: Panel) -> pl.DataFrame:
        """`forecast`, for series that have already been checked."""
        roles, model = self.roles_, bind(self, panel.tables)
        rows = roles.future_rows(panel)
        rows = rows.rename(
            {panel.added_names[name]: added for name, added in zip(ADDED_COLUMNS, roles.added, strict=True)}
        )
        results = pl.concat(map(model.predictions, rows.iter_slices(_ROWS_A_BATCH) if rows.height else [rows]))
        if self.interval is None:
            results = results.with_columns(lower=pl.lit(None, pl.Float64), upper=pl.lit(None, pl.Float64))
        return beside([rows[name] for name in (*roles.by, roles.time)], list(results))


def predicted_in_batches(model: Model, rows: pl.DataFrame) -> Floats:
    """`model.predict`, in bounded memory."""
    return np.concatenate([model.predict(batch) for batch in rows.iter_slices(_ROWS_A_BATCH)])
