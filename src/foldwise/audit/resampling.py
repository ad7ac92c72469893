"""Rows that were copied or interpolated, and so end up on both sides of a split."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.audit.audited_table import MOST_CLASSES, AuditedTable
from foldwise.audit.findings import Finding

_LEAST_ROWS = 30  # of a class or a table, for a share of them to mean anything
_LEAST_SHARE = 0.2  # of a class's rows, that resampling must have made
_LOPSIDED = 4  # how many times commoner copies must be in one class than in the rest
_BEYOND_CHANCE = 0.02  # the share of test rows with a twin, above twice what chance gives
_LEAST_Z = 5  # standard errors by which test rows must have more twins than training rows do
# These bound the search for rows that lie on a line through two of their neighbours.
_QUERIES = 100
_NEIGHBOURS = 28
_MOST_COORDINATES = 30
_MOST_CLASSES_TO_SEARCH = 5
_MOST_POOL_ROWS = 50_000

_FIX = "Split first and resample only the training rows, or weight the classes instead."


def resampled_rows(audited: AuditedTable, test: pl.DataFrame | None) -> Iterator[Finding]:
    """Finds rows that were oversampled, and test rows that have twins in training."""
    names = [column.name for column in audited.features]
    if not names or audited.frame.height < _LEAST_ROWS:
        return
    hashes = audited.frame.select(names).hash_rows()
    repeated = hashes.is_duplicated().to_numpy()
    if test is not None:
        schema = audited.frame.select(names).schema
        is_comparable = set(names).issubset(test.columns) and test.height >= _LEAST_ROWS
        test = test.select(names).cast(schema, strict=False) if is_comparable else None
    seen = None if test is None else test.hash_rows().is_in(hashes.implode()).to_numpy()
    oversampled = []
    if audited.has_classes and audited.target.levels <= MOST_CLASSES:
        oversampled = [*_copied_class(audited, repeated, seen), *_interpolated_class(audited, test)]
    yield from oversampled
    if seen is not None and not oversampled:
        yield from _duplicates(audited, repeated, seen)


def _finding(evidence: str, crosses: bool) -> Finding:
    consequence = "Test rows are among them." if crosses else "Cross-validation on this table would split them."
    return Finding((), "oversampling", "leak" if crosses else "suspect", f"{evidence} {consequence}", _FIX)


def _copied_class(audited: AuditedTable, repeated: np.ndarray, seen: np.ndarray | None) -> Iterator[Finding]:
    target = audited.whole_target
    large = np.flatnonzero(target.counts >= _LEAST_ROWS)
    if len(large) < 2:
        return
    shares = np.bincount(target.codes, repeated)[large] / target.counts[large]
    if shares.max() >= max(2 * _LEAST_SHARE, _LOPSIDED * shares.min()):
        evidence = (
            f"{shares.max():.0%} of the rows of class {target.show_level(large[shares.argmax()])} have an exact "
            f"twin, against {shares.min():.0%} of class {target.show_level(large[shares.argmin()])}."
        )
        yield _finding(evidence, seen is not None and seen.mean() >= repeated.mean() / 2)


def _duplicates(audited: AuditedTable, repeated: np.ndarray, seen: np.ndarray) -> Iterator[Finding]:
    """Finds test rows that have a twin in training more often than training rows do, or than chance gives."""
    among_training, share = repeated.mean(), seen.mean()
    error = np.sqrt(share * (1 - share) * (1 / len(seen) + 2 / len(repeated)))
    evidence = f"{seen.sum():,} of {len(seen):,} test rows ({share:.1%}) are also training rows"
    if share - among_training > _LEAST_Z * error:
        evidence += f", though only {among_training:.1%} of training rows have a twin."
        yield Finding((), "duplicates", "leak", evidence, "Remove the copies from one side.")
        return
    names = [column.name for column in audited.features]
    shuffled = audited.frame.select(pl.col(name).shuffle(audited.seed + n) for n, name in enumerate(names))
    chance = shuffled.hash_rows().is_duplicated().to_numpy().mean()
    if share > 2 * chance + _BEYOND_CHANCE:
        evidence += f"; independent columns would give {chance:.1%}."
        yield Finding((), "duplicates", "suspect", evidence, "If twins are one record, remove them before splitting.")


def _interpolated_class(audited: AuditedTable, test: pl.DataFrame | None) -> Iterator[Finding]:
    """Finds a class that SMOTE or its kin enlarged, since they put each new row on the line between two others."""
    columns = [c for c in audited.numbers if c.series.dtype.is_float() and c.step < 1 and c.levels >= _LEAST_ROWS]
    names = [c.name for c in columns if audited.frame[c.name].dtype.is_float()][:_MOST_COORDINATES]
    target = audited.whole_target
    large = np.flatnonzero(target.counts >= _LEAST_ROWS)[:_MOST_CLASSES_TO_SEARCH]
    if len(names) < 3 or len(large) < 2:
        return
    scale = np.array([np.nanstd(audited.columns[name].values) for name in names])

    def points(frame: pl.DataFrame) -> np.ndarray:
        values = frame.select(names).to_numpy().astype(float) / scale
        return values[np.isfinite(values).all(axis=1)]

    random = audited.random()
    pools = [points(audited.frame.select(names).filter(target.codes == code).head(_MOST_POOL_ROWS)) for code in large]
    shares = np.array([_share_on_a_line(pool, pool, random) for pool in pools])
    if shares.max() >= max(_LEAST_SHARE, _LOPSIDED * shares.min()):
        evidence = (
            f"{shares.max():.0%} of the rows tried from class {target.show_level(large[shares.argmax()])} lie on a "
            "straight line through two others, as interpolated rows do."
        )
        crosses = test is not None and _share_on_a_line(points(test), pools[shares.argmax()], random) >= 0.05
        yield _finding(evidence, crosses)


def _share_on_a_line(queries: np.ndarray, pool: np.ndarray, random: np.random.Generator) -> float:
    """The share of some of the queries that lie on a straight line through two of their neighbours in the pool."""
    if len(pool) <= _NEIGHBOURS or not len(queries):
        return 0.0
    queries = queries[random.permutation(len(queries))[:_QUERIES]]
    distances = (pool**2).sum(axis=1) - 2 * queries @ pool.T
    steps = pool[np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]] - queries[:, None]
    lengths = np.linalg.norm(steps, axis=2)
    # Rounded values line up by accident in one or two coordinates, and twins always do.
    directions = np.where(((steps != 0).sum(axis=2) >= 3)[..., None], steps / lengths[..., None], 0)
    aligned = np.abs(directions @ directions.transpose(0, 2, 1)) > 1 - 1e-8
    distinct = np.abs(lengths[:, :, None] - lengths[:, None]) > 1e-9
    return float((aligned & distinct).any(axis=(1, 2)).mean())
