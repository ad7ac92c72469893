"""`foldwise audit`."""

from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from foldwise.cli import FINDINGS
from foldwise.cli.flags import AsJson, DataFile, importing
from foldwise.cli.terminal import show, show_json
from foldwise.errors import for_commands
from foldwise.workflow.options import AuditOptions


def audit_command(
    data: DataFile,
    options: AuditOptions,
    *,
    json: AsJson = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 on a suspect too.")] = False,
) -> None:
    """Search a table for leaks.

    Exits with 1 if it finds one.
    """
    with importing():
        from foldwise.workflow.auditing import audit_table

    found = audit_table(options)
    if json:
        show_json(found.to_dict())
    else:
        show(repr(replace(found, findings=[replace(each, fix=for_commands(each.fix)) for each in found.findings])))
    failing = ("leak", "suspect") if strict else ("leak",)
    if any(finding.verdict in failing for finding in found.findings):
        raise Exit(FINDINGS)
