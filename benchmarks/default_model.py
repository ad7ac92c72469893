"""The default model: how far `fw.fit`, CatBoost and AutoGluon lower test error against plain LightGBM, and the cost.

    python -m benchmarks.default_model                            # every table, seed 0
    python -m benchmarks.default_model --seeds 1 --tools foldwise --tables adult diamonds

Each tool gets the raw table of the `quality` benchmark, on one thread, and is told the task and the metric. AutoGluon
runs its default preset without neural networks, in an environment that is made with uv on first use, unless
AUTOGLUON_PYTHON names the Python of one.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.default_model_tools import TARGET, TOOLS
from benchmarks.harness import markdown
from benchmarks.quality_protocol import (
    HELD_OUT_TABLES,
    TUNING_TABLES,
    Split,
    report_by_use,
    split_table,
    summary_rows,
    trees_error,
)

AUTOGLUON_PACKAGES = ["autogluon.tabular[lightgbm,catboost]==1.6.*", "xgboost-cpu", "pyarrow"]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"], "1")


@cache
def autogluon_python() -> str:
    if "AUTOGLUON_PYTHON" in os.environ:
        return os.environ["AUTOGLUON_PYTHON"]
    python = Path(__file__).parents[1] / "build" / "autogluon" / "bin" / "python"
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, python.parents[1]], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", python, *AUTOGLUON_PACKAGES], check=True)
    return str(python)


def measure(split: Split, tool: str) -> dict:
    """A tool's test error, CPU seconds and peak megabytes."""
    if tool == "lightgbm":
        from benchmarks.quality_builders import plain

        features = plain(split, "trees")
        return {"error": trees_error(split, features.train, features.test)}
    python = autogluon_python() if tool == "autogluon" else sys.executable
    with tempfile.TemporaryDirectory() as name:
        folder, script = Path(name), Path(__file__).with_name("default_model_tools.py")
        split.train.assign(**{TARGET: split.train_target}).to_parquet(folder / "train")
        split.test.to_parquet(folder / "test")
        command = [python, "-P", script, tool, folder, split.task, str(split.seed)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD).stdout
        predicted = np.load(folder / "predicted.npy").astype(float)
    if split.task == "regression":
        error = root_mean_squared_error(split.test_target, predicted)
    else:
        probabilities = predicted / predicted.sum(axis=1, keepdims=True)  # AutoGluon's are float32
        error = log_loss(split.test_target, probabilities, labels=range(predicted.shape[1]))
    return {"error": error, **json.loads(printed.splitlines()[-1])}


def run(options: argparse.Namespace) -> pd.DataFrame:
    results = []
    for seed, table, tool in itertools.product(options.seeds, options.tables, ["lightgbm", *options.tools]):
        saved = options.cache and options.cache / f"{tool}-{table}-{seed}.json"
        if saved and saved.exists():
            result = json.loads(saved.read_text())
        else:
            result = measure(split_table(table, seed), tool)
            print(table, seed, tool, result, file=sys.stderr)
            if saved:
                saved.write_text(json.dumps(result))
        results.append({"table": table, "seed": seed, "tool": tool, **result})
    return pd.DataFrame(results)


def report(results: pd.DataFrame) -> None:
    """The percentage by which each tool's error is below plain LightGBM's, taken within a seed and then averaged."""
    errors = results.pivot_table("error", ["table", "seed"], "tool", sort=False)
    gains = (100 - 100 * errors.div(errors["lightgbm"], axis=0)).drop(columns="lightgbm").groupby("table").mean()
    rows = [[table, *map("{:.1f}".format, row)] for table, row in gains.iterrows()]
    rows += summary_rows(gains)
    by_tool = results.groupby("tool")
    costs = {
        "CPU seconds in all": by_tool["seconds"].sum() / results["seed"].nunique(),
        "peak MB, median": by_tool["megabytes"].median(),
        "peak MB, most": by_tool["megabytes"].max(),
    }
    rows += [[f"**{name}**", *map("{:.0f}".format, cost[gains.columns])] for name, cost in costs.items()]
    markdown(["Table", *gains.columns], rows)


def main() -> None:
    tables = TUNING_TABLES + HELD_OUT_TABLES
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables, metavar="TABLE")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--cache", type=Path, help="an existing folder that keeps each result for later runs")
    report_by_use(run(parser.parse_args()), report)


if __name__ == "__main__":
    main()
