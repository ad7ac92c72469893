"""Permutation importance: how much the score on validation rows suffers when something is shuffled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, did_you_mean, listed
from foldwise.evaluate.folds import as_model, fit_folds, splits_of
from foldwise.evaluate.metrics import Metric, MetricChoice, metric_for
from foldwise.evaluate.perturbation import PerturbedRows
from foldwise.evaluate.related import related_columns
from foldwise.evaluate.result import Result
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.values import Floats, Positions

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

By = Literal["group", "column", "feature"]
ColumnGroups = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """The loss of score when each group, column or feature is shuffled.

    `importance[name]` is that of the named one, or of the group that holds the named column.
    """

    metric: str

    def __getitem__(self, name: str) -> float:
        rows = self.frame.rows(named=True)
        known = {column: row for row in rows for column in row["columns"]} | {row["name"]: row for row in rows}
        if name not in known:
            raise FoldwiseError(f"The model does not read {name!r}.{did_you_mean(name, known)}")
        return float(known[name]["importance"])

    def shown(self) -> pl.DataFrame:
        return self.frame.drop("columns").rename({"deviation": "±"})

    def plot(self, most: int = 12) -> "Chart":
        """A bar for each of the most important, with one standard deviation."""
        from foldwise.evaluate.charts import importance_chart

        return importance_chart(self.frame.to_dicts(), self.metric, most)


def importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    by: By = "group",
    groups: ColumnGroups | None = None,
    metric: MetricChoice | None = None,
    repeats: int = 5,
    seed: int = 0,
) -> Importance:
    """How much worse the score gets when something is shuffled.

    For a fitted model, X must be rows that it was not trained on. A recipe or an unfitted model is cross-validated.

    Args:
        by: "column" shuffles each input column, and "feature" each output of the recipe. "group" is like "column", but
            columns that carry the same information are shuffled together.
        groups: Your own groups of columns, by name.

    Examples:
        >>> table = pl.DataFrame({"rooms": [1, 2, 3, 4] * 15, "door": [1, 2, 3] * 20})
        >>> rent = 200.0 * table["rooms"] + 10.0 * table["door"]
        >>> found = fw.importance(fw.Recipe([fw.Scale()]), table, rent)
        >>> found["rooms"] > found["door"]
        True
    """
    model = as_model(model)
    if model.__sklearn_is_fitted__():
        pairs = [(model, Examples.of(X, y, model.outcome, weight=model.recipe.weight))]
    else:
        examples = model.examples(X, y)
        splits = splits_of(model.recipe, examples, 5)
        folds, failures = fit_folds({"": model}, examples, splits)
        if failures:
            raise failures[""]
        pairs = [(fold.model, examples.take(test)) for fold, (_, test) in zip(folds[""], splits, strict=True)]
    return importance_of(pairs, metric_for(pairs[0][0].outcome, metric), by, groups, repeats, seed)


def importance_of(
    pairs: Sequence[tuple[Model, Examples]],
    metric: Metric,
    by: By,
    groups: ColumnGroups | None,
    repeats: int,
    seed: int,
) -> Importance:
    """The permutation importance, averaged over fitted models that each have their own validation rows."""
    if by not in get_args(By) or repeats < 1:
        raise FoldwiseError(f"by must be one of {listed(get_args(By))}, and repeats at least 1.")
    names = list(dict.fromkeys(name for model, _ in pairs for name in model.columns))
    frame = pl.concat([rows.frame for _, rows in pairs])
    members = {} if by == "feature" else _groups(frame, names, groups or {}, by == "group")
    random, drops = np.random.default_rng(seed), defaultdict[str, list[float]](list)
    for model, rows in pairs:
        perturbed = PerturbedRows(model, rows.frame)
        if np.isnan(score := metric(rows, perturbed.predicted, model.threshold)):
            continue
        orders = [random.permutation(len(rows)) for _ in range(repeats)]
        if by == "feature":
            shuffled = _shuffled_features(perturbed, orders, members)
        else:
            shuffled = ((name, perturbed.shuffled(columns, orders)) for name, columns in members.items())
        for name, shuffles in shuffled:
            drops[name] += [metric.sign * (score - metric(rows, predicted, model.threshold)) for predicted in shuffles]
    if not drops:
        raise FoldwiseError(f"There are too few rows, or too few of each class, to measure {metric.name}.")
    # A feature that only some folds have counts as 0 in the others.
    padded = {name: np.pad(found, (0, max(map(len, drops.values())) - len(found))) for name, found in drops.items()}
    table = [(name, list(members[name]), found.mean(), found.std()) for name, found in padded.items()]
    schema: Any = {"name": str, "columns": pl.List(pl.String), "importance": float, "deviation": float}
    frame = pl.DataFrame(table, schema=schema, orient="row").sort("importance", descending=True, maintain_order=True)
    validated = sum(len(rows) for _, rows in pairs)
    summary = f"How much worse {metric.name} gets with each {by} shuffled, on {validated:,} rows."
    return Importance(summary, frame, metric.name)


def _groups(frame: pl.DataFrame, names: list[str], given: ColumnGroups, automatic: bool) -> dict[str, Sequence[str]]:
    """The columns to shuffle together, by name: the user's groups, and the rest alone or as related."""
    given = {name: [members] if isinstance(members, str) else members for name, members in given.items()}
    grouped = [name for members in given.values() for name in members]
    for name in grouped:
        if name not in frame.columns:
            raise FoldwiseError(f"There is no column {name!r} to group.{did_you_mean(name, frame.columns)}")
    rest = [name for name in names if name not in grouped]
    found = related_columns(frame, rest) if automatic else [[name] for name in rest]
    return {**{" + ".join(members): members for members in found}, **given}


def _shuffled_features(
    perturbed: PerturbedRows, orders: Sequence[Positions], sources: dict[str, Sequence[str]]
) -> Iterator[tuple[str, list[Floats]]]:
    """Each feature's name, with the predictions when it is in each order. `sources` gains the columns behind it."""
    for start, end, output in perturbed.program.layout:
        for feature in range(start, end):
            sources[perturbed.program.names[feature]] = output.sources
            yield perturbed.program.names[feature], perturbed.shuffled_feature(feature, orders)
