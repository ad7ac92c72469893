"""Turns lowered expressions into SQL trees, naming each value that would otherwise be written more than once."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from sqlglot import exp

from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.sql import cases
from foldwise.engines.sql.lowering import INLINE_LEVELS
from foldwise.engines.sql.magnitudes import LARGEST, TINIEST, Magnitude, magnitude
from foldwise.engines.sql.patterns import letter_cases
from foldwise.engines.sql.respelling import listed_by_key, respelled_key, write_respelling
from foldwise.engines.sql.stages import SOURCE, Stages
from foldwise.engines.sql.syntax import SqlNode, chain
from foldwise.engines.sql.trees import TreeWriter
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import OPERATIONS, TEMPORAL, Type

_DEEPEST = 5  # operations in one expression, for readers and for SQLite's small parser stack
_SUFFIXES = {
    "input": "in", "add": "plus", "subtract": "minus", "multiply": "times", "divide": "over", "coalesce": "filled",
    "where": "case", "table": "mapped", "retype": "value", "kernel": "joined", "pick": "joined", "in": "listed",
}  # fmt: skip


class Joins(Protocol):
    """The maker of CTEs to join, with the key columns a0, a1, ... and the value columns v0, v1, ..."""

    def add_levels(self, table: Expr) -> tuple[str, int]:
        """The name of a CTE of the levels, and the number of the table's value column. Column v0 is never null."""

    def add_kernel(self, kernel: Expr, table: str) -> str:
        """The name of a CTE of a kernel's results for the rows of a table."""


