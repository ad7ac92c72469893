"""Finding rows that are copies or near-copies of each other, which must stay on one side of a split."""

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from foldwise.models.row_similarity import Neighbours, RankedRows, column_weight, is_long_text
from foldwise.program.row_samples import random_rows
from foldwise.program.values import Floats, Positions

_LEAST_ROWS = 20
_MOST_COLUMNS = 60  # more would add time, and no certainty
_ID_SHARE = 0.98  # a column of ids has at least this many different values a row
_EVIDENCE = 4.0  # in nats, beyond the log of the row count: one row in about 50 has such a match by chance
_LEAST_AGREEMENT = 0.5  # of the labels of equal rows: 0 is chance, and 1 is always

# Near-copies are first shown to exist by strict rules, on samples, and then gathered by the loosest that still hold.
_SORTS_TO_SHOW = 6
_SORTS_TO_GATHER = 24
_NEAR_EVIDENCE = 6.0  # there are more ways to be near than to be equal
# A pair's lead is how many times more similar its rows are to each other than to their usual neighbours.
_STRICT_LEADS = (1.7, 2.1, 2.5)
_LOOSE_LEADS = (1.15, 1.3, 1.5, *_STRICT_LEADS)
_MOST_CHANGED = (0.25, 0.0)  # shares of its columns in which a near-copy may clearly differ
_NEAR = 0.15  # the share of the rows that may lie between two values which do not clearly differ
_NEAR_LABELS = 0.03  # the same, for labels
_LEAST_SHARE = 0.03  # any large table has a few rows that look like near-copies
_LARGEST_SET = 0.1  # a larger share of the rows is a chain of neighbours
_LEAST_NEAR_AGREEMENT = 0.7  # of the labels of near-copies
_LEAST_MIXING = 0.4  # how often the labels of neighbours differ, over how often those of any two rows do
_SAMPLE_FACTOR = 25  # times the root of the row count: a sample in which every 1% of copies leaves about 3 pairs
_SAMPLE_GROWTH = 4  # from one sample that shows near-copies to the next


def copy_sets(frame: pl.DataFrame, labels: pl.Series | None = None) -> Positions:
    """For each row, the position of the first row that it is a copy or near-copy of, or else its own. Ids are ignored.

    Labels decide only for the table as a whole: rows that look alike are not copies if their labels tend to differ.
    Without labels, only exact copies are found.
    """
    alone = np.arange(frame.height)
    columns = [frame[name] for name in sorted(frame.columns) if _is_comparable(frame[name])][:_MOST_COLUMNS]
    if frame.height < _LEAST_ROWS or not columns:
        return alone
    equal = _first_of_each(pl.DataFrame(columns).hash_rows().to_numpy())
    distinct = np.flatnonzero(equal == alone)
    sets = alone
    if len(distinct) < frame.height:
        sets = np.where(_rarity(columns) >= np.log(frame.height) + _EVIDENCE, equal, alone)
    if labels is None:
        return sets
    if _agreement(sets, labels, np.random.default_rng(0).permutation(frame.height)) < _LEAST_AGREEMENT:
        sets = alone
    if (near := _near_copies(columns, distinct, labels)) is None:
        return sets
    first = near[np.searchsorted(distinct, equal)]
    return np.where(np.bincount(near)[first] > 1, distinct[first], sets)


def joined(count: int, first: Positions, second: Positions) -> Positions:
    """For each of so many rows, the first row that a chain of these pairs links it to."""
    links = sp.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return _first_of_each(connected_components(links, directed=False)[1])


def _first_of_each(values: NDArray[np.integer]) -> Positions:
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return firsts[inverse]


def _rarity(columns: list[pl.Series]) -> Floats:
    """Minus the log of the chance that a random row equals each row, if the columns were independent."""
    counts = (x.rename("x").to_frame().select(pl.len().over("x")).to_series().to_numpy() for x in columns)
    return np.sum([column_weight(x) * np.log(len(x) / count) for x, count in zip(columns, counts, strict=True)], axis=0)


