"""Small statistics that several checks use."""

from dataclasses import dataclass

import numpy as np

# No verdict rests on a pattern that chance would produce more often than about once in e**20 (500 million) tries.
LEAST_SURPRISE = 20.0


def generator(seed: int) -> np.random.Generator:
    """A stream of its own: a table simulated from the same seed must not line up with the audit's draws."""
    return np.random.default_rng([seed, *b"audit"])


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's, over the rows where both are present; 0 if either is constant."""
    both = ~(np.isnan(a) | np.isnan(b))
    if not both.any():
        return 0.0
    a, b = a[both] - a[both].mean(), b[both] - b[both].mean()
    scale = np.sqrt(a @ a) * np.sqrt(b @ b)
    return float(a @ b / scale) if scale else 0.0


def group_means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def information(labels: np.ndarray) -> float:
    """The surprise, in nats, of guessing every one of these labels from their frequencies alone."""
    counts = np.bincount(labels)
    counts = counts[counts > 0]
    return float(-(counts * np.log(counts / len(labels))).sum())


def explained_share(codes: np.ndarray, values: np.ndarray) -> float:
    """The share of variance between levels, less what chance gives that many levels; 0 unless beyond chance."""
    rows, levels = len(codes), np.count_nonzero(np.bincount(codes))
    if rows < 2 * levels or not values.var():
        return 0.0
    share = group_means(codes, values)[codes].var() / values.var()
    if share * rows < levels + 2 * np.sqrt(levels * LEAST_SURPRISE) + 2 * LEAST_SURPRISE:
        return 0.0
    return float(1 - (1 - share) * (rows - 1) / (rows - levels))


@dataclass(frozen=True)
class Match:
    """How well a rule recovers class labels. Each error is 0 for a perfect rule and 1 for a constant guess."""

    right: int
    rows: int
    error: float
    balanced_error: float
    surprise: float

    def __str__(self) -> str:
        return f"{self.right:,} of {self.rows:,} rows"


def match(guesses: np.ndarray, labels: np.ndarray, choices: float) -> Match:
    """`choices` is the number of nats that were spent on choosing the rule."""
    counts = np.bincount(labels)
    classes, rows = np.count_nonzero(counts), len(labels)
    wrong = guesses != labels
    if classes < 2:
        return Match(rows - int(wrong.sum()), rows, 1.0, 1.0, 0.0)
    return Match(
        right=rows - int(wrong.sum()),
        rows=rows,
        error=wrong.sum() / (rows - counts.max()),
        balanced_error=group_means(labels, wrong).sum() / (classes - 1),
        surprise=information(labels) - information(wrong.astype(int)) - wrong.sum() * np.log(classes - 1) - choices,
    )


def best_cuts(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Match]:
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
    return edges, match(classes[np.searchsorted(edges, values)], labels, len(cuts) * np.log(len(ends)))
