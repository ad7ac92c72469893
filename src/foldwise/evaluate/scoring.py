"""`score`: how a fitted model does on labels that arrived later, in all and by period."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.metrics import get_scorer_names

from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError, listed, option
from foldwise.evaluate.metrics import METRICS, Metric, metric_for
from foldwise.evaluate.periods import Every, period_starts
from foldwise.evaluate.predicted_rows import PredictedRows, bootstrap_scores
from foldwise.evaluate.result import Result, with_error
from foldwise.evaluate.validation import check_scorable
from foldwise.models.examples import column_of
from foldwise.models.info import ModelInfo, period_text, time_column, times_in
from foldwise.models.model import Model
from foldwise.models.monitoring import holds_training_rows
from foldwise.models.splitter import splitter
from foldwise.program.polars_columns import holds_text
from foldwise.program.row_samples import random_rows
from foldwise.program.spellings import Spellings
from foldwise.program.target import Target
from foldwise.program.values import TEXT, Floats, Positions
from foldwise.steps.cleaning.labels import missing_words

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

_BOOTSTRAP_UNITS = 10_000  # of more rows or groups, this many are resampled and the error is scaled down
_BEYOND_NOISE = 2  # standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Score(Result):
    """A model's score on later rows. The table has a row for each period.

    Attributes:
        error: The bootstrap standard error of `score`.
        metrics: Every metric that suits the task, by name.
        expected: The score that `fit` or `finalize` recorded in the model, if it is in the same metric.
        against: The other model's `score`, and this one's `difference` from it with its paired `error`.
        optimistic: Whether some of the rows are ones that a model was trained on, or are from its training period.
    """

    metric: str
    score: float
    error: float
    rows: int
    metrics: dict[str, float]
    expected: float | None
    against: dict[str, float] | None
    optimistic: bool

    def shown(self) -> pl.DataFrame:
        return self.frame.drop("period") if self.frame["period"].is_null().all() else self.frame

    def plot(self) -> "Chart":
        """The score of each period with two standard errors around it, beside the other model's and that of fit."""
        from foldwise.plots.kinds import Series, series_chart

        dated = self.frame.drop_nulls("period")
        if dated.is_empty():
            raise FoldwiseError(
                "Nothing dates these rows, so there are no periods to draw. Pass " + option("time") + "."
            )
        starts, scores, margin = dated["period"].to_list(), dated["score"], _BEYOND_NOISE * dated["error"]
        band = {"low": (scores - margin).to_list(), "high": (scores + margin).to_list()}
        series = [Series(starts, scores.to_list(), "this model", "both", "accent", **band)]
        if self.against:
            series.append(Series(starts, dated["against"].to_list(), "the other model", "both", "caution"))
        if self.expected is not None:
            series.append(Series([starts[0], starts[-1]], [self.expected] * 2, "at fit", "guide", "quiet"))
        return series_chart(f"{self.metric} by period", series, "", self.metric)


