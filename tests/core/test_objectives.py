import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from foldwise.engines.sources import open_source
from foldwise.program import objectives
from foldwise.program.builders import from_input
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.program import Program

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.gamma(2, size=(51, 1))
COUNTS = RANDOM.poisson(1, size=(51, 1)).astype(float)
CLASSES = np.eye(3)[RANDOM.integers(3, size=51)]

# Each objective with a target, and scikit-learn's mean of twice its loss.
CASES = [
    (objectives.SquaredError(), AMOUNTS, metrics.mean_squared_error),
    (objectives.AbsoluteError(), AMOUNTS, metrics.mean_absolute_error),
    (objectives.QuantileLoss(0.9), AMOUNTS, lambda y, p: 2 * metrics.mean_pinball_loss(y, p, alpha=0.9)),
    (objectives.Poisson(), COUNTS, metrics.mean_poisson_deviance),
    (objectives.Gamma(), AMOUNTS, metrics.mean_gamma_deviance),
    (objectives.Tweedie(1.3), COUNTS, lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.3)),
    (objectives.BinaryLogLoss(), CLASSES[:, :1], lambda y, p: 2 * metrics.log_loss(y, p)),
    (objectives.MulticlassLogLoss(), CLASSES, lambda y, p: 2 * metrics.log_loss(y, p)),
]


@pytest.mark.parametrize(("objective", "y", "reference"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_the_loss_is_scikit_learns_and_the_derivatives_are_its_own(objective, y, reference):
    scores = np.random.default_rng(1).normal(size=y.shape)
    assert 2 * objective.loss(y, scores).mean() == pytest.approx(reference(y, objective.link.inverse(scores)))
    step = 1e-6 * np.eye(y.shape[1])[0]
    slope = (objective.loss(y, scores + step) - objective.loss(y, scores - step)) / 2e-6
    np.testing.assert_allclose(objective.gradient(y, scores)[:, 0], slope, atol=1e-6)
    if not isinstance(objective, objectives.QuantileLoss):
        curvature = (objective.gradient(y, scores + step) - objective.gradient(y, scores - step)) / 2e-6
        np.testing.assert_allclose(objective.hessian(y, scores)[:, 0], curvature[:, 0], atol=1e-6)
    weights = np.arange(len(y), dtype=float)
    best = np.broadcast_to(objective.baseline(y, weights), y.shape)
    assert all(weights @ objective.loss(y, best) <= weights @ objective.loss(y, best + x * step) for x in (-1e4, 1e4))


@pytest.mark.parametrize("name", objectives.LINKS)
def test_a_link_is_the_same_on_arrays_and_in_a_program(name):
    link, scores = objectives.LINKS[name], np.array([[-900.0, 0.0], [0.5, -2.0], [900.0, 3.0]])
    outputs = link.inverse_expressions([from_input(Input(column, Type.NUMBER)) for column in "ab"])
    source = open_source(pl.DataFrame(scores, ["a", "b"]), {})
    found = source.run(Program(("p", "q"), tuple(outputs)), "numpy", [])
    np.testing.assert_allclose(found, link.inverse(scores), atol=1e-300)
    np.testing.assert_allclose(link.inverse(link.forward(found[1])), found[1])
