"""Products of columns: polynomials, and interactions between numbers, levels and splines."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, islice, product
from typing import Literal

from foldwise.errors import FoldwiseError
from foldwise.program.builders import entries_of, scatter
from foldwise.program.expression import Expr, literal
from foldwise.program.limits import check_whole, check_width
from foldwise.program.names import all_unused, unused
from foldwise.program.operations import NUMERIC, TEXTUAL, Type
from foldwise.program.program import Program
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.statistic import gather
from foldwise.program.step import ColumnStep, Outputs, Step
from foldwise.steps.categories.onehot import OneHot
from foldwise.steps.conversion import MEASURES

MAX_PRODUCTS = 10_000  # products computed for each row
MAX_POLYNOMIAL_DEGREE = 100
_ONE = literal(1)


class Polynomial(Step):
    """Adds products of up to `degree` of the columns, named like `a^2` and `a_x_b`. More than 10,000 are refused.

    Args:
        terms: "all", only the "powers" of single columns, or only the "products" of different ones.

    Examples:
        >>> table = pl.DataFrame({"a": [2], "b": [3]})
        >>> features = fw.Recipe([fw.Polynomial(degree=2)]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'a': [2.0], 'b': [3.0], 'a^2': [4.0], 'a_x_b': [6.0], 'b^2': [9.0]}
    """

    columns: Columns = MEASURES
    degree: int = 2
    terms: Literal["all", "powers", "products"] = "all"

    def check(self) -> None:
        super().check()
        check_whole("degree", self.degree, 1, MAX_POLYNOMIAL_DEGREE)

    async def fit(self, scope: Scope) -> None:
        columns = scope.select(self.columns, NUMERIC)
        terms = list(islice(self._terms(list(columns)), MAX_PRODUCTS + 1))
        if len(terms) > MAX_PRODUCTS:
            raise FoldwiseError(
                f"degree {self.degree} of {len(columns):,} columns makes more than {MAX_PRODUCTS:,} terms, the limit. "
                "Select fewer columns, lower the degree, or pass terms='powers'."
            )
        made: dict[tuple[str, ...], Expr] = {(name,): x for name, x in columns.items()}
        for term in terms:
            made[term] = made[term[:-1]] * columns[term[-1]]
        scope.add(dict(zip(all_unused(map(_term_name, terms)), map(made.__getitem__, terms), strict=True)))

    def _terms(self, names: list[str]) -> Iterator[tuple[str, ...]]:
        for degree in range(2, self.degree + 1):
            if self.terms == "powers":
                yield from ((name,) * degree for name in names)
            else:
                yield from (combinations_with_replacement if self.terms == "all" else combinations)(names, degree)


def _term_name(term: tuple[str, ...]) -> str:
    return "_x_".join([x if term.count(x) == 1 else f"{x}^{term.count(x)}" for x in dict.fromkeys(term)])


class Interact(Step):
    """Adds every product of one column from each of up to three factors, named `<a>_x_<b>`.

    A factor is a column, a list of columns, a selector, or a step such as `Spline("age")` whose outputs are used here
    and nowhere else. Text stands for its one-hot columns, with zeros for an unseen level. Products of one-hot and
    spline columns stay sparse.

    A row may have up to 10,000 products that are not zero.

    Args:
        scale: Multiplies the products. Under a ridge penalty, a smaller scale shrinks them more than other columns.

    Examples:
        >>> table = pl.DataFrame({"price": [2, 3], "size": ["S", "L"]})
        >>> features = fw.Recipe([fw.Interact(["price", "size"])]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'price': [2.0, 3.0], 'size': ['S', 'L'], 'price_x_size_L': [0.0, 3.0], 'price_x_size_S': [2.0, 0.0]}
    """

    factors: Sequence[Columns | ColumnStep]
    scale: float = 1.0

    def check(self) -> None:
        if not isinstance(self.factors, list | tuple) or not 1 <= len(self.factors) <= 3:
            raise FoldwiseError(
                f"give a list of one to three factors, not {self.factors!r}. "
                "For all pairs of some numbers, use Polynomial(terms='products')."
            )
        for factor in self.factors:
            if isinstance(factor, Step):
                if not isinstance(factor, ColumnStep):
                    raise FoldwiseError(f"{type(factor).__name__} cannot be a factor; run it as an earlier step")
                factor.check()

    async def fit(self, scope: Scope) -> None:
        factors = await gather(_columns_of(factor, scope) for factor in self.factors)
        check_width(math.prod(map(len, factors)))
        parts = [_parts_of(columns) for columns in factors]
        if math.prod(sum(len(part.entries) for part in factor) for factor in parts) > MAX_PRODUCTS:
            raise FoldwiseError(
                f"each row would need more than {MAX_PRODUCTS:,} products, the limit. Use fewer columns"
            )
        outputs: dict[str, Expr] = {}
        taken: set[str] = set()
        for first, *others in product(*parts):
            made = math.prod(others, start=first.scaled(self.scale))
            outputs |= zip(all_unused(made.names, taken), made.columns(), strict=True)
        scope.add(outputs)


@dataclass(frozen=True, eq=False)
class _Part:
    """A scattered block, or one number: a single entry that has no position."""

    names: Sequence[str]
    entries: Sequence[tuple[Expr | None, Expr]]

    def __mul__(self, other: "_Part") -> "_Part":
        entries = []
        for (row, a), (column, b) in product(self.entries, other.entries):
            position = row if column is None else column if row is None else row * len(other.names) + column
            entries.append((position, a if b is _ONE else b if a is _ONE else a * b))
        return _Part([f"{a}_x_{b}" for a, b in product(self.names, other.names)], entries)

    def scaled(self, scale: float) -> "_Part":
        return self if scale == 1 else _Part(self.names, [(at, value * scale) for at, value in self.entries])

    def columns(self) -> list[Expr]:
        position, value = self.entries[0]
        return [value] if position is None else scatter(len(self.names), self.entries).picks()


async def _columns_of(factor: Columns | ColumnStep, scope: Scope) -> dict[str, Expr]:
    if isinstance(factor, ColumnStep):
        columns = await _outputs(factor, scope.select(factor.columns, factor.accepts), scope)
    else:
        columns = scope.select(factor, NUMERIC | TEXTUAL)
    return await _outputs(_TextAsOneHot(unknown="ignore"), columns, scope)


class _TextAsOneHot(OneHot):
    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        return await super().fit_column(name, x, scope) if x.type is Type.TEXT else x


async def _outputs(step: ColumnStep, columns: Mapping[str, Expr], scope: Scope) -> dict[str, Expr]:
    """What the step would put in the columns' place."""
    results = await gather(step.fit_column(name, x, scope) for name, x in columns.items())
    named = (
        {name: result} if isinstance(result, Expr) else result for name, result in zip(columns, results, strict=True)
    )
    taken: set[str] = set()
    return {unused(name, taken): x for outputs in named for name, x in outputs.items()}


def _parts_of(columns: Mapping[str, Expr]) -> list[_Part]:
    names, values, parts = list(columns), list(columns.values()), []
    for start, end, output in Program.of(columns).layout:
        if output.op == "scatter":
            parts.append(_Part(names[start:end], entries_of(output)))
        else:
            parts += [_Part([names[number]], [(None, values[number])]) for number in range(start, end)]
    return parts
