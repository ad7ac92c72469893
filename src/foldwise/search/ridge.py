"""A penalised linear model, cross-validated exactly, that can try a block of columns without being refitted.

Each split keeps the Cholesky factor of its penalised Gram matrix. A new block borders that factor, so a trial costs one
triangular solve a split. Any objective is fitted by weighted least squares, as a Newton step from the current model.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from foldwise.program.gram import weighted_gram
from foldwise.program.objectives import SquaredError
from foldwise.program.values import Floats
from foldwise.search.cholesky import Border, Cholesky
from foldwise.search.labelled import LabelledSample
from foldwise.search.screening import Residuals
from foldwise.steps.additive.newton import linearised

PENALTIES = np.logspace(-1, 4, 21)
MIN_EVIDENCE = 5.0  # the log of a Bayes factor; the best of many useless blocks often comes near it
_FIRST_PENALTY = 10.0
_LEAST_ITERATIONS = 4  # of the first model, which goes on until a full Newton step is safe
_MOST_ITERATIONS = 10
_MIN_NOISE = 1e-4  # of a standardised target
_INTERCEPT = 100.0  # so large that its penalty is negligible


@dataclass(frozen=True, eq=False)
class _Fit:
    """A split's Cholesky factor and coefficients."""

    factor: Cholesky
    coefficients: Floats

    def grown(self, left: Floats, gram: Floats, totals: Floats, penalty: float) -> "_Fit":
        """The fit with a block added, given its border, and its Gram matrix and response with the design taken out."""
        border = Border.of(left, gram, penalty)
        added = border.inverse.T @ (border.inverse @ totals)
        earlier = self.coefficients - self.factor.backward(left @ added)
        return _Fit(self.factor.grown(border), np.vstack([earlier, added]))


@dataclass(frozen=True, eq=False)
class _Projection:
    """A block against the first columns of the design, on all rows and under one set of row weights."""

    hessian: Floats  # those weights
    weighted: sp.csr_matrix  # the block times them, transposed
    left: Floats  # the block's border of the Cholesky factor, with a row for each of those columns
    gram: Floats  # the block's Gram matrix, once those columns are taken out


@dataclass(eq=False)
class Block:
    """Columns that may join the model. It remembers its products with the design, which only ever grows.

    Attributes:
        evidence, penalty: The log of its Bayes factor when the model last judged it, and the penalty that gave that.
    """

    matrix: sp.csr_matrix
    evidence: float = 0.0
    penalty: float = PENALTIES[-1]
    projection: _Projection | None = None

    @property
    def width(self) -> int:
        """The number of its columns."""
        return int(self.matrix.shape[1])


@dataclass(frozen=True, eq=False)
class Trial:
    """What adding a block of columns would do to the model."""

    block: sp.csr_matrix
    penalty: float
    gain: float  # the share by which the out-of-fold loss fell
    z_score: float  # that gain in standard errors
    fits: list[_Fit]
    scores: Floats

    @property
    def rises(self) -> bool:
        """Whether the block's columns raise the scores of their own outcomes."""
        return bool(np.trace(self.fits[-1].coefficients[-self.block.shape[1] :]) > 0)


