"""A model's predictions for rows with some columns changed, recomputing only what those columns feed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines import assemble
from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame
from foldwise.errors import FoldwiseError
from foldwise.models.given import given, given_columns, given_features, numbered, run_given, substituted
from foldwise.models.model import Model
from foldwise.models.opaque import Opaque
from foldwise.models.training import input_tags
from foldwise.program.builders import from_input
from foldwise.program.expression import Expr
from foldwise.program.node import Input, rewrite, walk
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.program import Program
from foldwise.program.values import TEXT, Coded, Floats, Positions, Value, take

Change = Callable[[Input, Value], Value]


class PerturbedRows:
    """Some rows with a model's predictions for them, ready to be predicted again with columns or features changed."""

    def __init__(self, model: Model, frame: pl.DataFrame) -> None:
        self.model = model
        self.frame = frame
        # A mixture of rows may break a rule that every real row keeps, such as that a logarithm's argument is positive.
        program = model.predictor.features
        outputs = rewrite(program.outputs, lambda node: node.args[0] if node.op == "require" else node)
        self.program = Program(program.names, tuple(outputs))
        predictor = model.predictor
        # Adding up the changes to a score would miss those to a baseline, a scale or an exposure.
        self.is_additive = model.linear is not None and not (
            predictor.baseline or predictor.scale or model.outcome.exposure
        )
        self.linear = model.linear
        self.batch = Batch.of(open_frame(frame), model.recipe.tables_)
        self.predicted = model.predict_raw(frame)
        self._known: dict[Expr, Expr] = {}
        self._fed: dict[str, list[int]] = defaultdict(list)
        for position, output in enumerate(self.program.outputs):
            for name in output.sources:
                self._fed[name].append(position)

    def values(self, column: Input) -> Value:
        """The column's values in these rows, as the engine holds them."""
        return self.batch.kept(from_input(column))

    def shuffled(self, names: Collection[str], orders: Sequence[Positions]) -> list[Floats]:
        """The predictions with the named columns' rows in each order."""
        if not self.is_additive:
            return [self.changed(names, partial(_in_order, order)) for order in orders]
        # An output that reads only the shuffled columns has the same values as before, in the new order.
        fed, outputs = self._fed_by(names), self.program.outputs
        mixed = [position for position in fed if not set(outputs[position].sources) <= set(names)]
        own = self._added(sorted(set(fed).difference(mixed)), self.batch)
        rest = self._scores - own - self._added(mixed, self.batch)
        batches = (self._batch(names, partial(_in_order, order)) for order in orders)
        scores = (rest + own[order] + self._added(mixed, batch) for order, batch in zip(orders, batches, strict=True))
        return list(map(self._from_scores, scores))

    def changed(self, names: Collection[str], change: Change) -> Floats:
        """The predictions with the named columns changed."""
        if self.is_additive:
            return self._from_scores(self._scores + self.shift(names, change))

        def is_unchanged(x: Expr) -> bool:
            return x.op not in ("literal", "scatter") and set(names).isdisjoint(x.sources)

        responses = self._responses
        if isinstance(stage := self.model.predictor.stage, Opaque) or not getattr(stage, "takes_nulls", True):
            responses = substituted(responses, self._without_new_nulls(names))
        unchanged = {x: self._given(x) for x in walk(responses, is_unchanged) if is_unchanged(x)}
        program = numbered(substituted(responses, unchanged))
        return self._shaped(assemble.dense(program, self._batch(names, change)))

    def _without_new_nulls(self, names: Collection[str]) -> dict[Expr, Expr]:
        """Where the change makes a feature null and the estimator cannot take that, the feature stays as it was."""
        if input_tags(self.model.estimator).allow_nan and not self.model.has_sql:
            return {}
        fed = [self.program.outputs[position] for position in self._fed_by(names)]
        values = [x for output in fed for x in (output.args[1::2] if output.op == "scatter" else [output])]
        return {x: x.fill_null(self._given(x)) for x in values if x.type in NUMERIC and x.op != "literal"}

    def _given(self, x: Expr) -> Expr:
        """An expression's value for the rows as they are, computed once."""
        if x not in self._known:
            self._known[x] = given(self.batch.values([x])[0], x)
        return self._known[x]

    def shift(self, names: Collection[str], change: Change) -> Floats:
        """How far the change moves a linear model's scores; not at all, where it leaves a row without one."""
        fed = self._fed_by(names)
        return np.nan_to_num(self._added(fed, self._batch(names, change)) - self._added(fed, self.batch))

    def shuffled_feature(self, feature: int, orders: Sequence[Positions]) -> list[Floats]:
        """The predictions with one feature's rows in each order."""
        values = self._matrix[:, [feature]].copy()
        if self.linear is None or not self.is_additive:
            return [self._with_feature(feature, values[order]) for order in orders]
        weights = self.linear.weights[:, feature]
        return [self._from_scores(self._scores + (values[order] - values) * weights) for order in orders]

    def _from_scores(self, scores: Floats) -> Floats:
        """A row that the change leaves without a score keeps the one that it had."""
        buffer, program = self._link
        buffer[:] = np.where(np.isnan(scores), self._scores, scores)
        return self._shaped(run_given(program, self.batch.height))

    def _shaped(self, responses: Floats) -> Floats:
        return responses if self.predicted.ndim == 2 else responses[:, 0]

    def _fed_by(self, names: Collection[str]) -> list[int]:
        return sorted({position for name in names for position in self._fed[name]})

    def _batch(self, names: Collection[str], change: Change) -> Batch:
        def changed(column: Input) -> Value:
            return change(column, self.values(column)) if column.name in names else self.values(column)

        return Batch(self.batch.height, changed, self.batch.tables)

    def _with_feature(self, feature: int, values: Floats) -> Floats:
        before = self._matrix[:, [feature]]
        self._matrix[:, [feature]] = values
        try:
            return self._shaped(assemble.dense(self._from_matrix, self._batch((), always(None, 0))))
        finally:
            self._matrix[:, [feature]] = before

    def _added(self, outputs: Sequence[int], batch: Batch) -> Any:
        """What these outputs add to a linear model's scores. One product of matrices serves any number of classes."""
        assert self.linear is not None
        if not outputs:
            return np.zeros((batch.height, len(self.linear.weights)))
        layout = [self.program.layout[position] for position in outputs]
        features = [feature for start, end, _ in layout for feature in range(start, end)]
        part = Program(tuple(self.program.names[at] for at in features), tuple(output for *_, output in layout))
        return assemble.sparse(part, batch) @ self.linear.weights[:, features].T

    @cached_property
    def _scores(self) -> Floats:
        assert self.linear is not None
        return self._added(range(len(self.program.outputs)), self.batch) + self.linear.intercepts

    @cached_property
    def _link(self) -> tuple[Floats, Program]:
        """A matrix of scores, and the program that gives the predictions for whatever it then holds."""
        buffer = np.empty_like(self._scores)
        return buffer, numbered(self.model.predictor.linked(given_columns(buffer)))

    @cached_property
    def _responses(self) -> list[Expr]:
        return replace(self.model.predictor, features=self.program).responses

    @cached_property
    def _from_matrix(self) -> Program:
        """Gives the predictions for whatever `_matrix` holds when it is run."""
        features = given_features(self._matrix, self.program)
        return numbered(replace(self.model.predictor, features=features).responses)

    @cached_property
    def _matrix(self) -> Floats:
        if not self.program.numeric:
            raise FoldwiseError("Importance by feature needs features that are numbers. Ask for it by column.")
        return np.ascontiguousarray(assemble.dense(self.program, self.batch))


def always(value: float | str | None, height: int) -> Change:
    """The change that gives every row this value."""

    def change(column: Input, _: Value) -> Value:
        if column.type is Type.TEXT:
            return Coded(np.zeros(height, np.int32), pa.array([value], TEXT), distinct=True)
        return np.full(height, np.nan if value is None else value)

    return change


def _in_order(order: Positions, column: Input, value: Value) -> Value:
    return value[order] if isinstance(value, Coded) else take(value, order)
