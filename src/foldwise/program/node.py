"""The expression graph: immutable, typed nodes, and ways to walk and rewrite them."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self, TypeVar
from weakref import ref

from foldwise.program.types import Type


@dataclass(frozen=True)
class Input:
    """An input column as fit found it. Later data is read as this type, however it is stored."""

    name: str
    type: Type
    zone: str | None = None  # of a zoned time
    seconds: bool = False  # a number that was stored as a duration or a time of day
    empty: bool = False  # it held only nulls, so its type is a guess and values of another type read as null
    order: tuple[str, ...] = ()  # a categorical's levels, used or not, if it declares an order or they are not text
    float32: bool = False  # it was stored in single precision


class _Entry(ref[Any]):
    """A weak reference to a node. With `_NODES` it makes a WeakValueDictionary that costs less Python."""

    __slots__ = ("key",)
    key: Hashable


def _forget(entry: _Entry) -> None:
    _NODES.pop(entry.key, None)


_NODES: dict[Hashable, _Entry] = {}
_BY_VALUE = (str, int, Input, type(None))
_BY_SPELLING = (float, tuple)  # which tells 0.0 from -0.0, and (1,) from (True,)


class Node:
    """One operation and its arguments. Building the same node twice gives one object, so common work is shared."""

    __slots__ = ("__weakref__", "args", "op", "params", "sources", "type")
    op: str
    type: Type | None  # None in a user's formula, whose columns are not known until fit
    args: tuple[Self, ...]
    params: dict[str, Any]
    sources: tuple[str, ...]  # the input columns it reads after fit

    def __new__(cls, op: str, type: Type | None, args: tuple[Self, ...] = (), /, **params: Any) -> Self:
        key = (op, type, *map(id, args), *map(_identity, params.items())) if params else (op, type, *map(id, args))
        if (built := _NODES.get(key)) is not None and (node := built()) is not None:
            return node
        node = object.__new__(cls)
        node.op, node.type, node.args, node.params = op, type, args, params
        node.sources = _sources(node)
        entry = _NODES[key] = _Entry(node, _forget)
        entry.key = key
        return node

    def picks(self) -> list[Self]:
        """The columns of a block. Those that reach the output side by side are still written as one block.

        They may be thousands, so they are not looked up among the nodes already built.
        """
        columns = [object.__new__(self.__class__) for _ in range(self.params["width"])]
        args, number, sources = (self,), Type.NUMBER, self.sources
        for index, node in enumerate(columns):
            node.op, node.type, node.args, node.sources = "pick", number, args, sources
            node.params = {"index": index}
        return columns

    def each_column(self) -> list[Self]:
        """The columns of a block, or else the node alone."""
        return self.picks() if self.type is Type.BLOCK else [self]

    def with_args(self, args: Sequence[Self]) -> Self:
        """The same operation on other arguments."""
        return self.__class__(self.op, self.type, tuple(args), **self.params)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle recurses and graphs can be deeper than Python's stack.
        return _restore, (self.__class__, flatten([self])[0])


N = TypeVar("N", bound=Node)
FlatNode = tuple[str, Type | None, tuple[int, ...], dict[str, Any]]


def _identity(param: tuple[str, Any]) -> tuple[Any, ...]:
    name, value = param
    if isinstance(value, _BY_VALUE) or (isinstance(value, float) and value):
        return name, value.__class__, value
    return name, repr(value) if isinstance(value, _BY_SPELLING) else id(value)


def _sources(node: Node) -> tuple[str, ...]:
    if node.op == "input":
        return (node.params["column"].name,)
    if node.op == "cross_fit":
        return node.params["serving"].sources
    first: tuple[str, ...] = ()
    for argument in node.args:
        if first and argument.sources and argument.sources != first:
            return tuple(dict.fromkeys(chain.from_iterable([x.sources for x in node.args])))
        first = first or argument.sources
    return first


def walk(roots: Iterable[N], stop: Callable[[N], bool] | None = None) -> list[N]:
    """Every node once, arguments first. The arguments of nodes that `stop` accepts are not visited."""
    order: dict[Any, None] = {}
    stack: list[tuple[N | None, Iterator[N]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in order:
                if node.args and not (stop and stop(node)):
                    stack.append((node, iter(node.args)))
                    break
                order[node] = None
        else:
            order[stack.pop()[0]] = None
    del order[None]
    return list(order)


def rewrite(roots: Sequence[N], change: Callable[[N], N], stop: Callable[[N], bool] | None = None) -> list[N]:
    """The roots with `change` applied to each node, arguments first. Nodes that `stop` accepts stay as they are."""
    changed: dict[N, N] = {}
    for node in walk(roots, stop):
        if stop and stop(node):
            changed[node] = node
        else:
            args = [changed[argument] for argument in node.args]
            changed[node] = change(node if all(map(operator.is_, args, node.args)) else node.with_args(args))
    return [changed[root] for root in roots]


def width_of(node: Node) -> int:
    """The number of columns: one, unless it is a block."""
    return node.params["width"] if node.type is Type.BLOCK else 1


def inputs_of(roots: Iterable[Node]) -> list[Input]:
    """The input columns that these expressions read."""
    return [node.params["column"] for node in walk(roots) if node.op == "input"]


def flatten(roots: Sequence[Node]) -> tuple[list[FlatNode], list[int]]:
    """The graph as a list whose entries refer to earlier ones by position, and the positions of the roots."""
    position = {node: number for number, node in enumerate(walk(roots))}
    nodes = [(node.op, node.type, tuple(position[arg] for arg in node.args), node.params) for node in position]
    return nodes, [position[root] for root in roots]


def unflatten(cls: type[N], flat: Iterable[FlatNode]) -> list[N]:
    """The nodes of a graph that `flatten` listed."""
    nodes: list[N] = []
    for op, kind, args, params in flat:
        nodes.append(cls(op, kind, tuple(nodes[position] for position in args), **params))
    return nodes


def _restore(cls: type[N], flat: list[FlatNode]) -> N:
    return unflatten(cls, flat)[-1]
