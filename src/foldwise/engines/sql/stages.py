"""Lays named values and joins out as a chain of CTEs, each passing on only what later ones read."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from foldwise.engines.sql.syntax import SqlNode, Syntax
from foldwise.errors import FoldwiseError
from foldwise.program.names import unused

SOURCE = "source"  # the alias of the table that is read
_JOINS_A_STAGE = 30  # SQLite joins at most 64 tables, counting those of the stages that it merges
_MOST_INLINED = 2_000  # nodes that a planner may make by pasting one value into its uses
_SLOW = (exp.Subquery, exp.ArrayToString, exp.RegexpCount, exp.RegexpLike, exp.MD5, exp.Translate, exp.Extract)
_STEM_LENGTH = 40  # leaves room for a suffix within PostgreSQL's 63 bytes


@dataclass
class _Stage:
    """The named values and the joins of one CTE."""

    values: dict[str, SqlNode] = field(default_factory=dict)
    joins: list[SqlNode] = field(default_factory=list)


class Stages:
    """The chain of CTEs that leads from a table to one SELECT."""

    def __init__(self, syntax: Syntax, table: str, carried: Sequence[str]) -> None:
        self.syntax = syntax
        self.table = table
        self.carried = carried
        self._stages: list[_Stage] = []
        self._made_in: dict[str, int] = {}
        self._joined_in: dict[str, int] = {}
        self._taken = {name.casefold() for name in carried}

    def name(self, tree: SqlNode, stem: str, suffix: str) -> SqlNode:
        """A column that holds the tree's value, made as early as it can be."""
        plain = re.sub("[^a-z0-9]+", "_", stem.lower()).lstrip("_0123456789")[:_STEM_LENGTH].rstrip("_")
        name = unused(f"{plain or 'column'}_{suffix}", self._taken)
        self._made_in[name] = self._earliest(tree)
        self._stage(self._made_in[name]).values[name] = tree
        return exp.column(name)

    def join(self, name: str, condition: SqlNode) -> None:
        """Joins a CTE at the earliest stage that can test the condition."""
        number = max(self._earliest(condition), 1)
        while len(self._stage(number).joins) == _JOINS_A_STAGE:
            number += 1
        self._joined_in[name] = number
        self._stage(number).joins.append(exp.Join(this=exp.table_(name), on=condition, side="LEFT"))

    def selects(self, outputs: Mapping[str, SqlNode], names: Sequence[str]) -> list[exp.Select]:
        """A SELECT for each stage, to be known by `names`, and last one of the outputs."""
        final: list[SqlNode] = [
            exp.Alias(this=tree, alias=self.syntax.identifier(name)) for name, tree in outputs.items()
        ]
        uses = Counter(name for tree in outputs.values() for name in self._reads(tree))
        columns, live = [final], set(uses)
        for number, stage in reversed(list(enumerate(self._stages))):
            made = {name: tree for name, tree in stage.values.items() if name in live}
            passed = [name for name, made_in in self._made_in.items() if made_in < number and name in live]
            columns.append([*map(exp.column, passed), *(exp.alias_(x, name, copy=False) for name, x in made.items())])
            read = [name for tree in (*made.values(), *stage.joins) for name in self._reads(tree)]
            uses.update(read)
            live = {*passed, *read}
        sources = [self.syntax.table(self.table).as_(SOURCE), *map(exp.table_, names)]
        selects = [
            self._select(listed, source, stage.joins)
            for listed, source, stage in zip(reversed(columns), sources, [*self._stages, _Stage()], strict=True)
        ]
        if self.syntax.dialect.inlines:
            self._stop_inlining(selects, uses)
        return selects

    def __len__(self) -> int:
        return len(self._stages)

    def _select(self, columns: list[SqlNode], source: SqlNode, joins: list[SqlNode]) -> exp.Select:
        dialect = self.syntax.dialect
        carried = [exp.column(self.syntax.identifier(name), source.alias_or_name) for name in self.carried]
        if (width := len(carried) + len(columns)) > dialect.max_columns:
            raise FoldwiseError(
                f"{dialect.title} allows {dialect.max_columns:,} columns, and the steps need {width:,} at once."
            )
        return exp.Select(expressions=[*carried, *columns], from_=exp.From(this=source), joins=joins)

    def _stop_inlining(self, selects: Sequence[exp.Select], uses: Mapping[str, int]) -> None:
        """Adds OFFSET 0 where a planner's pasting could grow exponentially. It stops filters too, so is rare.

        Materialising the stage would also do, but in SQLite an outer LIMIT would then read the whole table.
        """
        pasted: dict[str, int] = {}
        joins = 0
        for select, stage in zip(selects, self._stages, strict=False):
            for name, tree in stage.values.items():
                pasted[name] = _cost(tree) + sum(pasted.get(read, 1) for read in self._reads(tree))
            joins += len(stage.joins)
            if joins >= _JOINS_A_STAGE or any(
                pasted[name] * (uses[name] - 1) >= _MOST_INLINED for name in stage.values
            ):
                if self.syntax.dialect.name == "sqlite":
                    select.limit(-1, copy=False)
                select.offset(0, copy=False)
                pasted, joins = {}, 0

    def _stage(self, number: int) -> _Stage:
        self._stages += [_Stage() for _ in range(number + 1 - len(self._stages))]
        return self._stages[number]

    def _earliest(self, tree: SqlNode) -> int:
        joined = [self._joined_in.get(column.table, 0) for column in tree.find_all(exp.Column)]
        return max([0, *joined, *(self._made_in[name] + 1 for name in self._reads(tree))])

    def _reads(self, tree: SqlNode) -> list[str]:
        """The named values that the tree reads, once for each use. A column that stands for many uses says so."""
        named = (column for column in tree.find_all(exp.Column) if not column.table and column.name in self._made_in)
        return [name for column in named for name in [column.name] * column.meta.get("uses", 1)]


def _cost(tree: SqlNode) -> int:
    """The cost of pasting a value. Slow work, such as matching a pattern, is never worth pasting twice."""
    parts = list(tree.walk())
    return _MOST_INLINED if any(isinstance(x, _SLOW) or x.meta.get("slow") for x in parts) else len(parts)
