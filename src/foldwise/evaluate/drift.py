"""`check`: how new rows differ from those that a model was trained on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc, stdtr

from foldwise.engines.batch import Batch
from foldwise.engines.frames import native_table, open_frame, to_polars
from foldwise.engines.sources import is_spark
from foldwise.errors import FoldwiseError, Message, listed, option
from foldwise.evaluate.column_bins import value_labels
from foldwise.evaluate.contributions import profiles_of
from foldwise.evaluate.result import Result, formatted
from foldwise.models.model import Model
from foldwise.models.monitoring import prediction_sums, reads_history
from foldwise.models.profile import Profile
from foldwise.program.node import inputs_of, walk
from foldwise.program.operations import TEMPORAL
from foldwise.program.values import Floats
from foldwise.tables.bind import tables_needed

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

# A shift must be both large enough to matter and beyond chance, so that neither small nor huge tables cry wolf.
_SHARE_SHIFT = 0.05
_UNFAMILIAR_SHIFT = 0.02
_STABILITY_INDEX = 0.2
_MEAN_SHIFT = 0.25  # of the predictions, in their standard deviations at training
_FALSE_ALARMS = 0.001  # for the whole table
_KINDS_OF_SHIFT = 3
_COMPARED_LEVELS = 20
_BATCH_ROWS = 100_000
_SHIFT_SCHEMA = {"column": str, "part": str, "kind": str, "size": float, "detail": str}
_STABILITY_SCHEMA = {"column": str, "part": str, "index": float, "shifted": bool}


class Shift(NamedTuple):
    """One way in which an input, a feature or the prediction has moved."""

    column: str
    part: str
    kind: str
    size: float | None
    detail: str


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
    absent = sorted(tables_needed(model).keys() - model.recipe.tables_.keys())
    counter = _Counter(model, runs_model=not absent)
    for rows in _batches(X):
        counter.add(rows)
    if not counter.rows:
        raise FoldwiseError("There are no rows to check.")
    watched = [("input", *pair) for pair in zip(counter.inputs, counter.input_tallies, strict=True)]
    if counter.runs_model:
        watched += [("feature", *pair) for pair in zip(counter.features, counter.feature_tallies, strict=True)]
    level = _FALSE_ALARMS / (_KINDS_OF_SHIFT * len(watched) + 1)
    moves = list(_prediction_moves(model, counter.sums)) if counter.runs_model else []
    shifts = [shift for shift, chance in moves if abs(shift.size or 0) >= _MEAN_SHIFT and chance < level]
    if counter.failure:
        shifts.append(Shift("prediction", "prediction", "failure", None, counter.failure))
    stability = [(move.column, move.part, move.size, move in shifts) for move, _ in moves]
    dates, moved_inputs = _dates(model), set()
    for part, profile, tally in watched:
        name, is_date = profile.column.name, profile.column.type in TEMPORAL or profile.column.name in dates
        found = [
            Shift(name, part, kind, size, detail)
            for kind, size, before, after, detail in _shifts(profile, tally, is_date)
            if _chance(before, after) < level
        ]
        stability.append((name, part, None if is_date else _stability_index(profile.counts, tally), bool(found)))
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
    return (
        X.collect_batches(chunk_size=_BATCH_ROWS, engine="streaming") if isinstance(X, pl.LazyFrame) else [to_polars(X)]
    )


def _dates(model: Model) -> set[str | None]:
    """The time column, and the columns of text that are read as dates."""
    parsed = [node for node in walk(model.predictor.features.outputs) if node.op == "parse_time"]
    return {model.recipe.time, *(column.name for column in inputs_of(parsed))}


def _follows_from(profile: Profile, moved_inputs: set[str]) -> bool:
    """Whether a feature's shift would only repeat that of a column from which it is computed."""
    if profile.computed is None or reads_history(profile.computed):
        return False
    return not moved_inputs.isdisjoint(profile.computed.sources)


