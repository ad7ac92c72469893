"""The options of each job. A field here is a keyword in Python and a flag in commands, so it is declared once.

`--help` imports this module, so it imports no library.
"""

# ruff: noqa: RUF009 - `flag` makes a dataclass field, not a shared default.

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from datetime import date, timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeVar, get_args, get_origin

from foldwise.errors import FoldwiseError, did_you_mean, listed, option

if TYPE_CHECKING:
    from foldwise.io import ReadOptions
    from foldwise.models.model import Model
    from foldwise.recipe.recipe import Recipe
    from foldwise.tables.table import Table


class InMemoryTable(Protocol):
    """A table in memory, such as a pandas, Polars or Arrow one."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


File = str | PathLike[str]
Data = File | InMemoryTable | Mapping[str, Any]
Names = str | Sequence[str]
Pairs = Mapping[str, Any] | Sequence[str]  # in commands, NAME=VALUE for each entry

P = ParamSpec("P")
Options = TypeVar("Options")
R = TypeVar("R")


@dataclass(frozen=True)
class Flag:
    """How a command shows an option. `type` is what it parses the text as, where that is not the field's own type."""

    help: str
    metavar: str | None = None
    type: Any = None
    least: int | None = None


def flag(help: str, metavar: str | None = None, type: Any = None, *, default: Any = None, least: Any = None) -> Any:
    """A field that commands offer as a flag. Any other field is for Python alone."""
    return field(default=default, metadata={"flag": Flag(help, metavar, type, least)})


@dataclass(kw_only=True)
class FileOptions:
    """What a file leaves ambiguous about how it is written."""

    separator: str | None = flag("Between fields: one character, or 'tab'.", "CHARACTER")
    decimal: str | None = flag("The decimal mark: '.' or ','.", "MARK")
    date_format: str | None = flag("Such as %d/%m/%Y.", "FORMAT")
    missing: str | float | Sequence[str | float] | None = flag(
        "A spelling of missing values. Repeatable.", "TEXT", list[str]
    )
    text: Names | None = flag("A column to keep as written. Repeatable.", "COLUMN", list[str])
    header_row: int | None = flag("Counted from 1; 0 if there is no header.", "N")
    data_row: int | None = flag("The first row of data, where the header takes several.", "N")
    from_: str | None = flag("A table's name or a query, if the data is a database.", "TABLE")
    sheet: str | None = flag("The sheet of a workbook.", "NAME")
    encoding: str = flag("Of text files.", "NAME", default="utf-8")

    def for_reader(self) -> "ReadOptions":
        """These options as the reader takes them."""
        from foldwise.io import ReadOptions

        given = {each.name: getattr(self, each.name) for each in fields(FileOptions)}
        given |= {"missing": as_list(self.missing), "text": as_list(self.text)}
        return ReadOptions(**{name: value for name, value in given.items() if value is not None})

    def for_related_tables(self) -> "ReadOptions":
        """The options about spelling apply to other tables too. Those about the main file's layout do not."""
        return FileOptions(
            decimal=self.decimal, date_format=self.date_format, missing=self.missing, encoding=self.encoding
        ).for_reader()


@dataclass(kw_only=True)
class TableOptions:
    """The related tables that history steps read."""

    tables: "File | Mapping[str, Table | Data] | None" = flag("A folder or database of related tables.", "FOLDER", str)
    table: Pairs | None = flag("One related table. Repeatable.", "NAME=FILE", list[str])
    allow_stale: bool = flag("Accept history that ends long before the rows.", default=False)


@dataclass(kw_only=True)
class TimingOptions(TableOptions):
    """The related tables, and when the rows of each were known."""

    table_time: Pairs | None = flag("When a table's events happened; with no NAME, any's.", "NAME=COLUMN", list[str])
    table_known_at: Pairs | None = flag("When they became known.", "NAME=COLUMN", list[str])
    table_delay: Pairs | None = flag("How long they take to become known.", "NAME=SPAN", list[str])
    table_static: Names | None = flag("A table that does not change with time.", "NAME", list[str])
    table_skip: Names | None = flag("A table of the folder to leave out.", "NAME", list[str])
    link: Pairs | None = flag("Correct a link, as in orders.buyer=customers or =none.", "COLUMN=TABLE", list[str])


@dataclass(kw_only=True)
class TargetOptions:
    """The table, what to predict from it, and the roles of its columns."""

    data: Data = field(kw_only=False)
    target: str = field(kw_only=False, metadata={"flag": Flag("The column to predict.", "COLUMN")})
    task: Literal["binary", "multiclass", "regression"] | None = flag("Told from the target by default.")
    positive: str | float | None = flag("The class to look for; of many, this one against the rest.", "LABEL", str)
    drop: Names | None = flag("Columns to leave out. Repeat it, or use commas.", "COLUMNS", list[str])
    where: str | None = flag("Use only the rows that meet this SQL condition.", "CONDITION")
    time: str | None = flag("When each row is predicted. Folds then test later rows.", "COLUMN")
    group: str | None = flag("Rows that stay together, if the model will meet new groups.", "COLUMN")
    id: str | None = flag("Identifies a row: not a feature, but kept in predictions.", "COLUMN")
    test: Data | None = flag("A file of test rows.", "FILE", str)


