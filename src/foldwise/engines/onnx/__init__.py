"""The ONNX engine: a program as a graph from raw columns, for ONNX Runtime in any language."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from foldwise.engines.inexpressible import Inexpressible
from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.program import Program
from foldwise.program.scope import Lineage

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(outputs: Mapping[str, Expr] | None, features: Program, lineage: Sequence[Lineage]) -> "ModelProto":
    """A graph with a 1-D input for each column that is read, and a 1-D output for each of the expressions.

    Without those, its one output is the matrix of the features. Their `lineage` lets a refusal name the steps.
    """
    try:
        from foldwise.engines.onnx.export import columns_graph, matrix_graph
    except ModuleNotFoundError as error:
        raise FoldwiseError('Writing ONNX needs the onnx package. Install foldwise with its "onnx" extra.') from error
    columns = features.each_column()
    try:
        return matrix_graph(columns) if outputs is None else columns_graph(outputs)
    except Inexpressible as error:
        refusal = f"ONNX cannot {error}"
        if error.step:
            raise FoldwiseError(f"{error.step}: {refusal}. Replace that step in the recipe, and fit again.") from None
    # The error does not name its step, so each output is tried alone to find it.
    for start in (start for start, _, output in features.layout if output.sources):
        try:
            matrix_graph([columns[start]])
        except Inexpressible:
            steps = ", ".join(dict.fromkeys(step for step, _ in lineage[start]))
            raise FoldwiseError(f"{steps}: {refusal} (for column {features.names[start]!r}).") from None
    raise FoldwiseError(f"{refusal}.")
