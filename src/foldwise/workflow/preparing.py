"""All that a fit does before it compares models: read, lock the test rows, audit, and settle how rows are split."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from foldwise.audit.audited_table import read_audited_table
from foldwise.audit.dependence import Dependence, find_dependences
from foldwise.audit.findings import Audit
from foldwise.errors import FoldwiseError
from foldwise.evaluate.decisions import parse_rule
from foldwise.evaluate.holdout import Holdout
from foldwise.evaluate.metrics import check_metric
from foldwise.models.examples import Examples
from foldwise.models.splitter import splitter
from foldwise.program.polars_columns import without
from foldwise.workflow import remarks
from foldwise.workflow.arguments import columns_for
from foldwise.workflow.auditing import audit_rows
from foldwise.workflow.candidates import candidates, model_of, shut_out
from foldwise.workflow.dataset import Dataset, columns_of_tables, read_dataset
from foldwise.workflow.locking import lock_test_rows
from foldwise.workflow.options import FitOptions
from foldwise.workflow.progress import Progress


@dataclass(frozen=True, eq=False)
class Prepared:
    """A table that is ready for models to be compared on its open rows.

    Attributes:
        examples: The open rows that have a label.
        leaks: The columns to leave out. Those of related tables are already gone from the dataset.
        found: What makes the rows depend on each other, if no role was given. The first has become a role.
        as_given: The dataset without that role.
    """

    dataset: Dataset
    holdout: Holdout
    examples: Examples
    audit: Audit
    leaks: list[str]
    as_given: Dataset
    found: list[Dependence] = field(default_factory=list)

    @property
    def opening(self) -> str:
        """What became of the rows, and what is predicted."""
        return remarks.opening(self.dataset, self.holdout, self.examples)


def prepare(options: FitOptions, progress: Progress) -> Prepared:
    """Reads, locks and audits. If the open rows depend on each other, it does so again with the role that they need."""
    dataset = read_dataset(options)
    holdout, examples = _locked(dataset)
    with progress.working("Auditing"):
        prepared = _with_found_role(_audited(dataset, holdout, examples, dataset, []))
    progress.say(prepared.opening)
    _check_columns_are_left(prepared)
    return prepared


def _locked(dataset: Dataset) -> tuple[Holdout, Examples]:
    holdout = lock_test_rows(dataset)
    return holdout, _checked_examples(dataset, holdout)


def _audited(
    dataset: Dataset, holdout: Holdout, examples: Examples, as_given: Dataset, found: list[Dependence]
) -> Prepared:
    # In the file's own order, which may itself give the target away.
    training, test = _cleaned(dataset, holdout, examples)
    roles = {"time": dataset.roles.time, "group": dataset.roles.group, "id": dataset.roles.id}
    related = {"tables": dataset.roles.tables, "links": dataset.roles.links or {}}
    audit = audit_rows(training, dataset.target, test, _unread(dataset), roles, _task(examples), **related)
    own = examples.frame.columns
    kept = columns_for("keep_leak", dataset.options.keep_leak, [*own, *columns_of_tables(dataset.roles.tables)])
    leaks = [name for name in audit.leaks if name not in kept]
    # A recipe of the user's own says for itself what it reads of other tables.
    if dataset.options.recipe is not None and not dataset.user.is_chosen_from_data:
        leaks = [name for name in leaks if name in own]
    if in_tables := [name for name in leaks if name not in own]:
        dataset, as_given = dataset.without_related(in_tables), as_given.without_related(in_tables)
    return Prepared(dataset, holdout, examples, audit, leaks, as_given, found)


def _checked_examples(dataset: Dataset, holdout: Holdout) -> Examples:
    """The open rows that have a label. Finds every mistake in the options that it can before the slow work starts."""
    options = dataset.options
    examples = model_of(dataset, dataset.roles, dataset.user.estimator).examples(holdout.X, dataset.target)
    examples.for_estimator()
    check_metric(examples, options.metric)
    if options.threshold is not None:
        parse_rule(options.threshold, examples.outcome)
    candidates(dataset, [])
    return examples


def _with_found_role(prepared: Prepared) -> Prepared:
    """The same table, split by the entity or the time that its rows depend on most, if there is one to split by."""
    dataset, found = prepared.dataset, _dependences(prepared)
    for position, dependence in enumerate(found):
        try:
            with_role = dataset.with_role(dependence.role, dependence.column)
            again = _audited(with_role, *_locked(with_role), dataset, found[position:])
            list(splitter(again.dataset.roles, dataset.options.folds or 2).split(again.examples.frame))
        except FoldwiseError as error:
            caveat = f"The score is optimistic: the rows depend on {dependence.column!r}, which cannot be held out. "
            dataset = replace(dataset, caveats=[*dataset.caveats, caveat + error.message])
        else:
            return again
    return replace(prepared, dataset=dataset)


def _dependences(prepared: Prepared) -> list[Dependence]:
    dataset, examples, roles = prepared.dataset, prepared.examples, prepared.dataset.roles
    has_repeated_ids = splitter(roles).units(examples.frame).max() + 1 < len(examples)
    if roles.time or roles.group or has_repeated_ids or dataset.options.random_split:
        return []
    # In the standard order, so that sorting the file changes nothing.
    rows = examples.frame[prepared.holdout.keys[prepared.holdout.rows[examples.rows]].argsort()]
    rows = without(rows, {*_unread(dataset), *filter(None, [roles.id])})
    audited = read_audited_table(rows, dataset.target, task=_task(examples))
    # A date that the outcome has set is not when its row was predicted.
    barred = [name for finding in prepared.audit.findings if finding.kind == "future date" for name in finding.columns]
    if dataset.test is not None:
        return find_dependences(audited, prepared.leaks, prepared.holdout.test_inputs, barred)
    codes = columns_for("categorical", dataset.options.categorical, dataset.frame.columns)
    return find_dependences(audited, prepared.leaks, barred=[*barred, *codes])


def _cleaned(dataset: Dataset, holdout: Holdout, examples: Examples) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The open and the locked rows, cleaned as one table so that they spell each level alike."""
    both = dataset.cleaned(pl.concat([examples.frame, holdout.test_inputs], how="diagonal"))
    return both[: len(examples)], both[len(examples) :]


def _unread(dataset: Dataset) -> list[str]:
    return [*dataset.dropped, *shut_out(dataset), *filter(None, [dataset.roles.weight, dataset.roles.exposure])]


def _task(examples: Examples) -> Any:
    return "multiclass" if examples.outcome.pooled else examples.outcome.task


def _check_columns_are_left(prepared: Prepared) -> None:
    dataset, roles = prepared.dataset, prepared.dataset.roles
    gone = {*prepared.leaks, *_unread(dataset), dataset.target, roles.id, roles.group, roles.time}
    if prepared.leaks and not roles.tables and gone.issuperset(dataset.frame.columns):
        raise FoldwiseError(remarks.only_leaks(prepared.audit, prepared.leaks))
