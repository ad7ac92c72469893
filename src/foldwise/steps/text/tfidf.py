"""TF-IDF of words or of characters, optionally reduced to a few dense columns."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from foldwise.engines.entry import cast_column
from foldwise.engines.threads import in_threads
from foldwise.errors import FoldwiseError, listed
from foldwise.program.builders import Kernel
from foldwise.program.expression import Expr
from foldwise.program.limits import MAX_CELLS, check_dense, check_whole
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.sample import sample
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.statistic import Rows, Statistic, both
from foldwise.program.step import Outputs
from foldwise.program.values import Floats, Plain, Positions, Value, concatenate, encode
from foldwise.steps.conversion import Conversion
from foldwise.steps.text.stats import read_text
from foldwise.steps.text.terms import Analyzer, Counts, distinct_texts

MAX_TERMS = 20_000_000
MAX_NGRAM = 10
REDUCTION_ROWS = 50_000
_NEGLIGIBLE = 1e-5  # a singular value below this share of the largest is rounding error


class Tfidf(Conversion):
    """Replaces a text by `<column>_<term>` weights, by scikit-learn's formula. Null counts as empty text.

    Text is first normalised to NFC, and accents and vowel signs stay in their word. The scripts without spaces are
    Chinese, Japanese, Thai, Lao, Khmer and Burmese. A Chinese character, or a Korean word of one syllable, is a term
    too. On other text the weights equal those of `TfidfVectorizer`, whose name for "characters" is "char_wb".

    Give the recipe `output="sparse"` unless you pass `components`, since a frame stores every zero. The SVD is
    randomized, and reads at most 50,000 training rows. A term has at most 10 words or characters.

    Args:
        analyzer: "words" are runs of two or more letters or digits, in lower case; in a script without spaces, pairs of
            letters. "characters" are pieces of words, which give misspelt and compound labels similar features.
        ngrams: The fewest and the most words or characters in a term. By default (1, 1) words or (3, 4) characters.
        max_features: Keeps this many of the most frequent terms. Ties go by spelling.
        min_count: Leaves out terms in fewer rows, or below 1 in a smaller share of the rows.
        sublinear: Counts a term that occurs n times in a text as 1 + log(n).
        components: Reduces the weights to at most this many columns, `<column>_tfidf_1` and so on, by a truncated SVD.
        keep_original: Leaves the column in place.

    Examples:
        >>> table = pl.DataFrame({"note": ["late fee", "fee"]})
        >>> features = fw.Recipe([fw.Tfidf("note")]).fit_transform(table)
        >>> features.select(pl.all().round(2)).to_dict(as_series=False)
        {'note_fee': [0.58, 1.0], 'note_late': [0.81, 0.0]}
    """

    columns: Columns
    analyzer: Literal["words", "characters"] = "words"
    ngrams: tuple[int, int] | None = None
    max_features: int | None = 10_000
    min_count: float = 1
    sublinear: bool = False
    components: int | None = None

    def check(self) -> None:
        super().check()
        for option in ("max_features", "components"):
            if getattr(self, option) is not None:
                check_whole(option, getattr(self, option), 1, MAX_TERMS)
        if not isinstance(self.min_count, int | float | np.number) or not self.min_count >= 0:
            raise FoldwiseError(f"min_count must be a number that is not negative, not {self.min_count!r}")
        sizes = (1, 1) if self.ngrams is None else self.ngrams
        if np.shape(sizes) != (2,) or not set(sizes) <= set(range(1, MAX_NGRAM + 1)) or sizes[0] > sizes[1]:
            raise FoldwiseError(f"ngrams must be a rising pair of sizes from 1 to {MAX_NGRAM}, not {sizes!r}")

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        text, characters = read_text(name, x), self.analyzer == "characters"
        shortest, longest = self.ngrams or ((3, 4) if characters else (1, 1))
        analyzer = Analyzer(characters, int(shortest), int(longest), any_script=True)
        usage, sampled = await both(TermUsage(text, analyzer), self._sample(text, scope))
        chosen = self._choose(usage)
        idf = np.log((1 + usage.rows) / (1 + usage.holding[chosen])) + 1
        kernel = TfidfKernel(analyzer, usage.terms.take(chosen), idf, bool(self.sublinear))
        scope.note(name, terms=len(chosen))
        if self.components and len(chosen):
            kernel = kernel.reduced(sampled, self.components, scope.roles.seed)
            names = [f"{name}_tfidf_{number + 1}" for number in range(kernel.width)]
        else:
            names = [f"{name}_{term}" for term in kernel.terms.to_pylist()]
        columns = kernel(text, step=scope.step, width=kernel.width).picks()
        return dict(zip(names, columns, strict=True))

    async def _sample(self, text: Expr, scope: Scope) -> Plain:
        return (await sample({"text": text}, REDUCTION_ROWS, scope))["text"] if self.components else None

    def _choose(self, usage: "Usage") -> Positions:
        """The positions of the terms to keep, in order of spelling."""
        least = self.min_count * usage.rows if self.min_count < 1 else self.min_count
        common = np.flatnonzero(usage.holding >= max(least, 1))
        most = self.max_features or len(common)
        if most < len(common):  # spares sorting the spellings of rare terms
            common = common[usage.total[common] >= np.partition(usage.total[common], -most)[-most]]
        common = common[pc.sort_indices(usage.terms.take(common)).to_numpy()]
        return common[np.sort(np.argsort(-usage.total[common], kind="stable")[:most])]


@dataclass(frozen=True, eq=False)
class Usage:
    """How much each term is used in the training rows."""

    rows: int
    terms: Plain
    holding: Plain  # how many rows hold each term
    total: Plain  # how often it occurs


def _usage(counts: Counts, repeats: Positions) -> Usage:
    matrix = counts.matrix
    holding = np.add.reduceat(repeats[matrix.indices], matrix.indptr[:-1])
    return Usage(int(repeats.sum()), counts.terms, holding, repeats @ matrix)


class TermUsage(Statistic[Usage]):
    """The statistic that gives the `Usage` of a text column's terms."""

    text: Expr
    analyzer: Analyzer

    def summarise(self, rows: Rows) -> Usage | None:
        texts = distinct_texts(rows.values([self.text])[0])
        pieces, repeats = self.analyzer.count(texts.levels), np.bincount(texts.codes, minlength=len(texts.levels))
        ends = np.cumsum([piece.matrix.shape[0] for piece in pieces])
        parts = in_threads(lambda pair: _usage(*pair), list(zip(pieces, np.split(repeats, ends[:-1]), strict=True)))
        return self.merge(parts) if len(parts) > 1 else parts[0]

    def merge(self, parts: Sequence[Usage]) -> Usage | None:
        if None in parts:
            return None
        terms = encode(concatenate([part.terms for part in parts]))
        holding = np.bincount(terms.codes, np.concatenate([part.holding for part in parts]))
        total = np.bincount(terms.codes, np.concatenate([part.total for part in parts]))
        merged = Usage(sum(part.rows for part in parts), terms.levels, holding, total)
        return merged if len(total) <= MAX_TERMS else None

    def finish(self, summary: Usage | None) -> Usage | Exception:
        if summary is None or len(summary.terms) > MAX_TERMS:
            return FoldwiseError(f"{listed(self.text.sources)} has over {MAX_TERMS:,} terms. Use shorter ngrams")
        return summary


