"""Refusing history that holds the target and makes it known too early.

A sample of the training rows is looked for among the table's events, in several ways. A column whose values match the
labels of all the rows found holds the target, whatever it is called.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.errors import FoldwiseError, option
from foldwise.program.builders import from_input, locate
from foldwise.program.expression import Expr, apply, literal
from foldwise.program.matching_rows import MatchingRows
from foldwise.program.operations import SCALAR, Type
from foldwise.program.times import shifted, span_length
from foldwise.program.values import Grouping, Levels, Plain, label
from foldwise.steps.history.nearby import EARLIER_TIMES, NearbyEvents

if TYPE_CHECKING:
    from foldwise.steps.history.pairing import Pairing

_SAMPLED_ROWS = 300
_MOST_EVENTS = 20_000
_MOST_SHARED_COLUMNS = 6
_TELLING_ROWS = 20  # that must be found, unless they are most of the sample
_TELLING_MISMATCHES = 2  # of labels dealt to the wrong rows, for a column that matches all the right ones
_TELLING_MINORITY = 10  # rows outside the commonest label, for a column that merely decides the label

# A training row's label, and the values in the events that may be that very row.
LabelsWithValues = list[tuple[Any, set[Any]]]


@dataclass(frozen=True)
class _Match:
    """Sampled rows, each with the events that may be that very row."""

    rows: list[tuple[Any, float, list[int]]]  # its label, when that is due to become known, and its events
    sampled: int
    known: list[Any]  # of each event
    columns: Mapping[str, list[Any]]
    exact: bool  # if not, the events are merely neighbours in time, which may fairly predict the label

    def holds_target(self, name: str, may_decide: bool) -> bool:
        values = self.columns[name]
        if len(self.rows) < _TELLING_ROWS and not (self.exact and len(self.rows) * 2 >= self.sampled):
            return False
        pairs = [(y, {values[event] for event in events}) for y, _, events in self.rows]
        if self.exact:
            return _equals_label(pairs, _TELLING_MISMATCHES) or (may_decide and _decides_label(pairs))
        return _equals_label(pairs, _TELLING_MINORITY) or (may_decide and _renames_label(pairs))

    def is_unlike_target(self, name: str) -> bool:
        """Whether the labels vary, and most that are not the commonest are missing from their rows' events."""
        values = self.columns[name]
        labels = [(_spelt(y), {_spelt(values[event]) for event in events}) for y, _, events in self.rows]
        commonest = Counter(y for y, _ in labels).most_common(1)[0][0]
        found = [y in own for y, own in labels if y != commonest]
        return len(found) >= _TELLING_MINORITY and 2 * sum(found) < len(found)

    def is_early(self, name: str) -> bool:
        """Whether some row's label is known before it is due."""
        for y, due, events in self.rows:
            own = [event for event in events if _spelt(self.columns[name][event]) == _spelt(y)] or events
            if all(self.known[event] is not None and self.known[event] < due for event in own):
                return True
        return False


async def refuse_early_labels(pairing: "Pairing", columns: Mapping[str, Expr], known: Expr) -> None:
    """Raises if a column or formula that a step reads would show it a label before the label is known."""
    roles, timing = pairing.scope.roles, pairing.table.timing
    if roles.target is None:
        return
    by_name = roles.target in columns and await _is_early_by_name(pairing)
    found = roles.target if by_name else await _early_column(pairing, columns, known)
    if found is None:
        return
    if timing.static:
        advice = "Leave it out of the table or of values=, or give the table time= and known_at= and use AsOf"
    elif timing.known_at is None and timing.delay is None:
        advice = "Say when it became known, with " + option("known_at") + " or " + option("delay") + " in fw.Table"
    else:
        due = "after their rows' time" if roles.horizon is None else f"after horizon={roles.horizon!r}"
        if timing.known_at is None:
            advice = f"Labels are known only {due}, so delay={timing.delay!r} is too short"
        else:
            advice = f"Labels are known only {due}, so known_at={timing.known_at!r} is too early"
    raise FoldwiseError(f"column {found!r} of table {pairing.name!r} holds the target, which would leak. " + advice)


async def is_undated_target(pairing: "Pairing", name: str) -> bool:
    """Whether a column is the target by its name, in a table that does not say when labels become known."""
    return (
        name == pairing.scope.roles.target and pairing.table.timing.delay is None and await _is_early_by_name(pairing)
    )


