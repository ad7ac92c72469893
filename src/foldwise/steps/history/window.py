"""Statistics of an entity's recent events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from foldwise.engines.history.kernels import WindowKernel
from foldwise.engines.history.query import FIRST_VALUE, TIME, Measure
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.clock import DAY
from foldwise.program.expression import Expr, literal
from foldwise.program.formula import col
from foldwise.program.operations import NUMERIC, TEMPORAL, Type
from foldwise.program.roles import Span
from foldwise.program.scope import Scope
from foldwise.program.step import Step
from foldwise.steps.history.pairing import Keys, Pairing, Values, listed_values
from foldwise.steps.history.spans import WindowSpan, spans_of, why_empty

_OF_VALUES = {
    **{name: (name,) for name in ("sum", "mean", "min", "max", "std", "distinct", "ewm", "ewm_sum", "slope", "last")},
    "vs_mean": ("mean",),
    "z_score": ("mean", "std"),
    "age": ("mean",),
}  # the measures that each is made from
_OF_EVENTS = {"count": ("count",), "ewm_count": ("ewm_count",), "mean_gap": ("count", "min", "max")}  # of their times
_PARTS = _OF_VALUES | _OF_EVENTS
_RECENCIES = {"since_first": "min", "since_last": "max"}
_STATISTICS = (*_OF_EVENTS, *_OF_VALUES, *_RECENCIES)
_TIMELESS = ("count", "sum", "mean", "min", "max", "std", "distinct", "vs_mean", "z_score")  # for a static table
_FADING = ("ewm", "ewm_sum", "ewm_count")  # for these, a span is a half-life
_COMPARISONS = ("ratio", "trend")

# A value or None, a statistic, and then one span, or two whose ratio is wanted.
Aggregate = tuple[str | None, str, *tuple[Span, ...]]


class Window(Step):
    """Adds statistics of the events with a row's key that were known before the row's time.

    A window of 7 days holds the events from exactly 7 days before the row up to, but not at, the row's time. An empty
    window has a count, sum and distinct count of 0, and nulls otherwise.

    A window that cannot hold an event for any training row is refused, such as "3m" (minutes) on monthly data.
    "ewm_sum" and "ewm_count" are 0 without events, and "std", "slope" and "mean_gap" need two. Among several `values`,
    those that are not numbers get only "distinct", and dates also "age". The share of a level is the mean of a
    condition, as in `values={"card": fw.col("paid_by") == "card"}`.

    A batch costs the same for any length of window. One step reads its table once, so it is quicker than several.

    Args:
        table: A name among the recipe's `tables`.
        by: The key: a column, several, or a dict from the rows' names to the table's. None follows the recipe's
            `links`, or with no links takes every event, as `[]` does.
        over: Spans such as "7d" or "3mo" (numbers, if time is a sequence number), "all", or "last 5" events.
        values: The table's columns, or a dict of names and formulas of them. "product.price" follows a link.
        stats: "count" counts events. "sum", "mean", "min", "max", "std" (of a sample) and "distinct" skip null values.
            "since_first" and "since_last" are in days, over all history. "vs_mean" divides the row's own value by the
            mean, and "z_score" is its distance from the mean in deviations. "ewm", "ewm_sum" and "ewm_count" are over
            all history, with weights that halve with each span. "slope" is the least-squares change a day, and "last"
            the latest value.
            "mean_gap" is the days between events, and "age" the mean age in days of a date. By default the count, and
            the sum, mean and maximum of numbers or the distinct count of anything else.
        where: A condition on the table's columns. Other events are ignored.
        compare: "ratio" divides each span's statistic by the next span's. "trend" subtracts the next span's, taking
            counts and sums per day.
        prefix: Starts each name in place of the table's name, as in `orders_count_7d` and `orders_amount_sum_7d`.
        aggregates: Single features, in place of every combination of `over`, `values` and `stats`. Each is a value, a
            statistic and a span, as in `("amount", "sum", "7d")` or `(None, "count", "all")`. A second span gives the
            ratio of the two. `values` then only names formulas.

    Examples:
        >>> import foldwise as fw
        >>> sales = fw.Table({"shop": ["a", "a", "a"], "day": [1, 2, 3], "sold": [5, 7, 9]}, time="day")
        >>> steps = [fw.Window("sales", "shop", 2, "sold", "sum"), fw.Drop("shop")]
        >>> recipe = fw.Recipe(steps, time="day", tables={"sales": sales})
        >>> recipe.fit({"shop": ["a"], "day": [3]}).transform_one({"shop": "a", "day": 3}).tolist()
        [12.0]
    """

    table: str
    by: Keys = None
    over: Span | Sequence[Span] = ("7d", "30d", "90d")
    values: Values = None
    stats: str | Sequence[str] | None = None
    where: Expr | None = None
    compare: str | Sequence[str] = ()
    prefix: str | None = None
    aggregates: Sequence[Aggregate] = ()

    def check(self) -> None:
        if self.aggregates and (self.stats is not None or self.compare or self.over != Window.over):
            raise FoldwiseError("aggregates= takes the place of over=, stats= and compare=")
        for each in self.aggregates:
            if isinstance(each, str) or len(each) not in ((2,) if each[1:2] and each[1] in _RECENCIES else (3, 4)):
                raise FoldwiseError(f"an aggregate is written as ('amount', 'sum', '7d'), not {each!r}")
            if each[1] in _STATISTICS and (each[0] is not None) != (each[1] in _OF_VALUES):
                raise FoldwiseError(f"in {each!r}, {each[1]!r} needs {'a' if each[0] is None else 'None as its'} value")
        for option, asked, choices in (("stats", self._stats, _STATISTICS), ("compare", self.compare, _COMPARISONS)):
            for given in listed_values(asked):
                if given not in choices:
                    raise FoldwiseError(f"{option} has no {given!r}.{did_you_mean(str(given), choices)}")
        if needy := [x for x in listed_values(self.stats) if x in _OF_VALUES and not listed_values(self.values)]:
            raise FoldwiseError(f"the statistic {needy[0]!r} needs values=")
        if self.stats is not None and not listed_values(self.stats):
            raise FoldwiseError("stats is empty")
        if len(listed_values(self.over)) < (2 if self.compare else 1):
            raise FoldwiseError("compare= needs at least two spans in over=" if self.compare else "over is empty")

    async def fit(self, scope: Scope) -> None:
        scope.add(dict(await self.features(scope)))

    async def features(self, scope: Scope, check_labels: bool = True) -> list[tuple[str, Expr]]:
        """The features with their names. With `aggregates`, there is one for each, in their order."""
        pairing = await Pairing.of(scope, self.table, self.by, static=None if self._is_timeless else False)
        spans, starts = spans_of(self._spans, pairing)
        formulas = pairing.formulas(self.values)
        if self.aggregates:
            names = dict.fromkeys(each[0] for each in self.aggregates if each[0] is not None)
            formulas = {name: formulas[name] if name in formulas else col(name) for name in names}
        types = {name: pairing.linked.expression(formula, scope.step).type for name, formula in formulas.items()}
        requests = self._requests(types, spans, pairing.clock.time.type)
        for given, span in spans.items():
            is_window = any(span in x.spans and x.statistic not in _FADING for x in requests)
            if is_window and (reason := await why_empty(given, pairing)):
                raise FoldwiseError(f"a window over {given!r} is empty for every row, as {reason}")
        columns = list(dict.fromkeys(request.column for request in requests if request.value is not None))
        counted = [number for number, (_, coded) in enumerate(columns) if coded]
        ordered = "last" in self._stats or any(span.most < math.inf for span in spans.values())
        query = await pairing.query(
            [formulas[str(name)] for name, _ in columns], self.where, ordered, counted, check_labels
        )
        places = {column: number for number, column in enumerate(columns, FIRST_VALUE)}
        requests = [replace(request, place=places.get(request.column, TIME)) for request in requests]
        measures = tuple(dict.fromkeys(measure for request in requests for measure in request.measures))
        shortest = min((span.length for span in spans.values()), default=math.inf)
        kernel = WindowKernel(*pairing.kernel_fields(query, shortest), measures)
        # The rows of a static table are events at time 0, seen from time 1.
        times = [literal(1) if pairing.moment is None else pairing.moment, *starts[: kernel.time_arguments - 1]]
        block = kernel(*pairing.row_keys, *times, step=scope.step, width=len(measures))
        features = _Features(pairing, dict(zip(measures, block.picks(), strict=True)), formulas)
        prefix = self.prefix or self.table
        return [(f"{prefix}_{name}", x) for request in requests for name, x in features.of(request).items()]

    @property
    def _stats(self) -> list[str]:
        return list(dict.fromkeys([each[1] for each in self.aggregates] or listed_values(self.stats)))

    @property
    def _spans(self) -> list[Span]:
        if self.aggregates:
            return list(dict.fromkeys(span for each in self.aggregates for span in each[2:]))
        return listed_values(self.over)

    @property
    def _is_timeless(self) -> bool:
        """Whether it could be taken of a static table too."""
        return self._spans == ["all"] and all(name in _TIMELESS for name in self._stats)

    def _requests(
        self, types: Mapping[str, Type | None], spans: Mapping[Span, WindowSpan], clock: Type | None
    ) -> list["_Request"]:
        requests = []
        for value, statistic, *over in self.aggregates:
            if value is not None and not _suits(statistic, types[value], clock):
                raise _unsuitable(value, statistic, types[value], clock)
            own = tuple(spans[given] for given in over)
            requests.append(_Request(statistic, value, own, ("ratio",) if own[1:] else (), each_span=not own[1:]))
        for value, statistic in () if self.aggregates else self._combinations(types, clock):
            own = tuple(dict.fromkeys(span for span in spans.values() if span.fades or statistic not in _FADING))
            own = () if statistic in _RECENCIES else own
            requests.append(_Request(statistic, value, own, tuple(listed_values(self.compare))))
        for x in requests:
            if x.statistic in _FADING and not (x.spans and all(span.fades for span in x.spans)):
                raise FoldwiseError(f"the statistic {x.statistic!r} needs a span such as '30d', to be its half-life")
        return requests

    def _combinations(self, types: Mapping[str, Type | None], clock: Type | None) -> list[tuple[str | None, str]]:
        """Each value, or None for the events themselves, with each of the statistics that suit it."""
        stats = self._stats
        found: list[tuple[str | None, str]] = [(None, name) for name in stats or ["count"] if name in _OF_EVENTS]
        for value, type in types.items():
            usual = ["sum", "mean", "max"] if type in NUMERIC else ["distinct"]
            asked = [statistic for statistic in stats or usual if statistic in _OF_VALUES]
            suitable = [statistic for statistic in asked if _suits(statistic, type, clock)]
            unused = [name for name in asked if not any(_suits(name, other, clock) for other in types.values())]
            if unused or (asked and not suitable):
                raise _unsuitable(value, (unused or asked)[0], type, clock)
            found += [(value, statistic) for statistic in suitable]
        return found + [(None, statistic) for statistic in stats if statistic in _RECENCIES]


def _suits(statistic: str, type: Type | None, clock: Type | None) -> bool:
    if statistic == "age":
        return type in TEMPORAL and type is clock
    return type in NUMERIC or statistic == "distinct"


def _unsuitable(value: str, statistic: str, type: Type | None, clock: Type | None) -> FoldwiseError:
    possible = ", ".join(repr(other) for other in _OF_VALUES if _suits(other, type, clock))
    return FoldwiseError(f"{value!r} holds {type}, so it has no {statistic!r}, only {possible}")


@dataclass(frozen=True)
class _Request:
    """One statistic, of one value if it needs any, over some spans.

    Attributes:
        comparisons: Those to make of each span with the next.
        each_span: Whether the spans' own statistics are wanted, beside the comparisons.
        place: The value's column in the matrix of events.
    """

    statistic: str
    value: str | None
    spans: tuple[WindowSpan, ...]
    comparisons: tuple[str, ...]
    each_span: bool = True
    place: int = TIME

    @property
    def column(self) -> tuple[str | None, bool]:
        """The value, and whether it is read as codes for its levels."""
        return self.value, self.statistic == "distinct"

    @property
    def measures(self) -> list[Measure]:
        """All that the kernel must compute for it."""
        if self.statistic in _RECENCIES:
            return [Measure(_RECENCIES[self.statistic], TIME)]
        measures = [measure for span in self.spans for measure in self.measures_over(span)]
        if "trend" in self.comparisons:
            measures += [span.measure("min", TIME) for span in self.spans if span.length == math.inf]
        return measures

    def measures_over(self, span: WindowSpan) -> list[Measure]:
        if self.statistic in _FADING:
            return [Measure(self.statistic, self.place, half_life=span.length)]
        return [span.measure(part, self.place) for part in _PARTS[self.statistic]]


@dataclass(frozen=True, eq=False)
class _Features:
    """Features as formulas of the kernel's measures, so that every engine shares them."""

    pairing: Pairing
    measured: Mapping[Measure, Expr]
    formulas: Mapping[str, Expr]

    def of(self, request: _Request) -> dict[str, Expr]:
        if request.statistic in _RECENCIES:
            return {request.statistic: self._since(request.measures[0])}
        stem = request.statistic
        if request.value is not None:
            is_path = request.value not in self.pairing.table.inputs and self.formulas[request.value].op == "col"
            stem = f"{request.value.replace('.', '_') if is_path else request.value}_{stem}"
        values = {span: self._value(request, span) for span in request.spans}
        outputs = {f"{stem}_{span.name}": value for span, value in values.items() if request.each_span}
        for comparison in request.comparisons if request.statistic not in ("vs_mean", "z_score") else ():
            for first, second in pairwise(request.spans):
                a, b = values[first], values[second]
                if comparison == "trend" and request.statistic in ("count", "sum", "ewm_count", "ewm_sum"):
                    a, b = a / self._duration(first), b / self._duration(second)
                outputs[f"{stem}_{comparison}_{first.name}_{second.name}"] = a / b if comparison == "ratio" else a - b
        return outputs

    def _value(self, request: _Request, span: WindowSpan) -> Expr:
        first, *others = (self.measured[measure] for measure in request.measures_over(span))
        match request.statistic:
            case "vs_mean" | "z_score":
                own = self.pairing.scope.bind(self.formulas[str(request.value)])
                return (own - first) / others[0] if others else own / first
            case "mean_gap":
                return (others[1] - others[0]) / (first - 1) / self._unit
            case "slope":
                return first * self._unit
            case "age":
                return self._since(request.measures_over(span)[0])
        return first

    def _duration(self, span: WindowSpan) -> Expr | float:
        """A window with no fixed length lasts from its first event."""
        return span.length / self._unit if span.length < math.inf else self._since(span.measure("min", TIME))

    def _since(self, event_time: Measure) -> Expr:
        return (self.pairing.arguments[-1].retyped(Type.NUMBER) - self.measured[event_time]) / self._unit

    @property
    def _unit(self) -> float:
        return DAY if self.pairing.clock.time.type in TEMPORAL else 1.0
