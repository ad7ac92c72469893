"""Columns of related tables that were updated after the fact, and so tell a row of its own future."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import is_auditable, read_column
from foldwise.audit.findings import Finding
from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError
from foldwise.program.formula import col
from foldwise.program.operations import Type
from foldwise.program.roles import Links
from foldwise.recipe.recipe import Recipe
from foldwise.steps.history.fetch import AsOf, Join
from foldwise.tables.paths import Path, paths
from foldwise.tables.table import Table, listed_links

_MOST_ROWS = 5_000  # that read the related tables
_LEAST_EQUAL = 0.9  # the share of a table's rows in which a column must equal a total of events
_LEAST_TOTALS = 5  # different values
_ROUNDING = 0.01  # within which two amounts are equal
_COUNT = "the number"

_FIX = "Drop it, or give its history as a table of events, so that each row sees the value that it had then."


def column_name(table: str, column: str) -> str:
    """How findings and options name a column of a related table."""
    return f"{table}.{column}"


def as_seen_by_rows(
    audited: AuditedTable, tables: Mapping[str, Table], links: Links
) -> Iterator[tuple[str, AuditedTable]]:
    """Each related table's name, with its columns as a sample of the rows would read them."""
    rows = np.sort(audited.random().permutation(audited.rows)[:_MOST_ROWS])
    frame, nearest = audited.frame[rows], {path.table: path for path in reversed(paths(tables, links))}
    for name, path in sorted(nearest.items()):
        if columns := _fetched(frame, audited.time, path, tables, links):
            seen = pl.DataFrame([*columns, *(column for column in frame if column.name == audited.time)])
            target = audited.whole_target.take(rows)
            yield name, AuditedTable(seen, target, audited.has_classes, audited.time, seed=audited.seed)


def _fetched(
    frame: pl.DataFrame, time: str | None, path: Path, tables: Mapping[str, Table], links: Links
) -> list[pl.Series]:
    """The columns of the table at the end of a path, as each row would read them."""
    table = tables[path.table]
    can_fetch = path.single if table.timing.static else time is not None
    if path.latest or not can_fetch:
        return []
    timing = table.timing
    unread = {time, timing.time, timing.known_at, *timing.key, *(name for names, _ in timing.links for name in names)}
    names = [name for name, column in table.inputs.items() if name not in unread and column.type is not Type.OTHER]
    values = {f"value_{position}": col(name) for position, name in enumerate(names)}
    read = {time, *(name for columns, _ in listed_links(links) for name in columns)}
    recipe = Recipe([(Join if timing.static else AsOf)(path.table, path.by, values)], time=time, links=links)
    try:
        fetched = recipe.set_params(tables=tables).fit_transform(pl.DataFrame([x for x in frame if x.name in read]))
    except FoldwiseError:
        return []  # nothing but keys to read, or a mistake that the step which reads the table will name
    return [column.alias(name) for column, name in zip(fetched[:, -len(names) :], names, strict=True)]


def about_a_table(name: str, table: Table, findings: list[Finding]) -> Iterator[Finding]:
    """Of the findings on the columns that rows see of a table, those that point to a later update."""
    for finding in findings:
        if finding.columns and finding.verdict in ("leak", "suspect") and finding.kind not in ("id", "trend"):
            # An event is known before the row, so it may foretell the label honestly, as a state that lasts does.
            is_shown = table.timing.static or finding.kind == "future date"
            columns = tuple(column_name(name, column) for column in finding.columns)
            yield replace(finding, columns=columns, verdict=finding.verdict if is_shown else "suspect", fix=_FIX)


def lifetime_totals(tables: Mapping[str, Table]) -> Iterator[Finding]:
    """Columns of a static table that count, sum or date all of the events that refer to it, the later ones included."""
    for name, events in tables.items():
        if not events.timing.time:
            continue
        for columns, parent in events.timing.links:
            table = tables.get(parent)
            if table and table.timing.static and len(columns) == len(table.timing.key) == 1:
                yield from _totals_in(parent, table, name, events, columns[0])


def _totals_in(name: str, table: Table, events_name: str, events: Table, link: str) -> Iterator[Finding]:
    """The columns of a static table that equal a total of the events whose `link` refers to each row."""
    rows, key = to_polars(table.rows), table.timing.key[0]
    rows = rows.filter(rows[key].is_not_null() & rows[key].is_first_distinct())
    own = [read_column(column) for column in rows if is_auditable(column.dtype) and column.name != key]
    own = [column for column in own if not column.is_text and column.levels >= _LEAST_TOTALS]
    if not own:
        return
    totals = _event_totals(events, link, rows[key])
    several = totals[_COUNT] > 1  # one event's total is merely its value
    if several.sum() < _LEAST_TOTALS:
        return
    for attribute in own:
        for what, total in totals.items():
            values = attribute.values[several]
            equal = np.abs(values - total[several]) < (1 if attribute.is_date else _ROUNDING)
            is_varied = len(np.unique(values[equal])) >= _LEAST_TOTALS
            if equal.mean() >= _LEAST_EQUAL and is_varied:
                evidence = (
                    f"It is {what} of all rows of {events_name} with that {link}, in {equal.sum():,} of "
                    f"{several.sum():,} cases. So it counts events that came after a row's time."
                )
                yield Finding((column_name(name, attribute.name),), "future aggregate", "leak", evidence, _FIX)
                break


def _event_totals(events: Table, link: str, keys: pl.Series) -> dict[str, np.ndarray]:
    """For each key, the number of its events, their latest time and the sum of each column, by what they are called."""
    log, time, positions = to_polars(events.rows), str(events.timing.time), pl.int_range(len(keys), eager=True)
    owners = (
        log[link].cast(keys.dtype, strict=False).replace_strict(keys, positions, default=-1).fill_null(-1).to_numpy()
    )
    log, owners = log.filter(owners >= 0), owners[owners >= 0]
    latest = np.full(len(keys), np.nan)
    np.fmax.at(latest, owners, read_column(log[time]).values)
    totals = {_COUNT: np.bincount(owners, minlength=len(keys)), f"the latest {time}": latest}
    for column in log:
        if column.dtype.is_numeric() and column.name not in (link, time):
            totals[f"the sum of {column.name}"] = np.bincount(
                owners, np.nan_to_num(read_column(column).values), len(keys)
            )
    return totals
