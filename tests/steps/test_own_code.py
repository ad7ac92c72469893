import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

import foldwise as fw

RANDOM = np.random.default_rng(0)
NUMBERS = pl.DataFrame(RANDOM.normal(size=(200, 3)), schema=["a", "b", "c"])
LABELS = (NUMBERS["b"] + 0.3 * RANDOM.normal(size=200) > 0).to_numpy()
BEST_BY_ROW_COUNT = SelectKBest(lambda X, y: np.array([len(X) // 200, 0.5]), k=1)


def features(step, X, y=None, **options):
    return fw.Recipe([step], **options).fit_transform(X, y)


def domain(address):
    return address.partition("@")[2]


class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.by_ = 0 if y is None else 1000
        return self

    def transform(self, X):
        X += self.by_ + 1
        return X


def test_a_function_gets_python_values_and_may_return_any_type():
    table = {"mail": ["a@x.org", None], "day": [date(2024, 1, 2), None], "n": [3, 4], "flag": [True, False]}
    assert features(fw.Apply("mail", domain), table)["mail"].to_list() == ["x.org", None]
    assert features(fw.Apply("day", lambda x: x.replace(day=1)), table)["day"].to_list() == [datetime(2024, 1, 1), None]
    found = features(fw.Apply(["mail", "n", "flag"], lambda *x: repr(x), into="seen", pass_nulls=True), table)
    assert found["seen"].to_list() == ["('a@x.org', 3.0, True)", "(None, 4.0, False)"]
    assert features(fw.Apply("n", lambda n: math.inf if n == 3 else 1), table)["n"].to_list() == [None, 1]


def test_a_function_is_called_once_for_each_distinct_value():
    calls = []
    recipe = fw.Recipe([fw.Apply("t", lambda text: calls.append(text) or 1)]).fit({"t": ["a"]})
    calls.clear()
    recipe.transform(pl.DataFrame({"t": ["a", "b"] * 50}, schema={"t": pl.Enum(["a", "b", "unused"])}))
    assert calls == ["a", "b"]


def test_own_code_cannot_change_the_table():
    matrix = np.asfortranarray(NUMBERS.to_numpy()).copy(order="F")
    for step in (fw.Apply("x0", lambda x: x.__iadd__(1), vectorised=True), fw.Transformer("x0", Shift())):
        assert np.array_equal(features(step, matrix)[:, 0], NUMBERS["a"] + 1)
        assert np.array_equal(matrix, NUMBERS)


@pytest.mark.parametrize("function", [lambda x: x - x.mean(), lambda x: x.cumsum(0), lambda x: np.roll(x, 1, 0)])
def test_code_that_reads_other_rows_is_refused(function):
    for step in (fw.Apply("a", function, vectorised=True), fw.Transformer("a", FunctionTransformer(function))):
        with pytest.raises(fw.FoldwiseError, match="different values in different batches"):
            features(step, NUMBERS)


def test_a_saved_recipe_names_its_code_and_holds_none(tmp_path):
    table, path = pl.DataFrame({"mail": ["a@x.org"], "x": [1.0]}), tmp_path / "recipe.fw"
    fw.save(fw.Recipe([fw.Apply("mail", domain), fw.Transformer("x", Shift())]).fit(table), path)
    with pytest.raises(fw.FoldwiseError, match="functions="):
        fw.load(path, trusted=[Shift])
    with pytest.raises(fw.FoldwiseError, match="trusted="):
        fw.load(path, functions={"domain": domain})
    assert fw.load(path, functions={"domain": domain}, trusted=[Shift]).transform(table).rows() == [("x.org", 2)]


def test_a_transformer_equals_itself_and_is_seeded_on_a_copy():
    sampler = RBFSampler(n_components=4)
    found = features(fw.Transformer(["a", "b"], sampler), NUMBERS, seed=3)
    assert found.columns == ["rbfsampler0", "rbfsampler1", "rbfsampler2", "rbfsampler3", "c"]
    expected = RBFSampler(n_components=4, random_state=3).fit_transform(NUMBERS[:, :2].to_numpy())
    np.testing.assert_allclose(found[:, :4], expected)
    assert vars(sampler) == vars(RBFSampler(n_components=4))


def test_text_sparse_output_and_frames():
    table = pl.DataFrame({"t": ["red fox", None, "red fox", "ox"], "x": [1.0, 3.0, None, 3.0]})
    found = features(fw.Transformer("t", make_pipeline(CountVectorizer())), table, output="sparse")
    assert found[:, :3].toarray().tolist() == [[1, 0, 1], [0, 0, 0], [1, 0, 1], [0, 1, 0]]
    assert features(fw.Transformer("t", CountVectorizer()), table).columns == ["t_fox", "t_ox", "t_red", "x"]
    filled = features(fw.Transformer(["t", "x"], SimpleImputer(strategy="most_frequent")), table)
    assert filled.rows()[1:3] == [("red fox", 3)] * 2
    both = make_column_transformer((OneHotEncoder(), ["t"]), (StandardScaler(), ["x"]))
    for kind in ("pandas", "polars"):
        assert features(fw.Transformer(["t", "x"], both, given_as=kind), table).columns[-1] == "standardscaler__x"


def test_a_transformer_sees_the_target_only_when_it_is_cross_fitted():
    assert features(fw.Transformer("a", Shift()), NUMBERS, LABELS)["a"].max() < 100
    ids, noise = pl.DataFrame({"id": RANDOM.integers(500, size=1000).astype(str)}), RANDOM.integers(2, size=1000)
    recipe = fw.Recipe([fw.Transformer("id", TargetEncoder(smooth=1))])
    assert roc_auc_score(noise, recipe.fit_transform(ids, noise)["id"]) < 0.56
    assert roc_auc_score(noise, recipe.transform(ids)["id"]) > 0.8


def test_the_folds_of_a_projection_face_one_way():
    class Fickle(PLSRegression):
        def fit(self, X, y):
            self.sign_ = (-1) ** len(X)
            return super().fit(X, y)

        def transform(self, X):
            return super().transform(X) * self.sign_

    recipe = fw.Recipe([fw.Transformer(fw.numeric(), Fickle(1), supervised=True)], output="numpy")
    assert np.corrcoef(recipe.fit_transform(NUMBERS, LABELS).T, recipe.transform(NUMBERS).T)[0, 1] > 0.98


def test_a_selector_drops_columns_and_leaves_plain_expressions():
    recipe = fw.Recipe([fw.Transformer(fw.numeric(), SelectKBest(k=1))])
    assert recipe.fit_transform(NUMBERS, LABELS).equals(NUMBERS.select("b"))
    assert "SELECT" in recipe.to_sql("rows")


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([fw.Apply("a", math.log)], {}, "function log for column 'a', given -1.*ValueError"),
        ([fw.Apply("a", lambda x: (x, x))], {}, "must return a number"),
        ([fw.Apply("a", lambda x: x[:1], vectorised=True)], {}, "gave 1 values for 200 rows"),
        ([fw.Apply("a", "log")], {}, "then a function"),
        ([fw.Transformer("a", StandardScaler)], {}, "then a scikit-learn transformer"),
        ([fw.Transformer("a", PLSRegression(1))], {}, "supervised=True"),
        ([fw.Transformer("a", TargetEncoder())], {"time": "c"}, "with time="),
        ([fw.TargetEncode("a"), fw.Transformer("a", TargetEncoder())], {}, "would leak"),
        ([fw.Transformer(["a", "c"], make_pipeline(BEST_BY_ROW_COUNT), supervised=True)], {}, "mean different things"),
    ],
)
def test_bad_input_is_named(steps, options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.Recipe(steps, **options).fit(NUMBERS, LABELS)
