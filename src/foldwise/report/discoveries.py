"""What the search discovered, for the report: each feature in words, and the target along it."""

import copy
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from foldwise.errors import FoldwiseError
from foldwise.evaluate.column_bins import ColumnBins
from foldwise.evaluate.mistakes import averaged_target, bin_means
from foldwise.evaluate.result import Records, formatted
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.step import Step
from foldwise.program.values import label
from foldwise.steps.additive.score import AdditiveScore
from foldwise.steps.branches import Branches
from foldwise.steps.categories.onehot import OneHot
from foldwise.steps.missing.impute import Impute
from foldwise.steps.numbers.products import Interact
from foldwise.steps.numbers.scale import Scale
from foldwise.steps.numbers.spline import Spline
from foldwise.steps.text.embed import Embed
from foldwise.steps.text.tfidf import Tfidf

_PICTURED = 6  # discoveries that get a chart
_MOST_ROWS = 20_000  # that the charts are drawn from
_LEAST_BIN_ROWS = 10  # the average of fewer is mostly noise
_ACROSS = 8  # ranges or levels of an interaction's first column
_GROUPS = 3  # and of its second
# From the first of these steps on, columns are encoded for the model and no longer hold readable values.
_ENCODERS = (AdditiveScore, Embed, Impute, Interact, OneHot, Scale, Spline, Tfidf)


def about_discoveries(model: Model, examples: Examples) -> Records:
    """The `discoveries` field of `Contents`, for a model that was fitted on these examples."""
    found = model.recipe.discoveries().filter(pl.col("kind") != "score").to_dicts()
    if not found:
        return []
    sample = examples.sample(_MOST_ROWS)
    columns = _readable_columns(model, sample, {name for row in found for name in row["variables"]})
    described: Records = []
    for row in found:
        names = row["variables"][:2]
        is_pictured = sum(bool(done["shape"]) for done in described) < _PICTURED and set(names) <= columns.keys()
        shape = _shape([columns[name] for name in names], sample) if is_pictured else None
        words = f"This is {row['words']}." + (_range_of(shape, row["kind"] == "formula") if shape else "")
        described.append({key: row[key] for key in ("formula", "gain", "sources")} | {"words": words, "shape": shape})
    return described


def _readable_columns(model: Model, examples: Examples, wanted: set[str]) -> dict[str, pl.Series]:
    """The table's columns and those made from them. A target encoding is cross-fitted, so it flatters no picture."""
    columns = {column.name: column for column in examples.frame}
    columns |= {f"{name}_epoch_days": column for name, column in columns.items() if column.dtype.is_temporal()}
    if wanted <= columns.keys():
        return columns
    steps = list(takewhile(lambda step: not isinstance(step, _ENCODERS), _searched_steps(model)))
    recipe = copy.copy(model.recipe).set_params(steps=steps, output="polars")
    try:
        made = recipe.fit_transform(*examples.for_recipe())
    except FoldwiseError:
        return columns  # a sample may lack a class or a period that a step needs, which must not cost the run
    rounded = made.with_columns(cs.float().round_sig_figs(4))  # so that the ends of ranges are short
    return {column.name: column for column in rounded} | columns


def _searched_steps(model: Model) -> Iterator[Step]:
    """The recipe's steps. Of a blend's branches, they follow the one that has the most discovered steps."""
    names = set(model.recipe.discoveries()["name"])
    for step in model.recipe.fitted_.steps:
        if isinstance(step, Branches):
            yield from max(step.branches.values(), key=lambda steps: sum(inner.name in names for inner in steps))
        else:
            yield step


def _shape(columns: list[pl.Series], examples: Examples) -> dict[str, Any] | None:
    """The mean target in each range or level of one column, or of a pair."""
    if len(columns) == 1:
        across, groups = ColumnBins.of(columns[0]), ColumnBins(np.zeros(len(examples), np.intp), [""], is_ordered=False)
    else:
        # The column with more values goes across, and of two with equally many, the one of numbers.
        columns = sorted(columns, key=lambda x: (min(x.n_unique(), _ACROSS), x.dtype.is_numeric()), reverse=True)
        across, groups = ColumnBins.of(columns[0], _ACROSS, _ACROSS), ColumnBins.of(columns[1], _GROUPS, _GROUPS)
    pairs = [(values, group) for values in across.labels for group in groups.labels]
    crossed = ColumnBins(across.codes * len(groups.labels) + groups.codes, [values for values, _ in pairs], False)
    observed, measure, _ = averaged_target(examples, crossed)
    rows, means = crossed.sums(), bin_means(examples, crossed, observed)
    bins = [
        {"values": values, "group": group, "rows": int(rows[bin]), "observed": float(means[bin])}
        for bin, (values, group) in enumerate(pairs)
        if rows[bin] >= _LEAST_BIN_ROWS and group != label(None)
    ]
    if len(bins) < 2:
        return None
    names = [column.name for column in columns]
    return {"columns": names, "ordered": across.is_ordered, "measure": measure, "cells": bins}


def _range_of(shape: dict[str, Any], is_new_column: bool) -> str:
    """A sentence on where the target is lowest and highest."""

    def place(bin: dict[str, Any]) -> str:
        pairs = zip(shape["columns"], (bin["values"], bin["group"]), strict=False)
        return " and ".join(f"{'it' if is_new_column else name} is {formatted(values)}" for name, values in pairs)

    low, high = (pick(shape["cells"], key=lambda bin: bin["observed"]) for pick in (min, max))
    return f" The {shape['measure']} is lowest where {place(low)}, and highest where {place(high)}."