@dataclass(kw_only=True)
class TrainingOptions(TargetOptions):
    """How to split the rows, which models to compare, and where to write the run."""

    out: File | None = None
    force: bool = flag("Replace a finalized model in that folder.", default=False)
    horizon: str | float | timedelta | None = flag("How long after --time a label is known, such as 30d.", "SPAN", str)
    random_split: bool = flag("New rows will be like these: hold out no entities or later times.", default=False)
    weight: str | None = flag("Row weights, for training and for scores.", "COLUMN")
    categorical: Names | None = flag("Columns of numbers that are really codes.", "COLUMNS", list[str])
    target_transform: Literal["log", "log1p"] | None = flag("Train on this; predictions invert it.")
    estimate_mean: bool = flag("With --target-transform, predict the mean, so that totals are right.", default=False)
    objective: str | None = flag("squared, absolute, quantile:0.9, poisson, gamma or tweedie:1.5.", "LOSS")
    exposure: str | None = flag("What the target is in proportion to, such as years insured.", "COLUMN")
    interval: float | None = flag("Add lower and upper bounds that hold this share of rows, such as 0.9.", "SHARE")
    test_from: str | float | date | None = flag("Lock away the rows from this --time on.", "DATE", str)
    test_share: float = flag("The share of rows to lock away.", "SHARE", default=0.2)
    lock_by: Names | None = flag("What picks the test rows; by default --id, or all columns.", "COLUMNS", list[str])
    metric: str | None = flag("By default auc, log_loss, or that of the objective.", "NAME")
    model: Literal["linear", "trees", "blend", "scorecard"] | None = flag("Use this kind of model.")
    base_score: float | None = flag("A scorecard's points at its base odds; by default 600.", "POINTS")
    base_odds: float | None = flag("The odds against the positive class at that score; by default 50.", "ODDS")
    points_to_double: float | None = flag("The points that double those odds; by default 20.", "POINTS")
    monotone: bool = flag("On a scorecard, each number's effect only rises or only falls.", default=False)
    recipe: "File | Recipe | Model | None" = flag("Run this Python file and use its `recipe`.", "FILE", str)
    quick: bool = flag("Skip the search for new features.", default=False)
    time_limit: float | None = flag("Try fewer models, on fewer rows, to finish in about this time.", "SECONDS")
    runs_on: str | None = flag("Choose only features that run there: sql, one dialect, or onnx.", "ENGINE")
    keep_leak: Names | None = flag("Keep columns that the audit calls leaks.", "COLUMNS", list[str])
    threshold: str | float | None = flag(
        "top:10%, recall:0.8, precision:0.9, f1, cost:fp=1,fn=5 or a probability.", "RULE", str
    )
    folds: int | None = flag("By default 5, or as many as the data allows.", "N", least=2)
    seed: int = flag("For folds and samples; never for the test rows.", "N", default=0, least=0)
    jobs: int | None = flag("Processes that fit folds; by default as pays.", "N", least=1)


# A dataclass lists the fields of its last base first.
@dataclass(kw_only=True)
class FitOptions(FileOptions, TimingOptions, TrainingOptions):
    """Everything that `fit` takes."""


@dataclass(kw_only=True)
class AuditOptions(FileOptions, TimingOptions, TargetOptions):
    """Everything that the `audit` command takes."""


@dataclass(kw_only=True)
class TrustOptions:
    """What a model file may use of other libraries."""

    trusted: Names | None = flag("A class that the model file may use. Repeatable.", "CLASS", list[str])


@dataclass(kw_only=True)
class LoadOptions(TrustOptions):
    """What loading a model file may need."""

    functions: File | None = flag("Run this Python file for functions that the recipe calls.", "FILE", str)


@dataclass(kw_only=True)
class PredictOptions(FileOptions, LoadOptions, TableOptions):
    """Everything that applying a saved model to new rows takes."""


def as_list(given: Any) -> list[str]:
    """One value, several or none, as a list of text."""
    if given is None:
        return []
    return [str(given)] if isinstance(given, str | int | float | date) else [str(each) for each in given]


def changed(options: Any) -> dict[str, Any]:
    """The options that were given a value other than their default."""
    values = ((each.name, getattr(options, each.name), each.default) for each in fields(options))
    return {
        name: value
        for name, value, default in values
        if default is MISSING or type(value) is not type(default) or value != default
    }


def check_keywords(given: Mapping[str, Any], options: Any) -> None:
    """Refuses a keyword that is not a field of the dataclass, and suggests the nearest."""
    known = [each.name for each in fields(options)]
    for name in given:
        if name not in known:
            raise FoldwiseError(f"There is no option {name!r}.{did_you_mean(name, known)}")


def check_values(options: Any) -> None:
    """Refuses what only Python can pass, since a command parses its flags: a value outside an option's choices."""
    for each in fields(options):
        value = getattr(options, each.name)
        literals = [type for type in (each.type, *get_args(each.type)) if get_origin(type) is Literal]
        choices = [choice for literal in literals for choice in get_args(literal)]
        if choices and value is not each.default and not (isinstance(value, str) and value in choices):
            advice = ""
            if each.name == "model" and hasattr(value, "fit"):
                advice = " Give an estimator as recipe=fw.Model.of(fw.auto(), estimator)."
            raise FoldwiseError(option(each.name) + f" is one of {listed(choices)}, not {value!r}.{advice}")
    if not isinstance(where := getattr(options, "where", None), str | None):
        raise FoldwiseError(option("where") + f' is SQL, such as "age >= 18", not a {type(where).__name__}.')


def keywords_of(options: Callable[P, Options]) -> Callable[[Callable[[Options], R]], Callable[P, R]]:
    """Makes a function of one dataclass take that class's fields instead, for callers, `help` and type checkers."""

    def decorate(function: Callable[[Options], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*positional: P.args, **keywords: P.kwargs) -> R:
            check_keywords(keywords, options)
            given = options(*positional, **keywords)
            check_values(given)
            return function(given)

        returns = inspect.signature(function).return_annotation
        call.__signature__ = inspect.signature(options).replace(return_annotation=returns)  # type: ignore[attr-defined]
        return call

    return decorate
