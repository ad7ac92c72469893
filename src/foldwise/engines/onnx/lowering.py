"""Rewrites a program into the operations that the ONNX compiler has."""

from collections.abc import Sequence
from dataclasses import replace

from foldwise.engines.date_patterns import parse_time
from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.onnx import dates
from foldwise.engines.zones import local_time_by_lookup
from foldwise.program.builders import entries_of, from_input, where
from foldwise.program.date_formats import ISO
from foldwise.program.expression import Expr, apply, literal
from foldwise.program.node import rewrite
from foldwise.program.operations import TEMPORAL, Type


def lowered(outputs: Sequence[Expr]) -> list[Expr]:
    """The outputs without blocks of entries, calendars or checks. A row that fails a check is null in every output."""
    checks: list[Expr] = []

    def lower(node: Expr) -> Expr:
        if node.op == "require":
            checks.append(node.args[1])
            return node.args[0]
        return _expanded(node)

    results = rewrite(outputs, lower)
    for passes in dict.fromkeys(checks):
        results = [where(~passes, None, result) for result in results]
    return results


def _parsed(text: Expr, format: str, type: Type | None) -> Expr:
    """A time parsed from text. A numeric field has too many values to list, so `digits` reads it from the text."""

    def direct(node: Expr) -> Expr:
        if node.op != "digits":
            return node
        (field,) = node.args
        if field.op == "group":
            return Expr("digits", Type.NUMBER, field.args, **field.params)
        return apply("to_number", field)

    return rewrite([parse_time(text, format, type, dates.group_nodes)], direct, lambda node: node is text)[0]


def _is_negation(node: Expr) -> bool:
    return node.op == "subtract" and node.args[0] is literal(0)


def _expanded(node: Expr) -> Expr:
    """The node in terms of operations that the compiler has."""
    args, params = node.args, node.params
    match node.op:
        case "input" if node.type in TEMPORAL:
            return _parsed(from_input(replace(params["column"], type=Type.TEXT)), ISO, node.type)
        case "subtract" if _is_negation(node) and _is_negation(args[1]):
            return args[1].args[1]
        case "parse_time":
            return _parsed(args[0], params["format"], node.type)
        case "date_part":
            return dates.date_part(args[0], params["part"])
        case "local_time":
            return local_time_by_lookup(args[0], params["zone"])
        case "pick" if args[0].op == "scatter":
            column = literal(0)
            for position, value in entries_of(args[0]):
                column = where(position == params["index"], value, column)
            return column
        case "kernel":
            is_history = hasattr(params["kernel"], "table")
            raise Inexpressible("read another table" if is_history else "run this step's Python code", params["step"])
    return node
