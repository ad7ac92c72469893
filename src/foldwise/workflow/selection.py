"""The fourth stage of a fit: cross-validating the candidates and their blend, and fitting the one to use."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from joblib import cpu_count

from foldwise.errors import FoldwiseError, listed, option
from foldwise.evaluate.blending import BLEND, blend_of
from foldwise.evaluate.comparison import Comparison, comparison_of
from foldwise.evaluate.decisions import Threshold
from foldwise.evaluate.folds import Fold, splits_of
from foldwise.evaluate.metrics import check_metric
from foldwise.evaluate.result import with_error
from foldwise.evaluate.thresholds import fit_threshold
from foldwise.evaluate.validation import Validation
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.models.splitter import splitter
from foldwise.search.shared import search_once
from foldwise.workflow.candidates import candidates, without_columns
from foldwise.workflow.dataset import Dataset
from foldwise.workflow.effort import Effort, sample_of
from foldwise.workflow.locking import TrainingRows, restore_column_order
from foldwise.workflow.progress import Progress
from foldwise.workflow.trials import Trials, searching_recipe, sharing

_PARALLEL_CELLS = 1_000_000  # below this, starting processes costs more than it saves
_SEARCH_COST = 4  # how many times longer a candidate takes when it searches for features
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Selection:
    """The comparison of the candidates, and the recommended one fitted on the open rows.

    Attributes:
        examples: The open rows that have a label. The comparison and the model may have had only samples of them.
        threshold: What the `threshold` option's rule gave, if there is one.
        without_suspects: The `columns`, `score` and `error` of the same candidate without the audit's suspects.
        notes: Sentences on how the model was chosen and fitted.
        failures: A sentence for each thing that could not be fitted.
    """

    comparison: Comparison
    model: Model
    examples: Examples
    threshold: Threshold | None
    without_suspects: dict[str, Any] | None
    notes: list[str]
    failures: list[str]


def select_model(
    dataset: Dataset,
    rows: TrainingRows,
    leaks: Sequence[str],
    suspects: Sequence[str],
    effort: Effort,
    progress: Progress,
) -> Selection:
    """Compares the candidates without the leaks, fits the winner, and scores it without the suspects too."""
    options = dataset.options
    examples = next(iter(candidates(dataset, leaks).values())).examples(rows.frame, dataset.target)
    compared = sample_of(examples, effort.compared_rows(examples), dataset.roles.seed)
    models = candidates(dataset, leaks, compared)
    trials = _plan_trials(dataset, compared, len(models), effort.for_comparing())
    with progress.working(f"Cross-validating {', '.join(models)}") as advance:
        trials.run(models, advance)
        comparison = _with_blend(trials, options.model, has_own_recipe=options.recipe is not None)
    chosen = comparison.recommended
    if options.runs_on and not chosen.folds[0].model.has_sql:
        raise FoldwiseError(option("runs_on") + f" needs a linear model or trees, and {chosen.name} is neither.")

    with progress.working(f"Fitting {chosen.name}"):
        model, fitted_rows = _fit(chosen, examples, trials, effort)
        model.recalibrate = model.calibration_ is not None  # so that a refit cross-validates only if that has helped
        threshold = set_threshold(model, compared, dataset, chosen.folds)
    restore_column_order(model, dataset)

    notes = [*_about_choice(comparison), *_about_effort(trials, model, len(examples), fitted_rows)]
    failures = [f"Could not fit {name}: " + error for name, error in comparison.failures.items()]
    without_suspects = None
    if read := [name for name in suspects if name in chosen.columns and name != dataset.roles.time]:
        try:
            without_suspects = _score_without(read, chosen, trials, effort, progress)
        except FoldwiseError as error:
            if not dataset.user.is_chosen_from_data:  # whose steps name each column, and so cannot do without one
                failures.append(f"Cannot score without {listed(read)}: " + error.message)
    return Selection(comparison, model, examples, threshold, without_suspects, notes, failures)


def set_threshold(
    model: Model, examples: Examples, dataset: Dataset, folds: Sequence[Fold] | None = None
) -> Threshold | None:
    """Gives a model that was fitted on these examples the threshold at which the `threshold` option's rule holds."""
    if dataset.options.threshold is None:
        return None
    threshold = fit_threshold(model, examples, dataset.options.threshold, folds or _fold_count(dataset, examples.frame))
    model.threshold = threshold.value
    return threshold


