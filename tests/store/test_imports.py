import json
import subprocess
import sys

import foldwise as fw
from tests.evaluate.examples import people

SERVE = """
import json, sys
import foldwise as fw
for path in sys.argv[2:]:
    print(fw.load(path).predict_one(json.loads(sys.argv[1])))
print(*sys.modules)
"""
LIBRARIES = ("matplotlib", "jinja2", "pyspark", "sqlglot", "duckdb", "numba", "skops", "typer")
PACKAGES = ("cli", "report", "audit", "evaluate", "search", "engines.sql", "engines.spark")
# A saved recipe names the step that chose its features, so the few lines that declare that step are needed.
DECLARATIONS = {"foldwise.search", "foldwise.search.auto", "foldwise.search.discover", "foldwise.search.models"}


def test_loading_a_model_and_scoring_a_row_imports_only_what_scores(tmp_path):
    table = people().drop("score", "size")
    row = table.drop("bought").row(0, named=True)
    recipes = [fw.Recipe([fw.Impute(), fw.OneHot()]), fw.auto("linear"), fw.auto("trees"), fw.discover(budget=20)]
    paths = [tmp_path / f"{number}.fw" for number in range(len(recipes))]
    models = [fw.Model.of(recipe).fit(table, "bought") for recipe in recipes]
    for model, path in zip(models, paths, strict=True):
        fw.save(model, path)
    served = subprocess.run([sys.executable, "-c", SERVE, json.dumps(row), *paths], capture_output=True, check=True)
    *predictions, modules = served.stdout.decode().splitlines()
    assert predictions == [model.predict_one(row) for model in models]
    unwanted = tuple(f"{name}." for name in [*LIBRARIES, *(f"foldwise.{package}" for package in PACKAGES)])
    assert {name for name in modules.split() if f"{name}.".startswith(unwanted)} <= DECLARATIONS
