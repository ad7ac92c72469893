"""The audit of a table, as a stage of `fit` and as a job of its own. A lone table's needs no scikit-learn."""

from collections.abc import Collection
from typing import Any

import polars as pl

from foldwise.audit.findings import Audit
from foldwise.audit.table import audit
from foldwise.io import Spelling
from foldwise.io.conditions import rows_meeting
from foldwise.program.polars_columns import without
from foldwise.workflow.arguments import column_for, columns_for
from foldwise.workflow.options import AuditOptions, FitOptions, changed
from foldwise.workflow.reading import cleaned_table, read_input, read_test


def audit_table(options: AuditOptions) -> Audit:
    """Reads a table and searches all of its rows for leaks."""
    if options.tables or options.table:
        return _audit_with_tables(options)
    table = read_input(options.data, options.for_reader(), options.target)
    frame, test = table.frame, None
    target = column_for("target", options.target, frame.columns)
    given = {"time": options.time, "group": options.group, "id": options.id}
    roles = {role: name and column_for(role, name, frame.columns) for role, name in given.items()}
    if options.test is not None:
        test = read_test(options.test, without(frame, {target}), table.spelling, options.for_reader(), target)
    frame, test = _cleaned_together(frame, test, table.spelling)
    if options.where:
        frame = frame.filter(rows_meeting(options.where, frame))
    dropped = columns_for("drop", options.drop, frame.columns)
    return audit_rows(frame, target, test, dropped, roles, _task(options))


def _audit_with_tables(options: AuditOptions) -> Audit:
    """Reads and links the tables as a fit does."""
    from foldwise.workflow.dataset import read_dataset
    from foldwise.workflow.table_files import with_tables_listed

    dataset = read_dataset(with_tables_listed(FitOptions(**changed(options))))
    (frame, test), recipe = _cleaned_together(dataset.frame, dataset.test, dataset.spelling), dataset.roles
    if options.where:
        frame = frame.filter(rows_meeting(options.where, frame))
    roles = {"time": recipe.time, "group": recipe.group, "id": recipe.id}
    related = {"tables": recipe.tables, "links": recipe.links or {}}
    return audit_rows(frame, dataset.target, test, dataset.dropped, roles, _task(options), **related)


def _cleaned_together(
    frame: pl.DataFrame, test: pl.DataFrame | None, spelling: Spelling
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The tables as a model will see them: "NA" is missing and no class, and both spell each level alike."""
    if test is None:
        return cleaned_table(frame, spelling), None
    test = without(test, set(test.columns).difference(frame.columns))
    both = cleaned_table(pl.concat([frame, test], how="diagonal_relaxed"), spelling)
    return both[: frame.height], without(both[frame.height :], set(frame.columns).difference(test.columns))


def _task(options: AuditOptions) -> str | None:
    return options.task or ("multiclass" if options.positive is not None else None)


def audit_rows(
    frame: pl.DataFrame,
    target: str,
    test: pl.DataFrame | None,
    unread: Collection[str],
    roles: dict[str, Any],
    task: Any,
    **related: Any,
) -> Audit:
    """Audits the columns that a model could read.

    `roles` names the time, group and id, which stay even if unread. `related` holds any `tables` and `links`.
    """
    left_out = set(unread) - {target, *roles.values()}
    test = None if test is None else without(test, {target, *left_out})
    return audit(without(frame, left_out), target, test=test, task=task, **roles, **related)
