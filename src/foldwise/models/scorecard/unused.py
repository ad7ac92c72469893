"""Taking out of a fitted recipe the features that are not on the card, so that new rows need not have their columns."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from foldwise.program.program import Program
from foldwise.program.scope import Note
from foldwise.recipe.recipe import Recipe


def with_only(recipe: Recipe, kept: Sequence[int]) -> Recipe:
    """A copy that gives only the features at these positions. Its steps stay, so a new fit considers all again."""
    fitted, narrow = recipe.fitted_, copy.copy(recipe)
    whole, columns = fitted.program, fitted.program.each_column()
    program = Program(tuple(whole.names[at] for at in kept), tuple(columns[at] for at in kept))
    output_of = [number for number, (start, end, _) in enumerate(whole.layout) for _ in range(start, end)]
    unread = [column.name for column in whole.inputs if column not in program.inputs]
    reason = "it adds too little to the card"
    narrow.fitted_ = replace(
        fitted,
        program=program,
        lineage=tuple(fitted.lineage[at] for at in kept),
        notes=(*fitted.notes, *(Note("card", name, kind, reason) for name in unread for kind in ("left_out", "why"))),
        supervised=tuple(new for new, at in enumerate(kept) if output_of[at] in fitted.supervised),
    )
    return narrow
