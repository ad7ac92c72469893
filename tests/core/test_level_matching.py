"""A level matches exactly first, and otherwise the one known level that it equals without case and outer spaces."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.linear_model import Ridge

import foldwise as fw
from tests.conformance.engines.local import row_by_row
from tests.conformance.engines.sql import through_sql
from tests.conformance.suite import assert_same

KNOWN = ["red", "Dark Blue", "AB", "Ab", "Éclair", "straße", "οδός", "kin", " padded", "it's", "\\x", None]
CYRILLIC = "съешь же ещё этих мягких булок"
MEANT = {
    **dict.fromkeys(["RED", " red", "Red\t\r\n", "\u00a0red\u202f"], "red"),
    **dict.fromkeys(["éclair", "ÉCLAIR ", "E\u0301clair"], "Éclair"),
    **dict.fromkeys(["ab", "aB ", "re d", "dark  blue", "green", ""], "unseen"),
    "dark blue": "Dark Blue",
    " Ab ": "Ab",
    "STRASSE": "straße",
    "ΟΔΌΣ": "οδός",
    "\u212aİN": "kin",
    "Padded": " padded",
    "IT'S": "it's",
    "\\X": "\\x",
    **{level: level for level in KNOWN},
}


def numbered(values):
    return pl.DataFrame({"x": values}).with_row_index("id").cast({"id": pl.Int64})


def repeated_unevenly(levels):
    return [level for count, level in enumerate(levels) for _ in range(1 + count % 13)]


def with_distinct_keys(more):
    return [level for level in KNOWN if level != "AB"] + [f"Level {number}" for number in range(more)]


def fitted(steps, training, y=None):
    return fw.Recipe(steps, id="id").fit(numbered(training), y)


@pytest.mark.parametrize("first", [[], [fw.Clean()]], ids=["raw", "cleaned"])
@pytest.mark.parametrize(
    "more", [[], [CYRILLIC], [f"level {n}" for n in range(1_100)]], ids=["few", "cyrillic", "many"]
)
def test_every_engine_reads_untidy_levels_as_meant(database, first, more):
    training = repeated_unevenly(KNOWN + more)
    recipe = fitted([*first, fw.Frequency("x", keep_original=True), fw.OneHot("x", max_levels=14)], training)
    meant = MEANT | {level.upper(): level for level in more[:3]}
    if first:  # which merges "AB" with "Ab", and takes empty text for null
        meant |= {"ab": "Ab", "aB ": "Ab", "": None}
    rows, expected = numbered(list(meant)), recipe.transform(numbered(list(meant.values())))
    assert expected["x_frequency"].n_unique() > 8
    assert_same(recipe.transform(rows), expected)
    assert_same(row_by_row(recipe, rows, None), expected)
    assert_same(through_sql(database, recipe, rows), expected)


@pytest.mark.parametrize("first", [[], [fw.Clean()]], ids=["raw", "cleaned"])
@pytest.mark.parametrize("more", [0, 100, 1_100])
def test_sql_looks_up_by_key_where_no_levels_share_one(database, first, more):
    training = repeated_unevenly(with_distinct_keys(more))
    steps = [fw.Codes("x", 9, output="labels", keep_original=True), fw.Frequency("x")]
    recipe, rows = fitted([*first, *steps], training), numbered([*MEANT, "LEVEL 7", " ?", "n/a"])
    assert_same(through_sql(database, recipe, rows), recipe.transform(rows))


@pytest.mark.parametrize("first", [[], [fw.Clean()]], ids=["raw", "cleaned"])
@pytest.mark.parametrize("fill", [[], [fw.Impute("x")]], ids=["with nulls", "filled"])
@pytest.mark.parametrize("most", [5, 100], ids=["pooled", "all"])
@pytest.mark.parametrize("more", [0, 40])
def test_sql_reads_untidy_levels_into_one_hot_columns_and_their_model(database, first, fill, most, more):
    training = repeated_unevenly(with_distinct_keys(more))
    y = np.random.default_rng(0).normal(size=len(training))
    recipe = fw.Recipe([*first, *fill, fw.OneHot("x", max_levels=most)], id="id")
    model, rows = fw.Model.of(recipe, Ridge()).fit(numbered(training), y), numbered([*MEANT, "LEVEL 7", " ?", "n/a"])
    recipe.fit(numbered(training))
    assert_same(through_sql(database, recipe, rows), recipe.transform(rows))
    scored = database.query(model.to_sql("rows", database.dialect)).sort("id")
    np.testing.assert_allclose(scored["prediction"], model.predict(rows), atol=1e-12)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "sqlite"])
def test_a_linear_model_looks_each_label_up_once_in_sql(dialect):
    recipe = fw.Recipe([fw.Impute("x"), fw.OneHot("x")], id="id")
    model = fw.Model.of(recipe, Ridge()).fit(numbered(["Red", "Red", "Blue", None]), [1.0, 2.0, 5.0, 3.0])
    assert model.to_sql("rows", dialect).count("'Blue'") == 1


words = st.text("aAbé É\u00a0", max_size=3)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(words, min_size=1, max_size=6, unique=True), st.lists(words, min_size=1, max_size=8))
def test_matching_agrees_with_the_rule(known, new):
    def position(text):
        same = [level for level in known if level.strip().lower() == text.strip().lower()]
        level = text if text in known else same[0] if len(same) == 1 else text.strip()
        return sorted(known).index(level) if level in known else len(known)

    recipe = fitted([fw.Codes("x", output="codes")], known)
    assert recipe.transform(numbered(new))["x"].to_list() == list(map(position, new))
    assert [recipe.transform_one({"x": text})[0] for text in new] == list(map(position, new))


@pytest.mark.parametrize(
    "step",
    [
        fw.Codes("x", min_count=2, output="codes"),
        fw.Derive(x=fw.col("x") == "red"),
        fw.Derive(x=fw.col("x").is_in(["red", "pink"])),
        fw.Ordinal("x", ["red"], "null"),
        fw.MapLevels("x", {"red": "warm"}),
    ],
)
@pytest.mark.parametrize("lazy", [False, True])
def test_spellings_that_training_kept_apart_stay_apart(step, lazy):
    rows = numbered(["red", "red", "Red"])
    recipe = fw.Recipe([step], id="id")
    training = recipe.fit_transform(rows.lazy() if lazy else rows).lazy().collect()
    assert training["x"][0] != training["x"][2]
    assert recipe.transform(rows).equals(training)
    assert fitted([step], ["red", "red", "blue"]).transform(numbered(["red", "RED "]))["x"].n_unique() == 1


def test_ids_keep_their_case():
    recipe = fitted([fw.Frequency("x", "count")], [f"aX{number}f" for number in range(20)])
    assert recipe.transform(numbered(["aX3f", " aX3f", "ax3f"]))["x"].to_list() == [1, 1, 0]


def test_each_part_of_a_key_is_matched():
    rows = pl.DataFrame({"a": ["red", "red", "blue"], "b": ["big", "small", "big"], "n": [1.0, 2.0, 4.0]})
    steps = [fw.GroupStats("n", by=["a", "b"]), fw.Cross(["a", "b"]), fw.OneHot("a_x_b"), fw.Drop(["a", "b"])]
    recipe = fw.Recipe(steps).fit(rows)
    untidy = rows.with_columns(pl.col("a", "b").str.to_uppercase() + " ")
    assert recipe.transform(untidy).equals(recipe.transform(rows))


def test_text_that_is_not_matched_stays_as_written():
    recipe = fitted([fw.Frequency("x", "count", keep_original=True)], ["red"])
    assert recipe.transform(numbered([" RED"])).row(0) == (" RED", 1)


@pytest.mark.parametrize("step", [fw.OneHot("x"), fw.Frequency("x"), fw.Codes("x"), fw.Ordinal("x", [0.1, 0.25, 0.7])])
@pytest.mark.parametrize("types", [(np.float32, np.float64), (np.float64, np.float32)])
def test_a_number_is_one_level_at_either_precision(step, types):
    training, served = (numbered(np.array([0.1, 0.1, 0.25, 0.7], dtype)) for dtype in types)
    recipe = fw.Recipe([step], id="id").fit(training)
    assert recipe.transform(served).equals(recipe.transform(training))
    assert_same(row_by_row(recipe, served, None), recipe.transform(training))
