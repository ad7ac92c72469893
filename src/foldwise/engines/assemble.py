"""Writing a program's outputs for a batch straight into a dense matrix, a sparse matrix or the columns of a frame."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.engines.columns import is_sparse
from foldwise.engines.evaluation import Schedule
from foldwise.engines.frames import Frame, typed
from foldwise.engines.results import NamedColumns, output_column
from foldwise.engines.threads import over_rows
from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.limits import check_dense
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.program import Program, is_one_hot, width_of
from foldwise.program.values import Coded, Floats, Scattered, Value, blank, plain, positions

if TYPE_CHECKING:
    import scipy.sparse as sp

_Evaluate = Callable[[Mapping[Expr, Floats]], list[Value]]
_TILE_CELLS = 2**16  # 512 kB, which stays in cache
_COMPARED_WIDTH = 100  # up to here, one comparison of bytes for each column beats scattered writes


def dense(program: Program, batch: Batch) -> Floats:
    """The program's outputs as a float matrix. It is column-major, so that each is written in one sweep."""
    check_dense(batch.height, 8 * len(program.names))
    matrix = blank((len(program.names), batch.height))
    _fill(batch, program.outputs, [matrix[start:end] for start, end, _ in program.layout])
    return matrix.T


def objects(program: Program, batch: Batch) -> Any:
    """The program's outputs as an object array, for when some are text or times."""
    matrix = np.empty((len(program.names), batch.height), dtype=object)
    for (start, end, output), value in zip(program.layout, batch.values(program.outputs), strict=True):
        if output.type in NUMERIC | {Type.BLOCK, Type.CATEGORY}:
            matrix[start:end] = dense(Program(program.names[start:end], (output,)), batch).T
        else:
            matrix[start] = typed(plain(value), output.type).to_pylist()
    return matrix.T


def named_columns(
    program: Program, batch: Batch, frame: Frame, kind: str, computed: Floats | None = None
) -> list[NamedColumns]:
    """The columns of a frame of this kind: uint8 for one-hot, categorical for categories, else float64.

    `computed` holds the numbers, if the row engine has already worked them out.
    """
    check_dense(batch.height, sum(width_of(x) * (1 if is_one_hot(x) else 8) for x in program.outputs))
    # Nobody can change these tables, so the result may share the memory of a column that no step touched.
    shares = computed is None and {frame.kind, kind} <= {"polars", "arrow"}
    results: list[NamedColumns] = []
    filled, targets = [], []
    for dtype, neighbours in groupby(program.layout, lambda placed: _dtype(placed[2], shares)):
        layout = list(neighbours)
        first, last = layout[0][0], layout[-1][1]
        if dtype is None:
            results += [([program.names[start]], output) for start, _, output in layout]
        elif computed is not None:
            results.append((program.names[first:last], computed[:, first:last].T.astype(dtype, order="C")))
        else:
            matrix = blank((last - first, batch.height), dtype)
            results.append((program.names[first:last], matrix))
            filled += [output for _, _, output in layout]
            targets += [matrix[start - first : end - first] for start, end, _ in layout]

    def column(x: Expr) -> Any:
        if x.op == "input" and (untouched := frame.as_output(x.params["column"], kind)) is not None:
            return untouched
        return output_column(x, batch.values([x])[0], kind)

    apart = [x for _, x in results if isinstance(x, Expr)]
    others = iter(over_rows(column, apart, batch.height, light=all(x.op == "input" for x in apart)))
    if filled:
        _fill(batch, filled, targets)
    return [(names, next(others) if isinstance(x, Expr) else x) for names, x in results]


def sparse(program: Program, batch: Batch) -> "sp.csr_matrix":
    """The program's outputs as a CSR matrix."""
    import scipy.sparse as sp

    parts: list[sp.csr_matrix] = []
    for from_kernel, neighbours in groupby(program.outputs, lambda x: x.type is Type.BLOCK and x.op != "scatter"):
        outputs = list(neighbours)
        if from_kernel:
            parts += [sp.csr_matrix(plain(block)) for block in batch.values(outputs)]
        else:
            parts.append(_fixed_entries(outputs, batch))
    if len(parts) == 1:
        return parts[0]
    return sp.hstack(parts, format="csr") if parts else sp.csr_matrix((batch.height, 0))


