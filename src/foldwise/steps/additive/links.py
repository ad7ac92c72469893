"""How an additive model's score becomes a prediction and a loss, for each task. The last axis is the outcome."""

import numpy as np
from scipy import special

from foldwise.program.roles import Task
from foldwise.program.target import Target
from foldwise.program.values import Floats


def outcomes_of(target: Target, values: Floats) -> Floats:
    """One column, or for multiclass an indicator of each class."""
    if target.task == "multiclass":
        return (values[:, None] == np.arange(len(target.classes))).astype(np.float64)
    return values[:, None]


def expected(task: Task, scores: Floats) -> Floats:
    if task == "regression":
        return scores
    return special.expit(scores) if task == "binary" else special.softmax(scores, axis=-1)


def losses(task: Task, scores: Floats, outcomes: Floats) -> Floats:
    """Squared error or log loss."""
    if task == "regression":
        return np.square(scores - outcomes)[..., 0]
    total = np.logaddexp(0, scores[..., 0]) if task == "binary" else special.logsumexp(scores, axis=-1)
    return total - (scores * outcomes).sum(axis=-1)
