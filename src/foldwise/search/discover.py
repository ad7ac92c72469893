"""`discover`: `auto`, and a search for the features that an expert would add."""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from foldwise.errors import FoldwiseError
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.step import Step
from foldwise.program.target import target_of
from foldwise.recipe.recipe import Recipe
from foldwise.search.auto import treat
from foldwise.search.models import needs_of
from foldwise.search.problem import problem_of
from foldwise.search.profile import Kind
from foldwise.search.searcher import LINEAR, MIN_CERTAINTY, Budget, Finding, Searcher
from foldwise.search.shapes import learn_shapes
from foldwise.search.survey import Survey, survey_of
from foldwise.search.windows import candidate_windows
from foldwise.steps import additive
from foldwise.steps.additive import AdditiveScore
from foldwise.steps.choose import Drop

_MIN_ROWS = 50
_SCORE_INDICATORS, _SCORE_COMPONENTS = 5_000, 64


class Discover(Step):
    """Runs `Auto`'s steps and adds the features that a search finds. `describe()` gives their formulas and gains.

    Args:
        model, overrides: As for `Auto`.
        budget: How many candidates may be fitted. It counts work, so a seed gives the same result anywhere.
        max_terms: How many may be kept. A term may have several columns, as a product of splines does.
        time_limit: Seconds after which no further candidate is tried. The result then depends on the machine.
        progress: Whether to print a line for each round. By default, only to a terminal.
    """

    columns: Columns = everything()
    model: Any = "linear"
    overrides: Mapping[str, Kind] | None = None
    budget: int = 300
    max_terms: int = 40
    time_limit: float | None = None
    progress: bool | None = None

    def check(self) -> None:
        for option in ("budget", "max_terms"):
            if not isinstance(value := getattr(self, option), Integral) or int(value) < 0:
                raise FoldwiseError(f"{option} must be a whole number that is not negative, not {value!r}")
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise FoldwiseError(f"time_limit must be a number of seconds above zero, not {self.time_limit!r}")

    async def fit(self, scope: Scope) -> None:
        budget = Budget(self.budget, self.max_terms, time.monotonic() + (self.time_limit or math.inf))
        target = await target_of(scope)
        chosen = list(scope.select(self.columns))
        windows = await _made_by(await candidate_windows(scope), scope)
        survey = await survey_of(scope, chosen, needs_of(self.model), self.overrides)
        problem = await problem_of(scope, survey.rows)
        if problem:
            await learn_shapes(survey, problem)
        if not problem or problem.height < _MIN_ROWS or not (self.budget and self.max_terms):
            await survey.run([Drop(windows)])
            return await treat(survey)
        searcher = Searcher(survey, problem, budget)
        searcher.run(windows, self._report)
        await survey.run([Drop([name for name in windows if name not in searcher.columns])])
        return await _add(survey, searcher, len(target.classes) <= additive.MAX_CLASSES)

    def _report(self, text: str) -> None:
        if sys.stderr.isatty() if self.progress is None else self.progress:
            print(f"discover: {text}", file=sys.stderr)


def discover(model: Any = "linear", *, before: Sequence[Step] = (), **options: Any) -> Recipe:
    """An unfitted Recipe of the steps `before`, then `Discover`. It takes the options of both."""
    needs_of(model)
    own = {name: options.pop(name) for name in Discover().get_params().keys() & options.keys()}
    return Recipe([*before, Discover(model=model, **own)], **options)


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
