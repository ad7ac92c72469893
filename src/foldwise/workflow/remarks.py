"""What a run tells its user, as sentences: the rows and columns that it read, what to look at, and the answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from foldwise.audit.dependence import Dependence
from foldwise.audit.findings import Audit
from foldwise.errors import listed, option
from foldwise.evaluate.holdout import Holdout
from foldwise.evaluate.result import as_text, formatted, with_error
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.models.splitter import splitter
from foldwise.report.contents import Contents
from foldwise.tables.bind import tables_needed
from foldwise.workflow.candidates import shut_out
from foldwise.workflow.dataset import Dataset
from foldwise.workflow.selection import Selection

_FEW_ROWS = 100  # below this, a score and its error are mostly noise
_FEW_OF_A_CLASS = 20  # likewise
_NOTABLE_COPIES = 0.02  # as a share of the test rows
_SHOWN_EFFECTS = 20
_SHOWN_COLUMNS = 5
ALREADY_SCORED = "The test rows have already been scored. Their score for any other model will be optimistic."


def row_counts(dataset: Dataset, holdout: Holdout, examples: Examples) -> dict[str, int]:
    """How many rows were read, and where they went."""
    return {
        "read": dataset.frame.height + (0 if dataset.test is None else dataset.test.height),
        "unlabelled": holdout.X.height - len(examples),
        "training": len(examples),
        "locked": holdout.test_inputs.height,
    }


def opening(dataset: Dataset, holdout: Holdout, examples: Examples) -> str:
    """Two lines: what became of the rows, and what is predicted."""
    outcome, rows = examples.outcome, row_counts(dataset, holdout, examples)
    cause = "share a period or a group with" if dataset.roles.group else "have labels known only after the start of"
    needed = ["label", *(role for role in ("weight", "exposure") if getattr(dataset.roles, role))]
    counts = [
        (rows["locked"], "locked away for the test"),
        (rows["unlabelled"], "dropped for having no " + " or no ".join(needed)),
        (holdout.filtered, "excluded by " + option("where")),
        (holdout.between, f"set aside until finalize because they {cause} the test"),
    ]
    text = f"Read {rows['read']:,} rows: {rows['training']:,} to train on"
    for count, what in counts:
        if count:
            text += f", {count:,} " + what
    detail = f"{len(outcome.classes)} classes" if outcome.classes else "regression"
    if outcome.objective_name:
        detail += f", with the objective {outcome.objective_name}"
    if outcome.task == "binary":
        detail = f"binary, with {outcome.classes[1]!r} as the positive class ({examples.y.mean():.1%})"
    return text + f".\nPredicting {dataset.target!r}: {detail}." + dataset.links


def column_notes(dataset: Dataset, leaks: list[str], model: Model) -> list[str]:
    """A sentence for each reason why columns were left out or retyped, which names every one of them."""
    recipe = model.recipe
    notes = recipe.fitted_.notes
    reasons: dict[str, str] = {note.column: str(note.value) for note in notes if note.name == "left_out"}
    reasons |= dict.fromkeys(shut_out(dataset), "not among the columns of the written recipe")
    reasons |= dict.fromkeys(leaks, "a leak")
    reasons |= dict.fromkeys(dataset.dropped, "named by " + option("drop"))
    used = {*model.columns, dataset.target, *recipe.role_columns}
    left_out, retyped = defaultdict(list), defaultdict(list)
    for name in dataset.frame.columns:
        if name not in used:
            left_out[reasons.get(name, "no feature of the model reads it")].append(name)
    for note in notes:
        if note.name == "retyped":
            retyped[str(note.value)].append(note.column)
        elif note.name == "read_as":
            retyped[f"read as {note.value}"].append(note.column)
    merged = [
        f"Merged {len(note.value)} spelling(s) in {note.column!r}, such as {rare!r} into {usual!r}."
        for note in notes
        if note.name == "merged" and isinstance(note.value, dict)
        for rare, usual in list(note.value.items())[:1]
    ]
    return [
        *dataset.notes,
        *(f"Left out {listed(names, len(names))}: " + reason + "." for reason, names in left_out.items()),
        *(f"Retyped {listed(names, len(names))}: {reason}." for reason, names in retyped.items()),
        *merged,
    ]


def warnings(dataset: Dataset, audit: Audit, leaks: list[str], selection: Selection) -> Iterator[str]:
    """What to look at before trusting the score, gravest first."""
    roles, examples = dataset.roles, selection.comparison.recommended.examples
    for finding in audit.findings:
        if gone := [name for name in finding.columns if name in leaks]:
            yield f"Left out {listed(gone)} as a leak (" + option("keep_leak") + " keeps a column). " + finding.evidence
    yield from caveats(audit, leaks, selection)
    if not selection.comparison.beats_constant:
        yield "No model is clearly better than predicting a constant."
    if not roles.group and (ids := splitter(roles).units(examples.frame).max() + 1) < len(examples):
        repeats = f" repeats: {len(examples):,} rows have {ids:,} values. "
        together = "Rows that share one stayed on one side of every split, as with " + option("group") + "."
        yield option("id") + f" {roles.id!r}" + repeats + together
    if dataset.user.is_chosen_from_data:
        yield "This recipe's steps were chosen from training rows. If from these, the score may be optimistic."
    for name in sorted(set(roles.tables or ()) - set(tables_needed(selection.model))):
        yield f"The model does not read table {name!r}."
    yield from selection.failures


def caveats(audit: Audit, leaks: list[str], selection: Selection) -> Iterator[str]:
    """Those of the warnings that the score of the test rows does not settle."""
    examples = selection.comparison.recommended.examples
    rarest = np.unique(examples.y, return_counts=True)[1].min() if examples.outcome.task == "binary" else len(examples)
    if len(examples) < _FEW_ROWS or rarest < _FEW_OF_A_CLASS:
        rare = f", {rarest} of them in the rarer class," if rarest < len(examples) else ""
        yield f"{len(examples):,} rows{rare} are too few for the score, or its error, to be trusted."
    standing = [finding for finding in audit.findings if set(finding.columns).isdisjoint(leaks)]
    for finding in standing:
        names = listed(finding.columns) or "the rows"
        if finding.verdict == "leak":
            yield f"The score is inflated by a leak in {names}. " + finding.evidence + " " + finding.fix
        elif finding.verdict == "suspect":
            yield f"There may be a leak in {names}. " + finding.evidence + " " + finding.fix
    if suspects := selection.without_suspects:
        yield f"Without the suspects, {listed(suspects['columns'])}, the score is {formatted(suspects['score'])}."
    if strong := [name for finding in standing if finding.verdict == "question" for name in finding.columns]:
        yield f"Check that these strong columns are known when you predict: {listed(dict.fromkeys(strong))}."


def about_rows(dataset: Dataset, holdout: Holdout, unused: Sequence[Dependence]) -> Iterator[str]:
    """Caveats on how the rows were split. `unused` is what else they depend on, besides the role that was found."""
    yield from dataset.caveats
    if dataset.options.random_split:
        yield "With " + option("random_split", True) + ", scores say nothing of new people, things or later times."
    if other := next((each for each in unused if not getattr(dataset.roles, each.role)), None):
        held_out = f"new values of {other.column!r}" if other.role == "group" else f"rows later in {other.column!r}"
        advice = "If the model will meet those too, pass both " + option("time") + " and " + option("group") + "."
        yield f"The score may be lower still on {held_out}. " + advice
    if holdout.copied >= _NOTABLE_COPIES * (count := holdout.test_inputs.height):
        yield (
            f"{holdout.copied:,} of the {count:,} test rows are copies of training rows. Their score holds only if "
            "new rows repeat old ones as often. Cross-validation kept copies together."
        )


def only_leaks(audit: Audit, leaks: list[str]) -> str:
    """The question to ask when nothing but its leaks predicts the target."""
    evidence = next(finding.evidence for finding in audit.findings if leaks[0] in finding.columns)
    they, them = ("it is", "it") if len(leaks) == 1 else ("they are", "them")
    names = ",".join(leaks) if "," not in "".join(leaks) else leaks
    return (
        f"Nothing useful is left without {listed(leaks)}, which the audit calls a leak. " + evidence
        + f" If {they} known when you predict, as with an honest rule, pass " + option("keep_leak", names)
        + ". If not, pass " + option("drop", names) + f" to fit without {them} all the same."
    )  # fmt: skip


def closing(contents: Contents) -> Iterator[str]:
    """The lines that give the answer, and then what to look at."""
    yield f"Cross-validated {contents.metric}: {with_error(contents.score, contents.error)}, by {contents.model}."
    if (best := contents.comparison[0]["candidate"]) != contents.model and contents.model != "blend":
        yield f"It is within noise of {best}, and simpler: linear before trees before a blend, then fewer columns."
    yield f"The score estimates performance on {contents.estimates}."
    if contents.split:
        yield contents.split["summary"]
    if contents.test:
        yield contents.test["summary"]
    if important := [row["name"] for row in contents.importance if row["importance"] > 0]:
        yield f"Most important: {listed(important[:_SHOWN_COLUMNS])}."
    yield from contents.prediction_notes
    if contents.threshold:
        yield contents.threshold["summary"]
    if contents.explanation and contents.explanation["effects"] and contents.settings["options"].get("model"):
        effects = pl.DataFrame(contents.explanation["effects"][:_SHOWN_EFFECTS])
        yield f"\n{contents.explanation['effects_summary']}\n{as_text(effects)}"
        yield from contents.explanation["warnings"]
    for heading, points in (("Columns:", contents.column_notes), ("Look at:", contents.warnings)):
        if points:
            yield f"\n{heading}"
            yield from ("- " + point for point in points)


def about_sample(size: int) -> str:
    """The remark on a final model that was not fitted on all rows."""
    return f"To bound memory, the final model was fitted on a sample of {size:,} rows."


def caveat_lines(contents: Contents) -> Iterator[str]:
    """The lines that `finalize` repeats after the test score."""
    yield f"The test score estimates performance on {contents.estimates}."
    if contents.split:
        yield contents.split["summary"]
    # A run of release 0.1 did not set its caveats apart from its other warnings.
    if caveats := contents.caveats if "options" in contents.settings else contents.warnings:
        yield "\nStill to look at:"
        yield from ("- " + caveat for caveat in caveats)
