"""From a log of events to a table for learning: entity, date, and what happened next."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from foldwise.engines.batch import Batch
from foldwise.engines.frames import to_polars
from foldwise.engines.history.index import Index, SortedRows
from foldwise.engines.history.query import FIRST_VALUE, EventQuery, Measure, plans_of
from foldwise.errors import FoldwiseError, option
from foldwise.program.builders import from_input, where as only_if
from foldwise.program.clock import DAY, MICROSECOND, microseconds, moment_at
from foldwise.program.expression import Expr
from foldwise.program.formula import col, lit
from foldwise.program.moments import Moments
from foldwise.program.node import Input
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.roles import Span
from foldwise.program.times import instant_at, local_clock, shifted, span_length
from foldwise.program.values import Floats, Positions, plain
from foldwise.tables.linked import EventClock, LinkedTable
from foldwise.tables.table import Table

_MOST_SNAPSHOTS = 100_000_000  # rows, and so also dates
_CALENDAR_STEP = re.compile(r"[1-9]\d*(y|q|mo|w|d|h|m|s|ms|us)")
_USUAL_LATENESS = 0.99  # the share of events that must have had time to be recorded
_DATE = "as_of"

_LABEL = "label"

Moment = date | str | float


def snapshots(
    events: Any,
    *,
    by: str | Sequence[str],
    every: Span,
    horizon: Span,
    label: str | Expr = "any",
    time: str | None = None,
    where: Expr | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
) -> Any:
    """A row for each date and each entity known before it, with the `by` columns, `as_of` and `label`.

    The label covers the events from `as_of` up to, but not at, `horizon` later: just those that history steps cannot
    see. Dates whose label would run past the end of the events are left out.

    Args:
        events: A `fw.Table`, or a frame with `time=`.
        every: The step between dates, such as "1mo", "1w" or "7d", or a number if time is a sequence number.
        label: "any" gives 1 if there is an event, and "count" how many. A column or a formula is summed, and a
            condition gives 1 if it holds for any event.
        where: A condition that an event must meet to count towards the label.
        start: The first date. By default, the first start of a period after the first event.
        end: The last date allowed.

    Examples:
        >>> import foldwise as fw
        >>> visits = {"who": ["a", "a", "b", "a"], "week": [0, 1, 1, 3]}
        >>> fw.snapshots(visits, by="who", time="week", every=1, horizon=1).rows()
        [('a', 1.0, 1), ('a', 2.0, 0), ('b', 2.0, 0)]
    """
    keys = [by] if isinstance(by, str) else list(by or ())
    if isinstance(events, Table) == (time is not None) or not keys:
        raise FoldwiseError("snapshots needs by=, and either a fw.Table or a frame with time=.")
    table = events if isinstance(events, Table) else Table(events, time=time)
    if table.timing.time is None or table.source.kind == "spark":
        raise FoldwiseError("snapshots reads events with a time, in memory or from a LazyFrame.")
    if clash := {_DATE, _LABEL}.intersection(keys):
        raise FoldwiseError(f"snapshots makes a column {clash.pop()!r}, so by= cannot have one. Rename it.")
    try:
        log = _EventLog.of(table, keys, label, where)
    except FoldwiseError as error:
        raise FoldwiseError("snapshots: " + error.message) from None
    if not span_length(horizon, log.clock.time.type) > 0:
        raise FoldwiseError("snapshots needs a horizon above zero.")
    dates, ends = _complete_dates(log, every, horizon, start, end)
    entity, position = _grid(log, dates)
    totals = pl.Series(_LABEL, _totals(log, entity, dates[position], ends[position]), nan_to_null=True)
    if log.is_condition:
        totals = (totals > 0).cast(pl.Int64)
    elif isinstance(label, str) and label == "count":
        totals = totals.cast(pl.Int64)
    grid = log.entities[entity].with_columns(_as_times(dates, log, table).gather(position), totals)
    if table.source.kind == "pandas":
        return grid.to_pandas()
    return grid.to_arrow() if table.source.kind == "arrow" else grid


@dataclass(frozen=True, eq=False)
class _EventLog:
    """The events that have a time and are known, read as a history step reads them."""

    clock: EventClock
    entities: pl.DataFrame  # the distinct keys, in order
    entity: Floats  # each event's position among them, or NaN
    time: Floats
    known: Floats
    value: Floats  # what it adds to a label
    is_condition: bool

    @classmethod
    def of(cls, table: Table, keys: list[str], label: str | Expr, where: Expr | None) -> "_EventLog":
        linked, events = LinkedTable("events", {"events": table}), table.events({})
        formula = label if isinstance(label, Expr) else {"any": lit(True), "count": lit(1)}.get(label, col(label))
        clock = linked.clock(keys)
        counted, (value,) = linked.filtered(clock.time, [formula], where, "snapshots")
        if value.type not in NUMERIC:
            raise FoldwiseError(f"the label is summed, but {value.named} holds {value.type}. Compare it with a value")
        numbers = events.values([clock.time, clock.known, only_if(counted.is_not_null(), value, None)])
        time, known, values = map(plain, numbers)
        seen = ~np.isnan(time) & ~np.isnan(known)
        if not seen.any():
            raise FoldwiseError("found no events with a time.")
        named = _key_columns(table, keys, events.appended)
        own = named.rename({name: f"key{number}" for number, name in enumerate(keys)}).fill_nan(None)
        entities = own.drop_nulls().unique().sort(own.columns)
        entity = own.join(entities.with_row_index(), on=own.columns, how="left", maintain_order="left")["index"]
        entities.columns = keys
        positions = entity.cast(pl.Float64).to_numpy()[seen]
        return cls(clock, entities, positions, time[seen], known[seen], values[seen], value.type is Type.BOOLEAN)

    def on_calendar(self, function: Callable[[Expr], Expr], times: Floats) -> Floats:
        """Runs an operation on some times of the events' clock."""
        column = from_input(Input("time", self.clock.time.type or Type.NUMBER))
        return Batch(len(times), lambda _: times, {}).numbers(function(column))

    def shown(self, time: float) -> str:
        return str(time if self.clock.time.type is Type.NUMBER else moment_at(time, self.clock.time.type))


