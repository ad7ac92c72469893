"""Samples of rows that are in memory. A step, whose rows may be anywhere, awaits a `Sample` instead."""

import numpy as np

from foldwise.program.values import Positions


def random_rows(count: int, most: int, seed: int = 0) -> Positions:
    """The ascending positions of at most `most` of `count` rows, drawn at random."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))


def spaced_rows(count: int, most: int) -> Positions:
    """The ascending positions of at most `most` of `count` rows, evenly spaced."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(np.intp)
