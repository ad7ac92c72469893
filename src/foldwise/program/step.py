"""The Step protocol: a step awaits statistics of the training rows, and then gives expressions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, dataclass_transform, get_args, get_origin

from foldwise.errors import FoldwiseError, did_you_mean, listed
from foldwise.program.code import as_code
from foldwise.program.expression import Expr
from foldwise.program.operations import SCALAR, Types
from foldwise.program.selectors import Columns
from foldwise.program.statistic import gather

if TYPE_CHECKING:
    from foldwise.program.scope import Scope

Outputs = Expr | Mapping[str, Expr]


@dataclass_transform(eq_default=False, field_specifiers=(field,))
@dataclass(eq=False, repr=False)
class Step:
    """The base class of every step. A subclass is a dataclass whose fields are its options, which `fit` leaves alone.

    Examples:
        >>> class Total(fw.Step):
        ...     async def fit(self, scope):
        ...         scope.add({"total": sum(scope.select(fw.numeric()).values())})
        >>> fw.Recipe([Total()]).fit_transform(pl.DataFrame({"a": [1], "b": [2]}))["total"].to_list()
        [3.0]
    """

    name: str | None = field(default=None, kw_only=True)
    _choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False, init="__init__" not in vars(cls))(cls)
        cls._choices = {x.name: get_args(x.type) for x in fields(cls) if get_origin(x.type) is Literal}

    async def fit(self, scope: "Scope") -> None:
        """Reads columns from the scope, awaits statistics of them, and adds, replaces or drops columns."""
        raise NotImplementedError

    @property
    def searches_tables(self) -> bool:
        """Whether the step looks for features in all of the recipe's tables, and so needs their links."""
        return False

    def check(self) -> None:
        """Raises if an option is wrong. Options annotated with `Literal` are checked here."""
        for option, choices in self._choices.items():
            if getattr(self, option) not in choices:
                raise FoldwiseError(f"{option} must be one of {listed(choices, 20)}, not {getattr(self, option)!r}")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name, as scikit-learn expects."""
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def set_params(self, **options: Any) -> Self:
        """Changes options, as scikit-learn expects."""
        known = self.get_params()
        for option, value in options.items():
            if option not in known:
                raise FoldwiseError(f"{type(self).__name__} has no option {option!r}.{did_you_mean(option, known)}")
            setattr(self, option, value)
        return self

    def __repr__(self) -> str:
        return as_code(self).removeprefix("fw.")


class ColumnStep(Step):
    """A step written for one column. The selected columns are fitted side by side, in shared scans.

    Examples:
        >>> from foldwise.program.moments import Moments
        >>> class Center(fw.ColumnStep):
        ...     async def fit_column(self, name, x, scope):
        ...         return x - (await Moments(x)).mean
        >>> fw.Recipe([Center("x")]).fit_transform(pl.DataFrame({"x": [1, 3]}))["x"].to_list()
        [-1.0, 1.0]
    """

    columns: Columns
    accepts: ClassVar[Types] = SCALAR

    async def fit_column(self, name: str, x: Expr, scope: "Scope") -> Outputs:
        """What takes the column's place: one expression under its name, or any number under names of their own."""
        raise NotImplementedError

    async def fit(self, scope: "Scope") -> None:
        selected = scope.select(self.columns, self.accepts)
        results = await gather(self.fit_column(name, x, scope) for name, x in selected.items())
        for name, outputs in zip(selected, results, strict=True):
            scope.replace(name, outputs)
