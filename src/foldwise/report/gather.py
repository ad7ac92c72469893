"""Filling the report's contents from a fitted model and from its validation."""

import json
import math
from collections import Counter, defaultdict
from typing import Any

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.evaluate.explanation import explain
from foldwise.evaluate.permutation import importance_of
from foldwise.evaluate.result import Records
from foldwise.evaluate.scorecard import Scorecard, has_card
from foldwise.evaluate.validation import Validation
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.code import as_code
from foldwise.program.objectives import LogLink
from foldwise.program.values import Positions
from foldwise.report.discoveries import about_discoveries
from foldwise.steps.branches import Branches

_SHAPES = 6  # top columns along which the target is drawn
_MOST_TERMS = 60  # coefficients and effects that are listed
_RESIDUALS = 1_000  # rows in their scatter plot
# Importance makes a prediction for each row, column and repeat, so wide tables get fewer rows.
_IMPORTANCE_CELLS = 150_000
_LEAST_IMPORTANCE_ROWS = 2_000
_ENOUGH_SHUFFLES = 200  # after which no further fold is used, since each costs time however few its rows
_REPEATS = 2  # shuffles of each column
_MOST_SHUFFLED_FEATURES = 300  # that are shuffled one by one, for a recipe with history
_LEAST_RARE_ROWS = 50  # rows are not sampled if the sample would have fewer of the rarer class


def rows_of(frame: pl.DataFrame) -> Records:
    """A table's rows as JSON would give them back: dates are text, and NaN is None."""
    return json.loads(frame.write_json())


def about_model(model: Model, frame: pl.DataFrame) -> dict[str, Any]:
    """The fields of `Contents` that describe a model fitted on this frame."""
    examples = model.examples(frame, model.recipe.fitted_.target)
    return {
        "estimator": " ".join(repr(model.estimator).split()),
        "features": len(model.recipe.fitted_.program.names),
        "treatments": _treatments(model),
        "steps": _steps(model),
        "discoveries": about_discoveries(model, examples),
        "is_recalibrated": model.calibration_ is not None,
        "could_take_log": _could_take_log(examples),
        "explanation": None if model.linear is None else _explanation(model, frame),
        "scorecard": _about_card(Scorecard.of(model)) if has_card(model) else None,
    }


def about_validation(validation: Validation, file_rows: Positions, rule: str | float | None) -> dict[str, Any]:
    """The fields that come from out-of-fold predictions.

    Args:
        file_rows: Where each row of X stood in its file.
        rule: The rule that set the model's threshold, if it has one.
    """
    task, importance = validation.examples.outcome.task, _importance(validation)
    useful = importance.filter(pl.col("importance") > 0)["columns"].to_list()
    top = list(dict.fromkeys(names[0] for names in useful if names))[:_SHAPES]
    segments, worst = validation.segments(), validation.worst_rows().frame
    predictions = validation.predictions()
    has_calibration = task == "regression" or validation.folds[0].model.gives_probabilities
    shown = [
        name
        for name in dict.fromkeys([*predictions.columns, validation.model.recipe.id, *top])
        if name in worst.columns
    ]
    worst = pl.DataFrame([worst[name] for name in shown]).with_columns(row=file_rows[worst["row"].to_numpy()] + 1)
    sample = predictions.sample(min(predictions.height, _RESIDUALS), seed=0).select("actual", "prediction")
    return {
        "importance": rows_of(importance),
        "shapes": [_shape(validation, name) for name in top],
        "calibration": rows_of(validation.calibration().frame) if has_calibration else [],
        "lift": rows_of(validation.lift().frame) if task == "binary" else [],
        "roc": rows_of(validation.roc().frame) if task == "binary" else [],
        "confusion": None if task == "regression" else _confusion(validation, rule),
        "residuals": rows_of(sample) if task == "regression" else [],
        "segments_summary": segments.summary,
        "segments": rows_of(segments.frame),
        "worst_rows": rows_of(worst),
    }


