"""Refusing history that holds the target, unless it says when each label became known."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import locate, read
from foldwise.program.expression import Expr
from foldwise.program.operations import SCALAR, Type
from foldwise.program.some import Some
from foldwise.program.times import span_length
from foldwise.program.values import Grouping, Levels, Plain, label

if TYPE_CHECKING:
    from foldwise.steps.history.link import Link

_SAMPLED_ROWS = 300
_MOST_EVENTS = 20_000
_MOST_SHARED_COLUMNS = 6
_TELLING_MISMATCHES = 2  # of labels dealt to the wrong rows, for a column that matches all the right ones
_TELLING_MINORITY = 10  # rows outside the commonest label, for a column that merely decides the label

Pairs = list[tuple[Any, set[Any]]]  # a training row's label, and the values in the events that may be that very row


async def refuse_early_labels(link: "Link", columns: Sequence[str]) -> None:
    """`columns` are those of the table that the step reads."""
    roles, timing = link.scope.roles, link.table.timing
    if roles.target is None or timing.known_at is not None:
        return
    clock = link.time.type
    if timing.delay is not None and span_length(timing.delay, clock) >= span_length(roles.horizon or 0, clock):
        return
    found = roles.target if roles.target in columns else await _holding_target(link, columns)
    if found is None:
        return
    if timing.static:
        advice = "Leave it out with values=, or give the table time= and known_at= and use AsOf"
    elif timing.delay is None:
        advice = "Say when it became known, with known_at= or delay= in fw.Table"
    else:
        advice = f"Labels are known only after horizon={roles.horizon!r}, so delay={timing.delay!r} is too short"
    raise FoldwiseError(f"column {found!r} of table {link.name!r} holds the target, which would leak. {advice}")


async def _holding_target(link: "Link", columns: Sequence[str]) -> str | None:
    """Finds sampled training rows in the table, and compares their labels with each column there."""
    scope, inputs = link.scope, link.table.inputs
    suspects = [name for name in columns if name != link.table.timing.time and name not in link.key_names.values()]
    if not suspects:
        return None
    target = scope.state.role_columns[str(scope.roles.target)]
    for own, other in _ways_to_find_rows(link, suspects):
        *identity, labels = await Some((*own, target), target.is_not_null(), _SAMPLED_ROWS)
        rows = Grouping.of(identity)
        position = locate(other, rows.levels)
        matches = Some((position, *(read(inputs[x]) for x in suspects)), position < len(rows.levels), _MOST_EVENTS)
        codes, *values = map(_python_values, link.table.answer(matches))
        for name, column in zip(suspects, values, strict=True):
            held = defaultdict(set)
            for code, value in zip(codes, column, strict=True):
                held[code].add(value)
            labelled = zip(_python_values(labels), rows.codes.tolist(), strict=True)
            pairs = [(y, held[code]) for y, code in labelled if code in held]
            # A column that the rows have too, or that never changes, may predict the label perfectly and be fair.
            suspicious = link.moment is not None and name not in scope.state.features
            if _equals_label(pairs) or (suspicious and _decides_label(pairs)):
                return name
    return None


def _ways_to_find_rows(link: "Link", suspects: Sequence[str]) -> Iterator[tuple[list[Expr], list[Expr]]]:
    """By key and time; then, as the table may file a row under another time, by key and the columns that both have."""
    yield list(link.arguments), [*link.keys, *([] if link.moment is None else [link.time])]
    state, inputs = link.scope.state, link.table.inputs
    shared = [
        (x, read(inputs[name]))
        for name, x in {**state.role_columns, **state.features}.items()
        if name in inputs and name not in (*suspects, *link.key_names, link.scope.roles.target)
        if x.op == "input" and x.type is inputs[name].type and x.type in SCALAR
    ]
    shared = sorted(shared, key=lambda pair: pair[0].type not in (Type.TIME, Type.INSTANT))[:_MOST_SHARED_COLUMNS]
    if link.moment is not None and any(x.sources != link.moment.sources for x, _ in shared):
        yield [*link.row_keys, *(x for x, _ in shared)], [*link.keys, *(x for _, x in shared)]


def _equals_label(pairs: Pairs) -> bool:
    spelt = [(_spelt(y), set(map(_spelt, values))) for y, values in pairs]
    if not all(y in values for y, values in spelt):
        return False
    spelt.sort(key=lambda pair: pair[0])
    wrong = [y for y, _ in spelt[len(spelt) // 2 :] + spelt[: len(spelt) // 2]]
    return sum(y not in values for y, (_, values) in zip(wrong, spelt, strict=True)) >= _TELLING_MISMATCHES


def _decides_label(pairs: Pairs) -> bool:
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


def _spelt(value: Any) -> str:
    """Single precision, since a label may have been stored that way on one side."""
    with np.errstate(over="ignore"):
        return label(float(np.float32(value)) if isinstance(value, float) else value)


def _python_values(column: Plain) -> list[Any]:
    return Levels((column,)).keys
