"""Everything that fit learned, as plain data."""

from dataclasses import dataclass, field

from foldwise.program.node import Input
from foldwise.program.program import Program
from foldwise.program.scope import Lineage, Note, Scaling
from foldwise.program.step import Step
from foldwise.recipe.linking import InferredLinks


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a recipe learned: the Program that computes its features, and how each came about."""

    program: Program
    inputs: tuple[Input, ...]  # every column of X, in order, but not the target
    target: str | None  # if it was given as a column name
    steps: tuple[Step, ...]  # with Auto and Discover expanded
    lineage: tuple[Lineage, ...]  # one for each output name
    notes: tuple[Note, ...]
    supervised: tuple[int, ...] = ()  # the positions of the program's outputs that were learned from the target
    scalings: dict[str, Scaling] = field(default_factory=dict)  # by name, for each output that was scaled last
    inferred: InferredLinks | None = None
