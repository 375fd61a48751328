"""Steps: one model's curve in every segment, and what a row at each step does to its metrics."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_imb._counts.anchors import Anchors, running_sums
from polars_imb._counts.curve import with_previous
from polars_imb._counts.packed_sort import Array, ranges
from polars_imb._counts.tally import paired
from polars_imb._evaluation.values import over_curve
from polars_imb._formulas.metric import Metric
from polars_imb._polars import collect
from polars_imb._stats.arrays import highest, total
from polars_imb._stats.sample import Sample, by_segment, floats, is_kept_when_thinned, squares
from polars_imb._stats.unseen_rows import UnseenRows


class Steps:
    """Each segment's steps go down the scores. The first and the last are empty."""

    def __init__(self, sample: Sample, model: int, metrics: Mapping[str, Metric]) -> None:
        rows, size = sample.units, sample.height
        self._metrics, self._keys = metrics, ["segment"] if size > 1 else []
        scores = rows[paired("y_score", model)].alias("score").to_frame()
        if self._keys:  # slots go up the scores, so that reversing them puts all in order
            scores = scores.hstack([(size - 1 - rows["segment"]).alias("segment")])
        is_positive = rows["is_positive"]
        positives = pl.DataFrame([column.filter(is_positive) for column in scores])
        anchors, _ = Anchors.of(positives, size if self._keys else None)
        slots = np.diff(anchors.first_slots)[::-1]
        self.lengths = slots + 1
        self.segment = np.arange(size).repeat(self.lengths)
        steps = (np.arange(slots.sum()) + np.arange(size).repeat(slots))[::-1]
        #: For each row, twice the number of its step, and 1 more if it is positive.
        self.place = anchors.of_each_row(scores, 2 * steps)
        self.place += is_positive.to_numpy()
        is_weighted = sample.call.model.weight is not None or sample.units_are == "steps"
        weights = floats(rows, "count") if is_weighted else None
        #: The negatives and the positives of each step.
        self.counts = self._sums(weights).astype(np.float64)
        self._squares = self._sums(squares(rows)) if sample.has_sampling_weights else self.counts
        self._points = pl.DataFrame(
            {
                "segment": self.segment,
                "fp": running_sums(self.counts[:, 0].copy(), self.lengths),
                "tp": running_sums(self.counts[:, 1].copy(), self.lengths),
            }
        )
        self.values = sample.curve_values or self._measure(self._points, self._keys, size)

    def _sums(self, weights: Array | None) -> Array:
        return np.bincount(self.place, weights, 2 * len(self.segment)).reshape(-1, 2)

    def _segment_sum(self, values: Array) -> Array:
        """For each step, its segment's sum."""
        return total(self.segment, values, len(self.lengths)).repeat(self.lengths)

    def _measure(self, points: pl.DataFrame, keys: list[str], size: int) -> dict[str, Array]:
        found = over_curve(points.lazy(), keys, self._metrics)
        return by_segment(collect(found if keys else found.with_columns(segment=0), 0), size)

    @property
    def top_weight(self) -> Array:
        """By segment, what the rows weigh that score at least as high as most positives."""
        above = floats(self._points, "tp") - self.counts[:, 1]
        is_top = above <= self._segment_sum(self.counts[:, 1]) / 2
        weights = np.fmax(*(self._squares / self.counts).T)
        return highest(self.segment, np.where(is_top, weights, np.nan), len(self.lengths))

    def slopes(self) -> dict[str, Array]:
        """How far each metric moves for a unit of weight at each `place`."""
        sizes = [self._segment_sum(self.counts[:, side]) for side in (0, 1)]
        one_row = {
            name: self._segment_sum(self._squares[:, side]) / sizes[side] / sizes[side]
            for side, name in enumerate(("one_negative", "one_positive"))
        }
        points = with_previous(self._points.hstack(pl.DataFrame(one_row)).lazy(), self._keys)
        columns = [
            (slope.over(self._keys) if self._keys else slope).alias(f"{side}{name}")
            for name, metric in self._metrics.items()
            if metric.slopes
            for side, slope in zip("+-", metric.slopes(**metric.parameters), strict=True)
        ]
        found, slopes = collect(points.select(columns), 0), {}
        for name in self._metrics:
            both = np.stack([floats(found, f"-{name}"), floats(found, f"+{name}")], axis=1)
            both = np.where(self.counts > 0, both, 0)
            # The sample's size is fixed, so a count such as tp varies only through its share.
            mean = self._segment_sum(np.add(*(both * self.counts).T)) / (sizes[0] + sizes[1])
            slopes[name] = (both - mean[:, None]).ravel()
        return slopes

    def changes(self, unseen: UnseenRows) -> dict[str, Array]:
        """How far each unseen row moves each metric: it joins the last step, or the first."""
        size, ends = len(self.lengths), self.lengths.cumsum()
        place = np.arange(ends[-1])
        distance = np.minimum(
            place - (ends - self.lengths)[self.segment], ends[self.segment] - 1 - place
        )
        is_kept = pl.select(is_kept_when_thinned(pl.lit(pl.Series(distance)))).to_series()
        points = self._points.filter(is_kept)
        lengths = np.bincount(points["segment"].to_numpy(), minlength=size)
        # Each segment gets five curves: its own, then one for each class and end.
        half = unseen.weight.shape[1] // 2
        weights = np.hstack([np.zeros((size, 1)), unseen.weight[:, [0, half]].reshape(size, 4)])
        lengths, ends = lengths.repeat(5), lengths.cumsum().repeat(5)
        rows, copy = ranges(ends - lengths, ends), np.arange(5 * size).repeat(lengths)
        is_reached = np.isin(copy % 5, (2, 4)) | (rows == ends[copy] - 1)
        added = np.where(is_reached, weights.ravel()[copy], 0)
        curves = {
            "segment": copy,
            "fp": floats(points, "fp")[rows] + added * (copy % 5 < 3),
            "tp": floats(points, "tp")[rows] + added * (copy % 5 >= 3),
        }
        changes = {}
        for name, found in self._measure(pl.DataFrame(curves), ["segment"], 5 * size).items():
            values = found.reshape(size, 5)
            changes[name] = (values[:, 1:] - values[:, :1]).reshape(-1, 2).repeat(half, axis=1)
        return changes
