"""`check`: how new rows differ from those that a model was trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.engines.batch import Batch
from foldwise.engines.frames import native_table, open_frame, to_polars
from foldwise.engines.sources import is_spark
from foldwise.errors import FoldwiseError, Message, listed, option
from foldwise.evaluate.contributions import profiles_of
from foldwise.evaluate.result import Result
from foldwise.evaluate.shifts import KINDS_OF_SHIFT, Shift, prediction_shifts, profile_shifts, stability_index
from foldwise.models.model import Model
from foldwise.models.monitoring import prediction_sums, reads_history
from foldwise.models.profile import Profile
from foldwise.program.node import inputs_of, walk
from foldwise.program.operations import TEMPORAL
from foldwise.tables.bind import tables_needed

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

_MEAN_SHIFT = 0.25  # of the predictions, in their standard deviations at training
_FALSE_ALARMS = 0.001  # the chance of any, for the whole table
_BATCH_ROWS = 100_000
_SHIFT_SCHEMA = {"column": str, "part": str, "kind": str, "size": float, "detail": str}
_STABILITY_SCHEMA = {"column": str, "part": str, "index": float, "shifted": bool}


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Result):
    """A row for each shift of an input, a computed feature or the prediction, as `part` says.

    `size` is a change in share, for a distribution its population stability index, and for the prediction the move of
    its mean in standard deviations.

    Attributes:
        stability: A row for everything that was watched, shifted or not, with that index or that move as its `index`.
    """

    stability: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def shifted(self) -> list[str]:
        """The names of the columns, features and predictions that have shifted."""
        return self.frame["column"].unique(maintain_order=True).to_list()

    def plot(self, most: int = 12) -> "Chart":
        """A bar for each of the columns, features and predictions that have moved most."""
        from foldwise.evaluate.charts import drift_chart

        return drift_chart(self.stability.to_dicts(), most)


def check(model: Model, X: Any) -> Drift:
    """Compares new rows with the training rows: the input columns, the computed features and the predictions.

    It reports nulls, unseen levels, ranges and distributions that have shifted. A LazyFrame is read a batch at a time.

    Examples:
        >>> import foldwise as fw
        >>> rows = {"hours": list(range(100)), "mark": list(range(100))}
        >>> model = fw.Model.of(fw.Recipe([fw.Scale()]), "linear").fit(rows, "mark")
        >>> fw.check(model, {"hours": list(range(200, 300))}).shifted
        ['prediction', 'hours']
    """
    profiles_of(model)  # which refuses a recipe, or a model that keeps none
    absent = sorted(tables_needed(model).keys() - model.recipe.tables_.keys())
    counter = _Counter(model, runs_model=not absent)
    for rows in _batches(X):
        counter.add(rows)
    if not counter.rows:
        raise FoldwiseError("There are no rows to check.")
    watched = [("input", *pair) for pair in zip(counter.inputs, counter.input_tallies, strict=True)]
    if counter.runs_model:
        watched += [("feature", *pair) for pair in zip(counter.features, counter.feature_tallies, strict=True)]
    level = _FALSE_ALARMS / (KINDS_OF_SHIFT * len(watched) + 1)
    moves = list(prediction_shifts(model, counter.sums)) if counter.runs_model else []
    shifts = [shift for shift, p_value in moves if abs(shift.size or 0) >= _MEAN_SHIFT and p_value < level]
    if counter.failure:
        shifts.append(Shift("prediction", "prediction", "failure", None, counter.failure))
    stability = [(move.column, move.part, move.size, move in shifts) for move, _ in moves]
    dates, moved_inputs = _dates(model), set()
    for part, profile, tally in watched:
        name, is_date = profile.column.name, profile.column.type in TEMPORAL or profile.column.name in dates
        found = [shift for shift, p_value in profile_shifts(profile, tally, part, is_date) if p_value < level]
        stability.append((name, part, None if is_date else stability_index(profile.counts, tally), bool(found)))
        if found and part == "input":
            moved_inputs.add(name)
        if not _follows_from(profile, moved_inputs):
            shifts += found
    indexes = pl.DataFrame(stability, schema=_STABILITY_SCHEMA, orient="row")
    summary = _summary(indexes, counter, absent)
    return Drift(summary, pl.DataFrame(shifts, schema=_SHIFT_SCHEMA, orient="row"), indexes)


class _Counter:
    """Adds up, a batch at a time, the bins of each profile and the sums of the predictions."""

    def __init__(self, model: Model, runs_model: bool) -> None:
        self.model, self.runs_model = model, runs_model
        self.inputs: Sequence[Profile] = profiles_of(model)
        self.features: Sequence[Profile] = getattr(model, "feature_profile_", ())
        self.input_tallies = [np.zeros_like(profile.counts) for profile in self.inputs]
        self.feature_tallies = [np.zeros_like(profile.counts) for profile in self.features]
        trained = getattr(model, "prediction_sums_", None)
        self.sums = None if trained is None else np.zeros_like(trained)
        self.rows, self.failure = 0, ""

    def add(self, rows: pl.DataFrame) -> None:
        batch = Batch.of(open_frame(rows), self.model.recipe.tables_)
        self.rows += batch.height
        for profile, tally in zip(self.inputs, self.input_tallies, strict=True):
            tally += profile.tally(batch)
        if not (self.runs_model and batch.height):
            return
        try:
            for profile, tally in zip(self.features, self.feature_tallies, strict=True):
                tally += profile.tally(batch)
            if self.sums is not None:
                self.sums += prediction_sums(self.model.predict_raw(rows))
        except FoldwiseError as error:  # itself a finding, which the inputs' shifts may explain
            self.runs_model, self.failure = False, error.message


def _batches(X: Any) -> Iterable[pl.DataFrame]:
    if is_spark(X := native_table(X)):
        raise FoldwiseError("check would bring every row to the driver. Give it a sample: X.sample(0.01).toArrow().")
    if isinstance(X, pl.LazyFrame):
        return X.collect_batches(chunk_size=_BATCH_ROWS, engine="streaming")
    return [to_polars(X)]


def _dates(model: Model) -> set[str | None]:
    """The time column, and the columns of text that are read as dates."""
    parsed = [node for node in walk(model.predictor.features.outputs) if node.op == "parse_time"]
    return {model.recipe.time, *(column.name for column in inputs_of(parsed))}


def _follows_from(profile: Profile, moved_inputs: set[str]) -> bool:
    """Whether a feature's shift would only repeat that of a column from which it is computed."""
    if profile.computed is None or reads_history(profile.computed):
        return False
    return not moved_inputs.isdisjoint(profile.computed.sources)


def _summary(stability: pl.DataFrame, counter: _Counter, absent_tables: list[str]) -> str:
    inputs, features, predictions = (
        stability.filter(part=part)["shifted"] for part in ("input", "feature", "prediction")
    )
    summary = f"{inputs.sum() or 'None'} of {len(inputs)} columns shifted from training, in {counter.rows:,} rows."
    if len(features):
        summary += f" Computed features that shifted: {features.sum() or 'none'} of {len(features)}."
    if len(predictions):
        summary += " The predictions shifted." if predictions.any() else " The predictions did not shift."
    if counter.failure:
        return summary + " The model cannot predict these rows: " + counter.failure
    if absent_tables:
        unwatched = f" Features and predictions were not checked, as they read {listed(absent_tables)}. Pass "
        remedy = Message("them with fw.bind", option("table", f"{absent_tables[0]}=FILE").for_commands)
        return summary + unwatched + remedy + "."
    return summary
