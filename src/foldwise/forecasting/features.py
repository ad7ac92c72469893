"""The recipe of a forecaster: series steps, formulas for a baseline and a scale, and features relative to those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from foldwise.forecasting.panel import HISTORY, Panel
from foldwise.program.clock import DAY
from foldwise.program.expression import Expr
from foldwise.program.formula import col, when
from foldwise.program.names import unused
from foldwise.program.operations import Type
from foldwise.program.polars_columns import holds_numbers
from foldwise.program.step import Step
from foldwise.program.times import span_length
from foldwise.recipe.recipe import Recipe
from foldwise.steps.categories.levels import Codes
from foldwise.steps.dates.parts import DateParts
from foldwise.steps.relations.derive import Derive
from foldwise.steps.selection.choose import Keep
from foldwise.steps.series.steps import SeriesLag, SeriesWindow, series_stem

NAIVE, SEASONAL_NAIVE = "naive", "seasonal naive"

_SEASONAL_LAGS = 8  # how many past seasons are read one by one
_LONGEST_WINDOW = 2_000  # periods, unless two seasons are longer
_LEAST_SPAN = 4  # periods that stand in for a season in the lengths of windows
_SCALE_OF_ONE_VALUE = 0.25  # as a share of that value
_LEAST_SCALE = 1e-4  # as a share of the level, so that rounding errors are not blown up
_LEAST_CYCLES_OF_A_DATE_PART = 1.5  # within the usual series
_TREND_DAMPING = 0.75  # the share of a trend that is taken to last
_MOMENTUM = 0.3  # the share of the latest changes, beyond the season's usual one, that is taken to last


@dataclass(frozen=True)
class ForecastDesign:
    """What a forecaster reads, and from what it measures its target.

    Attributes:
        seasons: The periods in each season, shortest first. There may be none.
        usual_level, usual_scale: What stands in for the baseline and the scale of a series with no history.
        baseline: The name of one of `FeatureBuilder.baselines`.
        known: Columns that are known in advance, so are read at the date to forecast.
        static: Columns that never change within a series.
        observed: Columns that are known only afterwards, so are read before the origin.
        keys: The keys whose levels are features.
        calendar: Whether parts of the date to forecast are features.
        gentle: Whether the trees are few and correct the baseline only in part, as suits series with little to learn.
    """

    seasons: tuple[int, ...]
    usual_level: float
    usual_scale: float
    baseline: str = NAIVE
    known: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    calendar: bool = False
    gentle: bool = False

    @property
    def season(self) -> int:
        """The main season, or 1."""
        return self.seasons[0] if self.seasons else 1


class FeatureBuilder:
    """Writes the steps of a design. Asking for a lag or a window adds it to the one step that computes all like it.

    Attributes:
        season: The periods in the main season, or 1.
        span: The unit of the windows' lengths: a season, or a few periods if the season is shorter.
    """

    def __init__(self, panel: Panel, design: ForecastDesign) -> None:
        self.panel, self.design = panel, design
        self.season, self.span = design.season, max(design.season, _LEAST_SPAN)
        self.lead = col(panel.added_names["lead"])
        taken = {name.lower() for name in (*panel.frame.columns, *panel.added_names.values())}  # as SQL compares names
        self.baseline_name, self.scale_name = unused("baseline", taken), unused("scale", taken)
        self._prefix = "past"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"
        # By column, season and difference, the numbers of periods for each statistic.
        self._wanted: dict[tuple[str, int, int], dict[str, set[int]]] = {}

    def past(self, statistic: str, count: int, season: int = 1, difference: int = 0, column: str | None = None) -> Expr:
        """A "lag" or a window's statistic of the target, or of another column, as of the origin."""
        column = column or self.panel.target
        self._wanted.setdefault((column, season, difference), {}).setdefault(statistic, set()).add(count)
        return col(f"{self._prefix}_{series_stem(column, season, difference)}_{statistic}_{count}")

    def cycles(self, most: int) -> int:
        """How many seasons a window should span: `most`, or fewer where that would be very long."""
        return min(most, max(_LONGEST_WINDOW // self.span, 2))

    def baselines(self) -> dict[str, Expr]:
        """Simple forecasts by name. None is ever null: each falls back on a simpler one."""
        past, season, span = self.past, self.season, self.span
        few, many = self.cycles(4), self.cycles(7)
        last = past("last", many * span).fill_null(self.design.usual_level)
        level = past("mean", span).fill_null(last)
        ahead = (self.lead - 1) // season + 1  # in seasons
        trend = (ahead * past("mean", many * span, difference=season)).fill_null(0)
        formulas = {NAIVE: last, "recent mean": level, "long mean": past("mean", many * span).fill_null(last)}
        formulas["median"] = past("median", _SEASONAL_LAGS, season).fill_null(level)
        if season == 1:
            formulas["smoothed level"] = past("ewm", 2).fill_null(last)
            return formulas | {"drift": last + trend, "damped drift": last + _TREND_DAMPING * trend}
        formulas[SEASONAL_NAIVE] = past("last", _SEASONAL_LAGS, season).fill_null(last)
        formulas["seasonal naive with trend"] = formulas[SEASONAL_NAIVE] + trend
        level = past("mean", season).fill_null(last)
        for name, cycles in (("recent", few), ("long", many)):
            usual, whole = past("mean", cycles, season), past("mean", cycles * season)
            added = (level + usual - whole).fill_null(level)
            scaled = when(whole > 0).then(level * (usual / whole).clip(0, season)).otherwise(added).fill_null(level)
            formulas |= {f"level plus {name} season": added, f"level times {name} season": scaled}
        formulas["level times season, with trend"] = formulas["level times recent season"] + trend
        formulas["smoothed trend and season"] = self._smoothed(ahead).fill_null(formulas["level plus long season"])
        for longer in self.design.seasons[1:]:
            fallback = formulas["level plus recent season"]
            shift = past("mean", span, difference=longer).fill_null(0)
            formulas[f"median {longer} apart"] = past("median", 4, longer).fill_null(fallback)
            formulas[f"value {longer} before, shifted"] = (past("lag", 1, longer) + shift).fill_null(fallback)
        return formulas

    def _smoothed(self, ahead: Expr) -> Expr:
        """The level, moved by its long trend and latest changes, times a seasonal share that favours later seasons."""
        past, season = self.past, self.season
        shares = [past("mean", x, season) / past("mean", x * season) for x in map(self.cycles, (2, 4, 7))]
        trend = _TREND_DAMPING * ahead * past("mean", self.cycles(14) * season, difference=season)
        momentum = _MOMENTUM * (past("mean", 3, difference=season) - past("mean", self.span, difference=season))
        level = past("mean", season) + (trend + momentum).fill_null(0)
        return when(past("mean", season) > 0).then(level * (sum(shares[1:], shares[0]) / len(shares)).clip(0, season))

    def scale(self) -> Expr:
        """How much the series has changed from season to season. It is always above 0."""
        size = self.past("mean_abs", self.span)
        change = self.past("mean_abs", self.cycles(7) * self.span, difference=self.season)
        change = change.fill_null(self.past("mean_abs", self.span, difference=1)).fill_null(_SCALE_OF_ONE_VALUE * size)
        scale = change.clip(_LEAST_SCALE * size.fill_null(0))
        return when(scale > 0).then(scale).otherwise(self.design.usual_scale)

    def baselines_recipe(self) -> Recipe:
        """A recipe with a column for each of `baselines`, in their order."""
        return self._recipe({f"{self._prefix}_{name}": x for name, x in self.baselines().items()})

    def simple_recipe(self) -> Recipe:
        """A recipe of the baseline, the scale and the lead alone."""
        return self._recipe(self._baseline_and_scale(), [self.panel.added_names["lead"]])

    def full_recipe(self, **options: Any) -> Recipe:
        """A recipe of every feature of the design."""
        design, panel = self.design, self.panel
        features = {
            f"{self._prefix}_{name}": x for name, x in (self._target_features() | self._column_features()).items()
        }
        given = [*design.known, *design.static, *design.keys]
        levels = [name for name in given if name in design.keys or not holds_numbers(panel.frame[name])]
        steps: list[Step] = [Codes(levels)] if levels else []
        if design.calendar:
            parts = date_parts(panel)
            steps.append(DateParts(panel.time, parts, keep_original=True))
            given += [f"{panel.time}_{part}" for part in parts]
        return self._recipe(
            self._baseline_and_scale() | features, [panel.added_names["lead"], *given], steps, **options
        )

    def _baseline_and_scale(self) -> dict[str, Expr]:
        return {self.baseline_name: self.baselines()[self.design.baseline], self.scale_name: self.scale()}

    def _target_features(self) -> dict[str, Expr]:
        """Features of the target's past. All are in units of the scale, so that one model suits series of any size."""
        past, season, span = self.past, self.season, self.span
        baseline, scale, level = col(self.baseline_name), col(self.scale_name), past("mean", span)
        from_baseline = {name: x for name, x in self.baselines().items() if name != self.design.baseline}
        from_baseline |= {f"season {lag} before": past("lag", lag, season) for lag in range(1, _SEASONAL_LAGS + 1)}
        from_baseline["smoothed season"] = past("ewm", 2, season)
        from_level = {f"lag {lag}": past("lag", lag) for lag in (1, 2, 3)}
        from_level |= {f"mean of {count}": past("mean", count) for count in (3, span // 2, self.cycles(4) * span)}
        changes = {f"change {lag} before": past("lag", lag, difference=season) for lag in (1, 2)}
        for count in (3, span // 2, span, self.cycles(4) * span):
            changes[f"mean change of {count}"] = past("mean", count, difference=season)
        for cycles in (2, 3):
            changes[f"change over {cycles} seasons"] = past("mean", 3, difference=cycles * season)
        sizes = {
            "recent size of change": past("mean_abs", span, difference=season),
            "size of change in this season": past("mean_abs", _SEASONAL_LAGS, season, season),
            "size of step": past("mean_abs", span, difference=1),
            "deviation": past("std", span),
            "level": level,
        }
        for longer in self.design.seasons[1:]:
            from_baseline |= {f"{lag} times {longer} before": past("lag", lag, longer) for lag in (1, 2)}
            changes[f"last change over {longer}"] = past("lag", 1, difference=longer)
            changes[f"mean change over {longer}"] = past("mean", 6, difference=longer)
            sizes[f"size of change over {longer}"] = past("mean_abs", self.cycles(7) * span, difference=longer)
        features = {name: (x - baseline) / scale for name, x in from_baseline.items()}
        features |= {name: (x - level) / scale for name, x in from_level.items()}
        features |= {name: x / scale for name, x in (changes | sizes).items()}
        if (self.panel.y == 0).any():
            features |= {name: past(name, self.cycles(7) * span) for name in ("nonzero", "since_nonzero")}
            features["nonzero in this season"] = past("nonzero", _SEASONAL_LAGS, season)
        return features

    def _column_features(self) -> dict[str, Expr]:
        """How other columns differ from what they were over the periods that the baseline reflects."""
        features: dict[str, Expr] = {}
        for name in self.design.known:
            if holds_numbers(values := self.panel.frame[name]):
                usual = {
                    "recent": self.past("mean", self.span, column=name),
                    "seasonal": self.past("mean", self.cycles(4), self.season, column=name),
                }
                is_positive = (values.cast(pl.Float64) > 0).all()
                for kind, mean in usual.items():
                    features[f"{name} against {kind}"] = col(name) / mean if is_positive else col(name) - mean
        for name in self.design.observed:
            last, recent = self.past("last", self.span, column=name), self.past("mean", self.span, column=name)
            long_mean = self.past("mean", self.cycles(4) * self.span, column=name)
            features[f"{name} last against recent"] = last - recent
            features[f"{name} recent against usual"] = recent - long_mean
        return features

    def _recipe(
        self, formulas: dict[str, Expr], kept: Sequence[str] = (), others: Sequence[Step] = (), **options: Any
    ) -> Recipe:
        panel = self.panel
        steps = [*self._series_steps(), Derive(formulas), *others, Keep([*formulas, *kept])]
        roles: dict[str, Any] = {"time": panel.added_names["origin"], "label_time": panel.added_names["label_time"]}
        return Recipe(steps, tables=panel.tables, task="regression", output="numpy", **roles, **options)

    def _series_steps(self) -> list[Step]:
        panel, steps = self.panel, list[Step]()
        for (column, season, difference), wanted in self._wanted.items():
            series = HISTORY, list(panel.by), panel.calendar.every, column
            options: dict[str, Any] = {"at": panel.time, "season": season, "difference": difference}
            stats = {statistic: sorted(counts) for statistic, counts in wanted.items()}
            if lags := stats.pop("lag", None):
                steps.append(SeriesLag(*series, lags, prefix=self._prefix, **options))
            if stats:
                steps.append(SeriesWindow(*series, stats=stats, prefix=self._prefix, **options))
        return steps


def date_parts(panel: Panel) -> list[str]:
    """The parts of a date that change from period to period, and have come round more than once."""
    if isinstance(panel.calendar.every, int):
        return []
    days = span_length(panel.calendar.every, Type.TIME) / DAY
    cycle_days = {"time_of_day": 1, "weekday": 7, "day": 31, "day_of_year": 365}
    longest_cycle = panel.usual_length * days / _LEAST_CYCLES_OF_A_DATE_PART
    parts = [part for part, cycle in cycle_days.items() if 2 * days < cycle <= longest_cycle]
    return [part for part in parts if days <= 1 or part != "weekday"]
