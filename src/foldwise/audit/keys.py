"""Finds, from a few pairs of rows, the columns that may have been computed per level of another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column

_PAIRS = 200  # of rows that share a level, on which columns are compared
_LEAST_PAIRS = 15
_MOST_USUAL_SHARE = 0.98  # a column with one value in more of its rows agrees within any key
_AGREEMENT = 0.99  # the share of pairs that must bear a pattern out


@dataclass(frozen=True)
class RepeatingKey:
    """A column whose levels repeat, with the numbers and dates that follow it."""

    name: str
    constant: list[str]  # the same in all rows of a level
    opposed: list[str]  # within a level, always move against the target


def find_keys(audited: AuditedTable) -> list[RepeatingKey]:
    """The columns whose levels repeat: declared groups first, then those with most levels, which leak most."""
    followers = [
        column
        for column in audited.features
        if not column.is_text and column.levels > 1 and column.counts.max() <= _MOST_USUAL_SHARE * len(column.codes)
    ]
    if not followers:
        return []
    names = np.array([column.name for column in followers])
    codes = np.column_stack([column.codes.astype(np.int32) for column in followers])
    outcomes = audited.outcomes(audited.target)
    keys = []
    for column in _candidates(audited):
        first, second = _pairs_in_one_level(column, audited.random())
        if len(first) < _LEAST_PAIRS:
            continue
        others = names != column.name
        constant = (codes[first[:_PAIRS]] == codes[second[:_PAIRS]]).mean(axis=0) >= _AGREEMENT
        opposed = np.any([_opposed(codes, outcome, first, second) for outcome in outcomes], axis=0)
        keys.append(RepeatingKey(column.name, names[constant & others].tolist(), names[opposed & others].tolist()))
    return keys


def _candidates(audited: AuditedTable) -> Iterator[Column]:
    columns = sorted(audited.columns.values(), key=lambda column: (column.name != audited.group, -column.levels))
    return (column for column in columns if column.levels > 1 and (not column.is_number or column.step == 1))


def _pairs_in_one_level(key: Column, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs of rows that share a level, as the first rows and the second ones."""
    shuffled = random.permutation(np.flatnonzero(key.present))
    rows = shuffled[np.argsort(key.codes[shuffled].astype(np.uint16), kind="stable")]  # 16 bits sort by radix
    starts = random.permutation(np.flatnonzero(key.codes[rows[1:]] == key.codes[rows[:-1]]))
    return rows[starts], rows[starts + 1]


def _opposed(codes: np.ndarray, outcome: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column of codes, whether it moves against the outcome from one row of a pair to the other."""
    differ = np.flatnonzero(outcome[first] != outcome[second])[:_PAIRS]
    if len(differ) < _LEAST_PAIRS:
        return np.zeros(codes.shape[1], dtype=bool)
    first, second = first[differ], second[differ]
    rises = np.sign(outcome[first] - outcome[second]).astype(np.int32)
    moves = (codes[first] - codes[second]) * rises[:, None]
    # Rounding can hide a move, but never reverses one.
    return ((moves > 0).mean(axis=0) <= 1 - _AGREEMENT) & ((moves < 0).mean(axis=0) >= 0.5)
