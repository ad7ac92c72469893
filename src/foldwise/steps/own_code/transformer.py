"""Any scikit-learn transformer as a step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.folds import cross_fit, folds_of
from foldwise.program.limits import check_whole
from foldwise.program.names import all_unused
from foldwise.program.operations import SCALAR, Type
from foldwise.program.sample import sample
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Step
from foldwise.program.target import refuse_labelled, target_of, weight_of
from foldwise.program.totals import ratio
from foldwise.program.values import Floats, Plain, Positions, take
from foldwise.steps.missing.number_sample import MAX_SAMPLE_ROWS
from foldwise.steps.own_code.foreign import naming_failures, refuse_batch_effects
from foldwise.steps.own_code.transform_kernels import (
    CrossFittedKernel,
    TransformerInput,
    TransformerKernel,
    stages,
    to_dense,
)

_AGREEMENT = 0.5  # the least cosine between a fold's output and the final one that shows they mean the same
_PROBE_ROWS = 1_000


class Transformer(Step):
    """Replaces the columns by the output of a scikit-learn transformer, fitted on a copy.

    It sees the target only if it is supervised, and then a training row is transformed by a copy that was fitted on the
    other folds. A feature selector is fitted once, and the columns that it rejects are dropped.

    An unset `random_state` gets the recipe's seed, and classes arrive as their positions in sorted order. Each fold's
    outputs take the sign of the final ones. Cross-fitting is refused with `time=`, on a column that was learned from
    the target, and where the folds' outputs differ in name or direction.

    Args:
        supervised: Whether it needs the target. By default, what its tags say.
        given_as: "numpy", "pandas" or "polars". A text vectorizer receives its one column as a list.
        max_rows: With more training rows than this, it is fitted on a seeded sample. One whose tags say that it
            learns nothing sees 1,000 rows.
        keep_original: Leaves the columns in place.

    Examples:
        >>> from sklearn.preprocessing import MaxAbsScaler
        >>> table = pl.DataFrame({"x": [-2, 4]})
        >>> features = fw.Recipe([fw.Transformer("x", MaxAbsScaler())]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'x': [-0.5, 1.0]}
    """

    columns: Columns
    estimator: Any
    supervised: bool | None = None
    given_as: Literal["numpy", "pandas", "polars"] = "numpy"
    max_rows: int = 1_000_000
    keep_original: bool = False

    def check(self) -> None:
        super().check()
        check_whole("max_rows", self.max_rows, 1, MAX_SAMPLE_ROWS)
        if not isinstance(self.estimator, BaseEstimator) or not hasattr(self.estimator, "transform"):
            raise FoldwiseError(f"it takes columns and then a scikit-learn transformer, not {self.estimator!r}")

    async def fit(self, scope: Scope) -> None:
        if not (columns := scope.select(self.columns, SCALAR)):
            return
        selects, supervised = hasattr(self.estimator, "get_support"), self.supervised
        if supervised is None:
            tagged = any(get_tags(stage).target_tags.required for stage in stages(self.estimator))
            supervised = tagged or (selects and scope.roles.target is not None)
        fold = await _fold(columns, scope) if supervised and not selects else None
        training = await self._training(columns, supervised, fold, scope)
        final = training.fitted()
        if selects:
            scope.drop(name for name, kept in zip(columns, final.estimator.get_support(), strict=True) if not kept)
            return
        final = _with_output_shape(final, training.probe_rows)
        outputs = final(*columns.values(), step=scope.step, width=final.width).picks()
        for position in final.texts:
            text = replace(final, only=position)
            outputs[position] = text(*columns.values(), step=scope.step, type=Type.TEXT)
        if fold is not None:
            by_fold = _by_fold(final, training, scope.roles.folds)
            held_out = by_fold(fold, *columns.values(), step=scope.step, width=final.width).picks()
            outputs = [cross_fit(*pair, supervised=True) for pair in zip(held_out, outputs, strict=True)]
        self._place(dict(zip(_names(final), outputs, strict=True)), list(columns), scope)

    async def _training(
        self, columns: Mapping[str, Expr], supervised: bool, fold: Expr | None, scope: Scope
    ) -> "_Training":
        target = await target_of(scope) if supervised else None
        weight = weight_of(scope) if target and has_fit_parameter(self.estimator, "sample_weight") else None
        roles = {"y": target.value if target else None, "sample_weight": weight, "fold": fold}
        wanted = {role: x for role, x in roles.items() if x is not None}
        learns = supervised or any(get_tags(stage).requires_fit for stage in stages(self.estimator))
        size = self.max_rows if learns else min(self.max_rows, _PROBE_ROWS)
        rows = await sample({f"x {name}": x for name, x in columns.items()} | wanted, size, scope)
        if target:
            labelled = np.flatnonzero(~np.isnan(rows["y"]))
            rows = {name: take(column, labelled) for name, column in rows.items()}
            rows["y"] = rows["y"].astype(np.intp) if target.classes else rows["y"]
        estimator = clone(self.estimator)
        unseeded = [name for name, x in estimator.get_params().items() if name.endswith("random_state") and x is None]
        estimator.set_params(**dict.fromkeys(unseeded, scope.roles.seed % 2**32))
        layout = TransformerInput(tuple(columns), tuple(x.type for x in columns.values()), self.given_as)
        labels = {role: rows.pop(role) for role in wanted}
        return _Training(estimator, layout, list(rows.values()), labels.pop("fold", None), labels)

    def _place(self, outputs: Mapping[str, Expr], names: list[str], scope: Scope) -> None:
        if self.keep_original:
            suffix = type(self.estimator).__name__.lower()
            scope.add({f"{name}_{suffix}" if name in names else name: x for name, x in outputs.items()})
        elif outputs.keys() == set(names):
            for name, x in outputs.items():
                scope.replace(name, x)
        else:
            scope.drop(names)
            scope.replace(names[0], outputs)


@dataclass(frozen=True, eq=False)
class _Training:
    estimator: Any
    layout: TransformerInput
    columns: list[Plain]
    folds: Floats | None
    labels: dict[str, Any]  # y and sample_weight, if the estimator is to see them

    @property
    def probe_rows(self) -> list[Plain]:
        count = len(self.columns[0])
        return [take(column, np.arange(0, count, count // _PROBE_ROWS + 1)) for column in self.columns]

    def fitted(self, rows: Positions | None = None) -> TransformerKernel:
        def chosen(column: Plain) -> Plain:
            return column if rows is None else take(column, rows)

        estimator, labels = clone(self.estimator), {role: chosen(x) for role, x in self.labels.items()}
        advice = "" if labels else " If it needs the target, pass supervised=True."
        with naming_failures(f"fitting {type(estimator).__name__}", advice), config_context(transform_output="default"):
            estimator.fit(self.layout.table([*map(chosen, self.columns)], estimator), labels.pop("y", None), **labels)
        return TransformerKernel(estimator, self.layout)


async def _fold(columns: Mapping[str, Expr], scope: Scope) -> Expr:
    if scope.roles.time is not None:
        raise FoldwiseError(
            "with time=, the earliest rows have no earlier labels for a supervised transformer to learn from. "
            "Use TargetEncode, or put the transformer in the pipeline after the recipe"
        )
    for name, x in columns.items():
        refuse_labelled(name, x)
    return (await folds_of(scope)).cell


def _with_output_shape(transform: TransformerKernel, probe_rows: list[Plain]) -> TransformerKernel:
    """The kernel with its width and its columns of text, as some training rows show them."""
    result = transform.raw(probe_rows)
    mixed = result.T if result.dtype.kind in "OU" else []
    texts = tuple(at for at, column in enumerate(mixed) if any(isinstance(value, str) for value in column))
    measured = TransformerKernel(transform.estimator, transform.layout, result.shape[1], texts)
    refuse_batch_effects(measured.description, partial(measured.batch, tables={}), probe_rows)
    return measured


def _by_fold(final: TransformerKernel, training: _Training, count: int) -> CrossFittedKernel:
    """A transformer for each fold. A projection's sign is arbitrary, so each is turned to match the final one."""
    if final.texts:
        raise FoldwiseError(f"{final.description} is supervised and gives text, but only numbers can be cross-fitted")
    expected = np.nan_to_num(to_dense(final.batch(training.probe_rows, {})))
    transforms, signs = [], []
    for fold in range(count):
        fitted = _with_output_shape(training.fitted(np.flatnonzero(training.folds != fold)), training.probe_rows)
        found = np.nan_to_num(to_dense(fitted.batch(training.probe_rows, {})))
        if _names(fitted) != _names(final) or (np.abs(cosines := _cosines(found, expected)) < _AGREEMENT).any():
            raise FoldwiseError(
                f"the outputs of {final.description} mean different things in different folds, so it cannot be "
                "cross-fitted. Ask for fewer components, or put it in the pipeline after the recipe"
            )
        transforms.append(fitted)
        signs.append(np.where(cosines < 0, -1.0, 1.0))
    return CrossFittedKernel(tuple(transforms), np.array(signs))


def _cosines(a: Floats, b: Floats) -> Floats:
    return ratio((a * b).sum(axis=0), np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0), empty=1.0)


def _names(transform: TransformerKernel) -> list[str]:
    estimator, inputs = transform.estimator, transform.layout.names
    try:
        names = [str(name) for name in estimator.get_feature_names_out(np.array(inputs, dtype=object))]
    except (AttributeError, ValueError):  # it cannot name its outputs
        names = list(inputs)
    if len(names) != transform.width:
        names = [f"{transform.description.lower()}{number}" for number in range(transform.width)]
    if hasattr(estimator, "vocabulary_"):
        names = [f"{inputs[0]}_{term}" for term in names]
    return all_unused(names)
