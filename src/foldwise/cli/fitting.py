"""`foldwise fit`: lock, audit, compare, fit, explain, publish."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from joblib import cpu_count

import foldwise as fw
from foldwise.audit.findings import Audit
from foldwise.cli import run_folder
from foldwise.cli.arguments import columns_for
from foldwise.cli.candidates import candidates, is_chosen_from_data, recipe_file, without
from foldwise.cli.inspecting import audit_of
from foldwise.cli.study import Settings, Study
from foldwise.cli.terminal import in_flags, note, working
from foldwise.errors import FoldwiseError, listed
from foldwise.evaluate.comparison import Comparison, compare
from foldwise.evaluate.decisions import parse_rule
from foldwise.evaluate.metrics import metric_for
from foldwise.evaluate.result import as_text, spelt, with_error
from foldwise.evaluate.validation import estimates
from foldwise.recipe.bind import tables_needed
from foldwise.recipe.model import Model
from foldwise.recipe.outcome import Examples
from foldwise.report.contents import Contents
from foldwise.report.gather import about_model, about_validation, rows_of

_PARALLEL_CELLS = 1_000_000  # below this, starting processes costs more than it saves
_FOLDS = 5
_FEW_ROWS, _FEW_OF_A_CLASS = 100, 20
_SHOWN_EFFECTS = 20
_SHOWN_COLUMNS = 5


def fit_run(settings: Settings, out: str, force: bool) -> None:
    started, plan = time.perf_counter(), settings.plan
    run_folder.check_folder(out, force)
    study = Study(settings)
    saved, examples = settings.saved(), _checked_examples(study)
    rows = _row_counts(study, examples)
    print(_opening(study, examples, rows), flush=True)

    with working("Auditing"):
        audit = _audit(study, examples)
    kept = columns_for("--keep-leak", plan.keep_leak, examples.frame.columns)
    left_out = [name for name in audit.leaks if name not in kept]
    comparison = _compare(study, candidates(study, left_out), "Cross-validating")
    chosen = comparison.recommended
    threshold = chosen.threshold(plan.threshold) if plan.threshold else None
    without_suspects = _without_suspects(study, comparison, audit)
    with working(f"Fitting and explaining {chosen.name}"):
        model = chosen.fit(plan.threshold)
        contents = Contents(
            **_answer(study, comparison),
            warnings=list(_warnings(study, comparison, audit, left_out, without_suspects, out)),
            rows=rows,
            threshold={**rows_of(threshold.frame)[0], "summary": threshold.summary} if threshold else None,
            audit=_for_report(audit),
            left_out=left_out,
            without_suspects=without_suspects,
            code=recipe_file(model, is_chosen_from_data(plan.recipe)),
            **about_model(model, examples.frame),
            **about_validation(chosen, study.holdout.rows),
            source=settings.data,
            version=fw.__version__,
            settings=saved | {"fingerprint": study.holdout.fingerprint},
        )
        contents.seconds = round(time.perf_counter() - started, 1)
        run_folder.check_folder(out, force)  # it may have been finalized meanwhile
        written = run_folder.publish(
            out, model, study.spelling, contents, run_folder.recipes(out, contents.code, plan.recipe)
        )
    print("", as_text(comparison.shown()), *_closing(contents), sep="\n")
    print(f"\nWrote {', '.join(written)} in {out}. When you have settled on a model: foldwise finalize {out}")


def _checked_examples(study: Study) -> Examples:
    """Finds every mistake in the options that it can before the slow work starts."""
    problem, plan = study.settings.problem, study.settings.plan
    model = Model.of(study.roles, study.names.get("model"), positive=problem.positive)
    examples = model.set_params(target_transform=plan.target_transform).examples(study.holdout.X, study.target)
    examples.for_estimator()
    metric_for(examples.outcome, plan.metric)
    if plan.threshold:
        parse_rule(plan.threshold, examples.outcome)
    candidates(study, [])
    return examples


def _row_counts(study: Study, examples: Examples) -> dict[str, int]:
    unlabelled, locked = study.holdout.X.height - len(examples), study.holdout.test_inputs.height
    return {"read": study.height, "unlabelled": unlabelled, "training": len(examples), "locked": locked}


def _opening(study: Study, examples: Examples, rows: dict[str, int]) -> str:
    outcome, holdout = examples.outcome, study.holdout
    cause = "share a period or a group with" if study.roles.group else "have labels known only after the start of"
    counts = {
        "to train on": rows["training"],
        "locked away for the test": rows["locked"],
        "dropped for having no label": rows["unlabelled"],
        "excluded by --where": holdout.filtered,
        f"set aside until finalize because they {cause} the test": holdout.between,
    }
    detail = f"{len(outcome.classes)} classes" if outcome.classes else "regression"
    if outcome.task == "binary":
        detail = f"binary, with {outcome.classes[1]!r} as the positive class ({examples.y.mean():.1%})"
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"Read {rows['read']:,} rows: {parts}.\nPredicting {study.target!r}: {detail}."


def _audit(study: Study, examples: Examples) -> Audit:
    roles = study.roles
    unread = {*study.dropped, roles.weight} - {roles.time, roles.group, roles.id}
    task = "multiclass" if examples.outcome.pooled else examples.outcome.task
    options = {"time": roles.time, "group": roles.group, "id": roles.id, "task": task}
    return audit_of(examples.frame, study.target, study.holdout.test_inputs, unread, options)


def _for_report(audit: Audit) -> dict[str, Any]:
    found = audit.to_dict()
    for item in found["checklist"]:
        item["detail"] = in_flags(item["detail"].replace(", and test= to check the split", ""))
        if item["code"] == "L1.1":
            item |= {"status": "prevented", "detail": "Test rows were locked away before any label was read."}
    return found


def _compare(study: Study, models: dict[str, Model], task: str) -> Comparison:
    plan, frame = study.settings.plan, study.holdout.X
    searches = not (plan.quick or plan.recipe)
    pays = frame.height * frame.width * (10 if searches else 1) * len(models) > _PARALLEL_CELLS
    folds = plan.folds or _usual_folds(study)
    jobs = plan.jobs or (min(cpu_count(), folds) if pays else 1)
    with working(f"{task} {', '.join(models)}") as progress:
        return compare(models, frame, study.target, metric=plan.metric, cv=folds, jobs=jobs, progress=progress)


def _usual_folds(study: Study) -> int:
    """A table may have too few dates or groups for the usual number."""
    labelled, splitter = study.holdout.X.filter(study.holdout.X[study.target].is_not_null()), fw.splitter(study.roles)
    most = splitter.units(labelled).max() + 1
    if splitter.time is not None:
        times, known = splitter.times(labelled)
        most = min(most, len(np.unique(times[times > known.min()])))
    return int(np.clip(most, 2, _FOLDS))


def _without_suspects(study: Study, comparison: Comparison, audit: Audit) -> dict[str, Any] | None:
    chosen, roles = comparison.recommended, study.roles
    suspects = [name for name in audit.suspects if name in chosen.columns and name != roles.time]
    if not suspects:
        return None
    try:
        found = _compare(study, {chosen.name: without(chosen.model, suspects)}, "Without the suspects:").best
    except FoldwiseError as error:
        note(f"Cannot score without {listed(suspects)}: {error}")
        return None
    return {"columns": suspects, "score": found.score, "error": found.error}


def _answer(study: Study, comparison: Comparison) -> dict[str, Any]:
    chosen, outcome = comparison.recommended, comparison.recommended.examples.outcome
    return {
        "target": study.target,
        "task": outcome.task,
        "classes": outcome.labels,
        "metric": chosen.metric.name,
        "higher_is_better": chosen.metric.sign > 0,
        "score": chosen.score,
        "error": chosen.error,
        "estimates": estimates(study.roles),
        "model": chosen.name,
        "metrics": {name: _or_none(score) for name, score in chosen.metrics().items()},
        "fold_scores": list(map(_or_none, chosen.scores.tolist())),
        "comparison": rows_of(comparison.frame),
    }


def _or_none(score: float) -> float | None:
    return None if math.isnan(score) else score


def _warnings(
    study: Study, comparison: Comparison, audit: Audit, left_out: list[str], suspects: dict[str, Any] | None, out: str
) -> Iterator[str]:
    examples = comparison.recommended.examples
    rarest = np.unique(examples.y, return_counts=True)[1].min() if examples.outcome.task == "binary" else len(examples)
    if len(examples) < _FEW_ROWS or rarest < _FEW_OF_A_CLASS:
        rare = f", {rarest} of them in the rarer class," if rarest < len(examples) else ""
        yield f"{len(examples):,} rows{rare} are too few for the score, or its error, to be trusted."
    for finding in audit.findings:
        names, gone = listed(finding.columns), [name for name in finding.columns if name in left_out]
        if gone:
            yield f"Left out {listed(gone)} as a leak (--keep-leak keeps a column). {finding.evidence}"
        elif finding.verdict == "leak":
            yield f"The score is inflated by a leak in {names or 'the rows'}. {finding.evidence} {finding.fix}"
        elif finding.verdict == "suspect":
            yield f"There may be a leak in {names or 'the rows'}. {finding.evidence} {finding.fix}"
    if suspects:
        yield f"Without the suspects, {listed(suspects['columns'])}, the score is {spelt(suspects['score'])}."
    if not comparison.beats_constant:
        yield "No model is clearly better than predicting a constant."
    if not study.roles.group and (ids := fw.splitter(study.roles).units(examples.frame).max() + 1) < len(examples):
        yield (
            f"--id {study.roles.id!r} repeats: {len(examples):,} rows have {ids:,} values. Rows that share one "
            "stayed on one side of every split, as with --group."
        )
    if is_chosen_from_data(study.settings.plan.recipe):
        yield "This recipe's steps were chosen from training rows. If from these, the score may be optimistic."
    if run_folder.spent_on(study.holdout.fingerprint, out):
        yield "The test rows have already been scored. Their score for any other model will be optimistic."
    for name in sorted(set(study.roles.tables or ()) - _tables_read(comparison)):
        yield f"The model does not read table {name!r}."
    if strong := [name for found in audit.findings if found.verdict == "question" for name in found.columns]:
        yield f"Check that these strong columns are known when you predict: {listed(dict.fromkeys(strong))}."
    yield from (f"Could not fit {name}: {error}" for name, error in comparison.failures.items())


def _tables_read(comparison: Comparison) -> set[str]:
    return {name for fold in comparison.recommended.folds for name in tables_needed(fold.model)}


def _closing(contents: Contents) -> Iterator[str]:
    yield f"\nCross-validated {contents.metric}: {with_error(contents.score, contents.error)}, by {contents.model}."
    if (best := contents.comparison[0]["candidate"]) != contents.model:
        yield f"It is within noise of {best}, and simpler: linear before trees, then fewer columns."
    yield f"The score estimates performance on {contents.estimates}."
    if important := [row["name"] for row in contents.importance if row["importance"] > 0]:
        yield f"Most important: {listed(important[:_SHOWN_COLUMNS])}."
    if contents.threshold:
        yield contents.threshold["summary"]
    if contents.explanation and contents.explanation["effects"] and contents.settings["plan"]["model"]:
        effects = pl.DataFrame(contents.explanation["effects"][:_SHOWN_EFFECTS])
        yield f"\n{contents.explanation['effects_summary']}\n{as_text(effects)}"
        yield from contents.explanation["warnings"]
    if contents.warnings:
        yield "\nLook at:"
        yield from (f"- {warning}" for warning in contents.warnings)
