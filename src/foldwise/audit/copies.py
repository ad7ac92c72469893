"""Columns that are the target under another name: relabelled, reordered, cut into classes, or with noise added."""

from collections.abc import Iterator

import numpy as np

from foldwise.audit.audited_table import MOST_CLASSES, AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding, Verdict
from foldwise.audit.measures import (
    LEAST_SIGNIFICANCE,
    ClassRecovery,
    best_cuts,
    class_recovery,
    correlation,
    explained_share,
    group_means,
    total_entropy,
)
from foldwise.audit.names import names_a_function_of
from foldwise.errors import option
from foldwise.program.binning import commonest

# A column is tested if it has a value in so many rows, and in this share of them.
_LEAST_ROWS = 12
_LEAST_COVERAGE = 0.05

# The errors with which a column gives the classes, where a constant guess has 1.
_EXACT_ERROR = 0.01
_NEARLY_EXACT_ERROR = 0.025  # a handful of exceptions
_NOISY_ERROR = 0.1  # the most for a suspect
_NOISY_LABEL_ERROR = 0.25  # for a column with just one level a class, which is a sign in itself
_LEAST_ROWS_FOR_ANY_CUT = 200  # in a smaller table, one honest measurement can separate two species
_NEAR_THE_CUT = 5  # rows on each side
_MOST_LEVELS_A_CLASS = 5  # of a column that only relabels the classes
_MOST_CATEGORIES = 20  # more levels may name entities
_ROWS_A_CATEGORY = 10  # on average; smaller levels may be entities too

# The shares of a numeric target's variance that a column's levels explain, for a leak and for a suspect.
_LEAK_LEVEL_SHARE = 0.99
_SUSPECT_LEVEL_SHARE = 0.96
_ROWS_A_LEVEL = 5  # on average; smaller levels explain much by chance
_MOST_REVERSALS = 0.02  # for each level, in a column that still sorts the target
# A column's correlation with the target: for a suspect, for noise that was added, and if it is named after it.
_NOISY_CORRELATION = 0.98
_ADDED_NOISE_CORRELATION = 0.99
_NAMED_CORRELATION = 0.9

_DROP = "Drop the column, or rebuild it from what is known before the outcome."
_ASK = "Find out when the column gets its value. Drop it unless that is before you predict."
_ENTITY = "If it names an entity, pass it as " + option("group") + ". If it was derived from the outcome, drop it."
_TREND = (
    "If it is known when you predict, keep it, and give the rows' time as "
    + option("time")
    + " so that tests are on later rows."
)


def copies_of_target(audited: AuditedTable) -> Iterator[Finding]:
    """Finds single columns from which the target can be read."""
    for column in audited.features:
        target = audited.target
        if column.levels < 2 or column.present.sum() < max(_LEAST_ROWS, _LEAST_COVERAGE * len(column.present)):
            continue
        if not column.present.all():
            column, target = column.take(column.present), target.take(column.present)
        if audited.has_classes:
            yield from _levels_name_classes(audited, column, target)
            yield from _cuts_give_classes(column, target)
        else:
            found = [*_same_order(column, target), *_bands(column, target), *_noisy(column, target)]
            found = found or list(_levels_give_numbers(audited, column, target))
            yield from (_allowing_for_a_trend(audited, finding) for finding in found)


def _allowing_for_a_trend(audited: AuditedTable, finding: Finding) -> Finding:
    """The finding, softened if its column counts time. Every clock sorts a target that only ever rises."""
    column = audited.columns[finding.columns[0]]
    is_calendar = column.is_date or (column.is_calendar and not audited.target.is_calendar)
    follows_time = audited.time is not None and _rises_with(column, audited.columns[audited.time])
    is_counter = column.is_number and column.step == 1 and np.ptp(column.values[column.present]) < column.levels
    if not (is_calendar or (follows_time and is_counter)):
        return finding
    verdict: Verdict = "question" if is_calendar and follows_time else "suspect"
    return Finding(finding.columns, "trend", verdict, f"It seems to count time. {finding.evidence}", _TREND)


def _rises_with(column: Column, time: Column) -> bool:
    both = column.present & time.present
    column, time = column.take(both), time.take(both)
    return not _reversals(time.codes, column) and _distinct_pairs(time, column) == time.levels


def _finding(column: Column, demonstrated: bool, evidence: str) -> Finding:
    # A date that gives the class may only mark when a rule changed.
    verdict: Verdict = "leak" if demonstrated and not column.is_date else "suspect"
    return Finding((column.name,), "copy", verdict, evidence, _DROP if verdict == "leak" else _ASK)


def _is_exact(found: ClassRecovery) -> bool:
    return max(found.error, found.balanced_error) <= _EXACT_ERROR


