"""The SQL engine: a program as one SELECT."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.sql.dialects import Dialect, dialect_named
from foldwise.engines.sql.limits import check_row_size
from foldwise.engines.sql.query import Query
from foldwise.engines.sql.writer import SqlWriter
from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.program import Program, is_one_hot, width_of
from foldwise.program.scope import Lineage

__all__ = ["to_sql"]


def to_sql(
    program: Program,
    table: str,
    dialect: str,
    carried: Sequence[str],
    tables: Mapping[str, Any],
    lineage: Sequence[Lineage] = (),
) -> str:
    """A SELECT of the `carried` columns and then the features. `lineage` lets a refusal name the steps at fault."""
    database = dialect_named(dialect)
    steps = {name: _steps(history) for name, history in zip(program.names, lineage, strict=False)}
    _check_width(program, len(carried), database, steps)
    check_row_size(program, len(carried), database)
    query = Query(database, table, tables)
    columns: dict[str, Expr] = {}
    for start, end, output in program.layout:
        for name, x in zip(program.names[start:end], output.each_column(), strict=True):
            try:
                column = query.lowering.indicator(x) if is_one_hot(output) else query.lowering.column(x)
            except Inexpressible as error:
                raise _refusal(database, error, steps.get(name, ""), f" (for column {name!r})") from None
            is_code = output.type is Type.CATEGORY
            columns[query.syntax.output_name(name)] = Expr("as code", Type.NUMBER, (column,)) if is_code else column
    if not columns and not carried:
        raise FoldwiseError("The recipe has no outputs, and a SELECT needs at least one.")
    try:
        select = query.select(table, columns, SqlWriter.result, carried)
    except Inexpressible as error:
        raise _refusal(database, error) from None
    return query.text(select)


def _steps(lineage: Lineage) -> str:
    return ", ".join(dict.fromkeys(step for step, _ in lineage))


def _refusal(dialect: Dialect, error: Inexpressible, steps: str = "", place: str = "") -> FoldwiseError:
    blamed = error.step or steps
    ending = ". To get SQL, replace that step in the recipe and fit again" if error.step else place
    start = f"{blamed}: " if blamed else ""
    return FoldwiseError(f"{start}{dialect.title} cannot {error}{ending}.")


def _check_width(program: Program, carried: int, dialect: Dialect, steps: Mapping[str, str]) -> None:
    width = carried + sum(map(width_of, program.outputs))
    if width > dialect.max_columns:
        widest = Counter(filter(None, steps.values())).most_common(1)
        blamed = f" {widest[0][1]:,} of them come from {widest[0][0]}." if widest else ""
        raise FoldwiseError(
            f"The output has {width:,} columns, and {dialect.title} allows {dialect.max_columns:,}.{blamed} "
            "Pool levels with max_levels=, or use TargetEncode."
        )
