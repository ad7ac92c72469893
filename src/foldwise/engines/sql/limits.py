"""The room that a row of results takes in a table."""

import math

from foldwise.engines.sql.dialects import Dialect
from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.program import Program, is_one_hot, width_of

_HEADER_BYTES = 24  # and a bit a column, for nulls
_DOUBLE_BYTES = 8
_ONE_HOT_BYTES = 2
_CODE_BYTES = 4


def check_row_size(program: Program, carried: int, dialect: Dialect) -> None:
    """Refuses output that the database could select but not store, as in CREATE TABLE AS."""
    size = _HEADER_BYTES + _DOUBLE_BYTES * (math.ceil((carried + len(program.names)) / 64) + carried)
    for output in program.outputs:
        each = _bytes_a_value(output)
        size += -size % each + each * width_of(output)  # a value starts at a multiple of its size
    if size > dialect.max_row_bytes:
        raise FoldwiseError(
            f"A row of these {len(program.names):,} features takes {size:,} bytes, and a {dialect.title} table allows "
            f"{dialect.max_row_bytes:,}: about 1,000 numbers. Make fewer features, or split them between two recipes."
        )


def _bytes_a_value(output: Expr) -> int:
    if is_one_hot(output):
        return _ONE_HOT_BYTES
    return _CODE_BYTES if output.type is Type.CATEGORY else _DOUBLE_BYTES
