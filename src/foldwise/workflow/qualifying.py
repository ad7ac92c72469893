"""What a fit's score must be read with: the score of a random split, its caveats, or that it is of no use."""

from dataclasses import replace
from typing import Any

from foldwise.errors import FoldwiseError, option
from foldwise.evaluate.comparison import Comparison, comparison_of
from foldwise.evaluate.folds import splits_of
from foldwise.evaluate.result import with_error
from foldwise.evaluate.validation import Validation
from foldwise.report.contents import Contents
from foldwise.workflow import remarks
from foldwise.workflow.candidates import candidates
from foldwise.workflow.effort import Effort
from foldwise.workflow.preparing import Prepared
from foldwise.workflow.progress import Progress
from foldwise.workflow.selection import Selection
from foldwise.workflow.trials import Trials

# A model is useful if it beats a constant by this much, in a score that rises or in an error that falls.
_LEAST_GAIN = 0.1  # of the way from a constant's score to 1: an AUC of 0.55
_LEAST_ERROR_FALL = 0.02  # of a constant's error


def qualify(contents: Contents, prepared: Prepared, selection: Selection, effort: Effort, progress: Progress) -> None:
    """Adds the `split` and the `caveats` to a fit's contents. Refuses a model that is useless for want of its leaks."""
    if prepared.leaks and not _is_useful(selection.comparison):
        raise FoldwiseError(remarks.only_leaks(prepared.audit, prepared.leaks))
    about_rows = list(remarks.about_rows(prepared.dataset, prepared.holdout, prepared.found[1:]))
    contents.warnings += about_rows
    contents.caveats = [*remarks.caveats(prepared.audit, prepared.leaks, selection), *about_rows]
    if prepared.found:
        contents.split = _about_split(prepared, selection.comparison.recommended, effort, progress)


def _is_useful(comparison: Comparison) -> bool:
    constant = next(row["score"] for row in comparison.frame.to_dicts() if row["candidate"] == "constant")
    best = comparison.best
    if best.metric.sign > 0:
        return comparison.beats_constant and best.score - constant >= _LEAST_GAIN * (1 - constant)
    return comparison.beats_constant and constant - best.score >= _LEAST_ERROR_FALL * abs(constant)


def _about_split(prepared: Prepared, chosen: Validation, effort: Effort, progress: Progress) -> dict[str, Any]:
    """The role that was found, beside the best score of the quick candidates on the same rows without it."""
    found, given = prepared.found[0], prepared.as_given
    models = candidates(replace(given, options=replace(given.options, quick=True)), prepared.leaks)
    splits = splits_of(given.roles, chosen.examples, len(chosen.folds))
    trials = Trials(chosen.examples, splits, chosen.metric, 1, effort.for_comparing())
    with progress.working("Cross-validating a random split") as advance:
        trials.run(models, advance)
    random = comparison_of(trials.validations, trials.errors, splits).best
    if found.role == "group":
        cause = f"Rows that share a {found.column!r} are alike, so each one's rows stayed on one side of every split"
        same = "more rows of the same ones"
    else:
        cause = (
            f"Rows that are close in {found.column!r} are alike, so every split tested later rows than it trained on"
        )
        same = "rows from within the same period"
    if given.test is not None:
        cause += ", as " + option("test") + " does"
    summary = (
        cause + ". " + option(found.role, found.column) + " states that this is what the model will meet. "
        f"Split at random, {chosen.metric.name} is {with_error(random.score, random.error)}. "
        f"That holds only for {same}: if those are what it will meet, pass " + option("random_split", True) + "."
    )  # fmt: skip
    scores = {"random_score": random.score, "random_error": random.error}
    return {"role": found.role, "column": found.column, "summary": summary, **scores}
