"""Sets up `.venv` and runs a task in it. Needs only Python 3.11 or later, with pip.

python tasks.py demo            fit a model on the example table, then predict new rows
python tasks.py test [ARGS]     run the tests; any arguments go to pytest
python tasks.py lint            ruff, mypy and import-linter
python tasks.py bench [NAMES]   run the benchmarks, or the named ones
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def run(program, *arguments, **variables):
    command = [str(PROGRAMS / program), *arguments]
    if code := subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=False).returncode:
        sys.exit(code)


def install(extra=None):
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print("Installing foldwise into .venv ...", flush=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")


def demo():
    install()
    run("foldwise", "fit", "examples/loans.csv", "--target", "defaulted", "--out", "run")
    run("foldwise", "predict", "run/model.fw", "examples/new_loans.csv", "--out", "run/predictions.csv")


def test(*arguments):
    install("dev")
    # Each worker has a core to itself, so the numerical libraries should not spread over all of them.
    run("pytest", *(arguments or ["--numprocesses", "auto"]), OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def lint():
    install("dev")
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("mypy")
    run("lint-imports")


def bench(*names):
    install("benchmarks")
    run("python", "-m", "benchmarks", *names)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (demo, test, lint, bench)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
