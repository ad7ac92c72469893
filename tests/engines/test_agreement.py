"""Random expressions, on hostile values, give one answer on every engine."""

import math
import sys
from datetime import datetime
from itertools import product
from random import Random

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings, strategies as st

from foldwise.engines.row import compile_row
from foldwise.engines.sources import open_source
from foldwise.engines.sql import to_sql
from foldwise.program.builders import bucket, from_input, locate, lookup, scatter, weighted_sum, where
from foldwise.program.expression import apply, literal
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.values import TEXT, Levels
from tests.conformance.suite import assert_same
from tests.services import from_spark, to_spark

EDGES = [-2.5, 0.0, 0.1, 1 / 3, 1.0, 3.0, 49.0]
ORDINARY = [*EDGES, -0.0, -1.0, 2.0, math.nextafter(1, 0), math.nextafter(49, 50), 1e-5, 12345678.5, -800.0, 2.0**53]
EXTREME = [1e-200, -1e200, 1e155, 1e300]
NUMBERS = [*ORDINARY, *EXTREME, None, math.nan, math.inf, -math.inf]
TEXTS = [
    "a", "A", "a ", "", " \t1.5\n", "-2e3", "1e999", "1e-999", "1e-9999999", ".5", "5.", "+7", "1_0", "0x1", "1d",
    "nan", "inf", "12345678901234567891", "it's; --", "\\'", "${spark.master}", "%_", "ΟΔΟΣ İß", "😀é\u00a0", None,
]  # fmt: skip
TIMES = [
    datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime(1970, 1, 1), datetime(2021, 1, 3, 12), None,
    datetime(2024, 2, 29, 0, 0, 0, 1), datetime(2024, 3, 31, 2, 30), datetime(2024, 12, 30), datetime(1900, 3, 1),
]  # fmt: skip
DATE_PARTS = ["year", "month", "day", "day_of_year", "week"]
COLUMNS = {"x": NUMBERS, "y": NUMBERS, "s": TEXTS, "t": TEXTS, "b": [True, False, None], "d": TIMES}
x, y, s, t, b, d = (
    from_input(Input(name, kind))
    for name, kind in zip(COLUMNS, [Type.NUMBER] * 2 + [Type.TEXT] * 2 + [Type.BOOLEAN, Type.TIME], strict=True)
)


