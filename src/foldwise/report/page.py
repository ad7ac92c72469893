"""report.html: one file with no scripts and nothing to fetch. The templates draw the plots, as SVG."""

import math
from collections import defaultdict
from functools import cache
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined

from foldwise.evaluate.result import spelt
from foldwise.report.axis import Axis, is_known
from foldwise.report.contents import Contents, Rows

_METRICS = {
    "auc": ("AUC", "How often a row of the class is ranked above a row outside it; 0.5 is chance."),
    "average_precision": ("average precision", "The precision, averaged over every level of recall."),
    "log_loss": ("log loss", "How surprised the model is by the true class."),
    "brier": ("Brier score", "The mean squared error of the probabilities."),
    "accuracy": ("accuracy", "The share of rows given the right class."),
    "balanced_accuracy": ("balanced accuracy", "The share of each class's rows that are recognised, averaged."),
    "f1": ("F1", "The harmonic mean of precision and recall."),
    "rmse": ("RMSE", "The typical error in the target's units, with large errors counting more."),
    "mae": ("MAE", "The mean error in the target's units."),
    "r2": ("R²", "The share of the target's variance that is explained."),
}
_MOST_PLACES = 6
_LEAST_LEVEL_ROWS = 10


def render(contents: Contents) -> str:
    derived = {"lanes": _lanes(contents), "shapes": _shapes(contents), "file_name": PurePath(contents.source).name}
    return _environment().get_template("page.html").render(vars(contents) | derived)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("foldwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is drawn once, so folding its constants costs more than it saves
    )
    environment.globals |= {"Axis": Axis, "zip": zip}
    environment.tests["known"] = is_known
    environment.filters |= {
        "spelt": spelt,
        "rounded": _rounded,
        "share": lambda value: f"{value:.1%}" if is_known(value) else "",
        "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
        "metric_name": lambda metric: _METRICS.get(metric, (metric, ""))[0],
        "metric_meaning": lambda metric: _METRICS.get(metric, (metric, ""))[1],
        "starts": _starts,
        "pluck": lambda rows, *keys: [row[key] for row in rows for key in keys],
    }
    return environment


def _rounded(value: float | None, error: float | None) -> str:
    """To the place of the error's second digit, so that a score claims no more precision than it has."""
    if not (is_known(value) and is_known(error) and error >= 10**-_MOST_PLACES):
        return spelt(value)
    return f"{value:z,.{max(1 - math.floor(math.log10(error)), 0)}f}"


def _starts(cells: Rows) -> list[str]:
    """The first value of each range. A moment shows its day, or its time of day if days repeat."""
    starts = [cell["values"].split(" to ")[0].split(" ") for cell in cells]
    days = [start[0] for start in starts]
    return days if len(set(days)) == len(days) else [start[-1] for start in starts]


def _shapes(contents: Contents) -> Rows:
    """Without the levels whose average is mostly noise. A column of names or free text has no others."""
    shapes = []
    for shape in contents.shapes:
        cells = [cell for cell in shape["cells"] if shape["ordered"] or cell["rows"] >= _LEAST_LEVEL_ROWS]
        if len(cells) > 1:
            shapes.append({**shape, "cells": cells})
    return shapes


def _lanes(contents: Contents) -> Rows:
    """The columns that feed the model, grouped by the kinds of step that they pass through."""
    order = {name: place for place, name in enumerate(dict.fromkeys(step["step"] for step in contents.steps))}
    lanes = defaultdict(list)
    for row in contents.treatments:
        if row["features"]:
            lanes[tuple(sorted(row["steps"], key=lambda name: order.get(name, len(order))))].append(row["column"])
    return [{"steps": steps, "columns": columns} for steps, columns in lanes.items()]
