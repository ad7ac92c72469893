"""`Characteristics`: reading a table as the plain numbers and categories that a scorecard can list."""

import copy

from foldwise.program.formula import col
from foldwise.program.operations import Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.statistic import gather
from foldwise.program.step import Step
from foldwise.steps.binning.evidence import MIN_LEVEL_ROWS
from foldwise.steps.categories.levels import Codes
from foldwise.steps.cleaning.clean import clean_first
from foldwise.steps.relations.derive import Derive
from foldwise.steps.sampled_rows import sampled_rows
from foldwise.steps.selection.choose import Drop

_LISTED = ("number", "category", "ordered", "keep")
_SAMPLE_ROWS = 5_000  # enough to tell what kind of thing a column holds


class Characteristics(Step):
    """Prepares columns for a `ScorecardEstimator`. It types them as `Auto` does, but keeps them in their own units.

    Ids, constants, dates and free text are left out. Levels of fewer than 20 rows become "other", as unseen ones do.
    If the recipe has related tables, it adds their most useful features.

    Examples:
        >>> recipe = fw.Recipe([fw.Characteristics()]).fit({"age": [30, 40], "branch": ["York", "York"]})
        >>> recipe.get_feature_names_out().tolist()
        ['age']
    """

    columns: Columns = everything()
    searches_tables = True

    async def fit(self, scope: Scope) -> None:
        # Here, so that loading a model imports none of the search.
        from foldwise.search.history import history_steps
        from foldwise.search.labelled import labelled_sample
        from foldwise.search.profile import summarise_column
        from foldwise.search.survey import made_by
        from foldwise.search.treatments import with_columns

        names = list(scope.select(self.columns))
        history = await made_by(await history_steps(scope, thorough=False), scope)
        rows, trial = await sampled_rows(scope, _SAMPLE_ROWS), copy.copy(scope)
        labelled = await labelled_sample(scope, rows)
        await clean_first(trial, names)
        # A native categorical is as a card needs it.
        columns = {name: x for name, x in trial.select(names).items() if x.type is not Type.CATEGORY}
        summaries = await gather(summarise_column(name, x, rows, None, labelled) for name, x in columns.items())
        found = dict(zip(columns, summaries, strict=True))
        left_out = [
            name for name in found if found[name].kind not in _LISTED or (history and name in scope.roles.links)
        ]
        kept = {name: summary for name, summary in found.items() if name not in left_out}
        categories = [name for name, summary in kept.items() if summary.kind in ("category", "ordered")]
        numbers = [name for name in kept if name not in categories and columns[name].type is Type.TEXT]
        await scope.run(with_columns([Drop(left_out)]))
        await clean_first(scope, list(kept))
        formulas = {name: col(name).as_number() for name in numbers}
        await scope.run(with_columns([Derive(formulas), Codes(categories, min_count=MIN_LEVEL_ROWS)]))
        for name in left_out:
            scope.note(name, left_out=found[name].description, why=f"{found[name].description}: left out")
        for name, summary in kept.items():
            scope.note(name, why=f"{summary.description}: binned by the card")
