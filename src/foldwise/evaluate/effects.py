"""What each input column does to a linear model's score, whichever features it was turned into."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from foldwise.engines.batch import Batch
from foldwise.evaluate.cells import value_labels
from foldwise.evaluate.result import Result
from foldwise.program.builders import read
from foldwise.program.expression import Expr
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.values import Floats, Levels, encode, plain
from foldwise.recipe.linear import Linear
from foldwise.recipe.outcome import Outcome
from foldwise.recipe.profile import codes_of

_QUANTILES = np.array([0.5, 0.05, 0.25, 0.75, 0.95])  # the reference comes first
_MOST_LEVELS = 8
_LEAST_SHARE = 0.005


def effects_of(linear: Linear, batch: Batch, outcome: Outcome, time: str | None) -> Result:
    """Each column's common values against its median or its commonest level, the most influential column first."""
    parts: dict[tuple[str, ...], list[list[Expr]]] = defaultdict(list)
    for output, by_score in zip(linear.program.outputs, linear.parts(), strict=True):
        # An encoding that changes with time is still that column's own.
        parts[tuple(name for name in output.sources if name != time) or output.sources].append(by_score)
    found, codes = [], codes_of(linear.program)
    for column in linear.program.inputs:
        for score, own in enumerate(zip(*parts.get((column.name,), ()), strict=True)):
            added: Any = sum(map(plain, batch.values(own)))
            of_class = [outcome.labels[score + 1]] if outcome.task == "multiclass" else []
            found.append((np.std(added), [(*of_class, *row) for row in _contrasts(column, batch, added, codes)]))
    schema: Any = {"class": str} if outcome.task == "multiclass" else {}
    schema |= {"column": str, "value": str, "against": str, "effect": float}
    rows = [row for _, rows in sorted(found, key=lambda entry: -entry[0]) for row in rows]
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    summary = "How the score moves from each column's usual value, with the other columns held fixed."
    summary += " Terms made of several columns are not counted." * any(len(names) > 1 for names in parts)
    return Result(summary, frame.with_columns(odds_ratio=pl.col("effect").exp()) if outcome.classes else frame)


def _contrasts(column: Input, batch: Batch, added: Floats, codes: set[str]) -> list[tuple[str, str, str, float]]:
    coded = encode(batch.kept(read(column)))
    levels, counts = Levels((coded.levels,)), np.bincount(coded.codes, minlength=len(coded.levels))
    common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    chosen = common[counts[common] >= min(_LEAST_SHARE * batch.height, counts.max())]
    is_ordered = column.type is not Type.TEXT and column.name not in codes
    if is_ordered and (known := np.flatnonzero(~np.isnan(coded.levels))).size:
        order = known[np.argsort(coded.levels[known])]
        at = order[np.searchsorted(np.cumsum(counts[order]), _QUANTILES * counts[order].sum())]
        extra = chosen if len(known) <= 2 else chosen[np.isnan(coded.levels[chosen])]
        chosen = np.array(list(dict.fromkeys([*at, *extra])))
    means = np.bincount(coded.codes, added, len(counts))[chosen] / counts[chosen]
    reference, *labels = value_labels(levels.take(chosen).keys, column.type)
    return [
        (column.name, text, reference, round(mean - means[0], 12)) for text, mean in zip(labels, means[1:], strict=True)
    ]
