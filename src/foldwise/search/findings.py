"""Running the search for `Discover`, and adding what it finds to the recipe."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from foldwise.program.scope import Scope
from foldwise.program.step import Step
from foldwise.program.target import target_of
from foldwise.search.models import needs_of
from foldwise.search.problem import problem_of
from foldwise.search.searcher import LINEAR, MIN_CERTAINTY, Budget, Finding, Searcher
from foldwise.search.shapes import learn_shapes
from foldwise.search.survey import Survey, survey_of
from foldwise.search.treatments import treat
from foldwise.search.windows import candidate_windows
from foldwise.steps.additive.score import MAX_CLASSES, AdditiveScore
from foldwise.steps.selection.choose import Drop

if TYPE_CHECKING:
    from foldwise.search.discover import Discover

_MIN_ROWS = 50
_SCORE_INDICATORS, _SCORE_COMPONENTS = 5_000, 64


async def add_findings(options: "Discover", scope: Scope, report: Callable[[str], None]) -> None:
    budget = Budget(options.budget, options.max_terms, time.monotonic() + (options.time_limit or math.inf))
    target = await target_of(scope)
    chosen = list(scope.select(options.columns))
    windows = await _made_by(await candidate_windows(scope), scope)
    survey = await survey_of(scope, chosen, needs_of(options.model), options.overrides)
    problem = await problem_of(scope, survey.rows)
    if problem:
        await learn_shapes(survey, problem)
    if not problem or problem.height < _MIN_ROWS or not (options.budget and options.max_terms):
        await survey.run([Drop(windows)])
        return await treat(survey)
    searcher = Searcher(survey, problem, budget)
    searcher.run(windows, report)
    await survey.run([Drop([name for name in windows if name not in searcher.columns])])
    return await _add(survey, searcher, len(target.classes) <= MAX_CLASSES)


async def _add(survey: Survey, searcher: Searcher, can_score: bool) -> None:
    scope = survey.scope
    terms = [finding for finding in searcher.findings if not finding.columns]
    for finding in searcher.findings:
        if finding.columns:
            await scope.run(finding.steps)
            _note(scope, finding, list(finding.columns))
    survey.columns = searcher.columns
    if survey.needs.family == "linear":

        async def add_terms() -> None:
            for finding in terms:
                _note(scope, finding, await _made_by(finding.steps, scope))

        return await treat(survey, add_terms)
    gain, certainty = searcher.model.gain_over_constant()
    if can_score and certainty > MIN_CERTAINTY:
        score = Finding("the score of an additive model", gain, [_score(searcher, terms)])
        made = await survey.run(score.steps)
        _note(scope, score, made)
        for name in made:
            scope.note(name, terms={finding.text: round(finding.gain, 5) for finding in terms})
    return await treat(survey)


def _score(searcher: Searcher, terms: Sequence[Finding]) -> AdditiveScore:
    treatments = searcher.treatments(searcher.modelled, supervised=False)
    steps = [*treatments.cleaning(LINEAR), *(step for finding in terms for step in finding.steps)]
    steps += treatments.for_linear(_SCORE_INDICATORS, _SCORE_COMPONENTS)
    return AdditiveScore(searcher.modelled, steps, float(f"{searcher.penalty:.2g}"), searcher.problem.skewed)


async def _made_by(steps: Sequence[Step], scope: Scope) -> list[str]:
    before = scope.state.features
    await scope.run(steps)
    return [name for name in scope.state.features if name not in before]


def _note(scope: Scope, finding: Finding, names: Sequence[str]) -> None:
    for name in names:
        scope.note(name, why=f"found: {finding.text}, which cut the search's loss by {finding.gain:.2%}")
    for name in names[:1]:
        scope.note(name, formula=finding.text, gain=finding.gain)
