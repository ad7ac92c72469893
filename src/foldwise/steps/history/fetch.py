"""Values of single events: the latest ones before a row, or the one row of a static table."""

import math
from collections.abc import Sequence

import numpy as np

from foldwise.engines.history.query import FIRST_VALUE, TIME, EventQuery
from foldwise.errors import FoldwiseError
from foldwise.program.builders import where as only_if
from foldwise.program.expression import Expr
from foldwise.program.moments import Moments
from foldwise.program.roles import Span
from foldwise.program.scope import Scope
from foldwise.program.selectors import everything
from foldwise.program.step import Step
from foldwise.program.times import Duration, shifted
from foldwise.steps.history.pairing import Keys, Pairing, Values, listed_values


class Lag(Step):
    """Adds values of the latest events with a row's key that were known before its time, as `<table>_<value>_lag_1`.

    Of events with the same time, the latest is the one known last, and then the one with the largest values.

    Args:
        table: A name among the recipe's `tables`.
        by: The key: a column, several, or a dict from the rows' names to the table's. None follows the recipe's
            `links`, or with no links takes every event, as `[]` does.
        values: The table's columns, or a dict of names and formulas of them. By default, all but its keys and times.
        lags: 1 is the latest event, 2 the one before it, and so on. With too few events, the value is null.
        where: A condition on the table's columns. Other events are ignored.
        prefix: Starts each name in place of the table's name.

    Examples:
        >>> import foldwise as fw
        >>> sales = fw.Table({"shop": ["a", "a", "a"], "day": [1, 2, 3], "sold": [5, 7, 9]}, time="day")
        >>> steps = [fw.Lag("sales", "shop", lags=[1, 2]), fw.Drop("shop")]
        >>> recipe = fw.Recipe(steps, time="day", tables={"sales": sales})
        >>> recipe.fit({"shop": ["a"], "day": [3]}).transform_one({"shop": "a", "day": 3}).tolist()
        [7.0, 5.0]
    """

    table: str
    by: Keys = None
    values: Values = None
    lags: int | Sequence[int] = 1
    where: Expr | None = None
    prefix: str | None = None

    def check(self) -> None:
        lags = listed_values(self.lags)
        if not lags or not all(isinstance(lag, int | np.integer) and lag >= 1 for lag in lags):
            raise FoldwiseError(f"lags count earlier events from 1, so they cannot be {self.lags!r}")

    async def fit(self, scope: Scope) -> None:
        pairing = await Pairing.of(scope, self.table, self.by)
        names, query = await _values(pairing, self.values, self.where)
        lags = list(dict.fromkeys(map(int, listed_values(self.lags))))
        found = pairing.fetch(query, lags)
        prefix = self.prefix or self.table
        scope.add(
            {f"{prefix}_{name}_lag_{lag}": found[lag, n] for n, name in enumerate(names, FIRST_VALUE) for lag in lags}
        )


class AsOf(Step):
    """Adds the columns of the latest event with a row's key that was known before the row's time.

    `describe()` shows the share of training rows that matched.

    Args:
        table: A name among the recipe's `tables`.
        by: The key: a column, several, or a dict from the rows' names to the table's. None follows the recipe's
            `links`, or with no links takes every event, as `[]` does.
        values: The table's columns, or a dict of names and formulas of them. By default, all but its keys and times.
        tolerance: How old the event may be, such as "3h". Without one that recent, the values are null.
        where: A condition on the table's columns. Other events are ignored.
        prefix: Starts every name. By default, only a name that the rows have too starts with the table's name.

    Examples:
        >>> import foldwise as fw
        >>> sales = fw.Table({"shop": ["a", "a", "a"], "day": [1, 2, 3], "sold": [5, 7, 9]}, time="day")
        >>> steps = [fw.AsOf("sales", "shop"), fw.Drop("shop")]
        >>> recipe = fw.Recipe(steps, time="day", tables={"sales": sales})
        >>> recipe.fit({"shop": ["a"], "day": [3]}).transform_one({"shop": "a", "day": 3}).tolist()
        [7.0]
    """

    table: str
    by: Keys = None
    values: Values = None
    tolerance: Span | None = None
    where: Expr | None = None
    prefix: str | None = None

    async def fit(self, scope: Scope) -> None:
        pairing = await Pairing.of(scope, self.table, self.by)
        names, query = await _values(pairing, self.values, self.where)
        tolerance = None if self.tolerance is None else Duration.of(self.tolerance, pairing.clock.time.type)
        if self.tolerance is None or tolerance is None or not tolerance.varies(pairing.zone):
            found = pairing.fetch(query, [1], math.inf if tolerance is None else tolerance.length)
        else:
            found = pairing.fetch(query, [1], tolerance.longest)
            recent = found[1, TIME] >= shifted(
                pairing.arguments[-1], self.tolerance, back=True, zone=pairing.zone or "UTC"
            )
            found = {wanted: only_if(recent, x, None) for wanted, x in found.items()}
        await _add_joined(pairing, names, found, self.prefix)


class Join(Step):
    """Adds the columns of a static table's row with the same key, or nulls. A key that repeats there raises.

    `describe()` shows the share of training rows that matched.

    If no training row matches, `fit` raises.

    Args:
        table: A name among the recipe's `tables`, of a table with `static=True`.
        by: The key: a column, several, or a dict from the rows' names to the table's. None follows the recipe's
            `links`.
        values: The table's columns, or a dict of names and formulas of them. By default, all but its keys.
        prefix: Starts every name. By default, only a name that the rows have too starts with the table's name.

    Examples:
        >>> import foldwise as fw
        >>> shops = fw.Table({"shop": ["a", "b"], "area": [40, 90]}, static=True)
        >>> recipe = fw.Recipe([fw.Join("shops", "shop"), fw.Drop("shop")], tables={"shops": shops})
        >>> recipe.fit({"shop": ["a"]}).transform_one({"shop": "b"}).tolist()
        [90.0]
    """

    table: str
    by: Keys = None
    values: Values = None
    prefix: str | None = None

    async def fit(self, scope: Scope) -> None:
        if not (listed_values(self.by) or (self.by is None and scope.roles.links)):
            raise FoldwiseError("by= must name the key to join on, unless the recipe has links=")
        pairing = await Pairing.of(scope, self.table, self.by, static=True)
        names, query = await _values(pairing, self.values, None)
        if await _add_joined(pairing, names, pairing.fetch(query, [1]), self.prefix) == 0:
            raise FoldwiseError(
                f"no row's key is in table {self.table!r}. Check by={self.by!r}, and how keys are spelt"
            )


async def _values(pairing: Pairing, values: Values, where: Expr | None) -> tuple[list[str], EventQuery]:
    formulas = pairing.formulas(everything() if values is None else values)
    if not formulas:
        raise FoldwiseError(f"there are no values to take from table {pairing.name!r}")
    return list(formulas), await pairing.query(formulas.values(), where, ordered=pairing.moment is not None)


async def _add_joined(
    pairing: Pairing, names: Sequence[str], found: dict[tuple[int, int], Expr], prefix: str | None
) -> float:
    """Gives the share of the training rows that found a match."""
    scope = pairing.scope
    matched = await Moments(found[1, TIME])
    rate = matched.count / max(matched.count + matched.nulls, 1)
    taken = {*scope.state.features, *scope.state.role_columns}
    for column, name in enumerate(names, FIRST_VALUE):
        output = f"{prefix or pairing.name}_{name}" if prefix or name in taken else name
        scope.add({output: found[1, column]})
    scope.note(next(iter(pairing.key_names), str(scope.roles.time)), table=pairing.name, match_rate=rate)
    return rate
