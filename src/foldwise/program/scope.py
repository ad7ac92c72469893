"""What a step sees while it is fitted: the columns so far, the roles, and the means to change the columns."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.expression import Expr
from foldwise.program.formula import bind_formula
from foldwise.program.limits import check_width
from foldwise.program.names import all_unused, unused
from foldwise.program.node import walk
from foldwise.program.operations import TEMPORAL, Types, type_names
from foldwise.program.roles import Roles
from foldwise.program.selectors import Columns, as_selector
from foldwise.program.step import Outputs, Step

Lineage = tuple[tuple[str, str], ...]  # (step, a column that it read or made), earliest first
Scaling = tuple[float, float]  # the center and the scale of `(x - center) / scale`


@dataclass(frozen=True, eq=False)
class Note:
    """Something that a step learned or decided about a column."""

    step: str
    column: str
    name: str
    value: Any


@dataclass(frozen=True, eq=False)
class State:
    """The table after some steps."""

    roles: Roles
    role_columns: dict[str, Expr]
    features: dict[str, Expr]
    lineage: dict[str, Lineage]
    steps: tuple[Step, ...] = ()
    notes: tuple[Note, ...] = ()
    scalings: dict[Expr, Scaling] = field(default_factory=dict)  # one dict for all the states of a fit


class Scope:
    """The table as one step sees it while it is fitted.

    Changes take effect when the step ends. Until then it reads the columns as it found them.
    """

    def __init__(self, state: State, step: str, run: Callable[[Sequence[Step], State], Awaitable[State]]) -> None:
        self.state = state
        self.step = step  # for messages
        self.roles = state.roles
        self.read: set[str] = set()
        self.expanded = False
        self._run = run
        self._replaced: dict[str, Mapping[str, Expr]] = {}
        self._added: dict[str, Expr] = {}
        self._notes: list[Note] = []

    def column(self, name: str) -> Expr:
        """A feature or a role by name. The target is out of reach: see `target.target_of`."""
        if name == self.roles.target:
            raise FoldwiseError(f"column {name!r} is the target, and a feature made from it would leak")
        found = self.state.features.get(name, self.state.role_columns.get(name))
        if found is None:
            known = [*self.state.features, *(role for role in self.state.role_columns if role != self.roles.target)]
            raise FoldwiseError(f"there is no column {name!r}.{did_you_mean(name, known)}")
        self.read.add(name)
        return found

    def select(self, columns: Columns, accepts: Types | None = None) -> dict[str, Expr]:
        """The chosen columns by name. One whose type is not among `accepts` raises."""
        selector = as_selector(columns)
        for name in set(selector.named()) - self.state.features.keys() - self.state.role_columns.keys():
            self.column(name)
        names = selector.resolve(lambda: {name: value.type for name, value in self.state.features.items()})
        selected = {name: self.column(name) for name in names}
        for name, value in selected.items():
            if accepts is not None and value.type not in accepts:
                raise FoldwiseError(f"column {name!r} should hold {type_names(accepts)}, but holds {value.type}")
        return selected

    def bind(self, formula: Any) -> Expr:
        """A user's formula as an expression on the current columns."""
        return bind_formula(formula, self.column, self.step)

    def replace(self, name: str, outputs: Outputs) -> None:
        """Puts the outputs where the column stands. A role stays a role, and its outputs are added at the end."""
        self._replaced[name] = {name: outputs} if isinstance(outputs, Expr) else outputs

    def add(self, outputs: Mapping[str, Expr]) -> None:
        """Adds columns at the end. A name that is taken gets a number."""
        self._added.update(zip(all_unused(outputs, set(self._added)), outputs.values(), strict=True))

    def drop(self, names: Iterable[str]) -> None:
        """Removes these columns."""
        self._replaced.update({name: {} for name in names})

    def note(self, column: str, **learned: Any) -> None:
        """Records plain values about an input or output column for `describe()`. `why=` gives a reason."""
        self._notes.extend(Note(self.step, column, name, value) for name, value in learned.items())

    def scaled(self, x: Expr, center: float, scale: float) -> Expr:
        """`(x - center) / scale`, recorded so that `explain` can give a coefficient in the units of x."""
        result = (x - center) / scale
        earlier_center, earlier_scale = self.state.scalings.get(x, (0.0, 1.0))
        self.state.scalings[result] = earlier_center + center * earlier_scale, scale * earlier_scale
        return result

    async def run(self, steps: Sequence[Step]) -> None:
        """Fits other steps, which stand in for this one in `to_code()`. Afterwards the scope shows their outputs."""
        self.expanded = True
        self.state = await self._run(steps, self.state)

    def result(self) -> State:
        """The table with this step's changes made."""
        state = self.state
        role_columns = dict(state.role_columns)
        places = {name: self._replaced.get(name) for name in state.features}
        appended = []
        for name, outputs in self._replaced.items():
            if name in role_columns:
                for output, value in outputs.items():
                    if output == name == self.roles.time and value.type in TEMPORAL:
                        role_columns[name] = value
                    elif output != name or value is not role_columns[name]:
                        appended.append((f"{name}_{self.step.lower()}" if output == name else output, value))
        taken = {name for name, outputs in places.items() if outputs is None or name in outputs} | set(role_columns)
        features: dict[str, Expr] = {}
        for name, placed in places.items():
            if placed is None:
                features[name] = state.features[name]
            elif name in placed:
                features.update(
                    {output if output == name else unused(output, taken): x for output, x in placed.items()}
                )
            else:
                features.update(zip(all_unused(placed, taken), placed.values(), strict=True))
        features.update({unused(name, taken): value for name, value in [*appended, *self._added.items()]})
        check_width(len(features))
        notes = (*state.notes, *self._notes)
        return replace(
            state, role_columns=role_columns, features=features, lineage=self._lineage(features), notes=notes
        )

    def _lineage(self, features: Mapping[str, Expr]) -> dict[str, Lineage]:
        before = self.state.features
        parents = {self.state.role_columns.get(name, before.get(name)): name for name in sorted(self.read)}
        for value, name in list(parents.items()):
            if value is not None and value.op == "pick" and value.args[0].op == "scatter":
                # Products and sums are built from a block's entries, so its first position stands for it.
                parents.setdefault(value.args[0].args[0], name)
        inherited: dict[Expr, Lineage] = {}
        lineage, earlier = {}, self.state.lineage
        for name, value in features.items():
            if before.get(name) is value:
                lineage[name] = earlier.get(name, ())
                continue
            whole = value.args[0] if value.op == "pick" and value not in parents else value
            if whole not in inherited:
                used = [parents[node] for node in walk([whole], parents.__contains__) if node in parents]
                entries = dict.fromkeys([entry for parent in used for entry in earlier.get(parent, ())])
                inherited[whole] = (*entries, *[(self.step, parent) for parent in used])
            lineage[name] = inherited[whole] if whole is not value else (*inherited[whole], (self.step, name))
        return lineage
