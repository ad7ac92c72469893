"""The steps that turn numbers, categories and texts into features, for each family of model."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from foldwise.program.formula import col
from foldwise.program.selectors import Columns, numeric, starts_with
from foldwise.program.step import Step
from foldwise.search.models import Needs
from foldwise.search.profile import FEW_LEVELS, MAX_TABLE_LEVELS, Profile
from foldwise.search.survey import LEFT_OUT, SAMPLE_ROWS, Survey, with_columns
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

MAX_KNOTS = 12
MAX_INDICATORS, MAX_INDICATORS_OF_MANY_ROWS = 300, 100  # for one column
_WIDTH = 3_000  # shared by all splines, and again by all indicators of large categories
# Shares of rows in levels that recur but get no indicator. Below the first, an encoding would only tell folds apart.
_RARE, _SCATTERED = 0.02, 0.15
_SMOOTHING = 5
_NATIVE_LEVELS = 60
_LABEL_TERMS, _TEXT_TERMS = 300, 3_000
_LABEL_COMPONENTS, _TEXT_COMPONENTS = 12, 32
_BUCKETS, _TREE_BUCKETS = 256, 2**20


@dataclass(eq=False)
class Treatments:
    """Each method gives steps, and records in `said` what they do to each column."""

    columns: Mapping[str, Profile]
    rows: int  # in the sample
    supervised: bool
    coordinates: Sequence[tuple[str, str]] = ()
    said: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def cleaning(self, needs: Needs) -> list[Step]:
        """Afterwards no number is null or far out, unless the model does not mind."""
        if needs.takes_nulls:
            return []
        numbers = self._named("number")
        fences = {name: self.columns[name].fences() for name in numbers if needs.family != "trees"}
        clipped = {name: col(name).clip(*bounds) for name, bounds in fences.items() if bounds}
        self._say("median and a flag for nulls", [name for name in numbers if self.columns[name].has_nulls])
        return with_columns([Derive(clipped), Impute(numbers, indicator=True)])

    def encoding(self, needs: Needs) -> list[Step]:
        if needs.family == "trees":
            return self.for_trees(needs)
        return self.for_linear() if needs.family == "linear" else self.for_distance()

    def for_linear(self, indicators: int | None = None, components: int | None = None) -> list[Step]:
        """Numbers with far values are scaled by their range, so that no row has a huge feature."""
        numbers = self._named("number")
        splines, heavy = self._splines(), self._heavy()
        compact = [name for name in self._say("scaled", numbers) if self.columns[name].compact]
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
        categories = {name: self.columns[name] for name in self._tabled()}
        if most is None:
            shared = _WIDTH // (sum(seen.distinct > FEW_LEVELS for seen in categories.values()) or 1)
            most = MAX_INDICATORS if self.rows < SAMPLE_ROWS else MAX_INDICATORS_OF_MANY_ROWS
            most = max(FEW_LEVELS, min(shared, most))
        beyond = {name: seen.repeats_beyond(most) * self.supervised for name, seen in categories.items()}
        scattered = self._say("target-encoded out of fold", [name for name in beyond if beyond[name] > _SCATTERED])
        small = self._say("one-hot", [name for name, seen in categories.items() if seen.distinct <= most])
        large = self._say("frequent levels one-hot", [name for name in categories if name not in scattered + small])
        rare = self._say("the rest target-encoded out of fold", [name for name in large if beyond[name] > _RARE])
        return [
            TargetEncode(rare, _SMOOTHING, keep_original=True, skip_frequent=most),
            TargetEncode(scattered, keep_original=True),
            Scale(_encodings(rare + scattered, "target")),
            Spline(_encodings(scattered, "target"), knots=4, degree=1, keep_original=True),
            Drop(scattered),
            Hash(self._hashed(), _BUCKETS),
            OneHot(small, unknown="ignore"),
            OneHot(large, min_count=2, max_levels=most),
        ]

    def for_distance(self) -> list[Step]:
        categories = self._tabled()
        large = [name for name in categories if self.columns[name].distinct > FEW_LEVELS]
        encode, suffix = (TargetEncode, "target") if self.supervised else (Frequency, "frequency")
        self._say("target-encoded out of fold" if self.supervised else "frequency", large)
        steps = [
            Log(self._heavy(), signed=True),
            encode(large, keep_original=True),
            Scale(self._say("standardised", self._named("number"))),
            Scale(_encodings(large, suffix)),
            *self._words(_LABEL_COMPONENTS, _TEXT_COMPONENTS),
            Hash(self._hashed(), _BUCKETS),
            OneHot(self._say("one-hot", [name for name in categories if name not in large]), unknown="ignore"),
            Drop(large),
        ]
        return with_columns(steps)

    def for_trees(self, needs: Needs) -> list[Step]:
        categories, hashed = self._tabled(), self._hashed()
        native = [name for name in categories if self.columns[name].distinct <= _NATIVE_LEVELS]
        large = [name for name in categories if name not in native]
        self._say("untouched", [name for name in self._named("number") if name not in self.said])
        steps = [
            Derive(self._diagonals()),
            *self._words(_LABEL_COMPONENTS, _TEXT_COMPONENTS),
            TargetEncode(self._say("target-encoded out of fold", large) if self.supervised else [], keep_original=True),
            Frequency(self._say("frequency", large), keep_original=True),
            Drop(large),
            Hash(hashed, _TREE_BUCKETS, "codes"),
        ]
        if needs.takes_categories:
            steps.append(Codes(self._say("native categorical", native)))
        else:
            steps.append(Codes(self._say("integer codes", native), output="codes"))
        if not needs.takes_nulls:
            steps.append(Impute([*native, *hashed], value=-1))
        return with_columns(steps)

    def _splines(self) -> list[Step]:
        curved = [name for name in self._named("number") if self.columns[name].curved]
        count = min(MAX_KNOTS, int(self.rows ** (1 / 3) / 1.6), _WIDTH // (len(curved) or 1))
        knots = {name: self.columns[name].knots(count) for name in curved if count > 2}
        curved = self._say("splines", [name for name in knots if len(knots[name]) > 2])
        steps: list[Step] = [Spline(name, knots[name], degree=1, keep_original=True) for name in curved]
        for pair in self.coordinates if count > 2 else ():
            grid = [self.columns[name].knots(min(count, MAX_KNOTS)) for name in pair]
            if all(grid):
                self._say("a smooth map", list(pair))
                steps.append(Interact([Spline(name, at, degree=1) for name, at in zip(pair, grid, strict=True)]))
        return steps

    def _diagonals(self) -> dict[str, object]:
        """Trees cut a map only along its axes, so two more axes let them follow slanting borders."""
        formulas: dict[str, object] = {}
        for north, east in self.coordinates:
            self._say("with both diagonals of the map", [north, east])
            formulas |= {
                f"{north}_plus_{east}": col(north) + col(east),
                f"{north}_minus_{east}": col(north) - col(east),
            }
        return formulas

    def _words(self, label_components: int | None, text_components: int | None) -> list[Step]:
        labels = self._say("TF-IDF of its words", [name for name in self._tabled() if self.columns[name].wordy])
        texts = self._say("length statistics and TF-IDF of its words", self._named("text"))
        return [
            Tfidf(labels, max_features=_LABEL_TERMS, min_count=2, components=label_components, keep_original=True),
            Tfidf(texts, max_features=_TEXT_TERMS, min_count=2, sublinear=True, components=text_components),
        ]

    def _named(self, kind: str) -> list[str]:
        return [name for name, seen in self.columns.items() if seen.kind == kind]

    def _heavy(self) -> list[str]:
        return self._say("log", [name for name in self._named("number") if self.columns[name].heavy_tailed])

    def _tabled(self) -> list[str]:
        return [name for name in self._named("category") if self.columns[name].distinct <= MAX_TABLE_LEVELS]

    def _hashed(self) -> list[str]:
        return self._say("hashed", [name for name in self._named("category") if name not in self._tabled()])

    def _say(self, what: str, names: list[str]) -> list[str]:
        for name in names:
            self.said[name].append(what)
        return names


def _encodings(names: list[str], suffix: str) -> Columns:
    """A multiclass target gives an encoding for each class."""
    return numeric() & starts_with(*(f"{name}_{suffix}" for name in names)) if names else []


async def treat(survey: Survey, add_terms: Callable[[], Awaitable[None]] | None = None) -> None:
    """Runs the treatments, with `add_terms` once the numbers are clean, and notes each column's reason."""
    scope, needs = survey.scope, survey.needs
    treatments = Treatments(survey.columns, survey.rows.height, scope.roles.target is not None, survey.coordinates)
    await scope.run(treatments.cleaning(needs))
    if add_terms:
        await add_terms()
    await scope.run(treatments.encoding(needs))
    for name, seen in survey.found.items():
        done = treatments.said[name]
        if seen.kind in LEFT_OUT or (name not in survey.columns and seen.kind not in ("date", "keep")):
            done = ["left out"]
        elif seen.kind == "date":
            done = ["its trend, its cycles and its gaps to other dates"]
        elif seen.kind == "keep":
            done = ["passed through"]
        elif seen.kind == "ordered":
            done = ["ranked", *done]
        elif survey.columns[name].coded:
            done = [*done, "also as a category, since single values matter"]
        scope.note(name, why=f"{seen.what}: {', '.join(done)}")
