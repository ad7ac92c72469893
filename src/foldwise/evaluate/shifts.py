"""Tests of whether new rows differ from the training rows: in a column's bins, or in the mean prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr

from foldwise.evaluate.column_bins import value_labels
from foldwise.evaluate.result import formatted
from foldwise.models.model import Model
from foldwise.models.profile import Profile
from foldwise.program.values import Floats

# A shift must be both large enough to matter and beyond chance, so that neither small nor huge tables cry wolf.
_NULL_SHIFT = 0.05  # in the share of rows that are missing
_UNFAMILIAR_SHIFT = 0.02  # in the share that have a new level, or are out of range
_STABILITY_INDEX = 0.2  # the usual alarm for the population stability index
KINDS_OF_SHIFT = 3  # those above
_COMPARED_LEVELS = 20  # rarer ones share a bin
# The last two of a profile's bins.
_UNFAMILIAR = -2
_NULL = -1


class Shift(NamedTuple):
    """One way in which an input, a feature or the prediction has moved."""

    column: str
    part: str
    kind: str
    size: float | None
    detail: str


def prediction_shifts(model: Model, now: Floats | None) -> Iterator[tuple[Shift, float]]:
    """The move of each mean prediction, with the p-value of Welch's test.

    Only means are compared, because a flexible model's predictions are more spread out on its own training rows.
    """
    if now is None:
        return
    outcome = model.outcome
    names = [f"probability_{label}" for label in outcome.labels] if outcome.task == "multiclass" else ["prediction"]
    for name, then, later in zip(names, model.prediction_sums_.T[-len(names) :], now.T[-len(names) :], strict=True):
        counts, sums, squares = np.array([then, later]).T
        if counts.min() < 2:
            continue
        means = sums / counts
        variances = np.maximum(squares / counts - means**2, 0)
        if not variances[0]:
            continue
        # The wider spread stands for the new rows' own, which a few of them would understate.
        error = np.sqrt(variances[0] / counts[0] + variances.max() / counts[1])
        p_value = 2 * stdtr(counts.min() - 1, -abs(means[1] - means[0]) / error)
        detail = f"the mean is {formatted(float(means[1]), 3)}; it was {formatted(float(means[0]), 3)}"
        yield Shift(name, "prediction", "mean", (means[1] - means[0]) / np.sqrt(variances[0]), detail), p_value


def profile_shifts(profile: Profile, now: Floats, part: str, is_date: bool) -> Iterator[tuple[Shift, float]]:
    """The shifts from a profile's counts to these that are large enough to matter, each with its p-value."""
    then, name = profile.counts, profile.column.name
    before, after = (np.array([counts[_NULL], counts[:_NULL].sum()]) for counts in (then, now))
    if abs(change := _share(after) - _share(before)) >= _NULL_SHIFT:
        detail = f"{_share(after):.1%} are missing; {_share(before):.1%} were"
        yield Shift(name, part, "nulls", change, detail), _p_value(before, after)
    if is_date or not after[1]:
        return  # later rows have later dates

    before, after = (np.array([counts[_UNFAMILIAR], counts[:_UNFAMILIAR].sum()]) for counts in (then, now))
    before += min(profile.borderline, before[1]) * np.array([1, -1])
    if (change := _share(after) - _share(before)) >= _UNFAMILIAR_SHIFT:
        if profile.has_levels:
            kind, what = "unseen levels", "are new or rare levels"
        else:
            kind, what = "range", f"are outside {_span(profile, [profile.lowest, profile.highest])}"
        detail = f"{_share(after):.1%} {what}; {_share(before):.1%} expected"
        yield Shift(name, part, kind, change, detail), _p_value(before, after)

    before, after = (_coarse(counts[:_UNFAMILIAR]) for counts in (then, now))
    if before.sum() and after.sum() and (index := _population_stability(before, after)) >= _STABILITY_INDEX:
        bin = int(np.argmax(after / after.sum() - before / before.sum()))
        old, new = before[bin] / then[:_NULL].sum(), after[bin] / now[:_NULL].sum()
        detail = f"{new:.1%} are {_bin_label(profile, bin)}; {old:.1%} were"
        yield Shift(name, part, "distribution", index, detail), _p_value(before, after)


def _population_stability(before: Floats, after: Floats) -> float:
    old, new = ((counts + 0.5) / (counts + 0.5).sum() for counts in (before, after))
    return float((new - old) @ np.log(new / old))


def stability_index(then: Floats, now: Floats) -> float:
    """The population stability index over every bin, those of unfamiliar values and nulls included."""
    before, after = (np.append(_coarse(counts[:_UNFAMILIAR]), counts[_UNFAMILIAR:]) for counts in (then, now))
    return _population_stability(before[before + after > 0], after[before + after > 0])


def _share(counts: Floats) -> float:
    return float(counts[0] / max(counts.sum(), 1))


def _coarse(counts: Floats) -> Floats:
    return np.append(counts[:_COMPARED_LEVELS], counts[_COMPARED_LEVELS:].sum())


def _p_value(before: Floats, after: Floats) -> float:
    """The p-value of the G-test that both sets of counts come from one distribution."""
    table = np.array([before, after])[:, before + after > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    seen = table > 0
    return float(chdtrc(max(table.shape[1] - 1, 1), 2 * table[seen] @ np.log(table[seen] / expected[seen])))


def _bin_label(profile: Profile, bin: int) -> str:
    if profile.has_levels:
        return repr(profile.levels[bin]) if bin < _COMPARED_LEVELS else "less common levels"
    return _span(profile, [profile.lowest, *profile.edges, profile.highest][bin : bin + 2])


def _span(profile: Profile, bounds: list[float]) -> str:
    # Rounded, because the edge just below a common value stands for that value.
    rounded = [float(f"{round(bound, 300):.14g}") for bound in bounds]
    return " to ".join(dict.fromkeys(value_labels(rounded, profile.column.type)))
