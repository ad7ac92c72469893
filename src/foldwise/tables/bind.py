"""Giving a recipe, or a pipeline that holds one, newer tables."""

import copy
from collections.abc import Iterator, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar

from sklearn.pipeline import Pipeline

from foldwise.engines.history.gaps import EventGaps
from foldwise.engines.history.kernels import HistoryKernel, kernels_in
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.expression import Expr
from foldwise.program.node import Input, inputs_of
from foldwise.program.roles import Span
from foldwise.tables.linked import LinkedTable
from foldwise.tables.table import LiveTable, Table

if TYPE_CHECKING:
    from foldwise.recipe.recipe import Recipe

_Bound = TypeVar("_Bound")
_LEAST_DAYS = 10  # fewer times may all be at midnight by chance


def bind(x: _Bound, tables: Mapping[str, Any] | None, *, stale_after: Span | EllipsisType | None = ...) -> _Bound:
    """A copy of a recipe or a pipeline that reads these tables. What it learned, and its other tables, stay.

    Args:
        tables: By name, each a `fw.Table`, or a bare frame to be read with the time options of the one it replaces.
        stale_after: As in `fw.Table`, for the bare frames.

    Examples:
        >>> import foldwise as fw
        >>> shops = fw.Table({"shop": [1], "area": [40]}, static=True)
        >>> recipe = fw.Recipe([fw.Join("shops", "shop")], tables={"shops": shops}).fit({"shop": [1]})
        >>> fw.bind(recipe, {"shops": {"shop": [1], "area": [55]}}).transform_one({"shop": 1}).tolist()
        [1.0, 55.0]
    """
    if isinstance(x, Pipeline):
        name, first = x.steps[0]
        bound = copy.copy(x)
        bound.steps = [(name, bind(first, tables, stale_after=stale_after)), *x.steps[1:]]
        return bound
    recipe = copy.copy(recipe_of(x))
    old, new = recipe.tables or {}, _as_tables(recipe, tables or {}, stale_after)
    recipe.tables = {**old, **new} or None
    for kernel in _kernels(recipe):
        if kernel.table in new:
            with kernel.naming():
                kernel.table_in(recipe.tables_)
                if kernel.timing.times_of_day and kernel.timing.time is not None:
                    _refuse_days(kernel.table, new[kernel.table])
    if any(isinstance(table, LiveTable) for table in new.values()) and _has_every_table(recipe, recipe.tables or {}):
        _ = recipe._server.row  # from now on each new event is checked, and no request waits for an index
    return recipe


def tables_needed(x: Any) -> dict[str, list[Input]]:
    """For each table that a fitted recipe or pipeline reads, the columns that it reads, as fit typed them."""
    expressions: dict[str, list[Expr]] = {}
    for kernel in _kernels(recipe_of(x)):
        expressions.setdefault(kernel.table, []).extend(kernel.reading.expressions)
    return {name: list({x.name: x for x in inputs_of(found)}.values()) for name, found in expressions.items()}


def recipe_of(x: Any) -> "Recipe":
    """The recipe itself, or the one that a pipeline starts with."""
    if isinstance(x, Pipeline):
        return recipe_of(x.steps[0][1])
    if not hasattr(x, "transform_one"):
        raise FoldwiseError(f"Expected a Recipe, or a Pipeline that starts with one, not a {type(x).__name__}.")
    return x


def _kernels(recipe: "Recipe") -> Iterator[HistoryKernel]:
    return kernels_in(recipe.fitted_.program.outputs if hasattr(recipe, "fitted_") else ())


def _has_every_table(recipe: "Recipe", tables: Mapping[str, Any]) -> bool:
    return hasattr(recipe, "fitted_") and tables_needed(recipe).keys() <= tables.keys()


def _as_tables(
    recipe: "Recipe", tables: Mapping[str, Any], stale_after: Span | EllipsisType | None
) -> dict[str, Table]:
    """The tables to bind, with each bare frame given the time options of the table that it replaces."""
    old = recipe.tables or {}
    timings = {name: table.timing for name, table in old.items() if isinstance(table, Table)}
    timings |= {kernel.table: kernel.timing for kernel in _kernels(recipe)}
    names = {*timings, *old, *(name for step in recipe.steps if isinstance(name := getattr(step, "table", None), str))}
    new = {}
    for name, rows in tables.items():
        # Beside every table that is needed, another is no misspelling: a search may have found no use for it.
        if name not in names and not _has_every_table(recipe, tables):
            raise FoldwiseError(f"The recipe reads no table {name!r}.{did_you_mean(name, sorted(names))}")
        if isinstance(rows, Table):
            new[name] = rows
        elif name in timings:
            allowed = getattr(old.get(name), "stale_after", "auto") if stale_after is ... else stale_after
            new[name] = Table.with_timing(rows, timings[name], allowed)
        elif name in names:
            raise FoldwiseError(
                f"Table {name!r} does not say when its rows were known. Wrap it: fw.Table(rows, time=...)."
            )
    return new


def _refuse_days(name: str, table: Table) -> None:
    """Refuses dates in place of exact times, which would show a row the rest of its own day."""
    if table.source.in_memory and not table.inputs[str(table.timing.time)].empty:
        try:
            clock = LinkedTable(name, {name: table}).clock()
        except FoldwiseError:  # a few dates in text may fit two formats, and fit has already chosen one
            return
        only_days = clock.days and not clock.days.mixed
        if only_days and len(table.events({}).answer(EventGaps(clock.known)).some) >= _LEAST_DAYS:
            raise FoldwiseError(
                f"{table.timing.time!r} had times of day at fit, but holds only days now. Keep the times, or refit."
            )
