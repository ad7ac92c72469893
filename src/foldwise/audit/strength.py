"""Columns that are merely strong. No table can say whether they are known in time, so the audit asks."""

from collections.abc import Collection, Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import correlation, explained_share, group_means
from foldwise.audit.names import is_named_after

_MOST_QUESTIONS = 3  # more would go unread
_BINS = 20  # into which a column of numbers is cut
# What a column must score alone, for classes and for a number.
_STRONG_AUC = 0.75
_STRONG_CORRELATION = 0.7

_FIX = "Is it known when you predict? If so, keep it."


def strong_columns(audited: AuditedTable, already_named: Collection[str]) -> Iterator[Finding]:
    """Asks about the columns that predict the target unusually well by themselves."""
    columns = [column for column in audited.features if column.name not in already_named]
    scores = {column.name: _strength(audited, column) for column in columns}
    least, measure = (_STRONG_AUC, "an AUC") if audited.has_classes else (_STRONG_CORRELATION, "a correlation")
    strong = sorted((name for name in scores if scores[name] >= least), key=lambda name: -scores[name])
    for place, name in enumerate(strong):
        evidence = f"Alone, it predicts the target with {measure} of {scores[name]:.2f}."
        if is_named_after(name, audited.target.name):
            yield Finding((name,), "copy", "suspect", f"It is named after the target. {evidence}", _FIX)
        elif place < _MOST_QUESTIONS:
            yield Finding((name,), "strong", "question", evidence, _FIX)


def _strength(audited: AuditedTable, column: Column) -> float:
    """Scores the means of levels, or of bins, on the half of the rows that did not make them."""
    rows = len(column.codes)
    levels = column.codes if column.is_text else np.nan_to_num(column.ranks * _BINS / rows + 1).astype(int)
    half = audited.random().integers(2, size=rows)
    scores = []
    for outcome in audited.outcomes(audited.target, most=3):
        if not explained_share(levels, outcome):
            scores.append(0.0)
            continue
        means = np.zeros(2 * levels.max() + 2)
        seen = group_means(2 * levels + half, outcome - outcome.mean())
        means[: len(seen)] = seen
        other_half = 2 * levels + 1 - half
        if audited.has_classes:
            scores.append(_auc(np.unique(means, return_inverse=True)[1][other_half], outcome))
        else:
            linear = 0.0 if column.is_text else abs(correlation(column.values, outcome))
            scores.append(max(correlation(means[other_half], outcome), linear))
    return float(np.mean(scores))


def _auc(rising_codes: np.ndarray, outcome: np.ndarray) -> float:
    positives, negatives = np.bincount(rising_codes, outcome), np.bincount(rising_codes, 1 - outcome)
    return float(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))
