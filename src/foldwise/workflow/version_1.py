"""Run folders of release 0.1, which saved their options in groups and locked rows by position."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.evaluate.holdout import Holdout
from foldwise.evaluate.row_keys import Mask
from foldwise.evaluate.row_locking import RowLocker, short_digest
from foldwise.program.values import label

_SEED = 20_240_229
_GROUPS = ("problem", "plan", "tables", "timing", "reading")


def upgraded_settings(saved: dict[str, Any]) -> dict[str, Any]:
    """The settings in today's form. `digest` covers the training file and the test file together."""
    if "options" in saved:
        return saved
    options = {name: value for group in _GROUPS for name, value in saved[group].items()}
    kept = {name: saved[name] for name in ("folder", "digest", "fingerprint")}
    return {"options": {"data": saved["data"], **options}, "locked_by_position": True, **kept}


class _PositionLocker(RowLocker):
    """Shuffles the rows or groups, and locks every so many."""

    def draw(self, share: float) -> Mask:
        units = self.roles.units(self.frame)
        return (np.random.default_rng(_SEED).permutation(units.max() + 1) % round(1 / share) == 0)[units]

    def zone(self, times: pl.Series) -> str:
        return "UTC"

    def fingerprint(self, locked: Mask) -> str:
        return short_digest(map(label, self.labels.filter(locked)))


class PositionHoldout(Holdout):
    """Locks the very rows that release 0.1 did."""

    _locker_class = _PositionLocker
