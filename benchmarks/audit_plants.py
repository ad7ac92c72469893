"""Leaks of known kinds, planted in real tables at random.

Each planter takes a table whose target is `y`, and returns a Plant, or None if the kind does not suit the target.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

Y = pl.col("y")


@dataclass
class Plant:
    """It is found if every one of `columns` is a leak or a suspect or, with no columns, a finding of `kind` is."""

    table: pl.DataFrame
    columns: tuple = ("planted",)
    kind: str = ""
    options: dict = field(default_factory=dict)


def has_classes(table):
    return table["y"].dtype == pl.String


def number(table):
    """The target, or an indicator of its second commonest class."""
    if not has_classes(table):
        return table["y"].to_numpy().astype(float)
    counts = table["y"].value_counts().sort("count", "y", descending=True)
    return (table["y"] == counts["y"][1]).to_numpy().astype(float)


def codes(table):
    return table["y"].rank("dense").to_numpy().astype(float) if has_classes(table) else number(table)


def planted(table, values, **options):
    return Plant(table.with_columns(planted=values), options=options)


def with_key(table, random, rows_a_level=(3, 10, 100)):
    return table.with_columns(key=random.integers(table.height // random.choice(rows_a_level), size=table.height))


def with_time(table, random):
    return table.with_columns(when=pl.Series(random.permutation(table.height) + 9_000).cast(pl.Date))


def relabelled(table, random):
    bands = codes(table) if has_classes(table) else table["y"].rank("dense").to_numpy() * 5 // table["y"].n_unique()
    return planted(table, random.permutation(list("abcdefghijklmnop"))[bands.astype(int)])


def monotone(table, random):
    return planted(table, -np.log1p(codes(table) - codes(table).min()) * random.uniform(1, 9))


def noisy(table, random):
    values = codes(table)
    spread = random.uniform(0.1, 0.25) if has_classes(table) else random.uniform(0.02, 0.15) * values.std()
    return planted(table, values + random.normal(0, spread, table.height))


def flipped(table, random):
    if has_classes(table):
        wrong = random.random(table.height) < random.uniform(0.01, 0.08)
        return planted(table, np.where(wrong, random.permutation(codes(table)), codes(table)))
    return None


def thresholded(table, random):
    return planted(table, codes(table) + random.random(table.height)) if has_classes(table) else None


def levels(table, random):
    if has_classes(table):
        return planted(
            table, random.permutation(60)[(codes(table) * 3).astype(int) + random.integers(3, size=table.height)]
        )
    return None


def _recorded(table, random, otherwise):
    if not has_classes(table):
        return None
    rows = (number(table) == 1) & (random.random(table.height) < random.uniform(0.15, 1))
    return planted(table, np.where(rows, random.gamma(2, 50, table.height), otherwise))


def presence(table, random):
    return _recorded(table, random, np.nan)


def usual_value(table, random):
    return _recorded(table, random, 0)


def _formula(table, random, solve):
    if has_classes(table):
        return None
    y = number(table)
    a, b = solve(y, random.uniform(0.1, 0.9, table.height), random.normal(0, 3 * y.std(), table.height))
    return Plant(table.with_columns(a=a.round(3), b=b.round(3)), ("a", "b"))


def sum_of_parts(table, random):
    return _formula(table, random, lambda y, share, noise: (y * share, y * (1 - share)))


def difference(table, random):
    return _formula(table, random, lambda y, share, noise: (y + noise, noise))


def product(table, random):
    return _formula(table, random, lambda y, share, noise: (y / (10 * share), 10 * share))


def weighted_mean(table, random):
    return _formula(table, random, lambda y, share, noise: (y + 0.7 * noise, y - 0.3 * noise))


def _encoding(table, random, own, rows_a_level=(3, 10, 100)):
    table, y = with_key(table, random, rows_a_level), pl.lit(pl.Series(number(table)))
    smoothing, t = int(random.choice([0, 5, 20])), pl.col("t")
    total, count = t.sum().over("key") - (1 - own) * t, pl.len().over("key") - (1 - own)
    mean = ((total + smoothing * t.mean()) / (count + smoothing)).fill_nan(t.mean())
    return Plant(table.with_columns(t=y).with_columns(planted=mean).drop("t"))


def target_encoding(table, random):
    return _encoding(table, random, own=1)


def target_encoding_without_its_key(table, random):
    return Plant(_encoding(table, random, own=1, rows_a_level=(3, 10)).table.drop("key"))


def target_encoding_then_split(table, random):
    return Plant(_encoding(table, random, own=1, rows_a_level=(3, 10)).table.head(table.height * 4 // 5))


def leave_one_out(table, random):
    return _encoding(table, random, own=0)


def future_count(table, random):
    return planted(with_key(table, random, (3, 10)), pl.len().over("key"), group="key")


def future_total(table, random):
    table = with_time(with_key(table, random, (3, 10)), random).with_columns(paid=random.gamma(2, 9, table.height))
    return planted(table, getattr(pl.col("paid"), random.choice(["sum", "mean", "max"]))().over("key"), time="when")


def future_window(table, random):
    if has_classes(table) and table["y"].n_unique() > 2:
        return None
    table = with_time(table, random).sort("when")
    return planted(table, pl.Series(number(table)).rolling_mean(int(random.integers(3, 15)), center=True), time="when")


def ordered_id(table, random):
    return planted(table, (codes(table) + random.normal(0, codes(table).std(), table.height)).argsort().argsort())


def row_order(table, random):
    return Plant(table.sort("y"), (), "row order")


def later_date(table, random):
    later = (pl.col("when").cast(pl.Int32) + pl.Series(random.integers(-5, 30, table.height))).cast(pl.Date)
    return planted(with_time(table, random), later, time="when")


def _split(table, kind, **options):
    cut = table.height * 3 // 4
    return Plant(table.head(cut), (), kind, {"test": table.slice(cut), **options})


def duplicates(table, random):
    return _split(pl.concat([table, table.head(table.height // 6)]), "duplicates")


def shared_entities(table, random):
    return _split(with_key(table, random), "shared entities", group="key")


def overlapping_times(table, random):
    return _split(with_time(table, random), "time overlap", time="when")


def oversampled(table, random):
    if not has_classes(table):
        return None
    rare = table.filter(number(table) == 1)
    table = pl.concat([table, rare[random.integers(rare.height, size=2 * rare.height)]])
    return _split(table[random.permutation(table.height)], "oversampling")


def interpolated(table, random):
    """SMOTE, on the numeric columns."""
    from sklearn.neighbors import NearestNeighbors

    numbers = table.select(pl.selectors.numeric().cast(pl.Float64).fill_null(strategy="mean"))
    if not has_classes(table) or numbers.width < 3:
        return None
    rare = numbers.filter(number(table) == 1).to_numpy()
    neighbours = NearestNeighbors(n_neighbors=5).fit(rare).kneighbors(return_distance=False)
    starts = random.integers(len(rare), size=2 * len(rare))
    ends = neighbours[starts, random.integers(5, size=len(starts))]
    made = rare[starts] + random.random((len(starts), 1)) * (rare[ends] - rare[starts])
    label = pl.lit(table["y"].filter(number(table) == 1)[0])
    table = pl.concat(
        [numbers.with_columns(table["y"]), pl.DataFrame(made, numbers.columns, orient="row").with_columns(y=label)]
    )
    return _split(table[random.permutation(table.height)], "oversampling")


def scaled(table, random):
    values = random.gamma(2, 9, table.height)
    plant = _split(table.with_columns(planted=(values - values.mean()) / values.std()), "scaling")
    return Plant(plant.table, options=plant.options)


PLANTERS = [
    *(relabelled, monotone, noisy, flipped, thresholded, levels, presence, usual_value),
    *(sum_of_parts, difference, product, weighted_mean),
    *(target_encoding, target_encoding_without_its_key, target_encoding_then_split, leave_one_out),
    *(future_count, future_total, future_window, ordered_id, row_order, later_date),
    *(duplicates, shared_entities, overlapping_times, oversampled, interpolated, scaled),
]


def verdict_on(plant, audit):
    """ "leak", "suspect", or None if the audit missed it."""
    if not plant.columns:
        return next((f.verdict for f in audit.findings if f.kind == plant.kind and f.verdict != "note"), None)
    if set(plant.columns) <= set(audit.leaks):
        return "leak"
    return "suspect" if set(plant.columns) <= {*audit.leaks, *audit.suspects} else None


def clean_sample(table, facts, rows, random):
    """Shuffled rows without the table's own leaks and ids, and with its target named `y`."""
    table = table.drop(*facts["leaks"], *facts["drop"]).drop_nulls(facts["target"])
    table = table.rename({"y": "y_"} if "y" in table.columns and facts["target"] != "y" else {})
    table = table.rename({facts["target"]: "y"})[random.permutation(table.height)[:rows]]
    return table if facts["task"] == "regression" else table.with_columns(Y.cast(pl.String))
