"""The commands as whole processes: start-up, growth with rows and columns, and beside a pandas script."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import polars as pl

from benchmarks.harness import CLOCK, markdown, ratio, resampled, spelt

ROWS = 10_000
COPIES = 20  # of adult, to predict
FIT = "fit train.csv --target class --quick --model linear --jobs 1"
COMMANDS = [
    FIT,
    "audit train.csv --target class",
    "predict run train.csv",
    "transform run train.csv",
    "check run train.csv",
    "finalize run",
]
RECIPE = """
import foldwise as fw
from sklearn.linear_model import LogisticRegression
recipe = fw.Recipe([fw.Impute(), fw.Scale(fw.numeric()), fw.OneHot(unknown="ignore")])
model = LogisticRegression(max_iter=1000)
"""
# The same recipe, split and folds. foldwise also audits, explains, and writes a report.
THEIR_FIT = """
import joblib, pandas as pd
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.compose import make_column_selector as select, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
X, _ = train_test_split(pd.read_csv("train.csv"), test_size=0.2, random_state=0)
y = X.pop("class")
numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
texts = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
columns = make_column_transformer((numbers, select(dtype_include="number")), (texts, select(dtype_exclude="number")))
model = make_pipeline(columns, LogisticRegression(max_iter=1000))
print(cross_val_score(model, X, y, scoring="roc_auc").mean())
joblib.dump(model.fit(X, y), "model.joblib")
"""
THEIR_PREDICT = """
import joblib, pandas as pd
model = joblib.load("model.joblib")
chances = pd.DataFrame(model.predict_proba(pd.read_csv("new.csv")), columns=model.classes_)
chances.assign(prediction=chances.idxmax(axis=1)).to_csv("theirs.csv", index=False)
"""


def python(*arguments):
    """The seconds and the peak megabytes of a new process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and (process.returncode, arguments[2:3]) != (1, ("audit",)):
        raise RuntimeError(f"{arguments} ended with {process.returncode}")
    seconds = time.perf_counter() - started if CLOCK is time.perf_counter else usage.ru_utime + usage.ru_stime
    return seconds, usage.ru_maxrss / 1024


def foldwise(line):
    return python("-m", "foldwise", *line.split())


def shown(seconds, megabytes):
    return f"{spelt(seconds)}, {megabytes:,.0f} MB"


def at_size(rows, copies):
    """Further copies of the columns are shuffled, so that they are noise of the same kinds."""
    table = resampled("adult", rows)
    extra = [column.shuffle(n).alias(f"{column.name}_{n}") for n in range(1, copies) for column in table.drop("class")]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        pl.DataFrame([*table, *extra]).write_csv("train.csv")
        return [shown(*foldwise(line)) for line in COMMANDS]


def beside_a_script():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        resampled("adult").write_csv("train.csv")
        # Streamed, because a new process starts with this one's peak memory as its own.
        pl.concat([resampled("adult").drop("class").lazy()] * COPIES).sink_csv("new.csv")
        Path("textbook.py").write_text(RECIPE)
        for name, script, line in [
            ("fit, adult, textbook recipe", THEIR_FIT, "fit train.csv --target class --recipe textbook.py"),
            (f"predict, {COPIES} copies of adult as CSV", THEIR_PREDICT, "predict run new.csv"),
        ]:
            theirs, ours = python("-c", script), foldwise(line)
            yield name, shown(*theirs), shown(*ours), ratio(theirs[0], ours[0])


def tables():
    markdown(["Start-up", "Time"], [["`foldwise --help`", spelt(min(foldwise("--help")[0] for _ in range(5)))]])
    markdown(["Work", "pandas and scikit-learn", "foldwise", "Faster by"], beside_a_script())
    sizes = [at_size(ROWS, 1), at_size(10 * ROWS, 1), at_size(ROWS, 10)]
    names = ["fit --quick --model linear" if line == FIT else line.split()[0] for line in COMMANDS]
    markdown(["Command", f"{ROWS:,} rows by 15", "10x rows", "10x columns"], zip(names, *sizes, strict=True))


def main():
    # With compiled modules, as after an ordinary installation. The first runs compile them.
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, PYTHONPYCACHEPREFIX=cache):
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        at_size(500, 1)
        python("-c", "import sklearn.compose, sklearn.impute")
        tables()


if __name__ == "__main__":
    main()
