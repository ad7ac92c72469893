from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot

import foldwise as fw
from foldwise.engines.sources import open_source
from foldwise.engines.sql import to_sql
from foldwise.program.builders import Kernel, from_input, weighted_sum
from foldwise.program.expression import apply
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.program import Program
from tests.conformance.engines.sql import through_sql
from tests.conformance.suite import assert_same
from tests.services import DIALECTS

x = fw.col("x")
HOSTILE = ["'); DROP TABLE rows; --", "\\'; SELECT 1; --", 'a"b`c', "/*", "%s :a ? $1", "${env:HOME}", "1\n2\r", "\\"]


def numbered(**columns):
    return pl.DataFrame(columns).with_row_index("id").cast({"id": pl.Int64})


def check(database, steps, training, target=None, rows=None, **options):
    recipe = fw.Recipe(steps, id="id", **options).fit(training, target)
    rows = training if rows is None else rows
    assert_same(through_sql(database, recipe, rows), recipe.transform(rows))


def check_outputs(database, outputs, rows):
    program = Program(tuple(f"f{n}" for n in range(len(outputs))), tuple(outputs))
    database.load("rows", rows)
    found = database.query(to_sql(program, "rows", database.dialect, ["id"], {})).sort("id")
    expected = open_source(rows, {}).run(program, None, ["id"])
    assert_same(found, expected)
    return found, expected


@pytest.mark.parametrize("padding", [0, 100], ids=["listed", "joined"])
def test_levels_and_names_stay_text(database, padding):
    levels = [*HOSTILE, None, *map(str, range(padding))]
    name = "a\"; DROP TABLE rows; --'`\n\\"
    rows = numbered(**{name: levels, "b": levels, "y": np.arange(len(levels)) * 1.5})
    steps = [fw.Derive(has=fw.col("b").contains("\\'")), fw.TargetEncode(name), fw.OneHot("b", max_levels=10)]
    check(database, steps, rows, "y")


@pytest.mark.parametrize("missing", [[], [None]], ids=["complete", "with null"])
def test_a_joined_level_may_hold_any_separator(database, missing):
    levels = ["|", "}", "~", "a|b", "", "¡", "😀", *HOSTILE, *missing, *map(str, range(40))]
    rows = numbered(k=levels, y=np.arange(len(levels)) * 1.5)
    check(database, [fw.TargetEncode("k")], rows, "y", numbered(k=[*levels, None, "a", "¢", "£"]))


def test_a_joined_level_may_be_the_last_and_empty(database):
    levels = [*map(str, range(2_048)), ""]
    check(database, [fw.Ordinal("k", levels)], numbered(k=levels[-3:]))


def test_one_hot_columns_of_filled_text_are_integers(database):
    recipe = fw.Recipe([fw.Impute("a", strategy="most_frequent"), fw.OneHot(unknown="ignore")], id="id").fit(
        numbered(a=[*"xxy"], b=[*"xxy"])
    )
    found = through_sql(database, recipe, numbered(a=[None, "y", "new"], b=[None, "y", "new"]))
    assert all(dtype.is_integer() for dtype in found.dtypes)
    assert found.select("a_x", "a_y", "b_x", "b_y").rows() == [(1, 0, 0, 0), (0, 1, 0, 1), (0, 0, 0, 0)]


def test_a_postgres_string_does_not_depend_on_the_servers_settings(postgres_database):
    postgres_database.connection.execute("SET standard_conforming_strings = off")
    try:
        check(postgres_database, [fw.OneHot("b")], numbered(b=HOSTILE))
    finally:
        postgres_database.connection.execute("RESET standard_conforming_strings")


def test_a_table_may_have_any_name(database):
    rows = numbered(x=[1.0, 3.0])
    recipe = fw.Recipe([fw.Scale()], id="id").fit(rows)
    for name, spelt in [("fw_inputs", "fw_inputs"), ("a.b; --", '"a.b; --"'), ("source", "source")]:
        database.load(name, rows)
        assert database.query(recipe.to_sql(spelt, database.dialect)).sort("id")["x"].to_list() == [-1, 1]
    assert '"sales"."people"' in recipe.to_sql("sales.people")
    with pytest.raises(fw.FoldwiseError, match="not a table's name"):
        recipe.to_sql("sales.")


def test_constants_keep_every_bit(database):
    random = np.random.default_rng(0)
    values = random.normal(size=2000) * 10.0 ** random.integers(-30, 30, 2000)
    rows = numbered(x=values, y=values[::-1])
    recipe = fw.Recipe([fw.Bin("y", edges=np.sort(values[:300]).tolist(), output="codes")], id="id").fit(rows)
    assert through_sql(database, recipe, rows).equals(recipe.transform(rows))
    recipe = fw.Recipe([fw.TargetEncode("x", smoothing=0)], id="id").fit(rows, "y")
    assert through_sql(database, recipe, rows).equals(recipe.transform(rows))


