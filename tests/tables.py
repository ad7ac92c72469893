"""The public tables that tests read from beside the checkout."""

import json
import os
from pathlib import Path

import polars as pl
import pytest

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"


def table_path(name):
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the public tables in ../shared/data")
    return DATA / name


def real_table(name):
    return pl.read_parquet(table_path(f"{name}.parquet"))


def catalogue():
    return json.loads(table_path("datasets.json").read_text())