def _key_columns(table: Table, keys: list[str], appended: Sequence[Any]) -> pl.DataFrame:
    """The keys as they are stored. They go by position, because Polars would read a name such as "^a$" as a pattern."""
    rows = table.rows if isinstance(table.rows, pl.LazyFrame) else to_polars(table.rows).lazy()
    first = rows.select(pl.nth([table.source.names.index(name) for name in keys])).collect()
    later = pl.DataFrame({name: [event.get(name) for event in appended] for name in keys})
    return pl.concat([first, later], how="vertical_relaxed") if appended else first


def _complete_dates(
    log: _EventLog, every: Span, horizon: Span, start: Moment | None, end: Moment | None
) -> tuple[Floats, Floats]:
    """The dates, and where their labels end. A label is complete once its events have had time to become known."""
    last = log.known.max() - np.quantile(log.known - log.time, _USUAL_LATENESS, method="higher")
    if log.clock.days is not None and not log.clock.days.mixed:
        noon = np.array([last + DAY / 2])  # clock changes can put `last` an hour from its day's midnight
        if log.clock.days.zone:
            last = log.on_calendar(log.clock.days.last_moment, noon)[0] + 1
        else:
            last += DAY
    first = log.time.min() if start is None else _moment(start, log)
    dates = _steps(log, first, last if end is None else min(last, _moment(end, log)), every, aligned=start is None)
    ends = log.on_calendar(lambda time: shifted(time, horizon, zone=log.clock.zone), dates)
    complete = (dates > log.known.min()) & (ends <= last)
    if not complete.any():
        raise FoldwiseError(
            f"The events run from {log.shown(log.time.min())} to {log.shown(log.time.max())}, which leaves no date "
            "with a complete label. Shorten " + option("horizon") + " or " + option("every") + ", or check "
            + option("start") + " and " + option("end") + "."
        )  # fmt: skip
    return dates[complete], ends[complete]


