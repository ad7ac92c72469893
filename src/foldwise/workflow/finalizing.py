"""`finalize`: spending the test rows on one model, and then refitting it on every row."""

import copy
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.evaluate.decisions import Threshold
from foldwise.evaluate.holdout import Holdout
from foldwise.models.model import Model
from foldwise.report.contents import Contents
from foldwise.report.gather import about_model, rows_of
from foldwise.search.shared import search_once
from foldwise.workflow import run_folder
from foldwise.workflow.arguments import run_python
from foldwise.workflow.dataset import Dataset, read_dataset
from foldwise.workflow.effort import Effort, rows_in_memory, sample_of
from foldwise.workflow.locking import in_standard_order, lock_test_rows, restore_column_order
from foldwise.workflow.model_file import load_with_schema, record_score
from foldwise.workflow.options import File, LoadOptions, as_list
from foldwise.workflow.progress import Progress
from foldwise.workflow.remarks import ALREADY_SCORED, about_sample
from foldwise.workflow.selection import set_threshold
from foldwise.workflow.settings import check_unchanged, digest_of_files, input_digests, restored_options, table_digests
from foldwise.workflow.summary import about_threshold
from foldwise.workflow.trials import searching_recipe, sharing
from foldwise.workflow.version_1 import PositionHoldout, upgraded_settings


def finalize_model(
    model: Model, contents: Contents, dataset: Dataset, holdout: Holdout, force: bool
) -> tuple[Model, Contents]:
    """Scores the model on the locked rows, and returns it refitted on all rows, with the contents that say so."""
    found = holdout.score_fitted(model, metric=contents.metric, force=force)
    rows = in_standard_order(dataset, holdout, *holdout.release(model))
    final, threshold, sample_size = _refit_on(model, rows.frame, dataset)
    restore_column_order(final, dataset)
    test = {name: getattr(found, name) for name in ("metric", "score", "error", "rows", "optimistic", "summary")}
    test["metrics"] = {row["metric"]: row["score"] for row in rows_of(found.frame)}
    warnings = [warning for warning in contents.warnings if warning != ALREADY_SCORED]
    if sample_size:
        test["refitted_on"] = sample_size
        warnings.append(about_sample(sample_size))
    if found.optimistic:
        warnings.insert(0, found.summary)
    about = about_model(final, rows.frame)
    contents = replace(contents, test=test, warnings=warnings, threshold=about_threshold(threshold), **about)
    record_score(final, contents)
    return final, contents


def _refit_on(model: Model, frame: pl.DataFrame, dataset: Dataset) -> tuple[Model, Threshold | None, int | None]:
    """A fitted model fitted anew, its threshold, and how many rows it took if not all would fit in memory."""
    examples, seed = model.examples(frame, dataset.target), model.recipe.seed
    rows, searching = sample_of(examples, rows_in_memory(model), seed), searching_recipe(model.recipe)
    out_of_fold = model._out_of_fold(rows)  # not with the shared search, which reads every label
    with sharing(search_once(searching, rows) if searching else None, None):
        final = copy.copy(model)._fit_examples(rows, out_of_fold)
    threshold = set_threshold(final, sample_of(examples, Effort().compared_rows(examples), seed), dataset)
    return final, threshold, len(rows) if len(rows) < len(examples) else None


def finalize_folder(folder: File, force: bool, trust: LoadOptions, progress: Progress) -> Contents:
    """Finalizes the run in a folder, from the files that it was fitted on, and returns its new contents."""
    contents = run_folder.read_contents(folder)
    run_folder.check_same_run(folder, contents)
    dataset, holdout = _reopened(contents)
    holdout.spent = run_folder.spent_on(holdout.fingerprint, folder)
    names = dataset.user.names | (run_python(trust.functions) if trust.functions else {})
    classes: list[Any] = [value for value in names.values() if isinstance(value, type)]
    model, _ = load_with_schema(folder, trusted=[*as_list(trust.trusted), *classes], functions=names)
    model.recipe.tables = dataset.roles.tables  # even unread ones, for which a search on all rows may find a use
    holdout.check_unspent(model, force)
    with progress.working("Refitting on all rows"):
        model, contents = finalize_model(model, contents, dataset, holdout, force)
        ledger = run_folder.ledger_with(folder, holdout.fingerprint, holdout.spent)
        run_folder.publish(folder, model, dataset.spelling, contents, ledger)
    return contents


def has_since_scored_another(folder: File, contents: Contents) -> bool:
    """Whether a finalized run's test rows have scored another model, which its own summary does not say."""
    spent = run_folder.spent_on(contents.settings.get("fingerprint", ""), folder)
    return len(spent) > 1 and contents.test is not None and not contents.test["optimistic"]


def _reopened(contents: Contents) -> tuple[Dataset, Holdout]:
    """Reads the run's tables again, and locks the same rows."""
    try:
        settings = upgraded_settings(contents.settings)
        options, origin = restored_options(settings), Path(settings["folder"])
    except (KeyError, TypeError):
        raise FoldwiseError(f"The settings in {run_folder.SUMMARY} are damaged. Run fit again.") from None
    is_old = settings.get("locked_by_position", False)
    with chdir(origin if origin.is_dir() else "."):
        if is_old:
            files = [str(source) for source in (options.data, options.test) if source]
            check_unchanged(" or ".join(files), settings["digest"], digest_of_files(files))
        else:
            for name, digest in input_digests(options).items():
                check_unchanged(name, settings.get("digests", {}).get(name), digest)
        dataset = read_dataset(options, is_saved=True, cleans_typed=not is_old)
        for name, digest in settings.get("table_digests", {}).items():
            check_unchanged(f"Table {name!r}", digest, table_digests(dataset).get(name))
    holdout = lock_test_rows(dataset, PositionHoldout if is_old else Holdout)
    if holdout.fingerprint != settings.get("fingerprint") or holdout.digest != settings.get("split", holdout.digest):
        raise FoldwiseError(f"The roles in {options.recipe} have changed since fit, and with them the test rows.")
    return dataset, holdout
