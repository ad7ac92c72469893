"""Fitting a forecaster to a panel, with the baseline and the features that do best on that panel's own past."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression

from foldwise.forecasting.backtest import Backtest, ForecastErrors, best_forecast
from foldwise.forecasting.features import FeatureBuilder, ForecastDesign, date_parts
from foldwise.forecasting.forecaster import Forecaster, SeriesRoles, predicted_in_batches
from foldwise.forecasting.panel import Panel
from foldwise.forecasting.seasons import seasonal_differences
from foldwise.models.boosting.estimators import BoostedTreesRegressor
from foldwise.program.polars_columns import holds_numbers, holds_text
from foldwise.program.target import Target
from foldwise.program.values import Floats, Positions
from foldwise.recipe.recipe import Recipe
from foldwise.tables.bind import bind

_SELECTION_ROWS = 15_000  # to train on, and to test on, while choosing
_GENTLE_ROWS = 50_000  # at most, for the few small trees of a gentle design
_LEAST_TARGETS = 30  # that trees can learn from
_MOST_LEADS_A_TARGET = 8  # more rows with the same target teach little
_LEAST_GAIN = 0.01  # of the product of the two losses, for which more features are kept
_LEAST_GAIN_OF_FULL_TREES = 0.03  # the same, for which full trees replace gentle ones
_MOST_LEVELS = 250  # of a key or a static column of text
_MOST_OBSERVED = 20  # columns that are known only afterwards


@dataclass(frozen=True, eq=False)
class ForecastTrainer:
    """Fits forecasters. Each method learns only from the panel that it is given."""

    roles: SeriesRoles
    seasons: tuple[int, ...]
    objective: str
    seed: int

    def choose_baseline(self, panel: Panel) -> ForecastDesign:
        """A design without optional features, whose baseline is the best simple forecast from many past origins."""
        scales = seasonal_differences(panel, self.seasons[0] if self.seasons else 1)
        usual_scale = 1.0 if np.isnan(scales).all() else float(np.nanmedian(scales))
        design = ForecastDesign(self.seasons, float(np.nanmedian(panel.y)), usual_scale, known=self.roles.known)
        series, origins, leads = self._sample(panel, _SELECTION_ROWS)
        rows = panel.rows(series, origins, leads, (), ())
        forecasts = simple_forecasts(panel, design, rows, non_negative=is_non_negative(panel))
        if self.objective == "squared":  # a median can score well on sparse series, but would not add up
            forecasts = {name: values for name, values in forecasts.items() if not name.startswith("median")}
        errors = ForecastErrors(series, rows[panel.target].to_numpy(), scales[series], forecasts)
        return replace(design, baseline=best_forecast(errors.losses(self.objective)))

    def choose_features(self, panel: Panel, design: ForecastDesign) -> ForecastDesign:
        """The design after trying each optional group of features, and then gentle trees, on a sample in a backtest."""
        backtest = Backtest.of(panel, self.roles.ahead, None, _SELECTION_ROWS, self.seed)
        if not backtest or not can_train(earlier := panel.before(backtest.cutoff)):
            return design

        def loss(candidate: ForecastDesign) -> float:
            predicted = backtest_predictions(self.fit_trees(earlier, candidate, _SELECTION_ROWS), candidate, backtest)
            return backtest.errors({"trees": predicted}, candidate.season).losses(self.objective)["trees"].prod()

        best = loss(design)
        for name, value in _optional_features(panel, self.roles).items():
            candidate = replace(design, **{name: value})
            if (candidate_loss := loss(candidate)) < best * (1 - _LEAST_GAIN):
                design, best = candidate, candidate_loss
        # Full trees also learn the trends and shocks of the training years, so they must earn their place.
        gentle = replace(design, gentle=True)
        return design if best < loss(gentle) * (1 - _LEAST_GAIN_OF_FULL_TREES) else gentle

    def fit_trees(self, panel: Panel, design: ForecastDesign, most_rows: int) -> Forecaster:
        """Boosted trees that learn how far the target is from the baseline, in units of the scale."""
        most_rows = min(most_rows, _GENTLE_ROWS) if design.gentle else most_rows
        rows = panel.rows(*self._sample(panel, most_rows), design.known, design.static)
        if rows[panel.target].n_unique() < 2:
            return self.fit_baseline(panel, design)
        builder = FeatureBuilder(panel, design)
        recipe = builder.full_recipe(objective=self.objective, seed=self.seed)
        booster = self._booster(rows.height, len(panel.labelled), design.gentle)
        weights = _scale_weights(panel, design, rows) if self.objective == "squared" else None
        return self._model(builder, recipe, booster).fit(rows, panel.target, weights)

    def fit_baseline(self, panel: Panel, design: ForecastDesign) -> Forecaster:
        """A model that forecasts its baseline: a linear one whose coefficients are all 0."""
        builder = FeatureBuilder(panel, design)
        recipe = builder.simple_recipe()
        features = recipe.fit_transform(panel.rows(*self._sample(panel, 1), (), ()), panel.target)
        model = self._model(builder, recipe, LinearRegression().fit(features, [0.0]))
        model.outcome_ = Target("regression", non_negative=is_non_negative(panel))
        return model

    def _model(self, builder: FeatureBuilder, recipe: Recipe, estimator: BaseEstimator) -> Forecaster:
        panel, design = builder.panel, builder.design
        model = Forecaster.of(
            recipe,
            estimator,
            non_negative=is_non_negative(panel),
            baseline=builder.baseline_name,
            scale=builder.scale_name,
        )
        model.roles_ = replace(
            self.roles,
            every=panel.calendar.every,
            added=tuple(panel.added_names.values()),
            known=design.known,
            static=design.static,
            observed=design.observed,
        )
        return model

    def _booster(self, rows: int, targets: int, gentle: bool) -> BoostedTreesRegressor:
        """Unfitted trees, sized by the number of distinct targets, since rows that share one are not independent."""
        distinct = min(rows, targets)
        return BoostedTreesRegressor(
            objective=self.objective,
            max_iter=50 if gentle else int(np.clip(np.sqrt(distinct) * 0.5, 60, 200)),
            learning_rate=0.035 if gentle else 0.12,
            max_leaf_nodes=int(np.clip(np.sqrt(distinct) / 8, 4, 48)),
            min_samples_leaf=round(min(20, distinct / 10) * rows / distinct),
            max_features=0.35,
            subsample=0.5 if rows >= _SELECTION_ROWS else 0.8,
            random_state=self.seed,
        )

    def _sample(self, panel: Panel, most_rows: int) -> tuple[Positions, Positions, Positions]:
        """The series, origins and leads of training rows, drawn evenly from all that there could be."""
        # Origins with under two seasons of history are left out, unless some series has little to forecast from.
        has_rows = np.bincount(panel.series, minlength=panel.keys.height) > 0
        shortest = int((panel.ends - panel.starts)[has_rows].min())
        least_history = min(2 * (self.seasons[0] if self.seasons else 2), shortest // 2)
        series, periods = panel.series[panel.labelled], panel.periods[panel.labelled]
        # Each target makes a row for each of its possible leads. The rows are numbered, and some numbers drawn.
        lead_counts = np.clip(periods - panel.starts[series] - least_history + 1, 0, self.roles.ahead)
        ends = np.cumsum(lead_counts)
        size = min(ends[-1], most_rows, max(_MOST_LEADS_A_TARGET * len(series), _SELECTION_ROWS // 3))
        drawn = np.sort(np.random.default_rng(self.seed).choice(ends[-1], size, replace=False, shuffle=False))
        targets = np.searchsorted(ends, drawn, side="right")
        leads = ends[targets] - drawn
        return series[targets], periods[targets] - leads + 1, leads


def can_train(panel: Panel) -> bool:
    """Whether there is enough for trees to learn from."""
    return len(panel.labelled) >= _LEAST_TARGETS


def simple_forecasts(panel: Panel, design: ForecastDesign, rows: pl.DataFrame, non_negative: bool) -> dict[str, Floats]:
    """What each of the design's possible baselines forecasts for the rows."""
    builder = FeatureBuilder(panel, design)
    names = list(builder.baselines())
    values = builder.baselines_recipe().fit_transform(rows) if rows.height else np.empty((0, len(names)))
    if non_negative:
        values = values.clip(0.0)
    return dict(zip(names, values.T, strict=True))


