"""A penalised linear model, cross-validated exactly, that can try a block of columns without being refitted.

Each split keeps the Cholesky factor of its penalised Gram matrix. A new block borders that factor, so a trial costs one
triangular solve a split. Classes are fitted by weighted least squares, as one Newton step from the current model.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy import linalg

from foldwise.program.values import Floats
from foldwise.search.problem import Problem
from foldwise.steps.additive.links import expected, losses

PENALTIES = np.logspace(-1, 4, 21)
MIN_EVIDENCE = 5.0  # the log of a Bayes factor; the best of many useless blocks often comes near it
_FIRST_ITERATIONS = 4
_MIN_CURVATURE, _MIN_NOISE = 1e-3, 1e-4
_SOFTMAX_DAMPING = 1.5  # classes share one curvature, which must be near the largest of theirs
_INTERCEPT = 100.0  # so large that its penalty is negligible


@dataclass(frozen=True, eq=False)
class _Fit:
    factor: Floats
    coefficients: Floats


@dataclass(frozen=True, eq=False)
class _Border:
    """The rows that a block adds to a split's Cholesky factor, and all the coefficients with it."""

    left: Floats
    corner: Floats
    coefficients: Floats


@dataclass(frozen=True, eq=False)
class Trial:
    block: sp.csr_matrix
    penalty: float
    gain: float  # the share by which the out-of-fold loss fell
    certainty: float  # that gain in standard errors
    borders: list[_Border]
    scores: Floats

    @property
    def rising(self) -> bool:
        """Whether the block's columns raise the scores of their own outcomes."""
        return bool(np.trace(self.borders[-1].coefficients[-self.block.shape[1] :]) > 0)


