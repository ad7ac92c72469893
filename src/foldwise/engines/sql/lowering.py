"""Rewrites a program into the operations that SQL has.

Blocks become columns, constants are folded, and a check becomes a condition on each output behind it. Besides
operations that have a template, the result holds these:

- `table`: `values[position of the arguments in levels]`, the last value being for unseen keys;
- `in`: whether the argument is one of `keys`;
- `sum` and `any`: the arguments added left to right, and whether any of them is true;
- `trees`: what the trees of an `ensemble` with the given `roots` add to its score `output`;
- `indicator`: 1 where a test is true, and else 0. Some dialects have a faster form for a test that is `certain`
  not to be null, or is of one `level`.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from foldwise.engines.batch import Batch
from foldwise.engines.date_patterns import parse_time
from foldwise.engines.frames import open_frame
from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.sql import dates, patterns
from foldwise.engines.sql.dialects import Dialect
from foldwise.engines.sql.respelling import is_filled, locate_by_key, lower_respell, respelled_key
from foldwise.engines.sql.trees import lowered_trees
from foldwise.engines.zones import local_time_by_lookup
from foldwise.program.builders import entries_of, lookup, where
from foldwise.program.expression import Expr, apply, literal
from foldwise.program.node import rewrite, walk, width_of
from foldwise.program.operations import OPERATIONS, Type
from foldwise.program.values import TEXT, Floats, Levels, Plain, concatenate, plain, positions, take

INLINE_LEVELS = 32  # more than this are joined, not listed in a CASE
_TERMS_A_SUM = 100  # parsers limit the depth of an expression
_LAST_DIGITS = 1e-13  # the share by which two libraries' logarithms may differ
_UNSUPPORTED = {"hash": "hash text, as it has no MD5"}


class Lowering:
    """Rewrites expressions for one dialect, sharing the work between output columns."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._lowered: dict[Expr, Expr] = {}
        self._failures: dict[Expr, tuple[Expr, ...]] = {}  # for each node, the conditions under which Python raises

    def column(self, output: Expr) -> Expr:
        """One output column, null wherever Python would raise."""
        for node in walk([output], self._lowered.__contains__):
            if node not in self._lowered:
                self._add(node)
        value, failures = self._lowered[output], self._failures[output]
        return where(Expr("any", Type.BOOLEAN, failures), None, value) if failures else value

    def indicator(self, output: Expr) -> Expr:
        """One column of a one-hot block, as an integer."""
        column = self.column(output)
        if column.op != "where" or [x.params.get("value") for x in column.args[1:]] != [1, 0]:
            return Expr("as indicator", Type.NUMBER, (column,))
        test = column.args[0]
        if test.op == "in" and len(levels := test.params["keys"]) == 1 and "level indicator" in self.dialect.templates:
            return Expr("level indicator", Type.NUMBER, (*test.args, literal(levels[0])))
        if test.op == "in" and is_filled(key := test.args[0]):
            if "certain indicator" in self.dialect.templates:
                return Expr("certain indicator", Type.NUMBER, (test,))
            if key.args[1].params["value"] not in test.params["keys"]:
                test = test.with_args(key.args[:1])  # or a planner would fill the key again for each column
        return Expr("indicator", Type.NUMBER, (test,))

    def _add(self, node: Expr) -> None:
        args = [self._lowered[x] for x in node.args]
        failures = dict.fromkeys(failure for x in node.args for failure in self._failures[x])
        if node.op == "require":
            failures[_simplified(~args[1])] = None
        self._failures[node] = tuple(failures)
        by_key = locate_by_key(node, self._lowered)
        expanded = self._expanded(node.with_args(args)) if by_key is None else by_key
        (self._lowered[node],) = rewrite([expanded], _simplified, set(args).__contains__)

    def _expanded(self, node: Expr) -> Expr:
        """The node in terms of operations that the dialect has."""
        args, params = node.args, node.params
        match node.op:
            case "require":
                return args[0]
            case _ if _is_constant(node):
                return node
            case "modulo":
                return args[0] - args[1] * (args[0] // args[1])
            case "weighted_sum":
                return _sum(params["constant"], args, params["weights"].tolist())
            case "pick":
                return _pick(args[0], params["index"], by_position=self.dialect.inlines)
            case "lookup" if len(args) == 2:
                return _cell(params["values"], *args)
            case "bucket":
                return _bucket(args[0], params["edges"])
            case "respell":
                return lower_respell(node)
            case "to_number":
                return node.with_args([args[0].strip()])
            case "parse_time":
                return parse_time(
                    args[0], params["format"], node.type, functools.partial(dates.captured_groups, dialect=self.dialect)
                )
            case "count_matches" if self.dialect.name != "duckdb":
                return patterns.count_matches(args[0], params["pattern"], self.dialect)
            case "local_time":
                return local_time_by_lookup(args[0], params["zone"])
            case "kernel" if not hasattr(params["kernel"], "sql"):
                raise Inexpressible("run this step's Python code", params["step"])
            case op if op in _UNSUPPORTED and op not in self.dialect.templates:
                raise Inexpressible(_UNSUPPORTED[op])
        return node


def _simplified(node: Expr) -> Expr:
    """The node with constants folded, lookups as `table` operations, and work that changes nothing removed."""
    if _is_constant(node):
        (value,) = pa.array(plain(Batch.of(open_frame([[0]]), {}).values([node])[0]), from_pandas=True).to_pylist()
        return Expr("literal", node.type, value=value)
    match node.op, node.args:
        case "locate", keys:
            levels = node.params["levels"]
            return Expr("table", Type.NUMBER, keys, levels=levels, values=np.arange(len(levels) + 1.0))
        case "lookup", (position,):
            return _table(position, node.params["values"], node.type)
        case "less", (table, bound) if table.op == "table" and bound.op == "literal":
            values, limit = table.params["values"], bound.params["value"]
            if limit is not None and not np.isnan(values).any() and (found := _key_test(table, values < limit)):
                test, negated = found
                return ~test.fill_null(False) if negated else test.fill_null(False)
        case "multiply", (table, factor) if table.op == "table" and factor.op == "literal":
            if factor.params["value"] == 1 and table.type is node.type:
                return table
        case "where", (test, filler, table) if test.op == "is_null" and filler.op == "literal":
            # A linear model's term for a one-hot block has this form.
            if _are_alike(tested := test.args[0], table) and filler.params["value"] is not None:
                values = np.where(np.isnan(tested.params["values"]), filler.params["value"], table.params["values"])
                return Expr("table", node.type, table.args, levels=table.params["levels"], values=values)
        case "not", (negation,) if negation.op == "not":
            return negation.args[0]
    return node


def _is_constant(node: Expr) -> bool:
    foldable = node.op in OPERATIONS and OPERATIONS[node.op].foldable
    return foldable and bool(node.args) and all(x.op == "literal" for x in node.args)


def _are_alike(a: Expr, b: Expr) -> bool:
    """Whether both are tables of numbers, with the same keys and levels."""
    if not all(x.op == "table" and x.type is not Type.TEXT for x in (a, b)):
        return False
    return a.params["levels"] is b.params["levels"] and all(map(operator.is_, a.args, b.args))


def _table(position: Expr, values: Plain, type: Type | None) -> Expr:
    """A lookup by position. Lookups of lookups become one."""
    padded = concatenate([values, pa.nulls(1, TEXT) if type is Type.TEXT else np.array([np.nan])])
    if position.op != "table":
        return Expr("table", type, (position,), levels=_positions(len(values)), values=padded)
    chosen = take(padded, positions(position.params["values"], null=len(values)))
    return Expr("table", type, position.args, levels=position.params["levels"], values=chosen)


@functools.lru_cache(64)
def _positions(count: int) -> Levels:
    """One object for each count, so that lookups by one position share a join."""
    return Levels((np.arange(count, dtype=np.float64),))


def _cell(values: Floats, row: Expr, column: Expr) -> Expr:
    """One entry of a table. A narrow one is looked up a column at a time, which lists each key once."""
    width = values.shape[1]
    if width > INLINE_LEVELS:
        return lookup(row * width + column, values.ravel())
    cell = literal(None)
    for index in reversed(range(width)):
        cell = where(column == index, lookup(row, values[:, index]), cell)
    return cell


def _key_test(table: Expr, wanted: Plain) -> tuple[Expr, bool] | None:
    """A short test of whether a table's key finds one of the `wanted` values, and whether that test is negated.

    It is negated where unseen keys find a wanted value, so lists the keys that do not. None if no test is short.
    """
    negated = bool(wanted[-1])
    rows = np.flatnonzero(wanted[:-1] != negated)
    if len(table.args) > 1 or len(rows) > INLINE_LEVELS:
        return None
    keys = table.params["levels"].take(rows).keys
    present = tuple(key for key in keys if key is not None)
    tests = [Expr("in", Type.BOOLEAN, table.args, keys=present)] if present else []
    if None in keys:
        tests.append(table.args[0].is_null())
    return functools.reduce(operator.or_, tests) if tests else literal(False), negated


def _pick(block: Expr, index: int, by_position: bool = False) -> Expr:
    """One column of a block as an expression of its own.

    A one-hot column tests its label, which is the clearer to read, or `by_position` the label's number. That is quicker
    where the matched label has to be passed from one stage to the next.
    """
    if block.op == "columns":
        return _pick(block.args[0], int(block.params["indices"][index]), by_position)
    if block.op == "tree_ensemble":
        ensemble = block.params["ensemble"]
        columns = [_pick(x, at) if x.type is Type.BLOCK else x for x in block.args for at in range(width_of(x))]
        parts = lowered_trees(ensemble, columns, index)
        return _sum(float(ensemble.baseline[index]), parts, [1] * len(parts))
    if block.op != "scatter":
        return Expr("pick", Type.NUMBER, (block,), index=index)
    column = literal(0)
    for position, value in entries_of(block):
        by_key = position.op == "table" and not (by_position and respelled_key(position) is not None)
        found = _key_test(position, position.params["values"] == index) if by_key else None
        test, negated = found or (position == index, False)
        column = where(test, column, value) if negated else where(test, value, column)
    return column


def _sum(constant: float, terms: Sequence[Expr], weights: Sequence[float]) -> Expr:
    products = [term if weight == 1 else term * weight for term, weight in zip(terms, weights, strict=True)]
    total = literal(constant)
    for start in range(0, len(products), _TERMS_A_SUM):
        total = Expr("sum", Type.NUMBER, (total, *products[start : start + _TERMS_A_SUM]))
    return total


def _bucket(x: Expr, edges: Floats) -> Expr:
    """A `bucket` whose edges allow for a logarithm's last digit, since learned edges lie on training values."""
    if len(edges) and any(OPERATIONS[node.op].approximate for node in walk([x]) if node.op in OPERATIONS):
        with np.errstate(over="ignore"):
            gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
        spacing = np.minimum(np.minimum(gaps[:-1], gaps[1:]), 1)
        edges = np.sort(edges - _LAST_DIGITS * np.maximum(np.abs(edges), spacing))
    return apply("bucket", x, edges=edges)
