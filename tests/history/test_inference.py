"""Keys and links found from names and values."""

import json

import polars as pl
import pytest

import foldwise as fw
from tests.history.test_links import LINKS, ROWS, SOME, tables_of
from tests.tables import table_path


def links_of(table):
    return {"+".join(columns): name for columns, name in table.timing.links}


def test_a_database_is_found_from_bare_frames_and_their_times():
    declared = tables_of(SOME)
    bare = {name: fw.Table(x.rows, time=x.timing.time) if x.timing.time else x.rows for name, x in declared.items()}
    schema = fw.infer_links(ROWS, bare)
    assert schema.links == LINKS
    for name, table in schema.tables.items():
        expected = declared[name]
        assert (table.timing.key, table.timing.static) == (expected.timing.key, expected.timing.static)
        assert links_of(table) == links_of(expected)
    assert "lines: known with what it links to\n" in str(schema)


def test_text_links_by_its_values_and_several_columns_by_their_names():
    flights = pl.DataFrame({"origin": list("abca"), "line": [1, 1, 2, 2], "gate": [1, 2, 1, 1]})
    gates = pl.DataFrame({"line": [1, 1, 2], "gate": [1, 2, 1], "width": [1.5, 2.5, 1.5]})
    schema = fw.infer_links(flights, {"airports": pl.DataFrame({"faa": list("abcd")}), "gates": gates})
    assert schema.links == {"origin": "airports", ("line", "gate"): "gates"}


def test_a_time_is_never_guessed_and_no_table_is_left_unreached():
    with pytest.raises(fw.FoldwiseError, match=r"'visits' has dates in 'on'.*time='on'"):
        fw.infer_links(ROWS, {"visits": ROWS.with_columns(on=pl.date(2024, 1, 1))})
    for text in ("2024-01-31 10:00", "01/02/2024"):  # as static rows, later visits would leak into earlier features
        with pytest.raises(fw.FoldwiseError, match="'visits' has dates in 'on'"):
            fw.infer_links(ROWS, {"visits": ROWS.with_columns(on=pl.lit(text))})
    with pytest.raises(fw.FoldwiseError, match="No link leads from the rows to 'numbers'"):
        fw.infer_links(ROWS, {"numbers": pl.DataFrame({"id": range(9)})})


@pytest.mark.parametrize("database", ["f1", "completejourney"])
def test_real_databases(database):
    folder = table_path(f"related/{database}")
    described = json.loads((folder / "schema.json").read_text())
    task = next(iter(described["tasks"].values()))
    tables = {
        name: fw.Table(pl.read_parquet(folder / f"{name}.parquet"), time=x["time"], static=not x["time"])
        for name, x in described["tables"].items()
    }
    schema = fw.infer_links(pl.read_parquet(folder / f"{task['rows']}.parquet"), tables)
    assert schema.links == task["links"]
    assert {name: links_of(x) for name, x in schema.tables.items()} == {
        name: x["links"] for name, x in described["tables"].items()
    }