def test_bins_of_a_logarithm_hold_the_values_on_their_edges(database):
    steps = [fw.Derive(x=x.log1p()), fw.Bin("x", bins=100, output="codes")]
    check(database, steps, numbered(x=np.repeat(np.arange(60) / 7, 5)))


def test_a_failed_check_nulls_every_output_behind_it(database):
    steps = [fw.Derive(log=x.log(), other=x + 1), fw.Impute("log"), fw.OneHot("c", unknown="error")]
    recipe = fw.Recipe(steps, id="id").fit(numbered(x=[1.0, 1.0], c=["a", "b"]))
    found = through_sql(database, recipe, numbered(x=[-1.0, None], c=["b", "new"]))
    assert found.drop("x").rows(named=True) == [
        {"c_a": 0, "c_b": 1, "log": None, "other": 0},
        {"c_a": None, "c_b": None, "log": 0, "other": None},
    ]


def test_a_lookup_of_50_000_levels(database):
    keys = [f"key {number}" for number in range(50_000)]
    training = numbered(k=[*keys, None], y=np.arange(50_001) / 7)
    check(database, [fw.TargetEncode("k")], training, "y", numbered(k=[*keys[::5], None, "unseen"]))


def test_more_lookups_than_sqlite_can_join_at_once(sqlite_database):
    rows = numbered(**{f"k{n}": np.roll(np.arange(40.0), n) for n in range(70)}, y=np.arange(40.0))
    check(sqlite_database, [fw.TargetEncode(fw.numeric())], rows, "y")


def test_a_value_used_twice_is_written_and_planned_once(database):
    steps = [fw.Derive(x=(x.sin() + x.cos()) * x.abs().clip(upper=1)) for _ in range(25)]
    rows = numbered(x=[0.5, 2.0, None])
    check(database, steps, rows)
    assert fw.Recipe(steps).fit(rows).to_sql("rows", database.dialect).count("COS(") == 25


def test_a_long_weighted_sum(database):
    columns = {f"x{n}": np.random.default_rng(n).normal(size=3) for n in range(250)}
    terms = [from_input(Input(name, Type.NUMBER)) for name in columns]
    check_outputs(database, [weighted_sum(terms, np.linspace(-3, 3, 250), 0.5)], numbered(**columns))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sql_is_one_select_of_only_what_is_needed(dialect):
    recipe = fw.Recipe([fw.Scale(), fw.Drop("unused")], keep="kept").fit(
        {"x": [1, 2], "unused": [1, 5], "kept": [1, 1]}
    )
    (statement,) = sqlglot.parse(recipe.to_sql("rows", dialect), read=dialect)
    assert statement.named_selects == ["kept", "x"]
    assert "unused" not in statement.sql()


def test_long_names_stay_apart_in_postgres(postgres_database):
    rows = numbered(**{"é" * 31: ["first", "second"]})
    found = through_sql(postgres_database, fw.Recipe([fw.OneHot(unknown="ignore")], id="id").fit(rows), rows)
    assert found.rows() == [(1, 0), (0, 1)]
    assert all(name.startswith("é" * 27) and len(name.encode()) <= 63 for name in found.columns)


@pytest.mark.parametrize(("dialect", "limit"), [("postgres", 1664), ("sqlite", 2000)])
def test_the_widest_output_runs_and_a_wider_one_is_refused(dialect, limit, request):
    rows = numbered(c=[str(number) for number in range(limit - 1)])
    check(request.getfixturevalue(f"{dialect}_database"), [fw.OneHot(unknown="ignore")], rows, rows=rows[:2])
    with pytest.raises(fw.FoldwiseError, match=f"allows {limit:,}. {limit:,} of them come from OneHot"):
        fw.Recipe([fw.OneHot()], id="id").fit(rows).to_sql("rows", dialect)


def test_refusals_name_their_cause():
    recipe = fw.Recipe([fw.Derive(n=fw.col("t").count_matches("a|ab"), name="pairs")]).fit({"t": ["ab"]})
    with pytest.raises(fw.FoldwiseError, match=r"pairs: PostgreSQL cannot match the pattern 'a\|ab'.*column 'n'"):
        recipe.to_sql("rows", "PostgreSQL")
    with pytest.raises(fw.FoldwiseError, match="Did you mean 'duckdb'"):
        recipe.to_sql("rows", "duck")
    with pytest.raises(fw.FoldwiseError, match="zero byte"):
        fw.Recipe([fw.OneHot()]).fit({"t": ["a\x00"]}).to_sql("rows")
    with pytest.raises(fw.FoldwiseError, match="cannot tell the columns 'a', 'A' apart"):
        fw.Recipe().fit({"a": [1], "A": [2]}).to_sql("rows")