def every_pair():
    """Each pair of numbers, and of texts, in some row."""
    rows = range(max(map(len, COLUMNS.values())) ** 2)
    side = math.isqrt(len(rows))
    return pl.DataFrame(
        {
            name: [values[(row // side if name in "yt" else row) % len(values)] for row in rows]
            for name, values in COLUMNS.items()
        }
    ).with_row_index("id").cast({"id": pl.Int64})  # fmt: skip


ROWS = every_pair()


class Grammar:
    """Every engine computes these numbers, booleans and texts to the last bit, so comparisons of them agree too."""

    def __init__(self, random):
        self.random, self.pick = random, random.choice

    def program(self, size):
        outputs = [self.pick([self.number, self.truth, self.text, self.approximate])(3) for _ in range(size)]
        return Program(tuple(f"f{n}" for n in range(size)), tuple(outputs))

    def approximate(self, depth):
        """Libraries differ in the last bit of these, so nothing is built on them."""
        if self.random.random() < 0.3:
            return self.operation("power atan2", self.number(depth - 1), self.number(depth - 1))
        return self.operation("log log1p exp sin cos", self.number(depth - 1))

    def number(self, depth):
        if not depth:
            return self.pick([x, y, x, y, literal(self.pick(NUMBERS))])
        number, truth, text, numeric = self.parts(depth)
        return self.pick(
            [
                *[lambda: self.operation("add subtract multiply divide modulo", numeric(), numeric())] * 6,
                lambda: self.operation("least greatest coalesce", number(), numeric()),
                lambda: self.operation("abs floor sqrt", numeric()),
                lambda: self.operation("length to_number", text()),
                lambda: apply("date_part", where(truth(), d, datetime(2020, 12, 31)), part=self.pick(DATE_PARTS)),
                lambda: where(truth(), number(), numeric()),
                lambda: bucket(number(), self.pick([EDGES, [], [1.0, 1.0], sorted([*EDGES, *range(300)])])),
                lambda: weighted_sum([number(), numeric()], [0.3, -2.0], self.pick(ORDINARY)),
                lambda: self.pick(scatter(9, [(bucket(number(), EDGES), number()), (8, 2)]).picks()),
                lambda: self.keyed(self.random.sample([number(), text()], self.pick([1, 1, 2]))),
            ]
        )()

    def truth(self, depth):
        if not depth:
            return self.pick([b, b, b, literal(self.pick([True, False, None]), Type.BOOLEAN)])
        number, truth, text, numeric = self.parts(depth)
        return self.pick(
            [
                *[lambda: self.operation("equal less less_equal", numeric(), numeric())] * 3,
                lambda: text() == text(),
                lambda: self.operation("and or coalesce least greatest", truth(), truth()),
                lambda: self.pick([number, truth, text])().is_null(),
                lambda: self.operation("starts_with ends_with contains", text(), text=self.pick(["", "a", *"%\\'"])),
                lambda: ~truth(),
                lambda: where(truth(), truth(), truth()),
                lambda: text().is_in(self.random.sample(TEXTS, 3)),
            ]
        )()

    def text(self, depth):
        if not depth:
            return self.pick([s, t, s, t, literal(self.pick(TEXTS), Type.TEXT)])
        _, truth, text, _ = self.parts(depth)
        return self.pick(
            [
                lambda: self.operation("lower strip", text()),
                lambda: text().slice(self.pick(range(4)), self.pick(range(4))),
                lambda: apply("concat", text(), text(), separator=self.pick(["", "'"])),
                lambda: text().fill_null(text()),
                lambda: where(truth(), text(), text()),
            ]
        )()

    def parts(self, depth):
        def shallower(*kinds):
            return lambda: self.pick(kinds)(self.pick([0, depth - 1, depth - 1]))

        return *map(shallower, (self.number, self.truth, self.text)), shallower(self.number, self.number, self.truth)

    def operation(self, names, *args, **params):
        return apply(self.pick(names.split()), *args, **params)

    def keyed(self, keys):
        """A lookup that is short enough to be listed, or long enough to be joined."""
        known = [TEXTS if key.type is Type.TEXT else [*set(ORDINARY), *range(100, 130), None] for key in keys]
        rows = list(product(*known))
        rows = self.random.sample(rows, min(self.pick([3, 200]), len(rows)))
        columns = [
            pa.array(values, TEXT) if key.type is Type.TEXT else np.array(values, np.float64)
            for key, values in zip(keys, zip(*rows, strict=True), strict=True)
        ]
        values = [self.pick([*ORDINARY, np.nan]) for _ in range(len(rows) + 1)]
        return lookup(locate(keys, Levels(tuple(columns))), values)


def programs(size):
    return st.integers(0, 2**32).map(lambda seed: Grammar(Random(seed)).program(size))


def run(program, rows):
    return open_source(rows, {}).run(program, None, ["id"])


@settings(max_examples=20)
@given(programs(8))
def test_rows_and_streams_agree_with_batches(program):
    expected = run(program, ROWS)
    assert_same(run(program, ROWS.lazy()).collect(), expected)
    function = compile_row(program, {})
    rows = [[None if value != value else value for value in function(row)] for row in ROWS.iter_rows(named=True)]
    assert_same(pl.DataFrame(rows, expected.drop("id").schema, orient="row"), expected.drop("id"))


def test_sql_agrees_with_batches(database):
    database.load("hostile", ROWS)
    examples, size = (3, 30) if database.dialect == "spark" else (20, 8)

    @settings(max_examples=examples, phases=[Phase.generate])
    @given(programs(size))
    def agrees(program):
        found = database.query(to_sql(program, "hostile", database.dialect, ["id"], {}))
        assert_same(found.sort("id"), run(program, ROWS))

    agrees()


def test_every_operation_on_every_pair_of_values(database):
    outputs = [
        *(apply(name, x, y) for name in ["add", "subtract", "multiply", "divide", "modulo", "power", "atan2", "least"]),
        *(apply(name, x) for name in ["floor", "sqrt", "log", "log1p", "exp", "sin", "cos", "to_text"]),
        *(apply(name, s) for name in ["lower", "strip", "length", "to_number"]),
        *(apply("date_part", d, part=part) for part in DATE_PARTS),
        *(s.count_matches(pattern) for pattern in [r"\d", r"\S+", r"\p{Lu}", r"[^\w\s]", r"[\]^-]", "."]),
        *(x * 1e200, x * 1e-200, x / 1e200, x / 1e-200, x + sys.float_info.max, x * 1e8 + y * 1e8),
        d.retyped(Type.NUMBER) % 1e6,
        s.lower().contains("a"),
        *([] if database.dialect == "sqlite" else [apply("hash", s), s.count_matches(r"\d+e\d")]),
    ]
    program = Program(tuple(f"{value.op} {n}" for n, value in enumerate(outputs)), tuple(outputs))
    database.load("hostile", ROWS)
    assert_same(database.query(to_sql(program, "hostile", database.dialect, ["id"], {})).sort("id"), run(program, ROWS))


@pytest.mark.xdist_group("spark")
def test_spark_agrees_with_batches(spark):
    rows = to_spark(spark, ROWS)

    @settings(max_examples=3, phases=[Phase.generate])
    @given(programs(30))
    def agrees(program):
        assert_same(from_spark(run(program, rows)).sort("id"), run(program, ROWS))

    agrees()
