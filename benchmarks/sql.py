"""Generated SQL beside what one would write by hand, in DuckDB, PostgreSQL and SQLite. `python -m benchmarks.sql`"""

import time

import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.core import NUMBERS, TEXTS, census, textbook
from benchmarks.harness import markdown, ratio, spelt
from tests.services import DuckDB, SQLite, running_postgres

ROWS = 200_000
LEVELS = 50_000


def seconds(work):
    """Wall time, as PostgreSQL works in another process."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def stored(database, sql):
    database.connection.execute(f"CREATE TEMPORARY TABLE features AS {sql}")
    database.connection.execute("DROP TABLE features")


def textbook_race():
    """The hand-written query has no guard against NaN, infinity or text in a numeric column."""
    rows = census(ROWS)
    columns = [
        f'(CAST(COALESCE("{x.name}", {x.median()}) AS DOUBLE PRECISION) - {x.mean()}) / {x.std(ddof=0)}'
        for x in rows[NUMBERS]
    ]
    columns += [
        f"""CASE WHEN COALESCE("{x.name}", '{x.mode()[0]}') = '{level}' THEN 1 ELSE 0 END"""
        for x in rows[TEXTS]
        for level in x.drop_nulls().unique()
    ]
    by_hand = f"SELECT {', '.join(f'{sql} AS f{number}' for number, sql in enumerate(columns))} FROM people"
    return "Textbook recipe", textbook().fit(rows), {"people": rows}, by_hand


def lookup_race():
    """The hand-written query joins a table that was stored beforehand."""
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"k": random.permutation(ROWS) % LEVELS, "y": random.normal(size=ROWS)}).cast({"k": pl.String})
    tables = {"people": rows, "means": rows.group_by("k").mean()}
    by_hand = "SELECT COALESCE(means.y, 0) AS k FROM people LEFT JOIN means ON people.k = means.k"
    return f"Target encoding, {LEVELS:,} levels", fw.Recipe([fw.TargetEncode("k")]).fit(rows, "y"), tables, by_hand


def result(database, name, recipe, tables, by_hand):
    for table, rows in tables.items():
        database.load(table, rows)
    sql = recipe.to_sql("people", database.dialect)
    writing = seconds(lambda: recipe.to_sql("people", database.dialect))
    ours, peer = seconds(lambda: stored(database, sql)), seconds(lambda: stored(database, by_hand))
    return name, database.dialect, spelt(writing), spelt(ours), spelt(peer), ratio(peer, ours)


def main():
    with running_postgres() as postgres:
        databases = DuckDB(), postgres, SQLite()
        markdown(
            [f"{ROWS:,} rows into a table", "Database", "`to_sql`", "Generated", "By hand", "Ratio"],
            (result(database, *race) for race in (textbook_race(), lookup_race()) for database in databases),
        )


if __name__ == "__main__":
    main()