def score(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    against: Model | None = None,
    metric: str | None = None,
    time: str | None = None,
    every: Every | None = None,
) -> Score:
    """Scores a fitted model on rows whose labels arrived later, in all and by period. Nothing is refitted.

    Args:
        y: The labels, or the name of their column; by default the column that the model was trained on. Rows with no
            label yet are left out.
        against: Another fitted model of the same target, which is scored on the same rows.
        metric: By default the one that `fit` used, or else the usual one for the task.
        time: The column that dates the rows. By default the recipe's `time`, or the training table's only date.
        every: The length of a period, such as "1mo", or a number if the time is one.

    Examples:
        >>> import foldwise as fw
        >>> model = fw.Model.of(fw.Recipe([fw.Scale()]), "linear").fit({"x": [1, 2, 8, 9], "y": [0, 0, 1, 1]}, "y")
        >>> fw.score(model, {"x": [0, 3, 7, 10], "y": [0, 0, 1, 1]}).score
        1.0
    """
    models = [model] if against is None else [model, against]
    _check_comparable(models)
    info = getattr(model, "info_", None)
    chosen = metric_for(model.outcome, metric or _recorded_metric(info))
    frame, y = _labelled(model, X, y)
    for each in models:
        check_scorable(each, chosen)
    found = [PredictedRows.of(each, frame, y, model.recipe.weight) for each in models]
    rows = found[0].examples.frame
    if len(found[-1].examples) != rows.height:
        raise FoldwiseError("The two models have different exposures, so they cannot score the same rows.")
    units = _resampled_units(model, rows)
    overall = _estimates(found, chosen, units)
    if np.isnan(overall["score"] + overall["error"]):
        cause = "rows, or too few of each class," if model.outcome.classes else "rows"
        raise FoldwiseError(f"There are too few labelled {cause} to measure {chosen.name}: {rows.height:,}.")

    table = _by_period(model, found, chosen, units, _periods(model, rows, time, every))
    sentences = [f"{chosen.name}: {with_error(overall['score'], overall['error'])} on {rows.height:,} rows."]
    if unlabelled := frame.height - rows.height:
        sentences.append(f"{unlabelled:,} more have no label or no weight.")
    expected = info.score if info and info.metric == chosen.name else None
    if info and expected is not None:
        verdict = _verdict(overall["score"] - expected, np.hypot(overall["error"], info.error), chosen)
        sentences.append(f"It is {verdict} the {with_error(expected, info.error)} of its {info.scored_on}.")
    paired = None
    if against is not None:
        paired = {
            "score": overall["against"],
            "difference": overall["difference"],
            "error": overall["difference_error"],
        }
        sentences.append(
            f"It is {_verdict(paired['difference'], paired['error'], chosen)} the other model's "
            f"{paired['score']:.4g}: the difference is {with_error(paired['difference'], paired['error'])}."
        )
    seen = [_seen_in_training(*each) for each in zip(["the model", "the other model"], models, found, strict=False)]
    summary = " ".join(filter(None, [sentences[0], *seen, *sentences[1:]]))
    figures = overall["score"], overall["error"], rows.height
    return Score(summary, table, chosen.name, *figures, found[0].scores(), expected, paired, any(seen))


def _resampled_units(model: Model, rows: pl.DataFrame) -> Positions:
    """A number for each row, shared by those of one group or id, which the bootstrap draws together."""
    roles = splitter(model.recipe)
    name = roles.group or roles.id
    if name is not None and name in rows.columns and rows[name].n_unique() > 1:
        return roles.units(rows)
    return np.arange(rows.height)


def _recorded_metric(info: ModelInfo | None) -> str | None:
    """The metric of the model's own score, unless it was a function of the user's, which no file holds."""
    return info.metric if info and info.metric in {*METRICS, *get_scorer_names()} else None


def _check_comparable(models: list[Model]) -> None:
    for model in models:
        if not isinstance(model, Model):
            raise FoldwiseError(f"score takes a fitted Model, such as run.model, not a {type(model).__name__}.")
    first, last = models[0].outcome, models[-1].outcome
    if first.task != last.task or (first.task == "binary" and first.labels != last.labels):
        raise FoldwiseError(f"The models predict different things: {_predicts(first)}, and {_predicts(last)}.")
    names = [model.recipe.fitted_.target for model in models]
    if None not in names and names[0] != names[-1]:
        raise FoldwiseError(f"The models predict different columns: {listed(names)}.")


def _predicts(target: Target) -> str:
    if target.task == "binary":
        return f"whether it is {target.labels[1]!r}"
    return "one of many classes" if target.classes else "a number"


def _labelled(model: Model, X: Any, y: Any) -> tuple[pl.DataFrame, Any]:
    """The rows and their labels. A column of classes is spelt as in training, and its missing markers are null."""
    if (y := model.recipe.fitted_.target if y is None else y) is None:
        raise FoldwiseError("The model was given its labels as a vector. Name their column with " + option("y") + ".")
    frame = to_polars(X, y)
    if not (isinstance(y, str) and model.outcome.classes and holds_text(column_of(frame, y, "the target"))):
        return frame, y
    classes = model.outcome.labels
    labels = pl.Series(y, Spellings(pa.array(classes, TEXT)).respell(frame[y].cast(pl.String).to_arrow().cast(TEXT)))
    markers = missing_words(classes, has_nulls=False, stated=()).difference(classes)
    return frame.with_columns(labels.replace(dict.fromkeys(markers))), y


