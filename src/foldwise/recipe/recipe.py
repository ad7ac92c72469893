"""`Recipe`: steps and roles behind the face of a scikit-learn transformer."""

import copy
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from foldwise.engines.frames import named_if_column
from foldwise.engines.serving import Server
from foldwise.engines.sources import MemorySource, Source, open_source
from foldwise.errors import FoldwiseError, did_you_mean, listed, option
from foldwise.program.builders import from_input
from foldwise.program.code import Variable, Writer
from foldwise.program.limits import MAX_FOLDS, check_whole
from foldwise.program.names import portable
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.roles import TARGET_VECTOR, Links, Roles, Span, Task
from foldwise.program.scope import State
from foldwise.program.step import Step
from foldwise.program.target import stated_problem
from foldwise.recipe import describe
from foldwise.recipe.discoveries import discovery_table, steps_without
from foldwise.recipe.fitted import Fitted
from foldwise.recipe.linking import InferredLinks, inferred_links, wants_links
from foldwise.recipe.matching import with_lenient_levels
from foldwise.recipe.planner import Planner, named_steps
from foldwise.recipe.role_columns import check_table
from foldwise.recipe.target_copies import leave_out, refuse_copies, target_copies
from foldwise.recipe.training_rows import counted_rows, new_unless, supervised_outputs
from foldwise.recipe.transformer import StepsTransformer

if TYPE_CHECKING:
    from onnx import ModelProto

Output = Literal["numpy", "sparse", "pandas", "polars", "arrow"]
_ROLES = ("time", "label_time", "group", "id", "weight", "exposure")


