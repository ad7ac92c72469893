from datetime import datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldwise.errors import FoldwiseError
from foldwise.io import ExpectedSchema, ReadOptions, read_with_spelling, scan_errors, scan_table, schema_like

TRAINING = """code,day,price,kind,paid
007,04/25/2024,1.5,Red wine,true
A10,05/06/2024,2,None,false
123,05/07/2024,3,Beer,true
"""
HEADER = "code,day,price,kind,paid\n"
ROW = ("007", datetime(2024, 3, 4), 2.0, "Red wine", True)


@pytest.fixture
def like(tmp_path):
    (tmp_path / "training.csv").write_text(TRAINING)
    return schema_like(*read_with_spelling(tmp_path / "training.csv"))


@pytest.fixture
def scan(tmp_path, like):
    def scan(content, name="new.csv", **options):
        (tmp_path / name).write_text(content)
        return scan_table(tmp_path / name, ReadOptions(**options), like=like)

    return scan


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "007,03/04/2024,2,Red wine,true\n",
        HEADER + "007,2024-03-04,$2.00,Red wine,1\n",
        "Title\n Paid;KIND;price;Day;code\nyes;Red wine;2,0;4 Mar 2024;007\n",
    ],
)
def test_one_row_is_read_as_the_training_file_was(scan, like, content):
    assert scan(content).select(list(like.kinds)).collect().rows() == [ROW]


def test_empty_columns_keep_their_types(scan):
    schema = scan(HEADER + "007,03/04/2024,2,Beer,true\n").collect_schema()
    assert scan(HEADER + "123,,NA,,\n").collect().schema == schema
    assert scan(HEADER).collect().schema == schema


def test_labels_stay_as_written_unless_declared_missing(scan):
    rows = "".join(f"1,,-1,{kind},\n" for kind in ["Cider ", "NA", "x"])
    new = scan(HEADER + rows, missing=["x", "-1"]).collect()
    assert new.select("kind", "price").rows() == [("Cider ", None), ("NA", None), (None, None)]


def test_a_file_that_proves_another_date_order_is_read_in_it(scan):
    days = scan(HEADER + "1,03/04/2024,,,\n1,25/04/2024,,,\n").collect()["day"]
    assert days.to_list() == [datetime(2024, 4, 3), datetime(2024, 4, 25)]


def test_markers_declared_for_training_hold_for_new_rows(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2.5\nunknown,-999\n")
    table, spelling = read_with_spelling(tmp_path / "rows.csv", ReadOptions(missing=["unknown", "-999"]))
    assert table.rows() == [(1, 2.5), (None, None)]
    assert scan_table(tmp_path / "rows.csv", like=schema_like(table, spelling)).collect().rows() == table.rows()


def test_other_columns_stay_as_written(scan):
    assert scan("id," + HEADER + "0012,1,,,,\n").select("id").collect().item() == "0012"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER.replace("price", "prize") + "1,,,,\n", "lacks 'price'.*Did you mean 'prize'"),
        (HEADER + "1,,cheap,,\n", "'price' holds numbers, but data row 1 has 'cheap'"),
        (HEADER + "1,,2 kg,,\n", "'2 kg'"),
        (HEADER + "1,2024,,,\n", "'day' holds dates"),
        (HEADER + "1,,,,maybe\n", "true or false"),
    ],
)
def test_a_value_that_does_not_fit_is_named(scan, content, message):
    with pytest.raises(FoldwiseError, match=rf"new\.csv: .*{message}"), scan_errors():
        scan(content).collect()


def test_batches_share_one_reading_and_count_rows_together(scan, monkeypatch):
    monkeypatch.setattr("foldwise.io.delimited._BATCH_CELLS", 1)
    rows = HEADER + "1,25/04/2024,1,Beer,\n" * 5_000 + "1,03/04/2024,1.5,Beer,\n"
    assert scan(rows).collect().row(-1) == ("1", datetime(2024, 4, 3), 1.5, "Beer", None)
    assert scan(rows).head(3).collect().height == 3
    assert scan(rows).filter(pl.col("price") > 1).collect().height == 1
    assert scan(rows).select(pl.len()).collect().item() == 5_001
    with pytest.raises(FoldwiseError, match="row 5002 has '04/26/2024'"), scan_errors():
        scan(rows + "1,04/26/2024,1,Beer,\n").collect()


def test_a_pattern_streams_files_of_any_format_in_order(tmp_path, like):
    (tmp_path / "part1.csv").write_text(HEADER + "007,03/04/2024,2,Red wine,true\n")
    typed = pl.DataFrame([("007", ROW[1].date(), 2, "Red wine", True)], ["CODE", *list(like.kinds)[1:]], orient="row")
    typed.write_parquet(tmp_path / "part2.parquet")
    typed.write_ndjson(tmp_path / "part3.jsonl")
    typed.write_excel(tmp_path / "part4.xlsx")
    assert scan_table(tmp_path / "part*", like=like).collect().rows() == [ROW] * 4


def test_parquet_like_the_training_frame_is_scanned_untouched(tmp_path):
    frame = pl.DataFrame({"Size": [2**60 + 1], "kind": ["beer "]})
    frame.write_parquet(tmp_path / "new.parquet")
    scanned = scan_table(tmp_path / "new.parquet", like=ExpectedSchema({"size": "number", "kind": "text"}))
    assert "Parquet SCAN" in scanned.explain()
    assert_frame_equal(scanned.collect(), frame.rename({"Size": "size"}))


def test_a_wide_file(tmp_path):
    frame = pl.DataFrame({f"c{position}": [0.5, position] for position in range(1_200)}, strict=False)
    frame.write_csv(tmp_path / "wide.csv")
    like = ExpectedSchema(dict.fromkeys(frame.columns, "number"))
    assert_frame_equal(scan_table(tmp_path / "wide.csv", like=like).collect(), frame)


def test_a_duration_is_read_as_it_was_in_training(tmp_path):
    pl.DataFrame({"wait": [timedelta(seconds=90)]}).write_parquet(tmp_path / "waits.parquet")
    training, spelling = read_with_spelling(tmp_path / "waits.parquet")
    assert_frame_equal(scan_table(tmp_path / "waits.parquet", like=schema_like(training, spelling)).collect(), training)
