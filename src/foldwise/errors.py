"""The one error that foldwise raises for bad input, and the wording its messages share."""

import difflib
import shlex
from collections.abc import Iterable
from typing import Any, Self


class Message(str):
    """Text that names options: as keywords in the string itself, and as flags in `for_commands`.

    Join messages and plain text with `+`. An f-string keeps only the keywords.

    Examples:
        >>> advice = "Pass " + option("header_row", 2) + "."
        >>> advice, advice.for_commands
        ('Pass header_row=2.', 'Pass --header-row 2.')
    """

    for_commands: str

    def __new__(cls, for_python: str, for_commands: str | None = None) -> Self:
        message = super().__new__(cls, for_python)
        message.for_commands = for_python if for_commands is None else for_commands
        return message

    def __add__(self, after: str) -> "Message":
        return Message(f"{self}{after}", self.for_commands + for_commands(after))

    def __radd__(self, before: str) -> "Message":
        return Message(f"{before}{self}", for_commands(before) + self.for_commands)


def option(name: str, value: object = None) -> Message:
    """An option as a message names it: `time=` or `--time`, and with a value `force=True` or `--force`."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return Message(f"{name}=", flag)
    if value is True:
        return Message(f"{name}=True", flag)
    values = value if isinstance(value, list) else [value]
    return Message(f"{name}={value!r}", " ".join(f"{flag} {shlex.quote(str(each))}" for each in values))


def for_commands(value: Any) -> Any:
    """A text, or lists and dicts of texts, with every option named as a flag."""
    if isinstance(value, dict):
        return {key: for_commands(each) for key, each in value.items()}
    if isinstance(value, list):
        return [for_commands(each) for each in value]
    return value.for_commands if isinstance(value, Message) else value


class FoldwiseError(ValueError):
    """Bad input or a refused request. The message names the step, the column and the cause.

    Examples:
        >>> fw.Recipe([fw.Scale("incme")]).fit(pl.DataFrame({"income": [1, 2]}))
        Traceback (most recent call last):
        foldwise.errors.FoldwiseError: Scale: there is no column 'incme'. Did you mean 'income'?
    """

    @property
    def message(self) -> str:
        """The text with its options kept as data. To add context, raise `FoldwiseError("...: " + error.message)`."""
        text = self.args[0] if self.args else ""
        return text if isinstance(text, str) else str(self)


def did_you_mean(wanted: str, known: Iterable[str]) -> str:
    """A sentence to append to a message: the closest known name, or else the first few."""
    names = list(known)
    by_spelling = {name.strip().casefold(): name for name in names}
    if close := difflib.get_close_matches(wanted.strip().casefold(), by_spelling, n=1):
        return f" Did you mean {by_spelling[close[0]]!r}?"
    return f" Choose from {listed(names)}." if names else ""


def listed(items: Iterable[object], most: int = 8) -> str:
    """The items as a message shows them: the first `most`, and how many more there are."""
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
