"""The texts that a program can tell apart. ONNX numbers each text column by them, and computes the rest in advance."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from foldwise.engines.onnx.graph import Graph, Tensor, strings
from foldwise.engines.onnx.patterns import any_of, literal_pattern, which_pattern
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import Type
from foldwise.program.spellings import OUTER_SPACES

OTHER = "\U0010fffd"  # a private character, which stands for every text that the program does not know
_PADDING = "\t \t"  # makes an untidy form of a text, and is unlikely to end a known one
_TIDYING = ("respell", "lower", "strip")


def known_texts(outputs: Sequence[Expr]) -> dict[Expr, list[str]]:
    """For each text expression, the values that something after it treats specially."""
    known: defaultdict[Expr, dict[str, None]] = defaultdict(dict)
    for node in reversed(walk(outputs)):
        for argument, texts in _texts_of_arguments(node, list(known[node])):
            if argument.type is Type.TEXT:
                known[argument].update(dict.fromkeys(text for text in texts if text is not None))
    return {node: list(texts) for node, texts in known.items()}


def _texts_of_arguments(node: Expr, wanted: list[str]) -> Iterator[tuple[Expr, Sequence[str | None]]]:
    match node.op:
        case "locate":
            yield from zip(node.args, (column.tolist() for column in node.params["levels"].columns), strict=True)
        case "equal":
            yield from (
                (x, [other.params["value"]]) for x, other in (node.args, node.args[::-1]) if other.op == "literal"
            )
        case "respell":
            spellings = node.params["spellings"]
            yield node.args[0], [*spellings.levels.to_pylist(), *spellings.replaced, *spellings.by_key, *wanted]
        case "concat":
            ways = [parts for text in wanted for parts in splits(text, node.params["separator"], len(node.args))]
            yield from ((x, [parts[position] for parts in ways]) for position, x in enumerate(node.args))
        case _:
            yield from ((argument, wanted) for argument in node.args)


def splits(text: str, separator: str, count: int) -> Iterator[list[str]]:
    """Every way to write the text as so many parts joined by the separator."""
    if count == 1:
        yield [text]
        return
    for end in range(len(text) + 1):
        if text.startswith(separator, end):
            yield from ([text[:end], *rest] for rest in splits(text[end + len(separator) :], separator, count - 1))


def tidyings(outputs: Sequence[Expr]) -> defaultdict[str, set[str]]:
    """For each column, the operations by which the program may ignore its case or its outer spaces."""
    found = defaultdict(set)
    for node in walk(outputs):
        if node.op in _TIDYING:
            for name in node.sources:
                found[name].add(node.op)
    return found


class Vocabulary:
    """The texts that stand for a column's rows: null, those that are known, `OTHER`, and untidy forms of the known.

    An untidy form stands for every text that the program's tidying would treat as it treats that form.

    Attributes:
        exact: How many of `texts` stand for themselves alone.
    """

    def __init__(self, known: Sequence[str], tidying: Collection[str]) -> None:
        self.texts: list[str | None] = [None, *filter(None, known), OTHER]
        self.exact = len(self.texts) - 1
        self._families: list[tuple[int, list[str], str]] = []  # the first one that matches a text decides
        if "lower" in tidying:
            self._add_family(_in_other_case(known), ignore_case=True, padding="")
        if tidying:
            trimmed = list(dict.fromkeys(text.strip(OUTER_SPACES) for text in known))
            self._add_family(trimmed, ignore_case=False, padding=_PADDING)
            self._add_family(_in_other_case(trimmed), ignore_case=True, padding=_PADDING)

    def _add_family(self, texts: list[str], ignore_case: bool, padding: str) -> None:
        if texts:
            patterns = [literal_pattern(text, ignore_case) for text in texts]
            self._families.append((len(self.texts), patterns, any_of(OUTER_SPACES) if padding else ""))
            self.texts += [text + padding for text in texts]

    @property
    def is_lenient(self) -> bool:
        """Whether a text that is not known as it stands may still be known when tidied."""
        return bool(self._families)

    def exact_codes(self, graph: Graph, text: Tensor) -> Tensor:
        """Each text's position in `texts`. One that is not known as it stands gets that of `OTHER`."""
        return graph.encode(strings([known or "" for known in self.texts[: self.exact]]), text, self.exact)

    def lenient_codes(self, graph: Graph, text: Tensor, codes: Tensor) -> Tensor:
        """The exact codes, with that of its untidy form for each text that has one. Only unknown texts are tested."""
        if not self.is_lenient:
            return codes
        rows = graph("Transpose", graph("NonZero", graph("Equal", codes, self.exact)))
        unknown, found = graph("GatherND", text, rows), graph.constant(self.exact)
        for start, patterns, spaces in reversed(self._families):
            number = which_pattern(graph, unknown, patterns, spaces, spaces)
            found = graph("Where", graph("Greater", number, 0), graph("Add", number, start - 1), found)
        return graph("ScatterND", codes, rows, found)


def _in_other_case(texts: Sequence[str]) -> list[str]:
    """For each spelling that differs by more than case, a form of it that is none of the texts, if there is one."""
    taken, found = set(texts), {}
    for text in texts:
        for form in (text.upper(), text.lower(), text.swapcase(), text.title(), text.title().swapcase()):
            if form not in taken and form.lower() == text.lower():
                found[text.lower()] = form
    return list(found.values())
