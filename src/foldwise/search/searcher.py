"""The search: screen many candidates on the residuals, cross-validate the best, keep what helps, and repeat."""

import time
from bisect import insort
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice

import numpy as np
import scipy.sparse as sp

from foldwise.program.expression import Expr
from foldwise.program.names import unused
from foldwise.program.step import Step
from foldwise.program.values import Floats
from foldwise.search import formulas, terms
from foldwise.search.cells import Residuals, binned
from foldwise.search.formulas import Formula
from foldwise.search.models import Needs
from foldwise.search.problem import Problem
from foldwise.search.profile import Profile, profile_of_numbers
from foldwise.search.ridge import MIN_EVIDENCE, Ridge, Trial
from foldwise.search.shapes import filled
from foldwise.search.survey import Survey
from foldwise.search.terms import Factor, Term
from foldwise.search.treatments import MAX_KNOTS, Treatments
from foldwise.search.variables import Variable, distinct
from foldwise.search.workbench import Workbench

LINEAR = Needs("linear")
MIN_CERTAINTY, MIN_GAIN = 1.3, 0.0005
_MODELLED, _COMBINED = 100, 24  # how many of the most relevant columns are in the model, and in candidates
_BASE_WIDTH, _MAX_WIDTH = 700, 1_800
_ROUNDS, _ENCODING_ROUNDS = 6, 3
_PRODUCTS, _PAIRS, _CURVES, _REFINEMENTS, _ENCODINGS, _POWERS = 14, 4, 3, 3, 10, 8  # tried in a round
_WINDOWS = 40
_MAX_SCALE = 10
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


@dataclass(eq=False)
class Candidate:
    source: Term | Formula
    block: sp.csr_matrix
    steps: Sequence[Step] = ()
    columns: Mapping[str, Profile] = field(default_factory=dict)
    values: Mapping[str, Expr] = field(default_factory=dict)
    evidence: float = 0.0
    weighed: int = -1  # how many findings there were when the evidence was taken


