"""A step beside its peers. Each file in `races/` lists RACES, and `python -m benchmarks.steps` runs them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Native:
    """A peer written for one library: `work(X, y)` fits and transforms a "pandas" or a "polars" frame."""

    library: str
    work: Callable


@dataclass(frozen=True)
class Race:
    name: str
    table: Callable  # from a number of rows to a Polars frame of just the columns raced, and the target
    steps: list
    peers: dict  # by name: a scikit-learn transformer, which is raced through every interface, or a Native
    target: str | None = None
    output: str | None = None  # "sparse" where the peers give sparse output
    most_rows: int = 2_000_000  # lower where the peers would take minutes
    options: Callable | None = None  # from the rows to more options for the Recipe
