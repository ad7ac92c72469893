"""Where a model goes wrong: its worst rows, its worst segments, and how it follows each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.special import ndtri

from foldwise.evaluate.column_bins import ColumnBins
from foldwise.evaluate.metrics import losses
from foldwise.evaluate.result import Result, formatted
from foldwise.models.examples import Examples, column_of
from foldwise.program.names import unused
from foldwise.program.values import Floats

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

_LEAST_SEGMENT_ROWS = 30  # for their mean error to be about normal
_FALSE_ALARMS = 0.01  # the chance that any of all the segments tried stands out by luck
_SEGMENTS_A_COLUMN = 2  # at most, so that one column does not fill the list
_SEGMENT_SCHEMA = {
    "column": str, "values": str, "rows": int, "error": float, "times_average": float, "share_of_error": float,
}  # fmt: skip


class Segments(Result):
    """The ranges and levels of single columns where errors are largest, beyond chance."""

    def plot(self) -> "Chart":
        """Each segment's error, as a multiple of the average."""
        from foldwise.evaluate.charts import segments_chart

        return segments_chart(self.frame.to_dicts())


@dataclass(frozen=True, eq=False, repr=False)
class Shape(Result):
    """The observed and the predicted target across the ranges or levels of a column.

    Attributes:
        measure: What is averaged, such as "share of 'yes'".
    """

    column: str
    is_ordered: bool
    measure: str
    is_share: bool

    def plot(self) -> "Chart":
        """Both along the column. Levels of under 10 rows are not drawn."""
        from foldwise.evaluate.charts import shape_chart

        return shape_chart(self.column, self.frame.to_dicts(), self.is_ordered, self.measure, self.is_share)


def predictions(examples: Examples, predicted: Floats) -> pl.DataFrame:
    """Each row's position, label, prediction and error."""
    outcome, error = examples.outcome, losses(examples, predicted)
    if not outcome.classes:
        return pl.DataFrame({"row": examples.rows, "actual": examples.y, "prediction": predicted, "error": error})
    classes, actual = pl.Series(outcome.classes), examples.y.astype(np.intp)
    return pl.DataFrame(
        {
            "row": examples.rows,
            "actual": classes.gather(actual),
            "prediction": classes.gather(predicted.argmax(axis=1)),
            "probability_of_actual": predicted[np.arange(len(actual)), actual],
            "error": error,
        }
    )


def worst_rows(examples: Examples, predicted: Floats, count: int) -> Result:
    """The rows with the largest errors, with their columns."""
    worst = np.argsort(-losses(examples, predicted), kind="stable")[:count]
    rows = examples.take(worst)
    frame = predictions(rows, predicted[worst])
    taken = set(frame.columns)
    inputs = [column.alias(unused(column.name, taken)) for column in rows.frame if column.name != examples.target]
    return Result(f"The {len(rows)} rows with the largest {_error_name(examples)}.", frame.hstack(inputs))


def segments(examples: Examples, predicted: Floats, names: Sequence[str], count: int) -> Segments:
    """The worst segments of the named columns."""
    error, weight = losses(examples, predicted), examples.weights
    average = np.average(error, weights=weight)
    deviation = np.sqrt(np.average((error - average) ** 2, weights=weight))
    found, tried = [], 1
    for name in names:
        bins = ColumnBins.of(examples.frame[name], ranges=5, levels=30)
        rows, total, sums = bins.sums(), bins.sums(weight), bins.sums(weight * error)
        large = np.flatnonzero((rows >= _LEAST_SEGMENT_ROWS) & (total > 0) & (deviation > 0))
        tried += len(large)
        scores = (sums - average * total)[large] / (deviation * np.sqrt(bins.sums(weight**2)[large]))
        for score, bin in sorted(zip(scores, large, strict=True), reverse=True)[:_SEGMENTS_A_COLUMN]:
            mean, share = sums[bin] / total[bin], sums[bin] / sums.sum()
            found.append((score, (name, bins.labels[bin], int(rows[bin]), mean, mean / average, share)))
    beyond_luck = -ndtri(_FALSE_ALARMS / tried)
    worst = [row for score, row in sorted(found, reverse=True)[:count] if score > beyond_luck]
    summary = f"The mean {_error_name(examples)} is {formatted(float(average))}. "
    summary += "It is higher in these segments." if worst else "No segment is worse than chance would explain."
    return Segments(summary, pl.DataFrame(worst, schema=_SEGMENT_SCHEMA, orient="row"))


def shape(examples: Examples, predicted: Floats, name: str) -> Shape:
    """The observed and the predicted target along a column."""
    bins = ColumnBins.of(column_of(examples.frame, name, "the shape"))
    observed, measure, shown = averaged_target(examples, bins)
    frame = pl.DataFrame(
        {
            "values": bins.labels,
            "rows": bins.sums().astype(np.int64),
            "observed": bin_means(examples, bins, observed),
            "predicted": bin_means(examples, bins, predicted if shown is None else predicted[:, shown]),
        }
    ).filter(pl.col("rows") > 0)
    return Shape(f"The {measure} by {name!r}.", frame, name, bins.is_ordered, measure, shown is not None)


def averaged_target(examples: Examples, bins: ColumnBins) -> tuple[Floats, str, int | None]:
    """What to average in each bin, what that average is called, and the position of the class that it counts, if any.

    Of many classes, it is the one whose share differs most between the bins.
    """
    outcome, target = examples.outcome, examples.target or "target"
    if not outcome.classes:
        return examples.y, f"{target} per {outcome.exposure}" if outcome.exposure else f"mean {target}", None
    shown = 1
    if outcome.task == "multiclass":
        counts = np.zeros((len(bins.labels), len(outcome.classes)))
        np.add.at(counts, (bins.codes, examples.y.astype(np.intp)), examples.weights)
        counts = counts[counts.any(axis=1)]
        totals = counts.sum(axis=1)
        shown = int((totals @ (counts / totals[:, None] - counts.sum(axis=0) / totals.sum()) ** 2).argmax())
    return (examples.y == shown).astype(np.float64), f"share of {outcome.classes[shown]!r}", shown


def bin_means(examples: Examples, bins: ColumnBins, values: Floats) -> Floats:
    """The weighted mean in each bin, for each unit of any exposure. An empty bin has NaN."""
    with np.errstate(invalid="ignore"):
        return bins.sums(examples.weights * values) / bins.sums(examples.weights * examples.exposures)


def _error_name(examples: Examples) -> str:
    return "log loss" if examples.outcome.classes else "absolute error"
