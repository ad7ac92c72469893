"""The one error that foldwise raises for bad input, and the wording its messages share."""

import difflib
from collections.abc import Iterable


class FoldwiseError(ValueError):
    """Bad input or a refused request. The message names the step, the column and the cause."""


def did_you_mean(wanted: str, known: Iterable[str]) -> str:
    """A sentence to append to a message: the closest known name, or else the first few."""
    names = list(known)
    by_spelling = {name.strip().casefold(): name for name in names}
    if close := difflib.get_close_matches(wanted.strip().casefold(), by_spelling, n=1):
        return f" Did you mean {by_spelling[close[0]]!r}?"
    return f" Choose from {listed(names)}." if names else ""


def listed(items: Iterable[object], most: int = 8) -> str:
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