def _is_nearly_exact(found: ClassRecovery) -> bool:
    return found.balanced_error <= _NEARLY_EXACT_ERROR and found.error <= _NOISY_ERROR


def _may_name_entities(audited: AuditedTable, name: str) -> bool:
    """Whether the levels are many, and either small, all of one size, or carry attributes in other columns."""
    key = audited.columns[name]
    if key.levels <= _MOST_CATEGORIES:
        return False
    sizes, levels = key.counts[1:], np.count_nonzero(key.counts)
    if sizes.mean() < _ROWS_A_CATEGORY or sizes.std() < 2 * np.sqrt(sizes.mean()):
        return True
    return sum(_distinct_pairs(key, other) == levels for other in audited.features if other is not key) >= 2


def _levels_name_classes(audited: AuditedTable, column: Column, target: Column) -> Iterator[Finding]:
    """Finds a column each of whose levels stands for one class."""
    rows = len(column.codes)
    few_levels = column.levels <= _MOST_LEVELS_A_CLASS * target.levels
    if column.levels * 2 > rows:
        return
    guesses = _likeliest_class(column, target, weigh_classes=few_levels)
    found = class_recovery(guesses[column.codes], target.codes, column.levels * np.log(max(target.levels, 1)))
    if found.significance < LEAST_SIGNIFICANCE:
        return
    shown = _example_levels(column, target, guesses)
    examples = ", ".join(f"{column.show_level(code)} means {target.show_level(guesses[code])}" for code in shown)
    evidence = f"Its {column.levels:,} levels give the target in {found}: {examples}."
    if few_levels:
        if found.balanced_error <= (_NOISY_LABEL_ERROR if column.levels <= target.levels else _NOISY_ERROR):
            yield _finding(column, _is_nearly_exact(found), evidence)
    elif _is_nearly_exact(found) and not _may_name_entities(audited, column.name):
        yield _finding(column, column.is_text, evidence)  # a number is judged by its cuts
    elif _is_exact(found):
        yield Finding((column.name,), "copy", "suspect", evidence, _ENTITY)


def _example_levels(column: Column, target: Column, guesses: np.ndarray) -> np.ndarray:
    """The largest level that gives each class, from the rarest class on; three at most."""
    largest_first = commonest(column.counts[1:]) + 1
    classes, first = np.unique(guesses[largest_first], return_index=True)
    return largest_first[first[np.argsort(target.counts[classes], kind="stable")]][:3]


def _levels_give_numbers(audited: AuditedTable, column: Column, target: Column) -> Iterator[Finding]:
    """Finds a column of text each of whose levels stands for about one number."""
    if not column.is_text or column.levels * _ROWS_A_LEVEL > len(column.codes):
        return
    share = explained_share(column.codes, target.values)
    # A level of a few huge rows can explain the variance by itself, so the ranks must roughly agree.
    if share < _SUSPECT_LEVEL_SHARE or explained_share(column.codes, target.ranks) < 0.5:
        return
    means = group_means(column.codes, target.values)[1:]
    examples = " and ".join(
        f"{column.show_level(level + 1)} means about {means[level]:.4g}" for level in (means.argmin(), means.argmax())
    )
    evidence = f"Its {column.levels:,} levels give the target with a correlation of {share**0.5:.3f}: {examples}."
    if not _may_name_entities(audited, column.name):
        yield _finding(column, share >= _LEAK_LEVEL_SHARE, evidence)
    elif share >= _LEAK_LEVEL_SHARE:
        yield Finding((column.name,), "copy", "suspect", evidence, _ENTITY)


def _likeliest_class(column: Column, target: Column, weigh_classes: bool) -> np.ndarray:
    pairs, counts = np.unique(column.codes * (target.levels + 1) + target.codes, return_counts=True)
    levels, classes = np.divmod(pairs, target.levels + 1)
    rising = np.argsort(counts / target.counts[classes] if weigh_classes else counts, kind="stable")
    likeliest = np.zeros(column.levels + 1, dtype=int)
    likeliest[levels[rising]] = classes[rising]
    return likeliest


def _cuts_give_classes(column: Column, target: Column) -> Iterator[Finding]:
    """Finds a column of numbers that gives the classes when it is cut into ranges."""
    if column.is_text or not 2 <= target.levels <= min(column.levels, MOST_CLASSES):
        return
    cuts, found = best_cuts(column.values, target.codes)
    if found.significance >= LEAST_SIGNIFICANCE and found.balanced_error <= _NOISY_ERROR:
        places = ", ".join(column.show(np.argmax(column.values == cut)) for cut in cuts[:5])
        if found.rows >= _LEAST_ROWS_FOR_ANY_CUT:
            demonstrated = _is_nearly_exact(found)
        else:
            demonstrated = _is_exact(found) and all(_is_crowded(column.values, cut) for cut in cuts)
        yield _finding(column, demonstrated, f"Cutting it just above {places} gives the target in {found}.")