async def _is_early_by_name(pairing: "Pairing") -> bool:
    """Whether the column that has the target's name comes too soon to be history, unless it is plainly something else.

    A race's `position` is not the mean `position` over the coming months.
    """
    roles, timing, clock = pairing.scope.roles, pairing.table.timing, pairing.clock.time.type
    is_short = timing.delay is None or span_length(timing.delay, clock) < span_length(roles.horizon or 0, clock)
    if timing.known_at is not None or not is_short:
        return False
    name = str(roles.target)
    matches = await _matches(pairing, {name: pairing.linked.column(name)}, pairing.clock.known)
    telling = [match for match in matches if len(match.rows) >= _TELLING_ROWS]
    return not (roles.horizon and telling and all(match.is_unlike_target(name) for match in telling))


async def _early_column(pairing: "Pairing", columns: Mapping[str, Expr], known: Expr) -> str | None:
    """The first way of finding the rows in which a column holds the target settles whether it does so too early."""
    timing, roles = pairing.table.timing, pairing.scope.roles
    suspects = {name: x for name, x in columns.items() if name not in (timing.time, *pairing.key_names.values())}
    if not suspects:
        return None
    says_nothing = timing.known_at is None and timing.delay is None and roles.horizon is None
    for match in await _matches(pairing, suspects, known):
        for name in suspects.copy():
            # A column that the rows have too, or that never changes, may predict the label perfectly and be fair.
            if match.holds_target(name, pairing.moment is not None and name not in pairing.scope.state.features):
                if pairing.moment is None or (says_nothing and match.exact) or match.is_early(name):
                    return name
                del suspects[name]
    return None


async def _matches(pairing: "Pairing", suspects: Mapping[str, Expr], known: Expr) -> list[_Match]:
    """Finds sampled rows among the events: by columns that both have, and then as neighbours in time."""
    scope, matches = pairing.scope, []
    target = scope.state.role_columns[str(scope.roles.target)]
    values = (known, *suspects.values())
    for own, other in _ways_to_find_rows(pairing, suspects):
        *identity, labels, due = await MatchingRows((*own, target, _due(pairing)), target.is_not_null(), _SAMPLED_ROWS)
        rows = Grouping.of(identity)
        position = locate(other, rows.levels)
        found = pairing.events.answer(MatchingRows((position, *values), position < len(rows.levels), _MOST_EVENTS))
        codes, when, *columns = map(_python_values, found)
        events = defaultdict(list)
        for event, code in enumerate(codes):
            events[code].append(event)
        sample = zip(_python_values(labels), due.tolist(), rows.codes.tolist(), strict=True)
        paired = [(y, moment, events[code]) for y, moment, code in sample if code in events]
        matches.append(_Match(paired, len(due), when, dict(zip(suspects, columns, strict=True)), exact=True))
    return matches if pairing.moment is None else [*matches, *await _neighbours(pairing, suspects, values, target)]


