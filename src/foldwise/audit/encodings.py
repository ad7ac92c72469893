"""Target encodings made on all rows, so that each row's value was computed from its own label."""

from collections.abc import Callable, Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.keys import RepeatingKey
from foldwise.audit.measures import correlation, group_means
from foldwise.program.totals import smoothed_means

# Each pair of a column and a key is recomputed on all rows, so a long table has fewer pairs tried.
_LEAST_REPLAYS = 12
_MOST_ROWS_REPLAYED = 10_000_000
# The different values that an encoding needs, if its key is in the table and if not.
_LEAST_LEVELS = 3
_LEAST_LEVELS_WITHOUT_A_KEY = 8
_LEAST_AGREEMENT = 0.98  # the share of levels whose recomputed value must match
_LEAST_PRECISION = 30  # the spread of the encoding, in units of its rounding
_SMALL_LEVEL = 20  # rows
# An encoding that cannot be recomputed must overfit by so many standard errors, over so many levels of several rows.
_LEAST_Z = 6.0
_LEAST_REPEATED_LEVELS = 50

_FIX = "Drop the column and encode its key with fw.TargetEncode, which gives each row a value from other folds."


# The encoded column, its key, and the replay that gives evidence or None.
_Check = tuple[str, str, Callable[[Column, Column, np.ndarray, np.ndarray], str | None]]


def target_encodings(audited: AuditedTable, keys: list[RepeatingKey]) -> Iterator[Finding]:
    """Finds columns that hold a level's mean target, with the row's own label in it or just that left out."""
    yield from leave_one_out_encodings(audited, keys)
    outcomes = audited.outcomes(audited.target)
    checks: list[_Check] = [(name, key.name, _is_level_mean) for key in keys for name in key.constant]
    checks += [(c.name, c.name, _is_own_mean) for c in audited.numbers if _looks_like_a_mean(c, outcomes)]
    strength = {
        name: max(abs(correlation(audited.columns[name].values, outcome)) for outcome in outcomes)
        for name in {check[0] for check in checks}
    }
    yield from _run(audited, sorted(checks, key=lambda check: -strength[check[0]]))


def leave_one_out_encodings(audited: AuditedTable, keys: list[RepeatingKey]) -> Iterator[Finding]:
    """Finds columns that hold the mean target of a level's other rows."""
    return _run(audited, [(name, key.name, _leaves_one_out) for key in keys for name in key.opposed])


