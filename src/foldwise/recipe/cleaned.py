"""Cleaning a table outside any model: for its target and roles, and for what only looks at it."""

from collections.abc import Sequence

import polars as pl

from foldwise.engines.sources import open_source
from foldwise.program.builders import from_input
from foldwise.program.names import portable
from foldwise.program.polars_columns import holds_text
from foldwise.program.program import Program
from foldwise.program.roles import Roles
from foldwise.program.scope import State
from foldwise.recipe.planner import Planner
from foldwise.steps.cleaning.clean import Clean, Marker


def cleaned(frame: pl.DataFrame, missing: Sequence[Marker] = (), columns: Sequence[str] | None = None) -> pl.DataFrame:
    """The frame with the columns, by default all, as `Clean` leaves them. Numbers and times keep their types."""
    chosen = frame if columns is None else frame.select(map(frame.get_column, dict.fromkeys(columns)))
    texts = [column for column in chosen if holds_text(column)]
    others = [column for column in chosen if missing and (column.dtype.is_numeric() or column.dtype.is_temporal())]
    if frame.is_empty() or not (texts or others):
        return frame
    given = [*texts, *others]
    results = _fit_transform(Clean(missing=list(missing)), pl.DataFrame(given))
    changed = []
    for column, result in zip(given, results, strict=True):
        if not holds_text(column):
            changed.append(pl.select(pl.when(result.is_not_null()).then(column)).to_series().alias(column.name))
        elif not result.equals(column.cast(pl.String)):
            changed.append(result.alias(column.name))
    return frame.with_columns(changed)


def _fit_transform(step: Clean, frame: pl.DataFrame) -> pl.DataFrame:
    """What a recipe of this one step would give. `foldwise audit` need not then import scikit-learn for `Recipe`."""
    source = open_source(frame, {})
    columns = {column.name: from_input(column) for column in source.inputs()}
    state = Planner(source).fit([step], State(Roles(), {}, columns, {}))
    return source.run(
        Program.of(dict(zip(portable(state.features), state.features.values(), strict=True))), "polars", []
    )