def backtest_rows(backtest: Backtest, design: ForecastDesign) -> pl.DataFrame:
    """A backtest's rows, with the columns that a design reads."""
    return backtest.panel.rows(backtest.series, backtest.origins, backtest.leads, design.known, design.static)


def backtest_predictions(model: Forecaster, design: ForecastDesign, backtest: Backtest) -> Floats:
    """The forecasts of a model that was fitted before the cutoff. Each reads the history up to its own origin."""
    return predicted_in_batches(bind(model, backtest.panel.tables), backtest_rows(backtest, design))


def _scale_weights(panel: Panel, design: ForecastDesign, rows: pl.DataFrame) -> Floats:
    """Weights for squared errors, without which a sale after a quiet spell, over its tiny scale, outweighs all."""
    builder = FeatureBuilder(panel, design)
    scales = builder.simple_recipe().set_params(output="polars").fit_transform(rows)[builder.scale_name].to_numpy()
    weights = (scales / (scales + design.usual_scale)) ** 2
    return weights / weights.mean()


def is_non_negative(panel: Panel) -> bool:
    """Whether no target is below 0, so that no forecast should be."""
    return not (panel.y < 0).any()


def _optional_features(panel: Panel, roles: SeriesRoles) -> dict[str, Any]:
    """The value of each field of a design that could add features. A column that varies is known only afterwards."""
    taken = {roles.target, roles.time, *roles.by, *roles.known}
    others = [column for column in panel.frame if column.name not in taken and _can_be_feature(column)]
    static = [column.name for column in others if panel.is_static(column.name)]
    numbers = [column.name for column in others if holds_numbers(column)]
    groups = {
        "calendar": bool(date_parts(panel)),
        "static": tuple(static),
        "keys": _with_few_levels(panel.keys.get_columns()),
        "observed": tuple(name for name in numbers if name not in static)[:_MOST_OBSERVED],
    }
    return {name: value for name, value in groups.items() if value}


def _can_be_feature(column: pl.Series) -> bool:
    if holds_text(column):
        return bool(_with_few_levels([column]))
    return holds_numbers(column) and column.drop_nulls().n_unique() > 1


def _with_few_levels(columns: Sequence[pl.Series]) -> tuple[str, ...]:
    discrete = [column for column in columns if not column.dtype.is_temporal()]
    return tuple(column.name for column in discrete if 1 < column.drop_nulls().n_unique() <= _MOST_LEVELS)
