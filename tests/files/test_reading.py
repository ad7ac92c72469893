import bz2
import gzip
import json
import lzma
import re
import zipfile
from dataclasses import asdict
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, strategies as st
from polars.testing import assert_frame_equal

import foldwise as fw
from foldwise.errors import FoldwiseError, for_commands
from foldwise.io import ReadOptions, Spelling, match_column, read_table, read_with_spelling
from tests.tables import ROOT, real_table

CLEAN = "code,day,price,kind\n007,2024-01-25,1234.5,red wine\n010,2024-02-03,-2.25,café\n123,2024-03-04,,red wine\n"
EXPECTED = pl.DataFrame(
    {
        "code": ["007", "010", "123"],
        "day": [datetime(2024, 1, 25), datetime(2024, 2, 3), datetime(2024, 3, 4)],
        "price": [1234.5, -2.25, None],
        "kind": ["red wine", "café", "red wine"],
    }
)
SEMICOLONS = CLEAN.replace(",", ";")
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "accounting": CLEAN.replace("1234.5", "$1234.50").replace("-2.25", "($2.25)"),
    "units": CLEAN.replace("1234.5", "1234.5 kg").replace("-2.25", "\u22122.25 kg"),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,,\nExported:,today,,\n,,,\n" + CLEAN,
    "wide title": "Sales report, final, 2024\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n010", "\n\n  \n010") + ",,,\n\n",
    "total": CLEAN + "Total,,1232.25,\n",
    "total and notes": CLEAN + "Total,,1232.25,\n\nNote: prices are provisional.\nSource: our shop, 2024\n",
    "padded note": CLEAN + ",,,\nAll prices are shown before tax.,,,\n",
    "row of units": CLEAN.replace("kind\n", "kind\n,date,EUR,\n"),
    "single quotes": CLEAN.replace("red wine", "'red wine'").replace("café", "'café'"),
    "row names": "".join(f"{f'Shop {row}' if row else ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("wine\n", "wine,\n"),
    "spaces": CLEAN.replace(",2024", ", 2024").replace("1234.5", " 1234.5 ").replace("day", " day "),
    "space before a quote": CLEAN.replace("red wine", ' "red wine"'),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "error cell": CLEAN.replace(",,", ",#DIV/0!,"),
    "day first": CLEAN.replace("2024-01-25", "25/1/2024")
    .replace("2024-02-03", "3/2/2024")
    .replace("2024-03-04", "4/3/2024"),
    "row index": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


def column(*values):
    return "row,x\n" + "".join(f"r{row},{value}\n" for row, value in enumerate(values))


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, way):
    assert_frame_equal(read(AS_SAVED[way]), EXPECTED)


@pytest.mark.parametrize("line_end", ["\n", "\r"])  # Polars reads the first, and the standard library the second
def test_an_empty_cell_is_missing_even_in_quotes(read, line_end):
    lines = ['"kind","n"', '"red","1"', '"","2"', '"white",""', ""]
    assert read(line_end.join(lines)).rows() == [("red", 1), (None, 2), ("white", None)]


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, suffix, library):
    assert_frame_equal(read(library.compress(AS_SAVED["title"].encode()), f"table.CSV.{suffix}"), EXPECTED)


