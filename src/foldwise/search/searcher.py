"""The search: screen many candidates on the residuals, cross-validate the best, keep what helps, and repeat."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice, zip_longest

import numpy as np
import scipy.sparse as sp

from foldwise.program.names import unused
from foldwise.program.scope import State
from foldwise.program.step import Step
from foldwise.program.values import Floats
from foldwise.search import formulas, terms
from foldwise.search.cells import Residuals
from foldwise.search.formulas import Formula
from foldwise.search.models import Needs
from foldwise.search.problem import Problem
from foldwise.search.profile import Profile, profile_of_numbers
from foldwise.search.ridge import Ridge, Trial
from foldwise.search.shapes import filled
from foldwise.search.survey import Survey
from foldwise.search.terms import Factor, Term
from foldwise.search.treatments import MAX_KNOTS, Treatments
from foldwise.search.variables import Variable
from foldwise.search.workbench import Workbench

LINEAR = Needs("linear")
MIN_CERTAINTY, MIN_GAIN = 1.3, 0.0005
_MODELLED, _COMBINED = 100, 24  # how many of the most relevant columns are in the model, and in candidates
_BASE_WIDTH, _MAX_WIDTH = 900, 2_000
_ROUNDS, _ENCODING_ROUNDS = 6, 3
_PRODUCTS, _PAIRS, _CURVES, _REFINEMENTS, _ENCODINGS, _POWERS = 14, 5, 3, 3, 10, 8  # tried in a round
_AS_GOOD = 0.97  # the share of a spline's gain at which a formula replaces it


@dataclass
class Budget:
    trials: int
    terms: int
    deadline: float  # on the monotonic clock


@dataclass(frozen=True, eq=False)
class Finding:
    text: str
    gain: float
    steps: Sequence[Step]  # a term's steps want clean numbers, and a formula's the columns as they are
    columns: Mapping[str, Profile] = field(default_factory=dict)  # what a formula adds


class Searcher:
    def __init__(self, survey: Survey, problem: Problem, budget: Budget, optional: Sequence[str] = ()) -> None:
        """The `optional` columns exist already, but must earn their place."""
        self.survey, self.problem, self.budget = survey, problem, budget
        self.bench, self.state = Workbench(survey.rows, problem.rows), survey.scope.state
        self.columns = dict(survey.columns)
        self.findings: list[Finding] = []
        self._optional = optional
        self._tried: set[object] = set()
        self._terms: list[Term] = []
        self._crosses: list[Formula] = []
        self._basis = cache(self._dense_basis)
        usable = [name for name, seen in self.columns.items() if not seen.labelled and name not in optional]
        self.variables = self._by_relevance(name for name in usable if self.columns[name].kind != "text")[:_MODELLED]
        self.modelled = [x.name for x in self.variables] + [x for x in usable if self.columns[x].kind == "text"]

    @property
    def spent(self) -> bool:
        budget = self.budget
        return budget.trials <= 0 or len(self.findings) >= budget.terms or time.monotonic() > budget.deadline

    def run(self, report: Callable[[str], None]) -> None:
        if self.survey.needs.family == "linear":
            self._find_powers()
        self.model = Ridge(self.problem, self._base())
        self.penalty = float(self.model.penalties[0])
        self._try_optional()
        for rounds, candidates in ((_ROUNDS, self._structures), (_ENCODING_ROUNDS, self._encodings)):
            for _ in range(rounds):
                if self.spent or not sum(map(self._try, candidates())):
                    break
                report(f"{len(self.findings)} features kept, {self.budget.trials} trials left")
                self.model.relinearise()

    def treatments(self, names: Iterable[str], supervised: bool = True) -> Treatments:
        columns = {name: self.columns[name] for name in names}
        places = [pair for pair in self.survey.coordinates if set(pair) <= columns.keys()]
        return Treatments(columns, self.survey.rows.height, supervised, places)

    def _base(self) -> sp.csr_matrix:
        """The features of `auto`, with fewer indicators."""
        labelled = [name for name, seen in self.columns.items() if seen.labelled]
        treatments = self.treatments([*self.modelled, *labelled])
        steps = treatments.cleaning(LINEAR) + treatments.for_linear(terms.MAX_LEVELS)
        return self.bench.matrix(self.bench.fit(steps, self.state, list(treatments.columns)), most=_BASE_WIDTH)

    def _find_powers(self) -> None:
        """Starts from straight lines, since beside a spline no power could show its worth."""
        numbers = [x for x in self.variables if x.numeric]
        if not numbers:
            return
        lines = np.column_stack([(x.values - x.values.mean()) / (x.values.std() or 1) for x in numbers])
        self.model = Ridge(self.problem, sp.csr_matrix(lines))
        self.penalty = float(self.model.penalties[0])
        for variable in [x for x in numbers if x.profile.curved and x.profile.distinct > MAX_KNOTS][:_POWERS]:
            spline = self._trial(self._block(Term.of(Factor(variable, MAX_KNOTS))))
            if spline and self._try_formulas(formulas.powers(variable), _AS_GOOD * spline.gain):
                self.columns[variable.name] = replace(variable.profile, curved=False)
            elif spline:
                self.model.accept(spline)

    def _structures(self) -> list[Term | list[Formula]]:
        residuals, combined, tried = self._residuals(), self.variables[:_COMBINED], self._tried
        by_name = {variable.name: variable for variable in self.variables}
        places = [(by_name[a], by_name[b]) for a, b in self.survey.coordinates if {a, b} <= by_name.keys()]
        families = zip_longest(
            formulas.arithmetic(combined, tried, residuals)[:_PAIRS],
            islice(terms.products(combined, self._terms, tried, residuals, self._basis), _PRODUCTS),
            terms.curves(self.variables, tried, residuals)[:_CURVES],
            terms.refinements(self._terms, tried, residuals)[:_REFINEMENTS],
            [[formula] for formula in formulas.distances(places, residuals) if formula.text not in tried],
        )
        return list(filter(None, chain.from_iterable(families)))

    def _encodings(self) -> list[Term | list[Formula]]:
        """These come last, so that no term leans on a column that the score for trees cannot use."""
        pairs = [tuple(factor.variable for factor in term.factors) for term in self._terms if len(term.factors) == 2]
        surfaces = [pair for pair in dict.fromkeys(pairs) if all(x.numeric and x.profile.distinct > 100 for x in pair)]
        found = formulas.encodings(self.variables[:_COMBINED], surfaces, self._crosses, self._tried, self._residuals())
        return [[formula] for formula in found[:_ENCODINGS]]

    def _try(self, candidate: Term | list[Formula]) -> bool:
        if not isinstance(candidate, Term):
            return self._try_formulas(candidate)
        if candidate in self._tried or self.model.design.shape[1] + candidate.width > _MAX_WIDTH:
            return False
        self._tried.add(candidate)
        if trial := self._trial(self._block(candidate)):
            self._terms.append(candidate)
            scale = np.sqrt(self.penalty / trial.penalty)
            self._keep(trial, Finding(str(candidate), trial.gain, [candidate.step(scale)]))
        return bool(trial)

    def _try_formulas(self, rivals: Sequence[Formula], least_gain: float = 0.0) -> bool:
        """Keeps at most one."""
        passed = []
        for formula in rivals:
            self._tried.add(formula.text)
            taken = {*self.state.features, *self.state.role_columns}
            steps = formula.steps(lambda name: unused(name, taken))  # noqa: B023
            state = self.bench.fit(steps, self.state, formula.sources)
            made = {name: x for name, x in state.features.items() if name not in formula.sources}
            columns = {
                name: replace(profile_of_numbers(name, x, self.bench.sample), curved=formula.curved, heavy_tailed=False)
                for name, x in made.items()
            }
            trial = None if made.keys() & self.state.features.keys() else self._trial_of(columns, state)
            if trial and trial.gain >= least_gain and (not formula.rising or trial.rising):
                passed.append((trial, formula, Finding(formula.text, trial.gain, steps, columns), made))
        if not passed:
            return False
        trial, formula, finding, made = max(passed, key=lambda found: found[0].gain)
        self.state = replace(self.state, features=self.state.features | made)
        self._crosses.append(formula)
        self._keep(trial, finding)
        return True

    def _try_optional(self) -> None:
        for variable in self._by_relevance(self._optional):
            columns = {variable.name: variable.profile}
            if trial := self._trial_of(columns, self.state):
                self._keep(trial, Finding(variable.name, trial.gain, [], columns))

    def _keep(self, trial: Trial, finding: Finding) -> None:
        self.model.accept(trial)
        self.findings.append(finding)
        self.columns |= finding.columns
        usable = [name for name, seen in finding.columns.items() if not seen.labelled]
        self.modelled += usable
        self.variables[_COMBINED // 2 : _COMBINED // 2] = map(self._variable, usable)

    def _trial_of(self, columns: Mapping[str, Profile], state: State) -> Trial | None:
        """New columns get the treatment and the penalty of any other."""
        if not all(seen.distinct > 1 for seen in columns.values()):
            return None
        treatments = Treatments(columns, self.survey.rows.height, supervised=True)
        treated = self.bench.fit(treatments.cleaning(LINEAR) + treatments.for_linear(), state, list(columns))
        return self._trial(self.bench.matrix(treated), self.penalty)

    def _trial(self, block: sp.csr_matrix, penalty: float | None = None) -> Trial | None:
        if self.spent or not block.shape[1]:
            return None
        self.budget.trials -= 1
        trial = self.model.trial(block, penalty)
        return trial if trial and trial.certainty > MIN_CERTAINTY and trial.gain > MIN_GAIN else None

    def _block(self, term: Term) -> sp.csr_matrix:
        clean = self.bench.fit(self.treatments(term.names).cleaning(LINEAR), self.state, term.names)
        return self.bench.matrix(self.bench.fit([term.step()], clean, term.names), without=term.names)

    def _dense_basis(self, term: Term) -> Floats:
        return self._block(term).T.astype(np.float32).toarray(order="C")

    def _residuals(self) -> Residuals:
        return Residuals(self.model.residuals, self.model.curvature)

    def _variable(self, name: str) -> Variable:
        x, seen, sample = self.state.features[name], self.columns[name], self.bench.sample
        values = filled(sample.numbers(x), seen) if seen.kind == "number" else sample.grouping((x,)).codes
        return Variable(name, seen, values[self.problem.rows])

    def _by_relevance(self, names: Iterable[str]) -> list[Variable]:
        """By what each says of the target's mean or of its spread. A column of a pure product shows only in that."""
        weights = self.problem.weights
        centred = self.problem.outcomes - np.average(self.problem.outcomes, axis=0, weights=weights)
        spread = np.abs(centred) - np.average(np.abs(centred), axis=0, weights=weights)
        residuals = Residuals(np.hstack([centred, spread]) * weights[:, None], weights)
        return sorted(map(self._variable, names), key=lambda x: -residuals.evidence(x.cells(MAX_KNOTS)).gain)
