"""`Branches`: several lists of steps, side by side on the same columns."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

from foldwise.errors import FoldwiseError
from foldwise.program.limits import check_width
from foldwise.program.scope import Scope
from foldwise.program.step import Step

SEPARATOR = "__"  # between a branch's name and a feature's, as in scikit-learn's FeatureUnion


class Branches(Step):
    """Runs each list of steps on the same columns, and replaces them with all the results, as `<branch>__<feature>`.

    Each member of a `Blend` trains on one branch. Statistics that several branches need are computed once.

    Examples:
        >>> import foldwise as fw
        >>> recipe = fw.Recipe([fw.Branches({"raw": [], "scaled": [fw.Scale()]})]).fit({"x": [1, 3]})
        >>> recipe.get_feature_names_out().tolist()
        ['raw__x', 'scaled__x']
    """

    branches: Mapping[str, Sequence[Step]]

    def check(self) -> None:
        if not isinstance(self.branches, Mapping) or not self.branches:
            raise FoldwiseError("it takes a dict of at least one name and its list of steps")
        for name, steps in self.branches.items():
            if not (isinstance(name, str) and name.isidentifier()) or SEPARATOR in f"{name}_":
                raise FoldwiseError(f"a branch's name is words joined by single underscores, not {name!r}")
            if not isinstance(steps, list | tuple) or not all(isinstance(step, Step) for step in steps):
                raise FoldwiseError(f"branch {name!r} must be a list of steps")

    @property
    def searches_tables(self) -> bool:
        self.check()
        return any(step.searches_tables for steps in self.branches.values() for step in steps)

    async def fit(self, scope: Scope) -> None:
        before = scope.state
        features, lineage, notes, expanded = {}, {}, list(before.notes), {}
        for branch, steps in self.branches.items():
            inner = copy.copy(scope)
            await inner.run(steps)
            after = inner.state
            for name, value in after.features.items():
                features[branch + SEPARATOR + name] = value
                lineage[branch + SEPARATOR + name] = (*after.lineage.get(name, ()), (scope.step, name))
            notes += after.notes[len(before.notes) :]
            expanded[branch] = list(after.steps[len(before.steps) :])
        check_width(len(features))
        await scope.run([])  # so that the step is recorded as below, with what `Auto` and `Discover` chose
        steps = (*before.steps, replace(self, branches=expanded))
        scope.state = replace(before, features=features, lineage=lineage, notes=tuple(notes), steps=steps)