def test_a_zipped_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert_frame_equal(read_table(tmp_path / "table.zip"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        (
            column("03/04/2024", "05/06/2024"),
            "--date-format",
            {"date_format": "%d/%m/%Y"},
            [datetime(2024, 4, 3), datetime(2024, 6, 5)],
        ),
        (column('"1,234"', 5), "'1,234'.*--decimal", {"decimal": "."}, [1234, 5]),
        ("row;x\na;1.234\nb;5\n", "'1.234'.*--decimal", {"decimal": ","}, [1234, 5]),
        (column(1, 2, 3, "unknown"), "'x'.*row 4.*--missing unknown", {"missing": ["unknown"]}, [1, 2, 3, None]),
        (column(1, 2, 3, "<5"), "--text x", {"text": ["X"]}, ["1", "2", "3", "<5"]),
        (column("é").encode("cp1252"), "--encoding", {"encoding": "cp1252"}, ["é"]),
        (column("é").encode("utf-16"), "--encoding", {"encoding": "utf-16"}, ["é"]),
        ("a,1.5\nb,2.5\n", "--header-row", {"header_row": 0}, [1.5, 2.5]),
    ],
)
def test_a_doubtful_file_names_the_option_that_settles_it(read, content, message, options, values):
    with pytest.raises(FoldwiseError) as caught:
        read(content)
    assert re.search(message, for_commands(caught.value.message))
    assert "--" not in str(caught.value).partition("table.csv")[2]
    assert read(content, **options)[:, -1].to_list() == values


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,b,a\n1,2,3\n", "t.csv", "more than one column 'a'"),
        (CLEAN + "124,2024-03", "t.csv", "Line 5 has 2 fields"),
        (CLEAN + "124,2024-03\n", "t.csv", "Line 5 has 2 fields"),
        ('a,b\nx,"y,z"\nx\n', "t.csv", "Line 3 has 1 fields"),
        ('a,b\n"x,y",z\n"x,y"\n"x",z\n', "t.csv", "Line 3 has 1 fields"),
        ("a,b\nx,y\nx\nx,y,", "t.csv", "Line 3 has 1 fields"),
        (CLEAN + "124,2024-03-05,1,red, dry\n", "t.csv", "Line 5 has 5 fields"),
        (CLEAN.replace("café", '"café'), "t.csv", "line 3 has a misplaced quote"),
        (column("2024-01-01", "2024-01-02", "2024-01-03", "2024-02-30"), "t.csv", "row 4 has '2024-02-30'"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", "Line 2"),
        (CLEAN, "t.parquet", "cannot be read"),
        (b"PK\x03\x04" + CLEAN.encode(), "t.xlsx", "not a readable workbook"),
        ("<html><table><tr><td>1", "t.xls", "HTML or XML"),
        ("a,b,c\n1,2,\n1,\n1,\n", "t.csv", "Line 3 has 2 fields"),
        ("a,b,c\n1,2,3\nNorth\n1,2,3\nSouth\n1,2,3\n", "t.csv", "Line 3 has 1 fields"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "t.csv.gz", "cannot be read"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(read, content, name, message):
    with pytest.raises(FoldwiseError, match=f"{name}: .*{message}"):
        read(content, name)


def test_a_wrong_path_suggests_its_neighbour(read, tmp_path):
    read(CLEAN)
    with pytest.raises(FoldwiseError, match=r"Did you mean 'table\.csv'"):
        read_table(tmp_path / "tabel.csv")


@pytest.mark.parametrize(
    "values",
    [
        ["US", "NA", "EU"],
        ["None", "Mild", "Severe"],
        ["Europe", "NA", "Asia"],
        ["AA", "Aa", "aa"],
        ["3G", "4G", "5G"],
        ["4K", "8K"],
        ["12", "12B", "14B"],
        ["1. Never Married", "2. Married", "3. Widowed", "4. Divorced"],
        [*["1 Yes"] * 300, "2 No"],
        ["5. March", "6. March"],
        ["2009-10", "2010-11", "2011-12"],
        ["1", "2", "3", "3+", "3+"],
        ['5" pipe', "bend", '6" pipe'],
        ["12345678901234567890123", "1"],
        [*map(str, range(100, 500)), "V57", "V58", "E88"],
    ],
)
def test_real_labels_are_kept(read, values):
    assert read(column(*values))["x"].to_list() == values


def test_markers_are_missing_among_numbers_and_labels_stay_as_written(read):
    content = "size,colour\nNA,red \n2,?\n-999,none\n"
    assert read(content).rows() == [(None, "red "), (2, "?"), (-999, "none")]
    assert read(content, missing=["-999", "none"]).rows() == [(None, "red "), (2, "?"), (None, None)]


def test_years_may_be_column_names(read):
    assert read("country,2019,2021\nPeru,1,2\n").columns == ["country", "2019", "2021"]


def test_a_given_format_reads_dates_that_look_like_numbers(read):
    assert read("day,n\n20240131,7\n", date_format="%Y%m%d").row(0) == (datetime(2024, 1, 31), 7)


def test_one_column_settles_the_doubt_in_another(read):
    table = read("a;b;c;d\n03/04/2024;25/04/2024;1.234;0,5\n")
    assert table.row(0) == (datetime(2024, 4, 3), datetime(2024, 4, 25), 1234, 0.5)


def test_a_single_column_may_hold_other_separators(read):
    assert read("x\nred\nred; dry\nwhite\n")["x"].to_list() == ["red", "red; dry", "white"]


def test_a_fault_far_into_the_file_loses_and_repeats_no_row(read, monkeypatch):
    monkeypatch.setattr("foldwise.io.delimited._BATCH_CELLS", 1)
    values = ["bend"] * 50_000 + ['5" pipe', "bend"]
    table = read(column(*values).replace("\nr7,", "\n\nr7,"))
    assert table["x"].to_list() == values
    assert table["row"].n_unique() == len(values)


def test_json_lines_and_arrays(read):
    records = EXPECTED.with_columns(
        pl.col("day").dt.to_string("%F"), pl.col("price").fill_null(float("nan"))
    ).to_dicts()
    assert_frame_equal(read("\ufeff" + "\r\n\r\n".join(map(json.dumps, records)), "t.jsonl"), EXPECTED)
    assert read('[{"a": 1},\n{"a": 2.5}]', "t.json")["a"].to_list() == [1, 2.5]


def test_a_workbook_with_notes_a_title_and_mixed_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yyyy"}) as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = workbook.add_worksheet("Data")
        sheet.write(1, 1, "Sales report")
        sheet.write_row(3, 1, [*EXPECTED.columns, "dose"])
        for row, (cells, dose) in enumerate(zip(EXPECTED.rows(), [1e-12, "?", "0.5"], strict=True), 4):
            sheet.write_row(row, 1, [*cells, dose])
    expected = EXPECTED.with_columns(dose=pl.Series([1e-12, None, 0.5]))
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), expected, check_exact=True)
    with pytest.raises(FoldwiseError, match="Did you mean 'Data'"):
        read_table(tmp_path / "t.xlsx", ReadOptions(sheet="data1"))