def _plan_trials(dataset: Dataset, examples: Examples, model_count: int, effort: Effort) -> Trials:
    options, folds = dataset.options, _fold_count(dataset, examples.frame)
    searches = not options.quick and options.recipe is None
    cells = len(examples) * examples.frame.width * model_count * (_SEARCH_COST if searches else 1)
    most_jobs = min(cpu_count(), folds)
    jobs = options.jobs or (most_jobs if cells > _PARALLEL_CELLS else 1)
    metric, splits = check_metric(examples, options.metric), splits_of(dataset.roles, examples, folds)
    return Trials(examples, splits, metric, most_jobs if jobs < 0 else jobs, effort)


def _with_blend(trials: Trials, kind: str | None, has_own_recipe: bool) -> Comparison:
    """The comparison. A blend renames the features, so the user's own recipe gets one only on request."""
    validations = dict(trials.validations)
    is_wanted = kind == BLEND or (kind is None and not has_own_recipe)
    if is_wanted and (blend := blend_of(validations)):
        validations[BLEND] = blend
    return comparison_of(validations, trials.errors, trials.splits, kind if kind in validations else None)


def _fit(chosen: Validation, examples: Examples, trials: Trials, effort: Effort) -> tuple[Model, int]:
    """The candidate fitted on as many rows as memory and time allow, and their number."""
    seconds_a_row = chosen.seconds / sum(fold.training_rows for fold in chosen.folds)
    most = effort.fitted_rows(chosen.folds[-1].model, len(chosen.examples), seconds_a_row)
    is_grown = most > len(chosen.examples)
    rows = sample_of(examples, most, chosen.model.recipe.seed) if is_grown else chosen.examples
    search, seconds = None, None if effort.limit is None else effort.for_fitting()
    if searching := searching_recipe(chosen.model.recipe):
        search = search_once(searching, rows) if effort.limit is None else trials.searches[-1]
    with sharing(search, seconds):
        return copy.copy(chosen.model)._fit_examples(rows, chosen.out_of_fold), len(rows)


def _score_without(
    columns: list[str], chosen: Validation, trials: Trials, effort: Effort, progress: Progress
) -> dict[str, Any] | None:
    """The candidate's score without these columns, or None if there is no time to find it."""
    if chosen.seconds / trials.jobs > effort.for_fitting():
        return None
    cautious = Trials(trials.examples, trials.splits, trials.metric, trials.jobs, effort.for_comparing())
    with progress.working(f"Without the suspects: {chosen.name}") as advance:
        cautious.run({chosen.name: without_columns(chosen.model, columns)}, advance)
    if cautious.errors:
        raise cautious.errors[chosen.name]
    found = cautious.validations[chosen.name]
    return {"columns": columns, "score": found.score, "error": found.error}


def _about_choice(comparison: Comparison) -> Iterator[str]:
    chosen, linear = comparison.recommended, comparison.best_linear
    if chosen.name == BLEND:
        shares = sorted(chosen.settings.items(), key=lambda item: -item[1])
        yield f"The blend is {', '.join(f'{weight:.0%} {name}' for name, weight in shares)}."
    if comparison.scores is not chosen.scores:
        own = with_error(chosen.score, chosen.error)
        yield f"The score allows for the luck in choosing among close candidates; {chosen.name} alone scores {own}."
    if linear is not None and linear is not chosen:
        yield f"The best linear model, {linear.name}, scores {with_error(linear.score, linear.error)}."


def _about_effort(trials: Trials, model: Model, open_rows: int, fitted_rows: int) -> Iterator[str]:
    if len(trials.examples) < open_rows:
        fitted = "all of them" if fitted_rows == open_rows else f"a sample of {fitted_rows:,}"
        yield (
            f"To bound {'memory' if trials.effort.limit is None else 'time'}, the candidates were compared on a sample "
            f"of {len(trials.examples):,} of the {open_rows:,} rows, and the model was fitted on {fitted}."
        )
    yield from dict.fromkeys(str(note.value) for note in model.recipe.fitted_.notes if note.name == "remark")
    if trials.skipped:
        yield option("time_limit") + f" left no time to try {', '.join(trials.skipped)}."


def _fold_count(dataset: Dataset, frame: pl.DataFrame) -> int:
    """The number asked for, or else the usual one, or fewer if the table has too few dates or groups."""
    if dataset.options.folds is not None:
        return dataset.options.folds
    labelled, roles = frame.filter(frame[dataset.target].is_not_null()), splitter(dataset.roles)
    most = roles.units(labelled).max() + 1
    if roles.time is not None:
        times, known = roles.times(labelled)
        most = min(most, len(np.unique(times[times > known.min()])))
    return int(np.clip(most, 2, _FOLDS))
