"""Learned edges and short lists of levels as CASE expressions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from foldwise.engines.sql.syntax import SqlNode, Syntax, chain

_BRANCHES = 16  # comparisons in one CASE of a bucket


def bucket_case(syntax: Syntax, x: SqlNode, edges: Sequence[float], passed: int = 0) -> SqlNode:
    """A CASE for the number of edges at or below `x`, nested so that a row meets few comparisons."""
    if not len(edges):
        return exp.Case(ifs=[exp.If(this=x.copy().is_(exp.Null()).not_(), true=syntax.constant(passed))])
    stride = math.ceil(len(edges) / _BRANCHES)
    cuts = range(0, len(edges), stride)

    def branch(test: type[exp.Binary], cut: int, start: int, end: int) -> SqlNode:
        inner = edges[start:end]
        count = bucket_case(syntax, x, inner, passed + start) if len(inner) else syntax.constant(passed + start)
        return exp.If(this=test(this=x.copy(), expression=syntax.constant(float(edges[cut]))), true=count)

    below = [branch(exp.LT, cut, max(cut - stride + 1, 0), cut) for cut in cuts]
    return exp.Case(ifs=[*below, branch(exp.GTE, cuts[-1], cuts[-1] + 1, len(edges))])


def levels_case(syntax: Syntax, keys: Sequence[SqlNode], levels: Sequence[Any], values: Sequence[Any]) -> SqlNode:
    """A CASE for the value of the level that the keys equal, or else the last value. It may be a constant."""
    *values, default = values
    table = {level: value for level, value in zip(levels, values, strict=True) if value != default}
    if not table:
        return syntax.constant(default)
    otherwise = None if default is None else syntax.constant(default)
    if len(keys) == 1:
        return simple_case(syntax, keys[0], table, otherwise)
    branches = []
    for level, value in table.items():
        tests = [
            syntax.fill("is_null", key) if part is None else chain(exp.EQ, [key.copy(), syntax.constant(part)])
            for key, part in zip(keys, level, strict=True)
        ]
        branches.append(exp.If(this=chain(exp.And, tests), true=syntax.constant(value)))
    return exp.Case(ifs=branches, default=otherwise)


def simple_case(syntax: Syntax, key: SqlNode, table: Mapping[Any, Any], otherwise: SqlNode | None = None) -> SqlNode:
    """`CASE key WHEN ...` for the key's entry in a table, which may have one for None.

    PostgreSQL and SQLite compute the key once in this form. With `WHEN key = ...` they would do so for each branch.
    """
    if None in table:
        if_null = exp.If(this=syntax.fill("is_null", key), true=syntax.constant(table[None]))
        otherwise = exp.Case(ifs=[if_null], default=otherwise)
        if len(table) == 1:
            return otherwise
    branches = [
        exp.If(this=syntax.constant(level), true=syntax.constant(value))
        for level, value in table.items()
        if level is not None
    ]
    return exp.Case(this=key.copy(), ifs=branches, default=otherwise)
