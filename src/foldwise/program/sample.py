"""A seeded sample of rows, for steps whose learning is not a mergeable sum."""

from collections.abc import Mapping, Sequence

import numpy as np

from foldwise.program.expression import Expr
from foldwise.program.folds import draw, identity
from foldwise.program.scope import Scope
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Plain, Positions, concatenate, plain, take

_PRIORITIES = 2**53


class Sample(Statistic[list[Plain]]):
    """The `size` rows of lowest `priority`, sorted by `order`: the same rows however the table is partitioned."""

    columns: tuple[Expr, ...]
    size: int
    priority: Expr
    order: Expr

    def summarise(self, rows: Rows) -> list[Plain]:
        chosen = self._lowest(rows.numbers(self.priority))
        return [plain(value) for value in rows.take(chosen).values([self.priority, self.order, *self.columns])]

    def merge(self, parts: Sequence[list[Plain]]) -> list[Plain]:
        columns = [concatenate(column) for column in zip(*parts, strict=True)]
        chosen = self._lowest(columns[0])
        return [take(column, chosen) for column in columns]

    def finish(self, summary: list[Plain]) -> list[Plain]:
        order = np.argsort(summary[1], kind="stable")
        return [take(column, order) for column in summary[2:]]

    def _lowest(self, priorities: Plain) -> Positions:
        if len(priorities) <= self.size:
            return np.arange(len(priorities))
        # Priorities are spread evenly, so nearly always those under this bound are enough to choose from.
        likely = np.flatnonzero(priorities < (self.size + 6 * self.size**0.5 + 6) / len(priorities) * _PRIORITIES)
        if len(likely) <= self.size:
            likely = np.arange(len(priorities))
        return np.sort(likely[np.argpartition(priorities[likely], self.size)[: self.size]])


async def sample(columns: Mapping[str, Expr], size: int, scope: Scope) -> dict[str, Plain]:
    """At most `size` training rows, ordered by id if there is one and otherwise as they came."""
    values = await Sample(tuple(columns.values()), size, *priority_and_order(scope))
    return dict(zip(columns, values, strict=True))


def priority_and_order(scope: Scope, key: Expr | None = None) -> tuple[Expr, Expr]:
    """The expressions by which a `Sample` chooses its rows, and by which it sorts them.

    The priority is a hash of the number `key`, which by default is the row's id or position.
    """
    row = identity(scope, scope.roles.id)
    # A seed of its own, or the sample would come from one fold.
    return draw(row if key is None else key, _PRIORITIES, ~scope.roles.seed), row
