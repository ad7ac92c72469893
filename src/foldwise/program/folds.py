"""Folds for cross-fitting. They never depend on labels, on a row's features, or on an engine's own hash."""

from dataclasses import dataclass

import numpy as np

from foldwise.program.builders import bucket, lookup
from foldwise.program.expression import Expr, apply
from foldwise.program.moments import Moments
from foldwise.program.operations import Type
from foldwise.program.quantiles import Quantiles
from foldwise.program.roles import ROW_POSITION
from foldwise.program.scope import Scope
from foldwise.program.statistic import both
from foldwise.program.times import label_time_of, time_of
from foldwise.program.values import Floats

TIME_BLOCKS = 16
# The overall total less a fold's view is that fold's labels. With more folds it comes near to being a row's own label.
MOST_SUPERVISED_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Folds:
    """The folds of a cross-fit. Each training row adds to one cell, and reads one view: the cells it may learn from."""

    cell: Expr
    visible: Floats  # 1 where the view (row) includes the cell (column), otherwise 0
    training_view: Expr
    serving_view: Expr | None  # a position among the last `serving_views` views; None if there is just one
    serving_views: int

    @property
    def cells(self) -> int:
        """The number of cells."""
        return self.visible.shape[1]

    def by_view(self, by_cell: Floats) -> Floats:
        """Sums the last axis over each view's cells. An excluded cell is times 0, so not even its rounding gets in."""
        return by_cell @ self.visible.T

    def lookup(self, position: Expr, by_view: Floats, supervised: bool = True) -> Expr:
        """Each row's entry in a table with a row for each position and a column for each view."""
        served = by_view[:, -1] if self.serving_view is None else by_view[:, -self.serving_views :]
        training = lookup(position, by_view, self.training_view)
        return cross_fit(training, lookup(position, served, self.serving_view), supervised)


def cross_fit(training: Expr, serving: Expr, supervised: bool, outcome: str | None = None) -> Expr:
    """One value for the training rows, in `fit_transform` and for later steps, and another ever after.

    If it is a score that predicts the target, `outcome` is the suffix that names which one. That is not saved.
    """
    return apply("cross_fit", training, serving=serving, supervised=supervised, outcome=outcome)


async def folds_of(scope: Scope, supervised: bool = True) -> Folds:
    """The recipe's folds: time blocks if it has a time, else a hash of the group, the id or the row's position.

    With both time and group, a training row sees earlier blocks of other groups. Without labels the horizon is moot.
    """
    roles = scope.roles
    if roles.time is None:
        return _hashed(scope, roles.group or roles.id, supervised)
    if roles.group is None:
        return await _time_blocks(scope, TIME_BLOCKS, supervised)
    blocks, groups = await _time_blocks(scope, TIME_BLOCKS // 2, supervised), _hashed(scope, roles.group, supervised)
    visible = np.vstack([np.kron(blocks.visible, groups.visible[:-1]), np.kron(blocks.visible, groups.visible[-1:])])
    cell, view = (block * groups.cells + groups.cell for block in (blocks.cell, blocks.training_view))
    return Folds(cell, visible, view, blocks.serving_view, blocks.serving_views)


def identity(scope: Scope, role: str | None) -> Expr:
    """A number that stands for the role's value, or with no role for the row's position."""
    if role is None:
        return ROW_POSITION
    value = scope.column(role)
    return (apply("hash", value) if value.type is Type.TEXT else value.retyped(Type.NUMBER)).fill_null(-0.5)


def draw(identity: Expr, count: int, seed: int) -> Expr:
    """A whole number below `count` for each row, drawn by a seeded hash of its identity."""
    return apply("draw", identity, count=count, seed=seed)


def _hashed(scope: Scope, role: str | None, supervised: bool) -> Folds:
    count = min(scope.roles.folds, MOST_SUPERVISED_FOLDS) if supervised else scope.roles.folds
    fold = draw(identity(scope, role), count, scope.roles.seed)
    return Folds(fold, np.vstack([1 - np.eye(count), np.ones(count)]), fold, None, 1)


async def _time_blocks(scope: Scope, count: int, supervised: bool) -> Folds:
    time = await time_of(scope)
    known = await label_time_of(scope) if supervised else time.retyped(Type.NUMBER)
    time = time.retyped(Type.NUMBER)
    cuts = Quantiles(time, tuple(block / count for block in range(1, count)), lower=True)
    inner, (spread, labels) = await both(cuts, both(Moments(time), Moments(known)))
    starts = np.append(np.unique(inner[inner > spread.min]), np.nextafter(labels.max, np.inf))
    # A row joins the cell in which its label became known, and reads the cells that ended before its own block.
    view = bucket(time, starts)
    return Folds(bucket(known, starts), np.tri(len(starts) + 1, len(starts), -1), view, view, len(starts) + 1)
