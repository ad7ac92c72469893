"""One statement: its CTEs for stages, for long lists of levels and for kernels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlglot
from sqlglot import exp

from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.sql.dialects import Dialect
from foldwise.engines.sql.lookups import Lookup
from foldwise.engines.sql.lowering import Lowering
from foldwise.engines.sql.stages import Stages
from foldwise.engines.sql.syntax import SqlNode, Syntax
from foldwise.engines.sql.writer import SqlWriter, python_values
from foldwise.errors import FoldwiseError, listed
from foldwise.program.expression import Expr
from foldwise.program.names import unused
from foldwise.program.node import inputs_of


class Query:
    """One SQL statement under construction, with its CTEs."""

    def __init__(self, dialect: Dialect, table: str, tables: Mapping[str, Any]) -> None:
        self.syntax = Syntax(dialect, table)
        self.lowering = Lowering(dialect)
        self.tables = tables
        self._ctes: dict[str, SqlNode] = {}
        self._lookups: dict[tuple[int, ...], Lookup] = {}
        self._taken = {self.syntax.table(name).name.casefold() for name in (table, *tables)}

    def select(
        self,
        table: str,
        columns: Mapping[str, Expr],
        form: Callable[[SqlWriter, Expr], SqlNode],
        carried: Sequence[str] = (),
    ) -> exp.Select:
        """A SELECT of lowered columns, each in the given form, after adding the CTEs that it needs."""
        self._check_apart([*carried, *(column.name for column in inputs_of(columns.values()))])
        stages = Stages(self.syntax, table, carried)
        writer = SqlWriter(stages, self)
        writer.write(list(columns.values()))
        outputs = {name: form(writer, x) for name, x in columns.items()}
        names = [self.new_name("stage" if number else "inputs") for number in range(len(stages))]
        *earlier, last = stages.selects(outputs, names)
        self._ctes |= zip(names, earlier, strict=True)
        return last

    def text(self, select: SqlNode) -> str:
        """The whole statement: the CTEs so far, and then this SELECT."""
        # SQLite builds an index to join by only on a materialized table. Other databases choose for themselves.
        materialized = True if self.syntax.dialect.name == "sqlite" else None
        ctes = [_cte(lookup.name, lookup.select(self.syntax), materialized) for lookup in self._lookups.values()]
        ctes += [_cte(name, tree) for name, tree in self._ctes.items()]
        select.set("with_", exp.With(expressions=ctes) if ctes else None)
        return self.syntax.render(select)

    def add(self, stem: str, select: SqlNode) -> str:
        """Adds a CTE, and gives its name."""
        name = self.new_name(stem)
        self._ctes[name] = select
        return name

    def new_name(self, stem: str) -> str:
        """A name for a CTE that no table or other CTE has."""
        return unused(f"fw_{stem}", self._taken)

    def add_levels(self, table: Expr) -> tuple[str, int]:
        """The name of the CTE that holds a `table` node's levels, and the number of its column of values."""
        levels = table.params["levels"]
        key = (id(levels), *map(id, table.args))
        if key not in self._lookups:
            keys = [(x.type, python_values(column)) for x, column in zip(table.args, levels.columns, strict=True)]
            self._lookups[key] = Lookup(self.new_name("levels"), keys)
        lookup = self._lookups[key]
        lookup.values.append((table.type, python_values(table.params["values"][:-1])))
        return lookup.name, len(lookup.values)

    def add_kernel(self, kernel: Expr, table: str) -> str:
        """The name of a new CTE of a kernel's results for the rows of a table."""
        sql = kernel.params["kernel"].sql(KernelQuery(self, kernel, table))
        return self.add("joined", sqlglot.parse_one(sql, read="duckdb"))

    def _check_apart(self, names: Sequence[str]) -> None:
        """Refuses two names that the database would read as one."""
        dialect = self.syntax.dialect
        seen: dict[bytes, str] = {}
        for name in names:
            spelling = name.encode()[: dialect.max_name_bytes]
            first = seen.setdefault(spelling if dialect.name == "postgres" else spelling.lower(), name)
            if first != name:
                raise FoldwiseError(
                    f"{dialect.title} cannot tell the columns {listed([first, name])} apart. Rename one."
                )


class KernelQuery:
    """What a kernel's `sql(query)` method writes its SELECT with.

    The SELECT is in DuckDB's dialect. It has the kernel's arguments as a0, a1, ... and its results as v0, v1, ...,
    in at most one row for the same arguments. Arguments with no row get nulls. Numbers, booleans and times (in
    microseconds) are doubles.
    """

    def __init__(self, query: Query, kernel: Expr, table: str) -> None:
        self.dialect = query.syntax.dialect.name
        self.tables = query.tables
        self._query, self._kernel, self._table = query, kernel, table

    def arguments(self) -> str:
        """The name of a CTE of the distinct arguments."""
        columns = {f"a{number}": x for number, x in enumerate(self._kernel.args)}
        return self._query.add("asked", self._query.select(self._table, columns, SqlWriter.typed).distinct(copy=False))

    def select(self, table: str, columns: Mapping[str, Expr]) -> str:
        """The name of a CTE that computes the columns from another table."""
        try:
            lowered = {name: self._query.lowering.column(x) for name, x in columns.items()}
        except Inexpressible as error:
            raise self.refusal(str(error)) from None
        return self._query.add("events", self._query.select(table, lowered, SqlWriter.typed))

    def number(self, value: float) -> str:
        """A number as SQL that reads back as the same double."""
        return self._query.syntax.number(value)

    def refusal(self, what: str) -> Exception:
        """The error for what the dialect cannot do. `what` follows the words "PostgreSQL cannot"."""
        return Inexpressible(what, self._kernel.params["step"])


def _cte(name: str, select: SqlNode, materialized: bool | None = None) -> SqlNode:
    return exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(name)), materialized=materialized)
