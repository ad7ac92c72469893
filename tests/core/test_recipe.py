"""Selectors, roles, step options, messages and the one-row path."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, RobustScaler

import foldwise as fw
from tests.conformance.suite import new_rows, table

ROWS = table(seed=1).select("id", "amount", "count", "flag", "size", "shop", "when", "binary")


def names(steps, **options):
    return fw.Recipe(steps, **options).fit(ROWS, "binary").get_feature_names_out().tolist()


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (fw.numeric() - fw.boolean(), ["amount", "count"]),
        (~(fw.numeric() | fw.temporal()), ["size", "shop"]),
        (fw.categorical() & fw.matches("z"), ["size"]),
        (["when", "flag"] | fw.starts_with("am") | fw.ends_with("op"), ["amount", "flag", "shop", "when"]),
    ],
)
def test_selectors_combine_and_skip_roles(selector, expected):
    assert names([fw.Keep(selector)], id="id") == expected
    assert eval(repr(selector)) == selector


def test_a_role_is_not_a_feature_but_a_step_may_name_it():
    steps = [fw.Keep([]), fw.Derive(late=fw.col("id") > 1050), fw.TargetEncode("shop")]
    assert names(steps, id="id", group="shop", keep="size") == ["late", "shop_targetencode"]


def test_kept_columns_come_first_in_frames_and_never_reach_a_matrix():
    recipe = fw.Recipe([fw.Keep("amount")], keep=["size", "binary"])
    assert recipe.fit_transform(ROWS, "binary").equals(ROWS.select("size", "binary", "amount"))
    assert recipe.transform(new_rows()).columns == ["size", "amount"]
    assert recipe.set_params(output="numpy").transform(ROWS).shape == (120, 1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fw.Scale("amuont"), "Scale: there is no column 'amuont'. Did you mean 'amount'?"),
        (fw.Scale(fw.numeric() - "cuont"), "Did you mean 'count'?"),
        (fw.Scale("size", name="sizes"), "sizes: column 'size' should hold number or boolean, but holds text."),
        (fw.Scale(method="zscore"), "method must be one of 'standard', 'minmax', 'robust', not 'zscore'"),
        (fw.Impute("size", strategy="mean"), "'size' holds text, which has no mean"),
        (fw.Derive(x=fw.col("size") + 1), "Derive: in 'x', column 'size': add expects number or boolean, found text"),
        (fw.OneHot("size", drop="smal"), "no level 'smal' to drop. Did you mean 'small'?"),
        (fw.Bin("count", edges=[2, 1]), "edges must ascend"),
        (fw.OneHot(max_levels=-1), "max_levels must be a whole number"),
        (fw.TargetEncode(smoothing=None), "smoothing must be"),
        (fw.Scale, "Write Scale(...)"),
    ],
)
def test_errors_name_the_step_the_column_and_the_cause(step, message):
    with pytest.raises(fw.FoldwiseError) as raised:
        names([step])
    assert message in str(raised.value)


@pytest.mark.parametrize("options", [{"group": ["size", "shop"]}, {"weight": ROWS["id"]}, {"seed": None}, {"folds": 1}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(fw.FoldwiseError, match=next(iter(options))):
        names([], **options)


def test_text_cannot_reach_a_matrix():
    with pytest.raises(fw.FoldwiseError, match="'size' still holds text"):
        fw.Recipe(output="sparse").fit_transform(ROWS)


def test_one_hot_options():
    X, new = {"x": list("aaabbbcd")}, {"x": list("abcz")}

    def encoded(**options):
        return fw.Recipe([fw.OneHot(**options)]).fit(X).transform(new).to_dict(as_series=False)

    assert encoded(min_count=2) == {"x_a": [1, 0, 0, 0], "x_b": [0, 1, 0, 0], "x_other": [0, 0, 1, 1]}
    assert encoded(min_count=0.2, drop="b", unknown="ignore") == {"x_a": [1, 0, 0, 0], "x_other": [0, 0, 1, 0]}
    assert encoded(max_levels=1, drop={"x": "a"}) == {"x_other": [0, 1, 1, 1]}
    with pytest.raises(fw.FoldwiseError, match=r"OneHot: column 'x'.* holds 'z'"):
        encoded(unknown="error")


@pytest.mark.parametrize(
    ("step", "peer"),
    [
        (fw.Scale(method="robust"), RobustScaler()),
        (fw.Scale(method="minmax"), MinMaxScaler()),
        (fw.Bin(output="codes"), KBinsDiscretizer(encode="ordinal", quantile_method="linear")),
        (fw.Bin(output="codes", strategy="uniform"), KBinsDiscretizer(encode="ordinal", strategy="uniform")),
    ],
)
def test_scales_and_bins_equal_scikit_learn(step, peer):
    X = np.random.default_rng(0).lognormal(size=(200, 3))
    np.testing.assert_allclose(fw.Recipe([step]).fit_transform(X), peer.fit_transform(X), atol=1e-12)


def test_describe_shows_sources_learned_values_and_what_was_left_out():
    steps = [fw.Derive(each=fw.col("amount") / fw.col("count")), fw.Keep("each"), fw.Scale(method="minmax")]
    recipe = fw.Recipe(steps, id="id").fit(ROWS)
    first, *left_out = recipe.describe().to_dicts()
    assert (first["sources"], first["steps"]) == (["amount", "count"], ["Derive", "Scale"])
    assert left_out[0]["why"] == "the id column, not a feature"
    least = (ROWS["amount"] / ROWS["count"]).min()
    assert recipe.describe("learned").filter(name="center")["number"].item() == pytest.approx(least)
    assert recipe.describe("columns").filter(pl.col("features") > 0)["column"].to_list() == ["amount", "count"]


def test_names_and_levels_stay_data_in_rows_and_in_printed_code():
    hostile = "'''\"]); raise SystemExit #\n{0}\\"
    steps = [fw.Derive({hostile + "2": fw.col(hostile).contains(hostile)}), fw.OneHot(hostile)]
    recipe = fw.Recipe(steps).fit({hostile: [hostile, "b"]})
    assert recipe.transform_one({hostile: hostile}).tolist() == [1, 0, 0, 1]
    namespace = {}
    exec(recipe.to_code(), namespace)
    assert repr(namespace["recipe"]) == repr(recipe)


def test_one_row_is_safe_from_many_threads_and_follows_a_refit():
    recipe = fw.Recipe([fw.Keep(["amount", "shop"]), fw.Scale(), fw.OneHot()], output="numpy").fit(ROWS)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(recipe.transform_one, ROWS.to_dicts() * 20))
    np.testing.assert_array_equal(found, np.tile(recipe.transform(ROWS), (20, 1)))
    assert recipe.fit({"amount": [0, 2], "shop": ["a", "a"]}).transform_one({"amount": 3, "shop": "a"}).tolist() == [
        2,
        1,
        0,
    ]


@pytest.mark.parametrize(
    "roles", [{}, {"group": "shop"}, {"time": "when", "horizon": "9d"}, {"time": "id", "group": "shop"}]
)
def test_the_splitter_follows_the_roles(roles):
    splits = list(fw.splitter(fw.Recipe(**roles), 3).split(ROWS))
    tested = np.concatenate([test for _, test in splits])
    assert len(splits) == 3
    assert len(set(tested)) == len(tested)
    for train, test in ((ROWS[train], ROWS[test]) for train, test in splits):
        separate = roles.get("group", "id")
        assert not set(train[separate]) & set(test[separate])
        if "time" in roles:
            gap = test[roles["time"]].min() - train[roles["time"]].max()
            assert gap.total_seconds() > 9 * 86_400 if "horizon" in roles else gap > 0


def test_a_null_level_among_others_keeps_its_rows():
    steps = [fw.Derive(x=fw.when(fw.col("x") != "b").then(fw.col("x"))), fw.TargetEncode(smoothing=0)]
    X = {"x": list("abcabc")}
    assert fw.Recipe(steps).fit(X, [1, 2, 3, 1, 2, 3]).transform(X)["x"].to_list() == [1, 2, 3, 1, 2, 3]
