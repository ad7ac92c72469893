"""A table's columns and times as expressions, with those of the tables that its links lead to.

The name "order.customer" follows the link `order` and takes that row's `customer`. Each such value is a lookup inside
the table's own expressions, so every engine that can join a static table can follow links.
"""

import functools
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foldwise.engines.history.events import table_named
from foldwise.engines.history.kernels import JoinKernel
from foldwise.engines.history.query import FIRST_VALUE, EventQuery, Timing
from foldwise.errors import FoldwiseError, did_you_mean, listed
from foldwise.program.builders import from_input, where
from foldwise.program.expression import Expr, apply, literal
from foldwise.program.formula import bind_formula, col, when
from foldwise.program.moments import Moments
from foldwise.program.node import Input
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.roles import Span
from foldwise.program.statistic import both
from foldwise.program.times import parsed_time, shifted, zone_of
from foldwise.tables.days import Days, days_of
from foldwise.tables.keys import comparable_keys
from foldwise.tables.paths import MOST_LINKS, first_link, link_name
from foldwise.tables.table import ForeignKey, Table

Route = tuple[ForeignKey, ...]  # links followed one after another
_CLOCKS: dict[Type | None, str] = {
    Type.NUMBER: "sequence numbers",
    Type.TIME: "naive times, with no zone",
    Type.INSTANT: "zoned times",
}


@dataclass(frozen=True, eq=False)
class EventClock:
    """When each event happened, and when it became known."""

    time: Expr
    known: Expr  # a number, never before the time, and null if the event is not known yet
    days: Days | None  # if the times are whole days
    zone: str | None = None  # whose calendar the times follow


@dataclass(frozen=True, eq=False)
class LinkedTable:
    """One of some tables, by name. `moment` is the time of the rows that will read it, if they have one."""

    name: str
    tables: Mapping[str, Any]
    moment: Expr | None = None

    @property
    def table(self) -> Table:
        """The table itself."""
        return table_named(self.name, self.tables)

    def column(self, name: str) -> Expr:
        """A column of this table or, by a dotted name, of one that it links to."""
        route, column = self.route(name)
        return self._through(route, from_input(self.table_at(route).inputs[column]))

    def expression(self, formula: Expr, step: str) -> Expr:
        """A user's formula on these columns."""
        value = bind_formula(formula, self.column, step)
        if value.type is Type.OTHER:
            raise FoldwiseError(f"{value.named} of table {self.name!r} holds lists, structs or bytes")
        return value

    def filtered(
        self, time: Expr, formulas: Sequence[Expr], condition: Expr | str | None, step: str
    ) -> tuple[Expr, tuple[Expr, ...]]:
        """The events' time and values. An event that fails the condition has no time, and is not checked."""
        if condition is not None:
            condition = col(condition) if isinstance(condition, str) else condition
            if not isinstance(condition, Expr) or (holds := self.expression(condition, step)).type is not Type.BOOLEAN:
                raise FoldwiseError("where= must be true or false for each event, as in fw.col('amount') > 0")
            time = where(holds, time, None)
            formulas = [x if x.op == "col" else when(condition).then(x) for x in formulas]
        return time, tuple(self.expression(formula, step) for formula in formulas)

    def route(self, name: str) -> tuple[Route, str]:
        """The links that a name follows, and the column at their end."""
        route: Route = ()
        while name not in (table := self.table_at(route)).inputs:
            if (found := first_link(name, table.timing.links)) is None:
                owner = self._name_at(route)
                raise FoldwiseError(f"table {owner!r} has no column {name!r}.{did_you_mean(str(name), table.inputs)}")
            route, name = (*route, found[0]), found[1]
        return route, name

    def table_at(self, route: Route) -> Table:
        """The table at the end of a route."""
        return table_named(self._name_at(route), self.tables)

    def timed_routes(self, names: Collection[str]) -> list[Route]:
        """The routes to each table with a time that these columns are read from or through."""
        routes = [self.route(name)[0] for name in names]
        passed = dict.fromkeys(route[:length] for route in routes for length in range(1, len(route) + 1))
        return [route for route in passed if not self.table_at(route).timing.static]

    def clock(self, names: Collection[str] = ()) -> EventClock:
        """The events' times. An event is known once every row is that these columns are read from."""
        own = self._clock_at(())
        known = own.known
        for route in self.timed_routes(names):
            known = self._known_with_parent(known, route)
        return replace(own, known=known)

    def check_link(self, route: Route) -> None:
        """Refuses a route whose last link matches nothing, or leads to a key that repeats."""
        keys, events = self._keys(route), self.table.events(self.tables)
        found = self._looked_up(route, literal(1))
        matched, given = events.once(route, lambda: events.answer(both(Moments(found), Moments(keys[0].is_not_null()))))
        if given.max == 1 and not matched.count:
            (columns, parent), child = route[-1], self._name_at(route[:-1])
            raise FoldwiseError(
                f"the link from {listed(columns)} of table {child!r} matches no row of table {parent!r}. "
                f"Check it against that table's key, {listed(self.table_at(route).timing.key)}"
            )

    def _name_at(self, route: Route) -> str:
        return route[-1][1] if route else self.name

    def _clock_at(self, route: Route) -> EventClock:
        """The times of the table at the end of a route: its own, or else the latest of those that it links to."""
        timing, name = self.table_at(route).timing, self._name_at(route)
        if timing.time is not None:
            own = LinkedTable(name, self.tables, self.moment)._own_clock(timing.time)
            time = self._through(route, own.time)
            return EventClock(time, self._through(route, own.known), own.days, own.zone)
        routes = [(*route, link) for link in timing.links]
        routes = [x for x in routes if x[-1] not in route and not self.table_at(x).timing.static]
        if not routes or len(route) >= MOST_LINKS:
            raise FoldwiseError(
                f"table {name!r} has no time, and none of its links leads to one. Give it time=, or static=True"
            )
        first, *others = map(self._clock_at, routes)
        time, known = first.time, first.known
        if others:
            for other in others:
                time = apply("greatest", time, other.time).fill_null(time).fill_null(other.time)
            known = functools.reduce(self._known_with_parent, routes, time.retyped(Type.NUMBER))
        return _delayed(replace(first, time=time, known=known), timing)

    def _known_with_parent(self, known: Expr, route: Route) -> Expr:
        """When an event and the row at the end of a route are both known. A null link has no row to wait for."""
        parent = self._clock_at(route).known
        if parent is known:
            return known
        unlinked = functools.reduce(operator.or_, [key.is_null() for key in self._keys(route)])
        return where(unlinked, known, apply("greatest", known, parent))

    def _own_clock(self, column: str) -> EventClock:
        """The times of a table that has a column of them."""
        timing = self.table.timing
        time, known, days = self._read_times(column)
        if timing.known_at is not None:
            known = apply("greatest", known, self._read_times(timing.known_at)[1])
        return _delayed(EventClock(time, known, days, (days and days.zone) or zone_of(time)), timing)

    def _read_times(self, name: str) -> tuple[Expr, Expr, Days | None]:
        """A column of times, the last moment that each may stand for, and whether they are days."""
        column, events, moment = self.column(name), self.table.events({}), self.moment
        if self.table.inputs[name].empty and moment is not None:
            column = from_input(Input(name, moment.type or Type.NUMBER))
        zone = None if moment is None else zone_of(moment)

        def inspected() -> tuple[Expr, Days | None]:
            step = f"Table {self.name!r}"
            time = column if column.type is Type.NUMBER else events.answer(parsed_time(name, column, step))[0]
            return time, days_of(events, column, time, zone)

        time, days = events.once(("times", name, column.type, zone), inspected)
        if moment is not None and time.type is not moment.type:
            advice = ". Give both a time zone, or neither" if {time.type, moment.type} == TEMPORAL else ""
            raise FoldwiseError(
                f"column {name!r} of table {self.name!r} holds {_CLOCKS[time.type]}, but the rows' time "
                f"{listed(moment.sources)} holds {_CLOCKS[moment.type]}{advice}"
            )
        return time, time.retyped(Type.NUMBER) if days is None else days.last_moment(time), days

    def _through(self, route: Route, value: Expr) -> Expr:
        """An expression on the table at the end of a route, as one on this table."""
        if not route or value.type is Type.OTHER:
            return value
        self.check_link(route)
        return self._looked_up(route, value)

    def _keys(self, route: Route) -> list[Expr]:
        """The columns of a route's last link."""
        child = self.table_at(route[:-1])
        return [self._through(route[:-1], from_input(child.inputs[name])) for name in route[-1][0]]

    def _looked_up(self, route: Route, value: Expr) -> Expr:
        return looked_up(self._keys(route), route[-1], self.tables, value)


