"""Candidate terms: products of lines, splines and indicators, which let a linear model bend and interact."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import scipy.sparse as sp

from foldwise.program.step import ColumnStep
from foldwise.program.values import Floats, Positions
from foldwise.recipe.discoveries import DiscoveryKind
from foldwise.search.screening import ERROR_MARGIN, Residuals, crossed
from foldwise.search.variables import SampledColumn
from foldwise.steps.categories.onehot import OneHot
from foldwise.steps.numbers.products import Interact
from foldwise.steps.numbers.scale import Scale
from foldwise.steps.numbers.spline import Spline

# The sizes of a factor. Any other is a number of knots.
LEVELS = 0
LINE = 1
_FACTOR_LEVELS = 60
_COARSE = 4  # knots
_FINE = 12
_FINEST = 32
_FINER = {4: 8, 8: 16, 12: 24, 16: 32}
_FINE_VARIABLES = 8  # only the most relevant get fine splines
_MAX_PARENT_WIDTH = 100  # columns of a product that may gain a third factor
_MAX_WIDTH = 400
_MAX_REFINED_WIDTH = 600
_CHUNK_ROWS = 1_024  # bounds the memory of screening
_MAX_USES = 5  # of one variable in a shortlist


@dataclass(frozen=True)
class Factor:
    """One column as a line, a spline or indicators of its levels."""

    variable: SampledColumn
    size: int

    @property
    def width(self) -> int:
        """About how many columns it makes."""
        return min(self.size or _FACTOR_LEVELS, self.variable.summary.distinct)

    def step(self) -> ColumnStep:
        """The step that makes the factor's columns."""
        name = self.variable.name
        if self.size == LEVELS:
            return OneHot(name, unknown="ignore", min_count=2, max_levels=_FACTOR_LEVELS)
        return Scale(name) if self.size == LINE else Spline(name, self.variable.summary.knots(self.size), degree=1)

    def __str__(self) -> str:
        name = self.variable.name
        return {LEVELS: f"levels({name})", LINE: name}.get(self.size, f"spline({name}, {self.width})")


@dataclass(frozen=True)
class Term:
    """A product of one to three factors."""

    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, *factors: Factor) -> "Term":
        """The product of these factors, in a standard order."""
        return cls(tuple(sorted(factors, key=lambda factor: factor.variable.name)))

    @property
    def variables(self) -> tuple[SampledColumn, ...]:
        """The sampled column of each factor."""
        return tuple(factor.variable for factor in self.factors)

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple(variable.name for variable in self.variables)

    @property
    def kind(self) -> DiscoveryKind:
        """A curve if it has one factor, or else an interaction."""
        return "curve" if len(self.factors) == 1 else "interaction"

    @property
    def name(self) -> str:
        """The name of its feature, such as `carat_curve` or `carat_by_clarity`."""
        return f"{self.sources[0]}_curve" if self.kind == "curve" else "_by_".join(self.sources)

    @property
    def words(self) -> str:
        """Such as "a curve in carat, for each level of clarity"."""
        if self.kind == "curve":
            return f"a finer curve in {self.sources[0]}"
        curves, lines, levels = (
            " and ".join(x.variable.name for x in self.factors if is_such(x.size))
            for is_such in (lambda size: size > LINE, lambda size: size == LINE, lambda size: size == LEVELS)
        )
        if lines:
            effect = f"a slope in {lines} that changes with {curves}" if curves else f"a slope in {lines}"
            effect = f"the product of {lines}" if not curves and not levels else effect
        else:
            effect = f"a curve in {curves}" if curves else "an effect"
        return f"{effect} for each {levels}" if levels else effect

    @property
    def width(self) -> int:
        """About how many columns it makes."""
        return math.prod(factor.width for factor in self.factors)

    def step(self, scale: float = 1.0) -> Interact:
        """The step that makes the term's columns, times `scale`."""
        return Interact([factor.step() for factor in self.factors], float(f"{scale:.2g}"))

    def bins(self) -> Positions:
        """Each row's bin in the grid of the factors."""
        return reduce(crossed, (x.variable.bins(max(x.size, 2)) if x.size else x.variable.codes for x in self.factors))

    def __str__(self) -> str:
        return " * ".join(map(str, self.factors))


