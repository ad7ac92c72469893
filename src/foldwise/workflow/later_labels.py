"""`foldwise score`: reading a file of labels that arrived later, for one saved model or two."""

from dataclasses import replace

import polars as pl

from foldwise.errors import FoldwiseError, option
from foldwise.evaluate.scoring import Score, score
from foldwise.io import ExpectedSchema, Kind, Spelling, scan_errors, scan_table
from foldwise.io.conditions import columns_in, rows_meeting
from foldwise.models.info import time_column
from foldwise.program.target import Target
from foldwise.workflow.arguments import column_for, span
from foldwise.workflow.expected_columns import KINDS
from foldwise.workflow.options import File, as_list
from foldwise.workflow.predicting import SavedModel
from foldwise.workflow.reading import cleaned_table
from foldwise.workflow.related import with_table_files
from foldwise.workflow.upkeep_options import ScoreOptions


@scan_errors()
def score_file(path: File, data: File, options: ScoreOptions) -> Score:
    """Scores a saved model on the labelled rows of a file or a database."""
    saved = [SavedModel.load(each, options) for each in filter(None, [path, options.against])]
    saved[0].refuse_forecast("score", options)
    model, *other = (with_table_files(each.model, options, each.like.spelling.markers) for each in saved)
    if (target := options.target or model.recipe.fitted_.target) is None:
        raise FoldwiseError(f"{path} does not know its target's name. Pass " + option("target") + ".")
    where = options.where or saved[0].fit_options.get("where")
    like = _expected_schema(saved, target, where, data, options)
    rows = scan_table(data, options.for_reader(), like=like).collect()
    spelling = replace(like.spelling, markers=[*like.spelling.markers, *as_list(options.missing)])
    rows = rows.with_columns(_cleaned_labels(rows[target], model.outcome, spelling))
    if where:
        rows = rows.filter(rows_meeting(where, cleaned_table(rows, spelling)))
    if time := options.time and column_for("time", options.time, rows.columns):
        rows = rows.with_columns(cleaned_table(rows[time].to_frame(), spelling))
    against = other[0] if other else None
    found = score(model, rows, target, against=against, metric=options.metric, time=time, every=span(options.every))
    return replace(found, summary=f"{found.summary} Only rows where {where} count.") if where else found


def _cleaned_labels(labels: pl.Series, outcome: Target, spelling: Spelling) -> pl.Series:
    """The labels with null for those that mean missing. The names of classes are left for the model to match."""
    if labels.dtype.is_numeric() or not outcome.classes:
        return cleaned_table(labels.to_frame(), spelling).to_series()
    return labels.set(labels.cast(pl.String).is_in(spelling.markers), None)


def _expected_schema(
    saved: list[SavedModel], target: str, where: str | None, data: File, options: ScoreOptions
) -> ExpectedSchema:
    """What the models read, with the labels, weights, dates and a condition's columns typed as in training."""
    first, recipe = saved[0], saved[0].model.recipe
    like = replace(first.like, kinds={**saved[-1].like.kinds, **first.like.kinds})
    like = replace(like, optional=[*like.optional, target])
    present = scan_table(data, options.for_reader(), like=like).collect_schema().names()
    column_for("target", target, present)
    needed = {recipe.weight, options.time or time_column(recipe), *(columns_in(where) if where else ())}
    typed = [column for column in recipe.fitted_.inputs if column.type in KINDS and not column.empty]
    kinds = {column.name: KINDS[column.type] for column in typed if column.name in needed and column.name in present}
    kinds = {**kinds, **like.kinds, target: _kind_of_labels(first.model.outcome)}
    return ExpectedSchema(kinds, like.spelling, [name for name in like.optional if name not in kinds])


def _kind_of_labels(outcome: Target) -> Kind:
    example = outcome.classes[0] if outcome.classes else 0.0
    if isinstance(example, str):
        return "text"
    return "boolean" if isinstance(example, bool) else "number"