def _delayed(clock: EventClock, timing: Timing) -> EventClock:
    """The clock with each event known later by the table's delay."""
    if timing.delay is None:
        return clock

    def later(moment: Expr, delay: Span) -> Expr:
        return shifted(moment.retyped(clock.time.type or Type.NUMBER), delay, zone=clock.zone or "UTC")

    if clock.days is None:
        return replace(clock, known=later(clock.known, timing.delay))
    # From the moment after a day's last, so that a month's delay on 30 April ends with May.
    return replace(clock, known=later(clock.known + 1, timing.delay) - 1)


def parent_key(link: ForeignKey, tables: Mapping[str, Any]) -> tuple[str, ...]:
    """The key that a link refers to."""
    columns, name = link
    key = table_named(name, tables).timing.key
    if len(key) != len(columns):
        has = f"its key is {listed(key)}" if key else "it has no key. Give it key="
        raise FoldwiseError(f"the link {link_name(link)!r} refers to table {name!r} by {listed(columns)}, but {has}")
    return key


def looked_up(keys: Sequence[Expr], link: ForeignKey, tables: Mapping[str, Any], value: Expr) -> Expr:
    """An expression on the row that a link refers to, whenever that row became known."""
    parent = table_named(link[1], tables)
    pairs = [
        comparable_keys(own, from_input(parent.inputs[name]), name, parent.source.in_memory)
        for own, name in zip(keys, parent_key(link, tables), strict=True)
    ]
    number_or_text = value if value.type is Type.TEXT else value.retyped(Type.NUMBER)
    query = EventQuery(tuple(other for _, other in pairs), literal(0), literal(0), (number_or_text,), False)
    kernel = _join_kernel(link[1], parent.timing, parent.timing.key, parent.timing.links, query)
    arguments = [own for own, _ in pairs]
    if value.type is Type.TEXT:
        return kernel(*arguments, step=kernel.step, type=Type.TEXT)
    number = apply("pick", kernel(*arguments, step=kernel.step, width=1), index=0)
    return number.retyped(value.type or Type.NUMBER)


@functools.lru_cache(1024)
def _join_kernel(name: str, timing: Timing, key: object, links: object, query: EventQuery) -> JoinKernel:
    """The kernel of a lookup. Equal ones are one object, so that steps and folds share their results and indexes."""
    # `key` and `links` only tell cached kernels apart, since two timings compare equal without them.
    return JoinKernel("A link", name, timing, query, float("inf"), ((1, FIRST_VALUE),))