class ProductScreen:
    """Screens the products of the variables' factors, whose columns it keeps from round to round."""

    def __init__(self, variables: Sequence[SampledColumn], columns_of: Callable[[Term], sp.csr_matrix]) -> None:
        self._variables = variables
        self._dense = cache(lambda term: columns_of(term).T.astype(np.float32).toarray(order="C"))

    def promising(self, kept: Sequence[Term], tried: Collection[str], residuals: Residuals) -> Iterator[Term]:
        """Pairs of factors, and kept pairs times a third, best first and one for each set of variables."""
        factors = [factor for rank, variable in enumerate(self._variables) for factor in _factors(variable, rank)]
        singles = [term for term in map(Term.of, factors) if len(self._dense(term))]
        parents = singles + [term for term in kept if len(term.factors) == 2 and term.width <= _MAX_PARENT_WIDTH]
        if len(singles) < 2:
            return
        gain = _screened_gains(list(map(self._dense, parents)), list(map(self._dense, singles)), residuals)
        seen, uses = set(), Counter[str]()
        for place in np.argsort(-gain, axis=None, kind="stable")[: np.count_nonzero(gain > 0)]:
            parent, single = divmod(place, len(singles))
            term = Term.of(*parents[parent].factors, *singles[single].factors)
            names = frozenset(term.sources)
            fresh = len(names) == len(term.factors) and names not in seen and str(term) not in tried
            if fresh and term.width <= _MAX_WIDTH and all(uses[name] < _MAX_USES for name in names):
                seen.add(names)
                uses.update(names)
                yield term


def curves(variables: Sequence[SampledColumn], tried: Collection[object], residuals: Residuals) -> list[Term]:
    """Finer splines of single numbers."""
    terms = [Term.of(Factor(x, _FINEST)) for x in variables if x.numeric and x.summary.distinct > _FINE]
    return [term for term, gain in _ranked(terms, tried, residuals) if gain > 0]


def refinements(kept: Sequence[Term], tried: Collection[object], residuals: Residuals) -> list[Term]:
    """Kept products with twice the knots."""

    def finer(factor: Factor) -> Factor:
        size = _FINER.get(factor.size, factor.size) if factor.variable.summary.distinct > factor.size else factor.size
        return Factor(factor.variable, size)

    terms = [Term.of(*map(finer, term.factors)) for term in kept if len(term.factors) > 1]
    return [term for term, _ in _ranked([x for x in terms if x.width <= _MAX_REFINED_WIDTH], tried, residuals)]


def _ranked(terms: Sequence[Term], tried: Collection[object], residuals: Residuals) -> list[tuple[Term, float]]:
    gains = {term: residuals.evidence(term.bins()).lower_bound for term in terms if str(term) not in tried}
    return sorted(gains.items(), key=lambda item: -item[1])


def _factors(variable: SampledColumn, rank: int) -> list[Factor]:
    if not variable.numeric:
        return [Factor(variable, LEVELS)]
    distinct = variable.summary.distinct
    sizes = [LINE]
    if distinct > 2:
        sizes.append(_COARSE)
    if distinct > _COARSE and rank < _FINE_VARIABLES:
        sizes.append(_FINE)
    return [Factor(variable, size) for size in sizes if size == LINE or variable.summary.knots(size)]


def _screened_gains(lefts: list[Floats], rights: list[Floats], residuals: Residuals) -> Floats:
    """`Residuals.evidence` for the product of every left and right block at once, with columns in place of bins."""
    by_row = np.vstack([residuals.hessian, residuals.squares, residuals.values.T]).astype(np.float32)
    sums = np.zeros((len(by_row), sum(map(len, lefts)), sum(map(len, rights))), np.float32)
    for start in range(0, by_row.shape[1], _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        left, right = (np.vstack([block[:, rows] for block in blocks]) for blocks in (lefts, rights))
        left_squared, right_squared = left * left, right * right
        for total, values in zip(sums[:2], by_row[:2, rows], strict=True):
            total += left_squared @ (right_squared * values).T
        for total, values in zip(sums[2:], by_row[2:, rows], strict=True):
            total += left @ (right * values).T
    shrink, own = 1 / (sums[0] + residuals.prior), sums[1]
    pairs = np.square(sums[2:]).sum(axis=0) - own

    def by_block(table: Floats) -> Floats:
        for axis, blocks in enumerate((lefts, rights)):
            table = np.add.reduceat(table, np.cumsum([0, *map(len, blocks[:-1])]), axis)
        return table

    return by_block(pairs * shrink) - ERROR_MARGIN * np.sqrt(2 * by_block(np.square(own * shrink)))