async def _neighbours(
    pairing: "Pairing", suspects: Mapping[str, Expr], values: tuple[Expr, ...], target: Expr
) -> list[_Match]:
    """Pairs each row with its key's latest events, with those at each usual offset before it, and with the next."""
    *identity, times, labels, due = await MatchingRows(
        (*pairing.arguments, target, _due(pairing)), target.is_not_null(), _SAMPLED_ROWS
    )
    if len(times) < _TELLING_ROWS:
        return []
    rows = Grouping.of(identity, len(times))
    position = locate(pairing.keys, rows.levels) if pairing.keys else literal(0)
    nearby = NearbyEvents(position, pairing.clock.time, values, tuple(rows.codes.tolist()), tuple(times.tolist()))
    codes, moments, when, *columns = map(_python_values, pairing.events.answer(nearby))
    events: dict[float, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for event, (code, moment) in enumerate(zip(codes, moments, strict=True)):
        events[code][moment].append(event)
    ordered = {code: sorted(by_time) for code, by_time in events.items()}
    latest, following, leads = [], [], set()
    by_offset: dict[float, list[tuple[Any, float, list[int]]]] = defaultdict(list)
    for y, deadline, code, time in zip(_python_values(labels), due.tolist(), rows.codes.tolist(), times, strict=True):
        own = ordered.get(code, [])
        earlier = own[: bisect_left(own, time)][-EARLIER_TIMES:]
        latest += [(y, deadline, events[code][moment]) for moment in earlier[-1:]]
        for moment in earlier:
            by_offset[time - moment].append((y, deadline, events[code][moment]))
        for moment in own[bisect_right(own, time) :][:1]:
            following.append((y, deadline, events[code][moment]))
            leads.add(moment - time)
    ways = [latest, *(paired for _, paired in sorted(by_offset.items()) if len(paired) * 2 > len(times))]
    # A label may fairly be the next event, whenever that comes. At one fixed lead, it is a copy filed there.
    if len(leads) == 1:
        ways.insert(0, following)
    return [_Match(paired, len(times), when, dict(zip(suspects, columns, strict=True)), exact=False) for paired in ways]


def _due(pairing: "Pairing") -> Expr:
    """The earliest that each row's label may count as known."""
    moment, horizon = pairing.moment, pairing.scope.roles.horizon
    if moment is None or not horizon:
        return literal(0) if moment is None else moment.retyped(Type.NUMBER)
    due = apply("least", shifted(moment, horizon), shifted(moment, horizon, zone="UTC"))
    return due if pairing.clock.days is None else due - 1  # a day's events are known at its last moment


def _ways_to_find_rows(pairing: "Pairing", suspects: Mapping[str, Expr]) -> Iterator[tuple[list[Expr], list[Expr]]]:
    """By key and time; then, as the table may file a row under another time, by key and the columns that both have."""
    yield list(pairing.arguments), [*pairing.keys, *([] if pairing.moment is None else [pairing.clock.time])]
    state, inputs = pairing.scope.state, pairing.table.inputs
    shared = [
        (x, from_input(inputs[name]))
        for name, x in {**state.role_columns, **state.features}.items()
        if name in inputs and name not in (*suspects, *pairing.key_names, pairing.scope.roles.target)
        if x.op == "input" and x.type is inputs[name].type and x.type in SCALAR
    ]
    shared = sorted(shared, key=lambda pair: pair[0].type not in (Type.TIME, Type.INSTANT))[:_MOST_SHARED_COLUMNS]
    if pairing.moment is not None and any(x.sources != pairing.moment.sources for x, _ in shared):
        yield [*pairing.row_keys, *(x for x, _ in shared)], [*pairing.keys, *(x for _, x in shared)]


def _equals_label(pairs: LabelsWithValues, mismatches: int) -> bool:
    if not all(_spelt(y) in map(_spelt, values) for y, values in pairs):
        return False
    spelt = [(_spelt(y), set(map(_spelt, values))) for y, values in pairs]
    spelt.sort(key=lambda pair: pair[0])
    wrong = [y for y, _ in spelt[len(spelt) // 2 :] + spelt[: len(spelt) // 2]]
    return sum(y not in values for y, (_, values) in zip(wrong, spelt, strict=True)) >= mismatches


def _decides_label(pairs: LabelsWithValues) -> bool:
    """Whether the label was made from the column: by a threshold, a rescaling or a renaming of a few levels."""
    single = sorted((x, y) for y, values in pairs if len(values) == 1 for x in values if x is not None)
    labels, by_value = [y for _, y in single], dict(single)
    if len(labels) - max(Counter(labels).values(), default=0) < _TELLING_MINORITY:
        return False
    if any(by_value[x] != y for x, y in single):
        return False
    if isinstance(single[0][0], str):
        return len(by_value) * _TELLING_MINORITY <= len(single)
    return labels in (sorted(labels), sorted(labels, reverse=True))


def _renames_label(pairs: LabelsWithValues) -> bool:
    """Whether the column has a few levels, and each stands for one label and no other does."""
    both = {(x, y) for y, values in pairs for x in values}
    one_to_one = len(both) == len({x for x, _ in both}) == len({y for _, y in both})
    minority = len(pairs) - max(Counter(y for y, _ in pairs).values())
    return one_to_one and len(both) * _TELLING_MINORITY <= len(pairs) and minority >= _TELLING_MINORITY


def _spelt(value: Any) -> str:
    """Single precision, since a label may have been stored that way on one side."""
    with np.errstate(over="ignore"):
        return label(float(np.float32(value)) if isinstance(value, float) else value)


def _python_values(column: Plain) -> list[Any]:
    return Levels((column,)).keys
