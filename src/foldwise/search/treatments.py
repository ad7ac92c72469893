"""The steps that turn numbers, categories and texts into features, for each family of model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from foldwise.program.formula import col
from foldwise.program.selectors import Columns, numeric, starts_with
from foldwise.program.step import Step
from foldwise.search.models import ModelNeeds
from foldwise.search.places import places
from foldwise.search.profile import FEW_LEVELS, ColumnSummary
from foldwise.search.sample import MAX_TABLE_LEVELS, SAMPLE_ROWS
from foldwise.steps.categories.keys import Hash
from foldwise.steps.categories.levels import Codes
from foldwise.steps.categories.onehot import OneHot
from foldwise.steps.categories.target_encode import TargetEncode
from foldwise.steps.missing.impute import Impute
from foldwise.steps.numbers.products import Interact
from foldwise.steps.numbers.scale import Scale
from foldwise.steps.numbers.simple import Log
from foldwise.steps.numbers.spline import Spline
from foldwise.steps.relations.derive import Derive
from foldwise.steps.relations.groups import Frequency
from foldwise.steps.selection.choose import Drop
from foldwise.steps.text.tfidf import Tfidf
from foldwise.steps.text.word_flags import WordFlags

SPLINE_KNOTS = 12
MAX_INDICATORS = 300  # for one column
MAX_INDICATORS_OF_MANY_ROWS = 100  # from a full sample on, where a target encoding does as well
_WIDTH = 3_000  # shared by all splines, and again by all indicators of large categories
# Two shares of the rows, in levels that recur but get no indicator.
_RARE = 0.02  # below it, an encoding would only tell folds apart
_SCATTERED = 0.15  # above it, an encoding replaces the indicators
_COMMON_ROWS = 10  # of a level that gets an indicator though the target does not ask for one
_SMOOTHING = 5  # rows; too few levels are rare enough to learn it from
_NATIVE_LEVELS = 60  # trees overfit a native categorical of more
_LABEL_TERMS = 300
_TEXT_TERMS = 3_000
_LABEL_COMPONENTS = 12
_TEXT_COMPONENTS = 32
_ROWS_PER_COMPONENT = 50  # with fewer, trees split on the noise of minor components
_ROWS_PER_VALUE = 50  # with as many, a number of few values gets a knot at each
_WORD_FLAGS = 400  # shared by all columns; each flag is a column of a query
_BUCKETS = 256
_TREE_BUCKETS = 2**20


@dataclass(eq=False)
class Treatments:
    """The steps for a set of columns. Each method also records in `done` what its steps do to each column."""

    columns: Mapping[str, ColumnSummary]
    rows: int  # in the sample
    supervised: bool
    engine: ModelNeeds  # read only for where the features must run
    has_log_link: bool
    done: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def cleaning(self, needs: ModelNeeds) -> list[Step]:
        """Steps that clip numbers and fill their nulls, unless the model needs neither."""
        if needs.takes_nulls:
            return []
        numbers = self._named("number")
        clipped = {}
        for name in numbers if needs.family != "trees" else ():
            if bounds := self.columns[name].bounds():
                clipped[name] = col(name).clip(*bounds)
                wording = (
                    "followed as a line from {:g} to {:g}" if self.columns[name].reach else "clipped at {:g} and {:g}"
                )
                self._record(wording.format(*bounds), [name])
        self._record("median and a flag for nulls", [name for name in numbers if self.columns[name].has_nulls])
        return with_columns([Derive(clipped), Impute(numbers, indicator=True)])

    def encoding(self, needs: ModelNeeds) -> list[Step]:
        """Steps that turn the clean columns into the model's features."""
        if needs.family == "trees":
            return self.for_trees(needs)
        return self.for_linear() if needs.family == "linear" else self.for_distance()

    def for_linear(self, indicators: int | None = None, components: int | None = None) -> list[Step]:
        """Steps that give a linear model splines, scaled numbers, words and indicators.

        Clipped numbers with far values are scaled by their range, so that no row has a huge feature.
        """
        numbers = self._named("number")
        splines, heavy = self._splines(), self._heavy()
        self._record("scaled", numbers)
        compact = [name for name in numbers if self.columns[name].compact or self.columns[name].reach]
        steps = [
            *splines,
            Log(heavy, signed=True, keep_original=True),
            Scale(compact),
            Scale([name for name in numbers if name not in compact] + [f"{name}_log" for name in heavy], "minmax"),
            *self._words(components, components),
            *self._indicators(indicators),
        ]
        return with_columns(steps)

    def _indicators(self, most: int | None) -> list[Step]:
        """No level gets both an indicator and an encoding, from which a model could work out its fold's labels."""
        tabled = {name: self.columns[name] for name in self._tabled()}
        idle = self._record("common levels one-hot, since no level stands out", self._with_effects("none"))
        categories = {name: summary for name, summary in tabled.items() if name not in idle}
        if most is None:
            shared = _WIDTH // (sum(summary.distinct > FEW_LEVELS for summary in categories.values()) or 1)
            most = MAX_INDICATORS if self.rows < SAMPLE_ROWS else MAX_INDICATORS_OF_MANY_ROWS
            most = max(FEW_LEVELS, min(shared, most))
        beyond = {name: summary.repeats_beyond(most) * self.supervised for name, summary in categories.items()}
        weak = self._with_effects("weak") if self.supervised else []
        encoded = [name for name in categories if beyond[name] > _SCATTERED or name in weak]
        self._record("target-encoded out of fold", encoded)
        small = [name for name, summary in categories.items() if summary.distinct <= most and name not in encoded]
        self._record("one-hot", small)
        large = self._record("frequent levels one-hot", [name for name in categories if name not in encoded + small])
        rare = self._record("the rest target-encoded out of fold", [name for name in large if beyond[name] > _RARE])
        return [
            TargetEncode(rare, _SMOOTHING, keep_original=True, skip_frequent=most, link=self.has_log_link),
            TargetEncode(encoded, keep_original=True, link=self.has_log_link),
            Scale(_encodings(rare + encoded, "target")),
            Spline(_encodings(encoded, "target"), knots=4, degree=1, keep_original=True),
            Drop(encoded),
            Hash(self._hashed(), _BUCKETS),
            OneHot(small, unknown="ignore"),
            OneHot(large, min_count=2, max_levels=most),
            OneHot(idle, min_count=_COMMON_ROWS, max_levels=FEW_LEVELS),
        ]

    def for_distance(self) -> list[Step]:
        """Steps that give few dense features on one scale."""
        categories = self._tabled()
        large = [name for name in categories if self.columns[name].distinct > FEW_LEVELS]
        encode, suffix = (TargetEncode, "target") if self.supervised else (Frequency, "frequency")
        self._record("target-encoded out of fold" if self.supervised else "frequency", large)
        steps = [
            Log(self._heavy(), signed=True),
            encode(large, keep_original=True),
            Scale(self._record("standardised", self._named("number"))),
            Scale(_encodings(large, suffix)),
            *self._words(_LABEL_COMPONENTS, _TEXT_COMPONENTS),
            Hash(self._hashed(), _BUCKETS),
            OneHot(self._record("one-hot", [name for name in categories if name not in large]), unknown="ignore"),
            Drop(large),
        ]
        return with_columns(steps)

    def for_trees(self, needs: ModelNeeds) -> list[Step]:
        """Steps that leave numbers as they are, and give each category one or two columns."""
        categories, hashed = self._tabled(), self._hashed()
        native = [name for name in categories if self.columns[name].distinct <= _NATIVE_LEVELS]
        large = [name for name in categories if name not in native]
        encoded = [name for name in large if self.supervised and name not in self._with_effects("none")]
        self._record("untouched", [name for name in self._named("number") if name not in self.done])
        affordable = max(self.rows // _ROWS_PER_COMPONENT, 2)
        steps = [
            Derive(self._diagonals()),
            *self._words(min(_LABEL_COMPONENTS, affordable), min(_TEXT_COMPONENTS, affordable)),
            TargetEncode(self._record("target-encoded out of fold", encoded), keep_original=True),
            Frequency(self._record("frequency", large), keep_original=True),
            Drop(large),
            Hash(hashed, _TREE_BUCKETS, "codes"),
        ]
        if needs.takes_categories:
            steps.append(Codes(self._record("native categorical", native)))
        else:
            steps.append(Codes(self._record("integer codes", native), output="codes"))
        if not needs.takes_nulls:
            steps.append(Impute([*native, *hashed], value=-1))
        return with_columns(steps)

    def _splines(self) -> list[Step]:
        curved = [name for name in self._named("number") if self.columns[name].curved]
        count = min(SPLINE_KNOTS, int(self.rows ** (1 / 3) / 1.6), _WIDTH // (len(curved) or 1))
        each_value = min(SPLINE_KNOTS, self.rows // _ROWS_PER_VALUE, _WIDTH // (len(curved) or 1))
        counts = {name: each_value if count < self.columns[name].distinct <= each_value else count for name in curved}
        knots = {name: self.columns[name].knots(counts[name]) for name in curved if count > 2}
        curved = self._record("splines", [name for name in knots if len(knots[name]) > 2])
        steps: list[Step] = [Spline(name, knots[name], degree=1, keep_original=True) for name in curved]
        for pair in places(self.columns) if count > 2 else ():
            grid = [self.columns[name].knots(min(count, SPLINE_KNOTS)) for name in pair]
            if all(grid):
                self._record("a smooth map", list(pair))
                steps.append(Interact([Spline(name, at, degree=1) for name, at in zip(pair, grid, strict=True)]))
        return steps

    def _diagonals(self) -> dict[str, object]:
        """Trees cut a map only along its axes, so two more axes let them follow slanting borders."""
        formulas: dict[str, object] = {}
        for north, east in places(self.columns):
            self._record("with both diagonals of the map", [north, east])
            formulas |= {
                f"{north}_plus_{east}": col(north) + col(east),
                f"{north}_minus_{east}": col(north) - col(east),
            }
        return formulas

    def _words(self, label_components: int | None, text_components: int | None) -> list[Step]:
        labels, texts = [name for name in self._tabled() if self.columns[name].shares_words], self._named("text")
        if self.engine.runs_on:
            most = max(_WORD_FLAGS // (len(labels + texts) or 1), FEW_LEVELS)
            self._record("a flag for each common word", labels)
            self._record("length statistics", texts if self.engine.has_text_statistics else [])
            self._record("a flag for each common word", texts)
            return [WordFlags(labels, most, keep_original=True), WordFlags(texts, most)]
        if label_components is not None and label_components <= _LABEL_COMPONENTS:
            labels = [name for name in labels if self.columns[name].common_words_matter]
        self._record("TF-IDF of its words", labels)
        self._record("length statistics and TF-IDF of its words", texts)
        return [
            Tfidf(labels, max_features=_LABEL_TERMS, min_count=2, components=label_components, keep_original=True),
            Tfidf(texts, max_features=_TEXT_TERMS, min_count=2, sublinear=True, components=text_components),
        ]

    def _named(self, kind: str) -> list[str]:
        return [name for name, summary in self.columns.items() if summary.kind == kind]

    def _with_effects(self, effects: str) -> list[str]:
        return [name for name in self._tabled() if self.columns[name].level_effects == effects]

    def _heavy(self) -> list[str]:
        return self._record("log", [name for name in self._named("number") if self.columns[name].heavy_tailed])

    def _tabled(self) -> list[str]:
        """The categories whose levels are listed. Not every engine can hash, so with `runs_on` they all are."""
        names = self._named("category")
        return [name for name in names if self.engine.runs_on or self.columns[name].distinct <= MAX_TABLE_LEVELS]

    def _hashed(self) -> list[str]:
        return self._record("hashed", [name for name in self._named("category") if name not in self._tabled()])

    def _record(self, what: str, names: list[str]) -> list[str]:
        for name in names:
            self.done[name].append(what)
        return names


def with_columns(steps: Sequence[Step]) -> list[Step]:
    """The steps that have a column to work on. The others would only clutter `to_code()`."""
    return [step for step in steps if getattr(step, "columns", getattr(step, "formulas", None)) not in ([], {})]


def _encodings(names: list[str], suffix: str) -> Columns:
    """A multiclass target gives an encoding for each class."""
    return numeric() & starts_with(*(f"{name}_{suffix}" for name in names)) if names else []
