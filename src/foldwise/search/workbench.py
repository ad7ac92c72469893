"""Fitting steps to the sample, to see what features they would give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from foldwise.engines import assemble
from foldwise.engines.batch import Batch
from foldwise.program.program import Program
from foldwise.program.scope import State
from foldwise.program.statistic import Statistic
from foldwise.program.step import Step
from foldwise.program.values import Positions
from foldwise.recipe.planner import Planner


@dataclass
class _InMemory:
    rows: Batch
    in_memory = True

    def scan(self, statistics: Sequence[Statistic[Any]]) -> list[Any]:
        return [statistic.of_all(self.rows) for statistic in statistics]


class Workbench:
    """Fits steps to the sample alone, so that a candidate is judged by the very code that will compute it."""

    def __init__(self, sample: Batch, order: Positions) -> None:
        self.sample, self.order = sample, order
        self._planner = Planner(_InMemory(sample))  # type: ignore[arg-type]

    def fit(self, steps: Sequence[Step], state: State, columns: Sequence[str]) -> State:
        """The state after the steps, when they see only these columns."""
        features = {name: state.features[name] for name in columns}
        return self._planner.fit(steps, replace(state, features=features, lineage={}, steps=(), notes=()))

    def matrix(self, state: State, without: Sequence[str] = (), most: int | None = None) -> sp.csr_matrix:
        """The features that are ever not zero, or the `most` fullest of them."""
        features = {name: x for name, x in state.features.items() if name not in without}
        matrix = assemble.sparse(Program.of(features), self.sample)[self.order]
        filled = np.bincount(matrix.indices, minlength=matrix.shape[1])
        kept = np.sort(np.argsort(-filled, kind="stable")[: np.count_nonzero(filled)][:most])
        return matrix if len(kept) == matrix.shape[1] else matrix[:, kept]