class Ridge:
    """`scores` are out of fold. The last of the `fits` is on all rows."""

    def __init__(self, problem: Problem, base: sp.csr_matrix) -> None:
        self.problem = problem
        self._set_design(sp.hstack([np.full((problem.height, 1), _INTERCEPT), base], format="csr"))
        self.penalties = np.full(self.design.shape[1], 10.0)
        self.noise = 1.0
        scores = np.zeros_like(problem.outcomes)
        for iteration in range(_FIRST_ITERATIONS):
            if not iteration or problem.task != "regression":
                grams = self._linearise(scores)
            scores = self._learn_penalty(grams.sum(axis=0))
        self._solve(grams)

    @property
    def residuals(self) -> Floats:
        """Weighted and out of fold, with zeros for rows that no split scores."""
        return (self.problem.outcomes - expected(self.problem.task, self.scores)) * self.problem.scored[:, None]

    def gain_over_constant(self) -> tuple[float, float]:
        """The share by which the loss is below that of the mean outcome, and that in standard errors."""
        problem = self.problem
        mean = np.average(problem.outcomes, axis=0, weights=problem.weights)
        if problem.task != "regression":
            mean = np.log(mean / (1 - mean) if problem.task == "binary" else mean + 1e-300)
        constant = np.broadcast_to(mean, problem.outcomes.shape)
        return problem.improvement(*(losses(problem.task, x, problem.outcomes) for x in (constant, self.scores)))

    def relinearise(self) -> None:
        """Takes another Newton step, after blocks were added."""
        if self.problem.task != "regression":
            self._solve(self._linearise(self.design @ self.fits[-1].coefficients))

    def evidence(self, block: sp.csr_matrix) -> float:
        """The log of the Bayes factor for adding the block, which takes a fraction of the time of a trial."""
        return self._best_penalty(*self._unexplained(self._products(block), -1)[1:])[1]

    def trial(self, block: sp.csr_matrix) -> Trial | None:
        """What the block would gain under the penalty that the evidence favours, or None if the evidence is weak."""
        products = self._products(block)
        on_all = self._unexplained(products, -1)
        penalty, evidence = self._best_penalty(*on_all[1:])
        if evidence < MIN_EVIDENCE:
            return None
        remainders = [*(self._unexplained(products, split) for split in range(len(self.fits) - 1)), on_all]
        borders = [_border(fit, *rest, penalty) for fit, rest in zip(self.fits, remainders, strict=True)]
        coefficients, width = [border.coefficients for border in borders], self.design.shape[1]
        scores = self._out_of_fold(self.design, [x[:width] for x in coefficients])
        scores += self._out_of_fold(block, [x[width:] for x in coefficients])
        before, after = (losses(self.problem.task, x, self.problem.outcomes) for x in (self.scores, scores))
        return Trial(block, penalty, *self.problem.improvement(before, after), borders, scores)

    def accept(self, trial: Trial) -> None:
        old, new = self.design.shape[1], trial.block.shape[1]
        for split, border in enumerate(trial.borders):
            factor = np.zeros((old + new, old + new), order="F")
            factor[:old, :old], factor[old:, :old] = self.fits[split].factor, border.left.T
            factor[old:, old:] = border.corner
            self.fits[split] = _Fit(factor, border.coefficients)
        self._set_design(sp.hstack([self.design, trial.block], format="csr"))
        self.penalties = np.append(self.penalties, np.full(new, trial.penalty))
        self.scores = trial.scores
        if self.problem.task == "regression":
            self.noise = np.clip(
                np.square(self.residuals).sum() / np.square(self.problem.scored).sum(), _MIN_NOISE, self.noise
            )

    def _products(self, block: sp.csr_matrix) -> list[Floats]:
        """For each part, the block's weighted products with the design, with itself and with the response."""
        products = []
        for rows, design in zip(self.problem.parts, self._parts, strict=True):
            own = block[rows]
            left = own.T.tocsr()
            left.data = left.data * self.curvature[rows][left.indices]
            products.append(((left @ design).toarray(), (left @ own).toarray(), left @ self._response[rows]))
        return [np.stack(by_part) for by_part in zip(*products, strict=True)]

    def _unexplained(self, products: list[Floats], split: int) -> tuple[Floats, Floats, Floats]:
        """The block's border of a split's factor, and its Gram matrix and response once the design is taken out."""
        between, within, total = (np.tensordot(self.problem.trains[split], x, 1) for x in products)
        left = _forward(self.fits[split].factor, between.T)
        return left, within - left.T @ left, total - between @ self.fits[split].coefficients

    def _set_design(self, design: sp.csr_matrix) -> None:
        self.design, self._parts = design, [design[rows] for rows in self.problem.parts]

    def _linearise(self, scores: Floats) -> Floats:
        """Sets up the least-squares problem of a Newton step from these scores, and gives each part's Gram matrix."""
        problem = self.problem
        mean = expected(problem.task, scores)
        curvature = np.ones(problem.height)
        if problem.task != "regression":
            damping = _SOFTMAX_DAMPING if problem.task == "multiclass" else 1
            curvature = np.maximum(damping * (mean * (1 - mean)).max(axis=1), _MIN_CURVATURE)
        self._response = scores + (problem.outcomes - mean) / curvature[:, None]
        self.curvature = curvature * problem.weights
        grams, totals = np.empty((len(self._parts), *[self.design.shape[1]] * 2)), []
        for gram, design, rows in zip(grams, self._parts, problem.parts, strict=True):
            dense = design.toarray()
            dense *= np.sqrt(self.curvature[rows, None])
            gram[:] = dense.T @ dense
            totals.append(design.T @ (self._response[rows] * self.curvature[rows, None]))
        self._totals = np.stack(totals)
        return grams

    def _learn_penalty(self, gram: Floats) -> Floats:
        """One of MacKay's evidence updates of the penalty that all columns share. Gives the scores before it."""
        inverse = linalg.lapack.dtrtri(self._factor(gram), lower=1)[0]
        coefficients = inverse.T @ (inverse @ self._totals.sum(axis=0))
        scores = self.design @ coefficients
        freedom = float((1 - self.penalties * np.einsum("ij,ij->j", inverse, inverse))[1:].sum())
        if self.problem.task == "regression":
            squares = self.problem.weights @ np.square(scores - self.problem.outcomes)[:, 0]
            self.noise = max(squares / max(self.problem.height - freedom, 1), _MIN_NOISE)
        penalty = freedom * coefficients.shape[1] * self.noise / (np.square(coefficients[1:]).sum() + 1e-12)
        self.penalties[:] = np.clip(penalty, PENALTIES[0], PENALTIES[-1])
        return scores

    def _factor(self, gram: Floats) -> Floats:
        return linalg.cholesky(gram + np.diag(self.penalties), lower=True, overwrite_a=True, check_finite=False)

    def _solve(self, grams: Floats) -> None:
        self.fits = []
        for parts in self.problem.trains:
            factor, totals = self._factor(np.tensordot(parts, grams, 1)), np.tensordot(parts, self._totals, 1)
            self.fits.append(_Fit(factor, linalg.cho_solve((factor, True), totals, check_finite=False)))
        self.scores = self._out_of_fold(self.design, [fit.coefficients for fit in self.fits])

    def _out_of_fold(self, design: sp.csr_matrix, coefficients: list[Floats]) -> Floats:
        by_split = (design @ np.hstack(coefficients)).reshape(self.problem.height, len(coefficients), -1)
        return by_split[np.arange(self.problem.height), self.problem.split]

    def _best_penalty(self, gram: Floats, totals: Floats) -> tuple[float, float]:
        spreads, directions = np.linalg.eigh(gram)
        spreads, signal = np.maximum(spreads, 0), np.square(directions.T @ totals).sum(axis=1) / self.noise
        penalties = PENALTIES[:, None]
        evidence = (signal / (spreads + penalties) - totals.shape[1] * np.log1p(spreads / penalties)).sum(axis=1) / 2
        return float(PENALTIES[evidence.argmax()]), float(evidence.max())


def _forward(factor: Floats, right: Floats, transposed: bool = False) -> Floats:
    return linalg.solve_triangular(factor, right, lower=True, trans=int(transposed), check_finite=False)


def _border(fit: _Fit, left: Floats, gram: Floats, totals: Floats, penalty: float) -> _Border:
    corner = linalg.cholesky(gram + penalty * np.eye(len(gram)), lower=True, check_finite=False)
    added = linalg.cho_solve((corner, True), totals, check_finite=False)
    return _Border(left, corner, np.vstack([fit.coefficients - _forward(fit.factor, left @ added, True), added]))
