"""Text by regular expressions, since ONNX can neither trim a string nor take a part of it."""

import re
from collections.abc import Sequence
from functools import partial, reduce

from foldwise.engines.onnx.graph import INT64, Graph, Tensor
from foldwise.engines.onnx.tables import RawText

NOTHING = "[^\\s\\S]"  # a pattern that no text matches
_PATTERNS_AT_ONCE = 1023  # RE2 limits the memory of one expression
_ANYTHING = "(?s:.*)"


def literal_pattern(text: str, ignore_case: bool = False) -> str:
    """An RE2 pattern that matches just this text."""
    escaped = re.sub(r"[^\w\x80-\U0010ffff]", lambda found: f"\\x{ord(found[0]):02x}", text)
    return f"(?i:{escaped})" if ignore_case else escaped


def any_of(characters: str) -> str:
    """A pattern for any number of these characters."""
    return f"[{literal_pattern(characters)}]*" if characters else ""


def full_match(graph: Graph, text: Tensor, pattern: str) -> Tensor:
    """Whether the pattern matches the whole of each text."""
    return graph("RegexFullMatch", text, pattern=pattern)


def which_pattern(graph: Graph, text: Tensor, patterns: Sequence[str], before: str, after: str) -> Tensor:
    """The number, from 1, of the pattern that matches each text, or 0. No two patterns may match one text.

    Each binary digit of that number takes one test, of all the patterns that have the digit. The patterns
    `before` and `after` match the rest of the text.
    """
    terms = []
    for start in range(0, len(patterns), _PATTERNS_AT_ONCE):
        numbered = list(enumerate(patterns[start : start + _PATTERNS_AT_ONCE], 1))
        bits = range(len(numbered).bit_length())
        tests = [(2**bit, [x for number, x in numbered if number >> bit & 1]) for bit in bits]
        if start:
            tests.append((start, [x for _, x in numbered]))
        for weight, alternatives in tests:
            found = full_match(graph, text, f"{before}(?:{'|'.join(alternatives)}){after}")
            terms.append(graph("Mul", graph("Cast", found, to=INT64), weight))
    return reduce(partial(graph, "Add"), terms)


def search_pattern(op: str, needle: str, raw: RawText) -> str:
    """The raw texts that pass `starts_with`, `ends_with` or `contains` once they are treated as `raw` says."""
    prefix, suffix, spaces, lowered = raw.prefix, raw.suffix, raw.spaces, raw.lowered
    if lowered and needle != needle.lower():
        return NOTHING
    if _is_always_found(op, needle, raw):
        return _ANYTHING
    edge, solid = any_of(spaces), f"[^{literal_pattern(spaces)}]"
    options = []
    for head in _overlaps(needle, prefix, op == "starts_with"):
        for tail in _overlaps(needle[head or 0 :][::-1], suffix[::-1], op == "ends_with"):
            core = needle[head or 0 : len(needle) - (tail or 0)]
            # A space at the end of the core must be inside the text, or trimming would have taken it.
            opens, closes = (bool(core) and end in spaces for end in (core[:1], core[-1:]))
            if (opens and head is not None) or (closes and tail is not None):
                continue
            before = edge if head is not None else _ANYTHING + (solid + _ANYTHING if opens else "")
            after = edge if tail is not None else (_ANYTHING + solid if closes else "") + _ANYTHING
            options.append(before + literal_pattern(core, lowered) + after)
    return "|".join(options) or NOTHING


def _is_always_found(op: str, needle: str, raw: RawText) -> bool:
    """Whether the prefix or the suffix passes the test alone, whatever lies between them."""
    if op == "starts_with":
        return raw.prefix.startswith(needle)
    if op == "ends_with":
        return raw.suffix.endswith(needle)
    return needle in raw.prefix or needle in raw.suffix


def _overlaps(needle: str, prefix: str, is_anchored: bool) -> list[int | None]:
    """How many of the needle's first characters can lie in the prefix. None stands for a start within the text."""
    if is_anchored:
        return [len(prefix)] if needle.startswith(prefix) else []
    return [None, *(length for length in range(1, len(prefix) + 1) if needle.startswith(prefix[-length:]))]
