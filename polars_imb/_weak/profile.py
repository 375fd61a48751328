"""A feature's values or deciles, found batch by batch in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_imb._call.columns import Input, is_text
from polars_imb._counts.packed_sort import Array
from polars_imb._polars import WIDE_INTEGERS, group_sum
from polars_imb._weak.features import Feature

#: A number or date with more values than this is cut at its deciles.
FEW_VALUES = 20
MAX_TEXTS = 2**18
MAX_BUCKETS = 2**14


class Histogram(NamedTuple):
    """The lowest number and the count of each bucket, going up.

    Numbers share a bucket if as floats they differ only in their last `blur` bits. `blur` is as
    low as `MAX_BUCKETS` allows, so the result is the same however the rows were batched.
    """

    lowest: Array
    counts: Array
    blur: int

    @classmethod
    def of(cls, numbers: Array, counts: Array | None, blur: int = 0) -> Histogram:
        if counts is None:
            numbers = np.sort(numbers)
        else:
            order = np.argsort(numbers)
            numbers, counts = numbers[order], counts[order]
        bits = np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)  # adding turns -0.0 into 0.0
        changes = bits[1:] ^ bits[:-1]
        if np.count_nonzero(changes) >= MAX_BUCKETS:
            blur = max(blur, int(np.partition(changes, -MAX_BUCKETS)[-MAX_BUCKETS]).bit_length())
        is_new = changes >= 2**blur if blur else numbers[1:] != numbers[:-1]
        starts = np.flatnonzero(np.append(True, is_new)[: len(numbers)])
        if counts is None:
            return cls(numbers[starts], np.diff(starts, append=len(numbers)), blur)
        return cls(numbers[starts], np.add.reduceat(counts, starts), blur)

    def deciles(self) -> Array:
        """The lowest number with a tenth of the rows below it, with two tenths, and so on."""
        reached = self.counts.cumsum()
        places = np.searchsorted(reached * 10, reached[-1] * np.arange(1, 10)) + 1
        # Deciles that fall among ties at the top all cut just below those ties.
        return np.asarray(self.lowest.take(places, mode="clip"))


@dataclass(frozen=True)
class Profile:
    """What some rows tell about a feature."""

    #: Each `value` and its `count`. Of a number with many values, just enough to show that.
    values: pl.DataFrame
    histogram: Histogram | None
    has_nan: bool

    @classmethod
    def of(cls, source: Input, batch: pl.DataFrame, judged: pl.DataFrame) -> Profile:
        """`judged` are the batch's rows that the metric is about, perhaps with a `frequency`."""
        has_nan = source.dtype.is_float() and batch.select(source.values)[:, 0].is_nan().any()
        is_weighted = "frequency" in judged.columns
        count = pl.col("frequency") if is_weighted else pl.lit(1.0)
        rows = judged.with_columns(value=source.values, count=count).select("value", "count")
        if is_text(source.dtype) or source.dtype == pl.Boolean:
            return cls(_summed(rows), None, has_nan)
        is_missing = judged.select(source.missing).to_series()
        present = rows.filter(~is_missing)
        numbers = present["value"].to_physical()
        if numbers.dtype in WIDE_INTEGERS:
            numbers = present["value"].cast(pl.Float64)
        counts = present["count"].to_numpy() if is_weighted else None
        start = present.head(1000)
        if start["value"].n_unique() > FEW_VALUES:
            rows = pl.concat([start, rows.filter(is_missing)])
        return cls(_summed(rows), Histogram.of(numbers.to_numpy(), counts), has_nan)

    @classmethod
    def add(cls, parts: Sequence[Profile]) -> Profile:
        histogram = None
        if histograms := [part.histogram for part in parts if part.histogram]:
            lowest, counts, blurs = zip(*histograms, strict=True)
            histogram = Histogram.of(np.concatenate(lowest), np.concatenate(counts), max(blurs))
        values = _summed(pl.concat(part.values for part in parts))
        return cls(values, histogram, any(part.has_nan for part in parts))

    def feature(self, source: Input) -> Feature:
        values, cuts = self.values, pl.Series(dtype=source.dtype)
        is_missing = source.stored("value").missing
        if self.histogram and values.filter(~is_missing).height > FEW_VALUES:
            values = values.filter(is_missing)
            cuts = pl.Series(self.histogram.deciles()).cast(source.dtype, strict=False)
            cuts = cuts.drop_nulls().unique().sort()
        # One row shows nothing about a segment, so an ID gives no condition.
        repeated = values.filter(pl.col("count") > 1)["value"]
        return Feature(source, cuts, repeated.sort(nulls_last=True), self.has_nan)


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    """The count of each value, or of the most common if there are too many."""
    value, count, dtype = pl.col("value"), pl.col("count"), rows.schema["value"]
    values = rows.group_by("value").agg(group_sum(count, rows.height))
    if not is_text(dtype):
        is_missing = Input("", "", dtype, value).missing
        return values.filter(is_missing | ((~is_missing).cum_sum() <= FEW_VALUES + 1))
    if values.height <= MAX_TEXTS:
        return values
    # Misra and Gries' rule. It never loses a value with more than 1 / MAX_TEXTS of the rows.
    return values.with_columns(count - count.top_k(MAX_TEXTS + 1).min()).filter(count > 0)
