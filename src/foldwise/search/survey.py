"""Reading a table as numbers, categories and texts: the part of `auto` that is much the same for every model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import get_args

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.errors import FoldwiseError, listed
from foldwise.program.clock import DAY
from foldwise.program.expression import Expr
from foldwise.program.formula import col
from foldwise.program.names import unused
from foldwise.program.operations import NUMERIC, TEMPORAL, Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.statistic import gather
from foldwise.program.step import Step
from foldwise.search.models import Kind, Needs
from foldwise.search.profile import Profile, profile, words_of
from foldwise.steps.categories.keys import Cross
from foldwise.steps.categories.levels import Ordinal
from foldwise.steps.dates.parts import DateGap, DateParts, ParseDates
from foldwise.steps.relations.derive import Derive
from foldwise.steps.sampled_rows import sampled_rows
from foldwise.steps.selection.choose import Drop
from foldwise.steps.text.stats import TextStats

SAMPLE_ROWS = 20_000
LEFT_OUT = ("id", "constant", "drop")
_MAX_GAP_DATES = 5
_LEAST_SPAN = {"day_of_year": 550 * DAY, "weekday": 14 * DAY}  # below it a cycle cannot be told from a trend
_WEEK_ROWS = 3_000  # enough for an indicator of each hour of the week
_COORDINATES = {"lat": ("lon", "long", "lng"), "latitude": ("longitude",)}


@dataclass(eq=False)
class Survey:
    """`columns` are those still to be treated, each a "number", "category" or "text"."""

    scope: Scope
    needs: Needs
    rows: Batch
    found: dict[str, Profile]  # the columns as they came
    columns: dict[str, Profile] = field(default_factory=dict)

    def named(self, kind: Kind) -> list[str]:
        return [name for name, seen in self.columns.items() if seen.kind == kind]

    def fresh(self, name: str) -> str:
        return unused(name, {*self.scope.state.features, *self.scope.state.role_columns})

    async def run(self, steps: Sequence[Step], kind: Kind | None = None) -> list[str]:
        """Runs steps, and takes in the columns that they make or change, as numbers unless they hold text."""
        before = self.scope.state.features
        await self.scope.run(with_columns(steps))
        after = self.scope.state.features
        made = {name: x for name, x in after.items() if before.get(name) is not x}
        kinds = [kind or ("category" if x.type is Type.TEXT else "number") for x in made.values()]
        profiles = await gather(map(profile, made, made.values(), [self.rows] * len(made), kinds))
        known = self.columns | dict(zip(made, profiles, strict=True))
        await self.scope.run(with_columns([Drop([name for name in made if known[name].kind == "constant"])]))
        self.columns = {name: known[name] for name in self.scope.state.features if name in known}
        return [name for name in made if name in self.columns]

    @property
    def coordinates(self) -> list[tuple[str, str]]:
        """Each (latitude, longitude), known by their names and ranges."""
        by_words = {
            tuple(words_of(name).split("_")): name
            for name, seen in self.columns.items()
            if seen.kind == "number" and seen.distinct > 2 and np.abs(seen.present[[0, -1]]).max() <= 360
        }
        return [
            (name, by_words[partner])
            for words, name in by_words.items()
            for at, word in enumerate(words)
            for other in _COORDINATES.get(word, ())
            if (partner := (*words[:at], other, *words[at + 1 :])) in by_words
            and np.abs(self.columns[name].present).max() <= 90
        ]


def with_columns(steps: Sequence[Step]) -> list[Step]:
    """Without the steps that would do nothing, which would only clutter `to_code()`."""
    return [step for step in steps if getattr(step, "columns", getattr(step, "formulas", None)) not in ([], {})]


async def survey_of(scope: Scope, columns: Columns, needs: Needs, overrides: Mapping[str, Kind] | None) -> Survey:
    rows, selected, overrides = await sampled_rows(scope, SAMPLE_ROWS), scope.select(columns), overrides or {}
    for name, kind in overrides.items():
        scope.column(name)
        if kind not in get_args(Kind):
            raise FoldwiseError(f"column {name!r} can be one of {listed(get_args(Kind), 20)}, not {kind!r}")
    profiles = await gather(profile(name, x, rows, overrides.get(name)) for name, x in selected.items())
    found = dict(zip(selected, profiles, strict=True))
    for name, seen in found.items():
        if seen.kind == "ordered" and not seen.order and selected[name].type is Type.TEXT:
            raise FoldwiseError(f"the order of column {name!r} is not evident. Put fw.Ordinal({name!r}, order) first")
    survey = Survey(scope, needs, rows, found)
    survey.columns = {name: seen for name, seen in found.items() if seen.kind in ("number", "category", "text")}
    await _read_dates(survey)
    await survey.run(_conversions(found, selected))
    await survey.run([TextStats(survey.named("text"), keep_original=True)])
    return survey


def _conversions(found: Mapping[str, Profile], columns: Mapping[str, Expr]) -> list[Step]:
    orders = {name: list(seen.order) for name, seen in found.items() if seen.kind == "ordered" and seen.order}
    formulas = {}
    for name, seen in found.items():
        type = columns[name].type
        if seen.kind in ("number", "ordered") and name not in orders and (type not in NUMERIC or seen.kind != "number"):
            formulas[name] = col(name).as_number() + 0 if type in NUMERIC else col(name).as_number()
        elif seen.kind in ("category", "text") and type is not Type.TEXT:
            formulas[name] = (col(name) if type in NUMERIC else col(name).as_number()).as_text()
    return [
        Drop([name for name, seen in found.items() if seen.kind in LEFT_OUT]),
        Ordinal(list(orders), orders, unknown="null"),
        Derive(formulas),
    ]


async def _read_dates(survey: Survey) -> None:
    """The recipe's time gives cycles and gaps but no trend, since later rows lie beyond its training range."""
    scope, time = survey.scope, survey.scope.roles.time
    dates = {name: seen for name, seen in survey.found.items() if seen.kind == "date"}
    if time is not None and (seen := await profile(time, scope.column(time), survey.rows)).kind == "date":
        dates = {time: seen} | dates
    await scope.run([ParseDates(name, dates[name].format) for name in dates if scope.column(name).type not in TEMPORAL])
    sampled = {name: survey.rows.numbers(scope.column(name)) for name in dates}
    present = {name: times[~np.isnan(times)] for name, times in sampled.items()}
    earliest_first = sorted(
        list(dates)[:_MAX_GAP_DATES], key=lambda name: present[name].sum() / (len(present[name]) or 1)
    )
    await survey.run([DateGap(*pair) for pair in combinations(earliest_first, 2)])
    for name, times in present.items():
        span = np.ptp(times) if len(times) else 0
        cycles = [part for part, least in _LEAST_SPAN.items() if span >= least]
        cycles += ["hour"] if (times % DAY).any() else []
        trend = [] if name == time else ["epoch_days"]
        parts, cyclic = (trend, cycles) if survey.needs.family == "distance" else (trend + cycles, [])
        made = await survey.run([DateParts(name, parts, cyclic or ())] if parts or cyclic else [])
        week = [f"{name}_weekday", f"{name}_hour"]
        if survey.needs.family == "linear" and set(week) <= set(made) and len(times) >= _WEEK_ROWS:
            (hours,) = await survey.run([Cross(week, into=f"{name}_hour_of_week")])
            survey.columns[hours] = replace(survey.columns[hours], what="hour of the week")