class IncrementalRidge:
    """A penalised linear model fitted on each split, and last on all rows. Its `scores` are out of fold."""

    def __init__(self, labelled: LabelledSample, base: sp.csr_matrix) -> None:
        self.labelled = labelled
        self.design = sp.hstack([sp.csr_matrix(np.full((labelled.height, 1), _INTERCEPT)), base], format="csr")
        self._added: dict[int, sp.csr_matrix] = {}  # each accepted block, by its first column of the design
        self.penalties = np.full(self.width, _FIRST_PENALTY)
        self.noise = 1.0
        self._is_exact = isinstance(labelled.objective, SquaredError)  # in one step
        scores = labelled.baseline
        for iteration in range(1, _MOST_ITERATIONS + 1):
            if iteration == 1 or not self._is_exact:
                grams = self._linearise(scores)
            proposed = self._learn_penalty(grams.sum(axis=0))
            length = 1 if self._is_exact else labelled.step_length(scores, proposed)
            if length == 1 and iteration >= _LEAST_ITERATIONS:
                break
            scores = scores + length * (proposed - scores)
        self._solve(grams)

    @property
    def width(self) -> int:
        """The number of columns in the model."""
        return int(self.design.shape[1])

    @property
    def residuals(self) -> Residuals:
        """What the model leaves unexplained out of fold, with zeros for rows that no split scores."""
        gradient = self.labelled.objective.gradient(self.labelled.y, self.scores)
        return Residuals(-gradient * self.labelled.scored_weights[:, None], self.hessian)

    def gain_over_constant(self) -> tuple[float, float]:
        """The share by which the loss is below that of the best constant, and that in standard errors."""
        return self.labelled.improvement(self.labelled.baseline, self.scores)

    def relinearise(self) -> None:
        """Takes another Newton step, after blocks were added."""
        if not self._is_exact:
            scores, proposed = self._linearised_at, self.design @ self.fits[-1].coefficients
            self._solve(self._linearise(scores + self.labelled.step_length(scores, proposed) * (proposed - scores)))

    def evidence(self, block: Block) -> float:
        """The log of the Bayes factor for adding the block, which takes a fraction of the time of a trial."""
        if block.width and (projection := self._projected(block)) is not block.projection:
            block.projection = projection
            block.penalty, block.evidence = self._best_penalty(projection.gram, projection.weighted @ self._unfitted)
        return block.evidence

    def trial(self, block: Block) -> Trial | None:
        """What the block would gain under the penalty that the evidence favours, or None if the evidence is weak."""
        if self.evidence(block) < MIN_EVIDENCE or block.projection is None:
            return None
        matrix, penalty, on_all = block.matrix, block.penalty, block.projection
        products = self._products_by_part(matrix)
        remainders = [self._unexplained(products, split) for split in range(len(self.fits) - 1)]
        remainders.append((on_all.left, on_all.gram, on_all.weighted @ self._unfitted))
        fits = [fit.grown(*rest, penalty) for fit, rest in zip(self.fits, remainders, strict=True)]
        coefficients, width = [fit.coefficients for fit in fits], self.width
        scores = self._out_of_fold(self.design, [x[:width] for x in coefficients])
        scores += self._out_of_fold(matrix, [x[width:] for x in coefficients])
        return Trial(matrix, penalty, *self.labelled.improvement(self.scores, scores), fits, scores)

    def accept(self, trial: Trial) -> None:
        """Adds the trial's block to the model."""
        old, new = self.width, trial.block.shape[1]
        self.fits = trial.fits
        self.design, self._added[old] = sp.hstack([self.design, trial.block], format="csr"), trial.block
        self._unfitted = self._response - self.design @ self.fits[-1].coefficients
        self.penalties = np.append(self.penalties, np.full(new, trial.penalty))
        self.scores = trial.scores
        if self.labelled.task == "regression":
            residuals, scored = self.residuals, self.labelled.split >= 0
            dispersion = residuals.squares.sum() / (self.hessian * self.labelled.weights)[scored].sum()
            self.noise = np.clip(dispersion, _MIN_NOISE, self.noise)

    def _projected(self, block: Block) -> _Projection:
        """The block against the whole design. Only the columns added since its last projection are multiplied."""
        known = block.projection
        if known is None or known.hessian is not self.hessian:
            weighted = self._weighted_transpose(block.matrix)
            known = _Projection(self.hessian, weighted, np.empty((0, block.width)), (weighted @ block.matrix).toarray())
        done, factor = len(known.left), self.fits[-1].factor
        if done == self.width:
            return known
        if not done:
            left = factor.forward((known.weighted @ self.design).toarray().T)
        else:
            between = [(known.weighted @ added).toarray().T for start, added in self._added.items() if start >= done]
            left = factor.forward(np.vstack(between), known.left)
        return replace(known, left=left, gram=known.gram - left[done:].T @ left[done:])

    def _weighted_transpose(self, matrix: sp.csr_matrix) -> sp.csr_matrix:
        transposed = matrix.T.tocsr()
        transposed.data = transposed.data * self.hessian[transposed.indices]
        return transposed

    def _products_by_part(self, matrix: sp.csr_matrix) -> list[Floats]:
        """For each part, a block's weighted products with the design, with itself and with the response."""
        parts, (height, width) = self.labelled.parts, matrix.shape
        entries = [matrix.indptr[rows.stop] - matrix.indptr[rows.start] for rows in parts]
        # With columns of its own for each part, one product serves them all.
        columns = matrix.indices + width * np.repeat(np.arange(len(parts), dtype=matrix.indices.dtype), entries)
        apart = sp.csr_matrix((matrix.data, columns, matrix.indptr), shape=(height, width * len(parts)))
        weighted = self._weighted_transpose(apart)
        products = (weighted @ self.design).toarray(), (weighted @ matrix).toarray(), weighted @ self._response
        return [product.reshape(len(parts), width, -1) for product in products]

    def _unexplained(self, products: list[Floats], split: int) -> tuple[Floats, Floats, Floats]:
        """The block's border of a split's factor, and its Gram matrix and response once the design is taken out."""
        between, within, total = (np.tensordot(self.labelled.trains[split], x, 1) for x in products)
        left = self.fits[split].factor.forward(between.T)
        return left, within - left.T @ left, total - between @ self.fits[split].coefficients

    def _linearise(self, scores: Floats) -> Floats:
        """Sets up the least-squares problem of a Newton step from these scores, and gives each part's Gram matrix."""
        labelled, self._linearised_at = self.labelled, scores
        self._response, hessian = linearised(labelled.objective, labelled.y, scores)
        self.hessian = hessian * labelled.weights
        grams, totals = np.empty((len(labelled.parts), self.width, self.width)), []
        for gram, rows in zip(grams, labelled.parts, strict=True):
            design = self.design[rows]
            gram[:] = weighted_gram(design, self.hessian[rows])
            totals.append(design.T @ (self._response[rows] * self.hessian[rows, None]))
        self._totals = np.stack(totals)
        return grams

    def _learn_penalty(self, gram: Floats) -> Floats:
        """One of MacKay's evidence updates of the penalty that all columns share. Gives the scores before it."""
        inverse = Cholesky.of(gram, self.penalties).borders[0].inverse
        coefficients = inverse.T @ (inverse @ self._totals.sum(axis=0))
        scores = self.design @ coefficients
        freedom = float((1 - self.penalties * np.einsum("ij,ij->j", inverse, inverse))[1:].sum())
        if self.labelled.task == "regression":
            squares = self.hessian @ np.square(scores - self._response)[:, 0]
            self.noise = max(squares / max(self.labelled.height - freedom, 1), _MIN_NOISE)
        penalty = freedom * coefficients.shape[1] * self.noise / (np.square(coefficients[1:]).sum() + 1e-12)
        self.penalties[:] = np.clip(penalty, PENALTIES[0], PENALTIES[-1])
        return scores

    def _solve(self, grams: Floats) -> None:
        self.fits = []
        for parts in self.labelled.trains:
            factor = Cholesky.of(np.tensordot(parts, grams, 1), self.penalties)
            self.fits.append(_Fit(factor, factor.backward(factor.forward(np.tensordot(parts, self._totals, 1)))))
        self.scores = self._out_of_fold(self.design, [fit.coefficients for fit in self.fits])
        self._unfitted = self._response - self.design @ self.fits[-1].coefficients

    def _out_of_fold(self, design: sp.csr_matrix, coefficients: list[Floats]) -> Floats:
        by_split = (design @ np.hstack(coefficients)).reshape(self.labelled.height, len(coefficients), -1)
        return by_split[np.arange(self.labelled.height), self.labelled.split]

    def _best_penalty(self, gram: Floats, totals: Floats) -> tuple[float, float]:
        spreads, directions = np.linalg.eigh(gram)
        spreads, signal = np.maximum(spreads, 0), np.square(directions.T @ totals).sum(axis=1) / self.noise
        penalties = PENALTIES[:, None]
        evidence = (signal / (spreads + penalties) - totals.shape[1] * np.log1p(spreads / penalties)).sum(axis=1) / 2
        return float(PENALTIES[evidence.argmax()]), float(evidence.max())