def _fixed_entries(outputs: Sequence[Expr], batch: Batch) -> "sp.csr_matrix":
    """Scalars and scattered blocks as CSR, whose layout their fixed number of entries a row already is."""
    import scipy.sparse as sp

    count = sum(map(_entries, outputs))
    check_dense(batch.height, 12 * count)
    index_type = np.int32 if count * batch.height < 2**31 else np.int64
    starts = np.cumsum([0, *map(width_of, outputs)]).tolist()

    def piece(rows: slice, evaluate: _Evaluate) -> bool:
        # Filled a slot at a time and then transposed, which is faster than writing every slot with a stride.
        data, indices = (blank((count, rows.stop - rows.start), dtype) for dtype in (np.float64, index_type))
        entries = (
            (start, *entry)
            for start, value in zip(starts, evaluate({}), strict=False)
            for entry in (value.entries if isinstance(value, Scattered) else [(None, value)])
        )
        for slot, (start, position, value) in enumerate(entries):
            data[slot], indices[slot] = plain(value), 0 if position is None else positions(position, -1, index_type)
            if position is not None and indices[slot].min(initial=0) < 0:
                absent = indices[slot] < 0
                data[slot, absent] = indices[slot, absent] = 0
            indices[slot] += start
        if indices.max(initial=0) >= max(starts[-1], 1):
            raise FoldwiseError("A block's position is past its width, so the saved file is damaged.")
        all_data[rows], all_indices[rows] = data.T, indices.T
        return bool((data == 0).any())

    all_data, all_indices = blank((batch.height, count)), blank((batch.height, count), index_type)
    has_zeros = any(_by_piece(batch, outputs, piece))
    row_starts = np.arange(batch.height + 1, dtype=index_type) * count
    matrix = sp.csr_matrix((all_data.ravel(), all_indices.ravel(), row_starts), shape=(batch.height, starts[-1]))
    if has_zeros:
        matrix.eliminate_zeros()
    return matrix


def _fill(batch: Batch, outputs: Sequence[Expr], targets: Sequence[Any]) -> None:
    """Writes each output into its target, a matrix with a row for each of the output's columns."""

    def piece(rows: slice, evaluate: _Evaluate) -> None:
        places = [None if x.type is Type.BLOCK else target[0, rows] for x, target in zip(outputs, targets, strict=True)]
        values = evaluate({x: place for x, place in zip(outputs, places, strict=True) if place is not None})
        for target, place, value in zip(targets, places, values, strict=True):
            if place is None:
                _write_block(value, target, rows)
            elif isinstance(value, Coded):
                value.levels.take(value.codes, out=place, mode="clip")
            elif value is not place:
                place[...] = value

    _by_piece(batch, outputs, piece)


def _write_block(block: Value, target: Any, rows: slice) -> None:
    if isinstance(block, Scattered):
        _scatter(block, target, rows)
    elif isinstance(block, Coded):
        for levels, column in zip(block.levels.T, target, strict=True):
            levels.take(block.codes, out=column[rows], mode="clip")
    elif is_sparse(block):
        target[:, rows] = block.toarray().T
    else:
        _transpose(plain(block), target[:, rows])


def _transpose(matrix: Floats, target: Floats) -> None:
    """Writes the transpose a tile at a time, since NumPy reads the whole source once for each column."""
    height = max(len(matrix) if matrix.strides[0] == matrix.itemsize else _TILE_CELLS // matrix.shape[1], 64)
    for start in range(0, len(matrix), height):
        target[:, start : start + height] = matrix[start : start + height].T


def _scatter(block: Scattered, target: Any, rows: slice) -> None:
    if target.dtype == np.uint8 and len(block.entries) == 1 and block.width <= _COMPARED_WIDTH:
        small = positions(block.entries[0][0], -1, np.int8)
        np.equal(small, np.arange(block.width, dtype=np.int8)[:, None], out=target[:, rows].view(bool))
        return
    target[:, rows] = 0
    for position, value in block.entries:
        columns, values = positions(position, null=-1), plain(value)
        cells = columns * target.shape[1] + np.arange(rows.start, rows.stop)
        if columns.min(initial=0) < 0:
            cells, values = cells[columns >= 0], values[columns >= 0] if np.ndim(values) else values
        target.reshape(-1)[cells] = values


def _by_piece(batch: Batch, outputs: Sequence[Expr], write: Callable[[slice, _Evaluate], Any]) -> list[Any]:
    schedule = Schedule(outputs)
    batch.prepare(schedule)

    def piece(rows: slice) -> Any:
        return write(rows, partial(schedule.run, batch.take(rows).kept, rows.stop - rows.start))

    return over_rows(piece, batch.pieces(sum(map(_entries, outputs))), batch.height)


def _entries(output: Expr) -> int:
    return len(output.args) // 2 if output.op == "scatter" else 1


def _dtype(output: Expr, shares_inputs: bool) -> Any:
    """The type of the matrix that the output is written into, or None if it is a column of its own."""
    if output.type is Type.BLOCK:
        return np.uint8 if is_one_hot(output) else np.float64
    return np.float64 if output.type in NUMERIC and not (shares_inputs and output.op == "input") else None
