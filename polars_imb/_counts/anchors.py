"""One class's sorted scores, between which any batch of rows can be counted.

The distinct scores, called anchors, cut a segment into slots. Going up, these are: below the
lowest anchor, at it, between it and the next, and so on; then an empty one, for the point that
flags nothing. The sums of each slot add up over batches, and their running sums are a Curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_imb._counts.curve import Curve
from polars_imb._counts.sums import quadrant_column
from polars_imb._inputs.query import Keys, within

Array: TypeAlias = NDArray[Any]
#: For `count` and each other sum, its value in each slot.
Slots: TypeAlias = dict[str, Array]


def _distinct(values: Array) -> Array:
    values = np.sort(values)
    is_first = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values if is_first.all() else values[is_first]


def _sorted(key: Array, columns: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    if not columns:
        return np.sort(key), {}
    order = np.argsort(key)
    return key[order], {name: values[order] for name, values in columns.items()}


def _slot_starts(scores: Array, anchors: Array) -> Array:
    """Where each slot starts among some sorted scores."""
    starts = np.zeros(2 * len(anchors) + 2, dtype=np.int64)
    starts[-1] = len(scores)
    if len(scores):
        below = scores.searchsorted(anchors)
        starts[1:-1:2] = starts[2:-1:2] = below
        tied = np.flatnonzero(scores.take(below, mode="clip") == anchors)
        starts[2 * tied + 2] = scores.searchsorted(anchors[tied], "right")
    return starts


def _slot_sums(starts: Array, height: int, columns: dict[str, Array]) -> Slots:
    sizes = np.diff(starts, append=height)
    sums, filled = {"count": sizes}, np.flatnonzero(sizes) if columns else None
    for name, values in columns.items():
        sums[name] = np.zeros(len(starts), dtype=values.dtype)
        sums[name][filled] = np.add.reduceat(values, starts[filled]) if height else 0
    return sums


@dataclass(frozen=True, eq=False)
class Anchors:
    """The anchors of all segments.

    With segments, a row's slot is found in two steps. Its score first finds a slot among the
    anchors of all segments together. That slot and its segment then make one integer, its code,
    which sorts as the pair does.
    """

    #: The distinct scores, going up.
    scores: Array
    #: The keys, going down, and their number in `segment`. None if there are no keys.
    segments: pl.DataFrame | None = None
    #: The first code of each slot, going up.
    codes: Array | None = None

    @classmethod
    def of(cls, rows: pl.DataFrame, segments: pl.DataFrame | None) -> "Anchors":
        """`rows` has the keys and `score`; `segments` has every segment's keys, in order."""
        scores = _distinct(rows["score"].to_numpy())
        if segments is None:
            return cls(scores)
        self = cls(scores, segments.reverse().with_row_index("segment"))
        ties, _ = self._coded(rows, [])
        ties, lowest = _distinct(ties), np.arange(segments.height) * self._width
        codes = np.concatenate([lowest, ties, ties + 1, lowest + self._width - 1])
        return cls(scores, self.segments, np.sort(codes))

    @property
    def _width(self) -> int:
        return 2 * len(self.scores) + 2

    @property
    def size(self) -> int:
        """How many slots there are."""
        return self._width if self.codes is None else len(self.codes)

    def _coded(self, rows: pl.DataFrame, sums: Sequence[str]) -> tuple[Array, dict[str, Array]]:
        assert self.segments is not None
        rows = rows.join(self.segments, on=self.segments.columns[1:], nulls_equal=True)
        columns = {name: rows[name].to_numpy() for name in ("segment", *sums)}
        scores, columns = _sorted(rows["score"].to_numpy(), columns)
        sizes = np.diff(_slot_starts(scores, self.scores), append=len(scores))
        codes = np.arange(self._width).repeat(sizes)
        codes += columns.pop("segment").astype(np.int64) * self._width
        return codes, columns

    def count(self, rows: pl.DataFrame, sums: Sequence[str]) -> Slots:
        """The sums of some rows in each slot. With no `sums`, each row adds 1 to the count."""
        if self.codes is None:
            columns = {name: rows[name].to_numpy() for name in sums}
            scores, columns = _sorted(rows["score"].to_numpy(), columns)
            return _slot_sums(_slot_starts(scores, self.scores), len(scores), columns)
        codes, columns = _sorted(*self._coded(rows, sums))
        return _slot_sums(codes.searchsorted(self.codes), len(codes), columns)

    def curve(self, positives: Slots, negatives: Slots, dtype: pl.DataType) -> Curve:
        """The curve of both classes' sums, with thresholds of the float type `dtype`."""
        thresholds = np.full(self._width, np.nan, np.float32 if dtype == pl.Float32 else np.float64)
        thresholds[1:-1:2], thresholds[-1] = self.scores, np.inf
        steps = {
            quadrant_column(quadrant, name): values[::-1]
            for quadrant, slots in (("tp", positives), ("fp", negatives))
            for name, values in slots.items()
        }
        keys: Keys = []
        if self.segments is None or self.codes is None:
            running = {name: values.cumsum() for name, values in steps.items()}
            points = pl.DataFrame({"threshold": thresholds[::-1], **running})
        else:
            keys, (segment, slot) = (
                self.segments.columns[1:],
                np.divmod(self.codes[::-1], self._width),
            )
            points = self.segments[segment].with_columns(threshold=thresholds[slot], **steps)
            running_sums = (within(pl.col(name).cum_sum(), ["segment"]) for name in steps)
            points = points.with_columns(running_sums).drop("segment")
        plan = points.lazy().with_columns(pl.col("threshold").fill_nan(None))
        return Curve(plan, keys, list(positives), points.height)
