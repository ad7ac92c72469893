"""Compiles expressions to a graph: text and lookups become lists of values, and the rest becomes tensors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from foldwise.engines.inexpressible import Inexpressible
from foldwise.engines.onnx import dates, patterns, trees
from foldwise.engines.onnx.graph import DOUBLE, INT64, STRING, Graph, Tensor, strings
from foldwise.engines.onnx.stacks import Stacks
from foldwise.engines.onnx.tables import CodedValues, RawText, folded
from foldwise.engines.onnx.vocabulary import OTHER, Vocabulary, known_texts, splits, tidyings
from foldwise.program.expression import Expr
from foldwise.program.node import walk, width_of
from foldwise.program.operations import OPERATIONS, Type
from foldwise.program.values import TEXT, concatenate, label

_SEARCHES = ("starts_with", "ends_with", "contains")
_NUMBER = r"[ \t\r\n]*[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?[ \t\r\n]*"


class Compiler:
    """Gives each expression behind the outputs its place in `stacks`."""

    def __init__(self, graph: Graph, outputs: Sequence[Expr]) -> None:
        self.graph = graph
        self._known = known_texts(outputs)
        inputs = {node.params["column"].name: node for node in walk(outputs) if node.op == "input"}
        if not inputs:
            raise Inexpressible("count the rows, as no column is read")
        for name, node in inputs.items():
            graph.input(name, STRING if node.type is Type.TEXT else DOUBLE)
        tidying = tidyings(outputs)
        texts = {
            name: Vocabulary(self._known.get(x, []), tidying[name]) for name, x in inputs.items() if x.type is Type.TEXT
        }
        matrix = self._entry_codes(texts) if texts else ""
        rows = {graph("Gather", matrix, [row]): row for row in range(len(texts))}
        self.stacks = Stacks(graph, graph("Shape", next(iter(inputs))), (matrix, rows))
        for codes, (name, vocabulary) in zip(rows, texts.items(), strict=True):
            is_unknown = np.arange(len(vocabulary.texts)) >= vocabulary.exact
            self.stacks.coded[inputs[name]] = CodedValues(
                codes, pa.array(vocabulary.texts, TEXT), is_unknown, RawText(name)
            )

    def _entry_codes(self, texts: dict[str, Vocabulary]) -> Tensor:
        """A row of codes for each text column. Lenient matching runs only for a batch that holds an unknown text."""
        graph = self.graph
        exact = {name: vocabulary.exact_codes(graph, name) for name, vocabulary in texts.items()}

        def lenient() -> Tensor:
            return graph.stacked([x.lenient_codes(graph, name, exact[name]) for name, x in texts.items()])

        codes = graph.stacked(list(exact.values()))
        if not any(vocabulary.is_lenient for vocabulary in texts.values()):
            return codes
        unknown = [[vocabulary.exact if vocabulary.is_lenient else -1] for vocabulary in texts.values()]
        return graph.only_if(graph.any(graph("Equal", codes, unknown)), lenient, codes, INT64)

    def add(self, output: Expr) -> None:
        """Compiles one output, and what it reads."""
        stacks = self.stacks
        for node in walk([output], stacks.has):
            if not stacks.has(node):
                result = self._compiled(node)
                if isinstance(result, CodedValues):
                    stacks.coded[node] = result
                elif result is not None:
                    stacks.computed[node] = result
                else:
                    stacks.unchecked([node])  # now, so that no later call has to recurse far

    def text(self, node: Expr) -> Tensor:
        """A text as a 1-D tensor, in which null is empty."""
        coded = self.stacks.coded[node]
        if coded.is_unknown.any() and (coded.raw is None or coded.raw != RawText(coded.raw.tensor)):
            raise Inexpressible("give text that it has not seen")
        return self._untrimmed(coded)

    def _compiled(self, node: Expr) -> CodedValues | Tensor | None:
        """The node's values. It is None for an operation on each number alone, which `stacks` builds."""
        graph, stacks, params = self.graph, self.stacks, node.params
        coded = [stacks.coded[x] for x in node.args if x in stacks.coded]
        if node.op == "literal":
            value = params["value"]
            return CodedValues.of(None, [value] if node.type is Type.TEXT else np.array([value], np.float64))
        is_foldable = node.op in OPERATIONS and OPERATIONS[node.op].foldable and 0 < len(coded) == len(node.args)
        if is_foldable and len({x.codes for x in coded} - {None}) <= 1:
            result = folded(node, coded, self._known.get(node.args[0], ()))
            return self._on_unknown_text(node, coded[0], result) if result.unsupported == node.op else result
        match node.op:
            case "weighted_sum":
                order = stacks.in_best_order(node.args)
                terms, _ = stacks.unchecked([node.args[position] for position in order])
                return graph("Add", graph("MatMul", params["weights"][None, order], terms), params["constant"])
            case "locate":
                keys = [column.tolist() for column in params["levels"].columns]
                return CodedValues.of(self._positions(node.args, keys), np.arange(len(params["levels"]) + 1.0))
            case "lookup":
                return self._lookup(node)
            case "bucket":
                tree, values = trees.bucket_tree(params["edges"]), np.arange(len(params["edges"]) + 1.0)
                found = trees.ensemble_scores(graph, tree, stacks.full(node.args), np.zeros(1, np.intp))
                return CodedValues.of(graph("Cast", found, to=INT64), np.append(values, np.nan))
            case "tree_ensemble":
                return self._tree_scores(node)
            case "pick":
                block = stacks.computed[node.args[0]]
                return block if width_of(node.args[0]) == 1 else graph("Gather", block, [params["index"]])
            case "columns":
                return graph("Gather", stacks.computed[node.args[0]], params["indices"])
            case "group":
                codes, words = dates.group_words(graph, self._untrimmed(coded[0]), **params)
                return CodedValues.of(graph.stacked([codes]), words)
            case "digits":
                return graph.stacked([dates.group_digits(graph, self._untrimmed(coded[0]), **params)])
            case "to_text":
                texts = [text for text in self._known.get(node, ()) if _spells_a_number(text)]
                return self._one_of(texts, self._positions(node.args, [list(map(float, texts))]), node.args)
            case "concat":
                return self._concat(node)
            case "where" if node.type is Type.TEXT:
                return self._either(stacks.holds(node.args[:1]), *coded[-2:])
            case "coalesce" if node.type is Type.TEXT:
                return self._either(graph("Not", self._is_null(node.args[0])), *coded)
        if any(argument.type is Type.TEXT for argument in node.args):
            raise Inexpressible("compare two text columns")
        return None

    def _tree_scores(self, node: Expr) -> Tensor:
        columns = [column for x in node.args for column in x.each_column()]
        for column in columns:
            self.add(column)
        order = self.stacks.in_best_order(columns)
        matrix = self.stacks.full([columns[position] for position in order])
        return trees.ensemble_scores(self.graph, node.params["ensemble"], matrix, order)

    def _concat(self, node: Expr) -> CodedValues:
        """Joined texts, found by locating their parts among every way to split a known one."""
        count, separator = len(node.args), node.params["separator"]
        ways = [(text, parts) for text in self._known.get(node, ()) for parts in splits(text, separator, count)]
        keys = [[parts[position] for _, parts in ways] for position in range(count)]
        return self._one_of([text for text, _ in ways], self._positions(node.args, keys), node.args)

    def _on_unknown_text(self, node: Expr, text: CodedValues, result: CodedValues) -> CodedValues | Tensor:
        """An operation that has to look at each text that the program does not know."""
        graph, raw = self.graph, text.raw
        if raw is not None and node.op in _SEARCHES:
            found = patterns.full_match(graph, raw.tensor, patterns.search_pattern(node.op, node.params["text"], raw))
        elif raw is not None and node.op == "to_number" and not (raw.prefix or raw.suffix):
            found = graph("Where", patterns.full_match(graph, raw.tensor, _NUMBER), raw.tensor, strings(["NaN"]))
        else:
            return replace(result, unsupported="look into text that it has put together")
        of_unknown, of_known = graph("Cast", found, to=DOUBLE), graph("Gather", result.values, text.codes)
        return graph("Where", graph("Gather", text.is_unknown, text.codes), of_unknown, of_known)

    def _untrimmed(self, text: CodedValues) -> Tensor:
        """Each row's text as a 1-D tensor. One that is not known is as it came in."""
        codes = self.graph("Reshape", self.stacks.codes_of(text), [-1])
        known = self.graph("Gather", strings([value or "" for value in text.values.to_pylist()]), codes)
        if not text.is_unknown.any():
            return known
        if text.raw is None or text.raw.prefix or text.raw.suffix:
            raise Inexpressible(text.unsupported or "look into text that it has put together")
        return self.graph("Where", self.graph("Gather", text.is_unknown, codes), text.raw.tensor, known)

    def _positions(self, keys: Sequence[Expr], levels: Sequence[Sequence[Any]]) -> Tensor:
        """The position of each row's keys among the levels, which come as a list for each key; else their number."""
        graph, combined, wanted = self.graph, None, np.zeros(len(levels[0]), np.int64)
        for key, column in zip(keys, levels, strict=True):
            numbers = {value: number for number, value in enumerate(dict.fromkeys(map(_nan_as_none, column)))}
            if coded := self.stacks.coded.get(key):
                if coded.unsupported:
                    raise Inexpressible(coded.unsupported)
                table = np.array([numbers.get(_nan_as_none(value), len(numbers)) for value in coded.values.tolist()])
                codes = graph("Gather", table, self.stacks.codes_of(coded))
            else:  # adding 0 makes one zero of the two
                distinct, values = np.array(list(numbers), np.float64) + 0.0, graph("Add", self.stacks.full([key]), 0.0)
                codes = graph.encode(distinct, values, len(numbers))
            combined = codes if combined is None else graph("Add", graph("Mul", combined, len(numbers) + 1), codes)
            wanted = wanted * (len(numbers) + 1) + np.array(
                [numbers[_nan_as_none(value)] for value in column], np.int64
            )
        assert combined is not None
        if len(keys) == 1 and len(set(wanted)) == len(wanted):
            return combined
        return graph.encode(wanted, combined, len(wanted))

    def _lookup(self, node: Expr) -> CodedValues:
        graph, values = self.graph, node.params["values"]
        position = self.stacks.full(node.args[:1])
        if len(node.args) == 2:
            position = graph("Add", graph("Mul", position, float(values.shape[1])), self.stacks.full(node.args[1:]))
            values = values.ravel()
        codes = graph("Cast", graph("Where", graph("IsNaN", position), float(len(values)), position), to=INT64)
        null = pa.nulls(1, TEXT) if node.type is Type.TEXT else np.array([np.nan])
        return CodedValues.of(codes, concatenate([values, null]))

    def _is_null(self, node: Expr) -> Tensor:
        test = node.is_null()
        self.add(test)
        return self.stacks.holds([test])

    def _one_of(self, texts: list[str], positions: Tensor, parts: Sequence[Expr]) -> CodedValues:
        """The text at each position, or `OTHER` after the last; null where any part is."""
        for part in parts:
            positions = self.graph("Where", self._is_null(part), len(texts) + 1, positions)
        return replace(
            CodedValues.of(positions, [*texts, OTHER, None]), is_unknown=np.arange(len(texts) + 2) == len(texts)
        )

    def _either(self, condition: Tensor, first: CodedValues, second: CodedValues) -> CodedValues:
        """The first text where the condition holds, and else the second."""
        codes = self.graph("Add", self.stacks.codes_of(second), len(first.values))
        raws = {x.raw for x in (first, second) if x.is_unknown.any()}
        return CodedValues(
            self.graph("Where", condition, self.stacks.codes_of(first), codes),
            concatenate([first.values, second.values]),
            np.append(first.is_unknown, second.is_unknown),
            raws.pop() if len(raws) == 1 else None,
            first.unsupported or second.unsupported,
        )


def _nan_as_none(value: str | float | None) -> str | float | None:
    return None if isinstance(value, float) and math.isnan(value) else value


def _spells_a_number(text: str) -> bool:
    try:
        return label(float(text)) == text and np.isfinite(float(text))
    except ValueError:
        return False
