"""`reasons`: the columns that move each row's prediction most."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.engines.frames import to_polars, to_series, typed
from foldwise.errors import FoldwiseError, option
from foldwise.evaluate.perturbation import PerturbedRows, always
from foldwise.models.model import Model
from foldwise.models.outputs import streamed
from foldwise.models.profile import Profile
from foldwise.program.operations import Type
from foldwise.program.values import Floats, plain

_NO_EFFECT = 1e-9  # a smaller effect is rounding error
_LEAST_PROBABILITY = 1e-300  # keeps log odds finite


def reasons(model: Model, X: Any, count: int = 3, *, adverse: bool = False, higher_is_better: bool = False) -> Any:
    """The columns that move each row's prediction most, largest first.

    The result is a Polars frame of `reason_1`, `effect_1` and so on. A LazyFrame stays lazy.

    An effect is how far the prediction is from what it would be with that column at its training median or commonest
    level: in the target's units, or in log odds of the positive class, or with many classes of the predicted one.

    Args:
        adverse: Gives only what counts against the row, and null where a row has fewer such reasons. That is what
            makes the positive class likelier, or the number higher.
        higher_is_better: The positive class or a high number is the good outcome, so what lowers it is adverse.

    Examples:
        >>> table = pl.DataFrame({"rooms": [1, 2, 3, 4] * 15, "door": [1, 2, 3] * 20})
        >>> table = table.with_columns(rent=200.0 * pl.col("rooms") + 10.0 * pl.col("door"))
        >>> model = fw.Model.of(fw.Recipe([fw.Scale()])).fit(table, "rent")
        >>> fw.reasons(model, {"rooms": [1], "door": [3]})["reason_1"].to_list()
        ['rooms = 1']
    """
    if isinstance(X, pl.LazyFrame):
        return streamed(lambda rows: reasons(model, rows, count, adverse=adverse, higher_is_better=higher_is_better), X)
    if count < 1:
        raise FoldwiseError(f"The number of reasons must be at least 1, not {count}.")
    if higher_is_better and not adverse:
        raise FoldwiseError(option("higher_is_better", True) + " is only for " + option("adverse", True) + ".")
    if adverse and model.outcome.task == "multiclass":
        raise FoldwiseError(
            "With many classes no reason is adverse. Fit one against the rest, with " + option("positive") + "."
        )
    frame = to_polars(X)
    profiles = [found for found in profiles_of(model) if found.column.name != model.recipe.time]
    ranks = range(1, min(count, len(profiles)) + 1)
    if frame.is_empty() or not profiles:
        kinds = {"reason": pl.String, "effect": pl.Float64}
        return pl.DataFrame(schema={f"{kind}_{rank}": dtype for rank in ranks for kind, dtype in kinds.items()})
    perturbed = PerturbedRows(model, frame)
    effects = np.column_stack([_effect(perturbed, profile) for profile in profiles])
    if adverse:
        effects = np.minimum(effects, 0) if higher_is_better else np.maximum(effects, 0)
    largest = np.argsort(-np.abs(effects), axis=1, kind="stable")
    texts, rows = pl.concat([_described(perturbed, profile) for profile in profiles]), np.arange(frame.height)
    columns = []
    for rank, chosen in zip(ranks, largest.T, strict=False):
        effect = effects[rows, chosen]
        reason, has_no_effect = texts.gather(chosen * frame.height + rows), pl.Series(np.abs(effect) < _NO_EFFECT)
        pair = reason.alias(f"reason_{rank}"), pl.Series(f"effect_{rank}", effect)
        columns += [column.set(has_no_effect, None) for column in pair]
    return pl.DataFrame(columns)


def profiles_of(model: Any) -> tuple[Profile, ...]:
    """A fitted model's profile of each input column. A model without them is refused."""
    if not hasattr(model, "profile_"):
        raise FoldwiseError("This needs a record of the training columns, which fw.Model.of(...).fit(X, y) keeps.")
    return model.profile_


def _effect(perturbed: PerturbedRows, profile: Profile) -> Floats:
    """How far each row's prediction is from what it would be with the column at its typical value."""
    predicted = perturbed.predicted
    otherwise = perturbed.changed([profile.column.name], always(profile.typical, len(predicted)))
    if predicted.ndim == 1:
        return predicted - otherwise
    judged = 1 if predicted.shape[1] == 2 else predicted.argmax(axis=1)[:, None]
    is_judged = np.arange(predicted.shape[1]) == judged
    return _log_odds(predicted, is_judged) - _log_odds(otherwise, is_judged)


def _log_odds(probabilities: Floats, is_judged: np.ndarray) -> Floats:
    own, rest = (np.maximum((probabilities * side).sum(axis=1), _LEAST_PROBABILITY) for side in (is_judged, ~is_judged))
    return np.log(own) - np.log(rest)


def _described(perturbed: PerturbedRows, profile: Profile) -> pl.Series:
    """Each row's value of the column as a reason, such as "rooms = 1"."""
    column = profile.column
    values = to_series(typed(plain(perturbed.values(column)), column.type))
    texts = (values == 1 if column.type is Type.BOOLEAN else values).cast(pl.String)
    if column.type is not Type.TEXT:
        texts = texts.str.replace(r"( 00:00:00)?\.0+(\+00:00)?$", "")
    return f"{column.name} = " + texts.fill_null("missing")
