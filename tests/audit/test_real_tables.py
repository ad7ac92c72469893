import numpy as np
import polars as pl
import pytest
from sklearn import datasets
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

import foldwise as fw
from benchmarks.audit_plants import PLANTERS, clean_sample, verdict_on
from tests.tables import catalogue, real_table


def test_known_leaks_are_found_without_names_and_honest_columns_are_spared():
    found, accused, suspected = [], [], []
    for name, facts in catalogue().items():
        if not facts["target"]:
            continue
        table = real_table(name)
        names = {f"c{position}": column for position, column in enumerate(table.columns)}
        table = table.rename({column: alias for alias, column in names.items() if column != facts["target"]})
        findings = fw.audit(table, facts["target"]).findings
        verdicts = {names[alias]: finding.verdict for finding in reversed(findings) for alias in finding.columns}
        if name in ("flights", "bank_marketing"):
            assert verdicts.keys() & {"dep_delay", "duration"}
        else:
            found += [verdicts.get(column) for column in facts["leaks"]]
        others = {column: verdict for column, verdict in verdicts.items() if column not in facts["leaks"]}
        accused += [column for column, verdict in others.items() if verdict == "leak"]
        suspected += [column for column, verdict in others.items() if verdict == "suspect"]
    assert found.count("leak") >= 10
    assert found.count("leak") + found.count("suspect") == 12
    assert accused == []
    assert len(suspected) <= 7


@pytest.mark.parametrize("planter", PLANTERS, ids=lambda planter: planter.__name__)
def test_a_planted_leak_is_found(planter):
    random = np.random.default_rng(0)
    tables = [clean_sample(real_table(name), catalogue()[name], 3_000, random) for name in ("adult", "diamonds")]
    plants = [plant for table in tables if (plant := planter(table, random))]
    assert plants
    for plant in plants:
        audit = fw.audit(plant.table, "y", **plant.options)
        assert verdict_on(plant, audit)
        assert set(audit.leaks) <= set(plant.columns)


@pytest.mark.parametrize("name", ["titanic3", "videogame_sales", "ames_housing", "midwest_survey"])
def test_shuffled_labels_raise_nothing(name):
    table, target = real_table(name), catalogue()[name]["target"]
    assert fw.audit(table.with_columns(pl.col(target).shuffle(0)), target).findings == []


def test_a_noise_id_leaks_when_encoded_on_all_rows_but_not_out_of_fold():
    table = real_table("adult")
    key, y = np.random.default_rng(0).integers(20_000, size=(table.height, 1)), table["class"] == ">50K"
    encoder = TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))
    table = table.with_columns(key=key[:, 0], honest=encoder.fit_transform(key, y)[:, 0])
    table = table.with_columns(
        smoothed=encoder.transform(key)[:, 0], plain=(pl.col("class") == ">50K").mean().over("key")
    )
    audit = fw.audit(table, "class")
    assert (sorted(audit.leaks), audit.suspects) == (["plain", "smoothed"], [])
    assert fw.audit(table.drop("key", "smoothed"), "class").leaks == ["plain"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_easy_problems_have_no_leaks(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert fw.audit(X, y, task="regression" if name == "diabetes" else "multiclass").leaks == []
