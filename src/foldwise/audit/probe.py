"""Tests feature code from outside: alters what a row must not depend on, and sees whether its features move."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import bdtr

from foldwise.audit.audited_table import read_audited_table
from foldwise.audit.columns import Column, read_column
from foldwise.audit.encodings import leave_one_out_encodings
from foldwise.audit.findings import Finding, gravest_first
from foldwise.audit.keys import find_keys
from foldwise.audit.measures import audit_generator
from foldwise.audit.probed import FeatureValues, ProbedCode, comparable_values
from foldwise.engines.frames import to_polars, to_series
from foldwise.errors import FoldwiseError, did_you_mean

_LEAST_ROWS = 4  # so that half of them are a batch
_SWAPS = 32  # of two labels, each of which costs a run of the code
_MOST_CLASS_PAIRS = 3  # between which labels are swapped
_CHANCE = 1e-4  # the p-value at which a feature's moves follow its label
_CUTS = (0.2, 0.5, 0.8)  # the shares of the rows that are taken for the past
_MOST_CUTS_AT_GAPS = 12  # further cuts, just after missing values

_OWN_LABEL_FIX = "Compute each row's value from other folds, as fw.TargetEncode does."
_FUTURE_FIX = "Use earlier rows only: shift before rolling, and fill forwards."


def probe(
    code: Any, X: Any, y: Any = None, *, time: str | None = None, rows: int = 1_000, seed: int = 0
) -> list[Finding]:
    """The leaks in a feature function or a scikit-learn transformer: `assert not fw.probe(features, X, y)`.

    A function takes the table, or the table and the labels, and returns a row for each row, in the same order.
    `y` is a vector or the name of a column. At most `rows` rows are used: with `time`, the earliest.

    Examples:
        >>> rows = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200), "y": np.arange(200) % 2})
        >>> [finding.kind for finding in fw.probe(lambda X: X.select(pl.col("x") - pl.col("x").mean()), rows, "y")]
        ['batch']
    """
    X = to_polars(X) if isinstance(X, pl.LazyFrame | dict) else X
    frame = to_polars(X)
    probed = ProbedCode(code, X, y, time, seed)
    _check(probed, frame, rows)
    random = audit_generator(seed)
    times = read_column(frame[time]) if time else None
    if times and times.is_text:
        raise FoldwiseError(f"probe: time={time!r} must hold numbers, or dates in one unambiguous format.")
    used = np.argsort(times.values, kind="stable")[:rows] if times else np.sort(random.permutation(frame.height)[:rows])
    fitted, base = probed.fit(used, used)
    _check_row_order(frame[used], base)
    findings = []
    if varying := _moved(base, probed.fit(used, used)[1]):
        evidence = "Two runs on the same rows differ, so nothing else could be tested for these columns."
        findings.append(Finding(tuple(varying), "not deterministic", "suspect", evidence, "Seed the code."))
    base = {name: values for name, values in base.items() if name not in varying and name != _target_name(y)}
    reads_labels: list[str] = []
    if y is not None:
        labels = read_column((frame[y] if isinstance(y, str) else to_series(y)).gather(used))
        reads_labels = _moved(base, probed.fit(used, random.permutation(used))[1])
        if reads_labels:
            findings += _own_label_leaks(probed, used, labels, {name: base[name] for name in reads_labels}, random)
            findings += _leave_one_out(frame[used].drop(_target_name(y), strict=False), labels, base, reads_labels)
    if times:
        findings += _future_leaks(probed, fitted, used, _cuts(frame[used], times.values[used]), base, random)
    else:
        # A function that reads labels is for training rows, and out-of-fold values must come from the others.
        skipped = [*varying, *(reads_labels if fitted is None else [])]
        findings += _batch_leaks(probed, fitted, used, skipped, random)
    return gravest_first(findings)


def _target_name(y: Any) -> str:
    return y if isinstance(y, str) else ""


def _check(probed: ProbedCode, frame: pl.DataFrame, rows: int) -> None:
    if isinstance(probed.code, type) or not (probed.is_transformer or callable(probed.code)):
        raise FoldwiseError("probe: the first argument must be a function, or an object with fit and transform.")
    for role, name in (("y", _target_name(probed.labels)), ("time", probed.time)):
        if name and (name not in frame.columns or isinstance(probed.table, np.ndarray | list)):
            raise FoldwiseError(
                f"probe: {role}={name!r} is not a column of a data frame.{did_you_mean(name, frame.columns)}"
            )
    if not isinstance(probed.labels, str | None) and len(probed.labels) != frame.height:
        raise FoldwiseError(f"probe: X has {frame.height:,} rows, but y has {len(probed.labels):,}.")
    if min(rows, frame.height) < _LEAST_ROWS:
        raise FoldwiseError(f"probe: it needs at least {_LEAST_ROWS} rows.")


def _check_row_order(frame: pl.DataFrame, output: FeatureValues) -> None:
    """Refuses sorted output, which would look like a leak of every kind. Columns that pass through show it."""
    shared = [series for series in frame if series.name in output and series.n_unique() > 1]
    for series in shared:
        before, after = comparable_values(series).astype(str), output[series.name].astype(str)
        if (before != after).any() and np.array_equal(np.sort(before), np.sort(after)):
            raise FoldwiseError("probe: the rows came back in another order. Return them in the order they were given.")


def _differs(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    if object in (before.dtype, after.dtype):
        was_missing, is_missing = (np.isin(values.astype(str), ["None", "nan"]) for values in (before, after))
        return (before != after) & ~(was_missing & is_missing)
    scale = np.abs(before[np.isfinite(before)]).max(initial=0)
    return ~np.isclose(before, after, rtol=1e-6, atol=1e-9 * scale, equal_nan=True)


def _moved(
    before: FeatureValues, after: FeatureValues, rows: np.ndarray | slice = slice(None), after_rows: slice = slice(None)
) -> list[str]:
    """The columns that changed or vanished."""
    return [
        name
        for name, values in before.items()
        if name not in after or _differs(values[rows], after[name][after_rows]).any()
    ]


def _own_label_leaks(
    probed: ProbedCode, used: np.ndarray, labels: Column, base: FeatureValues, random: np.random.Generator
) -> Iterator[Finding]:
    """Swaps two labels, which keeps the prior, and watches the earlier row, which may not look ahead anyway.

    Stratified folds move when labels do, so honest values change too, but at random and for many rows at once.
    """
    for swaps in _swaps(labels, random):
        moves: dict[str, list[float]] = {name: [] for name in base}
        alone = dict.fromkeys(base, 0)
        for row, partner in swaps:
            label_rows = used.copy()
            label_rows[[row, partner]] = used[[partner, row]]
            after = probed.fit(used, label_rows)[1]
            for name in base.keys() & after.keys():
                changed = _differs(base[name], after[name])
                if changed[row]:
                    is_number = object not in (base[name].dtype, after[name].dtype)
                    move = after[name][row] - base[name][row] if is_number else 0
                    moves[name].append(move * (labels.values[partner] - labels.values[row]))
                    alone[name] += changed.sum() - changed[partner] == 1
        leaking = [name for name in base if _follows_label(np.array(moves[name]), alone[name], len(base))]
        if leaking:
            name = leaking[0]
            evidence = f"Changing a row's label moved its own {name} in {len(moves[name])} of {len(swaps)} tries."
            yield Finding(tuple(leaking), "own label", "leak", evidence, _OWN_LABEL_FIX)


def _follows_label(moves: np.ndarray, alone: int, columns: int) -> bool:
    """Whether a row's value nearly always changed `alone`, or moved one way with its label beyond chance."""
    up, down = int((moves > 0).sum()), int((moves < 0).sum())
    return alone >= max(3, 0.8 * len(moves)) or bdtr(min(up, down), up + down, 0.5) * columns < _CHANCE


