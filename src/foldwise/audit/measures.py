"""Small statistics that several checks use."""

from dataclasses import dataclass

import numpy as np

# No verdict rests on a pattern that chance would produce more often than about once in e**20 (500 million) tries.
LEAST_SIGNIFICANCE = 20.0


def audit_generator(seed: int) -> np.random.Generator:
    """A random generator of the audit's own, which a table simulated from the same seed cannot line up with."""
    return np.random.default_rng([seed, *b"audit"])


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's correlation over the rows where both are present, or 0 if either is constant."""
    both = ~(np.isnan(a) | np.isnan(b))
    if not both.any():
        return 0.0
    a, b = a[both] - a[both].mean(), b[both] - b[both].mean()
    scale = np.sqrt(a @ a) * np.sqrt(b @ b)
    return float(a @ b / scale) if scale else 0.0


def group_means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the values at each code."""
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def total_entropy(labels: np.ndarray) -> float:
    """The entropy of these labels' frequencies, in nats, times their number."""
    counts = np.bincount(labels)
    counts = counts[counts > 0]
    return float(-(counts * np.log(counts / len(labels))).sum())


def explained_share(codes: np.ndarray, values: np.ndarray) -> float:
    """The share of variance between levels, less what chance gives that many levels; 0 unless beyond chance."""
    rows, levels = len(codes), np.count_nonzero(np.bincount(codes))
    if rows < 2 * levels or not values.var():
        return 0.0
    share = group_means(codes, values)[codes].var() / values.var()
    if share * rows < levels + 2 * np.sqrt(levels * LEAST_SIGNIFICANCE) + 2 * LEAST_SIGNIFICANCE:
        return 0.0
    return float(1 - (1 - share) * (rows - 1) / (rows - levels))


@dataclass(frozen=True)
class ClassRecovery:
    """How well a rule recovers class labels.

    Each error is 0 for a perfect rule and 1 for a constant guess. `significance` is about minus the log of its p-value.
    """

    right: int
    rows: int
    error: float
    balanced_error: float
    significance: float

    def __str__(self) -> str:
        return f"{self.right:,} of {self.rows:,} rows"


def class_recovery(guesses: np.ndarray, labels: np.ndarray, choices: float) -> ClassRecovery:
    """How well guesses recover the labels. `choices` is the log of the number of rules that were tried."""
    counts = np.bincount(labels)
    classes, rows = np.count_nonzero(counts), len(labels)
    wrong = guesses != labels
    if classes < 2:
        return ClassRecovery(rows - int(wrong.sum()), rows, 1.0, 1.0, 0.0)
    # The nats that the rule saves: those of the labels, less those to say which guesses are wrong and what they are.
    saved = total_entropy(labels) - total_entropy(wrong.astype(int)) - wrong.sum() * np.log(classes - 1)
    return ClassRecovery(
        right=rows - int(wrong.sum()),
        rows=rows,
        error=wrong.sum() / (rows - counts.max()),
        balanced_error=group_means(labels, wrong).sum() / (classes - 1),
        significance=saved - choices,
    )


def best_cuts(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ClassRecovery]:
    """Gives each class one interval of the values. Returns the upper ends of all but the last, and the match."""
    order = np.argsort(values)
    values, labels = values[order], labels[order]
    counts = np.bincount(labels)
    classes = np.flatnonzero(counts)
    classes = classes[np.argsort(group_means(labels, np.arange(len(labels), dtype=float))[classes])]
    ends = np.flatnonzero(np.r_[values[1:] != values[:-1], True])
    shares = (np.cumsum(labels == label)[ends] / counts[label] for label in classes)
    cuts = []
    below = next(shares)
    for above in shares:
        cuts.append(values[ends[np.argmax(below - above)]])
        below = above
    edges = np.sort(cuts)
    return edges, class_recovery(classes[np.searchsorted(edges, values)], labels, len(cuts) * np.log(len(ends)))
