"""The series kernel as SQL: each distinct key, time and latest period of the rows is joined to the periods it reads."""

import math
from typing import TYPE_CHECKING

from foldwise.engines.history.query import KNOWN, TIME
from foldwise.engines.history.sql import SQL_AGGREGATES, argument_list, events_cte, grouped_select
from foldwise.engines.series.measures import PERIOD

if TYPE_CHECKING:
    from foldwise.engines.series.kernel import SeriesKernel
    from foldwise.engines.sql.query import KernelQuery

# x is the value, and d comes from the statistic's entry in _OVER_WINDOW. The latest period has the age 0.
_OF_PERIODS = SQL_AGGREGATES | {
    "median": "AVG(CASE WHEN {d} BETWEEN 0 AND 2 THEN {x} END)",
    "mean_abs": "AVG(ABS({x}))",
    "last": "MAX(CASE WHEN age = {d} THEN {x} END)",
    "nonzero": "AVG(CAST(CASE WHEN {x} <> 0 THEN 1 WHEN {x} = 0 THEN 0 END AS DOUBLE))",
    "since_nonzero": "MIN(CASE WHEN {x} <> 0 THEN age + 1 END)",
}
_OVER_WINDOW = {
    "std": "{x} - MIN({x}) OVER ({rows})",
    "median": "2 * ROW_NUMBER() OVER ({rows} ORDER BY {x} NULLS LAST) - COUNT({x}) OVER ({rows})",
    "last": "MIN(CASE WHEN {x} IS NOT NULL THEN age END) OVER ({rows})",
}


def select_measures(kernel: "SeriesKernel", query: "KernelQuery") -> str:
    """The SELECT with a column for each measure."""
    arguments, selected, results = argument_list(kernel), ["seen.*"], []
    for number, measure in enumerate(kernel.measures):
        within = f"age >= {measure.skip:d} AND age < {measure.skip + measure.count:d}"
        value = f"CASE WHEN {within} THEN c{measure.column:d} END"
        if (template := _OVER_WINDOW.get(measure.statistic)) and measure.count > 1:
            selected.append(template.format(x=value, rows=f"PARTITION BY {arguments}") + f" AS d{number}")
        elif template:
            selected.append(f"CAST({measure.skip if measure.statistic == 'last' else 0:d} AS DOUBLE) AS d{number}")
        halvings = f"CASE WHEN {within} AND {value} IS NOT NULL THEN age / {query.number(measure.half_life)} END"
        weight = f"POWER(CAST(0.5 AS DOUBLE), {halvings})"
        results.append(f"CAST({_OF_PERIODS[measure.statistic].format(x=value, d=f'd{number}', w=weight)} AS DOUBLE)")
    return grouped_select(
        arguments, results, f"(SELECT {', '.join(selected)} FROM ({_seen(kernel, query)}) AS seen) AS aged"
    )


def _seen(kernel: "SeriesKernel", query: "KernelQuery") -> str:
    """A row for each period that is read, with its age and values, or one of nulls. A stale table gives none."""
    events, keys = events_cte(kernel, query), range(len(kernel.reading.keys))
    moment, latest, stride = f"asked.a{len(keys)}", f"asked.a{len(keys) + 1}", query.number(kernel.stride)

    def joined(name: str, *conditions: str) -> str:
        visible = [f"{name}.c{KNOWN} < {moment}", f"{name}.c{TIME} IS NOT NULL"]
        on = [*(f"{name}.a{key} = asked.a{key}" for key in keys), *visible, *conditions]
        return f" LEFT JOIN {events} AS {name} ON {' AND '.join(on)}"

    age, oldest = f"({latest} - later.c{PERIOD}) / {stride}", max(x.skip + x.count for x in kernel.measures)
    rows = f"{query.arguments()} AS asked" + joined(
        "later", f"{age} >= 0", f"{age} < {oldest:d}", f"{age} = FLOOR({age})"
    )
    value = "later.c{0:d} AS c{0:d}"
    if kernel.difference:
        rows += joined("earlier", f"earlier.c{PERIOD} = later.c{PERIOD} - {kernel.difference:d}")
        value = "later.c{0:d} - earlier.c{0:d} AS c{0:d}"
    values = ", ".join(value.format(column) for column in sorted({x.column for x in kernel.measures}))
    select = f"SELECT asked.*, {age} AS age, {values} FROM {rows}"
    if (allowed := kernel.allowed(query.tables.get(kernel.table))) < math.inf:
        select += f" WHERE {moment} - (SELECT MAX(c{KNOWN}) FROM {events}) <= {query.number(allowed)}"
    return select
