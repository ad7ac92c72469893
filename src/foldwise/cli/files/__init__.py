"""The command line's tables: reading files as people save them, and writing results safely."""

from foldwise.cli.files.grid import match_column
from foldwise.cli.files.models import like_recipe, load_model, save_model
from foldwise.cli.files.options import Kind, Like, ReadOptions, Spelling, like_frame
from foldwise.cli.files.reading import read_table, read_with_spelling, scan_table
from foldwise.cli.files.writing import check_writable, write_table

__all__ = [
    "Kind",
    "Like",
    "ReadOptions",
    "Spelling",
    "check_writable",
    "like_frame",
    "like_recipe",
    "load_model",
    "match_column",
    "read_table",
    "read_with_spelling",
    "save_model",
    "scan_table",
    "write_table",
]
