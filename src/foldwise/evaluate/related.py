"""Finding columns that carry the same information, so that shuffling one alone would hide that it matters."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from foldwise.evaluate.column_bins import ColumnBins
from foldwise.program.row_samples import random_rows
from foldwise.program.values import Floats

_RELATED = 0.9  # the least association between every two members of a group
_ROWS = 2_000  # on which it is measured
_LEAST_ROWS = 30  # in fewer, any two columns may look alike
_RANGES = 64  # into which a column of numbers is cut
_LEVELS = 30  # of a column of text, that get a bin of their own


def related_columns(frame: pl.DataFrame, names: Sequence[str]) -> list[list[str]]:
    """The columns in groups that carry the same information. Each is in exactly one, and most are alone."""
    if len(names) < 2 or frame.height < _LEAST_ROWS:
        return [[name] for name in names]
    sample = frame[random_rows(frame.height, _ROWS)]
    bins = [ColumnBins.of(sample[name], _RANGES, _LEVELS) for name in names]
    association = _rank_correlation(bins)
    unordered = [position for position, found in enumerate(bins) if not found.is_ordered]
    if unordered:
        association[unordered] = _mutual_dependence(bins, unordered)
        association[:, unordered] = association[unordered].T
    distance = squareform(np.clip(1 - association, 0, 1), checks=False)
    clusters = fcluster(linkage(distance, "complete"), 1 - _RELATED, "distance")
    return [[names[position] for position in np.flatnonzero(clusters == k).tolist()] for k in dict.fromkeys(clusters)]


def _rank_correlation(bins: Sequence[ColumnBins]) -> Floats:
    """The size of each pair of columns' rank correlation, with nulls ranked in the middle."""
    ranks = np.zeros((len(bins), len(bins[0].codes)))
    for row, found in zip(ranks, bins, strict=True):
        counts = found.sums()[:-1]
        centred = np.cumsum(counts) - counts / 2 - counts.sum() / 2
        row[:] = np.append(centred, 0)[found.codes]
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-300)
    return np.abs(ranks @ ranks.T)


def _mutual_dependence(bins: Sequence[ColumnBins], chosen: Sequence[int]) -> Floats:
    """For each chosen column and every column, the share of the richer one's entropy that the other holds."""
    height, starts = len(bins[0].codes), np.cumsum([0, *(len(found.labels) for found in bins)])
    owner = np.repeat(np.arange(len(bins)), np.diff(starts))
    columns = np.column_stack([found.codes + start for found, start in zip(bins, starts, strict=False)]).ravel()
    indicators = sp.csr_matrix(
        (np.ones(len(columns)), columns, np.arange(height + 1) * len(bins)), (height, starts[-1])
    )
    alone = np.bincount(owner, _entropy_terms(np.bincount(columns, minlength=starts[-1]) / height))
    by_column = indicators.T.tocsr()
    rows = []
    for position in chosen:
        joint = by_column[starts[position] : starts[position + 1]] @ indicators
        together = np.bincount(owner[joint.indices], _entropy_terms(joint.data / height), len(bins))
        rows.append((alone + alone[position] - together) / np.maximum(alone, max(alone[position], 1e-300)))
    return np.array(rows)


def _entropy_terms(shares: Floats) -> Floats:
    return -shares * np.log(np.maximum(shares, 1e-300))