def _swaps(labels: Column, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Pairs of rows, earlier one first. Classes have no order, so each set of pairs keeps to two of them."""
    pools = [labels.present]
    if labels.is_text and labels.levels > 2:
        commonest = np.argsort(-labels.counts[1:]) + 1
        pools = [np.isin(labels.codes, [commonest[0], other]) for other in commonest[1 : _MOST_CLASS_PAIRS + 1]]
    for pool in pools:
        pairs = np.sort(random.choice(np.flatnonzero(pool), (200 * _SWAPS, 2)), axis=1)
        pairs = pairs[labels.codes[pairs[:, 0]] != labels.codes[pairs[:, 1]]]
        # One try a row, or the tries would not be independent.
        yield pairs[np.sort(np.unique(pairs[:, 0], return_index=True)[1])[:_SWAPS]]


def _leave_one_out(frame: pl.DataFrame, labels: Column, base: FeatureValues, names: list[str]) -> list[Finding]:
    """Finds means of the other rows' labels. Such a value ignores its own label, and gives it away all the same."""
    outputs = frame.with_columns(pl.Series(name, base[name]) for name in names if base[name].dtype != object)
    audited = read_audited_table(outputs, labels.series)
    with np.errstate(all="ignore"):
        return [found for found in leave_one_out_encodings(audited, find_keys(audited)) if found.columns[0] in names]


def _batch_leaks(
    probed: ProbedCode, fitted: Any, used: np.ndarray, skipped: list[str], random: np.random.Generator
) -> Iterator[Finding]:
    """Finds features that depend on which other rows are transformed with them."""
    whole = {name: values for name, values in probed.apply(fitted, used).items() if name not in skipped}
    half = random.permutation(len(used))[: len(used) // 2]
    moved: dict[str, None] = {}
    for part in (half, np.setdiff1d(np.arange(len(used)), half), half[:2]):
        moved |= dict.fromkeys(_moved(whole, probed.apply(fitted, used[part]), part))
    if moved:
        evidence = "The same row gets a different value, or none, when other rows share its batch."
        fix = "Learn statistics in fit and only apply them in transform. If earlier rows are fair to use, pass time=."
        yield Finding(tuple(moved), "batch", "leak", evidence, fix)


def _cuts(frame: pl.DataFrame, times: np.ndarray) -> list[int]:
    """How many rows count as the past. A backward fill shows only when the past ends on a gap."""
    gaps = [np.flatnonzero(~read_column(s).present) for s in frame if s.null_count() or s.dtype.is_float()]
    last_rows = [gap[int(share * len(gap))] for share in _CUTS for gap in gaps if len(gap)][:_MOST_CUTS_AT_GAPS]
    last_rows += [int(share * len(times)) for share in _CUTS]
    cuts = np.unique(np.searchsorted(times, times[last_rows], side="right"))
    if not (cuts < len(times)).any():
        raise FoldwiseError("probe: nearly all the rows used share one time, so they have no future. Raise rows=.")
    return cuts[cuts < len(times)].tolist()


def _future_leaks(
    probed: ProbedCode, fitted: Any, used: np.ndarray, cuts: list[int], base: FeatureValues, random: np.random.Generator
) -> Iterator[Finding]:
    """Finds features that change when later rows are removed, altered or relabelled."""
    whole = {name: values for name, values in probed.apply(fitted, used).items() if name in base}
    causes: dict[str, str] = {}
    for cut in cuts:
        past = slice(cut)
        corrupted = np.r_[used[past], random.choice(used, len(used) - cut)]
        truncated = probed.apply(fitted, used[past])
        changed_by = {
            "removed": _moved({name: whole[name] for name in whole if name in truncated}, truncated, past),
            "altered": _moved(whole, probed.apply(fitted, corrupted, used), past, past),
        }
        if fitted is not None and probed.labels is not None:
            relabelled = np.r_[used[past], random.permutation(used[cut:])]
            changed_by["relabelled"] = _moved(base, probed.fit(used, relabelled)[1], past, past)
        for cause, names in changed_by.items():
            causes = dict.fromkeys(names, cause) | causes
    for cause in dict.fromkeys(causes.values()):
        names = [name for name in causes if causes[name] == cause]
        evidence = f"Earlier rows changed when the rows after them in {probed.time} were {cause}."
        yield Finding(tuple(names), "future", "leak", evidence, _FUTURE_FIX)
