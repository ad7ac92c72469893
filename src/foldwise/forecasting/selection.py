"""Backtesting trees beside simple forecasts, and fitting the one to use on all of the history."""

from dataclasses import dataclass, replace

import polars as pl

from foldwise.forecasting.backtest import Backtest, ForecastErrors, best_forecast
from foldwise.forecasting.features import NAIVE, SEASONAL_NAIVE, ForecastDesign
from foldwise.forecasting.forecaster import Forecaster, SeriesRoles
from foldwise.forecasting.panel import Panel
from foldwise.forecasting.seasons import seasons_of
from foldwise.forecasting.training import (
    ForecastTrainer,
    backtest_predictions,
    backtest_rows,
    can_train,
    is_non_negative,
    simple_forecasts,
)
from foldwise.models.intervals import least_held_out
from foldwise.models.outputs import beside
from foldwise.program.row_samples import random_rows
from foldwise.program.values import Floats

TREES = "trees"

_TRAINING_ROWS = 150_000  # at most, for the final trees
_BACKTEST_TRAINING_ROWS = 60_000  # fewer, so the backtest of a large panel errs on the cautious side
_BACKTEST_ROWS = 300_000  # beyond this, a sample of the series is tested
_INTERVAL_ROWS = 12_000  # of the backtest, at most, whose errors set the intervals


@dataclass(frozen=True, eq=False)
class ChosenForecaster:
    """The model to use, and the evidence for it.

    Attributes:
        name: "trees", or the name of the simple forecast that `model` makes.
        rows: The backtest's rows. There are none if the history is too short.
    """

    name: str
    model: Forecaster
    design: ForecastDesign
    backtest: Backtest
    rows: pl.DataFrame
    errors: ForecastErrors

    def scores(self, by: str | None = None) -> pl.DataFrame:
        """The scores of each forecast in the backtest: overall, by "lead" or by "series"."""
        if by != "series":
            return self.errors.scores(**({"lead": self.backtest.leads} if by else {}))
        scores = self.errors.scores(series=self.backtest.series)
        keys = [column.gather(scores["series"]) for column in self.backtest.panel.keys]
        return beside(keys, scores.drop("series").get_columns())


def choose_forecaster(
    panel: Panel,
    roles: SeriesRoles,
    *,
    seasons: tuple[int, ...] | None,
    objective: str,
    origins: int | None,
    interval: float,
    seed: int,
) -> ChosenForecaster:
    """Designs and fits trees before the backtest's cutoff, tests them after it, and refits whatever did best."""
    backtest = Backtest.of(panel, roles.ahead, origins, _BACKTEST_ROWS, seed)
    earlier = panel.before(backtest.cutoff)
    trainer = ForecastTrainer(
        roles, seasons_of(earlier, panel.usual_length) if seasons is None else seasons, objective, seed
    )
    design = trainer.choose_baseline(earlier)
    has_trees = bool(backtest) and can_train(earlier)
    if has_trees:
        design = trainer.choose_features(earlier, design)
    rows = backtest_rows(backtest, design)
    simple = simple_forecasts(panel, design, rows, non_negative=is_non_negative(earlier))
    predictions = {name: simple[name] for name in (NAIVE, SEASONAL_NAIVE, design.baseline) if name in simple}
    if has_trees:
        predictions[TREES] = backtest_predictions(
            trainer.fit_trees(earlier, design, _BACKTEST_TRAINING_ROWS), design, backtest
        )
    errors = backtest.errors(predictions, design.season)

    name = _recommended(errors.losses(objective)) if backtest else NAIVE
    if name == TREES:
        model = trainer.fit_trees(panel, design, _TRAINING_ROWS)
    else:
        design = replace(design, baseline=name, static=(), observed=(), keys=(), calendar=False)
        model = trainer.fit_baseline(panel, design)
    if min(rows.height, _INTERVAL_ROWS) >= least_held_out(interval):
        model.interval = interval
        sample = random_rows(rows.height, _INTERVAL_ROWS, seed)
        model.calibrate(rows[sample], panel.target, predictions[name][sample])
    return ChosenForecaster(name, model, design, backtest, rows, errors)


def _recommended(losses: dict[str, Floats]) -> str:
    """The best of the naive forecasts and of those that lose to neither of them, by either loss."""
    naive = [name for name in (NAIVE, SEASONAL_NAIVE) if name in losses]
    unbeaten = [name for name in losses if all((losses[name] <= losses[other]).all() for other in naive)]
    return best_forecast({name: losses[name] for name in (*naive, *unbeaten)})