def _prediction_moves(model: Model, now: Floats | None) -> Iterator[tuple[Shift, float]]:
    """The move of each mean prediction, with the p-value of Welch's test.

    Only means are compared, because a flexible model's predictions are more spread out on its own training rows.
    """
    if now is None:
        return
    outcome = model.outcome
    names = [f"probability_{label}" for label in outcome.labels] if outcome.task == "multiclass" else ["prediction"]
    for name, then, later in zip(names, model.prediction_sums_.T[-len(names) :], now.T[-len(names) :], strict=True):
        counts, sums, squares = np.array([then, later]).T
        if counts.min() < 2:
            continue
        means = sums / counts
        variances = np.maximum(squares / counts - means**2, 0)
        if not variances[0]:
            continue
        # The wider spread stands for the new rows' own, which a few of them would understate.
        error = np.sqrt(variances[0] / counts[0] + variances.max() / counts[1])
        chance = 2 * stdtr(counts.min() - 1, -abs(means[1] - means[0]) / error)
        detail = f"the mean is {formatted(float(means[1]), 3)}; it was {formatted(float(means[0]), 3)}"
        yield Shift(name, "prediction", "mean", (means[1] - means[0]) / np.sqrt(variances[0]), detail), chance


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
        return (
            summary
            + unwatched
            + Message("them with fw.bind", option("table", f"{absent_tables[0]}=FILE").for_commands)
            + "."
        )
    return summary


def _shifts(profile: Profile, now: Floats, is_date: bool) -> Iterator[tuple[str, float, Floats, Floats, str]]:
    """The shifts that are large enough, each with the counts before and after."""
    then = profile.counts
    before, after = (np.array([counts[-1], counts[:-1].sum()]) for counts in (then, now))
    if abs(change := _share(after) - _share(before)) >= _SHARE_SHIFT:
        yield "nulls", change, before, after, f"{_share(after):.1%} are missing; {_share(before):.1%} were"
    if is_date or not after[1]:
        return  # later rows have later dates
    before, after = (np.array([counts[-2], counts[:-2].sum()]) for counts in (then, now))
    before += min(profile.borderline, before[1]) * np.array([1, -1])
    if (change := _share(after) - _share(before)) >= _UNFAMILIAR_SHIFT:
        if profile.has_levels:
            kind, what = "unseen levels", "are new or rare levels"
        else:
            kind, what = "range", f"are outside {_span(profile, [profile.lowest, profile.highest])}"
        yield kind, change, before, after, f"{_share(after):.1%} {what}; {_share(before):.1%} expected"
    before, after = (_coarse(counts[:-2]) for counts in (then, now))
    if before.sum() and after.sum() and (index := _population_stability(before, after)) >= _STABILITY_INDEX:
        bin = int(np.argmax(after / after.sum() - before / before.sum()))
        old, new = before[bin] / then[:-1].sum(), after[bin] / now[:-1].sum()
        yield "distribution", index, before, after, f"{new:.1%} are {_bin_label(profile, bin)}; {old:.1%} were"


def _population_stability(before: Floats, after: Floats) -> float:
    old, new = ((counts + 0.5) / (counts + 0.5).sum() for counts in (before, after))
    return float((new - old) @ np.log(new / old))


def _stability_index(then: Floats, now: Floats) -> float:
    """The population stability index over every bin, those of unfamiliar values and nulls included."""
    before, after = (np.append(_coarse(counts[:-2]), counts[-2:]) for counts in (then, now))
    return _population_stability(before[before + after > 0], after[before + after > 0])


def _share(counts: Floats) -> float:
    return float(counts[0] / max(counts.sum(), 1))


def _coarse(counts: Floats) -> Floats:
    return np.append(counts[:_COMPARED_LEVELS], counts[_COMPARED_LEVELS:].sum())


def _chance(before: Floats, after: Floats) -> float:
    """The p-value of the G-test that both sets of counts come from one distribution."""
    table = np.array([before, after])[:, before + after > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    seen = table > 0
    return float(chdtrc(max(table.shape[1] - 1, 1), 2 * table[seen] @ np.log(table[seen] / expected[seen])))


def _bin_label(profile: Profile, bin: int) -> str:
    if profile.has_levels:
        return repr(profile.levels[bin]) if bin < _COMPARED_LEVELS else "less common levels"
    return _span(profile, [profile.lowest, *profile.edges, profile.highest][bin : bin + 2])


def _span(profile: Profile, bounds: list[float]) -> str:
    # Rounded, because the edge just below a common value stands for that value.
    rounded = [float(f"{round(bound, 300):.14g}") for bound in bounds]
    return " to ".join(dict.fromkeys(value_labels(rounded, profile.column.type)))