def _run(audited: AuditedTable, checks: list[_Check]) -> Iterator[Finding]:
    outcomes = audited.outcomes(audited.whole_target)
    affordable = max(_LEAST_REPLAYS, _MOST_ROWS_REPLAYED // (audited.frame.height * len(outcomes)))
    found = set()
    for name, key, replay in [check for check in checks if audited.columns[check[0]].is_number][:affordable]:
        column, levels = audited.whole(name), audited.whole(key)
        rows = column.present & levels.present
        for outcome in outcomes:
            if name not in found and (evidence := replay(column, levels, outcome, rows)):
                found.add(name)
                yield Finding((name,), "target encoding", "leak", evidence, _FIX)


def _looks_like_a_mean(column: Column, outcomes: list[np.ndarray]) -> bool:
    if column.step == 1 or column.levels < _LEAST_LEVELS_WITHOUT_A_KEY:
        return False
    values = column.values[column.present]
    return any(
        abs(values.mean() - outcome.mean()) < outcome.std() and correlation(column.values, outcome) > 0.05
        for outcome in outcomes
    )


def _by_level(codes: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
    """The size of each level that has rows, then its mean of each of `values`."""
    counts = np.bincount(codes)
    return [counts[counts > 0], *(group_means(codes, each)[counts > 0] for each in values)]


def _replays(column: Column, encoded: np.ndarray, replayed: np.ndarray) -> bool:
    """Whether recomputed values match the column's within its rounding, which is fine enough for that to tell."""
    tolerance = 0.6 * column.step + 1e-6 * np.abs(encoded).max()
    precise = len(np.unique(encoded)) >= _LEAST_LEVELS and encoded.std() >= _LEAST_PRECISION * tolerance
    return precise and np.mean(np.abs(encoded - replayed) <= tolerance) >= _LEAST_AGREEMENT


def _is_level_mean(column: Column, key: Column, outcome: np.ndarray, rows: np.ndarray) -> str | None:
    """Evidence that the column is each level's mean target, smoothed or not."""
    if not rows.any():
        return None
    codes, prior = key.codes[rows], outcome.mean()
    counts, encoded, means = _by_level(codes, column.values[rows], outcome[rows])
    if np.ptp(means * counts) < 1e-9 * np.abs(means * counts).max():
        return None  # one winner a race makes the size of the field an honest mean of the target
    pull = encoded - prior
    is_large = np.abs(pull) >= np.median(np.abs(pull))
    fitted = np.median((counts * (means - encoded))[is_large] / pull[is_large])
    for smoothing in (0.0, np.round(fitted), fitted):
        if smoothing >= 0 and _replays(column, encoded, smoothed_means(means * counts, counts, prior, smoothing)):
            return (
                f"It equals the target's mean over all rows of each of the {len(counts):,} levels of {key.name}, "
                f"the row's own label included{f', with smoothing {smoothing:.3g}' if smoothing else ''}."
            )
    return _fits_too_well(column.values[rows], key, codes, outcome[rows])


def _fits_too_well(values: np.ndarray, key: Column, codes: np.ndarray, outcome: np.ndarray) -> str | None:
    """Catches any other formula, and an encoding whose rows are not all in this table.

    What a column knows honestly about a level can only remove the likeness of that level's labels. If their
    errors are left pulling against each other, the column was fitted to those very labels.
    """
    counts = np.bincount(codes)
    if (counts > 1).sum() < _LEAST_REPEATED_LEVELS:
        return None
    centred = outcome - outcome.mean()
    if _within_level_z(codes, centred) < -_LEAST_Z / 2:
        return None
    # Smoothing flattens small levels more than large ones, so each size of level gets a line of its own.
    size = np.log2(counts[codes]).astype(int)
    x, y = values - group_means(size, values)[size], outcome - group_means(size, outcome)[size]
    slopes = np.nan_to_num(group_means(size, x * y) / group_means(size, x * x), posinf=0, neginf=0)
    z = _within_level_z(codes, y - slopes[size] * x)
    if z > -_LEAST_Z or _within_level_z(codes, y) < -_LEAST_Z / 2:
        return None
    return (
        f"It is constant within {key.name}, and fits the labels of each level better than the level's true rate "
        f"could, by {-z:.0f} standard errors: it was computed from these labels."
    )


def _within_level_z(codes: np.ndarray, errors: np.ndarray) -> float:
    """The z-score of the products of errors that share a level."""
    products = (np.bincount(codes, errors) ** 2 - np.bincount(codes, errors**2)) / np.maximum(np.bincount(codes), 1)
    return float(np.nan_to_num(products.sum() / np.linalg.norm(products)))


def _is_own_mean(column: Column, key: Column, outcome: np.ndarray, rows: np.ndarray) -> str | None:
    """Evidence of an encoding whose key is gone: the rows that share a value still have the mean that made it."""
    _, encoded, means = _by_level(key.codes[rows], column.values[rows], outcome[rows])
    if _replays(column, encoded, means):
        return f"Each of its {len(means):,} values equals the target's mean over the rows that have that value."
    prior = outcome.mean()
    sizes = (encoded - prior) / (means - encoded)  # a level's rows, divided by the smoothing
    usable = sizes[np.isfinite(sizes) & (sizes > 0)]
    if len(usable) < _LEAST_AGREEMENT * len(sizes) or not len(usable):
        return None
    for smallest_level in range(1, _SMALL_LEVEL // 2):
        smoothing = np.round(smallest_level / np.quantile(usable, 0.002, method="lower"), 1)
        counts = np.round(sizes * smoothing)
        # Large counts could mimic any value, so the evidence has to come from the small ones.
        small = counts <= _SMALL_LEVEL
        replayed = smoothed_means(means * counts, counts, prior, smoothing)
        if small.sum() >= _LEAST_LEVELS_WITHOUT_A_KEY and _replays(column, encoded[small], replayed[small]):
            return f"Its values equal the target's mean over the rows that share them, with smoothing {smoothing:.3g}."
    return None


def _leaves_one_out(column: Column, key: Column, outcome: np.ndarray, rows: np.ndarray) -> str | None:
    """Evidence that the column is the mean target of a level's other rows."""
    codes, values, outcome = key.codes[rows], column.values[rows], outcome[rows]
    x, y = values - group_means(codes, values)[codes], outcome - group_means(codes, outcome)[codes]
    counts, xx, xy, yy = _by_level(codes, x * x, x * y, y * y)
    varied = (yy > 1e-12 * outcome.var()) & (xx > 0)
    if not varied.any():
        return None
    within = np.median(xy[varied] / np.sqrt(xx[varied] * yy[varied]))
    # A countdown also falls as its target rises, but only a mean of the other rows falls by 1 / (rows - 1) or less.
    gentle = -xy[varied] / yy[varied] * (counts[varied] - 1) <= 1.05
    same_scale = abs(values.mean() - outcome.mean()) <= 0.25 * outcome.std()
    if within > -0.99 or gentle.mean() < 0.9 or not same_scale:
        return None
    return (
        f"Within a level of {key.name} its correlation with the target is {within:.2f}. It is the mean of the other "
        "rows' labels, from which a model can work out the row's own."
    )
