"""What the target says of each number: whether a straight line will do, and whether its values act as codes."""

from dataclasses import replace

import numpy as np

from foldwise.program.formula import col
from foldwise.program.values import Floats
from foldwise.search.cells import Residuals, binned
from foldwise.search.problem import Problem
from foldwise.search.profile import Profile
from foldwise.search.survey import Survey
from foldwise.steps.relations.derive import Derive

_BINS = 12
_CURVE_CERTAINTY, _CODE_CERTAINTY = 2.0, 3.0  # standard errors
_ROWS_PER_CODE = 8
_NEIGHBOURS = 4  # a code differs from the values next to it, where a curve does not
_MAX_CODES = 4
_MAX_FITTED = 200  # numbers in the straight-line model


def filled(values: Floats, seen: Profile) -> Floats:
    """A number as a linear model will get it."""
    if fences := seen.fences():
        values = values.clip(fences[0], fences[1])
    return np.nan_to_num(values, nan=seen.present[len(seen.present) // 2] if seen.distinct else 0)


async def learn_shapes(survey: Survey, problem: Problem) -> None:
    numbers = {
        name: filled(survey.rows.numbers(survey.scope.column(name))[problem.rows], survey.columns[name])
        for name in survey.named("number")
        if survey.columns[name].distinct > 2
    }
    if not numbers:
        return
    residuals, codes = _beyond_lines(list(numbers.values())[:_MAX_FITTED], problem), {}
    # Rows of one group agree for reasons of their own, so only one of them speaks for a value.
    alone = np.unique(problem.groups, return_index=True)[1]
    independent = Residuals(residuals.values[alone], residuals.curvature[alone])
    for name, values in numbers.items():
        seen, cells = survey.columns[name], binned(values, _BINS)
        survey.columns[name] = replace(seen, curved=residuals.evidence(cells).certainty > _CURVE_CERTAINTY)
        if _BINS < seen.distinct <= problem.height / _ROWS_PER_CODE and not seen.labelled:
            levels = np.unique(values[alone], return_inverse=True)[1]
            codes[name] = independent.within(levels // _NEIGHBOURS).evidence(levels).certainty
    coded = [name for name in sorted(codes, key=codes.__getitem__)[-_MAX_CODES:] if codes[name] > _CODE_CERTAINTY]
    await survey.run([Derive({survey.fresh(f"{name}_level"): col(name).as_text() for name in coded})])
    for name in coded:
        survey.columns[name] = replace(survey.columns[name], coded=True)


def _beyond_lines(numbers: list[Floats], problem: Problem) -> Residuals:
    lines = np.stack([np.ones(problem.height), *((x - x.mean()) / (np.ptp(x) or 1) for x in numbers)])
    weighted = lines * problem.weights
    slopes = np.linalg.solve(weighted @ lines.T + 1e-3 * np.eye(len(lines)), weighted @ problem.outcomes)
    return Residuals((problem.outcomes - lines.T @ slopes) * problem.weights[:, None], problem.weights)