class TfidfKernel(Kernel):
    """The kernel that gives each text's TF-IDF weights, or their projection."""

    analyzer: Analyzer
    terms: Plain
    idf: Floats
    sublinear: bool
    projection: Floats | None = None  # a row for each term

    @property
    def width(self) -> int:
        """The number of output columns."""
        return len(self.terms) if self.projection is None else self.projection.shape[1]

    def reduced(self, texts: Plain, components: int, seed: int) -> "TfidfKernel":
        """The kernel with a projection on the leading directions of these texts.

        A text that occurs n times is one row, times the root of n, which leaves the directions as they were.
        """
        if components * len(self.terms) > MAX_CELLS:
            raise FoldwiseError(f"components times terms is past the limit of {MAX_CELLS:,}. Lower max_features")
        distinct = cast_column(texts, Input("", Type.TEXT))  # as the column itself was, whose counts are still kept
        matrix = self._weights(distinct.levels)
        matrix.data *= np.repeat(np.sqrt(np.bincount(distinct.codes)), np.diff(matrix.indptr))
        return TfidfKernel(
            self.analyzer, self.terms, self.idf, self.sublinear, leading_directions(matrix, components, seed)
        )

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Value:
        texts = distinct_texts(values[0])
        weights = self._weights(texts.levels)
        if self.projection is None:
            return weights if np.array_equal(texts.codes, np.arange(len(texts.levels))) else weights[texts.codes]
        check_dense(len(texts.codes), 8 * self.width)
        return np.ascontiguousarray((weights @ self.projection).T).take(texts.codes, axis=1).T

    def row(self, tables: Mapping[str, Any]) -> Callable[[str | None], Floats]:
        position, idf = {term: at for at, term in enumerate(self.terms.to_pylist())}, self.idf.tolist()

        def features(text: str | None) -> Floats:
            counts = Counter(map(position.get, self.analyzer.terms(text or "")))
            counts.pop(None, None)
            places: Any = list(counts)
            times = [1 + math.log(count) for count in counts.values()] if self.sublinear else counts.values()
            weights = [count * idf[at] for at, count in zip(places, times, strict=True)]
            scaled = np.divide(weights, math.hypot(*weights))
            if self.projection is not None:
                return scaled @ self.projection.take(places, axis=0)
            result = np.zeros(len(idf))
            result.put(places, scaled)
            return result

        return features

    def check(self) -> None:
        """Refuses loaded terms and weights that do not match."""
        rows = len(self.idf if self.projection is None else self.projection)
        sound = isinstance(self.terms, pa.Array) and len(self.terms) == len(self.idf) == rows
        if not (sound and 1 <= self.analyzer.shortest <= self.analyzer.longest <= MAX_NGRAM):
            raise FoldwiseError("its TF-IDF terms and weights do not match.")

    def _weights(self, texts: Plain) -> sp.csr_matrix:
        """The weights of some texts. Each piece of them is written into its own part of the matrix."""
        pieces = self.analyzer.count(texts)
        places = pc.index_in(pa.chunked_array([piece.terms for piece in pieces]), self.terms).fill_null(-1).to_numpy()
        columns = np.split(places, np.cumsum([len(piece.terms) for piece in pieces[:-1]], dtype=int))
        sizes = [np.diff(piece.matrix.indptr)[found >= 0].sum() for piece, found in zip(pieces, columns, strict=True)]
        starts = np.cumsum([0, *sizes])
        data, indices = np.empty(starts[-1]), np.empty(starts[-1], np.int32)

        def write(number: int) -> Positions:
            part, weights = slice(*starts[number : number + 2]), self._weighted(pieces[number], columns[number])
            data[part], indices[part] = weights.data, weights.indices
            return starts[number] + weights.indptr[1:]

        row_starts = np.concatenate([[0], *in_threads(write, range(len(pieces)))])
        return sp.csr_matrix((data, indices, row_starts), shape=(len(texts), len(self.terms)))

    def _weighted(self, counts: Counts, column: Positions) -> sp.csr_matrix:
        """The weights of one piece. `column` is where each of its terms stands among the kernel's, or -1."""
        known = np.argsort(column)[np.count_nonzero(column < 0) :]
        matrix = counts.matrix[:, known].tocsr()  # which leaves each row's terms in order
        columns, weights = column[known][matrix.indices], self.idf[column[known]][matrix.indices]
        weights *= 1 + np.log(matrix.data) if self.sublinear else matrix.data
        sizes = np.diff(matrix.indptr)
        lengths = np.sqrt(np.add.reduceat(weights * weights, matrix.indptr[:-1][sizes > 0]))
        weights /= np.repeat(lengths, sizes[sizes > 0])
        return sp.csr_matrix((weights, columns, matrix.indptr), shape=(len(sizes), len(self.terms)))


def leading_directions(matrix: sp.csr_matrix, count: int, seed: int) -> Floats:
    """At most `count` leading right singular vectors, as columns whose largest entry is positive."""
    from sklearn.utils.extmath import randomized_svd

    # Single precision takes under half the time, and its error is far below that of the random projection.
    single = matrix.astype(np.float32)
    _, values, rows = randomized_svd(single, count, n_iter=4, flip_sign=False, random_state=seed % 2**32)
    directions = rows[values > _NEGLIGIBLE * values[0]].T.astype(np.float64)
    return np.ascontiguousarray(directions * np.where(directions.max(axis=0) >= -directions.min(axis=0), 1, -1))
