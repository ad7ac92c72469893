"""Finding the features from which boosting can start: those that `AdditiveScore` made for the same target."""

import numpy as np

from foldwise.models.training import Training
from foldwise.program.objectives import LogLink, objective_named
from foldwise.program.target import Target

HeadStart = tuple[tuple[int, float], ...]  # for each of the trees' scores, a feature's position and its weight


def additive_scores(training: Training) -> dict[str, int]:
    """The position of each feature that is an `AdditiveScore` as it was made, by the suffix that names its outcome."""
    layout = training.program.layout
    return {outcome: start for start, _, x in layout if (outcome := x.params.get("outcome")) is not None}


def head_start(training: Training, objective_name: str | None, share: float) -> HeadStart:
    """This share of the additive score of each outcome, or nothing unless each has one on the trees' own scale."""
    # With a time, the early rows' scores come from few rows, and the trees would learn to correct those.
    if not share or training.is_relative or training.recipe.time is not None:
        return ()
    target, positions = training.examples.outcome, additive_scores(training)
    if target.task == "multiclass":
        in_order = np.argsort(training.ranks)[np.unique(training.y)]
        suffixes = [f"_{target.labels[position]}" for position in in_order]
    else:
        suffixes = [_suffix(target, objective_name)]
    has_a_score_each = target.task != "multiclass" or len(suffixes) > 2
    if not (has_a_score_each and set(suffixes) <= positions.keys()):
        return ()
    # The additive score is of the positive class, and the trees' of the one that sorts last.
    sign = -1 if target.task == "binary" and training.ranks[1] == 0 else 1
    return tuple((positions[suffix], sign * float(share)) for suffix in suffixes)


def _suffix(target: Target, objective_name: str | None) -> str:
    """That of the score which has the trees' link. No score has "_identity"."""
    link = objective_named(objective_name).link if objective_name else target.objective.link
    if link is target.objective.link:
        return ""
    return "_log" if isinstance(link, LogLink) else "_identity"
