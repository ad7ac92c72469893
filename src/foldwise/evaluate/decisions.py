"""From probabilities to decisions: calibration, lift and thresholds."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.evaluate.curves import Calibration, Lift
from foldwise.evaluate.metrics import curve
from foldwise.evaluate.result import Result, formatted, formatted_probability
from foldwise.models.examples import Examples
from foldwise.program.target import Target
from foldwise.program.values import Floats

_COSTS = re.compile(r"cost:(?:fp=)?(\d*\.?\d+), ?(?:fn=)?(\d*\.?\d+)")


@dataclass(frozen=True, eq=False, repr=False)
class Threshold(Result):
    """The probability from which the positive class is predicted, with what that flags."""

    value: float


def calibration(examples: Examples, predicted: Floats, bins: int) -> Calibration:
    """The predicted and observed means in ranges of the prediction.

    With many classes, they are the top probability and how often it is right.
    """
    observed, claimed = examples.y, predicted
    if examples.outcome.task == "binary":
        claimed = predicted[:, 1]
    elif examples.outcome.classes:
        observed, claimed = examples.y == predicted.argmax(axis=1), predicted.max(axis=1)
    edges = np.unique(np.quantile(claimed, np.arange(1, bins) / bins))
    codes, weight = np.searchsorted(edges, claimed), examples.weights
    total = np.bincount(codes, weight)
    filled = total > 0
    means = [np.bincount(codes, weight * values)[filled] / total[filled] for values in (claimed, observed)]
    gap = np.abs(means[0] - means[1]) @ total[filled] / total.sum()
    frame = pl.DataFrame({"predicted": means[0], "observed": means[1], "rows": np.bincount(codes)[filled]})
    summary = f"Predicted and observed means differ by {formatted(float(gap), 3)} on average."
    return Calibration(summary, frame, examples.outcome.labels)


def lift(examples: Examples, predicted: Floats, bins: int) -> Lift:
    """The precision, recall and lift among the rows with the highest probabilities."""
    _, hits, flagged = _curve(examples, predicted)
    top = np.arange(1, bins + 1) / bins
    recall = np.interp(top, np.append(0, flagged / flagged[-1]), np.append(0, hits / hits[-1]))
    rate = hits[-1] / flagged[-1]
    frame = pl.DataFrame({"top": top, "precision": recall / top * rate, "recall": recall, "lift": recall / top})
    positive = examples.outcome.classes[1]
    summary = f"The top {top[0]:.0%} of rows by probability hold {recall[0]:.0%} of {positive!r}."
    return Lift(summary, frame, examples.outcome.labels[1])


def threshold(examples: Examples, predicted: Floats, rule: str | float) -> Threshold:
    """The threshold at which these very predictions meet the rule."""
    _check_binary(examples.outcome)
    return described_threshold(examples, rule, *threshold_figures(examples, predicted[:, 1], rule))


def threshold_figures(examples: Examples, scores: Floats, rule: str | float) -> tuple[float, dict[str, float]]:
    """The lowest score that the rule flags, and the share flagged, precision, recall and F1 that follow."""
    kind, goal = parse_rule(rule, examples.outcome)
    cuts, hits, false_alarms = curve(examples.y == 1, scores, examples.weights)
    flagged = hits + false_alarms
    with np.errstate(invalid="ignore"):
        precision = np.nan_to_num(hits / flagged)
    figures = {"flagged": flagged / flagged[-1], "precision": precision, "recall": hits / hits[-1]}
    figures["f1"] = 2 * hits / (flagged + hits[-1])
    # The cuts that meet the rule, the best first.
    meeting = {
        "top": np.flatnonzero(figures["flagged"] <= goal)[::-1],
        "recall": np.flatnonzero(figures["recall"] >= goal),
        "precision": np.flatnonzero(precision >= goal)[::-1],
        "f1": figures["f1"].argmax(keepdims=True),
        "": np.flatnonzero(cuts >= goal)[::-1],
    }[kind]
    if costs := _costs(rule):
        false_alarm_cost, miss_cost = costs
        figures["cost"] = (false_alarm_cost * false_alarms + miss_cost * (hits[-1] - hits)) / flagged[-1]
        if not len(meeting):  # flagging no row is then the cheapest course
            return goal, dict.fromkeys(figures, 0.0) | {"cost": float(miss_cost * hits[-1] / flagged[-1])}
    if not len(meeting):
        raise FoldwiseError(f"No threshold meets {rule!r} and flags any of the validation rows.")
    cut = float(cuts[meeting[0]]) if kind else goal
    return cut, {name: float(values[meeting[0]]) for name, values in figures.items()}


def described_threshold(examples: Examples, rule: str | float, value: float, figures: dict[str, float]) -> Threshold:
    """A threshold and its figures as a sentence and a table."""
    summary = (
        f"Predicting {examples.outcome.classes[1]!r} from probability {formatted_probability(value)} "
        f"flags {figures['flagged']:.1%} of "
        f"rows, with precision {figures['precision']:.1%} and recall {figures['recall']:.1%}."
    )
    if "cost" in figures:
        summary += f" Mistakes cost {figures['cost']:.3g} a row."
    return Threshold(summary, pl.DataFrame([{"rule": str(rule), "threshold": value, **figures}]), value)


def fixed_threshold(rule: str | float | None) -> float | None:
    """The probability, if the rule is a plain one that no data is needed for."""
    if rule is None:
        return None
    kind, goal = _parsed(rule)
    return None if kind else goal


def parse_rule(rule: str | float, outcome: Target) -> tuple[str, float]:
    """The kind of goal, which is empty for a plain probability, and its share."""
    _check_binary(outcome)
    return _parsed(rule)


def _parsed(rule: str | float) -> tuple[str, float]:
    if rule == "f1":
        return "f1", 0.0
    if (costs := _costs(rule)) is not None:
        return "", costs[0] / sum(costs)  # from this probability, a miss costs more on average than a false alarm
    kind, _, amount = str(rule).rpartition(":")
    try:
        goal = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
    except ValueError:
        goal = np.nan
    if kind not in ("top", "recall", "precision", "") or not 0 < goal <= 1:
        raise FoldwiseError(
            f"A threshold is top:10%, recall:0.8, precision:0.9, f1, cost:fp=1,fn=5 or a probability, not {rule!r}."
        )
    return kind, goal


def is_cost_rule(rule: str | float | None) -> bool:
    """Whether the rule gives the costs of a false positive and a false negative."""
    return _costs(rule) is not None


def _costs(rule: str | float | None) -> tuple[float, float] | None:
    """The costs of a false positive and of a false negative, in whichever order the rule gives them."""
    found = _COSTS.fullmatch(re.sub(r"(fn=[^,]*), ?(fp=.*)", r"\2,\1", str(rule)))
    costs = (float(found[1]), float(found[2])) if found else None
    return costs if costs and min(costs) > 0 else None


def _curve(examples: Examples, predicted: Floats) -> tuple[Floats, Floats, Floats]:
    _check_binary(examples.outcome)
    probabilities, hits, false_alarms = curve(examples.y == 1, predicted[:, 1], examples.weights)
    return probabilities, hits, hits + false_alarms


def _check_binary(outcome: Target) -> None:
    if outcome.task != "binary":
        raise FoldwiseError(f"Thresholds and lift are for a binary target, and this task is {outcome.task}.")
