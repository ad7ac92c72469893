"""The sample of training rows on which `auto` and `discover` make their choices."""

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.program.builders import from_input, weighted_sum
from foldwise.program.expression import Expr, apply
from foldwise.program.folds import draw
from foldwise.program.node import inputs_of
from foldwise.program.operations import SCALAR, Type
from foldwise.program.roles import ROW_POSITION
from foldwise.program.scope import Scope
from foldwise.program.statistic import gather
from foldwise.program.totals import Groups, TooManyLevels, Totals
from foldwise.steps.sampled_rows import sampled_rows

SAMPLE_ROWS = 20_000
MAX_TABLE_LEVELS = 200_000  # past this a category's levels are not listed
_MAX_HASHED_LEVELS = 1_000  # text with more stands in by its length, since a digest of each level is slow
_HASH_RANGE = 2**32  # so that a sum over many columns is exact, in whatever order
_MAX_COPIES = 0.01  # the share of the sample that copies of one row may fill


async def search_sample(scope: Scope) -> Batch:
    """Up to `SAMPLE_ROWS` rows, drawn by their id or else by their values, so that their order does not matter.

    Copies of a row are drawn together. A table of a few rows many times over is therefore drawn by position.
    """
    if scope.roles.id is None:
        columns = inputs_of([*scope.state.features.values(), *scope.state.role_columns.values()])
        numbers = await gather(_as_number(from_input(column)) for column in columns if column.type in SCALAR)
        hashes = [draw(x.fill_null(-0.5), _HASH_RANGE, 0) for x in numbers]
        key = weighted_sum(hashes, np.ones(len(hashes))) if hashes else ROW_POSITION
        rows = await sampled_rows(scope, SAMPLE_ROWS, key)
        if rows.height < SAMPLE_ROWS:
            return rows
        if np.unique(rows.numbers(key), return_counts=True)[1].max() <= _MAX_COPIES * SAMPLE_ROWS:
            return rows
    return await sampled_rows(scope, SAMPLE_ROWS)


async def all_levels(x: Expr, limit: int = MAX_TABLE_LEVELS) -> Groups | None:
    """The levels of all the training rows, since a sample misses the rare ones. None if there are over `limit`."""
    try:
        return await Totals((x,), limit=limit)
    except TooManyLevels:
        return None


async def _as_number(x: Expr) -> Expr:
    if x.type is not Type.TEXT:
        return x.retyped(Type.NUMBER)
    levels = await all_levels(x)
    return apply("hash", x) if levels and len(levels.levels) <= _MAX_HASHED_LEVELS else x.length()