def _steps(log: _EventLog, first: float, last: float, every: Span, aligned: bool) -> Floats:
    """Times from the first to the last. Steps of days and more follow the events' calendar."""
    if log.clock.time.type is Type.NUMBER:
        if not (step := span_length(every, Type.NUMBER)) > 0:
            raise FoldwiseError("every= must be above zero.")
        origin = first // step * step if aligned else first
        return origin + step * np.arange(_checked_count((last - origin) // step + 1), dtype=np.float64)
    spelling = f"{every // MICROSECOND}us" if isinstance(every, timedelta) else str(every)
    if not (calendar := _CALENDAR_STEP.fullmatch(spelling)):
        raise FoldwiseError(option("every", every) + " is not a step such as '1mo', '1w', '7d' or '6h'.")
    zone = log.clock.zone
    local = log.on_calendar(lambda time: local_clock(time, zone), np.array([first, last + DAY]))
    origin, final = pl.Series(local.astype(np.int64)).cast(pl.Datetime("us"))
    begun = pl.Series([origin])
    if aligned:
        begun = begun.dt.truncate("1d" if isinstance(every, timedelta) else f"1{calendar[1]}")
    _checked_count((final - begun[0]) // (begun.dt.offset_by(spelling)[0] - begun[0]))
    steps = pl.datetime_range(begun[0], final, spelling, time_unit="us", eager=True).to_physical().to_numpy()
    times = np.unique(log.on_calendar(lambda time: instant_at(time.retyped(Type.NUMBER), zone), steps.astype(float)))
    return times[times <= last]


def _grid(log: _EventLog, dates: Floats) -> tuple[Positions, Positions]:
    """Each entity at every date after its first event became known, as positions among the entities and the dates."""
    first_known, keyed = np.full(len(log.entities), np.inf), ~np.isnan(log.entity)
    np.minimum.at(first_known, log.entity[keyed].astype(np.intp), log.known[keyed])
    firsts = dates.searchsorted(first_known, side="right")
    _checked_count((len(dates) - firsts).sum())
    grid = pl.select(date=pl.int_ranges(pl.Series(firsts), len(dates))).with_row_index("entity")
    grid = grid.explode("date").drop_nulls().sort("date", "entity")
    return grid["entity"].to_numpy(), grid["date"].to_numpy()


def _totals(log: _EventLog, entity: Positions, starts: Floats, ends: Floats) -> Floats:
    """Each row's label, computed as a window that is seen from its end, with every event known as it happens."""
    key, time, value = (from_input(Input(name, Type.NUMBER)) for name in ("entity", "time", "value"))
    index = Index.of(EventQuery((key,), time, time, (value,), False), [log.entity, log.time, log.time, log.value])
    rows = SortedRows.of([entity.astype(np.float64)], [ends, starts])
    return index.measure(rows, False, plans_of([Measure("sum", FIRST_VALUE, start=0)]), 1)[:, 0]


def _as_times(dates: Floats, log: _EventLog, table: Table) -> pl.Series:
    """The dates in the type of the table's own times."""
    clock, stored = log.clock, table.inputs[str(table.timing.time)]
    if clock.time.type is Type.NUMBER:
        return pl.Series(_DATE, dates)
    times = pl.Series(_DATE, dates.astype(np.int64)).cast(pl.Datetime("us"))
    if clock.time.type is Type.INSTANT:
        named = stored.zone is not None and not stored.zone.startswith(("+", "-"))  # Polars has no fixed offsets
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(str(stored.zone) if named else "UTC")
    return times.dt.date() if not (dates % DAY).any() and _is_dated(table, stored) else times


def _is_dated(table: Table, column: Input) -> bool:
    """Whether a column of times is stored, or spelt, without a time of day."""
    if column.type is Type.TEXT:
        return table.events({}).answer(Moments(from_input(column).count_matches(r"\d[:T]\d"))).max == 0
    rows = table.rows if isinstance(table.rows, pl.LazyFrame) else to_polars(table.rows)
    return rows.collect_schema()[column.name] == pl.Date


def _moment(given: Moment, log: _EventLog) -> float:
    """A user's `start` or `end` as a number. A date or time without a zone is on the events' own clock."""
    try:
        if log.clock.time.type is Type.NUMBER:
            return float(given)  # type: ignore[arg-type]
        moment = datetime.fromisoformat(str(given))
    except (TypeError, ValueError):
        example = log.shown(log.time[0])
        raise FoldwiseError(f"{given!r} is not a time like those of the events, such as {example}.") from None
    if moment.tzinfo and log.clock.time.type is Type.TIME:
        raise FoldwiseError(
            f"{given!r} has a time zone, but the events' times are naive. Give both a zone, or neither."
        )
    zone, number = None if moment.tzinfo else log.clock.zone, np.array([microseconds(moment)])
    return float(log.on_calendar(lambda time: instant_at(time.retyped(Type.NUMBER), zone), number)[0])


def _checked_count(count: float) -> int:
    if count > _MOST_SNAPSHOTS:
        raise FoldwiseError(
            f"{count:,.0f} snapshots is past the limit of {_MOST_SNAPSHOTS:,}. Lengthen " + option("every") + "."
        )
    return max(int(count), 0)
