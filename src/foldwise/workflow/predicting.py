"""The jobs that use a saved model: predict, transform, check and sql."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from foldwise.atomic import replacing
from foldwise.errors import FoldwiseError, listed, option
from foldwise.io import ExpectedSchema, scan_errors, scan_table, write_table
from foldwise.io.reading import notices
from foldwise.models.model import Model
from foldwise.models.outputs import beside, streamed
from foldwise.report.contents import Contents
from foldwise.tables.bind import recipe_of
from foldwise.workflow import new_rows
from foldwise.workflow.arguments import run_python
from foldwise.workflow.model_file import load_with_schema
from foldwise.workflow.options import File, LoadOptions, Names, PredictOptions, as_list
from foldwise.workflow.related import with_table_files
from foldwise.workflow.table_files import table_sources

if TYPE_CHECKING:
    from foldwise.evaluate.drift import Drift


@dataclass(frozen=True)
class SavedModel:
    """A model or a recipe loaded from a .fw file or a run's folder.

    Attributes:
        fitted: What `fw.load` gives.
        like: The columns that it expects, for the reader.
        run: The summary of the run that it belongs to, if that is beside it.
    """

    path: File
    fitted: Any
    like: ExpectedSchema
    run: Contents | None

    @classmethod
    def load(cls, path: File, options: LoadOptions) -> Self:
        """Loads the file, and refuses a run folder whose files are of different runs."""
        functions = run_python(options.functions) if options.functions else {}
        fitted, like = load_with_schema(path, trusted=as_list(options.trusted), functions=functions)
        return cls(path, fitted, like, new_rows.run_beside(path))

    @property
    def model(self) -> Model:
        """What was loaded, which must be a model."""
        if not isinstance(self.fitted, Model):
            raise FoldwiseError(f"{self.path} holds a recipe and no model. `foldwise transform` writes its features.")
        return self.fitted

    @property
    def fit_options(self) -> dict[str, Any]:
        """The options that its run was fitted with, if that is beside it."""
        return self.run.settings.get("options", {}) if self.run else {}

    def refuse_forecast(self, job: str, options: PredictOptions) -> None:
        """Refuses a job that treats a forecaster as a model of rows.

        A forecast reads series, unless it is given its table of history and rows with an origin and a lead.
        """
        if hasattr(self.fitted, "forecast") and not options.table:
            remedy = "To judge it on newer history, run `foldwise forecast` on that, which backtests."
            raise FoldwiseError(f"{self.path} is a forecast, and {job} is for a model of rows. {remedy}")

    def scan(self, data: File, options: PredictOptions) -> pl.LazyFrame:
        """New rows, streamed, with the column types of training."""
        return scan_table(data, options.for_reader(), like=self.like)


@scan_errors()
def predict(
    path: File,
    data: File,
    out: File,
    reasons: int,
    keep: Names | None,
    options: PredictOptions,
    *,
    adverse: bool = False,
    higher_is_better: bool = False,
) -> None:
    """Writes a prediction for each row, with its largest contributions if `reasons` is not 0, as in `fw.reasons`."""
    if (adverse or higher_is_better) and not reasons:
        raise FoldwiseError(option("adverse", True) + " limits the reasons, so it needs " + option("reasons", 3) + ".")
    saved = SavedModel.load(path, options)
    if hasattr(saved.fitted, "forecast") and not options.table:  # with a table of history, it scores rows as given
        from foldwise.workflow.forecasting import forecast_again

        if reasons or keep:
            raise FoldwiseError("A forecast takes neither " + option("reasons") + " nor " + option("keep") + ".")
        forecast_again(saved.fitted, saved.like.spelling, data, out, options)
        return
    rows = _rows_to_write(saved, data, out, options)
    model = _for_rows(saved, saved.model, rows, keep, options)

    def predictions(batch: pl.DataFrame) -> pl.DataFrame:
        if not reasons:
            return model.predictions(batch)
        from foldwise.evaluate import contributions

        explained = contributions.reasons(model, batch, reasons, adverse=adverse, higher_is_better=higher_is_better)
        return beside(list(model.predictions(batch)), list(explained))

    write_table(streamed(predictions, new_rows.only_columns(rows, {*model.columns, *model.recipe.keep})), out)


@scan_errors()
def transform(path: File, data: File, out: File, keep: Names | None, options: PredictOptions) -> None:
    """Writes the features of each row."""
    saved = SavedModel.load(path, options)
    rows = _rows_to_write(saved, data, out, options)
    recipe = recipe_of(_for_rows(saved, saved.fitted, rows, keep, options))
    if clashing := sorted(set(recipe.keep) & set(recipe.get_feature_names_out())):
        raise FoldwiseError(option("keep") + f": {listed(clashing)} cannot be kept, because a feature has that name.")
    write_table(recipe.set_params(output="polars").transform(rows), out)


@scan_errors()
def check_file(path: File, data: File, options: PredictOptions) -> "Drift":
    """Compares new rows with the training rows."""
    from foldwise.evaluate import drift

    saved = SavedModel.load(path, options)
    saved.refuse_forecast("check", options)
    markers = saved.like.spelling.markers
    model = with_table_files(saved.model, options, markers) if table_sources(options) else saved.model
    return drift.check(model, saved.scan(data, options))


def saved_to_sql(path: File, table: str, dialect: str, features: bool, options: LoadOptions) -> str:
    """One SELECT of a model's predictions, or of its features, or of those of a recipe."""
    fitted = SavedModel.load(path, options).fitted
    if isinstance(fitted, Model) and not features:
        if fitted.has_sql:
            return fitted.to_sql(table, dialect)
        notices.warning(f"SQL cannot compute a {type(fitted.estimator).__name__}, so this selects only its features.")
    return recipe_of(fitted).to_sql(table, dialect)


def write_onnx(path: File, out: File, features: bool, options: LoadOptions) -> None:
    """Writes a model, or its features, or a recipe, as an ONNX graph."""
    if Path(out).suffix.lower() != ".onnx":
        raise FoldwiseError(option("out") + f" must name a file that ends in .onnx, not {out}.")
    fitted = SavedModel.load(path, options).fitted
    graph = (recipe_of(fitted) if features else fitted).to_onnx()
    with replacing(out) as draft:
        draft.write_bytes(graph.SerializeToString())


def _rows_to_write(saved: SavedModel, data: File, out: File, options: PredictOptions) -> pl.LazyFrame:
    """The new rows, once it is sure that `out` is no input of this job or of the fit."""
    new_rows.refuse_overwriting(out, data, options, saved.run)
    return saved.scan(data, options)


def _for_rows(saved: SavedModel, fitted: Any, rows: pl.LazyFrame, keep: Names | None, options: PredictOptions) -> Any:
    """A copy with its related tables, which carries those of its id and kept columns that the rows have."""
    bound, names = with_table_files(fitted, options, saved.like.spelling.markers), rows.collect_schema().names()
    recipe = recipe_of(bound)
    recipe.keep = new_rows.carried_columns(recipe.carried(True, names), keep, names)
    return bound
