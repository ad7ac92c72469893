"""What each input column does to a linear model's score, whichever features it was turned into."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame
from foldwise.engines.history.kernels import HistoryKernel
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.evaluate.column_bins import value_labels
from foldwise.evaluate.perturbation import PerturbedRows, always
from foldwise.evaluate.result import Result
from foldwise.models.model import Model
from foldwise.models.profile import codes_of
from foldwise.program.binning import commonest
from foldwise.program.builders import from_input
from foldwise.program.node import Input, Node, walk
from foldwise.program.operations import Type
from foldwise.program.values import Floats, Levels, Value, encode

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

# What the exponential of an effect is called under each link.
RATIO_NAMES = {"logit": "odds_ratio", "softmax": "odds_ratio", "log": "ratio"}
_QUANTILES = np.array([0.5, 0.05, 0.25, 0.75, 0.95])  # the reference comes first
_MOST_LEVELS = 8  # of a column that get an effect
_PLOTTED = 6  # charts
_LEAST_SHARE = 0.005  # of the rows, that such a level must have
_AVERAGED_ROWS = 1_000  # over which an effect is averaged
_SUMMARY = "How the score moves from each column's usual value, on average, with the other columns held fixed."


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Result):
    """How a linear model's score moves when each column leaves its usual value.

    Attributes:
        scale: What an effect is a change in, such as "log odds".
    """

    scale: str

    def plot(self, column: str | None = None) -> "Chart":
        """The effects of one column, or of the six most influential."""
        from foldwise.evaluate.charts import effect_charts
        from foldwise.plots.chart import chart_grid

        rows = self.frame if column is None else self.frame.filter(column=column)
        if rows.is_empty():
            what = "any column." if column is None else f"{column!r}.{did_you_mean(column, self.frame['column'])}"
            raise FoldwiseError(f"There is no effect of {what}")
        charts = effect_charts(rows.head(_PLOTTED * _MOST_LEVELS).to_dicts(), self.scale)[:_PLOTTED]
        return charts[0] if len(charts) == 1 else chart_grid("Effects, with the other columns held fixed", charts)


def effects_of(model: Model, frame: pl.DataFrame) -> Effects:
    """Each column's common values against its median or its commonest level, the most influential column first."""
    outcome, program = model.outcome, model.predictor.features
    batch, codes = Batch.of(open_frame(frame), {}), codes_of(program)
    perturbed = PerturbedRows(model, frame.sample(min(frame.height, _AVERAGED_ROWS), seed=0))
    classes = [[name] for name in outcome.labels[1:]] if outcome.task == "multiclass" else [[]]
    # Another time, or another key into history, is another row and not a change to this one.
    keys = {model.recipe.time, *(name for x in walk(program.outputs) if _reads_history(x) for name in x.sources)}
    found = []
    for column in program.inputs:
        is_ordered = column.type is not Type.TEXT and column.name not in codes
        values = _usual_values(batch.kept(from_input(column)), is_ordered)
        if len(values) < 2 or column.name in keys:
            continue
        reference, *labels = value_labels(values, column.type)
        base, *shifts = _shifts(perturbed, column, values)
        by_class = np.column_stack([(shift - base).mean(axis=0) for shift in shifts]).round(12).tolist()
        for of_class, effects, influence in zip(classes, by_class, base.std(axis=0), strict=True):
            rows = [(*of_class, column.name, x, reference, effect) for x, effect in zip(labels, effects, strict=True)]
            found.append((influence, rows))
    schema: Any = {"class": str} if outcome.task == "multiclass" else {}
    schema |= {"column": str, "value": str, "against": str, "effect": float}
    ordered = [row for _, rows in sorted(found, key=lambda entry: -entry[0]) for row in rows]
    table = pl.DataFrame(ordered, schema=schema, orient="row")
    ratio = RATIO_NAMES.get(model.predictor.stage.link)
    return Effects(_SUMMARY, table.with_columns(pl.col("effect").exp().alias(ratio)) if ratio else table, _scale(model))


def _scale(model: Model) -> str:
    if model.outcome.classes:
        return "log odds"
    transform = "log" if model.predictor.stage.link == "log" else model.outcome.transform
    return f"the {transform} of the prediction" if transform else "the prediction"


def _reads_history(node: Node) -> bool:
    return isinstance(node.params.get("kernel"), HistoryKernel)


def _shifts(perturbed: PerturbedRows, column: Input, values: list[Any]) -> list[Floats]:
    """How far each row's scores move when the column takes each value. Many classes are against the first."""
    shifts = [perturbed.shift([column.name], always(value, perturbed.frame.height)) for value in values]
    return [shift[:, 1:] - shift[:, :1] if shift.shape[1] > 1 else shift for shift in shifts]


def _usual_values(value: Value, is_ordered: bool) -> list[Any]:
    """The reference and then the values to set against it: the commonest levels, or some quantiles and any null."""
    coded = encode(value)
    counts = np.bincount(coded.codes, minlength=len(coded.levels))
    common = commonest(counts, _MOST_LEVELS)
    chosen = common[counts[common] >= _LEAST_SHARE * counts.sum()]
    if is_ordered and (known := np.flatnonzero(~np.isnan(coded.levels))).size:
        order = known[np.argsort(coded.levels[known])]
        at = order[np.searchsorted(np.cumsum(counts[order]), _QUANTILES * counts[order].sum())]
        extra = chosen if len(known) <= 2 else chosen[np.isnan(coded.levels[chosen])]
        chosen = np.array(list(dict.fromkeys([*at, *extra])))
    return Levels((coded.levels,)).take(chosen).keys
