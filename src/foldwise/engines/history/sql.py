"""History kernels as SQL: each distinct key and time of the rows is joined to the events that it sees."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from foldwise.engines.history.query import FIRST_VALUE, KNOWN, TIME, TIMED_STATISTICS, EventQuery, Measure
from foldwise.program.operations import Type

if TYPE_CHECKING:
    from foldwise.engines.sql.query import KernelQuery

_MOST_HALVINGS = 300  # of a weight; long before it could underflow, which some databases refuse
_BY_CODE_POINT = {"postgres": ' COLLATE "C"'}  # the others compare text that way unless told otherwise
# x is the value, d its excess over the least, t its time less the latest, and w its weight.
SQL_AGGREGATES = {
    "count": "COUNT({x})",
    "sum": "COALESCE(SUM({x}), 0)",
    "mean": "AVG({x})",
    "min": "MIN({x})",
    "max": "MAX({x})",
    "distinct": "COUNT(DISTINCT {x})",
    "std": "SQRT((SUM({d} * {d}) - SUM({d}) * AVG({d})) / NULLIF(COUNT({d}) - 1, 0))",
    "ewm": "SUM({x} * {w}) / SUM({w})",
    "ewm_sum": "COALESCE(SUM({x} * {w}), 0)",
    "ewm_count": "COALESCE(SUM(CASE WHEN {x} IS NOT NULL THEN {w} END), 0)",
    "slope": "(SUM({t} * {d}) - SUM({t}) * AVG({d})) / NULLIF(SUM({t} * {t}) - SUM({t}) * AVG({t}), 0)",
    "last": "MAX(CASE WHEN {t} = 0 THEN {x} END)",
}


class _Kernel(Protocol):
    """What every history kernel says about its table."""

    @property
    def table(self) -> str: ...
    @property
    def reading(self) -> EventQuery: ...
    @property
    def time_arguments(self) -> int: ...
    def allowed(self, table: Any) -> float: ...


def select_windows(kernel: _Kernel, measures: Sequence[Measure], query: "KernelQuery") -> str:
    """The SELECT with a column for each measure."""
    arguments = argument_list(kernel)
    seen = _seen(kernel, query, max(x.length for x in measures), ranked=any(x.most < math.inf for x in measures))
    values = [_within(measure, kernel, query) for measure in measures]
    partition, centred, results = f"OVER (PARTITION BY {arguments})", [], []
    for number, (measure, value) in enumerate(zip(measures, values, strict=True)):
        # SQLite has no deviation or slope, and sums about each window's own extremes are accurate everywhere.
        if measure.statistic in ("std", "slope"):
            centred.append(f"{value} - MIN({value}) {partition} AS d{number}")
        age = f"t{number}"
        if measure.statistic in ("ewm_sum", "ewm_count"):
            age = f"(c{TIME} - a{len(kernel.reading.keys)})"
        elif measure.statistic in TIMED_STATISTICS:
            time = f"CASE WHEN {value} IS NOT NULL THEN c{TIME} END"
            centred.append(f"{time} - MAX({time}) {partition} AS t{number}")
        weight = _weight(age, query.number(measure.half_life)) if measure.half_life < math.inf else None
        results.append(SQL_AGGREGATES[measure.statistic].format(x=value, d=f"d{number}", t=f"t{number}", w=weight))
    rows = f"(SELECT seen.*, {', '.join(centred)} FROM ({seen}) AS seen)" if centred else f"({seen})"
    return grouped_select(arguments, [f"CAST({result} AS DOUBLE)" for result in results], f"{rows} AS windows")


def select_lags(kernel: _Kernel, wanted: Sequence[tuple[int, int]], tolerance: float, query: "KernelQuery") -> str:
    """The SELECT with a column for each wanted lag and column of the event matrix."""
    seen = _seen(kernel, query, tolerance, ranked=True)
    results = [f"MAX(CASE WHEN recency = {lag:d} THEN c{column:d} END)" for lag, column in wanted]
    return grouped_select(argument_list(kernel), results, f"({seen}) AS seen WHERE recency <= {max(wanted)[0]:d}")


def select_joined_row(kernel: _Kernel, wanted: Sequence[tuple[int, int]], query: "KernelQuery") -> str:
    """The SELECT of each key's one row. A repeated key gives nulls, where Python raises."""
    keys = argument_list(kernel)
    present = " AND ".join(f"a{number} IS NOT NULL" for number in range(len(kernel.reading.keys)))
    results = [f"MAX(c{column:d})" for _, column in wanted]
    return grouped_select(keys, results, f"{events_cte(kernel, query)} WHERE {present}") + " HAVING COUNT(*) = 1"