def _importance(validation: Validation) -> pl.DataFrame:
    """Permutation importance on held-out rows, from as few folds as give enough of them."""
    members = len(getattr(validation.model.estimator, "members", [None]))  # of a blend, each of which predicts
    shuffles = max(len(validation.columns), 1) * members
    wanted = max(_IMPORTANCE_CELLS // shuffles, _LEAST_IMPORTANCE_ROWS)
    pairs: list[tuple[Model, Examples]] = []
    # The last fold comes first: with time, it has the most to learn from.
    for fold, rows, score in reversed(list(zip(validation.folds, validation.held_out, validation.scores, strict=True))):
        if wanted > 0 and not math.isnan(score) and len(pairs) * shuffles < _ENOUGH_SHUFFLES:
            is_rare = (
                rows.outcome.task == "binary" and min(rows.y.mean(), 1 - rows.y.mean()) * wanted < _LEAST_RARE_ROWS
            )
            pairs.append((fold.model, rows if is_rare else rows.sample(max(wanted, _LEAST_IMPORTANCE_ROWS))))
            wanted -= len(rows)
    # All of history hangs on one key column, so only its features can be told apart.
    has_history = bool(validation.model.recipe.tables) and validation.width <= _MOST_SHUFFLED_FEATURES
    return importance_of(pairs, validation.metric, "feature" if has_history else "group", None, _REPEATS, 0).frame


def _shape(validation: Validation, name: str) -> dict[str, Any]:
    shape = validation.shape(name)
    about = {"column": name, "summary": shape.summary, "measure": shape.measure, "ordered": shape.is_ordered}
    return about | {"cells": rows_of(shape.frame)}


def _confusion(validation: Validation, rule: str | float | None) -> dict[str, Any] | None:
    """The confusion matrix, with the threshold's point on the ROC curve.

    The rule is applied afresh, because the folds' probabilities are on other scales than the final model's.
    """
    try:
        found = validation.confusion(rule)
    except FoldwiseError:
        return None  # the final model meets the rule, and the folds' models do not
    at = None
    if rule is not None:
        at = rows_of(validation.threshold(rule).frame)[0] | {"false_positive_rate": found.frame["share"][1]}
    return {"summary": found.summary, "pairs": rows_of(found.frame), "at": at}


def _could_take_log(examples: Examples) -> bool:
    outcome = examples.outcome
    is_plain = not (outcome.classes or outcome.transform or isinstance(outcome.objective.link, LogLink))
    return is_plain and bool(examples.y.min() > 0)


def _treatments(model: Model) -> Records:
    """Each input column, with the steps that it passes through alone, and the reason of each member of a blend."""
    own_steps: dict[str, dict[str, None]] = defaultdict(dict)
    for sources, steps in model.recipe.describe().select("sources", "steps").iter_rows():
        if len(sources) == 1:
            own_steps[sources[0]] |= dict.fromkeys(step for step in steps if step != Branches.__name__)
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    if any(isinstance(step, Branches) for step in model.recipe.fitted_.steps):
        for note in model.recipe.fitted_.notes:
            if note.name == "why":
                reasons[note.column][str(note.value)] = None
    treatments = rows_of(model.recipe.describe("columns"))
    for row in treatments:
        row["steps"] = list(own_steps[row["column"]]) or row["steps"]
        if row["features"]:
            row["why"] = "; for another member, ".join(reasons[row["column"]]) or row["why"]
    return treatments


def _steps(model: Model) -> Records:
    """Each step, with the input columns and the number of the model's features that pass through one of its name."""
    columns: dict[str, dict[str, None]] = defaultdict(dict)
    counts: Counter[str] = Counter()
    for sources, steps in model.recipe.describe().select("sources", "steps").iter_rows():
        counts.update(steps)
        for step in steps:
            columns[step] |= dict.fromkeys(sources)
    named = [(step.name or type(step).__name__, step) for step in model.recipe.fitted_.steps]
    return [
        {"step": name, "code": as_code(step), "columns": list(columns[name]), "features": counts[name]}
        for name, step in named
    ]


def _about_card(card: Scorecard) -> dict[str, Any]:
    return {"summary": card.summary, "columns": rows_of(card.columns), "bins": rows_of(card.frame)}


def _explanation(model: Model, frame: pl.DataFrame) -> dict[str, Any]:
    found = explain(model, frame)
    return {
        "equation": found.equation,
        "warnings": found.warnings,
        "unique": found.unique,
        "terms": found.frame.height,
        "coefficients": rows_of(found.frame.sort("influence", descending=True).head(_MOST_TERMS)),
        "effects_summary": found.effects.summary,
        "scale": found.effects.scale,
        "effects": rows_of(found.effects.frame.head(_MOST_TERMS)),
    }
