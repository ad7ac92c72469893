"""`explain`: a linear model as an equation and as tables, in the units of the input columns."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.engines import assemble
from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame, to_polars
from foldwise.errors import FoldwiseError, option
from foldwise.evaluate.collinearity import check_rank
from foldwise.evaluate.effects import RATIO_NAMES, Effects, effects_of
from foldwise.evaluate.folds import as_model
from foldwise.evaluate.result import Result, formatted
from foldwise.models.linear import Linear
from foldwise.program.objectives import LINKS, QuantileLoss
from foldwise.program.program import Program, is_one_hot
from foldwise.program.target import Target
from foldwise.program.values import Floats
from foldwise.recipe.fitted import Fitted

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

_MOST_ROWS = 200_000
_EQUATION_TERMS = 12
_IN_ORDER_TERMS = 20  # more would not all be printed, so the most influential come first


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """A linear model as an equation, and as a table with a row for each feature.

    `explanation[name]` is a coefficient, and "intercept" is a name too.
    """

    equation: str
    effects: Effects  # by input column, however it was encoded
    warnings: list[str]
    unique: bool  # whether the rows pin the coefficients down

    def __getitem__(self, name: str) -> Any:
        """With many classes, an array of the coefficient for each class after the first."""
        found = self.frame.filter(pl.col("feature") == name)["coefficient"].to_numpy()
        if not len(found):
            raise KeyError(name)
        return found if "class" in self.frame.columns else float(found[0])

    def shown(self) -> pl.DataFrame:
        frame = self.frame.drop("columns")
        return frame.sort("influence", descending=True) if frame.height > _IN_ORDER_TERMS else frame

    def plot(self, column: str | None = None) -> "Chart":
        """The effects of one input column, or of the six most influential."""
        return self.effects.plot(column)


def explain(model: Any, X: Any) -> Explanation:
    """Reads a fitted linear model. X is its training rows, which give the reference levels and show collinearity.

    Scaling is undone, so a coefficient is per unit of its column, and an indicator's is against its `reference` level.
    `influence` is the standard deviation of what the feature adds to the score.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> table = pl.DataFrame({"rooms": [1, 2, 3, 4], "rent": [500, 700, 900, 1100]})
        >>> model = fw.Model.of(fw.Recipe([fw.Scale()]), LinearRegression()).fit(table, "rent")
        >>> fw.explain(model, table).equation
        'rent = 300 + 200 * rooms'
    """
    model, frame = as_model(model), to_polars(X)
    if model.linear is None:
        name = type(model.estimator).__name__
        remedy = "Try fw.importance or fw.reasons, or fit with " + option("model", "linear") + "."
        raise FoldwiseError(f"explain reads a linear model, not {name}. " + remedy)
    rows = frame if frame.height <= _MOST_ROWS else frame.sample(_MOST_ROWS, seed=0)
    batch, linear = Batch.of(open_frame(rows), model.recipe.tables_), _against_first_class(model.linear)
    features = model.predictor.features
    matrix = assemble.sparse(features, batch)
    if np.isnan(matrix.data).any():
        raise FoldwiseError("Some features of these rows are null. Pass the rows that the model was trained on.")
    terms = _Terms(model.recipe.fitted_, features, linear, matrix)
    is_penalised = _is_penalised(model.estimator)
    unique, warnings = check_rank(features, matrix, terms.rebased, is_penalised)
    tables = [terms.table(score, model.outcome) for score in range(len(linear.weights))]
    equation = "\n".join(_equation(_left_side(model, score), table) for score, table in enumerate(tables))
    effects = effects_of(model, rows)
    return Explanation("\n".join([equation, *warnings]), pl.concat(tables), equation, effects, warnings, unique)


def _is_penalised(estimator: Any) -> bool:
    has_penalty = getattr(estimator, "C", 1) < np.inf and np.any(getattr(estimator, "alpha", 1))
    return type(estimator).__name__ != "LinearRegression" and bool(has_penalty)


class _Terms:
    """The same model, rewritten without scaling and with a reference level in each set of indicators."""

    def __init__(self, fitted: Fitted, program: Program, linear: Linear, matrix: Any) -> None:
        self.program, self.link = program, linear.link
        self.weights, self.intercepts = linear.weights.copy(), linear.intercepts.copy()
        self.references: list[str | None] = [None] * len(program.names)
        self.rebased: list[int] = []  # the features that became references
        means = np.asarray(matrix.mean(axis=0)).ravel()
        self.deviations = np.sqrt(np.maximum(np.asarray(matrix.power(2).mean(axis=0)).ravel() - means**2, 0))
        dropped = {(note.step, note.column): note.value for note in fitted.notes if note.name == "reference"}
        lineages = dict(zip(fitted.program.names, fitted.lineage, strict=True))
        for start, end, output in program.layout:
            if start == end:
                continue
            name = program.names[start]
            if not is_one_hot(output):
                self._unscale(start, *fitted.scalings.get(name, (0.0, 1.0)))
            elif len(output.args) == 2 and np.isclose(means[start:end].sum(), 1, rtol=0, atol=1e-9):
                self._rebase(start, end, start + int(means[start:end].argmax()))
            else:
                references = (f"{at[1]}_{dropped[at]}" for at in lineages.get(name, ()) if at in dropped)
                self.references[start:end] = [next(references, None)] * (end - start)

    def _unscale(self, feature: int, center: float, scale: float) -> None:
        self.weights[:, feature] /= scale
        self.intercepts -= self.weights[:, feature] * center
        self.deviations[feature] *= scale

    def _rebase(self, start: int, end: int, reference: int) -> None:
        base = self.weights[:, reference].copy()
        self.weights[:, start:end] -= base[:, None]
        self.intercepts += base
        self.references[start:end] = [self.program.names[reference]] * (end - start)
        self.rebased.append(reference)

    def table(self, score: int, outcome: Target) -> pl.DataFrame:
        coefficients: Floats = np.append(self.intercepts[score], self.weights[score])
        sources = [list(output.sources) for start, end, output in self.program.layout for _ in range(start, end)]
        table = pl.DataFrame(
            {
                **({"class": outcome.labels[score + 1]} if outcome.task == "multiclass" else {}),
                "feature": ["intercept", *self.program.names],
                "columns": pl.Series([[], *sources], dtype=pl.List(pl.String)),
                "coefficient": coefficients,
                **({ratio: LINKS["log"].inverse(coefficients)} if (ratio := RATIO_NAMES.get(self.link)) else {}),
                "reference": pl.Series([None, *self.references], dtype=pl.String),
                "influence": np.abs(coefficients) * np.append(0, self.deviations),
            }
        )
        return table.filter(~np.isin(np.arange(-1, len(sources)), self.rebased))


def _against_first_class(linear: Linear) -> Linear:
    """Only differences between the scores of classes mean anything."""
    if len(linear.weights) == 1:
        return linear
    weights, intercepts = linear.weights, linear.intercepts
    return replace(linear, weights=weights[1:] - weights[0], intercepts=intercepts[1:] - intercepts[0])


def _left_side(model: Any, score: int) -> str:
    outcome, target = model.outcome, model.recipe.fitted_.target or "y"
    if outcome.task == "binary":
        return f"log odds of {outcome.classes[1]!r}"
    if outcome.classes:
        return f"log odds of {outcome.classes[score + 1]!r} against {outcome.classes[0]!r}"
    fitted = f"{outcome.transform}({target})" if outcome.transform else target
    if outcome.exposure:
        fitted += f" / {outcome.exposure}"
    if model.baseline:
        fitted = f"({fitted} - {model.baseline})"
    if model.scale:
        fitted += f" / {model.scale}"
    if isinstance(objective := outcome.objective, QuantileLoss):
        return f"{objective.quantile:g} quantile of {fitted}"
    return f"log(mean {fitted})" if model.linear.link == "log" else fitted


def _equation(left: str, table: pl.DataFrame) -> str:
    terms = table[1:].filter(pl.col("influence") > 0)
    more = terms.height - _EQUATION_TERMS
    if more > 0:
        terms = terms.sort("influence", descending=True).head(_EQUATION_TERMS)
    parts = [
        f"{'+' if x >= 0 else '-'} {formatted(abs(x))} * {name}"
        for name, x in terms.select("feature", "coefficient").rows()
    ]
    if more > 0:
        parts.append(f"+ {more:,} smaller terms")
    return " ".join([left, "=", formatted(table["coefficient"][0]), *parts])
