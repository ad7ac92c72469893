"""Dropping columns that add nothing to those before them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.moments import Products, products_of_rows
from foldwise.program.operations import NUMERIC, SCALAR
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.step import Step
from foldwise.program.totals import ratio
from foldwise.program.values import Floats, Positions
from foldwise.steps.selection.matrices import Matrices, in_blocks, with_data

MAX_CORRELATED = 5_000
_ROUNDING = 1e-10
_FIRST_ROWS = 128


class DropRedundant(Step):
    """Drops constant columns, copies of earlier columns, and numbers that earlier ones all but determine.

    Null is a value: a column that is 1 or null is not constant. In a correlation it counts as the column's mean.

    It correlates up to 5,000 columns. With `max_correlation=None` there is no such limit.

    Args:
        max_correlation: A number is dropped if its correlation with one kept before it is at least this, in either
            direction. None drops only constants and copies.
        combinations: Uses the correlation with the best weighted sum of the numbers kept, which also finds a total
            beside its parts.

    Examples:
        >>> table = pl.DataFrame({"metres": [1, 2, 4], "centimetres": [100, 200, 400], "year": [2024] * 3})
        >>> features = fw.Recipe([fw.DropRedundant()]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'metres': [1.0, 2.0, 4.0]}
    """

    columns: Columns = everything()
    max_correlation: float | None = 0.999
    combinations: bool = False

    def check(self) -> None:
        limit = self.max_correlation
        if limit is not None and not (isinstance(limit, int | float | np.number) and 0 < limit <= 1):
            raise FoldwiseError(f"max_correlation must be above 0 and at most 1, or None, not {limit!r}")

    async def fit(self, scope: Scope) -> None:
        if not (columns := scope.select(self.columns, SCALAR)):
            return
        found = await Fingerprints(in_blocks(columns))
        reasons = dict(_constants_and_copies(columns, found))
        numbers = {name: x for name, x in columns.items() if x.type in NUMERIC and name not in reasons}
        if self.max_correlation is not None and len(numbers) > 1:
            means = ratio(found.sums, found.counts)[[name in numbers for name in columns]]
            search = _combinations if self.combinations else _pairs
            reasons |= search(list(numbers), await _correlations(numbers, means), self.max_correlation - _ROUNDING)
        for name, reason in reasons.items():
            scope.note(name, why=reason)
        scope.drop(reasons)


@dataclass(frozen=True, eq=False)
class _ColumnPrints:
    """What tells columns apart, with an entry for each column."""

    rows: int
    labels: Any  # equal for equal columns
    first: Any  # the first row's bits
    constant: Any
    sums: Floats
    counts: Floats


class Fingerprints(Statistic[_ColumnPrints]):
    """The statistic that finds equal columns, by a 64-bit random sum of their bits to which a zero adds nothing."""

    blocks: tuple[Expr, ...]
    piecewise = True

    @np.errstate(all="ignore")
    def summarise(self, rows: Rows) -> _ColumnPrints:
        table = Matrices.of(rows, self.blocks)
        dense = table.dense
        sums, counts = dense.sum(axis=1), np.full(len(dense), float(rows.height))
        for column in np.flatnonzero(np.isnan(sums)):
            known = dense[column].compress(~np.isnan(dense[column]))
            sums[column], counts[column] = known.sum(), len(known)
        first = _bits(dense[:, :1].copy()).sum(axis=1)
        # Most columns differ from all others in their first rows, and need not be read further.
        labels, constant = _fingerprints(_bits(dense[:, :_FIRST_ROWS].copy()), first)
        _, kinds, repeats = np.unique(labels, return_inverse=True, return_counts=True)
        if (unsure := constant | (repeats[kinds] > 1) | (table.sparse is not None)).any():
            labels[unsure], constant[unsure] = _fingerprints(_bits(dense[unsure]), first[unsure])
        found = [labels, first, constant, sums, counts]
        if table.sparse is not None:
            sparse = with_data(table.sparse, _bits(table.sparse.data.copy()))
            first, zeros = sparse[:, :1].toarray().sum(axis=1), np.zeros(sparse.shape[0])
            labels, constant = _fingerprints(sparse, first)
            found = list(map(table.joined, found, [labels, first, constant, zeros, zeros]))
        return _ColumnPrints(rows.height, *found)

    def merge(self, parts: Sequence[_ColumnPrints]) -> _ColumnPrints:
        parts = [part for part in parts if part.rows] or parts[:1]
        first = parts[0].first
        labels: Positions = np.zeros(len(first), np.intp)
        for part in parts:
            labels = _ranks(labels * len(labels) + _ranks(part.labels))
        constant = np.all([part.constant & (part.first == first) for part in parts], axis=0)
        sums, counts = np.sum([(part.sums, part.counts) for part in parts], axis=0)
        return _ColumnPrints(sum(part.rows for part in parts), labels, first, constant, sums, counts)


class FilledProducts(Statistic[Products]):
    """The statistic of cross-products with each null at its column's centre. A sparse column's centre must be 0."""

    blocks: tuple[Expr, ...]
    centres: tuple[float, ...]
    piecewise = True

    @np.errstate(all="ignore")
    def summarise(self, rows: Rows) -> tuple[int, Floats, Floats]:
        table = Matrices.of(rows, self.blocks)
        dense = table.dense
        dense -= np.take(self.centres, table.places[: len(dense)])[:, None]
        sums = dense.sum(axis=1)
        for column in np.flatnonzero(np.isnan(sums)):
            sums[column] = np.nan_to_num(dense[column], copy=False).sum()
        products = products_of_rows(dense)
        if table.sparse is not None:
            sparse = with_data(table.sparse, np.nan_to_num(table.sparse.data))
            mixed, among_sparse = sparse @ dense.T, (sparse @ sparse.T).toarray()
            sums = table.joined(sums, sparse @ np.ones(rows.height))
            products = table.joined(table.joined(products, mixed).T, table.joined(mixed.T, among_sparse).T)
        return rows.height, sums, products

    def merge(self, parts: Sequence[tuple[int, Floats, Floats]]) -> tuple[Any, ...]:
        return tuple(map(sum, zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def finish(self, summary: tuple[int, Floats, Floats]) -> Products:
        count, sums, products = summary
        return Products(count, sums / count + self.centres, products - np.outer(sums, sums / count))


def _bits(numbers: Floats) -> Any:
    """One pattern for each value, in place. High bits are folded into the low ones, which whole numbers leave at 0."""
    numbers += 0.0
    np.putmask(numbers, np.isnan(numbers), np.inf)
    bits = numbers.view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits ^= bits >> np.uint64(20)
    return bits


def _fingerprints(bits: Any, first: Any) -> tuple[Any, Any]:
    """Each column's random sum, and whether that is the sum of a constant column."""
    factors = np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1)
    labels = bits @ factors
    return labels, labels == first * factors.sum()


