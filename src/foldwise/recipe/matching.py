"""Makes a fitted Program match levels leniently, wherever any step looks one up or compares with one.

Steps match exactly. Once they are fitted, each text that they match is put through one `respell` operation, which knows
all the levels that it is matched with. Spellings that the training rows kept apart stay apart, so no training row
changes its features.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from foldwise.engines.tallies import MOST_VALUES
from foldwise.program.builders import at_either_precision, respell
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.spellings import Spellings, are_case_sensitive
from foldwise.program.totals import Groups, Totals
from foldwise.program.values import TEXT, Plain
from foldwise.recipe.planner import Planner

# The positions of the arguments that an operation hands on as they are, or joins.
_PASSED_ON = {"coalesce": slice(None), "require": slice(1), "where": slice(1, None), "concat": slice(None)}
_ALREADY_TIDY = frozenset({"literal", "lookup", "to_text"})


def with_lenient_levels(program: Program, planner: Planner) -> Program:
    """The program for new rows. The planner, which fitted it, is asked what the training rows hold."""
    nodes = walk(program.outputs)
    matched = matched_levels(nodes)
    seen = _training_values(list(matched), planner)
    respelled = {text: spellings for text in matched if (spellings := _spellings(text, matched[text], seen.get(text)))}
    changed: dict[Expr, Expr] = {}

    def as_key(x: Expr) -> Expr:
        if x in respelled and x.op != "respell":
            return respell(changed[x], respelled[x])
        if x.op == "to_text" and x.args[0].op == "length":  # `Cross` writes a level beside its length
            return as_key(x.args[0].args[0]).length().as_text()
        if x.type is not Type.TEXT or x.op not in _PASSED_ON:
            return changed[x]
        args = [changed[argument] for argument in x.args]
        args[_PASSED_ON[x.op]] = map(as_key, x.args[_PASSED_ON[x.op]])
        return x.with_args(args)

    for node in nodes:
        args = [changed[argument] for argument in node.args]
        for position, key, levels in _matches(node):
            if key.type is Type.TEXT:
                args[position] = as_key(key)
            elif key.type is Type.NUMBER and key in seen:
                args[position] = at_either_precision(args[position], levels, seen[key])
        if node.op == "respell" and node in respelled:
            changed[node] = respell(args[0], respelled[node])
        else:
            is_same = all(new is old for new, old in zip(args, node.args, strict=True))
            changed[node] = node if is_same else node.with_args(args)
    return Program(program.names, tuple(changed[output] for output in program.outputs))


def matched_levels(nodes: Sequence[Expr]) -> dict[Expr, list[pa.Array | None]]:
    """The lists of levels that each text is matched with. None stands for a match of several texts joined together."""
    matched = defaultdict(list)
    for node in nodes:
        for _, key, levels in _matches(node):
            if key.type is Type.TEXT:
                for text, is_joined in _origins(key):
                    matched[text].append(None if is_joined else levels)
    return matched


def union(lists: Sequence[pa.Array]) -> pa.Array:
    """The levels of all the lists. The longest comes first, which lets the batch engine look it up only once."""
    first, *others = sorted(lists, key=len, reverse=True)
    others = [levels for levels in others if not levels.equals(first)]
    return pc.unique(pa.concat_arrays([first, *others])) if others else first


def _matches(node: Expr) -> Iterator[tuple[int, Expr, Plain]]:
    """Each argument that the node matches with levels: its position, itself and the levels."""
    if node.op == "locate":
        for position, (key, levels) in enumerate(zip(node.args, node.params["levels"].columns, strict=True)):
            yield position, key, pc.unique(levels) if len(node.args) > 1 and key.type is Type.TEXT else levels
    elif node.op == "equal" and node.args[0].type is Type.TEXT:
        for position, other in enumerate(reversed(node.args)):
            if other.op == "literal" and not _is_blank_test(node.args[position], other):
                yield position, node.args[position], pa.array([other.params["value"]], TEXT)


def _is_blank_test(text: Expr, constant: Expr) -> bool:
    """Whether comparing them only asks if a text is blank, as parsing dates does. That needs no list of levels."""
    return text.op == "strip" and constant.params["value"] == ""


def _origins(key: Expr, is_joined: bool = False) -> Iterator[tuple[Expr, bool]]:
    """The texts that a key is chosen or joined from."""
    if key.op in _PASSED_ON:
        for argument in key.args[_PASSED_ON[key.op]]:
            yield from _origins(argument, is_joined or key.op == "concat")
    elif key.op not in _ALREADY_TIDY:
        yield key, is_joined


def _training_values(texts: Sequence[Expr], planner: Planner) -> Mapping[Expr, Plain]:
    """The values of every key that fit has counted, and of those other texts that have few enough."""
    seen = {}
    for statistic, groups in planner.answers.items():
        if isinstance(statistic, Totals) and isinstance(groups, Groups):
            for key, values in zip(statistic.keys, groups.levels.columns, strict=True):
                seen[key] = values
                while key.op in ("coalesce", "require"):
                    key = key.args[0]
                    seen.setdefault(key, values)
    uncounted = [text for text in texts if text not in seen and text.op != "kernel"]
    tallies = planner.results([Totals((text,), limit=MOST_VALUES) for text in uncounted])
    return seen | {
        x: groups.levels.columns[0] for x, groups in zip(uncounted, tallies, strict=True) if isinstance(groups, Groups)
    }


def _spellings(text: Expr, lists: Sequence[pa.Array | None], seen: pa.Array | None) -> Spellings | None:
    """How to respell the text, or None where nothing is known of what the training rows kept apart."""
    if seen is None:
        return None
    levels = union([pc.unique(seen) if levels is None else levels for levels in lists])
    if text.op == "respell":
        spellings = _extended(text.params["spellings"], levels)
    else:
        spellings = Spellings(levels, ignore_case=not are_case_sensitive(seen))
    if seen.equals(levels):
        return spellings
    # A level that was pooled, or that no step names, must not be taken for one that differs from it in case.
    others = seen.filter(pc.invert(pc.is_in(seen, spellings.levels)))
    rivals = others.filter(pc.is_in(spellings.respell(others), spellings.levels.drop_null()))
    return _extended(spellings, pc.unique(rivals)) if len(rivals) else spellings


def _extended(spellings: Spellings, levels: pa.Array) -> Spellings:
    """The same spellings, with more levels. Text that they replace is still replaced."""
    if spellings.replaced:
        levels = levels.filter(pc.invert(pc.is_in(levels, pa.array(list(spellings.replaced), TEXT))))
    return replace(spellings, levels=union([levels, spellings.levels]))
