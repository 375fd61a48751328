"""One class's sorted scores, between which any batch of rows can be counted.

The distinct scores, called anchors, cut a segment into slots. Going up, these are: below the
lowest anchor, at it, between it and the next, and so on; then an empty one, for the point that
flags nothing. The sums of each slot add up over batches, and their running sums are a Curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_imb._counts.curve import Curve
from polars_imb._counts.ordering import Array, Ordering, places, sorted_values
from polars_imb._counts.sums import quadrant_column
from polars_imb._polars import collect

#: For `count` and each other sum, its value in each slot, or at each anchor.
Sums: TypeAlias = dict[str, Array]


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


def _numbered(rows: pl.DataFrame, segments: pl.DataFrame | None) -> pl.DataFrame:
    """The rows, with the number of their `segment` in place of any keys."""
    if segments is None:
        return rows
    keys = segments.columns[1:]
    return collect(
        rows.lazy().join(segments.lazy(), on=keys, nulls_equal=True).drop(keys), rows.height
    )


def _ordering(rows: pl.DataFrame, segments: pl.DataFrame | None) -> Ordering:
    if segments is None:
        return Ordering(rows["score"].to_numpy(), None, 1)
    return Ordering(rows["score"].to_numpy(), rows["segment"].to_numpy(), max(segments.height, 1))


@dataclass(frozen=True, eq=False)
class Anchors:
    """The anchors of all segments."""

    #: The distinct scores of each segment in turn, going up.
    scores: Array
    #: Each anchor's segment, and a table of each `segment` with its keys; None without keys.
    #: The last segment has the number 0, so that reversing the slots puts everything in order.
    numbers: Array | None
    segments: pl.DataFrame | None

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        sums: Sequence[str],
        tops: pl.DataFrame | None,
        keys: pl.DataFrame | None,
    ) -> tuple["Anchors", Sums]:
        """The anchors of some rows, and the rows' sums at each.

        `rows` has the keys, `score` and `sums`. `tops` may give each segment's highest `score`,
        to be an anchor too. `keys` has every segment's keys, in order.
        """
        segments = None if keys is None else keys.reverse().with_row_index("segment")
        rows, numbers, columns = _numbered(rows, segments), None, {}
        if segments is None and not sums:
            scores = sorted_values(rows["score"])
        else:
            ordering = _ordering(rows, segments)
            scores = ordering.settle()
            columns = {name: rows[name].to_numpy()[ordering.order] for name in sums}
            numbers = None if segments is None else rows["segment"].to_numpy()[ordering.order]
        is_first = np.ones(len(scores), dtype=bool)
        np.not_equal(scores[1:], scores[:-1], out=is_first[1:])
        if numbers is not None:
            is_first[1:] |= numbers[1:] != numbers[:-1]
        starts = np.flatnonzero(is_first)
        own = _sums_from(starts, len(scores), columns)
        if len(starts) < len(scores):
            scores, numbers = scores[starts], None if numbers is None else numbers[starts]
        self = cls(scores, numbers, segments)
        return (self, own) if tops is None else self._with_tops(own, _numbered(tops, segments))

    def _with_tops(self, own: Sums, tops: pl.DataFrame) -> tuple["Anchors", Sums]:
        """Add each segment's highest score, unless that is its last anchor already."""
        tops = tops.with_columns(segment=0) if self.numbers is None else tops.sort("segment")
        numbers, scores = tops["segment"].to_numpy(), tops["score"].to_numpy()
        ends = self._first_anchors[numbers + 1]
        is_new = ends == self._first_anchors[numbers]
        is_new[~is_new] = self.scores[ends[~is_new] - 1] < scores[~is_new]
        if not is_new.any():
            return self, own
        ends = ends[is_new]
        anchors = Anchors(
            np.insert(self.scores, ends, scores[is_new]),
            None if self.numbers is None else np.insert(self.numbers, ends, numbers[is_new]),
            self.segments,
        )
        return anchors, {name: np.insert(values, ends, 0) for name, values in own.items()}

    @cached_property
    def _first_anchors(self) -> Array:
        """Where each segment's anchors start, and then where the last one's end."""
        if self.numbers is None or self.segments is None:
            return np.array([0, len(self.scores)])
        return np.append(0, np.bincount(self.numbers, minlength=self.segments.height).cumsum())

    @cached_property
    def _first_slots(self) -> Array:
        """The same for slots: a segment has two for each anchor, and two more."""
        return 2 * (self._first_anchors + np.arange(len(self._first_anchors)))

    @cached_property
    def _slots_at(self) -> Array | slice:
        """The slot at each anchor."""
        if self.numbers is None:
            return slice(1, -1, 2)
        return 2 * (np.arange(len(self.scores)) + self.numbers) + 1

    def count(self, rows: pl.DataFrame, sums: Sequence[str]) -> Sums:
        """The sums of some rows in each slot. With no `sums`, each row adds 1 to the count."""
        rows, columns = _numbered(rows, self.segments), {}
        # A batch has fewer than 2^32 rows, so its counts can take half the memory of their sum.
        starts, limits = np.empty(self._first_slots[-1], np.uint32), np.array([0, rows.height])
        if self.segments is None and not sums:
            below, found, ends = places(sorted_values(rows["score"]), self.scores)
            starts[1:-1:2] = starts[2:-1:2] = below
            starts[2 * found + 2] = ends
        else:
            ordering, at = _ordering(rows, self.segments), self._slots_at
            after = slice(2, -1, 2) if isinstance(at, slice) else at + 1
            starts[at], starts[after] = ordering.places(self.scores, self.numbers)
            columns = {name: rows[name].to_numpy()[ordering.order] for name in sums}
            if self.segments is not None:
                sizes = np.bincount(rows["segment"].to_numpy(), minlength=self.segments.height)
                limits = np.append(0, sizes.cumsum())
        starts[self._first_slots[:-1]], starts[self._first_slots[1:] - 1] = limits[:-1], limits[1:]
        return _sums_from(starts, rows.height, columns)

    def curve(self, own: Sums, others: Sums, own_quadrant: str, dtype: pl.DataType) -> Curve:
        """The curve, from the anchors' own sums and the other class's. It uses both up.

        `own_quadrant` is "tp" if the anchors are positives. `dtype` is that of the thresholds.
        """
        size, sums = self._first_slots[-1], list(own)
        # Points go down the scores, so each column is filled through a reversed view.
        thresholds = np.full(size, np.nan, np.float32 if dtype == pl.Float32 else np.float64)
        thresholds[::-1][self._slots_at] = self.scores
        thresholds[::-1][self._first_slots[1:] - 1] = np.inf
        points = pl.DataFrame({"threshold": thresholds})
        numbers = None
        if self.segments is not None:
            numbers = np.arange(self.segments.height).repeat(np.diff(self._first_slots))[::-1]
            points = self.segments.drop("segment")[numbers].hstack(points)
        for name in sums:
            steps = np.zeros(size, own[name].dtype)
            steps[::-1][self._slots_at] = own.pop(name)
            other_quadrant = "fp" if own_quadrant == "tp" else "tp"
            for quadrant, values in (
                (own_quadrant, steps),
                (other_quadrant, others.pop(name)[::-1]),
            ):
                running = self._running(values, numbers)
                points = points.with_columns(running.alias(quadrant_column(quadrant, name)))
        keys = [] if self.segments is None else self.segments.columns[1:]
        plan = points.lazy().with_columns(pl.col("threshold").fill_nan(None))
        return Curve(plan, keys, sums, points.height)

    def _running(self, steps: Array, numbers: Array | None) -> pl.Series:
        """The running sums of each segment's steps."""
        if numbers is not None and steps.dtype.kind == "f":
            # One sum over all segments would round a light segment's steps away.
            frame = pl.DataFrame({"step": steps, "segment": numbers})
            return frame.select(pl.col("step").cum_sum().over("segment")).to_series()
        running = np.ascontiguousarray(steps, np.promote_types(steps.dtype, np.int64))
        running.cumsum(out=running)
        if numbers is not None:
            origins = len(steps) - self._first_slots[:0:-1]
            running -= running[origins].repeat(np.diff(self._first_slots)[::-1])
        return pl.Series(running)
