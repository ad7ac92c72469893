"""The `respell` operation in SQL, written so that rows which hold a known level pay little for it.

A short list of levels is tested first, and only other rows have their key computed. A long list is joined by key alone,
since a second join would double the query. Besides `respell`, the writer meets the operations `spelling key` and
`trimmed`.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import pyarrow as pa
from sqlglot import exp

from foldwise.engines.sql.cases import simple_case
from foldwise.engines.sql.patterns import letter_cases
from foldwise.engines.sql.syntax import SqlNode, Syntax, chain
from foldwise.program.builders import locate, lookup, lookup_text, where
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.spellings import OUTER_SPACES, Spellings
from foldwise.program.values import TEXT, Levels

TableValue = str | float | None
_Entry = TypeVar("_Entry")
_MOST_LISTED = 1_000  # more spellings than this are joined
_MOST_REPLACES = 12  # nested calls that SQLite's parser has room for


def lower_respell(node: Expr) -> Expr:
    """A `respell` as it is, or as joins if it has many spellings."""
    (text,), spellings = node.args, node.params["spellings"]
    if not _are_many(spellings):
        return node
    levels = spellings.levels.drop_null()
    unknown = where(locate(text, Levels((levels,))) < len(levels), None, text)
    key = Expr("spelling key", Type.TEXT, (unknown,), spellings=spellings)
    by_key = spellings.by_key
    trimmed = Expr("trimmed", Type.TEXT, (unknown,))
    respelled = _translated(unknown, _exceptions(spellings, by_key), _translated(key, by_key, trimmed))
    return where(unknown.is_null(), text, respelled)


def locate_by_key(node: Expr, lowered: Mapping[Expr, Expr]) -> Expr | None:
    """A `locate` of text with many spellings as one join. None for any other node, or if keys alone will not do."""
    if node.op != "locate" or len(node.args) > 1 or node.args[0].op != "respell":
        return None
    (text,), spellings = node.args[0].args, node.args[0].params["spellings"]
    if not _are_many(spellings):
        return None
    positions = _entries_by_key(spellings, {level: number for number, level in enumerate(node.params["levels"].keys)})
    if positions is None:
        return None
    key = Expr("spelling key", Type.TEXT, (lowered[text],), spellings=spellings)
    found = locate(key, Levels((pa.array(list(positions), TEXT),)))
    return lookup(found, [*positions.values(), len(node.params["levels"])])


def respelled_key(table: Expr) -> Expr | None:
    """The `respell` that is a table's only key, as it is or with its nulls filled by a constant."""
    if len(table.args) != 1:
        return None
    key = table.args[0].args[0] if is_filled(table.args[0]) else table.args[0]
    return key if key.op == "respell" else None


def is_filled(node: Expr) -> bool:
    """Whether the node replaces nulls with a constant, so that it is never null."""
    return node.op == "coalesce" and node.args[1].op == "literal" and node.args[1].params["value"] is not None


def listed_by_key(
    syntax: Syntax, table: Expr, spellings: Spellings, text: SqlNode, values: Sequence[TableValue]
) -> SqlNode | None:
    """A short table of respelled text, as a CASE of the raw `text` that ends in a lookup by key, if keys will do."""
    entries, default = dict(zip(table.params["levels"].keys, values, strict=False)), values[-1]
    if is_filled(key := table.args[0]):
        entries[None] = entries.get(key.args[1].params["value"], default)
    by_key = _entries_by_key(spellings, entries)
    if by_key is None or (None in entries.values() and default is not None):
        return None
    exact = {level: value for level, value in entries.items() if level not in spellings.replaced}
    others = {key: value for key, value in by_key.items() if key is not None and value != default}
    if not (exact and others):
        return None
    entry = _entry(syntax, _key(syntax, _trimmed(syntax, text), spellings), others)
    tree = simple_case(syntax, text, exact, _call("COALESCE", entry, syntax.constant(default)))
    tree.meta["slow"] = True  # as in `write_respelling`
    return tree


def write_respelling(syntax: Syntax, node: Expr, text: SqlNode) -> SqlNode:
    """A `respell`, `spelling key` or `trimmed` node, whose argument is the column `text`."""
    trimmed = _trimmed(syntax, text)
    if node.op == "trimmed":
        return trimmed
    spellings = node.params["spellings"]
    if node.op == "spelling key":
        return _key(syntax, _trimmed_for_every_row(syntax, text), spellings)
    key = _key(syntax, trimmed, spellings)
    by_key, levels = spellings.by_key, spellings.levels.drop_null().to_pylist()
    cases = [(_is_in(syntax, text, levels), text.copy())] if levels else []
    cases.append((_is_in(syntax, text, [None]), exp.Null()))
    for spelling, level in _exceptions(spellings, by_key).items():
        cases.append((_is_in(syntax, text, [spelling]), syntax.constant(level)))
    if missing := [name for name, level in by_key.items() if level is None]:
        cases.append((_is_in(syntax, key, missing), exp.Null()))
    found = {name: level for name, level in by_key.items() if level is not None}
    otherwise = _call("COALESCE", _entry(syntax, key, found), trimmed) if found else trimmed
    tree = exp.Case(ifs=[exp.If(this=test, true=value) for test, value in cases], default=otherwise)
    tree.meta["slow"] = True  # or a planner would repeat its test for each one-hot column
    return tree


def _are_many(spellings: Spellings) -> bool:
    return len(spellings.levels) + len(spellings.replaced) > _MOST_LISTED