def _is_comparable(column: pl.Series) -> bool:
    """Whether a copy would keep the column's value, or one near it. It would get a fresh id, and maybe a fresh time."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Null) or column.is_empty():
        return False
    distinct = column.n_unique()
    if distinct < _ID_SHARE * len(column) or dtype.is_float():
        return distinct > 1
    return is_long_text(column) or (dtype.is_integer() and distinct < len(column))


def _near_copies(columns: list[pl.Series], rows: Positions, labels: pl.Series) -> Positions | None:
    """Among these distinct rows, each one's first near-copy, or None if the table has too few."""
    if len(rows) < _LEAST_ROWS:
        return None
    least_share = max(_LEAST_SHARE, _LEAST_ROWS / len(rows))
    size, sample = int(_SAMPLE_FACTOR * np.sqrt(len(rows))), rows[:0]
    while len(sample) < len(rows):
        sample = rows if 2 * size > len(rows) else rows[random_rows(len(rows), size)]
        ranked = RankedRows.of(columns, sample)
        strict = _near_sets(ranked, labels.gather(sample), _SORTS_TO_SHOW, _STRICT_LEADS, _NEAR_EVIDENCE)
        # A row's copy is in the sample only as often as any other row is.
        if strict is None or (np.bincount(strict)[strict] > 1).mean() < least_share * len(sample) / len(rows):
            return None
        size *= _SAMPLE_GROWTH
    loose = _near_sets(ranked, labels.gather(rows), _SORTS_TO_GATHER, _LOOSE_LEADS, 0.0)
    if loose is None or strict is None:
        return strict
    return joined(len(rows), np.tile(np.arange(len(rows)), 2), np.append(strict, loose))


def _near_sets(
    rows: RankedRows, labels: pl.Series, sorts: int, leads: tuple[float, ...], evidence: float
) -> Positions | None:
    """Each row's first near-copy, by the first rule under which the sets are small and their labels agree."""
    neighbours, count = Neighbours.of(rows, sorts), len(labels)
    if _share_labels(neighbours.pairs[:, neighbours.lead < _STRICT_LEADS[0]], labels):
        return None  # labels cannot tell copies from mere neighbours
    is_close = (neighbours.similarity >= np.log(count) + evidence) & (neighbours.lead >= min(leads))
    pairs, lead = neighbours.pairs[:, is_close], neighbours.lead[is_close]
    changed = rows.changed_share(pairs[0], pairs[1], _NEAR)
    for most_changed in _MOST_CHANGED:
        for least_lead in leads:
            sets = joined(count, *pairs[:, (changed <= most_changed) & (lead >= least_lead)])
            are_small = 1 < np.bincount(sets).max() <= max(_LARGEST_SET * count, _LEAST_ROWS / 2)
            if are_small and _agreement(sets, labels, neighbours.background) >= _LEAST_NEAR_AGREEMENT:
                return sets
    return None


def _share_labels(pairs: Positions, labels: pl.Series) -> bool:
    """Whether these pairs of rows differ in their labels far less often than any two rows do."""
    ranked, strangers = RankedRows.of([labels], np.arange(len(labels))), np.random.default_rng(0).permutation(pairs[1])
    differing = [ranked.changed_share(pairs[0], others, _NEAR_LABELS).sum() for others in (pairs[1], strangers)]
    return bool(differing[0] < _LEAST_MIXING * differing[1])


def _agreement(sets: Positions, labels: pl.Series, others: Positions) -> float:
    """How surely copies share their label: 1 if always, and 0 if only as often as each row does with its other row.

    This is Cohen's kappa, less two standard errors.
    """
    known = labels.is_not_null().to_numpy()
    later = np.flatnonzero((sets != np.arange(len(sets))) & known & known[sets] & known[others])
    if not len(later):
        return 1.0
    ranked = RankedRows.of([labels], np.arange(len(labels)))
    differs = ranked.changed_share(later, sets[later], _NEAR_LABELS)
    by_chance = ranked.changed_share(later, others[later], _NEAR_LABELS).mean()
    return float(1 - (differs.mean() + 2 * differs.std() / np.sqrt(len(later))) / max(by_chance, 1e-9))
