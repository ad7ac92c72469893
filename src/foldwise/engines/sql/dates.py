"""The fields of a date written as text, in each dialect's own regular expressions."""

import json
import re
import string
from typing import Any

from foldwise.engines.date_patterns import DATE_FIELDS
from foldwise.engines.sql.dialects import Dialect
from foldwise.engines.sql.patterns import ATOM
from foldwise.program.expression import Expr
from foldwise.program.operations import Type

_TOKEN = re.compile(rf"(\(\?:|\)\?|[()])|{ATOM.pattern}", re.DOTALL)
_REPEATS = {"": "1", "?": "0,1", "*": "0,99", "+": "1,99"}


def captured_groups(text: Expr, pattern: str, dialect: Dialect) -> list[Expr]:
    """What each group of the pattern captures: "" if it is skipped, and null if the text does not match."""
    if "group" in dialect.templates:
        # In a POSIX pattern every bracket captures.
        openings = re.findall(r"(?<!\\)\((?:\?:)?", pattern)
        numbers = [number for number, opening in enumerate(openings, 1) if opening == "("]
        posix = pattern.replace("(?:", "(").replace("()", "")
        return [Expr("group", Type.TEXT, (text,), pattern=f"^{posix}$", number=number) for number in numbers]
    native = _sqlite_steps(pattern) if dialect.name == "sqlite" else f"^{pattern}$"
    fields = Expr("fields", Type.TEXT, (text,), pattern=native)
    return [Expr("field", Type.TEXT, (fields,), number=number) for number in range(1, DATE_FIELDS + 1)]


def _sqlite_steps(pattern: str) -> str:
    """JSON that SQLite, which has no regular expressions, walks to capture the pattern's groups with a "|" after each.

    A step takes from `least` to `most` of its `characters`. If it cannot and it starts an optional group, the walk goes
    on from the step `after`, having added `blanks`. There is no backtracking.
    """
    steps: list[dict[str, Any]] = []
    optional: list[int] = []
    kept = False
    for bracket, atom, repeat in _TOKEN.findall(pattern):
        if bracket == "(?:":
            optional.append(len(steps))
        elif bracket == ")?":
            first = optional.pop()
            steps[first] |= {"after": len(steps), "blanks": "".join(step["ending"] for step in steps[first:])}
        elif bracket:
            kept = bracket == "("
            if not kept:  # the end of a group
                steps.append({"characters": "", "least": 0, "most": 0, "kept": False, "ending": "|"})
        else:
            bounds = [int(bound) for bound in _REPEATS.get(repeat, repeat).strip("{}").split(",")]
            matched = "".join(re.findall(atom, string.printable)) or atom[-1]
            steps.append({"characters": matched, "least": bounds[0], "most": bounds[-1], "kept": kept, "ending": ""})
    fields = ("characters", "least", "most", "kept", "ending", "after", "blanks")
    return json.dumps([[step.get(name) for name in fields] for step in steps])
