"""What the parsers of one file's numbers, dates and booleans share."""

from collections.abc import Collection, Mapping
from typing import NoReturn

import polars as pl

from foldwise.errors import FoldwiseError, option
from foldwise.io.options import ExpectedSchema, ReadOptions, Spelling
from foldwise.program.markers import MARKERS

MOSTLY = 0.75  # the share of a column's values that must be numbers or dates for the others to count as slips
EVIDENCE_ROWS = 1_000  # the first rows of a file, from which its conventions are judged


class FileText:
    """The state of reading one file's text, and its words for a missing value.

    Attributes:
        like: What a fitted model expects, or None if this is the training file.
        trained: How the training file wrote its values.
        spelling: How this file writes them, as far as that has been settled.
        rows_before: The rows in earlier batches, by which errors number a row.
        first_text: The text columns of the first batch.
    """

    def __init__(
        self,
        first_batch: pl.DataFrame,
        separator: str | None,
        options: ReadOptions,
        like: ExpectedSchema | None,
        number_cells: Mapping[str, Collection[str]],
    ) -> None:
        self.options = options
        self.like = like
        self.trained = like.spelling if like else Spelling()
        self.spelling = Spelling(from_text=True, separator=separator, markers=[*self.trained.markers, *options.missing])
        self.markers = ["", *MARKERS, *self.spelling.markers]
        self.rows_before = 0
        self._number_cells = number_cells
        self.first_text = pl.DataFrame(list(map(self.as_typed_in, first_batch.select(pl.selectors.string()))))

    def as_typed_in(self, text: pl.Series) -> pl.Series:
        """The text that someone wrote, with null for the cells that were stored as numbers."""
        cells = self._number_cells.get(text.name)
        return text.set(text.is_in(list(cells)), None) if cells else text

    def present(self, text: pl.Series) -> pl.Series:
        """The values without outer spaces, null where they say that they are missing."""
        stripped = text.str.strip_chars()
        return stripped.set(stripped.is_in(self.markers), None)

    def without_markers(self, values: pl.Series) -> pl.Series:
        """Numbers or labels, with null for those that were declared to mean missing, such as -999."""
        if not self.spelling.markers or values.name in (*self.options.text, *self.trained.verbatim):
            return values
        markers = pl.Series(self.spelling.markers)
        if values.dtype == pl.String:
            return values.set(values.str.strip_chars().is_in(markers.implode()), None)
        marked = markers.cast(pl.Float64, strict=False).drop_nulls()
        return values.set(values.cast(pl.Float64).is_in(marked.implode()), None)

    def refuse(self, text: pl.Series, unread: pl.Series, expected: str, setting: str | None = None) -> NoReturn:
        """Raises for the first unread value, with the ways out. `setting` is an option that may help."""
        position = unread.arg_true()[0]
        value = text[position][:60]
        message = (
            f"Column {text.name!r} holds {expected}, but data row {self.rows_before + position + 1} has {value!r}. "
            "Correct it, or pass " + option("missing", [value]) + " if it means missing"
        )
        if self.rows_before + position == 0:
            message += ", or skip a row of the header with " + option("data_row")
        if setting:
            message += ", or set " + option(setting)
        if not self.like:
            message += ", or keep the column as text with " + option("text", [text.name])
        raise FoldwiseError(message + ".")
