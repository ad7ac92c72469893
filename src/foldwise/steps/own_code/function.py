"""A user's function as a step."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from foldwise.engines.column_types import input_of_column
from foldwise.engines.columns import Stored, from_objects, stored
from foldwise.engines.entry import cast_column
from foldwise.errors import FoldwiseError
from foldwise.program.builders import Kernel
from foldwise.program.expression import Expr
from foldwise.program.node import Input
from foldwise.program.operations import SCALAR, Type
from foldwise.program.sample import sample
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Step
from foldwise.program.values import Coded, Grouping, Plain, Value, plain
from foldwise.steps.own_code.foreign import (
    CHECKED_ROWS,
    as_arrow_argument,
    as_numpy_argument,
    naming_failures,
    refuse_batch_effects,
)


class Apply(Step):
    """Replaces each column by what a function makes of its values: floats, booleans, strings or datetimes.

    The function is called once for each distinct value. A saved recipe holds only its name.

    The function returns a float, a boolean, a string, a datetime or None. A lambda has no name, so it cannot be saved.

    Args:
        into: Passes the columns together, one argument each, and adds the result under this name.
        vectorised: Calls the function with whole NumPy arrays, as a NumPy ufunc always is. One whose result for a row
            depends on other rows is refused.
        pass_nulls: Calls the function with None. Otherwise a null argument gives null. Arrays always hold the nulls.
        returns: "number", "boolean", "text" or "time". "auto" judges the type from 200 training rows.

    Examples:
        >>> table = pl.DataFrame({"city": ["Graz", "Paris"]})
        >>> features = fw.Recipe([fw.Apply("city", len)]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'city': [4.0, 5.0]}
    """

    columns: Columns
    function: Callable[..., Any]
    into: str | None = None
    vectorised: bool = False
    pass_nulls: bool = False
    returns: Literal["auto", "number", "boolean", "text", "time"] = "auto"

    def check(self) -> None:
        super().check()
        if not callable(self.function):
            raise FoldwiseError(f"it takes columns and then a function, not {self.function!r}")

    async def fit(self, scope: Scope) -> None:
        if not (columns := scope.select(self.columns, SCALAR)):
            return
        rows = await sample(columns, CHECKED_ROWS, scope)
        if self.into is not None:
            scope.add({self.into: self._call(self.into, list(columns.values()), list(rows.values()), scope)})
        else:
            for name, x in columns.items():
                scope.replace(name, self._call(name, [x], [rows[name]], scope))

    def _call(self, name: str, arguments: list[Expr], probe_rows: list[Plain], scope: Scope) -> Expr:
        vectorised = self.vectorised or isinstance(self.function, np.ufunc)
        kernel = FunctionKernel(
            self.function, tuple(x.type for x in arguments), name, None, vectorised, self.pass_nulls
        )
        returns = kernel.result_type(probe_rows) if self.returns == "auto" else Type(self.returns)
        kernel = replace(kernel, returns=returns)
        refuse_batch_effects(kernel.description, lambda columns: kernel.batch(columns, {}), probe_rows)
        return kernel(*arguments, step=scope.step, type=returns)


class FunctionKernel(Kernel):
    """The kernel that calls a user's function, once for each distinct value unless it is vectorised."""

    function: Callable[..., Any]
    takes: tuple[Type | None, ...]
    output: str
    returns: Type | None
    vectorised: bool
    pass_nulls: bool

    @property
    def description(self) -> str:
        """The function and its column, as a message names them."""
        return f"the function {getattr(self.function, '__name__', 'given')} for column {self.output!r}"

    def result_type(self, columns: Sequence[Plain]) -> Type:
        """The type of what the function returns for these rows."""
        results = self._results(columns)
        found = input_of_column(self.output, results).type
        if found is Type.OTHER:
            raise FoldwiseError(f"{self.description} must return a number, a boolean, text or a time for each row")
        return Type.NUMBER if found is Type.TEXT and getattr(results, "null_count", 0) == len(results) else found

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Value:
        if self.vectorised:
            return self._cast_results(self._results([plain(value) for value in values]))
        grouping = Grouping.of(values)
        if not grouping.complete:  # the function must not meet a value that no row has
            grouping = Grouping.of([plain(value) for value in values])
        return Coded(grouping.codes, plain(self._cast_results(self._results(grouping.levels.columns))))

    def row(self, tables: Mapping[str, Any]) -> Callable[..., Any] | None:
        if self.vectorised or not {*self.takes, self.returns} <= {Type.NUMBER, Type.TEXT}:
            return None
        is_text = self.returns is Type.TEXT

        def feature(*values: Any) -> Any:
            result = self._one(tuple(value if value == value else None for value in values))
            if type(result) is str if is_text else type(result) is float and math.isfinite(result):
                return result
            (entered,) = plain(self._cast_results(from_objects([result]))).tolist()
            return entered

        return feature

    def _cast_results(self, results: Stored) -> Value:
        try:
            return cast_column(results, Input(self.output, self.returns or Type.NUMBER))
        except FoldwiseError as error:
            raise FoldwiseError(f"{self.description} returned another type; state one with returns=. {error}") from None

    def _results(self, columns: Sequence[Plain]) -> Stored:
        if not self.vectorised:
            rows = zip(
                *(as_arrow_argument(x, type).to_pylist() for x, type in zip(columns, self.takes, strict=True)),
                strict=True,
            )
            return from_objects([self._one(row) for row in rows])
        if not len(columns[0]):
            return from_objects([])
        with naming_failures(self.description), np.errstate(all="ignore"):
            results = stored(self.function(*map(as_numpy_argument, columns, self.takes)))
        if len(results) != len(columns[0]):
            raise FoldwiseError(f"{self.description} gave {len(results):,} values for {len(columns[0]):,} rows.")
        return results

    def _one(self, row: tuple[Any, ...]) -> Any:
        try:
            return self.function(*row) if self.pass_nulls or None not in row else None
        except Exception:
            with naming_failures(f"{self.description}, given {', '.join(map(repr, row))},"):
                raise
