"""The columns and settings that describe the problem rather than the features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from foldwise.program.builders import from_input
from foldwise.program.node import Input
from foldwise.program.operations import Type

Task = Literal["binary", "multiclass", "regression"]
Span = str | timedelta | float
Links = Mapping[str | tuple[str, ...], str]  # the table that a column, or several together, refers to

# Engines supply these two inputs themselves; the first character keeps them apart from real columns.
ROW_POSITION = from_input(Input("\x00row", Type.NUMBER))
TARGET_VECTOR = "\x00y"


@dataclass(frozen=True, eq=False)
class Roles:
    """The options of a recipe that its steps may read. `Recipe` documents each."""

    target: str | None = None
    time: str | None = None
    group: str | None = None
    id: str | None = None
    weight: str | None = None
    keep: tuple[str, ...] = ()
    task: Task | None = None
    horizon: Span | None = None
    folds: int = 5
    seed: int = 0
    tables: Mapping[str, Any] = field(default_factory=dict)
    links: Links = field(default_factory=dict)
    objective: str | None = None
    exposure: str | None = None
    label_time: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that have a role, and so are no features."""
        named = (self.target, self.time, self.label_time, self.group, self.id, self.weight, self.exposure, *self.keep)
        return list(dict.fromkeys(name for name in named if name is not None))
