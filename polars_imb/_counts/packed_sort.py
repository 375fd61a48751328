"""The order of rows by segment and score, found about as fast as bare numbers sort.

NumPy sorts bare numbers with vector instructions, several times as fast as it finds their order.
So each row becomes one integer: its segment, the leading bits of its score, and its position.
Those without the position are its prefix. Rows that share a prefix form a run, and only within
a run can the order still be wrong.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

type Array = NDArray[Any]


def sorted_values(values: pl.Series) -> Array:
    # Not `to_numpy(writable=True)`: beside empty chunks, it hands out the user's own memory.
    array = np.concatenate([chunk.to_numpy() for chunk in values.get_chunks()])
    # For integers of up to 16 bits, the stable sort is the one that takes linear time.
    array.sort(kind="stable" if values.dtype.is_integer() and array.itemsize <= 2 else None)
    return array


def places(values: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """How many sorted values lie below each of `wanted`; which of those occur; and their ends."""

    def search(sought: Array, side: Literal["left", "right"]) -> Array:
        if len(sought) < 10_000:
            return values.searchsorted(sought, side)
        # Polars is the faster for many. Its indices may be UInt64, which NumPy would add as floats.
        return pl.Series(values).search_sorted(pl.Series(sought), side).cast(pl.UInt32).to_numpy()

    below = search(wanted, "left")
    found = np.flatnonzero(values.take(below, mode="clip") == wanted) if len(values) else below[:0]
    return below, found, search(wanted[found], "right")


@dataclass(frozen=True)
class Packing:
    """How many of an integer's 63 bits go to the segment, and how many to the position."""

    segment_bits: int
    position_bits: int

    def prefixes(self, scores: Array, segments: Array | None) -> Array:
        """Integers that never fall as the segment rises, or the score within one."""
        bits = np.add(scores, 0.0, dtype=np.float64).view(np.int64)  # adding 0 turns -0 into 0
        if len(bits) and bits.min() < 0:  # the bits of negative floats run backwards
            bits ^= (bits >> 63) & (2**63 - 1)
        score_bits = 63 - self.segment_bits - self.position_bits
        bits >>= 64 - score_bits
        if segments is not None:
            bits += np.left_shift(segments, score_bits, dtype=np.int64)
        return bits


class PackedSort:
    """`order` lists the rows by their `prefixes`, and exactly so in the runs that were settled."""

    def __init__(self, scores: Array, segments: Array | None, segment_count: int) -> None:
        self.scores = scores
        self.packing = Packing((segment_count - 1).bit_length(), len(scores).bit_length())
        packed = self.packing.prefixes(scores, segments)
        packed <<= self.packing.position_bits
        positions = np.arange(len(scores), dtype=np.int64)
        packed |= positions
        packed.sort()
        self.order = np.bitwise_and(packed, (1 << self.packing.position_bits) - 1, out=positions)
        packed >>= self.packing.position_bits
        self.prefixes = packed

    def settle(self, stretch: Array | slice = slice(None)) -> Array:
        """Put some whole runs in their exact order, and give their scores."""
        rows, prefixes = self.order[stretch], self.prefixes[stretch]
        scores: Array = self.scores[rows]
        is_wrong = (scores[1:] < scores[:-1]) & (prefixes[1:] == prefixes[:-1])
        wrong = np.unique(prefixes[1:][is_wrong])
        inside = ranges(prefixes.searchsorted(wrong), prefixes.searchsorted(wrong, "right"))
        right = inside[np.lexsort((scores[inside], prefixes[inside]))]
        scores[inside], rows[inside] = scores[right], rows[right]
        self.order[stretch] = rows
        return scores

    def places(self, scores: Array, segments: Array | None) -> tuple[Array, Array]:
        """For sorted pairs of segment and score: how many rows lie below each, and not above."""
        below, found, ends = places(self.prefixes, self.packing.prefixes(scores, segments))
        below, starts = below.astype(np.int64), below[found].astype(np.int64)
        through = below.copy()
        _, distinct = np.unique(starts, return_index=True)
        self.settle(ranges(starts[distinct], ends[distinct]))
        for result, is_passed in ((below, np.less), (through, np.less_equal)):
            low, high = starts, ends.astype(np.int64)
            while (is_open := low < high).any():  # a binary search in every run at once
                middle = (low + high) // 2
                value = self.scores[self.order.take(middle, mode="clip")]
                goes_up = is_passed(value, scores[found]) & is_open
                low, high = np.where(goes_up, middle + 1, low), np.where(goes_up, high, middle)
            result[found] = low
        return below, through


def ranges(starts: Array, ends: Array) -> Array:
    """All whole numbers from each start to below its end."""
    sizes = ends.astype(np.int64) - starts
    offsets: Array = (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    return offsets + np.arange(len(offsets))
