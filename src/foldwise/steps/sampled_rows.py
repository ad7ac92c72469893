"""A sample of the training rows held in memory, for steps that look at many expressions of the same rows."""

from typing import Any

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.program.builders import from_input
from foldwise.program.expression import Expr
from foldwise.program.node import inputs_of
from foldwise.program.operations import Type
from foldwise.program.sample import Sample, priority_and_order
from foldwise.program.scope import Scope
from foldwise.program.statistic import Rows
from foldwise.program.values import encode


class _SampleOrAll(Sample):
    """Hands over a small table in memory as it is, with its text already encoded."""

    def of_all(self, rows: Rows) -> Any:
        return rows if rows.height <= self.size else super().of_all(rows)


async def sampled_rows(scope: Scope, size: int, key: Expr | None = None) -> Batch:
    """At most `size` training rows. Any expression of the current columns and roles can be evaluated on them.

    They are drawn by a hash of the number `key`, which by default is the row's id or position.
    """
    priority, row = priority_and_order(scope, key)
    columns = [*scope.state.features.values(), *scope.state.role_columns.values(), row]
    inputs = [column for column in inputs_of(columns) if column.type is not Type.OTHER]
    found: Any = await _SampleOrAll(tuple(map(from_input, inputs)), size, priority, row)
    if isinstance(found, Batch):
        return found
    values = {column: x if isinstance(x, np.ndarray) else encode(x) for column, x in zip(inputs, found, strict=True)}
    return Batch(len(found[0]), values.__getitem__, scope.roles.tables)