def _periods(model: Model, rows: pl.DataFrame, time: str | None, every: Every | None) -> pl.Series:
    """The start of each row's period, or nulls if nothing dates the rows."""
    if time is None and (time := time_column(model.recipe)) not in rows.columns:
        if every is not None:
            raise FoldwiseError(option("every") + " needs " + option("time") + ", the column of each row's date.")
        return pl.repeat(None, rows.height, dtype=pl.Date, eager=True)
    return period_starts(times_in(rows, str(time), model.recipe), every)


def _by_period(
    model: Model, found: list[PredictedRows], metric: Metric, units: Positions, starts: pl.Series
) -> pl.DataFrame:
    """A row for each period, with its score, its error, and the mean label and prediction."""
    examples, table = found[0].examples, []
    means = {}
    if examples.outcome.task != "multiclass":
        means = {"observed": examples.y, "predicted": found[0].values.reshape(len(examples), -1)[:, -1]}
    if "lower" in model.predictor.columns:
        lower, upper = model.predictions(examples.frame).select("lower", "upper").to_numpy().T
        means["coverage"] = (lower <= examples.y) & (examples.y <= upper)
    groups = starts.to_frame("period").with_row_index().group_by("period").agg("index").sort("period", nulls_last=True)
    for rows in (each.to_numpy() for each in groups["index"]):
        figures = _estimates([each.take(rows) for each in found], metric, units[rows])
        averages = {name: np.average(x[rows], weights=examples.weights[rows]) for name, x in means.items()}
        table.append({"rows": len(rows), **figures, **averages})
    return groups.select("period").hstack(pl.DataFrame(table)).fill_nan(None)


def _estimates(found: list[PredictedRows], metric: Metric, units: Positions) -> dict[str, float]:
    """The score and its error, and any difference from a second model. Both see the same resamples of whole units."""
    scores = [each.score(metric) for each in found]
    distinct = np.unique(units)
    drawn = distinct[random_rows(len(distinct), _BOOTSTRAP_UNITS)]
    rows = np.flatnonzero(np.isin(units, drawn))
    draws = bootstrap_scores([each.take(rows) for each in found], metric, drawn.searchsorted(units[rows]))
    draws *= np.sqrt(len(drawn) / len(distinct))

    def error(values: Floats) -> float:
        return float(values.std()) if len(values) > 1 and len(distinct) > 1 else np.nan

    figures = {"score": scores[0], "error": error(draws[:, 0])}
    if len(found) == 2:
        figures |= {"against": scores[1], "difference": scores[0] - scores[1]}
        figures["difference_error"] = error(draws[:, 0] - draws[:, 1])
    return figures


def _verdict(difference: float, error: float, metric: Metric) -> str:
    if not abs(difference) > _BEYOND_NOISE * error:
        return "within noise of"
    return "better than" if difference * metric.sign > 0 else "worse than"


def _seen_in_training(name: str, model: Model, found: PredictedRows) -> str:
    """A sentence if the model has met these rows, or rows of their time."""
    rows, info = found.examples.frame, getattr(model, "info_", None)
    own_classes = found.values[:, : len(model.outcome.classes)] if model.outcome.classes else found.values
    if holds_training_rows(model, own_classes):
        return f"The rows include those that {name} was trained on, so its score is optimistic."
    if not (info and info.period and model.recipe.time in rows.columns):
        return ""
    if not (count := int((times_in(rows, info.time, model.recipe) < info.period[1]).sum())):
        return ""
    period = period_text(info.period)
    return (
        f"{count:,} rows are from before the end of {name}'s training period, {period}, so its score may be optimistic."
    )
