"""A saved model's predictions as one Program, which loads without scikit-learn.

Importing scikit-learn takes several times as long as predicting a small file, so `foldwise predict` runs this instead.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from foldwise.program.node import Input, walk
from foldwise.program.program import Program
from foldwise.steps.cleaning.clean import Clean
from foldwise.store.archive import ARRAYS, COMPILED, CONTENT, MODEL, read_archive
from foldwise.store.decoding import decode_members
from foldwise.store.program_checks import check_program

if TYPE_CHECKING:
    from foldwise.models.model import Model
    from foldwise.recipe.recipe import Recipe


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """What it takes to read new rows and predict them.

    Attributes:
        program: The columns of `predictions`, with a class's position in place of its label.
        required: The columns that new rows must have.
        inputs: The names of all the columns of the training table.
        carried: The `id` and `keep` columns.
        spelling: How the training file wrote its values, if the commands read it.
        cleans: Whether the recipe has a `Clean` step.
    """

    program: Program
    classes: tuple[Any, ...]
    required: tuple[Input, ...]
    inputs: tuple[str, ...]
    carried: tuple[str, ...]
    spelling: dict[str, Any]
    cleans: bool

    @classmethod
    def of(cls, model: "Model") -> Self | None:
        """The model's compiled form, or None if it needs a table, a kernel or its estimator to predict."""
        columns, fitted = model.predictor.columns, model.recipe.fitted_
        program = Program(tuple(columns), tuple(columns.values()))
        if not program.inputs or any(node.op == "kernel" for node in walk(program.outputs)):
            return None
        inputs = tuple(column.name for column in fitted.inputs)
        carried = tuple(model.recipe.carried(True, [fitted.target or ""]))
        required = tuple(dict.fromkeys([*fitted.program.inputs, *program.inputs]))
        spelling = getattr(model, "spelling_", {})
        return cls(program, model.outcome.classes, required, inputs, carried, spelling, has_clean(model.recipe))


def has_clean(recipe: "Recipe") -> bool:
    """Whether a fitted recipe has a `Clean` step."""
    return any(isinstance(step, Clean) for step in recipe.fitted_.steps)


def load_compiled(path: str | os.PathLike[str]) -> CompiledModel | None:
    """The compiled model in a saved file or a run's folder, or None if there is none that is sound."""
    file = Path(path).expanduser()
    try:
        with (file / MODEL if file.is_dir() else file).open("rb") as opened:
            members, version = read_archive(opened, only=(COMPILED, ARRAYS))
        if COMPILED not in members:
            return None
        compiled = decode_members(members | {CONTENT: members[COMPILED]}, version, {}, {})
        if not isinstance(compiled, CompiledModel):
            return None
        check_program(compiled.program)
    except Exception:  # `load` then says what is wrong with the file
        return None
    return compiled
