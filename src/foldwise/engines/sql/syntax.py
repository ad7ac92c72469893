"""Names, constants and filled templates as SQLGlot trees. Users' text reaches SQL only through here."""

import csv
import functools
import hashlib
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import sqlglot
from sqlglot import exp

from foldwise.engines.sql.dialects import Dialect
from foldwise.errors import FoldwiseError

Tree = Any  # a SQLGlot expression
_OPERATORS = (exp.Binary, exp.Not, exp.Neg, exp.In, exp.Between)
_STRENGTH: dict[type, int] = {exp.Or: 1, exp.And: 2, exp.Add: 4, exp.Sub: 4, exp.Mul: 5, exp.Div: 5}
_COMPARISON = 3
_DIGEST_DIGITS = 8


class Syntax:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def fill(self, template: str, *args: Tree, **params: Tree) -> Tree:
        """The dialect's template of that name, around copies of the arguments."""
        given = dict(zip("abc", args, strict=False)) | {f"p_{name}": tree for name, tree in params.items()}
        tree = self._parsed(template).copy()
        for blank in [column for column in tree.find_all(exp.Column) if column.name in given]:
            value = given[blank.name].copy()
            blank.replace(exp.Paren(this=value) if _needs_brackets(value, blank) else value)
        return tree

    def mentions(self, template: str) -> Counter[str]:
        return Counter(column.name for column in self._parsed(template).find_all(exp.Column))

    def _parsed(self, template: str) -> Tree:
        return _parse(self.dialect.templates[template], self.dialect.name)

    def constant(self, value: str | float | None) -> Tree:
        if isinstance(value, str):
            return self.text(value)
        return (
            exp.Null() if value is None or math.isnan(value) else exp.Literal(this=self.number(value), is_string=False)
        )

    def number(self, value: float) -> str:
        """Digits that read back as the same double."""
        if self.dialect.name == "sqlite":
            # Its reader can round the shortest form the wrong way, and it would divide whole numbers as integers.
            digits = f"{value:.17g}"
            return digits if "." in digits or "e" in digits else f"{digits}.0"
        if float(value).is_integer() and abs(value) < 2**31:
            return str(int(value))
        digits = repr(float(value))
        # Without an exponent, DuckDB and Spark read a decimal.
        return digits if "e" in digits or self.dialect.name == "postgres" else f"{digits}e0"

    def text(self, value: str) -> Tree:
        check_storable(value)
        # An escape string means the same whatever standard_conforming_strings is set to.
        return (
            exp.ByteString(this=value)
            if self.dialect.name == "postgres" and "\\" in value
            else exp.Literal.string(value)
        )

    def identifier(self, name: str) -> Tree:
        check_storable(name)
        if self.dialect.name == "spark" and "${" in name:
            raise FoldwiseError(f"Spark SQL would take part of the name {name!r} for a variable. Rename it.")
        return exp.Identifier(this=name, quoted=True)

    def output_name(self, name: str) -> str:
        """A name past the limit ends in a digest, as the database would cut two long names down to one."""
        encoded, limit = name.encode(), self.dialect.max_name_bytes
        if len(encoded) <= limit:
            return name
        digest = hashlib.sha256(encoded).hexdigest()[:_DIGEST_DIGITS]
        return f"{encoded[: limit - _DIGEST_DIGITS - 1].decode(errors='ignore')}_{digest}"

    def table(self, name: str) -> Tree:
        """Dots separate the catalog, schema and table, except within double quotes."""
        parts = next(csv.reader([name], delimiter=".")) if isinstance(name, str) and name.isprintable() else []
        if not 1 <= len(parts) <= 3 or "" in parts:
            raise FoldwiseError(f"{name!r} is not a table's name, such as 'people' or 'sales.people'.")
        return exp.Table(**dict(zip(("this", "db", "catalog"), map(self.identifier, reversed(parts)), strict=False)))

    def render(self, tree: Tree) -> str:
        sql = tree.sql(self.dialect.name, copy=False, pretty=True, max_text_width=120)
        # Spark substitutes ${variables} even within strings, unless an escape breaks them up.
        return sql.replace("${", r"$\{") if self.dialect.name == "spark" else sql


def chain(operator: type[exp.Binary], terms: Iterable[Tree]) -> Tree:
    """The terms joined by the operator, from left to right."""
    strength = _STRENGTH.get(operator, _COMPARISON)
    bracketed = (
        exp.Paren(this=x) if isinstance(x, _OPERATORS) and _STRENGTH.get(type(x), _COMPARISON) <= strength else x
        for x in terms
    )
    return functools.reduce(lambda left, right: operator(this=left, expression=right), bracketed)


@functools.cache
def _parse(template: str, dialect: str) -> Tree:
    return sqlglot.parse_one(template, read=dialect)


def _needs_brackets(value: Tree, blank: Tree) -> bool:
    if not isinstance(value, _OPERATORS) or not isinstance(blank.parent, _OPERATORS):
        return False
    inner, outer = (_STRENGTH.get(type(tree), _COMPARISON) for tree in (value, blank.parent))
    return inner < outer or (inner == outer and (inner == _COMPARISON or blank.arg_key != "this"))


def check_storable(text: str) -> None:
    if "\x00" in text:
        raise FoldwiseError(f"SQL text cannot hold the zero byte in {text!r}. Remove it from the data before fit.")
