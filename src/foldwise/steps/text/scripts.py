"""Finding words in any script: those that attach marks to letters, and those that put no spaces between words."""

import functools
import re
import unicodedata
from itertools import pairwise

# The insides of character classes, which Python and RE2 read alike.
IDEOGRAPHS = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc\uff66-\uff9f"
_THAI_LAO_MYANMAR_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_HANGUL = "\uac00-\ud7a3"
_JOINERS = "\u200c\u200d"  # inside Persian and Indic words
_MARK_POINTS = range(0x300, 0x1F000)  # the only later marks choose between shapes of one character
_SHAPE_SELECTORS = range(0xFE00, 0xFE10)

_UNSPACED = IDEOGRAPHS + KANA + _THAI_LAO_MYANMAR_KHMER
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]")
_WORD_OF_ONE_CHARACTER = re.compile(f"[{IDEOGRAPHS}{_HANGUL}]")


def words_in_any_script(text: str) -> list[str]:
    """Runs of two or more letters, digits and their marks.

    Where a script has no spaces, each pair of neighbouring letters stands in for a word. A Chinese character or a
    Korean syllable is also a word by itself.
    """
    word, letter, run = _patterns()
    if not _ANY_UNSPACED.search(text):
        return [found for found in word.findall(text) if _is_word(found)]
    words: list[str] = []
    for found in word.findall(text):
        for position, part in enumerate(run.split(found)):
            if position % 2:  # `split` puts the unspaced runs at the odd positions
                letters = letter.findall(part)
                words += filter(_WORD_OF_ONE_CHARACTER.match, letters)
                words += map("".join, pairwise(letters))
            elif _is_word(part):
                words.append(part)
    return words


def count_words(text: str) -> float:
    """About how many words a text has: those between spaces, and one for every two letters of a script without."""
    rest, unspaced = _ANY_UNSPACED.subn(" ", text)
    return len(rest.split()) + unspaced / 2


def _is_word(text: str) -> bool:
    return len(text) > 1 or bool(_WORD_OF_ONE_CHARACTER.match(text))


@functools.cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """For a word, for one letter with its marks, and for a run of a script without spaces."""
    points = (chr(point) for point in _MARK_POINTS if point not in _SHAPE_SELECTORS)
    marks = "".join(point for point in points if unicodedata.category(point).startswith("M"))
    # Python tries the marks beyond U+FFFF one by one, so the commonest other characters are ruled out first.
    mark = rf"(?:(?![\0-\u02ff{IDEOGRAPHS}{KANA}])[{marks}])"
    return (
        re.compile(rf"\w+(?:{mark}+\w*|[{_JOINERS}]\w+)*"),
        re.compile(f".{mark}*"),
        re.compile(f"([{_UNSPACED}]+)"),
    )