def _entries_by_key(spellings: Spellings, entries: Mapping[str | None, _Entry]) -> dict[str | None, _Entry] | None:
    """A table of levels as one of keys, or None if two spellings of one key lead apart."""
    by_key = spellings.by_key
    own = spellings.levels.drop_null()
    if _exceptions(spellings, by_key) or not all(key in by_key for key in spellings.keys_of(own).to_pylist()):
        return None
    if not entries.keys() <= {None, *own.to_pylist(), *spellings.replaced}:
        return None
    return {key: entries[level] for key, level in (*by_key.items(), (None, None)) if level in entries}


def _exceptions(spellings: Spellings, by_key: dict[str, str | None]) -> dict[str, str | None]:
    """The replacements that their keys would not give."""
    keys = spellings.keys_of(pa.array(list(spellings.replaced), TEXT)).to_pylist()
    return {
        spelling: level
        for (spelling, level), key in zip(spellings.replaced.items(), keys, strict=True)
        if key not in by_key or by_key[key] != level
    }


def _translated(key: Expr, table: dict[str, str | None], otherwise: Expr) -> Expr:
    if not table:
        return otherwise
    position = locate(key, Levels.of(list(table)))
    return where(position < len(table), lookup_text(position, [*table.values(), None]), otherwise)


def _call(function: str, *args: SqlNode) -> SqlNode:
    return exp.Anonymous(this=function, expressions=[x.copy() for x in args])


def _is_in(syntax: Syntax, text: SqlNode, levels: Sequence[str | None]) -> SqlNode:
    """Whether the text is one of the levels, or for the lone level None whether it is null."""
    if len(levels) > 1:
        return exp.In(this=text.copy(), expressions=list(map(syntax.constant, levels)))
    return text.copy().is_(exp.Null()) if levels[0] is None else text.copy().eq(syntax.text(levels[0]))


def _key(syntax: Syntax, trimmed: SqlNode, spellings: Spellings) -> SqlNode:
    return _lowered(syntax, trimmed, "".join(spellings.by_key)) if spellings.ignore_case else trimmed


def _trimmed(syntax: Syntax, text: SqlNode) -> SqlNode:
    """The text without outer spaces. They are written by their codes, since a reader could not see them."""
    codes = [exp.Literal.number(ord(space)) for space in OUTER_SPACES]
    match syntax.dialect.name:
        case "sqlite":
            return _call("TRIM", text, _call("CHAR", *codes))
        case "spark" | "databricks":
            digits = syntax.text(OUTER_SPACES.encode().hex())
            return _call("BTRIM", text, syntax.fill("as text", _call("UNHEX", digits)))
    spaces = chain(exp.DPipe, [_call("CHR", code) for code in codes])
    return _call("BTRIM" if syntax.dialect.name == "postgres" else "TRIM", text, spaces)


def _trimmed_for_every_row(syntax: Syntax, text: SqlNode) -> SqlNode:
    """As `_trimmed`, but DuckDB first rules out ASCII text with nothing to trim, which is many times quicker."""
    if syntax.dialect.name != "duckdb":
        return _trimmed(syntax, text)
    ends = [text.copy(), _call("RIGHT", text, exp.Literal.number(1))]
    doubts = [_call("STRLEN", text) > _call("LENGTH", text), *(end < syntax.text("!") for end in ends)]
    return exp.Case(ifs=[exp.If(this=chain(exp.Or, doubts), true=_trimmed(syntax, text))], default=text.copy())


def _lowered(syntax: Syntax, text: SqlNode, keys: str) -> SqlNode:
    """Lower case, as far as it decides whether the text is one of the keys.

    PostgreSQL's LOWER depends on its locale and SQLite's knows only ASCII, so there the letters are listed.
    """
    if syntax.dialect.name not in ("postgres", "sqlite"):
        return syntax.fill("lower", text)
    used = set(keys)
    letters = {capital: small for capital, small in zip(*letter_cases().values(), strict=True) if small in used}
    capitals, small = syntax.text("".join(letters)), syntax.text("".join(letters.values()))
    beyond_ascii = [pair for pair in letters.items() if not pair[0].isascii()]
    if len(beyond_ascii) > _MOST_REPLACES:
        if syntax.dialect.name == "postgres":
            return _call("TRANSLATE", text, capitals, small)
        return syntax.fill("lower", text, capitals=capitals, small=small)
    if syntax.dialect.name == "postgres":
        text = exp.Collate(this=text, expression=exp.column("C", quoted=True))
    lowered = _call("LOWER", text)
    for pair in beyond_ascii:
        lowered = _call("REPLACE", lowered, *map(syntax.text, pair))
    return lowered


def _entry(syntax: Syntax, key: SqlNode, table: Mapping[str, TableValue]) -> SqlNode:
    """The key's entry in the table, or null. DuckDB and Spark would compute the key again for each WHEN of a CASE."""
    if syntax.dialect.name not in ("duckdb", "spark", "databricks"):
        return simple_case(syntax, key, table)
    keys = exp.Array(expressions=list(map(syntax.text, table)))
    levels = exp.Array(expressions=list(map(syntax.constant, table.values())))
    if syntax.dialect.name == "duckdb":
        return _call("LIST_EXTRACT", levels, _call("LIST_POSITION", keys, key))
    return _call("TRY_ELEMENT_AT", _call("MAP_FROM_ARRAYS", keys, levels), key)
