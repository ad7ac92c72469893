"""What a model keeps from its training rows, so that `check` can tell how later rows differ."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame
from foldwise.engines.history.kernels import HistoryKernel
from foldwise.models.examples import Examples
from foldwise.models.info import training_info
from foldwise.models.profile import Profile, codes_of
from foldwise.program.expression import Expr
from foldwise.program.node import Input, inputs_of, walk
from foldwise.program.operations import Type
from foldwise.program.scope import Lineage
from foldwise.program.values import Floats
from foldwise.recipe.fitted import Fitted

if TYPE_CHECKING:
    from foldwise.models.model import Model

_SAMPLE_ROWS = 2_000  # gives a share to within 0.01, and costs a slow estimator little
_MOST_WATCHED = 500  # computed values that get a profile
_PROBES = 64  # training rows whose predictions are kept
# What is learned for each of more levels than this fits the training rows better than any others.
_FEW_LEVELS = 50


def record_training(model: "Model", examples: Examples) -> None:
    """Gives a fitted model its `info_`, and profiles of its inputs, computed features and predictions."""
    recipe, program = model.recipe, model.predictor.features
    batch, codes = Batch.of(open_frame(examples.frame), {}), codes_of(program)
    profiles = tuple(Profile.of(column, batch, column.name in codes) for column in program.inputs)
    sample = examples.sample(_SAMPLE_ROWS).frame
    computed: tuple[Profile, ...] = ()
    sums = probes = None
    # A step or an estimator may refuse, as new rows, some of those that it was trained on.
    with suppress(ValueError):
        batch = Batch.of(open_frame(sample), recipe.tables_)
        by_name = {name: value for value, name in _watched(recipe.fitted_).items()}  # a blend may read a value twice
        watched = list(by_name.items())[:_MOST_WATCHED]
        computed = tuple(Profile.of(Input(name, _type_of(x)), batch, False, x) for name, x in watched)
        predicted = model.predict_raw(sample).reshape(sample.height, -1)
        sums, probes = prediction_sums(predicted), predicted[:: math.ceil(sample.height / _PROBES), -1].copy()
    info = training_info(recipe, model.estimator, examples.frame)
    # Past `__setattr__`, which would throw away the predictor that has just been built.
    model.__dict__.update(profile_=profiles, feature_profile_=computed, info_=info)
    model.__dict__.update(prediction_sums_=sums, training_predictions_=probes)


def prediction_sums(predicted: Floats) -> Floats:
    """The count, the sum and the sum of squares of the predicted number, or of each class's probability."""
    predicted = predicted.reshape(len(predicted), -1)
    return np.array([np.isfinite(predicted).sum(axis=0), np.nansum(predicted, axis=0), np.nansum(predicted**2, axis=0)])


def holds_training_rows(model: "Model", predicted: Floats) -> bool:
    """Whether the rows behind these predictions include the training rows, which no model keeps.

    A prediction stands for its row. Where values are so few that nearly every kept one recurs by chance, most recur
    many times, and not just once.
    """
    if (probes := getattr(model, "training_predictions_", None)) is None:
        return False
    values, margin = np.sort(predicted.reshape(len(predicted), -1)[:, -1]), np.abs(probes) * 1e-12
    matches = values.searchsorted(probes + margin, "right") - values.searchsorted(probes - margin, "left")
    return bool(np.mean(matches > 0) >= 0.9 and np.mean(matches == 1) >= 0.45)


def reads_history(value: Expr) -> bool:
    """Whether a value is computed from a related table."""
    return any(map(_is_history, walk([value])))


def _watched(fitted: Fitted) -> dict[Expr, str]:
    """The computed values that can shift while every input column looks as it did, each with its name."""
    program = fitted.program
    watched: dict[Expr, str] = {}
    for start, _, output in program.layout:
        for position, value in enumerate(_columns_of(output), start):
            nodes = walk([value], stop=_is_history)
            history = list(filter(_is_history, nodes))
            own_inputs = [node for node in nodes if node.op == "input"]
            if len(history) == 1 and not own_inputs and (source := history[0]).type is not Type.BLOCK:
                # As the table gave it, before any step filled its nulls or changed its units.
                watched.setdefault(source, _name_of(source, fitted.lineage[position]) or program.names[position])
            elif value.type is not Type.BLOCK and _says_more_than_its_inputs(value, nodes):
                watched.setdefault(value, program.names[position])
    return watched


def _columns_of(output: Expr) -> Iterator[Expr]:
    """Each column of a history step's block. Any other output is given whole."""
    if output.op == "columns" and _is_history(block := output.args[0]):
        yield from (block.picks()[index] for index in output.params["indices"])
    else:
        yield from output.picks() if output.type is Type.BLOCK and _is_history(output) else [output]


def _is_history(node: Expr) -> bool:
    kernel = node.args[0] if node.op == "pick" else node
    return isinstance(kernel.params.get("kernel"), HistoryKernel)


def _says_more_than_its_inputs(value: Expr, nodes: Sequence[Expr]) -> bool:
    """Whether it reads history, several columns or free text, and is neither of the calendar nor of rare levels."""
    lookups = [len(node.params["levels"]) for node in nodes if node.op == "locate"]
    if any(node.op in ("date_part", "local_time") for node in nodes) or max(lookups, default=0) > _FEW_LEVELS:
        return False
    measures_text = any(node.op in ("length", "count_matches", "contains", "to_number") for node in nodes)
    return measures_text or len(inputs_of([value])) > 1 or reads_history(value)


def _name_of(source: Expr, lineage: Lineage) -> str | None:
    """What a history step called its value, which is the name that the next step read."""
    step = (source.args[0] if source.op == "pick" else source).params["step"]
    after = max((position + 1 for position, (name, _) in enumerate(lineage) if name == step), default=len(lineage))
    return lineage[after][1] if after < len(lineage) else None


def _type_of(value: Expr) -> Type:
    return Type.NUMBER if value.type in (None, Type.CATEGORY) else value.type