class SqlWriter:
    """Writes lowered expressions as SQL, putting the values that it names into stages."""

    def __init__(self, stages: Stages, joins: Joins) -> None:
        self.stages, self.joins = stages, joins
        self.syntax, self.dialect = stages.syntax, stages.syntax.dialect
        self._sql: dict[Expr, SqlNode] = {}
        self._depths: dict[Expr, int] = {}
        self._sizes: dict[Expr, Magnitude] = {}
        self._joined: set[str] = set()
        self._tree_writers: dict[tuple[int, ...], TreeWriter] = {}

    def write(self, roots: Sequence[Expr]) -> None:
        """Writes the SQL of these expressions, for `value`, `typed` and `result` to read."""
        order = walk(roots)
        uses = Counter([*roots, *(x for node in order for x in node.args)])
        for node in order:
            size = magnitude(node, [self._sizes[x] for x in node.args])
            self._sizes[node] = size.guarded()
            self._sql[node] = self._sql_of(node, size)
            self._depths[node] = 1 + max((self._depths[x] for x in node.args), default=0)
            if node.op == "input" or uses[node] > 1 or self._depths[node] >= _DEEPEST:
                self._name(node)

    def value(self, node: Expr, repeated: bool = False) -> SqlNode:
        """The node as a number or as text. A whole constant is bare, as the operand beside it is a double."""
        if repeated:
            self._name(node)
        if node.op == "literal" and node.params["value"] is not None:
            return self.syntax.constant(node.params["value"])
        tree = self._sql[node]
        return self.syntax.fill("as number", tree) if node.type is Type.BOOLEAN else tree.copy()

    def typed(self, node: Expr, repeated: bool = False) -> SqlNode:
        """The node as a number or as text, with a cast even if it is a constant."""
        tree = self.value(node, repeated)
        bare = node.op == "literal" and node.params["value"] is not None
        return self._cast(tree, Type.TEXT if node.type is Type.TEXT else Type.NUMBER) if bare else tree

    def result(self, node: Expr) -> SqlNode:
        """The node as users see it."""
        if node.type not in TEMPORAL:
            return self.typed(node)
        template = f"write {node.type}"
        return self.syntax.fill(template, self.typed(node, self.syntax.mentions(template)["a"] > 1))

    def _name(self, node: Expr) -> None:
        """Makes the node a column of a stage, so that its uses do not repeat its SQL."""
        tree = self._sql[node]
        if node.op != "literal" and node.type is not Type.BLOCK and not isinstance(tree, exp.Column):
            self._sql[node] = self._named(tree, node)
        self._depths[node] = 0

    def _named(self, tree: SqlNode, node: Expr) -> SqlNode:
        return self.stages.name(tree, node.sources[0] if node.sources else "", _SUFFIXES.get(node.op, node.op))

    def _cast(self, tree: SqlNode, type: Type | None) -> SqlNode:
        if type is Type.BOOLEAN:
            return self.syntax.fill("as boolean", self.syntax.fill("as double", tree))
        return self.syntax.fill("as text" if type is Type.TEXT else "as double", tree)

    def _input(self, node: Expr) -> SqlNode:
        column = node.params["column"]
        template = "read durations" if column.seconds else f"read {node.type}"
        if column.float32 and "read float32" in self.dialect.templates:
            template = "read float32"
        if template not in self.dialect.templates:
            raise Inexpressible(f"read the durations in {node.named}")
        return self.syntax.fill(template, exp.column(self.syntax.identifier(column.name), SOURCE))

    def _sql_of(self, node: Expr, size: Magnitude) -> SqlNode:
        """The SQL of a node whose arguments have been written."""
        args, params = node.args, node.params
        match node.op:
            case "input":
                return self._input(node)
            case "literal" if node.type is Type.BOOLEAN and params["value"] is not None:
                return exp.Boolean(this=bool(params["value"]))
            case "literal":
                return self._cast(self.syntax.constant(params["value"]), node.type)
            case "retype":
                number = self.typed(args[0])
                return self.syntax.fill("as boolean", number) if node.type is Type.BOOLEAN else number
            case "add" | "subtract" | "multiply" | "divide" | "power":
                return self._arithmetic(node, size)
            case "sum":
                return self._sum(node, size)
            case "indicator" | "certain indicator":
                return self.syntax.fill(node.op, self._sql[args[0]])
            case "any":
                return chain(exp.Or, [self._sql[x].copy() for x in args])
            case "in":
                keys = [self.syntax.constant(key) for key in params["keys"]]
                key = self.value(args[0])
                return chain(exp.EQ, [key, *keys]) if len(keys) == 1 else exp.In(this=_atom(key), expressions=keys)
            case "concat":
                parts = [part for x in args for part in (self.syntax.text(params["separator"]), self.value(x))]
                return chain(exp.DPipe, parts[1:])
            case "bucket":
                return self._cast(
                    cases.bucket_case(self.syntax, self.value(args[0], repeated=True), params["edges"]), node.type
                )
            case "table":
                return self._listed(node) if len(params["levels"]) <= INLINE_LEVELS else self._looked_up(node)
            case "kernel":
                name = self._join(self.joins.add_kernel(node, self.stages.table), args, [True] * len(args))
                return exp.to_identifier(name) if node.type is Type.BLOCK else self._kernel_column(name, 0, node)
            case "trees":
                return self._named(self._tree_writer(node).sum(params["roots"], params["output"]), node)
            case "pick":
                return self._kernel_column(self._sql[args[0]].name, params["index"], node)
            case "respell" | "spelling key" | "trimmed":
                return write_respelling(self.syntax, node, self.value(args[0], repeated=True))
            case "date_part":
                return self._filled(params["part"], node)
            case "slice":
                return self._filled("slice", node, first=params["start"] + 1, length=params["length"])
            case "lower" if self.syntax.mentions("lower")["p_small"]:
                return self._filled("lower", node, **letter_cases())
        return self._filled(node.op, node, **params)

    def _filled(self, template: str, node: Expr, **params: Any) -> SqlNode:
        """A template around the node's arguments. One that it uses twice is named first."""
        mentions = self.syntax.mentions(template)
        logical = node.op in OPERATIONS and OPERATIONS[node.op].logical
        args = []
        for blank, x in zip("abc", node.args, strict=False):
            if mentions[blank] > 1:
                self._name(x)
            as_boolean = logical and (node.type is Type.BOOLEAN or (node.op, blank) == ("where", "a"))
            args.append(self._sql[x] if as_boolean and x.type is Type.BOOLEAN else self.value(x))
        constants = {
            name: exp.Literal.number(value) if isinstance(value, int) else self.syntax.constant(value)
            for name, value in params.items()
        }
        tree = self.syntax.fill(template, *args, **constants)
        if node.op == "where" and node.type is not Type.BOOLEAN and all(x.op == "literal" for x in node.args[1:]):
            return tree if node.type is Type.TEXT else self._cast(tree, node.type)
        return tree

    def _arithmetic(self, node: Expr, size: Magnitude) -> SqlNode:
        """An operation on two numbers, guarded only if its result may be out of a double's range."""
        left, right = node.args
        factor = right.params["value"] if right.op == "literal" else None
        guarded = size.overflows or (size.underflows and self.dialect.raises_out_of_range)
        template, limits = f"guarded {node.op}" if guarded else node.op, {}
        if guarded and factor and f"{node.op} within" in self.dialect.templates:
            template, limits = f"{node.op} within", _limits(node.op, abs(factor))
        args = [self.value(left, guarded), self.value(right, guarded)]
        if node.op == "divide" and not factor:
            args[1] = self.syntax.fill("nonzero", self.typed(right, repeated=True))
        return self.syntax.fill(template, *args, **{name: self.syntax.constant(x) for name, x in limits.items()})

    def _sum(self, node: Expr, size: Magnitude) -> SqlNode:
        """A sum that is null where it would overflow. A database that raises then must test the terms first."""
        limit = LARGEST / (len(node.args) + 1)
        tests_first = size.overflows and self.dialect.raises_out_of_range
        large = [x for x in node.args if tests_first and self._sizes[x].most > limit]
        sizes = [self.syntax.fill("abs", self.typed(x, repeated=True)) for x in large]
        total = chain(exp.Add, [self.typed(node.args[0]), *map(self.value, node.args[1:])])
        if sizes:
            greatest = exp.func("GREATEST", *sizes, dialect=self.dialect.name)
            safe = chain(exp.LTE, [greatest, self.syntax.constant(limit)])
            return exp.Case(ifs=[exp.If(this=safe, true=total)])
        return self.syntax.fill("finite", self._named(total, node)) if size.overflows else total

    def _tree_writer(self, node: Expr) -> TreeWriter:
        key = (id(node.params["ensemble"]), *map(id, node.args))
        if key not in self._tree_writers:
            columns = [self.typed(x, repeated=True) for x in node.args]
            self._tree_writers[key] = TreeWriter(self.syntax, node.params["ensemble"], columns)
        return self._tree_writers[key]

    def _listed(self, node: Expr) -> SqlNode:
        """A short `table` as a CASE."""
        values = python_values(node.params["values"])
        if (respelled := respelled_key(node)) is not None:
            text = self.value(respelled.args[0], repeated=True)
            if (by_key := listed_by_key(self.syntax, node, respelled.params["spellings"], text, values)) is not None:
                return self._cast(by_key, node.type)
        keys = [self.value(x, repeated=True) for x in node.args]
        tree = cases.levels_case(self.syntax, keys, node.params["levels"].keys, values)
        return tree if isinstance(tree, exp.Case) and node.type is Type.TEXT else self._cast(tree, node.type)

    def _looked_up(self, node: Expr) -> SqlNode:
        """A long `table` as a join."""
        name, number = self.joins.add_levels(node)
        self._join(name, node.args, [None in python_values(column) for column in node.params["levels"].columns])
        *values, last = python_values(node.params["values"])
        found, default = exp.column(f"v{number}", name), self.syntax.constant(last)
        if None not in values:
            return self._named(self.syntax.fill("coalesce", found, default), node)
        unseen = self.syntax.fill("is_null", exp.column("v0", name))
        return self._named(self.syntax.fill("where", unseen, default, found), node)

    def _kernel_column(self, name: str, number: int, node: Expr) -> SqlNode:
        column = self._cast(exp.column(f"v{number}", name), node.type)
        return self._named(column, node)

    def _join(self, name: str, keys: Sequence[Expr], nullable: Sequence[bool]) -> str:
        if name not in self._joined:
            self._joined.add(name)
            tests = []
            for number, (key, matches_null) in enumerate(zip(keys, nullable, strict=True)):
                sides = self.typed(key, repeated=True), exp.column(f"a{number}", name)
                tests.append(self.syntax.fill("same" if matches_null else "equal", *sides))
            self.stages.join(name, chain(exp.And, tests))
        return name


def python_values(column: Any) -> list[Any]:
    """An Arrow or NumPy column as a list, with None for null."""
    return (pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column).to_pylist()


def _atom(tree: SqlNode) -> SqlNode:
    return exp.Paren(this=tree) if isinstance(tree, exp.Binary) else tree


def _limits(op: str, factor: float) -> dict[str, float]:
    """The sizes between which multiplying or dividing by the factor stays in range."""
    least, most = (x / factor if op == "multiply" else x * factor for x in (TINIEST, LARGEST))
    return {"least": least, "most": LARGEST if most > LARGEST else math.nextafter(most, 0)}
