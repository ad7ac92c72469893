"""From the values of options to columns, conditions, spans, tables and the user's own code."""

import runpy
import traceback
from collections.abc import Collection, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from foldwise.errors import FoldwiseError, did_you_mean, option
from foldwise.io import is_database_url, match_column, without_password
from foldwise.workflow.options import File, Names, Pairs, as_list


def is_file(data: object) -> TypeGuard[File]:
    """Whether an option names a file, folder, pattern or database, and does not hold the thing itself."""
    return isinstance(data, str | PathLike)


def column_for(name: str, wanted: str, columns: Collection[str]) -> str:
    """The column that the option of this name asks for."""
    if not isinstance(wanted, str):
        raise FoldwiseError(option(name) + f" takes the name of a column, not a {type(wanted).__name__}.")
    try:
        return match_column(wanted, columns)
    except FoldwiseError as error:
        raise FoldwiseError(option(name) + ": " + error.message) from None


def columns_for(name: str, given: Names | None, columns: Collection[str]) -> list[str]:
    """The columns that an option asks for. Commas separate names, unless they are part of one."""
    wanted = [each for text in as_list(given) for each in ([text] if text in columns else text.split(","))]
    return list(dict.fromkeys(column_for(name, each, columns) for each in wanted))


def span(given: Any) -> Any:
    """An option's value as a span or a time. A plain number counts steps of a sequence, and anything else stays."""
    with suppress(TypeError, ValueError):
        return float(given)
    return given


def by_table(name: str, given: Pairs | None, known: Collection[str] | None = None) -> dict[str, Any]:
    """The value for each table, from a dict or from texts of the form NAME=VALUE."""
    found = dict(given) if isinstance(given, Mapping) else dict(_split_pair(name, text) for text in as_list(given))
    for table in found:
        if known is not None and table not in known:
            raise FoldwiseError(option(name) + f": There is no table {table!r}.{did_you_mean(table, known)}")
    return found


def _split_pair(name: str, text: str) -> tuple[str, str]:
    table, equals, value = text.partition("=")
    if not (table and equals and value) or is_database_url(text):
        shown = without_password(text)
        raise FoldwiseError(option(name) + f" takes NAME=VALUE, where NAME is the table's name, not {shown!r}.")
    return table, value


def run_python(path: File, **given: Any) -> dict[str, Any]:
    """Runs the user's file with the given names defined, and returns the names that it leaves."""
    file = Path(path).expanduser()
    if not file.is_file():
        neighbours = (found.name for found in file.parent.glob("*.py"))
        raise FoldwiseError(f"There is no file {path}.{did_you_mean(file.name, neighbours)}")
    try:
        return runpy.run_path(str(file), given, run_name="")
    except Exception as error:  # the user's code may raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        raise FoldwiseError(f"{place}: {type(error).__name__}: {error}") from None
