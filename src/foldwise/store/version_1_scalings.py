"""Gives a version-1 recipe the record of its scalings, which `explain` reads."""

from dataclasses import replace
from typing import Any

from foldwise.tables.bind import recipe_of


def add_scalings(loaded: Any) -> None:
    """Takes a feature for scaled if the last step that changed it noted a center and a scale."""
    recipe = recipe_of(loaded)
    fitted = recipe.fitted_
    notes = {(note.step, note.column, note.name): note.value for note in fitted.notes}
    scalings = {
        name: (notes[*lineage[-1], "center"], notes[*lineage[-1], "scale"])
        for name, lineage in zip(fitted.program.names, fitted.lineage, strict=True)
        if lineage and (*lineage[-1], "center") in notes
    }
    recipe.fitted_ = replace(fitted, scalings=scalings)
