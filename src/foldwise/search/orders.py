"""Recognising labels that have a real order."""

import re
from collections.abc import Sequence

_SCALES = [
    "very poor|poor|below average|fair|average|above average|good|very good|excellent",
    "none|very low|low|medium|moderate|high|very high|critical",
    "xxs|xs|s|m|l|xl|xxl|xxxl",
    "tiny|very small|small|medium|large|very large|huge",
    "strongly disagree|disagree|somewhat disagree|neutral|neither agree nor disagree|"
    + "somewhat agree|agree|strongly agree",
    "very dissatisfied|dissatisfied|neutral|satisfied|very satisfied",
    "never|rarely|occasionally|sometimes|often|usually|always",
    "none|mild|moderate|severe",
    "bronze|silver|gold|platinum",
]
_MIN_LEVELS = 3
_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_BAND = re.compile(rf"[\[(]?(<=?|>=?|under |over )?\s*[$€£]?({_NUMBER})\s*(\+|(?:-|to|, )\s*[$€£]?{_NUMBER})?[\])]?")


def natural_order(levels: Sequence[str]) -> list[str] | None:
    """The levels from least to most, if they are words of a known scale or bands such as "18-25" and "65+"."""
    if len(levels) < _MIN_LEVELS:
        return None
    spoken = {level: level.strip().lower().replace("_", " ") for level in levels}
    for scale in _SCALES:
        words = scale.split("|")
        if all(word in words for word in spoken.values()):
            return sorted(levels, key=lambda level: words.index(spoken[level]))
    starts = {}
    for level, words_of_level in spoken.items():
        band = _BAND.fullmatch(words_of_level)
        if band is None or not (band[1] or band[3]):
            return None
        starts[level] = float(band[2].replace(",", "")), not (band[1] or "").startswith(("<", "under"))
    return sorted(levels, key=starts.__getitem__) if len(set(starts.values())) == len(levels) else None
