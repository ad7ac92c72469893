"""Filling missing numbers by regressing each column on the others, in turn."""

from collections.abc import Iterator

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import weighted_sum
from foldwise.program.limits import check_whole
from foldwise.program.operations import NUMERIC
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, numeric
from foldwise.program.step import Step
from foldwise.program.values import Floats
from foldwise.steps.missing.number_sample import MAX_SAMPLE_ROWS, NumberSample, sample_numbers

MAX_COLUMNS = 200
MAX_ROUNDS = 100
PENALTY = 1.0
TOLERANCE = 1e-3  # rounds end when no fill moves by this many standard deviations


class IterativeImpute(Step):
    """Fills nulls with the column's mean, then refines each column in turn by a ridge regression on the others.

    Fills stay within the column's training range. Only the coefficients are kept, and no training rows.

    The most complete column goes first, and rounds end once no fill moves by 0.001 standard deviations. It takes up to
    200 columns. Each round adds a regression for each column to the SQL, so use few rounds for a database.

    Args:
        rounds: The most passes over the columns.
        max_rows: With more training rows than this, the regressions learn from a seeded sample.

    Examples:
        >>> table = pl.DataFrame({"x": [1, 2, 3, 4], "y": [10, 20, None, 40]})
        >>> features = fw.Recipe([fw.IterativeImpute()]).fit_transform(table)
        >>> features.select(pl.all().round(2)).to_dict(as_series=False)
        {'x': [1.0, 2.0, 3.0, 4.0], 'y': [10.0, 20.0, 28.59, 40.0]}
    """

    columns: Columns = numeric()
    rounds: int = 10
    max_rows: int = 200_000

    def check(self) -> None:
        check_whole("rounds", self.rounds, 1, MAX_ROUNDS)
        check_whole("max_rows", self.max_rows, 1, MAX_SAMPLE_ROWS)

    async def fit(self, scope: Scope) -> None:
        if not (columns := scope.select(self.columns, NUMERIC)):
            return
        if len(columns) > MAX_COLUMNS:
            raise FoldwiseError(f"{len(columns):,} columns is past the limit of {MAX_COLUMNS}. Select fewer")
        rows, given = await sample_numbers(columns, self.max_rows, scope), list(columns.values())
        filled = [x.fill_null(mean) for x, mean in zip(given, rows.means, strict=True)]
        regressions = list(_regressions(rows, self.rounds))
        for column, weights, constant in regressions:
            slopes = weights * rows.deviations[column] / rows.deviations
            constant = rows.means[column] + constant * rows.deviations[column] - slopes @ rows.means
            used = np.flatnonzero(slopes)
            guess = weighted_sum([filled[other] for other in used], slopes[used], constant)
            filled[column] = given[column].fill_null(guess.clip(rows.lowest[column], rows.highest[column]))
        for name, value in zip(columns, filled, strict=True):
            scope.note(name, rounds=len(regressions) // len(columns))
            scope.replace(name, value)


def _regressions(rows: NumberSample, rounds: int) -> Iterator[tuple[int, Floats, float]]:
    """Each column's weights and constant, in standard units. Cross-products are updated from its null rows alone."""
    gaps = [np.flatnonzero(np.isnan(column)) for column in rows.matrix.T]
    table = np.ones((len(rows.matrix), len(gaps) + 1))
    table[:, :-1] = np.nan_to_num((rows.matrix - rows.means) / rows.deviations)
    lowest, highest = ((bound - rows.means) / rows.deviations for bound in (rows.lowest, rows.highest))
    products, penalties = table.T @ table, np.diag([PENALTY] * len(gaps) + [0.0])
    for _ in range(rounds):
        moved = 0.0
        for column in sorted(range(len(gaps)), key=lambda column: len(gaps[column])):
            lacking = table.take(gaps[column], axis=0)
            weights, others = np.zeros(len(products)), np.arange(len(products)) != column
            if lowest[column] < highest[column]:
                known = products - lacking.T @ lacking + penalties
                weights[others] = np.linalg.solve(known[others][:, others], known[others, column])
            fills = np.clip(lacking @ weights, lowest[column], highest[column])
            change = fills - lacking[:, column]
            table[gaps[column], column] = fills
            products[column] += change @ lacking
            products[column, column] += change @ fills
            products[:, column] = products[column]
            moved = max(moved, np.abs(change).max(initial=0))
            yield column, weights[:-1], weights[-1]
        if moved < TOLERANCE:
            return
