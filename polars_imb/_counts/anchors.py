"""One class's sorted scores, between which any batch of rows can be counted.

The distinct scores, called anchors, cut a segment into slots. Going up, these are: below the
lowest anchor, at it, between it and the next, and so on; then an empty one, for the point that
flags nothing. The sums of each slot add up over batches, and their running sums are a curve.

Rows have a `score`, the number of their `segment` if there are several, and any sums. With no
sums, each row adds 1 to the count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_imb._counts.packed_sort import Array, PackedSort, places, sorted_values
from polars_imb._formulas.sums import COUNT, Quadrant, Sum

#: For `count` and each other sum, its value in each slot, or at each anchor.
type Sums = dict[str, Array]


def _sums_from(starts: Array, height: int, columns: Sums) -> Sums:
    """The sums of sorted rows from each start to the next. With no columns, each row counts 1."""
    sizes = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=sizes[:-1])
    sizes[-1:] = height - starts[-1:]
    sums, filled = {"count": sizes}, np.flatnonzero(sizes) if columns else None
    for name, values in columns.items():
        sums[name] = np.zeros(len(starts), dtype=values.dtype)
        sums[name][filled] = np.add.reduceat(values, starts[filled]) if height else 0
    return sums


def _sum_columns(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in ("score", "segment")]


def _sort(rows: pl.DataFrame, segments: int | None) -> PackedSort:
    numbers = None if segments is None else rows["segment"].to_numpy()
    return PackedSort(rows["score"].to_numpy(), numbers, segments or 1)


@dataclass(frozen=True, eq=False)
class Anchors:
    """The anchors of all segments."""

    #: The distinct scores of each segment in turn, going up.
    scores: Array
    #: Each anchor's segment, and how many segments there are. None takes all rows together.
    numbers: Array | None
    segments: int | None

    @classmethod
    def of(cls, rows: pl.DataFrame, segments: int | None) -> tuple[Anchors, Sums]:
        """The anchors of some rows, and the rows' sums at each."""
        numbers, columns, names = None, {}, _sum_columns(rows)
        if segments is None and not names:
            scores = sorted_values(rows["score"])
        else:
            sort = _sort(rows, segments)
            scores = sort.settle()
            columns = {name: rows[name].to_numpy()[sort.order] for name in names}
            numbers = None if segments is None else rows["segment"].to_numpy()[sort.order]
        is_first = np.ones(len(scores), dtype=bool)
        np.not_equal(scores[1:], scores[:-1], out=is_first[1:])
        if numbers is not None:
            is_first[1:] |= numbers[1:] != numbers[:-1]
        starts = np.flatnonzero(is_first)
        own = _sums_from(starts, len(scores), columns)
        if len(starts) < len(scores):
            scores, numbers = scores[starts], None if numbers is None else numbers[starts]
        return cls(scores, numbers, segments), own

    @classmethod
    def with_ends(
        cls, rows: pl.DataFrame, segments: int | None, ends: pl.DataFrame
    ) -> tuple[Anchors, Sums]:
        """As `of`, with anchors at each segment's `lowest` and `highest` score too."""
        lowest, highest = ends["lowest"].to_numpy(), ends["highest"].to_numpy()
        if segments is None:
            scores, numbers = np.array([lowest.min(), highest.max()]), np.zeros(1, dtype=int)
        else:
            scores, numbers = np.append(lowest, highest), ends["segment"].to_numpy()
        added = {"score": scores, "segment": np.tile(numbers, 2)}
        empty = (
            pl.Series(name, added.get(name, np.zeros(len(scores)))).cast(dtype)
            for name, dtype in rows.schema.items()
        )
        self, own = cls.of(rows.vstack(pl.DataFrame(list(empty))), segments)
        if not _sum_columns(rows):  # then each added row has counted as 1
            own["count"][self._first_anchors[numbers]] -= 1
            own["count"][self._first_anchors[numbers + 1] - 1] -= 1
        return self, own

    @cached_property
    def _first_anchors(self) -> Array:
        """Where each segment's anchors start, and then where the last one's end."""
        if self.numbers is None or self.segments is None:
            return np.array([0, len(self.scores)])
        return np.append(0, np.bincount(self.numbers, minlength=self.segments).cumsum())

    @cached_property
    def first_slots(self) -> Array:
        """The same for slots: a segment has two for each anchor, and two more."""
        return 2 * (self._first_anchors + np.arange(len(self._first_anchors)))

    @cached_property
    def _slots_at(self) -> Array | slice:
        """The slot at each anchor."""
        if self.numbers is None:
            return slice(1, -1, 2)
        return 2 * (np.arange(len(self.scores)) + self.numbers) + 1

    def _starts(self, rows: pl.DataFrame, sort: PackedSort | None) -> Array:
        """Where each slot starts among the sorted rows."""
        # A batch has fewer than 2^32 rows, so its counts can take half the memory of their sum.
        starts, limits = np.empty(self.first_slots[-1], np.uint32), np.array([0, rows.height])
        if sort is None:
            below, found, ends = places(sorted_values(rows["score"]), self.scores)
            starts[1:-1:2] = starts[2:-1:2] = below
            starts[2 * found + 2] = ends
        else:
            at = self._slots_at
            after = slice(2, -1, 2) if isinstance(at, slice) else at + 1
            starts[at], starts[after] = sort.places(self.scores, self.numbers)
            if self.segments is not None:
                sizes = np.bincount(rows["segment"].to_numpy(), minlength=self.segments)
                limits = np.append(0, sizes.cumsum())
        starts[self.first_slots[:-1]], starts[self.first_slots[1:] - 1] = limits[:-1], limits[1:]
        return starts

    def count(self, rows: pl.DataFrame) -> Sums:
        """The sums of some rows in each slot."""
        names = _sum_columns(rows)
        sort = _sort(rows, self.segments) if names or self.segments is not None else None
        starts = self._starts(rows, sort)
        columns = {name: rows[name].to_numpy()[sort.order] for name in names} if sort else {}
        return _sums_from(starts, rows.height, columns)

    def of_each_row(self, rows: pl.DataFrame, of_slot: Array) -> Array:
        """For each row, the integer that its slot has."""
        sort = _sort(rows, self.segments)
        sizes = _sums_from(self._starts(rows, sort), rows.height, {})["count"]
        values = sort.prefixes  # reused, as it is slow to allocate so much
        values[sort.order] = of_slot.repeat(sizes)
        return values

    def points(
        self, own: Sums, others: Sums, quadrant: Quadrant, sums: Sequence[Sum], dtype: pl.DataType
    ) -> pl.DataFrame:
        """The curve, from the anchors' own sums and the other class's. It uses both up.

        `quadrant` is "tp" if the anchors are positives, and `dtype` that of the thresholds, of
        which an unknown one is null. The segments come in reverse, and are numbered as they come.
        """
        size, lengths = self.first_slots[-1], np.diff(self.first_slots)[::-1]
        # Points go down the scores, so each column is filled through a reversed view.
        thresholds = np.full(size, np.nan, np.float32 if dtype == pl.Float32 else np.float64)
        thresholds[::-1][self._slots_at] = self.scores
        thresholds[::-1][self.first_slots[1:] - 1] = np.inf
        columns, numbers = [pl.Series("threshold", thresholds, nan_to_null=True)], None
        if self.segments is not None:
            numbers = np.arange(self.segments, dtype=np.uint32).repeat(lengths)
            columns.append(pl.Series("segment", numbers))
        other: Quadrant = "fp" if quadrant == "tp" else "tp"
        for each in (COUNT, *sums):
            steps = np.zeros(size, own[each.column].dtype)
            steps[::-1][self._slots_at] = own.pop(each.column)
            for subset, values in ((quadrant, steps), (other, others.pop(each.column)[::-1])):
                columns.append(running_sums(values, lengths).alias(each.term(subset).column))
        return pl.DataFrame(columns)


def running_sums(steps: Array, lengths: Array) -> pl.Series:
    """For segments of these lengths, each of which starts with an empty step."""
    if len(lengths) > 1 and steps.dtype.kind == "f":
        # One sum over all segments would round a light segment's steps away.
        frame = pl.DataFrame({"step": steps, "segment": np.arange(len(lengths)).repeat(lengths)})
        return frame.select(pl.col("step").cum_sum().over("segment")).to_series()
    running = np.ascontiguousarray(steps, np.promote_types(steps.dtype, np.int64))
    running.cumsum(out=running)
    if len(lengths) > 1:
        running -= running[lengths.cumsum() - lengths].repeat(lengths)
    return pl.Series(running)
