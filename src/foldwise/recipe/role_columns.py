"""The columns that have a role, read as a recipe's steps read them, for code that splits rows before any fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from foldwise.engines.column_types import input_of_column
from foldwise.engines.frames import open_frame
from foldwise.engines.sources import MemorySource, Source
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.builders import from_input
from foldwise.program.expression import Expr
from foldwise.program.roles import Roles
from foldwise.program.scope import State
from foldwise.program.step import Step
from foldwise.program.times import label_time_of
from foldwise.program.values import Floats, Value, plain
from foldwise.recipe.planner import Planner


def check_table(source: Source, columns: Iterable[tuple[str, str | None]]) -> None:
    """Refuses a table that is empty, or that lacks the column in one of these pairs of a role and a name."""
    if isinstance(source, MemorySource) and 0 in (shape := (source.frame.height, len(source.names))):
        kind = "feature(s)" if shape[0] else "sample(s)"
        raise FoldwiseError(f"Found a table with 0 {kind} (shape={shape}) while a minimum of 1 is required.")
    for role, name in columns:
        if name is not None and name not in source.names:
            raise FoldwiseError(f"There is no column {name!r} for {role}.{did_you_mean(name, source.names)}")


def group_values(X: Any, column: str) -> Value:
    """The values of a column that groups the rows."""
    source = MemorySource(open_frame(X), {})
    check_table(source, [("group", column)])
    return source.batch.values([_column(source, column)])[0]


def row_and_label_times(X: Any, roles: Roles, parsing: Sequence[Step] = ()) -> tuple[Floats, Floats]:
    """Each row's time, and when its label became known, as numbers. `parsing` reads a time column of text."""
    source = MemorySource(open_frame(X), {})
    check_table(source, [("time", roles.time), ("label_time", roles.label_time)])
    planner, columns = Planner(source), {name: _column(source, name) for name in roles.columns}
    state = planner.fit(parsing, State(roles, columns, {}, {}))
    without_delay = replace(state, roles=Roles(time=roles.time))
    times, known = source.batch.values([planner.ask(label_time_of, each, "time") for each in (without_delay, state)])
    return plain(times), plain(known)


def _column(source: MemorySource, name: str) -> Expr:
    return from_input(input_of_column(name, source.frame.column(name)))
