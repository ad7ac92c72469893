"""What an audit returns, and its forms as text, HTML, a table and JSON."""

import html
import textwrap
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

import polars as pl

from foldwise.audit.checklist import ChecklistItem, checklist
from foldwise.evaluate.result import html_table

Verdict = Literal["leak", "suspect", "question", "note"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

_TEXT_WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """One way that the answer reaches the features. `columns` is empty when the fault lies in the rows."""

    columns: tuple[str, ...]
    kind: str
    verdict: Verdict
    evidence: str
    fix: str

    def __str__(self) -> str:
        heading = f"{self.verdict}: {', '.join(self.columns) or 'rows'} ({self.kind})"
        body = (
            textwrap.fill(text, _TEXT_WIDTH, initial_indent="  ", subsequent_indent="  ")
            for text in (self.evidence, f"Fix: {self.fix}")
        )
        return "\n".join([heading, *body])

    def to_dict(self) -> dict[str, Any]:
        """The finding as plain data for JSON."""
        return {**asdict(self), "columns": list(self.columns)}


@dataclass(frozen=True, repr=False)
class Audit:
    """The findings on one table, gravest first. `given` names the optional inputs that the audit had."""

    findings: list[Finding]
    target: str
    rows: int
    sampled_rows: int
    given: tuple[str, ...] = ()

    @property
    def leaks(self) -> list[str]:
        """The columns shown to leak."""
        return self._columns("leak")

    @property
    def suspects(self) -> list[str]:
        """The other columns that bear a structural sign of a leak."""
        leaks = self.leaks
        return [name for name in self._columns("suspect") if name not in leaks]

    def checklist(self) -> list[ChecklistItem]:
        """Kapoor and Narayanan's eight kinds of leakage, each prevented, checked or a question for the user."""
        raised = [finding.kind for finding in self.findings if finding.verdict in ("leak", "suspect")]
        return checklist(raised, self.given)

    def to_frame(self) -> pl.DataFrame:
        """A row for each finding."""
        schema = pl.Schema({"columns": pl.List(pl.String), **dict.fromkeys(_TEXT_FIELDS, pl.String())})
        return pl.DataFrame([finding.to_dict() for finding in self.findings], schema=schema)

    def to_dict(self) -> dict[str, Any]:
        """The findings and the checklist as plain data for JSON."""
        return {
            "target": self.target,
            "rows": self.rows,
            "sampled_rows": self.sampled_rows,
            "leaks": self.leaks,
            "suspects": self.suspects,
            "findings": [finding.to_dict() for finding in self.findings],
            "checklist": [asdict(item) for item in self.checklist()],
        }

    def summary(self) -> str:
        """One line that counts the findings by verdict."""
        counts = Counter(finding.verdict for finding in self.findings)
        found = ", ".join(f"{count} {verdict}{'s' if count > 1 else ''}" for verdict, count in counts.items())
        sample = f" ({self.sampled_rows:,} sampled)" if self.sampled_rows < self.rows else ""
        return f"Audit of {self.rows:,} rows{sample} against {self.target!r}: {found or 'nothing found'}."

    def __repr__(self) -> str:
        return "\n\n".join([self.summary(), *map(str, self.findings)])

    def _repr_html_(self) -> str:
        heading = ["verdict", "columns", "kind", "evidence", "fix"]
        rows = [[f.verdict, ", ".join(f.columns), f.kind, f.evidence, f.fix] for f in self.findings]
        table = html_table([heading, *rows], ["left"] * len(heading)) if rows else ""
        return f"<p>{html.escape(self.summary())}</p>{table}"

    def _columns(self, verdict: Verdict) -> list[str]:
        return list(dict.fromkeys(name for f in self.findings if f.verdict == verdict for name in f.columns))


_TEXT_FIELDS = ("kind", "verdict", "evidence", "fix")


def gravest_first(findings: list[Finding]) -> list[Finding]:
    """The findings sorted by verdict, without those whose columns an earlier one has already named."""
    kept = []
    named: set[str] = set()
    for finding in sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict)):
        if not finding.columns or not named.issuperset(finding.columns):
            kept.append(finding)
            named.update(finding.columns)
    return kept
