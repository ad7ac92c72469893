"""The first stage of a fit: reading the table, and giving its columns their roles."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from foldwise.audit.linked_tables import column_name
from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError, option
from foldwise.io import Spelling
from foldwise.program.polars_columns import without
from foldwise.recipe.recipe import Recipe
from foldwise.tables.table import Table
from foldwise.workflow.arguments import column_for, columns_for, span
from foldwise.workflow.linking import with_links
from foldwise.workflow.options import FitOptions, as_list, changed, check_keywords
from foldwise.workflow.reading import cleaned_table, read_input, read_test
from foldwise.workflow.recipe_file import UserRecipe, load_recipe
from foldwise.workflow.related import tables_for_fit
from foldwise.workflow.snapshot_roles import HORIZON, TIME, with_snapshot_roles


@dataclass(frozen=True, eq=False)
class Dataset:
    """The table that `fit` was given, with the options resolved against its columns.

    Attributes:
        options: Those given, and for the rest those that the user's recipe sets.
        frame: The table. Its target and roles are cleaned; cleaning the features is a step of each model.
        test: The table of test rows, if one was given.
        roles: A recipe with every role and related table set, and with the user's steps if there are any.
        dropped: The columns of this table that the `drop` option names.
        notes: What the reader left out or retyped.
        links: Lines that show the related tables and their links, if there are any.
        caveats: What was assumed about the table, which bears on the score.
    """

    options: FitOptions
    frame: pl.DataFrame
    test: pl.DataFrame | None
    target: str
    roles: Recipe
    dropped: list[str]
    user: UserRecipe
    spelling: Spelling
    notes: list[str]
    cleans: bool = True
    links: str = ""
    caveats: list[str] = field(default_factory=list)

    def cleaned(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Some of its rows as a model will see them, for the audit and for conditions."""
        return cleaned_table(frame, self.spelling) if self.cleans else frame

    def without_related(self, names: list[str]) -> "Dataset":
        """The dataset as it would have been read with these columns of related tables in the `drop` option."""
        options = replace(self.options, drop=[*as_list(self.options.drop), *names])
        return replace(self, options=options, roles=_without_related(self.roles, names))

    def with_role(self, role: str, column: str) -> "Dataset":
        """The dataset as it would have been read with this role among the options."""
        frame, test = _with_clean_roles(self.frame, self.test, [column], self.spelling)
        given: dict[str, Any] = {role: column}
        roles = copy.copy(self.roles).set_params(**given)
        return replace(self, options=replace(self.options, **given), frame=frame, test=test, roles=roles)


def read_dataset(options: FitOptions, *, is_saved: bool = False, cleans_typed: bool = True) -> Dataset:
    """Reads the table, its test table and its related tables, and runs the user's recipe file.

    Args:
        is_saved: The options are those of an earlier fit, and hold all that the recipe file set then.
        cleans_typed: Whether to clean a table that came with its types, as Parquet does. Release 0.1 did not.
    """
    tables = tables_for_fit(options)
    user = load_recipe(options.recipe, tables)
    if not is_saved and user.options:
        options = _with_defaults(options, user.options)
        tables = tables_for_fit(options)  # the recipe may say how they write missing values
    table = read_input(options.data, options.for_reader(), options.target)
    frame = table.frame
    target = column_for("target", options.target, frame.columns)
    related = columns_of_tables(tables | dict(user.recipe.tables or {}))
    named = columns_for("drop", options.drop, [*frame.columns, *related])
    dropped = [name for name in named if name in frame.columns]
    if target in dropped:
        raise _is_the_target(target, "drop")
    caveats: list[str] = []
    if not (is_saved or user.recipe.horizon):
        time = column_for("time", options.time, frame.columns) if options.time else user.recipe.time
        options, caveats = with_snapshot_roles(options, frame, time)
    if TIME in frame.columns:
        frame = without(frame, {HORIZON})
    roles = _roles(options, user.recipe, tables, frame.columns, target)
    roles, links = with_links(roles, without(frame, {target, *dropped}), options, user)
    roles = _without_related(roles, named)
    test = None
    if options.test is not None:
        test = read_test(options.test, frame, table.spelling, options.for_reader(), target)
    if cleans := cleans_typed or table.spelling.from_text:
        frame, test = _with_clean_roles(
            frame, test, [target, roles.time, roles.group, roles.weight, roles.exposure], table.spelling
        )
    return Dataset(
        options, frame, test, target, roles, dropped, user, table.spelling, table.notes, cleans, links, caveats
    )


def columns_of_tables(tables: Mapping[str, Table] | None) -> list[str]:
    """Every column of the related tables, as options name it."""
    return [column_name(name, column) for name, table in (tables or {}).items() for column in table.source.names]


def _without_related(roles: Recipe, names: list[str]) -> Recipe:
    tables = dict(roles.tables or {})
    for name, table in tables.items():
        if gone := {column for column in table.source.names if column_name(name, column) in names}:
            tables[name] = table.with_timing(without(to_polars(table.rows), gone), table.timing, table.stale_after)
    return copy.copy(roles).set_params(tables=tables or None)


def _with_clean_roles(
    frame: pl.DataFrame, test: pl.DataFrame | None, names: list[str | None], spelling: Spelling
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Cleans the two tables as one, so that they spell each class and group alike."""
    tables = [frame] if test is None else [frame, test]
    shared = [name for name in dict.fromkeys(names) if name and all(name in table.columns for table in tables)]
    if not shared:
        return frame, test
    parts = [pl.DataFrame([table[name] for name in shared]) for table in tables]
    both = cleaned_table(pl.concat(parts, how="vertical_relaxed"), spelling)
    training, testing = both[: frame.height], both[frame.height :]
    return frame.with_columns(*training), None if test is None else test.with_columns(*testing)


def _with_defaults(options: FitOptions, defaults: dict[str, Any]) -> FitOptions:
    check_keywords(defaults, FitOptions)
    if options.test is not None:
        defaults = defaults | {"test_from": None}
    if options.time or options.group:
        defaults = defaults | {"random_split": False}
    return replace(options, **(defaults | changed(options)))


def _roles(options: FitOptions, own: Recipe, tables: dict[str, Table], columns: list[str], target: str) -> Recipe:
    given: dict[str, Any] = {
        "task": options.task,
        "objective": options.objective,
        "horizon": span(options.horizon),
        "seed": options.seed,
    }
    for role in ("time", "group", "id", "weight", "exposure"):
        if (wanted := getattr(options, role)) is not None:
            given[role] = column_for(role, wanted, columns)
            if given[role] == target:
                raise _is_the_target(target, role)
    recipe = copy.copy(own).set_params(**{name: value for name, value in given.items() if value})
    if options.random_split:
        if stated := next((name for name in ("time", "group") if given.get(name)), None):
            raise FoldwiseError(option("random_split", True) + " and " + option(stated) + " contradict each other.")
        recipe.set_params(time=None, group=None, horizon=span(options.horizon))
    if recipe.horizon and not recipe.time:
        raise FoldwiseError(
            option("horizon") + " is measured from each row's time, so it needs " + option("time") + "."
        )
    return recipe.set_params(tables={**(recipe.tables or {}), **tables} or None)


def _is_the_target(target: str, name: str) -> FoldwiseError:
    return FoldwiseError(f"Column {target!r} is the target, so it cannot be given to " + option(name) + ".")
