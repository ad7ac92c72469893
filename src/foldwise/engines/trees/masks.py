"""Finding leaves without walking, after QuickScorer (Lucchese et al., 2015).

A tree's leaves, from left to right, are the bits of one or more words. Each bin of a column has a mask for each word,
which clears the leaves on the side of every split that the bin does not take. A row's masks leave one bit a tree.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from foldwise.engines.trees.bins import BinnedTrees
from foldwise.program.trees import LEAF, Indices, TreeEnsemble
from foldwise.program.values import Floats, Positions

GROUP_BYTES = 256  # of the words that are worked on together, which fit in a few vector registers
# Past either of these, combining the masks takes longer than walking the trees.
_MOST_WORDS_A_TREE = 12
_MOST_READS_A_TREE = 7
# These bound the memory of the tables, to about 130 MB and 30 MB.
_MOST_NODES = 1_000_000
_MOST_BIN_ROWS = 2**23
_ROWS_AT_ONCE = 1024  # in NumPy, so that the words stay in cache
Words = npt.NDArray[np.unsignedinteger]  # of 32 or 64 bits, one for each leaf

# The fields of a row of `LeafMasks.groups`.
OUTPUT, WORDS, FIRST_READ, END_READ = range(4)


@dataclass(frozen=True)
class LeafMasks:
    """The masks of groups of words. A group adds to one score, and the bins that it treats alike share their masks.

    Attributes:
        groups: A row for each group: its `OUTPUT`, how many `WORDS` it has, and its span of `reads`.
        reads: A row for each column that a group reads: the column, and where its bins start in `bin_rows`.
        bin_rows: For each bin of each read, its row in `masks`.
        masks: Rows of one mask for each word of a group.
        leaf_values: By group, word and bit. A zero follows the last bit, for a word with no bit left.
    """

    groups: Indices
    reads: Indices
    bin_rows: Indices
    masks: Words
    leaf_values: Floats

    @classmethod
    def of(cls, ensemble: TreeEnsemble, binned: BinnedTrees) -> Self | None:
        """The masks, or None for trees that are better walked: very large ones, or those that read many columns."""
        if not ensemble.tree_count < len(ensemble.left) <= _MOST_NODES or ensemble.values.shape[1] > 1:
            return None
        words = _WordLayout(ensemble)
        if len(words.group) > _MOST_WORDS_A_TREE * ensemble.tree_count:
            return None
        splits, word = words.splits()
        read = words.group[word] * ensemble.column_count + ensemble.columns[splits]
        order = np.lexsort((word, read))
        reads, starts = np.unique(read[order], return_index=True)
        read_groups, read_columns = np.divmod(reads, ensemble.column_count)
        bin_counts = np.diff(binned.edge_starts)[read_columns] + 1
        if len(reads) > _MOST_READS_A_TREE * ensemble.tree_count or bin_counts.sum() > _MOST_BIN_ROWS:
            return None

        on_left, on_right = (words.leaves_below(side[splits], word) for side in (ensemble.left, ensemble.right))
        masks, run_lengths = [], []
        for members in np.split(order, starts[1:]):
            lengths, goes_left = binned.runs(splits[members])
            run_lengths.append(lengths)
            by_split = np.where(goes_left, on_right[members, None], on_left[members, None])
            places, firsts = np.unique(words.place[word[members]], return_index=True)
            cleared = np.zeros((words.group_size, by_split.shape[1]), words.dtype)
            cleared[places] = np.bitwise_or.reduceat(by_split, firsts)
            masks.append(~cleared.T)
        spans = read_groups.searchsorted(np.arange(len(words.outputs) + 1))
        return cls(
            groups=np.column_stack([words.outputs, np.bincount(words.group), spans[:-1], spans[1:]]).astype(np.int32),
            reads=np.column_stack([read_columns, bin_counts.cumsum() - bin_counts]).astype(np.int32),
            bin_rows=np.arange(sum(map(len, masks)), dtype=np.int32).repeat(np.concatenate(run_lengths)),
            masks=_aligned(masks),
            leaf_values=words.leaf_values(),
        )

    def add_leaves(self, bins: Positions, scores: Floats) -> None:
        """Adds each row's leaves to its scores, in NumPy. Both arrays hold their columns one after another."""
        _, group_size, values_a_word = self.leaf_values.shape
        first_values = np.arange(group_size) * values_a_word
        for (output, used, first, end), values in zip(self.groups.tolist(), self.leaf_values, strict=True):
            for start in range(0, bins.shape[1], _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                total = scores[output, rows]
                words = ~np.zeros((len(total), group_size), self.masks.dtype)
                for column, offset in self.reads[first:end].tolist():
                    words &= self.masks.take(self.bin_rows[offset:].take(bins[column, rows]), axis=0)
                trailing_zeros = np.bitwise_count(~words & (words - 1))
                for leaves in values.take(trailing_zeros + first_values).T[:used]:
                    total += leaves


class _WordLayout:
    """Which bit of which word each leaf is, and which place in which group each word has.

    Bits are numbered through all the words. Those after a tree's last leaf are never cleared, and are worth zero.
    """

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self._ensemble = ensemble
        leaves = ensemble.leaf_counts[: ensemble.tree_count]
        self.dtype = np.dtype(np.uint32 if leaves.max() <= 32 else np.uint64)
        self.bits, self.group_size = 8 * self.dtype.itemsize, GROUP_BYTES // self.dtype.itemsize
        counts = (leaves - 1) // self.bits + 1

        self._first_bit = np.zeros(len(ensemble.left), np.int64)  # of the leaves at or below each node
        self._first_bit[: ensemble.tree_count] = (counts.cumsum() - counts) * self.bits
        for level in ensemble.levels:
            splits = level[ensemble.left[level] != LEAF]
            left, right = ensemble.left[splits], ensemble.right[splits]
            self._first_bit[left] = self._first_bit[splits]
            self._first_bit[right] = self._first_bit[splits] + ensemble.leaf_counts[left]

        word_outputs = ensemble.tree_outputs.repeat(counts)
        self.outputs: list[int] = []  # of each group
        self.group, self.place = np.empty((2, len(word_outputs)), np.int64)
        for output in np.unique(word_outputs).tolist():
            (words,) = (word_outputs == output).nonzero()
            numbers, self.place[words] = np.divmod(np.arange(len(words)), self.group_size)
            self.group[words] = numbers + len(self.outputs)
            self.outputs += [output] * (numbers[-1] + 1)

    def splits(self) -> tuple[Positions, Positions]:
        """Each pair of a split and a word that holds some of its leaves."""
        splits = np.flatnonzero(self._ensemble.left != LEAF)
        first = self._first_bit[splits] // self.bits
        counts = (self._first_bit[splits] + self._ensemble.leaf_counts[splits] - 1) // self.bits - first + 1
        return splits.repeat(counts), np.arange(counts.sum()) + (first - (counts.cumsum() - counts)).repeat(counts)

    def leaves_below(self, nodes: Indices, words: Positions) -> Words:
        """For each pair of a node and a word, the word's bits that are the node's leaves."""
        lowest_bits: Words = np.array([2**count - 1 for count in range(self.bits + 1)], self.dtype)
        start = self._first_bit[nodes] - words * self.bits
        end = start + self._ensemble.leaf_counts[nodes]
        return lowest_bits.take(end, mode="clip") & ~lowest_bits.take(start, mode="clip")

    def leaf_values(self) -> Floats:
        """The leaves' values, by group, place and bit."""
        leaves = np.flatnonzero(self._ensemble.left == LEAF)
        word, bit = np.divmod(self._first_bit[leaves], self.bits)
        values = np.zeros((len(self.outputs), self.group_size, self.bits + 1))
        values[self.group[word], self.place[word], bit] = self._ensemble.values[leaves, 0]
        return values


def _aligned(parts: list[Words]) -> Words:
    """The parts as one matrix, placed so that no row straddles more cache lines than it must."""
    size = sum(map(len, parts)) * GROUP_BYTES
    memory = np.empty(size + GROUP_BYTES, np.uint8)
    matrix = memory[-memory.ctypes.data % GROUP_BYTES :][:size].view(parts[0].dtype).reshape(-1, parts[0].shape[1])
    return np.concatenate(parts, out=matrix)
