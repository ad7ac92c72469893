"""Every step's fit_transform beside its fastest peer, through each interface and at each size."""

import argparse
import importlib
import warnings
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import foldwise as fw
from benchmarks.harness import markdown, ratio, seconds
from benchmarks.race import Native

SIZES = (1_000, 50_000, 2_000_000)
BUDGET = 0.1


def with_object_strings(frame):
    frame = frame.to_pandas()
    return frame.astype(dict.fromkeys(frame.select_dtypes("str").columns, object))


def races():
    files = sorted((Path(__file__).parent / "races").glob("*.py"))
    return [race for file in files for race in importlib.import_module(f"benchmarks.races.{file.stem}").RACES]


def peer_runs(race, library, X, y, wrap):
    """A peer that is native to the other library pays for converting the frame, as its user would."""
    for name, peer in race.peers.items():
        if not isinstance(peer, Native):
            yield name, partial(wrap(clone(peer)).fit_transform, X, y)
        elif peer.library == library:
            yield name, partial(peer.work, X, y)
        else:
            convert = pl.from_pandas if peer.library == "polars" else pl.DataFrame.to_pandas
            yield name, lambda work=peer.work, convert=convert: work(convert(X), y)


def batch_cell(race, library, X, y, wrap=lambda transformer: transformer):
    ours = seconds(partial(wrap(fw.Recipe(race.steps, output=race.output)).fit_transform, X, y), BUDGET)
    times = {name: seconds(run, BUDGET) for name, run in peer_runs(race, library, X, y, wrap)}
    fastest = min(times, key=times.get)
    return f"{ratio(times[fastest], ours)} {fastest}"


def row_cell(race, X, y):
    row, frame = X.row(0, named=True), X.head(1).to_pandas()
    peers = {name: peer for name, peer in race.peers.items() if not isinstance(peer, Native)}
    if not peers:
        return ""
    ours = seconds(partial(fw.Recipe(race.steps).fit(X, y).transform_one, row), BUDGET, calls=20)
    fitted = [clone(peer).fit(X.to_pandas(), y) for peer in peers.values()]
    return ratio(min(seconds(partial(peer.transform, frame), BUDGET) for peer in fitted), ours)


def measure(race, sizes):
    for rows in sorted({min(size, race.most_rows) for size in sizes}):
        table = race.table(rows)
        X, y = (table.drop(race.target), table[race.target].to_numpy()) if race.target else (table, None)
        small, has_text = rows <= SIZES[1], any(dtype == "str" for dtype in X.head(1).to_pandas().dtypes)
        yield [
            race.name,
            f"{rows:,}",
            batch_cell(race, "pandas", X.to_pandas(), y),
            batch_cell(race, "pandas", with_object_strings(X), y) if has_text else "",
            batch_cell(race, "polars", X, y),
            batch_cell(race, "pandas", X.to_pandas(), y, make_pipeline) if small and rows == min(sizes) else "",
            row_cell(race, X, y) if small and rows == min(sizes) else "",
        ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the races whose name holds one of these")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    chosen = [race for race in races() if not options.names or any(name in race.name for name in options.names)]
    header = ["Step", "Rows", "pandas", "pandas, object strings", "Polars", "Pipeline", "One row"]
    markdown(header, (row for race in chosen for row in measure(race, options.rows)))


if __name__ == "__main__":
    main()