class Recipe(StepsTransformer):
    """Steps that turn a table into features, learning only from the rows given to `fit`.

    Args:
        steps: Applied in order. Columns that no step touches pass through.
        task: "binary", "multiclass" or "regression". By default a target with two values is binary, other text is
            multiclass and other numbers are regression.
        objective: The loss for a target of numbers: "squared" (the default), "absolute", "quantile:0.9", "poisson",
            "gamma", or "tweedie" with an optional power, as in "tweedie:1.3". Steps, models and scores follow it.
        exposure: The column that the target is in proportion to, such as years insured. It is not a feature: a model
            learns the rate, and multiplies by this. The objective is then "poisson" by default.
        time: The column that says when each row is predicted. Supervised steps then learn only from earlier rows.
        horizon: How long after its time a row's label becomes known, such as "30d".
        label_time: The column that says when each row's own label becomes known, if that is later than the horizon.
        group: Rows that stay in one fold, when the model will meet new groups.
        id: The column that identifies a row. It decides folds, and SQL and Spark carry it.
        weight: Row weights for supervised steps. No step learns from a row of weight 0.
        keep: Columns that frames carry untouched, in front of the features. Matrices never hold them.
        tables: `fw.Table`s by name, for history steps.
        links: The table that each column of the rows refers to, as in `{"customer": "customers"}`. By default,
            a recipe that searches its tables infers their links and logs them. With `{}` it infers none.
        output: "numpy", "sparse", "pandas", "polars" or "arrow". By default, the kind of table that came in.
        seed: For folds and samples.
        folds: How many folds cross-fit the supervised steps, unless `time` is given. At most 10 are used.

    Examples:
        >>> table = pl.DataFrame({"age": [20, None, 40], "visits": [0, 4, 1]})
        >>> recipe = fw.Recipe([fw.Impute("age"), fw.Scale(method="minmax")]).fit(table)
        >>> recipe.transform_one({"age": None, "visits": 3}).tolist()
        [0.5, 0.75]
    """

    def __init__(
        self,
        steps: Sequence[Step] = (),
        *,
        task: Task | None = None,
        objective: str | None = None,
        exposure: str | None = None,
        time: str | None = None,
        horizon: Span | None = None,
        label_time: str | None = None,
        group: str | None = None,
        id: str | None = None,
        weight: str | None = None,
        keep: str | Sequence[str] = (),
        tables: Mapping[str, Any] | None = None,
        links: Links | None = None,
        output: Output | None = None,
        seed: int = 0,
        folds: int = 5,
    ) -> None:
        self.steps = steps
        self.task = task
        self.objective = objective
        self.exposure = exposure
        self.time = time
        self.horizon = horizon
        self.label_time = label_time
        self.group = group
        self.id = id
        self.weight = weight
        self.keep = keep
        self.tables = tables
        self.links = links
        self.output = output
        self.seed = seed
        self.folds = folds

    @property
    def tables_(self) -> Mapping[str, Any]:
        """The tables that the fitted recipe reads: `tables`, with any keys and links that fit inferred."""
        return self._server.tables

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns from the rows of X. The target y is a vector, or the name of a column of X."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fits, and gives the features to train a model on: no row is encoded with its own label.

        That makes it differ from `fit(X, y).transform(X)`, which treats the rows as new ones.
        """
        source, training = self._fit(X, y)
        return source.run(training, *self._form(source))

    def transform(self, X: Any) -> Any:
        """The features of new rows. Columns are matched by name, and the target is not needed."""
        check_is_fitted(self)
        source = open_source(X, self.tables_, [column.name for column in self.fitted_.inputs])
        if isinstance(source, MemorySource):
            return source.run(self.fitted_.program, *self._form(source), self._server.small_batch(source.frame))
        return source.run(self.fitted_.program, *self._form(source))

    def transform_one(self, row: Mapping[str, Any]) -> Any:
        """The features of one row, given as a dict with None for missing values, as a 1-D NumPy array."""
        try:
            features = self._server.row
        except AttributeError:
            check_is_fitted(self)
            raise
        return features(row)

    def to_sql(self, table: str, dialect: str = "duckdb") -> str:
        """One SELECT that computes the features from the named table, with the `id` and `keep` columns."""
        from foldwise.engines.sql import to_sql

        check_is_fitted(self)
        fitted = self.fitted_
        return to_sql(fitted.program, table, dialect, self.carried(with_id=True), self.tables_, fitted.lineage)

    def to_onnx(self) -> "ModelProto":
        """An ONNX graph from the raw columns to `features`, the matrix of the features."""
        from foldwise.engines.onnx import to_onnx

        check_is_fitted(self)
        self.fitted_.program.check_numeric()
        return to_onnx(None, self.fitted_.program, self.fitted_.lineage)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Any:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise FoldwiseError(f"input_features should have length equal to the {self.n_features_in_} seen in fit.")
        return np.array(self.fitted_.program.names, dtype=object)

    def describe(self, by: Literal["features", "columns", "learned"] = "features") -> pl.DataFrame:
        """A table of the outputs with their sources and learned values; or of the inputs; or of every learned value."""
        check_is_fitted(self)
        if by not in describe.TABLES:
            raise FoldwiseError(f"describe has no table {by!r}.{did_you_mean(by, describe.TABLES)}")
        roles = dict.fromkeys(self._kept(), "keep") | {getattr(self, role): role for role in _ROLES}
        return describe.TABLES[by](self.fitted_, roles)

    def discoveries(self) -> pl.DataFrame:
        """A table of the features that `discover` found: each one's name, formula, words, gain and source columns."""
        check_is_fitted(self)
        return discovery_table(self.fitted_)

    def without(self, *names: str) -> Self:
        """An unfitted copy of the chosen steps, less the discovered features of these names. It needs no search."""
        check_is_fitted(self)
        return self._with_steps(steps_without(self.fitted_, names))

    def to_code(self) -> str:
        """Python that defines this recipe as `recipe`. After fit it shows the steps that `auto` or `discover` chose."""
        expanded = self._with_steps(self.fitted_.steps) if hasattr(self, "fitted_") else self
        writer = Writer()
        definition = writer.write(expanded)
        return "\n".join([*sorted(writer.imports), "import foldwise as fw", "", f"recipe = {definition}", ""])

    @property
    def role_columns(self) -> set[str]:
        """The columns that have a role or are kept, and so are no features. The target is not among them."""
        return {name for role in _ROLES if (name := getattr(self, role)) is not None} | set(self._kept())

    def carried(self, with_id: bool, present: Sequence[str] = ()) -> list[str]:
        """The input columns that come out beside the features. A kept target does only where it is present."""
        names = dict.fromkeys([*([self.id] if with_id and self.id else []), *self._kept()])
        return [name for name in names if name != self.fitted_.target or name in present]

    def _fit(self, X: Any, y: Any) -> tuple[Source, Program]:
        self._check_options()
        steps = [copy.copy(step) for step in named_steps(self.steps).values()]
        y = named_if_column(X, y)
        target = y if isinstance(y, str) else None
        inferred = None
        if self.tables and self.links is None and wants_links(steps):
            inferred = inferred_links(X, target, self.tables)
        tables = self._linked_tables(inferred)
        source = open_source(X, tables)
        named = [(role, getattr(self, role)) for role in _ROLES]
        check_table(source, [("the target", target), *named, *(("keep", name) for name in self._kept())])
        if target is not None and target == self.exposure:
            raise FoldwiseError(f"Column {target!r} is the target, so it cannot be the exposure.")
        if y is not None and target is None:
            source.attach(TARGET_VECTOR, y)
        links = inferred.links if inferred else self.links or {}
        roles = self._roles(target if y is None or target is not None else TARGET_VECTOR, tables, links)
        inputs = source.inputs()
        features = {column.name: from_input(column) for column in inputs}
        role_columns = {name: features.pop(name) for name in roles.columns}
        state = State(roles, role_columns, features, {})
        copies = {}
        if roles.target == TARGET_VECTOR and isinstance(source, MemorySource):
            copies = target_copies(source, features, role_columns[TARGET_VECTOR])
            steps, state = leave_out(copies, steps, state)
        planner = Planner(source, counted_rows(role_columns.get(self.weight or "")))
        state = planner.fit(steps, state)
        for name, value in state.features.items():
            if value.type is Type.OTHER:
                raise FoldwiseError(
                    f"Column {name!r} holds lists, structs or bytes, so it cannot be a feature. Drop it."
                )
        names = portable(state.features, reserved=[name for name in (self.id, *roles.keep) if name is not None])
        features = dict(zip(names, state.features.values(), strict=True))
        training = Program.of(features)
        lineage = tuple([state.lineage.get(name, ()) for name in state.features])
        given = tuple(column for column in inputs if column.name != roles.target)
        serving = with_lenient_levels(training.for_serving(), planner)
        refuse_copies(copies, serving)
        scalings = {name: state.scalings[x] for name, x in features.items() if x in state.scalings}
        supervised = supervised_outputs(training)
        self.fitted_ = Fitted(serving, given, target, state.steps, lineage, state.notes, supervised, scalings, inferred)
        return source, training if planner.counted is None else new_unless(planner.counted, training)

    def _roles(self, target: str | None, tables: Mapping[str, Any], links: Links) -> Roles:
        task, objective = stated_problem(self.task, self.objective, self.exposure)
        return Roles(
            target,
            **{role: getattr(self, role) for role in _ROLES},
            keep=self._kept(),
            task=task,
            objective=objective,
            horizon=self.horizon,
            folds=self.folds,
            seed=operator.index(self.seed),
            tables=tables,
            links=links,
        )

    def _linked_tables(self, inferred: InferredLinks | None) -> Mapping[str, Any]:
        return inferred.added_to(self.tables or {}) if inferred else self.tables or {}

    def _with_steps(self, steps: Sequence[Step]) -> Self:
        """An unfitted copy with steps that fit chose, and any links that it inferred, since the steps follow them."""
        recipe = type(self)(**self.get_params(deep=False)).set_params(steps=list(steps))
        if inferred := self.fitted_.inferred:
            recipe.set_params(tables=self.tables_, links=inferred.links)
        return recipe

    def _form(self, source: Source) -> tuple[str | None, list[str]]:
        """The kind of result to give, and the input columns that it carries."""
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        output = self.output or (None if chosen == "default" else chosen)
        return output, self.carried(source.kind == "spark", source.names)

    def _check_options(self) -> None:
        for name, choices in (("task", get_args(Task)), ("output", get_args(Output))):
            if getattr(self, name) not in (None, *choices):
                raise FoldwiseError(f"{name} must be one of {listed(choices)}, not {getattr(self, name)!r}.")
        if isinstance(self.steps, Step):
            raise FoldwiseError("steps must be a list: write fw.Recipe([step]).")
        if self.horizon is not None and self.time is None:
            raise FoldwiseError(
                option("horizon") + " is measured from each row's time, so it needs " + option("time") + "."
            )
        if self.label_time is not None and self.time is None:
            raise FoldwiseError("label_time= is compared with each row's time, so it needs time=.")
        for role in _ROLES:
            if not isinstance(getattr(self, role), str | None):
                raise FoldwiseError(f"{role}= takes the name of one column of X.")
        check_whole("folds", self.folds, 2, MAX_FOLDS)
        check_whole("seed", self.seed, 0, 2**32 - 1)

    def _kept(self) -> tuple[str, ...]:
        return (self.keep,) if isinstance(self.keep, str) else tuple(self.keep or ())

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("fitted_", "tables") and hasattr(self, "fitted_"):
            self._server = Server(self.fitted_.program, self._linked_tables(self.fitted_.inferred))

    def __source__(self, writer: Writer) -> str:
        defaults = Recipe().get_params(deep=False)
        options = {name: value for name, value in self.get_params(deep=False).items() if name != "steps"}
        if self.tables:
            options["tables"] = Variable("tables")  # rows cannot be printed
        return writer.call(Recipe, [self.steps], {name: x for name, x in options.items() if x != defaults[name]})
