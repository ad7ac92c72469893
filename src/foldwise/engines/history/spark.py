"""History that is itself a Spark frame: rows and events are partitioned by key, and nothing reaches the driver.

Each kernel's results are added to the rows as columns, which the rest of the program then reads as inputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, functions, types

from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame, typed
from foldwise.engines.history.gaps import EventGaps
from foldwise.engines.history.index import Index
from foldwise.engines.history.kernels import HistoryKernel
from foldwise.engines.spark import SparkSource
from foldwise.engines.spark_tasks import for_spark
from foldwise.program.builders import Kernel, from_input
from foldwise.program.expression import Expr
from foldwise.program.names import unused
from foldwise.program.node import Input, inputs_of, rewrite, walk
from foldwise.program.operations import Type
from foldwise.program.program import Program, width_of
from foldwise.program.statistic import Statistic
from foldwise.program.values import Value, plain

_EVENTS_A_BUCKET = 500_000  # a bucket of keys is held in an executor's memory


def with_history(
    source: SparkSource, roots: Sequence[Expr], carried: Sequence[str] = ()
) -> tuple[SparkSource, list[Expr]]:
    """Rows and expressions that give the same values as these, with no table on Spark left to read."""
    local = {name: x for name, x in source.tables.items() if not isinstance(getattr(x, "rows", None), DataFrame)}
    tables, source, roots = source.tables, SparkSource(source.table, local), list(roots)
    while waiting := [node for node in walk(roots) if _table_of(node) in tables.keys() - local.keys()]:
        nodes = [node for node in waiting if _request(node) == _request(waiting[0])]
        kept = list(dict.fromkeys([*carried, *(column.name for column in inputs_of(roots))]))
        frame, results = _joined(source, kept, nodes, tables)
        source, roots = SparkSource(frame, local), _replaced(roots, results)
    return source, roots


def statistics_with_history(
    source: SparkSource, statistics: Sequence[Statistic[Any]]
) -> tuple[SparkSource, list[Statistic[Any]]]:
    """Rows and statistics that give the same results as these, with no table on Spark left to read."""
    roots = [x for statistic in statistics for x in statistic.reads]
    source, changed = with_history(source, roots)
    new = dict(zip(roots, changed, strict=True))

    def swapped(value: Any) -> Any:
        if isinstance(value, Statistic):
            return rebuilt(value)
        if type(value) is tuple:
            return tuple(map(swapped, value))
        return new[value] if isinstance(value, Expr) else value

    def rebuilt(statistic: Any) -> Any:
        return replace(statistic, **{x.name: swapped(getattr(statistic, x.name)) for x in fields(statistic)})

    return source, list(map(rebuilt, statistics))


class _Stack(Kernel):
    """Puts the columns that Spark has computed for one kernel back together as a block."""

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Value:
        return np.array([plain(value) for value in values]).T


@dataclass(frozen=True)
class _Bucket:
    """What an executor runs on the rows and the events of some keys. The kernels share one reading."""

    kernels: list[HistoryKernel]
    kept: list[str]
    arguments: list[Expr]
    events: list[Expr]
    results: list[Input]
    end: float
    allowed: float

    def answer(self, rows: pa.Table, events: pa.Table) -> pa.Table:
        first, values = self.kernels[0], Batch.of(open_frame(rows), {}).values(self.arguments)
        with first.naming():
            first.check_batch(values, self.end, self.allowed)
            index = Index.of(first.reading, Batch.of(open_frame(events), {}).values(self.events))
            queries = first.arrange(values)
            found = [plain(kernel.compute(index, queries)) for kernel in self.kernels]
        columns = [column for x in found for column in (x.T if isinstance(x, np.ndarray) else [x.cast(pa.string())])]
        table = rows.select(self.kept)
        for result, column in zip(self.results, columns, strict=True):
            table = table.append_column(result.name, typed(column, result.type))
        return for_spark(table)


def _joined(
    source: SparkSource, kept: list[str], nodes: Sequence[Expr], tables: Mapping[str, Any]
) -> tuple[DataFrame, dict[Expr, Expr]]:
    """The kept columns with the nodes' results, and what reads each node's."""
    kernels: list[HistoryKernel] = [node.params["kernel"] for node in nodes]
    first, taken = kernels[0], set(source.names)
    with first.naming():
        table = first.table_in(tables)
        history = table.events(tables)
        times, allowed = history.answer(EventGaps(first.reading.known)), first.allowed(table)
        events, event_columns = _computed(history.source, first.reading.expressions, [], taken)
    rows, arguments = _computed(source, nodes[0].args, kept, taken)
    # Spark's cogroup reads dots and case in names, so the kept columns pass through it under plain ones.
    aliases = [unused("foldwise_kept", taken) for _ in kept]
    rows = rows.toDF(*aliases, *rows.columns[len(kept) :])
    outputs = {node: [_new_column(node.type, taken) for _ in range(width_of(node))] for node in nodes}
    results = [x.params["column"] for columns in outputs.values() for x in columns]
    schema = [*rows.schema.fields[: len(kept)], *map(_spark_field, results)]
    buckets = max(int(rows.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1), times.count // _EVENTS_A_BUCKET)
    keys = len(first.reading.keys)
    visible = events.dropna(subset=[x.sources[0] for x in event_columns[: keys + 2]])
    both = _by_bucket(rows, arguments[:keys], buckets).cogroup(_by_bucket(visible, event_columns[:keys], buckets))
    bucket = _Bucket(kernels, aliases, arguments, event_columns, results, times.end, allowed)
    frame = both.applyInArrow(lambda rows, events: bucket.answer(rows, events), types.StructType(schema))
    readers = {
        node: x[0] if node.type is Type.TEXT else _Stack()(*x, step=first.step, width=len(x))
        for node, x in outputs.items()
    }
    return frame.toDF(*kept, *frame.columns[len(kept) :]), readers


def _computed(source: Any, values: Sequence[Expr], kept: list[str], taken: set[str]) -> tuple[DataFrame, list[Expr]]:
    """The kept columns and the values, as doubles or text, with what reads each value."""
    columns = [_new_column(x.type, taken) for x in values]
    outputs = tuple(x if x.type is Type.TEXT else x.retyped(Type.NUMBER) for x in values)
    return source.run(Program(tuple(x.sources[0] for x in columns), outputs), None, kept), columns


def _new_column(type: Type | None, taken: set[str]) -> Expr:
    return from_input(Input(unused("foldwise_history", taken), Type.TEXT if type is Type.TEXT else Type.NUMBER))


def _spark_field(column: Input) -> types.StructField:
    return types.StructField(column.name, types.StringType() if column.type is Type.TEXT else types.DoubleType())


def _by_bucket(frame: DataFrame, keys: Sequence[Expr], buckets: int) -> Any:
    """The frame grouped by a hash of its keys, which only decides where a key is worked on."""
    columns = [frame[x.sources[0]] if x.type is Type.TEXT else frame[x.sources[0]] + 0.0 for x in keys]  # no -0.0
    bucket = functions.pmod(functions.xxhash64(functions.lit(0), *columns), functions.lit(buckets))
    return frame.groupBy(bucket)


def _replaced(roots: Sequence[Expr], results: Mapping[Expr, Expr]) -> list[Expr]:
    return rewrite(roots, lambda node: results.get(node, node))


def _table_of(node: Expr) -> str | None:
    kernel = node.params.get("kernel")
    return kernel.table if isinstance(kernel, HistoryKernel) else None


def _request(node: Expr) -> tuple[Any, ...]:
    """What kernels must agree in to share one shuffle."""
    kernel = node.params["kernel"]
    return kernel.table, kernel.reading, kernel.patience, *map(id, node.args)