def _ranks(values: Any) -> Positions:
    return np.unique(values, return_inverse=True)[1]


def _constants_and_copies(columns: Mapping[str, Expr], found: _ColumnPrints) -> Iterator[tuple[str, str]]:
    originals: dict[Any, str] = {}
    for (name, x), label, constant in zip(columns.items(), found.labels.tolist(), found.constant, strict=True):
        original = originals.setdefault((label, x.type in NUMERIC or x.type), name)
        if constant or original != name:
            yield name, "constant" if constant else f"a copy of {original!r}"


async def _correlations(numbers: Mapping[str, Expr], means: Floats) -> Floats:
    if len(numbers) > MAX_CORRELATED:
        raise FoldwiseError(
            f"correlating {len(numbers):,} columns is past the limit of {MAX_CORRELATED:,}. "
            "Pass max_correlation=None, or put SelectBest first"
        )
    products = (await FilledProducts(in_blocks(numbers), tuple(means.tolist()))).centred
    for name, squares in zip(numbers, products.diagonal(), strict=True):
        if not np.isfinite(squares):
            raise FoldwiseError(f"column {name!r} holds numbers too large to square; take their log first")
    # One value among nulls is left with nothing but the rounding of its mean.
    varies = products.diagonal() > np.square(_ROUNDING * means)
    lengths = np.sqrt(np.where(varies, products.diagonal(), np.inf))
    return products / lengths / lengths[:, None]


def _pairs(names: Sequence[str], correlations: Floats, limit: float) -> Iterator[tuple[str, str]]:
    kept = np.zeros(len(names), bool)
    for column, name in enumerate(names):
        closest = int(np.argmax(np.abs(correlations[column]) * kept))
        if kept[closest] and abs(correlations[column, closest]) >= limit:
            yield name, f"correlation {correlations[column, closest]:.4f} with {names[closest]!r}"
        else:
            kept[column] = True


def _combinations(names: Sequence[str], correlations: Floats, limit: float) -> Iterator[tuple[str, str]]:
    """A Cholesky factorisation that skips each column whose variance is already explained."""
    factor, kept = np.zeros_like(correlations), 0
    for column, name in enumerate(names):
        loadings = factor[:kept, column]
        if (explained := loadings @ loadings) >= limit**2:
            yield name, f"correlation {np.sqrt(explained):.4f} with a weighted sum of earlier columns"
        else:
            rest = correlations[column, column:] - loadings @ factor[:kept, column:]
            factor[kept, column:], kept = rest / np.sqrt(1 - explained), kept + 1
