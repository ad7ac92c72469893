"""What the target says of each column: where a line holds, and whether single values matter."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from foldwise.program.formula import col
from foldwise.program.moments import Moments
from foldwise.program.statistic import gather
from foldwise.program.values import Floats
from foldwise.search.labelled import LabelledSample
from foldwise.search.lines import StraightLines
from foldwise.search.places import places, unnamed_place
from foldwise.search.profile import FEW_LEVELS, ColumnSummary
from foldwise.search.sample import SAMPLE_ROWS
from foldwise.search.screening import Residuals, binned, crossed
from foldwise.search.survey import Survey
from foldwise.search.words import with_word_effects
from foldwise.steps.relations.derive import Derive

_BINS = 12
_CURVE_Z_SCORE = 2.0
_CODE_Z_SCORE = 3.0
_CODE_Z_SCORE_FOR_TREES = 6.0  # they can cut out single values themselves
_LEVELS_Z_SCORE = 2.0
_MIN_RELIABILITY = 0.6  # of a typical row's level, for it to earn a column of its own
_ROWS_PER_CODE = 2
_NEIGHBOURS = 4  # a code differs from the values next to it, where a curve does not
_MAX_CODES = 10
_FEWEST_CODES_FOR_TREES = 60  # trees cut out single values among fewer, and a category of them only overfits
_MAX_FITTED = 200  # numbers in the straight-line model
_END_SHARE = 0.05  # of rows at each end, which stand in for outliers where there are none
_GUARD_DIGITS = 6  # a line is followed for a million times the largest value, so that no feature overflows
_UNSAMPLED_REACH = 3  # times the sample's range; rows further out would decide a slope that the sample cannot check


async def learn_shapes(survey: Survey, for_lines: bool, not_codes: Collection[str] = ()) -> None:
    """Brings the summaries up to date with what the labels show. Only `for_lines` does it ask where lines hold."""
    labelled, columns = survey.labelled, survey.columns
    names = [name for name in survey.named("number") if columns[name].distinct > 1]
    may_extend = [name for name in names if columns[name].distinct > 2 and survey.needs.family != "distance"]
    if labelled is None:
        await _extend_lines(survey, may_extend if for_lines else [])
        return
    raw = {name: survey.rows.numbers(survey.scope.column(name))[labelled.rows] for name in names}
    numbers = {name: columns[name].filled(raw[name]) for name in names}
    lines = StraightLines(_most_relevant(numbers, labelled), labelled)
    if for_lines:
        tested = [name for name in may_extend if name in lines.names]
        has_outliers = {name: _has_outliers(raw[name], columns[name]) for name in tested}
        holding = [name for name in tested if has_outliers[name] and _line_holds(lines, name, raw[name], columns[name])]
        if holding:
            await _extend_lines(survey, holding)
            numbers |= {name: columns[name].filled(raw[name]) for name in holding}
            lines = StraightLines({name: numbers[name] for name in lines.names}, labelled)
        for name, values in numbers.items():
            columns[name] = _with_curve(columns[name], values, lines.residuals)
        straight = [name for name in tested if not has_outliers[name] and not columns[name].curved]
        await _extend_lines(survey, [x for x in straight if _line_holds(lines, x, raw[x], columns[x])])
    for name in survey.named("category"):
        if columns[name].shares_words:
            columns[name] = with_word_effects(survey, name, labelled, lines.residuals)
    if survey.rows.height < SAMPLE_ROWS:  # a sample may miss what all the rows would show
        _learn_level_effects(survey, labelled, lines.residuals)
    own = {name: values for name, values in numbers.items() if name not in not_codes}
    if not places(columns) and (place := unnamed_place(columns, own, lines.residuals)):
        columns[place[0]] = replace(columns[place[0]], longitude=place[1])
    fewest = _BINS if for_lines else _FEWEST_CODES_FOR_TREES
    many_valued = {name: values for name, values in own.items() if columns[name].distinct > fewest}
    await _add_categories(survey, many_valued, labelled, lines.residuals, for_lines)


def _most_relevant(numbers: Mapping[str, Floats], labelled: LabelledSample) -> Mapping[str, Floats]:
    if len(numbers) <= _MAX_FITTED:
        return numbers
    residuals = labelled.residuals(labelled.baseline)
    return {name: numbers[name] for name in sorted(numbers, key=lambda x: -residuals.trend(numbers[x]))[:_MAX_FITTED]}


def _has_outliers(values: Floats, summary: ColumnSummary) -> bool:
    low, high = summary.fences() or (-np.inf, np.inf)
    return bool(((values < low) | (values > high)).any())


def _line_holds(lines: StraightLines, name: str, values: Floats, summary: ColumnSummary) -> bool:
    """Whether the line through the other rows predicts the outermost ones better than clipping them does."""
    if _has_outliers(values, summary):
        low, high = summary.fences()
    else:
        skipped = int(len(summary.present) * _END_SHARE)
        low, high = summary.present[[skipped, -1 - skipped]]
    outer = np.flatnonzero((values < low) | (values > high))
    if not len(outer):
        return False
    as_they_are, clipped = lines.held_out_losses(outer, name, [values[outer], values[outer].clip(low, high)])
    return as_they_are < clipped


async def _extend_lines(survey: Survey, names: list[str]) -> None:
    """Replaces the fences of these numbers by bounds far beyond them."""
    is_whole_table = survey.rows.height < SAMPLE_ROWS
    spreads = await gather(Moments(survey.scope.column(name)) for name in ([] if is_whole_table else names))
    extremes = {name: (spread.min, spread.max) for name, spread in zip(names, spreads, strict=False)}
    for name in names:
        summary = survey.columns[name]
        low, high = summary.present[[0, -1]].tolist()
        least, most = extremes.get(name, (low, high))
        margin = _UNSAMPLED_REACH * (high - low)
        if least < low - margin or most > high + margin:
            reach = float(f"{low - margin:.6g}"), float(f"{high + margin:.6g}")
        else:
            guard = 10.0 ** min(math.ceil(math.log10(max(-low, high))) + _GUARD_DIGITS, 308)
            reach = -guard, guard
        survey.columns[name] = replace(summary, reach=reach)


def _with_curve(summary: ColumnSummary, values: Floats, residuals: Residuals) -> ColumnSummary:
    """Keeps a spline only where it would add to the line."""
    if summary.distinct <= 2:
        return summary
    residuals = residuals.beyond_line(values)
    z_scores = [residuals.trend(_beyond_line(curve, values, residuals.hessian)) for curve in _smooth_curves(values)]
    z_scores.append(residuals.evidence(binned(values, _BINS)).z_score)
    return replace(summary, curved=max(z_scores) > _CURVE_Z_SCORE)


def _smooth_curves(values: Floats) -> list[Floats]:
    """Two smooth curves, which show a gentle bend sooner than bins do: a logarithm, and a V at the median."""
    return [np.log1p(np.abs(values)), np.abs(values - np.median(values))]


def _beyond_line(curve: Floats, values: Floats, hessian: Floats) -> Floats:
    curve = curve / (curve.max() or 1)  # so that no square overflows
    return Residuals((curve * hessian)[:, None], hessian).beyond_line(values).values[:, 0] / hessian


def _learn_level_effects(survey: Survey, labelled: LabelledSample, residuals: Residuals) -> None:
    """Marks the categories of many levels whose levels do not matter, and one that a target encoding serves as well.

    Categories that overlap need their indicators, which a model fits together.
    """
    columns, reliabilities = survey.columns, {}
    for name in [name for name in survey.named("category") if columns[name].distinct > FEW_LEVELS]:
        levels = survey.rows.grouping((survey.scope.column(name),)).codes[labelled.rows].astype(np.intp)
        if residuals.evidence(levels).z_score < _LEVELS_Z_SCORE:
            columns[name] = replace(columns[name], level_effects="none")
        else:
            reliabilities[name] = np.median(residuals.reliability(levels))
    for name, reliability in reliabilities.items():
        if len(reliabilities) == 1 and reliability < _MIN_RELIABILITY:
            columns[name] = replace(columns[name], level_effects="weak")


async def _add_categories(
    survey: Survey, numbers: Mapping[str, Floats], labelled: LabelledSample, residuals: Residuals, for_lines: bool
) -> None:
    """Adds `<column>_level`, a category, for the numbers whose values differ from their neighbours."""
    z_scores = {}
    for name, values in numbers.items():
        summary = survey.columns[name]
        if summary.distinct <= labelled.height / _ROWS_PER_CODE and not summary.from_target:
            levels, independent = np.unique(values, return_inverse=True)[1], residuals
            if survey.scope.roles.group:  # rows of one group agree for reasons of their own
                _, first, pairs = np.unique(crossed(levels, labelled.groups), return_index=True, return_inverse=True)
                levels, independent = levels[first], residuals.summed(pairs)
            z_scores[name] = independent.beyond_bins(levels // _NEIGHBOURS).evidence(levels).z_score
    strongest = sorted(z_scores, key=lambda name: (-round(z_scores[name], 6), name))
    least = _CODE_Z_SCORE if for_lines else _CODE_Z_SCORE_FOR_TREES
    # Columns with the same evidence group the rows alike, as an hour does beside a date's hour.
    distinct = [next(same) for z, same in groupby(strongest, lambda name: round(z_scores[name], 6)) if z > least]
    coded = distinct[:_MAX_CODES]
    await survey.run([Derive({survey.unused(f"{name}_level"): col(name).as_text() for name in coded})])
    for name in coded:
        survey.columns[name] = replace(survey.columns[name], also_category=True)
