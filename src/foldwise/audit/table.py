"""The audit of a table: reads the input, runs every check and gathers the findings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.audit.aggregates import future_aggregates
from foldwise.audit.audited_table import AuditedTable, read_audited_table
from foldwise.audit.comparisons import compared_columns
from foldwise.audit.copies import copies_of_target
from foldwise.audit.dates import future_dates
from foldwise.audit.derived import derived_columns
from foldwise.audit.dominance import dominant_columns
from foldwise.audit.encodings import target_encodings
from foldwise.audit.findings import Audit, Finding, gravest_first
from foldwise.audit.follow_up import follow_up_times
from foldwise.audit.formulas import target_formulas
from foldwise.audit.keys import find_keys
from foldwise.audit.order import order_leaks
from foldwise.audit.parts import bounded_parts, weighted_shares
from foldwise.audit.presence import presence_leaks
from foldwise.audit.resampling import resampled_rows
from foldwise.audit.split import across_split
from foldwise.audit.strength import strong_columns
from foldwise.audit.windows import future_windows
from foldwise.engines.frames import to_polars
from foldwise.program.roles import Links, Task


def audit(
    X: Any,
    y: Any,
    *,
    task: Task | None = None,
    time: str | None = None,
    group: str | None = None,
    id: str | None = None,
    test: Any = None,
    tables: Mapping[str, Any] | None = None,
    links: Links | None = None,
    seed: int = 0,
) -> Audit:
    """Searches a table for the mechanisms by which the target leaks into its columns.

    `y` is a vector or the name of a column. `test` is a second table, which adds the checks across the split;
    its labels are optional and never bear on a verdict about a column. `tables` and `links` are as in a `Recipe`: the
    related tables are then searched for columns that were updated after a row's time, named as "customers.status".

    Examples:
        >>> random = np.random.default_rng(0)
        >>> price = random.lognormal(size=500)
        >>> fw.audit({"size": random.normal(size=500), "tax": price * 0.2}, price).leaks
        ['tax']
    """
    audited = read_audited_table(X, y, task=task, time=time, group=group, id=id, seed=seed)
    held_out = None if test is None else to_polars(test)
    # Constant and empty columns make 0 / 0 along the way, and NaN passes no test.
    with np.errstate(all="ignore"):
        findings = _column_findings(audited)
        findings += resampled_rows(audited, held_out)
        if held_out is not None:
            findings += across_split(audited, held_out)
        if tables:
            findings += _table_findings(audited, tables, links)
    given = {"time": time, "group": group, "id": id, "test": held_out}
    return Audit(
        gravest_first(findings),
        target=audited.target.name,
        rows=audited.frame.height,
        sampled_rows=len(audited.rows),
        given=tuple(name for name, value in given.items() if value is not None),
    )


def _table_findings(audited: AuditedTable, tables: Mapping[str, Any], links: Links | None) -> list[Finding]:
    # These import scikit-learn, which the audit of a lone table never needs.
    from foldwise.audit.linked_tables import about_a_table, as_seen_by_rows, lifetime_totals
    from foldwise.engines.history.events import table_named
    from foldwise.tables.inference import infer_links

    if links is None:
        schema = infer_links(audited.frame, tables)
        tables, links = schema.tables, schema.links
    local = {name: table for name in tables if (table := table_named(name, tables)).source.kind != "spark"}
    findings = list(lifetime_totals(local)) if audited.time else []
    for name, seen in as_seen_by_rows(audited, local, links):
        findings += about_a_table(name, local[name], _column_findings(seen))
    return findings


def _column_findings(audited: AuditedTable) -> list[Finding]:
    """Runs every check of the columns. Later ones skip known leaks, which would stand in for any other."""
    keys = find_keys(audited)
    findings = [
        *target_encodings(audited, keys),
        *copies_of_target(audited),
        *presence_leaks(audited),
        *future_windows(audited),
    ]
    leaks = {name for finding in findings if finding.verdict == "leak" for name in finding.columns}
    findings += [*target_formulas(audited, leaks), *compared_columns(audited, leaks)]
    leaks |= {name for finding in findings if finding.kind == "formula" for name in finding.columns}
    findings += [*derived_columns(audited, leaks), *bounded_parts(audited), *weighted_shares(audited)]
    findings += [
        *follow_up_times(audited),
        *future_aggregates(audited, keys),
        *future_dates(audited),
        *order_leaks(audited),
    ]
    leaks |= {name for finding in findings if finding.verdict == "leak" for name in finding.columns}
    findings += dominant_columns(audited, leaks)
    return [*findings, *strong_columns(audited, {name for finding in findings for name in finding.columns})]