def events_cte(kernel: _Kernel, query: "KernelQuery") -> str:
    """The name of a CTE of the events, with the keys a0, a1, ... and the event matrix as c0, c1, ..."""
    reading = kernel.reading
    columns = {f"a{number}": key for number, key in enumerate(reading.keys)}
    columns |= {f"c{number}": x for number, x in enumerate(reading.expressions[len(reading.keys) :])}
    return query.select(kernel.table, columns)


def _seen(kernel: _Kernel, query: "KernelQuery", longest: float, ranked: bool) -> str:
    """A row for each event that a key and time sees, or one of nulls. A stale table gives none, where Python raises."""
    reading, events = kernel.reading, events_cte(kernel, query)
    moment = f"asked.a{len(reading.keys)}"
    conditions = [f"events.a{number} = asked.a{number}" for number in range(len(reading.keys))]
    conditions += [f"events.c{KNOWN} < {moment}", f"events.c{TIME} IS NOT NULL"]
    if longest < math.inf:
        conditions.append(f"events.c{TIME} >= {moment} - {query.number(longest)}")
    selected = ["asked.*", *(f"events.c{column}" for column in range(FIRST_VALUE + len(reading.values)))]
    if ranked:
        order = f"PARTITION BY {argument_list(kernel, 'asked.')} ORDER BY {_latest_first(kernel, query)}"
        selected.append(f"ROW_NUMBER() OVER ({order}) AS recency")
    join = f"{query.arguments()} AS asked LEFT JOIN {events} AS events ON {' AND '.join(conditions)}"
    select = f"SELECT {', '.join(selected)} FROM {join}"
    allowed = kernel.allowed(query.tables.get(kernel.table))
    if allowed < math.inf:
        select += f" WHERE {moment} - (SELECT MAX(c{KNOWN}) FROM {events}) <= {query.number(allowed)}"
    return select


def _latest_first(kernel: _Kernel, query: "KernelQuery") -> str:
    collation = _BY_CODE_POINT.get(query.dialect, "")
    columns = kernel.reading.expressions[len(kernel.reading.keys) :]
    names = [f"events.c{n}{collation}" if x.type is Type.TEXT else f"events.c{n}" for n, x in enumerate(columns)]
    return ", ".join(f"{name} DESC NULLS LAST" for name in names)


def _within(measure: Measure, kernel: _Kernel, query: "KernelQuery") -> str:
    """The measure's value for an event in its window, and null for any other."""
    value = f"c{TIME if measure.statistic == 'count' else measure.column:d}"
    if measure.start is not None:
        return f"CASE WHEN c{TIME} >= a{len(kernel.reading.keys) + 1 + measure.start:d} THEN {value} END"
    if measure.length < math.inf:
        return f"CASE WHEN c{TIME} >= a{len(kernel.reading.keys)} - {query.number(measure.length)} THEN {value} END"
    return f"CASE WHEN recency <= {int(measure.most)} THEN {value} END" if measure.most < math.inf else value


def _weight(time: str, half_life: str) -> str:
    """A weight that halves with age."""
    halvings = f"(0 - {time}) / {half_life}"
    return (
        f"POWER(CAST(0.5 AS DOUBLE), CASE WHEN {halvings} > {_MOST_HALVINGS} THEN {_MOST_HALVINGS} ELSE {halvings} END)"
    )


def argument_list(kernel: _Kernel, prefix: str = "") -> str:
    """The names of the kernel's arguments, with commas between them."""
    return ", ".join(f"{prefix}a{number}" for number in range(len(kernel.reading.keys) + kernel.time_arguments))


def grouped_select(arguments: str, results: Sequence[str], rows: str) -> str:
    """A SELECT grouped by the arguments, with the results named v0, v1, ..."""
    named = ", ".join(f"{result} AS v{number}" for number, result in enumerate(results))
    return f"SELECT {arguments}, {named} FROM {rows} GROUP BY {arguments}"