class Searcher:
    def __init__(self, survey: Survey, problem: Problem, budget: Budget) -> None:
        self.survey, self.problem, self.budget = survey, problem, budget
        self.bench, self.state = Workbench(survey.rows, problem.rows), survey.scope.state
        self.columns = dict(survey.columns)
        self.findings: list[Finding] = []
        self._tried: set[str] = set()
        self._taken = {*self.state.features, *self.state.role_columns}
        self._terms: list[Term] = []
        self._crosses: list[Formula] = []
        self._basis = cache(self._dense_basis)
        usable = [name for name, seen in self.columns.items() if not seen.labelled]
        self.variables = self._by_relevance(name for name in usable if self.columns[name].kind != "text")[:_MODELLED]
        self._combined = distinct(self.variables, list(self.columns))[:_COMBINED]
        by_name = {variable.name: variable for variable in self.variables}
        self._places = [(by_name[a], by_name[b]) for a, b in survey.coordinates if {a, b} <= by_name.keys()]
        self.modelled = [x.name for x in self.variables] + [x for x in usable if self.columns[x].kind == "text"]

    @property
    def spent(self) -> bool:
        return len(self.findings) >= self.budget.terms or time.monotonic() > self.budget.deadline

    def run(self, windows: Sequence[str], report: Callable[[str], None]) -> None:
        if self.survey.needs.family == "linear":
            self._find_powers()
        self.model = Ridge(self.problem, self._base())
        self.penalty = float(self.model.penalties[0])
        self._choose_windows(windows)
        self._terms += [Term.of(*(Factor(axis, MAX_KNOTS) for axis in place)) for place in self._places]
        for rounds, candidates in ((_ROUNDS, self._structures), (_ENCODING_ROUNDS, self._encodings)):
            for _ in range(rounds):
                if self.spent or self.budget.trials <= 0 or not self._round(candidates()):
                    break
                report(f"{len(self.findings)} features kept, {self.budget.trials} trials left")
                self.model.relinearise()

    def treatments(self, names: Iterable[str], supervised: bool = True) -> Treatments:
        columns = {name: self.columns[name] for name in names}
        places = [pair for pair in self.survey.coordinates if set(pair) <= columns.keys()]
        return Treatments(columns, self.survey.rows.height, supervised, places)

    def _base(self) -> sp.csr_matrix:
        """The features of `auto`, but only so many of them."""
        labelled = [name for name, seen in self.columns.items() if seen.labelled]
        treatments = self.treatments([*self.modelled, *labelled])
        steps = treatments.cleaning(LINEAR) + treatments.for_linear()
        return self.bench.matrix(self.bench.fit(steps, self.state, list(treatments.columns)), most=_BASE_WIDTH)

    def _find_powers(self) -> None:
        """Starts from straight lines, since beside a spline no power could show its worth."""
        numbers = [x for x in self.variables if x.numeric]
        if not numbers:
            return
        lines = np.column_stack([x.direction for x in numbers]) * np.sqrt(self.problem.height)
        self.model = Ridge(self.problem, sp.csr_matrix(lines))
        for variable in [x for x in numbers if x.profile.curved and x.profile.distinct > MAX_KNOTS][:_POWERS]:
            spline = self._trial(self._candidate(Term.of(Factor(variable, MAX_KNOTS))))
            if spline is None:
                continue
            rivals = self._best_first(formulas.powers(variable))
            if rivals and (trial := self._trial(rivals[0])) and trial.gain >= _AS_GOOD * spline.gain:
                self._keep(rivals[0], trial)
                self.columns[variable.name] = replace(variable.profile, curved=False)
            else:
                self.model.accept(spline)

    def _choose_windows(self, names: Sequence[str]) -> None:
        """The most promising are tried, and those that stay can be combined like any other column."""
        residuals = self._residuals()

        def promise(name: str) -> float:
            values = self.bench.sample.numbers(self.state.features[name])[self.problem.rows]
            return residuals.evidence(binned(values, MAX_KNOTS)).promise

        self._round([formulas.existing(name) for name in sorted(names, key=promise, reverse=True)[:_WINDOWS]])
        self._combined[:0] = [self._variable(name) for name in names if name in self.modelled]

    def _structures(self) -> list[Term | Formula]:
        residuals, combined, tried = self._residuals(), self._combined, self._tried
        return [
            *chain.from_iterable(formulas.arithmetic(combined, tried, residuals)[:_PAIRS]),
            *islice(terms.products(combined, self._terms, tried, residuals, self._basis), _PRODUCTS),
            *terms.curves(combined, tried, residuals)[:_CURVES],
            *terms.refinements(self._terms, tried, residuals)[:_REFINEMENTS],
            *formulas.distances(self._places, residuals),
        ]

    def _encodings(self) -> list[Term | Formula]:
        """These come last, so that no term leans on a column that the score for trees cannot use."""
        pairs = [tuple(factor.variable for factor in term.factors) for term in self._terms if len(term.factors) == 2]
        surfaces = [pair for pair in dict.fromkeys(pairs) if all(x.numeric and x.profile.distinct > 100 for x in pair)]
        found = formulas.encodings(self._combined, surfaces, self._crosses, self._tried, self._residuals())
        return [*found[:_ENCODINGS]]

    def _round(self, sources: Sequence[Term | Formula]) -> bool:
        """Keeps the strongest candidate, then the strongest given that one, and so on. Gives whether it kept any.

        Evidence mostly falls as the model grows, so only the leader's is brought up to date.
        """
        before = len(self.findings)
        queue = self._best_first(sources)
        while queue and not self.spent:
            candidate = queue.pop(0)
            if self.model.design.shape[1] + candidate.block.shape[1] > _MAX_WIDTH:
                continue
            if queue and self._weigh(candidate) < queue[0].evidence:
                insort(queue, candidate, key=lambda x: -x.evidence)
            elif candidate.evidence >= MIN_EVIDENCE and (trial := self._trial(candidate)):
                self._keep(candidate, trial)
        return len(self.findings) > before

    def _best_first(self, sources: Sequence[Term | Formula]) -> list[Candidate]:
        candidates = []
        for source in sources:
            if str(source) not in self._tried and self.budget.trials > 0 and not self.spent:
                self._tried.add(str(source))
                self.budget.trials -= 1
                candidates.append(self._candidate(source))
        return sorted((x for x in candidates if self._weigh(x) >= MIN_EVIDENCE), key=lambda x: -x.evidence)

    def _weigh(self, candidate: Candidate) -> float:
        if candidate.weighed < len(self.findings) and candidate.block.shape[1]:
            candidate.evidence, candidate.weighed = self.model.evidence(candidate.block), len(self.findings)
        return candidate.evidence

    def _candidate(self, source: Term | Formula) -> Candidate:
        if isinstance(source, Term):
            return Candidate(source, self._block(source))
        steps = source.steps(lambda name: unused(name, self._taken))
        state = self.bench.fit(steps, self.state, source.sources)
        values = {name: x for name, x in state.features.items() if name not in source.sources or not steps}
        profiles = {name: profile_of_numbers(name, x, self.bench.sample) for name, x in values.items()}

        def treated(curved: bool) -> Candidate:
            columns = {name: replace(seen, curved=curved) for name, seen in profiles.items() if seen.distinct > 1}
            treatments = Treatments(columns, self.survey.rows.height, supervised=True)
            features = self.bench.fit(treatments.cleaning(LINEAR) + treatments.for_linear(), state, list(columns))
            return Candidate(source, self.bench.matrix(features), steps, columns, values)

        return max(map(treated, (False, True)), key=self._weigh) if source.curved else treated(False)

    def _trial(self, candidate: Candidate) -> Trial | None:
        trial = self.model.trial(candidate.block)
        if not trial or (isinstance(candidate.source, Formula) and candidate.source.rising and not trial.rising):
            return None
        return trial if trial.certainty > MIN_CERTAINTY and trial.gain > MIN_GAIN else None

    def _keep(self, candidate: Candidate, trial: Trial) -> None:
        self.model.accept(trial)
        source = candidate.source
        if isinstance(source, Term):
            self._terms.append(source)
            scale = min(np.sqrt(self.penalty / trial.penalty), _MAX_SCALE)
            self.findings.append(Finding(str(source), trial.gain, [source.step(scale)]))
            return
        self.findings.append(Finding(str(source), trial.gain, candidate.steps, candidate.columns))
        self._crosses.append(source)
        self.state = replace(self.state, features={**self.state.features, **candidate.values})
        self.columns |= candidate.columns
        self.modelled += [name for name, seen in candidate.columns.items() if not seen.labelled]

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
        return Variable(name, seen, values[self.problem.rows].astype(np.float64))

    def _by_relevance(self, names: Iterable[str]) -> list[Variable]:
        """By what each says of the target's mean or of its spread. A column of a pure product shows only in that."""
        weights = self.problem.weights
        centred = self.problem.outcomes - np.average(self.problem.outcomes, axis=0, weights=weights)
        spread = np.abs(centred) - np.average(np.abs(centred), axis=0, weights=weights)
        residuals = Residuals(np.hstack([centred, spread]) * weights[:, None], weights)
        return sorted(map(self._variable, names), key=lambda x: -residuals.evidence(x.cells(MAX_KNOTS)).gain)
