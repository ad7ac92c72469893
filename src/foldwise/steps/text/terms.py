"""Splitting texts into terms: one text in Python, or many at once in Arrow and NumPy."""

import functools
import math
import re
import unicodedata
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from foldwise.engines.threads import in_threads
from foldwise.program.values import TEXT, Coded, Plain, Positions, Value, encode
from foldwise.steps.text.scripts import words_in_any_script

PIECE_BYTES = 2**18
_LARGER_FOR_RUNS = 4  # of words or characters, since each piece spells out its distinct runs again
_WORD = re.compile(r"\w\w+")
_SPACE, _NOTHING = pa.scalar(" ", TEXT), pa.scalar("", TEXT)


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each term occurs in each text."""

    matrix: sp.csc_matrix  # a row for each text, and a column for each term
    terms: Plain


@dataclass(frozen=True, eq=False)
class _Sequences:
    """Several sequences of words or of characters, end to end."""

    codes: Positions  # into `units`
    units: Plain
    lengths: Positions


@dataclass(frozen=True)
class Analyzer:
    """The rule that splits a text into terms.

    Terms are runs of `shortest` to `longest` words, or of characters within a word that has a space at each end.

    Without `any_script`, as in version-1 files, a combining mark ends a word and only spaces and signs part words.
    """

    characters: bool
    shortest: int
    longest: int
    any_script: bool = False

    def terms(self, text: str) -> list[str]:
        """The terms of one text."""
        words, sizes = self._words(text), range(self.shortest, self.longest + 1)
        if self.characters:
            padded = [f" {word} " for word in words]
            runs = [word[at : at + size] for word in padded for size in sizes for at in range(len(word) - size + 1)]
            return runs + [word for word in padded if len(word) < self.shortest]
        if self.longest == 1:
            return words
        return [" ".join(words[at : at + size]) for size in sizes for at in range(len(words) - size + 1)]

    def count(self, texts: Plain) -> list[Counts]:
        """The counts for each piece of the texts. They are kept while the array lives, so that a fit splits it once."""
        for analyzer, reference, counts in _COUNTED.copy().values():
            if analyzer == self and (earlier := reference()) is not None and earlier.equals(texts):
                return counts
        size = PIECE_BYTES if self.longest == 1 else _LARGER_FOR_RUNS * PIECE_BYTES
        counts, key = in_threads(self._count, _pieces(texts, size)), object()
        _COUNTED[key] = self, weakref.ref(texts, lambda _: _COUNTED.pop(key)), counts
        return counts

    def _count(self, texts: Plain) -> Counts:
        words = self._split(texts)
        if not self.characters:
            return self._count_runs(words, _SPACE)
        # Each distinct word is cut up once, however many texts hold it.
        by_word = self._count_runs(_letters(words.units), _NOTHING)
        return Counts(_tally(words.codes, words.lengths, len(words.units)) @ by_word.matrix, by_word.terms)

    def _words(self, text: str) -> list[str]:
        if self.any_script and not text.isascii():
            text = unicodedata.normalize("NFC", text).lower()
            return text.split() if self.characters else words_in_any_script(text)
        return text.lower().split() if self.characters else _WORD.findall(text.lower())

    def _split(self, texts: Plain) -> _Sequences:
        """ASCII is lowered and parted by a table of bytes. Other texts go through Python, whose rules these are."""
        texts = pa.concat_arrays([texts.fill_null(_NOTHING)])  # a copy, as a slice holds all of its array's bytes
        unusual = pc.invert(pc.string_is_ascii(texts))
        if others := texts.filter(unusual).to_pylist():
            texts = pc.replace_with_mask(texts, unusual, pa.array([" ".join(self._words(x)) for x in others], TEXT))
        _, offsets, content = texts.buffers()
        parted = pa.py_buffer(content.to_pybytes().translate(_byte_table(self.characters)))
        pieces = pc.ascii_split_whitespace(pa.Array.from_buffers(TEXT, len(texts), [None, offsets, parted]))
        found = pieces.values.dictionary_encode()
        is_word = pc.binary_length(found.dictionary).to_numpy() >= (1 if self.characters else 2)
        codes = found.indices.to_numpy()
        kept = np.flatnonzero(is_word.take(codes))
        lengths = np.diff(kept.searchsorted(pieces.offsets.to_numpy()))
        return _Sequences((is_word.cumsum() - 1).take(codes.take(kept)), found.dictionary.filter(is_word), lengths)

    def _count_runs(self, sequences: _Sequences, separator: pa.Scalar) -> Counts:
        parts = []
        for size, runs in zip(range(1, self.longest + 1), _runs(sequences, separator), strict=False):
            if size >= self.shortest:
                parts.append(Counts(_tally(runs.codes, runs.lengths, len(runs.units)), runs.units))
            elif self.characters and (whole := sequences.lengths == size).any():  # a short word is a term as it is
                codes = runs.codes[np.repeat(whole, runs.lengths)]
                parts.append(Counts(_tally(np.arange(len(codes)), whole, len(codes)), runs.units.take(codes)))
        if len(parts) == 1:
            return parts[0]
        matrix = sp.hstack([part.matrix for part in parts], format="csc")
        return Counts(matrix, pa.concat_arrays([part.terms for part in parts]))


_COUNTED: dict[object, tuple[Analyzer, weakref.ref[Plain], list[Counts]]] = {}


def distinct_texts(texts: Value) -> Coded:
    """The texts as codes into their levels, without the unused levels that a few rows of a long column come with."""
    coded = texts if isinstance(texts, Coded) else encode(texts)
    return coded if len(coded.levels) <= len(coded.codes) else encode(coded.levels.take(coded.codes))


def _pieces(texts: Plain, size: int) -> list[Plain]:
    height = max(math.ceil(len(texts) / (texts.nbytes // size + 1)), 1)
    return [texts[start : start + height] for start in range(0, max(len(texts), 1), height)]


@functools.cache
def _byte_table(characters: bool) -> bytes:
    inside = re.compile(r"\S" if characters else r"\w")
    lowered = "".join(letter.lower() if inside.match(letter) else " " for letter in map(chr, range(128)))
    return lowered.encode() + bytes(range(128, 256))


def _letters(words: Plain) -> _Sequences:
    joined = "".join(f" {word} " for word in words.to_pylist())
    found = pc.dictionary_encode(np.frombuffer(joined.encode("utf-32-le"), np.uint32))
    letters = pa.array(map(chr, found.dictionary.to_pylist()), TEXT)
    return _Sequences(found.indices.to_numpy(), letters, pc.utf8_length(words).to_numpy() + 2)


def _runs(single: _Sequences, separator: pa.Scalar) -> Iterator[_Sequences]:
    """Runs of one unit, then two, and so on. They are found as numbers, and only the distinct ones are joined."""
    runs, base = single, max(len(single.units), 1)
    yield runs
    ends = np.arange(len(single.codes))
    has_next = np.ones(len(ends), bool)
    has_next[single.lengths.cumsum()[single.lengths > 0] - 1] = False
    while True:
        growing = has_next.take(ends)
        ends = ends[growing] + 1
        found = pc.dictionary_encode(runs.codes[growing].astype(np.int64) * base + single.codes.take(ends))
        heads, tails = np.divmod(found.dictionary.to_numpy(), base)
        joined = pc.binary_join_element_wise(runs.units.take(heads), single.units.take(tails), separator)
        runs = _Sequences(found.indices.to_numpy(), joined, np.maximum(runs.lengths - 1, 0))
        yield runs


def _tally(codes: Positions, lengths: Positions, width: int) -> sp.csc_matrix:
    row_starts = np.append(0, lengths.cumsum())
    matrix = sp.csr_matrix((np.ones(len(codes), np.int32), codes, row_starts), shape=(len(lengths), width)).tocsc()
    matrix.sum_duplicates()  # which the change of layout has put side by side, sparing a sort
    return matrix
