"""Choosing among cross-validated candidates, and a score that allows for having chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from foldwise.evaluate.validation import mean_and_error
from foldwise.program.values import Floats

_BEYOND_DOUBT = 2  # standard errors
_MARGIN_AMONG_USELESS = 3  # standard errors
_LEAST_FOLDS = 3  # to choose on all folds but one, and still have a standard error


def paired_difference(scores: Floats, others: Floats) -> tuple[float, float]:
    """The mean difference of two candidates' scores on the same folds, and its plain standard error.

    It is not widened as a score's is, since the choice is for these training rows and not for any others.
    """
    return mean_and_error(scores - others, widened=False)


@dataclass(frozen=True)
class Contest:
    """The rule that recommends the simplest candidate which no other is shown to beat.

    Attributes:
        scores: Each candidate's scores by fold, from the simplest candidate to the most complex.
        constant: The scores of a constant prediction.
        sign: 1 if a higher score is better, and otherwise -1.
    """

    scores: Mapping[str, Floats]
    constant: Floats
    sign: float

    @property
    def ranking(self) -> list[str]:
        """The candidates from the best mean score to the worst."""
        return sorted(self.scores, key=lambda name: -self.sign * mean_and_error(self.scores[name])[0])

    @property
    def beats_constant(self) -> bool:
        """Whether the best candidate has learned something, beyond doubt."""
        gain, error = mean_and_error(self.scores[self.ranking[0]] - self.constant)
        return self.sign * gain > _BEYOND_DOUBT * error

    @property
    def within_noise(self) -> list[str]:
        """The best candidate, and those after it up to the first that is behind by more than noise.

        Noise is the paired difference's standard error, or the best's own if that is less, so that being erratic earns
        no slack. Where nothing beats a constant, any lead is likely to be luck, and must be several times the noise.
        """
        ranking, margin = self.ranking, 1 if self.beats_constant else _MARGIN_AMONG_USELESS
        best = self.scores[ranking[0]]
        for rank, name in enumerate(ranking):
            lead, error = paired_difference(best, self.scores[name])
            if self.sign * lead > margin * min(error, mean_and_error(best, widened=False)[1]):
                return ranking[:rank]
        return ranking

    @property
    def recommended(self) -> str:
        """The simplest candidate within noise of the best."""
        close = self.within_noise
        return next(name for name in self.scores if name in close)

    def scores_after_choosing(self, name: str) -> Floats:
        """A chosen candidate's scores, or if they are worse, each fold's for the one that the other folds choose.

        The winner of a close race was partly lucky, and a fold that had no say in the choice does not share its luck.
        """
        own = self.scores[name]
        if np.isfinite(own).sum() < _LEAST_FOLDS:
            return own
        nested = np.array([self.scores[self._without(fold).recommended][fold] for fold in range(len(own))])
        return nested if self.sign * mean_and_error(nested - own)[0] < 0 else own

    def _without(self, fold: int) -> "Contest":
        scores = {name: np.delete(by_fold, fold) for name, by_fold in self.scores.items()}
        return replace(self, scores=scores, constant=np.delete(self.constant, fold))
