import duckdb
import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.errors import FoldwiseError
from foldwise.evaluate.blending import blend_of
from foldwise.models.examples import Examples
from foldwise.program.node import walk
from foldwise.workflow import effort

pytestmark = pytest.mark.xdist_group("blend")


def table(rows=700, seed=0):
    """A line, which suits a linear model, beside a step in two columns, which suits trees."""
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, rows))
    shop = random.integers(40, size=rows)
    y = 3 * a + 3 * ((b > 0) & (c > 0)) + shop % 3 + noise
    return pl.DataFrame({"a": a, "b": b, "c": c, "shop": [f"shop {chr(65 + x)}" for x in shop], "y": y})


NEW = table(50, seed=1).drop("y")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fw.fit(table(), "y", model="blend", folds=3, out=tmp_path_factory.mktemp("blend") / "run")


def test_a_blend_predicts_the_weighted_mean_of_its_members():
    rows = table(300).with_columns(y=(pl.col("y") // 3).clip(-1, 1).cast(pl.String))
    steps = {"wide": [fw.OneHot()], "narrow": [fw.Codes("shop")]}
    blend = fw.Blend([("wide", "linear", 3), ("narrow", "trees", 1)])
    model = fw.Model.of(fw.Recipe([fw.Branches(steps)]), blend).fit(rows, "y")
    linear, trees = (
        fw.Model.of(fw.Recipe(steps[branch]), kind).fit(rows, "y").predict_proba(NEW)
        for branch, kind, _ in blend.members
    )
    np.testing.assert_allclose(model.predict_proba(NEW), 0.75 * linear + 0.25 * trees, atol=1e-9)
    np.testing.assert_allclose(model.estimator.predict_proba(model.recipe.transform(NEW)), model.predict_proba(NEW))


def test_a_feature_of_two_branches_is_computed_once():
    def nodes(recipe, estimator):
        return len(walk(fw.Model.of(recipe, estimator).fit(table(100), "y").predictor.features.outputs))

    both = fw.Branches({"first": [fw.TargetEncode("shop")], "second": [fw.TargetEncode("shop")]})
    blend = fw.Blend([("first", "linear", 1), ("second", "trees", 1)])
    assert nodes(fw.Recipe([both]), blend) == nodes(fw.Recipe([fw.TargetEncode("shop")]), "linear")


def test_a_fold_is_scored_with_weights_that_its_own_labels_did_not_set():
    recipe = fw.Recipe([fw.Drop("shop")])
    found = fw.compare({"x": recipe}, table(300), "y", models=["linear", "trees"], cv=3).candidates
    before = blend_of(found)
    held_out = found["x, linear"].held_out[0]
    held_out.y[:] = found["x, linear"].folds[0].predicted
    after = blend_of(found)
    np.testing.assert_array_equal(after.folds[0].predicted, before.folds[0].predicted)
    assert after.settings["x, linear"] > before.settings["x, linear"]


def test_fit_says_what_the_blend_holds_and_how_a_linear_model_scores(run):
    printed = "\n".join(run.findings())
    assert isinstance(run.model.estimator, fw.Blend)
    assert sum(run.comparison["blend"].settings.values()) == pytest.approx(1)
    assert run.comparison["blend"].score < run.comparison["auto + linear"].score
    assert "The blend is " in printed
    assert f"The best linear model, {run.comparison.best_linear.name}, scores" in printed


def test_the_saved_blend_runs_for_one_row_and_in_sql_and_explains_itself(run):
    model, expected = fw.load(run.folder), run.model.predict(NEW)
    np.testing.assert_allclose([model.predict_one(row) for row in NEW.to_dicts()], expected)
    np.testing.assert_allclose(duckdb.sql(model.to_sql("NEW")).pl()["prediction"], expected, atol=1e-9)
    assert fw.reasons(model, NEW)["reason_1"].str.starts_with("a =").mean() > 0.5
    assert run.validation.importance(repeats=1).frame["name"][0] == "a"


def test_its_recipe_file_gives_the_same_blend_which_can_be_finalized(run):
    again = fw.fit(table(), "y", recipe=run.folder / "recipe.py")
    np.testing.assert_allclose(again.model.predict(NEW), run.model.predict(NEW))
    assert again.finalize().test["score"] == pytest.approx(run.score, rel=0.25)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("row", "linear", 1)], "Did you mean 'raw'"),
        ([("raw", "linear", -1)], "must be above 0"),
        ([("raw", fw.Recipe([]), 1)], "not a Recipe"),
        (["linear"], "list of"),
    ],
)
def test_a_wrong_member_is_named(members, message):
    with pytest.raises(FoldwiseError, match=message):
        fw.Model.of(fw.Recipe([fw.Branches({"raw": []})]), fw.Blend(members)).fit({"x": [1, 2, 3]}, [1, 2, 4])


def test_a_large_table_is_sampled_and_fit_says_so(monkeypatch):
    for name, rows in {"_COMPARED_ROWS": 200, "_LEAST_COMPARED_ROWS": 200, "_FITTED_ENTRIES": 2000}.items():
        monkeypatch.setattr(effort, name, rows)
    run = fw.fit(table(1500), "y", model="linear", quick=True)
    assert len(run.validation.examples) == pytest.approx(200, rel=0.2)
    assert "were compared on a sample of" in "\n".join(run.findings())
    assert "fitted on a sample of" in "\n".join(run.findings())
    size = run.finalize().model.info_.rows
    assert f"the final model was fitted on a sample of {size:,} rows" in "\n".join(run.findings())
    assert f"a sample of {size:,} rows.</p>" in run.report()


def test_a_sample_keeps_a_rare_class_and_its_share():
    examples = Examples.of({"x": np.zeros(100_000)}, np.arange(100_000) < 50)
    sample = effort.sample_of(examples, 2000, seed=0)
    assert (sample.y.sum(), len(sample)) == (50, pytest.approx(2000, rel=0.1))
    assert np.average(sample.y, weights=sample.weights) == pytest.approx(0.0005, rel=0.1)


def test_with_no_time_fit_still_gives_a_model_and_says_what_it_skipped():
    run = fw.fit(table(), "y", time_limit=0.001)
    assert list(run.comparison.candidates)[:2] == ["auto + linear", "auto + trees"]
    assert "left no time to try discover + linear, discover + trees" in "\n".join(run.findings())
    with pytest.raises(FoldwiseError, match="number of seconds above 0"):
        fw.fit(table(), "y", time_limit=0)
