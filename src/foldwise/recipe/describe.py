"""A fitted recipe as tables that people read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from foldwise.program.program import width_of
from foldwise.program.scope import Note
from foldwise.recipe.fitted import Fitted

_SHOWN_ITEMS = 6


class Description(pl.DataFrame):
    """A Polars frame that prints in full, where Polars would show ten rows and cut their text."""

    def __str__(self) -> str:
        with _in_full():
            return super().__str__()

    def _repr_html_(self, **options: Any) -> str:
        with _in_full():
            return super()._repr_html_(**options)


def _in_full() -> pl.Config:
    return pl.Config(
        tbl_rows=200, tbl_cols=20, fmt_str_lengths=200, fmt_table_cell_list_len=12, tbl_width_chars=160,
        tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True,
    )  # fmt: skip


def features(fitted: Fitted, roles: Mapping[str, str]) -> Description:
    """A row for each output, then one, with no feature, for each column that was left out."""
    notes = defaultdict(list)
    for note in fitted.notes:
        notes[note.step, note.column].append(note)
    reasons, program = _reasons(fitted.notes), fitted.program
    learned = {
        lineage: _summary(note for entry in dict.fromkeys(lineage) for note in notes.get(entry, ()))
        for lineage in set(fitted.lineage)
    }
    rows: list[tuple[Any, ...]] = []
    for name, type, sources, lineage in zip(
        program.names, program.types, _sources(fitted), fitted.lineage, strict=True
    ):
        made_from = [name, *(column for _, column in reversed(lineage)), *sources]
        why = next((reasons[column] for column in made_from if column in reasons), None)
        rows.append((name, str(type), list(sources), _steps(lineage), learned[lineage], why))
    used = {name for output in program.outputs for name in output.sources}
    for column in fitted.inputs:
        if column.name not in used:
            rows.append((None, str(column.type), [column.name], [], None, _why_left_out(column.name, reasons, roles)))
    names = pl.List(pl.String)
    schema = {"feature": str, "type": str, "sources": names, "steps": names, "learned": str, "why": str}
    return Description(rows, schema=schema, orient="row")  # type: ignore[arg-type]


def columns(fitted: Fitted, roles: Mapping[str, str]) -> Description:
    """A row for each input column: its steps, how many features it feeds, and why it is treated so."""
    steps: dict[str, dict[str, None]] = defaultdict(dict)
    counts: dict[str, int] = defaultdict(int)
    for sources, lineage in zip(_sources(fitted), fitted.lineage, strict=True):
        for name in sources:
            counts[name] += 1
            steps[name] |= dict.fromkeys(_steps(lineage))
    reasons = _reasons(fitted.notes)
    rows = [
        (
            name,
            str(column.type),
            list(steps[name]),
            counts[name],
            reasons.get(name) if counts[name] else _why_left_out(name, reasons, roles),
        )
        for column in fitted.inputs
        for name in [column.name]
    ]
    schema = {"column": str, "type": str, "steps": pl.List(pl.String), "features": int, "why": str}
    return Description(rows, schema=schema, orient="row")  # type: ignore[arg-type]


def learned(fitted: Fitted, roles: Mapping[str, str]) -> Description:
    """A row for each learned value, in full precision. Numbers are under "number", and all else under "text"."""
    rows = []
    for note in fitted.notes:
        for key, value in _entries(note.value):
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            rows.append(
                (note.step, note.column, note.name, key, *((value, None) if is_number else (None, _text(value))))
            )
    schema = {"step": str, "column": str, "name": str, "key": str, "number": float, "text": str}
    return Description(rows, schema=schema, orient="row")


TABLES = {"features": features, "columns": columns, "learned": learned}


def _sources(fitted: Fitted) -> list[tuple[str, ...]]:
    return [output.sources for output in fitted.program.outputs for _ in range(width_of(output))]


def _steps(lineage: Iterable[tuple[str, str]]) -> list[str]:
    return list(dict.fromkeys(step for step, _ in lineage))


def _reasons(notes: Iterable[Note]) -> dict[str, str]:
    return {note.column: str(note.value) for note in notes if note.name == "why"}


def _why_left_out(name: str, reasons: Mapping[str, str], roles: Mapping[str, str]) -> str:
    return f"the {roles[name]} column, not a feature" if name in roles else reasons.get(name, "dropped")


def _entries(value: Any) -> list[tuple[str | None, Any]]:
    """A note holds one value, a sequence, a mapping, or `ByLevel`."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if hasattr(value, "items"):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [(str(number), item) for number, item in enumerate(value)]
    return [(None, value)]


def _summary(notes: Iterable[Note]) -> str | None:
    parts = []
    for note in notes:
        if note.name != "why":
            entries = _entries(note.value)
            keyed = hasattr(note.value, "items")
            shown = [f"{key}: {_text(item)}" if keyed else _text(item) for key, item in entries[:_SHOWN_ITEMS]]
            more = f", ... {len(entries):,} in all" if len(entries) > _SHOWN_ITEMS else ""
            single = len(entries) == 1 and entries[0][0] is None
            parts.append(f"{note.name}={shown[0]}" if single else f"{note.name}=[{', '.join(shown)}{more}]")
    return "; ".join(parts) or None


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
