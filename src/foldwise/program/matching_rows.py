"""A few of the rows that meet a condition."""

from collections.abc import Sequence

import numpy as np

from foldwise.program.expression import Expr
from foldwise.program.row_samples import spaced_rows
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Plain, concatenate, plain, take


class MatchingRows(Statistic[list[Plain]]):
    """Rows that meet a condition, evenly spaced if there are too many. Unlike a sample, it needs no id on Spark."""

    columns: tuple[Expr, ...]
    condition: Expr
    most: int

    def summarise(self, rows: Rows) -> list[Plain]:
        found = np.flatnonzero(rows.numbers(self.condition))
        kept = rows.take(found[spaced_rows(len(found), self.most)])
        return [plain(value) for value in kept.values(self.columns)]

    def merge(self, parts: Sequence[list[Plain]]) -> list[Plain]:
        columns = [concatenate(column) for column in zip(*parts, strict=True)]
        return [take(column, spaced_rows(len(column), self.most)) for column in columns]
