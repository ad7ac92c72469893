"""`save` and `load`: a fitted recipe, alone or with its model, as one file of plain data."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, overload

import polars as pl
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.models.info import ModelInfo, library_versions
from foldwise.models.model import Model
from foldwise.models.trees import Trees
from foldwise.recipe.recipe import Recipe
from foldwise.store.archive import MODEL, Damaged, read_archive, require, write_archive
from foldwise.store.calibration import calibration_parts, is_calibrator, restore_calibration
from foldwise.store.checks import check_model, check_recipe
from foldwise.store.classes import estimator_state, is_known, make_estimator, name_of
from foldwise.store.compiled import CompiledModel
from foldwise.store.decoding import decode_members
from foldwise.store.encoding import encode_members
from foldwise.store.unloaded import OptionalEstimator
from foldwise.store.version_1_cleaning import add_cleaning
from foldwise.store.version_1_scalings import add_scalings
from foldwise.tables.bind import bind, recipe_of

_Loaded = TypeVar("_Loaded")


def save(fitted: Recipe | Pipeline, path: str | os.PathLike[str]) -> None:
    """Writes a fitted recipe, or a fitted pipeline that starts with one, or a `CalibratedClassifierCV` of such a one.

    The recipe's `tables` and functions are left out.

    Examples:
        >>> import pathlib, tempfile
        >>> import foldwise as fw
        >>> path = pathlib.Path(tempfile.mkdtemp(), "model.fw")
        >>> fw.save(fw.Model.of(fw.Recipe([fw.Scale()])).fit({"x": [1, 2, 4], "y": [2, 4, 8]}, "y"), path)
        >>> fw.load(path, fw.Model).info_.rows
        3
    """
    try:
        if is_calibrator(fitted):
            check_is_fitted(fitted)
            members = encode_members(calibration_parts(fitted, _as_saved))
        else:
            saved = _as_saved(fitted)
            predicts = isinstance(saved, Model) and hasattr(saved, "outcome_")
            members = encode_members(saved, CompiledModel.of(saved) if predicts else None)
    except NotFittedError:
        raise FoldwiseError(f"Cannot save {path}: fit it first. An unfitted recipe is kept with to_code().") from None
    except FoldwiseError as error:
        raise FoldwiseError(f"Cannot save {path}: {error}") from None
    info = getattr(fitted, "info_", None)
    write_archive(members, path, asdict(info) if isinstance(info, ModelInfo) else {"libraries": library_versions()})


def _as_saved(fitted: Recipe | Pipeline) -> Recipe | Model:
    """A pipeline becomes a Model with its trees imported, after which an estimator that is not plain is optional."""
    check_is_fitted(recipe_of(fitted))
    check_is_fitted(fitted)
    if not isinstance(fitted, Pipeline):
        return fitted
    is_own = isinstance(fitted, Model) and is_known(name_of(type(fitted)))  # as a Forecaster is
    model = make_estimator(type(fitted) if is_own else Model, estimator_state(fitted) | {"memory": None})
    if not hasattr(model.estimator, "predict"):
        return model
    if isinstance(trees := model.predictor.stage, Trees):
        if not hasattr(model, "outcome_"):
            model.outcome_, model.labels_ = model.outcome, trees.classes
        model.trees_ = trees
        if not is_known(name_of(type(model.estimator))):
            model.steps = [*model.steps[:-1], (model.steps[-1][0], OptionalEstimator(model.estimator))]
    return model


@overload
def load(
    path: str | os.PathLike[str],
    *,
    tables: Mapping[str, Any] | None = None,
    trusted: Iterable[type | str] = (),
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Model | Recipe: ...


@overload
def load(
    path: str | os.PathLike[str],
    kind: type[_Loaded],
    *,
    tables: Mapping[str, Any] | None = None,
    trusted: Iterable[type | str] = (),
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> _Loaded: ...


def load(
    path: str | os.PathLike[str],
    kind: type = object,
    *,
    tables: Mapping[str, Any] | None = None,
    trusted: Iterable[type | str] = (),
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """Reads a `Recipe`, or a `Model` if a pipeline was saved. No code from the file is run.

    Args:
        path: A saved file, or a folder that `foldwise fit` wrote.
        kind: What the file must hold, such as `fw.Model`. A type checker then knows it too.
        tables: The tables that history steps read, by name, as for `fw.bind`.
        trusted: Classes, or their full names, that the file may use beyond those known to be plain data.
        functions: Your functions that the recipe calls, by name.

    Examples:
        >>> import pathlib, tempfile
        >>> import foldwise as fw
        >>> path = pathlib.Path(tempfile.mkdtemp(), "recipe.fw")
        >>> fw.save(fw.Recipe([fw.Impute()]).fit({"x": [1.0, 3.0]}), path)
        >>> fw.load(path, fw.Recipe).transform_one({"x": None}).tolist()
        [2.0]
    """
    loaded = _load(path, tables, trusted, functions or {})
    if not isinstance(loaded, kind):
        raise FoldwiseError(f"{path} holds a {type(loaded).__name__}, not a {kind.__name__}.")
    return loaded


def _load(
    path: str | os.PathLike[str],
    tables: Mapping[str, Any] | None,
    trusted: Iterable[type | str],
    functions: Mapping[str, Callable[..., Any]],
) -> Any:
    given = [trusted] if isinstance(trusted, str | type) else trusted
    by_name = {name_of(entry) if isinstance(entry, type) else entry: entry for entry in given}
    if Path(path).expanduser().is_dir():
        path = Path(path) / MODEL
    try:
        file = Path(path).expanduser().open("rb")
    except FileNotFoundError:
        from foldwise.io.addresses import without_password

        folder = Path(path).expanduser().parent
        neighbours = sorted(str(found) for pattern in ("*.fw", "*/*.fw") for found in folder.glob(pattern))
        shown = without_password(path)  # a database may have been given in the model's place
        raise FoldwiseError(f"There is no file {shown}.{did_you_mean(shown, neighbours)}") from None
    except OSError as error:
        raise FoldwiseError(f"Cannot load {path}: {error.strerror}.") from None
    try:
        with file:
            members, version = read_archive(file)
        loaded = decode_members(members, version, by_name, functions)
        if version == 1:
            add_cleaning(loaded)
            add_scalings(loaded)
        if isinstance(loaded, dict):
            return restore_calibration(loaded, lambda model: bind(_checked(model), tables))
        _checked(loaded)
    except FoldwiseError as error:
        raise FoldwiseError(f"Cannot load {path}: " + error.message) from error
    except (Exception, pl.exceptions.PanicException) as error:  # malformed data can trip any library in any way
        fault = error if isinstance(error, Damaged) else "its contents are malformed"
        raise FoldwiseError(f"Cannot load {path}, which is damaged or not a foldwise file: {fault}.") from error
    return bind(loaded, tables) if tables else loaded


def _checked(loaded: Any) -> Any:
    check_recipe(loaded.recipe if isinstance(loaded, Model) else loaded)
    if isinstance(loaded, Model):
        check_model(loaded)
        require(loaded.intervals_ is None or loaded.intervals_.is_sound(), "its intervals are malformed")
        if trees := getattr(loaded, "trees_", None):
            require(trees.is_sound(len(loaded.predictor.features.names)), "its trees are malformed")
    return loaded