def test_sqlite_reads_an_imported_file(sqlite_database):
    recipe = fw.Recipe([], id="id").fit(numbered(x=[1.0], b=[True], t=[datetime(2024, 1, 1, tzinfo=UTC)]))
    rows = numbered(x=["", "n/a", "2.5"], b=["true", "", "0"], t=["2024-01-01 01:00:59.9999+01:00", "", "2024-01-02"])
    assert through_sql(sqlite_database, recipe, rows).rows() == [
        (None, 1, datetime(2024, 1, 1, 0, 0, 59, 999_900, UTC)),
        (None, None, None),
        (2.5, 0, datetime(2024, 1, 2, tzinfo=UTC)),
    ]


DATES = {
    "iso": ["2024-02-29", "2023-02-29", "1900-3-1", " 2000-02-29T23:59:59.000123 ", "2024-01-05 7:05", "2024-13-01"],
    "%d/%m/%y": ["31/12/49 12:30 am", "1/1/50, 12:00:01 PM", "31/04/24", "1/1/24 24:00", "1/1/24 13:00 PM", "soon"],
    "%B %d, %Y": ["May 5, 2024", "SEP 30, 1969", "february 28, 2100 10:00:00", "Smarch 1, 2024", "May 5, 0024"],
    "%Y%m%d %H%M": ["20240131 0930", "20240132 0930", "20240131"],
}
OFFSETS = ["2024-01-01T00:30:00+01:00", "2024-06-01 12:00Z", "2024-06-01 12:00:00-0330", "2024-06-01 12:00:00 UTC"]
OFFSETS += ["2027-01-15 12:00Z", "2200-07-01 12:00Z"]


def test_dates_in_text_and_time_zones(database):
    rows = numbered(t=[*(text for texts in DATES.values() for text in texts), *OFFSETS, "", None])
    text = from_input(Input("t", Type.TEXT))
    instant = apply("parse_time", text, format="iso", type=Type.INSTANT)
    zones = ["UTC", "CET", "America/St_Johns", "America/Vancouver", "Africa/Casablanca"]
    times = [
        *(apply("parse_time", text, format=format, type=Type.TIME) for format in DATES),
        *(apply("local_time", instant, zone=zone) for zone in zones),
    ]
    outputs = [time.retyped(Type.NUMBER) for time in times]
    found, expected = check_outputs(database, outputs, rows)
    assert found.equals(expected)
    assert all(column.count() for column in found)


class Spending(Kernel):
    def sql(self, query):
        columns = {"who": from_input(Input("who", Type.TEXT)), "amount": from_input(Input("amount", Type.NUMBER)) * 2}
        return f"""SELECT r.a0, r.a1, COUNT(e.amount) AS v0, SUM(e.amount) AS v1 FROM {query.arguments()} AS r
            LEFT JOIN {query.select("orders", columns)} AS e ON e.who = r.a0 AND e.amount < r.a1 + {query.number(0.5)}
            GROUP BY r.a0, r.a1"""


def test_a_kernel_may_join_other_tables(database):
    database.load("orders", pl.DataFrame({"who": ["a", "a", "b"], "amount": [1, 2, 9]}))
    database.load("rows", numbered(who=["a", "a", "b", None], most=[4, 4, 1, 1]))
    block = Spending()(
        from_input(Input("who", Type.TEXT)), from_input(Input("most", Type.NUMBER)), step="Spend", width=2
    )
    program = Program(("count", "sum", "more"), (block, block.picks()[0] + 1))
    found = database.query(to_sql(program, "rows", database.dialect, ["id"], {"orders": None}))
    assert found.sort("id").drop("id").rows() == [(2, 6, 3), (2, 6, 3), (0, None, 1), (0, None, 1)]


def test_a_kernel_without_sql_is_refused():
    class Opaque(Kernel):
        pass

    with pytest.raises(fw.FoldwiseError, match="Embed: DuckDB cannot run"):
        to_sql(
            Program(("f",), (Opaque()(from_input(Input("x", Type.NUMBER)), step="Embed"),)), "rows", "duckdb", [], {}
        )


def test_durations_are_read_as_seconds_or_refused():
    rows = numbered(wait=[timedelta(hours=1), timedelta(days=2, microseconds=5), None])
    recipe = fw.Recipe([fw.Scale()], id="id").fit(rows)
    assert_same(duckdb.sql(recipe.to_sql("rows")).pl().sort("id").drop("id"), recipe.transform(rows))
    with pytest.raises(fw.FoldwiseError, match="SQLite cannot read the durations in column 'wait'"):
        recipe.to_sql("rows", "sqlite")