@pytest.mark.parametrize("unformatted", [(), (4,), range(0, 20, 2)])
def test_serial_numbers_among_date_cells_are_dates(tmp_path, unformatted):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet, as_date = workbook.add_worksheet(), workbook.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write_row(0, 0, ["day", "salary"])
        for row in range(20):
            sheet.write(row + 1, 0, 45292 + row, None if row in unformatted else as_date)
            sheet.write(row + 1, 1, 45292 + row)
    expected = {"day": [datetime(2024, 1, day) for day in range(1, 21)], "salary": range(45292, 45312)}
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), pl.DataFrame(expected))


def test_a_pattern_joins_files_by_column_name(tmp_path):
    (tmp_path / "part [1].csv").write_text("a,b\n1,x\n")
    (tmp_path / "part [2].csv").write_text("B;A\ny;2\n")
    assert read_table(tmp_path / "part*.csv").rows() == read_table(tmp_path).rows() == [(1, "x"), (2, "y")]
    assert read_table(tmp_path / "part [1].csv").height == 1


def test_columns_are_found_whatever_their_case():
    assert match_column("Credit score", ["id", "CREDIT_SCORE"]) == "CREDIT_SCORE"
    with pytest.raises(FoldwiseError, match="Did you mean 'class'"):
        match_column("clas", ["class"])


def test_the_spelling_record_is_json_and_holds_no_values():
    _, spelling = read_with_spelling(ROOT / "examples" / "loans.csv")
    assert Spelling(**json.loads(json.dumps(asdict(spelling)))) == spelling
    assert "2022" not in repr(spelling)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_keep_their_value(tmp_path, cents, marks):
    written = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    (tmp_path / "t.csv").write_text("row;x\n" + "".join(f"r;{number}\n" for number in written))
    assert read_table(tmp_path / "t.csv")["x"].to_list() == [cent / 100 for cent in cents]


@pytest.mark.parametrize("name", ["adult", "diabetes_readmission", "rain_australia", "flights"])
def test_a_real_table_survives_a_continental_export(tmp_path, name):
    table = real_table(name).sample(2_000, seed=0)
    table.write_csv(tmp_path / "t.csv", separator=";", decimal_comma=True, include_bom=True, line_terminator="\r\n")
    found = read_table(tmp_path / "t.csv")
    assert_frame_equal(found.cast(table.schema), table)


def test_a_number_may_be_given_as_the_missing_value(tmp_path):
    (tmp_path / "rows.csv").write_text("name,age\na,30\nb,-999\n")
    assert fw.read(tmp_path / "rows.csv", missing=-999)["age"].to_list() == [30, None]
