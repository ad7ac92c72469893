"""Sentences on what a fit's predictions estimate, and on how held-out rows corrected them."""

from collections.abc import Iterator

import numpy as np

from foldwise.errors import option
from foldwise.evaluate.result import formatted
from foldwise.evaluate.validation import Validation
from foldwise.models.glm import GeneralisedRidge
from foldwise.models.model import Model
from foldwise.program.objectives import SquaredError, Tweedie

_TOTALS_TOLERANCE = 0.05  # the share by which the predictions' total may be off without a note
_SHOWN_ROWS = 5_000  # whose intervals are measured
# A power of the exposure gets a note if it is this far from 1, and this many standard errors from it.
_POWER_TOLERANCE = 0.2
_CHANCE_DEVIATIONS = 4
_MANY_ZEROS = 0.3  # as a share of the rows


def prediction_notes(model: Model, validation: Validation) -> Iterator[str]:
    """What a user should know about the model's numbers, beyond its score."""
    target, examples = model.outcome, validation.examples
    if target.exposure:
        yield f"Each prediction is a rate times the row's {target.exposure!r}. Set that to 1 for the rate."
        if isinstance(target.objective, Tweedie) and (power := _exposure_power(validation)) is not None:
            yield (
                f"The target grows as {target.exposure!r} to the power {power:.2f}, not in proportion to it. "
                "Add a copy of that column as a feature, or leave out " + option("exposure") + "."
            )
    if model.calibration_ is not None:
        yield f"Probabilities were recalibrated, which lowered the held-out log loss by {model.calibration_.gain:.1%}."
    if model.intervals_ is not None:
        bounds = model.predictions(examples.sample(_SHOWN_ROWS).frame)
        narrow, wide = (formatted(float(x), 3) for x in np.quantile(bounds["upper"] - bounds["lower"], [0.05, 0.95]))
        widths = narrow if narrow == wide else f"from {narrow} to {wide}"
        yield f"Columns lower and upper should hold {model.interval:.0%} of new rows. Most intervals are {widths} wide."
    if target.transform and isinstance(target.objective, SquaredError) and not model.estimate_mean:
        held_out, predicted = validation.out_of_fold
        share = (predicted @ held_out.weights) / (held_out.y @ held_out.weights)
        if abs(share - 1) > _TOTALS_TOLERANCE:
            remedy = option("estimate_mean", True)
            yield f"Predictions are typical values, and total {share:.0%} of the truth. For means, pass " + remedy + "."
    zeros = np.mean(examples.y == 0)
    if target.non_negative and zeros >= _MANY_ZEROS and not (target.objective_name or target.transform):
        suited = option("objective", "tweedie" if (examples.y % 1).any() else "poisson")
        yield f"The target is 0 in {zeros:.0%} of rows and never negative, which " + suited + " may suit."


def _exposure_power(validation: Validation) -> float | None:
    """The power of the exposure that the held-out rows follow, if it is clearly not 1."""
    held_out, predicted = validation.out_of_fold
    if not (predicted > 0).all():
        return None
    weights, logs = predicted * held_out.weights, np.log(held_out.exposures)
    terms = (held_out.y - predicted) * held_out.weights * (logs - np.average(logs, weights=weights))
    if abs(terms.sum()) <= _CHANCE_DEVIATIONS * np.linalg.norm(terms):  # a score test
        return None
    excess = GeneralisedRidge("poisson", alpha=0).fit(logs[:, None], held_out.y / predicted, weights).coef_.item()
    return 1 + excess if abs(excess) > _POWER_TOLERANCE else None
