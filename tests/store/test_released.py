"""What a release saved still opens, and answers as that release did. `make_fixtures.py` writes the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest
from scipy.special import logit

import foldwise as fw
from tests.conformance.cases.own_code import FUNCTIONS
from tests.conformance.suite import assert_same
from tests.store.make_fixtures import FIXTURES, answer_of, foldwise
from tests.store.models import LOANS

# Version 1 kept other libraries' estimators through skops, so their types must be trusted.
TRUSTED = [
    *("numpy.dtype", "collections.OrderedDict", "lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier"),
    *("lightgbm.sklearn.LGBMRegressor", "sklearn.tree._tree.Tree", "sklearn._loss.loss.HalfPoissonLoss"),
    *("sklearn._loss._loss.CyHalfPoissonLoss", "sklearn._loss.link.Interval", "sklearn._loss.link.LogLink"),
]
ARCHIVES = sorted(FIXTURES.glob("version-*.tar.xz"))


def folders_in(parent):
    found = []
    for archive in ARCHIVES:
        with tarfile.open(archive) as members:
            paths = [Path(name) for name in members.getnames() if Path(name).parent == Path(parent)]
        found += [pytest.param(archive, path, id=f"{archive.name.partition('.')[0]} {path.name}") for path in paths]
    return pytest.mark.parametrize(("archive", "folder"), found)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    roots = {archive: tmp_path_factory.mktemp("released") for archive in ARCHIVES}
    for archive, root in roots.items():
        shutil.unpack_archive(archive, root, filter="data")
    return roots


@pytest.fixture
def project(archive, folder, unpacked, tmp_path, monkeypatch):
    """A scratch copy of the tables and of one run, as the working folder."""
    shutil.copytree(unpacked[archive] / folder, tmp_path / folder)
    for table in unpacked[archive].glob("*.csv"):
        shutil.copy(table, tmp_path)
    monkeypatch.chdir(tmp_path)


@folders_in("saved")
def test_a_saved_file_answers_as_before_and_saves_again(archive, folder, unpacked, tmp_path):
    folder, rows = unpacked[archive] / folder, pl.read_parquet(unpacked[archive] / "rows.parquet")
    tables = {path.stem.removeprefix("table-"): pl.read_parquet(path) for path in folder.glob("table-*")}
    path = folder / "saved.fw"
    for _ in range(2):
        loaded = fw.bind(fw.load(path, functions=FUNCTIONS, trusted=TRUSTED), tables, stale_after=None)
        assert_same(answer_of(loaded, rows), pl.read_parquet(folder / "answer.parquet"))
        fw.save(loaded, path := tmp_path / "again.fw")


def test_a_version_1_model_is_explained_in_the_units_of_its_columns():
    model = fw.load(FIXTURES / "version-1-linear.fw")
    rows = LOANS.drop_nulls("credit_score").head(200)
    scores = [logit(model.predict_proba(rows.with_columns(pl.col("credit_score") + more))[:, 1]) for more in (0, 1)]
    assert fw.explain(model, rows)["credit_score"] == pytest.approx(scores[1] - scores[0])


@folders_in("runs")
@pytest.mark.parametrize("stage", ["fitted", "later/finalized"])
@pytest.mark.usefixtures("project")
def test_a_run_predicts_untidy_rows_as_before(folder, stage):
    foldwise(f"predict {folder / stage} new_loans.csv --out found.csv")
    assert_same(pl.read_csv("found.csv"), pl.read_csv(f"{folder / stage}.csv"))


@folders_in("runs")
@pytest.mark.usefixtures("project")
def test_a_run_is_finalized_on_the_rows_that_it_locked(folder):
    foldwise(f"finalize {folder}/fitted")
    found, expected = (
        json.loads((folder / stage / "summary.json").read_text()) for stage in ("fitted", "later/finalized")
    )
    assert found["test"]["rows"] == expected["test"]["rows"]
    assert found["test"]["score"] == pytest.approx(expected["test"]["score"], rel=1e-9)
    foldwise(f"predict {folder}/fitted new_loans.csv --out found.csv")
    assert pl.read_csv("found.csv").columns == pl.read_csv(folder / "later/finalized.csv").columns


@folders_in("runs")
@pytest.mark.usefixtures("project")
def test_a_run_predicts_untidy_rows_in_python_as_its_command_did(folder):
    model, rows = fw.load(folder / "fitted"), pl.read_csv("new_loans.csv", try_parse_dates=True)
    assert_same(model.predictions(rows), pl.read_csv(folder / "fitted.csv"))
