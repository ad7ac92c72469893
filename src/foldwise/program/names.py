"""Output names that are unique and that LightGBM, XGBoost and SQL accept."""

import re
from collections.abc import Iterable
from itertools import count

_WORDS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt"}
_REFUSED = re.compile(r'<=|>=|<|>|[\[\]{},:"`\\\x00-\x1f]+')


def unused(name: str, taken: set[str]) -> str:
    """The name, with a number if it is taken, and from now on taken itself."""
    if name in taken:
        name = next(numbered for number in count(2) if (numbered := f"{name}_{number}") not in taken)
    taken.add(name)
    return name


def portable(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """SQL ignores case and LightGBM reads a space as an underscore, so names must differ in more than that."""
    taken, names = {_folded(name) for name in reserved}, list(names)
    # Wide blocks have thousands of names, and nearly always none needs changing.
    distinct = len(taken.union(_folded("\n".join(names)).split("\n"))) == len(taken) + len(names)
    if distinct and all(names) and not _REFUSED.search("".join(names)):
        return names
    results = []
    for name in names:
        cleaned = _REFUSED.sub(lambda found: _WORDS.get(found[0], "_"), name) or "_"
        folded = _folded(cleaned)
        results.append(cleaned + unused(folded, taken)[len(folded) :])
    return results


def _folded(name: str) -> str:
    return name.casefold().replace(" ", "_")
