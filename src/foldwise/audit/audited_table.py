"""The table under audit: all of its labelled rows, and the sample that most checks read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

import numpy as np
import polars as pl

from foldwise.audit.columns import Column, is_auditable, read_column
from foldwise.audit.measures import audit_generator
from foldwise.engines.frames import to_polars, to_series
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.binning import commonest
from foldwise.program.polars_columns import holds_numbers
from foldwise.program.roles import Task
from foldwise.program.target import Target

# The sample has about so many cells, within these limits on its rows.
_MOST_CELLS = 3_000_000
_LEAST_ROWS = 3_000
_MOST_ROWS = 20_000
_LEAST_ROWS_A_CLASS = 300  # that it takes, if the table has them
MOST_CLASSES = 100  # checks that go through the classes one by one skip a target of more
_TASKS = get_args(Task)


@dataclass(eq=False)
class AuditedTable:
    """The labelled rows of a table with their roles. `whole_target` has every row, and `target` the sampled ones."""

    frame: pl.DataFrame
    whole_target: Column
    has_classes: bool
    time: str | None = None
    group: str | None = None
    id: str | None = None
    seed: int = 0
    _whole: dict[str, Column] = field(default_factory=dict)

    def random(self) -> np.random.Generator:
        """A fresh generator, so that no check's result depends on which others ran."""
        return audit_generator(self.seed)

    @cached_property
    def rows(self) -> np.ndarray:
        """The sampled rows, in order. Rare classes get more than their share, or the sample could miss them."""
        total = self.frame.height
        size = int(np.clip(_MOST_CELLS // max(self.frame.width, 1), _LEAST_ROWS, _MOST_ROWS))
        if total <= size:
            return np.arange(total)
        chance = size / total
        target = self.whole_target
        if self.has_classes and target.levels <= MOST_CLASSES:
            chance = np.maximum(chance, _LEAST_ROWS_A_CLASS / target.counts[target.codes])
        return np.flatnonzero(self.random().random(total) < chance)

    @cached_property
    def target(self) -> Column:
        """The target in the sampled rows."""
        return self.whole_target.take(self.rows)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The sample of every column that can be read, roles included."""
        return {series.name: read_column(series) for series in self.frame[self.rows] if is_auditable(series.dtype)}

    @cached_property
    def features(self) -> list[Column]:
        """The sampled columns that vary and that a model would see."""
        return [
            column
            for name, column in self.columns.items()
            if name not in (self.time, self.group, self.id) and np.count_nonzero(column.counts) > 1
        ]

    @cached_property
    def numbers(self) -> list[Column]:
        """Those of the features that hold numbers."""
        return [column for column in self.features if column.is_number and column.levels > 1]

    def whole(self, name: str) -> Column:
        """A column at full length, for the checks that replay a calculation."""
        if len(self.rows) == self.frame.height:
            return self.columns[name]
        if name not in self._whole:
            self._whole[name] = read_column(self.frame[name])
        return self._whole[name]

    def outcomes(self, target: Column, most: int = 10) -> list[np.ndarray]:
        """The target as numbers that can be averaged: itself, or an indicator for each of the commonest classes."""
        if not self.has_classes:
            return [target.values]
        codes = [2] if target.levels == 2 else commonest(target.counts, min(most, target.levels))
        return [(target.codes == code).astype(float) for code in codes]


def read_audited_table(
    X: Any,
    y: Any,
    *,
    task: Task | None = None,
    time: str | None = None,
    group: str | None = None,
    id: str | None = None,
    seed: int = 0,
) -> AuditedTable:
    """Checks the input, and makes an `AuditedTable` of the rows that have a label."""
    frame = to_polars(X)
    roles = {"y": y if isinstance(y, str) else None, "time": time, "group": group, "id": id}
    for role, name in roles.items():
        if name is not None and name not in frame.columns:
            raise FoldwiseError(f"audit: {role}={name!r} is not a column.{did_you_mean(str(name), frame.columns)}")
        if name is not None and role != "y" and (name == roles["y"] or not is_auditable(frame[name].dtype)):
            raise FoldwiseError(f"audit: {role}={name!r} must be a column of plain values, other than the target.")
    labels = frame[y] if isinstance(y, str) else to_series(y)
    if len(labels) != frame.height:
        raise FoldwiseError(f"audit: X has {frame.height:,} rows, but y has {len(labels):,}.")
    target, has_classes = _read_target(labels.alias(labels.name or "target"), task)
    frame = frame.drop(y) if isinstance(y, str) else frame
    if not frame.width:
        raise FoldwiseError("audit: the table has no columns besides the target.")
    if not target.present.all():
        frame, target = frame.filter(target.present), target.take(target.present)
    audited = AuditedTable(frame, target, has_classes, time, group, id, seed)
    if time and audited.columns[time].is_text:
        raise FoldwiseError(f"audit: time={time!r} must hold numbers, or dates in one unambiguous format.")
    return audited


def _read_target(labels: pl.Series, task: Task | None) -> tuple[Column, bool]:
    if task not in (None, *_TASKS):
        raise FoldwiseError(f"audit: task={task!r} is unknown.{did_you_mean(str(task), _TASKS)}")
    if not is_auditable(labels.dtype):
        raise FoldwiseError(f"audit: the target {labels.name!r} must hold numbers or class labels.")
    is_label = not (holds_numbers(labels) or labels.dtype.is_temporal())
    target = Column(labels.cast(pl.String)) if is_label and task != "regression" else read_column(labels)
    if target.levels < 2:
        raise FoldwiseError(f"audit: the target {labels.name!r} needs at least two different values.")
    if task == "regression" and target.is_text:
        raise FoldwiseError(f"audit: task='regression' needs numbers, but the target {labels.name!r} holds text.")
    values = target.series if target.is_text else pl.Series(target.values)
    # Pooling several classes against a positive one is the model's business: each class can be given away.
    outcome = Target.of(values.filter(target.present), "multiclass" if task == "binary" else task, None, None)
    return target, outcome.task != "regression"