def _is_crowded(values: np.ndarray, cut: float) -> bool:
    """Whether rows lie as thick at a cut as elsewhere. A rule cuts through the crowd, and species part in a gap."""
    ordered = np.sort(values)
    spans = ordered[2 * _NEAR_THE_CUT :] - ordered[: -2 * _NEAR_THE_CUT]
    start = np.clip(np.searchsorted(ordered, cut, "right") - _NEAR_THE_CUT - 1, 0, len(spans) - 1)
    return spans[start] <= 2 * np.median(spans)


def _reversals(position: np.ndarray, target: Column) -> int:
    """How often the target falls, with the rows sorted by `position` and then by the target."""
    span = target.levels + 1
    return int((np.diff(np.sort(position * span + target.codes) % span) < 0).sum())


def _distinct_pairs(column: Column, target: Column) -> int:
    return len(np.unique(column.codes * (target.levels + 1) + target.codes))


def _orders_beyond_chance(column: Column, target: Column) -> bool:
    """Whether both vary enough for a shared order to mean something, unlike a flag on the one mansion in a town."""
    spread = 1 - column.counts.max() / len(column.codes)
    return (
        spread >= _LEAST_COVERAGE
        and min(total_entropy(column.codes), total_entropy(target.codes)) >= LEAST_SIGNIFICANCE
    )


def _same_order(column: Column, target: Column) -> Iterator[Finding]:
    """Finds a column that sorts the rows as the target does."""
    if column.is_text or not _orders_beyond_chance(column, target):
        return
    agreement = correlation(column.ranks, target.ranks)
    reversals = _reversals(column.codes if agreement > 0 else column.levels - column.codes, target)
    if abs(agreement) >= _NOISY_CORRELATION:
        sorts = reversals <= _MOST_REVERSALS * min(column.levels, target.levels)
    else:
        # Two amounts that are never both above zero have no reversals either, so one must determine the other.
        sorts = not reversals and _distinct_pairs(column, target) == max(column.levels, target.levels)
    if sorts:
        yield _finding(
            column,
            True,
            f"Sorting by it sorts the target, {'rising' if agreement > 0 else 'falling'}, with {reversals} "
            f"reversals in {len(column.codes):,} rows (rank correlation {agreement:.4f}).",
        )


def _bands(column: Column, target: Column) -> Iterator[Finding]:
    """Finds a column whose levels are ranges of the target."""
    if column.levels * _ROWS_A_LEVEL > len(column.codes) or not _orders_beyond_chance(column, target):
        return
    position = group_means(column.codes, target.ranks).argsort().argsort()
    if not _reversals(position[column.codes], target) and _distinct_pairs(column, target) == target.levels:
        commonest = column.counts.argmax()
        band = target.values[column.codes == commonest]
        evidence = (
            f"Each of its {column.levels:,} levels has a range of the target to itself: "
            f"{column.show_level(commonest)} means {band.min():.6g} to {band.max():.6g}."
        )
        if column.levels <= _MOST_CATEGORIES:
            yield _finding(column, True, evidence)
        else:
            yield Finding((column.name,), "copy", "suspect", evidence, _ENTITY)


def _noisy(column: Column, target: Column) -> Iterator[Finding]:
    """Finds a column that correlates almost perfectly with the target."""
    if column.is_text or not _orders_beyond_chance(column, target):
        return
    linear, ranked = correlation(column.values, target.values), correlation(column.ranks, target.ranks)
    if abs(ranked) >= _NAMED_CORRELATION and names_a_function_of(column.name, target.name):
        yield _finding(column, True, f"It is named after the target, and their rank correlation is {ranked:.4f}.")
    # A few huge rows can make a linear correlation by themselves, so the ranks must roughly agree.
    if abs(ranked) < _NOISY_CORRELATION and (abs(linear) < _NOISY_CORRELATION or abs(ranked) < 0.5):
        return
    evidence = f"Its correlation with the target is {linear:.4f}, and {ranked:.4f} in ranks."
    added = linear >= _ADDED_NOISE_CORRELATION and _is_target_plus_noise(column.values, target.values)
    if added:
        evidence += " The difference is unrelated to the target but not to the column: noise was added to the target."
    yield _finding(column, added, evidence)


def _is_target_plus_noise(values: np.ndarray, target: np.ndarray) -> bool:
    """Whether the difference is unrelated to the target. An honest forecast's error is unrelated to the forecast."""
    noise = values - target
    chance = 1 / np.sqrt(len(noise))
    same_everywhere = abs(correlation(np.abs(noise), np.abs(target - np.median(target)))) < 4 * chance
    return same_everywhere and abs(correlation(noise, target)) < 3 * chance and correlation(noise, values) > 6 * chance
