"""The length and make-up of a text."""

from collections.abc import Sequence

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr, literal
from foldwise.program.operations import Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Outputs
from foldwise.steps.conversion import Conversion, chosen
from foldwise.steps.dates.clocks import was_empty

# Classes are spelt out, because databases disagree on what \s and \p{Lu} mean.
_PATTERNS = {
    "words": r"[^ \t\r\n]+",
    "lines": r"[^\r\n]+",
    "digits": "[0-9]",
    "capitals": "[A-Z]",
    "punctuation": r"[!-/:-@\[-`{-~]",
}


class TextStats(Conversion):
    """Replaces a text by `<column>_<stat>` counts. Null counts as empty text.

    Args:
        stats: Any of length (in characters), words (between spaces), lines (that are not empty), and the ASCII digits,
            capitals and punctuation.
        keep_original: Leaves the column in place.
    """

    columns: Columns
    stats: str | Sequence[str] = ("length", "words", "digits", "capitals", "punctuation")

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        text = read_text(name, x)
        outputs = {}
        for stat in chosen("stats", self.stats, ["length", *_PATTERNS]):
            count = text.length() if stat == "length" else text.count_matches(_PATTERNS[stat])
            outputs[f"{name}_{stat}"] = count.fill_null(0)
        return outputs


def read_text(name: str, x: Expr) -> Expr:
    if was_empty(x):
        return literal(None, Type.TEXT)
    if x.type is not Type.TEXT:
        raise FoldwiseError(f"column {name!r} should hold text, but holds {x.type}")
    return x
